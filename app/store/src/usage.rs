//! What each video's evidence takes and when it was last used, and which videos go when the quota or their age says so.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use evidence::{Code, VideoId};
use parking_lot::Mutex;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};

use crate::database::{Attempt, Trouble, commit};
use crate::rows::{REVISIONS, TILES, tiles_of};
use crate::{Result, Store, Table};

/// Bytes, the last use in Unix milliseconds, and the class.
type Row = (u64, u64, u8);
const USAGE: TableDefinition<&str, Row> = TableDefinition::new("usage");
/// For its rows in the small tables.
const PER_VIDEO: u64 = 2048;
/// The pages that a commit copies on its way to the root.
const PER_COMMIT: u64 = 256 << 10;
/// So that a caller who goes from call to call does not cause a write for each.
const SAME_USE: Duration = Duration::from_secs(60);
/// Someone may still be talking about a video that was used so lately, so it goes last whatever its class.
const LATELY: Duration = Duration::from_secs(3600);

/// In the order in which they make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Of a link or an attachment. It also expires.
    Fetched,
    /// Of a file of the owner's.
    Owned,
    /// It never goes.
    Pinned,
}

#[derive(Clone, Debug)]
pub struct Usage {
    pub video: VideoId,
    pub bytes: u64,
    pub used: SystemTime,
    pub class: Class,
}

/// While it is held, the video is not removed.
pub struct Hold(Arc<Mutex<HashMap<VideoId, usize>>>, VideoId);

