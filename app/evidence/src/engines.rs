//! The speech engines, and which of them is best for each language.

use serde::{Deserialize, Serialize};

use crate::Depth;

const SENSE_VOICE_LANGUAGES: [&str; 4] = ["zh", "yue", "ja", "ko"];
const PARAKEET_LANGUAGES: &str = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk";

/// Tiles store an engine by its place here, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SpeechEngine {
    MoonshineBase,
    WhisperBase,
    WhisperSmall,
    WhisperMedium,
    WhisperTurbo,
    SenseVoice,
    Parakeet,
}

impl SpeechEngine {
    pub const ALL: [Self; 7] = {
        use SpeechEngine::*;
        [MoonshineBase, WhisperBase, WhisperSmall, WhisperMedium, WhisperTurbo, SenseVoice, Parakeet]
    };

    pub fn title(self) -> &'static str {
        match self {
            Self::MoonshineBase => "Moonshine base",
            Self::WhisperBase => "Whisper base",
            Self::WhisperSmall => "Whisper small",
            Self::WhisperMedium => "Whisper medium",
            Self::WhisperTurbo => "Whisper large-v3 turbo",
            Self::SenseVoice => "SenseVoice Small",
            Self::Parakeet => "Parakeet TDT v3",
        }
    }

    pub fn knows(self, language: &str) -> bool {
        match self {
            Self::MoonshineBase => language == "en",
            Self::SenseVoice => language == "en" || SENSE_VOICE_LANGUAGES.contains(&language),
            Self::Parakeet => PARAKEET_LANGUAGES.split(' ').any(|known| known == language),
            Self::WhisperBase | Self::WhisperSmall | Self::WhisperMedium | Self::WhisperTurbo => true,
        }
    }
}

/// What decides the engine for an utterance, besides its language.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routing {
    pub depth: Depth,
    /// The owner's one engine for everything.
    pub fixed: Option<SpeechEngine>,
}

impl Routing {
    /// Best first. Each stands in for those before it.
    pub fn engines(self, language: &str) -> Vec<SpeechEngine> {
        use SpeechEngine::*;
        let row = match self.depth {
            Depth::Quick if language == "en" => vec![MoonshineBase],
            Depth::Standard if language == "en" => vec![Parakeet, MoonshineBase],
            Depth::Deep if language == "en" => vec![Parakeet, WhisperSmall, MoonshineBase],
            Depth::Quick if SenseVoice.knows(language) => vec![SenseVoice],
            Depth::Quick => Vec::new(),
            _ if SenseVoice.knows(language) => vec![SenseVoice, WhisperSmall],
            _ if Parakeet.knows(language) => vec![Parakeet, WhisperSmall],
            _ => vec![WhisperSmall],
        };
        self.fixed.map_or_else(|| [row, vec![WhisperBase]].concat(), |fixed| vec![fixed])
    }

    /// Those that would do better than `used`, which may come from an analysis at another depth.
    pub fn better_than(self, used: SpeechEngine, language: &str) -> Vec<SpeechEngine> {
        let ranking = Self { depth: Depth::Deep, ..self }.engines(language);
        let better = &ranking[..ranking.iter().position(|&engine| engine == used).unwrap_or(0)];
        self.engines(language).into_iter().filter(|engine| better.contains(engine)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::SpeechEngine::*;
    use super::*;

    #[test]
    fn each_language_has_its_row_and_a_better_transcript_is_never_given_up_for_a_quicker_one() {
        let [quick, standard, deep] =
            [Depth::Quick, Depth::Standard, Depth::Deep].map(|depth| Routing { depth, fixed: None });
        assert_eq!(standard.engines("en"), [Parakeet, MoonshineBase, WhisperBase]);
        assert_eq!(standard.engines("ko"), [SenseVoice, WhisperSmall, WhisperBase]);
        assert_eq!(standard.engines("uk"), [Parakeet, WhisperSmall, WhisperBase]);
        assert_eq!(standard.engines("th"), [WhisperSmall, WhisperBase]);
        assert_eq!((quick.engines("yue"), quick.engines("de")), (vec![SenseVoice, WhisperBase], vec![WhisperBase]));
        assert_eq!(deep.better_than(MoonshineBase, "en"), [Parakeet, WhisperSmall]);
        assert_eq!(standard.better_than(WhisperSmall, "en"), [Parakeet]);
        assert_eq!(quick.better_than(WhisperSmall, "de"), []);
        assert_eq!(Routing { fixed: Some(WhisperBase), ..deep }.better_than(WhisperBase, "zh"), []);
    }
}
