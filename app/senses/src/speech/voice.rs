//! Where there is a voice, by Silero VAD.

use std::ops::Range;
use std::sync::Arc;

use models::{Model, Models};
use tract_onnx::prelude::*;

use crate::Result;

/// Samples that one probability stands for: 32 ms.
pub const FRAME: usize = 512;
/// Samples from before a frame that the model sees with it.
const CONTEXT: usize = 64;
/// tract wants a fixed shape, and the model is quicker on many frames at once.
const BATCH: usize = 32;
/// Silero's own thresholds.
const STARTS: f32 = 0.5;
const STOPS: f32 = 0.35;
/// In frames.
const SHORTEST_PAUSE: usize = 8;
const SHORTEST_VOICE: usize = 6;
/// Sound that peaks below -66 dBFS is silence.
const SILENCE: f32 = 0.0005;

pub struct VoiceDetector(Arc<TypedRunnableModel>);

/// For each frame, the chance that it holds a voice.
pub struct Voice(pub Vec<f32>);

pub fn is_silent(samples: &[f32]) -> bool {
    samples.iter().all(|sample| sample.abs() < SILENCE)
}

impl VoiceDetector {
    pub fn load(models: &Models) -> Result<Self> {
        let model = tract_onnx::onnx()
            .with_ignore_output_shapes(true)
            .with_ignore_value_info(true)
            .model_for_path(models.path(Model::SileroVad, "model.onnx"))?
            .with_input_fact(0, f32::fact([BATCH, CONTEXT + FRAME]).into())?
            .with_input_fact(1, f32::fact([1, 1, 128]).into())?
            .with_input_fact(2, f32::fact([1, 1, 128]).into())?;
        Ok(Self(model.into_optimized()?.into_runnable()?))
    }

    pub fn listen(&self, samples: &[f32]) -> Result<Voice> {
        // The detector misses quiet recordings that the recognisers, which get the plain sound, hear well.
        let loudest = samples.iter().fold(0.0f32, |loudest, sample| loudest.max(sample.abs()));
        let gain = (0.3 / loudest).clamp(1.0, 100.0);
        let frames = samples.len().div_ceil(FRAME);
        let mut padded = vec![0.0; CONTEXT];
        padded.extend(samples.iter().map(|sample| sample * gain));
        padded.resize(CONTEXT + frames.next_multiple_of(BATCH) * FRAME, 0.0);
        let blank: TValue = Tensor::zero::<f32>(&[1, 1, 128])?.into();
        let (mut state, mut chances) = ([blank.clone(), blank], Vec::with_capacity(frames + BATCH));
        for first in (0..frames).step_by(BATCH) {
            let rows: Vec<&[f32]> =
                (first..first + BATCH).map(|frame| &padded[frame * FRAME..][..CONTEXT + FRAME]).collect();
            let [hidden, cell] = state;
            let outputs = self.0.run(tvec![
                Tensor::from_shape(&[BATCH, CONTEXT + FRAME], &rows.concat())?.into(),
                hidden,
                cell
            ])?;
            chances.extend(outputs[0].to_plain_array_view::<f32>()?.iter());
            state = [outputs[1].clone(), outputs[2].clone()];
        }
        chances.truncate(frames);
        Ok(Voice(chances))
    }
}

impl Voice {
    /// The stretches of voice, in frames.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for (frame, &chance) in self.0.iter().enumerate() {
            match runs.last_mut() {
                Some(run) if chance >= STOPS && frame - run.end < SHORTEST_PAUSE => run.end = frame + 1,
                _ if chance >= STARTS => runs.push(frame..frame + 1),
                _ => {}
            }
        }
        runs.retain(|run| run.len() >= SHORTEST_VOICE);
        runs
    }

    pub fn mean(&self, frames: Range<usize>) -> f32 {
        self.0[frames.clone()].iter().sum::<f32>() / frames.len().max(1) as f32
    }

    /// The frame among `within` that lies deepest in a pause. Where the voice never stops, loudness decides.
    pub fn best_pause(&self, samples: &[f32], within: Range<usize>) -> usize {
        const REACH: usize = 10;
        let level = |block: &[f32]| block.iter().map(|sample| sample.abs()).sum::<f32>();
        let levels: Vec<f32> = samples.chunks(FRAME).map(level).collect();
        let (_, loudest) = crate::peak(&levels);
        let cost = |frame: usize| -> f32 {
            let near = frame.saturating_sub(REACH)..(frame + REACH).min(self.0.len());
            let weight = |other: usize| 1.0 / (1 + other.abs_diff(frame)) as f32;
            let costs =
                near.clone().map(|other| (self.0[other] + levels[other] / loudest.max(SILENCE)) * weight(other));
            costs.sum::<f32>() / near.map(weight).sum::<f32>()
        };
        within.clone().min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(within.start)
    }
}
