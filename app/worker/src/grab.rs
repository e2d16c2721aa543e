//! Single frames, for contact sheets and for looking again.

use evidence::shots::{Look, mean_difference};
use evidence::signal::{Rgb, Still};
use evidence::{Code, Fault, Probe, Size, Span, Time};
use image::{RgbImage, imageops};
use media::{Demuxer, Developer, Pictures, REORDERING, Wanted};
use senses::motion::Motion;
use senses::screen::{Reader, Tracker, read_still};
use wire::{Framing, Grab, Grabbed};

struct Grabber<'a> {
    demuxer: &'a mut Demuxer,
    pictures: Pictures,
    developer: Developer,
}

pub fn grab(
    demuxer: &mut Demuxer,
    frames: &Grab,
    framing: Framing,
    threads: usize,
    mut reader: Option<&mut impl Reader>,
) -> Result<Grabbed, Fault> {
    let wanted: Vec<Time> = match frames {
        Grab::Exactly(times) => times.clone(),
        Grab::OneOfEach(spans) => spans.iter().map(|span| span.middle()).collect(),
    };
    let mut grabber = Grabber::new(demuxer, wanted.clone(), threads)?;
    let mut grabbed = Grabbed::default();
    for (index, &time) in wanted.iter().enumerate() {
        let (at, size) = match frames {
            Grab::Exactly(_) => grabber.show(time)?,
            Grab::OneOfEach(spans) => grabber.show_something_in(spans[index])?,
        };
        let is_new = grabbed.stills.last().is_none_or(|last| last.at != at);
        if let Some(reader) = reader.as_deref_mut().filter(|_| is_new) {
            let Grabber { pictures, developer, .. } = &mut grabber;
            grabbed.sightings.extend(read_still(
                at,
                &developer.planes(pictures)?,
                developer.rgb(pictures, size)?,
                reader,
            )?);
        }
        grabbed.stills.push(Still { at, picture: grabber.framed(size, framing)? });
        grabbed.damaged.extend(grabber.pictures.damage(Span::new(at - Time::secs(1), time.max(at) + Time::ms(1))));
    }
    Ok(grabbed)
}

pub fn skim(demuxer: &mut Demuxer, spans: &[Span]) -> Result<Vec<Look>, Fault> {
    let mut grabber = Grabber::new(demuxer, spans.iter().map(|span| span.middle()).collect(), 1)?;
    let look = |&span: &Span| {
        let (at, _) = grabber.show_something_in(span)?;
        let (Grabber { pictures, developer, .. }, mut motion) = (&mut grabber, Motion::default());
        motion.see(at, &developer.thumbnail(pictures, Motion::THUMBNAIL)?);
        let detail = Tracker::new(at, &developer.planes(pictures)?).detail();
        // The frame may have come on screen before the span, or the picture may begin after it.
        let at = at.clamp(span.start, span.start.max(span.end - Time::ms(1)));
        Ok(Look { at, signature: motion.signature().unwrap_or_default(), detail })
    };
    spans.iter().map(look).collect()
}

impl<'a> Grabber<'a> {
    fn new(demuxer: &'a mut Demuxer, wanted: Vec<Time>, threads: usize) -> Result<Self, Fault> {
        let pictures = Pictures::new(demuxer, Wanted::At(wanted), threads)?;
        Ok(Self { demuxer, pictures, developer: Developer::default() })
    }

    /// The current frame's time and size. Before the picture begins, its first frame is taken.
    fn shown(&mut self) -> Result<(Time, Size), Fault> {
        if self.pictures.current().is_none() {
            self.pictures.advance(self.demuxer, Probe::LONGEST * 2)?;
        }
        let none =
            || Code::ProcessingFailed.because("No frame could be decoded there; the picture is damaged or has ended.");
        self.pictures.current().map(|frame| (frame.at, frame.displayed_size())).ok_or_else(none)
    }

    fn show(&mut self, at: Time) -> Result<(Time, Size), Fault> {
        self.pictures.go_to(self.demuxer, at)?;
        while self.pictures.advance(self.demuxer, at)? {}
        self.shown()
    }

    fn show_something_in(&mut self, span: Span) -> Result<(Time, Size), Fault> {
        for at in [span.middle(), span.end - span.length() / 10, span.start + span.length() / 10] {
            let near = [at, span.end].into_iter().take(if at == span.middle() { 2 } else { 1 });
            let key =
                near.filter_map(|at| self.pictures.key_frame_before(self.demuxer, at)).find(|&key| span.contains(key));
            if let Some(key) = key {
                self.pictures.seek(self.demuxer, key)?;
            }
            // At a low frame rate the index is so far off that the seek finds an earlier key frame.
            if key.is_none() || self.shown()?.0 < span.start - REORDERING {
                self.show(at)?;
            }
            if !self.is_blank()? {
                break;
            }
        }
        self.shown()
    }

    fn framed(&mut self, size: Size, Framing { cell, crop }: Framing) -> Result<Rgb, Fault> {
        let Some((crop, frame)) = crop else { return Ok(self.developer.rgb(&self.pictures, size.within(cell))?) };
        // Scaling the whole frame and then cutting gives the same as the other way round.
        let scale = cell.width.max(cell.height) as f32 / crop.width.max(crop.height) as f32;
        let Rgb { size, bytes } = self.developer.rgb(&self.pictures, frame.scaled(scale))?;
        let corner =
            |at: u32, side: u32, length: u32| ((at as f32 * scale).round() as u32).min(side.saturating_sub(length));
        let (left, top) = (corner(crop.x, size.width, cell.width), corner(crop.y, size.height, cell.height));
        let whole = RgbImage::from_raw(size.width, size.height, bytes).unwrap_or_default();
        let part = imageops::crop_imm(&whole, left, top, cell.width, cell.height).to_image();
        Ok(Rgb { size: Size::new(part.width(), part.height()), bytes: part.into_raw() })
    }

    fn is_blank(&mut self) -> Result<bool, Fault> {
        let [brightness, ..] = self.developer.thumbnail(&self.pictures, Motion::THUMBNAIL)?;
        Ok(mean_difference(&brightness.bytes, &brightness.bytes[1..]) < 0.02)
    }
}
