//! Timed Text Markup Language.

use evidence::captions::Cue;
use evidence::{Span, Time};
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::{Parsed, clock};

const DEEPEST: usize = 64;

#[derive(Clone, Copy)]
struct Rates {
    frames: f64,
    ticks: f64,
}

/// An element that is open. Its children's times count from its start.
#[derive(Clone, Copy, Default)]
struct Scope {
    start: Time,
    end: Option<Time>,
    is_timed: bool,
    is_unreadable: bool,
    is_hidden: bool,
}

/// The paragraph that is open, and the times of the spans in it.
#[derive(Default)]
struct Paragraph {
    text: String,
    spans: Option<Span>,
}

pub fn parse(text: &str) -> Result<Parsed, String> {
    let mut reader = Reader::from_str(text);
    let config = reader.config_mut();
    (config.expand_empty_elements, config.allow_dangling_amp) = (true, true);
    let (mut parsed, mut rates) = (Parsed::default(), None);
    let (mut scopes, mut paragraph) = (vec![Scope::default()], None::<Paragraph>);
    loop {
        let scope = scopes[scopes.len() - 1];
        let mut write =
            |text: &str| paragraph.iter_mut().filter(|_| !scope.is_hidden).for_each(|open| open.text += text);
        match reader.read_event().map_err(|error| format!("its XML is broken ({error})"))? {
            Event::Start(_) if scopes.len() > DEEPEST => return Err(format!("it is nested more than {DEEPEST} deep")),
            Event::Start(element) => {
                if rates.is_none() && element.local_name().as_ref() != "tt" {
                    return Err("it is not in SRT, VTT, ASS or TTML".into());
                }
                let inner = scope.enter(&element, *rates.get_or_insert_with(|| Rates::of(&element)));
                scopes.push(inner);
                match (element.local_name().as_ref(), &mut paragraph, inner.end) {
                    ("p", ..) if !inner.is_hidden => paragraph = Some(Paragraph::default()),
                    ("br", Some(open), _) => open.text.push('\n'),
                    ("span", Some(open), Some(end)) if inner.is_timed => {
                        let span = Span::new(inner.start, end);
                        open.spans = Some(open.spans.map_or(span, |spans| spans.union(span)));
                    }
                    _ => {}
                }
            }
            Event::End(element) => {
                scopes.truncate((scopes.len() - 1).max(1));
                if let Some(Paragraph { text, spans }) = paragraph.take_if(|_| element.local_name().as_ref() == "p") {
                    let own = Span::new(scope.start, scope.end.unwrap_or(scope.start));
                    match scope.is_unreadable {
                        true => parsed.unreadable += 1,
                        false => parsed.cues.push(Cue { span: spans.filter(|_| !scope.is_timed).unwrap_or(own), text }),
                    }
                }
            }
            Event::Text(text) => write(&text.into_inner().replace(['\r', '\n'], " ")),
            Event::CData(text) => write(&text.into_inner()),
            Event::GeneralRef(name) => write(&html_escape::decode_html_entities(&format!("&{};", name.into_inner()))),
            Event::Eof => return Ok(parsed),
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart, name: &str) -> Option<String> {
    let mut attributes = element.attributes();
    let found =
        attributes.with_checks(false).flatten().find(|attribute| attribute.key.local_name().as_ref() == name)?;
    Some(found.value.trim().to_owned())
}

impl Scope {
    fn enter(self, element: &BytesStart, rates: Rates) -> Self {
        let times = ["begin", "end", "dur"].map(|name| attribute(element, name).map(|text| rates.time(&text)));
        let [begin, end, length] = times.map(Option::flatten);
        let start = self.start + begin.unwrap_or_default();
        Self {
            start,
            end: end.map(|end| self.start + end).or(length.map(|length| start + length)).or(self.end),
            is_timed: times.iter().any(Option::is_some),
            is_unreadable: self.is_unreadable || times.contains(&Some(None)),
            is_hidden: self.is_hidden || matches!(element.local_name().as_ref(), "head" | "metadata"),
        }
    }
}

impl Rates {
    fn of(root: &BytesStart) -> Self {
        let number = |name: &str| attribute(root, name)?.parse::<f64>().ok().filter(|rate| *rate > 0.0);
        let multiplier = attribute(root, "frameRateMultiplier").and_then(|text| {
            let (above, below) = text.split_once(' ')?;
            Some(above.parse::<f64>().ok()? / below.trim().parse::<f64>().ok()?)
        });
        let frames = number("frameRate").unwrap_or(30.0) * multiplier.unwrap_or(1.0);
        Self { frames, ticks: number("tickRate").or(number("frameRate").map(|_| frames)).unwrap_or(1.0) }
    }

    fn time(self, text: &str) -> Option<Time> {
        if text.matches(':').count() == 3 {
            let (whole, frames) = text.rsplit_once(':')?;
            return Some(clock(whole)? + Time::from_secs_f64(frames.parse::<f64>().ok()? / self.frames));
        }
        let count = text.trim_end_matches(char::is_alphabetic);
        let seconds = match &text[count.len()..] {
            "" if text.contains(':') => return clock(text),
            "h" => 3600.0,
            "m" => 60.0,
            "s" | "" => 1.0,
            "ms" => 0.001,
            "f" => self.frames.recip(),
            "t" => self.ticks.recip(),
            _ => return None,
        };
        Some(Time::from_secs_f64(count.parse::<f64>().ok()? * seconds).max(Time::ZERO))
    }
}
