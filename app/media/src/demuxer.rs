//! Opens a file, chooses its streams, and hands out packets on one clock with seeks that never land late.

use std::collections::BTreeMap;
use std::sync::Arc;

use evidence::{Span, Time};
use ffmpeg_next::format::context::Input;
use ffmpeg_next::format::stream::Disposition;
use ffmpeg_next::media::Type;
use ffmpeg_next::{Codec, Dictionary, Error, Packet, Stream, codec, decoder};

use crate::source::{FORMATS, Source};
use crate::splices::Splices;
use crate::{MediaError, Result, ffi};

/// A demuxer that fails this often in a row has reached the end of what it can read.
const MOST_BAD_READS: usize = 1000;
/// Streams are interleaved loosely, so in a truncated file one ends a little before the other.
pub(crate) const END_SLACK: Time = Time::secs(1);

/// One stream, and how its timestamps map to playback time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Track {
    pub index: usize,
    seconds_per_tick: f64,
    origin: f64,
}

impl Track {
    pub fn seconds(self, timestamp: i64) -> f64 {
        timestamp as f64 * self.seconds_per_tick - self.origin
    }

    pub fn time(self, timestamp: i64) -> Time {
        Time::from_secs_f64(self.seconds(timestamp))
    }

    pub fn timestamp(self, at: Time) -> i64 {
        ((at.as_secs_f64() + self.origin) / self.seconds_per_tick).round() as i64
    }

    pub fn start_of(self, packet: &Packet) -> Option<Time> {
        packet.pts().or(packet.dts()).map(|timestamp| self.time(timestamp))
    }

    pub fn end_of(self, packet: &Packet) -> Option<Time> {
        packet.pts().or(packet.dts()).map(|timestamp| self.time(timestamp.saturating_add(packet.duration())))
    }
}

/// Where a [thinned](crate::thin) index is whole.
struct Window {
    span: Span,
    /// The decoding time and position of each stream's last packet since the last jump.
    given: BTreeMap<usize, (i64, isize)>,
    /// It has moved since that jump, so some packets come again.
    has_moved: bool,
}

fn window_at(at: Time) -> Span {
    Span::new(at - Time::secs(30), at + Time::secs(600))
}

pub struct Demuxer {
    pub(crate) source: Arc<Source>,
    pub(crate) input: Input,
    pub(crate) picture: Option<Track>,
    pub(crate) sound: Option<Track>,
    /// The file's own time, in seconds, at the start of playback.
    pub(crate) origin: f64,
    wanted: Vec<usize>,
    untouched: bool,
    peeked: Option<Packet>,
    /// The last byte position seen in each stream, since not every packet has one.
    positions: Vec<i64>,
    window: Option<Window>,
}

impl Demuxer {
    pub fn open(source: Arc<Source>) -> Result<Self> {
        let span = window_at(Time::ZERO);
        let (input, is_thinned) = source.open(span)?;
        let window = is_thinned.then(|| Window { span, given: BTreeMap::new(), has_moved: false });
        let (picture, sound) = (choose(&input, Type::Video), choose(&input, Type::Audio));
        let start =
            |stream: &Stream| known(stream.start_time()).map(|start| start as f64 * f64::from(stream.time_base()));
        let origin = picture.iter().chain(&sound).filter_map(start).reduce(f64::min);
        // A segmented stream shares its clock with the other stream of its video, whichever starts first.
        let origin = origin.filter(|_| source.key_frames.is_empty()).unwrap_or(0.0);
        let track =
            |stream: Stream| Track { index: stream.index(), seconds_per_tick: stream.time_base().into(), origin };
        let (picture, sound) = (picture.map(track), sound.map(track));
        let (wanted, positions) = (Vec::new(), Vec::new());
        let mut demuxer =
            Self { source, input, picture, sound, origin, wanted, untouched: true, peeked: None, positions, window };
        if matches!(demuxer.format(), "mpegts" | "mpeg") && demuxer.source.splices.get().is_none() {
            let splices = Splices::scan(&mut demuxer)?;
            demuxer.source.splices.get_or_init(|| splices);
        }
        Ok(demuxer)
    }

