//! Speech: find the voice, tell its language, recognise it, and keep only what can be trusted.

mod align;
mod graph;
mod mel;
mod pieces;
mod recogniser;
mod search;
mod transformer;
mod vocabulary;
mod voice;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use evidence::signal::Sound;
use evidence::speech::{Heard, SAMPLE_RATE, SpeechEngine, Utterance, Word, time_of};
use evidence::{Span, Time};
use ferrous_opencc::OpenCC;
use ferrous_opencc::config::BuiltinConfig;

use crate::runtime::Lazy;
use crate::{Result, Runtime, SenseError};
use pieces::Part;
use recogniser::{Identified, Recognised, Recogniser, WHISPER_WINDOW};
use voice::{FRAME, Voice, VoiceDetector, is_silent};

/// Lengths in samples. Each piece of about a sentence has its language checked on a short excerpt, and on a long
/// one if that disagrees with the video's.
const SENTENCE: usize = 12 * SAMPLE_RATE;
const SHORT_EXCERPT: usize = 3 * SAMPLE_RATE;
const LONG_EXCERPT: usize = 8 * SAMPLE_RATE;
/// Less voice than this does not tell a language.
const SHORTEST_EXCERPT: usize = 3 * SAMPLE_RATE / 2;
/// Whisper's own bar, as a mean log-probability, under which a transcript is more guess than hearing.
const GUESSWORK: f32 = -1.0;
/// Under this mean probability the voice detector may have been fooled by music.
const CLEAR_VOICE: f32 = 0.85;

pub fn tune(name: &str, default: f32) -> f32 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

