//! Turns tokens back into timed words.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use evidence::matching::is_cjk;
use serde::Deserialize;

use super::graph::Family;
use crate::{Result, SenseError};

/// A word, and the tokens that hold its letters. Punctuation is part of its text but not of its time.
pub struct Spelled {
    pub text: String,
    pub tokens: Range<usize>,
}

/// The bytes of each token that is text.
pub struct Vocabulary(Vec<Vec<u8>>);

impl Vocabulary {
    pub fn read(tokenizer: &Path, family: Family) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            model: Table,
        }
        #[derive(Deserialize)]
        struct Table {
            vocab: HashMap<String, usize>,
        }
        let file: File = serde_json::from_slice(&std::fs::read(tokenizer)?).map_err(SenseError::load)?;
        let mut tokens = vec![Vec::new(); file.model.vocab.len()];
        for (piece, token) in file.model.vocab {
            tokens[token] =
                if family == Family::Whisper { from_printable(&piece) } else { from_sentence_piece(&piece) };
        }
        Ok(Self(tokens))
    }

    pub fn of_sentence_pieces(pieces: &[String]) -> Self {
        Self(pieces.iter().map(|piece| from_sentence_piece(piece)).collect())
    }

    pub fn is_text(&self, token: u32) -> bool {
        self.0.get(token as usize).is_some_and(|bytes| !bytes.is_empty())
    }

    /// A token may hold part of a character, or several characters that are each a word.
    pub fn words(&self, tokens: &[u32]) -> Vec<Spelled> {
        let pieces = || tokens.iter().map(|&token| self.0.get(token as usize).map_or(&[][..], Vec::as_slice));
        let bytes = pieces().collect::<Vec<_>>().concat();
        let owners: Vec<usize> =
            pieces().enumerate().flat_map(|(index, piece)| std::iter::repeat_n(index, piece.len())).collect();
        let mut words: Vec<Spelled> = Vec::new();
        let (mut offset, mut lettered, mut after_cjk) = (0, false, false);
        for chunk in bytes.utf8_chunks() {
            for c in chunk.valid().chars() {
                let held_by = owners[offset]..owners[offset + c.len_utf8() - 1] + 1;
                offset += c.len_utf8();
                if words.is_empty()
                    || (lettered && (c.is_whitespace() || is_cjk(c) || (after_cjk && c.is_alphanumeric())))
                {
                    words.push(Spelled { text: String::new(), tokens: held_by.clone() });
                    lettered = false;
                }
                let Some(word) = words.last_mut() else { continue };
                word.text.push(if c.is_whitespace() { ' ' } else { c });
                if c.is_alphanumeric() {
                    word.tokens = if lettered { word.tokens.start } else { held_by.start }..held_by.end;
                    (lettered, after_cjk) = (true, is_cjk(c));
                }
            }
            offset += chunk.invalid().len();
        }
        words.truncate(words.len().saturating_sub(usize::from(!lettered)));
        words
    }
}

/// From sherpa-onnx's `tokens.txt`, whose lines are a piece and its number, in order.
pub fn listed_tokens(path: &Path) -> Result<Vec<String>> {
    let piece = |line: &str| line.rsplit_once(' ').map_or(line, |(piece, _)| piece).to_owned();
    Ok(std::fs::read_to_string(path)?.lines().map(piece).collect())
}

/// GPT-2's tables write the bytes that do not print as the characters from U+0100 on, in order.
fn from_printable(piece: &str) -> Vec<u8> {
    let byte = |c: char| match c as u32 {
        code @ 0..0x100 => code as u8,
        code @ 0x100..0x121 => (code - 0x100) as u8,
        code @ 0x121..0x143 => (code - 0x121 + 0x7f) as u8,
        _ => 0xad,
    };
    if piece.starts_with("<|") { Vec::new() } else { piece.chars().map(byte).collect() }
}

fn from_sentence_piece(piece: &str) -> Vec<u8> {
    match piece.strip_prefix("<0x").and_then(|hex| u8::from_str_radix(hex.strip_suffix('>')?, 16).ok()) {
        Some(byte) => vec![byte],
        None if ["<unk>", "<s>", "</s>", "<pad>", "<blk>"].contains(&piece) || piece.starts_with("<|") => Vec::new(),
        None => piece.replace('▁', " ").into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_split_over_tokens_come_out_whole_and_punctuation_takes_no_time() {
        let pieces: [&[u8]; 6] = [b" Hel", b"lo", b",", &"好".as_bytes()[..2], &"好的".as_bytes()[2..], b" ."];
        let words = Vocabulary(pieces.map(Vec::from).into()).words(&[0, 1, 2, 3, 4, 5]);
        let words: Vec<_> = words.iter().map(|word| (word.text.as_str(), word.tokens.clone())).collect();
        assert_eq!(words, [(" Hello,", 0..2), ("好", 3..5), ("的", 4..5)]);
    }
}
