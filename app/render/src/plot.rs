//! Axes, lines and heat maps, on a page of few colours so that its PNG stays small whatever it shows.

use evidence::{Fault, Rect, Size};

use crate::text::Pen;

/// The palette is these, then a ramp of greys for text, then one from black through yellow to white.
const COLOURS: [[u8; 3]; 4] = [[24, 24, 28], [58, 58, 66], [90, 200, 255], [255, 150, 110]];
const GRID: u8 = 1;
pub const SIDES: [u8; 2] = [2, 3];
const GREYS: u8 = 8;
const FIRST_GREY: u8 = COLOURS.len() as u8;
const HEATS: u8 = 32;
const FIRST_HEAT: u8 = FIRST_GREY + GREYS;
const TEXT_HEIGHT: u32 = 16;

pub struct Canvas {
    size: Size,
    pixels: Vec<u8>,
    pen: Pen,
}

pub struct Axis {
    pub title: &'static str,
    pub low: f32,
    pub high: f32,
    pub logarithmic: bool,
    pub ticks: Vec<(f32, String)>,
}

impl Axis {
    /// With ticks at round numbers, at most `most` of them, that are multiples of `finest`.
    pub fn linear(title: &'static str, low: f32, high: f32, most: usize, finest: f32) -> Self {
        let steps = (-4..6).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10f64.powi(power)));
        let fits = |step: &f64| *step >= f64::from(finest) * 0.99 && f64::from(high - low) / step < most as f64;
        let step = steps.into_iter().find(fits).unwrap_or(1e6);
        let decimals = (-step.log10()).ceil().max(0.0) as usize;
        let counts = (f64::from(low) / step - 1e-3).ceil() as i64..=(f64::from(high) / step + 1e-3).floor() as i64;
        let ticks = counts.map(|count| count as f64 * step).map(|value| (value as f32, format!("{value:.decimals$}")));
        Self { title, low, high, logarithmic: false, ticks: ticks.collect() }
    }

    /// From 0 at the low end to 1.
    fn share(&self, value: f32) -> f32 {
        match self.logarithmic {
            true => (value.max(f32::MIN_POSITIVE) / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        }
    }

    pub fn value(&self, share: f32) -> f32 {
        if self.logarithmic {
            self.low * (self.high / self.low).powf(share)
        } else {
            self.low + (self.high - self.low) * share
        }
    }
}

pub struct Plot<'a> {
    canvas: &'a mut Canvas,
    pub area: Rect,
    pub across: Axis,
    pub up: Axis,
}

impl Canvas {
    pub fn new(size: Size) -> Self {
        Self { size, pixels: vec![0; size.area() as usize], pen: Pen::new(TEXT_HEIGHT) }
    }

    fn fill(&mut self, area: Rect, colour: u8) {
        let area = area.intersection(self.size.rect());
        (area.y..area.bottom())
            .for_each(|y| self.pixels[(y * self.size.width + area.x) as usize..][..area.width as usize].fill(colour));
    }

    fn write(&mut self, left: u32, top: u32, text: &str) {
        self.pen.write(left, top, text, |x, y, ink| {
            if ink > 0.1 && x < self.size.width && y < self.size.height {
                self.pixels[(y * self.size.width + x) as usize] =
                    FIRST_GREY + (ink * f32::from(GREYS - 1)).round() as u8;
            }
        });
    }

    /// Draws a title and labelled axes in `room`.
    pub fn plot(&mut self, room: Rect, title: &str, across: Axis, up: Axis) -> Plot<'_> {
        let area = Rect::from_edges(
            room.x + 64,
            room.y + TEXT_HEIGHT * 3,
            room.right() - 26,
            room.bottom() - TEXT_HEIGHT * 2 - 8,
        );
        self.write(room.x + 8, room.y + 5, title);
        self.write(room.x + 8, room.y + TEXT_HEIGHT + 7, up.title);
        self.write(area.centre().0 - self.pen.width(across.title) / 2, area.bottom() + TEXT_HEIGHT + 5, across.title);
        let mut plot = Plot { canvas: self, area, across, up };
        plot.rule();
        plot
    }

    pub fn png(&self) -> Result<Vec<u8>, Fault> {
        let grey = |step: u8| [24 + step * (231 / (GREYS - 1)); 3];
        let heat = |step: u8| {
            let share = f32::from(step) / f32::from(HEATS - 1);
            [share / 0.7, share / 0.7, (share - 0.7) / 0.3].map(|level| (level * 255.0) as u8)
        };
        let palette = COLOURS.into_iter().chain((0..GREYS).map(grey)).chain((0..HEATS).map(heat));
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, self.size.width, self.size.height);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette.flatten().collect::<Vec<u8>>());
        encoder.set_compression(png::Compression::Fast);
        encoder.write_header().and_then(|mut writer| writer.write_image_data(&self.pixels)).map_err(crate::undrawn)?;
        Ok(bytes)
    }
}

