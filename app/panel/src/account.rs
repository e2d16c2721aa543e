//! The claim code, the password and the sessions. They are read for each request, so a reset takes effect at once.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::Path;

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use chrono::{DateTime, Days, Utc};
use engine::Secrets;
use evidence::{Code, Fault};
use front::{digest, household, random};
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Result;

const FILE: &str = "panel";
/// None looks like another, and there are 32, so that each is as likely.
const LETTERS: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
const CODE_LENGTHS: std::ops::RangeInclusive<usize> = 8..=64;
pub const SHORTEST_PASSWORD: usize = 8;
pub const SESSION_DAYS: u64 = 30;
const MOST_SESSIONS: usize = 32;
const TRIES_A_MINUTE: NonZeroU32 = NonZeroU32::new(6).expect("not zero");
const TRIES_A_MINUTE_IN_ALL: NonZeroU32 = NonZeroU32::new(30).expect("not zero");

/// Argon2 takes 19 MB, so only one runs at a time.
static HASHING: Mutex<()> = Mutex::new(());

pub struct Account(Secrets);

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    claim_code: Option<String>,
    password_hash: Option<String>,
    sessions: Vec<Session>,
    /// Where the owner last signed in.
    origin: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Session {
    /// Of the token and the origin together, so that one given out over plain HTTP opens nothing on the LAN.
    digest: String,
    until: DateTime<Utc>,
}

impl Account {
    pub fn of(data: &Path) -> Self {
        Self(Secrets::of(data))
    }

    /// None once it has been claimed.
    pub fn claim_code(&self) -> Result<Option<String>> {
        match self.read()? {
            Stored { password_hash: Some(_), .. } => Ok(None),
            Stored { claim_code: Some(code), .. } => Ok(Some(code)),
            _ => {
                let letters = random::<12>()?.map(|byte| char::from(LETTERS[usize::from(byte) % LETTERS.len()]));
                let code = Vec::from_iter(letters.chunks(4).map(String::from_iter)).join("-");
                self.change(|stored| {
                    stored.password_hash.is_none().then(|| stored.claim_code.get_or_insert(code).clone())
                })
            }
        }
    }

    /// Forgets the password and every session. The panel must then be claimed again, with this code or a new one.
    pub fn reset(&self, code: Option<&str>) -> Result<()> {
        let is_fit = |code: &&str| CODE_LENGTHS.contains(&evidence::matching::bare(code).len()) && code.is_ascii();
        let unfit = || Code::InvalidArgument.because("A claim code must have 8 to 64 letters and digits.");
        let claim_code = code.map(|code| Some(code).filter(is_fit).map(str::to_owned).ok_or_else(unfit)).transpose()?;
        let _lock = self.0.lock()?;
        self.0.write(FILE, &Stored { claim_code, ..Stored::default() })
    }

    /// Whether that was the code, however it was typed.
    pub(crate) fn claim(&self, typed: &str, password: &str) -> Result<bool> {
        let plain = |code: &str| digest(&evidence::matching::bare(code).to_uppercase());
        let is_right = |stored: &Stored| stored.claim_code.as_deref().is_some_and(|code| plain(code) == plain(typed));
        if !is_right(&self.read()?) {
            return Ok(false);
        }
        let claimed = Stored { password_hash: Some(hash(password)?), ..Stored::default() };
        self.change(|stored| is_right(stored).then(|| *stored = claimed).is_some())
    }

    pub(crate) fn is_password(&self, typed: &str) -> Result<bool> {
        let (hash, _one_at_a_time) = (self.read()?.password_hash, HASHING.lock());
        Ok(hash.is_some_and(|hash| Argon2::default().verify_password(typed.as_bytes(), hash.as_str()).is_ok()))
    }

    /// It ends every session.
    pub(crate) fn set_password(&self, password: &str) -> Result<()> {
        let hash = hash(password)?;
        self.change(|stored| (stored.password_hash, stored.sessions) = (Some(hash), Vec::new()))
    }

    /// Returns the session's token.
    pub(crate) fn sign_in(&self, origin: &str) -> Result<String> {
        let token = front::token("")?;
        let session =
            Session { digest: digest(&format!("{token} {origin}")), until: Utc::now() + Days::new(SESSION_DAYS) };
        self.change(|stored| {
            stored.sessions.insert(0, session);
            stored.sessions.truncate(MOST_SESSIONS);
            stored.origin = Some(origin.to_owned());
            token
        })
    }

    pub(crate) fn sign_out(&self, token: &str, origin: &str) -> Result<()> {
        self.change(|stored| stored.sessions.retain(|session| session.digest != digest(&format!("{token} {origin}"))))
    }

    pub(crate) fn has_session(&self, token: &str, origin: &str) -> Result<bool> {
        let digest = digest(&format!("{token} {origin}"));
        Ok(self.read()?.sessions.iter().any(|session| session.digest == digest && session.until > Utc::now()))
    }

    pub(crate) fn origin(&self) -> Option<String> {
        self.read().ok()?.origin
    }

    fn read(&self) -> Result<Stored> {
        Ok(self.0.read(FILE)?.unwrap_or_default())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Stored) -> T) -> Result<T> {
        let (_lock, mut stored) = (self.0.lock()?, self.read()?);
        let result = change(&mut stored);
        self.0.write(FILE, &stored).map(|()| result)
    }
}

fn hash(password: &str) -> Result<String> {
    let _one_at_a_time = HASHING.lock();
    let failed =
        |error| -> Fault { Code::InternalError.because(format!("The password could not be hashed: {error}.")) };
    Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string()).map_err(failed)
}

/// Guesses at the code or the password.
pub struct Attempts {
    each: DefaultKeyedRateLimiter<IpAddr>,
    all: DefaultDirectRateLimiter,
}

impl Attempts {
    pub fn new() -> Self {
        let [each, all] = [TRIES_A_MINUTE, TRIES_A_MINUTE_IN_ALL].map(Quota::per_minute);
        Self { each: RateLimiter::keyed(each), all: RateLimiter::direct(all) }
    }

    pub fn allow(&self, peer: IpAddr) -> Result<()> {
        self.each.retain_recent();
        let is_allowed = self.each.check_key(&household(peer)).is_ok() && self.all.check().is_ok();
        is_allowed.ok_or_else(|| Code::RateLimited.because("Too many tries; wait a minute."))
    }
}
