//! Whisper and Moonshine, whose decoders write token by token while they attend to the whole sound.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use evidence::engines::SpeechEngine;
use evidence::speech::SAMPLE_RATE;
use models::{Kit, Models};
use serde::Deserialize;

use super::features::{HOP, Mel};
use super::graph::{Architecture, Family, WHISPER_STOP};
use super::recogniser::{Identified, Piece, Recognised, Recogniser, padded};
use super::search::{Found, Rules, search};
use super::transformer::{Decoding, Query, Transformer};
use super::vocabulary::Vocabulary;
use crate::{Result, Runtime, SenseError};

const WHISPER_START: u32 = 50258;
const WHISPER_FRAME: usize = HOP * 2;
const WHISPER_WINDOW: usize = 30 * SAMPLE_RATE;

const MOONSHINE_START: u32 = 1;
const MOONSHINE_STOP: u32 = 2;
const MOONSHINE_FRAME: usize = 384;
/// It is most accurate on pieces of about this length.
const MOONSHINE_PIECE: usize = 14 * SAMPLE_RATE;

/// Whisper confirms a language by giving it this chance. Moonshine confirms English by writing at least so many tokens a second,
/// with this mean log-probability.
const PLAINLY: f32 = 0.9;
const FLUENT_PACE: f32 = 1.5;
const FLUENT: f32 = -0.5;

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
    /// How many samples one of the encoder's outputs stands for.
    frame: usize,
}

pub fn describe(models: &Models, engine: SpeechEngine) -> Result<(Architecture, Generation)> {
    let (family, width, heads, encoder_layers, decoder_layers, bands) = match engine {
        SpeechEngine::MoonshineBase => (Family::Moonshine, 416, 8, 8, 8, 1),
        SpeechEngine::WhisperSmall => (Family::Whisper, 768, 12, 12, 12, 80),
        SpeechEngine::WhisperMedium => (Family::Whisper, 1024, 16, 24, 24, 80),
        SpeechEngine::WhisperTurbo => (Family::Whisper, 1280, 20, 32, 4, 128),
        _ => (Family::Whisper, 512, 8, 6, 6, 80),
    };
    let model = engine.into();
    let generation = match family {
        Family::Whisper => {
            let file = std::fs::read(models.path(model, "generation.json"))?;
            serde_json::from_slice(&file).map_err(SenseError::load)?
        }
        // Its makers name no timing heads.
        Family::Moonshine => {
            let alignment_heads = (0..decoder_layers * heads).map(|head| (head / heads, head % heads)).collect();
            Generation { alignment_heads, ..Generation::default() }
        }
    };
    let timing_heads = generation.alignment_heads.clone();
    // Base has too few layers to spare, and the larger ones are chosen for their accuracy.
    let halved_after = (engine == SpeechEngine::WhisperSmall).then_some(4);
    Ok((
        Architecture { model, family, width, heads, encoder_layers, halved_after, decoder_layers, bands, timing_heads },
        generation,
    ))
}

impl Recogniser for Attentive {
    fn longest_piece(&self) -> usize {
        if self.family == Family::Whisper { WHISPER_WINDOW } else { MOONSHINE_PIECE }
    }

