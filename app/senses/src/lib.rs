//! Hearing and seeing: speech, screen text and picture change.
//!
//! [`speech::Listener`] and [`screen::Ocr`] run the models. [`screen::Tracker`] and [`motion::Motion`] need none,
//! and run beside the decoder.

pub mod motion;
mod runtime;
pub mod screen;
pub mod sound;
pub mod speech;

use evidence::{Code, Fault};

pub use runtime::Runtime;

#[derive(Debug, thiserror::Error)]
pub enum SenseError {
    #[error("A model could not be loaded: {0}.")]
    Load(String),
    #[error("A model could not be loaded: {0}.")]
    File(#[from] std::io::Error),
    #[error("{0:?} could not be written: {1}.")]
    Unwritten(std::path::PathBuf, std::io::Error),
    #[error("A model failed: {0}.")]
    Ort(#[from] ort::Error),
}

impl SenseError {
    fn load(why: impl ToString) -> Self {
        Self::Load(why.to_string())
    }
}

impl From<SenseError> for Fault {
    fn from(error: SenseError) -> Self {
        match error {
            SenseError::Load(_) | SenseError::File(_) => Code::ModelUnavailable.because(error.to_string()),
            SenseError::Unwritten(..) => Code::StorageError.because(error.to_string()),
            SenseError::Ort(_) => Code::ProcessingFailed.because(error.to_string()),
        }
    }
}

type Result<T> = std::result::Result<T, SenseError>;

/// The place and size of the largest value.
fn peak(values: &[f32]) -> (usize, f32) {
    // Two passes that vectorise are quicker than one that does not.
    let (blocks, rest) = values.as_chunks::<16>();
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let lanes =
        blocks.iter().fold([f32::MIN; 16], |lanes, block| std::array::from_fn(|lane| larger(lanes[lane], block[lane])));
    let largest = lanes.iter().chain(rest).copied().fold(f32::MIN, larger);
    (values.iter().position(|&value| value == largest).unwrap_or(0), largest)
}
