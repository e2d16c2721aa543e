//! Tells subtitles and watermarks from other text, by where lines stand and how they come and go.

use super::{Kind, ScreenLine};
use crate::matching::{bare, figures, is_cjk, same, similarity, wording};
use crate::{Size, Span, Time};

pub(super) const LONGEST_CUE: Time = Time::secs(10);
/// Two lines in each of two languages.
const MOST_CUE_ROWS: usize = 4;
/// Events this close together count as one.
const TOGETHER: Time = Time::ms(450);

/// Sets each line's kind, and makes each watermark one line. `lines` are in reading order, `speech` and
/// `transitions` in time order, and `examined` is the part of the video that they come from.
pub fn classify(lines: &mut Vec<ScreenLine>, frame: Size, examined: Span, speech: &[Span], transitions: &[Span]) {
    mark_watermarks(lines, frame, examined, transitions.len());
    let candidates = cue_candidates(lines, frame);
    for slot in group(lines, candidates, |a, b| a.area.same_row(b.area) && aligned(a, b, frame)) {
        let cues: Vec<&ScreenLine> = slot.iter().map(|&index| &lines[index]).collect();
        if holds_subtitles(&cues, frame, examined, speech, transitions) {
            slot.into_iter().for_each(|index| lines[index].kind = Kind::Subtitle);
        }
    }
}

/// In a dissolve two texts lie over each other, and read as a third. Text that merely comes and goes during one stays.
pub fn drop_mixtures(lines: &mut Vec<ScreenLine>, transitions: &[Span]) {
    const CLEAN: f32 = 0.99;
    let is_mixture = |line: &ScreenLine| {
        let Some(blend) = blend_around(line, transitions).filter(|_| line.confidence < CLEAN) else { return false };
        let dissolves = |other: &ScreenLine| {
            other.area.touches(line.area)
                && other.span().meets(blend.padded(TOGETHER))
                && blend_around(other, transitions).is_none()
        };
        lines.iter().any(dissolves)
    };
    let mut mixtures = Vec::from_iter(lines.iter().map(is_mixture)).into_iter();
    lines.retain(|_| mixtures.next() == Some(false));
}

fn blend_around(line: &ScreenLine, transitions: &[Span]) -> Option<Span> {
    transitions
        .get(transitions.partition_point(|blend| blend.end < line.end))
        .copied()
        .filter(|blend| blend.start <= line.start)
}

/// The lines whose going may mean a new slide. One centred line, or a pair, goes in just the same way as a cue.
pub fn without_lone_cues(lines: &[ScreenLine], frame: Size) -> Vec<ScreenLine> {
    let mut kept = vec![true; lines.len()];
    for index in cue_candidates(lines, frame) {
        kept[index] = !centred(&lines[index], frame) && lines[index].area.centre().1 * 3 < frame.height * 2;
    }
    lines.iter().zip(kept).filter(|(_, kept)| *kept).map(|(line, _)| line.clone()).collect()
}

/// Sorts lines into groups, each line joining the first group whose founder it `belongs` with.
fn group(
    lines: &[ScreenLine],
    indices: Vec<usize>,
    belongs: impl Fn(&ScreenLine, &ScreenLine) -> bool,
) -> Vec<Vec<usize>> {
    // A ticking clock founds a group each second; looking back this far keeps the work linear.
    const RECENT_GROUPS: usize = 256;
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for index in indices {
        let recent = groups.len().saturating_sub(RECENT_GROUPS);
        match groups[recent..].iter().position(|group| belongs(&lines[group[0]], &lines[index])) {
            Some(found) => {
                let mut joined = groups.remove(recent + found);
                joined.push(index);
                groups.push(joined);
            }
            None => groups.push(vec![index]),
        }
    }
    groups
}

