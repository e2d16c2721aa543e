//! The ways in, each with the trust that it earns.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use engine::{Caller, Client};
use http::{Request, Response};
use http_body_util::Full;
use http_body_util::combinators::BoxBody;
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use tokio::net::TcpListener;

use crate::tools::Tools;

pub type Body = BoxBody<Bytes, !>;

/// MCP over HTTP, without sessions, for callers who reach only the library.
#[derive(Clone)]
pub struct Service(StreamableHttpService<Tools, NeverSessionManager>);

impl Service {
    /// For a way in that has checked its caller itself.
    pub fn new(client: Arc<Client>) -> Self {
        Self::with(client, StreamableHttpServerConfig::default().disable_allowed_hosts())
    }

    fn with(client: Arc<Client>, config: StreamableHttpServerConfig) -> Self {
        let (tools, config) =
            (Tools::new(client, Caller::Remote), config.with_legacy_session_mode(false).with_json_response(true));
        Self(StreamableHttpService::new(move || Ok(tools.clone()), Arc::default(), config))
    }

    /// A [`crate::Visitor`] among the request's extensions says who it is from.
    pub async fn handle(&self, request: Request<Full<Bytes>>) -> Response<Body> {
        self.0.handle(request).await
    }
}

/// A JSON-RPC message as a request that has crossed no socket.
pub fn in_process(message: &Value) -> Request<Full<Bytes>> {
    let request = Request::post("/mcp").header("host", "localhost").header("content-type", "application/json");
    request
        .header("accept", "application/json, text/event-stream")
        .body(message.to_string().into())
        .expect("its head is fixed")
}

/// Whoever started this process can read the same files as it can.
pub async fn serve_stdio(client: Arc<Client>) -> io::Result<()> {
    let service = Tools::new(client, Caller::Owner).serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
    service.waiting().await.map(drop).map_err(io::Error::other)
}

/// `listener` is on loopback. Any user of the machine can reach it, so its callers get only the library.
pub async fn serve_http(client: Arc<Client>, listener: TcpListener) -> io::Result<()> {
    let port = listener.local_addr()?.port();
    let origins = ["127.0.0.1", "localhost"].map(|host| format!("http://{host}:{port}"));
    let Service(mcp) =
        Service::with(client.clone(), StreamableHttpServerConfig::default().with_allowed_origins(origins));
    let routes = crate::monitoring::routes(client).nest_service("/mcp", mcp);
    axum::serve(listener, routes).await
}
