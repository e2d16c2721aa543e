//! `start_video_analysis` and `get_video_analysis`.

use engine::{Analysis, Attachment, JobId, Progress, Status};
use evidence::search::most_relevant;
use evidence::timeline::{Cursor, Timeline};
use evidence::{Depth, Fault, Options, Recognition, Record, Time};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Answer;
use crate::arguments::{self, LONGEST_QUESTION, LONGEST_WAIT, given, invalid};
use crate::call::Call;
use crate::reply::{Reply, tiles};

const MOST_LANGUAGES: usize = 10;
const RELEVANT_LINES: usize = 5;
const RELEVANT_CHARACTERS: usize = 160;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// A YouTube or Bilibili link, as it was shared; or a file's full path, its name in the library, or a video_id.
    url: Option<String>,
    /// In place of url: a file attached to the chat.
    file: Option<ChatFile>,
    /// Only picks out the lines listed under `relevant`.
    #[schemars(length(max = LONGEST_QUESTION))]
    question: Option<String>,
    /// quick: speech, and text on 12 frames. standard (default): all text on screen, shots, 24 frames. deep: twice the looks, 48 frames, captions ignored.
    #[schemars(extend("enum" = Depth::NAMES))]
    depth: Option<String>,
    /// Exactly one code, such as "zh", fixes the spoken language. Otherwise it is detected.
    #[schemars(length(max = MOST_LANGUAGES))]
    transcript_languages: Option<Vec<String>>,
    /// auto (default): use captions that match the sound. always: ignore captions. all_sound: also transcribe where no voice is detected, as in singing.
    #[schemars(extend("enum" = Recognition::NAMES))]
    recognition: Option<String>,
    /// From 1, as workspace lists them.
    sound_track: Option<usize>,
    /// Fewer frames on the contact sheet.
    #[schemars(range(min = 4, max = 48))]
    max_frames: Option<usize>,
    /// Analyse again although the result is stored.
    force_refresh: Option<bool>,
    /// Then it returns what is ready. Default 25.
    #[schemars(range(max = LONGEST_WAIT))]
    wait_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
struct ChatFile {
    download_url: String,
    file_id: String,
    #[serde(default, rename = "mime_type")]
    #[schemars(with = "String", skip_serializing_if = "Option::is_none")]
    _mime_type: Option<String>,
    #[serde(default)]
    #[schemars(with = "String", skip_serializing_if = "Option::is_none")]
    file_name: Option<String>,
}

impl Answer for Start {
    const NAME: &str = "start_video_analysis";
    const TITLE: &str = "Analyse a video";
    const DESCRIPTION: &str = "Start here for questions about a whole video. Returns its timeline, with times to cite: \
        `said` is speech, `shown` text on screen (slides, code, brief overlays), `sub` a burned-in subtitle, `both` a \
        subtitle that matches the speech, `caption` an unchecked caption. `[differs from the screen: N]` marks a spoken \
        number that contradicts the screen. Speech can be misheard, so check names and numbers against the screen. Read \
        the `Covered` line before you conclude that something is absent. In every tool, `next` says what to call for the \
        rest. Results are stored, so asking again is free.";
    const FILES: &[&str] = &["file"];

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let (deadline, question) = (call.deadline(self.wait_seconds)?, arguments::question(&self.question)?);
        let language = match self.transcript_languages.as_deref().unwrap_or_default() {
            [only] => Some(only.as_str()),
            many if many.len() > MOST_LANGUAGES => {
                return Err(invalid("transcript_languages may hold at most 10 codes."));
            }
            _ => None,
        };
        let options = Options {
            sound_track: self.sound_track,
            recognition: given(&self.recognition)?.unwrap_or_default(),
            ..Options::new(given(&self.depth)?.unwrap_or_default(), self.max_frames, language)?
        };
        let refresh = self.force_refresh.unwrap_or(false);
        let started = match (self.file, self.url.filter(|url| !url.trim().is_empty())) {
            // With an attachment, models put its name or a made-up path in `url`.
            (Some(ChatFile { download_url, file_id, file_name, .. }), _) if !download_url.is_empty() => {
                call.client().start_attached(Attachment { download_url, file_id, file_name }, options, refresh)?
            }
            (_, Some(url)) => call.client().start(call.way_in.caller, url.as_ref(), options, refresh)?,
            _ => return Err(invalid("Send the video's url, or attach it as file.")),
        };
        call.remember(&started.job.video);
        let progress = call.wait(&started.job, None, deadline)?;
        let mut reply = Page {
            job: &started.job,
            progress,
            cursor: Cursor::default(),
            question,
            with_sheets: false,
            linked_at: started.linked_at,
        }
        .reply(call)?;
        reply.set(json!({"cache_status": started.cache_status}));
        Ok(reply)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// The video_id. Default: the last video used.
    #[serde(alias = "video_id", alias = "analysis_id")]
    job_id: Option<String>,
    /// With the first page. Default true.
    include_contact_sheets: Option<bool>,
    /// The next_cursor of the page before.
    cursor: Option<String>,
    /// Only picks out the lines listed under `relevant`.
    #[schemars(length(max = LONGEST_QUESTION))]
    question: Option<String>,
    /// Which analysis. Default: the last started.
    #[schemars(extend("enum" = Depth::NAMES))]
    depth: Option<String>,
    /// Then it returns what is ready. Default 25.
    #[schemars(range(max = LONGEST_WAIT))]
    wait_seconds: Option<f64>,
}

