//! Shows FFmpeg a long MP4 with most of its index left out, since each demuxer would hold all of it.
//!
//! Away from a window, a track keeps only its key frames and a sample now and then. Each lasts until the next, so every
//! packet has its true time. The new tables lie over the old ones, and nothing in the file moves.

use std::io::{self, BufReader, ErrorKind::InvalidData, Read};
use std::ops::Range;
use std::sync::Arc;

use evidence::{Span, Time};

use crate::source::{Bytes, Patch, Reader};

/// How far an edit list may shift a track. One that does more is left whole.
const LONGEST_EDIT: u64 = 10;
/// Seconds that are whole at the start, where FFmpeg looks at the streams, and around the window.
const MARGIN: u64 = 60;
const LONGEST_GAP: u64 = 10;
const MOST_BOXES: usize = 1000;
const HEADER: usize = 8;

/// Its kind, and where its content is.
type Atom = ([u8; 4], Range<u64>);

struct Sample {
    time: u64,
    delay: i32,
    size: u32,
    position: u64,
    description: u32,
    is_key: bool,
}

/// One for each track with more than `most_whole` samples and only such tables as are known here.
pub fn thin(bytes: &Arc<dyn Bytes>, most_whole: u32, window: Span) -> Vec<Patch> {
    let file = File(bytes);
    let mut top = file.atoms(0..bytes.length().unwrap_or(0)).peekable();
    let movie = top.next_if(|(kind, _)| kind == b"ftyp").and_then(|_| top.find(|(kind, _)| kind == b"moov"));
    let Some((_, movie)) = movie.filter(|(_, movie)| file.child(movie, b"mvex").is_err()) else { return Vec::new() };
    let tracks = file.atoms(movie.clone()).filter(|(kind, _)| kind == b"trak");
    tracks.filter_map(|(_, track)| file.thin_track(&movie, &track, most_whole, window).ok()).collect()
}

struct File<'a>(&'a Arc<dyn Bytes>);

