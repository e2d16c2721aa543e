//! The log-mel spectra that Whisper, SenseVoice and Parakeet listen to. Each has a recipe of its own.

use std::f64::consts::TAU;
use std::sync::Arc;

use evidence::speech::SAMPLE_RATE;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

pub const HOP: usize = 160;
const WINDOW: usize = 400;
/// Kaldi pads a window to a power of two.
const KALDI_FFT: usize = 512;
const PRE_EMPHASIS: f32 = 0.97;

/// For each band, the bins in it and their weights.
type Filters = Vec<Vec<(usize, f32)>>;

pub struct Mel {
    fft: Arc<dyn Fft<f32>>,
    taper: Vec<f32>,
    filters: Filters,
}

impl Mel {
    pub fn whisper(bands: usize) -> Self {
        Self::new(WINDOW, WINDOW, |cosine| 0.5 - 0.5 * cosine, slaney_filters(bands, WINDOW, 8000.0))
    }

    pub fn sense_voice() -> Self {
        let mel = |hertz: f64| 1127.0 * (1.0 + hertz / 700.0).ln();
        let edge = |index: usize| mel(20.0) + (mel(8000.0) - mel(20.0)) * index as f64 / 81.0;
        let filters = triangles(80, KALDI_FFT, edge, mel, |_| 1.0);
        Self::new(KALDI_FFT, WINDOW - 1, |cosine| 0.54 - 0.46 * cosine, filters)
    }

    /// As sherpa-onnx's library feeds this export: Kaldi's Povey taper, and bands that end at 7600 Hz. Its Python example,
    /// like NeMo itself, has a Hann taper and 8000 Hz.
    pub fn parakeet() -> Self {
        let povey = |cosine: f64| (0.5 - 0.5 * cosine).powf(0.85);
        Self::new(KALDI_FFT, WINDOW - 1, povey, slaney_filters(128, KALDI_FFT, 7600.0))
    }

    fn new(fft: usize, period: usize, taper: impl Fn(f64) -> f64, filters: Filters) -> Self {
        let taper = (0..WINDOW).map(|index| taper((TAU * index as f64 / period as f64).cos()) as f32).collect();
        Self { fft: FftPlanner::new().plan_fft_forward(fft), taper, filters }
    }

    pub fn bands(&self) -> usize {
        self.filters.len()
    }

    /// Frame by frame. `fill` gives each frame's samples.
    fn powers(&self, frames: usize, fill: impl Fn(usize, &mut [f32; WINDOW])) -> Vec<f32> {
        let (mut powers, mut window) = (Vec::with_capacity(frames * self.bands()), [0.0; WINDOW]);
        let mut bins = vec![Complex32::ZERO; self.fft.len()];
        let mut scratch = vec![Complex32::ZERO; self.fft.get_inplace_scratch_len()];
        for frame in 0..frames {
            fill(frame, &mut window);
            bins.iter_mut()
                .zip(window.iter().zip(&self.taper))
                .for_each(|(bin, (sample, taper))| *bin = (sample * taper).into());
            bins[WINDOW..].fill(Complex32::ZERO);
            self.fft.process_with_scratch(&mut bins, &mut scratch);
            let power = |filter: &Vec<(usize, f32)>| {
                filter.iter().map(|&(bin, weight)| bins[bin].norm_sqr() * weight).sum::<f32>()
            };
            powers.extend(self.filters.iter().map(power));
        }
        powers
    }

    fn kaldi_logs(&self, frames: usize, guard: fn(f32) -> f32, fill: impl Fn(usize, &mut [f32; WINDOW])) -> Vec<f32> {
        let powers = self.powers(frames, |frame, window| {
            fill(frame, window);
            (0..WINDOW).rev().for_each(|index| window[index] -= PRE_EMPHASIS * window[index.saturating_sub(1)]);
        });
        powers.into_iter().map(|power| guard(power).ln()).collect()
    }

    /// Band by band, `columns` long, with silence after the samples end.
    pub fn for_whisper(&self, samples: &[f32], columns: usize) -> Vec<f32> {
        const FLOOR: f32 = -10.0;
        let powers = self.powers(columns.min(samples.len() / HOP + 2), |frame, window| {
            *window =
                std::array::from_fn(|index| *samples.get((frame * HOP + index).abs_diff(WINDOW / 2)).unwrap_or(&0.0));
        });
        let mut spectrum = vec![FLOOR; self.bands() * columns];
        for (column, bands) in powers.chunks(self.bands()).enumerate() {
            bands
                .iter()
                .enumerate()
                .for_each(|(band, power)| spectrum[band * columns + column] = power.log10().max(FLOOR));
        }
        let (_, loudest) = crate::peak(&spectrum);
        spectrum.iter_mut().for_each(|level| *level = (level.max(loudest - 8.0) + 4.0) / 4.0);
        spectrum
    }

    /// Frame by frame, for each whole window, on the scale of 16-bit samples.
    pub fn for_sense_voice(&self, samples: &[f32]) -> Vec<f32> {
        let frames = samples.len().checked_sub(WINDOW).map_or(0, |rest| rest / HOP + 1);
        self.kaldi_logs(
            frames,
            |power| power.max(f32::EPSILON),
            |frame, window| {
                *window = std::array::from_fn(|index| samples[frame * HOP + index] * 32768.0);
                let mean = window.iter().sum::<f32>() / WINDOW as f32;
                window.iter_mut().for_each(|sample| *sample -= mean);
            },
        )
    }

    /// Frame by frame, for each hop, with the sound mirrored at its ends. It is at least a window long.
    pub fn for_parakeet(&self, samples: &[f32]) -> Vec<f32> {
        // NeMo adds its guard against silence, where Kaldi has a floor. Quiet bands differ a lot between the two.
        self.kaldi_logs(
            (samples.len() + HOP / 2) / HOP,
            |power| power + f32::EPSILON / 2.0,
            |frame, window| {
                *window = std::array::from_fn(|index| {
                    let at = (frame * HOP + HOP / 2 + index) as isize - (WINDOW / 2) as isize;
                    let at = at.max(-at - 1) as usize;
                    samples[at.min(2 * samples.len() - 1 - at)]
                });
            },
        )
    }
}

/// Slaney's scale is linear up to 1 kHz, which is mel 15, and logarithmic above. Each filter has the same area.
fn slaney_filters(bands: usize, fft: usize, highest: f64) -> Filters {
    let step = 6.4f64.ln() / 27.0;
    let hertz = |mel: f64| if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * step).exp() };
    let top = 15.0 + (highest / 1000.0).ln() / step;
    triangles(bands, fft, |index| hertz(top * index as f64 / (bands + 1) as f64), |hertz| hertz, |base| 2.0 / base)
}

/// Each has its corners at three edges in a row, on a scale to which `place` brings a frequency.
fn triangles(
    bands: usize,
    fft: usize,
    edge: impl Fn(usize) -> f64,
    place: impl Fn(f64) -> f64,
    height: fn(f64) -> f64,
) -> Filters {
    let filter = |band: usize| {
        let [low, middle, high] = [0, 1, 2].map(|corner| edge(band + corner));
        let weight = |at: f64| ((at - low) / (middle - low)).min((high - at) / (high - middle)) * height(high - low);
        let weights = (0..=fft / 2).map(|bin| (bin, weight(place((bin * SAMPLE_RATE) as f64 / fft as f64)) as f32));
        weights.filter(|&(_, weight)| weight > 0.0).collect()
    };
    (0..bands).map(filter).collect()
}
