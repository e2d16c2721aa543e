//! The weights in a published ONNX export, found again under the names of the layers that they belong to.

use std::collections::HashMap;
use std::path::Path;

use prost::Message;

use super::proto::{DataType, GraphProto, ModelProto, TensorProto};
use super::weights::{Quantised, Weights};
use crate::{Result, SenseError};

pub struct Export {
    tensors: HashMap<String, TensorProto>,
    /// The export names matrices by number, but the nodes that use them by layer.
    matrices: HashMap<String, String>,
}

impl Export {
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

    fn tensor(&self, name: &str) -> Result<&TensorProto> {
        self.tensors.get(name).ok_or_else(|| SenseError::load(format!("it has no weights named {name}")))
    }

    fn quantised(&self, name: &str) -> Result<Quantised> {
        let tensor = self.tensor(&format!("{name}_quantized"))?;
        let flip = if tensor.data_type == DataType::Int8 as i32 { 0x80 } else { 0 };
        let zero = self.tensor(&format!("{name}_zero_point"))?.int32_data.first().map_or(0, |&zero| zero as u8);
        let scale = self.floats(&format!("{name}_scale"))?.1[0];
        Ok(Quantised {
            shape: shape(tensor),
            bytes: tensor.raw_data.iter().map(|byte| byte ^ flip).collect(),
            zero: zero ^ flip,
            scales: vec![scale],
        })
    }
}

impl Weights for Export {
    fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    fn floats(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        if let Some(tensor) = self.tensors.get(name) {
            let raw = tensor.raw_data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
            return Ok((shape(tensor), raw.chain(tensor.float_data.iter().copied()).collect()));
        }
        let quantised = self.quantised(name)?;
        // Moonshine's convolutions have an offset in place of a zero point.
        let offset = self.floats(&format!("{name}_zero_point"))?.1.first().copied().unwrap_or(0.0);
        Ok((quantised.shape.clone(), quantised.floats().into_iter().map(|value| value + offset).collect()))
    }

    fn matrix(&self, layer: &str) -> Result<Quantised> {
        self.quantised(self.matrices.get(layer).map_or(layer, String::as_str))
    }

    fn vocabulary(&self) -> Result<Quantised> {
        self.quantised("embed_tokens.weight")
    }
}

fn plain(name: &str) -> String {
    name.trim_start_matches("model.decoder.").replace("_merged_0", "")
}

fn shape(tensor: &TensorProto) -> Vec<usize> {
    tensor.dims.iter().map(|&side| side as usize).collect()
}
