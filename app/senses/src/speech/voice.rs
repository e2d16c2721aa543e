//! Where there is a voice, by Silero VAD.

use std::ops::Range;

use models::{Kit, Model};
use ort::value::Tensor;

use crate::runtime::Network;
use crate::{Result, Runtime};

/// Samples that one probability stands for: 32 ms.
pub const FRAME: usize = 512;
/// Samples from before a frame that the model sees with it.
const CONTEXT: usize = 64;
const STATE: usize = 128;
/// Silero's own thresholds.
const STARTS: f32 = 0.5;
const STOPS: f32 = 0.35;
/// In frames.
const SHORTEST_PAUSE: usize = 8;
const SHORTEST_VOICE: usize = 6;
/// Sound that peaks below -66 dBFS is silence.
const SILENCE: f32 = 0.0005;

pub struct VoiceDetector(Network);

/// For each frame, the chance that it holds a voice.
pub struct Voice(pub Vec<f32>);

pub fn is_silent(samples: &[f32]) -> bool {
    samples.iter().all(|sample| sample.abs() < SILENCE)
}

impl VoiceDetector {
    pub fn load(runtime: &Runtime, kit: &Kit) -> Result<Self> {
        Network::published(runtime, kit, Model::SileroVad, "model.onnx").map(Self)
    }

    pub fn listen(&self, samples: &[f32]) -> Result<Voice> {
        // The detector misses quiet recordings that the recognisers, which get the plain sound, hear well.
        let loudest = samples.iter().fold(0.0f32, |loudest, sample| loudest.max(sample.abs()));
        let gain = (0.3 / loudest).clamp(1.0, 100.0);
        let frames = samples.len().div_ceil(FRAME);
        let mut padded = vec![0.0; CONTEXT];
        padded.extend(samples.iter().map(|sample| sample * gain));
        padded.resize(CONTEXT + frames * FRAME, 0.0);
        let rows = Vec::from_iter(padded.windows(CONTEXT + FRAME).step_by(FRAME)).concat();
        let blank = || Tensor::from_array(([1, 1, STATE], vec![0f32; STATE]));
        let inputs = [Tensor::from_array(([frames, CONTEXT + FRAME], rows))?.into(), blank()?.into(), blank()?.into()];
        Ok(Voice(self.0.run(&inputs)?[0].try_extract_tensor::<f32>()?.1.to_vec()))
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
