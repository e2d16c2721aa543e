//! Labels.

use ab_glyph::{Font, FontRef, ScaleFont, point};
use image::RgbImage;

/// Writes light text on a dark ground, `height` pixels high from its top left corner.
pub fn write(image: &mut RgbImage, left: u32, top: u32, height: u32, text: &str) {
    let font = FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in");
    let font = font.as_scaled(height as f32);
    let mut pen = left as f32;
    for character in text.chars() {
        let mut glyph = font.scaled_glyph(character);
        glyph.position = point(pen.round(), (top as f32 + font.ascent()).round());
        pen += font.h_advance(glyph.id);
        let Some(outline) = font.outline_glyph(glyph) else { continue };
        let corner = outline.px_bounds().min;
        outline.draw(|x, y, ink| {
            if let Some(pixel) = image.get_pixel_mut_checked(corner.x as u32 + x, corner.y as u32 + y) {
                pixel.0 = pixel.0.map(|level| level.max((ink * 255.0) as u8));
            }
        });
    }
}
