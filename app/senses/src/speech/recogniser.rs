//! The two speech engines behind one call: sounds in, timed words out.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use evidence::speech::{SAMPLE_RATE, SpeechEngine};
use models::{Model, Models};
use serde::Deserialize;

use super::align::Place;
use super::graph::{self, Architecture, Family, HEADS};
use super::mel::{self, Mel};
use super::search::{Found, Rules, search};
use super::transformer::{Query, Transformer};
use super::vocabulary::{Spelled, Vocabulary};
use crate::{Result, Runtime, SenseError};

const WHISPER_START: u32 = 50258;
const WHISPER_STOP: u32 = 50257;
const WHISPER_TRANSCRIBE: u32 = 50359;
const WHISPER_NO_SPEECH: usize = 50362;
const WHISPER_NO_TIMESTAMPS: u32 = 50363;
const WHISPER_FRAME: usize = mel::HOP * 2;
pub const WHISPER_WINDOW: usize = 30 * SAMPLE_RATE;

const MOONSHINE_START: u32 = 1;
const MOONSHINE_STOP: u32 = 2;
const MOONSHINE_FRAME: usize = 384;

/// Times are in samples from the start of the sound.
pub struct Recognised {
    pub words: Vec<(String, Place)>,
    /// The tokens' mean log-probability.
    pub likelihood: f32,
    pub ran_away: bool,
}

/// What Whisper makes of a sound before it writes anything.
pub struct Identified {
    pub languages: BTreeMap<String, f32>,
    pub no_speech: f32,
}

/// The part of Whisper's `generation_config.json` that we use.
#[derive(Default, Deserialize)]
struct Generation {
    alignment_heads: Vec<(usize, usize)>,
    lang_to_id: BTreeMap<String, u32>,
    suppress_tokens: HashSet<u32>,
}

pub struct Recogniser {
    family: Family,
    transformer: Transformer,
    vocabulary: Vocabulary,
    generation: Generation,
    mel: Mel,
}

/// Rewrites the graphs of the engines that are installed. Loading one reports what went wrong with it.
pub fn prepare(models: &Models) {
    for engine in [SpeechEngine::WhisperBase, SpeechEngine::MoonshineBase] {
        if let Ok((architecture, _)) = describe(models, engine)
            && models.has(architecture.model)
        {
            let _ = graph::prepare(models, &architecture);
        }
    }
}

fn describe(models: &Models, engine: SpeechEngine) -> Result<(Architecture, Generation)> {
    let (model, family, width, layers) = match engine {
        SpeechEngine::WhisperBase => (Model::WhisperBase, Family::Whisper, 512, 6),
        SpeechEngine::MoonshineBase => (Model::MoonshineBase, Family::Moonshine, 416, 8),
    };
    let path = |file: &str| models.path(model, file);
    let generation = match family {
        Family::Whisper => {
            serde_json::from_slice(&std::fs::read(path("generation.json"))?).map_err(SenseError::load)?
        }
        // Its makers name no timing heads.
        Family::Moonshine => {
            let alignment_heads = (0..layers * HEADS).map(|head| (head / HEADS, head % HEADS)).collect();
            Generation { alignment_heads, ..Generation::default() }
        }
    };
    Ok((Architecture { model, family, width, layers, timing_heads: generation.alignment_heads.clone() }, generation))
}

impl Recogniser {
    pub fn load(runtime: &Arc<Runtime>, engine: SpeechEngine) -> Result<Self> {
        let (architecture, generation) = describe(&runtime.models, engine)?;
        let family = architecture.family;
        let vocabulary = Vocabulary::read(&runtime.models.path(architecture.model, "tokenizer.json"), family)?;
        Ok(Self {
            family,
            transformer: Transformer::load(runtime, architecture)?,
            vocabulary,
            generation,
            mel: Mel::new(),
        })
    }

