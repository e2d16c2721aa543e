//! The commands in a poll's answer. One that is broken is skipped, and its neighbours still run.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::Instant;

const WITHOUT_DEADLINE: Duration = Duration::from_secs(120);
/// What the official client can hold, in nanoseconds. More means none.
const LONGEST_TIMEOUT: u64 = i64::MAX as u64;

pub struct Command {
    pub request_id: String,
    pub shard_token: HeaderValue,
    pub channel: String,
    pub deadline: Instant,
    /// Only `Mcp-*`, so that nothing which a caller sends can pass for ours.
    pub headers: HeaderMap,
    pub caller_request_id: Option<HeaderValue>,
    pub kind: Kind,
}

pub enum Kind {
    JsonRpc(Value),
    SessionTermination,
    OauthDiscovery,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    commands: Option<Vec<&'a RawValue>>,
}

/// None if it is no list of commands at all. An error says what was skipped, in words fit for the log.
pub fn parse(body: &[u8], received: Instant) -> Option<Vec<Result<Command, String>>> {
    let text = String::from_utf8_lossy(body);
    let list = serde_json::from_str::<List>(&text).ok().filter(|_| text.contains("\"commands\""))?;
    let read = |raw: &RawValue| {
        let item: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        let shown = |field: &str| item[field].as_str().unwrap_or_default().chars().take(80).collect::<String>();
        let skipped =
            format!("Skipped a command of type {:?}, request {:?}.", shown("command_type"), shown("request_id"));
        command(item, received).ok_or(skipped)
    };
    Some(list.commands.into_iter().flatten().map(read).collect())
}

fn command(mut item: Value, received: Instant) -> Option<Command> {
    let kind = match item["command_type"].as_str()? {
        "jsonrpc" => Kind::JsonRpc(Some(item["jsonrpc"].take()).filter(Value::is_object)?),
        "session_termination" => Kind::SessionTermination,
        "oauth_discovery" => Kind::OauthDiscovery,
        _ => return None,
    };
    let filled = |field: &str| item[field].as_str().filter(|text| !text.is_empty());
    let mut shard_token = HeaderValue::from_str(filled("shard_token")?).ok()?;
    shard_token.set_sensitive(true);
    let (mut headers, mut caller_request_id) = (HeaderMap::new(), None);
    let given = BTreeMap::<String, Vec<String>>::deserialize(&item["headers"]).unwrap_or_default();
    for (name, value) in given.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value))) {
        match (HeaderName::try_from(name), HeaderValue::from_str(value)) {
            (Ok(name), Ok(value)) if name == "x-request-id" => caller_request_id = Some(value),
            // There are no sessions, so an id from before a restart does no harm.
            (Ok(name), Ok(value)) if name.as_str().starts_with("mcp-") && name != "mcp-session-id" => {
                headers.try_append(name, value).ok()?;
            }
            _ => {}
        }
    }
    let channel = filled("channel").map(str::trim).filter(|name| !name.is_empty()).unwrap_or("main").to_lowercase();
    let timeout = filled("response_timeout").and_then(timeout).unwrap_or(WITHOUT_DEADLINE);
    Some(Command {
        request_id: filled("request_id")?.to_owned(),
        deadline: received.checked_add(timeout)?,
        shard_token,
        channel,
        headers,
        caller_request_id,
        kind,
    })
}

fn timeout(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let units = [
        ("ns", 1),
        ("us", 1000),
        ("ms", 1_000_000),
        ("s", 1_000_000_000),
        ("m", 60_000_000_000),
        ("h", 3_600_000_000_000),
    ];
    let nanoseconds = number.parse::<u64>().ok()?.checked_mul(units.iter().find(|(name, _)| *name == unit)?.1)?;
    (nanoseconds <= LONGEST_TIMEOUT).then(|| Duration::from_nanos(nanoseconds))
}
