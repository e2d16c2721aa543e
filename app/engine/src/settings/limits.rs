//! How much of the disk and the memory may be used, and for how long.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

const DAY: f64 = 86_400.0;

/// In bytes. A running engine follows changes to these.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quotas {
    pub evidence: u64,
    pub media: u64,
    pub retention: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct WorkerLimits {
    pub memory: u64,
    pub silence: Duration,
}

/// A smaller one is surely a number that lacks its unit, and would delete nearly everything.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "ByteSize")]
pub struct Amount(pub u64);

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub struct Positive(f64);

impl TryFrom<ByteSize> for Amount {
    type Error = &'static str;

    fn try_from(ByteSize(bytes): ByteSize) -> Result<Self, Self::Error> {
        (bytes >= 4_000_000)
            .then_some(Self(bytes))
            .ok_or("it must be at least 4 MB, written with its unit as in \"10 GiB\"")
    }
}

impl TryFrom<f64> for Positive {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number > 0.0 && number <= 100_000.0).then_some(Self(number)).ok_or("it must be above 0 and at most 100000")
    }
}

impl Quotas {
    pub fn new(evidence: Option<Amount>, media: Option<Amount>, days: Option<Positive>) -> Self {
        Self {
            evidence: evidence.map_or(10 << 30, |amount| amount.0),
            media: media.map_or(4 << 30, |amount| amount.0),
            retention: Duration::from_secs_f64(days.map_or(14.0, |days| days.0) * DAY),
        }
    }
}

impl WorkerLimits {
    pub fn new(memory: Option<Amount>, seconds: Option<Positive>, threads: usize) -> Self {
        // Each thread may hold the reference frames of 8K.
        let usual = ((1 + 2 * threads as u64) << 30).min(*crate::machine::MEMORY / 4 * 3);
        // Far longer than a tile of 8K takes on a small board.
        let silence = Duration::from_secs_f64(seconds.map_or(900.0, |seconds| seconds.0));
        Self { memory: memory.map_or(usual, |amount| amount.0), silence }
    }
}
