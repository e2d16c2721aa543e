//! Fetches only the bytes that are read, into sparse files that outlast the process.

mod cache;
mod index;
mod origin;
mod stream;

pub(crate) use cache::Cache;
pub use index::{Head, SegmentIndex};
pub use stream::{Ahead, Reader, Stream};
