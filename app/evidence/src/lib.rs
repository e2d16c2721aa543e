//! Pure types and rules. Nothing here touches a clock, a disk or a model, so every rule can be tested by itself.

pub mod acoustics;
pub mod asked;
pub mod audience;
pub mod captions;
pub mod chinese;
pub mod coverage;
pub mod crosscheck;
pub mod decoding;
pub mod engines;
pub mod export;
pub mod fault;
pub mod findings;
pub mod geometry;
pub mod matching;
mod named;
pub mod picks;
pub mod published;
pub mod record;
pub mod screen;
pub mod search;
pub mod shots;
pub mod signal;
pub mod speech;
pub mod time;
pub mod timeline;
pub mod tokens;
pub mod video;

pub use fault::{Code, Fault};
pub use geometry::{Rect, Size};
pub use record::Record;
pub use time::{Span, Tile, Time};
pub use video::{Depth, Options, Probe, Recognition, Stream, VideoId};
