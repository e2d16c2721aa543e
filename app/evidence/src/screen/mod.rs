//! Text on screen: the sightings that are stored, and the lines that they fold into on reading.

mod band;
mod fold;
mod kinds;
mod layout;
mod samples;

use serde::{Deserialize, Serialize};

pub use band::{Band, Subtitles, subtitles};
pub use fold::fold;
pub use kinds::{classify, drop_mixtures, without_lone_cues};
pub use layout::{reading_order, rows, rows_at};
pub use samples::fold_samples;

use crate::shots::{Change, Look};
use crate::{Rect, Span, Time};

/// How closely the picture is watched.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pass {
    /// For all text and for shots, with this time between looks.
    Everything(Time),
    /// For text that stands still for half a second, in frames that are decoded roughly. It is a third quicker.
    Subtitles,
}

impl Pass {
    pub fn interval(self) -> Time {
        match self {
            Self::Everything(interval) => interval,
            Self::Subtitles => Time::ms(250),
        }
    }
}

/// In a line's text, it stands for print that could not be read.
pub const UNREAD: char = char::REPLACEMENT_CHARACTER;

/// When there was unread print. Sightings that hold nothing else are taken out.
pub fn take_unread(sightings: &mut Vec<Sighting>) -> Vec<Span> {
    let spans = sightings.iter().filter(|sighting| sighting.is_partly_unread()).map(|sighting| sighting.span).collect();
    sightings.retain(|sighting| !sighting.is_partly_unread() || sighting.text.contains(char::is_alphanumeric));
    spans
}

/// One line of text, for as long as its pixels stood still.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub span: Span,
    pub text: String,
    pub area: Rect,
    pub confidence: f32,
    /// It was caught in passing, so it may have been there some time before and after.
    pub moving: bool,
}

impl Sighting {
    pub fn is_partly_unread(&self) -> bool {
        self.text.contains(UNREAD)
    }
}

/// The picture stage's result for one tile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub sightings: Vec<Sighting>,
    pub changes: Vec<Change>,
    pub looks: Vec<Look>,
    /// How many lines went through the recogniser.
    pub readings: u32,
    pub damaged: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Subtitle,
    Text,
    Watermark,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScreenLine {
    pub start: Time,
    pub end: Time,
    pub text: String,
    pub kind: Kind,
    /// Where it first stood whole.
    pub area: Rect,
    pub confidence: f32,
    /// It scrolled or was carried across the frame, so its times are right only to a second or two.
    pub moved: bool,
    /// It is a subtitle, and matches the speech.
    pub spoken: bool,
    /// The words of that speech which it lacks.
    pub heard_instead: Vec<String>,
}

impl ScreenLine {
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
    }

    pub fn comes_and_goes_with(&self, other: &Self) -> bool {
        self.start == other.start && (self.end.distance(other.end) <= Time::ms(400) || self.moved || other.moved)
    }
}

impl From<&Sighting> for ScreenLine {
    fn from(sighting: &Sighting) -> Self {
        let Sighting { span, area, confidence, .. } = *sighting;
        Self {
            start: span.start,
            end: span.end,
            text: sighting.text.clone(),
            kind: Kind::Text,
            area,
            confidence,
            moved: false,
            spoken: false,
            heard_instead: Vec::new(),
        }
    }
}
