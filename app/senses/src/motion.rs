//! Measures how the picture changes from frame to frame, for `evidence::shots` to find the shots in.

use std::collections::VecDeque;

use evidence::shots::{Change, FLASH, Look, mean_difference};
use evidence::signal::{Plane, Planes};
use evidence::{Size, Time};

/// Coarse enough that small movements hardly count.
const GRID: Size = Size::new(Look::GRID.width * 2, Look::GRID.height * 2);

struct Impression {
    at: Time,
    /// Brightness and the two colour differences, each on [`GRID`].
    planes: [Vec<u8>; 3],
}

impl Impression {
    fn distance(&self, other: &Self) -> f32 {
        let [brightness, blue, red] = [0, 1, 2].map(|plane| mean_difference(&self.planes[plane], &other.planes[plane]));
        brightness + (blue + red) / 2.0
    }

    fn spread(&self, other: &Self) -> f32 {
        const BLACK: u8 = 20;
        const NOTICEABLE: u8 = 4;
        let lit = || (0..self.planes[0].len()).filter(|&cell| self.planes[0][cell].max(other.planes[0][cell]) > BLACK);
        let changed = |&cell: &usize| {
            (0..3).any(|plane| self.planes[plane][cell].abs_diff(other.planes[plane][cell]) >= NOTICEABLE)
        };
        // Bars take up to two thirds of a frame. More black than that is the picture itself.
        lit().filter(changed).count() as f32 / lit().count().max(self.planes[0].len() / 3) as f32
    }
}

/// Holds the frames of the last [`FLASH`], so it must be shown that much before its measures count.
#[derive(Default)]
pub struct Motion {
    recent: VecDeque<Impression>,
}

impl Motion {
    /// The size of the thumbnails that it takes.
    pub const THUMBNAIL: Size = Size::new(GRID.width * 4, GRID.height * 4);

    pub fn see(&mut self, at: Time, thumbnail: &Planes) -> Option<Change> {
        let now = Impression { at, planes: thumbnail.each_ref().map(|plane| shrink(plane, GRID)) };
        while self.recent.len() > 1 && at - self.recent[0].at > FLASH {
            self.recent.pop_front();
        }
        let change = self.recent.back().map(|last| {
            let earlier = self.recent.iter().rev().skip(1).map(|earlier| (now.distance(earlier), at - earlier.at));
            Change {
                at,
                step: now.distance(last),
                spread: now.spread(last),
                recalls: earlier.min_by(|a, b| a.0.total_cmp(&b.0)),
            }
        });
        self.recent.push_back(now);
        change
    }

    /// The last frame's signature, as [`Look`] holds it.
    pub fn signature(&self) -> Option<Vec<u8>> {
        self.recent.back().map(|last| shrink(&Plane { size: GRID, bytes: last.planes[0].clone() }, Look::GRID))
    }
}

/// Means over blocks. `to` divides the plane's size.
fn shrink(plane: &Plane, to: Size) -> Vec<u8> {
    let block = (plane.size.width / to.width) as usize;
    let mut sums = vec![0u32; to.area() as usize];
    for y in 0..plane.size.height as usize {
        for (sum, pixels) in sums[y / block * to.width as usize..].iter_mut().zip(plane.row(y).chunks_exact(block)) {
            *sum += pixels.iter().map(|&level| u32::from(level)).sum::<u32>();
        }
    }
    sums.into_iter().map(|sum| (sum / (block * block) as u32) as u8).collect()
}
