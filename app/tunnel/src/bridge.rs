//! Turns a command into a request for the MCP service, and what that answers into replies to post.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use mcp::{Body, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::command::{Command, Kind};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

pub type Handler = Arc<dyn Fn(Request<Full<Bytes>>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

pub struct Reply {
    pub kind: ReplyKind,
    pub status: u16,
    pub json: Option<Box<RawValue>>,
    pub content_type: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyKind {
    JsonrpcResponse,
    /// The only one that is not final.
    JsonrpcNotify,
    NotifyAck,
    SessionTerminationResponse,
    OauthDiscoveryResponse,
}

/// As much of a message as tells what it is.
#[derive(Deserialize)]
struct Outline {
    method: Option<String>,
    id: Option<Value>,
    result: Option<serde::de::IgnoredAny>,
    error: Option<serde::de::IgnoredAny>,
}

pub fn handler(service: mcp::Service) -> Handler {
    Arc::new(move |request| {
        let service = service.clone();
        async move { service.handle(request).await }.boxed()
    })
}

impl Reply {
    fn new(kind: ReplyKind, status: u16, json: Option<Value>) -> Self {
        Self { kind, status, json: json.and_then(|json| to_raw_value(&json).ok()), content_type: JSON }
    }

    /// For a call that got no JSON-RPC answer at all. `status` is the handler's, if it gave one.
    pub fn failure(id: &Value, status: Option<u16>) -> Self {
        let status = status.filter(|status| (400..600).contains(status));
        let cause = match status {
            Some(status) => {
                json!({"version": 1, "source": "target_http", "upstream_response_received": true, "upstream_status": status})
            }
            None => json!({"version": 1, "source": "client_internal", "upstream_response_received": false}),
        };
        let error =
            json!({"code": -32603, "message": "The request could not be handled.", "data": {"tunnel_failure": cause}});
        Self::new(
            ReplyKind::JsonrpcResponse,
            status.unwrap_or(502),
            Some(json!({"jsonrpc": "2.0", "id": id, "error": error})),
        )
    }

    /// In place of an answer that the service would not take.
    pub fn too_large(&self) -> Option<Self> {
        let mut answer: Value = serde_json::from_str(self.json.as_ref()?.get()).ok()?;
        let fault = evidence::Code::ResourceLimit.because(
            "The answer is too large for the tunnel; ask for a lower quality, fewer frames or a shorter span.",
        );
        let result = answer.get_mut("result").filter(|result| result.get("content").is_some())?;
        (result["content"], result["isError"]) = (mcp::failure_content(&fault), json!(true));
        Some(Self { content_type: self.content_type, ..Self::new(self.kind, self.status, Some(answer)) })
    }
}

/// Any notifications, and then exactly one final reply. Dropping the stream cancels the call.
pub async fn replies(handler: &Handler, command: &Command) -> BoxStream<'static, Reply> {
    let status = |usual: u16| if command.channel == "main" { usual } else { 400 };
    let only = |reply: Reply| stream::iter([reply]).boxed();
    let message = match &command.kind {
        Kind::JsonRpc(message) => message,
        Kind::SessionTermination => return only(Reply::new(ReplyKind::SessionTerminationResponse, status(204), None)),
        Kind::OauthDiscovery => {
            return only(Reply::new(
                ReplyKind::OauthDiscoveryResponse,
                status(404),
                Some(json!({"error": "not_found"})),
            ));
        }
    };
    let (id, acknowledgement) = (message["id"].clone(), Reply::new(ReplyKind::NotifyAck, status(202), None));
    if command.channel != "main" {
        return only(if id.is_null() { acknowledgement } else { Reply { status: 400, ..Reply::failure(&id, None) } });
    }
    let response = AssertUnwindSafe(async { handler(request(command, message)).await }).catch_unwind().await;
    let response = match response {
        _ if id.is_null() => return only(acknowledgement),
        Ok(response) if response.status() == 202 => return only(acknowledgement),
        Ok(response) => response,
        Err(_) => return only(Reply::failure(&id, None)),
    };
    let status = response.status().as_u16();
    let is_stream =
        response.headers().get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(EVENTS.as_bytes()));
    let (content_type, body) = (if is_stream { EVENTS } else { JSON }, response.into_body());
    let texts = match is_stream {
        true => sse_stream::SseStream::new(body).filter_map(async |event| event.ok()?.data).boxed(),
        false => body
            .collect()
            .into_stream()
            .filter_map(async |whole| String::from_utf8(whole.ok()?.to_bytes().into()).ok())
            .boxed(),
    };
    let unanswered = Reply { content_type, ..Reply::failure(&id, Some(status)) };
    let replies = texts.filter_map(move |text| std::future::ready(reply(text, &id, status, content_type)));
    replies.chain(stream::iter([unanswered])).boxed()
}

