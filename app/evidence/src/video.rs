//! What a video is, and how closely a caller wants it examined.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::asked::Quality;
use crate::engines::{Routing, SpeechEngine};
use crate::record::Warning;
use crate::{Code, Fault, Size, Span, Time};

/// Names a file by its content and a link by its site, id and part; never by its title or path.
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

    pub fn needed(&self, noun: &str) -> Result<&T, Fault> {
        match self {
            Self::Present(stream) => Ok(stream),
            Self::Absent => Err(Code::NoTrack.because(format!("The file has no {noun}."))),
            Self::Undecodable(codec) => {
                Err(Code::UnsupportedCodec.because(format!("The {noun} ({codec}) cannot be decoded.")))
            }
        }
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

    /// What is wrong with the file itself.
    pub fn warnings(&self) -> Vec<Warning> {
        let end = self.duration;
        let truncated = self
            .claimed_duration
            .map(|claimed| format!("The file is incomplete: it claims to last {claimed:.1} but ends at {end:.1}."));
        let undecodable = |fault: Option<Fault>| {
            fault.filter(|fault| fault.code == Code::UnsupportedCodec).map(|fault| fault.message)
        };
        let all = [
            ("truncated", truncated),
            ("picture_failed", undecodable(self.size().err())),
            ("speech_failed", undecodable(self.sound.needed("sound").err())),
        ];
        all.into_iter().filter_map(|(code, message)| Some(Warning::new(code, message?))).collect()
    }

    pub fn size(&self) -> Result<Size, Fault> {
        self.picture.needed("picture").copied()
    }

    /// A caller's choice of sound track, or `None` if it is the one that would be taken anyway.
    pub fn sound_track(&self, wanted: Option<usize>) -> Result<Option<usize>, Fault> {
        let Some(wanted) = wanted else { return Ok(None) };
        match self.sound.needed("sound track")? {
            track if (1..=track.of).contains(&wanted) => Ok((wanted != track.number).then_some(wanted)),
            track => {
                Err(Code::InvalidArgument
                    .because(format!("sound_track must be from 1 to {} for this video.", track.of)))
            }
        }
    }
}

/// One of a file's sound or caption tracks, as its header describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackLabel {
    /// Among the tracks of its kind, from 1.
    pub number: usize,
    pub codec: String,
    pub language: Option<String>,
    pub title: Option<String>,
}

impl fmt::Display for TrackLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let facts: Vec<&str> =
            [self.language.as_deref(), self.title.as_deref(), Some(&self.codec)].into_iter().flatten().collect();
        write!(f, "track {} ({})", self.number, facts.join(", "))
    }
}

crate::named! {
    pub enum Depth ("depth") {
        Quick = "quick",
        #[default]
        Standard = "standard",
        Deep = "deep",
    }
}

crate::named! {
    /// When speech is recognised from the sound.
    pub enum Recognition ("recognition") {
        /// Where no captions match it.
        #[default]
        Auto = "auto",
        /// Whatever captions there are.
        Always = "always",
        /// Even where no voice is detected, as in singing.
        AllSound = "all_sound",
    }
}

impl Depth {
    pub fn frames(self) -> usize {
        match self {
            Self::Quick => 12,
            Self::Standard => 24,
            Self::Deep => 48,
        }
    }

    /// Of a link's picture.
    pub fn quality(self) -> Quality {
        if self == Self::Deep { Quality::High } else { Quality::Medium }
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

/// All that a caller can ask for that changes the result. Equal options on one video share one job.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    pub depth: Depth,
    pub frames: usize,
    /// The spoken language, where the caller knows it.
    pub language: Option<String>,
    /// One engine for everything, in place of the best one for each language. It is stored under a name that earlier
    /// releases pass over, since they would refuse an engine that they do not know.
    #[serde(rename = "engine", alias = "speech_engine")]
    pub speech_engine: Option<SpeechEngine>,
    /// Counted from 1, where it is not the one that a player would choose.
    #[serde(default)]
    pub sound_track: Option<usize>,
    #[serde(default)]
    pub recognition: Recognition,
    /// For a link: the short side of the picture that is fetched.
    #[serde(default)]
    pub picture_side: Option<u32>,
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
            sound_track: None,
            recognition: Recognition::Auto,
            picture_side: None,
        })
    }

    pub fn routing(&self) -> Routing {
        Routing { depth: self.depth, fixed: self.speech_engine }
    }
}
