//! Decodes frames in order, leaving out those that nobody will look at and no other frame needs.

use std::collections::VecDeque;
use std::sync::Arc;

use evidence::decoding::Coding;
use evidence::{Size, Span, Time};
use ffmpeg_next::codec::packet::side_data;
use ffmpeg_next::{Discard, Error, Packet, decoder, frame};
use image::metadata::Orientation;

use crate::demuxer::{END_SLACK, Track};
use crate::hardware::{Accelerated, coding_of};
use crate::{Demuxer, Hardware, Result, ffi};

/// More than any codec reorders by, so that the frame shown after a packet's is among its neighbours.
const NEIGHBOURS: usize = 24;
/// An index may hold the time at which a frame is decoded, which is up to this much before it is shown.
pub const REORDERING: Time = Time::ms(200);
/// Decoding this far ahead is quicker than seeking; up to the longer reach too, if there is no key frame on the way.
const SHORT_REACH: Time = Time::secs(1);
const LONG_REACH: Time = Time::secs(15);

/// The moments whose frames must be decoded.
#[derive(Clone, Debug, PartialEq)]
pub enum Wanted {
    /// Every multiple of this interval.
    Every(Time),
    /// In order.
    At(Vec<Time>),
    /// Any frames, as long as they come often, and roughly: they are not deblocked.
    Roughly,
}

impl Wanted {
    fn falls_in(&self, span: Span) -> bool {
        match self {
            Self::Every(interval) => {
                Time::ms((Time::ZERO - span.start).as_ms().rem_euclid(interval.as_ms())) < span.length()
            }
            Self::Roughly => span.length() > Time::ms(50),
            Self::At(times) => times.get(times.partition_point(|&at| at < span.start)).is_some_and(|&at| at < span.end),
        }
    }
}

pub struct Frame {
    pub at: Time,
    pub(crate) decoded: frame::Video,
    /// With square pixels, but not yet turned upright.
    pub(crate) square_size: Size,
    pub(crate) orientation: Orientation,
}

impl Frame {
    pub(crate) fn on_its_side(&self) -> bool {
        use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
        matches!(self.orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
    }

    pub fn displayed_size(&self) -> Size {
        if self.on_its_side() { self.square_size.turned() } else { self.square_size }
    }
}

/// A position in the picture stream. Nothing else may use the demuxer between its calls.
pub struct Pictures {
    track: Track,
    decoder: decoder::Opened,
    accelerated: Option<Accelerated>,
    /// Where the last seek went to, and the last frame that a device gave before software took over.
    sought: Time,
    taken_over_after: Option<Time>,
    wanted: Wanted,
    orientation: Orientation,
    /// Packets read and not yet decoded, and the times of the last few that were.
    ahead: VecDeque<Packet>,
    behind: VecDeque<Time>,
    /// The key frame at which decoding began. Frames before it lack what they refer to.
    entered_at: Option<Time>,
    positioned: bool,
    interlaced: bool,
    drained: bool,
    previous: Option<Frame>,
    current: Option<Frame>,
    next: Option<Frame>,
    damage: Vec<Span>,
}

impl Pictures {
    pub fn new(demuxer: &Demuxer, wanted: Wanted, threads: usize) -> Result<Self> {
        let track = demuxer.picture.ok_or(Error::StreamNotFound)?;
        let stream = demuxer.stream(track)?;
        let matrix = stream.side_data().find(|data| data.kind() == side_data::Type::DisplayMatrix);
        Ok(Self {
            track,
            decoder: software(demuxer, track, &wanted, threads)?,
            accelerated: None,
            sought: Time::ZERO,
            taken_over_after: None,
            wanted,
            orientation: matrix.map_or(Orientation::NoTransforms, |matrix| orientation(matrix.data())),
            ahead: VecDeque::new(),
            behind: VecDeque::new(),
            entered_at: None,
            positioned: false,
            interlaced: false,
            drained: false,
            previous: None,
            current: None,
            next: None,
            damage: Vec::new(),
        })
    }

    /// Before the first seek. If the device fails later, software carries on from the same frame.
    pub fn accelerate(
        &mut self,
        demuxer: &Demuxer,
        device_for: impl Fn(Coding) -> Option<Arc<dyn Hardware>>,
    ) -> Result<()> {
        if let Some(coding) = coding_of(&demuxer.stream(self.track)?)
            && let Some(hardware) = device_for(coding)
        {
            self.decoder = demuxer.decoder_by(self.track, 1, |context| hardware.prepare(coding, context))?;
            self.accelerated = Some(Accelerated::new(hardware, coding));
        }
        Ok(())
    }

    pub fn is_accelerated(&self) -> bool {
        self.accelerated.is_some()
    }

