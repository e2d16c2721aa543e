//! One video, for a person who checks what an assistant claimed.

use askama::Template;
use axum::response::Response;
use engine::{Analysis, Caller, Shelved};
use evidence::coverage::TrackCoverage;
use evidence::export::{self, Track};
use evidence::timeline::{Row, Section, Timeline};
use evidence::{Code, Options, Record, Span, Time};

use crate::streaming::download;
use crate::visit::{Visit, go_to, show};
use crate::{Panel, Result};

/// A page holds this much of the timeline.
const PAGE: Time = Time::secs(20 * 60);
/// A line's start is known to within one look, so its frame is taken that much later.
const ONE_LOOK: Time = Time::ms(200);

#[derive(Template)]
#[template(path = "video.html")]
struct Video<'a> {
    v: &'a Visit,
    video: Shelved,
    record: Option<&'a Record>,
    sheets: usize,
    sections: Vec<Section>,
    /// The moment whose frame is shown.
    at: Time,
    /// The start of the row that a link has pointed to.
    cited: Option<Time>,
    /// The start of each page, if there are several.
    pages: Vec<Time>,
    page_start: Time,
}

impl Video<'_> {
    fn has_track(&self, track: Track) -> bool {
        self.record.is_some_and(|record| !track.is_empty_in(record))
    }

    fn tracks(&self) -> Vec<(&str, &TrackCoverage)> {
        let (v, Some(Record { coverage, .. })) = (self.v, self.record) else { return Vec::new() };
        vec![
            (v.t("Speech", "语音"), &coverage.speech),
            (v.t("Screen text", "画面文字"), &coverage.screen_text),
            (v.t("Shots", "镜头"), &coverage.shots),
        ]
    }

    /// Each stretch with its class, its start and its length, in seconds.
    fn stretches(&self, track: &TrackCoverage) -> Vec<(&str, f64, f64)> {
        let kinds = [("examined", &track.examined), ("pending", &track.pending), ("failed", &track.failed)];
        let stretch = |class, span: &Span| (class, span.start.as_secs_f64(), span.length().as_secs_f64());
        kinds.into_iter().flat_map(|(class, spans)| spans.iter().map(move |span| stretch(class, span))).collect()
    }

    fn watermarks(&self) -> Option<String> {
        Timeline::whole(self.record?).watermarks()
    }

    fn is_cited(&self, at: &Time) -> bool {
        self.cited == Some(*at)
    }

    fn is_this_page(&self, start: &Time) -> bool {
        self.page_start == *start
    }

    fn frame_time(&self, at: &Time) -> f64 {
        (*at + ONE_LOOK).min(self.video.duration - Time::ms(1)).as_secs_f64()
    }
}

/// None before anything has been asked of the video.
pub fn analysis(panel: &Panel, visit: &Visit) -> Result<Option<Analysis>> {
    match panel.client.find(visit.video(), None) {
        Err(fault) if fault.code == Code::NotFound => Ok(None),
        job => panel.client.read(&job?).map(Some),
    }
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    let (video, analysis) = (panel.client.shelved(visit.video())?, analysis(panel, &visit)?);
    let record = analysis.as_ref().map(|analysis| &analysis.record);
    let asked = visit
        .field("t")
        .parse()
        .ok()
        .map(|seconds| Time::from_secs_f64(seconds).min(video.duration - Time::ms(1)).max(Time::ZERO));
    let page_of = |at: Time| PAGE * (at.as_ms() / PAGE.as_ms());
    let page_start = page_of(asked.unwrap_or_default());
    let mut sections = record.map(|record| Timeline::whole(record).outline()).unwrap_or_default();
    sections.retain(|section| page_of(section.start.min(video.duration - Time::ms(1))) == page_start);
    let starts = || {
        sections
            .iter()
            .flat_map(|section| &section.rows)
            .filter_map(|row| if let Row::Timed { at, .. } = row { Some(*at) } else { None })
    };
    // A citation is rounded down to its second, and a search result is not.
    let cited = asked.and_then(|asked| {
        let is_rounded = asked == asked.nearest_second();
        starts()
            .find(|&at| is_rounded && (asked..asked + Time::secs(1)).contains(&at))
            .or(starts().rfind(|&at| at <= asked))
    });
    let at = asked.map(|asked| asked.max(cited.unwrap_or_default())).or(starts().next()).unwrap_or_default();
    let pages = Vec::from_iter((0..).map(|number| PAGE * number).take_while(|&start| start < video.duration));
    let sheets = analysis.as_ref().map_or(0, |analysis| analysis.sheets.len());
    show(Video { v: &visit, video, record, sheets, sections, at, cited, pages, page_start })
}

pub fn act(panel: &Panel, visit: Visit) -> Result<Response> {
    let (client, video) = (&panel.client, visit.video());
    let done = match visit.field("act") {
        "analyse" => client.shelved(video).and_then(|video| {
            let options = Options::new(visit.field("depth").parse().unwrap_or_default(), None, None)?;
            client.start(Caller::Owner, video.id.0.as_ref(), options, false).map(drop)
        }),
        "cancel" => client.cancel(video),
        "pin" => client.pin(video),
        "unpin" => client.unpin(video),
        "delete" => client.delete(video).map(drop),
        _ => Err(super::unknown_act()),
    };
    match (done, visit.field("act"), visit.field("from")) {
        (Err(fault), ..) => page(panel, visit.blaming("act", &fault)),
        (_, "delete", _) => go_to("/library?done=deleted"),
        (_, _, "home") => go_to("/"),
        _ => go_to(&visit.path),
    }
}

pub fn export(panel: &Panel, visit: Visit) -> Result<Response> {
    let record = panel.client.read(&panel.client.find(visit.video(), None)?)?.record;
    let track: Track = visit.field("track").parse().unwrap_or_default();
    let (ending, text) = match visit.field("format") {
        "srt" => ("srt", export::srt(&record, track)),
        "vtt" => ("vtt", export::vtt(&record, track)),
        "json" => ("json", serde_json::json!(record).to_string()),
        _ => ("md", export::markdown(&record, &[])),
    };
    Ok(download(&record.title, ending, text))
}
