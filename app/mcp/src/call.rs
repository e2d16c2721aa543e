//! One call of a tool: who makes it, how long it may wait, and how it tells of progress.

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
const BETWEEN_REPORTS: Duration = Duration::from_millis(500);

/// Stdio, or a listener.
pub struct WayIn {
    pub client: Arc<Client>,
    pub caller: Caller,
    pub last_video: Mutex<Option<VideoId>>,
}

pub struct Call {
    pub way_in: Arc<WayIn>,
    pub tool: &'static str,
    pub arguments: JsonObject,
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
        let id = filled(id).map(|id| VideoId(id.to_owned())).or_else(|| self.way_in.last_video.lock().clone());
        let none = || invalid("No video is open; send the video_id from workspace or start_video_analysis.");
        self.client().describe(self.way_in.caller, id.ok_or_else(none)?).inspect(|video| self.remember(&video.id))
    }

    pub fn remember(&self, video: &VideoId) {
        *self.way_in.last_video.lock() = Some(video.clone());
    }

    /// When to answer with what is ready.
    pub fn deadline(&self, wait_seconds: Option<f64>) -> Result<Instant, Fault> {
        let seconds = Some(wait_seconds.unwrap_or(USUAL_WAIT)).filter(|seconds| (0.0..=LONGEST_WAIT).contains(seconds));
        Ok(self.began + Duration::from_secs_f64(seconds.ok_or_else(|| invalid("wait_seconds must be from 0 to 40."))?))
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
