//! What the engine does between jobs, and what it says of its own health.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use evidence::{Code, Fault};
use parking_lot::MutexGuard;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::engine::{Engine, IDLE};

/// A command has printed its result and gone by then, so only a server spends time on the index.
const QUIET: Duration = Duration::from_secs(2);
/// So that tuning does not hold up the calls that a client makes as it starts.
const BEFORE_TUNING: Duration = Duration::from_secs(15);
const BETWEEN_CLEANINGS: Duration = Duration::from_secs(3600);
/// Verifying reads the whole database, and nothing else can use it meanwhile.
const BETWEEN_VERIFYINGS: Duration = Duration::from_secs(7 * 24 * 3600);
/// With less, a job would only run into the floor again.
const ROOM_TO_WORK: u64 = 2 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Health {
    /// Why a new analysis would fail now.
    pub obstacles: Vec<Fault>,
    pub jobs: usize,
    pub worker_failures: u64,
}

impl Engine {
    pub fn health(&self) -> Health {
        let checks = [
            self.store.revision(&evidence::VideoId(String::new())).map(drop),
            self.check_room(),
            self.check_models().map(drop),
            crate::workers::executable().map(drop),
        ];
        let jobs = self.queue.lock().works().count();
        Health {
            obstacles: checks.into_iter().filter_map(Result::err).collect(),
            jobs,
            worker_failures: crate::workers::failures(),
        }
    }

    pub fn check_room(&self) -> Result<()> {
        self.store.disk.reserve(ROOM_TO_WORK).map(drop)
    }

    pub fn keep_house(&self) {
        let (mut queue, mut last_busy, mut quotas) = (self.queue.lock(), Instant::now(), self.settings.quotas);
        let (mut is_indexed, mut is_rested) = (true, true);
        let mut may_tune = true;
        loop {
            let is_quiet = self.changed.wait_for(&mut queue, QUIET).timed_out() && queue.is_empty();
            if !is_quiet {
                (last_busy, is_indexed, is_rested) = (Instant::now(), false, false);
                continue;
            }
            if last_busy.elapsed() >= IDLE {
                self.senses.stop();
            }
            MutexGuard::unlocked(&mut queue, || {
                let unused = self.last_request.lock().elapsed().min(last_busy.elapsed());
                self.glances.close_unused(IDLE);
                if !std::mem::replace(&mut is_indexed, true) {
                    // The next search tries again, and reports what goes wrong.
                    let _ = self.with_index(|_, _| Ok(()));
                }
                let is_changed = std::mem::replace(&mut quotas, self.follow_quotas().quotas) != quotas;
                self.do_chores(is_changed, unused >= IDLE);
                self.resume_starved();
                if may_tune && unused >= BEFORE_TUNING && !self.recorder.is_running() && self.stock.is_due_for_tuning()
                {
                    may_tune = self.tune();
                }
                is_rested &= unused >= IDLE;
                if unused >= IDLE && !std::mem::replace(&mut is_rested, true) {
                    self.free_memory();
                }
            });
        }
    }

    /// Says whether it is worth trying again in this process.
    fn tune(&self) -> bool {
        self.senses.stop();
        let tuned = self.stock.tune(&|| !self.queue.lock().is_empty() || self.recorder.is_running());
        tuned.inspect_err(|fault| disk::log::line(fault)).err().is_some_and(|fault| fault.code == Code::Cancelled)
    }

    pub fn do_chores(&self, must_clean: bool, is_idle: bool) {
        let done = self.chores(must_clean, is_idle);
        done.err().filter(|fault| fault.code != Code::DiskFull).into_iter().for_each(disk::log::line);
    }

    /// Jobs that a full disk stopped carry on by themselves.
    fn resume_starved(&self) {
        if self.is_starved.load(Relaxed) && self.check_room().is_ok() {
            self.is_starved.store(false, Relaxed);
            self.resume_all().unwrap_or_else(disk::log::line);
        }
    }

    fn chores(&self, must_clean: bool, is_idle: bool) -> Result<()> {
        if self.is_due("cleaned", BETWEEN_CLEANINGS)? || must_clean {
            self.clean(false)?;
        }
        if is_idle && self.is_due("verified", BETWEEN_VERIFYINGS)? {
            self.store.verify()?;
        }
        Ok(())
    }

    /// By the time of an empty file, which is set anew if so, so that the chore keeps its pace across restarts.
    pub fn is_due(&self, chore: &str, interval: Duration) -> Result<bool> {
        let stamp = self.settings.data.join(format!(".last-{chore}"));
        let is_due = fs::metadata(&stamp)
            .ok()
            .and_then(|stamp| stamp.modified().ok()?.elapsed().ok())
            .is_none_or(|since| since > interval);
        if is_due { fs::write(&stamp, "").map(|()| true).map_err(Fault::unwritable(&stamp)) } else { Ok(false) }
    }

    fn free_memory(&self) {
        self.records.forget();
        self.glances.pictures.lock().clear();
        self.index.lock().take();
        let _ = self.store.rest();
        confine::memory::trim();
    }
}
