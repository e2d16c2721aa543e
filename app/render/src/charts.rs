//! The five charts of a span of sound, left above right. Both sides share their scales of loudness.

use evidence::acoustics::{Acoustics, Curves, View, band_power};
use evidence::{Fault, Rect, Size};

use crate::plot::{Axis, Canvas, SIDES};

const ONE: Size = Size::new(1024, 1024);
const ALL: Size = Size::new(1536, 1024);
const LOWEST_IN_SPECTRUM: f32 = 10.0;

/// A PNG.
pub fn render(acoustics: &Acoustics, curves: &[Curves; 2], view: View) -> Result<Vec<u8>, Fault> {
    let (size, rows): (Size, &[&[View]]) = match view {
        View::All => (ALL, &[&[View::Level, View::Peak, View::Wave], &[View::Spectrum, View::Spectrogram]]),
        _ => (ONE, &[&[view]]),
    };
    let mut charts = Charts { canvas: Canvas::new(size), acoustics, curves };
    for (views, row) in rows.iter().zip(0..) {
        let (width, height) = (size.width / views.len() as u32, size.height / rows.len() as u32 / 2);
        for (view, column) in views.iter().zip(0..) {
            let rooms = [0, 1].map(|side| Rect { x: column * width, y: (row * 2 + side) * height, width, height });
            match view {
                View::Level | View::All => charts.level(rooms),
                View::Spectrum => charts.spectrum(rooms),
                View::Spectrogram => charts.spectrogram(rooms),
                View::Peak => charts.peak(rooms),
                View::Wave => charts.wave(rooms),
            }
        }
    }
    charts.canvas.png()
}

struct Charts<'a> {
    canvas: Canvas,
    acoustics: &'a Acoustics,
    curves: &'a [Curves; 2],
}

