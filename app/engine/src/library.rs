//! The library, and the rule for which caller may open which file.
//!
//! The owner opens files with their own rights and hands them over. Everyone else can name only a copied file,
//! a file inside an added folder, or a video that the owner has analysed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use evidence::{Code, Fault};
use rustix::fs::{Mode, OFlags};

use crate::sidecars::{self, Sidecar};
use crate::{Result, Settings};

/// Listing looks at no more files and folders than this. Those beyond can still be opened by name.
const MOST_ENTRIES: usize = 100_000;
const MEDIA_EXTENSIONS: &[&str] = &[
    "3gp", "aac", "ac3", "aif", "aiff", "amr", "ape", "asf", "avi", "caf", "dv", "flac", "flv", "m2ts", "m4a", "m4b",
    "m4v", "mka", "mkv", "mov", "mp3", "mp4", "mpeg", "mpg", "mts", "mxf", "oga", "ogg", "ogv", "opus", "rm", "rmvb",
    "ts", "vob", "wav", "webm", "wma", "wmv",
];

pub fn copies(settings: &Settings) -> PathBuf {
    settings.data.join("library")
}

/// Opens an ordinary file, and does not hang on a named pipe.
pub fn open(path: &Path) -> Result<File> {
    let opened =
        rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty());
    let file = File::from(opened.map_err(|error| unreadable(path, error.into()))?);
    match file.metadata().map_err(|error| unreadable(path, error))? {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(Code::NotAFile.because(format!("{path:?} is a folder, not a video file."))),
        _ => Err(Code::NotAFile.because(format!("{path:?} is a pipe or a device; save the video to a file first."))),
    }
}

pub fn unreadable(path: &Path, error: io::Error) -> Fault {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => {
            Code::NotFound.because(format!("There is no file at {path:?}."))
        }
        ErrorKind::PermissionDenied => Code::PermissionDenied.because(format!("You are not allowed to read {path:?}.")),
        ErrorKind::InvalidInput | ErrorKind::InvalidFilename => {
            Code::InvalidArgument.because("That cannot be the path of a file.")
        }
        _ => Code::SourceUnavailable.because(format!("{path:?} could not be read: {error}.")),
    }
}

/// Where an open file really is, with every link resolved.
pub fn real_path(file: &File) -> io::Result<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))
}

pub fn roots(settings: &Settings) -> Result<Vec<PathBuf>> {
    // Read afresh, so that a folder which the owner takes out is closed at once.
    let folders = [vec![copies(settings)], Settings::load()?.library_folders].concat();
    Ok(folders.iter().filter(|folder| folder.is_absolute()).filter_map(|folder| folder.canonicalize().ok()).collect())
}

/// The library's file of this name or path, and its caption files. A link that leads out of the library is not part
/// of it.
pub fn find(settings: &Settings, name: &Path) -> Result<Option<(PathBuf, File, Vec<Sidecar>)>> {
    let roots = roots(settings)?;
    let inside = |path: &PathBuf| roots.iter().any(|root| path.starts_with(root));
    let Some(path) = roots.iter().filter_map(|root| root.join(name).canonicalize().ok()).find(inside) else {
        return Ok(None);
    };
    let file = open(&path)?;
    // A link could have been put in its place between the check and the opening.
    let Some(path) = real_path(&file).ok().filter(inside) else { return Ok(None) };
    let sidecars = sidecars::beside(&path, |file| real_path(file).is_ok_and(|path| inside(&path)));
    Ok(Some((path, file, sidecars)))
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|ours| extensions.iter().any(|known| ours.eq_ignore_ascii_case(known)))
}

/// By its name alone, since a folder may hold thousands of files.
pub fn is_media(path: &Path) -> bool {
    has_extension(path, MEDIA_EXTENSIONS)
}

/// The videos and recordings in the library, and whether its folders held too much to look through.
pub fn media_files(settings: &Settings) -> Result<(BTreeSet<PathBuf>, bool)> {
    let is_visible =
        |entry: &walkdir::DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let mut entries = roots(settings)?
        .into_iter()
        .flat_map(|root| walkdir::WalkDir::new(root).into_iter().filter_entry(is_visible))
        .flatten();
    let files = entries
        .by_ref()
        .take(MOST_ENTRIES)
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path);
    Ok((files.filter(|path| is_media(path)).collect(), entries.next().is_some()))
}

/// Whether the file is one that the library made, and not one in a folder that the owner added.
pub fn is_copy(settings: &Settings, path: &Path) -> Result<bool> {
    let Some(ours) = copies(settings).canonicalize().ok().filter(|ours| path.parent() == Some(ours)) else {
        return Ok(false);
    };
    let mut added = Settings::load()?.library_folders.into_iter().filter_map(|folder| folder.canonicalize().ok());
    let is_linked = copies(settings).is_symlink();
    Ok(!added.any(|added| added == ours || (is_linked && ours.starts_with(added))))
}

/// With the caption files that were copied in beside it.
pub fn remove_copy(path: &Path) -> Result<()> {
    for sidecar in sidecars::beside(path, |_| true) {
        let mut beside = path.as_os_str().to_owned();
        beside.push(sidecar.ending);
        let _ = fs::remove_file(beside);
    }
    fs::remove_file(path)
        .and_then(|()| disk::sync_folder(path.parent().unwrap_or(path)))
        .map_err(Fault::unwritable(path))
}
