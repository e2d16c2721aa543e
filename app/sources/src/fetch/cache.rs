//! The folder of fetched media. All of it can be fetched again, so what was used longest ago makes room.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use evidence::{Code, Fault};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::Stream;
use super::origin::Origin;
use super::stream::remove;
use crate::link::Site;
use crate::offer::Wanted;
use crate::resolving::{Ask, Need};
use crate::ytdlp::{Order, sentence};
use crate::{Remote, Result, Sites};

const MEDIA: &str = "media";

type Slot = Arc<Mutex<Weak<Stream>>>;

pub struct Cache {
    folder: PathBuf,
    /// A slot is locked while its file is being opened or downloaded.
    slots: Mutex<HashMap<PathBuf, Slot>>,
}

impl Cache {
    /// For the folder, and for any one file that must be downloaded whole.
    pub const MOST_BYTES: u64 = 4 << 30;

    pub fn new(folder: PathBuf) -> Self {
        // What a process that was killed has left.
        let _ = fs::remove_dir_all(folder.join("scratch"));
        Self { folder, slots: Mutex::default() }
    }

    pub fn scratch(&self) -> Result<TempDir> {
        let (parent, private) = (self.folder.join("scratch"), Permissions::from_mode(0o700));
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&parent);
        made.and_then(|()| tempfile::Builder::new().permissions(private).tempdir_in(&parent))
            .map_err(Fault::unwritable(&parent))
    }

    /// Runs `open` on the file with this key, while nobody else opens it and after room has been made.
    pub fn with_file<T>(&self, key: &str, open: impl FnOnce(&Path, &mut Weak<Stream>) -> Result<T>) -> Result<T> {
        let path = self.folder.join(&blake3::hash(key.as_bytes()).to_hex()[..32]).with_extension(MEDIA);
        let slot = self.slots.lock().entry(path.clone()).or_default().clone();
        let mut slot = slot.lock();
        if slot.strong_count() == 0 {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&self.folder)
                .map_err(Fault::unwritable(&self.folder))?;
            self.trim(Self::MOST_BYTES);
        }
        open(&path, &mut slot)
    }

    fn trim(&self, most_bytes: u64) {
        let mut slots = self.slots.lock();
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let media = paths.filter(|path| path.extension().is_some_and(|ending| ending == MEDIA));
        let mut files = Vec::from_iter(media.filter_map(|path| Some((fs::metadata(&path).ok()?, path))));
        files.sort_by_key(|(file, _)| file.modified().ok());
        let mut bytes: u64 = files.iter().map(|(file, _)| file.blocks() * 512).sum();
        for (file, path) in files.iter().filter(|(_, path)| !slots.contains_key(path)) {
            if bytes > most_bytes {
                remove(path);
                bytes -= file.blocks() * 512;
            }
        }
    }
}

impl Sites {
    /// The site is not asked anything while the bytes that are read are here.
    pub fn stream(self: &Arc<Self>, ask: &Ask, wanted: Wanted) -> Result<Arc<Stream>> {
        self.cache.with_file(&key(ask, wanted), |path, slot| {
            if let Some(open) = slot.upgrade().filter(|open| !open.is_replaced()) {
                return Ok(open);
            }
            let origin = (ask.link.site != Site::Other).then(|| Origin::new(self.clone(), ask.clone(), wanted));
            if origin.is_none() && !path.exists() {
                self.download(ask, wanted, path)?;
            }
            Stream::open(path.to_owned(), origin).map(Arc::new).inspect(|stream| *slot = Arc::downgrade(stream))
        })
    }

    /// So that they are fetched again.
    pub fn forget_streams(&self, remote: &Remote) -> Result<()> {
        let pictures = remote.renditions.iter().map(|rendition| Wanted::Picture(rendition.side));
        pictures.chain(remote.sound).try_for_each(|wanted| {
            self.cache.with_file(&key(&remote.ask, wanted), |path, slot| {
                slot.upgrade().map_or_else(|| remove(path), |open| open.discard());
                Ok(())
            })
        })
    }

    /// Other sites cut their streams up in too many ways, so yt-dlp fetches those whole.
    fn download(&self, ask: &Ask, wanted: Wanted, path: &Path) -> Result<()> {
        let (offer, scratch, url) = (self.offer(ask, Need::Any)?, self.cache.scratch()?, ask.link.url());
        let format = offer.formats.choose(wanted).ok_or_else(|| sentence(Site::Other, Code::NoFormats))?;
        // Quoted, since the site chose the id and yt-dlp would read it as an expression.
        let choice = format!("--format=b*[format_id='{}']", format.id.replace('\\', "\\\\").replace('\'', "\\'"));
        let options = [
            &choice,
            "--output=whole",
            "--downloader=native",
            "--fixup=never",
            "--abort-on-unavailable-fragments",
            "--quiet",
        ];
        let order = Order {
            with_cookies: ask.with_cookies,
            longest: Duration::from_secs(2 * 3600),
            most_bytes: Cache::MOST_BYTES,
            ..Order::new(Site::Other, &options, &url)
        };
        self.run(&self.versions.current()?, &order, scratch.path())?.1.map_or(Ok(()), Err)?;
        let whole = fs::File::open(scratch.path().join("whole")).map_err(|_| sentence(Site::Other, Code::NoFormats))?;
        whole.sync_all().and_then(|()| fs::rename(scratch.path().join("whole"), path)).map_err(Fault::unwritable(path))
    }
}

fn key(ask: &Ask, wanted: Wanted) -> String {
    format!("{} {} {wanted:?}", ask.link.url(), ask.with_cookies)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_longest_ago_goes_first_unless_it_is_in_use() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().to_owned());
        let files = [1, 2, 3, 4].map(|age| {
            let write = |path: &Path, slot: &mut Weak<Stream>| {
                fs::write(path, [7; 1 << 16]).unwrap();
                let stream = Arc::new(Stream::open(path.to_owned(), None)?);
                *slot = Arc::downgrade(&stream);
                fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
                Ok((path.to_owned(), (age == 1).then_some(stream)))
            };
            cache.with_file(&age.to_string(), write).unwrap()
        });
        cache.trim(3 << 16);
        assert_eq!(files.each_ref().map(|(path, _)| path.exists()), [true, false, true, true]);
    }
}
