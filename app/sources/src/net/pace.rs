//! Politeness to one site: few connections, and a pause that grows with each refusal in a row.

use std::time::{Duration, Instant};

use evidence::Code;
use parking_lot::{Condvar, Mutex};

use crate::Result;
use crate::link::Site;

const MOST_CONNECTIONS: usize = 4;
/// Reading ahead leaves the others for what someone is waiting for.
const MOST_FOR_READING_AHEAD: usize = 2;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// A longer pause is not waited out, but refused at once.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub struct Pace {
    site: Site,
    pause: Mutex<Option<Pause>>,
    connections: Mutex<usize>,
    freed: Condvar,
}

#[derive(Clone, Copy)]
struct Pause {
    code: Code,
    until: Instant,
    length: Duration,
}

pub struct Connection<'a>(&'a Pace);

impl Pace {
    pub fn new(site: Site) -> Self {
        Self { site, pause: Mutex::new(None), connections: Mutex::new(0), freed: Condvar::new() }
    }

    pub fn await_turn(&self) -> Result<()> {
        let Some(Pause { code, until, .. }) = *self.pause.lock() else { return Ok(()) };
        let left = until.saturating_duration_since(Instant::now());
        if left > LONGEST_WAIT {
            let (site, seconds) = (self.site, left.as_secs() + 1);
            return Err(
                code.because(format!("{site} has refused this address, and is left alone for {seconds} s more."))
            );
        }
        std::thread::sleep(left);
        Ok(())
    }

    /// A bot check is on the pages, and does not stop the streams that were handed out before it.
    pub fn connection(&self, is_awaited: bool) -> Result<Connection<'_>> {
        if self.pause.lock().is_some_and(|pause| pause.code == Code::RateLimited) {
            self.await_turn()?;
        }
        let (most, mut open) =
            (if is_awaited { MOST_CONNECTIONS } else { MOST_FOR_READING_AHEAD }, self.connections.lock());
        self.freed.wait_while(&mut open, |open| *open >= most);
        *open += 1;
        Ok(Connection(self))
    }

    /// Only a block begins a pause. Where the site says how long to wait it doubles, and otherwise it grows fourfold.
    pub fn note_refusal(&self, code: Code, asked: Option<Duration>) {
        let (mut pause, now) = (self.pause.lock(), Instant::now());
        // Connections that were open together are refused together.
        if code.is_block() && pause.is_none_or(|pause| pause.until <= now) {
            let last = pause.filter(|pause| now - pause.until < LONGEST_PAUSE);
            let grown = last.map(|last| last.length * if asked.is_some() { 2 } else { 4 });
            let length = grown.max(asked).unwrap_or(FIRST_PAUSE * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            *pause = Some(Pause { code, until: now + length, length });
        }
    }

    /// The site has answered, so a pause of this kind starts short again.
    pub fn note_answer(&self, codes: &[Code]) {
        self.pause.lock().take_if(|pause| pause.until <= Instant::now() && codes.contains(&pause.code));
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        *self.0.connections.lock() -= 1;
        self.0.freed.notify_all();
    }
}
