//! Caption files that lie beside a video and carry its name, such as `talk.en.srt` for `talk.mp4`.

use std::cmp::Reverse;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use evidence::captions::Candidates;
use evidence::{Code, Tile, VideoId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sources::captions::{EXTENSIONS, MOST_BYTES, read_file};
use store::Store;

use crate::{Result, library};

/// Raise it when caption files are read differently.
const VERSION: u32 = 1;
const MOST_BYTES_IN_ALL: usize = MOST_BYTES * 2;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sidecar {
    name: String,
    /// What follows the video's own name, such as `.en.srt`.
    pub ending: OsString,
    /// Or why it was not read.
    pub bytes: std::result::Result<ByteBuf, String>,
}

impl Sidecar {
    /// It keeps a language tag that its name has.
    pub fn uploaded(name: &str, length: u64, content: &mut impl Read) -> Result<Self> {
        let refused = |why: &dyn std::fmt::Display| {
            Code::InvalidArgument.because(format!("The caption file was not added: {why}."))
        };
        if !library::has_extension(Path::new(name), &EXTENSIONS) {
            return Err(refused(&format!("its name must end in {}", EXTENSIONS.join(", "))));
        }
        let bytes = read(content, length, &mut { MOST_BYTES }).map_err(|why| refused(&why))?;
        sources::captions::parse(&bytes).map_err(|why| refused(&why))?;
        let is_tag =
            |part: &&str| (2..=7).contains(&part.len()) && part.bytes().all(|c| c.is_ascii_alphabetic() || c == b'-');
        let endings = Vec::from_iter(name.split('.').skip(1));
        let (kind, tag) =
            (endings.last().copied().unwrap_or_default(), endings.iter().copied().nth_back(1).filter(is_tag));
        let ending = tag.map_or(format!(".{kind}"), |tag| format!(".{tag}.{kind}"));
        Ok(Self { name: name.to_owned(), ending: ending.into(), bytes: Ok(bytes) })
    }
}

/// The newest first. `is_allowed` judges each file once it is open, so a link cannot lead anywhere else.
pub fn beside(video: &Path, is_allowed: impl Fn(&File) -> bool) -> Vec<Sidecar> {
    let (Some(folder), Some(stem), Some(whole)) = (video.parent(), video.file_stem(), video.file_name()) else {
        return Vec::new();
    };
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let related: Vec<OsString> = names.filter(|name| ending(name, stem).is_some()).collect();
    // `talk.part2.srt` belongs to `talk.part2.mp4`, and `talk.mkv.srt` to `talk.mkv`.
    let is_anothers = |name: &OsStr| {
        let others = related.iter().filter(|other| *other != whole && library::is_media(Path::new(other)));
        let mut claims = others
            .flat_map(|other| [Some(other.as_os_str()), Path::new(other).file_stem().filter(|other| *other != stem)])
            .flatten();
        claims.any(|claim| ending(name, claim).is_some())
    };
    let mut captions: Vec<&OsString> = related
        .iter()
        .filter(|name| library::has_extension(Path::new(name), &EXTENSIONS) && !is_anothers(name))
        .collect();
    captions.sort_by_cached_key(|&name| {
        (Reverse(folder.join(name).metadata().and_then(|found| found.modified()).ok()), name)
    });
    let mut room = MOST_BYTES_IN_ALL;
    let sidecar = |name: &OsString| {
        let bytes = match library::open(&folder.join(name)) {
            Ok(file) if !is_allowed(&file) => return None,
            Ok(file) => read(&file, file.metadata().map_or(0, |file| file.len()), &mut room),
            Err(_) => Err("it cannot be opened".to_owned()),
        };
        Some(Sidecar {
            name: name.to_string_lossy().into_owned(),
            ending: ending(name, whole).or(ending(name, stem))?.to_owned(),
            bytes,
        })
    };
    captions.into_iter().filter_map(sidecar).collect()
}

fn ending<'a>(name: &'a OsStr, stem: &OsStr) -> Option<&'a OsStr> {
    name.as_bytes().strip_prefix(stem.as_bytes()).filter(|rest| rest.starts_with(b".")).map(OsStr::from_bytes)
}

fn read(content: impl Read, length: u64, room: &mut usize) -> std::result::Result<ByteBuf, String> {
    let mut bytes = Vec::new();
    if length > MOST_BYTES as u64 {
        return Err("it is over the limit of 32 MB".into());
    }
    *room = room.checked_sub(length as usize).ok_or("the caption files come to over 64 MB")?;
    content.take(length).read_to_end(&mut bytes).map_err(|error| format!("it cannot be read ({error})"))?;
    Ok(bytes.into())
}

/// Stores their cues, and returns the key that they are kept under. It changes whenever the files do.
pub fn keep(store: &Store, video: &VideoId, sidecars: &[Sidecar]) -> Result<String> {
    if sidecars.is_empty() {
        return Ok(String::new());
    }
    let mut hasher = blake3::Hasher::new();
    for Sidecar { name, bytes, .. } in sidecars {
        let content: &[u8] = match bytes {
            Ok(bytes) => bytes,
            Err(why) => why.as_bytes(),
        };
        hasher.update(name.as_bytes()).update(blake3::hash(content).as_bytes());
    }
    let key = format!("caption-files/{VERSION}/{}", &hasher.finalize().to_hex()[..16]);
    if store.tile::<()>(video, &key, Tile(0))?.is_none() {
        let read = |Sidecar { name, bytes, .. }: &Sidecar| {
            bytes.as_ref().map_or_else(|why| Candidates::refusing(name, why), |bytes| read_file(name, bytes))
        };
        store.put_tile(video, &key, Tile(0), &sidecars.iter().map(read).collect::<Candidates>())?;
    }
    Ok(key)
}

/// The same for those that came from a site.
pub fn keep_fetched(store: &Store, video: &VideoId, captions: &Candidates) -> Result<String> {
    let key = format!("site-captions/{VERSION}/{}", &blake3::hash(format!("{captions:?}").as_bytes()).to_hex()[..16]);
    store.put_tile(video, &key, Tile(0), captions)?;
    Ok(key)
}

pub fn kept(store: &Store, video: &VideoId, key: Option<&str>) -> Result<Candidates> {
    Ok(store.tile(video, key.unwrap_or_default(), Tile(0))?.unwrap_or_default())
}
