//! Answers requests about one video.

use std::io;
use std::sync::Arc;

use evidence::acoustics::View;
use evidence::captions::Candidates;
use evidence::decoding::Acceleration;
use evidence::signal::{Reading, Rgb};
use evidence::{Code, Fault, Rect, Span};
use media::Demuxer;
use senses::screen::Reader;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sources::captions;
use wire::{Channel, Charted, DecoderMessage, DecoderRequest, SensesRequest, TextModels, Tracks};

use crate::input::Input;
use crate::watch::Watcher;

pub fn serve(mut channel: Channel, mut input: Input, acceleration: &Acceleration) -> io::Result<()> {
    let mut last_watcher = None;
    loop {
        let request: DecoderRequest = channel.receive()?;
        // Every request moves the demuxer, so a watcher can carry on only into the very next one.
        let (watcher, kind) = (last_watcher.take(), request.stream());
        match request {
            DecoderRequest::Probe => done(input.probe(), &mut channel),
            DecoderRequest::Tracks => done(input.with(kind, tracks), &mut channel),
            DecoderRequest::Captions => done(input.with(kind, captions), &mut channel),
            DecoderRequest::Sound { span, track } => {
                done(input.with(kind, |demuxer| media::sound(demuxer, span, track)), &mut channel)
            }
            DecoderRequest::Chart { span, track, view } => {
                done(input.with(kind, |demuxer| chart(demuxer, span, track, view)), &mut channel)
            }
            DecoderRequest::TryHardware => {
                let device = acceleration.values().next().cloned().ok_or(io::ErrorKind::InvalidInput)?;
                done(input.with(kind, |demuxer| media::try_hardware(demuxer, Arc::new(device))), &mut channel)
            }
            DecoderRequest::Skim(spans) => {
                done(input.with(kind, |demuxer| crate::grab::skim(demuxer, &spans)), &mut channel)
            }
            DecoderRequest::Watch { span, lead, pass, size, models } => {
                let watched = input.with(kind, |demuxer| {
                    let mut watcher = Watcher::ready_for(span.start, lead, pass, demuxer, acceleration, watcher)?;
                    let reader = &mut RemoteReader { channel: &mut channel, models };
                    watcher.watch(demuxer, span, size, reader).map(|seen| (seen, watcher))
                });
                let seen = watched.map(|(seen, watcher)| {
                    last_watcher = Some(watcher);
                    seen
                });
                done(seen, &mut channel)
            }
            DecoderRequest::Grab { frames, framing, read, threads } => {
                let mut reader = read.map(|models| RemoteReader { channel: &mut channel, models });
                let grabbed =
                    input.with(kind, |demuxer| crate::grab::grab(demuxer, &frames, framing, threads, reader.as_mut()));
                done(grabbed, &mut channel)
            }
        }?;
    }
}

fn tracks(demuxer: &mut Demuxer) -> Result<Tracks, Fault> {
    Ok(Tracks { sound: media::sound_tracks(demuxer), captions: media::caption_tracks(demuxer) })
}

fn captions(demuxer: &mut Demuxer) -> Result<Candidates, Fault> {
    let tracks = media::caption_packets(demuxer, captions::MOST_BYTES)?.into_iter();
    let read = tracks.map(|(label, packets)| match packets {
        Some(packets) => captions::read_packets(&label.to_string(), &label.codec, &packets),
        None => Candidates::refusing(&label.to_string(), "the video's captions come to over 32 MB"),
    });
    Ok(read.collect())
}

fn chart(demuxer: &mut Demuxer, span: Span, track: Option<usize>, view: View) -> Result<Charted, Fault> {
    let (acoustics, curves) = senses::sound::measure(&media::stereo(demuxer, span, track)?);
    Ok(Charted { png: render::charts::render(&acoustics, &curves, view)?.into(), acoustics })
}

fn done<T: Serialize>(result: Result<T, Fault>, channel: &mut Channel) -> io::Result<()> {
    channel.send(&DecoderMessage::Done(result))
}

/// The text models in the senses worker, reached through the engine.
pub struct RemoteReader<'a> {
    channel: &'a mut Channel,
    models: TextModels,
}

impl RemoteReader<'_> {
    fn ask<T: DeserializeOwned>(&mut self, request: SensesRequest) -> Result<T, Fault> {
        let answer = self.channel.send(&DecoderMessage::<()>::Ask(request)).and_then(|()| self.channel.receive());
        answer.unwrap_or_else(|error| {
            Err(Code::ProcessingFailed.because(format!("The text models did not answer: {error}.")))
        })
    }
}

impl Reader for RemoteReader<'_> {
    fn detect(&mut self, picture: Rgb) -> Result<Vec<Rect>, Fault> {
        self.ask(SensesRequest::Detect(picture, self.models))
    }

    fn recognise(&mut self, lines: Vec<Rgb>) -> Result<Vec<Reading>, Fault> {
        self.ask(SensesRequest::Recognise(lines, self.models))
    }
}
