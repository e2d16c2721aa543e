//! The list of models, from `models/manifest.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{LazyLock, OnceLock};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    OnnxRuntime,
    YtDlp,
    YtDlpEjs,
    SileroVad,
    WhisperBase,
    MoonshineBase,
    OcrSmall,
    OcrTinyDetector,
    OcrTinyRecogniser,
}

#[derive(Debug, Deserialize)]
pub struct Entry {
    pub title: String,
    pub licence: String,
    /// Another model can stand in for it.
    #[serde(default)]
    pub optional: bool,
    #[serde(flatten)]
    pub(crate) origin: Origin,
    files: Vec<ModelFile>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Hub(String),
    Wheel(String),
}

#[derive(Debug, Deserialize)]
pub(crate) struct ModelFile {
    pub name: String,
    pub arch: Option<String>,
    /// Without one, the file is the wheel itself.
    #[serde(default)]
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

static MANIFEST: LazyLock<BTreeMap<Model, Entry>> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../models/manifest.toml")).expect("the manifest is checked by a test")
});

static ARCHITECTURE: OnceLock<String> = OnceLock::new();

/// For building another machine's image. It must come before any other call.
pub fn set_architecture(architecture: String) {
    ARCHITECTURE.get_or_init(|| architecture);
}

pub(crate) fn architecture() -> &'static str {
    ARCHITECTURE.get().map_or(std::env::consts::ARCH, String::as_str)
}

impl Model {
    pub fn all() -> impl Iterator<Item = Self> {
        MANIFEST.keys().copied()
    }

    pub fn entry(self) -> &'static Entry {
        &MANIFEST[&self]
    }
}

/// The model's name, which is also its folder's.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Entry {
    pub(crate) fn files(&self) -> impl Iterator<Item = &ModelFile> {
        self.files.iter().filter(|file| file.arch.as_deref().is_none_or(|arch| arch == architecture()))
    }

    pub fn bytes(&self) -> u64 {
        self.files().map(|file| file.bytes).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_model_has_a_licence_and_checksummed_files_for_this_machine() {
        assert_eq!(Model::all().count(), Model::OcrTinyRecogniser as usize + 1);
        for entry in Model::all().map(Model::entry) {
            assert!(!entry.licence.is_empty() && entry.bytes() > 0, "{}", entry.title);
            assert!(entry.files().all(|file| hex::decode(&file.sha256).unwrap().len() == 32), "{}", entry.title);
        }
    }
}
