//! End-to-end tests: the real executables and models, on videos that each test makes. Run them with `tests/run`.

mod jobs;
mod mcp;
mod picture;
mod scene;
mod screen_text;
mod shared_data;
mod speech;
mod streams;
mod support;
mod time;
