//! The database of videos, jobs and tiles. All of it is derived: the owner's files and settings are kept elsewhere.
//!
//! Each write is a transaction of its own and is durable when it returns, so a process may be killed at any time.

mod index;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::SystemTime;

use evidence::{Code, Fault, Tile, VideoId};
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use index::{Index, Indexed};

/// redb's default is 1 GiB.
const CACHE_BYTES: usize = 8 << 20;

/// Keyed by video, recipe and tile. A recipe names its values' layout, so they can be compact.
const TILES: TableDefinition<(&str, &str, u32), &[u8]> = TableDefinition::new("tiles");
/// For each video, a number that changes whenever its row, its jobs or its tiles do.
const REVISIONS: TableDefinition<&[u8], u64> = TableDefinition::new("revisions");

/// Tables of JSON, which can gain fields.
#[derive(Clone, Copy)]
pub enum Table {
    /// By video id.
    Videos,
    /// By video id.
    Jobs,
    /// By path: what was there when it was last opened.
    Files,
    /// By the id that a link would have: the one that it turned out to have.
    Aliases,
}

impl Table {
    fn definition(self) -> TableDefinition<'static, &'static [u8], &'static [u8]> {
        TableDefinition::new(match self {
            Self::Videos => "videos",
            Self::Jobs => "jobs",
            Self::Files => "files",
            Self::Aliases => "aliases",
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("The database could not be used: {0}.")]
pub struct StoreError(String);

fn failed(error: impl ToString) -> StoreError {
    StoreError(error.to_string())
}

impl From<StoreError> for Fault {
    fn from(error: StoreError) -> Self {
        Code::StorageError.because(error.to_string())
    }
}

type Result<T> = std::result::Result<T, StoreError>;

/// The clock only keeps a new database from repeating the revisions of one that was deleted.
fn revise(write: &WriteTransaction, video: &[u8]) -> Result<()> {
    let mut table = write.open_table(REVISIONS).map_err(failed)?;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let next = table.get(video).map_err(failed)?.map_or_else(now, |last| last.value() + 1);
    table.insert(video, next).map(drop).map_err(failed)
}

pub struct Store(Database);

impl Store {
    /// `None` while another process has it open.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let store = match Database::builder().set_cache_size(CACHE_BYTES).create(path) {
            Err(DatabaseError::DatabaseAlreadyOpen) => return Ok(None),
            opened => Self(opened.map_err(failed)?),
        };
        let read = store.0.begin_read().map_err(failed)?;
        if read.open_table(REVISIONS).is_err() || read.open_table(Table::Aliases.definition()).is_err() {
            store.write(|write| {
                for table in [Table::Videos, Table::Jobs, Table::Files, Table::Aliases] {
                    write.open_table(table.definition()).map_err(failed)?;
                }
                write.open_table(REVISIONS).map_err(failed)?;
                write.open_table(TILES).map(drop).map_err(failed)
            })?;
        }
        Ok(Some(store))
    }

    fn write<T>(&self, change: impl FnOnce(&WriteTransaction) -> Result<T>) -> Result<T> {
        let mut write = self.0.begin_write().map_err(failed)?;
        // Otherwise the first open after a kill walks the whole file.
        write.set_quick_repair(true);
        let result = change(&write)?;
        write.commit().map_err(failed)?;
        Ok(result)
    }

    pub fn get<T: DeserializeOwned>(&self, table: Table, key: impl AsRef<[u8]>) -> Result<Option<T>> {
        let table = self.0.begin_read().map_err(failed)?.open_table(table.definition()).map_err(failed)?;
        let row = table.get(key.as_ref()).map_err(failed)?;
        row.map(|row| serde_json::from_slice(row.value()).map_err(failed)).transpose()
    }

    pub fn all<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<T>> {
        let table = self.0.begin_read().map_err(failed)?.open_table(table.definition()).map_err(failed)?;
        let rows = table.iter().map_err(failed)?;
        rows.map(|row| serde_json::from_slice(row.map_err(failed)?.1.value()).map_err(failed)).collect()
    }

    pub fn keys(&self, table: Table) -> Result<Vec<Vec<u8>>> {
        let table = self.0.begin_read().map_err(failed)?.open_table(table.definition()).map_err(failed)?;
        table.iter().map_err(failed)?.map(|row| Ok(row.map_err(failed)?.0.value().to_vec())).collect()
    }

    pub fn revision(&self, video: &VideoId) -> Result<u64> {
        let table = self.0.begin_read().map_err(failed)?.open_table(REVISIONS).map_err(failed)?;
        Ok(table.get(video.0.as_bytes()).map_err(failed)?.map_or(0, |revision| revision.value()))
    }

    /// Of every video in the catalogue.
    pub fn revisions(&self) -> Result<BTreeMap<VideoId, u64>> {
        let read = self.0.begin_read().map_err(failed)?;
        let (videos, revisions) =
            (read.open_table(Table::Videos.definition()).map_err(failed)?, read.open_table(REVISIONS).map_err(failed)?);
        let rows = videos.iter().map_err(failed)?.map(|row| {
            let id = row.map_err(failed)?.0;
            let revision = revisions.get(id.value()).map_err(failed)?.map_or(0, |revision| revision.value());
            Ok((VideoId(String::from_utf8_lossy(id.value()).into_owned()), revision))
        });
        rows.collect()
    }

