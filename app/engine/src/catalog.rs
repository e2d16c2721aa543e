//! Knows videos by their content, and remembers where each was last found.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use evidence::matching::one_line;
use evidence::{Code, Fault, Probe, Stream, VideoId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sources::{Remote, Sites};
use store::{Store, Table};

use crate::library::{self, unreadable};
use crate::sidecars::{self, Sidecar};
use crate::supplier::Supplier;
use crate::workers::Input;
use crate::{Caller, Result, Settings, VideoInfo, pins};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Video {
    pub id: VideoId,
    pub title: String,
    pub probe: Probe,
    path: OsString,
    /// The key of the caption files that lay beside it when it was last opened. None if they were never looked for.
    #[serde(default)]
    pub caption_files: Option<String>,
    /// The owner has not analysed it, so other callers reach it only while its file is in the library's folders.
    #[serde(default)]
    pub is_private: bool,
    /// Where it was last opened as a file of the library. The owner may have opened another copy since.
    #[serde(default)]
    library_path: Option<OsString>,
    /// For a link, whose `path` is its address.
    #[serde(default)]
    pub remote: Option<Remote>,
}

/// Which of the catalogue's videos a caller may know of.
pub enum Reach {
    All,
    Library(Vec<PathBuf>),
}

impl Reach {
    pub fn of(caller: Caller, settings: &Settings) -> Result<Self> {
        if caller == Caller::Owner { Ok(Self::All) } else { library::roots(settings).map(Self::Library) }
    }

    pub fn holds(&self, video: &Video) -> bool {
        match self {
            Self::Library(roots) if video.is_private => {
                video.paths().any(|path| roots.iter().any(|root| path.starts_with(root)))
            }
            _ => true,
        }
    }

    /// The same answer for a video out of reach as for none.
    pub fn video(&self, store: &Store, id: &VideoId) -> Result<Video> {
        video(store, id).and_then(|video| if self.holds(&video) { Ok(video) } else { Err(unknown()) })
    }
}

impl Video {
    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// Where its file may be.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.path].into_iter().chain(&self.library_path).map(Path::new)
    }

    /// As it is known once the data folder is somewhere else.
    pub fn moved(self, from: &Path, to: &Path) -> Self {
        let moved =
            |path: OsString| Path::new(&path).strip_prefix(from).map_or(path.clone(), |rest| to.join(rest).into());
        Self { path: moved(self.path), library_path: self.library_path.map(moved), ..self }
    }

    pub fn of_link(id: VideoId, remote: Remote, probe: Probe, caption_files: String, is_private: bool) -> Self {
        let (title, path) = (remote.published.metadata.title.clone(), remote.ask.link.url().into());
        Self {
            id,
            title,
            probe,
            path,
            caption_files: Some(caption_files),
            is_private,
            library_path: None,
            remote: Some(remote),
        }
    }

    /// A link with its largest picture whose short side is at most this.
    pub fn seen_at(mut self, side: Option<u32>) -> Self {
        if let Some(remote) = &mut self.remote
            && let Some(rendition) = side.and_then(|side| remote.rendition(side))
        {
            (remote.side, self.probe.picture) = (rendition.side, Stream::Present(rendition.size));
        }
        self
    }

    /// As [`evidence::Options::picture_side`].
    pub fn picture_side(&self) -> Option<u32> {
        self.remote.as_ref().map(|remote| remote.side)
    }

    pub fn info(&self) -> VideoInfo {
        let link = match &self.remote {
            Some(remote) => remote.ask.link.moment(),
            None => url::Url::from_file_path(self.path()).map(String::from).unwrap_or_default() + "#t=",
        };
        VideoInfo { id: self.id.clone(), title: self.title.clone(), link, probe: self.probe.clone() }
    }
}

/// A video with its bytes in reach.
pub struct OpenVideo {
    pub video: Video,
    pub input: Input,
    stamp: Option<Stamp>,
}

/// While this stays the same, so does a file's content.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    bytes: u64,
    modified: (i64, i64),
    /// Catches a rewrite that put the old modification time back.
    changed: (i64, i64),
}

