//! Every watchdog that the board has, and the kernel's own. One that is not fed restarts the box.

use std::fs::File;
use std::io::Write;

const MOST: usize = 4;

/// Drivers bring theirs at any time.
#[derive(Default)]
pub struct Watchdogs([Option<File>; MOST]);

impl Watchdogs {
    pub fn feed(&mut self) {
        for (number, watchdog) in self.0.iter_mut().enumerate() {
            let open = || File::options().write(true).open(format!("/dev/watchdog{number}")).ok();
            *watchdog = watchdog.take().or_else(open).filter(|mut device| device.write_all(b".").is_ok());
        }
    }
}
