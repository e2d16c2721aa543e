//! The ways down: restart, shut down and factory reset, from the panel or the power button.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use disk::devices::entries;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use rustix::system::{RebootCommand, reboot};

use super::tools::name_of;
use super::{MACHINE, boot_partition, clock, data_partition, keep_up, log};
use crate::layout::USER;

const GRACE: Duration = Duration::from_secs(15);
/// `struct input_event` after its time: a key, the power key, pressed.
const POWER_PRESSED: [u8; 8] = [1, 0, 116, 0, 1, 0, 0, 0];

pub static IS_ENDING: AtomicBool = AtomicBool::new(false);
/// Held for good by whoever ends first, and for a moment by whoever starts the server.
pub static ENDING: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Reboot,
    ShutDown,
    FactoryReset,
}

pub fn end(ending: Ending) -> ! {
    let _for_good = ENDING.lock();
    IS_ENDING.store(true, Ordering::Relaxed);
    log(if ending == Ending::ShutDown { "Shutting down." } else { "Restarting." });
    for signal in [Signal::TERM, Signal::KILL] {
        servers_processes().into_iter().for_each(|process| _ = kill_process(process, signal));
        let began = Instant::now();
        while !servers_processes().is_empty() && began.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(50));
        }
    }
    let _unchanging = boot_partition::CHANGING.try_lock_for(GRACE);
    clock::remember();
    rustix::fs::sync();
    data_partition::unmount_cleanly().unwrap_or_else(|fault| log(fault.message));
    if let (Ending::FactoryReset, Some(disk)) = (ending, MACHINE.disk.get()) {
        data_partition::erase(disk).unwrap_or_else(|fault| log(fault.message));
    }
    let _ = reboot(if ending == Ending::ShutDown { RebootCommand::PowerOff } else { RebootCommand::Restart });
    // The kernel restarts the box when process 1 ends.
    std::process::exit(1)
}

fn servers_processes() -> Vec<Pid> {
    let theirs =
        entries("/proc").into_iter().filter(|process| process.metadata().is_ok_and(|process| process.uid() == USER));
    theirs.filter_map(|process| Pid::from_raw(name_of(&process).parse().ok()?)).collect()
}

pub fn watch_buttons() {
    // Or Ctrl-Alt-Del would restart the box with its disks unwritten.
    let _ = reboot(RebootCommand::CadOff);
    let watched = Mutex::new(HashSet::<PathBuf>::new());
    keep_up("Watching the power button", move || {
        let devices = entries("/dev/input").into_iter().filter(|device| name_of(device).starts_with("event"));
        for device in devices.filter(|device| watched.lock().insert(device.clone())) {
            thread::spawn(move || wait_for_press(&device).map(|()| end(Ending::ShutDown)));
        }
        thread::sleep(Duration::from_secs(2));
        Ok(())
    });
}

fn wait_for_press(device: &Path) -> std::io::Result<()> {
    let (mut events, mut event) = (File::open(device)?, [0; size_of::<libc::input_event>()]);
    while !event.ends_with(&POWER_PRESSED) {
        events.read_exact(&mut event)?;
    }
    Ok(())
}
