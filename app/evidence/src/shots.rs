//! Shots: found on reading, from the small measures of picture change that each tile stores.

use serde::{Deserialize, Serialize};

use crate::matching::similarity;
use crate::screen::ScreenLine;
use crate::{Span, Time};

/// A picture that comes back within this time was only interrupted by a flash.
pub const FLASH: Time = Time::ms(300);
/// Levels, out of 255, by which two different shots differ on average at the least.
const CUT: f32 = 9.0;
/// The same for the two ends of a fade or dissolve, whose coarser signatures differ less.
const BLEND: f32 = 14.0;
const LONGEST_BLEND: Time = Time::secs(3);

/// How one decoded frame differs from those before it, as a mean in levels.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub at: Time,
    /// From the frame just before.
    pub step: f32,
    /// The share of the picture that takes part in that step, not counting black borders.
    pub spread: f32,
    /// From the most alike of the earlier frames within [`FLASH`], and how long ago that one was.
    pub recalls: Option<(f32, Time)>,
}

/// The picture at one of the regular looks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Look {
    pub at: Time,
    /// Brightness on a grid of [`Look::GRID`] cells.
    #[serde(with = "serde_bytes")]
    pub signature: Vec<u8>,
    /// The share of the picture that is sharp edges.
    pub detail: f32,
}

impl Look {
    pub const GRID: crate::Size = crate::Size::new(16, 9);

    pub fn distance(&self, other: &Self) -> f32 {
        mean_difference(&self.signature, &other.signature)
    }

    /// Nearly one colour all over.
    fn plain(&self) -> bool {
        let mean = self.brightness();
        self.signature.iter().filter(|&&level| (f32::from(level) - mean).abs() > 6.0).count() * 16
            <= self.signature.len()
    }

    /// Plain, with nothing written on it either.
    pub fn blank(&self) -> bool {
        self.plain() && self.detail < 0.0002
    }

    pub fn brightness(&self) -> f32 {
        self.signature.iter().map(|&level| f32::from(level)).sum::<f32>() / self.signature.len().max(1) as f32
    }
}

pub fn mean_difference(a: &[u8], b: &[u8]) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| u32::from(a.abs_diff(b))).sum::<u32>() as f32 / a.len().max(1) as f32
}

/// How a shot begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Start,
    Cut,
    Fade,
    Dissolve,
}

/// A cut has no length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    pub span: Span,
    pub entry: Entry,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shot {
    pub start: Time,
    pub end: Time,
    pub entry: Entry,
}

/// The shots of the examined spans. None runs across a part that was not examined.
pub fn shots(transitions: &[Transition], examined: &[Span]) -> Vec<Shot> {
    let mut shots = Vec::new();
    for span in examined {
        let mut shot = Shot { start: span.start, end: span.end, entry: Entry::Start };
        for transition in transitions {
            let at = transition.span.middle();
            if shot.start < at && at < span.end {
                shots.push(Shot { end: at, ..shot });
                shot = Shot { start: at, end: span.end, entry: transition.entry };
            }
        }
        shots.push(shot);
    }
    shots
}

fn cut(at: Time) -> Transition {
    Transition { span: Span::new(at, at), entry: Entry::Cut }
}

/// Cuts, fades and dissolves, in order. Both arguments are in time order.
pub fn transitions(changes: &[Change], looks: &[Look]) -> Vec<Transition> {
    let cuts = cuts(changes);
    let blends = blends(looks, &cuts);
    let mut found: Vec<Transition> = cuts.into_iter().map(cut).chain(blends).collect();
    found.sort_by_key(|transition| transition.span);
    // Down to black and straight up again is one change, however quick either half is.
    found.dedup_by(|next, kept| {
        let is_one =
            [next.entry, kept.entry].contains(&Entry::Fade) && next.span.start - kept.span.end <= Time::ms(500);
        if is_one {
            *kept = Transition { span: kept.span.union(next.span), entry: Entry::Fade };
        }
        is_one
    });
    found
}

/// Adds the changes of slide, which only the text tells of.
pub fn with_slides(
    mut found: Vec<Transition>,
    changes: &[Change],
    looks: &[Look],
    lines: &[ScreenLine],
) -> Vec<Transition> {
    let known = |at: Time| {
        let next = found.partition_point(|transition| transition.span.end + Time::secs(1) < at);
        found.get(next).is_some_and(|transition| transition.span.start - Time::secs(1) <= at)
    };
    let slides: Vec<Time> = slide_changes(changes, lines, looks.last().map_or(Time::ZERO, |last| last.at))
        .into_iter()
        .filter(|&at| !known(at))
        .collect();
    found.extend(slides.into_iter().map(cut));
    found.sort_by_key(|transition| transition.span);
    found
}

fn within(changes: &[Change], span: Span) -> &[Change] {
    &changes[changes.partition_point(|c| c.at < span.start)..changes.partition_point(|c| c.at <= span.end)]
}

