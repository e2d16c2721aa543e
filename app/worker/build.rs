//! Synthesises the speech that the models are tried on, so that no recording lies among the sources.

use std::path::Path;
use std::process::Command;

const SAYINGS: [(&str, &str); 2] = [
    ("TRIED", "The meeting starts on Tuesday in the blue room."),
    (
        "TIMED",
        "Please bring your notes and a cup of coffee. We will talk about the new office, and then about the budget.",
    ),
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for (name, text) in SAYINGS {
        let file = Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join(name);
        let status = Command::new("flite").args(["-voice", "rms", "-t", text, "-o"]).arg(&file).status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "The build needs the program flite: install that package."
        );
        println!("cargo::rustc-env={name}_TEXT={text}");
        println!("cargo::rustc-env={name}_WAV={}", file.display());
    }
}
