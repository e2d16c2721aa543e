//! The two transformers, layer by layer. Activations are shaped [1, tokens, width].

use models::Form;

use super::attention::{GATHER, SCORE};
use super::builder::Attribute::{Float, Int, Ints};
use super::builder::{Graph, Value};
use super::proto::DataType;
use super::weights::{Quantised, Weights};
use super::{Architecture, Family};
use crate::Result;

/// Moonshine turns this many dimensions of each head by position.
const ROTARY: usize = 32;
/// More than the 30 s of sound that an encoder is ever given.
const ROTARY_POSITIONS: usize = 1280;

pub struct Layers<'a> {
    graph: Graph,
    architecture: &'a Architecture,
    weights: &'a dyn Weights,
    form: Form,
    rotary_tables: Option<[Value; 2]>,
}

impl<'a> Layers<'a> {
    pub fn new(architecture: &'a Architecture, weights: &'a dyn Weights, form: Form) -> Self {
        Self { graph: Graph::default(), architecture, weights, form, rotary_tables: None }
    }

    /// The two exports name the same parts differently.
    fn named<T>(&self, whisper: T, moonshine: T) -> T {
        if self.architecture.family == Family::Whisper { whisper } else { moonshine }
    }

    pub fn encoder(mut self) -> Result<Graph> {
        let [sound, positions] = [DataType::Float, DataType::Int64].map(|kind| self.graph.input(kind));
        let x = match self.architecture.family {
            Family::Whisper => self.whisper_stem(&sound)?,
            Family::Moonshine => self.moonshine_stem(&sound)?,
        };
        let x = self.graph.transpose(&x, &[0, 2, 1]);
        let mut x = self.add_positions(x, &positions)?;
        for layer in 0..self.architecture.encoder_layers {
            let at = |name: &str| format!("layers.{layer}.{name}");
            let [query, key, value] = self.self_projections(&x, &positions, layer)?;
            let attended = self.graph.op(
                "MultiHeadAttention",
                &[&query, &key, &value],
                &[Int("num_heads", self.architecture.heads)],
            );
            x = self.add_linear(&x, &attended, &at(self.named("self_attn.out_proj", "self_attn.dense")))?;
            let normed = self.norm(&x, &at(self.named("final_layer_norm", "post_attention_layernorm")))?;
            x = self.add_gelu_block(&x, &normed, &at(self.named("", "mlp.")))?;
            if self.architecture.halved_after == Some(layer + 1) {
                let pairs = self.graph.reshape(&x, &[1, -1, 2, self.architecture.width as i64]);
                x = self.graph.op("ReduceMean", &[&pairs], &[Ints("axes", &[2]), Int("keepdims", 0)]);
            }
        }
        let x = self.norm(&x, "layer_norm")?;
        self.graph.output(&x, DataType::Float);
        Ok(self.graph)
    }

    pub fn memory(mut self) -> Result<Graph> {
        let hidden = self.graph.input(DataType::Float);
        for layer in 0..self.architecture.decoder_layers {
            for part in ["k_proj", "v_proj"] {
                let projected = self.linear(&hidden, &format!("layers.{layer}.encoder_attn.{part}"))?;
                let projected = self.graph.reshape(&projected, &[-1, self.architecture.width as i64]);
                let sizes = self.graph.op("Abs", &[&projected], &[]);
                let largest = self.graph.op("ReduceMax", &[&sizes], &[Ints("axes", &[0]), Int("keepdims", 0)]);
                let step = self.graph.floats(&[], &[1.0 / 127.0]);
                let scales = self.graph.op("Mul", &[&largest, &step], &[]);
                let zeros =
                    self.graph.constant(DataType::Int8, &[self.architecture.width], vec![0; self.architecture.width]);
                let by_channel = self.graph.transpose(&projected, &[1, 0]);
                let bytes = self.graph.op("QuantizeLinear", &[&by_channel, &scales, &zeros], &[Int("axis", 0)]);
                self.graph.output(&bytes, DataType::Int8);
                self.graph.output(&scales, DataType::Float);
            }
        }
        Ok(self.graph)
    }