    /// The last frame that was advanced to.
    pub fn current(&self) -> Option<&Frame> {
        self.current.as_ref()
    }

    /// The frame before the current one, kept only where deinterlacing needs it.
    pub(crate) fn previous(&self) -> Option<&Frame> {
        self.previous.as_ref()
    }

    /// Where decoding went wrong within `span`.
    pub fn damage(&mut self, span: Span) -> Vec<Span> {
        self.damage.retain(|damage| damage.end > span.start);
        Span::joined(span.clip(&self.damage), Time::secs(1))
    }

    /// A time just after the last key frame before `at` that the file's index knows, from which a seek finds it.
    pub fn key_frame_before(&self, demuxer: &mut Demuxer, at: Time) -> Option<Time> {
        let segments = &demuxer.source.key_frames;
        // With segments, FFmpeg's index has only those that happen to have been read.
        let segment = segments[..segments.partition_point(|&start| start <= at)].last().copied();
        let mut indexed =
            || ffi::indexed_key_frame(&mut demuxer.input, self.track.index, self.track.timestamp(at - REORDERING));
        segment.or_else(|| Some(self.track.time(indexed()?.timestamp))).map(|key| key + REORDERING)
    }

    /// Makes sure that advancing will come to the frame on screen at `at`, and soon.
    pub fn go_to(&mut self, demuxer: &mut Demuxer, at: Time) -> Result<()> {
        let here = self.current.as_ref().map_or(Time::ZERO, |frame| frame.at);
        let reach = if self.key_frame_before(demuxer, at).is_some_and(|key| key <= here + REORDERING) {
            LONG_REACH
        } else {
            SHORT_REACH
        };
        if self.positioned && here <= at && at - here <= reach { Ok(()) } else { self.seek(demuxer, at) }
    }

    /// Goes to the last key frame up to `at`, or to the start.
    pub fn seek(&mut self, demuxer: &mut Demuxer, at: Time) -> Result<()> {
        // V4L2's decoders cannot be flushed, and only a pass from one place on is given to a device.
        if self.positioned && self.accelerated.take().is_some() {
            self.decoder = software(demuxer, self.track, &self.wanted, 1)?;
        }
        self.decoder.flush();
        (self.previous, self.current, self.next, self.taken_over_after) = (None, None, None, None);
        (self.positioned, self.sought) = (true, at);
        self.read_from(demuxer, at)
    }

    fn read_from(&mut self, demuxer: &mut Demuxer, at: Time) -> Result<()> {
        self.ahead.clear();
        self.behind.clear();
        (self.entered_at, self.drained) = (demuxer.seek(self.track, at)?, false);
        Ok(())
    }

    fn fall_back(&mut self, demuxer: &mut Demuxer) -> Result<()> {
        self.decoder = software(demuxer, self.track, &self.wanted, 1)?;
        self.taken_over_after = self.current.as_ref().map(|frame| frame.at);
        self.read_from(demuxer, self.taken_over_after.unwrap_or(self.sought))
    }

    /// Steps to the next frame, if that is on screen by `until`.
    pub fn advance(&mut self, demuxer: &mut Demuxer, until: Time) -> Result<bool> {
        if self.next.is_none() {
            self.next = self.decode(demuxer)?;
        }
        let Some(next) = self.next.take_if(|frame| frame.at <= until) else { return Ok(false) };
        self.previous = self.current.replace(next).filter(|_| self.interlaced);
        Ok(true)
    }

    fn decode(&mut self, demuxer: &mut Demuxer) -> Result<Option<Frame>> {
        loop {
            if self.accelerated.take_if(|accelerated| accelerated.has_failed).is_some() {
                self.fall_back(demuxer)?;
            }
            match self.receive() {
                Ok(decoded) => match self.accept(demuxer, decoded) {
                    Some(frame) => return Ok(Some(frame)),
                    None => continue,
                },
                Err(Error::Other { errno: ffmpeg_next::error::EAGAIN }) => {}
                Err(Error::Eof) if self.drained => {}
                Err(_) => self.note_damage(self.behind.back().copied()),
            }
            if self.accelerated.as_ref().is_some_and(|accelerated| accelerated.has_failed) {
                continue;
            }
            if self.drained {
                return Ok(None);
            }
            self.feed(demuxer)?;
        }
    }

    fn receive(&mut self) -> std::result::Result<frame::Video, Error> {
        let mut decoded = frame::Video::empty();
        self.decoder.receive_frame(&mut decoded)?;
        match &mut self.accelerated {
            Some(_) if decoded.is_corrupt() || decoded.has_decode_errors() => Err(Error::InvalidData),
            Some(accelerated) => accelerated.fetch(decoded).or(Err(Error::External)),
            None => Ok(decoded),
        }
    }

