//! Finds lines of text. The network marks the core of each line, which is then grown back to its full size.

use evidence::signal::Rgb;
use evidence::{Rect, Size};

use super::regions::components;
use crate::Result;
use crate::runtime::Network;

const CORE: f32 = 0.3;
const LEAST_MEAN: f32 = 0.5;
/// A core grows on each side by its area times this, over its perimeter.
const GROWTH: f32 = 1.6;

pub fn detect(network: &Network, picture: &Rgb) -> Result<Vec<Rect>> {
    let size = Size::new(picture.size.width.next_multiple_of(32), picture.size.height.next_multiple_of(32));
    let outputs = network.run(&[super::ocr::tensor(picture, size)?.into()])?;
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