impl Plot<'_> {
    fn x(&self, value: f32) -> u32 {
        self.area.x + (self.across.share(value).clamp(0.0, 1.0) * (self.area.width - 1) as f32).round() as u32
    }

    fn y(&self, value: f32) -> u32 {
        self.area.bottom() - 1 - (self.up.share(value).clamp(0.0, 1.0) * (self.area.height - 1) as f32).round() as u32
    }

    fn rule(&mut self) {
        let area = self.area;
        self.canvas.fill(Rect { x: area.x - 1, width: 1, ..area }, FIRST_GREY + GREYS / 2);
        self.canvas.fill(Rect { y: area.bottom(), height: 1, ..area }, FIRST_GREY + GREYS / 2);
        // From the right, so that where two labels would collide the end of the axis keeps its own.
        let mut taken = u32::MAX;
        for (value, label) in self.across.ticks.iter().rev() {
            let (x, half) = (self.x(*value), self.canvas.pen.width(label) / 2);
            if x + half + 4 < taken {
                self.canvas.fill(Rect { x, width: 1, height: area.height + 4, ..area }, GRID);
                self.canvas.write(x - half, area.bottom() + 4, label);
                taken = x - half;
            }
        }
        for (value, label) in &self.up.ticks {
            let y = self.y(*value);
            self.canvas.fill(Rect { x: area.x - 4, y, width: area.width + 4, height: 1 }, GRID);
            self.canvas.write((area.x - 7).saturating_sub(self.canvas.pen.width(label)), y - TEXT_HEIGHT / 2, label);
        }
    }

    /// The points are in order from left to right.
    pub fn line(&mut self, points: impl Iterator<Item = (f32, f32)>, colour: u8) {
        let mut last = None;
        for (across, up) in points {
            let (x, y) = (self.x(across), self.y(up));
            let (from_x, from_y): (u32, u32) = last.replace((x, y)).unwrap_or((x, y));
            let steps = x.saturating_sub(from_x).max(1);
            let height_at = |step: u32| (from_y * (steps - step) + y * step) / steps;
            for step in 0..steps {
                let (a, b) = (height_at(step), height_at(step + 1));
                self.canvas.fill(Rect { x: from_x + step, y: a.min(b), width: 1, height: a.abs_diff(b) + 2 }, colour);
            }
        }
    }

    pub fn dots(&mut self, points: impl Iterator<Item = (f32, f32)>, colour: u8) {
        points.for_each(|(across, up)| {
            self.canvas.fill(Rect { x: self.x(across), y: self.y(up) - 1, width: 2, height: 3 }, colour)
        });
    }

    /// `row` gives the heat, from 0 to 1, of equal bands across, for the stretch between two values of the upright axis.
    pub fn heat(&mut self, row: impl Fn(f32, f32) -> Vec<f32>) {
        let Rect { x, width, height, .. } = self.area;
        for step in 0..height {
            let value = |step: u32| self.up.value(step as f32 / height as f32);
            let bands = row(value(step), value(step + 1));
            let start = ((self.area.bottom() - 1 - step) * self.canvas.size.width + x) as usize;
            for (column, pixel) in self.canvas.pixels[start..][..width as usize].iter_mut().enumerate() {
                let heat = bands.get(column * bands.len() / width as usize).copied().unwrap_or(0.0);
                *pixel = FIRST_HEAT + (heat.clamp(0.0, 1.0) * f32::from(HEATS - 1)).round() as u8;
            }
        }
    }
}
