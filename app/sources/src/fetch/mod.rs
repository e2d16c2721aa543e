//! Fetches only the bytes that are read, into sparse files that outlast the process.

mod cache;
mod index;
mod opening;
mod origin;
mod stream;

pub use cache::{Cache, Growing};
pub use index::{Head, SegmentIndex};
pub use stream::{Ahead, Reader, Stream};
