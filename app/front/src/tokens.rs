//! Tokens for the LAN. Only their hashes are kept, and the list is read for each request, so revoking takes effect at once.

use std::path::Path;

use base64::Engine;
use chrono::{DateTime, SubsecRound, Utc};
use engine::Secrets;
use evidence::Code;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Result;

const FILE: &str = "tokens";
const LONGEST_NAME: usize = 64;

pub struct Tokens(Secrets);

#[derive(Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub made_at: DateTime<Utc>,
    sha256: String,
}

impl Tokens {
    pub fn of(data: &Path) -> Self {
        Self(Secrets::of(data))
    }

    pub fn list(&self) -> Result<Vec<Token>> {
        Ok(self.0.read(FILE)?.unwrap_or_default())
    }

    /// The token itself, which can never be had again.
    pub fn add(&self, name: &str) -> Result<String> {
        let (name, _lock, mut all) = (name.trim(), self.0.lock()?, self.list()?);
        if !(1..=LONGEST_NAME).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(
                Code::InvalidArgument.because(format!("A token's name must have from 1 to {LONGEST_NAME} characters."))
            );
        }
        if all.iter().any(|token| token.name == name) {
            return Err(Code::InvalidArgument
                .because(format!("There is a token named {name:?}; revoke it, or choose another name.")));
        }
        let token = token("ve_")?;
        all.push(Token { name: name.to_owned(), made_at: Utc::now().trunc_subsecs(0), sha256: digest(&token) });
        self.0.write(FILE, &all).map(|()| token)
    }

    pub fn revoke(&self, name: &str) -> Result<()> {
        let (_lock, mut all) = (self.0.lock()?, self.list()?);
        let place = all.iter().position(|token| token.name == name.trim());
        all.remove(place.ok_or_else(|| Code::NotFound.because(format!("No token is named {name:?}.")))?);
        self.0.write(FILE, &all)
    }

    /// Its name, if it is good. Hashes are compared, so the time that takes tells nothing.
    pub(crate) fn holder(&self, token: &str) -> Result<Option<String>> {
        let sha256 = digest(token);
        Ok(self.list()?.into_iter().find(|known| known.sha256 == sha256).map(|known| known.name))
    }
}

pub fn digest(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

pub fn random<const BYTES: usize>() -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|error| Code::InternalError.because(format!("There is no randomness: {error}.")))
}

pub fn token(prefix: &str) -> Result<String> {
    Ok(format!("{prefix}{}", base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(random::<32>()?)))
}
