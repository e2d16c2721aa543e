//! Updates yt-dlp: only to a newer release that its makers signed, and only after a trial on the sites.

use std::fs;
use std::io::{self, Cursor};
use std::process::Command;

use base64::Engine;
use evidence::{Code, Fault};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use url::Url;

use super::versions::{extract, is_newer};
use super::{Installed, Program};
use crate::link::Site;
use crate::net::Hosts;
use crate::{Result, Sites};

/// The fingerprint of the key that signs yt-dlp's releases. The key itself is fetched, and trusted for this alone.
pub const RELEASE_KEY: &str = "AC0CBBE6848D6A873464AF4E57CF65933B5A7581";
const KEY: &str = "https://raw.githubusercontent.com/yt-dlp/yt-dlp/master/public.key";
const MOST_BYTES: usize = 32 << 20;
/// The one in use, and the one before it.
const KEPT: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Channel {
    Stable,
    Nightly,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Updated {
    pub installed: Installed,
    pub is_new: bool,
}

impl Sites {
    pub fn yt_dlp(&self) -> Result<Installed> {
        self.versions.installed()
    }

    /// `is_asked` says that the owner wants it, and then a version that was once turned down gets another trial.
    pub fn update(&self, channel: Channel, is_asked: bool) -> Result<Updated> {
        let _one_at_a_time = self.updating.lock();
        let (current, folder, mut state) = (self.versions.current()?, &self.versions.folder, self.versions.state());
        let release = self.signed_release(channel)?;
        let staged = fs::create_dir_all(folder)
            .and_then(|()| tempfile::tempdir_in(folder))
            .map_err(Fault::unwritable(folder))?;
        extract(Cursor::new(release), staged.path())
            .map_err(|error| rejected(format!("it cannot be unpacked ({error})")))?;
        let new = self.versions.program(staged.path().to_owned())?;
        let is_new = is_newer(&new.version, &current.version) && (is_asked || !state.shunned.contains(&new.version));
        if is_new {
            state.shunned.retain(|version| *version != new.version);
            if let Err(fault) = self.trial(&new, &current) {
                state.shunned.extend((fault.code == Code::UpdateRejected).then_some(new.version));
                return self.versions.save(&state).and(Err(fault));
            }
            let place = folder.join(&new.version);
            let _ = fs::remove_dir_all(&place);
            fs::rename(staged.path(), &place).map_err(Fault::unwritable(&place))?;
            state.updates.push(new.version);
            state.updates.drain(..state.updates.len().saturating_sub(KEPT));
            self.versions.save(&state)?;
            self.forget_refusals();
        }
        Ok(Updated { installed: self.yt_dlp()?, is_new })
    }

    pub fn roll_back(&self) -> Result<Installed> {
        let _one_at_a_time = self.updating.lock();
        let (Installed { version, previous }, mut state) = (self.yt_dlp()?, self.versions.state());
        previous.ok_or_else(|| {
            Code::InvalidArgument.because("yt-dlp has had no update, so there is nothing to go back to.")
        })?;
        state.updates.retain(|update| *update != version);
        state.shunned.push(version);
        self.versions.save(&state)?;
        self.forget_refusals();
        self.yt_dlp()
    }

    fn signed_release(&self, channel: Channel) -> Result<Vec<u8>> {
        let web = self.web_for(Hosts::new(&["github.com", "*.githubusercontent.com"]))?;
        let get = |address: &str| web.bytes(&Url::parse(address).expect("the address is fixed"), MOST_BYTES);
        let repository = if channel == Channel::Stable { "yt-dlp" } else { "yt-dlp-nightly-builds" };
        let asset =
            |name: &str| get(&format!("https://github.com/yt-dlp/{repository}/releases/latest/download/{name}"));
        let (sums, signature, key) = (asset("SHA2-256SUMS")?, asset("SHA2-256SUMS.sig")?, get(KEY)?);
        match is_signed(&sums, &signature, &key, &self.settings.release_key) {
            Ok(true) => {}
            Ok(false) => return Err(rejected("its checksums are not signed with yt-dlp's key")),
            Err(error) => return Err(rejected(format!("its signature cannot be checked, which needs gpgv ({error})"))),
        }
        let release = asset("yt-dlp")?;
        let row = [hex::encode(Sha256::digest(&release)), "yt-dlp".to_owned()];
        let is_listed = String::from_utf8_lossy(&sums).lines().any(|line| line.split_whitespace().eq(&row));
        is_listed.then_some(release).ok_or_else(|| rejected("it does not match its signed checksum"))
    }

    /// It must work on one site at least, and break none that works now. A site that is blocked proves nothing.
    fn trial(&self, new: &Program, current: &Program) -> Result<()> {
        let (mut has_passed, mut obstacle) = (false, None);
        for site in [Site::YouTube, Site::Bilibili] {
            match self.try_out(new, site) {
                Ok(()) => has_passed = true,
                Err(fault) if fault.code.is_block() || matches!(fault.code, Code::Network | Code::UnsafeUrl) => {
                    obstacle = Some(fault);
                }
                Err(_) if self.try_out(current, site).is_ok() => {
                    return Err(rejected(format!(
                        "version {} fails on {site}, where {} works",
                        new.version, current.version
                    )));
                }
                Err(_) => {}
            }
        }
        match obstacle {
            _ if has_passed => Ok(()),
            Some(Fault { code, message }) => {
                Err(code.because(format!("The update could not be tried, so it was not installed. {message}")))
            }
            None => Err(rejected(format!("version {} works on neither site", new.version))),
        }
    }
}

fn is_signed(data: &[u8], signature: &[u8], armoured_key: &[u8], fingerprint: &str) -> io::Result<bool> {
    // gpgv reads only bare keys: the lines between the blank one and the checksum.
    let armoured = String::from_utf8_lossy(armoured_key);
    let lines = armoured.lines().map(str::trim).skip_while(|line| !line.is_empty());
    let text: String = lines.take_while(|line| !line.starts_with(['=', '-'])).collect();
    let Ok(key) = base64::engine::general_purpose::STANDARD.decode(text) else { return Ok(false) };
    let folder = tempfile::tempdir()?;
    for (name, bytes) in [("key.gpg", key.as_slice()), ("signature", signature), ("data", data)] {
        fs::write(folder.path().join(name), bytes)?;
    }
    let output = Command::new("gpgv")
        .args(["--homedir", ".", "--status-fd", "1", "--keyring", "./key.gpg", "signature", "data"])
        .current_dir(folder.path())
        .output()?;
    // The last field names the main key, whichever of its subkeys signed.
    let names_key = |line: &str| line.starts_with("[GNUPG:] VALIDSIG ") && line.rsplit(' ').next() == Some(fingerprint);
    Ok(output.status.success() && String::from_utf8_lossy(&output.stdout).lines().any(names_key))
}

fn rejected(why: impl std::fmt::Display) -> Fault {
    Code::UpdateRejected.because(format!("The update of yt-dlp was not installed: {why}."))
}