impl Charts<'_> {
    fn title(&self, chart: &str, side: usize, facts: &str) -> String {
        let facts = if self.acoustics.sides[side].silent { "silent" } else { facts };
        format!("{chart}, {}: {facts}", ["left", "right"][side])
    }

    fn start(&self) -> f32 {
        self.acoustics.span.start.as_secs_f64() as f32
    }

    fn seconds(&self) -> Axis {
        Axis::linear("time, s", self.start(), self.acoustics.span.end.as_secs_f64() as f32, 6, 0.0)
    }

    fn hertz(&self, low: f32) -> Axis {
        let high = self.acoustics.sample_rate as f32 / 2.0;
        let ticks =
            [50.0, 100.0, 500.0, 1000.0, 5000.0, 10_000.0].into_iter().filter(|&tick| tick < high).chain([high]);
        Axis {
            title: "frequency, Hz",
            low,
            high,
            logarithmic: true,
            ticks: ticks.map(|tick| (tick, format!("{tick:.0}"))).collect(),
        }
    }

    fn level(&mut self, rooms: [Rect; 2]) {
        let sides = &self.acoustics.sides;
        let low = sides.iter().map(|side| side.min_db.min(side.mean_db - 6.0)).fold(f32::MAX, f32::min);
        let high = sides.iter().map(|side| side.max_db.max(side.mean_db + 6.0)).fold(f32::MIN, f32::max);
        for (side, (curves, room)) in self.curves.iter().zip(rooms).enumerate() {
            let facts = format!("mean {:.1} dBFS, peak {:.1}", sides[side].mean_db, sides[side].peak_db);
            let up = Axis::linear(
                "RMS of 20 ms, dBFS",
                (low / 5.0).floor() * 5.0,
                (high / 5.0).ceil() * 5.0,
                ticks_in(room),
                5.0,
            );
            let (title, across, start) = (self.title("Level", side, &facts), self.seconds(), self.start());
            let points = curves
                .levels
                .iter()
                .enumerate()
                .map(|(block, &level)| (start + (block as f32 + 0.5) * curves.block_seconds, level));
            self.canvas.plot(room, &title, across, up).line(points, SIDES[side]);
        }
    }

    fn spectrum(&mut self, rooms: [Rect; 2]) {
        let (low, high) = decades(self.curves.iter().flat_map(|curves| &curves.spectrum[1..]).copied().collect());
        for (side, (curves, room)) in self.curves.iter().zip(rooms).enumerate() {
            let numbers = &self.acoustics.sides[side];
            let facts = numbers.strongest.map(|tone| {
                format!(
                    "at {:.2} s, strongest {:.1} Hz, amplitude {:.3}",
                    numbers.excerpt.middle().as_secs_f64(),
                    tone.hertz,
                    tone.amplitude
                )
            });
            let ticks = (low..=high).map(|power| {
                (10f32.powi(power), if power >= -2 { 10f64.powi(power).to_string() } else { format!("1e{power}") })
            });
            let up = Axis {
                title: "amplitude, full scale = 1",
                low: 10f32.powi(low),
                high: 10f32.powi(high),
                logarithmic: true,
                ticks: ticks.collect(),
            };
            let (title, across) =
                (self.title("Spectrum", side, &facts.unwrap_or_default()), self.hertz(LOWEST_IN_SPECTRUM));
            let mut plot = self.canvas.plot(room, &title, across, up);
            let (powers, bin) = (
                Vec::from_iter(curves.spectrum.iter().map(|amplitude| amplitude * amplitude)),
                self.acoustics.resolution_hz(),
            );
            let edges: Vec<f32> =
                (0..=plot.area.width).map(|column| plot.across.value(column as f32 / plot.area.width as f32)).collect();
            plot.line(
                edges.windows(2).map(|band| (band[0], band_power(&powers, band[0] / bin, band[1] / bin).sqrt())),
                SIDES[side],
            );
            // The mean over a column would hide how high a narrow peak is.
            plot.dots(numbers.strongest.iter().map(|tone| (tone.hertz, tone.amplitude)), SIDES[1 - side]);
        }
    }

    fn spectrogram(&mut self, rooms: [Rect; 2]) {
        let all = || self.curves.iter().flat_map(|curves| curves.spectrogram.iter().flatten()).copied();
        let (low, high) = decades(all().step_by(97).chain([all().fold(0.0, f32::max)]).map(f32::sqrt).collect());
        for (side, (curves, room)) in self.curves.iter().zip(rooms).enumerate() {
            let facts = format!("black {} dB, yellow, white {} dB", low * 20, high * 20);
            let (title, across, up, start) = (
                self.title("Spectrogram", side, &facts),
                self.hertz(Curves::LOWEST_HERTZ),
                self.seconds(),
                self.start(),
            );
            let hop = |at: f32| ((at - start).max(0.0) / curves.hop_seconds) as usize;
            self.canvas.plot(room, &title, across, up).heat(|from, to| {
                let hops = curves
                    .spectrogram
                    .get(hop(from)..hop(to).max(hop(from) + 1).min(curves.spectrogram.len()))
                    .unwrap_or_default();
                let heat = |band: usize| {
                    let power = hops.iter().map(|bands| bands[band]).sum::<f32>() / hops.len() as f32;
                    (power.max(1e-30).log10() / 2.0 - low as f32) / (high - low) as f32
                };
                (0..hops.first().map_or(0, Vec::len)).map(heat).collect()
            });
        }
    }

    fn peak(&mut self, rooms: [Rect; 2]) {
        for (side, (curves, room)) in self.curves.iter().zip(rooms).enumerate() {
            let heard = || curves.peaks.iter().flatten().copied();
            let (low, high) = (heard().reduce(f32::min).unwrap_or(0.0), heard().reduce(f32::max).unwrap_or(0.0));
            let margin = ((high - low) * 0.1).max(10.0);
            let up = Axis::linear("frequency, Hz", (low - margin).max(0.0), high + margin, ticks_in(room), 1.0);
            let (title, across, start) = (
                self.title("Peak frequency", side, &format!("{low:.0} to {high:.0} Hz")),
                self.seconds(),
                self.start(),
            );
            let points = curves
                .peaks
                .iter()
                .enumerate()
                .filter_map(|(hop, hertz)| Some((start + hop as f32 * curves.hop_seconds, (*hertz)?)));
            self.canvas.plot(room, &title, across, up).dots(points, SIDES[side]);
        }
    }

    fn wave(&mut self, rooms: [Rect; 2]) {
        let reach = self.acoustics.sides.iter().map(|side| side.wave_peak * 1.05).fold(0.001, f32::max);
        let sample = 1000.0 / self.acoustics.sample_rate as f32;
        for (side, (curves, room)) in self.curves.iter().zip(rooms).enumerate() {
            let numbers = &self.acoustics.sides[side];
            let facts = format!("from {:.3} s, peak {:.3}", numbers.excerpt.start.as_secs_f64(), numbers.wave_peak);
            let across = Axis::linear("time, ms", 0.0, curves.wave.len().max(1) as f32 * sample, 6, 0.0);
            let up = Axis::linear("sample, full scale = 1", -reach, reach, ticks_in(room), 0.0);
            let (title, points) = (
                self.title("Wave", side, &facts),
                curves.wave.iter().enumerate().map(|(index, &value)| (index as f32 * sample, value)),
            );
            self.canvas.plot(room, &title, across, up).line(points, SIDES[side]);
        }
    }
}

fn ticks_in(room: Rect) -> usize {
    room.height as usize / 40
}

/// The powers of ten that hold the amplitudes: from the largest, three to six down, by the second percentile.
fn decades(mut amplitudes: Vec<f32>) -> (i32, i32) {
    amplitudes.sort_by(f32::total_cmp);
    let power = |index: usize| amplitudes.get(index).map_or(-9.0, |amplitude| amplitude.max(1e-9).log10());
    // A full-scale sine that reads a hair over 1 should not cost a decade.
    let high = ((power(amplitudes.len().wrapping_sub(1)) - 0.01).ceil() as i32).max(-3);
    ((power(amplitudes.len() / 50).floor() as i32).clamp(high - 6, high - 3), high)
}
