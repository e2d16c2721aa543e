//! How long to wait before trying again.

use std::time::{Duration, SystemTime};

const FIRST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(10);
const LONGEST_ASKED: Duration = Duration::from_secs(60);

/// After so many failures in a row, from 1. What the service `asked` for is a lower bound.
pub fn pause(failures: u32, asked: Option<Duration>) -> Duration {
    let most = FIRST.saturating_mul(1 << failures.clamp(1, 16)).min(LONGEST * 2);
    most.mul_f64(0.375 + fastrand::f64() / 8.0).max(asked.unwrap_or_default())
}

/// A `Retry-After` header, in seconds or as a date.
pub fn asked(header: &str) -> Option<Duration> {
    let until_date = || httpdate::parse_http_date(header.trim()).ok()?.duration_since(SystemTime::now()).ok();
    header.trim().parse().ok().map(Duration::from_secs).or_else(until_date).map(|wait| wait.min(LONGEST_ASKED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_to_its_limit_and_obeys_the_service_within_reason() {
        for (failures, most) in [(1, 200), (2, 400), (6, 6400), (7, 10_000), (u32::MAX, 10_000)] {
            assert!((most * 3 / 4..=most).contains(&pause(failures, None).as_millis()), "{failures}");
        }
        assert_eq!(pause(1, asked("86400")), LONGEST_ASKED);
        assert_eq!(["soon", "-5", "Sun, 06 Nov 1994 08:49:37 GMT"].map(asked), [None; 3]);
        let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(31));
        assert!((20..=31).contains(&asked(&date).unwrap().as_secs()));
    }
}
