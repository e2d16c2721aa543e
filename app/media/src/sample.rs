//! Makes a clip to try decoders on and to time the machine with.

use std::fs::File;

use evidence::Time;
use evidence::decoding::Coding;
use ffmpeg_next::format::Pixel;
use ffmpeg_next::frame;
use ffmpeg_next::software::scaling::{Context, Flags};

use crate::Result;
use crate::encoder::{Encoder, Recipe};
use crate::hardware::{TRIED_SIZE, codec_of};

const FRAME: Time = Time::ms(40);

/// Bands of colour that drift apart, at 25 frames a second. `draw` may add to the brightness of the frame at a time,
/// whose rows are so many bytes apart.
pub fn write_sample(file: File, coding: Coding, frames: usize, draw: impl Fn(Time, &mut [u8], usize)) -> Result<()> {
    // The quickest settings that still use the tools of ordinary videos.
    let (encoder, speed): (_, &[_]) = match coding {
        Coding::H264 => ("libx264", &[("preset", "superfast"), ("b_strategy", "0")]),
        Coding::Hevc | Coding::Hevc10 => ("libx265", &[("preset", "ultrafast"), ("x265-params", "log-level=none")]),
        Coding::Vp9 => ("libvpx-vp9", &[("deadline", "realtime"), ("cpu-used", "8")]),
        Coding::Av1 | Coding::Av1Ten => ("libaom-av1", &[("usage", "realtime"), ("cpu-used", "8")]),
    };
    let (options, size) = ([speed, &[("b", "2M"), ("g", "25"), ("threads", "auto")]].concat(), TRIED_SIZE);
    let mut encoder = Encoder::new(file, &Recipe { coding, size, encoder, options: &options, has_sound: false })?;
    let (width, height) = (size.width, size.height);
    let mut scaler = Context::get(Pixel::YUV420P, width, height, codec_of(coding).1, width, height, Flags::POINT)?;
    let wave = |x: usize| (128.0 + 30.0 * (x as f32 / 37.0).sin() + 20.0 * (x as f32 / 11.0).sin()) as u8;
    let (wave, mut drawn) = (Vec::from_iter((0..4096).map(wave)), frame::Video::new(Pixel::YUV420P, width, height));
    for number in 0..frames {
        for plane in 0..3 {
            let stride = drawn.stride(plane);
            for (y, row) in drawn.data_mut(plane).chunks_mut(stride).enumerate() {
                let shift = usize::from(wave[y * 2 + number % 2048]) + number * (1 + y / 90) + plane * 500;
                row.copy_from_slice(&wave[shift % 2048..][..row.len()]);
            }
        }
        let (at, stride, mut coded) = (FRAME * number as i64, drawn.stride(0), frame::Video::empty());
        draw(at, drawn.data_mut(0), stride);
        scaler.run(&drawn, &mut coded)?;
        encoder.add_picture(&mut coded, at)?;
    }
    encoder.finish()
}
