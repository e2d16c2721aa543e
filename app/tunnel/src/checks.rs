//! Says which step fails, and what to do. It never polls: a second poller would take ChatGPT's commands away.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Datelike, Utc};
use engine::{Check, Outcome, Settings};
use evidence::{Code, Fault};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::Tunnel;
use crate::control::{Config, Control};
use crate::problem::{Problem, Step};
use crate::state::State;

/// No certificate that the service could show is valid before this program was written.
const EARLIEST_YEAR: i32 = 2027;

/// `tunnel` is the one that polls, if this process is the server.
pub async fn checks(tunnel: Option<&Tunnel>) -> Vec<Check> {
    let mut checks = match control() {
        Ok(control) => steps_of(&control).await,
        Err(only) => return vec![only],
    };
    let Some(Tunnel(runner)) = tunnel else {
        let idle =
            Code::Unavailable.because("The server is not running, so nothing polls; start `video-evidence serve`.");
        return [checks, vec![check("polling", Err(idle))]].concat();
    };
    let state = runner.state.lock().clone();
    checks.extend(activity(state));
    let list = (runner.handler)(mcp::in_process(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}))).await;
    let list: Option<Value> =
        list.into_body().collect().await.ok().and_then(|body| serde_json::from_slice(&body.to_bytes()).ok());
    let count = list.and_then(|list| Some(format!("{} are offered", list["result"]["tools"].as_array()?.len())));
    checks.push(check("tools", count.ok_or_else(|| Code::InternalError.because("The tools cannot be listed."))));
    checks
}

/// How far a request to the service gets.
pub async fn steps() -> Vec<Check> {
    match control() {
        Ok(control) => steps_of(&control).await,
        Err(only) => vec![only],
    }
}

pub struct Activity {
    /// Of its polls, its calls and its answers.
    pub checks: [Check; 3],
    pub calls: u64,
    pub since_last_call: Option<Duration>,
}

impl Activity {
    pub fn is_connected(&self) -> bool {
        self.checks[0].outcome == Outcome::Passed
    }
}

impl Tunnel {
    /// It makes no request. None until the tunnel is set up.
    pub fn activity(&self) -> Option<Activity> {
        let (config, state) = (Config::of(&Settings::load().ok()?).transpose()?, self.0.state.lock().clone());
        let since_last_call = state.last_command.and_then(|last| (Utc::now() - last).to_std().ok());
        let mut activity = Activity { calls: state.received, since_last_call, checks: activity(state) };
        if let Err(fault) = config {
            activity.checks[0] = check("settings", Err(fault));
        }
        Some(activity)
    }
}

fn control() -> Result<Arc<Control>, Check> {
    let config = Settings::load().and_then(|settings| Config::of(&settings));
    match config.and_then(|config| config.map(Control::new).transpose()) {
        Ok(Some(control)) => Ok(control),
        Ok(None) => {
            Err(Check::skipped("Tunnel", "not set up; the panel or `video-evidence tunnel setup` connects ChatGPT"))
        }
        Err(fault) => Err(check("settings", Err(fault))),
    }
}

async fn steps_of(control: &Control) -> Vec<Check> {
    let (config, now) = (&control.config, Utc::now());
    let unset = || {
        Code::Network
            .because(format!("The date is {}, so no certificate will be trusted; set the clock.", now.date_naive()))
    };
    let mut checks = vec![
        check("settings", Ok(format!("{} at {}", config.id, config.base_url))),
        check("clock", (now.year() >= EARLIEST_YEAR).then(|| now.date_naive().to_string()).ok_or_else(unset)),
    ];
    let metadata = control.metadata().await;
    let first =
        if config.has_proxy() { (Step::Proxy, "proxy", "connects") } else { (Step::Dns, "name lookup", "works") };
    for (step, name, passed) in [first, (Step::Connection, "connection", "made"), (Step::Tls, "certificate", "trusted")]
    {
        checks.push(match &metadata {
            Err(problem) if problem.step == step => check(name, Err(problem.fault.clone())),
            Err(problem) if problem.step < step => skipped(name, "not reached"),
            _ if step == Step::Tls && !config.base_url.starts_with("https") => skipped(name, "none, on loopback"),
            _ => check(name, Ok(passed.to_owned())),
        });
    }
    checks.push(match metadata {
        Err(Problem { step: Step::Service, fault, .. }) => check("key", Err(fault)),
        Err(_) => skipped("key", "not reached"),
        Ok(name) => check("key", Ok(format!("it can read the tunnel {name:?}"))),
    });
    checks
}

fn activity(state: State) -> [Check; 3] {
    let when = |at: Option<DateTime<Utc>>| at.map_or("never".to_owned(), |at| at.to_string());
    let failing = |problem: Problem, what: &str, at| {
        Err(problem.fault.code.because(format!("{} Last {what}: {}.", problem.fault.message, when(at))))
    };
    let State { received, delivered, expired, lost, .. } = state;
    [
        match (state.poll_problem, state.last_good_poll) {
            (Some(problem), last) => check("polling", failing(problem, "good poll", last)),
            (None, Some(last)) => check("polling", Ok(format!("connected; last good poll {last}"))),
            (None, None) => check(
                "polling",
                Err(Code::Unavailable.because("The first poll has not been answered yet; look again in a few seconds.")),
            ),
        },
        match state.last_command {
            Some(last) => check("calls", Ok(format!("{received} received; the last {last}"))),
            None => skipped(
                "calls",
                "none since the server started; add the connector in ChatGPT, and attach its workspace to the tunnel",
            ),
        },
        match (state.delivery_problem, state.last_delivery) {
            (Some(problem), last) => check("answers", failing(problem, "delivery", last)),
            (None, Some(last)) => {
                check("answers", Ok(format!("{delivered} delivered, {expired} expired, {lost} lost; the last {last}")))
            }
            (None, None) => skipped("answers", &format!("none delivered, {expired} expired")),
        },
    ]
}

fn check(step: &str, result: Result<String, Fault>) -> Check {
    Check::new(format!("Tunnel {step}"), result.map(Some))
}

fn skipped(step: &str, why: &str) -> Check {
    Check::skipped(format!("Tunnel {step}"), why)
}
