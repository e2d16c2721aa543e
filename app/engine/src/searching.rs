//! Searches and lists the whole library.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use evidence::record::link_to;
use evidence::search::{self, Hit, MOST_HITS, Passage, Query};
use evidence::{Code, Record, VideoId};
use store::{Index, Table};

use crate::catalog::{self, Reach, Video};
use crate::engine::Engine;
use crate::job::{Outcome, Stage, jobs_of};
use crate::{Caller, Found, Listed, Listing, Result, SearchResult, VideoInfo, library};

const MOST_NAMED_UNREAD: usize = 10;
const NOT_ANALYSED: &str = "not analysed";

impl Engine {
    pub fn search(&self, caller: Caller, query: &str, within: Option<&VideoId>, count: usize) -> Result<Found> {
        let (query, reach) = (Query::new(query)?, Reach::of(caller, &self.settings)?);
        if !(1..=MOST_HITS).contains(&count) {
            return Err(Code::InvalidArgument.because(format!("max_results must be from 1 to {MOST_HITS}.")));
        }
        within.map(|id| reach.video(&self.store, id)).transpose()?;
        let is_wanted = |id: &VideoId| within.is_none_or(|within| within == id);
        let (mut hits, mut unread) = self.with_index(|index, growing| {
            let videos = index.videos().iter().filter(|(id, _)| is_wanted(id) && !growing.contains(*id));
            let mut unread =
                Vec::from_iter(videos.filter_map(|(id, indexed)| Some((id.clone(), indexed.shortfall.clone()?))));
            let mut query = query.clone();
            let mut hits = index.search(&mut query, within, count)?;
            hits.retain(|hit| !growing.contains(&hit.video_id));
            for id in growing.iter().filter(|id| is_wanted(id)) {
                let (passages, shortfall) = self.passages(id)?;
                hits.extend(passages.iter().flat_map(|passage| query.hits(passage)));
                unread.extend(shortfall.map(|shortfall| (id.clone(), shortfall)));
            }
            Ok((hits, unread))
        })?;
        // Most are only counted, and the owner may know of all, so those need not be read.
        let unnamed =
            if let Reach::All = reach { unread.split_off(unread.len().min(MOST_NAMED_UNREAD)).len() } else { 0 };
        let named: HashSet<&VideoId> =
            hits.iter().map(|hit| &hit.video_id).chain(unread.iter().map(|(id, _)| id)).collect();
        let mut videos: HashMap<VideoId, Video> = HashMap::new();
        for id in named {
            videos.extend(self.store.get(Table::Videos, &id.0)?.map(|video| (id.clone(), video)));
        }
        videos.retain(|_, video| reach.holds(video));
        hits.retain(|hit| videos.contains_key(&hit.video_id));
        let (hits, has_more) = search::rank(hits, count);
        let (unopened, is_cut) = if within.is_none() { self.unopened()? } else { (Vec::new(), false) };
        let known = unread.into_iter().filter_map(|(id, shortfall)| Some(listed(videos.get(&id)?, Some(shortfall))));
        let mut not_fully_read = Vec::from_iter(known.chain(unopened));
        let not_fully_read_count = not_fully_read.len() + unnamed;
        not_fully_read.truncate(MOST_NAMED_UNREAD);
        let results = hits.into_iter().map(|hit| result(videos[&hit.video_id].info(), hit)).collect();
        Ok(Found { results, has_more, not_fully_read, not_fully_read_count, is_cut })
    }

    /// By title.
    pub fn list(&self, caller: Caller) -> Result<Listing> {
        let reach = Reach::of(caller, &self.settings)?;
        let mut shortfalls = self.with_index(|index, growing| {
            let indexed = index.videos().iter().map(|(id, indexed)| Ok((id.clone(), indexed.shortfall.clone())));
            indexed
                .chain(growing.iter().map(|id| Ok((id.clone(), self.passages(id)?.1))))
                .collect::<Result<HashMap<_, _>>>()
        })?;
        let (mut videos, is_cut) = self.unopened()?;
        for video in self.store.all::<Video>(Table::Videos)?.iter().filter(|video| reach.holds(video)) {
            let shortfall = shortfalls.remove(&video.id).unwrap_or_else(|| Some(NOT_ANALYSED.to_owned()));
            videos.push(listed(video, shortfall));
        }
        videos.sort_by_cached_key(|video| (video.title.to_lowercase(), video.path.clone()));
        let bytes = videos.iter().filter_map(|video| std::fs::metadata(&video.path).ok()).map(|file| file.len()).sum();
        Ok(Listing { videos, bytes, is_cut })
    }

