//! The boot partition. FAT has no journal, so it is writable only for the moments in which it is changed.

use std::fs;
use std::path::{Path, PathBuf};

use disk::devices::entries;
use evidence::Fault;
use parking_lot::Mutex;
use rustix::mount::{MountFlags, mount, mount_remount};

use super::partitions::{BOOT as NUMBER, Disk};
use super::tools::{name_of, run, tool};
use super::{SAFE, log, network, problem, server};
use crate::boot_file::{BLANK, Wishes};
use crate::layout::{BOOT, NAME};
use crate::{Explain, Result};

const OPTIONS: &str = "umask=022,tz=UTC";
const COMPLAINT: &str = "problem.txt";
const MOST_FILE_BYTES: u64 = 64 << 10;

pub static CHANGING: Mutex<()> = Mutex::new(());

pub fn mount_from(disk: &Disk) -> Result<()> {
    let device = disk.partition(NUMBER)?;
    run(tool("fsck.fat").arg("-a").arg(&device), 0..=1).map(drop).unwrap_or_else(|fault| log(fault.message));
    let options = std::ffi::CString::new(OPTIONS).unwrap_or_default();
    mount(&device, BOOT, "vfat", SAFE | MountFlags::RDONLY, &*options)
        .or_say("The boot partition cannot be mounted")?;
    // What fsck saves of a file that a power cut broke would fill the partition.
    let remains =
        Vec::from_iter(entries(BOOT).into_iter().filter(|file| name_of(file).to_lowercase().ends_with(".rec")));
    if !remains.is_empty() {
        let _ = change(|_| remains.iter().try_for_each(fs::remove_file).or_say(""));
    }
    Ok(())
}

pub fn change<T>(change: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let _one_at_a_time = CHANGING.lock();
    mount_remount(BOOT, SAFE, OPTIONS).or_say("The boot partition cannot be written")?;
    let result = change(Path::new(BOOT));
    // It also writes out all that is pending.
    mount_remount(BOOT, SAFE | MountFlags::RDONLY, OPTIONS).or_say("The boot partition cannot be written").and(result)
}

/// Windows hides a name's ending, so people add a second.
fn owners_files() -> [PathBuf; 2] {
    ["txt", "txt.txt"].map(|ending| Path::new(BOOT).join(format!("{NAME}.{ending}")))
}

/// A file with a mistake stays as it is, and none of it is obeyed.
pub fn obey_owner() {
    for file in owners_files().iter().filter(|file| file.exists()) {
        let complaint = Path::new(BOOT).join(COMPLAINT);
        let Err(fault) = obey(file, &complaint) else { continue };
        let text = format!("{} on the boot partition was not obeyed. {}", name_of(file), fault.message);
        problem(&text);
        if fs::read_to_string(&complaint).ok().as_ref() != Some(&text) {
            let _ = change(|_| fs::write(&complaint, &text).or_say(""));
        }
    }
}

fn obey(file: &Path, complaint: &Path) -> Result<()> {
    let is_small = file.metadata().is_ok_and(|file| file.len() <= MOST_FILE_BYTES);
    is_small.ok_or("it is over 64 kB").or_say("It cannot be read")?;
    let wishes = Wishes::read(&fs::read(file).or_say("It cannot be read")?)?;
    if wishes == Wishes::default() {
        return Ok(());
    }
    // Inside the change, so that a file which cannot be emptied does not reset the password at every start.
    change(|_| {
        if wishes.resets_password || wishes.claim_code.is_some() {
            let mut panel = server::command();
            panel.arg("panel").args(wishes.claim_code.map(|code| format!("--code={code}")));
            run(panel.args(wishes.resets_password.then_some("reset")), 0..=0)?;
        }
        if let Some(fixed) = wishes.addressing {
            network::try_addressing(fixed);
            network::keep_addressing()?;
        }
        let _ = fs::remove_file(complaint);
        fs::write(file, BLANK.replace('\n', "\r\n")).map_err(Fault::unwritable(file))
    })
}
