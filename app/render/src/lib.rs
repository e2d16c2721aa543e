//! Pictures for people and assistants to look at.

pub mod charts;
pub mod code;
mod plot;
pub mod sheet;
mod text;

use evidence::{Code, Fault};

fn undrawn(error: impl std::fmt::Display) -> Fault {
    Code::ProcessingFailed.because(format!("The picture could not be drawn: {error}."))
}
