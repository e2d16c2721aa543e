//! `video-evidence-worker`: a separate executable, so that a broken media library cannot stop the main one starting.

use std::process::ExitCode;

fn main() -> ExitCode {
    let Err(error) = worker::run(&Vec::from_iter(std::env::args_os().skip(1))) else { return ExitCode::SUCCESS };
    eprintln!("video-evidence-worker: {error}");
    ExitCode::FAILURE
}
