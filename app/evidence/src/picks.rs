//! Chooses the frames of a contact sheet.

use crate::screen::{Kind, ScreenLine};
use crate::shots::{Look, Transition};
use crate::{Span, Time};

/// A sheet of a very short clip would otherwise repeat one frame.
const CLOSEST_FRAMES: Time = Time::ms(400);
/// Text may take this long to slide or fade in.
const ENTRANCE: Time = Time::secs(1);
/// Looks further apart say nothing about each other's blur or steadiness.
const NEIGHBOURING: Time = Time::secs(1);
/// Text is timed, and key frames are indexed, to about this.
const MARGIN: Time = Time::ms(200);
/// The quality of a black frame, a flash or a blend.
const UNSHOWABLE: f32 = 0.01;

pub fn frame_count(wanted: usize, duration: Time) -> usize {
    wanted.min((duration.as_ms() / CLOSEST_FRAMES.as_ms()) as usize).max(1)
}

/// `count` times from the start of a span to its last moment.
pub fn even(span: Span, count: usize) -> Vec<Time> {
    let length = span.length() - Time::ms(1);
    (0..count as i64).map(|index| span.start + length * index / (count as i64 - 1).max(1)).collect()
}

/// The times of up to `count` frames, in order. A third of them are held to equal parts of the span, so that all
/// of it is covered. The rest go wherever they add most: a shot, text or a picture that the sheet lacks.
pub fn pick(looks: &[Look], lines: &[ScreenLine], transitions: &[Transition], span: Span, count: usize) -> Vec<Time> {
    let mut sheet = Picker::new(looks, lines, transitions, span.length() / count as i64);
    let parts = count.div_ceil(3);
    span.parts(parts).for_each(|part| sheet.take_best(part, UNSHOWABLE));
    (sheet.taken.len()..count).for_each(|_| sheet.take_best(span, 0.0));
    sheet.taken.sort();
    sheet.taken
}

/// Around each picked time, the stretch in which any frame would show as much: the same shot, with all of its text.
/// The stretches do not overlap. A decoder can then take a key frame, which is many times quicker.
pub fn leeway(picked: &[Time], lines: &[ScreenLine], transitions: &[Transition], span: Span) -> Vec<Span> {
    let around = |(index, &at): (usize, &Time)| {
        let halfway = |other: Option<&Time>, edge: Time| {
            other.map_or(edge, |&other| Span::new(at.min(other), at.max(other)).middle())
        };
        let own = Span::new(
            halfway(picked.get(index.wrapping_sub(1)), span.start + MARGIN),
            halfway(picked.get(index + 1), span.end),
        );
        let next = transitions.partition_point(|transition| transition.span.middle() <= at);
        let shot = Span::new(
            transitions[..next].last().map_or(span.start, |before| before.span.end + MARGIN.min(before.span.length())),
            transitions.get(next).map_or(span.end, |after| after.span.start),
        );
        let shown = lines.iter().filter(|line| line.kind == Kind::Text && line.span().contains(at));
        let room =
            shown.map(|line| Span::new(line.start + MARGIN, line.end - MARGIN)).fold(own.within(shot), Span::within);
        if room.contains(at) { room } else { Span::new(at, at) }
    };
    picked.iter().enumerate().map(around).collect()
}

struct Candidate<'a> {
    look: &'a Look,
    shot: usize,
    /// From 0 for a frame that should not be shown, to 1.
    quality: f32,
    /// From the most alike, and from the nearest, of the frames taken.
    unlike: f32,
    apart: Time,
}

struct Picker<'a> {
    candidates: Vec<Candidate<'a>>,
    unshown_lines: Vec<&'a ScreenLine>,
    shown_shots: Vec<bool>,
    even_spacing: Time,
    taken: Vec<Time>,
}

