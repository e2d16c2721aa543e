//! The strongest edges of a line that has been read. While they stand, the line has not changed.

use evidence::Rect;

use super::edges::{Edges, FLAT, is_new, is_steady, strength};

/// Under this, an edge is lost in the noise of compression.
const FAINTEST: u8 = 6;

pub struct Anchors {
    /// A list for each slice of the line about half a character wide, so that one changed digit stands out.
    slices: Vec<Vec<(u32, u8)>>,
    /// An edge at least this strong could be part of the line's print.
    pub bar: u8,
    /// Whether the line also stood in the look before.
    pub steady: bool,
}

impl Anchors {
    pub fn new(area: Rect, now: &Edges, before: &Edges) -> Self {
        let mut strengths: Vec<u8> = now.samples_in(area).map(|(_, index)| strength(now.sample(index))).collect();
        let rank = strengths.len() * 49 / 50;
        let bar = (*strengths.select_nth_unstable(rank).1 / 5 * 2).max(FAINTEST);
        let strong: Vec<(u32, usize)> =
            now.samples_in(area).filter(|&(_, index)| strength(now.sample(index)) >= bar).collect();
        let stands = |index: usize| is_steady(now.sample(index), before.sample(index));
        let steady = strong.iter().filter(|&&(_, index)| stands(index)).count() * 2 >= strong.len();
        let width = (area.height / 2).max(4);
        let mut slices = vec![Vec::new(); area.width.div_ceil(width) as usize];
        for (x, index) in strong.into_iter().filter(|&(_, index)| !steady || stands(index)) {
            slices[(x / width) as usize].push((index as u32, now.sample(index)));
        }
        Self { slices, bar, steady }
    }

    pub fn hold(&self, now: &Edges) -> bool {
        let fallen = |&&(index, was): &&(u32, u8)| {
            let sample = now.sample(index as usize);
            (sample > FLAT) != (was > FLAT) || strength(sample) < strength(was) / 4
        };
        let usual = self.slices.iter().map(Vec::len).sum::<usize>() / self.slices.len().max(1);
        // Over a moving picture a few fall all along the line; a changed character makes many fall in one place.
        let counts: Vec<usize> = self.slices.iter().map(|slice| slice.iter().filter(fallen).count()).collect();
        counts.iter().zip(&self.slices).all(|(&fallen, slice)| fallen < (slice.len().max(usual) / 10).max(3))
    }

    /// Whether print has been added inside the line since it was read.
    pub fn added_to(&self, area: Rect, now: &Edges, before: &Edges, when_read: &Edges) -> bool {
        let added = |&(_, index): &(u32, usize)| {
            let sample = now.sample(index);
            strength(sample) >= self.bar
                && is_steady(sample, before.sample(index))
                && is_new(sample, when_read.sample(index))
        };
        now.samples_in(area).filter(added).count() >= 3
    }
}
