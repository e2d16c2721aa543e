//! Rewrites the published Whisper and Moonshine exports into three graphs each, made for the way we decode.
//!
//! The weights stay as published. The vocabulary matrix is multiplied as integers, weights are signed where that
//! is quicker, the encoder takes any length, and the decoder gives out the attention that word times come from.
//!
//! | Graph | Inputs | Outputs |
//! |---|---|---|
//! | `encoder` | sound or its mel spectrum; positions | hidden states |
//! | `memory` | hidden states | for each layer, keys and values in eight bits, each with its scales |
//! | `decoder` | tokens; positions; mask; reach; for each layer, past key and value, then the memory's | log-probabilities; attention; for each layer, key and value |
//!
//! The decoder has no batch. It takes any tokens side by side, and the mask and the reach say which past tokens
//! and which part of the memory each may see. So a prompt, several utterances and several guesses at one all go the same way,
//! with no padding, and the weights are read once for all of them.

mod attention;
mod builder;
mod layers;
mod proto;
mod weights;

use std::path::PathBuf;

use models::{Model, Models};

use crate::Result;
pub use attention::operators;
use layers::Layers;

pub const HEADS: usize = 8;
/// Raise it when the graphs change.
const VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Whisper,
    Moonshine,
}

pub struct Architecture {
    pub model: Model,
    pub family: Family,
    pub width: usize,
    pub layers: usize,
    /// The layer and head of each attention map that follows the sound.
    pub timing_heads: Vec<(usize, usize)>,
}

/// The folder that holds the three graphs, written now if it is not there.
pub fn prepare(models: &Models, architecture: &Architecture) -> Result<PathBuf> {
    let signed = signed_weights_are_safe();
    let path = |name: &str| models.path(architecture.model, name);
    let folder = path(&format!("rewritten-{VERSION}-{}", if signed { "signed" } else { "unsigned" }));
    if folder.exists() {
        return Ok(folder);
    }
    let lock = std::fs::File::create(path(".lock"))?;
    lock.lock()?;
    if !folder.exists() {
        let staging = folder.with_extension("part");
        std::fs::create_dir_all(&staging)?;
        let weights = weights::Weights::read(&path("encoder.onnx"))?;
        Layers::new(architecture, &weights, signed).encoder()?.save(&staging, "encoder")?;
        drop(weights);
        let weights = weights::Weights::read(&path("decoder.onnx"))?;
        Layers::new(architecture, &weights, signed).memory()?.save(&staging, "memory")?;
        Layers::new(architecture, &weights, signed).decoder()?.save(&staging, "decoder")?;
        std::fs::rename(staging, &folder)?;
    }
    Ok(folder)
}

/// Without VNNI, x86 multiplies signed weights with an instruction that can saturate. Arm is unmeasured.
fn signed_weights_are_safe() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avxvnni") || is_x86_feature_detected!("avx512vnni");
    #[cfg(not(target_arch = "x86_64"))]
    false
}