    pub fn decoder(mut self) -> Result<Graph> {
        let [tokens, positions] = [(); 2].map(|()| self.graph.input(DataType::Int64));
        let [mask, reach] = [DataType::Float, DataType::Int64].map(|kind| self.graph.input(kind));
        let vocabulary = self.weights.vocabulary()?;
        let count = vocabulary.shape[0];
        let scales =
            self.graph.floats(&[count, 1], &Vec::from_iter(vocabulary.scales.iter().cycle().take(count).copied()));
        let [table, one, zero] = self.quantised(Quantised { scales: vec![1.0], ..vocabulary });
        let [rows, scales] = [table, scales].map(|table| self.graph.op("Gather", &[&table, &tokens], &[]));
        let x = self.graph.op("DequantizeLinear", &[&rows, &one, &zero], &[]);
        let x = self.graph.op("Mul", &[&x, &scales], &[]);
        let mut x = self.add_positions(x, &positions)?;
        let (mut presents, mut timing) = (Vec::new(), Vec::new());
        for layer in 0..self.architecture.decoder_layers {
            let at = |name: &str| format!("layers.{layer}.{name}");
            let [past_key, past_value] = [(); 2].map(|()| self.graph.input(DataType::Float));
            let [query, key, value] = self.self_projections(&x, &positions, layer)?;
            let [key, value] = [(past_key, key), (past_value, value)].map(|(past, new)| {
                let new = self.split_heads(&new);
                self.graph.op("Concat", &[&past, &new], &[Int("axis", 1)])
            });
            let attended = self.attend(&query, &key, &value, &mask);
            x = self.add_linear(&x, &attended, &at(self.named("self_attn.out_proj", "self_attn.dense")))?;
            presents.extend([key, value]);

            let normed = self.norm(&x, &at(self.named("encoder_attn_layer_norm", "post_attention_layernorm")))?;
            let query = self.linear(&normed, &at("encoder_attn.q_proj"))?;
            let (attended, attention) = self.listen(&query, &reach);
            x = self.add_linear(&x, &attended, &at(self.named("encoder_attn.out_proj", "encoder_attn.dense")))?;
            let heads = self.architecture.timing_heads.iter().filter(|(of, _)| *of == layer);
            let heads: Vec<i64> = heads.map(|&(_, head)| head as i64).collect();
            if !heads.is_empty() {
                let chosen = self.graph.integers(&heads);
                let chosen = self.graph.op("Gather", &[&attention, &chosen], &[]);
                // Every token's maps are kept until the search ends, and one for each of 64 heads is too much.
                let averaged = (heads.len() == self.architecture.heads)
                    .then(|| self.graph.op("ReduceMean", &[&chosen], &[Ints("axes", &[0])]));
                timing.push(averaged.unwrap_or(chosen));
            }

            let normed = self.norm(&x, &at(self.named("final_layer_norm", "final_layernorm")))?;
            x = match self.architecture.family {
                Family::Whisper => self.add_gelu_block(&x, &normed, &at(""))?,
                Family::Moonshine => self.add_gated_block(&x, &normed, &at("mlp."))?,
            };
        }
        let x = self.norm(&x, self.named("layer_norm", "norm"))?;
        let timing = self.graph.op("Concat", &Vec::from_iter(timing.iter().map(String::as_str)), &[Int("axis", 0)]);
        [x, timing].iter().chain(&presents).for_each(|value| self.graph.output(value, DataType::Float));
        Ok(self.graph)
    }

    /// Among the tokens from `first` on.
    pub fn likelihoods(mut self, first: usize) -> Result<Graph> {
        let (hidden, mut vocabulary) = (self.graph.input(DataType::Float), self.weights.vocabulary()?);
        vocabulary.shape[0] -= first;
        vocabulary.bytes.drain(..first * self.architecture.width);
        vocabulary.scales.drain(..first.min(vocabulary.scales.len() - 1));
        let logits = self.multiply(&hidden, vocabulary.transposed(), "");
        let likelihoods = self.graph.op("LogSoftmax", &[&logits], &[]);
        self.graph.output(&likelihoods, DataType::Float);
        Ok(self.graph)
    }

    fn whisper_stem(&mut self, mel: &str) -> Result<Value> {
        let x = self.convolve(mel, "conv1", 1, 1, "Gelu")?;
        self.convolve(&x, "conv2", 2, 1, "Gelu")
    }

