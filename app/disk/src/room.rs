//! Room is reserved before anything is written, and a floor of the disk always stays free.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use evidence::{Code, Fault};
use parking_lot::Mutex;

use crate::Result;

const USUAL_FLOOR: u64 = 256 << 20;
/// A commit of the database needs this much, whatever it holds.
const FOR_A_COMMIT: u64 = 512 << 10;

type Reclaim = Box<dyn Fn(u64) + Send + Sync>;

pub struct Disk {
    pub data: PathBuf,
    floor: Option<u64>,
    reserved: Mutex<u64>,
    reclaim: OnceLock<Reclaim>,
}

pub struct Reservation(Arc<Disk>, u64);

impl Disk {
    /// Without a `floor`, 256 MiB or a twentieth of a small disk.
    pub fn new(data: PathBuf, floor: Option<u64>) -> Arc<Self> {
        Arc::new(Self { data, floor, reserved: Mutex::new(0), reclaim: OnceLock::new() })
    }

    /// It is asked to free so many bytes before a reservation is refused.
    pub fn reclaim_with(&self, reclaim: impl Fn(u64) + Send + Sync + 'static) {
        let _ = self.reclaim.set(Box::new(reclaim));
    }

    /// What is free, and the disk's size. A file system that does not say is taken to have room.
    pub fn space(&self) -> (u64, u64) {
        let known = rustix::fs::statvfs(&self.data).ok().filter(|disk| disk.f_blocks > 0);
        known.map_or((u64::MAX, u64::MAX), |disk| (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize))
    }

    pub fn floor(&self) -> u64 {
        self.floor.unwrap_or_else(|| USUAL_FLOOR.min(self.space().1 / 20)).max(FOR_A_COMMIT * 2)
    }

    pub fn reserve(self: &Arc<Self>, bytes: u64) -> Result<Reservation> {
        let attempt = || {
            let mut reserved = self.reserved.lock();
            match self.floor().saturating_add(*reserved).saturating_add(bytes).saturating_sub(self.space().0) {
                0 => {
                    *reserved += bytes;
                    Ok(Reservation(self.clone(), bytes))
                }
                lacking => Err(lacking),
            }
        };
        let again = |lacking| {
            self.reclaim.get().inspect(|reclaim| reclaim(lacking));
            attempt()
        };
        attempt().or_else(again).map_err(|_| self.full(bytes))
    }

    /// A few small rows may be written into the floor, so that what is stored can still be opened and deleted.
    pub fn allow_commit(&self) -> Result<()> {
        (self.space().0 >= FOR_A_COMMIT).ok_or_else(|| self.full(FOR_A_COMMIT))
    }

    fn full(&self, needed: u64) -> Fault {
        let [needed, free, floor] = [needed, self.space().0, self.floor()].map(size);
        Code::DiskFull
            .because(format!("The disk is too full: {needed} is needed, {free} is free, and {floor} is kept free."))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        *self.0.reserved.lock() -= self.1;
    }
}

/// For people.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
