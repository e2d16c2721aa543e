//! Where videos and what comes with them are got from: caption files, and sites by way of yt-dlp and the address guard.

mod attachment;
pub mod audience;
pub mod captions;
mod check;
mod checkup;
pub mod fetch;
pub mod link;
pub mod net;
pub mod offer;
mod page;
mod resolving;
mod search;
mod sites;
pub mod ytdlp;

pub use attachment::Attachment;
pub use check::{Check, Outcome};
pub use page::{Remote, Rendition, Visit};
pub use resolving::Ask;
pub use search::{Hit, Hits, Platform, Search, Sort};
pub use sites::{SiteSettings, Sites};

type Result<T> = std::result::Result<T, evidence::Fault>;
