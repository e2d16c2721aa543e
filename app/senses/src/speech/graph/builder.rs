//! Writes an ONNX graph, with its large weights in a file beside it so that ONNX Runtime maps them.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use prost::Message;

use super::attention;
use super::proto::{
    AttributeProto, AttributeType, DataType, GraphProto, ModelProto, NodeProto, OperatorSetIdProto,
    StringStringEntryProto, TensorProto, TensorTypeProto, TypeProto, ValueInfoProto,
};
use crate::Result;

/// ONNX Runtime's own fused operators.
const FUSED: [&str; 5] = ["DynamicQuantizeMatMul", "FusedMatMul", "Gelu", "MultiHeadAttention", "RotaryEmbedding"];
const FUSED_DOMAIN: &str = "com.microsoft";
const PAGE: usize = 4096;

/// The name of a value in the graph.
pub type Value = String;

pub enum Attribute<'a> {
    Int(&'a str, usize),
    Ints(&'a str, &'a [i64]),
    Float(&'a str, f32),
}

#[derive(Default)]
pub struct Graph(GraphProto);

impl Graph {
    fn name(&self) -> Value {
        format!("v{}", self.0.node.len() + self.0.initializer.len() + self.0.input.len())
    }

    fn info(name: &str, kind: DataType) -> ValueInfoProto {
        let tensor_type = Some(TensorTypeProto { elem_type: kind as i32 });
        ValueInfoProto { name: name.into(), r#type: Some(TypeProto { tensor_type }) }
    }

    pub fn input(&mut self, kind: DataType) -> Value {
        let name = self.name();
        self.0.input.push(Self::info(&name, kind));
        name
    }

    pub fn output(&mut self, value: &str, kind: DataType) {
        self.0.output.push(Self::info(value, kind));
    }

    pub fn constant(&mut self, kind: DataType, shape: &[usize], raw_data: Vec<u8>) -> Value {
        let (name, dims) = (self.name(), shape.iter().map(|&side| side as i64).collect());
        self.0.initializer.push(TensorProto {
            name: name.clone(),
            data_type: kind as i32,
            dims,
            raw_data,
            ..Default::default()
        });
        name
    }

    pub fn floats(&mut self, shape: &[usize], values: &[f32]) -> Value {
        self.constant(DataType::Float, shape, values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn integers(&mut self, values: &[i64]) -> Value {
        self.constant(DataType::Int64, &[values.len()], values.iter().flat_map(|value| value.to_le_bytes()).collect())
    }

    pub fn op(&mut self, op: &str, inputs: &[&str], attributes: &[Attribute]) -> Value {
        let attribute = |attribute: &Attribute| {
            let of = |name: &str, kind: AttributeType| AttributeProto {
                name: name.into(),
                r#type: kind as i32,
                ..Default::default()
            };
            match *attribute {
                Attribute::Int(name, i) => AttributeProto { i: i as i64, ..of(name, AttributeType::Int) },
                Attribute::Ints(name, ints) => AttributeProto { ints: ints.to_vec(), ..of(name, AttributeType::Ints) },
                Attribute::Float(name, f) => AttributeProto { f, ..of(name, AttributeType::Float) },
            }
        };
        let domain = match op {
            attention::SCORE | attention::GATHER => attention::DOMAIN,
            _ if FUSED.contains(&op) => FUSED_DOMAIN,
            _ => "",
        };
        let name = self.name();
        self.0.node.push(NodeProto {
            op_type: op.into(),
            domain: domain.into(),
            // An absent bias comes last, and ONNX Runtime can crash if it is given as an empty name.
            input: inputs.iter().filter(|input| !input.is_empty()).map(|&input| input.into()).collect(),
            output: vec![name.clone()],
            attribute: attributes.iter().map(attribute).collect(),
            ..Default::default()
        });
        name
    }

    pub fn reshape(&mut self, value: &str, shape: &[i64]) -> Value {
        let shape = self.integers(shape);
        self.op("Reshape", &[value, &shape], &[])
    }

    pub fn transpose(&mut self, value: &str, order: &[i64]) -> Value {
        self.op("Transpose", &[value], &[Attribute::Ints("perm", order)])
    }

    pub fn save(mut self, folder: &Path, name: &str) -> Result<()> {
        let mut weights = WeightsFile::create(folder, name)?;
        self.0.initializer.iter_mut().try_for_each(|tensor| weights.take_if_large(tensor).map(drop))?;
        self.0.name = name.into();
        let opset_import = [("", 17), (FUSED_DOMAIN, 1), (attention::DOMAIN, 1)]
            .map(|(domain, version)| OperatorSetIdProto { domain: domain.into(), version });
        weights.finish(&ModelProto { ir_version: 8, opset_import: opset_import.into(), graph: Some(self.0) })
    }
}

/// `NAME.weights`, beside `NAME.onnx`.
pub struct WeightsFile {
    file: File,
    path: PathBuf,
    length: usize,
}

impl WeightsFile {
    pub fn create(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name).with_extension("weights");
        Ok(Self { file: File::create(&path)?, path, length: 0 })
    }

    /// Says whether it has.
    pub fn take_if_large(&mut self, tensor: &mut TensorProto) -> Result<bool> {
        if tensor.raw_data.len() < PAGE {
            return Ok(false);
        }
        let mut bytes = std::mem::take(&mut tensor.raw_data);
        let location = self.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let place = [("location", location), ("offset", self.length.to_string()), ("length", bytes.len().to_string())];
        tensor.external_data = place.map(|(key, value)| StringStringEntryProto { key: key.into(), value }).into();
        tensor.is_external = true;
        bytes.resize(bytes.len().next_multiple_of(PAGE), 0);
        self.length += bytes.len();
        Ok(self.file.write_all(&bytes).map(|()| true)?)
    }

    /// Writes the graph.
    pub fn finish(self, model: &impl Message) -> Result<()> {
        let mut graph = File::create(self.path.with_extension("onnx"))?;
        graph.write_all(&model.encode_to_vec())?;
        Ok(self.file.sync_all().and(graph.sync_all())?)
    }
}