    fn moonshine_stem(&mut self, samples: &str) -> Result<Value> {
        let x = self.convolve(samples, "conv1", 64, 0, "Tanh")?;
        // A group norm with a single group. The export kept no names for its gain and bias.
        let flat = self.graph.reshape(&x, &[1, 1, -1]);
        let [one, zero] = [1.0, 0.0].map(|value| self.graph.floats(&[1], &[value]));
        let flat = self.graph.op("InstanceNormalization", &[&flat, &one, &zero], &[]);
        let mut x = self.graph.reshape(&flat, &[1, self.architecture.width as i64, -1]);
        for (op, name) in [("Mul", "onnx::Mul_1942"), ("Add", "onnx::Add_1943")] {
            let operand = self.weight(name)?;
            x = self.graph.op(op, &[&x, &operand], &[]);
        }
        let x = self.convolve(&x, "conv2", 3, 0, "Gelu")?;
        self.convolve(&x, "conv3", 2, 0, "Gelu")
    }

    fn convolve(&mut self, x: &str, name: &str, stride: i64, padding: i64, activation: &str) -> Result<Value> {
        let (weight, bias) = (self.weight(&format!("{name}.weight"))?, self.bias(name)?);
        let x = self.graph.op(
            "Conv",
            &[x, &weight, &bias],
            &[Ints("strides", &[stride]), Ints("pads", &[padding, padding])],
        );
        Ok(self.graph.op(activation, &[&x], &[]))
    }

    fn add_positions(&mut self, x: Value, positions: &str) -> Result<Value> {
        if self.architecture.family == Family::Moonshine {
            return Ok(x);
        }
        let table = self.weight("embed_positions.weight")?;
        let rows = self.graph.op("Gather", &[&table, positions], &[]);
        Ok(self.graph.op("Add", &[&x, &rows], &[]))
    }

    fn self_projections(&mut self, x: &str, positions: &str, layer: usize) -> Result<[Value; 3]> {
        let normed =
            self.norm(x, &format!("layers.{layer}.{}", self.named("self_attn_layer_norm", "input_layernorm")))?;
        let [query, key, value] =
            ["q", "k", "v"].map(|part| self.linear(&normed, &format!("layers.{layer}.self_attn.{part}_proj")));
        Ok([self.rotate(query?, positions), self.rotate(key?, positions), value?])
    }

    fn rotate(&mut self, x: Value, positions: &str) -> Value {
        if self.architecture.family == Family::Whisper {
            return x;
        }
        let pairs = ROTARY / 2;
        let angle = |cell: usize| (cell / pairs) as f32 * 10_000f32.powf(-((cell % pairs) as f32) / pairs as f32);
        let table = |of: fn(f32) -> f32| (0..ROTARY_POSITIONS * pairs).map(angle).map(of).collect::<Vec<_>>();
        let tables = || [f32::cos, f32::sin].map(|of| self.graph.floats(&[ROTARY_POSITIONS, pairs], &table(of)));
        let [cosines, sines] = self.rotary_tables.get_or_insert_with(tables);
        let settings =
            [Int("interleaved", 1), Int("num_heads", self.architecture.heads), Int("rotary_embedding_dim", ROTARY)];
        self.graph.op("RotaryEmbedding", &[&x, positions, cosines, sines], &settings)
    }

    /// To [heads, tokens, head width].
    fn split_heads(&mut self, x: &str) -> Value {
        let x = self.graph.reshape(
            x,
            &[-1, self.architecture.heads as i64, (self.architecture.width / self.architecture.heads) as i64],
        );
        self.graph.transpose(&x, &[1, 0, 2])
    }

    fn score_scale(&self) -> f32 {
        ((self.architecture.width / self.architecture.heads) as f32).sqrt().recip()
    }

    fn attend(&mut self, query: &str, key: &str, value: &str, mask: &str) -> Value {
        let query = self.split_heads(query);
        let scores =
            self.graph.op("FusedMatMul", &[&query, key], &[Int("transB", 1), Float("alpha", self.score_scale())]);
        let scores = self.graph.op("Add", &[&scores, mask], &[]);
        let attention = self.graph.op("Softmax", &[&scores], &[]);
        let gathered = self.graph.op("MatMul", &[&attention, value], &[]);
        let gathered = self.graph.transpose(&gathered, &[1, 0, 2]);
        self.graph.reshape(&gathered, &[1, -1, self.architecture.width as i64])
    }