impl File<'_> {
    fn words<const N: usize>(&self, position: u64) -> io::Result<[u32; N]> {
        read_words(&mut Reader::new(self.0.clone(), position))
    }

    fn atoms(&self, mut rest: Range<u64>) -> impl Iterator<Item = Atom> {
        let next = move || {
            let (header, length, kind) = match self.words(rest.start).ok()? {
                [1, kind] => (16, wide(self.words(rest.start + 8).ok()?), kind),
                [0, kind] => (8, rest.end - rest.start, kind),
                [length, kind] => (8, length.into(), kind),
            };
            let end = rest.start.checked_add(length).filter(|&end| length >= header && end <= rest.end)?;
            Some((kind.to_be_bytes(), std::mem::replace(&mut rest.start, end) + header..end))
        };
        std::iter::from_fn(next).take(MOST_BOXES)
    }

    fn child(&self, parent: &Range<u64>, kind: &[u8; 4]) -> io::Result<Range<u64>> {
        Ok(self.atoms(parent.clone()).find(|(found, _)| found == kind).ok_or(InvalidData)?.1)
    }

    /// From a movie's or a track's header.
    fn ticks_a_second(&self, header: Range<u64>) -> io::Result<u64> {
        let [version, _, _, short, _, long] = self.words(header.start)?;
        Ok(if version >> 24 == 1 { long } else { short }.into())
    }

    /// Whether it plays from about its start, at about the movie's, in one piece.
    fn is_unedited(&self, movie: &Range<u64>, track: &Range<u64>, ticks: u64) -> io::Result<bool> {
        let Ok(list) = self.child(track, b"edts").and_then(|edits| self.child(&edits, b"elst")) else {
            return Ok(true);
        };
        let ([version, count], most_wait) =
            (self.words(list.start)?, self.ticks_a_second(self.child(movie, b"mvhd")?)? * LONGEST_EDIT);
        let edit = |index: u64| match version >> 24 {
            1 => self.words(list.start + 8 + index * 20).map(|[a, b, c, d]| (wide([a, b]), wide([c, d]) as i64)),
            _ => self.words(list.start + 8 + index * 12).map(|[length, from]| (length.into(), (from as i32).into())),
        };
        let is_near = |(_, from): (u64, i64)| (from as u64) < ticks * LONGEST_EDIT;
        Ok(match (count, edit(0)?) {
            (1, only) => is_near(only),
            (2, (wait, -1)) => wait < most_wait && is_near(edit(1)?),
            _ => false,
        })
    }

    fn thin_track(&self, movie: &Range<u64>, track: &Range<u64>, most_whole: u32, window: Span) -> io::Result<Patch> {
        let media = self.child(track, b"mdia")?;
        let tables = self.child(&self.child(&media, b"minf")?, b"stbl")?;
        let [_, common_size, count] = self.words(self.child(&tables, b"stsz")?.start)?;
        let has_keys = self.child(&tables, b"stss").is_ok();
        // Were every frame a key frame, which ones a sheet shows would depend on the window.
        let is_fit = match &self.words::<3>(self.child(&media, b"hdlr")?.start)?[2].to_be_bytes() {
            b"vide" => has_keys,
            medium => medium == b"soun",
        };
        let is_known = |(kind, content): Atom| match &kind {
            b"sgpd" | b"sbgp" => self.words(content.start + 4).is_ok_and(|[group]| &group.to_be_bytes() == b"roll"),
            other => [b"stsd", b"stts", b"ctts", b"stss", b"sdtp", b"stsc", b"stsz", b"stco", b"co64"].contains(&other),
        };
        let ticks = self.ticks_a_second(self.child(&media, b"mdhd")?)?;
        let is_long = count > most_whole && common_size == 0;
        if !(is_long && is_fit && self.atoms(tables.clone()).all(is_known) && self.is_unedited(movie, track, ticks)?) {
            return Err(InvalidData.into());
        }
        let second = |at: Time| at.as_ms().max(0) as u64 / 1000;
        let whole = second(window.start).saturating_sub(MARGIN) * ticks..(second(window.end) + MARGIN) * ticks;
        let (mut kept, mut least_delay) = (Vec::<Sample>::new(), 0);
        let end = self.for_each_sample(&tables, |sample, left| {
            let is_due = kept.last().is_none_or(|last| sample.time - last.time >= LONGEST_GAP * ticks);
            let is_whole = sample.time < MARGIN * ticks || whole.contains(&sample.time);
            // FFmpeg shifts a track by its least delay, leaving out the last two.
            if is_whole || is_due || sample.is_key || sample.delay < least_delay || left < 3 {
                least_delay = least_delay.min(sample.delay);
                kept.push(sample);
            }
        })?;
        let descriptions = self.child(&tables, b"stsd")?;
        let mut bytes = Vec::new();
        Reader::new(self.0.clone(), descriptions.start)
            .take(descriptions.end - descriptions.start)
            .read_to_end(&mut bytes)?;
        let mut bytes = [header(b"stsd", bytes.len()), bytes].concat();
        bytes.extend(tables_of(&kept, end, self.child(&tables, b"ctts").is_ok(), has_keys)?);
        let spare = ((tables.end - tables.start) as usize).checked_sub(bytes.len() + HEADER).ok_or(InvalidData)?;
        bytes.extend(header(b"free", spare));
        Ok(Patch { position: tables.start, bytes })
    }

    /// With how many are left after each. Returns the time at which the last one ends.
    fn for_each_sample(&self, tables: &Range<u64>, mut visit: impl FnMut(Sample, u32)) -> io::Result<u64> {
        let open = |kind: &[u8; 4], skipped: u64| {
            let content = self.child(tables, kind).unwrap_or_default();
            let rows = Reader::new(self.0.clone(), content.start + skipped);
            let mut rows =
                BufReader::with_capacity(1 << 16, rows.take((content.end - content.start).saturating_sub(skipped)));
            let [left] = if content.is_empty() { [0] } else { read_words(&mut rows)? };
            io::Result::Ok(Table { rows, left, run: [0, 0] })
        };
        let (mut lengths, mut delays, mut keys) = (open(b"stts", 4)?, open(b"ctts", 4)?, open(b"stss", 4)?);
        let (mut sizes, mut layouts) = (open(b"stsz", 8)?, open(b"stsc", 4)?);
        let (mut near_chunks, mut far_chunks) = (open(b"stco", 4)?, open(b"co64", 4)?);
        let (mut next_key, mut next_layout, mut layout) = (keys.row()?, layouts.row()?, [0; 3]);
        let (mut time, mut number, mut chunk, mut left_in_chunk, mut position) = (0, 0, 0u32, 0, 0u64);
        while let Some([size]) = sizes.row()? {
            while left_in_chunk == 0 {
                position =
                    near_chunks.row()?.map(|[at]| at.into()).or(far_chunks.row()?.map(wide)).ok_or(InvalidData)?;
                chunk += 1;
                if let Some(begun) = next_layout.take_if(|[first, _, _]| *first == chunk) {
                    (layout, next_layout) = (begun, layouts.row()?);
                }
                left_in_chunk = layout[1];
            }
            (number, left_in_chunk) = (number + 1, left_in_chunk - 1);
            let is_key = next_key == Some([number]);
            if is_key {
                next_key = keys.row()?;
            }
            let delay = delays.next_of_runs()?.unwrap_or(0) as i32;
            visit(Sample { time, delay, size, position, description: layout[2], is_key }, sizes.left);
            time += u64::from(lengths.next_of_runs()?.ok_or(InvalidData)?);
            position = position.checked_add(size.into()).ok_or(InvalidData)?;
        }
        // What is left over was out of order, and FFmpeg has its own ways with that.
        (next_key.is_none() && next_layout.is_none()).ok_or(InvalidData)?;
        Ok(time)
    }
}

