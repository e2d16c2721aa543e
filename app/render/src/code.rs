//! A few letters, for the picture test and for trying the text models.

use evidence::Fault;
use image::{GrayImage, ImageFormat, Luma};

use crate::text::Pen;

const MARGIN: u32 = 60;
const HEIGHT: u32 = 120;

/// As a PNG.
pub fn render(code: &str) -> Result<Vec<u8>, Fault> {
    let mut png = std::io::Cursor::new(Vec::new());
    picture(code, HEIGHT, MARGIN)
        .write_to(&mut png, ImageFormat::Png)
        .map(|()| png.into_inner())
        .map_err(crate::undrawn)
}

/// Black on white.
pub fn picture(text: &str, height: u32, margin: u32) -> GrayImage {
    let pen = Pen::new(height);
    let mut picture = GrayImage::from_pixel(pen.width(text) + margin * 2, height + margin * 2, Luma([255]));
    pen.write(margin, margin, text, |x, y, ink| {
        let Luma([level]) = picture.get_pixel_mut(x, y);
        *level = (*level).min(255 - (ink * 255.0) as u8);
    });
    picture
}
