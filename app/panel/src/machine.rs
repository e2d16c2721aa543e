//! What the kernel says of the machine.

use std::fs;

/// In use, and in all.
pub fn memory() -> Option<(u64, u64)> {
    let text = fs::read_to_string("/proc/meminfo").ok()?;
    let bytes = |name: &str| {
        text.lines()
            .find_map(|line| Some(line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok()? * 1024))
    };
    let total = bytes("MemTotal:")?;
    Some((total.saturating_sub(bytes("MemAvailable:")?), total))
}

/// Of its hottest sensor, in degrees Celsius.
pub fn temperature() -> Option<i32> {
    let zones = fs::read_dir("/sys/class/thermal").ok()?.flatten();
    let readings =
        zones.filter_map(|zone| fs::read_to_string(zone.path().join("temp")).ok()?.trim().parse::<i32>().ok());
    readings.map(|millidegrees| millidegrees / 1000).filter(|degrees| (1..150).contains(degrees)).max()
}
