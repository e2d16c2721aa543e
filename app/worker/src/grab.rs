//! Single frames, for contact sheets.

use evidence::shots::mean_difference;
use evidence::signal::Still;
use evidence::{Fault, Size, Span, Time};
use media::{Demuxer, Developer, Pictures, Wanted};
use senses::motion::Motion;
use senses::screen::{Reader, read_still};
use wire::{Grab, Grabbed};

struct Grabber<'a> {
    demuxer: &'a mut Demuxer,
    pictures: Pictures,
    developer: Developer,
}

pub fn grab(
    demuxer: &mut Demuxer,
    frames: &Grab,
    cell: Size,
    mut reader: Option<&mut impl Reader>,
) -> Result<Grabbed, Fault> {
    let (wanted, count) = match frames {
        Grab::Exactly(times) => (times.clone(), times.len()),
        Grab::OneOfEach(spans) => (spans.iter().map(|span| span.middle()).collect(), spans.len()),
    };
    let pictures = Pictures::new(demuxer, Wanted::At(wanted))?;
    let mut grabber = Grabber { demuxer, pictures, developer: Developer::default() };
    let mut grabbed = Grabbed::default();
    for index in 0..count {
        match frames {
            Grab::Exactly(times) => grabber.show(times[index])?,
            Grab::OneOfEach(spans) => grabber.show_something_in(spans[index])?,
        }
        let Grabber { pictures, developer, .. } = &mut grabber;
        let Some(frame) =
            pictures.current().filter(|frame| grabbed.stills.last().is_none_or(|last| last.at != frame.at))
        else {
            continue;
        };
        let size = frame.displayed_size();
        if let Some(reader) = reader.as_deref_mut() {
            grabbed.sightings.extend(read_still(
                frame.at,
                &developer.planes(pictures)?,
                developer.rgb(pictures, size)?,
                reader,
            )?);
        }
        grabbed.stills.push(Still { at: frame.at, picture: developer.rgb(pictures, size.within(cell))? });
    }
    Ok(grabbed)
}

impl Grabber<'_> {
    fn show(&mut self, at: Time) -> Result<(), Fault> {
        self.pictures.go_to(self.demuxer, at)?;
        while self.pictures.advance(self.demuxer, at)? {}
        Ok(())
    }

    fn show_something_in(&mut self, span: Span) -> Result<(), Fault> {
        for at in [span.middle(), span.end - span.length() / 10, span.start + span.length() / 10] {
            match self.pictures.key_frame_before(self.demuxer, at).filter(|&key| span.contains(key)) {
                Some(key) => {
                    self.pictures.seek(self.demuxer, key)?;
                    self.pictures.advance(self.demuxer, span.end)?;
                }
                None => self.show(at)?,
            }
            if self.pictures.current().is_some() && !self.is_blank()? {
                break;
            }
        }
        Ok(())
    }

    fn is_blank(&mut self) -> Result<bool, Fault> {
        let [brightness, ..] = self.developer.thumbnail(&self.pictures, Motion::THUMBNAIL)?;
        Ok(mean_difference(&brightness.bytes, &brightness.bytes[1..]) < 0.02)
    }
}
