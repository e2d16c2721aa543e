//! What the server may ask of process 1. An act is a line of JSON on a private socket, and the answer is another.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;

use evidence::Code;
use serde::{Deserialize, Serialize};

use crate::layout::SOCKET;
use crate::{Addressing, Explain, Result};

#[derive(Serialize, Deserialize)]
pub enum Act {
    Look,
    /// A server that stops sending these is taken to hang.
    Report(Report),
    /// None is DHCP. It is undone after some minutes unless it is kept.
    TryAddressing(Option<Addressing>),
    KeepAddressing,
    /// The update's bytes follow.
    Install,
    Reboot,
    ShutDown,
    FactoryReset,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub claim_code: Option<String>,
    pub fingerprint: Option<String>,
    pub library_opens: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Status {
    pub board: String,
    pub version: String,
    pub has_cable: bool,
    pub in_use: Option<Addressing>,
    pub fixed: Option<Addressing>,
    pub addressing_is_on_trial: bool,
    pub clock_is_set: bool,
    pub usb_disks: Vec<UsbDisk>,
    pub update: Option<Update>,
    pub problems: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UsbDisk {
    pub device: String,
    /// Where it is mounted, or why it is not.
    pub folder: std::result::Result<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Update {
    OnTrial,
    Kept,
    RolledBack { version: String, why: String },
}

#[derive(Clone, Copy)]
pub struct System(());

impl System {
    /// None on a PC.
    pub fn here() -> Option<Self> {
        Path::new(SOCKET).exists().then_some(Self(()))
    }

    pub fn ask(self, act: &Act) -> Result<Status> {
        ask(act, &mut io::empty())
    }

    /// The box then starts again by itself.
    pub fn install(self, update: &mut dyn Read) -> Result<Status> {
        ask(&Act::Install, update)
    }
}

fn ask(act: &Act, bytes: &mut dyn Read) -> Result<Status> {
    const SILENT: &str = "The system does not answer";
    let mut socket = UnixStream::connect(SOCKET).or_say(SILENT)?;
    socket.write_all(format!("{}\n", serde_json::json!(act)).as_bytes()).or_say(SILENT)?;
    match io::copy(bytes, &mut socket) {
        // It stops reading what it refuses, and its answer says why.
        Err(error) if !matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => {
            return Err(
                Code::Network.because(format!("The update did not arrive whole: {error}. The running version stays."))
            );
        }
        _ => drop(socket.shutdown(Shutdown::Write)),
    }
    Deserialize::deserialize(&mut serde_json::Deserializer::from_reader(io::BufReader::new(socket))).or_say(SILENT)?
}