    /// Whisper only. A window just over the sound is enough for this, and far cheaper than the full one.
    pub fn identify(&self, samples: &[f32]) -> Result<Identified> {
        let encoded = self.encode_mel(samples, samples.len() + SAMPLE_RATE / 2)?;
        let step =
            self.transformer.begin(&[encoded])?.step(&[Query { token: WHISPER_START, history: &[], sound: 0 }])?;
        let likelihoods = step.likelihoods(0)?;
        let chance = |token: &u32| likelihoods[*token as usize].exp();
        let total = self.generation.lang_to_id.values().map(chance).sum::<f32>().max(f32::MIN_POSITIVE);
        let languages = self.generation.lang_to_id.iter();
        Ok(Identified {
            languages: languages
                .map(|(tag, token)| (tag.trim_matches(['<', '|', '>']).to_owned(), chance(token) / total))
                .collect(),
            no_speech: likelihoods[WHISPER_NO_SPEECH].exp(),
        })
    }

    pub fn recognise(&self, sounds: &[Vec<f32>], language: &str) -> Result<Vec<Recognised>> {
        let encoded = sounds.iter().map(|samples| self.encode(samples)).collect::<Result<Vec<_>>>()?;
        let (prompt, stop, tokens_a_second, beams) = match self.family {
            Family::Moonshine => (vec![MOONSHINE_START], MOONSHINE_STOP, 9, 3),
            Family::Whisper => {
                let language = self.generation.lang_to_id.get(&format!("<|{language}|>"));
                let language = *language.ok_or_else(|| SenseError::load("Whisper does not know this language"))?;
                // Some scripts take several tokens a letter. Beams cost it half as much again and gain next to nothing.
                (vec![WHISPER_START, language, WHISPER_TRANSCRIBE, WHISPER_NO_TIMESTAMPS], WHISPER_STOP, 25, 1)
            }
        };
        const DECODER_POSITIONS: usize = 440;
        let limit = |samples: &Vec<f32>| (samples.len() * tokens_a_second / SAMPLE_RATE + 10).min(DECODER_POSITIONS);
        let allowed = |token: u32| self.vocabulary.is_text(token) && !self.generation.suppress_tokens.contains(&token);
        let rules = Rules { prompt: &prompt, stop, allowed: &allowed, beams };
        let found = search(self.transformer.begin(&encoded)?, &rules, &Vec::from_iter(sounds.iter().map(limit)))?;
        Ok(found.iter().zip(sounds).map(|(found, samples)| self.timed(found, samples.len())).collect())
    }

    fn encode(&self, samples: &[f32]) -> Result<Vec<f32>> {
        match self.family {
            // It was trained on full windows, and errs more as the silence after the speech gets short.
            Family::Whisper => self.encode_mel(samples, samples.len() + 4 * SAMPLE_RATE),
            Family::Moonshine => {
                let mut samples = samples.to_vec();
                samples.resize(samples.len().max(SAMPLE_RATE / 2), 0.0);
                let convolved = |length: usize, (kernel, stride): (usize, usize)| (length - kernel) / stride + 1;
                self.transformer.encode(
                    &samples,
                    1,
                    [(127, 64), (7, 3), (3, 2)].into_iter().fold(samples.len(), convolved),
                )
            }
        }
    }

    fn encode_mel(&self, samples: &[f32], window: usize) -> Result<Vec<f32>> {
        let frames = window.min(WHISPER_WINDOW) / WHISPER_FRAME;
        self.transformer.encode(&self.mel.spectrum(samples, frames * 2), mel::BANDS, frames)
    }

    fn timed(&self, found: &Found, length: usize) -> Recognised {
        let frame = if self.family == Family::Whisper { WHISPER_FRAME } else { MOONSHINE_FRAME };
        let places = super::align::places(&found.attention, length / frame);
        let placed = |word: Spelled| {
            let (first, last) = (&places[word.tokens.start], &places[word.tokens.end - 1]);
            (word.text, Place { range: first.range.start * frame..last.range.end * frame, focus: first.focus * frame })
        };
        Recognised {
            words: self.vocabulary.words(&found.tokens).into_iter().map(placed).collect(),
            likelihood: found.likelihood,
            ran_away: found.ran_away,
        }
    }
}
