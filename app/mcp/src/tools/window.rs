//! `get_video_window`.

use engine::{FramesAsked, Hearing, Part};
use evidence::asked::{self, Pick, Quality};
use evidence::record::Warning;
use evidence::timeline::{Cursor, Timeline};
use evidence::{Fault, Time};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Answer;
use super::analysis::{relevant, write_page};
use crate::arguments::{self, LONGEST_QUESTION, LONGEST_WAIT, given, invalid};
use crate::call::Call;
use crate::reply::{Reply, tiles};

const LONGEST: Time = Time::secs(300);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// The video_id. Default: the last video used.
    #[serde(alias = "video_id", alias = "job_id")]
    analysis_id: Option<String>,
    /// From the start of the video.
    start_seconds: f64,
    /// At most 300 after the start.
    end_seconds: f64,
    /// Only picks out the lines listed under `relevant_evidence`.
    #[schemars(length(max = LONGEST_QUESTION))]
    question: Option<String>,
    /// Default true.
    include_frames: Option<bool>,
    /// Default true.
    include_transcript: Option<bool>,
    /// The next_cursor of the page before.
    cursor: Option<String>,
    /// Then it returns what is ready. Default 25.
    #[schemars(range(max = LONGEST_WAIT))]
    wait_seconds: Option<f64>,
}

impl Answer for Window {
    const NAME: &str = "get_video_window";
    const TITLE: &str = "Examine part of a video";
    const DESCRIPTION: &str = "Everything about one span: its timeline to a tenth of a second, and a sheet of frames \
        from it. Needs no analysis: it examines whatever is not stored yet. Use it to recheck a name, number or quotation \
        before you cite it. In a script, pass the image block to image().";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let (deadline, question) = (call.deadline(self.wait_seconds)?, arguments::question(&self.question)?);
        let (cursor, video): (Cursor, _) = (given(&self.cursor)?.unwrap_or_default(), call.video(&self.analysis_id)?);
        let (start, mut notes) = (self.start_seconds, Vec::new());
        let seconds = self.end_seconds - start.max(0.0);
        if Time::from_secs_f64(seconds) <= Time::ZERO {
            return Err(invalid("end_seconds must be later than start_seconds, and above 0."));
        }
        let span = asked::span(start, Some(seconds), [evidence::Probe::LONGEST; 2], video.probe.duration, &mut notes)?;
        if span.length() > LONGEST {
            let end = (span.start + LONGEST).as_secs_f64();
            return Err(invalid(format!(
                "A window may last 300 s; send an end_seconds of at most {end}, or use start_video_analysis."
            )));
        }
        let part = Part { span, speech: self.include_transcript.unwrap_or(true), picture: true, subtitles_only: false };
        let job = call.client().start_part(video.id.clone(), part, Hearing::default())?;
        let progress = call.wait(&job, Some(part), deadline)?;
        let mut record = call.client().read_part(&job, part)?.record;
        if !part.speech {
            record.leave_out_speech();
        }
        let mut reply = Reply::new(Some(&video.id));
        let has_picture = video.probe.picture.present().is_some();
        if self.include_frames.unwrap_or(true) && has_picture && cursor == Cursor::default() && progress.is_over() {
            let (count, pick, quality) = (frame_count(span.length()), Pick::Scene, Quality::Medium);
            match call.client().frames(FramesAsked { video: video.id.clone(), span, count, pick, crop: None, quality })
            {
                Ok(pictured) => {
                    reply.show(&tiles(&pictured.times), "image/jpeg", &[pictured.jpeg]);
                    record.frames = pictured.times;
                }
                Err(fault) => record.warnings.push(Warning::new("sheet_failed", fault.message)),
            }
        }
        reply.warn(&record.warnings);
        reply.progress(&progress);
        reply.note(&notes);
        reply.set(json!({
            "analysis_id": video.id,
            "start_seconds": span.start,
            "end_seconds": span.end,
            "frame_timestamps": record.frames,
            "contact_sheet_available": has_picture,
        }));
        if let Some(question) = question {
            reply.set(json!({"relevant_evidence": relevant(&record, question)}));
        }
        let again = |changes: Value, why: &str| call.again(Some(("analysis_id", &video.id)), changes, why);
        match write_page(&mut reply, &Timeline::window(&record, span), cursor, &progress, Self::NAME) {
            Some(cursor) => reply.set(json!({"next": again(json!({"cursor": cursor}), "for the next page")})),
            None if !progress.is_over() => reply.set(json!({"next": again(json!({}), "to wait for the rest")})),
            None => {}
        }
        Ok(reply)
    }
}

/// Few enough that the text on them can be read.
fn frame_count(length: Time) -> usize {
    match length.as_ms() / 1000 {
        0..=20 => 4,
        21..=60 => 6,
        _ => 12,
    }
}
