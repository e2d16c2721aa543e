//! The two Chinese scripts.

use std::sync::LazyLock;

use ferrous_opencc::OpenCC;
use ferrous_opencc::config::BuiltinConfig;

use crate::matching::is_cjk;

static TO_SIMPLIFIED: LazyLock<OpenCC> = LazyLock::new(|| converter(BuiltinConfig::T2s));
static TO_TRADITIONAL: LazyLock<OpenCC> = LazyLock::new(|| converter(BuiltinConfig::S2t));

fn converter(config: BuiltinConfig) -> OpenCC {
    OpenCC::from_config(config).expect("the tables are built in")
}

/// Character for character, though some depend on their neighbours.
pub fn simplified(text: &str) -> String {
    TO_SIMPLIFIED.convert(text)
}

pub fn traditional(text: &str) -> String {
    TO_TRADITIONAL.convert(text)
}

/// Whether most of the text is in the traditional script.
pub fn is_traditional(text: &str) -> bool {
    let changes = |converted: String| text.chars().zip(converted.chars()).filter(|(old, new)| old != new).count();
    text.contains(is_cjk) && changes(simplified(text)) > changes(traditional(text))
}

/// The text with any strays from the other script brought into the one that most of it is in.
pub fn in_its_main_script(text: &str) -> String {
    match text.contains(is_cjk) {
        false => text.to_owned(),
        true if is_traditional(text) => traditional(text),
        true => simplified(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strays_join_the_script_of_their_line() {
        assert_eq!(in_its_main_script("这个問题没关系"), "这个问题没关系");
        assert_eq!(in_its_main_script("這個问題沒關係"), "這個問題沒關係");
    }
}
