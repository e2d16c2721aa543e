//! Comparing text that was heard or read.

/// The text recogniser gives clean print more confidence than this, and most misreadings less.
pub const SURE: f32 = 0.93;

/// Whether the character belongs to a script that is written without spaces and read a character at a time.
pub fn is_cjk(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

/// A character counts for as much as four letters, about a word.
pub fn is_mostly_cjk(text: &str) -> bool {
    text.chars().filter(|&c| is_cjk(c)).count() * 4 > text.chars().filter(|&c| c.is_alphabetic() && !is_cjk(c)).count()
}

/// Letters and digits only, in lower case.
pub fn bare(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

pub fn is_digit(c: char) -> bool {
    c.is_numeric() || "零一二两三四五六七八九十百千万亿".contains(c)
}

/// The numbers in a line, with their signs and separators: `-1.5` is neither `15` nor `1.5`.
pub fn figures(text: &str) -> String {
    let characters: Vec<char> = text.chars().filter(|c| !c.is_whitespace()).collect();
    let digit_at = |index: usize| characters.get(index).is_some_and(|&c| is_digit(c));
    let counts = |index: usize, c: char| match c {
        '-' | '−' => digit_at(index + 1),
        '.' | ',' | ':' | '/' => digit_at(index + 1) && digit_at(index.wrapping_sub(1)),
        _ => is_digit(c),
    };
    characters.iter().enumerate().filter(|&(index, &c)| counts(index, c)).map(|(_, &c)| c).collect()
}

/// Whether two readings say the same, but for case, spaces and punctuation.
pub fn same(a: &str, b: &str) -> bool {
    let letters = bare(a);
    a == b || (!letters.is_empty() && letters == bare(b) && figures(a) == figures(b))
}

/// 1 for the same letters, 0 for nothing in common.
pub fn similarity(a: &str, b: &str) -> f64 {
    strsim::normalized_levenshtein(&bare(a), &bare(b))
}

/// Whether one reading could be a misreading of the other, given the confidence of the less sure one. Lines that
/// differ in a digit never are.
pub fn nearly_same(a: &str, b: &str, confidence: f32) -> bool {
    let (letters, others) = (bare(a), bare(b));
    let length = letters.chars().count().min(others.chars().count());
    let slips = if confidence >= SURE { 1 + length / 25 } else { length / 4 };
    length >= 4 && figures(a) == figures(b) && strsim::levenshtein(&letters, &others) <= slips
}

/// The wording of a line without its numbers.
pub fn wording(text: &str) -> String {
    bare(text).replace(is_digit, "")
}

/// Text from a video made safe to print as one line: nothing in it can start a new line or steer a terminal.
pub fn one_line(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { ' ' } else { c }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digit_a_sign_or_a_decimal_point_makes_another_line() {
        for (a, b) in [
            ("价格是15元", "价格是16元"),
            ("Growth 1.5%", "Growth 15%"),
            ("Margin -4%", "Margin 4%"),
            ("价格是十五元", "价格是十六元"),
        ] {
            assert!(!same(a, b) && !nearly_same(a, b, 0.6), "{a} and {b}");
        }
        assert!(same("Hello, World 12", "hello world 12."));
        assert!(nearly_same("Quarterly results", "QuarterIy results", 0.99));
        assert!(!nearly_same("pub fn bare(text: &str) -> String {", "pub fn line(text: &str) -> String {", 0.99));
    }
}
