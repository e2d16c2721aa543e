//! Updates of yt-dlp, with releases made of the real one and signed by GnuPG with keys of the test's own.

use std::process::Command;
use std::sync::Arc;

use evidence::Code;
use sources::net::SystemNetwork;
use sources::ytdlp::Channel;

use crate::platforms::*;
use crate::support::*;

const STABLE: &str = "github.com/yt-dlp/yt-dlp/releases/latest/download";
const KEY: &str = "raw.githubusercontent.com/yt-dlp/yt-dlp/master/public.key";
/// As upstream makes it: a line for the shell, and then a zip. Arguments: the folder, the version, and a file to break.
const PACK: &str = r#"
import glob, io, sys, zipfile
folder, version, broken = sys.argv[1:]
packed = io.BytesIO()
with zipfile.ZipFile(packed, 'w') as release:
    for wheel in map(zipfile.ZipFile, glob.glob(folder + '/yt-dlp*/package.whl')):
        for name in wheel.namelist():
            text = wheel.read(name)
            if name == 'yt_dlp/version.py':
                text = text.replace(text.split(b"__version__ = '")[1].split(b"'")[0], version.encode())
            release.writestr(name, b'raise SystemExit(1)' if name == broken else text)
open('yt-dlp', 'wb').write(b'#!/usr/bin/env python3\n' + packed.getvalue())
"#;

struct Publisher<'a>(&'a Platforms);

impl Publisher<'_> {
    fn run(&self, program: &str, arguments: &[&str]) -> String {
        succeeded(
            Command::new(program)
                .args(arguments)
                .current_dir(self.0.path(""))
                .env("GNUPGHOME", self.0.path(""))
                .output()
                .unwrap(),
        )
    }

    /// Returns its fingerprint.
    fn new_key(&self, name: &str) -> String {
        self.run("gpg", &["--batch", "--passphrase", "", "--quick-generate-key", name, "rsa2048", "sign"]);
        let listed = self.run("gpg", &["--with-colons", "--fingerprint", name]);
        listed.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':').to_owned()
    }

    fn release(&self, at: &str, version: &str, signer: &str, broken: &str) {
        self.run(
            tool("python/bin/python").to_str().unwrap(),
            &["-c", PACK, self.0.models.to_str().unwrap(), version, broken],
        );
        self.0.write("SHA2-256SUMS", self.run("sha256sum", &["yt-dlp"]));
        self.run("gpg", &["--batch", "--yes", "--local-user", signer, "--detach-sign", "SHA2-256SUMS"]);
        // Both keys, as someone who had taken over the repository would publish them.
        self.0.publish(KEY, self.run("gpg", &["--armor", "--export"]));
        for name in ["yt-dlp", "SHA2-256SUMS", "SHA2-256SUMS.sig"] {
            self.0.publish(
                &format!("{at}/{name}.redirect"),
                format!("https://objects.githubusercontent.com/{at}/{name}"),
            );
            self.0.publish(&format!("objects.githubusercontent.com/{at}/{name}"), self.0.read(name));
        }
    }
}

/// Ends the agent that its gpg started.
impl Drop for Publisher<'_> {
    fn drop(&mut self) {
        let _ = Command::new("gpgconf").args(["--kill", "gpg-agent"]).env("GNUPGHOME", self.0.path("")).status();
    }
}

#[test]
fn only_a_newer_signed_release_that_works_is_installed_and_it_can_be_rolled_back() {
    let platforms = Platforms::start();
    let publisher = Publisher(&platforms);
    let (key, stranger) = (publisher.new_key("maker"), publisher.new_key("stranger"));
    let sites = platforms.sites(Arc::new(SystemNetwork), |settings| settings.release_key = key.clone());
    let bundled = sites.yt_dlp().unwrap().version;
    let refusal = || {
        let fault = sites.update(Channel::Stable, true).unwrap_err();
        assert_eq!(sites.yt_dlp().unwrap().version, bundled);
        fault
    };
    publisher.release(STABLE, "2099.01.01", &stranger, "");
    assert!(refusal().message.contains("not signed with yt-dlp's key"));
    publisher.release(STABLE, "2099.01.01", &key, "");
    platforms.publish(&format!("objects.githubusercontent.com/{STABLE}/yt-dlp"), "tampered");
    assert!(refusal().message.contains("does not match its signed checksum"));
    publisher.release(STABLE, "2020.01.01", &key, "");
    assert!(!sites.update(Channel::Stable, true).unwrap().is_new);
    publisher.release(STABLE, "2099.01.01", &key, "yt_dlp/extractor/bilibili.py");
    assert!(refusal().message.contains("fails on Bilibili"));

    publisher.release(STABLE, "2099.01.02", &key, "");
    // The program itself trusts only yt-dlp's real key.
    let apart = platforms.path("apart");
    let mut command = platforms.command(&["yt-dlp", "update"]);
    command.env("VIDEO_EVIDENCE_DATA", apart).env("VIDEO_EVIDENCE_SITE_PROXY", &platforms.proxy);
    assert_eq!(failure_code(command.env("VIDEO_EVIDENCE_EXTRA_CA", platforms.path("state/ca.pem"))), "update_rejected");
    assert!(sites.update(Channel::Stable, false).unwrap().is_new);
    publisher.release(&STABLE.replace("dlp/releases", "dlp-nightly-builds/releases"), "2099.01.02.120000", &key, "");
    assert_eq!(sites.update(Channel::Nightly, false).unwrap().installed.previous.unwrap(), "2099.01.02");

    assert_eq!(
        platforms.stdout(&["yt-dlp", "rollback"]),
        format!("yt-dlp 2099.01.02 is in use again. A rollback goes to {bundled}.\n")
    );
    assert_eq!(platforms.analyze_with(youtube("mockNeedsJs"), &["--depth", "quick"]).speech.len(), LINES.len());
    assert!(!sites.update(Channel::Nightly, false).unwrap().is_new, "one that was rolled back stays out");
    assert_eq!(sites.roll_back().unwrap().version, bundled);
    assert_eq!(sites.roll_back().unwrap_err().code, Code::InvalidArgument);

    // A trial that the sites block proves nothing, so nothing changes.
    publisher.release(STABLE, "2099.02.01", &key, "");
    let blocked = platforms.sites(Arc::new(SystemNetwork), |settings| settings.release_key = key.clone());
    platforms.set("api_429=-1");
    assert_eq!(
        (blocked.update(Channel::Stable, false).unwrap_err().code, sites.yt_dlp().unwrap().version),
        (Code::RateLimited, bundled)
    );
    platforms.set("");
    assert!(sites.update(Channel::Stable, false).unwrap().is_new);
}
