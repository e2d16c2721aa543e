//! Whisper's log-mel spectrum.

use std::f32::consts::TAU;
use std::sync::Arc;

use evidence::speech::SAMPLE_RATE;
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

pub const BANDS: usize = 80;
pub const HOP: usize = 160;
const WINDOW: usize = 400;

pub struct Mel {
    fft: Arc<dyn Fft<f32>>,
    hann: Vec<f32>,
    /// For each band, the bins in it and their weights.
    filters: Vec<Vec<(usize, f32)>>,
}

impl Mel {
    pub fn new() -> Self {
        // Slaney's scale: linear up to 1 kHz, which is mel 15, and logarithmic above.
        let step = 6.4f32.ln() / 27.0;
        let hertz = |mel: f32| if mel < 15.0 { mel * 200.0 / 3.0 } else { 1000.0 * ((mel - 15.0) * step).exp() };
        let top = 15.0 + (SAMPLE_RATE as f32 / 2000.0).ln() / step;
        let filter = |band: usize| {
            let [low, middle, high] = [0, 1, 2].map(|edge| hertz(top * (band + edge) as f32 / (BANDS + 1) as f32));
            let weight =
                |at: f32| ((at - low) / (middle - low)).min((high - at) / (high - middle)) * 2.0 / (high - low);
            (0..=WINDOW / 2)
                .map(|bin| (bin, weight((bin * SAMPLE_RATE / WINDOW) as f32)))
                .filter(|&(_, weight)| weight > 0.0)
                .collect()
        };
        Self {
            fft: FftPlanner::new().plan_fft_forward(WINDOW),
            hann: (0..WINDOW).map(|index| 0.5 - 0.5 * (TAU * index as f32 / WINDOW as f32).cos()).collect(),
            filters: (0..BANDS).map(filter).collect(),
        }
    }

    /// Band by band, `columns` long, with silence after the samples end.
    pub fn spectrum(&self, samples: &[f32], columns: usize) -> Vec<f32> {
        const FLOOR: f32 = -10.0;
        let mut spectrum = vec![FLOOR; BANDS * columns];
        let mut bins = vec![Complex32::ZERO; WINDOW];
        let mut scratch = vec![Complex32::ZERO; self.fft.get_inplace_scratch_len()];
        for column in 0..columns.min(samples.len() / HOP + 2) {
            for (index, (bin, hann)) in bins.iter_mut().zip(&self.hann).enumerate() {
                *bin = (samples.get((column * HOP + index).abs_diff(WINDOW / 2)).unwrap_or(&0.0) * hann).into();
            }
            self.fft.process_with_scratch(&mut bins, &mut scratch);
            for (band, filter) in self.filters.iter().enumerate() {
                let power: f32 = filter.iter().map(|&(bin, weight)| bins[bin].norm_sqr() * weight).sum();
                spectrum[band * columns + column] = power.log10().max(FLOOR);
            }
        }
        let (_, loudest) = crate::peak(&spectrum);
        spectrum.iter_mut().for_each(|level| *level = (level.max(loudest - 8.0) + 4.0) / 4.0);
        spectrum
    }
}
