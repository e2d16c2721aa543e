//! Starts the server again in the same process, so that whoever watches over it sees no exit.

use std::os::unix::process::CommandExt;
use std::process::Command;

use engine::Service;
use evidence::Fault;
use rustix::process::{Pid, WaitOptions, waitpid};

/// It returns only if that fails.
pub fn again() -> Fault {
    // By the name that it was started with, which may lead to a newer file by now.
    let mut arguments = std::env::args_os();
    let keys = Service::ALL.into_iter().filter_map(|service| Some((service.variable(), service.adopted()?)));
    crate::stopped(Command::new(arguments.next().unwrap_or_default()).args(arguments).envs(keys).exec())
}

/// The workers from before a restart end by themselves, and are still this process's children.
pub fn reap_earlier_workers() {
    let children = std::fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    for child in children.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)) {
        std::thread::spawn(move || waitpid(Some(child), WaitOptions::empty()));
    }
}
