//! Loads the driver of each device that is there or that appears, and gives the server those for picture and sound.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::lchown;
use std::path::PathBuf;

use disk::devices::{attribute, entries};
use rustix::io::Errno;
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType, recv};

use super::log;
use super::tools::{run, tool};
use crate::layout::USER;
use crate::{Explain, Result};

const KERNEL_EVENTS: u32 = 1;

pub struct Events(OwnedFd);

impl Events {
    pub fn listen() -> Result<Self> {
        let listen = || {
            let socket = rustix::net::socket_with(
                AddressFamily::NETLINK,
                SocketType::DGRAM,
                SocketFlags::CLOEXEC,
                Some(KOBJECT_UEVENT),
            )?;
            rustix::net::bind(&socket, &SocketAddrNetlink::new(0, KERNEL_EVENTS)).map(|()| Self(socket))
        };
        listen().or_say("Devices cannot be watched")
    }

    /// One batch of events.
    pub fn follow(&self) -> Result<()> {
        let (mut event, mut aliases, mut waiting) = ([0; 8192], BTreeSet::new(), RecvFlags::empty());
        loop {
            match recv(&self.0, &mut event, waiting) {
                Ok((length, _)) if event.starts_with(b"add@") => {
                    let event = String::from_utf8_lossy(&event[..length]);
                    aliases
                        .extend(event.split('\0').find_map(|field| field.strip_prefix("MODALIAS=")).map(str::to_owned));
                }
                Ok(_) => {}
                Err(Errno::AGAIN) => break,
                // Events were lost.
                Err(Errno::NOBUFS) => aliases.extend(present()),
                Err(error) => return Err(error).or_say("Devices cannot be watched"),
            }
            waiting = RecvFlags::DONTWAIT;
        }
        load(aliases);
        Ok(())
    }
}

pub fn load_drivers() {
    load(present());
}

/// There is no udev, and the kernel makes every node root's.
fn hand_over_media_devices() {
    let nodes = ["/dev", "/dev/dri", "/dev/snd"].into_iter().flat_map(entries);
    let is_media = |node: &PathBuf| {
        ["/dev/video", "/dev/dri/renderD", "/dev/snd/"].iter().any(|start| node.to_string_lossy().starts_with(start))
    };
    for node in nodes.filter(is_media) {
        // It may have been unplugged again.
        let _ = lchown(node, Some(USER), Some(USER));
    }
}

fn present() -> BTreeSet<String> {
    let devices = entries("/sys/bus").into_iter().flat_map(|bus| entries(bus.join("devices")));
    // A button's driver for events is found by the second kind.
    let devices = devices.chain(entries("/sys/class/input"));
    devices.map(|device| attribute(&device, "modalias")).filter(|alias| !alias.is_empty()).collect()
}

/// Most devices have no driver in the image, and need none.
fn load(aliases: BTreeSet<String>) {
    if !aliases.is_empty()
        && let Err(fault) = run(tool("modprobe").args(["--quiet", "--all", "--"]).args(aliases), 0..=1)
    {
        log(fault.message);
    }
    hand_over_media_devices();
}
