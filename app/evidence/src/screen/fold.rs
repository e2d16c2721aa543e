//! Folds sightings into lines, so that each line stands once, with its start and end.

use super::{ScreenLine, Sighting};
use crate::matching::{bare, figures, is_cjk, is_digit, nearly_same, same};
use crate::{Tile, Time};

/// One missed look is bridged. After a longer gap the same words are a new cue.
const GAP: Time = Time::ms(250);
/// Moving text is read about once a second, and a reading may fail.
const MOVING_GAP: Time = Time::ms(3200);
/// A reading that lasts less is a fade, or something passing in front.
const PASSING: Time = Time::ms(700);
/// A line that grows again sooner is still being typed.
const TYPING: Time = Time::secs(2);
/// The recogniser gives clean print more than this, and most misreadings less.
pub(super) const SURE: f32 = 0.93;

struct Thread<'a> {
    line: ScreenLine,
    best: &'a Sighting,
    last: &'a Sighting,
    sightings: usize,
    stood_still: bool,
}

/// How a sighting carries on a line, the closest way first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    Same,
    Misread,
    Grew,
    Hidden,
    Moved,
}

/// The result does not depend on the order of `sightings`.
pub fn fold<'a>(sightings: impl IntoIterator<Item = &'a Sighting>) -> Vec<ScreenLine> {
    let mut sightings: Vec<&Sighting> = sightings.into_iter().collect();
    sightings.sort_by_key(|s| (s.span.start, s.area.y, s.area.x, s.span.end, &s.text));
    let (mut open, mut closed): (Vec<Thread>, Vec<Thread>) = (Vec::new(), Vec::new());
    for sighting in sightings {
        closed.extend(open.extract_if(.., |thread| sighting.span.start - thread.line.end > MOVING_GAP));
        let links = open.iter_mut().filter_map(|thread| Some((thread.link(sighting)?, thread)));
        match links.min_by_key(|(link, _)| *link) {
            Some((link, thread)) => thread.extend(sighting, link),
            None => open.push(Thread::new(sighting)),
        }
    }
    let mut lines: Vec<ScreenLine> = closed.into_iter().chain(open).filter(Thread::credible).map(|t| t.line).collect();
    super::reading_order(&mut lines);
    lines
}

impl<'a> Thread<'a> {
    fn new(first: &'a Sighting) -> Self {
        Self { line: first.into(), best: first, last: first, sightings: 1, stood_still: !first.moving }
    }

    fn link(&self, next: &Sighting) -> Option<Link> {
        let (best, last) = (self.best, self.last);
        let gap = next.span.start - self.line.end;
        let likeness = last.area.likeness(next.area);
        let moving = (last.moving && !(self.stood_still && likeness > 0.7)) || (next.moving && likeness < 0.5);
        // Two cells of a table may hold the same words at once.
        if gap < Time::ZERO || next.span.start == last.span.start || gap > if moving { MOVING_GAP } else { GAP } {
            return None;
        }
        if same(&best.text, &next.text) || same(&last.text, &next.text) {
            return Some(if likeness > 0.5 { Link::Same } else { Link::Moved });
        }
        let passing = |sighting: &Sighting| sighting.span.length() < PASSING;
        let doubtful = passing(best) || passing(next) || best.confidence.min(next.confidence) < SURE;
        // Each tile reads the screen afresh, so there a line can differ without having changed.
        let reread = next.span.start.as_ms() % Tile::LENGTH.as_ms() == 0 && likeness > 0.8;
        if (moving || likeness > 0.6) && (doubtful || reread) && nearly_same(&best.text, &next.text) {
            return Some(Link::Misread);
        }
        if last.span.length() < TYPING && is_part(last, next, self.sightings > 1) {
            return Some(Link::Grew);
        }
        (passing(next) && is_part(next, best, false)).then_some(Link::Hidden)
    }

    fn extend(&mut self, next: &'a Sighting, link: Link) {
        let weight = |s: &Sighting| s.confidence + 0.02 * s.span.length().as_secs_f64().min(5.0) as f32;
        if link == Link::Grew || (link != Link::Hidden && weight(next) > weight(self.best)) {
            let area = if link == Link::Moved { self.line.area } else { next.area };
            self.line = ScreenLine { start: self.line.start, area, ..next.into() };
            self.best = next;
        }
        self.line.end = next.span.end;
        self.last = next;
        self.sightings += 1;
        self.stood_still |= !next.moving;
    }

    fn credible(&self) -> bool {
        credible(&self.line, self.stood_still || (self.sightings > 1 && letters(&self.line) > 2))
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
    short.len() < long.len()
        && part.area.same_row(whole.area)
        && (starts || ends)
        && figures(&whole.text).contains(&figures(&part.text))
}
