//! The disk that the box started from, and its partition table.

use std::fs::{self, File};
use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use disk::devices::{attribute, entries};
use gptman::{GPT, GPTPartitionEntry};
use rustix::mount::mount;

use super::tools::node;
use super::{SAFE, kernel};
use crate::{Explain, Result};

pub const BOOT: u32 = 1;
pub const DATA: u32 = 2;
const BOOT_NAME: &str = "video-evidence-boot";
const DATA_NAME: &str = "video-evidence-data";
const LINUX_DATA: [u8; 16] = 0x0FC63DAF_8483_4772_8E79_3D69D8477DE4_u128.to_be_bytes();
const ALIGNMENT: u64 = 1 << 20;
const LOADED_FROM: &str = "/sys/firmware/efi/efivars/LoaderDevicePartUUID-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f";
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const UNCHANGEABLE: &str = "The partition table cannot be changed";

/// By its folder in /sys.
pub struct Disk(PathBuf);

impl Disk {
    /// USB and SD cards take a while to appear.
    pub fn find() -> Result<Self> {
        let (began, loaded_from) = (Instant::now(), loaded_from());
        let is_ours = |table: GPT| {
            table[BOOT].partition_name.as_str() == BOOT_NAME
                && loaded_from.is_none_or(|id| id == table[BOOT].unique_partition_guid)
        };
        while began.elapsed() < LONGEST_WAIT {
            let mut disks = entries("/sys/block").into_iter().map(Self).filter(|disk| disk.partition(BOOT).is_ok());
            if let Some(disk) = disks.find(|disk| disk.table().is_ok_and(is_ours)) {
                return Ok(disk);
            }
            std::thread::sleep(Duration::from_millis(30));
        }
        Err("the image may lack its driver").or_say("The disk that the box started from cannot be found")
    }

    pub fn holds(&self, device: &Path) -> bool {
        device.canonicalize().is_ok_and(|device| self.0.canonicalize().is_ok_and(|disk| device.starts_with(disk)))
    }

    pub fn partition(&self, number: u32) -> Result<PathBuf> {
        let found = entries(&self.0).into_iter().find(|entry| attribute(entry, "partition") == number.to_string());
        found.map(|entry| node(&entry)).filter(|node| node.exists()).ok_or(number).or_say("The disk lacks a partition")
    }

    fn table(&self) -> gptman::Result<GPT> {
        GPT::find_from(&mut std::io::BufReader::new(File::open(node(&self.0))?))
    }

    /// If the table has no data partition, gives the kernel one of all the free room, and returns the table to write.
    pub fn propose_data_partition(&self) -> Result<Option<GPT>> {
        let (mut table, mut file) =
            (self.table().or_say(UNCHANGEABLE)?, File::open(node(&self.0)).or_say(UNCHANGEABLE)?);
        if table[DATA].is_used() {
            return Ok(None);
        }
        let sector = table.sector_size;
        table.header.update_from(&mut file, sector).or_say(UNCHANGEABLE)?;
        let start = ((table[BOOT].ending_lba + 1) * sector).next_multiple_of(ALIGNMENT);
        let end = ((table.header.last_usable_lba + 1) * sector / ALIGNMENT * ALIGNMENT).max(start);
        let mut id = [0; 16];
        aws_lc_rs::rand::fill(&mut id).or_say(UNCHANGEABLE)?;
        table[DATA] = GPTPartitionEntry {
            partition_type_guid: as_stored(LINUX_DATA),
            unique_partition_guid: id,
            starting_lba: start / sector,
            ending_lba: end / sector - 1,
            attribute_bits: 0,
            partition_name: DATA_NAME.into(),
        };
        kernel::add_partition(&file, DATA, start..end).or_say("The disk has no room for data")?;
        Ok(Some(table))
    }

    pub fn forget_data_partition(&self) -> Result<()> {
        let mut table = self.table().or_say(UNCHANGEABLE)?;
        table.remove(DATA).or_say(UNCHANGEABLE)?;
        self.write(&table)
    }

    /// One copy is durable before the other is touched, so that a power cut leaves one whole.
    pub fn write(&self, table: &GPT) -> Result<()> {
        let write = || {
            let mut file = File::options().read(true).write(true).open(node(&self.0))?;
            let (sector, entries) = (table.sector_size, Vec::from_iter(table.iter().map(|(_, entry)| entry.clone())));
            let last = file.seek(SeekFrom::End(0))? / sector - 1;
            for (own, other, entries_at) in [(last, 1, table.header.last_usable_lba + 1), (1, last, 2)] {
                let mut header = table.header.clone();
                (header.primary_lba, header.backup_lba, header.partition_entry_lba) = (own, other, entries_at);
                header.write_into(&mut file, sector, &entries)?;
                file.sync_all()?;
            }
            GPT::write_protective_mbr_into(&mut file, sector)?;
            gptman::Result::Ok(file.sync_all()?)
        };
        write().or_say(UNCHANGEABLE)
    }
}

/// The partition that the firmware loaded us from, where it says. Another disk may hold another copy of the image.
fn loaded_from() -> Option<[u8; 16]> {
    mount("efivarfs", Path::new(LOADED_FROM).parent()?, "efivarfs", SAFE | rustix::mount::MountFlags::RDONLY, None)
        .ok()?;
    // Four bytes of attributes, and then UTF-16.
    let digits = Vec::from_iter(fs::read(LOADED_FROM).ok()?.into_iter().skip(4).filter(u8::is_ascii_hexdigit));
    Some(as_stored(hex::decode(digits).ok()?.try_into().ok()?))
}

/// The first three fields of a GUID are stored backwards.
fn as_stored(mut id: [u8; 16]) -> [u8; 16] {
    [0..4, 4..6, 6..8].into_iter().for_each(|field| id[field].reverse());
    id
}
