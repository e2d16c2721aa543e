//! Reading and writing rows and tiles.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::time::SystemTime;

use evidence::{Tile, VideoId};
use redb::{ReadableTable, TableDefinition, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::{Attempt, Trouble};
use crate::usage::{self, cost};
use crate::{Result, Store, failed};

/// Keyed by video, recipe and tile. A recipe names its values' layout, so they can be compact.
pub const TILES: TableDefinition<(&str, &str, u32), &[u8]> = TableDefinition::new("tiles");
/// For each video, a number that changes whenever its row, its jobs or its tiles do.
pub const REVISIONS: TableDefinition<&[u8], u64> = TableDefinition::new("revisions");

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
    pub(crate) const ALL: [Self; 4] = [Self::Videos, Self::Jobs, Self::Files, Self::Aliases];

    pub(crate) fn definition(self) -> TableDefinition<'static, &'static [u8], &'static [u8]> {
        TableDefinition::new(["videos", "jobs", "files", "aliases"][self as usize])
    }
}

pub fn tiles_of(video: &str) -> Range<(&str, &str, u32)> {
    (video, "", 0)..(video, "\u{10ffff}", 0)
}

/// The clock only keeps a new database from repeating the revisions of one that was deleted.
pub fn revise(write: &WriteTransaction, video: &[u8]) -> Attempt<()> {
    let mut table = write.open_table(REVISIONS)?;
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let next = table.get(video)?.map_or_else(now, |last| last.value() + 1);
    table.insert(video, next)?;
    Ok(())
}

/// None removes the tile. The video is charged for the difference.
pub fn set_tile(write: &WriteTransaction, video: &str, recipe: &str, tile: u32, bytes: Option<&[u8]>) -> Attempt<()> {
    let mut table = write.open_table(TILES)?;
    let old = match bytes {
        Some(bytes) => table.insert((video, recipe, tile), bytes)?,
        None => table.remove((video, recipe, tile))?,
    };
    let cost_of = |bytes: &[u8]| cost(recipe, bytes) as i64;
    usage::charge(write, video, bytes.map_or(0, cost_of) - old.map_or(0, |old| cost_of(old.value())))
}

impl Store {
    pub fn get<T: DeserializeOwned>(&self, table: Table, key: impl AsRef<[u8]>) -> Result<Option<T>> {
        self.database.read(|read| {
            let row =
                read.open_table(table.definition())?.get(key.as_ref())?.map(|row| serde_json::from_slice(row.value()));
            row.transpose().map_err(Trouble::suspect)
        })
    }

    pub fn all<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<T>> {
        self.database.read(|read| {
            let table = read.open_table(table.definition())?;
            table.iter()?.map(|row| serde_json::from_slice(row?.1.value()).map_err(Trouble::suspect)).collect()
        })
    }

    pub fn keys(&self, table: Table) -> Result<Vec<Vec<u8>>> {
        self.database
            .read(|read| read.open_table(table.definition())?.iter()?.map(|row| Ok(row?.0.value().to_vec())).collect())
    }

    pub fn revision(&self, video: &VideoId) -> Result<u64> {
        self.database.read(|read| {
            Ok(read.open_table(REVISIONS)?.get(video.0.as_bytes())?.map_or(0, |revision| revision.value()))
        })
    }

    /// Of every video in the catalogue.
    pub fn revisions(&self) -> Result<BTreeMap<VideoId, u64>> {
        self.database.read(|read| {
            let (videos, revisions) = (read.open_table(Table::Videos.definition())?, read.open_table(REVISIONS)?);
            // Both are in the order of their keys, so one walk does for thousands of lookups.
            let mut revisions = revisions.iter()?.collect::<std::result::Result<Vec<_>, _>>()?.into_iter().peekable();
            let rows = videos.iter()?.map(|row| {
                let id = row?.0;
                let passed = std::iter::from_fn(|| revisions.next_if(|(other, _)| other.value() <= id.value())).last();
                let revision =
                    passed.filter(|(other, _)| other.value() == id.value()).map_or(0, |(_, revision)| revision.value());
                Ok((VideoId(String::from_utf8_lossy(id.value()).into_owned()), revision))
            });
            rows.collect()
        })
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
        let (key, row) = (key.as_ref(), serde_json::to_vec(row).map_err(failed)?);
        self.database.write(|write| {
            let old = write
                .open_table(table.definition())?
                .insert(key, row.as_slice())?
                .map_or(0, |old| cost("", old.value()));
            if matches!(table, Table::Videos | Table::Jobs) {
                let (video, growth) = (String::from_utf8_lossy(key), cost("", &row) as i64 - old as i64);
                revise(write, key)?;
                usage::charge(write, &video, growth)?;
                // A job must be able to record that the quota has stopped it.
                if growth > 0 && matches!(table, Table::Videos) {
                    self.keep_to_quota(write, &video)?;
                }
            }
            Ok(())
        })
    }

    /// Other videos make room for it if the quota requires.
    pub fn put_tile(&self, video: &VideoId, recipe: &str, tile: Tile, result: &impl Serialize) -> Result<()> {
        let bytes = postcard::to_stdvec(result).map_err(failed)?;
        let _room = self.make_room(cost(recipe, &bytes))?;
        self.database.write(|write| {
            revise(write, video.0.as_bytes())?;
            set_tile(write, &video.0, recipe, tile.0, Some(&bytes))?;
            self.keep_to_quota(write, &video.0)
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
        self.database.read(|read| {
            let table = read.open_table(TILES)?;
            let rows = table
                .range((video.0.as_str(), recipe, *numbers.start())..=(video.0.as_str(), recipe, *numbers.end()))?;
            rows.map(|row| {
                let (key, bytes) = row?;
                Ok((Tile(key.value().2), postcard::from_bytes(bytes.value()).map_err(Trouble::suspect)?))
            })
            .collect()
        })
    }

    pub fn remove_all_tiles(&self, video: &VideoId) -> Result<()> {
        let tiles = self.dump(video)?.into_iter().flat_map(|dump| dump.tiles.into_keys());
        self.remove_tiles(video, &Vec::from_iter(tiles.map(|(recipe, tile)| (recipe, Tile(tile)))))
    }

    pub fn remove_tiles(&self, video: &VideoId, tiles: &[(String, Tile)]) -> Result<()> {
        if tiles.is_empty() {
            return Ok(());
        }
        self.database.write(|write| {
            revise(write, video.0.as_bytes())?;
            tiles.iter().try_for_each(|(recipe, tile)| set_tile(write, &video.0, recipe, tile.0, None))
        })
    }

    /// Whether the database was whole. It is rebuilt if not.
    pub fn verify(&self) -> Result<bool> {
        self.database.verify()
    }

    /// Frees the database's cache.
    pub fn rest(&self) -> Result<()> {
        self.database.reopen(false).map(drop)
    }

    pub fn compact(&self) -> Result<()> {
        self.database.compact()
    }
}
