//! Picks the subtitle track out of all the text on screen.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::kinds::{LONGEST_CUE, looks_like_cue};
use super::{Kind, ScreenLine};
use crate::{Code, Fault, Size, Span, Time};

/// So many rows at once, over so much of the height, are a page and not subtitles.
const PAGE_ROWS: usize = 4;
const PAGE_HEIGHT: f32 = 0.45;

/// A strip across the picture, as shares of its height from the top.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Band {
    pub top: f32,
    pub bottom: f32,
}

impl FromStr for Band {
    type Err = Fault;
    fn from_str(text: &str) -> Result<Self, Fault> {
        let shares = text.trim().trim_matches(['[', ']']).split_once([',', '，']);
        shares
            .and_then(|(top, bottom)| Some(Self { top: top.trim().parse().ok()?, bottom: bottom.trim().parse().ok()? }))
            .filter(|band| 0.0 <= band.top && band.top < band.bottom && band.bottom <= 1.0)
            .ok_or_else(|| {
                Code::InvalidArgument
                    .because("band must be \"auto\", or a top and a bottom from 0 to 1, such as \"0.8,1\".")
            })
    }
}

impl Band {
    fn of(line: &ScreenLine, height: u32) -> Self {
        Self { top: line.area.y as f32 / height as f32, bottom: line.area.bottom() as f32 / height as f32 }
    }

    fn around<'a>(lines: impl IntoIterator<Item = &'a ScreenLine>, height: u32) -> Option<Self> {
        lines
            .into_iter()
            .map(|line| Self::of(line, height))
            .reduce(|a, b| Self { top: a.top.min(b.top), bottom: a.bottom.max(b.bottom) })
    }

    fn holds(self, line: &ScreenLine, height: u32) -> bool {
        (self.top..=self.bottom).contains(&(line.area.centre().1 as f32 / height as f32))
    }
}

pub struct Subtitles {
    /// Lines that came and went together are one, with a line break between rows.
    pub cues: Vec<ScreenLine>,
    pub band: Option<Band>,
    /// If the picture is mostly a page of writing: its rows, and the share of the height that they take.
    pub page: Option<(usize, f32)>,
}

/// The lines in `band`, or else the subtitles wherever they stand. A page without subtitles is given whole.
pub fn subtitles(lines: &[ScreenLine], band: Option<Band>, span: Span, frame: Size) -> Subtitles {
    let height = frame.height;
    let page = page(lines, span, height);
    let known: Vec<&ScreenLine> = lines.iter().filter(|line| line.kind == Kind::Subtitle).collect();
    // A title or a long cue may stand where the subtitles do, without behaving like one.
    let stands_like_one = |line: &ScreenLine| {
        line.span().length() <= LONGEST_CUE * 2
            && page.is_none()
            && (looks_like_cue(line, frame)
                || known.iter().any(|cue| cue.area.same_row(line.area) && cue.area.overlap(line.area) > 0.5))
    };
    let belongs = |line: &&ScreenLine| match (band, line.kind) {
        (Some(band), kind) => {
            band.holds(line, height) && (kind != Kind::Watermark || line.span().length() <= LONGEST_CUE * 2)
        }
        (None, Kind::Text) => stands_like_one(line) || (known.is_empty() && page.is_some()),
        (None, kind) => kind == Kind::Subtitle,
    };
    let chosen: Vec<&ScreenLine> = lines.iter().filter(belongs).collect();
    let cue = |block: &[&ScreenLine]| ScreenLine {
        end: block.iter().map(|line| line.end).max().unwrap_or_default(),
        text: super::rows(block).join("\n"),
        confidence: block.iter().map(|line| line.confidence).sum::<f32>() / block.len() as f32,
        ..block[0].clone()
    };
    let padded = |band: Band| Band { top: (band.top - 0.02).max(0.0), bottom: (band.bottom + 0.02).min(1.0) };
    Subtitles {
        band: band.or_else(|| Band::around(chosen.iter().copied(), height).map(padded)),
        cues: chosen.chunk_by(|a, b| a.comes_and_goes_with(b)).map(cue).collect(),
        page,
    }
}

fn page(lines: &[ScreenLine], span: Span, height: u32) -> Option<(usize, f32)> {
    const LOOKS: usize = 16;
    let measure = |at: Time| {
        let mut shown: Vec<&ScreenLine> =
            lines.iter().filter(|line| line.kind != Kind::Watermark && line.span().contains(at)).collect();
        shown.sort_by_key(|line| line.area.centre().1);
        let rows = || shown.chunk_by(|a, b| a.area.same_row(b.area));
        let written = rows().filter(|row| row[0].kind == Kind::Text).count();
        let band = Band::around(shown.iter().copied(), height)?;
        (written >= PAGE_ROWS && band.bottom - band.top >= PAGE_HEIGHT)
            .then(|| (rows().count(), band.bottom - band.top))
    };
    let pages: Vec<(usize, f32)> = span.parts(LOOKS).filter_map(|part| measure(part.middle())).collect();
    pages.iter().copied().max_by_key(|(rows, _)| *rows).filter(|_| pages.len() * 3 >= LOOKS)
}
