//! What a span of sound measures: the numbers that are reported, and the curves that are drawn.
//!
//! Amplitudes are calibrated so that a full-scale sine reads 1. Levels are in dB from full scale.

use serde::{Deserialize, Serialize};

use crate::{Span, Time};

/// The level of one step of 16-bit sound.
pub const FLOOR_DB: f32 = -90.309;

pub fn decibels(amplitude: f32) -> f32 {
    (20.0 * amplitude.log10()).max(FLOOR_DB)
}

crate::named! {
    /// Which chart to draw.
    pub enum View ("view") {
        #[default]
        All = "all",
        Level = "level",
        Spectrum = "spectrum",
        Spectrogram = "spectrogram",
        Peak = "peak",
        Wave = "wave",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Acoustics {
    pub span: Span,
    pub sample_rate: u32,
    /// In the file. One is doubled, and more than two are mixed down.
    pub channels: u32,
    pub fft_size: usize,
    /// Left and right.
    pub sides: [Side; 2],
    /// Where both sides are silent.
    pub silences: Vec<Span>,
    pub damaged: Vec<Span>,
}

/// One channel's numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Side {
    pub silent: bool,
    /// Of the mean power, and of the quietest and loudest 20 ms.
    pub mean_db: f32,
    pub min_db: f32,
    pub max_db: f32,
    /// Of the largest sample.
    pub peak_db: f32,
    /// Where the spectrum and the wave are taken from.
    pub excerpt: Span,
    pub strongest: Option<Tone>,
    /// Tones that last through most of the span, such as a hum under speech, the strongest first.
    pub steady: Vec<Tone>,
    /// The strongest frequency at regular times, where the sound is loud enough.
    pub track: Vec<(Time, f32)>,
    pub wave_peak: f32,
    pub wave_rms: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tone {
    pub hertz: f32,
    pub amplitude: f32,
}

/// One channel's curves.
#[derive(Default)]
pub struct Curves {
    /// In dB, for each block in turn.
    pub levels: Vec<f32>,
    pub block_seconds: f32,
    /// The amplitude in each bin, from 0 Hz to half the sample rate.
    pub spectrum: Vec<f32>,
    /// For each hop in turn, the power in each of some bands of equal width on a logarithmic scale.
    pub spectrogram: Vec<Vec<f32>>,
    /// The strongest frequency at each hop.
    pub peaks: Vec<Option<f32>>,
    pub hop_seconds: f32,
    pub wave: Vec<f32>,
}

impl Curves {
    /// Where the spectrogram's first band begins. Its last ends at half the sample rate.
    pub const LOWEST_HERTZ: f32 = 20.0;
}

impl Acoustics {
    pub fn resolution_hz(&self) -> f32 {
        self.sample_rate as f32 / self.fft_size as f32
    }
}

impl Tone {
    /// The nearest equal-tempered note, with A4 at 440 Hz, and how many cents the tone is above it.
    pub fn note(self) -> (String, f32) {
        const NAMES: [&str; 12] = ["C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B"];
        let pitch = 69.0 + 12.0 * (self.hertz / 440.0).log2();
        let nearest = pitch.round() as i32;
        (
            format!("{}{}", NAMES[nearest.rem_euclid(12) as usize], nearest.div_euclid(12) - 1),
            (pitch - nearest as f32) * 100.0,
        )
    }
}

/// The mean power of the bins from `low` to `high`, counted in bins. Between two bins it is interpolated.
pub fn band_power(powers: &[f32], low: f32, high: f32) -> f32 {
    let last = powers.len() - 1;
    match powers.get(low.ceil() as usize..(high.ceil() as usize).min(last + 1)).filter(|bins| !bins.is_empty()) {
        Some(bins) => bins.iter().sum::<f32>() / bins.len() as f32,
        None => {
            let middle = low.midpoint(high);
            let below = (middle as usize).min(last);
            powers[below] + (powers[(below + 1).min(last)] - powers[below]) * middle.fract()
        }
    }
}
