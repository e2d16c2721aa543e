//! What was examined and what was not. Nothing found, failed and not done yet are three different states.

use serde::{Deserialize, Serialize};

use crate::{Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Complete,
    /// Some of it failed or is not done yet.
    Partial,
    /// Only the frames of the sheet were read.
    Sampled,
    NotExamined,
    /// The file has no such sound or picture.
    NoTrack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrackCoverage {
    pub state: State,
    /// How it was examined, or why it was not.
    pub method: String,
    pub examined: Vec<Span>,
    pub failed: Vec<Span>,
    pub pending: Vec<Span>,
}

impl TrackCoverage {
    pub fn without_spans(state: State, method: impl Into<String>) -> Self {
        Self { state, method: method.into(), examined: Vec::new(), failed: Vec::new(), pending: Vec::new() }
    }

    /// Claims only what is certain, where the edges of what was examined are known to within `reach`.
    pub fn with_uncertain_edges(mut self, reach: Time, whole: Span) -> Self {
        let shift = |spans: &mut Vec<Span>, by: Time| {
            for span in spans.iter_mut() {
                let moved = span.padded(by);
                span.start = if span.start == whole.start { span.start } else { moved.start };
                span.end = if span.end == whole.end { span.end } else { moved.end };
            }
        };
        shift(&mut self.examined, Time::ZERO - reach);
        shift(&mut self.failed, reach);
        shift(&mut self.pending, reach);
        self
    }

    fn within(&self, span: Span) -> Self {
        let [examined, failed, pending] = [&self.examined, &self.failed, &self.pending].map(|spans| span.clip(spans));
        let is_complete = !examined.is_empty() && failed.is_empty() && pending.is_empty();
        Self {
            state: if is_complete { State::Complete } else { self.state },
            method: self.method.clone(),
            examined,
            failed,
            pending,
        }
    }

    pub fn describe(&self, track: &str) -> String {
        let mut parts = Vec::new();
        if !self.examined.is_empty() {
            parts.push(format!("{} ({})", list(&self.examined), self.method));
        }
        if !self.failed.is_empty() {
            parts.push(format!("FAILED for {}", list(&self.failed)));
        }
        if !self.pending.is_empty() {
            parts.push(format!("not done yet for {}", list(&self.pending)));
        }
        if parts.is_empty() { format!("{track}: {}", self.method) } else { format!("{track} {}", parts.join(", ")) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub speech: TrackCoverage,
    pub screen_text: TrackCoverage,
    pub shots: TrackCoverage,
    /// A voice was detected, but no words could be trusted.
    pub unclear_speech: Vec<Span>,
    /// There is sound, but no speech was detected. Singing is often among it.
    pub sound_without_speech: Vec<Span>,
    /// There is print that no installed model reads.
    pub unread_text: Vec<Span>,
    /// How many times a line of text went through the recogniser in the pass over the picture.
    pub text_readings: u32,
}

impl Coverage {
    pub fn within(&self, span: Span) -> Self {
        Self {
            speech: self.speech.within(span),
            screen_text: self.screen_text.within(span),
            shots: self.shots.within(span),
            unclear_speech: span.clip(&self.unclear_speech),
            sound_without_speech: span.clip(&self.sound_without_speech),
            unread_text: span.clip(&self.unread_text),
            text_readings: self.text_readings,
        }
    }

    pub fn leave_out_speech(&mut self) {
        self.speech = TrackCoverage::without_spans(State::NotExamined, "not asked for");
        (self.unclear_speech, self.sound_without_speech) = (Vec::new(), Vec::new());
    }

    /// What has not been read, if anything.
    pub fn shortfall(&self) -> Option<String> {
        let lack = |(name, track): (&str, &TrackCoverage)| match Span::joined(
            [&*track.pending, &track.failed].concat(),
            Time::ZERO,
        ) {
            _ if track.state == State::Sampled => Some(format!("{name} read on a few frames only")),
            unread if unread.is_empty() => (track.state == State::Partial).then(|| format!("{name} not read")),
            unread => Some(format!("{name} not read for {}", list(&unread))),
        };
        let lacks: Vec<String> =
            [("speech", &self.speech), ("screen text", &self.screen_text)].into_iter().filter_map(lack).collect();
        (!lacks.is_empty()).then(|| lacks.join("; "))
    }

    pub fn statement(&self) -> String {
        let tracks =
            [self.speech.describe("speech"), self.screen_text.describe("screen text"), self.shots.describe("shots")];
        format!("Covered: {}.{}{}", tracks.join("; "), self.remarks_on_sound(), self.remark_on_text())
    }

    /// On a new line.
    pub fn remark_on_text(&self) -> String {
        match self.unread_text.as_slice() {
            [] => String::new(),
            spans => {
                format!("\nText left unread, probably in a script that no installed model knows: {}.", list(spans))
            }
        }
    }

    /// Each on a new line.
    pub fn remarks_on_sound(&self) -> String {
        let mut statement = String::new();
        if !self.unclear_speech.is_empty() {
            statement += &format!("\nA voice that could not be made out: {}.", list(&self.unclear_speech));
        }
        if !self.sound_without_speech.is_empty() {
            let spans = list(&self.sound_without_speech);
            statement += &format!("\nSound but no speech detected (music, noise or singing): {spans}.");
        }
        statement
    }
}

/// The first few spans, and how many more there are.
pub fn list(spans: &[Span]) -> String {
    const MOST: usize = 8;
    let shown = spans.iter().take(MOST).map(Span::to_string).collect::<Vec<_>>().join(", ");
    match spans.get(MOST..).filter(|rest| !rest.is_empty()) {
        Some(rest) => {
            format!("{shown} and {} more, {} in all", rest.len(), spans.iter().map(|s| s.length()).sum::<Time>())
        }
        None => shown,
    }
}
