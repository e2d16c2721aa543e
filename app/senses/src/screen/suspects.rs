//! Decides which parts of the picture are worth reading, from the edges of two looks and what is known of each cell.
//!
//! There are two ways to become a suspect. Where the picture is at rest, as on a slide, any mark that has just
//! appeared is one, however faint or small. Where it moves, only a row of strong strokes that stand still is.

use evidence::{Rect, Time};

use super::edges::{self, Cell, Edges, FLAT, Tally, is_steady};
use super::regions::components;

/// How strong an edge must be to count: where the picture is at rest, and where it moves.
const RESTING_BAR: u8 = 8;
const MOVING_BAR: u8 = 22;
/// Each reading that finds no text raises a cell's bar by a step, up to a point where subtitles still pass.
const WARY_STEP: u8 = 6;
const HIGHEST_BAR: u8 = 40;
/// A cell is at rest if none within this many cells of it has been stirring for long.
const SURROUNDINGS: (u32, u32) = (3, 2);

#[derive(Clone, Copy)]
struct History {
    /// Which of the last looks the cell stirred in, the latest in the lowest bit.
    stirs: u8,
    /// The same for changes too large to be drift.
    jolts: u8,
    jolts_since_read: u8,
    wariness: u8,
    stirred_at: Time,
    /// When a line that stood here ended.
    vacated_at: Time,
}

impl History {
    /// A cut, a new line or a typed letter stirs a cell for a look or two, and a blinking cursor now and then.
    fn is_restless(&self) -> bool {
        self.stirs & 0b111 == 0b111 || self.stirs.count_ones() > 4
    }
}

pub struct Suspects {
    pub when_read: Edges,
    history: Vec<History>,
    tallies: Vec<Tally>,
    resting: Vec<bool>,
}

impl Suspects {
    pub fn new(first: &Edges, at: Time) -> Self {
        let cells = first.cells.len();
        Self {
            when_read: Edges::flat(first.frame),
            history: vec![
                History {
                    stirs: 0,
                    jolts: 0,
                    jolts_since_read: 0,
                    wariness: 0,
                    stirred_at: at,
                    vacated_at: at
                };
                cells
            ],
            tallies: first.cells.iter().map(|cell| edges::tally(cell, cell, cell, HIGHEST_BAR)).collect(),
            resting: vec![true; cells],
        }
    }

    /// `lines` gives each known line's area and the strength of its print. Weaker edges there are background.
    pub fn compare(&mut self, at: Time, now: &Edges, before: &Edges, lines: impl Iterator<Item = (Rect, u8)>) {
        self.resting.fill(true);
        for cell in (0..self.history.len()).filter(|&cell| self.history[cell].is_restless()) {
            let place = Rect { x: cell as u32 % now.grid.width, y: cell as u32 / now.grid.width, width: 1, height: 1 };
            let near = place.grown(SURROUNDINGS.0, SURROUNDINGS.1, now.grid);
            for row in near.y..near.bottom() {
                self.resting[(row * now.grid.width + near.x) as usize..][..near.width as usize].fill(false);
            }
        }
        let bar = |(history, &resting): (&History, &bool)| {
            (if resting { RESTING_BAR } else { MOVING_BAR } + history.wariness).min(HIGHEST_BAR)
        };
        let mut bars: Vec<u8> = self.history.iter().zip(&self.resting).map(bar).collect();
        for (area, bar) in lines {
            now.cells_in(area).filter(|&cell| !self.resting[cell]).for_each(|cell| bars[cell] = bars[cell].max(bar));
        }
        for (cell, (tally, history)) in self.tallies.iter_mut().zip(&mut self.history).enumerate() {
            *tally = edges::tally(&now.cells[cell], &before.cells[cell], &self.when_read.cells[cell], bars[cell]);
            let stirred = tally.stirred > 2;
            history.stirs = history.stirs << 1 | u8::from(stirred);
            history.jolts = history.jolts << 1 | u8::from(tally.jolted > 2);
            history.jolts_since_read = history.jolts_since_read.saturating_add(history.jolts & 1);
            history.stirred_at = if stirred { at } else { history.stirred_at };
            // A cell that has come to rest is trusted again, a little at a time.
            history.wariness = history.wariness.saturating_sub(u8::from(history.stirs == 0));
        }
    }

