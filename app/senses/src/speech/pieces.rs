//! Cuts the voice in a sound into the pieces that a recogniser is given, with the long pauses left out.

use std::ops::Range;

use evidence::speech::SAMPLE_RATE;

use super::align::Place;
use super::voice::{FRAME, Voice};

/// The detector is late on soft first syllables and early on soft last ones.
const PADDING: usize = SAMPLE_RATE / 5;
/// In frames: about 14 s. The engines drop words from longer runs.
const LONGEST_RUN: usize = 440;

/// One stretch of voice. Ranges are in samples.
#[derive(Clone, Debug)]
pub struct Part {
    pub voice: Range<usize>,
    pub padded: Range<usize>,
    /// The detector's mean probability.
    pub certainty: f32,
}

pub fn parts(voice: &Voice, samples: &[f32]) -> Vec<Part> {
    let (mut runs, mut index) = (voice.runs(), 0);
    while let Some(run) = runs.get(index).cloned() {
        if run.len() > LONGEST_RUN {
            let cut = voice.best_pause(samples, run.start + run.len() / 4..run.end - run.len() / 4);
            runs.splice(index..=index, [run.start..cut, cut..run.end]);
        } else {
            index += 1;
        }
    }
    let part = |(index, run): (usize, &Range<usize>)| {
        let earliest = index.checked_sub(1).map_or(0, |before| runs[before].end.midpoint(run.start) * FRAME);
        let latest = runs.get(index + 1).map_or(samples.len(), |after| run.end.midpoint(after.start) * FRAME);
        let (start, end) = (run.start * FRAME, (run.end * FRAME).min(samples.len()));
        let padded = start.saturating_sub(PADDING).max(earliest)..(end + PADDING).min(latest);
        Part { voice: start..end, padded, certainty: voice.mean(run.clone()) }
    };
    runs.iter().enumerate().map(part).collect()
}

pub fn length(piece: &[Part]) -> usize {
    piece.iter().map(|part| part.padded.len()).sum()
}

pub fn sound(piece: &[Part], samples: &[f32]) -> Vec<f32> {
    piece.iter().map(|part| &samples[part.padded.clone()]).collect::<Vec<_>>().concat()
}

/// Where some of a piece's parts are in its sound.
pub fn range_of(parts: &[Part], piece: &[Part]) -> Range<usize> {
    let start = length(&piece[..piece.partition_point(|part| part.voice.start < parts[0].voice.start)]);
    start..start + length(parts)
}

/// Two pieces, parted at the longest pause that leaves neither very short. `piece` has at least two parts.
pub fn halves(piece: &[Part]) -> (&[Part], &[Part]) {
    let merit = |&cut: &usize| {
        let pause = (piece[cut].voice.start - piece[cut - 1].voice.end).min(SAMPLE_RATE * 2) + FRAME;
        pause * length(&piece[..cut]).min(length(&piece[cut..])).min(SAMPLE_RATE * 4)
    };
    piece.split_at((1..piece.len()).max_by_key(merit).unwrap_or(1))
}

/// Pieces of at most `longest` samples, unless one part alone is longer.
pub fn up_to(parts: &[Part], longest: usize) -> Vec<&[Part]> {
    match parts {
        [] => Vec::new(),
        _ if parts.len() == 1 || length(parts) <= longest => vec![parts],
        _ => {
            let (first, second) = halves(parts);
            [up_to(first, longest), up_to(second, longest)].concat()
        }
    }
}

/// The part that a place in a piece's sound belongs to, and its range in the whole sound, held to that part's voice.
pub fn locate(piece: &[Part], place: &Place) -> (usize, Range<usize>) {
    let index = (1..piece.len()).take_while(|&index| length(&piece[..index]) <= place.focus).count();
    let (part, before) = (&piece[index], length(&piece[..index]));
    let in_sound = |at: usize| (part.padded.start + at).saturating_sub(before).clamp(part.voice.start, part.voice.end);
    (index, in_sound(place.range.start)..in_sound(place.range.end))
}
