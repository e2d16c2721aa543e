//! A new version is kept only once it has served, and has decoded, read and heard a clip. Any restart before that is a
//! rollback.

use std::fs;
use std::io::BufRead;
use std::os::unix::fs::chown;
use std::path::Path;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use evidence::Code;
use serde_json::Value;

use super::power::{self, Ending};
use super::slots::{self, Trial};
use super::tools::run;
use super::{MACHINE, boot_partition, log, problem, server};
use crate::layout::{BOOT, SHARE, USER};
use crate::update::Manifest;
use crate::{Explain, Result, Update};

const LONGEST_TRIAL: Duration = Duration::from_secs(600);
/// Processors round differently, so a working model may get a word wrong. A broken one gets most of them wrong.
const LEAST_SIMILARITY: f64 = 0.7;
const SCRATCH: &str = "/tmp/self-test";

pub fn install(mut update: impl BufRead) -> Result<()> {
    let manifest = Manifest::read(&mut update, &MACHINE.release)?;
    if MACHINE.status.lock().update == Some(Update::OnTrial) {
        return Err(
            Code::UpdateRejected.because("The last update is still testing itself; try again in a few minutes.")
        );
    }
    boot_partition::change(|boot| slots::install(boot, &MACHINE.release, &manifest, update))?;
    log(format!("Version {} is installed.", manifest.version));
    Ok(())
}

pub fn begin_if_new() {
    let Some(trial) = Trial::read(Path::new(BOOT)) else { return };
    if trial.version != MACHINE.release.version {
        let why = trial.failure.unwrap_or_else(|| "It crashed, hung or lost power before it had tested itself.".into());
        log(format!("Version {} was not kept. {why}", trial.version));
        MACHINE.status.lock().update = Some(Update::RolledBack { version: trial.version, why });
        return;
    }
    MACHINE.status.lock().update = Some(Update::OnTrial);
    let (verdict, judge) = mpsc::channel();
    thread::spawn(move || verdict.send(self_test()));
    thread::spawn(move || {
        let confirm = |boot: &Path| slots::confirm(boot, MACHINE.release.loader, &trial);
        let passed = judge.recv_timeout(LONGEST_TRIAL).or_say("Its self-test did not finish").flatten();
        let Err(fault) = passed.and_then(|()| boot_partition::change(confirm)) else {
            log(format!("Version {} passed its self-test, and is kept.", trial.version));
            MACHINE.status.lock().update = Some(Update::Kept);
            return;
        };
        problem(&format!("Going back to version {}. {}", trial.previous, fault.message));
        let _ = boot_partition::change(|boot| Trial { failure: Some(fault.message), ..trial }.write(boot));
        power::end(Ending::Reboot);
    });
}

/// A version that cannot be reached could never be replaced. Its cable and router are not asked for, only a port.
fn self_test() -> Result<()> {
    while !MACHINE.report.lock().as_ref().is_some_and(|(report, _)| report.library_opens) {
        thread::sleep(Duration::from_millis(200));
    }
    let analysed = analyse_clip();
    let _ = fs::remove_dir_all(SCRATCH);
    let record: Value = serde_json::from_str(&analysed?).or_say("Its self-test failed")?;
    let expected = fs::read_to_string(format!("{SHARE}/self-test/expected")).or_say("Its self-test failed")?;
    for (track, words) in ["speech", "screen_text"].into_iter().zip(expected.lines()) {
        let lines = record[track].as_array().into_iter().flatten().filter_map(|line| line["text"].as_str());
        let found = String::from_iter(lines);
        if evidence::matching::similarity(&found, words) < LEAST_SIMILARITY {
            let warning = record["warnings"][0]["message"].as_str().unwrap_or_default().trim_end_matches('.');
            return Err(format!("for {words:?} it got {found:?}. {warning}").trim_end_matches([' ', '.']))
                .or_say("Its self-test failed");
        }
    }
    super::network::ports()
        .first()
        .map(drop)
        .ok_or("it has no driver for the network port")
        .or_say("Its self-test failed")
}

/// In a data folder of its own, so that nothing stored can answer for it.
fn analyse_clip() -> Result<String> {
    fs::create_dir_all(SCRATCH).and_then(|()| chown(SCRATCH, Some(USER), Some(USER))).or_say("Its self-test failed")?;
    let mut analyze = server::command();
    analyze.env("VIDEO_EVIDENCE_DATA", SCRATCH).env("VIDEO_EVIDENCE_KEEP_FREE", "4 MB");
    analyze.env("VIDEO_EVIDENCE_FETCH_BETTER_MODELS", "false");
    let analysed = run(analyze.args(["analyze", "--json", &format!("{SHARE}/self-test/clip.mp4")]), 0..=0);
    analysed.map_err(|fault| fault.code.because(format!("Its self-test failed. {}", fault.message)))
}
