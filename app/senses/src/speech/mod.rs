//! Speech: find the voice, tell its language, recognise it, and keep only what can be trusted.

mod align;
mod attentive;
mod features;
mod graph;
mod language;
mod parakeet;
mod pieces;
mod recogniser;
mod rewriting;
mod search;
mod sense_voice;
#[cfg(test)]
mod stand_ins;
mod transformer;
mod vocabulary;
mod voice;

use std::ops::Range;
use std::sync::Arc;

use evidence::engines::{Routing, SpeechEngine};
use evidence::matching::is_cjk;
use evidence::signal::Sound;
use evidence::speech::{Heard, SAMPLE_RATE, Tags, Utterance, Word, samples_in, time_of};
use evidence::{Span, Time};
use models::{Kit, Model};

use crate::runtime::Loaded;
use crate::{Result, Runtime};
pub(crate) use graph::operators;
pub use language::Expected;
use language::{is_clear, is_telling, turns};
use pieces::Part;
use recogniser::{Piece, Recognised, Recogniser};
pub use rewriting::rewrite;
use voice::{FRAME, Voice, VoiceDetector, is_silent};

/// Whisper's own bar, as a mean log-probability, under which a transcript is more guess than hearing.
const GUESSWORK: f32 = -1.0;
/// Shorter sound between sentences is breath and room tone.
const SHORTEST_EVENT: Time = Time::ms(1500);

/// Each model loads when it is first needed, so silence loads none.
#[derive(Default)]
pub struct SpeechModels {
    detector: Loaded<VoiceDetector>,
    recognisers: Loaded<dyn Recogniser>,
}

pub struct Listener<'a> {
    pub runtime: &'a Runtime,
    pub loaded: &'a SpeechModels,
    pub kit: &'a Kit,
}

