//! Screen text: a cheap test of where sharp, steady edges have changed, and the models that then read them.

mod anchors;
mod detector;
mod edges;
mod finder;
mod ocr;
mod recall;
mod recogniser;
mod regions;
mod suspects;
mod tracker;
mod unread;

use evidence::signal::{Reading, Rgb};
use evidence::{Fault, Rect};

pub use ocr::{Ocr, TextModels};
pub use tracker::{Tracker, read_still};

/// The text models, wherever they run.
pub trait Reader {
    fn detect(&mut self, picture: Rgb) -> Result<Vec<Rect>, Fault>;
    /// Each line is upright and [`LINE_HEIGHT`] high.
    fn recognise(&mut self, lines: Vec<Rgb>) -> Result<Vec<Reading>, Fault>;
}

pub const LINE_HEIGHT: u32 = 48;
/// Under this confidence, print is looked for again at twice the scale.
const DOUBTFUL: f32 = 0.85;
