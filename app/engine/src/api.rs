//! What callers ask of the engine, and what it answers.

use std::ffi::OsString;
use std::time::Duration;

use evidence::acoustics::View;
use evidence::asked::{Pick, Quality};
use evidence::published::Published;
use evidence::record::Medium;
use evidence::search::Match;
use evidence::{Depth, Fault, Options, Probe, Recognition, Record, Rect, Size, Span, Time, VideoId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sources::ytdlp::Channel;
use sources::{Attachment, Check, Search};
use wire::Tracks;

use crate::linking::Opening;
use crate::sidecars::Sidecar;

/// Who is asking, which decides the files that they can reach.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Caller {
    /// The command line and `stdio`: any file that their user can read.
    Owner,
    /// Anyone over TCP or the tunnel: only the library.
    Remote,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobId {
    pub video: VideoId,
    pub options: Options,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheStatus {
    Miss,
    InProgress,
    Hit,
    Refresh,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Started {
    pub job: JobId,
    pub cache_status: CacheStatus,
    /// The moment that a link points to.
    pub linked_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Queued,
    Running,
    /// Some tiles may have failed. The record's coverage says which.
    Completed,
    Failed(Fault),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub status: Status,
    /// From 0 to 1.
    pub fraction: f32,
    pub stage: String,
}

impl Progress {
    pub fn is_over(&self) -> bool {
        matches!(self.status, Status::Completed | Status::Failed(_))
    }
}

/// All that is known so far.
#[derive(Debug, Serialize, Deserialize)]
pub struct Analysis {
    pub record: Record,
    /// JPEG pages that show `record.frames`.
    pub sheets: Vec<ByteBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VideoInfo {
    pub id: VideoId,
    pub title: String,
    /// As [`Record::link`].
    pub link: String,
    pub probe: Probe,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Opened {
    pub video: VideoInfo,
    /// None if the file is no longer where it was.
    pub tracks: Option<Tracks>,
    pub caption_files: Vec<String>,
    pub is_analysed: bool,
    /// The rest is for links.
    pub published: Option<Published>,
    pub linked_at: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub checks: Vec<Check>,
    /// From the last time that they were tried, if they have been.
    pub sites: Vec<Check>,
}

/// A video that is known, or a file in the library that has not been opened.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listed {
    pub id: Option<VideoId>,
    pub title: String,
    pub duration: Option<Time>,
    pub path: String,
    /// What has not been read of it.
    pub unread: Option<String>,
}

pub const LISTING_CUT: &str =
    "The library's folders hold over 100,000 entries; there may be more videos among the rest.";

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub videos: Vec<Listed>,
    /// The size of their files.
    pub bytes: u64,
    /// The library's folders hold more than was looked through.
    pub is_cut: bool,
}

/// How to listen, where it should differ from the video's last analysis.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hearing {
    pub language: Option<String>,
    pub sound_track: Option<usize>,
    pub recognition: Option<Recognition>,
}

/// Some of a job's work, which can be done without the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub span: Span,
    pub speech: bool,
    pub picture: bool,
    /// Of the picture, only its subtitles are wanted.
    pub subtitles_only: bool,
}

impl Part {
    /// A short span gets the whole pass, which an analysis can then use, since the quick one would save little.
    pub(crate) fn is_quick(self) -> bool {
        self.subtitles_only && self.span.length() > Time::secs(120)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Excerpt {
    pub record: Record,
    /// For subtitles: the looks in the tiles of the span, and how many lines went through the recogniser.
    pub looks: usize,
    pub readings: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FramesAsked {
    pub video: VideoId,
    pub span: Span,
    /// One is the frame at the span's start.
    pub count: usize,
    pub pick: Pick,
    pub crop: Option<Rect>,
    pub quality: Quality,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pictured {
    pub jpeg: ByteBuf,
    /// Each frame's own time.
    pub times: Vec<Time>,
    pub cell: Size,
    pub columns: u32,
    /// The rows of text on a single frame, if that part of the video has been read.
    pub text: Option<Vec<String>>,
    pub damaged: Vec<Span>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Found {
    pub results: Vec<SearchResult>,
    pub has_more: bool,
    /// The first few of them, and how many there are.
    pub not_fully_read: Vec<Listed>,
    pub not_fully_read_count: usize,
    /// As [`Listing::is_cut`].
    pub is_cut: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SearchResult {
    pub video_id: VideoId,
    pub title: String,
    /// The start, as on a clock.
    pub time: String,
    pub start: Time,
    pub end: Time,
    pub medium: Medium,
    pub text: String,
    #[serde(rename = "match")]
    pub closeness: Match,
    pub link: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    /// The caller opened this path and read the caption files beside it. The file comes with the request.
    Opened(OsString, Vec<Sidecar>),
    /// A link, a video id, or a path or name in the library.
    Named(OsString, Caller),
    Attached(Attachment),
}

impl Source {
    pub fn caller(&self) -> Caller {
        if let Self::Named(_, caller) = self { *caller } else { Caller::Owner }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Open(Source, Opening),
    Describe(Caller, VideoId),
    Start {
        source: Source,
        options: Options,
        refresh: bool,
    },
    Find {
        video: VideoId,
        depth: Option<Depth>,
    },
    StartPart {
        video: VideoId,
        part: Part,
        hearing: Hearing,
        speech_engine: Option<evidence::engines::SpeechEngine>,
    },
    Wait {
        job: JobId,
        part: Option<Part>,
        at_most: Duration,
    },
    Read(JobId),
    ReadPart(JobId, Part),
    Frames(FramesAsked),
    Chart {
        video: VideoId,
        span: Span,
        track: Option<usize>,
        view: View,
    },
    Search {
        caller: Caller,
        query: String,
        video: Option<VideoId>,
        count: usize,
    },
    List(Caller),
    /// The file comes with the request.
    AddFile {
        name: OsString,
        sidecars: Vec<Sidecar>,
    },
    AddFolder(OsString),
    SearchSites(Search),
    Doctor {
        live: bool,
    },
    YtDlp,
    UpdateYtDlp(Channel),
    RollBackYtDlp,
    ShowPictureTest,
    AnswerPictureTest(String),
    Pin(VideoId),
    Unpin(VideoId),
    Delete(VideoId),
    DiskUse {
        verifies: bool,
    },
    Clean {
        is_dry_run: bool,
    },
    /// The file to write comes with the request.
    BackUp,
    /// The backup comes with the request, as a file or as a stream of so many bytes.
    Restore {
        overwrites: bool,
        streamed: Option<u64>,
    },
    /// The stream comes with the request.
    Upload {
        name: String,
        bytes: u64,
    },
    AddCaptions(String, Sidecar),
    CheckRoom(u64),
    Foresee(crate::Quotas),
    PictureTest,
    Activity,
    Cancel(VideoId),
    Shelf {
        skipped: usize,
        count: usize,
    },
    Shelved(VideoId),
    Unopened {
        skipped: usize,
        count: usize,
    },
    Cover(VideoId),
    FileBytes(VideoId, std::ops::Range<u64>),
    Health,
    Record(std::path::PathBuf, Time),
    Recording,
    StopRecording,
}
