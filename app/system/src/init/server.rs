//! Keeps `video-evidence serve` running, without root's powers.

use std::fs::{self, DirBuilder};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::{DirBuilderExt, lchown, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use disk::devices::entries;
use evidence::Code;
use rustix::process::{Gid, Pid, Signal, Uid, kill_process_group};

use super::tools::name_of;
use super::{MACHINE, data_partition, log, power, problem};
use crate::layout::{BOOT, MEDIA, MODELS, PROGRAM, SERVER_DATA, SHARE, SYSTEM_DATA, USER};
use crate::{Explain, Result, Update};

const LONGEST_SILENCE: Duration = Duration::from_secs(120);

pub fn command() -> Command {
    let mut command = Command::new(PROGRAM);
    command.uid(USER).gid(USER).env_clear().current_dir("/").envs([
        ("PATH", "/usr/bin"),
        ("VIDEO_EVIDENCE_DATA", SERVER_DATA),
        ("VIDEO_EVIDENCE_MODELS", MODELS),
        ("VIDEO_EVIDENCE_PANEL_LISTEN", "0.0.0.0:443"),
        ("VIDEO_EVIDENCE_LIBRARY_FOLDERS", MEDIA),
    ]);
    if data_partition::IS_IN_MEMORY.load(Ordering::Relaxed) {
        // So that no upload is acknowledged and then lost.
        command.env("VIDEO_EVIDENCE_KEEP_FREE", "1 GiB");
    }
    command
}

pub fn prepare_folders() -> Result<()> {
    for (folder, owner) in [(SYSTEM_DATA, 0), (SERVER_DATA, USER), (MODELS, USER)] {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.and_then(|()| lchown(folder, Some(owner), Some(owner))).or_say(format!("{folder} cannot be made"))?;
    }
    // Or a power cut could leave them as root's, with files inside.
    rustix::fs::sync();
    as_server(link_models).unwrap_or_else(|error| problem(&format!("The image's models cannot be used: {error}.")));
    Ok(())
}

/// File by file, so that a damaged or outdated one is replaced by a download like any other.
fn link_models() -> io::Result<()> {
    for model in [BOOT, SHARE].into_iter().flat_map(|source| entries(Path::new(source).join("models"))) {
        let folder = Path::new(MODELS).join(name_of(&model));
        fs::create_dir_all(&folder)?;
        for file in entries(&model) {
            let link = folder.join(name_of(&file));
            if model.starts_with(SHARE) && !link.is_symlink() || !link.exists() {
                let _ = fs::remove_file(&link);
                symlink(file, link)?;
            }
        }
    }
    Ok(())
}

/// Root touches nothing in the server's folders, where a link could lead anywhere.
fn as_server(work: fn() -> io::Result<()>) -> io::Result<()> {
    let worker = thread::spawn(move || {
        rustix::thread::set_thread_gid(Gid::from_raw(USER))?;
        rustix::thread::set_thread_uid(Uid::from_raw(USER))?;
        work()
    });
    worker.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()))
}

/// One life of the server.
pub fn supervise() -> Result<()> {
    let mut server = {
        let _not_ending = power::ENDING.lock();
        let started = command().arg("serve").process_group(0).stdin(Stdio::null()).stderr(Stdio::piped()).spawn();
        started.or_say("The server cannot be started")?
    };
    let said = BufReader::new(server.stderr.take().expect("it is piped"));
    let last_words = thread::spawn(|| said.lines().map_while(io::Result::ok).inspect(|line| log(line)).last());
    let ended = watch(&mut server);
    let _ = kill_process_group(Pid::from_child(&server), Signal::KILL);
    let _ = server.wait();
    let has_served = MACHINE.report.lock().take().is_some();
    log(format!("The server ended: {ended}."));
    if has_served {
        return Ok(());
    }
    let why = last_words.join().ok().flatten().unwrap_or(ended);
    let is_new = MACHINE.status.lock().update == Some(Update::OnTrial);
    // Without a server there is no panel in which to mend them. A new version that refuses them is rolled back instead.
    if why.ends_with(&format!("({})", Code::InvalidSetting)) && !is_new && as_server(set_settings_aside).is_ok() {
        problem(&format!(
            "The settings were set aside as settings.refused.toml, and the defaults are in use but for the quotas. {why}"
        ));
    } else {
        problem(&format!("The server could not start. {why}"));
    }
    thread::sleep(Duration::from_secs(1));
    Ok(())
}

/// The quotas stay, since the defaults might delete what the owner's had kept, unless nothing else is left to blame.
fn set_settings_aside() -> io::Result<()> {
    let file = format!("{SERVER_DATA}/settings.toml");
    let text = String::from_utf8_lossy_owned(fs::read(&file)?);
    let is_quota =
        |line: &&str| ["evidence_quota", "media_quota", "retention_days"].iter().any(|key| line.starts_with(key));
    let quotas = String::from_iter(text.split_inclusive('\n').filter(is_quota));
    fs::rename(&file, format!("{SERVER_DATA}/settings.refused.toml"))?;
    if quotas.is_empty() || quotas == text { Ok(()) } else { fs::write(file, quotas) }
}

/// Says how it ended, or that it must be ended.
fn watch(server: &mut Child) -> String {
    let began = Instant::now();
    loop {
        match server.try_wait() {
            Ok(Some(status)) => return status.to_string(),
            Err(error) => return error.to_string(),
            Ok(None) if MACHINE.report.lock().as_ref().map_or(began, |(_, at)| *at).elapsed() > LONGEST_SILENCE => {
                return "it hung".into();
            }
            Ok(None) => thread::sleep(Duration::from_millis(250)),
        }
    }
}
