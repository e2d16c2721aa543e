//! What a video is, and how closely a caller wants it examined.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::speech::SpeechEngine;
use crate::{Code, Fault, Size, Span, Time};

/// Names a video by its content, never by its title or path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VideoId(pub String);

impl fmt::Display for VideoId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The picture or the sound of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream<T> {
    Absent,
    /// Present, in the named codec, but nothing here can decode it.
    Undecodable(String),
    Present(T),
}

impl<T> Stream<T> {
    pub fn present(&self) -> Option<&T> {
        if let Self::Present(stream) = self { Some(stream) } else { None }
    }
}

/// Which of a file's sound tracks is listened to, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SoundTrack {
    pub number: usize,
    pub of: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// How long the file really plays.
    pub duration: Time,
    /// The length that a truncated file claims to have.
    pub claimed_duration: Option<Time>,
    pub title: Option<String>,
    /// The size as displayed: upright, with square pixels.
    pub picture: Stream<Size>,
    pub sound: Stream<SoundTrack>,
}

impl Probe {
    pub const LONGEST: Time = Time::secs(12 * 3600);
    /// 8K, in either orientation.
    pub const LARGEST: Size = Size::new(8192, 4352);

    pub fn span(&self) -> Span {
        Span::new(Time::ZERO, self.duration)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Quick,
    #[default]
    Standard,
    Deep,
}

impl Depth {
    pub fn frames(self) -> usize {
        match self {
            Self::Quick => 12,
            Self::Standard => 24,
            Self::Deep => 48,
        }
    }

    /// The time between looks at the picture, or `None` where only the sheet's frames are read.
    /// Text must stand in two looks running, so 0.2 s is what catches every overlay of 0.4 s.
    pub fn look_interval(self) -> Option<Time> {
        match self {
            Self::Quick => None,
            Self::Standard => Some(Time::ms(200)),
            Self::Deep => Some(Time::ms(100)),
        }
    }
}

impl fmt::Display for Depth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Depth {
    type Err = Fault;
    fn from_str(name: &str) -> Result<Self, Fault> {
        [Self::Quick, Self::Standard, Self::Deep]
            .into_iter()
            .find(|depth| depth.to_string() == name)
            .ok_or_else(|| Code::InvalidArgument.because("The depth must be quick, standard or deep."))
    }
}

/// All that a caller can ask for that changes the result. Equal options on one video share one job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    pub depth: Depth,
    pub frames: usize,
    /// The spoken language, where the caller knows it.
    pub language: Option<String>,
    /// One engine for everything, in place of the best one for each language.
    pub speech_engine: Option<SpeechEngine>,
}

impl Options {
    const MAX_FRAMES: RangeInclusive<usize> = 4..=48;

    /// `max_frames` can only lower the depth's count. `language` may carry a region, as in `zh-CN`.
    pub fn new(depth: Depth, max_frames: Option<usize>, language: Option<&str>) -> Result<Self, Fault> {
        if max_frames.is_some_and(|most| !Self::MAX_FRAMES.contains(&most)) {
            return Err(Code::InvalidArgument.because("max_frames must be from 4 to 48."));
        }
        Ok(Self {
            depth,
            frames: depth.frames().min(max_frames.unwrap_or(usize::MAX)),
            language: language.map(crate::speech::language_code).transpose()?,
            speech_engine: None,
        })
    }
}
