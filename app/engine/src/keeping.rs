//! What the disk holds, cleaning it, and deleting a video.

use std::fs;
use std::time::SystemTime;

use evidence::{Code, Fault, VideoId};
use serde::{Deserialize, Serialize};
use store::{Class, Table};

use crate::catalog::{self, Video};
use crate::engine::Engine;
use crate::{Quotas, Result, Settings, library};

/// In bytes.
#[derive(Debug, Serialize, Deserialize)]
pub struct DiskUse {
    pub free: u64,
    pub kept_free: u64,
    pub evidence: u64,
    pub evidence_quota: u64,
    pub fetched_media: u64,
    pub media_quota: u64,
    pub library: u64,
    pub pins: u64,
    pub other: u64,
    pub pinned_videos: Vec<(VideoId, String)>,
    /// None unless it was verified. If it was not whole, it has been rebuilt.
    pub database_was_whole: Option<bool>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cleaned {
    /// Those whose evidence goes, with their titles.
    pub videos: Vec<(VideoId, String)>,
    pub evidence_bytes: u64,
    pub media_files: usize,
    pub media_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Deleted {
    pub title: String,
    /// Only the library's own copy of a file is ever deleted.
    pub with_file: bool,
}

impl Engine {
    pub fn class_of(&self, video: &Video) -> Class {
        if video.remote.is_some() || video.path().starts_with(&self.sites.cache.folder) {
            Class::Fetched
        } else {
            Class::Owned
        }
    }

    /// Reading goes on where even this cannot be written.
    pub fn note_use(&self, video: &Video) {
        let _ = self.store.touch(&video.id, self.class_of(video));
    }

    pub fn disk_use(&self, verifies: bool) -> Result<DiskUse> {
        let database_was_whole = verifies.then(|| self.store.verify()).transpose()?;
        let (quotas, disk) = (self.follow_quotas().quotas, &self.store.disk);
        let bytes = |name: &str| disk::bytes_in(&self.settings.data.join(name));
        let (evidence, fetched_media, library, pins) =
            (bytes(store::FILE) + bytes(store::INDEX_FOLDER), bytes("fetched"), bytes("library"), bytes("pins"));
        let pinned = self.store.usages()?.into_iter().filter(|usage| usage.class == Class::Pinned);
        Ok(DiskUse {
            free: disk.space().0,
            kept_free: disk.floor(),
            evidence_quota: quotas.evidence,
            media_quota: quotas.media,
            other: [store::DAMAGED, "yt-dlp", "scratch", "secrets"]
                .into_iter()
                .chain(disk::log::FILES)
                .map(bytes)
                .sum(),
            pinned_videos: pinned.map(|usage| self.titled(usage.video)).collect(),
            evidence,
            fetched_media,
            library,
            pins,
            database_was_whole,
        })
    }

    /// Only what is derived: evidence, fetched media, and a damaged database once it is old.
    pub fn clean(&self, is_dry_run: bool) -> Result<Cleaned> {
        self.clean_under(self.follow_quotas().quotas, is_dry_run)
    }

    pub fn clean_under(&self, Quotas { evidence, media, retention }: Quotas, is_dry_run: bool) -> Result<Cleaned> {
        let (media_files, media_bytes) = self.sites.cache.clean(media, retention, is_dry_run);
        // Titles cannot be read afterwards.
        let mut videos = Vec::from_iter(
            self.store.clean(evidence, retention, true)?.into_iter().map(|usage| self.titled(usage.video)),
        );
        let gone = self.store.clean(evidence, retention, is_dry_run)?;
        videos.retain(|(id, _)| gone.iter().any(|usage| usage.video == *id));
        let damaged = self.settings.data.join(store::DAMAGED);
        if !is_dry_run {
            if fs::metadata(&damaged)
                .and_then(|file| file.modified())
                .is_ok_and(|at| disk::is_expired(at, SystemTime::now(), retention))
            {
                fs::remove_file(&damaged).map_err(Fault::unwritable(&damaged))?;
            }
            if !gone.is_empty() {
                self.with_index(|_, _| Ok(()))?;
                self.store.compact()?;
            }
            if !gone.is_empty() || media_files > 0 {
                disk::log::line(format!("cleaned videos={} media_files={media_files}", gone.len()));
            }
        }
        Ok(Cleaned { videos, evidence_bytes: gone.iter().map(|usage| usage.bytes).sum(), media_files, media_bytes })
    }

    /// The settings as they are now, or as they were at the start if they no longer load.
    pub fn follow_quotas(&self) -> Settings {
        let settings = Settings::load().unwrap_or_else(|_| self.settings.clone());
        self.store.set_quota(settings.quotas.evidence);
        self.sites.cache.set_quota(settings.quotas.media);
        settings
    }

    /// Stops its jobs, and removes its evidence, what was fetched of it, and the library's own copy.
    pub fn delete(&self, id: &VideoId) -> Result<Deleted> {
        let video = catalog::video(&self.store, id)?;
        if !self.is_pinned(id) {
            self.stop_work(id, Code::NotFound.because("The owner has deleted this video."));
        }
        let _one_at_a_time = self.owners_files.lock();
        if self.is_pinned(id) {
            return Err(Code::InvalidArgument.because("That video is pinned; unpin it first."));
        }
        self.glances.close(id);
        let mut with_file = false;
        for path in video.paths() {
            if library::is_copy(&self.settings, path)? && catalog::open_at(&self.store, path, id).is_some() {
                with_file = library::remove_copy(path).map(|()| true)?;
            }
        }
        match &video.remote {
            Some(remote) => self.sites.forget_streams(remote)?,
            None if self.class_of(&video) == Class::Fetched => self.sites.cache.remove_unused(video.path()),
            None => {}
        }
        self.store.remove_video(id)?;
        Ok(Deleted { title: video.title, with_file })
    }

    fn titled(&self, id: VideoId) -> (VideoId, String) {
        let title = self.store.get::<Video>(Table::Videos, &id.0).ok().flatten().map(|video| video.title);
        (id, title.unwrap_or_default())
    }
}
