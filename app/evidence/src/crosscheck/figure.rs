//! Whether two numbers could be ways of giving one amount.

use std::ops::Range;

use crate::matching::is_digit;

/// A number, or several running, as in a year said in pairs, a time of day or a range.
pub struct Figure {
    pub parts: Vec<f64>,
    pub digits: String,
    pub written: String,
    /// Among the tokens of its phrase.
    pub place: Range<usize>,
}

impl Figure {
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self.parts.as_slice(), other.parts.as_slice()) {
            // Many languages part thousands with a point.
            (&[a], &[b]) if self.digits == other.digits && (a.max(b) - a.min(b) * 1e3).abs() < 0.5 => true,
            (&[a], &[b]) => is_short_for(a, b) || is_short_for(b, a) || self.is_scaled(other) || other.is_scaled(self),
            _ if self.digits.trim_matches('0') == other.digits.trim_matches('0') => true,
            (&[one], many) | (many, &[one]) => {
                let is_range = [self, other].iter().any(|figure| {
                    figure.parts.len() == 2
                        && figure.written.contains(['-', '–'])
                        && figure.written.starts_with(is_digit)
                });
                many.contains(&one)
                    || (many[0] <= 24.0 && many[0] % 12.0 == one)
                    || (is_range && (many[0]..=many[1]).contains(&one))
            }
            (ours, theirs) => ours[0] % 12.0 == theirs[0] % 12.0 && ours[1..] == theirs[1..],
        }
    }

    /// Tables leave out "million", and speakers do too. A fraction is spoken as a percentage.
    fn is_scaled(&self, bare: &Self) -> bool {
        if bare.parts[0] < 1.0 && is_short_for(self.parts[0], bare.parts[0] * 100.0) {
            return true;
        }
        let has_magnitude =
            |figure: &Self| figure.parts[0] >= 1e3 && !figure.written.ends_with(|c: char| c.is_ascii_digit());
        has_magnitude(self)
            && !has_magnitude(bare)
            && [1e3, 1e4, 1e6, 1e8, 1e9].iter().any(|by| is_short_for(self.parts[0] / by, bare.parts[0]))
    }

    pub fn is_near(&self, other: &Self) -> bool {
        (self.parts[0] - other.parts[0]).abs() <= 0.2 * self.parts[0].max(other.parts[0])
    }
}

/// Whether `short` is `full`, or what people say for it: rounded, without its decimals, or a year without its century.
fn is_short_for(short: f64, full: f64) -> bool {
    if full.fract() == 0.0
        && (1900.0..2100.0).contains(&full)
        && !(short > 0.0 && short % 1000.0 == 0.0 && full % 100.0 == 0.0)
    {
        return short == full || short == full % 100.0;
    }
    let is_whole_in = |step: &f64| ((short / step).round() * step - short).abs() < step * 1e-6;
    let step = (-6..13)
        .rev()
        .map(|power| 10f64.powi(power))
        .find(|step| *step <= short.max(1.0) && is_whole_in(step))
        .unwrap_or(1e-6);
    let is_rounded = |step: f64| (short - full).abs() < step / 2.0;
    let decimals = step.min(1.0);
    (is_rounded(step) && (short - full).abs() <= full * 0.05)
        || is_rounded(decimals * 1.001)
        || (0.0..decimals * 0.999).contains(&(full - short))
}
