//! An update file: a line of JSON that describes a system, a line with that line's signature, and the system.

use std::io::{self, BufRead, Read};

use aws_lc_rs::digest::{Context, SHA256};
use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use evidence::{Code, Fault};
use serde::Deserialize;

use crate::release::Release;
use crate::{Explain, Result};

const LONGEST_LINE: u64 = 1024;

#[derive(Debug, Deserialize)]
pub struct Manifest {
    board: String,
    pub version: String,
    pub bytes: u64,
    sha256: String,
}

fn refusal(why: impl std::fmt::Display) -> Fault {
    Code::UpdateRejected.because(format!("{why} The running version stays."))
}

impl Manifest {
    /// Only of an update that this release may take. The system's bytes come next.
    pub fn read(update: &mut impl BufRead, running: &Release) -> Result<Self> {
        let mut line = || {
            let mut line = Vec::new();
            update.take(LONGEST_LINE).read_until(b'\n', &mut line).map(|_| line).or_say("The update cannot be read")
        };
        let (described, signature) = (line()?, line()?);
        if !described.starts_with(b"{\"board\"") {
            return Err(refusal("That is not an update; choose the file whose name ends in .update."));
        }
        let [key, signature] =
            [running.key.as_bytes(), signature.trim_ascii()].map(|text| STANDARD.decode(text).unwrap_or_default());
        let verified = UnparsedPublicKey::new(&ED25519, key).verify(&described, &signature);
        verified.map_err(|_| refusal("The update is not signed by whoever built this box's system."))?;
        let manifest: Self = serde_json::from_slice(&described).or_say("The update cannot be read")?;
        let numbers = |version: &str| version.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>();
        if manifest.board != running.board {
            Err(refusal(format!("The update is for {}, and this box is {}.", manifest.board, running.board)))
        } else if numbers(&manifest.version) <= numbers(&running.version) {
            Err(refusal(format!("Version {} is not newer than {}, which runs.", manifest.version, running.version)))
        } else {
            Ok(manifest)
        }
    }

    pub fn check(&self, mut system: impl Read) -> Result<()> {
        let (mut sum, mut buffer) = (Context::new(&SHA256), vec![0; 1 << 20]);
        let mut add = || -> io::Result<()> {
            while let count @ 1.. = system.read(&mut buffer)? {
                sum.update(&buffer[..count]);
            }
            Ok(())
        };
        add().or_say("The update cannot be read back")?;
        let is_same = hex::encode(sum.finish()) == self.sha256;
        is_same.ok_or_else(|| refusal("The update is cut short or damaged: it is not what was signed."))
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::release::Loader;

    const SYSTEM: &[u8] = b"a kernel\nand its root";

    fn key(seed: u8) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap()
    }

    fn signed(seed: u8, board: &str, version: &str) -> Vec<u8> {
        let sha256 = hex::encode(aws_lc_rs::digest::digest(&SHA256, SYSTEM));
        let line = format!(
            "{}\n",
            serde_json::json!({"board": board, "version": version, "bytes": SYSTEM.len(), "sha256": sha256})
        );
        [line.as_bytes(), STANDARD.encode(key(seed).sign(line.as_bytes())).as_bytes(), b"\n", SYSTEM].concat()
    }

    fn take(mut update: &[u8]) -> Result<()> {
        let key = STANDARD.encode(key(1).public_key());
        let running = Release { board: "n100".into(), version: "0.9.5".into(), loader: Loader::UBoot, built: 0, key };
        Manifest::read(&mut update, &running)?.check(update)
    }

    #[test]
    fn only_a_newer_system_for_this_board_from_its_builder_is_taken() {
        assert_eq!(take(&signed(1, "n100", "0.10.0")), Ok(()));
        for (update, why) in [
            (signed(2, "n100", "1"), "not signed"),
            (signed(1, "rpi4", "1"), "is for rpi4"),
            (signed(1, "n100", "0.9.5"), "not newer"),
            (signed(1, "n100", "0.8.99"), "not newer"),
            (signed(1, "n100", "1./../x"), "not newer"),
            (b"\x1f\x8b a disk image".to_vec(), "not an update"),
        ] {
            assert!(take(&update).unwrap_err().message.contains(why), "{why}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]
        #[test]
        fn an_update_that_is_changed_or_cut_anywhere_is_refused(at: prop::sample::Index, flipped in 1..=255u8) {
            let mut update = signed(1, "n100", "1");
            let at = at.index(update.len());
            prop_assert!(take(&update[..at]).is_err());
            update[at] ^= flipped;
            prop_assert!(take(&update).is_err());
        }
    }
}
