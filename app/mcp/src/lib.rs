//! The MCP tools, over standard input and output and over HTTP.

mod arguments;
mod call;
mod reply;
mod tools;
mod transport;

pub use transport::{serve_http, serve_stdio};
