//! Writes a track as SubRip.

use crate::matching::one_line;
use crate::{Span, Time};

/// `lines` are in time order. Those with the same span make one cue.
pub fn write<'a>(lines: impl IntoIterator<Item = (Span, &'a str)>) -> String {
    let lines: Vec<(Span, &str)> = lines.into_iter().collect();
    let mut srt = String::new();
    for (index, cue) in lines.chunk_by(|a, b| a.0 == b.0).enumerate() {
        let span = cue[0].0;
        // Text read on a single frame has no length, and players skip such a cue.
        let end = if span.length() > Time::ZERO { span.end } else { span.start + Time::secs(1) };
        srt += &format!("{}\n{} --> {}\n", index + 1, stamp(span.start), stamp(end));
        for (_, text) in cue {
            srt += &inert(text);
            srt.push('\n');
        }
        srt.push('\n');
    }
    srt
}

/// SubRip has no escapes. An invisible word joiner keeps players from taking text for a tag or a timing line.
fn inert(text: &str) -> String {
    one_line(text).replace("-->", "--\u{2060}>").replace('<', "<\u{2060}").replace('{', "{\u{2060}")
}

fn stamp(at: Time) -> String {
    let ms = at.as_ms();
    format!("{:02}:{:02}:{:02},{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
}
