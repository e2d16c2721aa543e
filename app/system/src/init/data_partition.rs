//! Makes, checks and erases the data partition.
//!
//! It enters the partition table only once it is formatted. So one in the table is never formatted, whatever it looks
//! like, and a first start that was cut short simply begins again.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::partitions::{DATA as NUMBER, Disk};
use super::tools::{identify, run, tool};
use super::{SAFE, log, problem};
use crate::layout::DATA;
use crate::{Explain, Result};

/// e2fsck found nothing, or mended it.
const MENDED: std::ops::RangeInclusive<i32> = 0..=3;
/// The first copy of the superblock, with blocks of 4 KiB.
const SPARE_SUPERBLOCK: [&str; 4] = ["-b", "32768", "-B", "4096"];

/// There is then only room for a panel that says so.
pub static IS_IN_MEMORY: AtomicBool = AtomicBool::new(false);

pub fn mount_from(disk: &Disk) -> Result<()> {
    let Err(fault) = mount_partition(disk) else { return Ok(()) };
    problem(&format!(
        "The data partition cannot be used, so nothing can be stored. It has not been erased. {}",
        fault.message
    ));
    IS_IN_MEMORY.store(true, Ordering::Relaxed);
    mount("tmpfs", DATA, "tmpfs", SAFE, c"mode=755,size=32M").or_say("No folder for data can be made")
}

fn mount_partition(disk: &Disk) -> Result<()> {
    let proposed = disk.propose_data_partition()?;
    let device = disk.partition(NUMBER)?;
    if proposed.is_some() && !identify(&device)?.contains_key("TYPE") {
        log("Making the data partition.");
        // Videos are large, so few inodes do. A journal that is written over old bytes is safe by its checksums.
        let options =
            ["-qF", "-t", "ext4", "-b", "4096", "-i", "65536", "-m", "0", "-L", "data", "-E", "lazy_journal_init=1"];
        // e2fsck does not mend a damaged orphan file, and the kernel will not mount one.
        run(tool("mke2fs").args(options).args(["-O", "^orphan_file"]).arg(&device), 0..=0)?;
    } else {
        check(&device)?;
    }
    proposed.map_or(Ok(()), |table| disk.write(&table))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC | MountFlags::NOATIME;
    mount(&device, DATA, "ext4", flags, c"errors=remount-ro").or_say("It cannot be mounted")
}

fn check(device: &Path) -> Result<()> {
    let e2fsck = |options: &[&str]| run(tool("e2fsck").args(options).arg(device), MENDED).map(drop);
    e2fsck(&["-p"]).or_else(|fault| {
        log(format!("Repairing the data partition. {}", fault.message));
        e2fsck(&["-fy"]).or_else(|_| e2fsck(&[&["-fy"], &SPARE_SUPERBLOCK[..]].concat()))?;
        problem("The data partition was damaged, and has been repaired. Check the library, and think of replacing the disk.");
        Ok(())
    })
}

/// Nothing may be using it.
pub fn unmount_cleanly() -> Result<()> {
    unmount(DATA, UnmountFlags::empty()).or_say("The data partition cannot be unmounted")
}

/// The next start makes a new one. A power cut between the two steps leaves the old one, whole.
pub fn erase(disk: &Disk) -> Result<()> {
    let device = disk.partition(NUMBER)?;
    disk.forget_data_partition()?;
    let mut start = File::options().write(true).open(device).or_say("The data partition cannot be erased")?;
    start.write_all(&vec![0; 1 << 20]).and_then(|()| start.sync_all()).or_say("The data partition cannot be erased")
}
