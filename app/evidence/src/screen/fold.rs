//! Folds sightings into lines, so that each line stands once, with its start and end.

use super::{ScreenLine, Sighting};
use crate::matching::{SURE, bare, figures, is_cjk, is_digit, nearly_same, same};
use crate::{Tile, Time};

/// One missed look is bridged. After a longer gap the same words are a new cue.
const GAP: Time = Time::ms(250);
/// Moving text is read about once a second, and a reading may fail.
const MOVING_GAP: Time = Time::ms(3200);
/// A reading that lasts less is a fade, or something passing in front.
const PASSING: Time = Time::ms(700);
/// A line that grows again sooner is still being typed.
const TYPING: Time = Time::secs(2);
/// A ticker never ends, so it is cut into lines of about this many bytes.
const LONGEST_TICKER: usize = 400;

struct Thread<'a> {
    line: ScreenLine,
    best: &'a Sighting,
    last: &'a Sighting,
    sightings: usize,
    stood_still: bool,
    has_ticked: bool,
}

/// How a sighting carries on a line, the closest way first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Same,
    Misread,
    Grew,
    Hidden,
    Ticked,
    Moved,
}

/// The result does not depend on the order of `sightings`.
pub fn fold<'a>(sightings: impl IntoIterator<Item = &'a Sighting>) -> Vec<ScreenLine> {
    let mut sightings: Vec<&Sighting> = sightings.into_iter().collect();
    sightings.sort_by_key(|s| (s.span.start, s.area.y, s.area.x, s.span.end, &s.text));
    let (mut open, mut lines): (Vec<Thread>, Vec<ScreenLine>) = (Vec::new(), Vec::new());
    for sighting in sightings {
        let closed = open.extract_if(.., |thread| sighting.span.start - thread.line.end > MOVING_GAP);
        lines.extend(closed.filter_map(Thread::into_credible));
        let links = open.iter_mut().filter_map(|thread| Some((thread.link(sighting)?, thread)));
        match links.min_by_key(|(link, _)| *link) {
            Some((link, thread)) => thread.extend(sighting, link),
            None => open.push(Thread::new(sighting)),
        }
    }
    lines.extend(open.into_iter().filter_map(Thread::into_credible));
    super::reading_order(&mut lines);
    lines
}

impl<'a> Thread<'a> {
    fn new(first: &'a Sighting) -> Self {
        Self {
            line: first.into(),
            best: first,
            last: first,
            sightings: 1,
            stood_still: !first.moving,
            has_ticked: false,
        }
    }

    fn link(&self, next: &Sighting) -> Option<Link> {
        let (best, last) = (self.best, self.last);
        let gap = next.span.start - self.line.end;
        let likeness = last.area.likeness(next.area);
        let moving = (last.moving && !(self.stood_still && likeness > 0.7)) || (next.moving && likeness < 0.5);
        // Two cells of a table may hold the same words at once, but one place cannot.
        let elsewhere_at_once = gap < Time::ZERO && likeness < 0.5;
        if elsewhere_at_once || gap > if moving { MOVING_GAP } else { GAP } {
            return None;
        }
        let ticks =
            moving && last.area.same_row(next.area) && !self.stood_still && self.line.text.len() < LONGEST_TICKER;
        // The text has either gone further left or gained at its end. Lines of code that end alike do neither.
        let advanced = |joined: String| {
            joined.len() > self.line.text.len() || next.area.right() + next.area.height < last.area.right()
        };
        if ticks && !same(&last.text, &next.text) && self.carried_on(next).is_some_and(advanced) {
            return Some(Link::Ticked);
        }
        if same(&best.text, &next.text) || same(&last.text, &next.text) {
            return Some(if likeness > 0.5 { Link::Same } else { Link::Moved });
        }
        let passing = |sighting: &Sighting| sighting.span.length() < PASSING;
        let confidence = best.confidence.min(next.confidence);
        let doubtful = passing(best) || passing(next) || confidence < SURE;
        // Each tile reads the screen afresh, so there a line can differ without having changed.
        let reread = next.span.start.as_ms() % Tile::LENGTH.as_ms() == 0 && likeness > 0.8;
        if (moving || likeness > 0.6) && (doubtful || reread) && nearly_same(&best.text, &next.text, confidence) {
            return Some(Link::Misread);
        }
        if last.span.length() < TYPING && is_part(last, next, self.sightings > 1) {
            return Some(Link::Grew);
        }
        (passing(next) && is_part(next, best, false)).then_some(Link::Hidden)
    }

