//! Mounts each USB disk under /media, read-only, and lets go of it when it is pulled out.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use disk::devices::{attribute, entries};
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::tools::{identify, name_of, node};
use super::{MACHINE, SAFE, log};
use crate::layout::{MEDIA, USER};
use crate::{Explain, Result, UsbDisk};

pub fn follow() -> Result<()> {
    // None holds no file system, like a disk with partitions.
    let mut known = BTreeMap::<Volume, Option<UsbDisk>>::new();
    loop {
        let present = volumes();
        for (_, gone) in known.extract_if(.., |volume, _| !present.contains(volume)) {
            if let Some(UsbDisk { folder: Ok(folder), .. }) = gone {
                let _ = unmount(&folder, UnmountFlags::DETACH).map(|()| fs::remove_dir(&folder));
            }
        }
        for volume in present {
            known.entry(volume).or_insert_with_key(|volume| {
                let folder = attach(&node(&volume.device)).map_err(|fault| fault.message).transpose()?;
                log(format!("USB disk {}: {}", name_of(&volume.device), folder.as_ref().unwrap_or_else(|why| why)));
                Some(UsbDisk { device: name_of(&volume.device), folder })
            });
        }
        MACHINE.status.lock().usb_disks = known.values().flatten().cloned().collect();
        std::thread::sleep(Duration::from_secs(1));
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Volume {
    device: PathBuf,
    /// It tells a card from the last one in the same reader.
    sequence: String,
}

fn volumes() -> Vec<Volume> {
    let is_usb = |disk: &PathBuf| fs::read_link(disk).is_ok_and(|path| path.to_string_lossy().contains("/usb"));
    let is_ours = |disk: &PathBuf| MACHINE.disk.get().is_none_or(|ours| ours.holds(disk));
    let disks = entries("/sys/block")
        .into_iter()
        .filter(|disk| is_usb(disk) && !is_ours(disk) && attribute(disk, "size") != "0");
    let of_disk = |disk: PathBuf| {
        let (partitions, sequence) =
            (entries(&disk).into_iter().filter(|entry| entry.join("partition").exists()), attribute(&disk, "diskseq"));
        partitions.chain([disk]).map(move |device| Volume { device, sequence: sequence.clone() })
    };
    disks.flat_map(of_disk).filter(|volume| node(&volume.device).exists()).collect()
}

fn attach(device: &Path) -> Result<Option<String>> {
    let mut found = identify(device)?;
    let Some(kind) = found.remove("TYPE") else { return Ok(None) };
    let owned = format!("uid={USER},gid={USER}");
    let (driver, options) = match kind.as_str() {
        "vfat" => ("vfat", owned + ",utf8"),
        "exfat" => ("exfat", owned),
        "ntfs" => ("ntfs3", owned + ",iocharset=utf8"),
        // Replaying its journal would write to it.
        "ext3" | "ext4" => ("ext4", "noload".into()),
        "ext2" => ("ext4", String::new()),
        _ => return Err(format!("it is {kind}, and not FAT, exFAT, NTFS or ext4")).or_say("It cannot be read"),
    };
    // By its label, so that a video has the same path whichever port it is in.
    let name = |key| found.get(key).map(|text: &String| text.replace('/', "_").trim_start_matches('.').to_owned());
    let (label, id) = (name("LABEL").filter(|label| !label.is_empty()), name("UUID").unwrap_or_else(|| "disk".into()));
    let label = label.unwrap_or_else(|| id.clone());
    let names = [label.clone(), format!("{label}-{id}"), format!("{label}-{}", name_of(device))];
    let folder = names.map(|name| format!("{MEDIA}/{name}")).into_iter().find(|folder| fs::create_dir(folder).is_ok());
    let folder = folder.ok_or("no folder can be made for it").or_say("It cannot be read")?;
    let mounted =
        mount(device, &folder, driver, SAFE | MountFlags::RDONLY, &*CString::new(options).unwrap_or_default());
    mounted.inspect_err(|_| drop(fs::remove_dir(&folder))).or_say("It cannot be read").map(|()| Some(folder))
}
