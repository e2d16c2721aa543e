//! Jobs, scheduling and worker processes: the one API behind every interface.
//!
//! Interfaces hold a [`Client`]. The first process to open a data folder runs the engine, and the others reach it
//! through a private socket.

mod answering;
mod api;
mod backup;
mod catalog;
mod client;
mod describing;
mod doctor;
mod download;
mod engine;
mod glances;
mod housekeeping;
mod job;
mod keeping;
mod lane;
mod library;
mod linking;
mod listening;
mod looking;
pub mod machine;
mod picture_test;
mod pins;
mod plan;
mod queue;
mod reading;
mod recording;
mod schedule;
mod searching;
mod secrets;
mod settings;
mod shelf;
mod sidecars;
mod stages;
mod starting;
mod stock;
mod supplier;
mod updating;
mod uploads;
mod workers;

pub use api::{
    Analysis, CacheStatus, Caller, Diagnosis, Excerpt, Found, FramesAsked, Hearing, JobId, LISTING_CUT, Listed,
    Listing, Opened, Part, Pictured, Progress, SearchResult, Started, Status, VideoInfo,
};
pub use backup::Restored;
pub use client::Client;
pub use describing::{Description, LONGEST_DESCRIPTION};
pub use disk::{log, size};
pub use download::download;
pub use housekeeping::Health;
pub use keeping::{Cleaned, Deleted, DiskUse};
pub use linking::Opening;
pub use recording::Recording;
pub use secrets::{Key, Secrets, Service};
pub use settings::editing::{Change, Shown};
pub use settings::limits::Quotas;
pub use settings::ways::{SafeUrl, Ways};
pub use settings::{Settings, read_roots};
pub use shelf::{Activity, Analysed, Shelf, Shelved};
pub use sources::net::{Upstream, is_public};
pub use sources::ytdlp::{Channel, Installed, Updated};
pub use sources::{Attachment, Check, Hit, Hits, Outcome, Platform, Search, Sort};
pub use stock::{STAND_IN, Standing, Stock, Tuning};
pub use wire::Charted;

type Result<T> = std::result::Result<T, evidence::Fault>;
