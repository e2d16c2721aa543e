//! The cheap test: a map of a picture's edges, in cells laid out so that comparing them vectorises.
//!
//! Each sample is half the difference between two pixels on a diagonal, which sees upright and level strokes
//! alike. Even rows of a cell are taken from brightness and odd rows from colour, so text of any colour shows.

use evidence::signal::{Plane, Planes};
use evidence::{Rect, Size};
use multiversion::multiversion;

pub const SIDE: usize = 16;
pub type Cell = [u8; SIDE * SIDE];
/// A sample where there is no edge.
pub const FLAT: u8 = 128;
/// A sample that changes by less from one look to the next is only noise.
const STIR: u8 = 4;
const JOLT: u8 = 10;
const SHARP: u8 = 12;

/// `abs_diff` goes through 32 bits, and so vectorises at a quarter of the width.
fn gap(a: u8, b: u8) -> u8 {
    a.max(b) - a.min(b)
}

pub fn strength(sample: u8) -> u8 {
    gap(sample, FLAT)
}

/// Text keeps its edges exactly, even as the picture behind it changes their strength a little.
pub fn is_steady(now: u8, before: u8) -> bool {
    gap(now, before) <= strength(now) / 4
}

pub fn is_new(now: u8, when_read: u8) -> bool {
    gap(now, when_read) > strength(now) / 2
}

#[derive(Clone, Default)]
pub struct Edges {
    pub frame: Size,
    pub grid: Size,
    pub cells: Vec<Cell>,
}

/// Counts of one cell's samples. The first three count only those at least as strong as the cell's bar.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    /// Steady and new, by direction: a stroke has both, and the outline of an object only one.
    pub rising: u16,
    pub falling: u16,
    pub unsteady: u16,
    pub stirred: u16,
    pub jolted: u16,
    pub sharp: u16,
}

#[multiversion(targets("x86_64+avx2"))]
pub fn tally(now: &Cell, before: &Cell, when_read: &Cell, bar: u8) -> Tally {
    const LANES: usize = 32;
    let mut counts = [[0u8; LANES]; 6];
    for first in (0..now.len()).step_by(LANES) {
        for lane in 0..LANES {
            let (sample, before, when_read) = (now[first + lane], before[first + lane], when_read[first + lane]);
            let (strong, steady) = (strength(sample) >= bar, is_steady(sample, before));
            let fresh = strong & steady & is_new(sample, when_read);
            counts[0][lane] += u8::from(fresh & (sample > FLAT));
            counts[1][lane] += u8::from(fresh & (sample < FLAT));
            counts[2][lane] += u8::from(strong & !steady);
            counts[3][lane] += u8::from(gap(sample, before) >= STIR);
            counts[4][lane] += u8::from(gap(sample, before) >= JOLT);
            counts[5][lane] += u8::from(strength(sample) >= SHARP);
        }
    }
    // Eight lanes at once. A lane counts to eight, so none overflows into the next.
    let total = |row: usize| {
        const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
        let bytes = counts[row].as_chunks().0.iter().map(|&eight| u64::from_ne_bytes(eight)).sum::<u64>();
        (((bytes & EVEN) + (bytes >> 8 & EVEN)).wrapping_mul(0x0001_0001_0001_0001) >> 48) as u16
    };
    Tally {
        rising: total(0),
        falling: total(1),
        unsteady: total(2),
        stirred: total(3),
        jolted: total(4),
        sharp: total(5),
    }
}

impl Tally {
    pub fn fresh(self) -> u16 {
        self.rising + self.falling
    }
}

/// Print is sharp strokes on a plain ground. Foliage has the strokes without the ground, and objects the reverse.
pub struct Texture {
    /// How often a strong rise is followed by a strong fall along a row, or the reverse.
    turns: usize,
    plain: usize,
}

impl Texture {
    pub fn is_print(&self) -> bool {
        self.turns >= 6 && self.plain >= 24
    }