/// A cut is one step, over most of the picture and far larger than the motion around it, after which the old
/// picture does not return.
fn cuts(changes: &[Change]) -> Vec<Time> {
    let mut cuts: Vec<Time> = Vec::new();
    let broad =
        |change: &Change| change.step >= CUT && (change.spread >= 0.55 || change.spread * change.step >= CUT * 2.0);
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| broad(change)) {
        let around = within(changes, Span::new(change.at, change.at).padded(FLASH));
        let motion = |side: &dyn Fn(Time) -> bool| {
            let mut steps: Vec<f32> = around.iter().filter(|other| side(other.at)).map(|other| other.step).collect();
            steps.sort_by(|a, b| b.total_cmp(a));
            // The second largest, since one neighbour may be another cut, and animation moves every other frame.
            steps.get(1).copied().unwrap_or(0.0)
        };
        let (before, after) = (motion(&|at| at < change.at), motion(&|at| at > change.at));
        let mut neighbours = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|index| changes.get(index));
        // A change of frame rate can smear a cut over two steps, but so does anything that rushes past.
        let smeared = neighbours.any(|other| other.step > change.step * 0.65 && other.at.distance(change.at) <= FLASH);
        let usual = if smeared { before.max(after) * 4.0 } else { before.midpoint(after) * 1.7 };
        let flash = around.iter().filter(|later| later.at >= change.at).any(|later| {
            later.recalls.is_some_and(|(difference, ago)| later.at - ago < change.at && difference < change.step * 0.4)
        });
        let just_cut = cuts.last().is_some_and(|&last| change.at - last < Time::ms(150));
        if change.step >= usual + CUT / 2.0 && !flash && !just_cut {
            cuts.push(change.at);
        }
    }
    cuts
}

/// In a fade or dissolve every picture is a mixture of the first and the last. Motion is not.
fn blends(looks: &[Look], cuts: &[Time]) -> Vec<Transition> {
    let mut found: Vec<Transition> = Vec::new();
    let mut first = 0;
    while first + 2 < looks.len() {
        let start = looks[first].at;
        let next_cut = cuts.get(cuts.partition_point(|&cut| cut <= start));
        let reach = looks[first..]
            .partition_point(|look| look.at - start <= LONGEST_BLEND && next_cut.is_none_or(|&cut| look.at < cut));
        let begun = looks[first].distance(&looks[first + 1]) >= BLEND / 30.0;
        let longest = (3..=if begun { reach } else { 0 }).rev().find_map(|count| blend(&looks[first..first + count]));
        let Some(transition) = longest else {
            first += 1;
            continue;
        };
        first += looks[first..].partition_point(|look| look.at < transition.span.end).max(1);
        match found.last_mut() {
            // A blend that is slow or uneven is found in pieces.
            Some(last) if transition.span.start - last.span.end <= Time::ms(400) => last.span.end = transition.span.end,
            _ => found.push(transition),
        }
    }
    found
}

fn blend(looks: &[Look]) -> Option<Transition> {
    let (first, last) = (looks.first()?, looks.last()?);
    let fade = first.plain() || last.plain();
    // A change of light keeps the pattern of the picture; a change of shot does not.
    if first.distance(last) < if fade { BLEND / 2.0 } else { BLEND } || (!fade && correlation(first, last) > 0.75) {
        return None;
    }
    let from_first = |look: &Look| -> Vec<f32> {
        look.signature.iter().zip(&first.signature).map(|(&a, &b)| f32::from(a) - f32::from(b)).collect()
    };
    let way = from_first(last);
    let mut progress = Vec::with_capacity(looks.len());
    for look in looks {
        let moved = from_first(look);
        let along = dot(&moved, &way) / dot(&way, &way);
        let astray = (dot(&moved, &moved) / dot(&way, &way) - along * along).max(0.0).sqrt();
        let step = along - progress.last().unwrap_or(&0.0);
        if astray > if fade { 0.25 } else { 0.16 } || !(-0.05..0.8).contains(&step) {
            return None;
        }
        progress.push(along);
    }
    let start = looks[progress.iter().rposition(|&along| along < 0.06)?].at;
    let end = looks[progress.iter().position(|&along| along > 0.94)?].at;
    Some(Transition { span: Span::new(start, end), entry: if fade { Entry::Fade } else { Entry::Dissolve } })
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn correlation(a: &Look, b: &Look) -> f32 {
    let pattern = |look: &Look| -> Vec<f32> {
        let mean = look.brightness();
        look.signature.iter().map(|&level| f32::from(level) - mean).collect()
    };
    let (a, b) = (pattern(a), pattern(b));
    dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt().max(1.0)
}

/// Two slides of one deck barely differ as pictures. They show as most of the text going at once on a still
/// screen, and not coming straight back with a small edit.
fn slide_changes(changes: &[Change], lines: &[ScreenLine], end: Time) -> Vec<Time> {
    const SHORTEST_SLIDE: Time = Time::secs(2);
    const SMALLEST_STEP: f32 = 0.5;
    let mut by_end: Vec<&ScreenLine> = lines.iter().filter(|line| line.span().length() >= SHORTEST_SLIDE).collect();
    by_end.sort_by_key(|line| line.end);
    let ink = |lines: &[&ScreenLine]| lines.iter().map(|line| line.area.area()).sum::<u64>();
    let (mut showing, mut unseen) = (Vec::new(), lines.iter().peekable());
    let mut found = Vec::new();
    for gone in by_end.chunk_by(|a, b| b.end - a.end <= Time::ms(250)) {
        let at = gone[0].end;
        if at >= end {
            break;
        }
        showing.extend(std::iter::from_fn(|| unseen.next_if(|line| line.start < at)));
        showing.retain(|line| line.end >= at);
        let following =
            lines[lines.partition_point(|line| line.start < at)..].iter().take_while(|line| line.start <= at + FLASH);
        let edited = |old: &ScreenLine| following.clone().any(|new| similarity(&old.text, &new.text) > 0.6);
        let replaced: Vec<&ScreenLine> = gone.iter().copied().filter(|line| !edited(line)).collect();
        let lead_up = within(changes, Span::new(at - Time::ms(220), at));
        let Some(peak) = lead_up.iter().max_by(|a, b| a.step.total_cmp(&b.step)) else { continue };
        let around = within(changes, Span::new(at, at).padded(Time::secs(1)));
        let restless = around.iter().filter(|change| change.step * 3.0 > peak.step).count() > 3;
        if ink(&replaced) * 10 >= ink(&showing) * 6 && peak.step >= SMALLEST_STEP && !restless {
            found.push(peak.at);
        }
    }
    found
}
