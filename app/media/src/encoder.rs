//! Writes an MP4 in fragments, so that what has been written plays even if the rest never comes.

use std::fs::File;

use evidence::decoding::Coding;
use evidence::{Size, Time};
use ffmpeg_next::format::context::{Output, StreamIo};
use ffmpeg_next::format::{Sample, sample};
use ffmpeg_next::{ChannelLayout, Dictionary, Error, Packet, Rational, codec, encoder, frame};

use crate::Result;
use crate::hardware::codec_of;

pub const SOUND_RATE: usize = 48_000;
const MILLISECOND: Rational = Rational(1, 1000);

pub struct Recipe<'a> {
    pub coding: Coding,
    pub size: Size,
    pub encoder: &'a str,
    pub options: &'a [(&'a str, &'a str)],
    pub has_sound: bool,
}

pub struct Encoder {
    output: Output,
    picture: encoder::video::Encoder,
    sound: Option<encoder::audio::Encoder>,
    /// Not yet a whole frame.
    waiting: Vec<[f32; 2]>,
    encoded_samples: usize,
}

impl Encoder {
    pub fn new(file: File, recipe: &Recipe) -> Result<Self> {
        crate::source::quieten();
        let mut output = ffmpeg_next::format::output_to_stream(StreamIo::from_write(file)?, None, Some("mp4"))?;
        let context = |name: &str| {
            let mut context =
                codec::Context::new_with_codec(encoder::find_by_name(name).ok_or(Error::EncoderNotFound)?);
            context.set_flags(codec::Flags::GLOBAL_HEADER);
            Result::Ok(context.encoder())
        };
        let mut picture = context(recipe.encoder)?.video()?;
        picture.set_width(recipe.size.width);
        picture.set_height(recipe.size.height);
        picture.set_format(codec_of(recipe.coding).1);
        picture.set_time_base(MILLISECOND);
        picture.set_frame_rate(Some((25, 1)));
        let picture = picture.open_with(Dictionary::from_iter(recipe.options))?;
        output.add_stream_with(&picture)?.set_time_base(MILLISECOND);
        let mut open_sound = || {
            let mut sound = context("aac")?.audio()?;
            sound.set_rate(SOUND_RATE as i32);
            sound.set_channel_layout(ChannelLayout::STEREO);
            sound.set_format(Sample::F32(sample::Type::Planar));
            sound.set_bit_rate(128_000);
            sound.set_time_base((1, SOUND_RATE as i32));
            let sound = sound.open()?;
            output.add_stream_with(&sound)?;
            Result::Ok(sound)
        };
        let sound = recipe.has_sound.then(&mut open_sound).transpose()?;
        output
            .write_header_with(Dictionary::from_iter([("movflags", "frag_keyframe+delay_moov+default_base_moof")]))?;
        Ok(Self { output, picture, sound, waiting: Vec::new(), encoded_samples: 0 })
    }

    /// Each is later than the last.
    pub fn add_picture(&mut self, frame: &mut frame::Video, at: Time) -> Result<()> {
        frame.set_pts(Some(at.as_ms()));
        self.picture.send_frame(frame)?;
        drain(&mut self.picture, MILLISECOND, &mut self.output, 0)
    }

    /// How many samples have been added.
    pub fn sound_length(&self) -> usize {
        self.encoded_samples + self.waiting.len()
    }

    pub fn add_sound(&mut self, pairs: impl IntoIterator<Item = [f32; 2]>) -> Result<()> {
        let Some(sound) = &mut self.sound else { return Ok(()) };
        self.waiting.extend(pairs);
        let length = sound.frame_size() as usize;
        while self.waiting.len() >= length {
            let mut frame = frame::Audio::new(sound.format(), length, ChannelLayout::STEREO);
            for (index, pair) in self.waiting.drain(..length).enumerate() {
                (0..2).for_each(|channel| frame.plane_mut::<f32>(channel)[index] = pair[channel]);
            }
            frame.set_pts(Some(self.encoded_samples as i64));
            self.encoded_samples += length;
            sound.send_frame(&frame)?;
            drain(sound, Rational(1, SOUND_RATE as i32), &mut self.output, 1)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.picture.send_eof()?;
        drain(&mut self.picture, MILLISECOND, &mut self.output, 0)?;
        if let Some(sound) = &mut self.sound {
            sound.send_eof()?;
            drain(sound, Rational(1, SOUND_RATE as i32), &mut self.output, 1)?;
        }
        Ok(self.output.write_trailer()?)
    }
}

fn drain(encoder: &mut encoder::Encoder, tick: Rational, output: &mut Output, stream: usize) -> Result<()> {
    let mut packet = Packet::empty();
    while encoder.receive_packet(&mut packet).is_ok() {
        packet.set_stream(stream);
        packet.rescale_ts(tick, output.stream(stream).ok_or(Error::StreamNotFound)?.time_base());
        packet.write_interleaved(output)?;
    }
    Ok(())
}
