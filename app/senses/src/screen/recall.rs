//! Knows a line again after it has moved, so that text which scrolls is read once.
//!
//! Two lines count as one only if they agree at every pixel, so a single other digit or stop keeps them apart.

use std::collections::VecDeque;

use evidence::signal::{Reading, Rgb};
use evidence::{Fault, Rect, Size};

use super::DOUBTFUL;
use super::finder::Finder;

/// Several screens of dense text.
const MOST_PIXELS: usize = 6_000_000;
/// Under this range of brightness, print is told by its colour, which a patch lacks.
const LEAST_CONTRAST: f32 = 40.0;
/// As a share of that range. Compression and a part of a pixel's shift make half as much, and the tail of a comma more.
const MOST_DIFFERENCE: f32 = 0.17;
/// How many pixels the search for the shift goes by.
const PROBES: usize = 300;

type Shift = (f32, f32);

/// A line and what is around it: its brightness, a little blurred.
struct Patch {
    size: Size,
    /// Within the patch.
    line: Rect,
    levels: Vec<u8>,
}

#[derive(Default)]
pub struct Recall {
    known: VecDeque<(Patch, Reading)>,
    /// How many lines have gone through the recogniser.
    pub readings: u32,
}

impl Recall {
    /// Only the lines that it does not know go to the recogniser.
    pub fn read(&mut self, areas: Vec<Rect>, finder: &mut Finder) -> Result<Vec<(Rect, Reading)>, Fault> {
        let (mut found, mut new) = (Vec::new(), Vec::new());
        for area in areas {
            let patch = Patch::new(finder.picture, area);
            match self.known.iter().rev().find(|(known, _)| known.shows_the_same_as(&patch)) {
                Some((_, reading)) => found.push((area, reading.clone())),
                None => new.push((area, patch)),
            }
        }
        let crops = Vec::from_iter(new.iter().map(|&(area, _)| finder.crop(area)));
        let readings = if crops.is_empty() { Vec::new() } else { finder.reader.recognise(crops)? };
        for ((area, patch), reading) in new.into_iter().zip(readings) {
            self.readings += 1;
            // A better box may yet give a better reading.
            self.known.extend((reading.confidence >= DOUBTFUL).then(|| (patch, reading.clone())));
            found.push((area, reading));
        }
        while self.known.iter().map(|(patch, _)| patch.levels.len()).sum::<usize>() > MOST_PIXELS {
            self.known.pop_front();
        }
        Ok(found)
    }
}

impl Patch {
    fn new(picture: &Rgb, line: Rect) -> Self {
        let margin = reach(line) * 2 + 2;
        let whole = line.grown(margin, margin, picture.size);
        let (pixels, width) = (picture.bytes.as_chunks::<3>().0, whole.width as usize);
        let row = |y: u32| &pixels[(y * picture.size.width + whole.x) as usize..][..width];
        let brightness = |&[red, green, blue]: &[u8; 3]| blend(red, green, blue);
        let mut levels = Vec::with_capacity(whole.area() as usize);
        (whole.y..whole.bottom()).for_each(|y| levels.extend(row(y).iter().map(brightness)));
        for step in [1, width].into_iter().filter(|step| step * 2 < whole.area() as usize) {
            let threes = levels.iter().zip(&levels[step..]).zip(&levels[step * 2..]);
            let blurred = Vec::from_iter(threes.map(|((&before, &here), &after)| blend(before, here, after)));
            levels[step..][..blurred.len()].copy_from_slice(&blurred);
        }
        Self { size: whole.size(), line: Rect { x: line.x - whole.x, y: line.y - whole.y, ..line }, levels }
    }

