//! The guard as a proxy on loopback, for one run of yt-dlp.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;

use evidence::{Code, Fault};
use parking_lot::Mutex;

use super::guard::{Guard, read_head};

pub struct Gate {
    pub address: SocketAddr,
    listener: Arc<TcpListener>,
    refusal: Arc<Mutex<Option<Fault>>>,
}

impl Gate {
    pub fn open(guard: Guard) -> io::Result<Self> {
        let listener = Arc::new(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let gate = Self { address: listener.local_addr()?, listener: listener.clone(), refusal: Arc::default() };
        let refusal = gate.refusal.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let (guard, refusal) = (guard.clone(), refusal.clone());
                std::thread::spawn(move || pass(client, &guard, &refusal));
            }
        });
        Ok(gate)
    }

    /// Why the last connection that failed was not made. The client is told only that it failed.
    pub fn refusal(&self) -> Option<Fault> {
        self.refusal.lock().clone()
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        // This wakes the thread that waits for clients.
        let _ = rustix::net::shutdown(&*self.listener, rustix::net::Shutdown::Both);
    }
}

fn pass(mut client: TcpStream, guard: &Guard, refusal: &Mutex<Option<Fault>>) -> io::Result<()> {
    let (head, mut headers) = (read_head(&mut client)?, [httparse::EMPTY_HEADER; 64]);
    let mut request = httparse::Request::new(&mut headers);
    let target = request.parse(&head).ok().filter(|_| request.method == Some("CONNECT")).and(request.path);
    let site = match target.and_then(|target| target.rsplit_once(':')) {
        Some((host, port)) => guard.connect(&host.to_ascii_lowercase(), port.parse().unwrap_or_default()),
        None => Err(Code::UnsafeUrl.because("The way led to an address that is not https.")),
    };
    let site = site.map_err(|fault| refusal.lock().replace(fault));
    let Ok(site) = site else { return client.write_all(b"HTTP/1.1 502 Not connected\r\nContent-Length: 0\r\n\r\n") };
    client.set_nodelay(true)?;
    client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n")?;
    let relay = |mut from: &TcpStream, mut to: &TcpStream| {
        // Either end's failure is for the other to notice, by the connection closing.
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| relay(&client, &site));
        relay(&site, &client);
    });
    Ok(())
}
