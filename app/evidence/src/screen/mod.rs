//! Text on screen: the sightings that are stored, and the lines that they fold into on reading.

mod fold;
mod kinds;
mod layout;
mod samples;

use serde::{Deserialize, Serialize};

pub use fold::fold;
pub use kinds::{classify, without_lone_cues};
pub use layout::{reading_order, rows};
pub use samples::fold_samples;

use crate::shots::{Change, Look};
use crate::{Rect, Span, Time};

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
}

impl ScreenLine {
    pub fn span(&self) -> Span {
        Span::new(self.start, self.end)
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
        }
    }
}
