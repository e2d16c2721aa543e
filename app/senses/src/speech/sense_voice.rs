//! SenseVoice Small as sherpa-onnx exports it: one pass gives the language, an emotion, an event and the tokens.

use std::collections::HashMap;

use models::{Kit, Model};
use ort::value::Tensor;

use super::features::{HOP, Mel};
use super::recogniser::{Emitted, Piece, Recognised, Recogniser, likelihood, padded};
use super::vocabulary::{Vocabulary, listed_tokens};
use crate::runtime::Network;
use crate::{Result, Runtime, SenseError, peak};

/// A row of its input joins seven frames, and the next row begins six later.
const JOINED: usize = 7;
const SHIFT: usize = 6;
/// Its first outputs are the language, the emotion, the event and whether numbers are written in digits.
const TAGS: usize = 4;
const BLANK: usize = 0;
/// A token is given at one row, and taken to last until the next one or for this many.
const LONGEST_TOKEN: usize = 5;
const LANGUAGES: [&str; 5] = ["zh", "yue", "en", "ja", "ko"];
const EMOTIONS: [&str; 6] = ["HAPPY", "SAD", "ANGRY", "FEARFUL", "DISGUSTED", "SURPRISED"];
const EVENTS: [&str; 8] = ["BGM", "Applause", "Laughter", "Cry", "Sneeze", "Breath", "Cough", "Sing"];

pub struct SenseVoice {
    network: Network,
    mel: Mel,
    pieces: Vec<String>,
    vocabulary: Vocabulary,
    offsets: Vec<f32>,
    gains: Vec<f32>,
    /// The number that asks for each language, and for `auto`.
    languages: HashMap<&'static str, i32>,
    with_digits: i32,
}

impl SenseVoice {
    pub fn load(runtime: &Runtime, kit: &Kit) -> Result<Self> {
        let network = Network::rewritten(runtime, kit, Model::SenseVoice, "model")?;
        let pieces = listed_tokens(&runtime.models.path(Model::SenseVoice, "tokens.txt"))?;
        let numbers = |key: &str| {
            let listed = network.metadata(key)?;
            listed
                .split(',')
                .map(|number| number.trim().parse().map_err(SenseError::load))
                .collect::<Result<Vec<f32>>>()
        };
        let number = |key: &str| numbers(key).map(|numbers| numbers[0] as i32);
        let languages = LANGUAGES.into_iter().chain(["auto"]).map(|code| Ok((code, number(&format!("lang_{code}"))?)));
        Ok(Self {
            mel: Mel::sense_voice(),
            vocabulary: Vocabulary::of_sentence_pieces(&pieces),
            offsets: numbers("neg_mean")?,
            gains: numbers("inv_stddev")?,
            languages: languages.collect::<Result<_>>()?,
            with_digits: number("with_itn")?,
            pieces,
            network,
        })
    }

    /// The tags without their brackets, and the tokens.
    pub fn listen(&self, samples: &[f32], language: &str) -> Result<(Vec<&str>, Vec<Emitted>)> {
        let spectrum = self.mel.for_sense_voice(&padded(samples));
        let frames = Vec::from_iter(spectrum.chunks(self.mel.bands()));
        let rows = frames.len().div_ceil(SHIFT);
        let row = |row: usize| {
            let joined = (0..JOINED).map(move |index| (row * SHIFT + index).saturating_sub(JOINED / 2));
            let levels = joined.flat_map(|frame| frames[frame.min(frames.len() - 1)]);
            levels.zip(self.offsets.iter().zip(&self.gains)).map(|(level, (offset, gain))| (level + offset) * gain)
        };
        let input = Tensor::from_array(([1, rows, self.offsets.len()], Vec::from_iter((0..rows).flat_map(row))))?;
        let [length, language, digits] = [rows as i32, self.languages[language], self.with_digits]
            .map(|number| Tensor::from_array(([1], vec![number])));
        let outputs = self.network.run(&[input.into(), length?.into(), language?.into(), digits?.into()])?;
        let (shape, logits) = outputs[0].try_extract_tensor::<f32>()?;
        if shape[2] as usize != self.pieces.len() {
            return Err(SenseError::load("SenseVoice and its list of tokens do not match"));
        }
        let mut outputs = logits.chunks(self.pieces.len());
        let tags = outputs.by_ref().take(TAGS).map(|logits| self.pieces[peak(logits).0].trim_matches(['<', '|', '>']));
        let (tags, mut emitted, mut last) = (tags.collect(), Vec::<Emitted>::new(), BLANK);
        for (row, logits) in outputs.enumerate() {
            let (token, largest) = peak(logits);
            if std::mem::replace(&mut last, token) != token && token != BLANK {
                emitted.last_mut().into_iter().for_each(|before| before.frames.end = before.frames.end.min(row));
                let frames = row..rows.min(row + LONGEST_TOKEN);
                emitted.push(Emitted { token: token as u32, frames, likelihood: likelihood(logits, largest) });
            }
        }
        Ok((tags, emitted))
    }
}

impl Recogniser for SenseVoice {
    fn recognise(&self, pieces: &[Piece], language: &str, is_certain: bool) -> Result<Vec<Recognised>> {
        // Whisper, which has guessed the language, takes Cantonese for Chinese.
        let asked = if (language == "zh" && !is_certain) || !LANGUAGES.contains(&language) { "auto" } else { language };
        let recognise = |Piece { samples, .. }: &Piece| {
            let (tags, emitted) = self.listen(samples, asked)?;
            let tag = |index: usize, known: &[&str]| {
                tags.get(index).filter(|tag| known.contains(tag)).map(|&tag| tag.to_owned())
            };
            Ok(Recognised {
                language: tag(0, &LANGUAGES).filter(|_| asked == "auto"),
                emotion: tag(1, &EMOTIONS),
                event: tag(2, &EVENTS),
                ..Recognised::from_emitted(&self.vocabulary, &emitted, SHIFT * HOP)
            })
        };
        pieces.iter().map(recognise).collect()
    }
}
