//! HTTPS listeners for MCP, both off by default. Each has routes of its own, so nothing that arrives gains loopback's trust.

mod acme;
mod admission;
mod authority;
mod certificates;
mod lan;
mod listener;
mod oauth;
mod public;
mod tokens;

pub use authority::{Authority, Identities};
pub use lan::Lan;
pub use listener::{Routes, bind, household, serve, serve_plain};
pub use public::Public;
pub use tokens::{Token, Tokens, digest, random, token};

type Result<T> = std::result::Result<T, evidence::Fault>;
