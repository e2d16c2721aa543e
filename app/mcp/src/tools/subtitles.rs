//! `subtitles`.

use std::collections::BTreeMap;

use engine::{Excerpt, Hearing, Part};
use evidence::coverage::State;
use evidence::screen::{self, Band};
use evidence::speech::{SpeechLine, Tags};
use evidence::{Fault, Recognition, Record, Size, Span, Time, asked};
use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Answer;
use crate::arguments::{LONGEST_WAIT, filled, given, invalid, offset};
use crate::call::Call;
use crate::reply::{QUOTED, Reply, rounded};

const LONGEST: Time = Time::secs(900);

evidence::named! {
    enum Mode ("mode") {
        #[default]
        Ocr = "ocr",
        Stt = "stt",
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subtitles {
    /// Default: the last video used.
    #[serde(alias = "job_id", alias = "analysis_id")]
    video_id: Option<String>,
    /// The start, in seconds. Default 0.
    time: Option<f64>,
    /// Default and most: 900.
    seconds: Option<f64>,
    /// ocr (default): subtitles burned into the picture. stt: the speech.
    #[schemars(extend("enum" = Mode::NAMES))]
    mode: Option<String>,
    /// For ocr: "auto" (default), or top and bottom as shares of the height, such as "0.8,1".
    #[schemars(with = "Option<String>")]
    band: Option<Value>,
    /// For stt: a code such as "zh". Default: detected.
    language: Option<String>,
    /// For stt, as in start_video_analysis.
    #[schemars(extend("enum" = Recognition::NAMES))]
    recognition: Option<String>,
    /// For stt: from 1, as workspace lists them.
    sound_track: Option<usize>,
    /// The next_cursor of the page before.
    cursor: Option<String>,
    /// Then it returns what is ready. Default 25.
    #[schemars(range(max = LONGEST_WAIT))]
    wait_seconds: Option<f64>,
}

impl Answer for Subtitles {
    const NAME: &str = "subtitles";
    const TITLE: &str = "Read subtitles or speech";
    const DESCRIPTION: &str = "One track of a span as timed segments, without a full analysis: the burned-in subtitles, \
        or the speech (from captions that match the sound, else recognised). For slides and code use get_video_window.";

    fn answer(self, call: &Call) -> Result<Reply, Fault> {
        let (mode, band, skipped) = (given(&self.mode)?.unwrap_or_default(), self.band()?, offset(&self.cursor)?);
        let language = filled(&self.language).map(str::to_owned);
        let hearing = Hearing { language, sound_track: self.sound_track, recognition: given(&self.recognition)? };
        let (deadline, video, mut notes) = (call.deadline(self.wait_seconds)?, call.video(&self.video_id)?, Vec::new());
        let span = asked::span(self.time.unwrap_or(0.0), self.seconds, [LONGEST; 2], video.probe.duration, &mut notes)?;
        match mode {
            Mode::Ocr if hearing != Hearing::default() => {
                return Err(invalid("language, recognition and sound_track go with mode \"stt\"."));
            }
            Mode::Ocr => drop(video.probe.size()?),
            Mode::Stt => notes.extend(band.map(|_| "band has no effect in mode stt.".to_owned())),
        }
        let part =
            Part { span, speech: mode == Mode::Stt, picture: mode == Mode::Ocr, subtitles_only: mode == Mode::Ocr };
        let job = call.client().start_part(video.id.clone(), part, hearing)?;
        let progress = call.wait(&job, Some(part), deadline)?;
        let excerpt = call.client().read_part(&job, part)?;
        let mut reply = Reply::new(Some(&video.id));
        reply.warn(&excerpt.record.warnings);
        reply.progress(&progress);
        reply.note(&notes);
        reply.set(json!({
            "mode": mode,
            "title": video.title,
            "range": [span.start, span.end],
            "link": video.link.clone() + "SECONDS",
            "quoted": QUOTED,
        }));
        let segments = match mode {
            Mode::Ocr => shown(&mut reply, &excerpt, band, span),
            Mode::Stt => {
                if progress.is_over() && excerpt.record.captions.is_empty() {
                    video.probe.sound.needed("sound track")?;
                }
                said(&mut reply, &excerpt.record)
            }
        };
        reply.set(json!({"segment_count": segments.len(), "next_cursor": null}));
        let again =
            |changes: Value, why: &str| json!({"next": call.again(Some(("video_id", &video.id)), changes, why)});
        match reply.list("segments", segments.into_iter().skip(skipped)) {
            // Segments still arrive in the middle, so a cursor would skip some.
            _ if !progress.is_over() => reply.set(again(json!({}), "to wait for the rest")),
            Some(count) => {
                let cursor = (skipped + count).to_string();
                reply.set(again(json!({"cursor": cursor}), "for the next page"));
                reply.set(json!({"next_cursor": cursor}));
            }
            None if span.end < video.probe.duration && span.length() == LONGEST && self.seconds.is_none() => {
                reply.set(again(json!({"time": span.end, "cursor": null}), "for what follows"));
            }
            None => {}
        }
        Ok(reply)
    }
}

impl Subtitles {
    fn band(&self) -> Result<Option<Band>, Fault> {
        let text = self.band.as_ref().map(|band| band.as_str().map_or_else(|| band.to_string(), str::to_owned));
        given(&text.filter(|text| !text.trim().eq_ignore_ascii_case("auto")))
    }
}

fn segment(span: Span, text: &str) -> Value {
    let clock = |at: Time| {
        let seconds = at.nearest_second().as_ms() / 1000;
        format!("{:02}:{:02}", seconds / 60, seconds % 60)
    };
    json!({"from": clock(span.start), "to": clock(span.end), "start": span.start, "end": span.end, "text": text})
}

fn shown(
    reply: &mut Reply,
    Excerpt { record, looks, readings }: &Excerpt,
    band: Option<Band>,
    span: Span,
) -> Vec<Value> {
    let found = screen::subtitles(&record.screen_text, band, span, Size::new(record.width, record.height));
    let edges = |scale: f32, decimals: i32| {
        found.band.map(|band| [band.top, band.bottom].map(|share| rounded(share * scale, decimals)))
    };
    reply.set(json!({
        "covered": record.coverage.screen_text.describe("screen text") + &record.coverage.remark_on_text(),
        "frames": looks,
        "ocr_runs": readings,
        "skipped": looks.saturating_sub(*readings),
        "band": edges(1.0, 3),
        "band_px": edges(record.height as f32, 0).map(|edges| edges.map(|edge| edge as u32)),
        "page_like": found.page.is_some(),
    }));
    if let Some((rows, height)) = found.page {
        let hint = "The picture is a page of writing. get_video_window gives all of it, and so does band \"0,1\".";
        reply.set(json!({"text_clusters": rows, "text_span": rounded(height, 2), "hint": hint}));
    } else if found.cues.is_empty() && record.coverage.screen_text.state == State::Complete {
        reply.set(json!({
            "hint": "No subtitles were found there. Try mode \"stt\" for the speech, or band \"0,1\" for any text.",
        }));
    }
    let cue = |cue: &screen::ScreenLine| {
        let mut segment = segment(cue.span(), &cue.text);
        segment["conf"] = json!(rounded(cue.confidence, 2));
        segment
    };
    found.cues.iter().map(cue).collect()
}

fn said(reply: &mut Reply, record: &Record) -> Vec<Value> {
    let covered = record.coverage.speech.describe("speech") + "." + &record.coverage.remarks_on_sound();
    let line = |line: &SpeechLine, name: &str, value: Value| {
        let mut segment = segment(line.span(), &line.text);
        segment[name] = value;
        (line.start, segment)
    };
    let tag = |(at, mut segment): (Time, Value), tags: Option<&Tags>| {
        for (name, tag) in tags.into_iter().flat_map(|tags| [("emotion", &tags.emotion), ("event", &tags.event)]) {
            tag.iter().for_each(|tag| segment[name] = json!(tag));
        }
        (at, segment)
    };
    let covers = |tags: &Tags, said: &SpeechLine| tags.span().contains(said.span().middle());
    let speech = record.speech.iter().map(|said| {
        tag(line(said, "lang", json!(said.language)), record.sound_tags.iter().find(|tags| covers(tags, said)))
    });
    let wordless = record.sound_tags.iter().filter(|tags| !record.speech.iter().any(|said| covers(tags, said)));
    let wordless = wordless.map(|tags| tag((tags.start, segment(tags.span(), "")), Some(tags)));
    let captions = record.captions.iter().map(|caption| line(caption, "unchecked_caption", json!(true)));
    let mut segments = Vec::from_iter(speech.chain(wordless).chain(captions));
    segments.sort_by_key(|(at, _)| *at);
    let mut summary = BTreeMap::from([("lang", BTreeMap::<&str, usize>::new())]);
    for name in ["lang", "emotion", "event"] {
        for value in segments.iter().filter_map(|(_, segment)| segment[name].as_str()) {
            *summary.entry(name).or_default().entry(value).or_default() += 1;
        }
    }
    reply.set(json!({"covered": covered, "summary": summary}));
    if segments.iter().any(|(_, segment)| segment["event"] == "BGM" && segment["text"] != "") {
        reply.set(
            json!({"hint": "Segments tagged BGM have music behind them: their words may be lyrics, or misheard."}),
        );
    }
    segments.into_iter().map(|(_, segment)| segment).collect()
}
