//! All that the database holds of one video, as a file. Pins and backups are made of these.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::Path;

use evidence::{Code, VideoId};
use redb::{Database, ReadableTable, WriteTransaction};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::database::{Attempt, commit};
use crate::rows::{TILES, revise, set_tile, tiles_of};
use crate::usage::{self, Class, cost};
use crate::{Result, Store, Table, failed};

/// Its name in a pin's folder.
pub const PIN_EVIDENCE: &str = "evidence.bin";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Dump {
    pub id: VideoId,
    /// Its rows, as JSON.
    pub video: ByteBuf,
    pub jobs: Option<ByteBuf>,
    /// By recipe and number.
    pub tiles: BTreeMap<(String, u32), ByteBuf>,
}

impl Dump {
    /// The format as four bytes, the BLAKE3 hash of the rest, and the rest in postcard.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let body = postcard::to_stdvec(self).map_err(failed)?;
        Ok([&disk::format::FORMAT.to_le_bytes(), blake3::hash(&body).as_bytes().as_slice(), &body].concat())
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Code::StorageError.because("A video's saved evidence is damaged.");
        let (format, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
        disk::format::accept(u32::from_le_bytes(*format), "A video's saved evidence")?;
        let (_, body) =
            rest.split_first_chunk::<32>().filter(|(hash, body)| blake3::hash(body) == **hash).ok_or_else(damaged)?;
        postcard::from_bytes(body).map_err(|_| damaged())
    }

    /// Whatever the database has already stays as it is.
    fn add_to(&self, write: &WriteTransaction, class: Class) -> Attempt<()> {
        let id = self.id.0.as_str();
        for (table, row) in [(Table::Videos, Some(&self.video)), (Table::Jobs, self.jobs.as_ref())] {
            let mut table = write.open_table(table.definition())?;
            if let Some(row) = row.filter(|_| table.get(id.as_bytes()).is_ok_and(|known| known.is_none())) {
                table.insert(id.as_bytes(), row.as_slice())?;
                usage::charge(write, id, cost("", row) as i64)?;
            }
        }
        for ((recipe, tile), bytes) in &self.tiles {
            if write.open_table(TILES)?.get((id, recipe.as_str(), *tile))?.is_none() {
                set_tile(write, id, recipe, *tile, Some(bytes))?;
            }
        }
        revise(write, id.as_bytes())?;
        usage::classify(write, id, class)
    }
}

impl Store {
    /// As of one moment.
    pub fn dump(&self, video: &VideoId) -> Result<Option<Dump>> {
        self.database.read(|read| {
            let row = |table: Table| {
                Attempt::Ok(
                    read.open_table(table.definition())?
                        .get(video.0.as_bytes())?
                        .map(|row| row.value().to_vec().into()),
                )
            };
            let (Some(described), table) = (row(Table::Videos)?, read.open_table(TILES)?) else { return Ok(None) };
            let tiles = table.range(tiles_of(&video.0))?.map(|row| {
                let (key, bytes) = row?;
                Ok(((key.value().1.to_owned(), key.value().2), bytes.value().to_vec().into()))
            });
            Ok(Some(Dump {
                id: video.clone(),
                video: described,
                jobs: row(Table::Jobs)?,
                tiles: tiles.collect::<Attempt<_>>()?,
            }))
        })
    }

    /// Only a pin may pass the quota.
    pub fn import(&self, dump: &Dump, class: Class) -> Result<()> {
        let cost = dump.tiles.iter().map(|((recipe, _), bytes)| cost(recipe, bytes)).sum();
        let _room = if class == Class::Pinned { self.disk.reserve(cost) } else { self.make_room(cost) }?;
        self.database.write(|write| {
            dump.add_to(write, class)?;
            if class == Class::Pinned { Ok(()) } else { self.keep_to_quota(write, &dump.id.0) }
        })
    }
}

/// The folders in `pins/` are the truth: this brings in those that the database lacks, and frees those that have gone.
pub fn follow_pins(database: &Database, data: &Path) -> Attempt<()> {
    let folders = fs::read_dir(data.join("pins")).into_iter().flatten().flatten();
    let present: HashSet<VideoId> =
        folders.filter_map(|folder| folder.file_name().into_string().ok()).map(VideoId).collect();
    let known = usage::pinned(database)?;
    for VideoId(id) in known.difference(&present) {
        commit(database, |write| usage::classify(write, id, Class::Owned))?;
    }
    for VideoId(id) in present.difference(&known) {
        match Dump::from_bytes(&fs::read(data.join("pins").join(id).join(PIN_EVIDENCE)).unwrap_or_default()) {
            Ok(dump) => commit(database, |write| dump.add_to(write, Class::Pinned))?,
            Err(fault) => disk::log::event(format!("The pin {id:?} is left as it is. {}", fault.message)),
        }
    }
    Ok(())
}
