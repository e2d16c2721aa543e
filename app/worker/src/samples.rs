//! The known sounds and pictures that models and decoders must get right before they are used.

use std::fs::File;

use evidence::decoding::Coding;
use evidence::matching::similarity;
use evidence::signal::{Rgb, Sound};
use evidence::speech::SAMPLE_RATE;
use evidence::{Code, Fault, Size, Time};
use image::{DynamicImage, GrayImage, imageops};
use models::Model;
use senses::screen::{LINE_HEIGHT, Ocr};
use senses::speech::Listener;

const TRIED: &[u8] = include_bytes!(env!("TRIED_WAV"));
const TIMED: &[u8] = include_bytes!(env!("TIMED_WAV"));
/// flite writes the plain header, and this voice has 16 kHz.
const WAV_HEADER: usize = 44;
/// Processors round differently, so a working model may get a word wrong. A broken one gets most of them wrong.
const LEAST_SIMILARITY: f64 = 0.8;

fn samples(wav: &[u8]) -> impl Iterator<Item = f32> + Clone {
    wav[WAV_HEADER..].as_chunks().0.iter().map(|&bytes| f32::from(i16::from_le_bytes(bytes)) / 32768.0)
}

/// English, over and over.
pub fn speech(length: Time) -> Sound {
    let samples = samples(TIMED).chain(samples(TRIED)).cycle().take(evidence::speech::samples_in(length));
    Sound { samples: samples.collect(), ..Sound::default() }
}

pub fn try_model(model: Model, listener: &Listener, ocr: &Ocr) -> Result<(), Fault> {
    let (voice, shown) = (Vec::from_iter(samples(TRIED)), "Self test 4096");
    let page = render::code::picture(shown, 32, 40);
    let finds_line = |tiny| match ocr.detect(&rgb(page.clone()), tiny)?.as_slice() {
        [line] if line.width > page.width() / 2 && line.height < page.height() / 2 => Ok(()),
        lines => Err(wrong(format!("it found {} lines of text where there is one", lines.len()))),
    };
    let reads = |text: &str| {
        let line = render::code::picture(text, LINE_HEIGHT - 4, 2);
        compare(&ocr.read_with(model, &rgb(line))?.0.text, text)
    };
    match (model, model.engine()) {
        (_, Some(engine)) => compare(&listener.try_engine(engine, &voice)?, env!("TRIED_TEXT")),
        (Model::SileroVad, _) => {
            let hum = Vec::from_iter((0..SAMPLE_RATE).map(|index| (index as f32 / 50.0).sin() / 10.0));
            let is_right = listener.try_detector(&voice)? > 0.6 && listener.try_detector(&hum)? < 0.3;
            is_right.ok_or_else(|| wrong("it cannot tell a voice from a hum".into()))
        }
        (Model::OcrSmall, _) => finds_line(false).and_then(|()| reads(shown)),
        (Model::OcrTinyDetector, _) => finds_line(true),
        (Model::OcrCyrillic, _) => reads("Проверка 4096"),
        // The built-in font has no Hangul.
        _ => reads(shown),
    }
}

fn compare(found: &str, expected: &str) -> Result<(), Fault> {
    let start = || String::from_iter(found.trim().chars().take(60));
    let is_right = similarity(found, expected) >= LEAST_SIMILARITY;
    is_right.ok_or_else(|| wrong(format!("for {expected:?} it gave {:?}", start())))
}

fn wrong(what: String) -> Fault {
    Code::ProcessingFailed.because(format!("On a known sample, {what}."))
}

fn rgb(picture: GrayImage) -> Rgb {
    Rgb {
        size: Size::new(picture.width(), picture.height()),
        bytes: DynamicImage::from(picture).into_rgb8().into_raw(),
    }
}

/// With a subtitle that changes every three seconds.
pub fn write_clip(file: File, coding: Coding, frames: usize) -> Result<(), Fault> {
    let draw = |at: Time, brightness: &mut [u8], stride: usize| {
        let mut line =
            render::code::picture(&format!("This is subtitle number {} of the sample", at.as_ms() / 3000), 40, 8);
        imageops::invert(&mut line);
        for (row, drawn) in brightness.chunks_mut(stride).skip(620).zip(line.chunks(line.width() as usize)) {
            row[280..][..drawn.len()].copy_from_slice(drawn);
        }
    };
    Ok(media::write_sample(file, coding, frames, draw)?)
}