fn mark_watermarks(lines: &mut Vec<ScreenLine>, frame: Size, examined: Span, transitions: usize) {
    let outlasts_shots = |line: &ScreenLine| transitions >= 3 && line.span().length() * 20 >= examined.length() * 19;
    let marginal = (0..lines.len())
        .filter(|&index| !lines[index].moved && (in_margin(&lines[index], frame) || outlasts_shots(&lines[index])))
        .collect();
    // A faint mark is read on and off, and not always alike.
    let one_mark = |a: &ScreenLine, b: &ScreenLine| {
        a.area.overlap(b.area) > 0.7 && figures(&a.text) == figures(&b.text) && similarity(&a.text, &b.text) >= 0.5
    };
    let mut repeats = vec![false; lines.len()];
    for mark in group(lines, marginal, one_mark) {
        let shown = |&index: &usize| lines[index].span().length();
        let whole = mark.iter().map(|&index| lines[index].span()).reduce(Span::union).unwrap_or_default();
        let total: Time = mark.iter().map(shown).sum();
        let constant = total * 4 >= examined.length() * 3
            || (whole.length() * 10 >= examined.length() * 7 && total * 4 >= whole.length());
        let lasting = mark.iter().filter(|index| shown(index) >= Time::secs(2)).count();
        let misread = mark.iter().any(|&index| !same(&lines[index].text, &lines[mark[0]].text));
        let constant = constant || (lasting >= 3 && misread && !centred(&lines[mark[0]], frame));
        let sureness = |&index: &usize| (lines[index].confidence * 20.0) as usize * 1000 + lines[index].text.len();
        let could_be_cue = centred(&lines[mark[0]], frame) && total <= LONGEST_CUE;
        if let Some(best) = mark
            .iter()
            .copied()
            .max_by_key(|index| (sureness(index), shown(index)))
            .filter(|_| constant && !could_be_cue && !is_on_a_page(&lines[mark[0]], lines))
        {
            mark.iter().for_each(|&index| repeats[index] = index != mark[0]);
            lines[mark[0]] =
                ScreenLine { start: whole.start, end: whole.end, kind: Kind::Watermark, ..lines[best].clone() };
        }
    }
    let mut repeats = repeats.into_iter();
    lines.retain(|_| repeats.next() == Some(false));
    let marks: Vec<ScreenLine> = lines.iter().filter(|line| line.kind == Kind::Watermark).cloned().collect();
    let is_piece_of = |line: &ScreenLine, mark: &ScreenLine| {
        line.area.share_inside(mark.area) > 0.7
            && mark.span().contains(line.start)
            && bare(&mark.text).contains(&bare(&line.text))
    };
    lines.retain(|line| line.kind == Kind::Watermark || !marks.iter().any(|mark| is_piece_of(line, mark)));
}

/// The first or last row of a terminal or a document also stands in the margin, but it has others close by.
fn is_on_a_page(line: &ScreenLine, lines: &[ScreenLine]) -> bool {
    let (area, middle) = (line.area, line.span().middle());
    let is_near = |other: &&ScreenLine| {
        let rows_apart = other.area.centre().1.abs_diff(area.centre().1) / area.height.max(1);
        other.span().contains(middle) && rows_apart <= 5 && other.area.x.abs_diff(area.x) <= area.height * 4
    };
    lines.iter().filter(is_near).count() > 3
}

/// Small, and along the top or bottom edge or in a corner.
pub(super) fn in_margin(line: &ScreenLine, frame: Size) -> bool {
    let (x, y) = line.area.centre();
    let from_edge = |at: u32, side: u32| at.min(side.saturating_sub(at)) as f32 / side as f32;
    let (x, y) = (from_edge(x, frame.width), from_edge(y, frame.height));
    line.area.height * 9 <= frame.height && (y < 0.07 || (y < 0.2 && x < 0.2 && line.area.width * 3 < frame.width))
}

fn centred(line: &ScreenLine, frame: Size) -> bool {
    line.area.centre().0.abs_diff(frame.width / 2) <= frame.width / 25
}

