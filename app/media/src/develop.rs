//! Turns a decoded frame into the picture that a viewer sees: deinterlaced, square-pixelled, upright, tone-mapped.

use evidence::Size;
use evidence::signal::{Plane, Planes, Rgb};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::{Context, Flags};
use ffmpeg_next::{Error, color, frame};
use image::{DynamicImage, GrayImage, RgbImage};

use crate::deinterlace::deinterlace;
use crate::tone_map::ToneMap;
use crate::{Frame, Pictures, Result, ffi};

/// More than one frame is ever converted in, so that none is set up again for each frame.
const MOST_SCALERS: usize = 6;

#[derive(Clone, Copy, PartialEq)]
struct Conversion {
    from: (Pixel, Size, color::Space, bool),
    to: (Pixel, Size, Flags),
}

/// Each method develops the current frame of a [`Pictures`].
#[derive(Default)]
pub struct Developer {
    scalers: Vec<(Conversion, Context)>,
    tone_map: Option<ToneMap>,
}

impl Developer {
    /// A coarse picture for comparing frames. It is left as stored, which makes no difference to that.
    pub fn thumbnail(&mut self, pictures: &Pictures, size: Size) -> Result<Planes> {
        let scaled = self.scale(&current(pictures)?.decoded, Pixel::YUV444P, size, Flags::POINT)?;
        Ok([0, 1, 2].map(|index| plane(&scaled, index)))
    }

    /// At the displayed size. They are not tone-mapped: edges stand where they stand either way.
    pub fn planes(&mut self, pictures: &Pictures) -> Result<Planes> {
        let frame = current(pictures)?;
        let progressive = self.progressive(pictures)?;
        let source = progressive.as_ref().unwrap_or(&frame.decoded);
        let ready = matches!(source.format(), Pixel::YUV420P | Pixel::YUVJ420P) && size_of(source) == frame.square_size;
        let scaled = if ready {
            None
        } else {
            Some(self.scale(source, Pixel::YUV420P, frame.square_size, Flags::FAST_BILINEAR)?)
        };
        Ok([0, 1, 2].map(|index| {
            let Plane { size, bytes } = plane(scaled.as_ref().unwrap_or(source), index);
            let (size, bytes) =
                upright(frame, GrayImage::from_raw(size.width, size.height, bytes).unwrap_or_default().into());
            Plane { size, bytes }
        }))
    }

    /// `size` is the size wanted of the upright picture.
    pub fn rgb(&mut self, pictures: &Pictures, size: Size) -> Result<Rgb> {
        let frame = current(pictures)?;
        let progressive = self.progressive(pictures)?;
        let source = progressive.as_ref().unwrap_or(&frame.decoded);
        let size = if frame.on_its_side() { size.turned() } else { size };
        let transfer = frame.decoded.color_transfer_characteristic();
        let bytes = if ToneMap::is_needed_for(transfer) {
            let deep = self.scale(source, Pixel::RGB48LE, size, Flags::BICUBIC)?;
            self.tone_map.take_if(|map| map.transfer != transfer);
            self.tone_map.get_or_insert_with(|| ToneMap::new(transfer)).apply(&packed(&deep, 0, 6))
        } else {
            packed(&self.scale(source, Pixel::RGB24, size, Flags::BICUBIC)?, 0, 3)
        };
        let (size, bytes) =
            upright(frame, RgbImage::from_raw(size.width, size.height, bytes).unwrap_or_default().into());
        Ok(Rgb { size, bytes })
    }

    fn progressive(&mut self, pictures: &Pictures) -> Result<Option<frame::Video>> {
        let decoded = &current(pictures)?.decoded;
        if !decoded.is_interlaced() {
            return Ok(None);
        }
        let mut planar = |frame: &frame::Video| self.scale(frame, Pixel::YUV420P, size_of(decoded), Flags::POINT);
        let previous = pictures.previous().map(|frame| planar(&frame.decoded)).transpose()?;
        let mut frame = planar(decoded)?;
        deinterlace(&mut frame, previous.as_ref(), decoded.is_top_first());
        frame.set_color_space(decoded.color_space());
        frame.set_color_range(decoded.color_range());
        Ok(Some(frame))
    }

    fn scale(&mut self, source: &frame::Video, format: Pixel, size: Size, flags: Flags) -> Result<frame::Video> {
        let space = match source.color_space() {
            // What players assume of a file that does not say.
            color::Space::Unspecified if source.width().min(source.height()) > 576 => color::Space::BT709,
            space => space,
        };
        let full_range = source.color_range() == color::Range::JPEG;
        let conversion =
            Conversion { from: (source.format(), size_of(source), space, full_range), to: (format, size, flags) };
        let index = match self.scalers.iter().position(|(known, _)| *known == conversion) {
            Some(index) => index,
            None => {
                let mut scaler = Context::get(
                    source.format(),
                    source.width(),
                    source.height(),
                    format,
                    size.width,
                    size.height,
                    flags,
                )?;
                if matches!(format, Pixel::RGB24 | Pixel::RGB48LE) {
                    ffi::set_source_colours(&mut scaler, space, full_range);
                }
                self.scalers.truncate(MOST_SCALERS - 1);
                self.scalers.insert(0, (conversion, scaler));
                0
            }
        };
        let mut scaled = frame::Video::empty();
        self.scalers[index].1.run(source, &mut scaled)?;
        Ok(scaled)
    }
}

fn current(pictures: &Pictures) -> Result<&Frame> {
    Ok(pictures.current().ok_or(Error::Eof)?)
}

fn size_of(frame: &frame::Video) -> Size {
    Size::new(frame.width(), frame.height())
}

fn plane(frame: &frame::Video, index: usize) -> Plane {
    Plane { size: Size::new(frame.plane_width(index), frame.plane_height(index)), bytes: packed(frame, index, 1) }
}

fn packed(frame: &frame::Video, index: usize, bytes_per_pixel: usize) -> Vec<u8> {
    let width = frame.plane_width(index) as usize * bytes_per_pixel;
    frame.data(index).chunks(frame.stride(index)).map(|row| &row[..width]).collect::<Vec<_>>().concat()
}

fn upright(frame: &Frame, mut image: DynamicImage) -> (Size, Vec<u8>) {
    image.apply_orientation(frame.orientation);
    (Size::new(image.width(), image.height()), image.into_bytes())
}
