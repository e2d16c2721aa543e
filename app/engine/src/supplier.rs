//! Hands a link's bytes to a decoder, which has no network, and fetches ahead of what it is about to read.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use evidence::{Span, Time};
use serde_bytes::ByteBuf;
use sources::fetch::{Ahead, Reader, Stream};
use sources::offer::Wanted;
use sources::{Ask, Remote, Sites};
use wire::{Channel, DecoderRequest, Grab, StreamKind, Supplied, SupplyRequest};

use crate::Result;

const LONGEST_READ: usize = 1 << 20;
/// A decoder reads about this far beyond the last frame or sample that it needs.
const OVERSHOOT: Time = Time::secs(1);
const SOUND_WARM_UP: Time = Time::ms(300);

#[derive(Clone)]
pub struct Supplier {
    sites: Arc<Sites>,
    ask: Ask,
    /// By [`StreamKind`].
    streams: [Option<Wanted>; 2],
    pin: Option<PathBuf>,
}

impl Supplier {
    pub fn new(sites: &Arc<Sites>, remote: &Remote) -> Self {
        Self { sites: sites.clone(), ask: remote.ask.clone(), streams: [remote.picture(), remote.sound], pin: None }
    }

    /// A stream that is in this folder is not fetched.
    pub fn preferring(self, pin: PathBuf) -> Self {
        Self { pin: Some(pin), ..self }
    }

    pub fn streams(&self) -> Result<Vec<(Wanted, Arc<Stream>)>> {
        let mut streams = Vec::from_iter(self.streams.into_iter().flatten());
        streams.dedup();
        streams.into_iter().map(|wanted| Ok((wanted, self.open(wanted)?))).collect()
    }

    fn stream(&self, kind: StreamKind) -> Result<Option<Arc<Stream>>> {
        self.streams[kind as usize].map(|wanted| self.open(wanted)).transpose()
    }

    fn open(&self, wanted: Wanted) -> Result<Arc<Stream>> {
        match self.pin.as_ref().map(|pin| pin.join(pinned_name(wanted))).filter(|file| file.exists()) {
            Some(file) => Stream::whole(&file, self.ask.link.site).map(Arc::new),
            None => self.sites.stream(&self.ask, wanted),
        }
    }

    /// Until the decoder hangs up.
    pub fn serve(&self, mut channel: Channel) -> io::Result<()> {
        let mut readers: [Option<Reader>; 2] = [None, None];
        loop {
            match channel.receive()? {
                SupplyRequest::Open(kind) => {
                    let supplied = |stream: Arc<Stream>| {
                        let key_frames = stream.index().into_iter().flat_map(|index| index.starts()).collect();
                        let length = stream.length();
                        readers[kind as usize] = Some(Reader::new(stream));
                        Supplied { length, key_frames }
                    };
                    channel.send(&self.stream(kind).map(|stream| stream.map(supplied)))
                }
                SupplyRequest::Read { kind, position, most } => {
                    let reader = readers[kind as usize].as_mut().ok_or(io::ErrorKind::InvalidData)?;
                    channel.send(&reader.read(position, most.min(LONGEST_READ)).map(ByteBuf::from))
                }
            }?;
        }
    }

    /// For work that will come to these spans later.
    pub fn read_ahead(&self, kind: StreamKind, spans: &[Span]) -> Result<Option<Ahead>> {
        Ok(self.stream(kind)?.map(|stream| stream.read_ahead(spans, false)))
    }

    /// Fetches in a few long ranges what the decoder would ask for in many short ones.
    pub fn prepare_for(&self, request: &DecoderRequest) -> Result<Option<Ahead>> {
        let Some(stream) = self.stream(request.stream())? else { return Ok(None) };
        let from = |start: Time, end: Time| Span::new(start, end + OVERSHOOT);
        let one_of = |span: &Span| {
            let starts = stream.index().into_iter().flat_map(|index| index.starts());
            let key = starts
                .filter(|&start| span.contains(start))
                .min_by_key(|&start| (start > span.middle(), start.distance(span.middle())));
            key.map_or(from(span.middle(), span.middle()), |key| from(key, key))
        };
        let spans = match request {
            DecoderRequest::Sound { span, .. } | DecoderRequest::Chart { span, .. } => {
                vec![from(span.start - SOUND_WARM_UP, span.end)]
            }
            DecoderRequest::Watch { span, lead, .. } => vec![from(span.start - *lead, span.end)],
            DecoderRequest::Grab { frames: Grab::Exactly(times), .. } => times.iter().map(|&at| from(at, at)).collect(),
            DecoderRequest::Grab { frames: Grab::OneOfEach(spans), .. } | DecoderRequest::Skim(spans) => {
                spans.iter().map(one_of).collect()
            }
            DecoderRequest::TryHardware | DecoderRequest::Probe | DecoderRequest::Tracks | DecoderRequest::Captions => {
                Vec::new()
            }
        };
        Ok(Some(stream.read_ahead(&spans, true)))
    }
}

pub fn pinned_name(wanted: Wanted) -> String {
    match wanted {
        Wanted::Picture(side) => format!("picture-{side}.mp4"),
        Wanted::Sound => "sound.m4a".to_owned(),
    }
}
