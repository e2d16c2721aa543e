//! Files attached to a ChatGPT chat. Their addresses are signed and short-lived, so they are downloaded at once.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use evidence::{Code, Fault};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::fetch::Growing;
use crate::link::Site;
use crate::net::{Hosts, Web, broken};
use crate::{Result, Sites};

const OPENAI: [&str; 2] = ["*.oaiusercontent.com", "oaisdmntpr*.blob.core.windows.net"];
const WHO: &str = "The attachment's host";
const MOST_FRUITLESS_TRIES: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub download_url: String,
    pub file_id: String,
    pub file_name: Option<String>,
}

/// Without its address.
impl std::fmt::Debug for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.file_id.fmt(f)
    }
}

impl Sites {
    /// The file, which stays while it is open, and where it is. One with the same id is not downloaded again.
    pub fn attached(&self, Attachment { download_url, file_id, .. }: &Attachment) -> Result<(File, PathBuf)> {
        if file_id.trim().is_empty() {
            return Err(Code::InvalidArgument.because("The attachment has no file_id."));
        }
        self.cache.with_file(&format!("attachment {file_id}"), |path, _| {
            if !path.exists() {
                let url = Url::parse(download_url)
                    .map_err(|_| Code::InvalidUrl.because("The attachment's download_url is not valid."))?;
                let hosts = [Hosts::new(&OPENAI), self.station(Site::Other).guard.hosts.clone()].into_iter().collect();
                let (web, scratch) = (self.web_for(hosts)?, self.scratch()?);
                let staged = scratch.path().join("attachment");
                let mut file = File::create(&staged).map_err(Fault::unwritable(&staged))?;
                let mut room = self.cache.growing();
                download(&web, &url, &mut file, &mut room)?;
                file.sync_all().and_then(|()| fs::rename(&staged, path)).map_err(Fault::unwritable(path))?;
            }
            let file = File::open(path).and_then(|file| file.lock_shared().map(|()| file));
            Ok((file.map_err(Fault::unwritable(path))?, path.to_owned()))
        })
    }
}

fn download(web: &Web, url: &Url, file: &mut File, room: &mut Growing) -> Result<()> {
    let (mut furthest, mut fruitless) = (0, 0);
    loop {
        let fault = match transfer(web, url, file, room) {
            Err(fault) if fault.code == Code::Network => fault,
            done => return done,
        };
        let reached = file.stream_position().map_err(unwritable)?;
        (fruitless, furthest) = (if reached > furthest { 0 } else { fruitless + 1 }, furthest.max(reached));
        if fruitless >= MOST_FRUITLESS_TRIES {
            return Err(fault);
        }
    }
}

/// Carries on from the file's position if the host allows, and starts again if not.
fn transfer(web: &Web, url: &Url, file: &mut File, room: &mut Growing) -> Result<()> {
    let reached = file.stream_position().map_err(unwritable)?;
    let response =
        web.get(url, &Vec::from_iter((reached > 0).then(|| ("Range".into(), format!("bytes={reached}-")))))?;
    let (mut position, length) = match (response.status(), response.content_range()) {
        (200, _) => (0, response.header("content-length").and_then(|length| length.parse().ok())),
        (_, Some((first, length))) if first == reached => (first, Some(length)),
        (400..429, _) => {
            return Err(Code::Unavailable.because("The attachment's link has expired; attach the file again."));
        }
        _ => return Err(response.refusal(WHO)),
    };
    file.set_len(position).and_then(|()| file.seek(SeekFrom::Start(position))).map_err(unwritable)?;
    let (mut body, mut buffer) = (response.body(), vec![0; 1 << 16]);
    loop {
        room.to(length.unwrap_or(0).max(position + buffer.len() as u64))?;
        match body.read(&mut buffer).map_err(|error| broken(WHO, &error))? {
            0 if length.is_some_and(|length| position < length) => {
                return Err(broken(WHO, &io::ErrorKind::UnexpectedEof.into()));
            }
            0 => return Ok(()),
            count => file.write_all(&buffer[..count]).map(|()| position += count as u64).map_err(unwritable)?,
        }
    }
}

fn unwritable(error: io::Error) -> Fault {
    Fault::unwritable(Path::new("The attachment"))(error)
}
