//! Pins. Each is a folder that holds a video's evidence in full and in plain files, and the video itself if it was fetched.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use evidence::timeline::Timeline;
use evidence::{Code, Fault, VideoId};
use sources::fetch::Reader;
use store::{Class, Dump, PIN_EVIDENCE};

use crate::catalog::{self, Video};
use crate::engine::Engine;
use crate::stages::Work;
use crate::supplier::{Supplier, pinned_name};
use crate::workers::Input;
use crate::{Analysis, Result};

/// An attachment's name in its pin.
pub const ATTACHMENT: &str = "video";

pub fn folder(data: &Path, video: &VideoId) -> PathBuf {
    data.join("pins").join(&video.0)
}

impl Engine {
    pub fn is_pinned(&self, video: &VideoId) -> bool {
        folder(&self.settings.data, video).exists()
    }

    /// The pin exists once this returns, and not in part before.
    pub fn pin(&self, id: &VideoId) -> Result<()> {
        let (_one_at_a_time, _hold) = (self.owners_files.lock(), self.store.hold(id));
        let (video, place) = (catalog::video(&self.store, id)?, folder(&self.settings.data, id));
        if place.exists() {
            return self.write_evidence(id, &place).and_then(|()| self.store.classify(id, Class::Pinned));
        }
        let staged = disk::scratch(&self.settings.data)?;
        self.write_evidence(id, staged.path())?;
        self.copy_media(video, staged.path())?;
        let pins = self.settings.data.join("pins");
        let publish = || {
            fs::create_dir_all(&pins)?;
            disk::sync_folder(staged.path())?;
            fs::rename(staged.path(), &place)?;
            disk::sync_folder(&pins).and_then(|()| disk::sync_folder(&self.settings.data))
        };
        publish().map_err(Fault::unwritable(&place))?;
        self.store.classify(id, Class::Pinned)
    }

    /// The evidence stays until its age or the quota removes it.
    pub fn unpin(&self, id: &VideoId) -> Result<()> {
        let (_one_at_a_time, video) = (self.owners_files.lock(), catalog::video(&self.store, id)?);
        let (place, bin) = (folder(&self.settings.data, id), disk::scratch(&self.settings.data)?);
        if !place.exists() {
            return Err(Code::NotFound.because("That video is not pinned."));
        }
        self.glances.close(id);
        let remove = || {
            fs::rename(&place, bin.path().join("pin"))
                .and_then(|()| disk::sync_folder(&self.settings.data.join("pins")))
        };
        remove().map_err(Fault::unwritable(&place))?;
        self.store.classify(id, self.class_of(&video))
    }

    /// After another analysis of a pinned video. Whoever comes second waits until it is done.
    pub fn update_pin(&self, work: &Work) {
        let id = &work.job.id.video;
        work.pin_updated.call_once(|| {
            let _one_at_a_time = self.is_pinned(id).then(|| self.owners_files.lock());
            if work.fault.get().is_none() && self.is_pinned(id) {
                self.write_evidence(id, &folder(&self.settings.data, id)).unwrap_or_else(disk::log::event);
            }
        });
    }

    fn write_evidence(&self, id: &VideoId, folder: &Path) -> Result<()> {
        let Analysis { record, sheets } = self.read(&self.find(id, None)?)?;
        let mut dump = self.store.dump(id)?.ok_or_else(catalog::unknown)?;
        let earlier = fs::read(folder.join(PIN_EVIDENCE)).ok().and_then(|bytes| Dump::from_bytes(&bytes).ok());
        let is_update = earlier.is_some();
        // A pin never loses a tile, nor has a result replaced by a failure, which postcard begins with 1.
        for (key, tile) in earlier.into_iter().flat_map(|earlier| earlier.tiles) {
            if dump.tiles.get(&key).is_none_or(|new| new.first() == Some(&1) && tile.first() == Some(&0)) {
                dump.tiles.insert(key, tile);
            }
        }
        let mut files = vec![(PIN_EVIDENCE.to_owned(), dump.to_bytes()?)];
        if !is_update || !record.has_failures() {
            files.push(("timeline.txt".to_owned(), Timeline::whole(&record).text().into_bytes()));
            files.push(("record.json".to_owned(), serde_json::json!(record).to_string().into_bytes()));
            files.extend(
                sheets.into_iter().zip(1..).map(|(jpeg, number)| (format!("sheet-{number}.jpg"), jpeg.into_vec())),
            );
        }
        let _room = self.store.disk.reserve(files.iter().map(|(_, bytes)| bytes.len() as u64).sum())?;
        files.iter().try_for_each(|(name, bytes)| disk::replace(&folder.join(name), bytes))
    }

    /// A file of the owner's stays where it is.
    fn copy_media(&self, video: Video, folder: &Path) -> Result<()> {
        if let Some(remote) = &video.remote {
            let streams = Supplier::new(&self.sites, remote).streams()?;
            let _room = self.store.disk.reserve(streams.iter().map(|(_, stream)| stream.length()).sum())?;
            for (wanted, stream) in streams {
                let (path, mut reader, mut position) = (folder.join(pinned_name(wanted)), Reader::new(stream), 0);
                let mut file = File::create(&path).map_err(Fault::unwritable(&path))?;
                while let bytes @ [_, ..] = reader.read_on(position)?.as_slice() {
                    file.write_all(bytes).map_err(Fault::unwritable(&path))?;
                    position += bytes.len() as u64;
                }
                file.sync_all().map_err(Fault::unwritable(&path))?;
            }
        } else if self.class_of(&video) == Class::Fetched
            && let Input::File(file) = self.reopen(video)?.input
        {
            let path = folder.join(ATTACHMENT);
            let _room = self.store.disk.reserve(file.metadata().map_or(0, |file| file.len()))?;
            let copy = || {
                File::create(&path).and_then(|mut copy| {
                    (&*file).rewind().and_then(|()| io::copy(&mut &*file, &mut copy)).and_then(|_| copy.sync_all())
                })
            };
            copy().map_err(Fault::unwritable(&path))?;
        }
        Ok(())
    }
}
