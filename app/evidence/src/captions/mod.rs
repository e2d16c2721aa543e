//! Caption tracks, and how one stands in for the speech.

mod check;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::speech::{Heard, SEAM_REACH, SpeechLine, SpeechSource, Utterance, Word};
use crate::{Span, Tile, Time, chinese};

/// A word may be said this long before or after its cue.
const SLACK: Time = Time::secs(1);
/// Where captions pause for longer, the sound is listened to: they may simply have stopped.
const LONGEST_PAUSE: Time = Time::secs(10);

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
