//! One call of a tool: who makes it, how long it may wait, and how it tells of progress.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::{Caller, Client, JobId, Part, Progress, VideoInfo};
use evidence::{Fault, VideoId};
use parking_lot::Mutex;
use rmcp::model::JsonObject;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::arguments::{LONGEST_WAIT, filled, invalid};

const USUAL_WAIT: f64 = 25.0;
/// What a call may take beyond its waiting, to open a video or to draw. After that it says to call again.
const GRACE: f64 = 10.0;
const LONGEST_CALL: f64 = LONGEST_WAIT + 5.0;
const TO_DRAW_AND_SEND: Duration = Duration::from_secs(10);
const TO_SEND: Duration = Duration::from_secs(4);
const BETWEEN_REPORTS: Duration = Duration::from_millis(500);

/// Stdio, or a listener.
pub struct WayIn {
    pub client: Arc<Client>,
    pub caller: Caller,
    /// By the visitor's name.
    pub last_videos: Mutex<HashMap<String, VideoId>>,
}

/// What a way in knows of one request. It travels as an extension, which no caller can forge.
#[derive(Clone, Default)]
pub struct Visitor {
    pub name: String,
    /// After this the answer is of no use to anyone.
    pub deadline: Option<Instant>,
}

pub struct Call {
    pub way_in: Arc<WayIn>,
    pub tool: &'static str,
    pub arguments: JsonObject,
    pub visitor: Visitor,
    pub began: Instant,
    /// It closes when nobody waits for the answer any more.
    pub progress: UnboundedSender<Progress>,
}

impl Call {
    pub fn client(&self) -> &Client {
        &self.way_in.client
    }

    /// The video with this id, or else the last one used through the same way in.
    pub fn video(&self, id: &Option<String>) -> Result<VideoInfo, Fault> {
        let id = filled(id)
            .map(|id| VideoId(id.to_owned()))
            .or_else(|| self.way_in.last_videos.lock().get(&self.visitor.name).cloned());
        let none = || invalid("No video is open; send the video_id from workspace or start_video_analysis.");
        self.client().describe(self.way_in.caller, id.ok_or_else(none)?).inspect(|video| self.remember(&video.id))
    }

    pub fn remember(&self, video: &VideoId) {
        self.way_in.last_videos.lock().insert(self.visitor.name.clone(), video.clone());
    }

    /// When to answer with what is ready.
    pub fn deadline(&self, wait_seconds: Option<f64>) -> Result<Instant, Fault> {
        let seconds = Some(wait_seconds.unwrap_or(USUAL_WAIT)).filter(|seconds| (0.0..=LONGEST_WAIT).contains(seconds));
        let seconds = seconds.ok_or_else(|| invalid("wait_seconds must be from 0 to 40."))?;
        Ok(self.sparing(TO_DRAW_AND_SEND, self.began + Duration::from_secs_f64(seconds)))
    }

    /// When to answer even if nothing is ready.
    pub fn last_moment(&self) -> Instant {
        let wait = self.arguments.get("wait_seconds").and_then(Value::as_f64).unwrap_or(LONGEST_WAIT);
        let longest = Duration::from_secs_f64((wait + GRACE).clamp(GRACE, LONGEST_CALL));
        let given = self.visitor.deadline.map_or(longest, |deadline| deadline.saturating_duration_since(self.began));
        self.sparing(TO_SEND.min(given / 3), self.began + longest)
    }

    /// This moment, or an earlier one that leaves so much time before the visitor's deadline.
    fn sparing(&self, spare: Duration, moment: Instant) -> Instant {
        self.visitor.deadline.map_or(moment, |deadline| moment.min(deadline.checked_sub(spare).unwrap_or(self.began)))
    }

    /// The work goes on if the deadline passes or the caller leaves.
    pub fn wait(&self, job: &JobId, part: Option<Part>, deadline: Instant) -> Result<Progress, Fault> {
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let progress = self.client().wait(job, part, left.min(BETWEEN_REPORTS))?;
            if progress.is_over() || left <= BETWEEN_REPORTS || self.progress.send(progress.clone()).is_err() {
                return Ok(progress);
            }
        }
    }

    /// This call again, about the same video whatever is opened meanwhile, with some arguments changed.
    pub fn again(&self, video: Option<(&str, &VideoId)>, changes: Value, why: &str) -> Value {
        let mut arguments = self.arguments.clone();
        if let Some((name, video)) = video {
            arguments.retain(|name, _| !name.ends_with("_id"));
            arguments.insert(name.to_owned(), json!(video));
        }
        arguments.extend(changes.as_object().cloned().unwrap_or_default());
        arguments.retain(|name, value| !value.is_null() && name != "question");
        json!({"tool": self.tool, "arguments": arguments, "why": why})
    }
}
