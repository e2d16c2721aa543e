//! The screen that a monitor shows, and the log, which also reaches a serial port.

use std::fmt::Display;
use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::MACHINE;
use crate::{NAME, Report, Result, Status, Update};

/// The kernel takes no longer line.
const LONGEST_LINE: usize = 900;
const CLEAR: &str = "\x1b[?25l\x1b[2J\x1b[H";

static IS_SCRIBBLED_ON: AtomicBool = AtomicBool::new(false);

pub fn log(text: impl Display) {
    for line in text.to_string().lines().filter(|line| !line.is_empty()) {
        let _ = fs::write("/dev/kmsg", format!("<2>{}\n", &line[..line.floor_char_boundary(LONGEST_LINE)]));
    }
    IS_SCRIBBLED_ON.store(true, Ordering::Relaxed);
}

pub fn show() -> Result<()> {
    let mut shown = String::new();
    loop {
        let (status, report) = (MACHINE.status.lock().clone(), MACHINE.report.lock().clone());
        let screen = screen(&status, report.map(|(report, _)| report));
        let mut logged = Vec::from_iter(shown.lines());
        logged.extend(status.problems.iter().map(String::as_str));
        screen.lines().filter(|line| !logged.contains(line)).for_each(log);
        if IS_SCRIBBLED_ON.swap(false, Ordering::Relaxed) || screen != shown {
            let _ = fs::write(
                "/dev/tty1",
                format!("{CLEAR}\n{}", String::from_iter(screen.lines().map(|line| format!("  {line}\n")))),
            );
        }
        shown = screen;
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn screen(status: &Status, report: Option<Report>) -> String {
    let mut lines = vec![format!("Video Evidence {} ({})\n", status.version, status.board)];
    lines.push(match (&status.in_use, &report) {
        _ if super::power::IS_ENDING.load(Ordering::Relaxed) => "Stopping...".into(),
        (_, None) => "Starting...".into(),
        (Some(in_use), _) => format!("Open https://{NAME}.local or https://{}", in_use.address.addr()),
        _ if status.has_cable => "Waiting for an address from the router.".into(),
        _ => "Plug in a network cable.".into(),
    });
    let Report { claim_code, fingerprint, .. } = report.unwrap_or_default();
    lines.extend(claim_code.map(|code| format!("\nClaim code: {code}")));
    if let Some((first, second)) = fingerprint.as_deref().and_then(|text| text.split_at_checked(48)) {
        lines.push(format!(
            "\nThe browser will warn of the certificate. Its SHA-256 fingerprint must be:\n{first}\n{second}"
        ));
    }
    lines.extend(
        (status.update == Some(Update::OnTrial)).then(|| "\nThis version is new, and is testing itself.".into()),
    );
    lines.extend(status.problems.iter().map(|problem| format!("\n{problem}")));
    lines.join("\n").replace(|c: char| c.is_control() && c != '\n', " ")
}