    pub(crate) fn format(&self) -> &'static str {
        let format = self.input.format();
        FORMATS.split(',').find(|&name| format.name().split(',').next() == Some(name)).unwrap_or_default()
    }

    pub(crate) fn splices(&self) -> Option<&Splices> {
        self.source.splices.get()
    }

    pub(crate) fn track(&self, index: usize) -> Option<Track> {
        self.input.stream(index).map(|stream| Track {
            index,
            seconds_per_tick: stream.time_base().into(),
            origin: self.origin,
        })
    }

    pub(crate) fn stream(&self, track: Track) -> Result<Stream<'_>> {
        Ok(self.input.stream(track.index).ok_or(Error::StreamNotFound)?)
    }

    /// Where a stream should end, if its index names bytes that the file does not have. One stream can be cut
    /// short like this while the other plays on.
    pub(crate) fn lost_end(&mut self, track: Track) -> Option<Time> {
        let last = ffi::indexed_key_frame(&mut self.input, track.index, i64::MAX)?;
        let length = self.source.bytes.length().ok()?;
        let duration = known(self.input.stream(track.index)?.duration())?;
        (last.position >= length as i64).then(|| track.time(duration.max(last.timestamp)))
    }

    pub(crate) fn decoder(&self, track: Track, threads: usize) -> Result<decoder::Opened> {
        self.decoder_by(track, threads, |context| Ok(decoder::find(context.id()).ok_or(Error::DecoderNotFound)?))
    }

    pub(crate) fn decoder_by(
        &self,
        track: Track,
        threads: usize,
        choose: impl Fn(&mut codec::Context) -> Result<Codec>,
    ) -> Result<decoder::Opened> {
        let stream = self.stream(track)?;
        let mut decoder = codec::Context::from_parameters(stream.parameters())?.decoder();
        decoder.set_packet_time_base(stream.time_base());
        let mut options = Dictionary::new();
        options.set("threads", &threads.to_string());
        options.set("max_pixels", &(evidence::Probe::LARGEST.area() * 2).to_string());
        let codec = choose(&mut decoder)?;
        Ok(decoder.open_as_with(codec, options)?)
    }

    pub(crate) fn select(&mut self, streams: Vec<usize>) {
        ffi::read_only(&mut self.input, &streams);
        self.wanted = streams;
        self.peeked = None;
    }

    /// The next packet of a selected stream.
    pub(crate) fn next_packet(&mut self) -> Result<Option<Packet>> {
        if let Some(packet) = self.peeked.take() {
            return Ok(Some(packet));
        }
        self.untouched = false;
        let mut bad_reads = 0;
        while bad_reads < MOST_BAD_READS {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) if self.wanted.contains(&packet.stream()) && self.comes_next(&packet)? => {
                    self.place(&mut packet);
                    return Ok(Some(packet));
                }
                Ok(()) => {}
                Err(Error::Eof) => break,
                Err(_) => bad_reads += 1,
            }
        }
        // FFmpeg reports a failing disk and a short file alike, and only one of them is the end.
        match ffi::read_failure(&self.input) {
            Some(error) => Err(MediaError::Read(error.to_string())),
            None => Ok(None),
        }
    }

    /// A packet from outside the window moves the window to it, and is then read again.
    fn comes_next(&mut self, packet: &Packet) -> Result<bool> {
        let (Some(track), Some(dts)) = (self.track(packet.stream()), packet.dts()) else { return Ok(true) };
        let may_be_thinned = matches!(self.stream(track)?.parameters().medium(), Type::Video | Type::Audio);
        let Some(window) = &mut self.window else { return Ok(true) };
        let (at, place) = (track.time(dts), (dts, packet.position()));
        if window.has_moved && (at < window.span.start || window.given.get(&track.index) >= Some(&place)) {
            return Ok(false);
        }
        // Beside other streams, an early packet is the last of a track that has ended.
        if may_be_thinned && (at >= window.span.end || (at < window.span.start && self.wanted.len() == 1)) {
            window.has_moved = true;
            self.reopen(at)?;
            // Should this fail, reading comes there from the start.
            ffi::seek_timestamp(&mut self.input, track.index, track.timestamp(at - END_SLACK * 2));
            return Ok(false);
        }
        window.given.insert(track.index, place);
        Ok(true)
    }

    fn reopen(&mut self, at: Time) -> Result<()> {
        self.input = self.source.open(window_at(at))?.0;
        self.window.iter_mut().for_each(|window| window.span = window_at(at));
        self.select(self.wanted.clone());
        Ok(())
    }

    fn forget_place(&mut self) {
        self.peeked = None;
        self.positions.clear();
        if let Some(window) = &mut self.window {
            (window.given, window.has_moved) = Default::default();
        }
    }

    fn place(&mut self, packet: &mut Packet) {
        let stream = packet.stream();
        self.positions.resize(self.positions.len().max(stream + 1), 0);
        self.positions[stream] = self.positions[stream].max(packet.position() as i64);
        packet.set_position(self.positions[stream] as isize);
        if let Some(splices) = self.splices() {
            let shift = splices.shift(stream, self.positions[stream]);
            packet.set_pts(packet.pts().map(|pts| pts + shift));
            packet.set_dts(packet.dts().map(|dts| dts + shift));
        }
    }

    pub(crate) fn rewind(&mut self) -> Result<()> {
        if !self.untouched {
            // Formats disagree on what a seek to zero means when timestamps start below or above it.
            self.reopen(Time::ZERO)?;
            self.forget_place();
            self.untouched = true;
        }
        Ok(())
    }

    /// Goes to somewhere around `at`, or says that it cannot.
    pub(crate) fn jump(&mut self, track: Track, at: Time) -> bool {
        self.forget_place();
        self.untouched = false;
        if self.window.as_ref().is_some_and(|window| !window.span.contains(at)) && self.reopen(at).is_err() {
            return false;
        }
        if let Some(position) = self.splices().map(|splices| splices.position_before(at)) {
            self.positions = vec![position; self.input.nb_streams() as usize];
            return ffi::seek_byte(&mut self.input, position);
        }
        // Matroska indexes only the picture.
        let indexed = self.picture.filter(|_| self.format() == "matroska").unwrap_or(track);
        ffi::seek_timestamp(&mut self.input, indexed.index, indexed.timestamp(at))
    }

    /// Selects one stream and goes to a key packet no later than `at`, whose time it returns, or else to the start.
    pub(crate) fn seek(&mut self, track: Track, at: Time) -> Result<Option<Time>> {
        self.select(vec![track.index]);
        let is_sound = self.stream(track)?.parameters().medium() == Type::Audio;
        // Just after a segment's start, FFmpeg would allow for reordering by going back a whole segment.
        let (earlier, later) =
            self.source.key_frames.split_at(self.source.key_frames.partition_point(|&start| start <= at));
        let inside = earlier.last().map(|&start| later.first().map_or(start, |&next| start + (next - start) / 10));
        let (aim, mut back) = (at.max(inside.unwrap_or(at)), Time::ZERO);
        while back < at {
            let (landed, mut first_position) = (self.jump(track, aim - back), None);
            while landed && let Some(packet) = self.next_packet()? {
                let Some(start) = track.start_of(&packet) else { continue };
                // There a block may begin in mid-frame, and then the frames in it are dated a frame late.
                let is_dated =
                    self.format() != "mpeg" || *first_position.get_or_insert(packet.position()) < packet.position();
                if (packet.is_key() || is_sound) && start <= at && is_dated {
                    self.peeked = Some(packet);
                    return Ok(Some(start));
                }
                if packet.dts().map_or(start, |dts| track.time(dts)) > at {
                    break;
                }
            }
            back = back * 3 + Time::secs(1);
        }
        self.rewind().map(|()| None)
    }
}

pub(crate) fn known(timestamp: i64) -> Option<i64> {
    (timestamp != ffmpeg_next::ffi::AV_NOPTS_VALUE).then_some(timestamp)
}

/// The stream that a player would choose. Cover art and chapter thumbnails are not pictures.
fn choose(input: &Input, medium: Type) -> Option<Stream<'_>> {
    let aside = Disposition::COMMENT | Disposition::VISUAL_IMPAIRED | Disposition::KARAOKE | Disposition::DUB;
    let candidates = input.streams().filter(|stream| {
        stream.parameters().medium() == medium && !stream.disposition().contains(Disposition::ATTACHED_PIC)
    });
    candidates.min_by_key(|stream| {
        let flags = stream.disposition();
        (
            decoder::find(stream.parameters().id()).is_none(),
            flags.intersects(aside),
            !flags.contains(Disposition::DEFAULT),
        )
    })
}