    fn feed(&mut self, demuxer: &mut Demuxer) -> Result<()> {
        while self.ahead.len() < NEIGHBOURS
            && let Some(packet) = demuxer.next_packet()?
        {
            self.ahead.push_back(packet);
        }
        let Some(packet) = self.ahead.pop_front() else {
            self.drained = true;
            if let (Some(&last), Some(end)) = (self.behind.iter().max(), demuxer.lost_end(self.track)) {
                self.damage.push(Span::new(last + END_SLACK, end));
            }
            // A decoder on several threads tells of a bad packet only later.
            if self.decoder.send_eof().is_err_and(|error| error != Error::Eof) {
                self.note_damage(self.behind.back().copied());
            }
            return Ok(());
        };
        let start = packet.pts().map(|pts| self.track.time(pts));
        let skippable = !self.interlaced
            && start.and_then(|start| self.shown_for(start)).is_some_and(|span| !self.wanted.falls_in(span));
        self.decoder.skip_frame(if skippable { Discard::NonReference } else { Discard::Default });
        if self.decoder.send_packet(&packet).is_err() {
            self.note_damage(self.track.start_of(&packet));
        }
        self.behind.extend(self.track.start_of(&packet));
        self.behind.drain(..self.behind.len().saturating_sub(NEIGHBOURS));
        Ok(())
    }

    /// Packets' own durations are in decoding order, and so are wrong for reordered frames at a varying rate.
    fn shown_for(&self, start: Time) -> Option<Span> {
        let ahead = self.ahead.iter().filter_map(|packet| self.track.start_of(packet));
        let end = ahead.chain(self.behind.iter().copied()).filter(|&other| other > start).min()?;
        Some(Span::new(start, end))
    }

    fn accept(&mut self, demuxer: &mut Demuxer, mut decoded: frame::Video) -> Option<Frame> {
        const USUAL_FRAME: Time = Time::ms(40);
        let last = self.current.as_ref().map(|frame| frame.at);
        let at =
            decoded.timestamp().map(|timestamp| self.track.time(timestamp)).or(last.map(|last| last + USUAL_FRAME));
        let at = at.or(self.entered_at).unwrap_or_default().max(Time::ZERO);
        if self.entered_at.is_some_and(|entry| at < entry)
            || last.is_some_and(|last| at < last)
            || self.taken_over_after >= Some(at)
        {
            return None;
        }
        if decoded.is_corrupt() || decoded.has_decode_errors() {
            self.note_damage(Some(at));
        }
        self.interlaced = decoded.is_interlaced();
        let aspect = ffi::pixel_aspect(&mut demuxer.input, self.track.index, &mut decoded).map(f64::from);
        let aspect = aspect.filter(|aspect| (0.1..=10.0).contains(aspect)).unwrap_or(1.0);
        let square_size = Size::new(((f64::from(decoded.width()) * aspect).round() as u32).max(1), decoded.height());
        Some(Frame { at, decoded, square_size, orientation: self.orientation })
    }

    /// Whether a device or the video is at fault, only software can tell.
    fn note_damage(&mut self, at: Option<Time>) {
        if let Some(accelerated) = &mut self.accelerated {
            accelerated.has_failed = true;
            return;
        }
        let at = at.filter(|&at| self.entered_at.is_none_or(|entry| at >= entry));
        self.damage.extend(at.map(|at| Span::new(at, at + Time::ms(200))));
    }
}

fn software(demuxer: &Demuxer, track: Track, wanted: &Wanted, threads: usize) -> Result<decoder::Opened> {
    let mut decoder = demuxer.decoder(track, threads)?;
    if *wanted == Wanted::Roughly {
        decoder.skip_loop_filter(Discard::All);
    }
    Ok(decoder)
}

/// From a display matrix, which maps (x, y) to (ax + cy, bx + dy).
fn orientation(matrix: &[u8]) -> Orientation {
    let (cells, _) = matrix.as_chunks::<4>();
    let [a, b, c, d] = [0, 1, 3, 4].map(|index| cells.get(index).map_or(0, |&cell| i32::from_ne_bytes(cell)));
    match (b.unsigned_abs() > a.unsigned_abs(), a < 0, b < 0, c < 0, d < 0) {
        (true, _, false, true, _) => Orientation::Rotate90,
        (true, _, true, false, _) => Orientation::Rotate270,
        (true, _, false, false, _) => Orientation::Rotate90FlipH,
        (true, _, true, true, _) => Orientation::Rotate270FlipH,
        (false, true, _, _, true) => Orientation::Rotate180,
        (false, true, _, _, false) => Orientation::FlipHorizontal,
        (false, false, _, _, true) => Orientation::FlipVertical,
        (false, false, _, _, false) => Orientation::NoTransforms,
    }
}
