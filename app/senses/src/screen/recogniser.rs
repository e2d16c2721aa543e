//! Reads one line of text.

use evidence::Size;
use evidence::matching::{is_cjk, one_line};
use evidence::screen::UNREAD;
use evidence::signal::{Reading, Rgb};
use models::{Kit, Model};
use yaml_rust2::YamlLoader;

use super::LINE_HEIGHT;
use crate::runtime::Network;
use crate::{Result, Runtime, SenseError, peak};

const BLANK: usize = 0;
/// The model gives a character that only means the same far less than this.
const WAVERING: f32 = 0.002;

/// The confidence of a line with unread print: enough to count, and less than any whole reading that is not in doubt.
const PARTLY_READ: f32 = 0.65;
const SURE_BESIDE_UNREAD: f32 = 0.85;

struct Letter<'a> {
    text: char,
    /// In columns of the model's output.
    place: f32,
    /// The probability of each class there.
    chances: &'a [f32],
}

pub struct Recogniser {
    network: Network,
    /// What each class stands for. The first is the blank between characters.
    classes: Vec<String>,
}

impl Recogniser {
    pub fn load(runtime: &Runtime, kit: &Kit, model: Model) -> Result<Self> {
        let network = Network::published(runtime, kit, model, "recogniser.onnx")?;
        let characters: Vec<String> = if model == Model::OcrSmall {
            network.metadata("character")?.lines().map(str::to_owned).collect()
        } else {
            let settings = std::fs::read_to_string(runtime.models.path(model, "recogniser.yml"))?;
            let settings = YamlLoader::load_from_str(&settings).map_err(SenseError::load)?;
            let listed = settings.iter().flat_map(|document| document["PostProcess"]["character_dict"].clone());
            listed.filter_map(|character| character.into_string()).collect()
        };
        Ok(Self { network, classes: [vec![String::new()], characters, vec![" ".to_owned()]].concat() })
    }

    /// The reading, and the model's chance that it is right in every character.
    pub fn read(&self, line: &Rgb) -> Result<(Reading, f32)> {
        let size = Size::new(line.size.width.next_multiple_of(8).max(LINE_HEIGHT), LINE_HEIGHT);
        let outputs = self.network.run(&[super::ocr::tensor(line, size, [0.5; 3], [0.5; 3])?.into()])?;
        let (shape, chances) = outputs[0].try_extract_tensor::<f32>()?;
        if shape[2] as usize != self.classes.len() {
            return Err(SenseError::load("the text recogniser and its list of characters do not match"));
        }
        let columns: Vec<(&[f32], (usize, f32))> =
            chances.chunks(self.classes.len()).map(|column| (column, peak(column))).collect();
        let (mut letters, mut sureness, mut spelled) = (Vec::new(), Vec::new(), Vec::new());
        let mut reached = 0;
        for run in columns.chunk_by(|a, b| a.1.0 == b.1.0) {
            let Some(&(chances, (class, chance))) = run.iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1)) else { continue };
            let place = reached as f32 + run.len() as f32 / 2.0;
            reached += run.len();
            spelled.extend((class != BLANK).then_some(class));
            letters.extend(self.classes[class].chars().map(|text| Letter { text, place, chances }));
            if !self.classes[class].trim().is_empty() {
                sureness.push(chance);
            }
        }
        self.settle_twins(&mut letters);
        let mut confidence = sureness.iter().sum::<f32>() / sureness.len().max(1) as f32;
        let pixels_a_column = size.width as f32 / columns.len() as f32;
        let read = letters.iter().filter(|letter| letter.text != ' ').map(|letter| letter.place * pixels_a_column);
        let unread = super::unread::stretches(line, read);
        for middle in &unread {
            let place = middle / pixels_a_column;
            let index = letters.partition_point(|letter| letter.place < place);
            letters.splice(index..index, [' ', UNREAD, ' '].map(|text| Letter { text, place, chances: &[] }));
        }
        let mut text = spaced(&letters);
        if !unread.is_empty() {
            // Beside a script that the model lacks, what it is unsure of is that script.
            let kept =
                text.split_whitespace().filter(|_| confidence >= SURE_BESIDE_UNREAD).collect::<Vec<_>>().join(" ");
            (text, confidence) = (if kept.is_empty() { UNREAD.into() } else { kept }, PARTLY_READ);
        }
        Ok((
            Reading { text: one_line(text.trim()), confidence },
            chance_of(&spelled, chances.chunks(self.classes.len())),
        ))
    }

    /// Some characters differ between the Chinese scripts by one stroke. Where the model wavered between two such
    /// twins, the rest of the line decides.
    fn settle_twins(&self, letters: &mut [Letter]) {
        let settled =
            evidence::chinese::in_its_main_script(&letters.iter().map(|letter| letter.text).collect::<String>());
        for (letter, twin) in letters.iter_mut().zip(settled.chars()).filter(|(letter, twin)| letter.text != *twin) {
            if self
                .classes
                .iter()
                .zip(letter.chances)
                .any(|(class, &chance)| chance >= WAVERING && class.starts_with(twin))
            {
                letter.text = twin;
            }
        }
    }
}

/// Summed over every way of spreading the characters across the columns, since which column gives a character does not matter.
fn chance_of<'a>(spelled: &[usize], columns: impl Iterator<Item = &'a [f32]>) -> f32 {
    let states = Vec::from_iter(spelled.iter().flat_map(|&class| [BLANK, class]).chain([BLANK]));
    let mut reached = vec![0.0; states.len()];
    reached[0] = 1.0;
    for chances in columns {
        for (index, &class) in states.iter().enumerate().rev() {
            // Only a doubled character needs the blank before it.
            let earliest = index.saturating_sub(if index >= 2 && states[index - 2] != class { 2 } else { 1 });
            reached[index] = reached[earliest..=index].iter().sum::<f32>() * chances[class];
        }
    }
    reached.iter().rev().take(2).sum()
}

/// The model leaves out the spaces with which Chinese subtitles part their clauses, but the gap shows.
fn spaced(letters: &[Letter]) -> String {
    let gap = |pair: &[Letter]| (is_cjk(pair[0].text) && is_cjk(pair[1].text)).then(|| pair[1].place - pair[0].place);
    let gaps: Vec<f32> = letters.windows(2).filter_map(gap).collect();
    let pitch = gaps.iter().sum::<f32>() / gaps.len() as f32;
    let mut text: String = letters.first().map(|letter| letter.text).into_iter().collect();
    for pair in letters.windows(2) {
        text.extend(gap(pair).filter(|&gap| gaps.len() >= 4 && gap >= pitch + 1.9).map(|_| ' '));
        text.push(pair[1].text);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::chance_of;

    #[test]
    fn doubt_about_where_a_character_stands_costs_little_and_doubt_about_a_doubled_one_much() {
        let chance =
            |spelled: &[usize], columns: &[[f32; 3]]| chance_of(spelled, columns.iter().map(|column| &column[..]));
        let (first, either, second) = ([0.0, 1.0, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 1.0]);
        assert_eq!(chance(&[1, 2], &[first, either, second]), 1.0);
        assert_eq!(chance(&[1, 1], &[first, either, first]), 0.5);
        assert_eq!(chance(&[], &[either, either]), 0.25);
    }
}
