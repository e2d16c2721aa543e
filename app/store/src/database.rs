//! Keeps redb usable. After a failed write it must be opened anew; a damaged file is set aside, and a new one is made from the pins.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use disk::Disk;
use evidence::{Code, Fault};
use parking_lot::{Mutex, RwLock};
use redb::{CompactionMode, Database, ReadTransaction, ReadableDatabase, WriteTransaction};

use crate::{Result, dump, failed, usage};

pub const FILE: &str = "evidence.redb";
pub const DAMAGED: &str = "evidence.damaged.redb";
/// redb's default is 1 GiB.
const CACHE_BYTES: usize = 8 << 20;
/// A smaller file is verified whenever it is opened, which takes some milliseconds.
const QUICK_TO_VERIFY: u64 = 16 << 20;
const BETWEEN_SUSPICIONS: Duration = Duration::from_secs(60);

pub enum Trouble {
    Database(redb::Error),
    /// A row does not decode, or redb has panicked.
    Suspect(String),
    Refused(Fault),
}

pub type Attempt<T> = std::result::Result<T, Trouble>;

impl<E: Into<redb::Error>> From<E> for Trouble {
    fn from(error: E) -> Self {
        Self::Database(error.into())
    }
}

impl Trouble {
    pub fn suspect(error: impl ToString) -> Self {
        Self::Suspect(error.to_string())
    }

    fn is_of_the_disk(&self) -> bool {
        match self {
            Self::Database(redb::Error::Io(error)) => {
                !matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof)
            }
            Self::Database(error) => {
                matches!(error, redb::Error::PreviousIo | redb::Error::DatabaseClosed | redb::Error::Backend(_))
            }
            _ => false,
        }
    }

    fn into_fault(self) -> Fault {
        match self {
            Self::Database(redb::Error::Io(error)) if Fault::is_lack_of_room(&error) => {
                Code::DiskFull.because("The disk is full.")
            }
            Self::Database(error) => failed(error),
            Self::Suspect(why) => failed(why),
            Self::Refused(fault) => fault,
        }
    }
}

pub struct Handle {
    disk: Arc<Disk>,
    open: RwLock<Option<Database>>,
    suspected: Mutex<Option<Instant>>,
}

impl Handle {
    /// None while an older version, which knows no other lock, has it open.
    pub fn open(disk: Arc<Disk>) -> Result<Option<Self>> {
        let verifies = disk::bytes_in(&disk.data.join(FILE)) <= QUICK_TO_VERIFY;
        match open_or_rebuild(&disk, verifies) {
            Err(Trouble::Database(redb::Error::DatabaseAlreadyOpen)) => Ok(None),
            opened => Ok(Some(Self {
                open: Some(opened.map_err(Trouble::into_fault)?.0).into(),
                disk,
                suspected: Mutex::default(),
            })),
        }
    }

    pub fn read<T>(&self, work: impl Fn(&ReadTransaction) -> Attempt<T>) -> Result<T> {
        self.with(|database| work(&database.begin_read()?))
    }

    pub fn write<T>(&self, change: impl Fn(&WriteTransaction) -> Attempt<T>) -> Result<T> {
        self.disk.allow_commit()?;
        self.with(|database| commit(database, &change))
    }

    /// Whether it was whole. It is rebuilt if not. Nothing else can use it meanwhile.
    pub fn verify(&self) -> Result<bool> {
        self.reopen(true)
    }

    /// Opening it anew also empties its cache.
    pub fn reopen(&self, verifies: bool) -> Result<bool> {
        let mut slot = self.open.write();
        // Closing writes, and may meet the same damage.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(slot.take())));
        let (database, was_whole) = open_or_rebuild(&self.disk, verifies).map_err(Trouble::into_fault)?;
        *slot = Some(database);
        Ok(was_whole)
    }

    /// Gives its free pages back to the disk.
    pub fn compact(&self) -> Result<()> {
        self.disk.allow_commit()?;
        self.open
            .write()
            .as_mut()
            .map_or(Ok(false), |database| database.compact(CompactionMode::Balanced))
            .map(drop)
            .map_err(failed)
    }

    fn with<T>(&self, work: impl Fn(&Database) -> Attempt<T>) -> Result<T> {
        let attempt = || guarded(|| work(self.open.read().as_ref().ok_or(redb::Error::DatabaseClosed)?));
        let trouble = match attempt() {
            Err(trouble @ (Trouble::Database(_) | Trouble::Suspect(_))) => trouble,
            done => return done.map_err(Trouble::into_fault),
        };
        let mut suspected = self.suspected.lock();
        if trouble.is_of_the_disk() {
            self.reopen(false)?;
        } else if suspected.is_none_or(|at| at.elapsed() > BETWEEN_SUSPICIONS) {
            self.verify()?;
            *suspected = Some(Instant::now());
        }
        drop(suspected);
        attempt().map_err(Trouble::into_fault)
    }
}

pub fn commit<T>(database: &Database, change: impl Fn(&WriteTransaction) -> Attempt<T>) -> Attempt<T> {
    let mut write = database.begin_write()?;
    // Otherwise the first open after a kill walks the whole file.
    write.set_quick_repair(true);
    let result = change(&write)?;
    write.commit()?;
    Ok(result)
}

/// On some kinds of damage redb panics.
fn guarded<T>(work: impl FnOnce() -> Attempt<T>) -> Attempt<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Trouble::suspect("it is damaged")))
}

/// Also says whether the file was whole.
fn open_or_rebuild(disk: &Disk, verifies: bool) -> Attempt<(Database, bool)> {
    let path = disk.data.join(FILE);
    let open = || {
        let database =
            Database::builder().set_cache_size(CACHE_BYTES).set_check_integrity_on_open(verifies).create(&path)?;
        usage::prepare(&database)?;
        dump::follow_pins(&database, &disk.data)?;
        Ok(database)
    };
    match guarded(open) {
        Err(Trouble::Database(busy @ redb::Error::DatabaseAlreadyOpen)) => Err(busy.into()),
        Err(trouble) if !trouble.is_of_the_disk() => {
            std::fs::rename(&path, disk.data.join(DAMAGED))?;
            disk::log::event(format!(
                "The database was damaged, and has been set aside as {DAMAGED}. The library and the pins are whole; other videos will be analysed again."
            ));
            guarded(open).map(|database| (database, false))
        }
        opened => opened.map(|database| (database, true)),
    }
}