impl Answer for Get {
    const NAME: &str = "get_video_analysis";
    const TITLE: &str = "Read a video's timeline";
    const DESCRIPTION: &str = "Waits for an analysis begun by start_video_analysis and returns its timeline, a page at \
        a time, with contact sheets of numbered frames. In a script, pass each image block to image() and print only the \
        text blocks.";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let (deadline, question) = (call.deadline(self.wait_seconds)?, arguments::question(&self.question)?);
        let cursor = given(&self.cursor)?.unwrap_or_default();
        let job = call.client().find(call.video(&self.job_id)?.id, given(&self.depth)?)?;
        let progress = call.wait(&job, None, deadline)?;
        Page {
            job: &job,
            progress,
            cursor,
            question,
            with_sheets: self.include_contact_sheets.unwrap_or(true),
            linked_at: None,
        }
        .reply(call)
    }
}

struct Page<'a> {
    job: &'a JobId,
    progress: Progress,
    cursor: Cursor,
    question: Option<&'a str>,
    with_sheets: bool,
    linked_at: Option<Time>,
}

impl Page<'_> {
    fn reply(self, call: &Call) -> Result<Reply, Fault> {
        let Analysis { mut record, sheets } = call.client().read(self.job)?;
        record.linked_at = self.linked_at;
        let mut reply = Reply::new(Some(&record.video_id));
        reply.warn(&record.warnings);
        reply.progress(&self.progress);
        reply.set(json!({
            "job_id": record.video_id,
            "depth": record.depth,
            "retry_after_ms": 0,
            "contact_sheet_available": !sheets.is_empty(),
        }));
        if self.cursor == Cursor::default() {
            reply.credit(record.metadata.as_ref(), record.linked_at);
        }
        if let Some(question) = self.question {
            reply.set(json!({"relevant": relevant(&record, question)}));
        }
        let could_show = !sheets.is_empty() && self.cursor == Cursor::default();
        if could_show && self.with_sheets {
            reply.show(&tiles(&record.frames), "image/jpeg", &sheets);
        }
        let cursor = write_page(&mut reply, &Timeline::whole(&record), self.cursor, &self.progress, Get::NAME);
        let get = |mut arguments: Value, why: &str| {
            (arguments["job_id"], arguments["depth"]) = (json!(record.video_id), json!(record.depth));
            json!({"tool": Get::NAME, "arguments": arguments, "why": why})
        };
        let next = match (&self.progress.status, cursor) {
            (Status::Failed(_), _) => json!({"tool": Start::NAME, "why": "to try again, once the cause is mended"}),
            (Status::Queued | Status::Running, _) => {
                get(json!({"include_contact_sheets": false}), "to wait for the rest")
            }
            (Status::Completed, Some(cursor)) => get(json!({"cursor": cursor}), "for the next page"),
            (Status::Completed, None) if could_show && !self.with_sheets => {
                get(json!({}), "only if you need to see the picture")
            }
            (Status::Completed, None) => Value::Null,
        };
        reply.set(json!({"next": next}));
        Ok(reply)
    }
}

/// Fills the reply with the timeline from `cursor`, and returns the cursor of the next page.
pub fn write_page(
    reply: &mut Reply,
    timeline: &Timeline,
    cursor: Cursor,
    progress: &Progress,
    tool: &str,
) -> Option<String> {
    let page = timeline.page(cursor, reply.room());
    // The timeline still gains rows in the middle while the work runs, so a cursor would skip some.
    let next = page.next.filter(|_| progress.is_over()).map(|cursor| cursor.to_string());
    reply.text = page.text
        + &match (&next, page.next) {
            (Some(cursor), _) => format!("The timeline goes on: call {tool} with cursor {cursor:?}.\n"),
            (None, Some(_)) => "The timeline goes on, and can be paged through once the work is complete.\n".to_owned(),
            (None, None) => String::new(),
        };
    reply.set(json!({"next_cursor": next}));
    next
}

pub fn relevant(record: &Record, question: &str) -> Vec<String> {
    let row = |hit: evidence::search::Hit| {
        let text: String = hit.text.chars().take(RELEVANT_CHARACTERS).collect();
        format!("{} {} {text}{}", hit.start, hit.medium.verb(), if text.len() < hit.text.len() { "…" } else { "" })
    };
    most_relevant(record, question, RELEVANT_LINES).into_iter().map(row).collect()
}
