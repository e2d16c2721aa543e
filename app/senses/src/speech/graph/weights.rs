//! The weights in a published ONNX export, found again under the names of the layers that they belong to.

use std::collections::HashMap;
use std::path::Path;

use prost::Message;

use super::proto::{DataType, GraphProto, ModelProto, TensorProto};
use crate::{Result, SenseError};

/// Each weight is `(byte - zero) * scale`.
pub struct Quantised {
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
    pub zero: u8,
    pub scale: f32,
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
        Self { shape: vec![columns, rows], bytes, ..*self }
    }
}

pub struct Weights {
    tensors: HashMap<String, TensorProto>,
    /// The export names matrices by number, but the nodes that use them by layer.
    matrices: HashMap<String, String>,
}

impl Weights {
    pub fn read(export: &Path) -> Result<Self> {
        let model = ModelProto::decode(std::fs::read(export)?.as_slice()).map_err(SenseError::load)?;
        let graph = model.graph.unwrap_or_default();
        let mut matrices = HashMap::new();
        let branches = graph.node.iter().flat_map(|node| &node.attribute).filter_map(|attribute| attribute.g.as_ref());
        for node in branches.chain([&graph]).flat_map(|graph: &GraphProto| &graph.node) {
            if let (Some(layer), Some(matrix)) = (node.name.strip_suffix("/MatMul_quant"), node.input.get(1)) {
                matrices.insert(plain(&layer[1..].replace('/', ".")), plain(matrix.trim_end_matches("_quantized")));
            }
        }
        Ok(Self {
            tensors: graph.initializer.into_iter().map(|tensor| (plain(&tensor.name), tensor)).collect(),
            matrices,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn tensor(&self, name: &str) -> Result<&TensorProto> {
        self.tensors.get(name).ok_or_else(|| SenseError::load(format!("it has no weights named {name}")))
    }

    pub fn floats(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        if !self.has(name) {
            return self.dequantised(name);
        }
        let tensor = self.tensor(name)?;
        let raw = tensor.raw_data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
        Ok((shape(tensor), raw.chain(tensor.float_data.iter().copied()).collect()))
    }

    fn dequantised(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let Quantised { shape, bytes, zero, scale } = self.quantised(name)?;
        // Moonshine's convolutions have an offset in place of a zero point.
        let offset = self.floats(&format!("{name}_zero_point"))?.1.first().copied().unwrap_or(0.0);
        Ok((shape, bytes.iter().map(|&byte| (f32::from(byte) - f32::from(zero)) * scale + offset).collect()))
    }

    /// A linear layer's weights, as inputs by outputs.
    pub fn matrix(&self, layer: &str) -> Result<Quantised> {
        self.quantised(self.matrices.get(layer).map_or(layer, String::as_str))
    }

    pub fn quantised(&self, name: &str) -> Result<Quantised> {
        let tensor = self.tensor(&format!("{name}_quantized"))?;
        let flip = if tensor.data_type == DataType::Int8 as i32 { 0x80 } else { 0 };
        let zero = self.tensor(&format!("{name}_zero_point"))?.int32_data.first().map_or(0, |&zero| zero as u8);
        let scale = self.floats(&format!("{name}_scale"))?.1[0];
        Ok(Quantised {
            shape: shape(tensor),
            bytes: tensor.raw_data.iter().map(|byte| byte ^ flip).collect(),
            zero: zero ^ flip,
            scale,
        })
    }
}

fn plain(name: &str) -> String {
    name.trim_start_matches("model.decoder.").replace("_merged_0", "")
}

fn shape(tensor: &TensorProto) -> Vec<usize> {
    tensor.dims.iter().map(|&side| side as usize).collect()
}