    /// The share of the last picture that is sharp edges.
    pub fn detail(&self) -> f32 {
        self.tallies.iter().map(|tally| u32::from(tally.sharp)).sum::<u32>() as f32 / self.when_read.frame.area() as f32
    }

    /// Where strokes have appeared and stand still.
    pub fn fresh(&self) -> Vec<Rect> {
        let total = |cells: &[usize], count: fn(&Tally) -> u16| {
            cells.iter().map(|&cell| u32::from(count(&self.tallies[cell]))).sum::<u32>()
        };
        let settled = |cell: usize| {
            let History { stirs, jolts_since_read, .. } = self.history[cell];
            self.resting[cell] && stirs & 1 == 0 && jolts_since_read > 0 && self.tallies[cell].fresh() >= 2
        };
        let strokes = |cells: &[usize]| total(cells, |tally| tally.rising.min(tally.falling));
        let standing = |cell: usize| self.tallies[cell].fresh() >= self.tallies[cell].unsteady.max(8);
        // About one character of a subtitle.
        let need = (self.when_read.frame.width.min(self.when_read.frame.height) / 24).clamp(12, 30);
        let is_mark = |cells: &[usize]| {
            // A moving picture that has merely paused must show more than a page does.
            let paused = cells.iter().all(|&cell| self.history[cell].jolts_since_read > 2);
            strokes(cells) >= if paused { need / 2 } else { 3 }
                && strokes(cells) * 8 >= total(cells, |tally| tally.fresh())
        };
        let mut regions = self.regions(settled, is_mark);
        regions.extend(self.regions(standing, |cells| strokes(cells) >= need));
        regions
    }

    /// Where dense sharp edges are on the move: a ticker, scrolling text, or a sign in a pan.
    pub fn moving(&self, now: &Edges) -> Vec<Rect> {
        self.regions(|cell| self.tallies[cell].unsteady >= 12 && now.texture(cell).is_print(), |cells| cells.len() >= 4)
    }

    /// Where anything has stirred since a time.
    pub fn stirred_since(&self, since: Time) -> Vec<Rect> {
        self.regions(|cell| self.history[cell].stirred_at > since, |_| true)
    }

    fn regions(&self, marked: impl Fn(usize) -> bool, counts: impl Fn(&[usize]) -> bool) -> Vec<Rect> {
        let marks = (0..self.tallies.len()).map(marked).collect();
        let groups = components(marks, self.when_read.grid, 2).into_iter().filter(|(_, cells)| counts(cells));
        groups.map(|(cells, _)| self.when_read.area_of(cells)).collect()
    }

    /// Whether the picture behind a line is at rest, and has not just been cut to another.
    pub fn is_resting(&self, area: Rect) -> bool {
        let cells = || self.when_read.cells_in(area);
        cells().all(|cell| self.resting[cell])
            && cells().filter(|&cell| self.history[cell].jolts & 0b1111 != 0).count() * 2 <= cells().count()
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
        // It counts as a jolt, or the faint remains of the line would never be suspects.
        self.when_read.cells_in(area).for_each(|cell| self.history[cell].jolts_since_read = 1);
        let samples = self.when_read.samples_in(area);
        samples.for_each(|(_, index)| self.when_read.cells.as_flattened_mut()[index] = FLAT);
    }

    /// Notes that a line was read just as it stands in `now`, steady or not.
    pub fn mark_known(&mut self, area: Rect, now: &Edges) {
        now.samples_in(area).for_each(|(_, index)| self.when_read.cells.as_flattened_mut()[index] = now.sample(index));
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
            self.history[cell].jolts_since_read = self.history[cell].jolts & 1;
        }
    }
}
