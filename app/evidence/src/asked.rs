//! Turns the times and pictures that a caller asks for into what a video has. Nothing is changed without a note.

use std::str::FromStr;

use crate::{Code, Fault, Rect, Size, Span, Time};

crate::named! {
    /// How the frames of a grid are chosen.
    pub enum Pick ("pick") {
        #[default]
        Scene = "scene",
        Even = "even",
    }
}

crate::named! {
    pub enum Quality ("quality") {
        Low = "low",
        #[default]
        Medium = "medium",
        High = "high",
        Max = "max",
    }
}

impl Quality {
    /// The most that the short side of a link's picture may have.
    pub fn picture_side(self) -> u32 {
        match self {
            Self::Low => 480,
            Self::Medium => 720,
            Self::High => 1080,
            Self::Max => crate::Probe::LARGEST.height,
        }
    }
}

/// The part of a video from `start`, for `seconds` or else for `usual`, but no more than `longest`.
pub fn span(
    start: f64,
    seconds: Option<f64>,
    [usual, longest]: [Time; 2],
    duration: Time,
    notes: &mut Vec<String>,
) -> Result<Span, Fault> {
    let end_of_video = duration.as_secs_f64();
    if Time::from_secs_f64(start) >= duration {
        return Err(Code::InvalidArgument.because(format!(
            "The video ends at {end_of_video} s, so nothing starts at {start} s; send an earlier time."
        )));
    }
    if start < 0.0 {
        notes.push(format!("The start was moved from {start} s to 0."));
    }
    let start = Time::from_secs_f64(start).max(Time::ZERO);
    let length = seconds.map_or(usual, Time::from_secs_f64);
    if length <= Time::ZERO {
        return Err(Code::InvalidArgument.because("seconds must be 0.001 or more; leave it out for the usual length."));
    }
    let end = (start + length.min(longest)).min(duration);
    if end < duration && (length > longest || seconds.is_none()) {
        notes.push(format!(
            "This call covers {} s, of at most {}; the video goes on after {} s.",
            (end - start).as_secs_f64(),
            longest.as_secs_f64(),
            end.as_secs_f64()
        ));
    } else if seconds.is_some() && start + length > duration {
        notes.push(format!("The span was cut at the end of the video, {end_of_video} s."));
    }
    Ok(Span::new(start, end))
}

/// `WxH+X+Y`.
impl FromStr for Rect {
    type Err = Fault;
    fn from_str(text: &str) -> Result<Self, Fault> {
        let numbers = text.split(['x', 'X', '×', '+']).map(|number| number.trim().parse::<u16>().ok().map(u32::from));
        match numbers.collect::<Option<Vec<u32>>>().as_deref() {
            Some(&[width, height, x, y]) if width * height > 0 => Ok(Self { x, y, width, height }),
            _ => Err(Code::InvalidArgument
                .because("crop must be WIDTHxHEIGHT+X+Y in the video's pixels, such as 640x120+0+600.")),
        }
    }
}

pub fn check_crop(crop: Rect, Size { width, height }: Size) -> Result<(), Fault> {
    let outside = || {
        Code::InvalidArgument.because(format!("crop reaches outside the picture; keep it within {width}x{height}+0+0."))
    };
    (crop.right() <= width && crop.bottom() <= height).ok_or_else(outside)
}