struct Table {
    rows: BufReader<io::Take<Reader>>,
    left: u32,
    /// How many more samples have which value.
    run: [u32; 2],
}

impl Table {
    fn row<const N: usize>(&mut self) -> io::Result<Option<[u32; N]>> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        read_words(&mut self.rows).map(Some)
    }

    fn next_of_runs(&mut self) -> io::Result<Option<u32>> {
        while self.run[0] == 0 {
            let Some(run) = self.row()? else { return Ok(None) };
            self.run = run;
        }
        self.run[0] -= 1;
        Ok(Some(self.run[1]))
    }
}

/// With a chunk for each sample.
fn tables_of(samples: &[Sample], end: u64, has_delays: bool, has_keys: bool) -> io::Result<Vec<u8>> {
    let ends = samples.iter().skip(1).map(|next| next.time).chain([end]);
    let lengths = samples.iter().zip(ends).map(|(sample, end)| i32::try_from(end - sample.time).or(Err(InvalidData)));
    let runs = |values: Vec<i32>| values.chunk_by(i32::eq).map(|run| [run.len() as u32, run[0] as u32]).collect();
    let mut layouts = Vec::from_iter(samples.iter().zip(1..).map(|(sample, chunk)| [chunk, 1, sample.description]));
    layouts.dedup_by_key(|[.., description]| *description);
    let keys = samples.iter().zip(1..).filter(|(sample, _)| sample.is_key).map(|(_, number)| [number]);
    let positions = samples.iter().map(|sample| [(sample.position >> 32) as u32, sample.position as u32]);
    let tables = [
        Some(table(b"stts", &[0], runs(lengths.collect::<Result<_, _>>()?))),
        has_delays.then(|| table(b"ctts", &[0], runs(samples.iter().map(|sample| sample.delay).collect()))),
        has_keys.then(|| table(b"stss", &[0], keys.collect())),
        Some(table(b"stsc", &[0], layouts)),
        Some(table(b"stsz", &[0, 0], samples.iter().map(|sample| [sample.size]).collect())),
        Some(table(b"co64", &[0], positions.collect())),
    ];
    Ok(tables.into_iter().flatten().flatten().collect())
}

