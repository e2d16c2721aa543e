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

    /// Where there is a scale for each output, the outputs are the columns.
    pub fn floats(&self) -> Vec<f32> {
        let scaled = |(&byte, scale): (&u8, &f32)| (f32::from(byte) - f32::from(self.zero)) * scale;
        self.bytes.iter().zip(self.scales.iter().cycle()).map(scaled).collect()
    }
}
