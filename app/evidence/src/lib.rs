//! Pure types and rules. Nothing here touches a clock, a disk or a model, so every rule can be tested by itself.

pub mod coverage;
pub mod fault;
pub mod geometry;
pub mod matching;
pub mod picks;
pub mod record;
pub mod screen;
pub mod shots;
pub mod signal;
pub mod speech;
pub mod srt;
pub mod time;
pub mod timeline;
pub mod video;

pub use fault::{Code, Fault};
pub use geometry::{Rect, Size};
pub use record::Record;
pub use time::{Span, Tile, Time};
pub use video::{Depth, Options, Probe, Stream, VideoId};
