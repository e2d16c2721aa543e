//! A file's sound and caption tracks.

use evidence::matching::one_line;
use evidence::video::TrackLabel;
use evidence::{Span, Time};
use ffmpeg_next::media::Type;

use crate::{Demuxer, Result, ffi};

const LONGEST_LABEL: usize = 60;

/// Each packet's time on screen and its bytes.
pub type Packets = Vec<(Span, Vec<u8>)>;

pub fn sound_tracks(demuxer: &Demuxer) -> Vec<TrackLabel> {
    labels(demuxer, Type::Audio).into_iter().map(|(_, label)| label).collect()
}

pub fn caption_tracks(demuxer: &Demuxer) -> Vec<TrackLabel> {
    labels(demuxer, Type::Subtitle).into_iter().map(|(_, label)| label).collect()
}

/// With the index of each stream.
pub(crate) fn labels(demuxer: &Demuxer, medium: Type) -> Vec<(usize, TrackLabel)> {
    let streams = demuxer.input.streams().filter(|stream| stream.parameters().medium() == medium);
    let label = |(stream, number): (ffmpeg_next::Stream, usize)| {
        let tag = |name| {
            ffi::stream_tag(&stream, name)
                .map(|text| one_line(text.trim()).chars().take(LONGEST_LABEL).collect::<String>())
        };
        let codec = stream.parameters().id().name().to_owned();
        (
            stream.index(),
            TrackLabel { number, codec, language: tag(c"language").filter(|code| code != "und"), title: tag(c"title") },
        )
    };
    streams.zip(1..).map(label).collect()
}

/// Every caption track, in one pass over the file. One that is not text comes without packets, and one that takes
/// the total past `most_bytes` comes as `None`.
pub fn caption_packets(demuxer: &mut Demuxer, most_bytes: usize) -> Result<Vec<(TrackLabel, Option<Packets>)>> {
    let labels = labels(demuxer, Type::Subtitle);
    let mut tracks: Vec<Option<Packets>> = vec![Some(Vec::new()); labels.len()];
    let is_text =
        |&index: &usize| demuxer.input.stream(index).is_some_and(|stream| ffi::is_text_codec(stream.parameters().id()));
    let wanted: Vec<usize> = labels.iter().map(|(index, _)| *index).filter(is_text).collect();
    if !wanted.is_empty() {
        demuxer.select(wanted);
        demuxer.rewind()?;
        let mut total = 0;
        while let Some(packet) = demuxer.next_packet()? {
            let Some(track) = demuxer.track(packet.stream()) else { continue };
            let (Some(start), Some(end)) = (track.start_of(&packet), track.end_of(&packet)) else { continue };
            let Some(place) = labels.iter().position(|(index, _)| *index == track.index) else { continue };
            let Some(packets) = &mut tracks[place] else { continue };
            packets.push((Span::new(start.max(Time::ZERO), end), packet.data().unwrap_or_default().to_vec()));
            let cost = |(_, bytes): &(Span, Vec<u8>)| bytes.len() + size_of::<(Span, Vec<u8>)>();
            total += packets.last().map_or(0, cost);
            if total > most_bytes {
                total -= tracks[place].take().iter().flatten().map(cost).sum::<usize>();
            }
        }
    }
    Ok(labels.into_iter().map(|(_, label)| label).zip(tracks).collect())
}
