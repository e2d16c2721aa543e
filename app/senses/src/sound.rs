//! Measures a span of sound: level, spectrum, spectrogram, strongest frequency and waveform.

use std::f32::consts::PI;
use std::sync::Arc;

use evidence::acoustics::{Acoustics, Curves, Side, Tone, band_power, decibels};
use evidence::signal::Stereo;
use evidence::{Span, Time};
use rustfft::num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

const FFT_SIZE: usize = 4096;
const HOP: usize = 512;
const BLOCKS_A_SECOND: usize = 50;
const SPECTROGRAM_BANDS: usize = 400;
/// Two steps of 16-bit sound.
const SILENCE: f32 = 2.0 / 32768.0;
/// A silent span is at least this many blocks under this level. Lossy codecs leave more than digital silence.
const SILENT_BLOCKS: usize = 10;
const SILENT_DB: f32 = -60.0;
/// Hops this far under the loudest, 45 dB, have no frequency worth following.
const FAINT: f32 = 0.005_623;
const TRACK_POINTS: usize = 60;
const MOST_STEADY_TONES: usize = 4;

pub fn measure(sound: &Stereo) -> (Acoustics, [Curves; 2]) {
    let transform = Transform::new(FFT_SIZE.min(sound.pairs.len()), sound.rate);
    let mut curves: [Curves; 2] = Default::default();
    let mut sides: [Side; 2] = Default::default();
    let loudness = follow(sound, &transform, &mut curves);
    for (channel, (side, curves)) in sides.iter_mut().zip(&mut curves).enumerate() {
        *side = measure_side(sound, channel, &transform, curves);
        let loudest = loudness[channel].iter().copied().fold(SILENCE, f32::max);
        for (peak, &amplitude) in curves.peaks.iter_mut().zip(&loudness[channel]) {
            peak.take_if(|_| amplitude < loudest * FAINT || side.silent);
        }
        let at = |hop: usize| sound.span.start + Time::from_secs_f64((hop as f32 * curves.hop_seconds).into());
        let points = curves.peaks.iter().enumerate().step_by((curves.peaks.len() / TRACK_POINTS).max(1));
        side.track = points.filter_map(|(hop, hertz)| Some((at(hop), (*hertz)?))).collect();
    }
    for (side, steady) in sides.iter_mut().zip(steady_tones(sound)) {
        side.steady = steady;
    }
    let acoustics = Acoustics {
        span: sound.span,
        sample_rate: sound.rate,
        channels: sound.channels,
        fft_size: transform.window.len(),
        silences: silences(sound.span, &curves),
        sides,
        damaged: sound.damaged.clone(),
    };
    (acoustics, curves)
}

/// An FFT with a symmetric Hann window, of both channels at once.
struct Transform {
    fft: Arc<dyn Fft<f32>>,
    /// Scaled so that a full-scale sine on a bin reads 1.
    window: Vec<f32>,
    bin_hertz: f32,
}

impl Transform {
    fn new(size: usize, rate: u32) -> Self {
        let size = size.max(4);
        let hann = |index: usize| 0.5 - 0.5 * (2.0 * PI * index as f32 / (size - 1) as f32).cos();
        let gain = 2.0 / (0..size).map(hann).sum::<f32>();
        let window = (0..size).map(|index| hann(index) * gain).collect();
        Self { fft: FftPlanner::new().plan_fft_forward(size), window, bin_hertz: rate as f32 / size as f32 }
    }

    /// The squared amplitude in each bin, for the samples from `start`.
    fn powers(&self, pairs: &[[f32; 2]], start: usize) -> [Vec<f32>; 2] {
        let size = self.window.len();
        let weighted = pairs[start..]
            .iter()
            .zip(&self.window)
            .map(|([left, right], weight)| Complex32::new(left * weight, right * weight));
        let mut bins: Vec<Complex32> = weighted.collect();
        bins.resize(size, Complex32::ZERO);
        self.fft.process(&mut bins);
        // Left went in as the real part and right as the imaginary one, and their symmetries tell them apart.
        let mirrored = || bins[..=size / 2].iter().zip(bins[..1].iter().chain(bins.iter().rev()));
        [1.0, -1.0].map(|sign| mirrored().map(|(bin, mirror)| (bin + mirror.conj() * sign).norm_sqr() / 4.0).collect())
    }

    fn strongest(&self, powers: &[f32]) -> Tone {
        self.tone_at(powers, crate::peak(&powers[1..]).0 + 1)
    }

    /// A parabola through the levels of three bins finds the frequency, and the window's loss there is made good.
    fn tone_at(&self, powers: &[f32], bin: usize) -> Tone {
        let [below, here, above] =
            [bin - 1, bin, (bin + 1).min(powers.len() - 1)].map(|bin| powers[bin].max(1e-30).ln());
        let bend = below - 2.0 * here + above;
        let offset = if bend < 0.0 { (0.5 * (below - above) / bend).clamp(-0.5, 0.5) } else { 0.0 };
        let gain =
            if offset.abs() < 1e-4 { 1.0 } else { (PI * offset).sin() / (PI * offset * (1.0 - offset * offset)) };
        Tone { hertz: (bin as f32 + offset) * self.bin_hertz, amplitude: powers[bin].sqrt() / gain }
    }
}

