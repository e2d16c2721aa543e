//! Reads one line of text.

use std::sync::Arc;

use evidence::Size;
use evidence::matching::one_line;
use evidence::signal::{Reading, Rgb};
use models::Model;
use yaml_rust2::YamlLoader;

use super::LINE_HEIGHT;
use crate::runtime::Network;
use crate::{Result, Runtime, SenseError, peak};

pub struct Recogniser {
    network: Network,
    /// What each class stands for. The first is the blank between characters.
    classes: Vec<String>,
}

impl Recogniser {
    pub fn load(runtime: &Arc<Runtime>, model: Model) -> Result<Self> {
        let network = Network::new(runtime, runtime.models.path(model, "recogniser.onnx"), runtime.lanes)?;
        let characters: Vec<String> = if model == Model::OcrSmall {
            let listed = network.with_session(|session| Ok(session.metadata()?.custom("character")))?;
            listed.unwrap_or_default().lines().map(str::to_owned).collect()
        } else {
            let settings = std::fs::read_to_string(runtime.models.path(model, "recogniser.yml"))?;
            let settings = YamlLoader::load_from_str(&settings).map_err(SenseError::load)?;
            let listed = settings.iter().flat_map(|document| document["PostProcess"]["character_dict"].clone());
            listed.filter_map(|character| character.into_string()).collect()
        };
        Ok(Self { network, classes: [vec![String::new()], characters, vec![" ".to_owned()]].concat() })
    }

    /// The reading, and how sure the model was at its weakest point.
    pub fn read(&self, line: &Rgb) -> Result<(Reading, f32)> {
        let size = Size::new(line.size.width.next_multiple_of(8).max(LINE_HEIGHT), LINE_HEIGHT);
        let outputs = self.network.run(&[super::ocr::tensor(line, size)?.into()])?;
        let (shape, chances) = outputs[0].try_extract_tensor::<f32>()?;
        if shape[2] as usize != self.classes.len() {
            return Err(SenseError::load("the text recogniser and its list of characters do not match"));
        }
        let columns: Vec<(usize, f32)> = chances.chunks(self.classes.len()).map(peak).collect();
        let (mut text, mut sureness, mut weakest) = (String::new(), Vec::new(), 1.0f32);
        for run in columns.chunk_by(|a, b| a.0 == b.0) {
            let (character, chance) = (&self.classes[run[0].0], run.iter().map(|column| column.1).fold(0.0, f32::max));
            text += character;
            weakest = weakest.min(chance);
            if !character.trim().is_empty() {
                sureness.push(chance);
            }
        }
        let confidence = sureness.iter().sum::<f32>() / sureness.len().max(1) as f32;
        Ok((Reading { text: one_line(text.trim()), confidence }, weakest))
    }
}
