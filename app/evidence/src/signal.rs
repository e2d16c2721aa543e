//! Decoded pictures and sound, and what the text models make of a picture, as they pass between processes.

use serde::{Deserialize, Serialize};

use crate::{Size, Span, Time};

/// Red, green and blue bytes, row by row without padding.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rgb {
    pub size: Size,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

/// One byte a pixel, row by row without padding.
#[derive(Clone, Debug, Default)]
pub struct Plane {
    pub size: Size,
    pub bytes: Vec<u8>,
}

impl Plane {
    pub fn row(&self, y: usize) -> &[u8] {
        let width = self.size.width as usize;
        &self.bytes[y * width..(y + 1) * width]
    }
}

/// Brightness, then the two colour differences at half the size.
pub type Planes = [Plane; 3];

/// A frame and its own timestamp.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Still {
    pub at: Time,
    pub picture: Rgb,
}

/// Mono sound at [`crate::speech::SAMPLE_RATE`]. Where the file has none, the samples are zero.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sound {
    pub start: Time,
    pub samples: Vec<f32>,
    pub anti_phase: bool,
    pub damaged: Vec<Span>,
}

/// Left and right samples at the file's own rate. Where the file has none, they are zero.
pub struct Stereo {
    pub span: Span,
    pub rate: u32,
    /// In the file.
    pub channels: u32,
    pub pairs: Vec<[f32; 2]>,
    pub damaged: Vec<Span>,
}

/// What the recogniser made of one line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub text: String,
    pub confidence: f32,
}