/// Fills in the spectrogram and the peaks, and returns the amplitude of each peak.
fn follow(sound: &Stereo, transform: &Transform, curves: &mut [Curves; 2]) -> [Vec<f32>; 2] {
    // At the highest rates a longer hop keeps the work in bounds, and the picture has no room for more.
    let hop = HOP * (sound.rate as usize).div_ceil(48_000);
    let ratio = sound.rate as f32 / 2.0 / Curves::LOWEST_HERTZ;
    let edge =
        |band: usize| Curves::LOWEST_HERTZ * ratio.powf(band as f32 / SPECTROGRAM_BANDS as f32) / transform.bin_hertz;
    let edges: Vec<f32> = (0..=SPECTROGRAM_BANDS).map(edge).collect();
    let mut loudness: [Vec<f32>; 2] = Default::default();
    for start in (0..=sound.pairs.len().saturating_sub(transform.window.len())).step_by(hop) {
        for ((powers, curves), loudness) in
            transform.powers(&sound.pairs, start).iter().zip(&mut *curves).zip(&mut loudness)
        {
            let tone = transform.strongest(powers);
            curves.spectrogram.push(edges.windows(2).map(|band| band_power(powers, band[0], band[1])).collect());
            curves.peaks.push(Some(tone.hertz));
            curves.hop_seconds = hop as f32 / sound.rate as f32;
            loudness.push(tone.amplitude);
        }
    }
    loudness
}

fn measure_side(sound: &Stereo, channel: usize, transform: &Transform, curves: &mut Curves) -> Side {
    let samples: Vec<f32> = sound.pairs.iter().map(|pair| pair[channel]).collect();
    let rms = |part: &[f32]| {
        (part.iter().map(|&sample| f64::from(sample).powi(2)).sum::<f64>() / part.len().max(1) as f64).sqrt() as f32
    };
    let largest = |part: &[f32]| part.iter().fold(0.0f32, |largest, sample| largest.max(sample.abs()));
    let block = (sound.rate as usize / BLOCKS_A_SECOND).clamp(1, samples.len().max(1));
    curves.levels = samples.chunks_exact(block).map(|block| decibels(rms(block))).collect();
    curves.block_seconds = block as f32 / sound.rate as f32;
    let (loudest, max_db) = crate::peak(&curves.levels);
    let size = transform.window.len().min(samples.len());
    let start = (loudest * block).saturating_sub(size / 2).min(samples.len() - size);
    let powers = &transform.powers(&sound.pairs, start)[channel];
    let (silent, tone) = (largest(&samples) < SILENCE, transform.strongest(powers));
    curves.spectrum = powers.iter().map(|power| power.sqrt()).collect();
    curves.spectrum[crate::peak(&powers[1..]).0 + 1] = tone.amplitude;
    curves.wave = samples[start..start + size].to_vec();
    let at = |sample: usize| sound.span.start + Time::from_secs_f64(sample as f64 / f64::from(sound.rate));
    Side {
        silent,
        mean_db: decibels(rms(&samples)),
        min_db: curves.levels.iter().copied().fold(max_db, f32::min),
        max_db,
        peak_db: decibels(largest(&samples)),
        excerpt: Span::new(at(start), at(start + size)),
        strongest: (!silent).then_some(tone),
        wave_peak: largest(&curves.wave),
        wave_rms: rms(&curves.wave),
        ..Side::default()
    }
}

/// Windows of about half a second part 50 Hz from 60, and what three in four of them hold is neither speech nor a beat.
fn steady_tones(sound: &Stereo) -> [Vec<Tone>; 2] {
    const WINDOWS: usize = 24;
    /// In bins: the surroundings that a tone must stand 15 dB above.
    const REACH: usize = 12;
    const PROMINENCE: f32 = 32.0;
    let transform = Transform::new((sound.rate as usize / 2).next_power_of_two().min(sound.pairs.len()), sound.rate);
    let room = sound.pairs.len().saturating_sub(transform.window.len());
    let spectra: Vec<[Vec<f32>; 2]> =
        (0..WINDOWS).map(|index| transform.powers(&sound.pairs, room * index / (WINDOWS - 1))).collect();
    let quantile =
        |values: &mut [f32], share: usize| *values.select_nth_unstable_by(values.len() / share, f32::total_cmp).1;
    [0, 1].map(|channel| {
        let lasting =
            |bin: usize| quantile(&mut std::array::from_fn::<_, WINDOWS, _>(|index| spectra[index][channel][bin]), 4);
        let powers: Vec<f32> = (0..spectra[0][channel].len()).map(lasting).collect();
        let floor = (crate::peak(&powers[1..]).1 * 1e-5).max(SILENCE * SILENCE);
        let stands_out = |&bin: &usize| {
            let around = &powers[bin.saturating_sub(REACH)..(bin + REACH).min(powers.len())];
            powers[bin] > floor.max(powers[bin - 1])
                && powers[bin] >= powers[bin + 1]
                && powers[bin] > quantile(&mut around.to_vec(), 2) * PROMINENCE
        };
        let mut tones: Vec<Tone> =
            (2..powers.len() - 1).filter(stands_out).map(|bin| transform.tone_at(&powers, bin)).collect();
        tones.sort_by(|a, b| b.amplitude.total_cmp(&a.amplitude));
        tones.into_iter().take(MOST_STEADY_TONES).collect()
    })
}

fn silences(span: Span, [left, right]: &[Curves; 2]) -> Vec<Span> {
    let quiet: Vec<bool> =
        left.levels.iter().zip(&right.levels).map(|(left, right)| left.max(*right) < SILENT_DB).collect();
    let at = |block: usize| {
        if block == quiet.len() {
            span.end
        } else {
            span.start + Time::from_secs_f64((block as f32 * left.block_seconds).into())
        }
    };
    let (mut silences, mut start) = (Vec::new(), 0);
    for run in quiet.chunk_by(|a, b| a == b) {
        if run[0] && run.len() >= SILENT_BLOCKS.min(quiet.len()) {
            silences.push(Span::new(at(start), at(start + run.len())));
        }
        start += run.len();
    }
    silences
}
