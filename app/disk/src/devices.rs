//! Reading what the kernel says of devices, in `/sys` and `/dev`.

use std::fs;
use std::path::{Path, PathBuf};

/// In order. A folder that is not there has none.
pub fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut entries = Vec::from_iter(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
    entries.sort();
    entries
}

/// Empty if the device has no such attribute.
pub fn attribute(device: &Path, name: &str) -> String {
    fs::read_to_string(device.join(name)).unwrap_or_default().trim().to_owned()
}
