//! `pin`, `unpin`, `library remove`, `disk-check`, `cleanup`, `backup` and `restore`.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::ExitCode;

use engine::{Caller, Cleaned, Client, Deleted, DiskUse, Opening, Restored, size};
use evidence::{Code, Fault};
use rustix::fs::{AtFlags, CWD, Mode, OFlags};

use crate::{analyze, print};

pub fn pin(client: &Client, source: &OsStr) -> Result<(), Fault> {
    let record = analyze::last(client, source)?.record;
    client.pin(record.video_id)?;
    print(&format!("Pinned {:?}.\n", record.title))
}

pub fn unpin(client: &Client, source: &OsStr) -> Result<(), Fault> {
    let video = client.open(Caller::Owner, source, Opening::default())?.video;
    client.unpin(video.id)?;
    print(&format!("Unpinned {:?}.\n", video.title))
}

pub fn remove(client: &Client, source: &OsStr) -> Result<(), Fault> {
    let Deleted { title, with_file } =
        client.delete(client.open(Caller::Owner, source, Opening::default())?.video.id)?;
    print(&format!("Deleted the evidence of {title:?}{}.\n", if with_file { ", and the library's copy" } else { "" }))
}

/// It fails if the database was damaged, or there is no room to work.
pub fn check(client: &Client, as_json: bool) -> Result<ExitCode, Fault> {
    let disk = client.disk_use(true)?;
    let DiskUse { free, kept_free, evidence, evidence_quota, fetched_media, media_quota, library, pins, other, .. } =
        disk;
    let is_whole = disk.database_was_whole == Some(true);
    let mut rows = vec![
        format!("evidence       {} of {}", size(evidence), size(evidence_quota)),
        format!("fetched media  {} of {}", size(fetched_media), size(media_quota)),
        format!("library        {}", size(library)),
        format!("pins           {}", size(pins)),
    ];
    rows.extend(disk.pinned_videos.iter().map(|(id, title)| format!("  {id} {title:?}")));
    rows.push(format!("other          {}", size(other)));
    rows.push(format!("free           {}, of which {} is kept free", size(free), size(kept_free)));
    rows.push(format!("database       {}", if is_whole { "whole" } else { "was damaged, and has been rebuilt" }));
    print(&(if as_json { serde_json::json!(disk).to_string() } else { rows.join("\n") } + "\n"))?;
    Ok(if is_whole && free > kept_free { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn clean(client: &Client, is_dry_run: bool) -> Result<(), Fault> {
    let Cleaned { videos, evidence_bytes, media_files, media_bytes } = client.clean(is_dry_run)?;
    let (verb, titles) = (
        if is_dry_run { "Would remove" } else { "Removed" },
        videos.iter().map(|(id, title)| format!("  {id} {title:?}\n")),
    );
    let (evidence, media) = (size(evidence_bytes), size(media_bytes));
    print(&format!(
        "{verb} fetched files: {media_files} ({media}); videos' evidence: {} ({evidence}).\n{}",
        videos.len(),
        String::from_iter(titles)
    ))
}

pub fn back_up(client: &Client, path: &Path, replaces: bool) -> Result<(), Fault> {
    if path.symlink_metadata().is_ok_and(|found| !replaces || !found.is_file()) {
        return Err(
            Code::InvalidArgument.because(format!("{path:?} exists; name a new file, or add --force to replace one."))
        );
    }
    let path = std::path::absolute(path).map_err(Fault::unwritable(path))?;
    let folder = path.parent().unwrap_or(&path);
    // A file without a name leaves nothing behind if this is killed. Not every file system has them.
    let staged =
        match rustix::fs::open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR) {
            Ok(nameless) => {
                let file = File::from(nameless);
                client.back_up(&file)?;
                let name = |to: &Path| {
                    io::Result::Ok(rustix::fs::linkat(
                        CWD,
                        format!("/proc/self/fd/{}", file.as_raw_fd()),
                        CWD,
                        to,
                        AtFlags::SYMLINK_FOLLOW,
                    )?)
                };
                if replaces {
                    tempfile::Builder::new().make_in(folder, name).map(|named| Some(named.into_temp_path()))
                } else {
                    name(&path).map(|()| None)
                }
            }
            Err(_) => {
                let named = tempfile::NamedTempFile::new_in(folder).map_err(Fault::unwritable(&path))?;
                client.back_up(named.as_file())?;
                Ok(Some(named.into_temp_path()))
            }
        };
    let published = staged.and_then(|staged| staged.map_or(Ok(()), |staged| Ok(staged.persist(&path)?)));
    published.and_then(|()| File::open(folder)?.sync_all()).map_err(Fault::unwritable(&path))?;
    print(&format!("Backed up to {path:?}. Keys and tokens are not in it.\n"))
}

pub fn restore(client: &Client, path: &Path, overwrites: bool) -> Result<(), Fault> {
    let Restored { files, videos, kept, left_out } = client.restore(path, overwrites)?;
    let mut rows = vec![format!("Restored files: {files}; videos' evidence: {videos}.")];
    rows.extend(
        kept.iter()
            .map(|name| format!("Kept your {name:?}, which differs from the backup's; --overwrite replaces it.")),
    );
    rows.extend((left_out > 0).then(|| format!("The evidence of {left_out} videos did not fit in evidence_quota.")));
    print(&(rows.join("\n") + "\n"))
}
