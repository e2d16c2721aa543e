//! The catalogue and the queue as their owner browses them. Nothing here waits for the search index.

use std::cmp::Reverse;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use evidence::picks::frame_count;
use evidence::{Code, Depth, Fault, Size, Tile, Time, VideoId};
use render::sheet::{Layout, Page};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use store::Table;

use crate::catalog::{self, Video};
use crate::engine::Engine;
use crate::job::{Outcome, Stage};
use crate::workers::Input;
use crate::{Listed, Progress, Result, library};

const LONGEST_READ: u64 = 1 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Activity {
    pub video: VideoId,
    pub title: String,
    pub progress: Progress,
    /// None until there is a pace to go by.
    pub time_left: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shelf {
    pub videos: Vec<Shelved>,
    pub total: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Shelved {
    pub id: VideoId,
    pub title: String,
    pub duration: Time,
    pub size: Option<Size>,
    /// Of a link.
    pub url: Option<String>,
    /// Deleting it deletes a file of the library's.
    pub is_copy: bool,
    pub is_pinned: bool,
    pub has_cover: bool,
    pub analysed: Analysed,
}

/// How its last analysis stands.
#[derive(Debug, Serialize, Deserialize)]
pub enum Analysed {
    Not,
    Running(Progress),
    Unfinished,
    Done(Depth),
    Failed(Fault),
}

impl Shelved {
    pub fn is_running(&self) -> bool {
        matches!(self.analysed, Analysed::Running(_))
    }
}

impl Shelf {
    pub fn is_changing(&self) -> bool {
        self.videos.iter().any(Shelved::is_running)
    }
}

impl Engine {
    pub fn activity(&self) -> Vec<Activity> {
        self.queue.lock().activity()
    }

    /// The one used last comes first.
    pub fn shelf(&self, skipped: usize, count: usize) -> Result<Shelf> {
        let (mut usages, mut videos) = (self.store.usages()?, Vec::new());
        usages.sort_by_key(|usage| Reverse(usage.used));
        for usage in usages.iter().skip(skipped).take(count) {
            videos.extend(self.store.get(Table::Videos, &usage.video.0)?.map(|video| self.shelve(video)).transpose()?);
        }
        Ok(Shelf { videos, total: usages.len() })
    }

    pub fn shelved(&self, id: &VideoId) -> Result<Shelved> {
        catalog::video(&self.store, id).inspect(|video| self.note_use(video)).and_then(|video| self.shelve(video))
    }

    /// Some of the library's files that have never been opened, and how many there are.
    pub fn some_unopened(&self, skipped: usize, count: usize) -> Result<(Vec<Listed>, usize)> {
        let (files, _) = self.unopened()?;
        let total = files.len();
        Ok((files.into_iter().skip(skipped).take(count).collect(), total))
    }

    /// A frame cut out of its sheet, as JPEG.
    pub fn cover(&self, id: &VideoId) -> Result<ByteBuf> {
        let (job, none) = (self.job(&self.find(id, None)?)?, || Code::NotFound.because("This video has no sheet."));
        let (probe, sheets) = (job.video(&self.store)?.probe, job.sheets(&self.store)?.ok_or_else(none)??);
        let layout = Layout::new(Page::SHEET, probe.size()?, frame_count(job.id.options.frames, probe.duration));
        // The very first frames are often black, or a logo.
        layout.cut_out(sheets.pages.first().ok_or_else(none)?, sheets.frames.times.len() / 6).map(Into::into)
    }

    /// The start of this range of a file, and the file's length.
    pub fn file_bytes(&self, id: &VideoId, range: Range<u64>) -> Result<(ByteBuf, u64)> {
        let open = self.reopen(catalog::video(&self.store, id)?)?;
        let Input::File(file) = &open.input else {
            return Err(Code::NotFound.because("A link is played on its site."));
        };
        let mut bytes = vec![0; range.end.saturating_sub(range.start).min(LONGEST_READ) as usize];
        let length =
            file.read_at(&mut bytes, range.start).map(|count| bytes.truncate(count)).and_then(|()| file.metadata());
        Ok((bytes.into(), length.map_err(|error| library::unreadable(open.video.path(), error))?.len()))
    }

    fn shelve(&self, video: Video) -> Result<Shelved> {
        // First, so that a job which ends meanwhile is not taken for unfinished.
        let progress = self.queue.lock().progress_of(&video.id);
        let job = self.last_analysis(&video.id, None)?.map(|id| self.job(&id)).transpose()?;
        let sheet = job.as_ref().map(|job| job.tile::<()>(&self.store, Stage::Sheet, Tile(0))).transpose()?;
        let analysed = match (progress, job.map(|job| (job.outcome, job.id.options.depth))) {
            (Some(progress), _) => Analysed::Running(progress),
            (_, None | Some((Outcome::OnlyParts, _))) => Analysed::Not,
            (_, Some((Outcome::Unfinished, _))) => Analysed::Unfinished,
            (_, Some((Outcome::Finished, depth))) => Analysed::Done(depth),
            (_, Some((Outcome::Failed(fault), _))) => Analysed::Failed(fault),
        };
        let is_copy = video.paths().any(|path| library::is_copy(&self.settings, path) == Ok(true));
        Ok(Shelved {
            is_copy,
            is_pinned: self.is_pinned(&video.id),
            has_cover: matches!(sheet, Some(Some(Ok(())))),
            duration: video.probe.duration,
            size: video.probe.picture.present().copied(),
            url: video.remote.map(|remote| remote.ask.link.url()),
            id: video.id,
            title: video.title,
            analysed,
        })
    }
}
