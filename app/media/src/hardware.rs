//! Decoding on a device, into the same frames that software would give.

use std::sync::Arc;

use evidence::Size;
use evidence::decoding::{Accelerator, Coding};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::{Context, Flags};
use ffmpeg_next::{Codec, Error, Stream, codec, decoder, frame};

use crate::{Result, ffi};

/// Devices are tried at this size. On a smaller picture, fetching each frame weighs more and decoding it less.
pub const TRIED_SIZE: Size = Size::new(1280, 720);

pub trait Hardware: Send + Sync {
    /// Readies the context, and gives the decoder to open it with.
    fn prepare(&self, coding: Coding, context: &mut codec::Context) -> Result<Codec>;
    /// Brings a frame into ordinary memory.
    fn fetch(&self, frame: frame::Video) -> Result<frame::Video>;
}

impl Hardware for Accelerator {
    fn prepare(&self, coding: Coding, context: &mut codec::Context) -> Result<Codec> {
        let name = match self {
            // By name, since FFmpeg's first choice for AV1 is a library that knows no device.
            Self::VaApi(device) => ffi::attach_va_api(context, device).map(|()| codec_of(coding).0.to_owned())?,
            Self::V4l2(_) => format!("{}_v4l2m2m", codec_of(coding).0),
        };
        Ok(decoder::find_by_name(&name).ok_or(Error::DecoderNotFound)?)
    }

    fn fetch(&self, frame: frame::Video) -> Result<frame::Video> {
        // Where the device lacks a profile, FFmpeg goes on in software without a word. That fails here.
        if let Self::VaApi(_) = self { Ok(ffi::download(&frame)?) } else { Ok(frame) }
    }
}

/// FFmpeg's name for it, and the pixels that software gives.
pub(crate) fn codec_of(coding: Coding) -> (&'static str, Pixel) {
    match coding {
        Coding::H264 => ("h264", Pixel::YUV420P),
        Coding::Hevc => ("hevc", Pixel::YUV420P),
        Coding::Vp9 => ("vp9", Pixel::YUV420P),
        Coding::Av1 => ("av1", Pixel::YUV420P),
        Coding::Hevc10 => ("hevc", Pixel::YUV420P10LE),
        Coding::Av1Ten => ("av1", Pixel::YUV420P10LE),
    }
}

/// None for a picture unlike any that devices are tried on.
pub(crate) fn coding_of(stream: &Stream) -> Option<Coding> {
    let fits = |&coding: &Coding| {
        let (name, pixels) = codec_of(coding);
        stream.parameters().id().name() == name && ffi::is_progressive_in(stream, pixels)
    };
    let is_large = ffi::coded_size(stream).area() >= TRIED_SIZE.area();
    Coding::ALL.iter().copied().find(fits).filter(|_| is_large)
}

pub(crate) struct Accelerated {
    pub hardware: Arc<dyn Hardware>,
    pub coding: Coding,
    pub has_failed: bool,
    scaler: Option<Context>,
}

impl Accelerated {
    pub fn new(hardware: Arc<dyn Hardware>, coding: Coding) -> Self {
        Self { hardware, coding, has_failed: false, scaler: None }
    }

    /// Devices interleave their colour planes. The copy also gives the device its buffer back.
    pub fn fetch(&mut self, frame: frame::Video) -> Result<frame::Video> {
        let (fetched, mut planar) = (self.hardware.fetch(frame)?, frame::Video::empty());
        let (from, width, height) = (fetched.format(), fetched.width(), fetched.height());
        let scaler = match &mut self.scaler {
            Some(scaler) => scaler,
            none => {
                none.insert(Context::get(from, width, height, codec_of(self.coding).1, width, height, Flags::POINT)?)
            }
        };
        scaler.run(&fetched, &mut planar)?;
        ffi::copy_properties(&fetched, &mut planar)?;
        Ok(planar)
    }
}
