//! A few large letters, for the picture test.

use evidence::Fault;
use image::{GrayImage, ImageFormat, Luma};

use crate::text::Pen;

const MARGIN: u32 = 60;
const HEIGHT: u32 = 120;

/// As a PNG.
pub fn render(code: &str) -> Result<Vec<u8>, Fault> {
    let (pen, mut png) = (Pen::new(HEIGHT), std::io::Cursor::new(Vec::new()));
    let mut picture = GrayImage::from_pixel(pen.width(code) + MARGIN * 2, HEIGHT + MARGIN * 2, Luma([255]));
    pen.write(MARGIN, MARGIN, code, |x, y, ink| {
        let Luma([level]) = picture.get_pixel_mut(x, y);
        *level = (*level).min(255 - (ink * 255.0) as u8);
    });
    picture.write_to(&mut png, ImageFormat::Png).map(|()| png.into_inner()).map_err(crate::undrawn)
}
