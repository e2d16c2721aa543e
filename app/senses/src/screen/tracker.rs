//! Follows the lines on screen from look to look, and calls the models only for what has changed.

use evidence::matching::same;
use evidence::screen::{Sighting, UNREAD};
use evidence::signal::{Planes, Reading, Rgb};
use evidence::{Fault, Rect, Span, Time};

use super::anchors::Anchors;
use super::edges::{Edges, SIDE};
use super::finder::Finder;
use super::recall::Recall;
use super::suspects::Suspects;
use super::{DOUBTFUL, Reader};

/// Whatever the cheap test says, all that has stirred is read again after this many looks.
const LOOKS_BETWEEN_REREADS: u32 = 150;
/// Moving text is read this often, and looked for less and less often while none is found.
const SOONEST_SWEEP: u32 = 5;
const LATEST_SWEEP: u32 = 20;
/// After so many looks at one frame, another can show nothing new.
const LOOKS_TO_SETTLE: u32 = 8;
/// Under this, a reading is not text at all.
const LEAST_CONFIDENCE: f32 = 0.6;

struct Line {
    sighting: Sighting,
    anchors: Anchors,
    read_at: Time,
}

pub struct Tracker {
    now: Edges,
    before: Edges,
    looked_at: Time,
    suspects: Suspects,
    lines: Vec<Line>,
    /// Where lines ended at the last look. What replaced them can be steady only one look later.
    vacated: Vec<Rect>,
    looks: u32,
    /// How many looks running have been at the same frame.
    repeats: u32,
    reread_at: Option<Time>,
    next_sweep: u32,
    sweep_pause: u32,
    ended: Vec<Sighting>,
    recall: Recall,
}

impl Tracker {
    /// Text is looked for from the second look on, and dated back to the first.
    pub fn new(at: Time, planes: &Planes) -> Self {
        let mut now = Edges::flat(planes[0].size);
        now.measure(planes);
        Self {
            suspects: Suspects::new(&now, at),
            before: now.clone(),
            now,
            looked_at: at,
            lines: Vec::new(),
            vacated: Vec::new(),
            looks: 0,
            repeats: 0,
            reread_at: None,
            next_sweep: SOONEST_SWEEP,
            sweep_pause: SOONEST_SWEEP,
            ended: Vec::new(),
            recall: Recall::default(),
        }
    }

    /// Text that moves is then not looked for.
    pub fn without_sweeps(self) -> Self {
        Self { next_sweep: u32::MAX, ..self }
    }

    /// The share of the last picture that is sharp edges.
    pub fn detail(&self) -> f32 {
        self.suspects.detail()
    }

