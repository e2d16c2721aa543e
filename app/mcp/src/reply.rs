//! The shape of every reply: a JSON object, then the timeline as plain text, then pictures.

use base64::Engine;
use engine::{Analysis, CacheStatus, Progress, Status};
use evidence::timeline::{self, Cursor};
use evidence::{Code, Fault, Record};
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};

/// Hosts cut longer text in the middle.
const MOST_TEXT_BYTES: usize = 24_000;
/// For the cursor and the next call, which are known only once the page is.
const PAGING_BYTES: usize = 600;
const RELEVANT_LINES: usize = 5;

pub struct Reply<'a> {
    pub progress: Progress,
    pub analysis: Analysis,
    pub cache_status: Option<CacheStatus>,
    pub cursor: Cursor,
    pub question: Option<&'a str>,
    pub with_sheets: bool,
}

impl Reply<'_> {
    pub fn into_result(self) -> CallToolResult {
        let Analysis { record, sheets } = &self.analysis;
        let (status, fault) = match &self.progress.status {
            Status::Queued => ("queued", None),
            Status::Running => ("running", None),
            Status::Completed => ("completed", None),
            Status::Failed(fault) => ("failed", Some(fault)),
        };
        let mut head = head(status, fault);
        let warnings = record.warnings.iter().map(|warning| format!("{}: {}", warning.code, warning.message));
        head["warnings"] = warnings.collect();
        head["video_id"] = json!(record.video_id);
        head["job_id"] = json!(record.video_id);
        head["depth"] = json!(record.depth);
        head["progress"] = json!((f64::from(self.progress.fraction) * 100.0).floor() / 100.0);
        head["stage"] = json!(self.progress.stage);
        head["retry_after_ms"] = json!(0);
        head["contact_sheet_available"] = json!(!sheets.is_empty());
        if let Some(cache_status) = self.cache_status {
            head["cache_status"] = json!(cache_status);
        }
        if let Some(question) = self.question {
            head["relevant"] = json!(timeline::most_relevant(record, question, RELEVANT_LINES));
        }
        let sheets = if self.with_sheets && self.cursor == Cursor::default() { sheets.as_slice() } else { &[] };
        let caption = if sheets.is_empty() { String::new() } else { caption(record) };
        let room = MOST_TEXT_BYTES.saturating_sub(head.to_string().len() + caption.len() + PAGING_BYTES);
        let mut page = timeline::page(record, self.cursor, room);
        // The timeline still gains rows in the middle while the job runs, so a cursor would skip some.
        let next_cursor = page.next.filter(|_| self.progress.is_over()).map(|cursor| cursor.to_string());
        page.text += &match (&next_cursor, page.next) {
            (Some(cursor), _) => format!("The timeline goes on: call get_video_analysis with cursor {cursor:?}.\n"),
            (None, Some(_)) => {
                "The timeline goes on, and can be paged through once the analysis is complete.\n".to_owned()
            }
            (None, None) => String::new(),
        };
        head["next"] = self.next_call(next_cursor.as_deref());
        head["next_cursor"] = json!(next_cursor);
        let texts = [head.to_string(), page.text + &caption].map(ContentBlock::text);
        let images = sheets
            .iter()
            .map(|jpeg| ContentBlock::image(base64::engine::general_purpose::STANDARD.encode(jpeg), "image/jpeg"));
        let content = texts.into_iter().chain(images).collect();
        if fault.is_some() { CallToolResult::error(content) } else { CallToolResult::success(content) }
    }

    fn next_call(&self, cursor: Option<&str>) -> Value {
        let Analysis { record, sheets } = &self.analysis;
        let mut arguments = json!({"job_id": record.video_id, "depth": record.depth});
        let why = match (&self.progress.status, cursor) {
            (Status::Failed(_), _) => {
                return json!({"tool": "start_video_analysis", "why": "to try again, once the cause is mended"});
            }
            (Status::Queued | Status::Running, _) => {
                arguments["include_contact_sheets"] = json!(false);
                "to wait for the rest"
            }
            (Status::Completed, Some(cursor)) => {
                arguments["cursor"] = json!(cursor);
                "for the next page"
            }
            (Status::Completed, None)
                if !self.with_sheets && self.cursor == Cursor::default() && !sheets.is_empty() =>
            {
                "only if you need to see the picture"
            }
            (Status::Completed, None) => return Value::Null,
        };
        json!({"tool": "get_video_analysis", "arguments": arguments, "why": why})
    }
}

pub fn failure(fault: &Fault) -> CallToolResult {
    let mut head = head("failed", Some(fault));
    head["next"] = match fault.code {
        Code::NotFound | Code::SourceUnavailable => {
            json!({"tool": "start_video_analysis", "why": "with the file's present path"})
        }
        _ => Value::Null,
    };
    CallToolResult::error(vec![ContentBlock::text(head.to_string())])
}

fn head(status: &str, fault: Option<&Fault>) -> Value {
    let mut head = json!({
        "ok": fault.is_none(),
        "status": status,
        "trace_id": uuid::Uuid::new_v4().simple().to_string(),
        "error_code": fault.map(|fault| fault.code),
        "warnings": [],
        "video_id": null,
    });
    if let Some(fault) = fault {
        head["message"] = json!(fault.message);
    }
    head
}

fn caption(record: &Record) -> String {
    let tiles: Vec<String> = record.frames.iter().zip(1..).map(|(at, number)| format!("#{number} {at:.1}")).collect();
    format!(
        "\nContact sheet tiles: {}.\nIf you cannot see the image, say so and do not describe it.\n",
        tiles.join(", ")
    )
}
