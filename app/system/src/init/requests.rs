//! Does the acts that the server asks for.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use super::power::{self, Ending};
use super::{MACHINE, network, trial};
use crate::layout::{SOCKET, USER};
use crate::{Act, Explain, Result};

const LONGEST_ACT: u64 = 4096;
const LONGEST_STALL: Duration = Duration::from_secs(120);
/// For the panel's last page to be sent.
const BEFORE_ENDING: Duration = Duration::from_secs(2);

pub fn listen() -> Result<UnixListener> {
    let listen = || {
        let listener = UnixListener::bind(SOCKET)?;
        fs::set_permissions(SOCKET, Permissions::from_mode(0o600))?;
        chown(SOCKET, Some(USER), None).map(|()| listener)
    };
    listen().or_say("The system's socket cannot be made")
}

pub fn answer(listener: &UnixListener) -> Result<()> {
    let (mut socket, _) = listener.accept().or_say("The server cannot be heard")?;
    thread::spawn(move || {
        let done = act(&socket);
        let answer = done.clone().map(|_| MACHINE.status.lock().clone());
        let _ = socket.write_all(serde_json::json!(answer).to_string().as_bytes());
        drop(socket);
        if let Ok(Some(ending)) = done {
            thread::sleep(BEFORE_ENDING);
            power::end(ending);
        }
    });
    Ok(())
}

fn act(socket: &UnixStream) -> Result<Option<Ending>> {
    const UNREADABLE: &str = "The request cannot be read";
    let (mut rest, mut line) = (BufReader::with_capacity(256 << 10, socket), String::new());
    socket.set_read_timeout(Some(LONGEST_STALL)).or_say(UNREADABLE)?;
    (&mut rest).take(LONGEST_ACT).read_line(&mut line).or_say(UNREADABLE)?;
    match serde_json::from_str(&line).or_say(UNREADABLE)? {
        Act::Look => {}
        Act::Report(report) => *MACHINE.report.lock() = Some((report, Instant::now())),
        Act::TryAddressing(fixed) => network::try_addressing(fixed),
        Act::KeepAddressing => network::keep_addressing()?,
        Act::Install => return trial::install(rest).map(|()| Some(Ending::Reboot)),
        Act::Reboot => return Ok(Some(Ending::Reboot)),
        Act::ShutDown => return Ok(Some(Ending::ShutDown)),
        Act::FactoryReset => return Ok(Some(Ending::FactoryReset)),
    }
    Ok(None)
}
