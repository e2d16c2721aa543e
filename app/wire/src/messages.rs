//! What the engine asks of its workers. Each request names the type that a successful answer holds.

use evidence::screen::Sighting;
use evidence::signal::{Rgb, Sound, Still};
use evidence::speech::SpeechEngine;
use evidence::{Fault, Size, Span, Time};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum DecoderRequest {
    /// [`evidence::Probe`]
    Probe,
    /// [`Sound`]
    Sound(Span),
    /// [`evidence::screen::Seen`], with areas measured in a frame of `size`.
    Watch { span: Span, interval: Time, size: Size, models: TextModels },
    /// [`Grabbed`], with pictures that fit in `cell`, and their text if `read` names the models.
    Grab { frames: Grab, cell: Size, read: Option<TextModels> },
}

/// Both lists are in time order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Grab {
    /// The frame on screen at each time.
    Exactly(Vec<Time>),
    /// Any frame of each span that shows something: a key frame if there is one, since that is quickest.
    OneOfEach(Vec<Span>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Grabbed {
    pub stills: Vec<Still>,
    pub sightings: Vec<Sighting>,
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

/// Each is answered with a `Result<_, Fault>`.
#[derive(Debug, Serialize, Deserialize)]
pub enum SensesRequest {
    /// The [`Time`] of the best place to cut the sound without cutting a word.
    FindPause(Sound),
    /// `BTreeMap<String, f32>`: the probability of each language, or nothing if there is too little speech.
    Identify(Sound),
    /// [`evidence::speech::Heard`]. `certain` says that `language` is the caller's word and not a guess.
    Hear { sound: Sound, language: Option<String>, certain: bool, engine: Option<SpeechEngine> },
    /// `Vec<Rect>`: the lines of text in a picture.
    Detect(Rgb, TextModels),
    /// `Vec<Reading>`, one for each line.
    Recognise(Vec<Rgb>, TextModels),
}
