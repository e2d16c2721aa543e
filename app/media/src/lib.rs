//! Probing and decoding through FFmpeg's libraries. Times are decoded timestamps counted from the start of
//! playback, and pictures are as a player would display them.

mod capture;
mod deinterlace;
mod demuxer;
mod develop;
mod encoder;
mod ffi;
mod hardware;
mod pictures;
mod probe;
mod sample;
mod sound;
mod source;
mod splices;
mod thinning;
mod tone_map;
mod tracks;
mod trial;

use evidence::{Code, Fault, Size, Time};

pub use capture::Capture;
pub use demuxer::Demuxer;
pub use develop::Developer;
pub use hardware::Hardware;
pub use pictures::{Frame, Pictures, REORDERING, Wanted};
pub use probe::probe;
pub use sample::write_sample;
pub use sound::{sound, stereo};
pub use source::{Bytes, Patch, Source};
pub use thinning::thin;
pub use tracks::{caption_packets, caption_tracks, sound_tracks};
pub use trial::try_hardware;

#[derive(Debug, thiserror::Error)]
pub enum MediaError {
    #[error("The file is empty.")]
    Empty,
    #[error("The file is not a video or a sound recording in a format that can be read.")]
    NotMedia,
    #[error("The file is incomplete or damaged: it starts like {0} but nothing in it can be played.")]
    Incomplete(String),
    #[error("The file's {0} cannot be decoded.")]
    Undecodable(String),
    #[error("The video lasts {0}, and the limit is 12 hours.")]
    TooLong(Time),
    #[error("The picture is {}x{}, and the limit is 8K.", .0.width, .0.height)]
    TooLarge(Size),
    #[error("The file could not be read: {0}.")]
    Read(String),
    #[error("The device could not be recorded: {0}.")]
    Capture(String),
    #[error("Decoding failed: {0}.")]
    Ffmpeg(#[from] ffmpeg_next::Error),
}

impl From<MediaError> for Fault {
    fn from(error: MediaError) -> Self {
        let code = match error {
            MediaError::Empty => Code::EmptyFile,
            MediaError::NotMedia => Code::NotMedia,
            MediaError::Incomplete(_) => Code::IncompleteFile,
            MediaError::Undecodable(_) => Code::UnsupportedCodec,
            MediaError::TooLong(_) | MediaError::TooLarge(_) => Code::ResourceLimit,
            MediaError::Read(_) | MediaError::Capture(_) => Code::SourceUnavailable,
            MediaError::Ffmpeg(_) => Code::ProcessingFailed,
        };
        code.because(error.to_string())
    }
}

type Result<T> = std::result::Result<T, MediaError>;
