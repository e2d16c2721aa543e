//! Where a decoder's bytes come from: a file, or a link's two streams, which the engine fetches as they are read.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use evidence::{Code, Fault, Probe, Stream};
use media::{Bytes, Demuxer, Source};
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use wire::{Channel, StreamKind, Supplied, SupplyRequest};

pub struct Input {
    origin: Origin,
    /// For the picture and the sound, each opened when first needed. A file needs only the first.
    demuxers: [Option<Demuxer>; 2],
}

enum Origin {
    File(Arc<Source>),
    Link(Arc<Supply>),
}

struct Supply(Mutex<Line>);

struct Line {
    channel: Channel,
    /// After one read has failed, so do all the rest.
    failure: Option<Fault>,
}

struct SuppliedBytes {
    supply: Arc<Supply>,
    kind: StreamKind,
    length: u64,
}

impl Input {
    pub fn file(source: Arc<Source>) -> Self {
        Self { origin: Origin::File(source), demuxers: [None, None] }
    }

    pub fn link(channel: Channel) -> Self {
        let supply = Supply(Mutex::new(Line { channel, failure: None }));
        Self { origin: Origin::Link(Arc::new(supply)), demuxers: [None, None] }
    }

    /// FFmpeg takes some failed reads for the end of the file, so their cause overrules whatever it has made of them.
    pub fn with<T, E: Into<Fault>>(
        &mut self,
        kind: StreamKind,
        work: impl FnOnce(&mut Demuxer) -> Result<T, E>,
    ) -> Result<T, Fault> {
        let result = self.demuxer(kind).and_then(|demuxer| work(demuxer).map_err(Into::into));
        let Origin::Link(supply) = &self.origin else { return result };
        let Some(failure) = supply.line().failure.take() else { return result };
        self.demuxers = [None, None];
        Err(failure)
    }

    pub fn probe(&mut self) -> Result<Probe, Fault> {
        let is_link = matches!(self.origin, Origin::Link(_));
        let mut probe = |kind| match self.with(kind, media::probe) {
            Err(absent) if absent.code == Code::NoTrack => Ok(None),
            probe => probe.map(Some),
        };
        match (probe(StreamKind::Picture)?, if is_link { probe(StreamKind::Sound)? } else { None }) {
            (Some(picture), Some(Probe { sound: sound @ Stream::Present(_), duration, .. })) => {
                Ok(Probe { sound, duration: duration.max(picture.duration), ..picture })
            }
            (picture, sound) => picture.or(sound).ok_or_else(absent),
        }
    }

    fn demuxer(&mut self, kind: StreamKind) -> Result<&mut Demuxer, Fault> {
        let slot = &mut self.demuxers[if let Origin::File(_) = self.origin { 0 } else { kind as usize }];
        let open = || match &self.origin {
            Origin::File(source) => Ok(Demuxer::open(source.clone())?),
            Origin::Link(supply) => {
                let Supplied { length, key_frames } =
                    supply.ask::<Option<_>>(&SupplyRequest::Open(kind))?.ok_or_else(absent)?;
                Demuxer::open(Source::new(SuppliedBytes { supply: supply.clone(), kind, length }, key_frames))
                    .map_err(Fault::from)
            }
        };
        let demuxer = slot.take().map_or_else(open, Ok)?;
        Ok(slot.insert(demuxer))
    }
}

impl Supply {
    fn line(&self) -> MutexGuard<'_, Line> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ask<T: DeserializeOwned>(&self, request: &SupplyRequest) -> Result<T, Fault> {
        let Line { channel, failure } = &mut *self.line();
        let gone = |error| Err(Code::ProcessingFailed.because(format!("The engine sent no bytes: {error}.")));
        let answer = match failure.clone() {
            Some(failure) => Err(failure),
            None => channel.send(request).and_then(|()| channel.receive()).unwrap_or_else(gone),
        };
        answer.inspect_err(|fault| *failure = Some(fault.clone()))
    }
}

impl Bytes for SuppliedBytes {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let request = SupplyRequest::Read { kind: self.kind, position, most: buffer.len() };
        io::Read::read(&mut self.supply.ask::<ByteBuf>(&request).map_err(io::Error::other)?.as_slice(), buffer)
    }

    fn length(&self) -> io::Result<u64> {
        Ok(self.length)
    }
}

fn absent() -> Fault {
    Code::NoTrack.because("The site has no such stream of the video.")
}
