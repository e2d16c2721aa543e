//! What every speech engine does: sounds in, timed words out.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use evidence::engines::SpeechEngine;
use evidence::speech::SAMPLE_RATE;
use models::Kit;

use super::align::Place;
use super::attentive::Attentive;
use super::parakeet::Parakeet;
use super::sense_voice::SenseVoice;
use super::vocabulary::{Spelled, Vocabulary};
use crate::{Result, Runtime, SenseError};

/// The engines' convolutions need some length, so a shorter sound is padded with silence.
const SHORTEST_SOUND: usize = SAMPLE_RATE / 2;

pub struct Piece {
    pub samples: Vec<f32>,
    /// The stretches whose language has only been presumed.
    pub presumed: Vec<Range<usize>>,
}

impl From<Vec<f32>> for Piece {
    fn from(samples: Vec<f32>) -> Self {
        Self { samples, presumed: Vec::new() }
    }
}

/// Times are in samples from the start of the sound.
#[derive(Default)]
pub struct Recognised {
    pub words: Vec<(String, Place)>,
    /// The tokens' mean log-probability.
    pub likelihood: f32,
    pub ran_away: bool,
    /// For each presumed stretch, whether it is plainly in that language. Not every engine can tell.
    pub confirmed: Vec<bool>,
    /// The rest is SenseVoice's.
    pub language: Option<String>,
    pub emotion: Option<String>,
    pub event: Option<String>,
}

/// What Whisper makes of a sound before it writes anything.
pub struct Identified {
    pub languages: BTreeMap<String, f32>,
    pub no_speech: f32,
}

/// A token of an engine that goes through the sound frame by frame.
#[derive(Debug)]
pub struct Emitted {
    pub token: u32,
    pub frames: Range<usize>,
    pub likelihood: f32,
}

pub trait Recogniser: Send + Sync {
    /// In samples.
    fn longest_piece(&self) -> usize {
        20 * SAMPLE_RATE
    }

    /// `is_certain` says that the language is the caller's word and not a guess.
    fn recognise(&self, pieces: &[Piece], language: &str, is_certain: bool) -> Result<Vec<Recognised>>;

    fn identify(&self, _samples: &[f32]) -> Result<Identified> {
        Err(SenseError::load("only Whisper tells languages"))
    }
}

pub fn load(runtime: &Runtime, kit: &Kit, engine: SpeechEngine) -> Result<Arc<dyn Recogniser>> {
    Ok(match engine {
        SpeechEngine::SenseVoice => Arc::new(SenseVoice::load(runtime, kit)?),
        SpeechEngine::Parakeet => Arc::new(Parakeet::load(runtime, kit)?),
        _ => Arc::new(Attentive::load(runtime, kit, engine)?),
    })
}

pub fn padded(samples: &[f32]) -> Vec<f32> {
    let mut samples = samples.to_vec();
    samples.resize(samples.len().max(SHORTEST_SOUND), 0.0);
    samples
}

impl Recognised {
    /// `places` has one for each token, in frames of so many samples.
    pub fn timed(vocabulary: &Vocabulary, tokens: &[u32], places: &[Place], frame: usize) -> Self {
        let placed = |word: Spelled| {
            let (first, last) = (&places[word.tokens.start], &places[word.tokens.end - 1]);
            (word.text, Place { range: first.range.start * frame..last.range.end * frame, focus: first.focus * frame })
        };
        Self { words: vocabulary.words(tokens).into_iter().map(placed).collect(), ..Self::default() }
    }

    pub fn from_emitted(vocabulary: &Vocabulary, emitted: &[Emitted], frame: usize) -> Self {
        let tokens = Vec::from_iter(emitted.iter().map(|emitted| emitted.token));
        let places = emitted.iter().map(|Emitted { frames, .. }| Place { range: frames.clone(), focus: frames.start });
        let likelihood = emitted.iter().map(|emitted| emitted.likelihood).sum::<f32>() / emitted.len().max(1) as f32;
        Self { likelihood, ..Self::timed(vocabulary, &tokens, &Vec::from_iter(places), frame) }
    }
}

/// The log-probability of the likeliest class, whose logit is `largest`.
pub fn likelihood(logits: &[f32], largest: f32) -> f32 {
    -logits.iter().map(|logit| logit - largest).filter(|&gap| gap > -12.0).map(f32::exp).sum::<f32>().ln()
}