    /// What the queries gather from one layer's memory, and the attention that they gathered it with.
    fn listen(&mut self, query: &str, reach: &str) -> (Value, Value) {
        let [keys, key_scales, values, value_scales] =
            [DataType::Int8, DataType::Float, DataType::Int8, DataType::Float].map(|kind| self.graph.input(kind));
        let scale = self.graph.floats(&[], &[self.score_scale()]);
        let query =
            [key_scales, scale].iter().fold(query.to_owned(), |query, by| self.graph.op("Mul", &[&query, by], &[]));
        let query = self.split_heads(&query);
        let scores = self.graph.op(SCORE, &[&query, &keys, reach], &[]);
        let attention = self.graph.op("Softmax", &[&scores], &[]);
        let gathered = self.graph.op(GATHER, &[&attention, &values, reach], &[]);
        (self.graph.op("Mul", &[&gathered, &value_scales], &[]), attention)
    }

    fn add_gelu_block(&mut self, x: &str, normed: &str, prefix: &str) -> Result<Value> {
        let wide = self.linear(normed, &format!("{prefix}fc1"))?;
        let wide = self.graph.op("Gelu", &[&wide], &[]);
        self.add_linear(x, &wide, &format!("{prefix}fc2"))
    }

    fn add_gated_block(&mut self, x: &str, normed: &str, prefix: &str) -> Result<Value> {
        let both = self.linear(normed, &format!("{prefix}up_proj"))?;
        let half = self.architecture.width as i64 * 4;
        let [wide, gate] = [0, half].map(|start| {
            let [start, end, axis] = [start, start + half, 2].map(|value| self.graph.integers(&[value]));
            self.graph.op("Slice", &[&both, &start, &end, &axis], &[])
        });
        let opening = self.graph.op("Sigmoid", &[&gate], &[]);
        let gate = self.graph.op("Mul", &[&gate, &opening], &[]);
        let wide = self.graph.op("Mul", &[&wide, &gate], &[]);
        self.add_linear(x, &wide, &format!("{prefix}down_proj"))
    }

    fn add_linear(&mut self, x: &str, input: &str, name: &str) -> Result<Value> {
        let addend = self.linear(input, name)?;
        Ok(self.graph.op("Add", &[x, &addend], &[]))
    }

    fn linear(&mut self, x: &str, name: &str) -> Result<Value> {
        let bias = self.bias(name)?;
        Ok(self.multiply(x, self.weights.matrix(name)?, &bias))
    }

    fn multiply(&mut self, x: &str, matrix: Quantised, bias: &str) -> Value {
        if self.form == Form::Float {
            let matrix = self.graph.floats(&matrix.shape, &matrix.floats());
            let product = self.graph.op("MatMul", &[x, &matrix], &[]);
            return if bias.is_empty() { product } else { self.graph.op("Add", &[&product, bias], &[]) };
        }
        let [matrix, scale, zero] = self.quantised(if self.form == Form::Narrow { matrix.narrowed() } else { matrix });
        self.graph.op("DynamicQuantizeMatMul", &[x, &matrix, &scale, &zero, bias], &[])
    }

    fn quantised(&mut self, Quantised { shape, mut bytes, zero, scales }: Quantised) -> [Value; 3] {
        let (kind, flip) = if matches!(self.form, Form::Signed | Form::Narrow) {
            (DataType::Int8, 0x80)
        } else {
            (DataType::Uint8, 0)
        };
        bytes.iter_mut().for_each(|byte| *byte ^= flip);
        [
            self.graph.constant(kind, &shape, bytes),
            self.graph.floats(&[scales.len()][..usize::from(scales.len() > 1)], &scales),
            self.graph.constant(kind, &[], vec![zero ^ flip]),
        ]
    }

    fn norm(&mut self, x: &str, name: &str) -> Result<Value> {
        let (gain, bias) = (self.weight(&format!("{name}.weight"))?, self.bias(name)?);
        Ok(self.graph.op("LayerNormalization", &[x, &gain, &bias], &[]))
    }

    /// An empty name where the layer has none.
    fn bias(&mut self, layer: &str) -> Result<Value> {
        let name = format!("{layer}.bias");
        if self.weights.has(&name) { self.weight(&name) } else { Ok(Value::new()) }
    }

    fn weight(&mut self, name: &str) -> Result<Value> {
        let (shape, values) = self.weights.floats(name)?;
        Ok(self.graph.floats(&shape, &values))
    }
}
