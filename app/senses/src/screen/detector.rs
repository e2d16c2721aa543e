//! Finds lines of text. The network marks the core of each line, which is then grown back to its full size.

use evidence::signal::Rgb;
use evidence::{Rect, Size};

use super::regions::components;
use crate::Result;
use crate::runtime::Network;

/// These four are from the model's own `inference.yml`.
const MEANS: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATIONS: [f32; 3] = [0.229, 0.224, 0.225];
const CORE: f32 = 0.2;
const LEAST_MEAN: f32 = 0.45;
/// A core grows on each side by its area times this, over its perimeter.
const GROWTH: f32 = 1.5;

pub fn detect(network: &Network, picture: &Rgb) -> Result<Vec<Rect>> {
    let size = Size::new(picture.size.width.next_multiple_of(32), picture.size.height.next_multiple_of(32));
    let outputs = network.run(&[super::ocr::tensor(picture, size, MEANS, DEVIATIONS)?.into()])?;
    let (_, chances) = outputs[0].try_extract_tensor::<f32>()?;
    let line = |(core, pixels): (Rect, Vec<usize>)| {
        let mean = pixels.iter().map(|&pixel| chances[pixel]).sum::<f32>() / pixels.len() as f32;
        let growth = (pixels.len() as f32 * GROWTH / (2 * (core.width + core.height)) as f32 + 0.5).round() as u32;
        let line = core.grown(growth, growth, picture.size);
        (mean >= LEAST_MEAN && core.width.min(core.height) >= 2 && line.width.min(line.height) >= 4).then_some(line)
    };
    Ok(components(chances.iter().map(|&chance| chance > CORE).collect(), size, 1)
        .into_iter()
        .filter_map(line)
        .collect())
}
