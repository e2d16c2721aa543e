//! The parser that `PARSER` names, under libFuzzer. `tests/fuzz/run` starts it.
#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<fuzz::Parser> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    let parser = fuzz::parsers().into_iter().find(|parser| parser.name == name).expect("PARSER names no parser");
    for (number, seed) in parser.seeds.iter().enumerate() {
        std::fs::write(format!("corpus/seed-{number}"), seed).expect("there is a folder named corpus");
    }
    parser
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&PARSER), |bytes: &[u8]| {
    (PARSER.parse)(bytes);
});