impl<'a> Picker<'a> {
    fn new(looks: &'a [Look], lines: &'a [ScreenLine], transitions: &[Transition], even_spacing: Time) -> Self {
        let candidate = |(index, look): (usize, &'a Look)| {
            let shot = transitions.partition_point(|transition| transition.span.middle() <= look.at);
            let near = &transitions[shot.saturating_sub(1)..(shot + 1).min(transitions.len())];
            let blending = near.iter().any(|transition| transition.span.padded(Time::ms(120)).contains(look.at));
            let neighbours = looks[index.saturating_sub(2)..(index + 3).min(looks.len())].iter();
            let neighbours: Vec<&Look> =
                neighbours.filter(|other| other.at.distance(look.at) <= NEIGHBOURING).collect();
            let unrest = neighbours.iter().map(|other| look.distance(other)).sum::<f32>() / neighbours.len() as f32;
            let sharpest = neighbours.iter().map(|other| other.detail).fold(f32::MIN_POSITIVE, f32::max);
            let quality = match (blending, look.blank()) {
                (true, _) => UNSHOWABLE,
                (_, true) if look.brightness() < 32.0 || unrest > 10.0 => UNSHOWABLE,
                (_, true) => 0.2,
                _ => (0.7 + 0.3 * look.detail / sharpest) / (1.0 + unrest / 20.0),
            };
            Candidate { look, shot, quality, unlike: f32::MAX, apart: even_spacing * 2 }
        };
        Self {
            candidates: looks.iter().enumerate().map(candidate).collect(),
            unshown_lines: lines.iter().filter(|line| line.kind != Kind::Watermark).collect(),
            shown_shots: vec![false; transitions.len() + 1],
            even_spacing,
            taken: Vec::new(),
        }
    }

    /// Takes nothing if no frame in `part` is of better quality than `bar`.
    fn take_best(&mut self, part: Span, bar: f32) {
        let new_text = self.new_text();
        let merit = |index: usize| {
            let candidate = &self.candidates[index];
            let new_picture = (candidate.unlike / 25.0).min(1.0);
            // Where no shots are known, only the picture tells of one.
            let new_shot = if self.shown_shots.len() == 1 {
                new_picture * 2.0
            } else {
                f32::from(!self.shown_shots[candidate.shot])
            };
            let gap = candidate.apart.as_ms() as f32 / self.even_spacing.as_ms().max(1) as f32;
            candidate.quality
                * (new_shot + new_picture + 0.6 * gap + 0.5 * (1.0 + new_text[index].max(0.0) / 10.0).ln())
        };
        let free = |&index: &usize| {
            self.candidates[index].quality > bar
                && part.contains(self.candidates[index].look.at)
                && self.candidates[index].apart > Time::ZERO
        };
        let merits = (0..self.candidates.len()).filter(free).map(|index| (merit(index), index));
        let Some((_, best)) = merits.max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
        let Candidate { look, shot, .. } = self.candidates[best];
        self.taken.push(look.at);
        self.shown_shots[shot] = true;
        self.unshown_lines.retain(|line| !line.span().contains(look.at));
        for other in &mut self.candidates {
            other.unlike = other.unlike.min(other.look.distance(look));
            other.apart = other.apart.min(other.look.at.distance(look.at));
        }
    }

    /// For each candidate, the characters on it that no frame taken so far shows. A finished slide has most.
    fn new_text(&self) -> Vec<f32> {
        let index_at = |at: Time| self.candidates.partition_point(|candidate| candidate.look.at < at);
        let mut steps = vec![0.0; self.candidates.len() + 1];
        for line in &self.unshown_lines {
            let weight = line.text.len() as f32 * if line.kind == Kind::Subtitle { 0.125 } else { 1.0 };
            steps[index_at(line.span().middle().min(line.start + ENTRANCE))] += weight;
            steps[index_at(line.end)] -= weight;
        }
        let mut total = 0.0;
        steps.iter_mut().for_each(|step| {
            total += *step;
            *step = total;
        });
        steps
    }
}
