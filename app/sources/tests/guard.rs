//! The address guard, with a resolver of our own. Whatever it dials, a listener of ours on loopback answers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use evidence::Code;
use sources::net::{Gate, Guard, Hosts, Network, ProxyDnsRange};

const PUBLIC: &str = "93.184.215.14";

struct Scripted {
    /// One for each lookup.
    answers: Mutex<Vec<&'static str>>,
    dialled: Mutex<Vec<String>>,
    listener: TcpListener,
}

impl Network for Scripted {
    fn resolve(&self, _: &str) -> io::Result<Vec<IpAddr>> {
        Ok(self.answers.lock().unwrap().remove(0).split(' ').map(|address| address.parse().unwrap()).collect())
    }

    fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.dialled.lock().unwrap().push(address.to_string());
        TcpStream::connect(self.listener.local_addr()?)
    }
}

fn guard(answers: &[&'static str]) -> (Guard, Arc<Scripted>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let network = Arc::new(Scripted { answers: answers.to_vec().into(), dialled: Mutex::default(), listener });
    let hosts = Hosts::new(&["*.video.test", "one.cdn.test"]);
    (Guard { hosts, upstream: None, proxy_dns_range: None, network: network.clone() }, network)
}

fn range(text: &str) -> Result<ProxyDnsRange, serde_json::Error> {
    serde_json::from_value(text.into())
}

#[test]
fn a_name_with_any_address_that_is_not_public_is_never_dialled() {
    let answers = [
        "127.0.0.1",
        "0.0.0.0",
        "10.1.2.3",
        "172.31.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "198.18.0.5",
        "224.0.0.1",
        "255.255.255.255",
        "::1",
        "::",
        "fe80::1",
        "fd00::1",
        "ff02::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::1",
        "2001::1",
        "93.184.215.14 10.0.0.1",
    ];
    let (guard, network) = guard(&answers);
    answers.iter().for_each(|answer| {
        assert_eq!(guard.connect("a.video.test", 443).unwrap_err().code, Code::UnsafeUrl, "{answer}")
    });
    assert!(network.dialled.lock().unwrap().is_empty());
}

#[test]
fn the_address_that_was_checked_is_the_one_dialled_and_each_connection_is_checked_anew() {
    let (guard, network) = guard(&["2606:4700::1 93.184.215.14", "10.0.0.1", "64:ff9b::5db8:d70e"]);
    assert_eq!([0; 3].map(|_| guard.connect("one.cdn.test", 443).is_ok()), [true, false, true]);
    assert_eq!(*network.dialled.lock().unwrap(), ["93.184.215.14:443", "[64:ff9b::5db8:d70e]:443"]);
}

#[test]
fn other_hosts_and_ports_are_not_even_looked_up() {
    let (guard, _) = guard(&[]);
    for (host, port) in [
        ("a.video.test", 80),
        ("evilvideo.test", 443),
        ("two.cdn.test", 443),
        (PUBLIC, 443),
        ("a\r\nb.video.test", 443),
    ] {
        assert_eq!(guard.connect(host, port).unwrap_err().code, Code::UnsafeUrl);
    }
}

#[test]
fn the_opt_in_range_opens_itself_alone() {
    let (guard, _) = guard(&["198.18.0.5", "198.19.0.5", "192.168.0.1"]);
    let guard = Guard { proxy_dns_range: Some(range("198.18.0.0/16").unwrap()), ..guard };
    assert_eq!([0; 3].map(|_| guard.connect("a.video.test", 443).is_ok()), [true, false, false]);
    assert!(["198.16.0.0/14", "10.0.0.0/8", "0.0.0.0/0", "198.18.0.0"].iter().all(|text| range(text).is_err()));
}

#[test]
fn the_gate_relays_only_what_the_guard_allows() {
    let (guard, network) = guard(&[PUBLIC, "10.0.0.1"]);
    let (gate, way_out) = Gate::open(guard).unwrap();
    let mut way_out = wire::Channel::from(way_out);
    let mut ask = |request: &str| {
        let ((mut socket, theirs), mut status) = (UnixStream::pair().unwrap(), [0; 12]);
        way_out.send_bytes(&[], Some(theirs.as_fd())).unwrap();
        write!(socket, "{request} HTTP/1.1\r\n\r\nhello").unwrap();
        socket.read_exact(&mut status).unwrap();
        status.ends_with(b"200")
    };
    assert!(ask("CONNECT A.video.test:443"));
    let mut relayed = [0; 5];
    network.listener.accept().unwrap().0.read_exact(&mut relayed).unwrap();
    assert_eq!(&relayed, b"hello");
    for request in
        ["CONNECT a.video.test:443", "CONNECT a.video.test:22", "CONNECT other.test:443", "GET http://a.video.test:443"]
    {
        assert!(!ask(request) && gate.refusal().unwrap().code == Code::UnsafeUrl, "{request}");
    }
    assert_eq!(network.dialled.lock().unwrap().len(), 1);
}

#[test]
fn an_upstream_proxy_gets_the_name_and_its_password_and_only_allowed_hosts() {
    let (guard, network) = guard(&[]);
    let upstream = format!("http://me:p%40ss@{}", network.listener.local_addr().unwrap());
    let guard = Guard { upstream: Some(upstream.try_into().unwrap()), ..guard };
    let proxy = std::thread::spawn(move || {
        let mut socket = network.listener.accept().unwrap().0;
        let head =
            Vec::from_iter(BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\nhello").map(|()| head).unwrap()
    });
    assert_eq!(guard.connect("other.test", 443).unwrap_err().code, Code::UnsafeUrl);
    assert_eq!(io::read_to_string(guard.connect("a.video.test", 443).unwrap()).unwrap(), "hello");
    let head = proxy.join().unwrap();
    assert_eq!([&head[0], &head[2]], ["CONNECT a.video.test:443 HTTP/1.1", "Proxy-Authorization: Basic bWU6cEBzcw=="]);
}
