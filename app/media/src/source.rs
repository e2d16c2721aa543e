//! The bytes that FFmpeg reads. It never opens anything itself.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use evidence::{Span, Time};
use ffmpeg_next::Dictionary;
use ffmpeg_next::format::context::{Input, StreamIo};

use crate::splices::Splices;
use crate::{MediaError, Result, ffi, thinning};

/// Formats that hold their own media. Playlists and the like, which name other files, are not among them.
pub(crate) const FORMATS: &str = "mov,matroska,mpegts,mpeg,avi,flv,live_flv,asf,ogg,mxf,dv,rm,nut,wtv,ivf,gif,yuv4mpegpipe,\
    mp3,aac,wav,w64,flac,aiff,caf,ac3,eac3,dts,amr,wv,ape,au";
/// An MP4 track with more samples than this, which is about an hour and a half of sound, has its index thinned.
const MOST_WHOLE: u32 = 250_000;

pub trait Bytes: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;
    fn length(&self) -> io::Result<u64>;
}

impl Bytes for File {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        std::os::unix::fs::FileExt::read_at(self, buffer, position)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }
}

/// A file that any number of demuxers read at once.
pub struct Source {
    pub(crate) bytes: Arc<dyn Bytes>,
    most_whole: u32,
    /// Where its segments start. FFmpeg knows only those that it has read.
    pub(crate) key_frames: Vec<Time>,
    pub(crate) splices: OnceLock<Splices>,
}

impl Source {
    pub fn new(bytes: impl Bytes + 'static, key_frames: Vec<Time>) -> Arc<Self> {
        Self::thinned_beyond(MOST_WHOLE, bytes, key_frames)
    }

    pub(crate) fn thinned_beyond(most_whole: u32, bytes: impl Bytes + 'static, key_frames: Vec<Time>) -> Arc<Self> {
        quieten();
        Arc::new(Self { bytes: Arc::new(bytes), most_whole, key_frames, splices: OnceLock::new() })
    }

    /// Also says whether packets outside the window have been left out.
    pub(crate) fn open(&self, window: Span) -> Result<(Input, bool)> {
        let mut options = Dictionary::new();
        options.set("format_whitelist", FORMATS);
        options.set("protocol_whitelist", "none");
        let patches = self.key_frames.is_empty().then(|| thinning::thin(&self.bytes, self.most_whole, window));
        let reader = Reader { patches: patches.unwrap_or_default(), ..Reader::new(self.bytes.clone(), 0) };
        let is_thinned = !reader.patches.is_empty();
        let input = ffmpeg_next::format::input_from_stream(StreamIo::from_read_seek(reader)?, None, Some(options));
        Ok((input.map_err(|_| self.why_unplayable())?, is_thinned))
    }

    pub(crate) fn why_unplayable(&self) -> MediaError {
        let mut head = vec![0; 1 << 16];
        let format = match self.bytes.read_at(&mut head, 0) {
            Ok(0) => return MediaError::Empty,
            Ok(length) => ffi::announced_format(&head[..length]).unwrap_or_default(),
            Err(error) => return MediaError::Read(error.to_string()),
        };
        match format.split(',').next().filter(|name| FORMATS.split(',').any(|allowed| allowed == *name)) {
            Some("mov") => MediaError::Incomplete("MP4".into()),
            Some(name) => MediaError::Incomplete(name.to_uppercase()),
            None => MediaError::NotMedia,
        }
    }
}

pub(crate) fn quieten() {
    // Without this, errors have no words.
    ffmpeg_next::error::register_all();
    ffmpeg_next::log::set_level(ffmpeg_next::log::Level::Quiet);
}

/// Bytes that stand in for the file's own.
pub struct Patch {
    pub position: u64,
    pub bytes: Vec<u8>,
}

/// Keeps its own position, since the file's is shared with other demuxers and other processes.
pub(crate) struct Reader {
    bytes: Arc<dyn Bytes>,
    position: u64,
    patches: Vec<Patch>,
}

impl Reader {
    pub fn new(bytes: Arc<dyn Bytes>, position: u64) -> Self {
        Self { bytes, position, patches: Vec::new() }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.bytes.read_at(buffer, self.position)?;
        for Patch { position, bytes } in &self.patches {
            let read = buffer[..count].iter_mut().skip(position.saturating_sub(self.position) as usize);
            read.zip(bytes.iter().skip(self.position.saturating_sub(*position) as usize))
                .for_each(|(old, new)| *old = *new);
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.bytes.length()?.checked_add_signed(offset),
        };
        self.position = position.filter(|&at| i64::try_from(at).is_ok()).ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
