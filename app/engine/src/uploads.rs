//! Copies files into the library. Each gets its name only when it is whole, and replaces nothing.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use evidence::{Code, Fault};
use tempfile::{NamedTempFile, TempDir};

use crate::catalog::content_id;
use crate::engine::Engine;
use crate::sidecars::Sidecar;
use crate::workers::{Input, probe};
use crate::{Result, library};

const LONGEST_NAME: usize = 255;
const LONGEST_STEM: usize = 200;

/// Outside the library, so that a copy cut short is never taken for the file.
pub struct Staged {
    pub file: NamedTempFile,
    _folder: TempDir,
}

impl Engine {
    /// A file that the owner has open. Returns the name that it has in the library.
    pub fn add_file(&self, name: &OsStr, file: File, sidecars: &[Sidecar]) -> Result<String> {
        let (file, unreadable) = (Arc::new(file), |error| library::unreadable(Path::new(name), error));
        let bytes = file.metadata().map_err(unreadable)?.len();
        self.store.disk.reserve(bytes).and_then(|_| probe(&Input::File(file.clone())))?;
        (&*file).rewind().map_err(unreadable)?;
        self.shelve_file(self.stage(&*file, bytes)?, name, sidecars)
    }

    /// The same for one that arrives as a stream.
    pub fn upload(&self, name: &str, stream: File, bytes: u64) -> Result<String> {
        let staged = self.stage(stream, bytes)?;
        probe(&Input::File(library::open(staged.file.path())?.into()))?;
        let name = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, " ");
        // A name that begins with a dot would be hidden from the list.
        self.shelve_file(
            staged,
            name.trim_start_matches(|c: char| c == '.' || c.is_whitespace()).trim_end().as_ref(),
            &[],
        )
    }

    /// Beside the library's copy of this name.
    pub fn add_captions(&self, video: &str, captions: &Sidecar) -> Result<()> {
        let _one_at_a_time = self.owners_files.lock();
        let path = Path::new(video)
            .file_name()
            .map(|name| library::copies(&self.settings).join(name))
            .filter(|path| path.is_file());
        let path = path.ok_or_else(|| Code::NotFound.because("The library has no uploaded video of that name."))?;
        self.place_captions(&path, captions)
    }

    /// It is refused before a byte is read if it cannot fit.
    pub fn stage(&self, content: impl Read, bytes: u64) -> Result<Staged> {
        let (_room, folder) = (self.store.disk.reserve(bytes)?, disk::scratch(&self.settings.data)?);
        let unwritable = || Fault::unwritable(Path::new("The copy"));
        let mut file = NamedTempFile::new_in(&folder).map_err(unwritable())?;
        if io::copy(&mut content.take(bytes), file.as_file_mut()).map_err(unwritable())? < bytes {
            return Err(Code::IncompleteFile.because("The file did not arrive whole, so nothing was added."));
        }
        file.as_file().sync_all().map_err(unwritable())?;
        Ok(Staged { file, _folder: folder })
    }

    /// Under its own name, or a numbered one if another file has that.
    pub fn shelve_file(&self, staged: Staged, name: &OsStr, sidecars: &[Sidecar]) -> Result<String> {
        let (folder, _one_at_a_time) = (library::copies(&self.settings), self.owners_files.lock());
        fs::create_dir_all(&folder)
            .and_then(|()| disk::sync_folder(&self.settings.data))
            .map_err(Fault::unwritable(&folder))?;
        let name = Path::new(Path::new(name).file_name().unwrap_or(OsStr::new("video")));
        let (stem, ending) = (
            name.file_stem().unwrap_or_default().to_string_lossy(),
            name.extension().filter(|ending| ending.len() < 20),
        );
        let path = place(staged, |number| match number {
            1 if name.as_os_str().len() <= LONGEST_NAME => folder.join(name),
            _ => folder
                .join(format!("{} ({number})", &stem[..stem.floor_char_boundary(LONGEST_STEM)]))
                .with_added_extension(ending.unwrap_or_default()),
        })?;
        // Oldest first, so that the newest is still the newest.
        sidecars.iter().rev().try_for_each(|sidecar| self.place_captions(&path, sidecar))?;
        Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    fn place_captions(&self, video: &Path, Sidecar { ending, bytes, .. }: &Sidecar) -> Result<()> {
        let Ok(bytes) = bytes else { return Ok(()) };
        // The video's whole name keeps `clip.mp4` and `clip.mkv` apart, where there is room for it.
        let base = if video.file_name().unwrap_or_default().len() > LONGEST_STEM {
            video.with_extension("")
        } else {
            video.into()
        };
        let path_for = |number: u32| {
            let mut beside =
                if number == 1 { base.clone() } else { base.with_added_extension(number.to_string()) }.into_os_string();
            beside.push(ending);
            beside.into()
        };
        place(self.stage(bytes.as_slice(), bytes.len() as u64)?, path_for).map(drop)
    }
}

/// At the first of the paths, numbered from 1, that is free or has the same content already.
fn place(Staged { mut file, _folder }: Staged, path_for: impl Fn(u32) -> PathBuf) -> Result<PathBuf> {
    let attempt = || {
        let mut number = 1;
        while let Err(taken) = file.persist_noclobber(path_for(number)).map(drop) {
            if taken.error.kind() != ErrorKind::AlreadyExists {
                return Err(taken.error);
            }
            file = taken.file;
            if content_id(&File::open(path_for(number))?)? == content_id(file.as_file())? {
                break;
            }
            number += 1;
        }
        disk::sync_folder(&path_for(number).with_file_name("")).map(|()| path_for(number))
    };
    attempt().map_err(Fault::unwritable(&path_for(1)))
}