/// What is known of the language before listening.
#[derive(Clone, Copy)]
pub enum Expected<'a> {
    Unknown,
    Likely(&'a str),
    Certain(&'a str),
}

/// Each model loads when it is first needed, so silence loads none.
pub struct Listener {
    runtime: Arc<Runtime>,
    detector: Lazy<VoiceDetector>,
    whisper: Lazy<Recogniser>,
    moonshine: Lazy<Recogniser>,
    simplifier: Lazy<OpenCC>,
}

impl Listener {
    pub fn new(runtime: Arc<Runtime>) -> Self {
        Self {
            runtime,
            detector: Lazy::default(),
            whisper: Lazy::default(),
            moonshine: Lazy::default(),
            simplifier: Lazy::default(),
        }
    }

    /// The best place to cut, leaving out the edges, where the detector has not settled.
    pub fn find_pause(&self, sound: &Sound) -> Result<Time> {
        let voice = self.voice(&sound.samples)?;
        let edge = voice.0.len() / 8;
        Ok(sound.start + time_of(voice.best_pause(&sound.samples, edge..voice.0.len() - edge) * FRAME))
    }

    /// The probability of each language, or nothing if the sound has too little speech to tell.
    pub fn identify(&self, sound: &Sound) -> Result<BTreeMap<String, f32>> {
        let mut parts = pieces::parts(&self.voice(&sound.samples)?, &sound.samples);
        parts.retain(|part| part.certainty >= CLEAR_VOICE);
        if pieces::length(&parts) < SHORTEST_EXCERPT {
            return Ok(BTreeMap::new());
        }
        Ok(self.examine(&parts, &sound.samples, LONG_EXCERPT)?.languages)
    }

    /// `engine`, if given, is used whatever the language.
    pub fn hear(&self, sound: &Sound, expected: Expected, engine: Option<SpeechEngine>) -> Result<Heard> {
        let samples = &sound.samples;
        let parts = pieces::parts(&self.voice(samples)?, samples);
        let mut heard = Heard { anti_phase: sound.anti_phase, damaged: sound.damaged.clone(), ..Heard::default() };
        let mut voiced = Vec::new();
        for (language, parts) in self.by_language(&parts, samples, expected)? {
            let engine = engine.unwrap_or(SpeechEngine::for_language(&language));
            voiced.extend(parts.iter().map(|part| part.padded.clone()));
            if engine == SpeechEngine::MoonshineBase && language != "en" {
                heard.unclear.extend(parts.iter().map(|part| span(sound, &part.voice)));
                continue;
            }
            let longest = if engine == SpeechEngine::WhisperBase {
                WHISPER_WINDOW
            } else {
                tune("PIECE", 12.0) as usize * SAMPLE_RATE
            };
            self.transcribe(sound, pieces::up_to(&parts, longest), &language, engine, &mut heard)?;
        }
        heard.utterances.sort_by_key(|utterance| utterance.words[0].start);
        let blocks =
            (0..samples.len()).step_by(SAMPLE_RATE / 4).map(|start| start..samples.len().min(start + SAMPLE_RATE / 4));
        let other = |block: &Range<usize>| {
            is_audible(&samples[block.clone()])
                && !voiced.iter().any(|voice| voice.start < block.end && block.start < voice.end)
        };
        heard.other_sound = Span::joined(blocks.filter(other).map(|block| span(sound, &block)), Time::ZERO);
        Ok(heard)
    }

    fn voice(&self, samples: &[f32]) -> Result<Voice> {
        if is_silent(samples) {
            return Ok(Voice(vec![0.0; samples.len().div_ceil(FRAME)]));
        }
        self.detector.get(|| VoiceDetector::load(&self.runtime.models))?.listen(samples)
    }

    fn recogniser(&self, engine: SpeechEngine) -> Result<Arc<Recogniser>> {
        let slot = if engine == SpeechEngine::WhisperBase { &self.whisper } else { &self.moonshine };
        slot.get(|| Recogniser::load(&self.runtime, engine))
    }

    fn examine(&self, piece: &[Part], samples: &[f32], excerpt: usize) -> Result<Identified> {
        let sound = pieces::sound(piece, samples);
        let margin = sound.len().saturating_sub(excerpt) / 2;
        self.recogniser(SpeechEngine::WhisperBase)?.identify(&sound[margin..sound.len() - margin])
    }

    /// Consecutive parts in one language, without those that turn out not to be speech.
    fn by_language(&self, parts: &[Part], samples: &[f32], expected: Expected) -> Result<Vec<(String, Vec<Part>)>> {
        let mut groups: Vec<(String, Vec<Part>)> = Vec::new();
        for piece in pieces::up_to(parts, SENTENCE) {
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

    fn language_of(&self, piece: &[Part], samples: &[f32], expected: Expected) -> Result<Option<String>> {
        let clear = piece.iter().any(|part| part.certainty >= CLEAR_VOICE);
        let brief = pieces::length(piece) < SHORTEST_EXCERPT;
        let chance = |found: &Identified, language: &str| found.languages.get(language).copied().unwrap_or(0.0);
        match expected {
            Expected::Certain(language) if clear => return Ok(Some(language.to_owned())),
            Expected::Likely(language)
                if clear && (brief || chance(&self.examine(piece, samples, SHORT_EXCERPT)?, language) > 0.2) =>
            {
                return Ok(Some(language.to_owned()));
            }
            _ => {}
        }
        let found = self.examine(piece, samples, LONG_EXCERPT)?;
        let Some((best, &sureness)) = found.languages.iter().max_by(|a, b| a.1.total_cmp(b.1)) else { return Ok(None) };
        if tune("DBG", 0.0) > 0.0 {
            eprintln!(
                "LID {best} {sureness} nospeech {} len {} clear {:?}",
                found.no_speech,
                pieces::length(piece) as f32 / 16000.0,
                piece.iter().map(|p| p.certainty).collect::<Vec<_>>()
            );
        }
        Ok(match expected {
            _ if !clear && found.no_speech > 0.3 => None,
            Expected::Certain(language) => Some(language.to_owned()),
            Expected::Likely(language) if brief || sureness < 0.6 || chance(&found, language) > 0.1 => {
                Some(language.to_owned())
            }
            _ => Some(best.clone()),
        })
    }

    /// A piece on which the engine loops, guesses or skips a stretch of voice is tried again in halves. What still
    /// fails alone is reported as unclear.
    fn transcribe(
        &self,
        sound: &Sound,
        mut pending: Vec<&[Part]>,
        language: &str,
        engine: SpeechEngine,
        heard: &mut Heard,
    ) -> Result<()> {
        let recogniser = self.recogniser(engine)?;
        while !pending.is_empty() {
            let sounds: Vec<Vec<f32>> = pending.iter().map(|piece| pieces::sound(piece, &sound.samples)).collect();
            let results = recogniser.recognise(&sounds, language)?;
            for (piece, Recognised { words, likelihood, ran_away }) in
                std::mem::take(&mut pending).into_iter().zip(results)
            {
                let mut counts = vec![0; piece.len()];
                let timed = |(text, range): (String, Range<usize>)| {
                    let (part, place) = pieces::locate(piece, range);
                    counts[part] += 1;
                    let Span { start, end } = span(sound, &place);
                    Word { start, end, text }
                };
                let mut words: Vec<Word> = words.into_iter().map(timed).collect();
                let starved = |&(part, &count): &(&Part, &usize)| part.voice.len() > (count * 3 + 2) * SAMPLE_RATE / 2;
                let skipped: Vec<&Part> = piece.iter().zip(&counts).filter(starved).map(|(part, _)| part).collect();
                let guessed = likelihood < GUESSWORK;
                if tune("DBG", 0.0) > 0.0 {
                    eprintln!(
                        "PIECE {} parts {} len {:.1} lp {likelihood:.2} away {ran_away} skipped {} {}",
                        span(sound, &piece[0].voice).start,
                        piece.len(),
                        pieces::length(piece) as f32 / 16000.0,
                        skipped.len(),
                        words.iter().map(|w| w.text.as_str()).collect::<String>()
                    );
                }
                if (ran_away || guessed || !skipped.is_empty()) && piece.len() > 1 {
                    pending.extend(<[_; 2]>::from(pieces::halves(piece)));
                    continue;
                }
                if ran_away || guessed || words.is_empty() || !skipped.is_empty() {
                    heard.unclear.extend(piece.iter().map(|part| span(sound, &part.voice)));
                }
                if !guessed && !words.is_empty() {
                    self.settle_script(&mut words, language)?;
                    heard.utterances.push(Utterance { language: language.to_owned(), engine, words });
                }
            }
        }
        Ok(())
    }

    /// Whisper flips between the two Chinese scripts. A transcript keeps to the simplified one.
    fn settle_script(&self, words: &mut [Word], language: &str) -> Result<()> {
        if language == "zh" {
            let simplifier =
                self.simplifier.get(|| OpenCC::from_config(BuiltinConfig::T2s).map_err(SenseError::load))?;
            // Whole, because some characters depend on their neighbours. The conversion keeps their number.
            let simplified = simplifier.convert(&words.iter().map(|word| word.text.as_str()).collect::<String>());
            let mut simplified = simplified.chars();
            words
                .iter_mut()
                .for_each(|word| word.text = word.text.chars().map(|old| simplified.next().unwrap_or(old)).collect());
        }
        Ok(())
    }
}

fn span(sound: &Sound, samples: &Range<usize>) -> Span {
    Span::new(sound.start + time_of(samples.start), sound.start + time_of(samples.end))
}

/// Louder than the hush of a room: above -50 dBFS.
fn is_audible(samples: &[f32]) -> bool {
    samples.iter().map(|sample| sample * sample).sum::<f32>() > samples.len() as f32 * 1e-5
}
