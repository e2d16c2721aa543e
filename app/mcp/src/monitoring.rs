//! `/healthz`, `/readyz` and `/metrics`, and the log line of each call.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use engine::Client;
use evidence::Fault;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

/// An engine that takes longer to say how it is, is not ready.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_RECENT: usize = 10;

/// How many calls, and how long they took in all.
type Tally = (u64, Duration);

/// By tool and outcome.
static CALLS: Mutex<BTreeMap<(&str, String), Tally>> = Mutex::new(BTreeMap::new());

/// The latest first.
static RECENT: Mutex<VecDeque<RecentCall>> = Mutex::new(VecDeque::new());

#[derive(Clone)]
pub struct RecentCall {
    pub at: Instant,
    pub tool: &'static str,
    pub video: Option<String>,
    pub is_ok: bool,
    /// Its status, or its error code.
    pub outcome: String,
    pub took: Duration,
}

pub fn recent_calls() -> Vec<RecentCall> {
    RECENT.lock().iter().cloned().collect()
}

/// Nothing that the caller sent is logged.
pub fn note_call(tool: &'static str, caller: &str, head: &Value, took: Duration) {
    let field = |name: &str| head[name].as_str().unwrap_or("-");
    let outcome = head["error_code"].as_str().unwrap_or(field("status"));
    let (trace, video, milliseconds) = (field("trace_id"), field("video_id"), took.as_millis());
    engine::log::line(format!(
        "call trace={trace} by={caller:?} tool={tool} video={video} outcome={outcome} ms={milliseconds}"
    ));
    let (mut calls, mut recent, video) = (CALLS.lock(), RECENT.lock(), head["video_id"].as_str().map(str::to_owned));
    recent.push_front(RecentCall {
        at: Instant::now(),
        tool,
        video,
        is_ok: head["ok"] == true,
        outcome: outcome.to_owned(),
        took,
    });
    recent.truncate(MOST_RECENT);
    let (count, time) = calls.entry((tool, outcome.to_owned())).or_default();
    (*count, *time) = (*count + 1, *time + took);
}

pub fn routes(client: Arc<Client>) -> Router {
    let health = async || Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")}));
    let routes =
        Router::new().route("/healthz", get(health)).route("/readyz", get(readiness)).route("/metrics", get(metrics));
    routes.layer(from_fn(only_by_loopback_names)).with_state(client)
}

/// Otherwise any site could read these, by pointing a name of its own at this machine.
async fn only_by_loopback_names(request: Request, next: Next) -> Response {
    let named = request.headers().get("host").and_then(|host| http::uri::Authority::try_from(host.as_bytes()).ok());
    let is_ours = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    };
    if named.is_none_or(|named| is_ours(named.host())) {
        next.run(request).await
    } else {
        StatusCode::FORBIDDEN.into_response()
    }
}

async fn ask<T: Send + 'static>(question: impl FnOnce() -> Result<T, Fault> + Send + 'static) -> Result<T, Fault> {
    let answer = tokio::time::timeout(PATIENCE, tokio::task::spawn_blocking(question)).await.ok().and_then(Result::ok);
    answer.unwrap_or_else(|| Err(evidence::Code::InternalError.because("The engine does not answer.")))
}

async fn readiness(State(client): State<Arc<Client>>) -> (StatusCode, Json<Value>) {
    match ask(move || client.health()).await.map_or_else(|fault| vec![fault], |health| health.obstacles) {
        none if none.is_empty() => (StatusCode::OK, Json(json!({"status": "ready"}))),
        obstacles => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"status": "unavailable", "reasons": obstacles}))),
    }
}

/// In Prometheus's text form.
async fn metrics(State(client): State<Arc<Client>>) -> String {
    let mut text = String::new();
    let mut add = |name: &str, kind: &str, samples: Vec<(String, f64)>| {
        text += &format!("# TYPE video_evidence_{name} {kind}\n");
        text.extend(samples.into_iter().map(|(labels, value)| format!("video_evidence_{name}{labels} {value}\n")));
    };
    let one = |value: u64| vec![(String::new(), value as f64)];
    let by_kind = |sizes: &[(&str, u64)]| {
        Vec::from_iter(sizes.iter().map(|(kind, bytes)| (format!("{{kind={kind:?}}}"), *bytes as f64)))
    };
    let state = ask(move || Ok((client.health()?, client.disk_use(false)?))).await.ok();
    add("ready", "gauge", one(state.as_ref().is_some_and(|(health, _)| health.obstacles.is_empty()).into()));
    if let Some((health, disk)) = state {
        add("jobs", "gauge", one(health.jobs as u64));
        add("worker_failures_total", "counter", one(health.worker_failures));
        add("free_bytes", "gauge", one(disk.free));
        add("quota_bytes", "gauge", by_kind(&[("evidence", disk.evidence_quota), ("fetched_media", disk.media_quota)]));
        let kinds = [
            ("evidence", disk.evidence),
            ("fetched_media", disk.fetched_media),
            ("library", disk.library),
            ("pins", disk.pins),
            ("other", disk.other),
        ];
        add("used_bytes", "gauge", by_kind(&kinds));
    }
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().trim_end_matches(" kB").parse::<u64>().ok());
    add("resident_bytes", "gauge", one(resident.unwrap_or_default() * 1024));
    let calls = CALLS.lock().clone();
    let each = |value: fn(&Tally) -> f64| {
        Vec::from_iter(
            calls.iter().map(|((tool, outcome), sums)| (format!("{{tool={tool:?},outcome={outcome:?}}}"), value(sums))),
        )
    };
    add("calls_total", "counter", each(|(count, _)| *count as f64));
    add("call_seconds_total", "counter", each(|(_, time)| time.as_secs_f64()));
    text
}
