//! The client of OpenAI's Secure MCP Tunnel: it polls for ChatGPT's requests, runs them in this process, and posts the
//! answers. Nothing listens.

mod backoff;
mod bridge;
mod checks;
pub mod command;
mod control;
mod delivery;
mod polling;
mod problem;
mod running;
mod setup;
mod state;

pub use checks::{Activity, checks, steps};
pub use polling::Tunnel;
pub use setup::{remove, set_up};
