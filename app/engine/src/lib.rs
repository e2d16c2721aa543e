//! Jobs, scheduling and worker processes: the one API behind every interface.
//!
//! Interfaces hold a [`Client`]. The first process to open a data folder runs the engine, and the others reach it
//! through a private socket.

mod api;
mod catalog;
mod client;
mod engine;
mod job;
mod lane;
mod library;
mod schedule;
mod settings;
mod stages;
mod workers;

pub use api::{Analysis, CacheStatus, Caller, JobId, Progress, Started, Status};
pub use client::Client;
pub use settings::Settings;

type Result<T> = std::result::Result<T, evidence::Fault>;
