//! Lines from a few frames far apart, where nothing is known of the time in between.

use super::kinds::{in_margin, looks_like_cue};
use super::{Kind, ScreenLine, Sighting};
use crate::matching::{SURE, same};
use crate::{Size, Time};

/// A line on neighbouring frames stands once, from the first of them to the last. `frames` is in order.
pub fn fold_samples(sightings: &[Sighting], frames: &[Time], frame: Size) -> Vec<ScreenLine> {
    let mut lines: Vec<(ScreenLine, usize)> = Vec::new();
    for sighting in sightings {
        let at = sighting.span.start;
        let previous = frames.iter().rev().find(|&&other| other < at);
        let carries_on = |line: &ScreenLine| {
            (Some(&line.end) == previous || in_margin(line, frame))
                && line.area.likeness(sighting.area) > 0.5
                && same(&line.text, &sighting.text)
        };
        match lines.iter_mut().find(|(line, _)| carries_on(line)) {
            Some((line, count)) => (line.end, *count) = (at, *count + 1),
            None => lines.push((ScreenLine { end: at, ..sighting.into() }, 1)),
        }
    }
    lines.retain(|(line, count)| super::fold::credible(line, *count > 1 || line.confidence >= SURE));
    for (line, count) in &mut lines {
        if in_margin(line, frame) && *count >= 3 && *count * 10 >= frames.len() * 6 {
            line.kind = Kind::Watermark;
        } else if looks_like_cue(line, frame) && line.span().length() <= super::kinds::LONGEST_CUE {
            line.kind = Kind::Subtitle;
        }
    }
    let mut lines: Vec<ScreenLine> = lines.into_iter().map(|(line, _)| line).collect();
    super::reading_order(&mut lines);
    lines
}