    fn recognise(&self, pieces: &[Piece], language: &str, _: bool) -> Result<Vec<Recognised>> {
        let batches = pieces.chunks(self.batch).map(|batch| self.recognise_together(batch, language));
        Ok(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    /// A window just over the sound is enough for this, and far cheaper than the full one.
    fn identify(&self, samples: &[f32]) -> Result<Identified> {
        let encoded = self.encode_mel(samples, samples.len() + SAMPLE_RATE / 2)?;
        Ok(self.identified(&mut self.transformer.begin(&[encoded])?, &[0])?.remove(0))
    }
}

impl Attentive {
    pub fn load(runtime: &Runtime, kit: &Kit, engine: SpeechEngine) -> Result<Self> {
        let (architecture, generation) = describe(&runtime.models, engine)?;
        let (family, mel) = (architecture.family, Mel::whisper(architecture.bands));
        let vocabulary = Vocabulary::read(&runtime.models.path(architecture.model, "tokenizer.json"), family)?;
        let frame = if family == Family::Whisper { WHISPER_FRAME } else { MOONSHINE_FRAME };
        let frame = if architecture.halved_after.is_some() { frame * 2 } else { frame };
        let transformer = Transformer::load(runtime, kit, architecture)?;
        Ok(Self { family, transformer, vocabulary, generation, mel, batch: kit.batch, frame })
    }

    fn recognise_together(&self, pieces: &[Piece], spoken: &str) -> Result<Vec<Recognised>> {
        let encoded = pieces.iter().map(|piece| self.encode(&piece.samples)).collect::<Result<Vec<_>>>()?;
        let (prompt, stop, tokens_a_second, beams) = match self.family {
            Family::Moonshine => (vec![MOONSHINE_START], MOONSHINE_STOP, 9, 3),
            Family::Whisper => {
                let Generation { lang_to_id, task_to_id, no_timestamps_token_id, .. } = &self.generation;
                // All but the largest write Cantonese as Chinese.
                let language =
                    lang_to_id.get(&format!("<|{spoken}|>")).or(lang_to_id.get("<|zh|>").filter(|_| spoken == "yue"));
                let (&language, &task) = language
                    .zip(task_to_id.get("transcribe"))
                    .ok_or_else(|| SenseError::load("Whisper does not know this language"))?;
                // Some scripts take several tokens a letter. Beams cost it half as much again and gain next to nothing.
                (vec![WHISPER_START, language, task, *no_timestamps_token_id], WHISPER_STOP, 25, 1)
            }
        };
        const DECODER_POSITIONS: usize = 440;
        let limit = |piece: &Piece| (piece.samples.len() * tokens_a_second / SAMPLE_RATE + 10).min(DECODER_POSITIONS);
        let allowed = |token: u32| self.vocabulary.is_text(token) && !self.generation.suppress_tokens.contains(&token);
        let rules = Rules { prompt: &prompt, stop, allowed: &allowed, beams };
        let mut decoding = self.transformer.begin(&encoded)?;
        let mut chances = self.chances_of(spoken, pieces, &mut decoding)?.into_iter();
        let found = search(decoding, &rules, &Vec::from_iter(pieces.iter().map(limit)))?;
        Ok(found.iter().zip(pieces).map(|(found, piece)| self.timed(found, piece, &mut chances)).collect())
    }

    fn identified(&self, decoding: &mut Decoding, sounds: &[usize]) -> Result<Vec<Identified>> {
        let queries = sounds.iter().map(|&sound| Query { token: WHISPER_START, history: &[], sound });
        let step = decoding.step(&Vec::from_iter(queries))?;
        let (next, languages) = (decoding.next_special_tokens(&step)?, &self.generation.lang_to_id);
        let identified = |likelihoods: &[f32]| {
            let chance = |token: &u32| likelihoods[(token - WHISPER_STOP) as usize].exp();
            let total = languages.values().map(chance).sum::<f32>().max(f32::MIN_POSITIVE);
            let share =
                |(tag, token): (&String, _)| (tag.trim_matches(['<', '|', '>']).to_owned(), chance(token) / total);
            let no_speech = chance(&(self.generation.no_timestamps_token_id - 1));
            Identified { languages: languages.iter().map(share).collect(), no_speech }
        };
        (0..sounds.len()).map(|row| next.row(row).map(identified)).collect()
    }

    /// Whisper's for each presumed stretch in turn, when it listens to those frames alone.
    fn chances_of(&self, language: &str, pieces: &[Piece], decoding: &mut Decoding) -> Result<Vec<f32>> {
        if self.family != Family::Whisper || pieces.iter().all(|piece| piece.presumed.is_empty()) {
            return Ok(Vec::new());
        }
        let frames = |stretch: &Range<usize>| stretch.start / self.frame..stretch.end / self.frame;
        let mut excerpts = Vec::new();
        for (sound, piece) in pieces.iter().enumerate() {
            excerpts.extend(piece.presumed.iter().map(|stretch| decoding.excerpt(sound, frames(stretch))));
        }
        let chance = |found: Identified| found.languages.get(language).copied().unwrap_or(0.0);
        Ok(self.identified(decoding, &excerpts)?.into_iter().map(chance).collect())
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
        let frames = window.min(WHISPER_WINDOW) / self.frame * (self.frame / WHISPER_FRAME);
        self.transformer.encode(&self.mel.for_whisper(samples, frames * 2), self.mel.bands(), frames)
    }

    fn timed(&self, found: &Found, piece: &Piece, chances: &mut impl Iterator<Item = f32>) -> Recognised {
        let frame = self.frame;
        let places = super::align::places(&found.attention, piece.samples.len() / frame);
        let timed = Recognised::timed(&self.vocabulary, &found.tokens, &places, frame);
        let is_confirmed = |stretch: &Range<usize>| {
            let tokens = places.iter().zip(&found.likelihoods).take(found.tokens.len());
            let within =
                Vec::from_iter(tokens.filter(|(place, _)| stretch.contains(&(place.focus * frame))).map(|(_, &of)| of));
            let (pace, likelihood) = (
                (within.len() * SAMPLE_RATE) as f32 / stretch.len() as f32,
                within.iter().sum::<f32>() / within.len() as f32,
            );
            chances.next().map_or(pace >= FLUENT_PACE && likelihood >= FLUENT, |chance| chance >= PLAINLY)
        };
        let confirmed = piece.presumed.iter().map(is_confirmed).collect();
        Recognised { confirmed, likelihood: found.likelihood, ran_away: found.ran_away, ..timed }
    }
}
