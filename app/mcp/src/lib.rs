//! The MCP tools, over standard input and output and over HTTP.

mod arguments;
mod call;
mod monitoring;
mod reply;
mod tools;
mod transport;

pub use call::Visitor;
pub use monitoring::{RecentCall, recent_calls};
pub use reply::failure_content;
pub use transport::{Body, Service, in_process, serve_http, serve_stdio};
