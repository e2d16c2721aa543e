//! Decides which parts of the picture are worth reading, from the edges of two looks and what is known of each cell.

use evidence::{Rect, Time};

use super::edges::{Cell, Edges, FLAT, Tally, is_steady};
use super::regions::components;

/// How strong an edge must be to count: where the picture is calm, and where it moves.
const CALM_BAR: u8 = 8;
const RESTLESS_BAR: u8 = 22;
/// Each reading that finds no text raises a cell's bar by a step, up to a point where subtitles still pass.
const WARY_STEP: u8 = 8;
const HIGHEST_BAR: u8 = 38;

#[derive(Clone, Copy)]
struct History {
    /// Rises by one at each look in which the cell stirs, and fades. A single change leaves the cell calm.
    unrest: f32,
    wariness: u8,
    stirred_at: Time,
    /// When a line that stood here ended.
    vacated_at: Time,
}

impl History {
    fn is_calm(&self) -> bool {
        self.unrest < 1.3
    }

    fn bar(&self) -> u8 {
        (if self.is_calm() { CALM_BAR } else { RESTLESS_BAR } + self.wariness).min(HIGHEST_BAR)
    }
}

pub struct Suspects {
    pub when_read: Edges,
    history: Vec<History>,
    tallies: Vec<Tally>,
}

impl Suspects {
    pub fn new(first: &Edges, at: Time) -> Self {
        let history = vec![History { unrest: 0.0, wariness: 0, stirred_at: at, vacated_at: at }; first.cells.len()];
        Self { when_read: Edges::flat(first.frame), history, tallies: vec![Tally::default(); first.cells.len()] }
    }

    /// `lines` gives each known line's area and the strength of its print. Weaker edges there are background.
    pub fn compare(&mut self, at: Time, now: &Edges, before: &Edges, lines: impl Iterator<Item = (Rect, u8)>) {
        let mut bars: Vec<u8> = self.history.iter().map(History::bar).collect();
        for (area, bar) in lines {
            now.cells_in(area)
                .filter(|&cell| !self.history[cell].is_calm())
                .for_each(|cell| bars[cell] = bars[cell].max(bar));
        }
        for (cell, (tally, history)) in self.tallies.iter_mut().zip(&mut self.history).enumerate() {
            *tally = Tally::of(&now.cells[cell], &before.cells[cell], &self.when_read.cells[cell], bars[cell]);
            let stirred = tally.stirred > 2;
            history.unrest = history.unrest * 0.8 + f32::from(stirred);
            history.stirred_at = if stirred { at } else { history.stirred_at };
            // A cell that has come to rest is trusted again, a little at a time.
            history.wariness = history.wariness.saturating_sub(u8::from(history.unrest < 0.1));
        }
    }

    /// Where strokes have appeared and stand still.
    pub fn fresh(&self) -> Vec<Rect> {
        let marked = |(tally, history): (&Tally, &History)| {
            tally.fresh() >= if history.is_calm() { 2 } else { crate::speech::tune("CELL", 8.0) as u8 }
                && tally.fresh() >= tally.unsteady / 2
        };
        let is_print = |cells: &[usize]| {
            let total =
                |count: fn(&Tally) -> u8| cells.iter().map(|&cell| u32::from(count(&self.tallies[cell]))).sum::<u32>();
            let (rising, falling) = (total(|tally| tally.rising), total(|tally| tally.falling));
            let stroked = |cell: &&usize| self.tallies[**cell].rising.min(self.tallies[**cell].falling) >= 6;
            if cells.iter().all(|&cell| self.history[cell].is_calm()) {
                rising + falling >= 4
            } else {
                rising.min(falling) >= 30 && cells.iter().filter(stroked).count() >= 2
            }
        };
        self.regions(self.tallies.iter().zip(&self.history).map(marked).collect(), is_print)
    }

    /// Where dense sharp edges are on the move: a ticker, scrolling text, or a sign in a pan.
    pub fn moving(&self) -> Vec<Rect> {
        self.regions(self.tallies.iter().map(|tally| tally.unsteady >= 16).collect(), |cells| cells.len() >= 4)
    }

    fn regions(&self, marks: Vec<bool>, counts: impl Fn(&[usize]) -> bool) -> Vec<Rect> {
        let groups = components(marks, self.when_read.grid, 2).into_iter().filter(|(_, cells)| counts(cells));
        groups.map(|(cells, _)| self.when_read.area_of(cells)).collect()
    }

    /// Where anything has stirred since a time.
    pub fn stirred_since(&self, since: Time) -> Vec<Rect> {
        self.regions(self.history.iter().map(|history| history.stirred_at > since).collect(), |_| true)
    }

    /// The earliest time from which a line that is steady since `steady_since` has stood in `area`.
    pub fn arrival(&self, area: Rect, steady_since: Time) -> Time {
        let latest = |of: fn(&History) -> Time, area: Rect| {
            self.when_read.cells_in(area).map(|cell| of(&self.history[cell])).max()
        };
        // Neighbouring lines share cells, so only the middle of this one tells what it replaced.
        let middle = Rect { y: area.centre().1, height: 1, ..area };
        let still_since = latest(|history| history.stirred_at, area).unwrap_or(steady_since);
        still_since.min(steady_since).max(latest(|history| history.vacated_at, middle).unwrap_or_default())
    }

    pub fn vacate(&mut self, area: Rect, at: Time) {
        let middle = Rect { y: area.centre().1, height: 1, ..area };
        self.when_read.cells_in(middle).for_each(|cell| self.history[cell].vacated_at = at);
    }

    /// Makes whatever stands in an area count as new.
    pub fn forget(&mut self, area: Rect) {
        let samples = self.when_read.samples_in(area);
        samples.for_each(|(_, index)| self.when_read.cells.as_flattened_mut()[index] = FLAT);
    }

    /// Notes that the regions have been read, and that `lines` is all the text there.
    pub fn mark_read(&mut self, regions: &[Rect], lines: &[Rect], now: &Edges, before: &Edges) {
        for cell in regions.iter().flat_map(|&region| now.cells_in(region)) {
            let history = &mut self.history[cell];
            if self.tallies[cell].fresh() >= 2 {
                history.wariness = (history.wariness + WARY_STEP).min(HIGHEST_BAR);
            }
        }
        lines.iter().flat_map(|&line| now.cells_in(line)).for_each(|cell| self.history[cell].wariness = 0);
        for cell in regions.iter().chain(lines).flat_map(|&area| now.cells_in(area)) {
            let steady = |index: usize| is_steady(now.cells[cell][index], before.cells[cell][index]);
            let read: Cell = std::array::from_fn(|index| if steady(index) { now.cells[cell][index] } else { FLAT });
            self.when_read.cells[cell] = read;
        }
    }
}
