//! Process 1. Each duty has a thread; the first one only feeds the watchdogs and reaps orphans.

mod boot_partition;
mod clock;
mod console;
mod data_partition;
mod devices;
mod kernel;
mod network;
mod partitions;
mod power;
mod requests;
mod server;
mod slots;
mod tools;
mod trial;
mod usb;
mod watchdog;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::mount::{MountFlags, mount};
use rustix::process::WaitOptions;

use self::console::log;
use self::partitions::Disk;
use self::power::Ending;
use crate::layout::{MEDIA, NAME};
use crate::release::Release;
use crate::{Explain, Report, Result, Status};

const SAFE: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);

/// What the threads share.
struct Machine {
    release: Release,
    disk: OnceLock<Disk>,
    status: Mutex<Status>,
    /// The last from the server that runs.
    report: Mutex<Option<(Report, Instant)>>,
    time_servers: Mutex<Vec<std::net::Ipv4Addr>>,
}

static MACHINE: LazyLock<Machine> = LazyLock::new(|| {
    let release = Release::running().expect("`run` has read it");
    let status = Status { board: release.board.clone(), version: release.version.clone(), ..Status::default() };
    Machine {
        release,
        disk: OnceLock::new(),
        status: status.into(),
        report: None.into(),
        time_servers: Vec::new().into(),
    }
});

/// It returns only if this is not the image's process 1.
pub fn run() -> Result<!> {
    rustix::process::getpid().is_init().ok_or("it is not process 1").or_say("The system cannot start")?;
    log(format!("Video Evidence {} is starting.", Release::running()?.version));
    let folders = [
        ("proc", "/proc", c""),
        ("sysfs", "/sys", c""),
        ("tmpfs", "/run", c"mode=755,size=8M"),
        ("tmpfs", "/tmp", c"mode=1777,size=25%"),
        ("tmpfs", MEDIA, c"mode=755,size=1M"),
    ];
    for (kind, folder, options) in folders {
        mount(kind, folder, kind, SAFE, options).or_say(format!("{folder} cannot be mounted"))?;
    }
    rustix::system::sethostname(NAME.as_bytes()).or_say("The name cannot be set")?;
    thread::spawn(|| {
        if let Err(fault) = catch_unwind(start).unwrap_or(Err("it hit a bug").or_say("The start failed")) {
            problem(&fault.message);
            // Long enough to read the screen.
            thread::sleep(Duration::from_secs(20));
            power::end(Ending::Reboot);
        }
    });
    let mut watchdogs = watchdog::Watchdogs::default();
    // Orphans become this thread's children. Each other thread waits for its own.
    let orphans = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WNOTHREAD as u32);
    loop {
        watchdogs.feed();
        while let Ok(Some(_)) = rustix::process::wait(orphans) {}
        thread::sleep(Duration::from_secs(1));
    }
}

fn start() -> Result<()> {
    keep_up("The screen", console::show);
    let events = devices::Events::listen()?;
    devices::load_drivers();
    keep_up("Watching for devices", move || events.follow());
    let disk = Disk::find()?;
    let disk = MACHINE.disk.get_or_init(|| disk);
    boot_partition::mount_from(disk)?;
    trial::begin_if_new();
    data_partition::mount_from(disk)?;
    clock::start_from_last_known();
    server::prepare_folders()?;
    network::load();
    boot_partition::obey_owner();
    let listener = requests::listen()?;
    keep_up("Answering the server", move || requests::answer(&listener));
    network::raise_loopback()?;
    keep_up("The server", server::supervise);
    keep_up("The network", network::keep_connected);
    keep_up("The clock", clock::keep_right);
    keep_up("Watching for USB disks", usb::follow);
    power::watch_buttons();
    Ok(())
}

/// Runs a duty on a thread, and again whenever it ends.
fn keep_up(name: &'static str, duty: impl Fn() -> Result<()> + Send + 'static) {
    thread::spawn(move || {
        loop {
            match catch_unwind(AssertUnwindSafe(&duty)) {
                Ok(Ok(())) => continue,
                Ok(Err(fault)) => log(fault.message),
                Err(_) => log(format!("{name} hit a bug, and starts again.")),
            }
            thread::sleep(Duration::from_secs(1));
        }
    });
}

/// It stays on the screen and in the panel until the box starts again.
fn problem(text: &str) {
    log(text);
    let problems = &mut MACHINE.status.lock().problems;
    if !problems.iter().any(|known| known == text) {
        problems.push(text.to_owned());
    }
}
