//! The database of videos, jobs and tiles. All of it is derived: the owner's files, settings and pins are kept elsewhere.
//!
//! Each write is a transaction of its own and is durable when it returns, so a process may be killed at any time.

mod database;
mod dump;
mod index;
mod rows;
mod usage;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use disk::Disk;
use evidence::{Code, Fault, VideoId};
use parking_lot::Mutex;

pub use database::{DAMAGED, FILE};
pub use dump::{Dump, PIN_EVIDENCE};
pub use index::{FOLDER as INDEX_FOLDER, Index, Indexed};
pub use rows::Table;
pub use usage::{Class, Hold, Usage};

type Result<T> = std::result::Result<T, Fault>;

pub struct Store {
    pub disk: Arc<Disk>,
    database: database::Handle,
    quota: AtomicU64,
    /// What the search index takes of the quota.
    index_bytes: AtomicU64,
    /// How many users each video has.
    holds: Arc<Mutex<HashMap<VideoId, usize>>>,
    /// The database's own lock is let go whenever it is opened anew.
    _lock: File,
}

impl Store {
    /// `None` while another process has it open.
    pub fn open(disk: Arc<Disk>, quota: u64) -> Result<Option<Self>> {
        let lock = File::open(&disk.data).map_err(Fault::unwritable(&disk.data))?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        disk::format::check(&disk.data)?;
        let Some(database) = database::Handle::open(disk.clone())? else { return Ok(None) };
        disk::sweep(&disk.data);
        disk::format::mark(&disk.data)
            .or_else(|fault| if fault.code == Code::DiskFull { Ok(()) } else { Err(fault) })?;
        let index_bytes = disk::bytes_in(&disk.data.join(index::FOLDER)).into();
        Ok(Some(Self { disk, database, quota: quota.into(), index_bytes, holds: Arc::default(), _lock: lock }))
    }
}

fn failed(error: impl ToString) -> Fault {
    Code::StorageError.because(format!("The database could not be used: {}.", error.to_string()))
}
