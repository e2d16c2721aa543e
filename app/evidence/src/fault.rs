//! An error as a caller meets it: a stable code and one plain sentence.

use std::path::Path;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// Programs rely on these names. `docs/codes.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidArgument,
    InvalidSetting,
    NotFound,
    NotInLibrary,
    NotAFile,
    PermissionDenied,
    UnsupportedPlatform,
    EmptyFile,
    NotMedia,
    IncompleteFile,
    UnsupportedCodec,
    ResourceLimit,
    SourceUnavailable,
    ModelUnavailable,
    StorageError,
    ProcessingFailed,
    InternalError,
    // Stored tiles name a code by its place here, so new ones go last.
    NoTrack,
    InvalidUrl,
    UnsafeUrl,
    UnsupportedUrl,
    Private,
    AgeRestricted,
    MembersOnly,
    Paid,
    GeoBlocked,
    BotCheck,
    RateLimited,
    Live,
    LoginRequired,
    Removed,
    Unavailable,
    UnsupportedVideo,
    NoFormats,
    Network,
    ExtractorBroken,
    UpdateRejected,
    DiskFull,
    QuotaExceeded,
    NewerFormat,
    Cancelled,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    pub fn unwritable(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| {
            let code = if Self::is_lack_of_room(&error) { Code::DiskFull } else { Code::StorageError };
            code.because(format!("{path:?} could not be written: {error}."))
        }
    }

    pub fn is_lack_of_room(error: &io::Error) -> bool {
        matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
    }
}

impl Code {
    /// The bytes could not be had from a site, which says nothing about what they hold.
    pub fn is_from_site(self) -> bool {
        (Self::InvalidUrl as u8..=Self::ExtractorBroken as u8).contains(&(self as u8))
    }

    /// The work could not be done here and now, which says nothing about the video. Trying again at once is no use.
    pub fn is_hindrance(self) -> bool {
        self.is_from_site() || matches!(self, Self::DiskFull | Self::QuotaExceeded)
    }

    /// The site will not talk to this address for now, which says nothing about any video.
    pub fn is_block(self) -> bool {
        matches!(self, Self::BotCheck | Self::RateLimited)
    }

    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault { code: self, message: message.into() }
    }
}
