//! Makes tracks in which each thing said stands once, in order, and in one language.

use evidence::captions::{CaptionTrack, Cue};
use evidence::matching::{is_cjk, is_mostly_cjk, one_line};
use evidence::{Span, Time};

use super::Parsed;

/// A cue that follows another sooner than this carries on from it.
const AT_ONCE: Time = Time::ms(150);
/// For a cue that has no end.
const USUAL_CUE: Time = Time::secs(2);
/// In characters. A longer cue is given as several, so that each fits on a page.
const LONGEST_CUE: usize = 1000;

struct Rows {
    span: Span,
    rows: Vec<String>,
}

pub fn tracks(name: &str, parsed: Parsed) -> Vec<CaptionTrack> {
    let rows = |Cue { span, text }: Cue| {
        let rows = text.lines().map(|row| one_line(row).split_whitespace().collect::<Vec<_>>().join(" "));
        let span = if span.end > span.start { span } else { Span::new(span.start, span.start + USUAL_CUE) };
        Rows { span, rows: rows.filter(|row| !row.is_empty()).collect() }
    };
    let mut cues: Vec<Rows> = parsed.cues.into_iter().map(rows).filter(|cue| !cue.rows.is_empty()).collect();
    cues.sort_by_key(|cue| cue.span.start);
    let rolls = parsed.has_word_times
        || mostly(&cues, |before, after| after.rows.len() > 1 && repeated_rows(before, after) > 0);
    let grows = !rolls && cues.len() > 2 && mostly(&cues, is_grown);
    let cues = without_layers(if rolls {
        unrolled(cues)
    } else if grows {
        full_grown(cues)
    } else {
        cues
    });
    let track = |keeps: &dyn Fn(&str) -> bool| {
        let cues =
            cues.iter().flat_map(|cue| joined(cue.span, cue.rows.iter().map(String::as_str).filter(|row| keeps(row))));
        CaptionTrack { name: name.to_owned(), automatic: rolls || grows, cues: cues.collect() }
    };
    let tracks = match is_bilingual(&cues) {
        true => vec![track(&is_mostly_cjk), track(&|row| !is_mostly_cjk(row))],
        false => vec![track(&|_| true)],
    };
    tracks.into_iter().filter(|track| !track.cues.is_empty()).collect()
}

/// Whether at least a third of the cues stand so to the one before. Rolling captions have a blink of a cue between.
fn mostly(cues: &[Rows], test: impl Fn(&Rows, &Rows) -> bool) -> bool {
    let count = cues.windows(2).filter(|pair| test(&pair[0], &pair[1])).count();
    count > 0 && count * 3 >= cues.len() - 1
}

fn follows(before: &Rows, after: &Rows) -> bool {
    after.span.start.distance(before.span.end) <= AT_ONCE
}

/// How many rows at the top of a cue were at the bottom of the one before. One that is not a blink has something new.
fn repeated_rows(before: &Rows, after: &Rows) -> usize {
    let most = after.rows.len() - usize::from(after.rows.len() > 1 && after.span.length() > AT_ONCE);
    (1..=most.min(4))
        .rev()
        .find(|&count| follows(before, after) && before.rows.ends_with(&after.rows[..count]))
        .unwrap_or(0)
}

/// Rolling captions show each row again as the next one comes in under it.
fn unrolled(cues: Vec<Rows>) -> Vec<Rows> {
    let repeats = std::iter::once(0).chain(cues.windows(2).map(|pair| repeated_rows(&pair[0], &pair[1])));
    let mut unrolled: Vec<Rows> = Vec::new();
    for (cue, repeats) in cues.iter().zip(repeats) {
        match unrolled.last_mut() {
            Some(last) if repeats == cue.rows.len() => last.span.end = cue.span.end,
            _ => unrolled.push(Rows { span: cue.span, rows: cue.rows[repeats..].to_vec() }),
        }
    }
    unrolled
}

fn is_grown(before: &Rows, after: &Rows) -> bool {
    let (short, long) = (before.rows.join(" "), after.rows.join(" "));
    follows(before, after) && long.len() > short.len() && long.starts_with(&short)
}

/// Live captions show a line again with each new word.
fn full_grown(mut cues: Vec<Rows>) -> Vec<Rows> {
    cues.dedup_by(|next, kept| {
        let grew = is_grown(kept, next);
        if grew {
            (kept.span.end, kept.rows) = (next.span.end, std::mem::take(&mut next.rows));
        }
        grew
    });
    cues
}

/// An outline or a shadow is often the same line on another layer.
fn without_layers(cues: Vec<Rows>) -> Vec<Rows> {
    const MOST_AT_ONCE: usize = 16;
    let mut kept: Vec<Rows> = Vec::new();
    for cue in cues {
        let is_it = |other: &&mut Rows| other.rows == cue.rows && other.span.overlap(cue.span) * 2 > cue.span.length();
        match kept.iter_mut().rev().take(MOST_AT_ONCE).find(is_it) {
            Some(other) => other.span = other.span.union(cue.span),
            None => kept.push(cue),
        }
    }
    kept
}

/// Whether rows of both kinds of script are on screen together for most of the time.
fn is_bilingual(cues: &[Rows]) -> bool {
    let shown = |keeps: &dyn Fn(&String) -> bool| -> Time {
        let spans = cues.iter().filter(|cue| cue.rows.iter().any(keeps)).map(|cue| cue.span);
        Span::joined(spans, Time::ZERO).iter().map(|span| span.length()).sum()
    };
    let any = shown(&|_| true);
    (shown(&|row| is_mostly_cjk(row)) + shown(&|row| !is_mostly_cjk(row)) - any) * 2 > any
}

fn joined<'a>(span: Span, rows: impl Iterator<Item = &'a str>) -> Vec<Cue> {
    let mut text = String::new();
    for row in rows {
        let runs_on = text.is_empty() || (text.ends_with(['，', '。', '、']) && row.starts_with(is_cjk));
        if !runs_on {
            text.push(' ');
        }
        text += row;
    }
    Vec::from_iter(text.chars()).chunks(LONGEST_CUE).map(|part| Cue { span, text: part.iter().collect() }).collect()
}
