//! Records a camera or an HDMI stick, with its sound if it has any.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use alsa::pcm::{Access, HwParams, PCM};
use evidence::decoding::Coding;
use evidence::{Size, Time};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::{Context, Flags};
use ffmpeg_next::{Error, Packet, codec, decoder, frame};
use v4l::io::traits::CaptureStream;
use v4l::video::Capture as _;
use v4l::{Device, Format, FourCC};

use crate::encoder::{Encoder, Recipe, SOUND_RATE};
use crate::{MediaError, Result};

/// JPEG first, since USB 2 carries few raw frames a second at this size.
const PIXELS: [&[u8; 4]; 2] = [b"MJPG", b"YUYV"];
const WANTED: Size = Size::new(1920, 1080);
const SHORTEST_FRAME: Time = Time::ms(25);
const LONGEST_SILENCE: Duration = Duration::from_secs(20);
/// The sound's clock may stray this many samples from ours before it is brought back.
const MOST_DRIFT: usize = SOUND_RATE / 5;
/// The engine reserves room by this rate.
const OPTIONS: [(&str, &str); 6] =
    [("preset", "superfast"), ("crf", "23"), ("maxrate", "4M"), ("bufsize", "8M"), ("g", "60"), ("threads", "auto")];

pub struct Capture {
    camera: Device,
    format: Format,
    microphone: Option<PCM>,
}

fn failed(why: impl ToString) -> MediaError {
    MediaError::Capture(why.to_string())
}

impl Capture {
    /// `microphone` is a name that ALSA knows.
    pub fn open(camera: &Path, microphone: Option<&str>) -> Result<Self> {
        let camera = Device::with_path(camera).map_err(failed)?;
        let offered = camera.enum_formats().map_err(failed)?;
        let pixels =
            PIXELS.map(FourCC::new).into_iter().find(|pixels| offered.iter().any(|format| format.fourcc == *pixels));
        let pixels = pixels.ok_or_else(|| failed("it gives neither Motion JPEG nor YUYV"))?;
        let format = camera.set_format(&Format::new(WANTED.width, WANTED.height, pixels)).map_err(failed)?;
        // Some have only the rate of their signal.
        let _ = camera.set_params(&v4l::video::capture::Parameters::with_fps(30));
        Ok(Self { camera, format, microphone: microphone.map(open_microphone).transpose().map_err(failed)? })
    }

    /// The file is finished whatever ends the recording.
    pub fn record(self, file: File, length: Time, is_stopped: impl Fn() -> bool) -> Result<()> {
        let size = Size::new(self.format.width & !1, self.format.height & !1);
        let has_sound = self.microphone.is_some();
        let mut encoder = Encoder::new(
            file,
            &Recipe { coding: Coding::H264, size, encoder: "libx264", options: &OPTIONS, has_sound },
        )?;
        let mut developer = Developer::new(self.format, size)?;
        // It panics if it cannot stop a device that has failed, and closing the device stops it anyway.
        let stream = v4l::io::mmap::Stream::new(&self.camera, v4l::buffer::Type::VideoCapture).map_err(failed)?;
        let (mut stream, began) = (std::mem::ManuallyDrop::new(stream), Instant::now());
        stream.set_timeout(LONGEST_SILENCE);
        let (heard, sounds) = mpsc::channel();
        self.microphone
            .map(|microphone| std::thread::spawn(move || heard.send(Err(listen(&microphone, began, &heard)))));
        let mut film = || {
            let mut last = None;
            while !is_stopped() && last.is_none_or(|last| last < length) {
                let (bytes, facts) = stream.next().map_err(failed)?;
                let (at, bytes) = (
                    Time::from_secs_f64(began.elapsed().as_secs_f64()),
                    &bytes[..bytes.len().min(facts.bytesused as usize)],
                );
                match developer.develop(bytes) {
                    Ok(mut frame) if last.is_none_or(|last| at - last >= SHORTEST_FRAME) => {
                        encoder.add_picture(&mut frame, at)?;
                        last = Some(at);
                    }
                    // USB spoils a frame now and then.
                    Err(error) if (at - last.unwrap_or_default()).as_secs_f64() > LONGEST_SILENCE.as_secs_f64() => {
                        return Err(error);
                    }
                    _ => {}
                }
                for sound in sounds.try_iter() {
                    let (start, pairs) = sound.map_err(failed)?;
                    add_in_step(&mut encoder, start, pairs)?;
                }
            }
            Ok(())
        };
        let filmed = film();
        encoder.finish().and(filmed)
    }
}

fn open_microphone(name: &str) -> alsa::Result<PCM> {
    let microphone = PCM::new(name, alsa::Direction::Capture, false)?;
    let wishes = HwParams::any(&microphone)?;
    wishes.set_access(Access::RWInterleaved)?;
    wishes.set_format(alsa::pcm::Format::s16())?;
    wishes.set_channels(2)?;
    wishes.set_rate(SOUND_RATE as u32, alsa::ValueOr::Nearest)?;
    wishes.set_period_time_near(50_000, alsa::ValueOr::Nearest)?;
    microphone.hw_params(&wishes)?;
    drop(wishes);
    Ok(microphone)
}

/// Where some samples belong by our clock, and the samples.
type Heard = io::Result<(usize, Vec<[f32; 2]>)>;

