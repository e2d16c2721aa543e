//! YouTube's own form, which gives each line once.

use evidence::captions::Cue;
use evidence::{Span, Time};
use serde::Deserialize;

use super::Parsed;

#[derive(Deserialize)]
struct Track {
    events: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    #[serde(rename = "tStartMs")]
    start: u32,
    #[serde(rename = "dDurationMs")]
    duration: u32,
    segs: Vec<Segment>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Segment {
    utf8: String,
    #[serde(rename = "tOffsetMs")]
    offset: Option<u32>,
}

pub fn parse(text: &str) -> Result<Parsed, String> {
    /// After the last word of a recognised line begins.
    const LAST_WORD: Time = Time::ms(1500);
    let Track { mut events } = serde_json::from_str(text).map_err(|_| "it is not in YouTube's json3 form")?;
    events.retain(|event| event.segs.iter().any(|segment| !segment.utf8.trim().is_empty()));
    events.sort_by_key(|event| event.start);
    let rolls = events.iter().flat_map(|event| &event.segs).any(|segment| segment.offset.is_some());
    let cue = |(index, event): (usize, &Event)| {
        let start = Time::ms(event.start.into());
        let mut end = start + Time::ms(event.duration.into());
        // A recognised line stays up while the next is spoken, and through any pause.
        if rolls {
            let last_word = event.segs.iter().filter_map(|segment| segment.offset).max();
            end = last_word.map_or(end, |offset| end.min(start + Time::ms(offset.into()) + LAST_WORD));
            end = events.get(index + 1).map_or(end, |next| end.min(Time::ms(next.start.into())));
        }
        Cue { span: Span::new(start, end), text: event.segs.iter().map(|segment| segment.utf8.as_str()).collect() }
    };
    Ok(Parsed { cues: events.iter().enumerate().map(cue).collect(), ..Parsed::default() })
}
