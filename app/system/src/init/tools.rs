//! The few other programs in the image, and the names of devices.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Explain, Result};

pub fn tool(name: &str) -> Command {
    let mut command = Command::new(Path::new("/usr/sbin").join(name));
    command.env_clear();
    command
}

/// Returns what it printed. `fine` are the exit codes that are no failure.
pub fn run(command: &mut Command, fine: RangeInclusive<i32>) -> Result<String> {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    let output = command.stdin(Stdio::null()).output().or_say(format!("{name} cannot be started"))?;
    if output.status.code().is_some_and(|code| fine.contains(&code)) {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let why = said.lines().rfind(|line| !line.trim().is_empty()).map_or(output.status.to_string(), str::to_owned);
    Err(why.trim_start_matches("video-evidence: ").trim_end_matches('.')).or_say(format!("{name} failed"))
}

/// What a device holds, by blkid's names. Without `TYPE`, it holds no file system.
pub fn identify(device: &Path) -> Result<HashMap<String, String>> {
    let said = run(tool("blkid").args(["--probe", "--output=udev", "--no-part-details"]).arg(device), 0..=2)?;
    let pairs = said.lines().filter_map(|line| line.strip_prefix("ID_FS_")?.split_once('='));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// From its folder in /sys.
pub fn node(device: &Path) -> PathBuf {
    Path::new("/dev").join(name_of(device))
}