    /// Writes nothing if the row is already so.
    pub fn put<T: Serialize + DeserializeOwned + PartialEq>(
        &self,
        table: Table,
        key: impl AsRef<[u8]>,
        row: &T,
    ) -> Result<()> {
        if self.get(table, &key)?.as_ref() == Some(row) {
            return Ok(());
        }
        let row = serde_json::to_vec(row).map_err(failed)?;
        self.write(|write| {
            if matches!(table, Table::Videos | Table::Jobs) {
                revise(write, key.as_ref())?;
            }
            write
                .open_table(table.definition())
                .map_err(failed)?
                .insert(key.as_ref(), row.as_slice())
                .map(drop)
                .map_err(failed)
        })
    }

    pub fn put_tile(&self, video: &VideoId, recipe: &str, tile: Tile, result: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_stdvec(result).map_err(failed)?;
        self.write(|write| {
            revise(write, video.0.as_bytes())?;
            write
                .open_table(TILES)
                .map_err(failed)?
                .insert((video.0.as_str(), recipe, tile.0), bytes.as_slice())
                .map(drop)
                .map_err(failed)
        })
    }

    pub fn tile<T: DeserializeOwned>(&self, video: &VideoId, recipe: &str, tile: Tile) -> Result<Option<T>> {
        Ok(self.tiles(video, recipe, tile.0..=tile.0)?.remove(&tile))
    }

    /// `T` may be the first part of what was stored, and then the rest is not decoded.
    pub fn tiles<T: DeserializeOwned>(
        &self,
        video: &VideoId,
        recipe: &str,
        numbers: RangeInclusive<u32>,
    ) -> Result<BTreeMap<Tile, T>> {
        let table = self.0.begin_read().map_err(failed)?.open_table(TILES).map_err(failed)?;
        let rows = table
            .range((video.0.as_str(), recipe, *numbers.start())..=(video.0.as_str(), recipe, *numbers.end()))
            .map_err(failed)?;
        rows.map(|row| {
            let (key, bytes) = row.map_err(failed)?;
            Ok((Tile(key.value().2), postcard::from_bytes(bytes.value()).map_err(failed)?))
        })
        .collect()
    }

    pub fn remove_all_tiles(&self, video: &VideoId) -> Result<()> {
        self.write(|write| {
            revise(write, video.0.as_bytes())?;
            let all = (video.0.as_str(), "", 0)..(video.0.as_str(), "\u{10ffff}", 0);
            write.open_table(TILES).map_err(failed)?.retain_in(all, |_, _| false).map_err(failed)
        })
    }

    pub fn remove_tiles(&self, video: &VideoId, tiles: &[(String, Tile)]) -> Result<()> {
        if tiles.is_empty() {
            return Ok(());
        }
        self.write(|write| {
            revise(write, video.0.as_bytes())?;
            let mut table = write.open_table(TILES).map_err(failed)?;
            tiles.iter().try_for_each(|(recipe, tile)| {
                table.remove((video.0.as_str(), recipe.as_str(), tile.0)).map(drop).map_err(failed)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_from_before_revisions_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let (path, video) = (folder.path().join("db"), VideoId("a".into()));
        let store = Store::open(&path).unwrap().unwrap();
        store.put(Table::Videos, "a", &1).unwrap();
        store.put_tile(&video, "r", Tile(0), &7u8).unwrap();
        store.write(|write| write.delete_table(REVISIONS).map_err(failed)).unwrap();
        drop(store);
        let store = Store::open(&path).unwrap().unwrap();
        let before = store.revisions().unwrap()[&video];
        assert_eq!(store.tile(&video, "r", Tile(0)).unwrap(), Some(7u8));
        store.put_tile(&video, "r", Tile(1), &8u8).unwrap();
        assert_ne!(store.revision(&video).unwrap(), before);
    }

    #[test]
    fn tiles_are_kept_apart_by_video_and_recipe_and_outlast_the_process_that_held_them() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let (a, ab) = (VideoId("a".into()), VideoId("ab".into()));
        let store = Store::open(&path).unwrap().unwrap();
        assert!(Store::open(&path).unwrap().is_none());
        for (video, recipe, tile, value) in
            [(&a, "r", 1, 1u8), (&a, "r", 0, 2), (&a, "r2", 0, 3), (&ab, "r", 0, 4), (&a, "r", 7, 5)]
        {
            store.put_tile(video, recipe, Tile(tile), &value).unwrap();
        }
        store.remove_tiles(&a, &[("r".into(), Tile(7))]).unwrap();
        drop(store);
        let store = Store::open(&path).unwrap().unwrap();
        assert_eq!(store.tiles::<u8>(&a, "r", 0..=9).unwrap(), BTreeMap::from([(Tile(0), 2), (Tile(1), 1)]));
    }
}