    pub fn is_fine_print(&self) -> bool {
        self.turns >= 10 && self.plain >= 32
    }
}

impl Edges {
    pub fn flat(frame: Size) -> Self {
        let grid = Size::new(frame.width.div_ceil(SIDE as u32), frame.height.div_ceil(SIDE as u32));
        Self { frame, grid, cells: vec![[FLAT; SIDE * SIDE]; grid.area() as usize] }
    }

    /// Measures a picture of this map's size.
    pub fn measure(&mut self, [brightness, blue, red]: &Planes) {
        let columns = self.grid.width as usize;
        let mut rows = [vec![FLAT; columns * SIDE], vec![FLAT; columns * SIDE]];
        let mut halves = [vec![FLAT; columns * SIDE / 2], vec![FLAT; columns * SIDE / 2]];
        for y in (0..(self.frame.height as usize).saturating_sub(2)).step_by(2) {
            diagonal(brightness, y, 2, &mut rows[0]);
            diagonal(blue, y / 2, 1, &mut halves[0]);
            diagonal(red, y / 2, 1, &mut halves[1]);
            for ((pair, &blue), &red) in rows[1].as_chunks_mut().0.iter_mut().zip(&halves[0]).zip(&halves[1]) {
                *pair = [blue, red];
            }
            for (row, samples) in rows.iter().enumerate() {
                for (cell, samples) in self.cells[y / SIDE * columns..].iter_mut().zip(samples.as_chunks::<SIDE>().0) {
                    cell[(y % SIDE + row) * SIDE..][..SIDE].copy_from_slice(samples);
                }
            }
        }
    }

    /// A sample by its place in all the cells, end to end.
    pub fn sample(&self, index: usize) -> u8 {
        self.cells.as_flattened()[index]
    }

    /// Each sample in an area: how far across the area it is, and its index.
    pub fn samples_in(&self, area: Rect) -> impl Iterator<Item = (u32, usize)> + use<> {
        let columns = self.grid.width as usize;
        let index =
            move |x: usize, y: usize| (y / SIDE * columns + x / SIDE) * SIDE * SIDE + y % SIDE * SIDE + x % SIDE;
        (area.y..area.bottom())
            .flat_map(move |y| (area.x..area.right()).map(move |x| (x - area.x, index(x as usize, y as usize))))
    }

    pub fn cells_in(&self, area: Rect) -> impl Iterator<Item = usize> + use<> {
        let (side, columns) = (SIDE as u32, self.grid.width);
        let row = move |y: u32| (area.x / side..area.right().div_ceil(side)).map(move |x| (y * columns + x) as usize);
        (area.y / side..area.bottom().div_ceil(side)).flat_map(row)
    }

    /// The pixels under a rectangle of cells.
    pub fn area_of(&self, cells: Rect) -> Rect {
        let side = SIDE as u32;
        Rect::from_edges(cells.x * side, cells.y * side, cells.right() * side, cells.bottom() * side)
            .intersection(self.frame.rect())
    }

    pub fn texture(&self, cell: usize) -> Texture {
        let (mut turns, mut plain) = (0, 0);
        for row in self.cells[cell].as_chunks::<SIDE>().0.iter().step_by(2) {
            let mut strong = row.iter().filter(|&&sample| strength(sample) >= 24).map(|&sample| sample > FLAT);
            let mut rising = strong.next();
            turns += strong.filter(|&now| rising.replace(now) != Some(now)).count();
            plain += row.iter().filter(|&&sample| strength(sample) <= 2).count();
        }
        Texture { turns, plain }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn diagonal(plane: &Plane, y: usize, step: usize, samples: &mut [u8]) {
    let below = plane.row((y + step).min(plane.size.height as usize - 1)).get(step..).unwrap_or_default();
    for ((sample, &here), &there) in samples.iter_mut().zip(plane.row(y)).zip(below) {
        *sample = (u16::from(there) + u16::from(!here)).div_ceil(2) as u8;
    }
}
