//! The image's first program. It starts a watchdog, mounts the root that came with the kernel, and hands over.
//!
//! Any failure ends process 1, so the kernel panics and the box starts again, with the earlier version if this was new.
#![allow(unsafe_code)]

use std::error::Error;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::mount::{MountFlags, mount, mount_move};

const LOOP_SET_FD: libc::Ioctl = 0x4C00;

fn main() -> Result<(), Box<dyn Error>> {
    mount("devtmpfs", "/dev", "devtmpfs", MountFlags::NOSUID | MountFlags::NOEXEC, None)?;
    for module in fs::read_to_string("/modules/order")?.lines() {
        let loaded = rustix::system::finit_module(File::open(format!("/modules/{module}"))?, c"", 0);
        // A driver for an instruction that this processor lacks.
        loaded.or_else(|error| if error == rustix::io::Errno::NODEV { Ok(()) } else { Err(error) })?;
    }
    // Once opened, it runs on until somebody feeds it.
    File::options().write(true).open("/dev/watchdog")?;

    let (device, root) = (File::open("/dev/loop0")?, File::open("/root.erofs")?);
    // SAFETY: this request takes a file descriptor by value, and both are open.
    if unsafe { libc::ioctl(device.as_raw_fd(), LOOP_SET_FD, root.as_raw_fd()) } < 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    mount("/dev/loop0", "/root", "erofs", MountFlags::RDONLY | MountFlags::NODEV, None)?;
    mount_move("/dev", "/root/dev")?;
    std::env::set_current_dir("/root")?;
    mount_move(".", "/")?;
    rustix::process::chroot(".")?;
    Err(Command::new("/usr/bin/video-evidence").arg("init").exec().into())
}
