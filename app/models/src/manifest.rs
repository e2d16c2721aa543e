//! The list of models, from `models/manifest.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{LazyLock, OnceLock};

use evidence::engines::SpeechEngine;
use evidence::{Code, Fault};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    OnnxRuntime,
    OnnxRuntimeCuda,
    YtDlp,
    YtDlpEjs,
    SileroVad,
    WhisperBase,
    MoonshineBase,
    WhisperSmall,
    WhisperMedium,
    WhisperTurbo,
    SenseVoice,
    Parakeet,
    OcrSmall,
    OcrTinyDetector,
    OcrTinyRecogniser,
    OcrKorean,
    OcrCyrillic,
}

/// When a model is fetched.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Need {
    #[default]
    Always,
    /// With those, but another can stand in for it.
    Optional,
    /// When a video calls for it.
    WhenWanted,
    BySetting,
}

#[derive(Debug, Deserialize)]
pub struct Entry {
    pub title: String,
    pub licence: String,
    #[serde(default)]
    pub need: Need,
    /// Of one copy at work, in MB, where that is much.
    #[serde(default)]
    pub memory: u64,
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
    /// The text recognisers for scripts that PP-OCRv6 lacks.
    pub const SCRIPT_READERS: [Self; 2] = [Self::OcrKorean, Self::OcrCyrillic];

    /// That there are for this kind of processor.
    pub fn all() -> impl Iterator<Item = Self> {
        MANIFEST.keys().copied().filter(|model| model.entry().bytes() > 0)
    }

    /// The one for the script that a language is written in.
    pub fn script_reader(language: &str) -> Option<Self> {
        match language {
            "ko" => Some(Self::OcrKorean),
            "ba" | "be" | "bg" | "kk" | "mk" | "mn" | "ru" | "sr" | "tg" | "tt" | "uk" => Some(Self::OcrCyrillic),
            _ => None,
        }
    }

    pub fn engine(self) -> Option<SpeechEngine> {
        SpeechEngine::ALL.into_iter().find(|&engine| Self::from(engine) == self)
    }

    pub fn entry(self) -> &'static Entry {
        &MANIFEST[&self]
    }
}

impl From<SpeechEngine> for Model {
    fn from(engine: SpeechEngine) -> Self {
        match engine {
            SpeechEngine::MoonshineBase => Self::MoonshineBase,
            SpeechEngine::WhisperBase => Self::WhisperBase,
            SpeechEngine::WhisperSmall => Self::WhisperSmall,
            SpeechEngine::WhisperMedium => Self::WhisperMedium,
            SpeechEngine::WhisperTurbo => Self::WhisperTurbo,
            SpeechEngine::SenseVoice => Self::SenseVoice,
            SpeechEngine::Parakeet => Self::Parakeet,
        }
    }
}

impl FromStr for Model {
    type Err = Fault;

    fn from_str(name: &str) -> Result<Self, Fault> {
        let names = || Vec::from_iter(Self::all().map(|model| model.to_string())).join(", ");
        let unknown = || Code::InvalidArgument.because(format!("There is no model {name:?}; there are {}.", names()));
        Self::all().find(|model| model.to_string().eq_ignore_ascii_case(name.trim())).ok_or_else(unknown)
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
        assert_eq!(MANIFEST.len(), Model::OcrCyrillic as usize + 1);
        for entry in Model::all().map(Model::entry) {
            assert!(!entry.licence.is_empty(), "{}", entry.title);
            assert!(entry.files().all(|file| hex::decode(&file.sha256).unwrap().len() == 32), "{}", entry.title);
        }
    }
}
