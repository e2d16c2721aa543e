//! Parakeet TDT as sherpa-onnx exports it: a transducer that gives each token with how many frames it lasts.

use models::{Kit, Model};
use ort::value::{DynValue, Tensor};

use super::features::{HOP, Mel};
use super::recogniser::{Emitted, Piece, Recognised, Recogniser, likelihood, padded};
use super::vocabulary::{Vocabulary, listed_tokens};
use crate::runtime::Network;
use crate::{Result, Runtime, SenseError, peak};

const FRAME: usize = 8 * HOP;
const MOST_TOKENS_ON_A_FRAME: usize = 5;

pub struct Parakeet {
    encoder: Network,
    predictor: Network,
    joiner: Network,
    mel: Mel,
    vocabulary: Vocabulary,
    /// The last token.
    blank: usize,
    state_shape: [usize; 3],
}

impl Parakeet {
    pub fn load(runtime: &Runtime, kit: &Kit) -> Result<Self> {
        let [encoder, predictor, joiner] =
            ["encoder", "decoder", "joiner"].map(|name| Network::rewritten(runtime, kit, Model::Parakeet, name));
        let (encoder, pieces) = (encoder?, listed_tokens(&runtime.models.path(Model::Parakeet, "tokens.txt"))?);
        let number = |key: &str| encoder.metadata(key)?.parse::<usize>().map_err(SenseError::load);
        if number("vocab_size")? + 1 != pieces.len() {
            return Err(SenseError::load("Parakeet and its list of tokens do not match"));
        }
        Ok(Self {
            state_shape: [number("pred_rnn_layers")?, 1, number("pred_hidden")?],
            encoder,
            predictor: predictor?,
            joiner: joiner?,
            mel: Mel::parakeet(),
            vocabulary: Vocabulary::of_sentence_pieces(&pieces),
            blank: pieces.len() - 1,
        })
    }

    /// Band by band, each less its mean and over its deviation.
    fn features(&self, samples: &[f32]) -> Vec<f32> {
        let (spectrum, bands) = (self.mel.for_parakeet(&padded(samples)), self.mel.bands());
        let frames = (spectrum.len() / bands) as f32;
        let standardised = |band: usize| {
            let levels = spectrum[band..].iter().step_by(bands);
            let mean = levels.clone().sum::<f32>() / frames;
            let deviation = (levels.clone().map(|level| (level - mean).powi(2)).sum::<f32>() / frames).sqrt();
            levels.map(move |level| (level - mean) / (deviation + 1e-5))
        };
        (0..bands).flat_map(standardised).collect()
    }

    /// Its prediction, a length, and its two states.
    fn predict(&self, token: usize, states: &[DynValue]) -> Result<Vec<DynValue>> {
        let (token, length) =
            (Tensor::from_array(([1, 1], vec![token as i32]))?, Tensor::from_array(([1], vec![1i32]))?);
        self.predictor.run(&[token.into(), length.into(), (&states[0]).into(), (&states[1]).into()])
    }

    pub fn listen(&self, samples: &[f32]) -> Result<Vec<Emitted>> {
        let (features, bands) = (self.features(samples), self.mel.bands());
        let length = features.len() / bands;
        let inputs =
            (Tensor::from_array(([1, bands, length], features))?, Tensor::from_array(([1], vec![length as i64]))?);
        let outputs = self.encoder.run(&[inputs.0.into(), inputs.1.into()])?;
        let (shape, encoded) = outputs[0].try_extract_tensor::<f32>()?;
        let (width, stride) = (shape[1] as usize, shape[2] as usize);
        let frames = stride.min(outputs[1].try_extract_tensor::<i64>()?.1[0] as usize);

        let empty = || Tensor::from_array((self.state_shape, vec![0f32; self.state_shape.iter().product()]));
        let mut predicted = self.predict(self.blank, &[empty()?.into_dyn(), empty()?.into_dyn()])?;
        let (mut emitted, mut frame, mut on_this_frame) = (Vec::new(), 0, 0);
        while frame < frames {
            let column =
                Tensor::from_array(([1, width, 1], Vec::from_iter(encoded[frame..].iter().step_by(stride).copied())))?;
            let joined = self.joiner.run(&[column.into(), (&predicted[0]).into()])?;
            let logits = joined[0].try_extract_tensor::<f32>()?.1.split_at_checked(self.blank + 1);
            let (tokens, durations) =
                logits.ok_or_else(|| SenseError::load("Parakeet's joiner has too few outputs"))?;
            let ((token, largest), (mut duration, _)) = (peak(tokens), peak(durations));
            if token != self.blank {
                let likelihood = likelihood(tokens, largest);
                emitted.push(Emitted { token: token as u32, frames: frame..frame + duration, likelihood });
                predicted = self.predict(token, &predicted[2..])?;
                on_this_frame += 1;
            }
            if duration > 0 || token == self.blank || on_this_frame == MOST_TOKENS_ON_A_FRAME {
                (duration, on_this_frame) = (duration.max(1), 0);
            }
            frame += duration;
        }
        Ok(emitted)
    }
}

impl Recogniser for Parakeet {
    fn recognise(&self, pieces: &[Piece], _: &str, _: bool) -> Result<Vec<Recognised>> {
        pieces
            .iter()
            .map(|Piece { samples, .. }| Ok(Recognised::from_emitted(&self.vocabulary, &self.listen(samples)?, FRAME)))
            .collect()
    }
}
