//! Reaches the engine: in this process if nobody else has the data folder, and over its private socket if not.
//!
//! When the process that ran the engine goes, the next call takes over, and its job carries on from its tiles.

mod owner;

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use disk::Disk;
use evidence::acoustics::View;
use evidence::{Code, Depth, Fault, Options, Span, VideoId};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use sources::ytdlp::{self, Installed, Updated};
use sources::{Attachment, Hits, Search, link};
use store::Store;
use wire::Channel;

use crate::answering::{VERSION, answer, listen};
use crate::api::{Request, Source};
use crate::describing::{Describer, Description};
use crate::engine::Engine;
use crate::{
    Analysis, Caller, Charted, Diagnosis, Excerpt, Found, FramesAsked, Hearing, JobId, Listing, Opened, Opening, Part,
    Pictured, Progress, Result, Settings, Started, VideoInfo, library, sidecars,
};

/// Another process may hold the database and not be listening yet.
const MOST_TRIES: u32 = 400;
const BETWEEN_TRIES: Duration = Duration::from_millis(25);

pub struct Client {
    settings: Settings,
    /// Held open so that the socket has a short path, however long the folder's is.
    folder: File,
    engine: Mutex<Option<Arc<Engine>>>,
    describer: Arc<Describer>,
    citing: Mutex<Option<String>>,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self> {
        let data = &settings.data;
        let folder = DirBuilder::new().recursive(true).mode(0o700).create(data).and_then(|()| File::open(data));
        disk::log::open(data);
        Ok(Self {
            folder: folder.map_err(Fault::unwritable(data))?,
            settings,
            engine: Mutex::new(None),
            describer: Arc::default(),
            citing: Mutex::default(),
        })
    }

    /// `source` is a link, a path, a `file:` URL, a name in the library or a video id.
    pub fn start(&self, caller: Caller, source: &OsStr, options: Options, refresh: bool) -> Result<Started> {
        self.call_about(caller, source, |source| self.start_request(source, &options, refresh))
    }

    pub fn start_attached(&self, attachment: Attachment, options: Options, refresh: bool) -> Result<Started> {
        self.call(&self.start_request(Source::Attached(attachment), &options, refresh), None)
    }

    fn start_request(&self, source: Source, options: &Options, refresh: bool) -> Request {
        Request::Start {
            source,
            options: Options { speech_engine: self.settings.speech_engine, ..options.clone() },
            refresh,
        }
    }

    /// Gives a video its id without analysing it.
    pub fn open(&self, caller: Caller, source: &OsStr, opening: Opening) -> Result<Opened> {
        let mut opened: Opened = self.call_about(caller, source, |source| Request::Open(source, opening))?;
        self.cite(&mut opened.video.link, &opened.video.id);
        Ok(opened)
    }

    pub fn search_sites(&self, search: Search) -> Result<Hits> {
        self.call(&Request::SearchSites(search), None)
    }

    pub fn doctor(&self, live: bool) -> Result<Diagnosis> {
        self.call(&Request::Doctor { live }, None)
    }

    /// A PNG of a new code.
    pub fn show_picture_test(&self) -> Result<ByteBuf> {
        self.call(&Request::ShowPictureTest, None)
    }

    pub fn answer_picture_test(&self, code: &str) -> Result<bool> {
        self.call(&Request::AnswerPictureTest(code.to_owned()), None)
    }

    /// In this process, which alone may have been given the key. None unless the owner has switched it on.
    pub fn describe_pictures(&self, jpegs: &[Vec<u8>], at_most: Duration) -> Result<Option<Description>> {
        self.describer.describe(jpegs, at_most)
    }

    pub fn yt_dlp(&self) -> Result<Installed> {
        self.call(&Request::YtDlp, None)
    }

    pub fn update_yt_dlp(&self, channel: ytdlp::Channel) -> Result<Updated> {
        self.call(&Request::UpdateYtDlp(channel), None)
    }

