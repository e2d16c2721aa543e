//! Caption tracks, and whether one may stand for the speech.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::chinese;
use crate::matching::is_cjk;
use crate::record::{Line, Medium};
use crate::speech::{Heard, SEAM_REACH, SpeechLine, SpeechSource, Utterance, Word};
use crate::tokens::tokens_with_numbers;
use crate::{Span, Tile, Time};

/// Captions are checked against this many tiles, from their start, middle and end.
const SAMPLES: usize = 3;
/// A word may be said this long before or after its cue.
const SLACK: Time = Time::secs(1);
/// Where captions pause for longer, the sound is listened to: they may simply have stopped.
const LONGEST_PAUSE: Time = Time::secs(10);
/// Unrelated speech shares a few in a hundred of its runs of letters with a caption, and the right speech most.
const LEAST_SHARE: f32 = 0.3;
const LEAST_SHARE_OF_A_SAMPLE: f32 = 0.15;
/// Of the runs that are shared, so many must be said during their cue.
const LEAST_IN_TIME: f32 = 0.85;
/// Fewer runs of letters than this, about four words, cannot show that captions are wrong.
const FEWEST_TO_JUDGE: usize = 12;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    pub span: Span,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaptionTrack {
    /// The file's name, or the track's place in the video.
    pub name: String,
    /// Made by a speech recogniser, as far as can be told.
    pub automatic: bool,
    /// In time order.
    pub cues: Vec<Cue>,
}

/// A caption track that is not used, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub name: String,
    pub why: String,
}

/// The caption tracks that were found, before any has been checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Candidates {
    pub tracks: Vec<CaptionTrack>,
    /// Those that could not be read.
    pub refused: Vec<Refusal>,
}

impl Candidates {
    pub fn refusing(name: &str, why: impl Into<String>) -> Self {
        Self { tracks: Vec::new(), refused: vec![Refusal { name: name.to_owned(), why: why.into() }] }
    }
}

impl FromIterator<Self> for Candidates {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        let (tracks, refused): (Vec<_>, Vec<_>) = parts.into_iter().map(|part| (part.tracks, part.refused)).unzip();
        Self { tracks: tracks.into_iter().flatten().collect(), refused: refused.into_iter().flatten().collect() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// It matches these tiles, in this language.
    Matches { samples: Vec<Tile>, language: String },
    /// Too little speech was heard to tell.
    Unchecked,
}

/// The caption stage's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Captioned {
    pub chosen: Option<(CaptionTrack, Verdict)>,
    pub refused: Vec<Refusal>,
}

impl Cue {
    pub fn line(&self, source: SpeechSource, language: Option<&str>) -> SpeechLine {
        SpeechLine::new(self.span, self.text.clone(), source, language.unwrap_or("und"))
    }
}

impl CaptionTrack {
    pub fn lines(&self, duration: Time, language: Option<&str>) -> Vec<SpeechLine> {
        let source = if self.automatic { SpeechSource::AutoCaptions } else { SpeechSource::Captions };
        let playing = self.cues.iter().filter(|cue| cue.span.start < duration);
        playing.map(|cue| SpeechLine { end: cue.span.end.min(duration), ..cue.line(source, language) }).collect()
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.cues.extend(other.cues);
        self.cues.sort_by_key(|cue| cue.span.start);
        self
    }