impl Listener<'_> {
    /// The share of the sound that the detector takes for a voice.
    pub fn try_detector(&self, samples: &[f32]) -> Result<f32> {
        let voice = self.voice(samples)?;
        Ok(voice.mean(0..voice.0.len()))
    }

    /// What one engine makes of English, with nothing before or after it.
    pub fn try_engine(&self, engine: SpeechEngine, samples: &[f32]) -> Result<String> {
        let recognised = self.recogniser(engine)?.recognise(&[samples.to_vec().into()], "en", true)?;
        Ok(recognised.into_iter().flat_map(|recognised| recognised.words).map(|(text, _)| text).collect())
    }

    /// The best place to cut, leaving out the edges, where the detector has not settled.
    pub fn find_pause(&self, sound: &Sound) -> Result<Time> {
        let voice = self.voice(&sound.samples)?;
        let edge = voice.0.len() / 8;
        Ok(sound.start + time_of(voice.best_pause(&sound.samples, edge..voice.0.len() - edge) * FRAME))
    }

    /// With `all_sound`, whatever is audible counts as a voice.
    pub fn hear(&self, sound: &Sound, expected: Expected, routing: Routing, all_sound: bool) -> Result<Heard> {
        let samples = &sound.samples;
        let mut voice = self.voice(samples)?;
        for (chance, _) in
            voice.0.iter_mut().zip(samples.chunks(FRAME)).filter(|(_, frame)| all_sound && is_audible(frame))
        {
            *chance = 1.0;
        }
        let parts = pieces::parts(&voice, samples);
        let presumed = match expected {
            Expected::Likely(language) if self.engine_for(language, routing).is_some() => {
                self.hear_parts(sound, &parts, Expected::Presumed(language), routing)?
            }
            _ => None,
        };
        let (mut heard, voiced) = match presumed {
            Some(borne_out) => borne_out,
            None => self.hear_parts(sound, &parts, expected, routing)?.unwrap_or_default(),
        };
        heard.utterances.sort_by_key(|utterance| utterance.words[0].start);
        let blocks =
            (0..samples.len()).step_by(SAMPLE_RATE / 4).map(|start| start..samples.len().min(start + SAMPLE_RATE / 4));
        let other = |block: &Range<usize>| {
            is_audible(&samples[block.clone()])
                && !voiced.iter().any(|voice| voice.start < block.end && block.start < voice.end)
        };
        heard.other_sound = Span::joined(blocks.filter(other).map(|block| span(sound, &block)), Time::ZERO);
        if let Expected::Likely(language) | Expected::Certain(language) = expected
            && self.kit.first_of(routing.engines(language)) == Some(SpeechEngine::SenseVoice)
        {
            heard.tags.extend(self.events(sound, &heard.other_sound, language)?);
        }
        Ok(heard)
    }

    fn engine_for(&self, language: &str, routing: Routing) -> Option<SpeechEngine> {
        self.kit.first_of(routing.engines(language)).filter(|engine| engine.knows(language))
    }

    /// With the samples that hold speech. Nothing if the language was presumed, and a turn is in another.
    fn hear_parts(
        &self,
        sound: &Sound,
        parts: &[Part],
        expected: Expected,
        routing: Routing,
    ) -> Result<Option<(Heard, Vec<Range<usize>>)>> {
        let mut heard = Heard { anti_phase: sound.anti_phase, damaged: sound.damaged.clone(), ..Heard::default() };
        let mut voiced = Vec::new();
        for (language, parts) in self.by_language(parts, &sound.samples, expected)? {
            voiced.extend(parts.iter().map(|part| part.padded.clone()));
            match self.engine_for(&language, routing) {
                Some(engine) if self.transcribe(sound, &parts, (&language, expected), engine, &mut heard)? => {}
                Some(_) => return Ok(None),
                None => heard.unclear.extend(parts.iter().map(|part| span(sound, &part.voice))),
            }
        }
        Ok(Some((heard, voiced)))
    }

    /// What SenseVoice calls the sound in which there is no voice. Any words that it finds there are invented.
    fn events(&self, sound: &Sound, spans: &[Span], language: &str) -> Result<Vec<Tags>> {
        let mut tags = Vec::new();
        for &Span { start, end } in spans.iter().filter(|span| span.length() >= SHORTEST_EVENT) {
            let samples = sound.samples[samples_in(start - sound.start)..samples_in(end - sound.start)].to_vec();
            let found = self.recogniser(SpeechEngine::SenseVoice)?.recognise(&[samples.into()], language, false)?;
            let events = found.into_iter().filter_map(|found| found.event);
            tags.extend(events.map(|event| Tags { start, end, emotion: None, event: Some(event) }));
        }
        Ok(tags)
    }

    fn voice(&self, samples: &[f32]) -> Result<Voice> {
        if is_silent(samples) {
            return Ok(Voice(vec![0.0; samples.len().div_ceil(FRAME)]));
        }
        self.loaded
            .detector
            .get(Model::SileroVad, || VoiceDetector::load(self.runtime, self.kit).map(Arc::new))?
            .listen(samples)
    }

    fn recogniser(&self, engine: SpeechEngine) -> Result<Arc<dyn Recogniser>> {
        self.loaded.recognisers.get(engine.into(), || recogniser::load(self.runtime, self.kit, engine))
    }

    /// A piece on which the engine loops, guesses or skips a stretch of voice is tried again in halves. What still
    /// fails alone is reported as unclear. Says whether the language has held.
    fn transcribe(
        &self,
        sound: &Sound,
        parts: &[Part],
        (language, expected): (&str, Expected),
        engine: SpeechEngine,
        heard: &mut Heard,
    ) -> Result<bool> {
        let recogniser = self.recogniser(engine)?;
        let mut pending = pieces::up_to(parts, recogniser.longest_piece());
        let mut is_presumed = matches!(expected, Expected::Presumed(presumed) if presumed == language);
        while !pending.is_empty() {
            let presumed = |piece| turns(piece).filter(move |turn| is_presumed && is_telling(turn));
            let sounds = pending.iter().map(|piece| Piece {
                samples: pieces::sound(piece, &sound.samples),
                presumed: presumed(piece).map(|turn| pieces::range_of(turn, piece)).collect(),
            });
            let results =
                recogniser.recognise(&Vec::from_iter(sounds), language, matches!(expected, Expected::Certain(_)))?;
            for (piece, result) in pending.iter().zip(&results) {
                for (_, turn) in
                    presumed(piece).enumerate().filter(|(index, _)| result.confirmed.get(*index) != Some(&true))
                {
                    if self.language_of(turn, &sound.samples, Expected::Likely(language))?.as_deref() != Some(language)
                    {
                        return Ok(false);
                    }
                }
            }
            is_presumed = false;
            for (piece, Recognised { words, likelihood, ran_away, language: told, emotion, event, .. }) in
                std::mem::take(&mut pending).into_iter().zip(results)
            {
                let (mut accounted, mut reached) = (vec![SAMPLE_RATE * 8 / 10; piece.len()], Time::ZERO);
                let timed = |(text, place): (String, align::Place)| {
                    let (part, place) = pieces::locate(piece, &place);
                    accounted[part] += slowest_saying(&text);
                    let Span { start, end } = span(sound, &place);
                    let start = start.max(reached);
                    reached = end.max(start);
                    Word { start, end: reached, text }
                };
                let mut words: Vec<Word> = words.into_iter().map(timed).collect();
                let skipped = piece.iter().zip(accounted).any(|(part, accounted)| part.voice.len() > accounted);
                // A loop is always confident, so there the likelihood says nothing.
                let guessed = (skipped && words.len() <= 1)
                    || (ran_away && words.len() <= 3)
                    || likelihood < if is_clear(piece) { GUESSWORK } else { GUESSWORK * 0.7 };
                if (ran_away || guessed || skipped) && piece.len() > 1 {
                    pending.extend(<[_; 2]>::from(pieces::halves(piece)));
                    continue;
                }
                if ran_away || guessed || words.is_empty() || skipped {
                    heard.unclear.extend(piece.iter().map(|part| span(sound, &part.voice)));
                }
                if emotion.is_some() || event.is_some() {
                    let Span { start, end } = span(sound, &(piece[0].voice.start..piece[piece.len() - 1].voice.end));
                    heard.tags.push(Tags { start, end, emotion, event });
                }
                if !guessed && !words.is_empty() {
                    let language = told.unwrap_or_else(|| language.to_owned());
                    if language == "zh" {
                        simplify(&mut words);
                    }
                    heard.utterances.push(Utterance { language, engine, words });
                }
            }
        }
        Ok(true)
    }
}

/// Whisper flips between the two Chinese scripts. A transcript keeps to the simplified one.
fn simplify(words: &mut [Word]) {
    let simplified = evidence::chinese::simplified(&words.iter().map(|word| word.text.as_str()).collect::<String>());
    let mut simplified = simplified.chars();
    for word in words {
        word.text = word.text.chars().map(|old| simplified.next().unwrap_or(old)).collect();
    }
}

/// The longest that anyone takes to say a word, in samples. A long number counts as several.
fn slowest_saying(word: &str) -> usize {
    let each = if word.chars().any(is_cjk) { SAMPLE_RATE * 6 / 10 } else { SAMPLE_RATE * 12 / 10 };
    each * word.chars().filter(|c| c.is_numeric()).count().max(1)
}

fn span(sound: &Sound, samples: &Range<usize>) -> Span {
    Span::new(sound.start + time_of(samples.start), sound.start + time_of(samples.end))
}

/// Louder than the hush of a room: above -50 dBFS.
fn is_audible(samples: &[f32]) -> bool {
    samples.iter().map(|sample| sample * sample).sum::<f32>() > samples.len() as f32 * 1e-5
}
