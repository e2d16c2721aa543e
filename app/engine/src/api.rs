//! What callers ask of the engine, and what it answers.

use std::ffi::OsString;
use std::time::Duration;

use evidence::{Depth, Fault, Options, Record, VideoId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Who is asking, which decides the files that they can reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Caller {
    /// The command line and `stdio`: any file that their user can read.
    Owner,
    /// Anyone over TCP or the tunnel: only the library.
    Remote,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Queued,
    Running,
    /// Some tiles may have failed. The record's coverage says which.
    Completed,
    Failed(Fault),
}

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Source {
    /// The caller opened this path, and the file comes with the request.
    Opened(OsString),
    /// A video id, or a path or name in the library.
    Named(OsString),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Start {
        source: Source,
        options: Options,
        refresh: bool,
    },
    Find {
        video: VideoId,
        depth: Option<Depth>,
    },
    Wait {
        job: JobId,
        at_most: Duration,
    },
    Read(JobId),
    /// The file comes with the request.
    AddFile {
        name: OsString,
    },
    AddFolder(OsString),
}
