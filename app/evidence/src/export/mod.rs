//! A record in the formats that other programs read. Text from the video stays text in each.

mod cues;
mod markdown;

pub use cues::{srt, vtt};
pub use markdown::markdown;

use crate::screen::Kind;
use crate::{Record, Span};

crate::named! {
    /// What a file of cues holds.
    pub enum Track ("track") {
        #[default]
        Speech = "speech",
        Subtitles = "subtitles",
        ScreenText = "screen-text",
        Captions = "captions",
    }
}

impl Track {
    /// In time order.
    fn lines(self, record: &Record) -> Vec<(Span, &str)> {
        let shown = |kind: Kind| {
            record
                .screen_text
                .iter()
                .filter(move |line| line.kind == kind)
                .map(|line| (line.span(), &*line.text))
                .collect()
        };
        match self {
            Self::Speech => record.speech.iter().map(|line| (line.span(), &*line.text)).collect(),
            Self::Captions => record.captions.iter().map(|line| (line.span(), &*line.text)).collect(),
            Self::Subtitles => shown(Kind::Subtitle),
            Self::ScreenText => shown(Kind::Text),
        }
    }

    pub fn is_empty_in(self, record: &Record) -> bool {
        self.lines(record).is_empty()
    }
}