fn table<const N: usize>(kind: &[u8; 4], lead: &[u32], rows: Vec<[u32; N]>) -> Vec<u8> {
    let words = [lead, &[rows.len() as u32], rows.as_flattened()].concat();
    header(kind, words.len() * 4).into_iter().chain(words.into_iter().flat_map(u32::to_be_bytes)).collect()
}

fn header(kind: &[u8; 4], content: usize) -> Vec<u8> {
    [((content + HEADER) as u32).to_be_bytes(), *kind].concat()
}

fn read_words<const N: usize>(from: &mut impl Read) -> io::Result<[u32; N]> {
    let mut words = [[0; 4]; N];
    from.read_exact(words.as_flattened_mut()).map(|()| words.map(u32::from_be_bytes))
}

fn wide([high, low]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::path::Path;
    use std::process::Command;

    use evidence::Time;

    use crate::{Demuxer, Source};

    type Facts = (usize, Option<i64>, Option<i64>, bool, usize, isize);

    fn ffmpeg(folder: &Path, arguments: &str) {
        let mut command = Command::new("ffmpeg");
        let command = command.env_remove("LD_LIBRARY_PATH").current_dir(folder).args(["-v", "error", "-y"]);
        assert!(command.args(arguments.split_whitespace()).status().unwrap().success());
    }

    fn packets(demuxer: &mut Demuxer, count: usize) -> Vec<Facts> {
        let packets = std::iter::from_fn(|| demuxer.next_packet().unwrap()).take(count);
        packets.map(|it| (it.stream(), it.pts(), it.dts(), it.is_key(), it.size(), it.position())).collect()
    }

    #[test]
    fn a_thinned_index_gives_the_packets_of_the_whole_one() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, mut dice) = (folder.path(), fastrand::Rng::with_seed(6));
        ffmpeg(
            folder,
            "-f lavfi -i testsrc=s=32x32:r=8:d=100 -f lavfi -i sine=r=8000:d=100 -pix_fmt yuv420p -g 500 -b:a 8k clip.mp4",
        );
        let saved = [
            "-movflags +faststart",
            "-movflags +negative_cts_offsets -f mov",
            "-output_ts_offset 3",
            "-use_editlist 0",
        ];
        for (index, how) in saved.into_iter().enumerate() {
            ffmpeg(folder, &format!("-stream_loop 59 -i clip.mp4 -c copy {how} long.mp4"));
            if index == 0 {
                let file = File::options().write(true).open(folder.join("long.mp4")).unwrap();
                file.set_len(file.metadata().unwrap().len() * 3 / 4).unwrap();
            }
            let [mut whole, mut thinned] = [u32::MAX, 1000].map(|most_whole| {
                let source =
                    Source::thinned_beyond(most_whole, File::open(folder.join("long.mp4")).unwrap(), Vec::new());
                Demuxer::open(source).unwrap()
            });
            let indexed = |demuxer: &Demuxer| demuxer.input.streams().map(|stream| stream.frames()).max().unwrap();
            assert!(indexed(&thinned) * 6 < indexed(&whole), "{how}");
            assert_eq!(crate::probe(&mut thinned).unwrap(), crate::probe(&mut whole).unwrap(), "{how}");
            for track in [whole.picture.unwrap(), whole.sound.unwrap()] {
                let places = Vec::from_iter((0..12).map(|_| (Time::ms(dice.i64(0..4_000_000)), 700)));
                for (at, count) in places.into_iter().chain([(Time::ZERO, usize::MAX)]) {
                    let [ours, theirs] = [&mut thinned, &mut whole].map(|demuxer| {
                        (demuxer.seek(track, at).unwrap(), packets(demuxer, count), demuxer.lost_end(track))
                    });
                    assert!(ours == theirs && ours.1.len() >= 700, "{how}: stream {} at {at}", track.index);
                }
            }
        }
    }
}
