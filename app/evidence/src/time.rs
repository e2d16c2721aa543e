//! Time in a video, counted from the start of playback.

use std::fmt;
use std::ops::{Add, Div, Mul, RangeInclusive, Sub};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A moment or a length, in whole milliseconds. JSON shows it in seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    pub const ZERO: Self = Self(0);

    pub const fn ms(millis: i64) -> Self {
        Self(millis)
    }

    pub const fn secs(seconds: i64) -> Self {
        Self(seconds * 1000)
    }

    pub fn from_secs_f64(seconds: f64) -> Self {
        Self((seconds * 1000.0).round() as i64)
    }

    pub const fn as_ms(self) -> i64 {
        self.0
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub fn distance(self, other: Self) -> Self {
        Self((self.0 - other.0).abs())
    }

    pub fn nearest_second(self) -> Self {
        Self::secs((self.0 + 500).div_euclid(1000))
    }
}

/// `m:ss` or `h:mm:ss` to the nearest second; `{:.1}` adds tenths.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tenths = if f.precision().is_some() { (self.0 + 50) / 100 } else { self.nearest_second().0 / 100 };
        let seconds = tenths / 10;
        match seconds / 3600 {
            0 => write!(f, "{}:{:02}", seconds / 60, seconds % 60)?,
            hours => write!(f, "{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60)?,
        }
        if f.precision().is_some() { write!(f, ".{}", tenths % 10) } else { Ok(()) }
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.serialize_f64(self.as_secs_f64()) } else { to.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            f64::deserialize(from).map(Self::from_secs_f64)
        } else {
            i64::deserialize(from).map(Self)
        }
    }
}

impl Add for Time {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Time {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<i64> for Time {
    type Output = Self;
    fn mul(self, factor: i64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<i64> for Time {
    type Output = Self;
    fn div(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }
}

impl std::iter::Sum for Time {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::ZERO, Add::add)
    }
}

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    pub const fn new(start: Time, end: Time) -> Self {
        Self { start, end }
    }

    pub fn length(self) -> Time {
        self.end - self.start
    }

    pub fn middle(self) -> Time {
        self.start + self.length() / 2
    }

    pub fn contains(self, at: Time) -> bool {
        self.start <= at && at < self.end
    }

    pub fn overlap(self, other: Self) -> Time {
        (self.end.min(other.end) - self.start.max(other.start)).max(Time::ZERO)
    }

    /// Whether the two share a moment. A span without length stands for its start.
    pub fn meets(self, other: Self) -> bool {
        self.overlap(other) > Time::ZERO || other.contains(self.start)
    }

    /// The part of this span that lies in `other`.
    pub fn within(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }

    /// The parts of `spans` that lie inside this one.
    pub fn clip(self, spans: &[Self]) -> Vec<Self> {
        spans.iter().map(|span| span.within(self)).filter(|span| span.length() > Time::ZERO).collect()
    }

    pub fn union(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    pub fn padded(self, by: Time) -> Self {
        Self::new(self.start - by, self.end + by)
    }

    /// The span cut into `count` equal parts.
    pub fn parts(self, count: usize) -> impl Iterator<Item = Self> {
        let edge = move |index: usize| self.start + self.length() * index as i64 / count as i64;
        (0..count).map(move |index| Self::new(edge(index), edge(index + 1)))
    }

    /// The spans in order, with those at most `gap` apart made one.
    pub fn joined(spans: impl IntoIterator<Item = Self>, gap: Time) -> Vec<Self> {
        let mut spans: Vec<Self> = spans.into_iter().collect();
        spans.sort();
        spans.dedup_by(|next, kept| {
            let touches = next.start - kept.end <= gap;
            if touches {
                *kept = kept.union(*next);
            }
            touches
        });
        spans
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.length() < Time::secs(2) {
            write!(f, "{:.1}-{:.1}", self.start, self.end)
        } else {
            write!(f, "{}-{}", self.start, self.end)
        }
    }
}

/// The unit in which work is done and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Tile(pub u32);

impl Tile {
    /// The speech of one tile usually fits Whisper's 30 s window, so that it costs one pass.
    pub const LENGTH: Time = Time::secs(30);
    /// A shorter remainder joins the tile before it.
    const SHORTEST: Time = Time::secs(5);

    pub fn count(duration: Time) -> u32 {
        ((duration - Self::SHORTEST).as_ms().max(0) / Self::LENGTH.as_ms()) as u32 + 1
    }

    pub fn all(duration: Time) -> impl Iterator<Item = Self> {
        (0..Self::count(duration)).map(Self)
    }

    /// The tile that holds a moment, or the nearest.
    pub fn at(time: Time, duration: Time) -> Self {
        Self((time.as_ms() / Self::LENGTH.as_ms()).clamp(0, i64::from(Self::count(duration)) - 1) as u32)
    }

    /// The numbers of the tiles that a span touches.
    pub fn range(span: Span, duration: Time) -> RangeInclusive<u32> {
        Self::at(span.start, duration).0..=Self::at(span.end - Time::ms(1), duration).0
    }

    pub fn covering(span: Span, duration: Time) -> impl Iterator<Item = Self> {
        Self::range(span, duration).map(Self)
    }

    pub fn start(self) -> Time {
        Self::LENGTH * self.0.into()
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    pub fn span(self, duration: Time) -> Span {
        Span::new(self.start(), if self.next().0 < Self::count(duration) { self.next().start() } else { duration })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clock_times_round_to_the_nearest_unit_and_carry() {
        assert_eq!(Time::ms(59_500).to_string(), "1:00");
        assert_eq!(Time::ms(3_725_400).to_string(), "1:02:05");
        assert_eq!(format!("{:.1}", Time::ms(59_960)), "1:00.0");
    }
}
