//! Keeps a published graph as it is, but with its weights in a file that can be mapped, and signed if that is wanted.

use std::collections::HashSet;
use std::path::Path;

use prost::Message;
use prost::bytes::Bytes;

use super::builder::WeightsFile;
use super::proto::{DataType, NodeProto, TensorProto};
use crate::{Result, SenseError};

/// What need not be looked into stays encoded, and so loses no field.
#[derive(Message)]
struct Model {
    #[prost(int64, tag = 1)]
    ir_version: i64,
    #[prost(message, required, tag = 7)]
    graph: Graph,
    #[prost(bytes = "bytes", repeated, tag = 8)]
    opset_import: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 14)]
    metadata_props: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 25)]
    functions: Vec<Bytes>,
}

/// Without `value_info`, which would still call the signed weights unsigned.
#[derive(Message)]
struct Graph {
    #[prost(bytes = "bytes", repeated, tag = 1)]
    node: Vec<Bytes>,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(bytes = "bytes", repeated, tag = 5)]
    initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 11)]
    input: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = 12)]
    output: Vec<Bytes>,
}

pub fn rewrite(published: &Path, signed: bool, folder: &Path, name: &str) -> Result<()> {
    let mut model = Model::decode(Bytes::from(std::fs::read(published)?)).map_err(SenseError::load)?;
    let mut matrices_and_zeros = HashSet::new();
    for node in &model.graph.node {
        let node = NodeProto::decode(node.clone()).map_err(SenseError::load)?;
        // Without a zero point to move too, the sums would change.
        if let ("MatMulInteger", [_, matrix, _, zero]) = (node.op_type.as_str(), node.input.as_slice()) {
            matrices_and_zeros.extend([matrix.clone(), zero.clone()]);
        }
    }
    let mut weights = WeightsFile::create(folder, name)?;
    for encoded in &mut model.graph.initializer {
        let mut tensor = TensorProto::decode(encoded.clone()).map_err(SenseError::load)?;
        let is_turned =
            signed && tensor.data_type == DataType::Uint8 as i32 && matrices_and_zeros.contains(&tensor.name);
        if is_turned {
            tensor.data_type = DataType::Int8 as i32;
            tensor.raw_data.iter_mut().for_each(|byte| *byte ^= 0x80);
            tensor.int32_data.iter_mut().for_each(|number| *number -= 128);
        }
        if weights.take_if_large(&mut tensor)? || is_turned {
            *encoded = tensor.encode_to_vec().into();
        }
    }
    weights.finish(&model)
}
