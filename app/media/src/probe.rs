//! What a file really holds, measured from its packets and its first frame rather than taken from its header.

use evidence::matching::one_line;
use evidence::video::SoundTrack;
use evidence::{Probe, Size, Stream, Time};
use ffmpeg_next::media::Type;

use crate::demuxer::{Track, known};
use crate::{Demuxer, MediaError, Pictures, Result, Wanted, ffi};

/// Headers are often off by a few frames. A file that falls shorter than this has lost its end.
const HEADER_SLACK: Time = Time::ms(700);
const LONGEST_TITLE: usize = 200;

pub fn probe(demuxer: &mut Demuxer) -> Result<Probe> {
    let picture = stream(demuxer, demuxer.picture, picture_size)?;
    let sound = stream(demuxer, demuxer.sound, sound_track)?;
    let declared = declared_end(demuxer);
    let falls_short =
        |end: Time| declared.filter(|&declared| declared - end > HEADER_SLACK.min(declared / 4).max(Time::ms(150)));
    let guess = declared.or(known(demuxer.input.duration()).map(|duration| Time::ms(duration / 1000)));
    let (media_end, mut file_end) = match demuxer.splices() {
        Some(splices) => (splices.end, splices.end),
        None => real_end(demuxer, guess.unwrap_or_default())?,
    };
    if media_end <= Time::ZERO {
        return Err(demuxer.source.why_unplayable());
    }
    if falls_short(file_end).is_some()
        && demuxer.input.streams().any(|stream| stream.parameters().medium() == Type::Subtitle)
    {
        // A caption that outlasts the picture may have begun anywhere.
        file_end = real_end(demuxer, Time::ZERO)?.1;
    }
    let claimed_duration = falls_short(file_end);
    match (&picture, &sound) {
        (Stream::Present(_), _) | (_, Stream::Present(_)) => {}
        _ if claimed_duration.is_some() => return Err(demuxer.source.why_unplayable()),
        (Stream::Undecodable(codec), _) => return Err(MediaError::Undecodable(format!("picture ({codec})"))),
        (_, Stream::Undecodable(codec)) => return Err(MediaError::Undecodable(format!("sound ({codec})"))),
        _ => return Err(MediaError::NotMedia),
    }
    if media_end > Probe::LONGEST {
        return Err(MediaError::TooLong(media_end));
    }
    let title = ffi::title(&demuxer.input).map(|title| one_line(title.trim()).chars().take(LONGEST_TITLE).collect());
    Ok(Probe {
        duration: media_end,
        claimed_duration,
        title: title.filter(|title: &String| !title.is_empty()),
        picture,
        sound,
    })
}

fn stream<T>(
    demuxer: &mut Demuxer,
    track: Option<Track>,
    examine: fn(&mut Demuxer, Track) -> Result<Option<T>>,
) -> Result<Stream<T>> {
    let Some(track) = track else { return Ok(Stream::Absent) };
    match examine(demuxer, track) {
        Ok(Some(found)) => Ok(Stream::Present(found)),
        Ok(None) | Err(MediaError::Ffmpeg(_)) => {
            Ok(Stream::Undecodable(demuxer.stream(track)?.parameters().id().name().to_owned()))
        }
        Err(error) => Err(error),
    }
}

fn picture_size(demuxer: &mut Demuxer, track: Track) -> Result<Option<Size>> {
    let within_limit =
        |size: Size| if size.area() > Probe::LARGEST.area() { Err(MediaError::TooLarge(size)) } else { Ok(size) };
    within_limit(ffi::coded_size(&demuxer.stream(track)?))?;
    let mut pictures = Pictures::new(demuxer, Wanted::At(Vec::new()), 1)?;
    pictures.go_to(demuxer, Time::ZERO)?;
    pictures.advance(demuxer, Probe::LONGEST * 2)?;
    pictures.current().map(|frame| within_limit(frame.displayed_size())).transpose()
}

fn sound_track(demuxer: &mut Demuxer, track: Track) -> Result<Option<SoundTrack>> {
    demuxer.decoder(track, 1)?;
    let labels = crate::tracks::labels(demuxer, Type::Audio);
    Ok(labels
        .iter()
        .find(|(index, _)| *index == track.index)
        .map(|(_, label)| SoundTrack { number: label.number, of: labels.len() }))
}

/// Where the header says that playback ends. Formats differ on whether a late start counts in the duration, so
/// this is the earlier of the two readings.
fn declared_end(demuxer: &Demuxer) -> Option<Time> {
    if demuxer.format() == "avi" {
        // FFmpeg scales a short AVI's duration to its size, but leaves the count of frames as written.
        let track = demuxer.picture?;
        return Some(track.time(demuxer.stream(track).ok()?.frames()));
    }
    let duration = known(demuxer.input.duration()).filter(|_| ffi::declares_duration(&demuxer.input))?;
    Some(Time::ms(duration / 1000) - Time::from_secs_f64(demuxer.origin.max(0.0)))
}

/// Where picture and sound end, and where the last stream of any kind does, from the packets after `guess`
/// or as far before it as need be.
fn real_end(demuxer: &mut Demuxer, guess: Time) -> Result<(Time, Time)> {
    let chosen: Vec<Track> = demuxer.picture.into_iter().chain(demuxer.sound).collect();
    let Some(&lead) = chosen.first() else { return Err(MediaError::NotMedia) };
    demuxer.select((0..demuxer.input.nb_streams() as usize).collect());
    let mut back = Time::secs(2);
    loop {
        let from_start = back >= guess || !demuxer.jump(lead, guess - back);
        if from_start {
            demuxer.rewind()?;
        }
        let (mut media_end, mut file_end) = (Time::ZERO, Time::ZERO);
        while let Some(packet) = demuxer.next_packet()? {
            let end = demuxer.track(packet.stream()).and_then(|track| track.end_of(&packet));
            if let Some(end) = end.filter(|_| !ffi::is_unplayed(&packet)) {
                file_end = file_end.max(end);
                if chosen.iter().any(|track| track.index == packet.stream()) {
                    media_end = media_end.max(end);
                }
            }
        }
        if from_start || media_end > Time::ZERO {
            return Ok((media_end, file_end));
        }
        back = back * 3;
    }
}