#[derive(PartialEq, Serialize, Deserialize)]
struct KnownFile {
    stamp: Stamp,
    video: VideoId,
}

impl Stamp {
    fn of(file: &File) -> io::Result<Self> {
        let found = file.metadata()?;
        let (modified, changed) = ((found.mtime(), found.mtime_nsec()), (found.ctime(), found.ctime_nsec()));
        Ok(Self { inode: found.ino(), bytes: found.len(), modified, changed })
    }
}

impl OpenVideo {
    /// Evidence from a file that is still being written would be stored under the wrong content. Renaming is fine.
    pub fn check_unchanged(&self) -> Result<()> {
        let (Input::File(file), Some(stamp)) = (&self.input, self.stamp) else { return Ok(()) };
        match Stamp::of(file) {
            Ok(now) if (now.bytes, now.modified) == (stamp.bytes, stamp.modified) => Ok(()),
            _ => Err(Code::SourceUnavailable
                .because("The file changed while it was being analysed; start again once it is complete.")),
        }
    }
}

pub fn content_id(file: &File) -> io::Result<VideoId> {
    let (mut hasher, mut buffer) = (blake3::Hasher::new(), vec![0; 1 << 20]);
    while let count @ 1.. = file.read_at(&mut buffer, hasher.count())? {
        hasher.update(&buffer[..count]);
    }
    Ok(VideoId(hasher.finalize().to_hex()[..32].to_owned()))
}

pub fn video(store: &Store, id: &VideoId) -> Result<Video> {
    store.get(Table::Videos, &id.0)?.ok_or_else(unknown)
}

pub fn unknown() -> Fault {
    Code::NotFound.because("No video has this id; open or analyse the video to get one.")
}

/// Lets every caller reach a video.
pub fn share(store: &Store, video: &Video) -> Result<Video> {
    let video = Video { is_private: false, ..video.clone() };
    store.put(Table::Videos, &video.id.0, &video)?;
    Ok(video)
}

/// The id of a file's content, if the file is as it was when last opened.
fn remembered(store: &Store, path: &Path, stamp: Stamp) -> Result<Option<VideoId>> {
    let known: Option<KnownFile> = store.get(Table::Files, path.as_os_str().as_bytes())?;
    Ok(known.filter(|known| known.stamp == stamp).map(|known| known.video))
}

/// Enters a file in the catalogue, unless it is not a video.
pub fn admit(store: &Store, path: &Path, file: File, sidecars: &[Sidecar], in_library: bool) -> Result<OpenVideo> {
    enter(store, path, file, |found, known| {
        let library_path =
            if in_library { Some(path.into()) } else { known.as_ref().and_then(|known| known.library_path.clone()) };
        let caption_files = Some(sidecars::keep(store, &found.id, sidecars)?);
        Ok(Video { caption_files, library_path, is_private: known.is_none_or(|known| known.is_private), ..found })
    })
}

/// The same for a file that a caller sent under this name. If the owner has it too, it stays known as theirs.
pub fn admit_copy(store: &Store, path: &Path, file: File, name: &Path) -> Result<OpenVideo> {
    enter(store, path, file, |found, known| {
        let title = found.probe.title.clone().unwrap_or_else(|| title_of(name));
        let video =
            known.filter(|known| !known.is_private && known.path().exists()).unwrap_or(Video { title, ..found });
        Ok(Video { is_private: false, ..video })
    })
}

