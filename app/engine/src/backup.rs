//! A backup is a zip of the settings, the library's copies, the pins, and each video's evidence. It holds no secret and no
//! fetched media.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use evidence::{Code, Fault};
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use store::{Class, Dump, PIN_EVIDENCE, Table};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::Result;
use crate::catalog::{Video, content_id};
use crate::engine::Engine;

const MANIFEST: &str = "video-evidence.json";
const EVIDENCE: &str = "evidence/";
const LARGEST_DUMP: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// Where the data folder was, since the library's videos are known by their paths.
    data: OsString,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Restored {
    pub files: usize,
    pub videos: usize,
    /// What differs from the backup's, and was left as it is.
    pub kept: Vec<String>,
    /// Videos whose evidence the quota had no room for.
    pub left_out: usize,
}

impl Engine {
    /// Each video's evidence is of one moment, and analyses go on meanwhile.
    pub fn back_up(&self, mut out: File) -> Result<()> {
        let (data, _steady) = (&self.settings.data, self.owners_files.lock());
        let unwritable = || Fault::unwritable(Path::new("The backup"));
        let mut files = Vec::new();
        for folder in ["library", "pins"].map(|name| data.join(name)).into_iter().filter(|folder| folder.exists()) {
            for entry in walkdir::WalkDir::new(&folder) {
                let entry = entry.map_err(|error| crate::library::unreadable(&folder, error.into()))?;
                files.extend(entry.file_type().is_file().then(|| entry.into_path()));
            }
        }
        let usages = self.store.usages()?;
        let bytes = files.iter().map(|file| disk::bytes_in(file)).chain(usages.iter().map(|usage| usage.bytes)).sum();
        let is_same_disk =
            rustix::fs::fstat(&out).ok().map(|out| out.st_dev) == rustix::fs::stat(data).ok().map(|data| data.st_dev);
        let _room = is_same_disk.then(|| self.store.disk.reserve(bytes)).transpose()?;
        // An engine that was killed may have begun it.
        let is_file = out.metadata().is_ok_and(|out| out.is_file());
        if is_file {
            out.set_len(0).and_then(|()| out.rewind()).map_err(unwritable())?;
        }
        let mut zip = ZipWriter::new_stream(BufWriter::with_capacity(1 << 18, &out));
        let mut add = |name: String, content: &mut dyn Read| {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
            zip.start_file(name, options)
                .map_err(io::Error::from)
                .and_then(|()| io::copy(content, &mut zip))
                .map_err(unwritable())
        };
        let manifest = serde_json::json!(Manifest { format: disk::format::FORMAT, data: data.into() }).to_string();
        add(MANIFEST.to_owned(), &mut manifest.as_bytes())?;
        if data.join("settings.toml").exists() {
            add("settings.toml".to_owned(), &mut self.settings.without_logins()?.as_bytes())?;
        }
        for path in &files {
            add(entry_name(path.strip_prefix(data).unwrap_or(path)), &mut crate::library::open(path)?)?;
        }
        for usage in usages {
            if let Some(dump) = self.store.dump(&usage.video)? {
                add(format!("{EVIDENCE}{}", dump.id), &mut dump.to_bytes()?.as_slice())?;
            }
        }
        zip.finish()
            .map_err(io::Error::from)
            .and_then(|mut buffer| buffer.flush())
            .and_then(|()| if is_file { out.sync_all() } else { Ok(()) })
            .map_err(unwritable())
    }

    pub fn restore_stream(&self, stream: File, bytes: u64, overwrites: bool) -> Result<Restored> {
        let staged = self.stage(stream, bytes)?;
        self.restore(crate::library::open(staged.file.path())?, overwrites)
    }

