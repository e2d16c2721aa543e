//! Progress on standard error, drawn only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}").expect("the template is fixed");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
