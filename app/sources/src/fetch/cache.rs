//! The folder of fetched media. All of it can be fetched again, so what was used longest ago makes room.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Metadata};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use disk::Disk;
use evidence::{Code, Fault};
use parking_lot::Mutex;

use super::Stream;
use super::stream::{map_of, remove};
use crate::Result;

const MEDIA: &str = "media";
/// A range's two ends may each begin a block, and its map takes one.
const PER_WRITE: u64 = 3 * 4096;

type Slot = Arc<Mutex<Weak<Stream>>>;

pub struct Cache {
    pub folder: PathBuf,
    pub disk: Arc<Disk>,
    /// A slot is locked while its file is being opened or downloaded.
    slots: Mutex<HashMap<PathBuf, Slot>>,
    books: Mutex<Books>,
}

struct Books {
    quota: u64,
    /// No less than the files and the reservations take. None until the folder has been measured.
    at_most: Option<u64>,
    reserved: u64,
}

pub struct Reservation<'a> {
    cache: &'a Cache,
    bytes: u64,
    on_disk: Option<disk::Reservation>,
}

/// For a download whose size is not known.
pub struct Growing<'a> {
    cache: &'a Cache,
    parts: Vec<Reservation<'a>>,
}

impl Cache {
    pub fn new(disk: Arc<Disk>, quota: u64) -> Arc<Self> {
        let books = Mutex::new(Books { quota, at_most: None, reserved: 0 });
        let cache = Arc::new(Self { folder: disk.data.join("fetched"), disk, slots: Mutex::default(), books });
        let weak = Arc::downgrade(&cache);
        cache.disk.reclaim_with(move |lacking| {
            // Nothing is given up in vain.
            if let Some(cache) = weak.upgrade()
                && let Some(kept) = cache.bytes().checked_sub(lacking)
            {
                cache.doomed(kept, None).iter().for_each(|(path, _)| cache.remove_unused(path));
            }
        });
        cache
    }

    pub fn quota(&self) -> u64 {
        self.books.lock().quota
    }

    pub fn set_quota(&self, quota: u64) {
        self.books.lock().quota = quota;
    }

    pub fn bytes(&self) -> u64 {
        disk::bytes_in(&self.folder)
    }

