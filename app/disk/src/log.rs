//! `log.txt` in the data folder, and the one before it. Callers give it no arguments, addresses or words from a video.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use chrono::{SecondsFormat, Utc};
use evidence::matching::one_line;
use parking_lot::Mutex;

const MOST_BYTES: u64 = 1 << 20;
const LONGEST_LINE: usize = 600;
pub const FILES: [&str; 2] = ["log.txt", "log.old.txt"];

static FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);

pub fn open(data: &Path) {
    *FOLDER.lock() = Some(data.to_owned());
}

/// Something that the owner should hear of, so it goes to standard error too.
pub fn event(text: impl std::fmt::Display) {
    // Unlike `eprintln`, this survives a closed terminal and a full disk.
    let _ = writeln!(io::stderr(), "video-evidence: {text}");
    line(text);
}

pub fn line(text: impl std::fmt::Display) {
    let line = format!(
        "{} {:.LONGEST_LINE$}\n",
        Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
        one_line(&text.to_string())
    );
    // A log that cannot be written must not stop the work.
    let _ = FOLDER.lock().as_ref().map(|folder| append(folder, &line));
}

fn append(folder: &Path, line: &str) -> io::Result<()> {
    let [current, old] = FILES.map(|name| folder.join(name));
    if fs::metadata(&current).is_ok_and(|file| file.len() + line.len() as u64 > MOST_BYTES) {
        fs::rename(&current, old)?;
    }
    File::options().create(true).append(true).mode(0o600).open(current)?.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_bounded_and_a_line_cannot_forge_another() {
        let folder = tempfile::tempdir().unwrap();
        open(folder.path());
        (0..6000).for_each(|number| line(format!("{number}\nforged {}", "x".repeat(900))));
        let texts = FILES.map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
        assert!(texts.iter().all(|text| text.len() as u64 <= MOST_BYTES && !text.contains("\nforged")));
        assert!(texts[0].contains("Z 5999 ") && fs::read_dir(folder.path()).unwrap().count() == 2);
    }
}
