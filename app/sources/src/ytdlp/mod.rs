//! yt-dlp, which turns a link into metadata and the addresses of streams, and runs searches.

mod cookies;
mod python;
mod refusal;
mod run;
mod update;
mod versions;

pub use refusal::refusal;
pub(crate) use refusal::sentence;
pub use run::Answer;
pub(crate) use run::{Order, Program};
pub use update::{Channel, RELEASE_KEY, Updated};
pub use versions::Installed;
pub(crate) use versions::Versions;