    pub fn end(&self) -> Time {
        self.cues.iter().map(|cue| cue.span.end).max().unwrap_or_default()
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
            _ if self.end() > duration + LONGEST_PAUSE + duration / 10 => {
                Err(format!("it runs to {} and the video ends at {duration}", self.end()))
            }
            _ => Ok(Verdict::Unchecked),
        }
    }

    fn agreement(&self, tile: Span, heard: &Heard) -> Agreement {
        let mut written: HashMap<String, Vec<Span>> = HashMap::new();
        let near = self.cues.iter().filter(|cue| cue.span.meets(tile.padded(LONGEST_PAUSE)));
        let letters = near.flat_map(|cue| {
            let words = tokens_with_numbers(&spoken_part(&cue.text));
            Vec::from_iter(words.iter().flat_map(|word| word.text.chars()).map(|letter| (letter, cue.span)))
        });
        let runs = letter_runs(letters.collect());
        let in_tile = runs.iter().filter(|(_, span)| span.meets(tile)).count();
        runs.into_iter().for_each(|(run, span)| written.entry(run).or_default().push(span.padded(SLACK)));
        let letters = heard.utterances.iter().flat_map(Utterance::lines).flat_map(|line| {
            let (words, line) = (tokens_with_numbers(&line.text), Line::spoken(&line, Medium::Speech));
            let at = |offset: usize| Span::new(line.time_at(offset), line.time_at(offset));
            Vec::from_iter(
                words.iter().flat_map(|word| word.text.chars().map(|letter| (letter, at(word.source.start)))),
            )
        });
        let said = letter_runs(letters.collect());
        let places = || said.iter().filter_map(|(run, at)| Some((written.get(run)?, at.start)));
        Agreement {
            heard: said.len(),
            possible: said.len().min(in_tile),
            found: places().count(),
            in_time: places().filter(|(spans, at)| spans.iter().any(|span| span.contains(*at))).count(),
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
fn letter_runs(letters: Vec<(char, Span)>) -> Vec<(String, Span)> {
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

impl Captioned {
    /// The track that stands for the speech, its language, and the tiles that it was checked against.
    pub fn as_speech(&self) -> Option<(&CaptionTrack, &str, &[Tile])> {
        match &self.chosen {
            Some((track, Verdict::Matches { samples, language })) => Some((track, language, samples)),
            _ => None,
        }
    }

    /// The tiles whose speech must be recognised.
    pub fn tiles_to_hear(&self, duration: Time) -> BTreeSet<Tile> {
        let Some((track, _, samples)) = self.as_speech() else { return Tile::all(duration).collect() };
        let ends = [Time::ZERO, duration].map(|at| Span::new(at, at));
        let captioned = Span::joined(track.cues.iter().map(|cue| cue.span).chain(ends), LONGEST_PAUSE);
        let pauses = captioned
            .windows(2)
            .map(|pair| Span::new(pair[0].end, pair[1].start))
            .filter(|pause| pause.start < duration);
        pauses
            .flat_map(|pause| Tile::covering(pause.padded(SEAM_REACH), duration))
            .chain(samples.iter().copied())
            .collect()
    }
}

impl CaptionTrack {
    /// Drops from what was heard all that the cues account for, and writes the rest in their Chinese script.
    pub fn leave_uncaptioned<'a>(&self, tiles: impl Iterator<Item = &'a mut Heard>) {
        const FEWEST_WORDS: usize = 3;
        let captioned = Span::joined(self.cues.iter().map(|cue| cue.span.padded(SLACK / 2)), SLACK);
        let is_free = |at: Time| {
            captioned.get(captioned.partition_point(|span| span.end <= at)).is_none_or(|span| !span.contains(at))
        };
        let is_traditional =
            chinese::is_traditional(&self.cues.iter().take(50).map(|cue| cue.text.as_str()).collect::<String>());
        for heard in tiles {
            let free_runs = |utterance: &Utterance| {
                let runs = utterance.words.chunk_by(|a, b| is_free(a.start) == is_free(b.start));
                let kept =
                    runs.filter(|run| is_free(run[0].start) && run.len() >= FEWEST_WORDS.min(utterance.words.len()));
                let script = |word: &Word| Word {
                    text: if is_traditional { chinese::traditional(&word.text) } else { word.text.clone() },
                    ..*word
                };
                Vec::from_iter(kept.map(|run| Utterance {
                    words: run.iter().map(script).collect(),
                    language: utterance.language.clone(),
                    ..*utterance
                }))
            };
            heard.utterances = heard.utterances.iter().flat_map(free_runs).collect();
            heard.unclear.retain(|span| is_free(span.middle()));
            heard.other_sound.retain(|span| is_free(span.middle()));
        }
    }
}