    /// `planes` are the size of the first look's, or none if the frame is still the same one. `picture` gives
    /// that frame in colour, and is called only if something is to be read.
    pub fn look(
        &mut self,
        at: Time,
        planes: Option<&Planes>,
        picture: impl FnOnce() -> Result<Rgb, Fault>,
        reader: &mut dyn Reader,
    ) -> Result<(), Fault> {
        self.repeats = if planes.is_some() { 0 } else { self.repeats + 1 };
        if self.repeats > LOOKS_TO_SETTLE {
            self.looked_at = at;
            return Ok(());
        }
        std::mem::swap(&mut self.now, &mut self.before);
        match planes {
            Some(planes) => self.now.measure(planes),
            None => self.now.clone_from(&self.before),
        }
        std::mem::take(&mut self.vacated).into_iter().for_each(|area| self.suspects.forget(area));
        for line in self.lines.iter().filter(|line| line.read_at == self.looked_at) {
            self.suspects.mark_known(line.sighting.area, &self.before);
        }
        for line in self.lines.extract_if(.., |line| !line.anchors.hold(&self.now)).collect::<Vec<_>>() {
            self.vacated.push(line.sighting.area);
            self.end(line, at);
        }
        for line in self.lines.iter_mut().filter(|line| !line.anchors.steady) {
            (line.anchors, line.sighting.moving) = (Anchors::new(line.sighting.area, &self.now, &self.before), false);
        }
        self.suspects.compare(
            at,
            &self.now,
            &self.before,
            self.lines.iter().map(|line| (line.sighting.area, line.anchors.bar)),
        );

        let mut regions = self.suspects.fresh();
        // Most of what stirs in and around a known line is the picture behind it.
        let explained = |region: &mut Rect| self.lines.iter().any(|line| self.is_behind(line, *region));
        let explained: Vec<Rect> = regions.extract_if(.., explained).collect();
        self.suspects.mark_read(&explained, &explained, &self.now, &self.before);
        if self.looks.is_multiple_of(LOOKS_BETWEEN_REREADS) {
            regions.extend(
                self.reread_at
                    .replace(at)
                    .map_or(vec![self.now.frame.rect()], |since| self.suspects.stirred_since(since)),
            );
        }
        let moving = if self.looks >= self.next_sweep { self.suspects.moving(&self.now) } else { Vec::new() };
        regions.extend(&moving);
        if !regions.is_empty() {
            self.read(at, regions, &picture()?, reader)?;
        }
        if !moving.is_empty() {
            let found = self.lines.iter().any(|line| line.sighting.moving);
            self.sweep_pause = if found { SOONEST_SWEEP } else { (self.sweep_pause * 2).min(LATEST_SWEEP) };
            self.next_sweep = self.looks + self.sweep_pause;
        }
        (self.looked_at, self.looks) = (at, self.looks + 1);
        Ok(())
    }

    /// All that was seen, and how many lines went through the recogniser.
    pub fn finish(mut self, at: Time) -> (Vec<Sighting>, u32) {
        std::mem::take(&mut self.lines).into_iter().for_each(|line| self.end(line, at));
        (self.ended, self.recall.readings)
    }

    fn end(&mut self, mut line: Line, at: Time) {
        self.suspects.vacate(line.sighting.area, at);
        (line.sighting.span.end, line.sighting.area) = (at, line.anchors.ink);
        self.ended.extend((line.sighting.span.start < at).then_some(line.sighting));
    }

    fn read(&mut self, at: Time, mut regions: Vec<Rect>, picture: &Rgb, reader: &mut dyn Reader) -> Result<(), Fault> {
        // What is typed after a line belongs to it, so the detector must see both.
        for region in &mut regions {
            let beside =
                |line: &&Line| line.sighting.area.grown(line.sighting.area.height, 0, picture.size).touches(*region);
            *region = self.lines.iter().filter(beside).fold(*region, |region, line| region.union(line.sighting.area));
        }
        let mut finder = Finder { picture, edges: &self.now, reader };
        let changed = self.changed(&mut finder, regions.clone(), 1.0)?;
        let mut found = self.recall.read(changed, &mut finder)?;
        let is_doubtful =
            |(area, reading): &(Rect, Reading)| reading.confidence < DOUBTFUL && finder.looks_printed(*area);
        let doubtful: Vec<Rect> = found.iter().filter(|line| is_doubtful(line)).map(|(area, _)| *area).collect();
        if !doubtful.is_empty() {
            let closer = self.changed(&mut finder, doubtful, 2.0)?;
            found.extend(self.recall.read(closer, &mut finder)?);
        }
        // Of two readings of one place, the surer stands.
        found.sort_by(|a, b| b.1.confidence.total_cmp(&a.1.confidence));
        let is_beaten = |index: usize| found[..index].iter().any(|(surer, _)| is_one_place(*surer, found[index].0));
        let found: Vec<_> =
            (0..found.len()).filter(|&index| !is_beaten(index)).map(|index| found[index].clone()).collect();
        for (area, reading) in found.into_iter().filter(|(_, reading)| is_text(reading)) {
            self.admit(at, area, reading);
        }
        let lines = self
            .lines
            .iter()
            .map(|line| line.sighting.area)
            .filter(|line| regions.iter().any(|region| region.touches(*line)));
        self.suspects.mark_read(&regions, &lines.collect::<Vec<_>>(), &self.now, &self.before);
        Ok(())
    }

