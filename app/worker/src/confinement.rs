//! What each role may touch, and a trial of it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::process::Command;

use confine::{Confinement, Freedom};
use evidence::decoding::Acceleration;
use rustix::process::Pid;

/// ONNX Runtime chooses its kernels by these.
const PROCESSOR: [&str; 2] = ["/proc/cpuinfo", "/sys/devices/system/cpu"];

/// A driver is a library that is loaded late, and that looks its device up.
const DEVICE_FACTS: [&str; 4] = ["/sys/dev/char", "/sys/devices", "/sys/bus/pci", "/sys/module"];

pub fn of_decoder(acceleration: &Acceleration) -> Confinement {
    if acceleration.is_empty() {
        return Confinement::COMPUTE;
    }
    let devices = acceleration.values().map(|accelerator| accelerator.device().into()).collect();
    Confinement {
        freedom: Freedom::Read,
        readable: DEVICE_FACTS.map(PathBuf::from).into(),
        writable: Vec::new(),
        devices,
    }
}

pub fn of_senses(models: &Path, has_cuda: bool) -> Confinement {
    // A model's folder or file may be a link to somewhere else.
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let linked =
        entries(models.into()).flat_map(|model| entries(model.clone()).chain([model])).filter(|path| path.is_symlink());
    let mut readable = Vec::from_iter(linked.chain([models.into()]).chain(PROCESSOR.map(PathBuf::from)));
    if !has_cuda {
        return Confinement { freedom: Freedom::Read, readable, ..Confinement::COMPUTE };
    }
    readable.extend(DEVICE_FACTS.into_iter().chain(["/proc", "/usr/local", "/opt/cuda"]).map(PathBuf::from));
    let devices = entries("/dev".into()).filter(|path| path.to_string_lossy().starts_with("/dev/nvidia")).collect();
    // The driver names its threads there.
    Confinement { freedom: Freedom::AnyCall, readable, writable: vec!["/proc/self/task".into()], devices }
}

/// Prints a line for each thing that either kind of worker can still do, and for each confinement that the kernel lacks.
pub fn try_out(models: &Path, file: &Path) -> io::Result<()> {
    for (who, confinement) in [("A decoder", Confinement::COMPUTE), ("The senses worker", of_senses(models, false))] {
        let (file, parent) = (file.to_owned(), rustix::process::getppid());
        let trial =
            std::thread::spawn(move || confinement.apply().map(|enforced| (enforced, abilities(&file, parent))));
        let (enforced, abilities) = trial.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        for (name, _) in
            [("Landlock", enforced.landlock), ("seccomp", enforced.seccomp)].iter().filter(|(_, is_on)| !is_on)
        {
            writeln!(io::stdout(), "{who} runs without {name}, which this kernel lacks.")?;
        }
        abilities.iter().try_for_each(|ability| writeln!(io::stdout(), "{who} can {ability}."))?;
    }
    Ok(())
}

fn abilities(file: &Path, other: Option<Pid>) -> Vec<&'static str> {
    let outcomes = [
        ("read files", File::open(file).is_ok()),
        ("write files", File::options().append(true).open(file).is_ok()),
        ("list folders", fs::read_dir(file.parent().unwrap_or(file)).is_ok()),
        ("open a TCP socket", TcpListener::bind("127.0.0.1:0").is_ok()),
        ("open a UDP socket", UdpSocket::bind("127.0.0.1:0").is_ok()),
        ("open a Unix socket", UnixDatagram::unbound().is_ok()),
        ("start programs", Command::new("/proc/self/exe").arg("--help").output().is_ok()),
        ("signal other processes", other.is_some_and(|other| rustix::process::test_kill_process(other).is_ok())),
    ];
    outcomes.into_iter().filter_map(|(ability, holds)| holds.then_some(ability)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_attempt_of_the_trial_succeeds_without_confinement() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(abilities(file.path(), rustix::process::getppid()).len(), 8);
    }
}
