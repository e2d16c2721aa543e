//! Tells the language of a video, and of each turn of speech in it.

use std::collections::BTreeMap;

use evidence::engines::SpeechEngine;
use evidence::signal::Sound;
use evidence::speech::SAMPLE_RATE;

use super::Listener;
use super::pieces::{self, Part};
use super::recogniser::Identified;
use crate::Result;

/// Lengths are in samples. A turn's language is checked on a short excerpt, and on a long one if that disagrees with the
/// video's.
const TURN_PAUSE: usize = SAMPLE_RATE * 7 / 10;
const LONGEST_TURN: usize = 10 * SAMPLE_RATE;
const SHORT_EXCERPT: usize = 5 * SAMPLE_RATE / 2;
const LONG_EXCERPT: usize = 8 * SAMPLE_RATE;
/// Less voice than this does not tell a language.
const SHORTEST_EXCERPT: usize = 3 * SAMPLE_RATE / 2;
/// Under this mean probability the voice detector may have been fooled by music.
const CLEAR_VOICE: f32 = 0.85;

/// What is known of the language before listening.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Unknown,
    Likely(&'a str),
    /// Likely, and left to the recogniser to confirm, which costs far less than a check beforehand.
    Presumed(&'a str),
    Certain(&'a str),
}

impl Listener<'_> {
    /// The probability of each language, or nothing if the sound has too little speech to tell.
    pub fn identify(&self, sound: &Sound) -> Result<BTreeMap<String, f32>> {
        let mut parts = pieces::parts(&self.voice(&sound.samples)?, &sound.samples);
        parts.retain(|part| part.certainty >= CLEAR_VOICE);
        if pieces::length(&parts) < SHORTEST_EXCERPT {
            return Ok(BTreeMap::new());
        }
        Ok(self.examine(&parts, &sound.samples, LONG_EXCERPT)?.languages)
    }

    fn examine(&self, piece: &[Part], samples: &[f32], excerpt: usize) -> Result<Identified> {
        let sound = pieces::sound(piece, samples);
        let margin = sound.len().saturating_sub(excerpt) / 2;
        self.recogniser(SpeechEngine::WhisperBase)?.identify(&sound[margin..sound.len() - margin])
    }

    /// Consecutive parts in one language, without those that turn out not to be speech.
    pub(super) fn by_language(
        &self,
        parts: &[Part],
        samples: &[f32],
        expected: Expected,
    ) -> Result<Vec<(String, Vec<Part>)>> {
        let mut groups: Vec<(String, Vec<Part>)> = Vec::new();
        for piece in turns(parts) {
            let expected = match (expected, groups.last()) {
                (Expected::Unknown, Some((language, _))) => Expected::Likely(language),
                _ => expected,
            };
            let Some(language) = self.language_of(piece, samples, expected)? else { continue };
            match groups.last_mut() {
                Some((last, parts)) if *last == language => parts.extend_from_slice(piece),
                _ => groups.push((language, piece.to_vec())),
            }
        }
        Ok(groups)
    }

    pub(super) fn language_of(&self, piece: &[Part], samples: &[f32], expected: Expected) -> Result<Option<String>> {
        let clear = is_clear(piece);
        let brief = pieces::length(piece) < SHORTEST_EXCERPT;
        let chance = |found: &Identified, language: &str| found.languages.get(language).copied().unwrap_or(0.0);
        match expected {
            Expected::Certain(language) | Expected::Presumed(language) if clear => {
                return Ok(Some(language.to_owned()));
            }
            Expected::Likely(language)
                if clear && (brief || chance(&self.examine(piece, samples, SHORT_EXCERPT)?, language) > 0.2) =>
            {
                return Ok(Some(language.to_owned()));
            }
            _ => {}
        }
        let found = self.examine(piece, samples, LONG_EXCERPT)?;
        let Some((best, &sureness)) = found.languages.iter().max_by(|a, b| a.1.total_cmp(b.1)) else { return Ok(None) };
        Ok(match expected {
            // Whisper often calls faint speech no speech, but then it still knows the language.
            _ if !clear && found.no_speech > 0.5 && sureness < 0.45 => None,
            Expected::Certain(language) => Some(language.to_owned()),
            Expected::Likely(language) | Expected::Presumed(language)
                if brief || sureness < 0.7 || chance(&found, language) > 0.05 =>
            {
                Some(language.to_owned())
            }
            _ => Some(best.clone()),
        })
    }
}

pub fn turns(parts: &[Part]) -> impl Iterator<Item = &[Part]> {
    let turns = parts.chunk_by(|before, after| after.voice.start - before.voice.end < TURN_PAUSE);
    turns.flat_map(|turn| pieces::up_to(turn, LONGEST_TURN))
}

/// Whether a turn is surely speech, and long enough to show its language.
pub fn is_telling(turn: &[Part]) -> bool {
    is_clear(turn) && pieces::length(turn) >= SHORTEST_EXCERPT
}

pub fn is_clear(piece: &[Part]) -> bool {
    piece.iter().any(|part| part.certainty >= CLEAR_VOICE)
}
