//! SubRip and WebVTT. Cues are found by their timing lines, since blank lines are often missing or doubled.

use evidence::Span;
use evidence::captions::Cue;

use super::{Parsed, clock, markup};

/// A line that is not blank.
struct Line<'a> {
    text: &'a str,
    blanks_before: usize,
}

pub fn parse(text: &str) -> Parsed {
    let is_vtt = text.starts_with("WEBVTT");
    let lines = lines(text);
    let timings: Vec<usize> = (0..lines.len()).filter(|&index| is_timing(lines[index].text)).collect();
    // A file that was saved with doubled line ends has a blank line even between a timing and its text.
    let spacing = timings.iter().filter_map(|&index| Some(lines.get(index + 1)?.blanks_before)).min().unwrap_or(0);
    let parts = |line: &Line| line.blanks_before > spacing;
    let has_paragraphs = lines.iter().any(parts);
    let names_cue = |line: &Line| match is_vtt {
        true => {
            line.text.contains(|c: char| c.is_ascii_digit()) && line.text.bytes().all(|byte| byte.is_ascii_graphic())
        }
        false => line.text.bytes().all(|byte| byte.is_ascii_digit()),
    };
    let is_numbered = timings.first().and_then(|first| lines.get(first.checked_sub(1)?)).is_some_and(names_cue);
    let mut parsed = Parsed { has_word_times: markup::has_word_times(text), ..Parsed::default() };
    for (place, &timing) in timings.iter().enumerate() {
        let next = timings.get(place + 1).map(|&next| (next, &lines[next]));
        let mut body = &lines[timing + 1..next.map_or(lines.len(), |(next, _)| next)];
        if let (Some((last, rest)), Some((_, next))) = (body.split_last(), next) {
            let heads_next = parts(last) && !parts(next) && (is_vtt || names_cue(last));
            let is_next_number = is_numbered && names_cue(last) && (parts(last) || !parts(next));
            body = if heads_next || is_next_number { rest } else { body };
        }
        if is_vtt {
            let is_comment = |line: &Line| !has_paragraphs && (line.text == "NOTE" || line.text.starts_with("NOTE "));
            let length = body
                .iter()
                .skip(1)
                .position(|line| parts(line) || is_comment(line))
                .map_or(body.len(), |rest| rest + 1);
            let is_empty = body.first().is_some_and(|first| parts(first) && first.text.starts_with("NOTE"));
            body = &body[..if is_empty { 0 } else { length }];
        }
        let text = markup::plain(&body.iter().map(|line| line.text).collect::<Vec<_>>().join("\n"));
        match span(lines[timing].text) {
            Some(span) => parsed.cues.push(Cue { span, text }),
            None => parsed.unreadable += 1,
        }
    }
    parsed
}

fn lines(text: &str) -> Vec<Line<'_>> {
    let (mut lines, mut blanks_before) = (Vec::new(), 0);
    for line in text.split('\n').flat_map(|line| line.trim_end_matches('\r').split('\r')) {
        // Files that were joined have byte order marks in the middle.
        match line.trim_matches(|c: char| c.is_whitespace() || c.is_control() || c == '\u{feff}') {
            "" => blanks_before += 1,
            text => lines.push(Line { text, blanks_before: std::mem::take(&mut blanks_before) }),
        }
    }
    lines
}

/// Even one whose times are mistyped, which must not become the text of the cue before.
fn is_timing(line: &str) -> bool {
    line.split_once("->").is_some_and(|(start, end)| {
        let is_like_clock = |text: &str| {
            text.trim_start_matches([' ', '\t', '-']).starts_with(|c: char| c.is_ascii_digit()) && text.contains(':')
        };
        let is_exact = |text: &str| text.matches([':', ',', '.']).count() >= 2;
        is_like_clock(start) && is_like_clock(end) && is_exact(start) && start.len() <= 24
    })
}

fn span(line: &str) -> Option<Span> {
    let (start, end) = line.split_once("->")?;
    // Settings or a position may follow the end.
    let end = end.split(char::is_alphabetic).next()?;
    Some(Span::new(clock(start.trim_end_matches(['-', ' ']))?, clock(end)?))
}
