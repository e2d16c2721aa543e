//! The two Chinese scripts.

use std::sync::LazyLock;

use ferrous_opencc::OpenCC;
use ferrous_opencc::config::BuiltinConfig;

static TO_SIMPLIFIED: LazyLock<OpenCC> = LazyLock::new(|| converter(BuiltinConfig::T2s));
static TO_TRADITIONAL: LazyLock<OpenCC> = LazyLock::new(|| converter(BuiltinConfig::S2t));

fn converter(config: BuiltinConfig) -> OpenCC {
    OpenCC::from_config(config).expect("the tables are built in")
}

/// Character for character, though some depend on their neighbours.
pub fn simplified(text: &str) -> String {
    TO_SIMPLIFIED.convert(text)
}

/// The text with any strays from the other script brought into the one that most of it is in.
pub fn in_its_main_script(text: &str) -> String {
    if !text.chars().any(evidence::matching::is_cjk) {
        return text.to_owned();
    }
    let changes = |converted: &str| text.chars().zip(converted.chars()).filter(|(old, new)| old != new).count();
    let (simplified, traditional) = (simplified(text), TO_TRADITIONAL.convert(text));
    match changes(&simplified).cmp(&changes(&traditional)) {
        std::cmp::Ordering::Greater => traditional,
        _ => simplified,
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
