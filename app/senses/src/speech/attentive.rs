//! Whisper and Moonshine, whose decoders write token by token while they attend to the whole sound.

use std::collections::{BTreeMap, HashSet};

use evidence::engines::SpeechEngine;
use evidence::speech::SAMPLE_RATE;
use models::{Kit, Models};
use serde::Deserialize;

use super::features::{HOP, Mel};
use super::graph::{Architecture, Family};
use super::recogniser::{Identified, Recognised, Recogniser, padded};
use super::search::{Found, Rules, search};
use super::transformer::{Query, Transformer};
use super::vocabulary::Vocabulary;
use crate::{Result, Runtime, SenseError};

const WHISPER_START: u32 = 50258;
const WHISPER_STOP: u32 = 50257;
const WHISPER_FRAME: usize = HOP * 2;
const WHISPER_WINDOW: usize = 30 * SAMPLE_RATE;

const MOONSHINE_START: u32 = 1;
const MOONSHINE_STOP: u32 = 2;
const MOONSHINE_FRAME: usize = 384;
/// It is most accurate on pieces of about this length.
const MOONSHINE_PIECE: usize = 14 * SAMPLE_RATE;

/// The part of Whisper's `generation_config.json` that we use.
#[derive(Default, Deserialize)]
pub struct Generation {
    alignment_heads: Vec<(usize, usize)>,
    lang_to_id: BTreeMap<String, u32>,
    task_to_id: BTreeMap<String, u32>,
    no_timestamps_token_id: u32,
    suppress_tokens: HashSet<u32>,
}

pub struct Attentive {
    family: Family,
    transformer: Transformer,
    vocabulary: Vocabulary,
    generation: Generation,
    mel: Mel,
    batch: usize,
}

pub fn describe(models: &Models, engine: SpeechEngine) -> Result<(Architecture, Generation)> {
    let (family, width, heads, encoder_layers, decoder_layers, bands) = match engine {
        SpeechEngine::MoonshineBase => (Family::Moonshine, 416, 8, 8, 8, 1),
        SpeechEngine::WhisperSmall => (Family::Whisper, 768, 12, 12, 12, 80),
        SpeechEngine::WhisperMedium => (Family::Whisper, 1024, 16, 24, 24, 80),
        SpeechEngine::WhisperTurbo => (Family::Whisper, 1280, 20, 32, 4, 128),
        _ => (Family::Whisper, 512, 8, 6, 6, 80),
    };
    let (model, generation) = match family {
        Family::Whisper => {
            let file = std::fs::read(models.path(engine.into(), "generation.json"))?;
            (engine.into(), serde_json::from_slice(&file).map_err(SenseError::load)?)
        }
        // Its makers name no timing heads.
        Family::Moonshine => {
            let alignment_heads = (0..decoder_layers * heads).map(|head| (head / heads, head % heads)).collect();
            (engine.into(), Generation { alignment_heads, ..Generation::default() })
        }
    };
    let timing_heads = generation.alignment_heads.clone();
    Ok((Architecture { model, family, width, heads, encoder_layers, decoder_layers, bands, timing_heads }, generation))
}

impl Recogniser for Attentive {
    fn longest_piece(&self) -> usize {
        if self.family == Family::Whisper { WHISPER_WINDOW } else { MOONSHINE_PIECE }
    }

    fn recognise(&self, sounds: &[Vec<f32>], language: &str, _: bool) -> Result<Vec<Recognised>> {
        let batches = sounds.chunks(self.batch).map(|batch| self.recognise_together(batch, language));
        Ok(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// A window just over the sound is enough for this, and far cheaper than the full one.
    fn identify(&self, samples: &[f32]) -> Result<Identified> {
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
            no_speech: chance(&(self.generation.no_timestamps_token_id - 1)),
        })
    }
}

impl Attentive {
    pub fn load(runtime: &Runtime, kit: &Kit, engine: SpeechEngine) -> Result<Self> {
        let (architecture, generation) = describe(&runtime.models, engine)?;
        let (family, mel) = (architecture.family, Mel::whisper(architecture.bands));
        let vocabulary = Vocabulary::read(&runtime.models.path(architecture.model, "tokenizer.json"), family)?;
        let transformer = Transformer::load(runtime, kit, architecture)?;
        Ok(Self { family, transformer, vocabulary, generation, mel, batch: kit.batch })
    }

    fn recognise_together(&self, sounds: &[Vec<f32>], language: &str) -> Result<Vec<Recognised>> {
        let encoded = sounds.iter().map(|samples| self.encode(samples)).collect::<Result<Vec<_>>>()?;
        let (prompt, stop, tokens_a_second, beams) = match self.family {
            Family::Moonshine => (vec![MOONSHINE_START], MOONSHINE_STOP, 9, 3),
            Family::Whisper => {
                let Generation { lang_to_id, task_to_id, no_timestamps_token_id, .. } = &self.generation;
                // All but the largest write Cantonese as Chinese.
                let language = lang_to_id
                    .get(&format!("<|{language}|>"))
                    .or(lang_to_id.get("<|zh|>").filter(|_| language == "yue"));
                let (&language, &task) = language
                    .zip(task_to_id.get("transcribe"))
                    .ok_or_else(|| SenseError::load("Whisper does not know this language"))?;
                // Some scripts take several tokens a letter. Beams cost it half as much again and gain next to nothing.
                (vec![WHISPER_START, language, task, *no_timestamps_token_id], WHISPER_STOP, 25, 1)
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
                let samples = padded(samples);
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
        self.transformer.encode(&self.mel.for_whisper(samples, frames * 2), self.mel.bands(), frames)
    }

    fn timed(&self, found: &Found, length: usize) -> Recognised {
        let frame = if self.family == Family::Whisper { WHISPER_FRAME } else { MOONSHINE_FRAME };
        let places = super::align::places(&found.attention, length / frame);
        let timed = Recognised::timed(&self.vocabulary, &found.tokens, &places, frame);
        Recognised { likelihood: found.likelihood, ran_away: found.ran_away, ..timed }
    }
}