    /// All of the owner's files are unpacked and checked before any is put in place.
    pub fn restore(&self, backup: File, overwrites: bool) -> Result<Restored> {
        let (data, _one_at_a_time) = (&self.settings.data, self.owners_files.lock());
        let mut zip = ZipArchive::new(backup).map_err(unusable)?;
        let manifest: serde_json::Value =
            serde_json::from_reader(zip.by_name(MANIFEST).map_err(unusable)?.take(1 << 16)).map_err(unusable)?;
        disk::format::accept(u32::deserialize(&manifest["format"]).map_err(unusable)?, "The backup")?;
        let old_data = PathBuf::from(Manifest::deserialize(manifest).map_err(unusable)?.data);
        let (mut files, mut dumps, mut bytes) = (Vec::new(), Vec::new(), 0u64);
        for index in 0..zip.len() {
            let entry = zip.by_index(index).map_err(unusable)?;
            match String::from_utf8_lossy(entry.name_raw()).as_ref() {
                MANIFEST => {}
                name if name.starts_with(EVIDENCE) => dumps.push(index),
                name => {
                    files.push((index, path_of(name).ok_or_else(|| unusable(format!("it holds {name:.80?}")))?));
                    bytes = bytes.saturating_add(entry.size());
                }
            }
        }
        let (room, staged, mut restored) = (self.store.disk.reserve(bytes)?, disk::scratch(data)?, Restored::default());
        for (index, path) in &files {
            let (entry, place) = (zip.by_index(*index).map_err(unusable)?, staged.path().join(path));
            let mut file = fs::create_dir_all(place.parent().unwrap_or(&place))
                .and_then(|()| File::create(&place))
                .map_err(Fault::unwritable(&place))?;
            // One byte more, so that the checksum at its end is reached.
            let most = entry.size().saturating_add(1);
            io::copy(&mut entry.take(most), &mut file).and_then(|_| file.sync_all()).map_err(unusable)?;
        }
        drop(room);
        let mut pins = Vec::new();
        for (_, path) in &files {
            let (from, to) = (staged.path().join(path), data.join(path));
            if path.starts_with("pins") {
                pins.extend(path.parent().filter(|_| path.ends_with(PIN_EVIDENCE)));
            } else if to.exists() && !overwrites {
                let content = |path: &Path| File::open(path).and_then(|file| content_id(&file)).ok();
                restored.kept.extend((content(&from) != content(&to)).then(|| path.to_string_lossy().into_owned()));
            } else {
                restored.files += put_in_place(&from, &to).map(|()| 1)?;
            }
        }
        for pin in pins.into_iter().filter(|pin| !data.join(pin).exists()) {
            let file = staged.path().join(pin).join(PIN_EVIDENCE);
            let dump = moved(Dump::from_bytes(&fs::read(&file).map_err(unusable)?)?, &old_data, data)?.0;
            disk::replace(&file, &dump.to_bytes()?)?;
            put_in_place(&staged.path().join(pin), &data.join(pin))?;
            restored.videos += self.store.import(&dump, Class::Pinned).map(|()| 1)?;
        }
        for index in dumps {
            let mut bytes = Vec::new();
            zip.by_index(index).map_err(unusable)?.take(LARGEST_DUMP).read_to_end(&mut bytes).map_err(unusable)?;
            let (dump, video) = moved(Dump::from_bytes(&bytes)?, &old_data, data)?;
            let is_new = self.store.get::<Video>(Table::Videos, &dump.id.0)?.is_none();
            match self.store.import(&dump, if self.is_pinned(&dump.id) { Class::Pinned } else { self.class_of(&video) })
            {
                Err(fault) if fault.code == Code::QuotaExceeded => restored.left_out += 1,
                imported => restored.videos += imported.map(|()| usize::from(is_new))?,
            }
        }
        Ok(restored)
    }
}

fn put_in_place(from: &Path, to: &Path) -> Result<()> {
    let folder = to.parent().unwrap_or(to);
    fs::create_dir_all(folder)
        .and_then(|()| fs::rename(from, to))
        .and_then(|()| disk::sync_folder(folder))
        .map_err(Fault::unwritable(to))
}

/// With its paths in the new data folder.
fn moved(mut dump: Dump, from: &Path, to: &Path) -> Result<(Dump, Video)> {
    let video = serde_json::from_slice::<Video>(&dump.video).map_err(unusable)?.moved(from, to);
    if video.id != dump.id || !is_id(OsStr::new(&dump.id.0)) {
        return Err(unusable("it holds a video with a wrong id"));
    }
    dump.video = serde_json::to_vec(&video).map_err(unusable)?.into();
    Ok((dump, video))
}

/// A zip's names are text, and a file's need not be.
fn entry_name(path: &Path) -> String {
    match path.to_str().filter(|name| !name.contains(['%', '\\'])) {
        Some(name) => name.to_owned(),
        None => percent_encode(path.as_os_str().as_bytes(), const { &CONTROLS.add(b'%').add(b'\\') }).to_string(),
    }
}

/// Only the places that a backup is made of.
fn path_of(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(OsString::from_vec(percent_decode_str(name).collect()));
    let parts: Option<Vec<&OsStr>> =
        path.components().map(|part| if let Component::Normal(name) = part { Some(name) } else { None }).collect();
    match parts?.as_slice() {
        [file] if *file == "settings.toml" => Some(path),
        [folder, _, ..] if *folder == "library" => Some(path),
        [folder, id, _] if *folder == "pins" && is_id(id) => Some(path),
        _ => None,
    }
}

fn is_id(name: &OsStr) -> bool {
    name.len() == 32 && name.as_bytes().iter().all(u8::is_ascii_hexdigit)
}

fn unusable(why: impl ToString) -> Fault {
    Code::InvalidArgument.because(format!("That is not a whole backup of Video Evidence: {}.", why.to_string()))
}
