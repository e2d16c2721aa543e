//! Decodes a span of sound, with every sample at its own timestamp: late starts and gaps stay silent.

use evidence::signal::{Sound, Stereo};
use evidence::speech::SAMPLE_RATE;
use evidence::{Span, Time};
use ffmpeg_next::media::Type;
use ffmpeg_next::{Error, frame};

use crate::demuxer::{END_SLACK, Track};
use crate::ffi::{self, Resampler};
use crate::{Demuxer, Result, tracks};

/// Codecs need a few packets before their output is right.
const WARM_UP: Time = Time::ms(300);
/// Timestamps that stray less than this, in seconds, were only rounded.
const JITTER: f64 = 0.05;
/// A bad packet here and there loses no word.
const SHORTEST_DAMAGE: Time = Time::ms(100);

/// Higher rates are measured at this one.
const HIGHEST_RATE: u32 = 192_000;
const LOWEST_RATE: u32 = 4000;

/// For the models. `number` chooses a sound track, counted from 1.
pub fn sound(demuxer: &mut Demuxer, span: Span, number: Option<usize>) -> Result<Sound> {
    let (pairs, damaged) = decode(demuxer, track(demuxer, number)?, span, SAMPLE_RATE as u32)?;
    let (samples, anti_phase) = mix(&pairs);
    Ok(Sound { start: span.start, samples, anti_phase, damaged })
}

/// For measuring.
pub fn stereo(demuxer: &mut Demuxer, span: Span, number: Option<usize>) -> Result<Stereo> {
    let track = track(demuxer, number)?;
    let (rate, channels) = ffi::sound_format(&demuxer.stream(track)?);
    let rate = rate.clamp(LOWEST_RATE, HIGHEST_RATE);
    decode(demuxer, track, span, rate).map(|(pairs, damaged)| Stereo { span, rate, channels, pairs, damaged })
}

fn track(demuxer: &Demuxer, number: Option<usize>) -> Result<Track> {
    let numbered = |number| tracks::labels(demuxer, Type::Audio).into_iter().find(|(_, label)| label.number == number);
    Ok(number.map_or(demuxer.sound, |number| demuxer.track(numbered(number)?.0)).ok_or(Error::StreamNotFound)?)
}

/// The samples, and where they are damaged. The same span always gives the same, whatever was decoded before.
fn decode(demuxer: &mut Demuxer, track: Track, span: Span, rate: u32) -> Result<(Vec<[f32; 2]>, Vec<Span>)> {
    let mut decoder = demuxer.decoder(track, 1)?;
    demuxer.seek(track, span.start - WARM_UP)?;
    let length = span.length().as_ms().max(0) as usize * rate as usize / 1000;
    let mut tape = Tape { start: span.start.as_secs_f64(), rate, pairs: vec![[0.0; 2]; length], run: None };
    let (mut damaged, mut reached) = (Vec::new(), span.start - END_SLACK);
    let mut frame = frame::Audio::empty();
    loop {
        let packet = demuxer.next_packet()?;
        let times = packet.as_ref().and_then(|packet| Some(Span::new(track.start_of(packet)?, track.end_of(packet)?)));
        if times.is_some_and(|times| times.end < span.start - WARM_UP) {
            continue;
        }
        let mut failed = packet.as_ref().map_or_else(|| Ok(()), |packet| decoder.send_packet(packet)).is_err();
        if packet.is_none() {
            decoder.send_eof()?;
            damaged.extend(demuxer.lost_end(track).map(|end| Span::new(reached + END_SLACK, end)));
        }
        loop {
            match decoder.receive_frame(&mut frame) {
                Ok(()) => tape.record(&frame, frame.timestamp().map(|timestamp| track.seconds(timestamp)))?,
                Err(error) => {
                    failed |= !matches!(error, Error::Eof | Error::Other { errno: ffmpeg_next::error::EAGAIN });
                    break;
                }
            }
        }
        damaged.extend(times.filter(|_| failed));
        reached = times.map_or(reached, |times| times.end);
        if packet.is_none() || tape.is_full() || times.is_some_and(|times| times.start >= span.end + WARM_UP) {
            break;
        }
    }
    tape.end_run()?;
    let mut damaged = Span::joined(span.clip(&damaged), Time::ms(500));
    damaged.retain(|damage| damage.length() >= SHORTEST_DAMAGE);
    Ok((tape.pairs, damaged))
}

struct Tape {
    start: f64,
    rate: u32,
    pairs: Vec<[f32; 2]>,
    run: Option<Run>,
}

/// Frames that follow one another without a gap.
struct Run {
    resampler: Resampler,
    /// The time, in seconds, at which the next frame should start.
    due: f64,
    /// Where on the tape the next output goes. It is negative during the warm-up.
    position: i64,
}

impl Tape {
    fn record(&mut self, frame: &frame::Audio, at: Option<f64>) -> Result<()> {
        let at = at.or(self.run.as_ref().map(|run| run.due)).unwrap_or(self.start);
        if self.run.as_ref().is_none_or(|run| (run.due - at).abs() > JITTER || !run.resampler.accepts(frame)) {
            self.end_run()?;
            let position = ((at - self.start) * f64::from(self.rate)).round() as i64;
            self.run = Some(Run { resampler: Resampler::new(frame, self.rate as i32)?, due: at, position });
        }
        self.write(Some(frame))
    }

    fn end_run(&mut self) -> Result<()> {
        self.write(None).map(|()| self.run = None)
    }

    fn write(&mut self, frame: Option<&frame::Audio>) -> Result<()> {
        let Some(run) = &mut self.run else { return Ok(()) };
        run.due += frame.map_or(0.0, |frame| frame.samples() as f64 / f64::from(frame.rate()));
        for pair in run.resampler.convert(frame)? {
            if let Some(slot) = usize::try_from(run.position).ok().and_then(|position| self.pairs.get_mut(position)) {
                *slot = pair.map(|sample| if sample.is_finite() { sample } else { 0.0 });
            }
            run.position = run.position.saturating_add(1);
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.position >= self.pairs.len() as i64)
    }
}

/// Left plus right, or left minus right wherever the sum would cancel. Says whether that was much of the sound.
fn mix(pairs: &[[f32; 2]]) -> (Vec<f32>, bool) {
    let mut samples = Vec::with_capacity(pairs.len());
    let (mut turned_energy, mut all_energy) = (0.0, 0.0);
    for block in pairs.chunks(SAMPLE_RATE / 2) {
        let energy = |sign: f32| block.iter().map(|[left, right]| (left + sign * right).powi(2)).sum::<f32>();
        let (sum, difference) = (energy(1.0), energy(-1.0));
        let sign = if difference > sum * 4.0 { -1.0 } else { 1.0 };
        turned_energy += if sign < 0.0 { difference } else { 0.0 };
        all_energy += sum.max(difference);
        samples.extend(block.iter().map(|[left, right]| (left + sign * right) / 2.0));
    }
    (samples, turned_energy * 4.0 > all_energy)
}
