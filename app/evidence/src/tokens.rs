//! Cuts text into words that compare equal whatever their case, accents, width or Chinese script, and reads numbers.

use std::borrow::Cow;
use std::ops::Range;

use chinese_number::{ChineseCountMethod, ChineseToNumber};
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::decompose_compatible;

use crate::chinese::simplified;
use crate::matching::is_cjk;

/// Words that say nothing about a subject, and sounds of hesitation.
const STOP_WORDS: &str = "a an and are as at be been but by can did do does for from had has have he her his how i if \
    in is it its me my of on or our s she so that the their them then there these they this to uh um was we were what \
    when where which who why will with would you your 的 了 是 在 吗 呢 啊 为 和";
const CHINESE_NUMERALS: &str = "零〇一二两三四五六七八九十百千万亿";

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
    [('%', "percent"), ('$', "dollars"), ('€', "euros"), ('£', "pounds"), ('¥', "元"), ('&', "and")]
        .into_iter()
        .find_map(|(known, name)| (known == sign).then_some(name))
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
            ..='\u{36f}' | '\u{1e00}'..='\u{1eff}' => decompose_compatible(letter, |part| {
                (!('\u{300}'..='\u{36f}').contains(&part)).then(|| push(part)).unwrap_or(())
            }),
            _ => std::iter::once(letter).nfkc().for_each(push),
        }
    }
    letters
}

/// The same with each number as one token in digits, whether it was in English words, in Chinese, or had a word for
/// its magnitude.
pub fn tokens_with_numbers(text: &str) -> Vec<Token> {
    let mut result: Vec<Token> = Vec::new();
    for mut token in chinese_numbers(english_numbers(tokens(text), text)) {
        let word = text[token.source.clone()].to_lowercase();
        let has_currency = matches!(result.as_slice(), [.., number, sign] if sign.source.end == number.source.start);
        let place = result.len().wrapping_sub(1 + usize::from(has_currency));
        if let Some(number) = result.get_mut(place)
            && let Some(value) = number.value()
            && let Some(between) = text.get(number.source.end..token.source.start).filter(|gap| gap.trim().is_empty())
        {
            if let Some(magnitude) = magnitude(&word, between.is_empty()) {
                (number.text, number.source.end) = (digits(value * magnitude), token.source.end);
                continue;
            }
            if between.is_empty() && token.is_any_of("st nd rd th") {
                (number.text, number.source.end) = (number.text.clone() + &token.text, token.source.end);
                continue;
            }
            if token.text == "oh" {
                token.text = "0".to_owned();
            }
        }
        result.push(token);
    }
    result
}

fn magnitude(word: &str, is_attached: bool) -> Option<f64> {
    Some(match word {
        "hundred" | "百" => 1e2,
        "thousand" | "千" => 1e3,
        "万" | "萬" => 1e4,
        "million" => 1e6,
        "亿" | "億" => 1e8,
        "billion" | "bn" => 1e9,
        "trillion" => 1e12,
        "k" if is_attached => 1e3,
        "m" if is_attached => 1e6,
        "b" if is_attached => 1e9,
        _ => return None,
    })
}

fn digits(value: f64) -> String {
    ((value * 1e6).round() / 1e6).to_string()
}

struct Spelled<'a>(&'a Token, &'a str);

impl text2num::Token for Spelled<'_> {
    fn text(&self) -> Cow<'_, str> {
        self.0.text.as_str().into()
    }

    fn text_lowercase(&self) -> Cow<'_, str> {
        self.text()
    }

    fn nt_separated(&self, previous: &Self) -> bool {
        self.1.get(previous.0.source.end..self.0.source.start).is_none_or(|gap| !matches!(gap.trim(), "" | "-"))
    }

    fn not_a_number_part(&self) -> bool {
        self.0.is_any_of("second seconds o")
    }
}

fn english_numbers(mut tokens: Vec<Token>, text: &str) -> Vec<Token> {
    let words = tokens.iter().map(|token| Spelled(token, text));
    for found in text2num::find_numbers(words, &text2num::lang::English::new(), 0.0).into_iter().rev() {
        let source = tokens[found.start].source.start..tokens[found.end - 1].source.end;
        tokens.splice(found.start..found.end, [Token { text: found.text, source }]);
    }
    tokens
}

fn chinese_numbers(tokens: Vec<Token>) -> Vec<Token> {
    let is_numeral = |index: usize| {
        tokens.get(index).is_some_and(|token| token.text.len() == 3 && CHINESE_NUMERALS.contains(&token.text))
    };
    let spelled = |range: Range<usize>| {
        tokens.iter().take(range.end).skip(range.start).map(|t| t.text.as_str()).collect::<String>()
    };
    let adjoins = |index: usize| tokens[index - 1].source.end == tokens[index].source.start;
    let run_end = |start: usize| (start + 1..).find(|&index| !is_numeral(index) || !adjoins(index)).unwrap_or(start);
    let (mut result, mut index) = (Vec::new(), 0);
    while index < tokens.len() {
        let is_percent = tokens[index].text == "百" && spelled(index..index + 3) == "百分之";
        let start = if is_percent { index + 3 } else { index };
        let mut end = if is_numeral(start) { run_end(start) } else { start + 1 };
        let mut value = match tokens.get(start) {
            _ if is_numeral(start) => chinese_value(&spelled(start..end), is_percent),
            token => token.and_then(Token::value).filter(|_| is_percent),
        };
        if let Some(whole) = value.filter(|_| spelled(end..end + 1) == "点" && is_numeral(end + 1)) {
            let decimals = spelled(end + 1..run_end(end + 1));
            // With 十 it is the time of day.
            let decimals = decimals.trim_end_matches(['万', '亿']);
            if let Some(fraction) =
                ChineseToNumber::<u32>::to_number_naive(&decimals).ok().filter(|_| !decimals.contains('十'))
            {
                let count = decimals.chars().count();
                (value, end) = (Some(whole + f64::from(fraction) / 10f64.powi(count as i32)), end + 1 + count);
            }
        }
        match value {
            Some(value) => {
                let source = tokens[start].source.start..tokens[end - 1].source.end;
                result.push(Token { text: digits(value), source });
                result
                    .extend(is_percent.then(|| Token { text: "percent".into(), source: tokens[index].source.clone() }));
            }
            None => {
                end = if is_percent { start } else { end };
                result.extend_from_slice(&tokens[index..end]);
            }
        }
        index = end;
    }
    result
}

fn chinese_value(numerals: &str, is_percent: bool) -> Option<f64> {
    if numerals.starts_with(['百', '千', '万', '亿']) {
        return (is_percent && numerals == "百").then_some(100.0);
    }
    let value: Result<u64, _> = match numerals.chars().count() {
        _ if numerals.contains(['十', '百', '千', '万', '亿']) => {
            numerals.to_number(ChineseCountMethod::TenThousand)
        }
        // 三四 is "three or four". Longer runs of digits are years and codes.
        2 => return None,
        _ => numerals.to_number_naive(),
    };
    value.ok().map(|value| value as f64)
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