fn reply(text: String, id: &Value, status: u16, content_type: &'static str) -> Option<Reply> {
    let (kind, json) = match serde_json::from_str(&text).ok().filter(|_| text.trim_start().starts_with('{'))? {
        Outline { method: Some(_), id: None, .. } => (ReplyKind::JsonrpcNotify, RawValue::from_string(text)),
        Outline { method: Some(_), .. } | Outline { result: None, error: None, .. } => return None,
        Outline { id: Some(answered), .. } if answered == *id => {
            (ReplyKind::JsonrpcResponse, RawValue::from_string(text))
        }
        // An error that came before the request was read has no id, and the caller waits for its own.
        Outline { .. } => {
            let mut answer: Value = serde_json::from_str(&text).ok()?;
            answer["id"] = id.clone();
            (ReplyKind::JsonrpcResponse, to_raw_value(&answer))
        }
    };
    Some(Reply { kind, status, json: Some(json.ok()?), content_type })
}

fn request(command: &Command, message: &Value) -> Request<Full<Bytes>> {
    let mut request = mcp::in_process(message);
    let version = message["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
    let name = message["params"]["name"].as_str().or(message["params"]["uri"].as_str());
    request.headers_mut().extend(command.headers.clone());
    // The newer protocol repeats these in headers, which do not always come through the tunnel.
    for (header, value) in
        [("mcp-protocol-version", version), ("mcp-method", message["method"].as_str()), ("mcp-name", name)]
    {
        if let Some(value) = value.and_then(|value| HeaderValue::from_str(value).ok()) {
            request.headers_mut().entry(header).or_insert(value);
        }
    }
    request.extensions_mut().insert(Visitor { name: "tunnel".to_owned(), deadline: Some(command.deadline.into_std()) });
    request
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn first_final(answer: fn() -> Response<Body>) -> (u16, Value) {
        let poll = r#"{"commands": [{"command_type": "jsonrpc", "request_id": "r", "shard_token": "s", "jsonrpc": {"id": "7"}}]}"#;
        let command = crate::command::parse(poll.as_bytes(), tokio::time::Instant::now()).unwrap().remove(0).unwrap();
        let handler: Handler = Arc::new(move |_| async move { answer() }.boxed());
        let replies = replies(&handler, &command).await.collect::<Vec<_>>().await;
        let reply = replies.into_iter().find(|reply| reply.kind != ReplyKind::JsonrpcNotify).unwrap();
        (reply.status, serde_json::from_str(reply.json.unwrap().get()).unwrap())
    }

    #[tokio::test]
    async fn a_panic_or_a_stream_cut_short_becomes_an_internal_error_with_the_callers_id() {
        let cut_short = || {
            let body = Full::from("data: {\"jsonrpc\": \"2.0\", \"method\": \"notifications/progress\"}\n\n").boxed();
            Response::builder().header("content-type", EVENTS).body(body).unwrap()
        };
        for answer in [|| panic!("a secret path"), cut_short] {
            let (status, answer) = first_final(answer).await;
            assert_eq!((status, &answer["id"], &answer["error"]["code"]), (502, &json!("7"), &json!(-32603)));
            assert!(!answer.to_string().contains("secret"));
        }
    }
}