/// `describe` makes its row from what is found in it, and from its last row if its content is known.
fn enter(
    store: &Store,
    path: &Path,
    file: File,
    describe: impl FnOnce(Video, Option<Video>) -> Result<Video>,
) -> Result<OpenVideo> {
    static READING: [Mutex<()>; 61] = [const { Mutex::new(()) }; _];
    let (stamp, file) = (Stamp::of(&file).map_err(|error| unreadable(path, error))?, Arc::new(file));
    // A caller who asks again while a large file is being read waits for that reading, and does not start another.
    let _reading = READING[stamp.inode as usize % READING.len()].lock();
    let known = remembered(store, path, stamp)?.map(|id| store.get::<Video>(Table::Videos, &id.0)).transpose()?;
    let (id, probe) = match known.flatten() {
        Some(video) => (video.id, video.probe),
        None => {
            // First, so that a large file that is not a video is refused at once.
            let probe = crate::workers::probe(&Input::File(file.clone()))?;
            (content_id(&file).map_err(|error| unreadable(path, error))?, probe)
        }
    };
    let found = Video {
        id: id.clone(),
        title: probe.title.clone().unwrap_or_else(|| title_of(path)),
        probe,
        path: path.into(),
        caption_files: Some(String::new()),
        is_private: true,
        library_path: None,
        remote: None,
    };
    let open = OpenVideo {
        video: describe(found, store.get(Table::Videos, &id.0)?)?,
        input: Input::File(file),
        stamp: Some(stamp),
    };
    open.check_unchanged()?;
    store.put(Table::Videos, &id.0, &open.video)?;
    store.put(Table::Files, path.as_os_str().as_bytes(), &KnownFile { stamp, video: id })?;
    Ok(open)
}

pub fn title_of(path: &Path) -> String {
    one_line(&path.file_stem().unwrap_or_default().to_string_lossy())
}

/// Opens a video in its pin or where it was last found, and only if the content there is still the same.
pub fn reopen(store: &Store, sites: &Arc<Sites>, video: Video) -> Result<OpenVideo> {
    let pin = pins::folder(&store.disk.data, &video.id);
    if let Some(remote) = &video.remote {
        return Ok(OpenVideo { input: Input::Link(Supplier::new(sites, remote).preferring(pin)), video, stamp: None });
    }
    let pinned = pin.join(pins::ATTACHMENT);
    let found = video.paths().chain([pinned.as_path()]).find_map(|path| {
        // The lock keeps a fetched file from being removed.
        open_at(store, path, &video.id)
            .filter(|(file, _)| !path.starts_with(&sites.cache.folder) || file.lock_shared().is_ok())
    });
    let (file, stamp) = found.ok_or_else(|| {
        Code::SourceUnavailable
            .because("The video's file has been moved or changed; analyse it again from where it is now.")
    })?;
    Ok(OpenVideo { video, input: Input::File(file.into()), stamp: Some(stamp) })
}

/// The file at a path, if it is this video.
pub fn open_at(store: &Store, path: &Path, video: &VideoId) -> Option<(File, Stamp)> {
    let file = library::open(path).ok()?;
    let stamp = Stamp::of(&file).ok()?;
    let id = remembered(store, path, stamp).ok().flatten().or_else(|| {
        let id = content_id(&file).ok().filter(|id| id == video)?;
        // It only saves reading the file next time.
        let _ = store.put(Table::Files, path.as_os_str().as_bytes(), &KnownFile { stamp, video: id.clone() });
        Some(id)
    });
    (id? == *video).then_some((file, stamp))
}

/// What anyone may ask for: a video id, a file in the library, or the path of a video that the owner analysed.
/// The last gives that very video, and never whatever lies at the path now.
pub fn resolve(store: &Store, settings: &Settings, caller: Caller, name: &Path) -> Result<(Video, Option<OpenVideo>)> {
    let (key, reach) = (name.as_os_str().as_bytes(), Reach::of(caller, settings)?);
    if let Some(video) = store.get(Table::Videos, key)?.filter(|video| reach.holds(video)) {
        return Ok((video, None));
    }
    if let Some((path, file, sidecars)) = library::find(settings, name)? {
        return admit(store, &path, file, &sidecars, true).map(|open| (open.video.clone(), Some(open)));
    }
    // The same answer whether or not such a file exists.
    let outside = || {
        Code::NotInLibrary
            .because("That is not in the library; its owner can add it with `video-evidence library add`.")
    };
    let known: KnownFile = store.get(Table::Files, key)?.ok_or_else(outside)?;
    Some(video(store, &known.video)?).filter(|video| reach.holds(video)).map(|video| (video, None)).ok_or_else(outside)
}
