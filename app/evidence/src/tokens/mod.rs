//! Cuts text into words that compare equal whatever their case, accents, width or Chinese script, and reads numbers.

mod numerals;

use std::borrow::Cow;
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub use numerals::tokens_with_numbers;

use crate::chinese::simplified;
use crate::matching::is_cjk;

/// Words that say nothing about a subject, and sounds of hesitation.
const STOP_WORDS: &str = "a an and are as at be been but by can did do does for from had has have he her his how i if \
    in is it its me my of on or our s she so that the their them then there these they this to uh um was we were what \
    when where which who why will with would you your 的 了 是 在 吗 呢 啊 为 和";

/// A word, a number, or one character of Chinese or Japanese.
#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub text: String,
    /// Its bytes in the text that it came from.
    pub source: Range<usize>,
}

impl Token {
    pub fn value(&self) -> Option<f64> {
        self.text.ends_with(|c: char| c.is_ascii_digit()).then(|| self.text.parse().ok())?
    }

    pub fn is_cjk(&self) -> bool {
        self.text.starts_with(is_cjk)
    }

    pub fn is_stop_word(&self) -> bool {
        self.is_any_of(STOP_WORDS)
    }

    /// `words` are parted by spaces.
    pub fn is_any_of(&self, words: &str) -> bool {
        words.split(' ').any(|word| word == self.text)
    }
}

/// The word without its English ending.
pub fn stem(word: &str) -> Cow<'_, str> {
    if word.len() <= 3 || !word.is_ascii() { word.into() } else { Stemmer::create(Algorithm::English).stem(word) }
}

/// The words as they are written. Signs of percent and currency become words, after their number as in speech.
pub fn tokens(text: &str) -> Vec<Token> {
    let letters = folded(text);
    let at = |index: usize| letters.get(index).map_or(' ', |(letter, _)| *letter);
    let is_letter = |c: char| c.is_alphanumeric() && !c.is_ascii_digit() && !is_cjk(c);
    let (mut tokens, mut index) = (Vec::<Token>::new(), 0);
    while index < letters.len() {
        let (first, start) = (at(index), index);
        let mut word = String::from(first);
        index += 1;
        if first.is_ascii_digit() {
            let digits_from = |index: usize| (index..).take_while(|&index| at(index).is_ascii_digit()).count();
            loop {
                match at(index) {
                    digit @ '0'..='9' => word.push(digit),
                    '.' if at(index + 1).is_ascii_digit() => word.push('.'),
                    ',' if digits_from(index + 1) == 3 => {}
                    _ => break,
                }
                index += 1;
            }
        } else if is_letter(first) {
            loop {
                match at(index) {
                    letter if is_letter(letter) => word.push(letter),
                    '\'' | '’' if is_letter(at(index + 1)) => {}
                    // As in C++ and C#.
                    sign @ ('+' | '#') if word.len() <= 2 && !at(index + 1).is_alphanumeric() => word.push(sign),
                    _ => break,
                }
                index += 1;
            }
        } else if let Some(name) = sign_name(first) {
            word = name.to_owned();
        } else if !is_cjk(first) {
            continue;
        }
        let token = Token { text: word, source: letters[start].1.start..letters[index - 1].1.end };
        let follows_currency = first.is_ascii_digit() && "$€£¥".contains(at(start.wrapping_sub(1)));
        tokens.insert(tokens.len() - usize::from(follows_currency), token);
    }
    tokens
}

fn sign_name(sign: char) -> Option<&'static str> {
    Some(match sign {
        '%' => "percent",
        '$' => "dollars",
        '€' => "euros",
        '£' => "pounds",
        '¥' => "元",
        '&' => "and",
        '°' => "degrees",
        _ => return None,
    })
}

/// Each letter in its plainest form, with the bytes that it came from.
fn folded(text: &str) -> Vec<(char, Range<usize>)> {
    if text.is_ascii() {
        return text.char_indices().map(|(at, c)| (c.to_ascii_lowercase(), at..at + 1)).collect();
    }
    let in_one_script = if text.contains(is_cjk) { simplified(text) } else { String::new() };
    let (mut converted, mut letters) = (in_one_script.chars(), Vec::new());
    for (at, original) in text.char_indices() {
        let letter = converted.next().unwrap_or(original);
        let mut push = |part: char| letters.extend(part.to_lowercase().map(|c| (c, at..at + original.len_utf8())));
        match letter {
            _ if is_cjk(letter) => push(letter),
            // Only in Latin script are accents often left out.
            ..='\u{36f}' | '\u{1e00}'..='\u{1eff}' => {
                std::iter::once(letter).nfkd().filter(|&part| !is_combining_mark(part)).for_each(push);
            }
            _ => std::iter::once(letter).nfkc().for_each(push),
        }
    }
    letters
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        tokens_with_numbers(text).iter().map(|token| token.text.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ways_of_writing_one_thing_give_the_same_tokens() {
        for (a, b) in [
            ("Twenty-one percent", "21%"),
            ("百分之十二点五", "12.5％"),
            ("one point five million dollars", "$1.5M"),
            ("1,500,000", "一百五十万"),
            ("150万", "1.5 million"),
            ("三点五万", "35k"),
            ("two thousand and five", "二零零五"),
            ("the third Café", "The 3rd cafe"),
            ("這個問題", "这个问题"),
            ("don't", "Don’t"),
        ] {
            assert_eq!(read(a), read(b));
        }
    }

    #[test]
    fn what_differs_stays_apart() {
        assert_eq!(read("twenty, one; 1.5 or 15, in C++ and C"), "20 1 1.5 or 15 in c++ and c");
        assert_eq!(read("九点三十, 三四个"), "9 点 30 三 四 个");
    }
}
