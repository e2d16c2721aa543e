//! The segment index, `sidx`, of a fragmented MP4: which bytes hold which seconds.

use std::ops::Range;

use evidence::{Span, Time};

/// Far above the 100 kB of a 12-hour video.
const LONGEST_HEAD: u64 = 4 << 20;

/// The start of each segment in time and in the file, and then the end of the last.
#[derive(Debug, PartialEq)]
pub struct SegmentIndex(Vec<(Time, u64)>);

#[derive(Debug, PartialEq)]
pub enum Head {
    Indexed(SegmentIndex),
    /// It has no index that covers it.
    Plain,
    /// So many of its first bytes are needed to tell.
    Needs(u64),
}

impl Head {
    /// `length` is that of the whole file.
    pub fn read(head: &[u8], length: u64) -> Self {
        let mut start = 0;
        loop {
            let needs = |end: u64| if end <= LONGEST_HEAD.min(length) { Self::Needs(end) } else { Self::Plain };
            let Some(header) = head.get(start..start + 8) else { return needs(start as u64 + 8) };
            let end = start + number(&header[..4]) as usize;
            match &header[4..] {
                _ if end < start + 8 => return Self::Plain,
                b"sidx" if end > head.len() => return needs(end as u64),
                b"sidx" => {
                    return SegmentIndex::parse(&head[start + 8..end], end as u64, length)
                        .map_or(Self::Plain, Self::Indexed);
                }
                b"moof" | b"mdat" => return Self::Plain,
                _ => start = end,
            }
        }
    }
}

impl SegmentIndex {
    fn parse(mut body: &[u8], box_end: u64, length: u64) -> Option<Self> {
        let mut take = |bytes: usize| body.split_off(..bytes).map(number);
        let wide = if take(1)? == 0 { 4 } else { 8 };
        let (_flags_and_track, ticks_a_second) = (take(7)?, take(4).filter(|&ticks| ticks > 0)?);
        let (mut ticks, mut position) = (take(wide)?, box_end.checked_add(take(wide)?)?);
        let edge = |ticks: u64, position| (Time::from_secs_f64(ticks as f64 / ticks_a_second as f64), position);
        let mut edges = vec![edge(ticks, position)];
        for _ in 0..take(4)? & 0xffff {
            // With the top bit set it would point to another index.
            let bytes = take(4).filter(|bytes| (1..1 << 31).contains(bytes))?;
            (position, ticks) = (position.checked_add(bytes)?, ticks.checked_add(take(4)?)?);
            take(4)?;
            edges.push(edge(ticks, position));
        }
        // Some files have an index before each segment instead of one for all.
        (edges.len() > 1 && position <= length && length - position <= length / 100).then_some(Self(edges))
    }

    pub fn end(&self) -> Time {
        self.0[self.0.len() - 1].0
    }

    /// Each segment begins with a key frame.
    pub fn starts(&self) -> impl Iterator<Item = Time> {
        self.0[..self.0.len() - 1].iter().map(|(start, _)| *start)
    }

    /// From the start of the span's first segment to about where it ends in its last.
    pub fn bytes(&self, span: Span) -> Range<u64> {
        let segment = |at: Time| self.0.partition_point(|(start, _)| *start <= at).clamp(1, self.0.len() - 1) - 1;
        let last = segment(span.end);
        let ((start, from), (end, to)) = (self.0[last], self.0[last + 1]);
        let share = (span.end - start).as_secs_f64() / (end - start).max(Time::ms(1)).as_secs_f64();
        self.0[segment(span.start)].1..from + ((to - from) as f64 * share.clamp(0.0, 1.0)) as u64
    }

    /// Where the segment that holds this byte ends.
    pub fn segment_end(&self, position: u64) -> Option<u64> {
        self.0.get(self.0.partition_point(|(_, start)| *start <= position)).map(|(_, start)| *start)
    }
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}
