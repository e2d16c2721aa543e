//! The time. A Pi has no clock of its own, and certificates cannot be checked without one.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, Timespec, clock_settime};

use super::{MACHINE, log};
use crate::layout::SYSTEM_DATA;
use crate::{Explain, Result};

/// After those that the router names. Some country blocks each of them.
const SERVERS: [&str; 3] = ["time.cloudflare.com", "ntp.aliyun.com", "pool.ntp.org"];
const FILE: &str = "time";
const EVERY: Duration = Duration::from_secs(3600);
const SMALLEST_STEP: f64 = 0.5;

fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn set(time: Duration) -> Result<()> {
    let time = Timespec { tv_sec: time.as_secs() as i64, tv_nsec: time.subsec_nanos().into() };
    clock_settime(ClockId::Realtime, time).or_say("The clock cannot be set")
}

pub fn start_from_last_known() {
    let saved = fs::read_to_string(Path::new(SYSTEM_DATA).join(FILE)).ok().and_then(|text| text.parse().ok());
    let known = Duration::from_secs(MACHINE.release.built.max(saved.unwrap_or(0)));
    if now() < known {
        set(known).unwrap_or_else(|fault| log(fault.message));
    }
}

/// Only a time that a server gave is worth starting from.
pub fn remember() {
    if MACHINE.status.lock().clock_is_set {
        let _ = disk::replace(&Path::new(SYSTEM_DATA).join(FILE), now().as_secs().to_string().as_bytes());
    }
}

/// One setting of the clock, and the wait until the next.
pub fn keep_right() -> Result<()> {
    let mut pause = Duration::from_secs(2);
    let offset = loop {
        while MACHINE.status.lock().in_use.is_none() {
            sleep(Duration::from_millis(250));
        }
        let nearby = Vec::from_iter(MACHINE.time_servers.lock().iter().map(ToString::to_string));
        if let Some(offset) = nearby.iter().map(String::as_str).chain(SERVERS).find_map(offset_from) {
            break offset;
        }
        sleep(pause);
        pause = (pause * 2).min(EVERY / 12);
    };
    if offset.abs() > SMALLEST_STEP {
        set(Duration::from_secs_f64(now().as_secs_f64() + offset))?;
        log(format!("The clock was moved by {offset:.1} s."));
    }
    MACHINE.status.lock().clock_is_set = true;
    remember();
    sleep(EVERY);
    Ok(())
}

/// A router that has just started tells a time from years ago.
fn offset_from(server: &str) -> Option<f64> {
    let offset = rsntp::SntpClient::new().synchronize(server).ok()?.clock_offset().as_secs_f64();
    (now().as_secs_f64() + offset >= MACHINE.release.built as f64).then_some(offset)
}
