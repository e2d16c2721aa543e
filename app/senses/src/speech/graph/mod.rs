//! Builds graphs from the weights of Whisper or Moonshine, made for the way we decode.
//!
//! Weights that were published in eight bits stay as they are. The vocabulary matrix is multiplied as integers, the
//! encoder takes any length, and the decoder gives out the attention that word times come from.
//!
//! | Graph | Inputs | Outputs |
//! |---|---|---|
//! | `encoder` | sound or its mel spectrum; positions | hidden states |
//! | `memory` | hidden states | for each layer, keys and values in eight bits, each with its scales |
//! | `decoder` | tokens; positions; mask; reach; for each layer, past key and value, then the memory's | hidden states; attention; for each layer, key and value |
//! | `tokens` | the decoder's hidden states | log-probabilities |
//! | `languages` | the same | those of Whisper's special tokens alone, so that telling a language does not load the vocabulary |
//!
//! The decoder has no batch. It takes any tokens side by side, and the mask and the reach say which past tokens
//! and which part of the memory each may see. So a prompt, several utterances and several guesses at one all go the same way,
//! with no padding, and the weights are read once for all of them.

mod attention;
mod builder;
mod export;
mod layers;
mod original;
mod proto;
mod weights;
pub mod whole;

use std::path::Path;

use models::{Form, Model, Models};

use crate::Result;
pub use attention::operators;
use layers::Layers;
use weights::Weights;

/// Whisper's first special token.
pub const WHISPER_STOP: u32 = 50257;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Whisper,
    Moonshine,
}

pub struct Architecture {
    pub model: Model,
    pub family: Family,
    pub width: usize,
    pub heads: usize,
    pub encoder_layers: usize,
    /// After so many of those, each two frames become one. Neighbours are much alike, and the decoder hardly minds.
    pub halved_after: Option<usize>,
    pub decoder_layers: usize,
    /// Of the spectrum that it listens to.
    pub bands: usize,
    /// The layer and head of each attention map that follows the sound.
    pub timing_heads: Vec<(usize, usize)>,
}

pub fn build(models: &Models, architecture: &Architecture, form: Form, folder: &Path) -> Result<()> {
    let path = |name: &str| models.path(architecture.model, name);
    let read = |half: &str| -> Result<Box<dyn Weights>> {
        Ok(match path("model.safetensors") {
            original if original.exists() => Box::new(original::Original::open(&original, half)?),
            _ => Box::new(export::Export::read(&path(half).with_extension("onnx"))?),
        })
    };
    Layers::new(architecture, &*read("encoder")?, form).encoder()?.save(folder, "encoder")?;
    // The decoder's own operators run on the processor, so it gains nothing from floats.
    let (weights, form) = (read("decoder")?, if form == Form::Float { Form::for_this_processor()[0] } else { form });
    Layers::new(architecture, &*weights, form).memory()?.save(folder, "memory")?;
    Layers::new(architecture, &*weights, form).likelihoods(0)?.save(folder, "tokens")?;
    if architecture.family == Family::Whisper {
        Layers::new(architecture, &*weights, form).likelihoods(WHISPER_STOP as usize)?.save(folder, "languages")?;
    }
    Layers::new(architecture, &*weights, form).decoder()?.save(folder, "decoder")
}
