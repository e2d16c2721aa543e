//! What both listeners hold every caller to: a rate, a size, and a number of calls at once.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use engine::Ways;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN, RETRY_AFTER};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use mcp::{Body, Visitor};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::listener::household;

const USUAL_CALLS_A_MINUTE: NonZeroU32 = NonZeroU32::new(120).expect("not zero");
const USUAL_CALLS_AT_ONCE: u32 = 8;
/// An address may stand for several callers, so it gets this many times a caller's rate.
const CALLERS_AT_ONE_ADDRESS: NonZeroU32 = NonZeroU32::new(5).expect("not zero");
const MOST_BODY_BYTES: usize = 4 << 20;
const LONGEST_BODY: Duration = Duration::from_secs(30);
const MOST_ADDRESSES: usize = 10_000;

pub struct Admission {
    service: mcp::Service,
    addresses: DefaultKeyedRateLimiter<IpAddr>,
    callers: DefaultKeyedRateLimiter<String>,
    turns: Arc<Semaphore>,
}

impl Admission {
    pub fn new(service: mcp::Service, ways: &Ways) -> Self {
        let rate = ways.calls_per_minute.unwrap_or(USUAL_CALLS_A_MINUTE);
        Self {
            service,
            addresses: RateLimiter::keyed(Quota::per_minute(rate.saturating_mul(CALLERS_AT_ONE_ADDRESS))),
            callers: RateLimiter::keyed(Quota::per_minute(rate)),
            turns: Arc::new(Semaphore::new(ways.calls_at_once.map_or(USUAL_CALLS_AT_ONCE, NonZeroU32::get) as usize)),
        }
    }

    /// The answer to a request that is not worth checking a token for.
    pub fn turn_away(&self, headers: &HeaderMap, peer: IpAddr) -> Option<Response<Body>> {
        if self.addresses.len() > MOST_ADDRESSES {
            self.addresses.retain_recent();
        }
        if let Err(until) = self.addresses.check_key(&household(peer)) {
            return Some(too_many(until.wait_time_from(self.addresses.clock().now())));
        }
        // No page of ours calls MCP, so only another site's would send this.
        let is_own = |origin: &HeaderValue| {
            origin.as_bytes().strip_prefix(b"https://") == headers.get(HOST).map(HeaderValue::as_bytes)
        };
        headers
            .get(ORIGIN)
            .filter(|origin| !is_own(origin))
            .map(|_| refusal(StatusCode::FORBIDDEN, "Pages of other sites may not call this."))
    }

    /// For a caller whose token is good.
    pub async fn serve(&self, request: Request<Incoming>, caller: String) -> Response<Body> {
        if let Err(until) = self.callers.check_key(&caller) {
            return too_many(until.wait_time_from(self.callers.clock().now()));
        }
        let Ok(turn) = self.turns.clone().try_acquire_owned() else { return too_many(Duration::ZERO) };
        let too_large = || refusal(StatusCode::PAYLOAD_TOO_LARGE, "A request may have at most 4 MB.");
        let (mut head, body) = request.into_parts();
        if body.size_hint().lower() > MOST_BODY_BYTES as u64 {
            return too_large();
        }
        let body = match tokio::time::timeout(LONGEST_BODY, Limited::new(body, MOST_BODY_BYTES).collect()).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return too_large(),
            _ => return refusal(StatusCode::REQUEST_TIMEOUT, "The request did not arrive whole."),
        };
        head.headers.remove(AUTHORIZATION);
        head.extensions.insert(Visitor { name: caller, deadline: None });
        let response = self.service.handle(Request::from_parts(head, Full::new(body))).await;
        // A call that reports progress goes on until its body ends, and holds its turn as long.
        response.map(|body| body.map_frame(move |frame| (frame, &turn).0).boxed())
    }
}

/// Only from the header, where no log or history keeps it.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub fn answer(status: StatusCode, json: &Value) -> Response<Body> {
    let mut response = Response::new(Full::from(json.to_string()).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub fn refusal(status: StatusCode, why: &str) -> Response<Body> {
    answer(status, &json!({"error": status.canonical_reason(), "error_description": why}))
}

pub fn with_header(mut response: Response<Body>, name: http::HeaderName, value: &str) -> Response<Body> {
    response.headers_mut().extend(HeaderValue::from_str(value).ok().map(|value| (name, value)));
    response
}

fn too_many(wait: Duration) -> Response<Body> {
    with_header(
        refusal(StatusCode::TOO_MANY_REQUESTS, "Too many calls; wait and try again."),
        RETRY_AFTER,
        &(wait.as_secs() + 1).to_string(),
    )
}