/// Centred in the bottom third, where subtitles usually stand.
pub(super) fn looks_like_cue(line: &ScreenLine, frame: Size) -> bool {
    centred(line, frame) && line.area.centre().1 * 3 >= frame.height * 2
}

fn aligned(a: &ScreenLine, b: &ScreenLine, frame: Size) -> bool {
    let near = |x: u32, y: u32| x.abs_diff(y) <= a.area.height / 2;
    match (centred(a, frame), centred(b, frame)) {
        (true, true) => true,
        _ => {
            near(a.area.x, b.area.x)
                || near(a.area.right(), b.area.right())
                || near(a.area.centre().0, b.area.centre().0)
        }
    }
}

/// Lines that are short-lived, large enough to read, and not part of a page that goes all at once.
fn cue_candidates(lines: &[ScreenLine], frame: Size) -> Vec<usize> {
    let mut ends: Vec<(Time, u32)> = lines.iter().map(|line| (line.end, line.area.centre().1)).collect();
    ends.sort();
    let rows_ending_with = |line: &ScreenLine| {
        let from = ends.partition_point(|(end, _)| *end < line.end - Time::ms(50));
        let near = |&&(_, y): &&(Time, u32)| y.abs_diff(line.area.centre().1) <= line.area.height * 7;
        ends[from..].iter().take_while(|(end, _)| *end <= line.end + Time::ms(50)).filter(near).count()
    };
    let fits = |line: &ScreenLine| {
        line.kind == Kind::Text
            && !line.moved
            && line.span().length() <= LONGEST_CUE * 2
            && line.area.height * 45 >= frame.height.min(frame.width)
            && rows_ending_with(line) <= MOST_CUE_ROWS
    };
    (0..lines.len()).filter(|&index| fits(&lines[index])).collect()
}

/// A headline or a line of chat also gives way to the next, but stays far longer than it takes to say.
fn keeps_pace(cue: &ScreenLine) -> bool {
    let letters: i64 = bare(&cue.text).chars().map(|c| if is_cjk(c) { 3 } else { 1 }).sum();
    cue.span().length() <= Time::secs(3) + Time::ms(130) * letters
}

/// Judges all the lines that stood in one place together, since one cue alone says little.
fn holds_subtitles(cues: &[&ScreenLine], frame: Size, examined: Span, speech: &[Span], transitions: &[Span]) -> bool {
    let share =
        |test: &dyn Fn(&ScreenLine) -> bool| cues.iter().filter(|cue| test(cue)).count() as f32 / cues.len() as f32;
    let meets = |spans: &[Span], span: Span| {
        spans.get(spans.partition_point(|other| other.end < span.start)).is_some_and(|other| other.start <= span.end)
    };
    let at_transition = |at: Time| meets(transitions, Span::new(at, at).padded(TOGETHER));
    let at_edge =
        |at: Time| at_transition(at) || at.distance(examined.start).min(at.distance(examined.end)) <= TOGETHER;
    let with_slide = |cue: &ScreenLine| {
        let outlasts_one = blend_around(cue, transitions).is_none();
        outlasts_one && at_edge(cue.start) && at_edge(cue.end) && (at_transition(cue.start) || at_transition(cue.end))
    };
    if share(&|cue| cue.span().length() <= LONGEST_CUE) < 0.6 || share(&with_slide) > 0.7 {
        return false;
    }
    let centred = share(&|cue| centred(cue, frame)) >= 0.5;
    let follows = |pair: &&[&ScreenLine]| {
        pair[1].start - pair[0].end <= Time::secs(3) && wording(&pair[0].text) != wording(&pair[1].text)
    };
    let successions = cues.windows(2).filter(follows).count();
    let runs_on = successions * 2 >= cues.len() - 1;
    let spoken = share(&|cue| meets(speech, cue.span())) >= 0.7;
    share(&|cue| looks_like_cue(cue, frame)) >= 0.5
        || (runs_on && share(&keeps_pace) >= 0.5 && successions >= if centred || spoken { 2 } else { 3 })
}
