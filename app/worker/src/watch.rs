//! The one linear pass over the picture: every decoded frame is measured for change, and every look for text.

use std::sync::Arc;

use evidence::decoding::Acceleration;
use evidence::screen::{Pass, Seen};
use evidence::shots::Look;
use evidence::{Fault, Rect, Size, Span, Time};
use media::{Demuxer, Developer, Pictures, Wanted};
use senses::motion::Motion;
use senses::screen::{Reader, Tracker};

pub struct Watcher {
    pictures: Pictures,
    developer: Developer,
    motion: Motion,
    pass: Pass,
    reached: Time,
}

impl Watcher {
    /// Carries on with the last watcher if it stopped at `start`, which saves decoding up from a key frame.
    /// Either way the watcher is in the same state, so the result does not depend on the order of tiles.
    pub fn ready_for(
        start: Time,
        lead: Time,
        pass: Pass,
        demuxer: &mut Demuxer,
        acceleration: &Acceleration,
        last: Option<Self>,
    ) -> Result<Self, Fault> {
        if let Some(last) = last.filter(|last| last.reached == start && last.pass == pass) {
            return Ok(last);
        }
        let wanted = if pass == Pass::Subtitles { Wanted::Roughly } else { Wanted::Every(pass.interval()) };
        let mut pictures = Pictures::new(demuxer, wanted, 1)?;
        // A device that is busy or gone leaves the work to software.
        let _ = pictures.accelerate(demuxer, |coding| Some(Arc::new(acceleration.get(&coding)?.clone())));
        pictures.seek(demuxer, start - lead)?;
        let mut watcher =
            Self { pictures, developer: Developer::default(), motion: Motion::default(), pass, reached: start };
        watcher.advance(demuxer, start, &mut Seen::default())?;
        Ok(watcher)
    }

    /// Looks at both ends of the span, so that text which straddles an edge stands in two looks of one tile.
    pub fn watch(
        &mut self,
        demuxer: &mut Demuxer,
        span: Span,
        size: Size,
        reader: &mut dyn Reader,
    ) -> Result<Seen, Fault> {
        let mut seen = Seen::default();
        let mut tracking: Option<(Tracker, Size)> = None;
        let mut instant = span.start;
        loop {
            let is_new = self.advance(demuxer, instant, &mut seen)?;
            if let Some(frame) = self.pictures.current() {
                let (at, frame_size) = (if is_new { frame.at } else { instant }, frame.displayed_size());
                if let Some(outgrown) = tracking.take_if(|(_, tracked)| *tracked != frame_size) {
                    finish(outgrown, at, size, &mut seen);
                }
                let (tracker, _) = match &mut tracking {
                    Some(tracking) => {
                        let planes = is_new.then(|| self.developer.planes(&self.pictures)).transpose()?;
                        let picture = || Ok(self.developer.rgb(&self.pictures, frame_size)?);
                        tracking.0.look(at, planes.as_ref(), picture, reader)?;
                        tracking
                    }
                    None => {
                        let tracker = Tracker::new(at, &self.developer.planes(&self.pictures)?);
                        tracking.insert((
                            if self.pass == Pass::Subtitles { tracker.without_sweeps() } else { tracker },
                            frame_size,
                        ))
                    }
                };
                if let Some(signature) = self.motion.signature().filter(|_| instant < span.end) {
                    seen.looks.push(Look { at: instant, signature, detail: tracker.detail() });
                }
            }
            if instant >= span.end {
                break;
            }
            instant = span.end.min(instant + self.pass.interval());
        }
        if let Some(tracking) = tracking {
            finish(tracking, span.end, size, &mut seen);
        }
        self.reached = span.end;
        Ok(Seen { damaged: self.pictures.damage(span), ..seen })
    }

    /// Says whether another frame has come on screen.
    fn advance(&mut self, demuxer: &mut Demuxer, until: Time, seen: &mut Seen) -> Result<bool, Fault> {
        let mut advanced = false;
        while self.pictures.advance(demuxer, until)? {
            advanced = true;
            if self.pass != Pass::Subtitles {
                self.measure_change(seen)?;
            }
        }
        if advanced && self.pass == Pass::Subtitles {
            self.measure_change(seen)?;
        }
        Ok(advanced)
    }

    fn measure_change(&mut self, seen: &mut Seen) -> Result<(), Fault> {
        if let Some(frame) = self.pictures.current() {
            seen.changes
                .extend(self.motion.see(frame.at, &self.developer.thumbnail(&self.pictures, Motion::THUMBNAIL)?));
        }
        Ok(())
    }
}

/// A stream may change its size on the way, and all areas are given in one.
fn finish((tracker, tracked): (Tracker, Size), at: Time, size: Size, seen: &mut Seen) {
    let (mut sightings, readings) = tracker.finish(at);
    let (across, down) = (|x: u32| x * size.width / tracked.width, |y: u32| y * size.height / tracked.height);
    for area in sightings.iter_mut().map(|sighting| &mut sighting.area) {
        *area = Rect::from_edges(across(area.x), down(area.y), across(area.right()), down(area.bottom()));
    }
    seen.sightings.append(&mut sightings);
    seen.readings += readings;
}
