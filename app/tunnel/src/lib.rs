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
mod state;

pub use checks::checks;
pub use polling::Tunnel;
