//! Connects only to allowed hosts, at public addresses, and to the very address that it checked.

use std::fmt;
use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use evidence::{Code, Fault};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::address::{Hosts, ProxyDnsRange, is_public};
use crate::Result;

pub(super) const HTTPS: u16 = 443;
pub(super) const LONGEST_SILENCE: Duration = Duration::from_secs(12);
const LONGEST_CONNECT: Duration = Duration::from_secs(6);
const MOST_ADDRESSES: usize = 3;

/// Name lookups and connections, which tests replace.
pub trait Network: Send + Sync {
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>>;
    fn dial(&self, address: SocketAddr) -> io::Result<TcpStream>;
}

pub struct SystemNetwork;

impl Network for SystemNetwork {
    fn resolve(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        Ok((host, HTTPS).to_socket_addrs()?.map(|address| address.ip()).collect())
    }

    fn dial(&self, address: SocketAddr) -> io::Result<TcpStream> {
        TcpStream::connect_timeout(&address, LONGEST_CONNECT)
    }
}

/// The owner's own HTTP proxy. It looks names up itself, since where one is needed the local answers are often false.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Upstream(Url);

impl TryFrom<String> for Upstream {
    type Error = &'static str;
    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let text = if text.contains("://") { text } else { format!("http://{}", text.trim()) };
        let url = Url::parse(&text).ok().filter(|url| url.scheme() == "http");
        url.map(Self).ok_or("it must be an HTTP proxy, such as http://127.0.0.1:7890")
    }
}

/// Without its password.
impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

#[derive(Clone)]
pub struct Guard {
    pub hosts: Hosts,
    pub upstream: Option<Upstream>,
    pub proxy_dns_range: Option<ProxyDnsRange>,
    pub network: Arc<dyn Network>,
}

impl Guard {
    pub fn connect(&self, host: &str, port: u16) -> Result<TcpStream> {
        if port != HTTPS || !self.hosts.allows(host) {
            let host: String = host.chars().take(100).collect();
            return Err(Code::UnsafeUrl.because(format!("The way led to {host:?}, port {port}, which is not allowed.")));
        }
        let socket = match &self.upstream {
            Some(upstream) => upstream.tunnel(host, port).map_err(|error| {
                Code::Network.because(format!("The proxy {upstream:?} did not connect to {host}: {error}."))
            })?,
            None => {
                let addresses = self.addresses(host)?.into_iter().map(|address| SocketAddr::new(address, port));
                first_to_answer(addresses, &*self.network).map_err(unreachable(host))?
            }
        };
        socket.set_nodelay(true).map_err(unreachable(host))?;
        Ok(socket)
    }

    fn addresses(&self, host: &str) -> Result<Vec<IpAddr>> {
        let mut addresses = self.network.resolve(host).map_err(unreachable(host))?;
        let is_allowed = |address| is_public(address) || self.proxy_dns_range.is_some_and(|range| range.holds(address));
        if let Some(&address) = addresses.iter().find(|&&address| !is_allowed(address)) {
            let advice = match ProxyDnsRange::WHOLE.holds(address) {
                true => "; if the router is a transparent proxy, set trusted_dns_proxy_cidr",
                false => "",
            };
            return Err(Code::UnsafeUrl.because(format!("{host} leads to an address that is not public{advice}.")));
        }
        // YouTube ties a stream to the address that asked for it, so every connection leaves by the same family.
        addresses.sort_by_key(IpAddr::is_ipv6);
        let tried =
            addresses.chunk_by(|a, b| a.is_ipv6() == b.is_ipv6()).flat_map(|family| family.iter().take(MOST_ADDRESSES));
        Ok(tried.copied().collect())
    }
}

impl Upstream {
    /// With its password.
    pub fn url(&self) -> &Url {
        &self.0
    }

    /// A connection through the proxy.
    pub fn tunnel(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let mut socket = first_to_answer(self.0.socket_addrs(|| None)?.into_iter(), &SystemNetwork)?;
        let mut request = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if !self.0.username().is_empty() {
            let pair = format!("{}:{}", self.0.username(), self.0.password().unwrap_or_default());
            let pair = base64::engine::general_purpose::STANDARD.encode(Vec::from_iter(percent_decode_str(&pair)));
            request += &format!("Proxy-Authorization: Basic {pair}\r\n");
        }
        socket.write_all((request + "\r\n").as_bytes())?;
        socket.set_read_timeout(Some(LONGEST_SILENCE))?;
        let (head, mut headers) = (read_head(&mut socket)?, [httparse::EMPTY_HEADER; 64]);
        socket.set_read_timeout(None)?;
        let mut response = httparse::Response::new(&mut headers);
        response.parse(&head).map_err(io::Error::other)?;
        match response.code.unwrap_or_default() {
            200..300 => Ok(socket),
            407 => Err(io::Error::other("it wants another user name or password")),
            status => Err(io::Error::other(format!("it answered {status}"))),
        }
    }
}

fn first_to_answer(addresses: impl Iterator<Item = SocketAddr>, network: &dyn Network) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("its name has no address");
    for address in addresses {
        match network.dial(address) {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Byte by byte, since what follows the head belongs to the tunnel.
pub(super) fn read_head(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    const LONGEST: usize = 8192;
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST {
        socket.read_exact(&mut byte)?;
        head.extend(byte);
    }
    Ok(head)
}

fn unreachable(host: &str) -> impl Fn(io::Error) -> Fault {
    move |error| Code::Network.because(format!("{host} could not be reached: {error}."))
}
