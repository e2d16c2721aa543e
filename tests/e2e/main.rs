//! End-to-end tests: the real executables and models, on videos that each test makes. Run them with `tests/run`.

mod audio;
mod captions;
mod client;
mod export;
mod hosts;
mod jobs;
mod link_faults;
mod link_options;
mod link_storage;
mod links;
mod looking;
mod mcp;
mod picture;
mod platforms;
mod questions;
mod scene;
mod screen_text;
mod search;
mod shared_data;
mod site_search;
mod speech;
mod streams;
mod subtitles;
mod support;
mod time;
mod updates;
