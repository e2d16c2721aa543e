//! Weights as the graphs take them, from either kind of file.

use crate::Result;

/// Each weight is `(byte - zero) * scale`, with one scale for all or one for each output.
pub struct Quantised {
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    pub zero: u8,
    pub scales: Vec<f32>,
}

/// Names are those of the layers, without the `model.encoder.` or `model.decoder.` before them.
pub trait Weights {
    fn has(&self, name: &str) -> bool;
    fn floats(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)>;
    /// A linear layer's, as inputs by outputs.
    fn matrix(&self, layer: &str) -> Result<Quantised>;
    /// A row for each token.
    fn vocabulary(&self) -> Result<Quantised>;
}

impl Quantised {
    pub fn transposed(&self) -> Self {
        let (rows, columns) = (self.shape[0], self.shape[1]);
        let mut bytes = vec![0; self.bytes.len()];
        // A few rows at a time, so that both sides stay in the cache.
        for first in (0..rows).step_by(64) {
            for column in 0..columns {
                for row in first..rows.min(first + 64) {
                    bytes[column * rows + row] = self.bytes[row * columns + column];
                }
            }
        }
        Self { shape: vec![columns, rows], bytes, zero: self.zero, scales: self.scales.clone() }
    }

    /// With no weight beyond 64, so that two products with bytes fit in 16 bits.
    pub fn narrowed(mut self) -> Self {
        let (columns, zero) = (self.shape[1], f32::from(self.zero));
        let mut divisors = vec![1.0f32; columns];
        for row in self.bytes.chunks(columns) {
            row.iter().zip(&mut divisors).for_each(|(&byte, by)| *by = by.max((f32::from(byte) - zero).abs() / 64.0));
        }
        for row in self.bytes.chunks_mut(columns) {
            row.iter_mut().zip(&divisors).for_each(|(byte, by)| *byte = ((f32::from(*byte) - zero) / by + 128.5) as u8);
        }
        let scales = divisors.iter().zip(self.scales.iter().cycle()).map(|(by, scale)| by * scale).collect();
        Self { zero: 128, scales, ..self }
    }

    /// Where there is a scale for each output, the outputs are the columns.
    pub fn floats(&self) -> Vec<f32> {
        let scaled = |(&byte, scale): (&u8, &f32)| (f32::from(byte) - f32::from(self.zero)) * scale;
        self.bytes.iter().zip(self.scales.iter().cycle()).map(scaled).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Quantised;

    #[test]
    fn narrow_weights_cannot_saturate_and_stay_within_half_a_step() {
        let wide = || Quantised { shape: vec![128, 2], bytes: (0..=255).collect(), zero: 128, scales: vec![1.0, 0.5] };
        let narrow = wide().narrowed();
        assert!(narrow.bytes.iter().all(|&byte| byte.abs_diff(narrow.zero) <= 64));
        assert!(wide().floats().iter().zip(narrow.floats()).all(|(wide, narrow)| (wide - narrow).abs() <= 1.0));
    }
}
