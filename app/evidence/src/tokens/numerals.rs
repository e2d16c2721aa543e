//! Reads numbers that are written in English words, in Chinese, or with a word for their magnitude.

use std::borrow::Cow;
use std::ops::Range;

use chinese_number::{ChineseCountMethod, ChineseToNumber};

use super::{Token, tokens};

const CHINESE_NUMERALS: &str = "零〇一二两三四五六七八九十百千万亿";

/// As [`tokens`], with each number as one token in digits.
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
