//! What the engine asks of its workers. Each request names the type that a successful answer holds.

use std::path::PathBuf;

use evidence::acoustics::{Acoustics, View};
use evidence::decoding::Coding;
use evidence::engines::{Routing, SpeechEngine};
use evidence::screen::{Pass, Sighting};
use evidence::signal::{Rgb, Sound, Still};
use evidence::video::TrackLabel;
use evidence::{Fault, Rect, Size, Span, Time};
use models::{Form, Model};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A `track` is a sound track, counted from 1.
#[derive(Debug, Serialize, Deserialize)]
pub enum DecoderRequest {
    /// [`evidence::Probe`]
    Probe,
    /// [`Tracks`]
    Tracks,
    /// [`evidence::captions::Candidates`]: the caption tracks inside the file.
    Captions,
    /// [`Sound`]
    Sound { span: Span, track: Option<usize> },
    /// [`Charted`]
    Chart { span: Span, track: Option<usize>, view: View },
    /// [`evidence::screen::Seen`], with areas measured in a frame of `size`. Decoding begins `lead` before the span.
    Watch { span: Span, lead: Time, pass: Pass, size: Size, models: TextModels },
    /// `Vec<Look>`: one for each span, as [`Grab::OneOfEach`] would choose it.
    Skim(Vec<Span>),
    /// [`Grabbed`], with a picture for each frame asked for, and their text if `read` names the models.
    Grab { frames: Grab, framing: Framing, read: Option<TextModels>, threads: usize },
    /// `f32`: the time that the worker's one device takes over this video, as a share of software's.
    TryHardware,
}

impl DecoderRequest {
    pub fn stream(&self) -> StreamKind {
        if matches!(self, Self::Sound { .. } | Self::Chart { .. }) { StreamKind::Sound } else { StreamKind::Picture }
    }
}

/// A link's picture and sound are two files.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum StreamKind {
    Picture,
    Sound,
}

/// What a link's decoder asks of the engine. Each is answered with a `Result<_, Fault>`.
#[derive(Debug, Serialize, Deserialize)]
pub enum SupplyRequest {
    /// `Option<Supplied>`
    Open(StreamKind),
    /// `ByteBuf`, which is empty at the end.
    Read { kind: StreamKind, position: u64, most: usize },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Supplied {
    pub length: u64,
    /// From its segment index, if it has one.
    pub key_frames: Vec<Time>,
}

/// Both lists are in time order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Grab {
    /// The frame on screen at each time.
    Exactly(Vec<Time>),
    /// Any frame of each span that shows something: a key frame if there is one, since that is quickest.
    OneOfEach(Vec<Span>),
}

impl Grab {
    /// One of so many equal shares of the frames.
    pub fn share(&self, index: usize, of: usize) -> Self {
        let range = |count: usize| count * index / of..count * (index + 1) / of;
        match self {
            Self::Exactly(times) => Self::Exactly(times[range(times.len())].to_vec()),
            Self::OneOfEach(spans) => Self::OneOfEach(spans[range(spans.len())].to_vec()),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Framing {
    /// The pictures are scaled down to fit in this.
    pub cell: Size,
    /// The part to keep, and the size of the frame that it is measured in.
    pub crop: Option<(Rect, Size)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tracks {
    pub sound: Vec<TrackLabel>,
    pub captions: Vec<TrackLabel>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Charted {
    pub acoustics: Acoustics,
    pub png: ByteBuf,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Grabbed {
    pub stills: Vec<Still>,
    pub sightings: Vec<Sighting>,
    /// Where decoding went wrong on the way to them.
    pub damaged: Vec<Span>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum DecoderMessage<T> {
    /// The decoder needs a model. The engine passes this on, and sends back the answer as it came.
    Ask(SensesRequest),
    Done(Result<T, Fault>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextModels {
    /// PP-OCRv6 tiny, with small for doubtful lines.
    TinyFirst,
    SmallOnly,
}

/// Each comes after a [`models::Kit`], and is answered with a `Result<_, Fault>`.
#[derive(Debug, Serialize, Deserialize)]
pub enum SensesRequest {
    /// The [`Time`] of the best place to cut the sound without cutting a word.
    FindPause(Sound),
    /// `BTreeMap<String, f32>`: the probability of each language, or nothing if there is too little speech.
    Identify(Sound),
    /// [`evidence::speech::Heard`]. `certain` says that `language` is the caller's word and not a guess, and
    /// `all_sound` that the voice detector is not to be believed.
    Hear { sound: Sound, language: Option<String>, certain: bool, routing: Routing, all_sound: bool },
    /// `Vec<Rect>`: the lines of text in a picture.
    Detect(Rgb, TextModels),
    /// `Vec<Reading>`, one for each line.
    Recognise(Vec<Rgb>, TextModels),
    /// `()`, if the model gets its known sample right.
    Try(Model),
    /// [`Sound`]: so much English.
    Sample(Time),
}

/// Each is answered with a `Result<(), Fault>`. A file to write comes with the request.
#[derive(Debug, Serialize, Deserialize)]
pub enum Errand {
    Rewrite {
        models: PathBuf,
        engine: SpeechEngine,
        form: Form,
    },
    WriteSample {
        coding: Coding,
        frames: usize,
    },
    /// Any further message stops it early.
    Record {
        camera: PathBuf,
        microphone: Option<String>,
        length: Time,
    },
}
