//! The guard as a proxy for one run of yt-dlp. Nothing listens: each connection arrives as a socket in a message.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use evidence::{Code, Fault};
use parking_lot::Mutex;
use wire::Channel;

use super::guard::{Guard, LONGEST_SILENCE, read_head};

const MOST_CONNECTIONS: usize = 32;

pub struct Gate {
    socket: UnixStream,
    refusal: Arc<Mutex<Option<Fault>>>,
}

impl Gate {
    /// With the end to hand to the client.
    pub fn open(guard: Guard) -> io::Result<(Self, OwnedFd)> {
        let (socket, theirs) = UnixStream::pair()?;
        let (mut channel, gate) = (Channel::from(socket.try_clone()?), Self { socket, refusal: Arc::default() });
        let refusal = gate.refusal.clone();
        std::thread::spawn(move || {
            while let Ok((_, Some(client))) = channel.receive_bytes() {
                if Arc::strong_count(&refusal) <= MOST_CONNECTIONS {
                    let (guard, refusal) = (guard.clone(), refusal.clone());
                    std::thread::spawn(move || pass(client.into(), &guard, &refusal));
                }
            }
        });
        Ok((gate, theirs.into()))
    }

    /// Why the last connection that failed was not made. The client is told only that it failed.
    pub fn refusal(&self) -> Option<Fault> {
        self.refusal.lock().clone()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // This wakes the thread that waits for clients.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

fn pass(mut client: UnixStream, guard: &Guard, refusal: &Mutex<Option<Fault>>) -> io::Result<()> {
    client.set_read_timeout(Some(LONGEST_SILENCE))?;
    let (head, mut headers) = (read_head(&mut client)?, [httparse::EMPTY_HEADER; 64]);
    client.set_read_timeout(None)?;
    let mut request = httparse::Request::new(&mut headers);
    let target = request.parse(&head).ok().filter(|_| request.method == Some("CONNECT")).and(request.path);
    let site = match target.and_then(|target| target.rsplit_once(':')) {
        Some((host, port)) => guard.connect(&host.to_ascii_lowercase(), port.parse().unwrap_or_default()),
        None => Err(Code::UnsafeUrl.because("The way led to an address that is not https.")),
    };
    let site = site.map_err(|fault| refusal.lock().replace(fault));
    let Ok(site) = site else { return client.write_all(b"HTTP/1.1 502 Not connected\r\nContent-Length: 0\r\n\r\n") };
    client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
    // Either end's failure is for the other to notice, by the connection closing.
    let relay = |from: &mut dyn Read, to: &mut dyn Write| drop(io::copy(from, to));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            relay(&mut &client, &mut &site);
            site.shutdown(Shutdown::Both)
        });
        relay(&mut &site, &mut &client);
        client.shutdown(Shutdown::Both)
    })
}