    /// Runs `open` on the file with this key, while nobody else opens or removes it.
    pub fn with_file<T>(&self, key: &str, open: impl FnOnce(&Path, &mut Weak<Stream>) -> Result<T>) -> Result<T> {
        let path = self.folder.join(&blake3::hash(key.as_bytes()).to_hex()[..32]).with_extension(MEDIA);
        let slot = self.slots.lock().entry(path.clone()).or_default().clone();
        let mut slot = slot.lock();
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder).map_err(Fault::unwritable(&self.folder))?;
        open(&path, &mut slot)
    }

    /// For bytes that someone waits for, open streams give up what has been read, so a video may be larger than the quota.
    /// Reading ahead stops well before that.
    pub fn reserve(&self, bytes: u64, is_awaited: bool) -> Result<Reservation<'_>> {
        let (bytes, mut books) = (bytes.saturating_add(PER_WRITE), self.books.lock());
        let room = if is_awaited { books.quota } else { books.quota / 4 * 3 };
        let for_files = room.checked_sub(bytes.saturating_add(books.reserved));
        let fits = |books: &Books| books.at_most.is_some_and(|used| used.saturating_add(bytes) <= room);
        for step in 0..if is_awaited { 4 } else { 2 } {
            match (step, for_files) {
                _ if fits(&books) => break,
                (_, None) => break,
                (0, _) => {}
                (1, Some(most)) => self.doomed(most, None).iter().for_each(|(path, _)| self.remove_unused(path)),
                _ => self.open_streams().iter().for_each(|stream| stream.shed(step == 3)),
            }
            books.at_most = Some(self.bytes() + books.reserved);
        }
        if !fits(&books) {
            let quota = disk::size(books.quota);
            return Err(Code::QuotaExceeded
                .because(format!("That does not fit in the {quota} for fetched media; raise media_quota.")));
        }
        let on_disk = Some(self.disk.reserve(bytes)?);
        (books.at_most, books.reserved) = (books.at_most.map(|used| used + bytes), books.reserved + bytes);
        Ok(Reservation { cache: self, bytes, on_disk })
    }

    pub fn growing(&self) -> Growing<'_> {
        Growing { cache: self, parts: Vec::new() }
    }

    /// Removes what has expired or is over the quota, and says how many files and bytes that is.
    pub fn clean(&self, quota: u64, retention: Duration, is_dry_run: bool) -> (usize, u64) {
        let doomed = self.doomed(quota, Some(retention));
        doomed.iter().filter(|_| !is_dry_run).for_each(|(path, _)| self.remove_unused(path));
        (doomed.len(), doomed.iter().map(|(_, bytes)| bytes).sum())
    }

    /// The unused files that must go for the rest to take at most so many bytes, and those that have expired.
    fn doomed(&self, most_bytes: u64, retention: Option<Duration>) -> Vec<(PathBuf, u64)> {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let media = paths.filter(|path| path.extension().is_some_and(|ending| ending == MEDIA));
        let mut files: Vec<(Metadata, PathBuf)> =
            media.filter_map(|path| Some((fs::metadata(&path).ok()?, path))).collect();
        // Reading a stream sets its time of change. An attachment's would be taken for a new file, so there it is the time of access.
        let used = |file: &Metadata| file.modified().ok().max(file.accessed().ok()).unwrap_or(SystemTime::UNIX_EPOCH);
        files.sort_by_key(|(file, _)| used(file));
        let (mut left, mut doomed) = (self.bytes(), Vec::new());
        for (file, path) in files {
            let is_expired =
                retention.is_some_and(|retention| disk::is_expired(used(&file), SystemTime::now(), retention));
            if (left > most_bytes || is_expired) && self.while_unused(&path, || ()).is_some() {
                let bytes = file.blocks() * 512 + disk::bytes_in(&map_of(&path));
                left = left.saturating_sub(bytes);
                doomed.push((path, bytes));
            }
        }
        doomed
    }

    pub fn remove_unused(&self, path: &Path) {
        self.while_unused(path, || remove(path));
    }

    /// Whoever reads an attachment holds a shared lock on it.
    fn while_unused(&self, path: &Path, act: impl FnOnce()) -> Option<()> {
        let mut slots = self.slots.lock();
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        File::open(path).ok().filter(|file| !slots.contains_key(path) && file.try_lock().is_ok()).map(|_locked| act())
    }

    fn open_streams(&self) -> Vec<Arc<Stream>> {
        self.slots.lock().values().filter_map(|slot| slot.try_lock()?.upgrade()).collect()
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.cache.books.lock().reserved -= self.bytes;
    }
}

impl Growing<'_> {
    pub fn to(&mut self, bytes: u64) -> Result<()> {
        const STEP: u64 = 256 << 10;
        let held: u64 = self.parts.iter().map(|part| part.bytes - PER_WRITE).sum();
        if bytes > held {
            let quota = self.cache.quota();
            if bytes > quota {
                let quota = disk::size(quota);
                return Err(Code::ResourceLimit
                    .because(format!("The file is over the limit of {quota}, which media_quota sets.")));
            }
            // Those bytes are on the disk by now.
            self.parts.iter_mut().for_each(|part| part.on_disk = None);
            self.parts.push(self.cache.reserve((bytes - held).max(STEP).max(held / 32), true)?);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::with_cases(40) })]

        #[test]
        fn the_folder_never_passes_its_quota_and_what_is_in_use_stays(files in prop::collection::vec((1..400_000usize, prop::bool::weighted(0.1)), 1..30)) {
            const QUOTA: u64 = 1 << 20;
            let folder = tempfile::tempdir().unwrap();
            let (cache, mut in_use) = (Cache::new(Disk::new(folder.path().into(), Some(0)), QUOTA), Vec::new());
            for (number, (bytes, stays_open)) in files.into_iter().enumerate() {
                let written = cache.with_file(&number.to_string(), |path, _| {
                    cache.reserve(bytes as u64, true).map(|_room| fs::write(path, vec![7; bytes]).unwrap()).map(|()| path.to_owned())
                });
                let needed = in_use.iter().map(|(path, _): &(PathBuf, File)| disk::bytes_in(path)).sum::<u64>() + bytes as u64 + PER_WRITE;
                prop_assert_eq!(written.is_ok(), needed <= QUOTA);
                if let Some(path) = written.ok().filter(|_| stays_open) {
                    let file = File::open(&path).unwrap();
                    file.lock_shared().unwrap();
                    in_use.push((path, file));
                }
                prop_assert!(cache.bytes() <= QUOTA && in_use.iter().all(|(path, _)| path.exists()));
            }
        }
    }
}
