//! Checks a caption track against samples of the sound.

use std::collections::HashMap;

use super::{CaptionTrack, LONGEST_PAUSE, SLACK, Verdict};
use crate::matching::is_cjk;
use crate::record::{Line, Medium};
use crate::speech::{Heard, Utterance};
use crate::tokens::{Token, tokens_with_numbers};
use crate::{Span, Tile, Time};

/// Captions are checked against this many tiles, from their start, middle and end.
const SAMPLES: usize = 3;
/// Unrelated speech shares a few in a hundred of its runs of letters with a caption, and the right speech most.
const LEAST_SHARE: f32 = 0.3;
const LEAST_SHARE_OF_A_SAMPLE: f32 = 0.15;
/// Of the runs that are shared, so many must be said during their cue.
const LEAST_IN_TIME: f32 = 0.85;
/// Fewer runs of letters than this, about four words, cannot show that captions are wrong.
const FEWEST_TO_JUDGE: usize = 12;

impl CaptionTrack {
    /// Its cues run on far past the video's end, as another video's would.
    pub fn overrun(&self, duration: Time) -> Option<String> {
        (self.end() > duration + LONGEST_PAUSE + duration / 10)
            .then(|| format!("it runs to {} and the video ends at {duration}", self.end()))
    }

    /// The tiles to check it against: those with most words, or those that have been heard already.
    pub fn samples(&self, duration: Time, is_heard: impl Fn(Tile) -> bool) -> Vec<Tile> {
        let mut letters = vec![0; Tile::count(duration) as usize];
        for cue in self.cues.iter().filter(|cue| cue.span.start < duration) {
            letters[Tile::at(cue.span.start, duration).0 as usize] += spoken_part(&cue.text).trim().len();
        }
        let worded: Vec<(Tile, usize)> = Tile::all(duration).zip(letters).filter(|&(_, letters)| letters > 0).collect();
        let thirds =
            (0..SAMPLES).map(|part| &worded[worded.len() * part / SAMPLES..worded.len() * (part + 1) / SAMPLES]);
        let merit = |&&(tile, letters): &&(Tile, usize)| letters * if is_heard(tile) { 4 } else { 1 };
        thirds.filter_map(|third| Some(third.iter().max_by_key(merit)?.0)).collect()
    }

    /// Judges it by what was heard in its samples. The error says what is wrong with it.
    pub fn judge(&self, heard: &[(Tile, &Heard)], duration: Time) -> Result<Verdict, String> {
        let agreements: Vec<Agreement> =
            heard.iter().map(|&(tile, heard)| self.agreement(tile.span(duration), heard)).collect();
        let total = |count: fn(&Agreement) -> usize| agreements.iter().map(count).sum::<usize>() as f32;
        let (possible, found, in_time) = (total(|a| a.possible), total(|a| a.found), total(|a| a.in_time));
        let fails = |sample: &Agreement| {
            sample.possible >= FEWEST_TO_JUDGE
                && (sample.in_time as f32) < sample.possible as f32 * LEAST_SHARE_OF_A_SAMPLE
        };
        let shares_enough = found > 0.0 && found >= possible * LEAST_SHARE;
        let spoken =
            heard.iter().flat_map(|(_, heard)| &heard.utterances).max_by_key(|utterance| utterance.words.len());
        match spoken {
            Some(spoken) if shares_enough && in_time >= found * LEAST_IN_TIME && !agreements.iter().any(fails) => {
                Ok(Verdict::Matches {
                    samples: heard.iter().map(|(tile, _)| *tile).collect(),
                    language: spoken.language.clone(),
                })
            }
            Some(_) if shares_enough => Err("it is out of step with the sound, or right only in part".into()),
            Some(spoken) if possible > 0.0 && total(|a| a.heard) >= FEWEST_TO_JUDGE as f32 => {
                Err(format!("its words are not those heard, which are in language {}", spoken.language))
            }
            _ => self.overrun(duration).map_or(Ok(Verdict::Unchecked), Err),
        }
    }

    fn agreement(&self, tile: Span, heard: &Heard) -> Agreement {
        let letters = self.cues.iter().filter(|cue| cue.span.meets(tile)).flat_map(|cue| {
            let words = tokens_with_numbers(&spoken_part(&cue.text));
            Vec::from_iter(words.iter().flat_map(|word| word.text.chars()).map(|letter| (letter, cue.span)))
        });
        let written = letter_runs(letters.collect());
        let letters = heard.utterances.iter().flat_map(Utterance::lines).flat_map(|line| {
            let (words, line) = (tokens_with_numbers(&line.text), Line::spoken(&line, Medium::Speech));
            let timed = |word: &Token| {
                Vec::from_iter(word.text.chars().map(|letter| (letter, line.time_at(word.source.start))))
            };
            Vec::from_iter(words.iter().flat_map(timed))
        });
        let runs = letter_runs(letters.collect());
        let (count, mut said) = (runs.len(), HashMap::<String, Vec<Time>>::new());
        runs.into_iter().for_each(|(run, at)| said.entry(run).or_default().push(at));
        let found = || written.iter().filter_map(|(run, cue)| Some((said.get(run)?, cue.padded(SLACK))));
        Agreement {
            heard: count,
            possible: count.min(written.len()),
            found: found().count(),
            in_time: found().filter(|(times, cue)| times.iter().any(|&at| cue.contains(at))).count(),
        }
    }
}

/// Counts of runs of letters in one sample.
struct Agreement {
    heard: usize,
    possible: usize,
    found: usize,
    in_time: usize,
}

/// Each run of six letters or two Chinese characters. Unlike words, they forgive spelling and need no spaces.
fn letter_runs<T: Copy>(letters: Vec<(char, T)>) -> Vec<(String, T)> {
    let run = |start: usize| {
        let length = if is_cjk(letters[start].0) { 2 } else { 6 };
        Some((letters.get(start..start + length)?.iter().map(|(letter, _)| letter).collect(), letters[start].1))
    };
    (0..letters.len()).filter_map(run).collect()
}

/// Without what is in brackets, which describes sounds and names speakers.
fn spoken_part(text: &str) -> String {
    text.split(['[', ']', '(', ')', '（', '）', '【', '】']).step_by(2).collect()
}
