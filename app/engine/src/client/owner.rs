//! What only the owner asks: looking after the library and the disk.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use evidence::{Code, VideoId};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::{Client, absolute};
use crate::api::Request;
use crate::sidecars::{self, Sidecar};
use crate::{
    Activity, Check, Cleaned, Deleted, DiskUse, Health, Listed, Quotas, Restored, Result, Shelf, Shelved, library,
};

impl Client {
    /// Copies a file into the library, or adds a folder to it. Returns the name that it goes by there.
    pub fn add_to_library(&self, path: &Path) -> Result<String> {
        if path.is_dir() {
            return self.call(&Request::AddFolder(absolute(path)?), None);
        }
        let file = library::open(path)?;
        let sidecars = sidecars::beside(Path::new(&absolute(path)?), |_| true);
        self.call(&Request::AddFile { name: path.into(), sidecars }, Some(&file))
    }

    /// Whether an upload of this size would fit.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.call(&Request::CheckRoom(bytes), None)
    }

    /// Returns the name that it has in the library.
    pub fn upload(&self, name: &str, bytes: u64, content: &mut impl Read) -> Result<String> {
        self.call_feeding(&Request::Upload { name: name.to_owned(), bytes }, content)
    }

    pub fn upload_captions(&self, video: &str, name: &str, bytes: u64, content: &mut impl Read) -> Result<()> {
        self.call(&Request::AddCaptions(video.to_owned(), Sidecar::uploaded(name, bytes, content)?), None)
    }

    /// It goes on in the background, and ends in the library.
    pub fn record(&self, camera: &Path, length: evidence::Time) -> Result<()> {
        self.call(&Request::Record(camera.into(), length), None)
    }

    /// The one under way, or the last.
    pub fn recording(&self) -> Result<Option<crate::Recording>> {
        self.call(&Request::Recording, None)
    }

    pub fn stop_recording(&self) -> Result<()> {
        self.call(&Request::StopRecording, None)
    }

    pub fn stock(&self) -> std::sync::Arc<crate::Stock> {
        self.engine.lock().as_ref().map_or_else(|| crate::Stock::new(&self.settings), |engine| engine.stock.clone())
    }

    pub fn health(&self) -> Result<Health> {
        self.call(&Request::Health, None)
    }

    pub fn picture_test(&self) -> Result<Check> {
        self.call(&Request::PictureTest, None)
    }

    pub fn activity(&self) -> Result<Vec<Activity>> {
        self.call(&Request::Activity, None)
    }

    pub fn cancel(&self, video: VideoId) -> Result<()> {
        self.call(&Request::Cancel(video), None)
    }

    pub fn shelf(&self, skipped: usize, count: usize) -> Result<Shelf> {
        self.call(&Request::Shelf { skipped, count }, None)
    }

    pub fn shelved(&self, video: VideoId) -> Result<Shelved> {
        self.call(&Request::Shelved(video), None)
    }

    pub fn unopened(&self, skipped: usize, count: usize) -> Result<(Vec<Listed>, usize)> {
        self.call(&Request::Unopened { skipped, count }, None)
    }

    pub fn cover(&self, video: VideoId) -> Result<ByteBuf> {
        self.call(&Request::Cover(video), None)
    }

    /// The start of this range of its file, and the file's length.
    pub fn file_bytes(&self, video: VideoId, range: Range<u64>) -> Result<(ByteBuf, u64)> {
        self.call(&Request::FileBytes(video, range), None)
    }

    pub fn pin(&self, video: VideoId) -> Result<()> {
        self.call(&Request::Pin(video), None)
    }

    pub fn unpin(&self, video: VideoId) -> Result<()> {
        self.call(&Request::Unpin(video), None)
    }

    pub fn delete(&self, video: VideoId) -> Result<Deleted> {
        self.call(&Request::Delete(video), None)
    }

    pub fn disk_use(&self, verifies: bool) -> Result<DiskUse> {
        self.call(&Request::DiskUse { verifies }, None)
    }

    pub fn clean(&self, is_dry_run: bool) -> Result<Cleaned> {
        self.call(&Request::Clean { is_dry_run }, None)
    }

    /// What cleaning would remove under these quotas.
    pub fn foresee(&self, quotas: Quotas) -> Result<Cleaned> {
        self.call(&Request::Foresee(quotas), None)
    }

    pub fn back_up(&self, to: &File) -> Result<()> {
        self.call(&Request::BackUp, Some(to))
    }

    pub fn back_up_into(&self, out: &mut dyn Write) -> Result<()> {
        self.call_streaming(&Request::BackUp, |mut socket| io::copy(&mut socket, out))
    }

    pub fn restore(&self, backup: &Path, overwrites: bool) -> Result<Restored> {
        self.call(&Request::Restore { overwrites, streamed: None }, Some(&library::open(backup)?))
    }

    pub fn restore_from(&self, bytes: u64, content: &mut impl Read, overwrites: bool) -> Result<Restored> {
        self.call_feeding(&Request::Restore { overwrites, streamed: Some(bytes) }, content)
    }

    fn call_feeding<T: DeserializeOwned + Send>(&self, request: &Request, content: &mut impl Read) -> Result<T> {
        self.call_streaming(request, |mut socket| {
            io::copy(&mut BufReader::with_capacity(1 << 18, content), &mut socket)
        })
    }

    /// The request's file is a socket, whose other end `pump` feeds or drains meanwhile.
    fn call_streaming<T: DeserializeOwned + Send>(
        &self,
        request: &Request,
        pump: impl FnOnce(UnixStream) -> io::Result<u64>,
    ) -> Result<T> {
        let broken = |error| Code::IncompleteFile.because(format!("The transfer broke off: {error}."));
        let (ours, theirs) = UnixStream::pair().map_err(broken)?;
        std::thread::scope(|scope| {
            let call = scope.spawn(|| self.call(request, Some(&OwnedFd::from(theirs).into())));
            let pumped = pump(ours);
            let answer = call.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            pumped.map(|_| answer).map_err(broken)
        })
    }
}
