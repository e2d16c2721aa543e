//! A board without a battery starts in 1970, and a bad time server can send it anywhere. Neither may delete anything.

use std::time::{Duration, SystemTime};

/// The first day of 2027, before which this program did not exist.
const EARLIEST: Duration = Duration::from_secs(1_798_761_600);
const YEAR: Duration = Duration::from_secs(366 * 24 * 3600);

pub fn is_plausible(time: SystemTime) -> bool {
    time >= SystemTime::UNIX_EPOCH + EARLIEST
}

/// What looks over a year overdue would have been cleaned long ago, so there it is the clock that is wrong.
pub fn is_expired(used: SystemTime, now: SystemTime, retention: Duration) -> bool {
    is_plausible(used) && now.duration_since(used).is_ok_and(|age| age > retention && age < retention + YEAR)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn age_counts_only_between_two_readings_that_can_be_believed() {
        let day = |number: u32| SystemTime::UNIX_EPOCH + EARLIEST + Duration::from_secs(86_400) * number;
        let cases = [
            (day(1), day(16)),
            (day(1), day(14)),
            (day(20), day(1)),
            (SystemTime::UNIX_EPOCH, day(1)),
            (day(1), day(9000)),
        ];
        assert_eq!(
            cases.map(|(used, now)| is_expired(used, now, Duration::from_secs(14 * 86_400))),
            [true, false, false, false, false]
        );
    }
}