    pub fn roll_back_yt_dlp(&self) -> Result<Installed> {
        self.call(&Request::RollBackYtDlp, None)
    }

    pub fn describe(&self, caller: Caller, video: VideoId) -> Result<VideoInfo> {
        let mut video: VideoInfo = self.call(&Request::Describe(caller, video), None)?;
        self.cite(&mut video.link, &video.id);
        Ok(video)
    }

    pub fn find(&self, video: VideoId, depth: Option<Depth>) -> Result<JobId> {
        self.call(&Request::Find { video, depth }, None)
    }

    /// The job to wait for with this part. The work is done once it is waited for.
    pub fn start_part(&self, video: VideoId, part: Part, hearing: Hearing) -> Result<JobId> {
        self.call(&Request::StartPart { video, part, hearing, speech_engine: self.settings.speech_engine }, None)
    }

    pub fn wait(&self, job: &JobId, part: Option<Part>, at_most: Duration) -> Result<Progress> {
        self.call(&Request::Wait { job: job.clone(), part, at_most }, None)
    }

    pub fn read(&self, job: &JobId) -> Result<Analysis> {
        let mut analysis: Analysis = self.call(&Request::Read(job.clone()), None)?;
        self.cite(&mut analysis.record.link, &job.video);
        Ok(analysis)
    }

    pub fn read_part(&self, job: &JobId, part: Part) -> Result<Excerpt> {
        let mut excerpt: Excerpt = self.call(&Request::ReadPart(job.clone(), part), None)?;
        self.cite(&mut excerpt.record.link, &job.video);
        Ok(excerpt)
    }

    pub fn frames(&self, asked: FramesAsked) -> Result<Pictured> {
        self.call(&Request::Frames(asked), None)
    }

    pub fn chart(&self, video: VideoId, span: Span, track: Option<usize>, view: View) -> Result<Charted> {
        self.call(&Request::Chart { video, span, track, view }, None)
    }

    pub fn search(&self, caller: Caller, query: &str, video: Option<VideoId>, count: usize) -> Result<Found> {
        let mut found: Found = self.call(&Request::Search { caller, query: query.to_owned(), video, count }, None)?;
        found.results.iter_mut().for_each(|result| self.cite(&mut result.link, &result.video_id));
        Ok(found)
    }

    pub fn list(&self, caller: Caller) -> Result<Listing> {
        self.call(&Request::List(caller), None)
    }

    /// From now on, a moment of a file is cited as this address, the video's id, `?t=` and the seconds.
    pub fn cite_files_under(&self, address: Option<String>) {
        *self.citing.lock() = address;
    }

    /// For a server: runs the engine here as soon as no other process does, and carries on with unfinished jobs.
    pub fn host_when_free(self: &Arc<Self>) -> Result<()> {
        self.local_engine()?;
        let client = self.clone();
        std::thread::spawn(move || {
            while let Ok(None) =
                client.local_engine().and_then(|engine| engine.map(|engine| engine.resume_all()).transpose())
            {
                std::thread::sleep(Duration::from_secs(1));
            }
        });
        Ok(())
    }

    fn cite(&self, link: &mut String, video: &VideoId) {
        if let Some(address) = self.citing.lock().as_ref()
            && let Some((_, seconds)) = link.strip_prefix("file:").and_then(|link| link.rsplit_once("#t="))
        {
            *link = format!("{address}{video}?t={seconds}");
        }
    }

    fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/engine.sock", self.folder.as_raw_fd()).into()
    }

    /// The owner opens the file and its caption files with their own rights. Anyone else can only name one.
    fn call_about<T: DeserializeOwned>(
        &self,
        caller: Caller,
        source: &OsStr,
        request: impl Fn(Source) -> Request,
    ) -> Result<T> {
        let named = || self.call(&request(Source::Named(path_of(source)?.into(), caller)), None);
        // A file's name may look like a link.
        let exists = caller == Caller::Owner && Path::new(source).exists();
        if !exists && source.to_str().is_some_and(link::is_link) {
            return self.call(&request(Source::Named(source.into(), caller)), None);
        }
        if caller == Caller::Remote {
            return named();
        }
        let path = if exists { source.into() } else { path_of(source)? };
        match library::open(&path) {
            Ok(file) => {
                let path = absolute(&path)?;
                let sidecars = sidecars::beside(Path::new(&path), |_| true);
                self.call(&request(Source::Opened(path, sidecars)), Some(&file))
            }
            Err(missing) if missing.code == Code::NotFound && path.is_relative() => {
                named().map_err(|fault| if fault.code == Code::NotInLibrary { missing } else { fault })
            }
            Err(fault) => Err(fault),
        }
    }

    fn call<T: DeserializeOwned>(&self, request: &Request, file: Option<&File>) -> Result<T> {
        let attempt = |engine: Option<Arc<Engine>>| -> io::Result<Result<T>> {
            let message = wire::encode(&(VERSION, request))?;
            wire::decode(&match engine {
                Some(engine) => answer(&engine, &message, file.map(File::try_clone).transpose()?)?,
                None => {
                    let mut channel = Channel::from(UnixStream::connect(self.socket())?);
                    channel.send_bytes(&message, file.map(File::as_fd))?;
                    channel.receive_bytes()?.0
                }
            })
        };
        let mut tries = 0;
        loop {
            match attempt(self.local_engine()?) {
                Ok(result) => return result,
                Err(_) if tries < MOST_TRIES => tries += 1,
                Err(error) => {
                    return Err(Code::StorageError
                        .because(format!("Another process has the data folder and does not answer: {error}.")));
                }
            }
            std::thread::sleep(BETWEEN_TRIES);
        }
    }

    fn local_engine(&self) -> Result<Option<Arc<Engine>>> {
        let mut slot = self.engine.lock();
        if slot.is_none()
            && let Some(store) = Store::open(
                Disk::new(self.settings.data.clone(), self.settings.keep_free),
                self.settings.quotas.evidence,
            )?
        {
            let listener = self.bind().map_err(Fault::unwritable(&self.settings.data))?;
            let engine = slot.insert(Engine::start(self.settings.clone(), store)).clone();
            std::thread::spawn(move || listen(&listener, &engine));
        }
        Ok(slot.clone())
    }

    /// Only the holder of the database gets here, so a socket that is in the way is a dead one.
    fn bind(&self) -> io::Result<UnixListener> {
        let _ = fs::remove_file(self.socket());
        let listener = UnixListener::bind(self.socket())?;
        fs::set_permissions(self.socket(), Permissions::from_mode(0o600)).map(|()| listener)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.engine.lock().iter().for_each(|engine| engine.rest());
    }
}

/// With the folders resolved but not the last name, which is the one that the owner knows the video by.
fn absolute(path: &Path) -> Result<OsString> {
    let resolve = || match (std::path::absolute(path)?, path.file_name()) {
        (whole, Some(name)) => Ok(whole.parent().unwrap_or(&whole).canonicalize()?.join(name)),
        (whole, None) => whole.canonicalize(),
    };
    resolve().map(Into::into).map_err(|error| library::unreadable(path, error))
}

fn path_of(source: &OsStr) -> Result<PathBuf> {
    let Some(url) = source.to_str().filter(|text| text.contains(":/")).and_then(|text| url::Url::parse(text).ok())
    else {
        return match (Path::new(source).strip_prefix("~"), std::env::home_dir()) {
            // No shell stands between an assistant and us to expand it.
            (Ok(rest), Some(home)) => Ok(home.join(rest)),
            _ => Ok(source.into()),
        };
    };
    match url.scheme() {
        "file" => url
            .to_file_path()
            .map_err(|()| Code::InvalidArgument.because("That file URL does not name a file on this machine.")),
        _ => Err(Code::InvalidUrl.because("A link must start with https://.")),
    }
}
