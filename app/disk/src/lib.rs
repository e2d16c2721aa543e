//! The data folder: its format, its free room, writes that a kill cannot tear, and the log.

mod age;
pub mod devices;
mod files;
pub mod format;
pub mod log;
mod room;

pub use age::{is_expired, is_plausible};
pub use files::{bytes_in, replace, scratch, sweep, sync_folder};
pub use room::{Disk, Reservation, size};

type Result<T> = std::result::Result<T, evidence::Fault>;
