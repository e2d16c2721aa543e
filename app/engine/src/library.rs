//! The library, and the rule for which caller may open which file.
//!
//! The owner opens files with their own rights and hands them over. Everyone else can name only a copied file,
//! a file inside an added folder, or a video that the owner has analysed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use evidence::{Code, Fault};
use rustix::fs::{Mode, OFlags};

use crate::catalog::content_id;
use crate::{Result, Settings};

fn copies(settings: &Settings) -> PathBuf {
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

/// The library's file of this name or path. A link that leads out of the library is not part of it.
pub fn find(settings: &Settings, name: &Path) -> Result<Option<(PathBuf, File)>> {
    // Read afresh, so that a folder which the owner takes out is closed at once.
    let folders = [vec![copies(settings)], Settings::load()?.library_folders].concat();
    let roots: Vec<PathBuf> =
        folders.iter().filter(|folder| folder.is_absolute()).filter_map(|folder| folder.canonicalize().ok()).collect();
    let inside = |path: &PathBuf| roots.iter().any(|root| path.starts_with(root));
    let Some(path) = roots.iter().filter_map(|root| root.join(name).canonicalize().ok()).find(inside) else {
        return Ok(None);
    };
    let file = open(&path)?;
    // A link could have been put in its place between the check and the opening.
    Ok(real_path(&file).ok().filter(inside).map(|path| (path, file)))
}

/// Copies a file in under its own name, or a numbered one if another file has that, and returns where it is.
pub fn copy_in(settings: &Settings, mut file: &File, name: &OsStr) -> Result<PathBuf> {
    const LONGEST_STEM: usize = 200;
    let folder = copies(settings);
    let mut copy = || {
        fs::create_dir_all(&folder)?;
        // Outside the library until it is whole, so that a copy cut short is never taken for the video.
        let mut staged = tempfile::Builder::new().prefix(".copying").tempfile_in(&settings.data)?;
        file.rewind()?;
        io::copy(&mut file, staged.as_file_mut())?;
        staged.as_file().sync_all()?;
        let name = Path::new(Path::new(name).file_name().unwrap_or(OsStr::new("video")));
        let (mut path, mut number) = (folder.join(name), 1);
        while let Err(taken) = staged.persist_noclobber(&path).map(drop) {
            if taken.error.kind() != ErrorKind::AlreadyExists {
                return Err(taken.error);
            }
            (staged, number) = (taken.file, number + 1);
            if content_id(&File::open(&path)?)? == content_id(staged.as_file())? {
                break;
            }
            let stem = name.file_stem().unwrap_or_default().to_string_lossy();
            let numbered = format!("{} ({number})", &stem[..stem.floor_char_boundary(LONGEST_STEM)]);
            path = folder.join(numbered).with_added_extension(name.extension().unwrap_or_default());
        }
        File::open(&folder)?.sync_all()?;
        Ok(path)
    };
    copy().map_err(Fault::unwritable(&folder))
}
