//! Runs the graphs of [`super::graph`].

use std::ops::Range;

use models::Kit;
use ort::session::SessionInputValue;
use ort::value::{DynValue, Tensor, TensorRef};

use super::graph::Architecture;
use crate::runtime::Network;
use crate::{Result, Runtime};

const HIDDEN: f32 = -1e9;

pub struct Transformer {
    architecture: Architecture,
    encoder: Network,
    memory: Network,
    decoder: Network,
    tokens: Network,
    languages: Network,
}

/// One token on its way through the decoder.
pub struct Query<'a> {
    pub token: u32,
    /// The slots of the tokens before it. Each token that is stepped takes the next slot.
    pub history: &'a [usize],
    /// Which of the encoded sounds it listens to.
    pub sound: usize,
}

/// The decoder's state while it works on some sounds.
pub struct Decoding<'a> {
    transformer: &'a Transformer,
    memory: Vec<DynValue>,
    sounds: Vec<Range<usize>>,
    past: Vec<DynValue>,
    pub slots: usize,
}

/// What one step gave, a row for each query.
pub struct Step {
    hidden: DynValue,
    attention: DynValue,
    frames: Vec<usize>,
}

/// For each query of a step, the log-probability of each token coming next.
pub struct Likelihoods(DynValue);

impl Transformer {
    pub fn load(runtime: &Runtime, kit: &Kit, architecture: Architecture) -> Result<Self> {
        let model = architecture.model;
        let network = |name: &str| Network::rewritten(runtime, kit, model, name);
        Ok(Self {
            architecture,
            encoder: network("encoder")?,
            memory: network("memory")?,
            decoder: network("decoder")?,
            tokens: network("tokens")?,
            languages: network("languages")?,
        })
    }

    /// `input` has `channels` rows, and comes to `frames` frames.
    pub fn encode(&self, input: &[f32], channels: usize, frames: usize) -> Result<Vec<f32>> {
        let input = TensorRef::from_array_view(([1, channels, input.len() / channels], input))?;
        let positions = Tensor::from_array(([1, frames], Vec::from_iter(0..frames as i64)))?;
        Ok(self.encoder.run(&[input.into(), positions.into()])?[0].try_extract_tensor::<f32>()?.1.to_vec())
    }

    pub fn begin(&self, encoded: &[Vec<f32>]) -> Result<Decoding<'_>> {
        let Architecture { width, heads, decoder_layers, .. } = self.architecture;
        let mut frames = 0;
        let mut sounds = Vec::new();
        for sound in encoded {
            sounds.push(frames..frames + sound.len() / width);
            frames += sound.len() / width;
        }
        let memory = self.memory.run(&[Tensor::from_array(([1, frames, width], encoded.concat()))?.into()])?;
        // The past starts with one slot that nothing sees, so that no tensor is ever empty.
        let unseen = |_| Ok(Tensor::from_array(([heads, 1, width / heads], vec![0f32; width]))?.into_dyn());
        Ok(Decoding {
            transformer: self,
            memory,
            sounds,
            past: (0..decoder_layers * 2).map(unseen).collect::<Result<_>>()?,
            slots: 1,
        })
    }
}

impl Decoding<'_> {
    /// Makes some frames of a sound a sound of their own, and gives its number.
    pub fn excerpt(&mut self, sound: usize, frames: Range<usize>) -> usize {
        let Range { start, end } = self.sounds[sound];
        self.sounds.push((start + frames.start).min(end - 1)..(start + frames.end).min(end));
        self.sounds.len() - 1
    }

    pub fn step(&mut self, queries: &[Query]) -> Result<Step> {
        let (rows, slots) = (queries.len(), self.slots + queries.len());
        let mut mask = vec![HIDDEN; rows * slots];
        for (row, query) in queries.iter().enumerate() {
            query.history.iter().chain([&(self.slots + row)]).for_each(|slot| mask[row * slots + slot] = 0.0);
        }
        let sounds = || queries.iter().map(|query| &self.sounds[query.sound]);
        let reach = sounds().flat_map(|sound| [sound.start as i64, sound.len() as i64]);
        let column = |of: fn(&Query) -> i64| Tensor::from_array(([1, rows], Vec::from_iter(queries.iter().map(of))));
        let mut inputs: Vec<SessionInputValue> = vec![
            column(|query| query.token.into())?.into(),
            column(|query| query.history.len() as i64)?.into(),
            Tensor::from_array(([rows, slots], mask))?.into(),
            Tensor::from_array(([rows, 2], Vec::from_iter(reach)))?.into(),
        ];
        for (past, memory) in self.past.chunks(2).zip(self.memory.chunks(4)) {
            inputs.extend(past.iter().chain(memory).map(SessionInputValue::from));
        }
        let mut outputs = self.transformer.decoder.run(&inputs)?;
        drop(inputs);
        let frames = sounds().map(Range::len).collect();
        (self.past, self.slots) = (outputs.split_off(2), slots);
        Ok(Step { attention: outputs.remove(1), hidden: outputs.remove(0), frames })
    }

    pub fn next_tokens(&self, step: &Step) -> Result<Likelihoods> {
        Ok(Likelihoods(self.transformer.tokens.run(&[(&step.hidden).into()])?.remove(0)))
    }

    /// Counted from Whisper's first special token.
    pub fn next_special_tokens(&self, step: &Step) -> Result<Likelihoods> {
        Ok(Likelihoods(self.transformer.languages.run(&[(&step.hidden).into()])?.remove(0)))
    }
}

impl Likelihoods {
    pub fn row(&self, row: usize) -> Result<&[f32]> {
        let (shape, all) = self.0.try_extract_tensor::<f32>()?;
        let tokens = shape[2] as usize;
        Ok(&all[row * tokens..][..tokens])
    }
}

impl Step {
    /// For each timing head, how much it listened to each frame of the query's own sound.
    pub fn attention(&self, row: usize) -> Result<Vec<Vec<f32>>> {
        let (shape, all) = self.attention.try_extract_tensor::<f32>()?;
        let (rows, frames) = (shape[1] as usize, shape[2] as usize);
        Ok(all.chunks(rows * frames).map(|head| head[row * frames..][..self.frames[row]].to_vec()).collect())
    }
}
