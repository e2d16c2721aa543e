//! Two operators of our own, with which the decoder listens to a memory held in eight bits.
//!
//! Each step reads the whole memory, and in floats that was half of the step's time. These also let each token
//! read only its own sound's frames. A memory is shaped [channels, frames], and `reach` holds the first frame and
//! the number of frames for each token.

use multiversion::multiversion;
use ort::operator::{
    BoxedKernel, ComputeContext, KernelContext, Operator, OperatorDomain, OperatorInput, OperatorOutput,
};
use ort::value::TensorElementType::{Float32, Int8, Int64};

pub const DOMAIN: &str = "video-evidence";
/// (queries shaped [heads, tokens, head width], keys, reach) to scores, shaped [heads, tokens, most frames].
pub const SCORE: &str = "ScoreMemory";
/// (attention, values, reach) to what was gathered, shaped [1, tokens, channels].
pub const GATHER: &str = "GatherMemory";

pub fn operators() -> ort::Result<OperatorDomain> {
    OperatorDomain::new(DOMAIN)?.add(MemoryOperator(SCORE))?.add(MemoryOperator(GATHER))
}

struct MemoryOperator(&'static str);

impl Operator for MemoryOperator {
    type Kernel<'attr> = BoxedKernel<'attr>;

    fn name(&self) -> &str {
        self.0
    }

    fn inputs(&self) -> impl IntoIterator<Item = OperatorInput> {
        [Float32, Int8, Int64].map(OperatorInput::required)
    }

    fn outputs(&self) -> impl IntoIterator<Item = OperatorOutput> {
        [OperatorOutput::required(Float32)]
    }

    fn create_kernel<'attr>(&self, _: &KernelContext<'attr>) -> ort::Result<Self::Kernel<'attr>> {
        let scoring = self.0 == SCORE;
        Ok(Box::new(move |context: &ComputeContext| compute(context, scoring)))
    }
}

fn compute(context: &ComputeContext, scoring: bool) -> ort::Result<()> {
    let missing = || ort::Error::new("a tensor is missing");
    let [given, memory, reach] = [0, 1, 2].map(|index| context.input(index)?.ok_or_else(missing));
    let (given, memory, reach) = (given?, memory?, reach?);
    let ((given_shape, given), (shape, memory)) =
        (given.try_extract_tensor::<f32>()?, memory.try_extract_tensor::<i8>()?);
    let reach = reach.try_extract_tensor::<i64>()?.1.as_chunks::<2>().0;
    let (heads, channels, frames, tokens) =
        (given_shape[0] as usize, shape[0] as usize, shape[1] as usize, reach.len());
    let (width, most) = (channels / heads, reach.iter().map(|reach| reach[1] as usize).max().unwrap_or(0));
    let mut output =
        context.output(0, if scoring { [heads, tokens, most] } else { [1, tokens, channels] })?.ok_or_else(missing)?;
    let output = output.try_extract_tensor_mut::<f32>()?.1;
    for head in 0..heads {
        for (token, &[first, count]) in reach.iter().enumerate() {
            let rows = &memory[head * width * frames + first as usize..];
            let (by_channel, by_frame) = (token * channels + head * width, (head * tokens + token) * most);
            if scoring {
                let (own, beyond) = output[by_frame..][..most].split_at_mut(count as usize);
                score(&given[(head * tokens + token) * width..][..width], rows, frames, own);
                beyond.fill(f32::MIN);
            } else {
                gather(&given[by_frame..][..count as usize], rows, frames, &mut output[by_channel..][..width]);
            }
        }
    }
    Ok(())
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
fn score(query: &[f32], rows: &[i8], stride: usize, scores: &mut [f32]) {
    scores.fill(0.0);
    // Four rows a pass, so that the scores are loaded and stored a quarter as often. Heads' widths divide by four.
    for (pass, weights) in query.as_chunks::<4>().0.iter().enumerate() {
        let row = |index: usize| &rows[(pass * 4 + index) * stride..][..scores.len()];
        let (a, b, c, d) = (row(0), row(1), row(2), row(3));
        for ((((score, &a), &b), &c), &d) in scores.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *score += (weights[0] * f32::from(a) + weights[1] * f32::from(b))
                + (weights[2] * f32::from(c) + weights[3] * f32::from(d));
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512vl", "x86_64+avx2"))]
fn gather(attention: &[f32], rows: &[i8], stride: usize, gathered: &mut [f32]) {
    // In whole numbers the compiler may reorder the sum, and so vectorise it. The attention adds up to one, so
    // the sum stays far inside its 32 bits.
    let unit = f32::from(i16::MAX) / crate::peak(attention).1.max(1.0 / 256.0);
    let attention: Vec<i16> = attention.iter().map(|share| (share * unit + 0.5) as i16).collect();
    for (channel, gathered) in gathered.iter_mut().enumerate() {
        let products =
            attention.iter().zip(&rows[channel * stride..]).map(|(&share, &value)| i32::from(share) * i32::from(value));
        *gathered = products.sum::<i32>() as f32 / unit;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kernels_agree_with_plain_sums() {
        let (width, frames, stride) = (52, 1500, 1600);
        let rows: Vec<i8> = (0..width * stride)
            .map(|index| if index < stride { 127 } else { (index * 37 % 255) as u8 as i8 })
            .collect();
        let query: Vec<f32> = (0..width).map(|channel| (channel as f32).sin()).collect();
        let mut scores = vec![0.0; frames];
        score(&query, &rows, stride, &mut scores);
        for (frame, score) in scores.iter().enumerate() {
            let plain: f32 = (0..width).map(|channel| query[channel] * f32::from(rows[channel * stride + frame])).sum();
            assert!((score - plain).abs() < 0.01);
        }
        let peaked = (0..frames).map(|frame| if frame == 7 { 0.7 } else { 0.3 / (frames - 1) as f32 }).collect();
        for attention in [vec![1.0 / frames as f32; frames], peaked] {
            let mut gathered = vec![0.0; width];
            gather(&attention, &rows, stride, &mut gathered);
            for (channel, gathered) in gathered.iter().enumerate() {
                let plain: f32 =
                    (0..frames).map(|frame| attention[frame] * f32::from(rows[channel * stride + frame])).sum();
                assert!((gathered - plain).abs() < 2.0, "{gathered} for {plain}");
            }
        }
    }
}
