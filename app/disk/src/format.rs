//! One number for the layout of all that is stored.

use std::io::ErrorKind;
use std::path::Path;

use evidence::Code;

use crate::Result;

/// Raise it, with a tested migration, when an older release could no longer read what this one writes.
pub const FORMAT: u32 = 1;
const FILE: &str = "format";

/// `what` names the thing that has this format.
pub fn accept(format: u32, what: &str) -> Result<()> {
    let newer = || {
        Code::NewerFormat.because(format!(
            "{what} is in format {format}, from a newer version, and this one reads up to {FORMAT}; update it. Nothing was changed."
        ))
    };
    (format <= FORMAT).ok_or_else(newer)
}

/// A folder without the mark is new, or from before there was one.
pub fn check(data: &Path) -> Result<()> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Code::StorageError.because(format!("{:?} cannot be read: {why}.", data.join(FILE)))
    };
    match std::fs::read_to_string(data.join(FILE)) {
        Ok(text) => accept(text.trim().parse().map_err(|error| unreadable(&error))?, "The data folder"),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        Err(error) => Err(unreadable(&error)),
    }
}

pub fn mark(data: &Path) -> Result<()> {
    if data.join(FILE).exists() { Ok(()) } else { crate::replace(&data.join(FILE), format!("{FORMAT}\n").as_bytes()) }
}
