//! Nothing gets its name until it is whole and durable, and what a kill leaves half made is swept at the next start.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use evidence::Fault;
use tempfile::TempDir;
use walkdir::os::unix::MetadataExt;

use crate::Result;

const SCRATCH: &str = "scratch";

/// For its owner's eyes alone.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(path);
        let mut staged = tempfile::NamedTempFile::new_in(folder)?;
        // So that a sweep by another process leaves it alone.
        staged.as_file().lock()?;
        staged.write_all(bytes)?;
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        sync_folder(folder)
    };
    write().map_err(Fault::unwritable(path))
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// A private folder, from which a file can be renamed to anywhere in the data folder. Only the engine makes these.
pub fn scratch(data: &Path) -> Result<TempDir> {
    let (parent, private) = (data.join(SCRATCH), Permissions::from_mode(0o700));
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&parent);
    made.and_then(|()| tempfile::Builder::new().permissions(private).tempdir_in(&parent))
        .map_err(Fault::unwritable(&parent))
}

/// For an engine that is starting. The library is not looked into: every name there is the owner's.
pub fn sweep(data: &Path) {
    let _ = fs::remove_dir_all(data.join(SCRATCH));
    let entries = walkdir::WalkDir::new(data).max_depth(3).into_iter();
    let ours = entries.filter_entry(|entry| {
        entry.depth() != 1
            || is_unfinished(entry)
            || ["secrets", "pins", "fetched", "search", "yt-dlp"].iter().any(|name| entry.file_name() == *name)
    });
    for entry in ours.flatten().filter(|entry| entry.depth() > 0 && is_unfinished(entry)) {
        if entry.file_type().is_file() && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// By the way that tempfile names its files.
fn is_unfinished(entry: &walkdir::DirEntry) -> bool {
    let random = entry.file_name().to_str().and_then(|name| name.strip_prefix(".tmp"));
    random.is_some_and(|random| random.len() == 6 && random.bytes().all(|c| c.is_ascii_alphanumeric()))
}

/// What a file or a folder really takes of the disk.
pub fn bytes_in(path: &Path) -> u64 {
    let entries = walkdir::WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.blocks() * 512).sum()
}
