//! Writes a track as SubRip or WebVTT.

use super::Track;
use crate::matching::one_line;
use crate::{Record, Time};

pub fn srt(record: &Record, track: Track) -> String {
    // SubRip has no escapes. An invisible word joiner keeps players from taking text for a tag or a timing line.
    write(record, track, ',', |text| {
        text.replace("-->", "--\u{2060}>").replace('<', "<\u{2060}").replace('{', "{\u{2060}")
    })
}

pub fn vtt(record: &Record, track: Track) -> String {
    "WEBVTT\n\n".to_owned()
        + &write(record, track, '.', |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

/// Lines with the same span make one cue.
fn write(record: &Record, track: Track, point: char, inert: fn(&str) -> String) -> String {
    let stamp = |at: Time| {
        let ms = at.as_ms();
        format!("{:02}:{:02}:{:02}{point}{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
    };
    let mut file = String::new();
    for (index, cue) in track.lines(record).chunk_by(|a, b| a.0 == b.0).enumerate() {
        let span = cue[0].0;
        // Text read on a single frame has no length, and players skip such a cue.
        let end = if span.length() > Time::ZERO { span.end } else { span.start + Time::secs(1) };
        file += &format!("{}\n{} --> {}\n", index + 1, stamp(span.start), stamp(end));
        for (_, text) in cue {
            file += &inert(&one_line(text));
            file.push('\n');
        }
        file.push('\n');
    }
    file
}
