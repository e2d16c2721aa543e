//! The ways in, each with the trust that it earns.

use std::io;
use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use axum::routing::get;
use engine::{Caller, Client};
use rmcp::ServiceExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use tokio::net::TcpListener;

use crate::tools::Tools;

/// Whoever started this process can read the same files as it can.
pub async fn serve_stdio(client: Arc<Client>) -> io::Result<()> {
    let service = Tools::new(client, Caller::Owner).serve(rmcp::transport::stdio()).await.map_err(io::Error::other)?;
    service.waiting().await.map(drop).map_err(io::Error::other)
}

/// `listener` is on loopback. Any user of the machine can reach it, so its callers get only the library.
pub async fn serve_http(client: Arc<Client>, listener: TcpListener) -> io::Result<()> {
    let port = listener.local_addr()?.port();
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_origins(["127.0.0.1", "localhost"].map(|host| format!("http://{host}:{port}")));
    let tools = Tools::new(client.clone(), Caller::Remote);
    let mcp = StreamableHttpService::new(move || Ok(tools.clone()), Arc::new(NeverSessionManager::default()), config);
    let health = async || Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")}));
    let readiness = async move || match tokio::task::spawn_blocking(move || client.check()).await {
        Ok(Ok(())) => (StatusCode::OK, Json(json!({"status": "ready"}))),
        _ => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "unavailable"}))),
    };
    let routes =
        axum::Router::new().nest_service("/mcp", mcp).route("/healthz", get(health)).route("/readyz", get(readiness));
    axum::serve(listener, routes).await
}
