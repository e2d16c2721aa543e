//! Labels.

use ab_glyph::{Font, FontRef, PxScaleFont, ScaleFont, point};

pub struct Pen(PxScaleFont<FontRef<'static>>);

impl Pen {
    pub fn new(height: u32) -> Self {
        Self(FontRef::try_from_slice(dejavu::sans::regular()).expect("the font is built in").into_scaled(height as f32))
    }

    pub fn width(&self, text: &str) -> u32 {
        text.chars().map(|character| self.0.h_advance(self.0.glyph_id(character))).sum::<f32>() as u32
    }

    /// Gives `put` each pixel of the text, from its top left corner, and how much ink it has from 0 to 1.
    pub fn write(&self, left: u32, top: u32, text: &str, mut put: impl FnMut(u32, u32, f32)) {
        let mut pen = left as f32;
        for character in text.chars() {
            let mut glyph = self.0.scaled_glyph(character);
            glyph.position = point(pen.round(), (top as f32 + self.0.ascent()).round());
            pen += self.0.h_advance(glyph.id);
            let Some(outline) = self.0.outline_glyph(glyph) else { continue };
            let corner = outline.px_bounds().min;
            outline.draw(|x, y, ink| put(corner.x as u32 + x, corner.y as u32 + y, ink.min(1.0)));
        }
    }
}