/// What redb takes for a value: large ones get a power of two of pages, and pages of small ones may be half empty.
pub fn cost(recipe: &str, bytes: &[u8]) -> u64 {
    let length = (bytes.len() + recipe.len() + 96) as u64;
    if length > 4096 { length.next_power_of_two() } else { length * 2 }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn all(table: &impl ReadableTable<&'static str, Row>) -> Attempt<Vec<Usage>> {
    let usage = |video: &str, (bytes, used, class): Row| Usage {
        video: VideoId(video.to_owned()),
        bytes,
        used: SystemTime::UNIX_EPOCH + Duration::from_millis(used),
        class: [Class::Fetched, Class::Owned, Class::Pinned][usize::from(class.min(2))],
    };
    table.iter()?.map(|row| Ok(row.map(|(video, row)| usage(video.value(), row.value()))?)).collect()
}

pub fn pinned(database: &Database) -> Attempt<HashSet<VideoId>> {
    let usages = all(&database.begin_read()?.open_table(USAGE)?)?.into_iter();
    Ok(usages.filter(|usage| usage.class == Class::Pinned).map(|usage| usage.video).collect())
}

fn change(write: &WriteTransaction, video: &str, change: impl FnOnce(&mut Row)) -> Attempt<()> {
    let mut table = write.open_table(USAGE)?;
    let mut row = table.get(video)?.map_or((PER_VIDEO, now(), Class::Owned as u8), |row| row.value());
    change(&mut row);
    table.insert(video, row)?;
    Ok(())
}

pub fn charge(write: &WriteTransaction, video: &str, bytes: i64) -> Attempt<()> {
    change(write, video, |row| row.0 = row.0.saturating_add_signed(bytes))
}

pub fn classify(write: &WriteTransaction, video: &str, class: Class) -> Attempt<()> {
    change(write, video, |row| (row.1, row.2) = (now(), class as u8))
}

/// Makes the tables, and counts what a database from before there were quotas holds.
pub fn prepare(database: &Database) -> Attempt<()> {
    if database.begin_read()?.open_table(USAGE).is_ok() {
        return Ok(());
    }
    commit(database, |write| {
        let mut bytes = BTreeMap::<String, u64>::new();
        for table in Table::ALL {
            for row in
                write.open_table(table.definition())?.iter()?.filter(|_| matches!(table, Table::Videos | Table::Jobs))
            {
                let (video, row) = row?;
                *bytes.entry(String::from_utf8_lossy(video.value()).into_owned()).or_default() += cost("", row.value());
            }
        }
        for row in write.open_table(TILES)?.iter()? {
            let (key, tile) = row?;
            *bytes.entry(key.value().0.to_owned()).or_default() += cost(key.value().1, tile.value());
        }
        write.open_table(REVISIONS)?;
        write.open_table(USAGE)?;
        bytes.into_iter().try_for_each(|(video, bytes)| charge(write, &video, bytes as i64))
    })
}

fn remove(write: &WriteTransaction, videos: &[Usage]) -> Attempt<()> {
    for Usage { video: VideoId(id), .. } in videos {
        write.open_table(TILES)?.retain_in(tiles_of(id), |_, _| false)?;
        write.open_table(Table::Videos.definition())?.remove(id.as_bytes())?;
        write.open_table(Table::Jobs.definition())?.remove(id.as_bytes())?;
        write.open_table(REVISIONS)?.remove(id.as_bytes())?;
        write.open_table(USAGE)?.remove(id.as_str())?;
    }
    let ids: HashSet<&[u8]> = videos.iter().map(|usage| usage.video.0.as_bytes()).collect();
    for table in [Table::Files, Table::Aliases].into_iter().filter(|_| !ids.is_empty()) {
        write
            .open_table(table.definition())?
            .retain(|_, row| !row.split(|&byte| byte == b'"').any(|text| ids.contains(text)))?;
    }
    Ok(())
}

impl Store {
    pub fn usages(&self) -> Result<Vec<Usage>> {
        self.database.read(|read| all(&read.open_table(USAGE)?))
    }

    pub fn set_quota(&self, quota: u64) {
        self.quota.store(quota, Relaxed);
    }

    /// After the index has changed.
    pub fn measure_index(&self) {
        self.index_bytes.store(disk::bytes_in(&self.disk.data.join(crate::index::FOLDER)), Relaxed);
    }

    pub fn hold(&self, video: &VideoId) -> Hold {
        *self.holds.lock().entry(video.clone()).or_default() += 1;
        Hold(self.holds.clone(), video.clone())
    }

    /// Notes a use. A pinned video stays pinned.
    pub fn touch(&self, video: &VideoId, class: Class) -> Result<()> {
        let row =
            self.database.read(|read| Ok(read.open_table(USAGE)?.get(video.0.as_str())?.map(|row| row.value())))?;
        let is_news = |(_, used, was): Row| {
            was != Class::Pinned as u8 && (was != class as u8 || now().abs_diff(used) > SAME_USE.as_millis() as u64)
        };
        if !row.is_some_and(is_news) {
            return Ok(());
        }
        self.database.write(|write| {
            let was = write.open_table(USAGE)?.get(video.0.as_str())?.map(|row| row.value().2);
            if was.is_some_and(|was| was != Class::Pinned as u8) { classify(write, &video.0, class) } else { Ok(()) }
        })
    }

    pub fn classify(&self, video: &VideoId, class: Class) -> Result<()> {
        self.database.write(|write| classify(write, &video.0, class))
    }

    pub fn remove_video(&self, video: &VideoId) -> Result<()> {
        let only = [Usage { video: video.clone(), bytes: 0, used: SystemTime::UNIX_EPOCH, class: Class::Owned }];
        self.database.write(|write| remove(write, &only))
    }

    /// The videos that have expired or are over the quota. They are removed, unless this is a dry run.
    pub fn clean(&self, quota: u64, retention: Duration, is_dry_run: bool) -> Result<Vec<Usage>> {
        let (usages, now) = (self.usages()?, SystemTime::now());
        let is_misdated = |usage: &Usage| {
            disk::is_plausible(now) && !(disk::is_plausible(usage.used) && usage.used < now + retention)
        };
        let doomed = self.doomed(usages.clone(), "", quota, Some(retention)).0;
        if is_dry_run || (doomed.is_empty() && !usages.iter().any(is_misdated)) {
            return Ok(doomed);
        }
        self.database.write(|write| {
            let usages = all(&write.open_table(USAGE)?)?;
            // What was used while the clock was wrong begins to age now.
            usages
                .iter()
                .filter(|usage| is_misdated(usage))
                .try_for_each(|usage| classify(write, &usage.video.0, usage.class))?;
            let doomed = self.doomed(usages, "", quota, Some(retention)).0;
            remove(write, &doomed).map(|()| doomed)
        })
    }

    /// Before a write of this cost. Pages that are free but scattered count against the quota too, so they are given back.
    pub(crate) fn make_room(&self, cost: u64) -> Result<disk::Reservation> {
        let taken = disk::bytes_in(&self.disk.data.join(crate::FILE)) + self.index_bytes.load(Relaxed);
        if taken + cost + PER_COMMIT > self.quota.load(Relaxed) {
            self.database.write(|write| self.keep_to_quota(write, ""))?;
            self.compact()?;
        }
        self.disk.reserve(cost)
    }

    /// In the transaction that has grown `video`, so that the quota is never passed.
    pub(crate) fn keep_to_quota(&self, write: &WriteTransaction, video: &str) -> Attempt<()> {
        let usages = all(&write.open_table(USAGE)?)?;
        match self.doomed(usages, video, self.quota.load(Relaxed), None) {
            (doomed, true) => remove(write, &doomed),
            _ => Err(Trouble::Refused(Code::QuotaExceeded.because(format!(
                "The {} for evidence are taken by pins and by work under way; unpin a video, or raise evidence_quota.",
                disk::size(self.quota.load(Relaxed))
            )))),
        }
    }

    /// And whether the rest fits.
    fn doomed(
        &self,
        mut usages: Vec<Usage>,
        spared: &str,
        quota: u64,
        retention: Option<Duration>,
    ) -> (Vec<Usage>, bool) {
        // A quarter is left for the pages that redb has freed and not used again, and for the index to grow into.
        let room = (quota / 4 * 3).saturating_sub(self.index_bytes.load(Relaxed));
        let (mut left, holds, now) =
            (usages.iter().map(|usage| usage.bytes).sum::<u64>(), self.holds.lock(), SystemTime::now());
        usages.retain(|usage| {
            usage.class != Class::Pinned && usage.video.0 != spared && !holds.contains_key(&usage.video)
        });
        usages.sort_by_key(|usage| {
            let is_recent = now.duration_since(usage.used).is_ok_and(|age| age < LATELY);
            (if is_recent { Class::Pinned } else { usage.class }, usage.used)
        });
        usages.retain(|usage| {
            let is_expired = usage.class == Class::Fetched
                && retention.is_some_and(|retention| disk::is_expired(usage.used, now, retention));
            let goes = left > room || is_expired;
            left -= if goes { usage.bytes } else { 0 };
            goes
        });
        (usages, left <= room)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.lock().retain(|video, users| {
            *users -= usize::from(*video == self.1);
            *users > 0
        });
    }
}