fn listen(microphone: &PCM, began: Instant, heard: &mpsc::Sender<Heard>) -> io::Error {
    let mut block = [0; SOUND_RATE / 10];
    loop {
        match microphone.io_i16().and_then(|reader| reader.readi(&mut block)) {
            Ok(count) => {
                let behind = count + microphone.avail_update().unwrap_or(0) as usize;
                let start = ((began.elapsed().as_secs_f64() * SOUND_RATE as f64) as usize).saturating_sub(behind);
                let pairs =
                    block.as_chunks::<2>().0[..count].iter().map(|pair| pair.map(|level| f32::from(level) / 32768.0));
                if heard.send(Ok((start, pairs.collect()))).is_err() {
                    return io::ErrorKind::BrokenPipe.into();
                }
            }
            Err(error) => {
                if let Err(error) = microphone.try_recover(error, true) {
                    return io::Error::other(error);
                }
            }
        }
    }
}

/// Silence stands for sound that was lost, and sound that has run ahead is left out.
fn add_in_step(encoder: &mut Encoder, start: usize, pairs: Vec<[f32; 2]>) -> Result<()> {
    let reached = encoder.sound_length();
    if reached == 0 || start > reached + MOST_DRIFT {
        encoder.add_sound(std::iter::repeat_n([0.0; 2], start - reached))?;
    }
    encoder.add_sound(pairs.into_iter().filter(|_| reached <= start + MOST_DRIFT))
}

/// Turns a device's bytes into a frame for the encoder.
struct Developer {
    format: Format,
    size: Size,
    jpeg: decoder::Opened,
    scaler: Option<Context>,
}

impl Developer {
    fn new(format: Format, size: Size) -> Result<Self> {
        let jpeg = codec::Context::new().decoder().open_as(codec::Id::MJPEG)?;
        Ok(Self { format, size, jpeg, scaler: None })
    }

    fn develop(&mut self, bytes: &[u8]) -> Result<frame::Video> {
        let (Format { width, height, stride, fourcc, .. }, mut taken) = (self.format, frame::Video::empty());
        // To a decoder, an empty packet is the end.
        if fourcc == FourCC::new(b"MJPG") && !bytes.is_empty() {
            self.jpeg.send_packet(&Packet::copy(bytes))?;
            self.jpeg.receive_frame(&mut taken)?;
        } else {
            let (row, stride) = (width as usize * 2, stride.max(width * 2) as usize);
            let rows = bytes.get(..stride * height as usize).ok_or(Error::InvalidData)?.chunks(stride);
            taken = frame::Video::new(Pixel::YUYV422, width, height);
            let our_stride = taken.stride(0);
            taken
                .data_mut(0)
                .chunks_mut(our_stride)
                .zip(rows)
                .for_each(|(ours, theirs)| ours[..row].copy_from_slice(&theirs[..row]));
        }
        let from = (taken.format(), taken.width(), taken.height());
        self.scaler.take_if(|scaler| (scaler.input().format, scaler.input().width, scaler.input().height) != from);
        let scaler = match &mut self.scaler {
            Some(scaler) => scaler,
            none => none.insert(Context::get(
                from.0,
                from.1,
                from.2,
                Pixel::YUV420P,
                self.size.width,
                self.size.height,
                Flags::BILINEAR,
            )?),
        };
        let mut frame = frame::Video::empty();
        scaler.run(&taken, &mut frame)?;
        Ok(frame)
    }
}

#[cfg(test)]
mod tests {
    use evidence::Span;

    use super::*;
    use crate::{Demuxer, Source};

    #[test]
    fn jpeg_frames_and_sound_with_a_gap_and_a_surplus_keep_their_times() {
        let (size, file) = (Size::new(320, 240), tempfile::tempfile().unwrap());
        let recipe = Recipe { coding: Coding::H264, size, encoder: "libx264", options: &OPTIONS, has_sound: true };
        let mut encoder = Encoder::new(file.try_clone().unwrap(), &recipe).unwrap();
        let (mut developer, mut jpeg) =
            (Developer::new(Format::new(320, 240, FourCC::new(b"MJPG")), size).unwrap(), Vec::new());
        let grey = image::RgbImage::from_pixel(320, 240, image::Rgb([90; 3]));
        image::codecs::jpeg::JpegEncoder::new(&mut jpeg).encode_image(&grey).unwrap();
        assert!(developer.develop(&[]).is_err() && developer.develop(&jpeg[..40]).is_err());
        for tenth in 0..40 {
            encoder.add_picture(&mut developer.develop(&jpeg).unwrap(), Time::ms(tenth * 100)).unwrap();
        }
        let tone = |level: f32| Vec::from_iter((0..SOUND_RATE).map(|index| [(index as f32 / 10.0).sin() * level; 2]));
        for (second, level) in [(0, 0.5), (2, 0.5), (2, 0.5), (3, 0.0)] {
            add_in_step(&mut encoder, second * SOUND_RATE, tone(level)).unwrap();
        }
        encoder.finish().unwrap();

        let mut demuxer = Demuxer::open(Source::new(file, Vec::new())).unwrap();
        assert!(crate::probe(&mut demuxer).unwrap().duration.distance(Time::secs(4)) < Time::ms(150));
        let is_loud = |second: i64| {
            let span = Span::new(Time::ms(second * 1000 + 100), Time::ms(second * 1000 + 900));
            crate::sound(&mut demuxer, span, None).unwrap().samples.iter().any(|&sample| sample > 0.2)
        };
        assert_eq!([0, 1, 2, 3].map(is_loud), [true, false, true, false]);
    }
}