    fn extend(&mut self, next: &'a Sighting, link: Link) {
        let end = self.line.end.max(next.span.end);
        let weight = |s: &Sighting| s.confidence + 0.02 * s.span.length().as_secs_f64().min(5.0) as f32;
        let (from, to) = (self.line.area, next.area);
        let shifted =
            from.centre().1.abs_diff(to.centre().1).max(from.x.abs_diff(to.x).min(from.right().abs_diff(to.right())));
        let moved = self.line.moved || link == Link::Ticked || shifted > to.height;
        if link == Link::Ticked || self.has_ticked {
            self.line.text = self.carried_on(next).unwrap_or_else(|| self.line.text.clone());
            self.has_ticked = true;
        } else if link == Link::Grew || (link != Link::Hidden && weight(next) > weight(self.best)) {
            self.line = ScreenLine { start: self.line.start, area: if moved { from } else { to }, ..next.into() };
            self.best = next;
        }
        self.line.moved = moved;
        self.line.end = end;
        self.last = next;
        self.sightings += 1;
        self.stood_still |= !next.moving;
    }

    /// The last few characters may have been cut by the edge of the frame. A known ticker is also joined further back,
    /// past a misreading.
    fn carried_on(&self, next: &Sighting) -> Option<String> {
        let mut cuts = [3, 12, 24].into_iter().take(if self.has_ticked { 3 } else { 1 });
        cuts.find_map(|cut| joined(&self.line.text, &next.text, cut))
    }

    fn into_credible(self) -> Option<ScreenLine> {
        credible(&self.line, self.stood_still || (self.sightings > 1 && letters(&self.line) > 2)).then_some(self.line)
    }
}

/// Foliage, windows and fabric read as a character or two, briefly and with little confidence.
pub(super) fn credible(line: &ScreenLine, lasting: bool) -> bool {
    match letters(line) {
        0..=1 => lasting && line.confidence >= 0.98,
        2 => lasting && line.confidence >= SURE,
        3..=5 => lasting && line.confidence >= 0.85,
        _ => line.confidence >= if lasting { 0.7 } else { SURE },
    }
}

fn letters(line: &ScreenLine) -> usize {
    bare(&line.text).chars().map(|c| if is_cjk(c) { 2 } else { 1 }).sum()
}

/// `text` with what `next` adds to its end, if `next` shows that end. The last `cut` characters are taken from `next`.
fn joined(text: &str, next: &str, cut: usize) -> Option<String> {
    const SHARED: usize = 8;
    let from_end = |count: usize| text.char_indices().rev().nth(count - 1).map(|(index, _)| index);
    let shared = from_end(cut + SHARED)?..from_end(cut)?;
    let rest = &next[next.rfind(&text[shared.clone()])?..];
    Some(if rest.len() >= text.len() - shared.start { text[..shared.start].to_owned() + rest } else { text.to_owned() })
}

/// Whether `part` is one end of `whole`, in the very place where it stands in `whole`.
/// The end of a cue shown again by itself is centred anew, and so is no part.
fn is_part(part: &Sighting, whole: &Sighting, typed: bool) -> bool {
    let (short, long) = (bare(&part.text), bare(&whole.text));
    let aligned = |a: u32, b: u32| a.abs_diff(b) <= whole.area.height * 4 / 5;
    let cuts_number =
        |inner: Option<char>, outer: Option<char>| inner.is_some_and(is_digit) && outer.is_some_and(is_digit);
    let starts = long.strip_prefix(&short).is_some_and(|rest| {
        aligned(part.area.x, whole.area.x) && (typed || !cuts_number(short.chars().last(), rest.chars().next()))
    });
    let ends = long.strip_suffix(&short).is_some_and(|rest| {
        aligned(part.area.right(), whole.area.right()) && !cuts_number(short.chars().next(), rest.chars().last())
    });
    (1..long.len()).contains(&short.len())
        && part.area.same_row(whole.area)
        && (starts || ends)
        && figures(&whole.text).contains(&figures(&part.text))
}
