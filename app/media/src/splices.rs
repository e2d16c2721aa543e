//! One clock for MPEG streams, which have no index and whose timestamps may jump where recordings were joined.

use std::collections::HashMap;

use evidence::Time;
use ffmpeg_next::media::Type;

use crate::{Demuxer, Result};

/// As in FFmpeg's own tool, a larger step is a new clock and not a pause.
const LONGEST_PAUSE: Time = Time::secs(10);
const LONGEST_STEP_BACK: Time = Time::ms(700);
const LANDMARK_SPACING: Time = Time::ms(500);

#[derive(Default)]
pub(crate) struct Splices {
    /// For each stream: from this byte on, add so many ticks.
    shifts: HashMap<usize, Vec<(i64, i64)>>,
    landmarks: Vec<(Time, i64)>,
    pub end: Time,
}

impl Splices {
    /// Reads every packet once, without decoding.
    pub fn scan(demuxer: &mut Demuxer) -> Result<Self> {
        let sounds = crate::tracks::labels(demuxer, Type::Audio).into_iter().map(|(index, _)| index);
        demuxer.select(demuxer.picture.map(|track| track.index).into_iter().chain(sounds).collect());
        let mut splices = Self::default();
        let mut reached: HashMap<usize, Time> = HashMap::new();
        // All streams of these formats count in the same ticks, so they can share a shift and stay in step.
        let mut newest_shift = 0;
        while let Some(packet) = demuxer.next_packet()? {
            let (stream, position) = (packet.stream(), packet.position() as i64);
            let (Some(track), Some(dts)) = (demuxer.track(stream), packet.dts()) else { continue };
            let follows = |shift: i64| {
                let at = track.time(dts + shift);
                at.distance(splices.end) <= LONGEST_PAUSE
                    && reached.get(&stream).is_none_or(|&last| last - at <= LONGEST_STEP_BACK)
            };
            let mut shift = splices.shift(stream, position);
            if !follows(shift) {
                if !follows(newest_shift) {
                    newest_shift = track.timestamp(splices.end) - packet.pts().unwrap_or(dts);
                }
                shift = newest_shift;
                splices.shifts.entry(stream).or_default().push((position, shift));
            }
            let at = track.time(dts + shift);
            reached.insert(stream, at);
            let end = track.time(packet.pts().unwrap_or(dts) + packet.duration() + shift);
            splices.end = splices.end.max(end.min(at + LONGEST_PAUSE));
            if splices.landmarks.last().is_none_or(|&(last, _)| at - last >= LANDMARK_SPACING) {
                splices.landmarks.push((at, position));
            }
        }
        Ok(splices)
    }

    pub fn shift(&self, stream: usize, position: i64) -> i64 {
        self.shifts.get(&stream).and_then(|shifts| last_up_to(shifts, position)).unwrap_or(0)
    }

    pub fn position_before(&self, at: Time) -> i64 {
        last_up_to(&self.landmarks, at).unwrap_or(0)
    }
}

fn last_up_to<K: Ord>(sorted: &[(K, i64)], key: K) -> Option<i64> {
    sorted[..sorted.partition_point(|(other, _)| *other <= key)].last().map(|(_, value)| *value)
}
