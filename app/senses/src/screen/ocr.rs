//! The PP-OCRv6 models: small alone, or tiny with small for a second opinion.

use std::sync::Arc;

use evidence::signal::{Reading, Rgb};
use evidence::{Rect, Size};
use models::Model;
use ort::value::Tensor;

use super::detector;
use super::recogniser::Recogniser;
use crate::runtime::{Lazy, Network};
use crate::{Result, Runtime};

/// Tiny's reading stands only if it was this sure at every point of the line.
const TINY_IS_SURE: f32 = 0.7;

pub struct Ocr {
    runtime: Arc<Runtime>,
    tiny_detector: Lazy<Network>,
    small_detector: Lazy<Network>,
    tiny: Lazy<Recogniser>,
    small: Lazy<Recogniser>,
}

impl Ocr {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        let (tiny_detector, small_detector, tiny, small) = Default::default();
        Self { runtime, tiny_detector, small_detector, tiny, small }
    }

    pub fn detect(&self, picture: &Rgb, tiny_first: bool) -> Result<Vec<Rect>> {
        let (slot, model) = if tiny_first {
            (&self.tiny_detector, Model::OcrTinyDetector)
        } else {
            (&self.small_detector, Model::OcrSmall)
        };
        let network = slot.get(|| {
            Ok(Network::new(&self.runtime, self.runtime.models.path(model, "detector.onnx"))?
                .for_each_lane(&self.runtime))
        })?;
        detector::detect(&network, picture)
    }

    pub fn recognise(&self, line: &Rgb, tiny_first: bool) -> Result<Reading> {
        if tiny_first {
            let tiny = self.tiny.get(|| Recogniser::load(&self.runtime, Model::OcrTinyRecogniser))?;
            let (reading, weakest) = tiny.read(line)?;
            if weakest >= TINY_IS_SURE {
                return Ok(reading);
            }
        }
        Ok(self.small.get(|| Recogniser::load(&self.runtime, Model::OcrSmall))?.read(line)?.0)
    }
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
