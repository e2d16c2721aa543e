//! Posts one reply, and tries again where that is safe.

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::backoff;
use crate::bridge::{Reply, ReplyKind};
use crate::command::Command;
use crate::control::Control;
use crate::problem::Problem;

const MOST_ATTEMPTS: u32 = 3;

/// The service refuses any other field.
#[derive(Serialize)]
struct Payload<'a> {
    request_id: &'a str,
    channel: &'a str,
    resp_type: ReplyKind,
    resp_code: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    resp_headers: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resp_json: Option<&'a RawValue>,
}

/// The caller holds it to the command's deadline.
pub async fn deliver(
    control: &Control,
    command: &Command,
    shard_token: &HeaderValue,
    reply: &Reply,
) -> Result<(), Problem> {
    let payload = Payload {
        request_id: &command.request_id,
        channel: &command.channel,
        resp_type: reply.kind,
        resp_code: reply.status,
        resp_headers: reply.json.is_some().then(|| json!({"Content-Type": [reply.content_type]})),
        resp_json: reply.json.as_deref(),
    };
    let (body, mut headers) =
        (Bytes::from(serde_json::to_vec(&payload).expect("it has only string keys")), HeaderMap::new());
    headers.insert("x-tunnel-shard-token", shard_token.clone());
    if let Some(id) = &command.caller_request_id {
        headers.insert("x-client-request-id", id.clone());
    }
    let mut attempts = 0;
    loop {
        let Err(problem) = control.post(headers.clone(), body.clone()).await else { return Ok(()) };
        attempts += 1;
        let may_repeat = match (reply.kind, problem.status) {
            (_, Some(429)) => true,
            // One that may have arrived would be shown twice.
            (ReplyKind::JsonrpcNotify, _) => problem.is_unsent,
            (_, status) => matches!(status, None | Some(408 | 502 | 503 | 504)),
        };
        if !may_repeat || attempts == MOST_ATTEMPTS {
            return Err(problem);
        }
        tokio::time::sleep(backoff::pause(attempts, problem.retry_after)).await;
    }
}
