//! The running system's description, which `image/pack` writes.

use serde::Deserialize;

use crate::layout::SHARE;
use crate::{Explain, Result};

#[derive(Deserialize)]
pub struct Release {
    pub board: String,
    /// Numbers with dots between them.
    pub version: String,
    pub loader: Loader,
    /// In seconds since 1970. No clock that is right says less.
    pub built: u64,
    /// Updates must be signed with its other half: Ed25519, in Base64.
    pub key: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loader {
    SystemdBoot,
    UBoot,
}

impl Release {
    pub fn running() -> Result<Self> {
        const FAILED: &str = "This is not the firmware image";
        serde_json::from_slice(&std::fs::read(format!("{SHARE}/release.json")).or_say(FAILED)?).or_say(FAILED)
    }
}
