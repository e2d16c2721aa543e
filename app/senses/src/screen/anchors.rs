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
    /// The line's box without the margins that the detector leaves at its ends.
    pub ink: Rect,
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
        let columns = || strong.iter().map(|&(x, _)| area.x + x);
        let (left, right) = (columns().min().unwrap_or(area.x), columns().max().map_or(area.right(), |last| last + 1));
        let ink = Rect::from_edges(left, area.y, right, area.bottom());
        let width = (area.height / 2).max(4);
        let mut slices = vec![Vec::new(); area.width.div_ceil(width) as usize];
        for (x, index) in strong.into_iter().filter(|&(_, index)| !steady || stands(index)) {
            slices[(x / width) as usize].push((index as u32, now.sample(index)));
        }
        // The edges between a letter and its outline outlast those between the outline and the picture behind.
        for slice in &mut slices {
            let strongest = slice.iter().map(|&(_, sample)| strength(sample)).max().unwrap_or(0);
            slice.retain(|&(_, sample)| strength(sample) >= strongest / 5 * 3);
        }
        Self { slices, bar, steady, ink }
    }

    /// Anchors taken from a single look include whatever was passing behind the line, so they only need to hold
    /// for the most part, and should then be taken again.
    pub fn hold(&self, now: &Edges) -> bool {
        let fallen = |&&(index, was): &&(u32, u8)| {
            let sample = now.sample(index as usize);
            (sample > FLAT) != (was > FLAT) || strength(sample) < strength(was) / 4
        };
        let usual = self.usual();
        // Over a moving picture a few fall all along the line; a changed character makes many fall in one place.
        let counts: Vec<usize> = self.slices.iter().map(|slice| slice.iter().filter(fallen).count()).collect();
        if !self.steady {
            return counts.iter().sum::<usize>() * 4 <= usual * counts.len();
        }
        let mut sorted = counts.clone();
        sorted.sort_unstable();
        let general = sorted.get(sorted.len() / 2).copied().unwrap_or(0);
        let allowance =
            |slice: &Vec<_>| (slice.len().max(usual) / 10).max(3) + if counts.len() >= 8 { general * 2 } else { 0 };
        general * 8 <= usual && counts.iter().zip(&self.slices).all(|(&fallen, slice)| fallen < allowance(slice))
    }

    /// Whether print has been added inside the line since it was read. Where the picture behind it moves, only
    /// edges as strong as the line's strongest count, and it takes more of them.
    pub fn added_to(&self, area: Rect, resting: bool, now: &Edges, before: &Edges, when_read: &Edges) -> bool {
        let (bar, enough) = if resting { (self.bar, 3) } else { (self.bar * 2, self.usual().max(12) / 3) };
        let added = |&(_, index): &(u32, usize)| {
            let sample = now.sample(index);
            strength(sample) >= bar
                && strength(when_read.sample(index)) < self.bar / 2
                && is_steady(sample, before.sample(index))
                && is_new(sample, when_read.sample(index))
        };
        now.samples_in(area).filter(added).count() >= enough
    }

    fn usual(&self) -> usize {
        self.slices.iter().map(Vec::len).sum::<usize>() / self.slices.len().max(1)
    }
}
