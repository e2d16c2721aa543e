//! The PP-OCR models: v6 small alone, or tiny with small for a second opinion; and others for the scripts that those lack.

use std::sync::Arc;

use evidence::screen::UNREAD;
use evidence::signal::{Reading, Rgb};
use evidence::{Rect, Size};
use models::{Kit, Model};
use ort::value::Tensor;

use super::detector;
use super::recogniser::Recogniser;
use crate::runtime::{Loaded, Network};
use crate::{Result, Runtime};

/// Tiny's reading stands only if it has this chance of being wholly right.
const TINY_IS_SURE: f32 = 0.8;
/// Under this, small may have taken another script's letters for those that they look like.
const SMALL_IS_SURE: f32 = 0.85;

#[derive(Default)]
pub struct TextModels {
    detectors: Loaded<Network>,
    recognisers: Loaded<Recogniser>,
}

pub struct Ocr<'a> {
    pub runtime: &'a Runtime,
    pub loaded: &'a TextModels,
    pub kit: &'a Kit,
}

impl Ocr<'_> {
    pub fn detect(&self, picture: &Rgb, tiny_first: bool) -> Result<Vec<Rect>> {
        let model =
            if tiny_first && self.kit.has(Model::OcrTinyDetector) { Model::OcrTinyDetector } else { Model::OcrSmall };
        let load = || Network::published(self.runtime, self.kit, model, "detector.onnx").map(Arc::new);
        detector::detect(&*self.loaded.detectors.get(model, load)?, picture)
    }

    /// The reading, and the model's chance that it is right in every character.
    pub fn read_with(&self, model: Model, line: &Rgb) -> Result<(Reading, f32)> {
        self.loaded.recognisers.get(model, || Recogniser::load(self.runtime, self.kit, model).map(Arc::new))?.read(line)
    }

    pub fn recognise(&self, line: &Rgb, tiny_first: bool) -> Result<Reading> {
        if tiny_first && self.kit.has(Model::OcrTinyRecogniser) {
            let (reading, chance) = self.read_with(Model::OcrTinyRecogniser, line)?;
            if chance >= TINY_IS_SURE && !reading.text.contains(UNREAD) {
                return Ok(reading);
            }
        }
        let mut best = self.read_with(Model::OcrSmall, line)?.0;
        for model in Model::SCRIPT_READERS.into_iter().filter(|&model| self.kit.has(model)) {
            let has_gaps = best.text.contains(UNREAD);
            if has_gaps || best.confidence < SMALL_IS_SURE {
                let (other, _) = self.read_with(model, line)?;
                let is_sure = other.confidence >= SMALL_IS_SURE && !other.text.contains(UNREAD);
                if is_sure && other.text.contains(|c| is_in_script_of(model, c)) {
                    best = other;
                }
            }
        }
        Ok(best)
    }
}

fn is_in_script_of(reader: Model, c: char) -> bool {
    if reader == Model::OcrKorean { matches!(c, '\u{ac00}'..='\u{d7a3}') } else { matches!(c, '\u{400}'..='\u{52f}') }
}

/// As the models take it: blue, green and red planes, each less its mean and over its deviation, grown to `size`
/// by repeating the edges.
pub(super) fn tensor(picture: &Rgb, size: Size, means: [f32; 3], deviations: [f32; 3]) -> Result<Tensor<f32>> {
    let (width, height) = (size.width as usize, size.height as usize);
    let rows: Vec<&[u8]> = picture.bytes.chunks_exact(picture.size.width.max(1) as usize * 3).collect();
    let mut planes = Vec::with_capacity(3 * width * height);
    for (plane, channel) in [2, 1, 0].into_iter().enumerate() {
        let (gain, offset) = ((255.0 * deviations[plane]).recip(), means[plane] / deviations[plane]);
        for row in rows.iter().chain(rows.last().into_iter().cycle()).take(height) {
            let end = planes.len() + width;
            planes.extend(row.as_chunks::<3>().0.iter().map(|pixel| f32::from(pixel[channel]) * gain - offset));
            planes.resize(end, planes[planes.len() - 1]);
        }
    }
    Ok(Tensor::from_array(([1, 3, height, width], planes))?)
}
