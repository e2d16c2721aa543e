//! Reads what is stored. Records are folded from their tiles, and the last few are kept until a tile changes.

use std::num::NonZeroUsize;
use std::sync::Arc;

use evidence::findings::Tiles;
use evidence::screen::Seen;
use evidence::{Record, Tile};
use lru::LruCache;
use parking_lot::Mutex;

use crate::engine::Engine;
use crate::job::{Job, Stage};
use crate::{Analysis, Excerpt, JobId, Part, Result};

const KEPT: NonZeroUsize = NonZeroUsize::new(4).expect("not zero");

/// By job, and the lesser pass over the picture that counts too.
pub struct Records(Mutex<LruCache<(JobId, Option<Stage>), Kept>>);

struct Kept {
    revision: u64,
    record: Arc<Record>,
}

impl Default for Records {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(KEPT)))
    }
}

impl Records {
    pub fn forget(&self) {
        self.0.lock().clear();
    }
}

impl Engine {
    pub fn read(&self, id: &JobId) -> Result<Analysis> {
        let (job, record) = self.record(id, None)?;
        // The real sheet may have replaced the preview in between.
        let sheets =
            job.sheets(&self.store)?.and_then(Result::ok).filter(|sheets| sheets.frames.times == record.frames);
        let mut record = Record::clone(&record);
        self.stock.provide_for(&mut record, id.options.routing(), &job.script_readers);
        Ok(Analysis { record, sheets: sheets.map(|sheets| sheets.pages).unwrap_or_default() })
    }

    pub fn read_part(&self, id: &JobId, part: Part) -> Result<Excerpt> {
        let (job, record) = self.record(id, Some(part))?;
        let mut seen = Tiles::<Seen>::new();
        let mut stages = vec![job.watching(Some(part)), Stage::Picture];
        stages.dedup();
        for stage in stages.into_iter().filter(|_| part.subtitles_only) {
            seen.extend(job.tiles_in(&self.store, stage, Tile::range(part.span, record.duration))?);
        }
        let looks = seen.values().flatten().map(|seen| seen.looks.len()).sum();
        let readings = seen.values().flatten().map(|seen| seen.readings as usize).sum();
        let mut record = record.within(part.span);
        self.stock.provide_for(&mut record, id.options.routing(), &job.script_readers);
        Ok(Excerpt { record, looks, readings })
    }

    fn record(&self, id: &JobId, part: Option<Part>) -> Result<(Job, Arc<Record>)> {
        // First, so that a tile which arrives meanwhile makes this record stale.
        let revision = self.store.revision(&id.video)?;
        let job = self.job(id)?;
        let stage = job.watching(part);
        let stands_in = stage != Stage::Picture && !job.tiles_in::<()>(&self.store, stage, 0..=u32::MAX)?.is_empty();
        let key = (id.clone(), stands_in.then_some(stage));
        let kept = self.records.0.lock().pop(&key).filter(|kept| kept.revision == revision);
        let record = match kept {
            Some(kept) => kept.record,
            None => Arc::new(job.record(&self.store, key.1)?),
        };
        self.records.0.lock().put(key, Kept { revision, record: record.clone() });
        Ok((job, record))
    }
}