    /// Brings the index up to date first. It is derived, so if it cannot be used it is made again.
    ///
    /// `work` is also given the videos that are being analysed. Those are left out, since each new tile would cost a commit.
    pub fn with_index<T>(&self, work: impl Fn(&Index, &BTreeSet<VideoId>) -> Result<T>) -> Result<T> {
        let growing = self
            .queue
            .lock()
            .works()
            .filter(|work| work.part.is_none())
            .map(|work| work.job.id.video.clone())
            .collect::<BTreeSet<_>>();
        let (mut slot, folder) = (self.index.lock(), self.settings.data.join(store::INDEX_FOLDER));
        let attempt = |mut index: Index| {
            let mut revisions = self.store.revisions()?;
            revisions.retain(|id, _| !growing.contains(id));
            match (!index.is_of(&revisions)).then(|| self.check_room()) {
                None => {}
                Some(Ok(())) => {
                    index.update(&revisions, |id| self.passages(id)).map(|()| self.store.measure_index())?
                }
                Some(Err(_)) => {
                    index.fall_behind(&revisions, "not searched in full, since the disk is too full to index it")
                }
            }
            work(&index, &growing).map(|result| (index, result))
        };
        let first = || attempt(slot.take().map_or_else(|| Index::open(&folder), Ok)?);
        // On some kinds of damage tantivy panics.
        let (index, result) = match catch_unwind(AssertUnwindSafe(first)) {
            Ok(Ok(done)) => done,
            _ => attempt(self.store.disk.allow_commit().and_then(|()| Index::empty(&folder))?)?,
        };
        *slot = Some(index);
        Ok(result)
    }

    /// All that any job has found in a video, and what none has read.
    fn passages(&self, id: &VideoId) -> Result<(Vec<Passage>, Option<String>)> {
        let mut jobs = jobs_of(&self.store, id)?;
        jobs.reverse();
        jobs.sort_by_key(|job| job.outcome == Outcome::OnlyParts);
        let mut records: Vec<Record> = Vec::new();
        for job in &jobs {
            records.push(job.record(&self.store, None)?);
            if records.last().is_some_and(|record| record.coverage.shortfall().is_none()) {
                return Ok((search::passages(&records), None));
            }
        }
        let shortfall = records.first().map_or(Some(NOT_ANALYSED.to_owned()), |record| record.coverage.shortfall());
        for job in &jobs {
            if !job.tiles_in::<()>(&self.store, Stage::Subtitles, 0..=u32::MAX)?.is_empty() {
                records.push(job.record(&self.store, Some(Stage::Subtitles))?);
            }
        }
        Ok((search::passages(&records), shortfall))
    }

    /// The library's files that have never been opened, and whether there may be more.
    pub fn unopened(&self) -> Result<(Vec<Listed>, bool)> {
        let (mut files, is_cut) = library::media_files(&self.settings)?;
        let known: HashSet<Vec<u8>> = self.store.keys(Table::Files)?.into_iter().collect();
        files.retain(|path| !known.contains(path.as_os_str().as_encoded_bytes()));
        // A video that came from a pin or a backup is known before its file has been opened.
        if !files.is_empty() {
            self.store
                .all::<Video>(Table::Videos)?
                .iter()
                .flat_map(Video::paths)
                .for_each(|path| _ = files.remove(path));
        }
        let unopened = files.into_iter().map(|path| Listed {
            id: None,
            title: catalog::title_of(&path),
            duration: None,
            path: path.to_string_lossy().into_owned(),
            unread: Some(NOT_ANALYSED.to_owned()),
        });
        Ok((unopened.collect(), is_cut))
    }
}

fn listed(video: &Video, unread: Option<String>) -> Listed {
    let path = video.path().to_string_lossy().into_owned();
    Listed {
        id: Some(video.id.clone()),
        title: video.title.clone(),
        duration: Some(video.probe.duration),
        path,
        unread,
    }
}

fn result(
    VideoInfo { title, link, .. }: VideoInfo,
    Hit { video_id, start, end, medium, text, closeness, .. }: Hit,
) -> SearchResult {
    SearchResult {
        video_id,
        title,
        time: start.to_string(),
        start,
        end,
        medium,
        text,
        closeness,
        link: link_to(&link, start),
    }
}