    fn changed(&self, finder: &mut Finder, regions: Vec<Rect>, closeness: f32) -> Result<Vec<Rect>, Fault> {
        let mut areas = finder.lines(regions, closeness)?;
        areas.retain(|&area| !self.lines.iter().any(|line| self.is_unchanged(line, area)));
        Ok(areas)
    }

    /// Whether a detected area is just this line, or a part of it, with nothing added.
    fn is_unchanged(&self, line: &Line, area: Rect) -> bool {
        let known = line.sighting.area;
        let slack = known.height.min(known.width) / 2;
        area.share_inside(known.grown(slack, slack, self.now.frame)) > 0.99
            && area.share_inside(known) > 0.5
            && !self.adds_to(line, known.union(area))
    }

    /// Whether a suspect region lies in the cells of this line, and holds nothing like new print.
    fn is_behind(&self, line: &Line, region: Rect) -> bool {
        let cells = line.sighting.area.grown(SIDE as u32, SIDE as u32, self.now.frame);
        region.share_inside(cells) > 0.99
            && !self.suspects.is_resting(region)
            && !self.adds_to(line, line.sighting.area.union(region))
    }

    fn adds_to(&self, line: &Line, area: Rect) -> bool {
        let row = Rect { y: line.sighting.area.y, height: line.sighting.area.height, ..area };
        line.anchors.added_to(row, self.suspects.is_resting(row), &self.now, &self.before, &self.suspects.when_read)
    }

    fn admit(&mut self, at: Time, area: Rect, Reading { text, confidence }: Reading) {
        let anchors = Anchors::new(area, &self.now, &self.before);
        // With no letters to vouch for it, only standing still tells print from a pattern in the picture.
        if !anchors.steady && text.chars().eq([UNREAD]) {
            return;
        }
        let mut replaced: Vec<Line> =
            self.lines.extract_if(.., |line| is_one_place(line.sighting.area, area)).collect();
        if let [old] = replaced.as_mut_slice() {
            // Its strokes all stand and its box is the same, so a difference is in the reading and not on the screen.
            let misread = old.sighting.area.likeness(area) > 0.8
                && evidence::matching::nearly_same(&old.sighting.text, &text, confidence.min(old.sighting.confidence));
            let grew = text.chars().count() > old.sighting.text.chars().count();
            if same(&old.sighting.text, &text) || misread {
                if confidence > old.sighting.confidence || (grew && confidence > old.sighting.confidence - 0.03) {
                    (old.sighting.text, old.sighting.confidence) = (text, confidence);
                }
                (old.sighting.area, old.anchors, old.read_at) = (area, anchors, at);
                return self.lines.append(&mut replaced);
            }
        }
        let first_look = if anchors.steady { self.looked_at } else { at };
        replaced.into_iter().for_each(|line| {
            let ends = first_look.max(line.sighting.span.start);
            self.end(line, ends);
        });
        let start = self.suspects.arrival(area, first_look);
        let sighting = Sighting { span: Span::new(start, start), text, area, confidence, moving: !anchors.steady };
        self.lines.push(Line { sighting, anchors, read_at: at });
    }
}

fn is_one_place(a: Rect, b: Rect) -> bool {
    a.overlap(b) > 0.5
}

fn is_text(reading: &Reading) -> bool {
    reading.confidence >= LEAST_CONFIDENCE && !reading.text.is_empty()
}

/// All the text of one frame.
pub fn read_still(at: Time, planes: &Planes, picture: Rgb, reader: &mut dyn Reader) -> Result<Vec<Sighting>, Fault> {
    let mut tracker = Tracker::new(at, planes);
    tracker.look(at, None, || Ok(picture), reader)?;
    Ok(tracker.lines.into_iter().map(|line| line.sighting).collect())
}
