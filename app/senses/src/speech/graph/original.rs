//! OpenAI's own weights, from their safetensors file, brought to eight bits with a scale for each output.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::Metadata;

use super::weights::{Quantised, Weights};
use crate::{Result, SenseError};

/// The encoder's or the decoder's. Tensors are read one at a time, since the file may be larger than the memory.
pub struct Original {
    file: File,
    contents: Metadata,
    data_start: u64,
    prefix: String,
}

impl Original {
    pub fn open(path: &Path, half: &str) -> Result<Self> {
        let (mut file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact(&mut length)?;
        let (length, mut header) = (u64::from_le_bytes(length), Vec::new());
        (&file).take(length).read_to_end(&mut header)?;
        let contents = serde_json::from_slice(&header).map_err(SenseError::load)?;
        Ok(Self { file, contents, data_start: 8 + length, prefix: format!("model.{half}.") })
    }

    fn quantised_by_row(&self, name: &str) -> Result<Quantised> {
        let (shape, values) = self.floats(name)?;
        let (mut bytes, mut scales) = (Vec::with_capacity(values.len()), Vec::new());
        for row in values.chunks(shape[1]) {
            let scale = row.iter().fold(1e-20f32, |largest, value| largest.max(value.abs())) / 127.0;
            bytes.extend(row.iter().map(|value| (value / scale + 128.5) as u8));
            scales.push(scale);
        }
        Ok(Quantised { shape, bytes, zero: 128, scales })
    }
}

impl Weights for Original {
    fn has(&self, name: &str) -> bool {
        self.contents.info(&(self.prefix.clone() + name)).is_some()
    }

    fn floats(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let missing = || SenseError::load(format!("it has no weights named {name}"));
        let tensor = self.contents.info(&(self.prefix.clone() + name)).ok_or_else(missing)?;
        let mut bytes = vec![0; tensor.data_offsets.1 - tensor.data_offsets.0];
        self.file.read_exact_at(&mut bytes, self.data_start + tensor.data_offsets.0 as u64)?;
        let values = match tensor.dtype {
            Dtype::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            Dtype::F16 => bytes.as_chunks().0.iter().map(|&bytes| half::f16::from_le_bytes(bytes).to_f32()).collect(),
            _ => return Err(missing()),
        };
        Ok((tensor.shape.clone(), values))
    }

    fn matrix(&self, layer: &str) -> Result<Quantised> {
        Ok(self.quantised_by_row(&format!("{layer}.weight"))?.transposed())
    }

    fn vocabulary(&self) -> Result<Quantised> {
        self.quantised_by_row("embed_tokens.weight")
    }
}