    fn shows_the_same_as(&self, other: &Self) -> bool {
        let (ours, theirs, reach) = (self.line, other.line, reach(self.line));
        if ours.width.abs_diff(theirs.width) > reach * 2 || ours.height.abs_diff(theirs.height) > reach {
            return false;
        }
        let probes = Vec::from_iter((0..PROBES).map(|index| {
            (ours.x + ours.width * index as u32 / PROBES as u32, ours.y + index as u32 * 101 % ours.height)
        }));
        let levels = || probes.iter().map(|&(x, y)| self.level(x, y));
        let contrast = levels().fold(0.0, f32::max) - levels().fold(255.0, f32::min);
        if contrast < LEAST_CONTRAST {
            return false;
        }
        let best_around = |(x, y): Shift, steps: i32, step: f32| {
            let shifts = (-steps..=steps).flat_map(|down| (-steps..=steps).map(move |across| (across, down)));
            let shifts = shifts.map(|(across, down)| (x + across as f32 * step, y + down as f32 * step));
            let mut best = (contrast * PROBES as f32 * MOST_DIFFERENCE / 2.0, None);
            for shift in shifts {
                let mut differences = probes.iter().map(|&place| self.difference(other, place, shift));
                let total = differences.try_fold(0.0, |total, more| Some(total + more).filter(|&total| total < best.0));
                best = total.map_or(best, |total| (total, Some(shift)));
            }
            best.1
        };
        let ((x, y), (to_x, to_y)) = (ours.centre(), theirs.centre());
        let coarse = best_around((to_x as f32 - x as f32, to_y as f32 - y as f32), reach.min(6) as i32, 1.0);
        let Some(shift) = coarse.and_then(|shift| best_around(shift, 3, 0.25)) else { return false };
        // Over both boxes, since one line may be the other with a character more.
        let agrees = |one: &Self, other: &Self, shift: Shift| {
            let is_close = |place| one.difference(other, place, shift) <= contrast * MOST_DIFFERENCE;
            (one.line.y..one.line.bottom()).all(|y| (one.line.x..one.line.right()).map(|x| (x, y)).all(is_close))
        };
        agrees(self, other, shift) && agrees(other, self, (-shift.0, -shift.1))
    }

    fn level(&self, x: u32, y: u32) -> f32 {
        self.levels[(y * self.size.width + x) as usize].into()
    }

    /// What lies outside the other patch is as different as can be.
    fn difference(&self, other: &Self, (x, y): (u32, u32), shift: Shift) -> f32 {
        let (across, down) = (x as f32 + shift.0, y as f32 + shift.1);
        let (left, top) = (across as u32, down as u32);
        if across < 0.0 || down < 0.0 || left + 1 >= other.size.width || top + 1 >= other.size.height {
            return 255.0;
        }
        let between = |from: f32, to: f32, share: f32| from + (to - from) * share;
        let row = |y: u32| between(other.level(left, y), other.level(left + 1, y), across - left as f32);
        (self.level(x, y) - between(row(top), row(top + 1), down - top as f32)).abs()
    }
}

/// How far two of the detector's boxes around one line may differ.
fn reach(line: Rect) -> u32 {
    line.height.min(line.width).div_ceil(4)
}

fn blend(first: u8, middle: u8, last: u8) -> u8 {
    ((u16::from(first) + u16::from(middle) * 2 + u16::from(last)) / 4) as u8
}

#[cfg(test)]
mod tests {
    use image::{DynamicImage, GrayImage, imageops};

    use super::*;

    /// Drawn four times as large and shrunk, so that it can stand between pixels. `slack` widens the box on one side.
    fn patch(text: &str, height: u32, quarters: (i64, i64), slack: u32) -> Patch {
        let (line, mut page) =
            (render::code::picture(text, height * 4, 0), GrayImage::from_pixel(2400, 400, [255].into()));
        imageops::overlay(&mut page, &line, 120 + quarters.0, 120 + quarters.1);
        let bytes = DynamicImage::from(imageops::thumbnail(&page, 600, 100)).into_rgb8().into_raw();
        let (x, y) = (27 + quarters.0 as u32 / 4, 29 + quarters.1 as u32 / 4);
        let area = Rect { x: x - slack, y, width: line.width() / 4 + 6 + slack, height: height + 2 + slack };
        Patch::new(&Rgb { size: Size::new(600, 100), bytes }, area)
    }

    #[test]
    fn a_line_is_known_wherever_it_has_gone_and_never_taken_for_one_that_differs_in_a_character() {
        let others = [
            "total = f(8, x1);",
            "total = f(3. x1);",
            "total = f(3, xl);",
            "total = f(3, x1):",
            "total = f(3, x1);.",
            "total = f(3, x1)",
        ];
        for height in [14, 20, 36] {
            let known = patch("total = f(3, x1);", height, (0, 0), 0);
            for (quarters, slack) in [((0, 0), 0), ((0, 41), 2), ((0, 22), 1), ((9, 83), 3)] {
                assert!(
                    known.shows_the_same_as(&patch("total = f(3, x1);", height, quarters, slack)),
                    "{height} {quarters:?}"
                );
                for other in others {
                    assert!(
                        !known.shows_the_same_as(&patch(other, height, quarters, slack)),
                        "{other} {height} {quarters:?}"
                    );
                }
            }
        }
    }
}
