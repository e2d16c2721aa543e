//! The systems on the boot partition, and how each loader is told to try a new one once.
//!
//! systemd-boot starts the highest version, and counts a try down in the file's name. U-Boot cannot rename, so its script
//! reads `versions.txt`, and starts `next` only if it can delete the file `try`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use disk::devices::entries;
use rustix::fs::{Advice, fadvise};
use serde::{Deserialize, Serialize};

use super::tools::name_of;
use crate::layout::NAME;
use crate::release::{Loader, Release};
use crate::update::Manifest;
use crate::{Explain, Result};

const SYSTEMS: &str = "EFI/Linux";
const ARRIVING: &str = "arriving.tmp";
const TRIAL: &str = "trial.json";
/// One sector, which is written over in place, so that a power cut leaves the old text or the new.
const VERSIONS_BYTES: usize = 512;
const UNWRITABLE: &str = "The boot partition cannot be written";

/// It stays after a rollback, until the next update.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub version: String,
    pub previous: String,
    /// If the system could say so itself.
    pub failure: Option<String>,
}

impl Trial {
    pub fn read(boot: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(boot.join(TRIAL)).ok()?).ok()
    }

    pub fn write(&self, boot: &Path) -> Result<()> {
        fs::write(boot.join(TRIAL), serde_json::json!(self).to_string()).and_then(|()| sync(boot)).or_say(UNWRITABLE)
    }
}

/// The running system's file is never touched.
pub fn install(boot: &Path, running: &Release, manifest: &Manifest, system: impl Read) -> Result<()> {
    let arriving = boot.join(SYSTEMS).join(ARRIVING);
    let receive = || {
        let others = entries(boot.join(SYSTEMS)).into_iter().filter(|file| !is_of(file, &running.version));
        let mut stale = others.chain([boot.join("try"), boot.join(TRIAL)]).filter(|file| file.exists());
        stale.try_for_each(fs::remove_file).and_then(|()| sync(boot))?;
        let mut file = io::BufWriter::with_capacity(1 << 20, File::create(&arriving)?);
        io::copy(&mut system.take(manifest.bytes), &mut file)?;
        let file = file.into_inner()?;
        file.sync_all()?;
        // So that it is the disk which is read back.
        fadvise(&file, 0, None, Advice::DontNeed)?;
        File::open(&arriving)
    };
    let received = receive().or_say("The update cannot be stored").and_then(|file| manifest.check(file));
    received.inspect_err(|_| drop(fs::remove_file(&arriving)))?;
    Trial { version: manifest.version.clone(), previous: running.version.clone(), failure: None }.write(boot)?;
    let offer = || match running.loader {
        Loader::SystemdBoot => fs::rename(&arriving, file_of(boot, &format!("{}+1", manifest.version))),
        Loader::UBoot => {
            fs::rename(&arriving, file_of(boot, &manifest.version))?;
            write_versions(boot, &format!("current={}\nnext={}\n", running.version, manifest.version))?;
            fs::write(boot.join("try"), "")
        }
    };
    offer().or_say(UNWRITABLE)
}

/// It can be done again after a power cut.
pub fn confirm(boot: &Path, loader: Loader, trial: &Trial) -> Result<()> {
    let kept = file_of(boot, &trial.version);
    let confirmed = match loader {
        Loader::SystemdBoot => {
            let counted =
                entries(boot.join(SYSTEMS)).into_iter().find(|file| is_of(file, &trial.version) && *file != kept);
            counted.map_or(Ok(()), |counted| fs::rename(counted, kept)).and_then(|()| sync(boot))
        }
        Loader::UBoot => write_versions(boot, &format!("current={}\nprevious={}\n", trial.version, trial.previous)),
    };
    confirmed.and_then(|()| fs::remove_file(boot.join(TRIAL))).or_say(UNWRITABLE)
}

fn file_of(boot: &Path, version: &str) -> PathBuf {
    boot.join(SYSTEMS).join(format!("{NAME}_{version}.efi"))
}

fn is_of(file: &Path, version: &str) -> bool {
    name_of(file).strip_prefix(&format!("{NAME}_{version}")).is_some_and(|rest| rest == ".efi" || rest.starts_with('+'))
}

fn write_versions(boot: &Path, text: &str) -> io::Result<()> {
    sync(boot)?;
    let mut file = File::options().write(true).open(boot.join("versions.txt"))?;
    file.write_all(format!("{text:\n<VERSIONS_BYTES$}").as_bytes()).and_then(|()| file.sync_all())
}

fn sync(boot: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(boot)?)?)
}
