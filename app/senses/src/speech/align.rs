//! Times each token by dynamic time warping over the decoder's attention to the sound.

use std::ops::Range;

/// A token that was given a pause may have lost its own first frames to the next one.
const LATE_FOCUS: usize = 8;

/// Where in a sound something is said.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// This may take in a pause on either side.
    pub range: Range<usize>,
    /// Where the decoder listened hardest, which is in the voice itself.
    pub focus: usize,
}

/// The place, in frames, of each row of `attention` (token, head, frame). Only the first `frames` hold sound.
pub fn places(attention: &[Vec<Vec<f32>>], frames: usize) -> Vec<Place> {
    let Some(heads) = attention.first() else { return Vec::new() };
    let frames = frames.clamp(1, heads[0].len());
    let mut fit = vec![vec![0.0; frames]; attention.len()];
    for head in 0..heads.len() {
        // Some frames draw attention from every token; what counts is which token stands out on each.
        let rows = || attention.iter().map(|token| &token[head][..frames]);
        let (mut mean, mut square) = (vec![0.0f32; frames], vec![0.0f32; frames]);
        for row in rows() {
            for ((mean, square), weight) in mean.iter_mut().zip(&mut square).zip(row) {
                *mean += weight / attention.len() as f32;
                *square += weight * weight / attention.len() as f32;
            }
        }
        let gain: Vec<f32> =
            mean.iter().zip(&square).map(|(mean, square)| (square - mean * mean).max(1e-16).sqrt().recip()).collect();
        for (fit, row) in fit.iter_mut().zip(rows()) {
            for (((fit, weight), mean), gain) in fit.iter_mut().zip(row).zip(&mean).zip(&gain) {
                *fit += (weight - mean) * gain;
            }
        }
    }
    let starts = warp(fit);
    let place = |(token, heads): (usize, &Vec<Vec<f32>>)| {
        let range = starts[token]..starts.get(token + 1).copied().unwrap_or(frames);
        let near = range.start..(range.end + LATE_FOCUS).min(frames);
        let listened: Vec<f32> = near.map(|frame| heads.iter().map(|head| head[frame]).sum()).collect();
        Place { focus: range.start + crate::peak(&listened).0, range }
    };
    attention.iter().enumerate().map(place).collect()
}

/// Gives every frame to a token, in order, so that the total fit is greatest.
fn warp(mut total: Vec<Vec<f32>>) -> Vec<usize> {
    let frames = total[0].len();
    for token in 0..total.len() {
        for frame in 0..frames {
            let stay = frame.checked_sub(1).map(|before| total[token][before]);
            let arrive = token.checked_sub(1).map(|previous| total[previous][frame.saturating_sub(1)]);
            total[token][frame] += stay.into_iter().chain(arrive).reduce(f32::max).unwrap_or(0.0);
        }
    }
    let mut starts = vec![0; total.len()];
    let mut frame = frames - 1;
    for token in (1..total.len()).rev() {
        while frame > 0 && total[token][frame - 1] > total[token - 1][frame - 1] {
            frame -= 1;
        }
        starts[token] = frame;
        frame = frame.saturating_sub(1);
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::places;

    #[test]
    fn tokens_start_where_their_attention_does_despite_a_frame_that_all_attend_to() {
        let row = |own: std::ops::Range<usize>| {
            vec![(0..12).map(|frame| if frame == 1 { 9.0 } else { f32::from(own.contains(&frame)) }).collect()]
        };
        let ranges = places(&[row(0..3), row(3..9), row(9..12)], 12).into_iter().map(|place| place.range);
        assert_eq!(Vec::from_iter(ranges), [0..3, 3..9, 9..12]);
    }
}
