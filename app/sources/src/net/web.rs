//! Our own HTTPS requests. Errors never hold an address, since many are signed and name the client.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::time::Duration;

use evidence::{Code, Fault};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, RustlsConnector, Transport,
};
use url::Url;

use super::guard::{Guard, HTTPS, LONGEST_SILENCE};
use crate::Result;
use crate::link::plain_host;

const MOST_REDIRECTS: usize = 5;
/// Both sites refuse a client that does not look like a browser.
const USER_AGENT: &str =
    "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36";

pub struct Web(ureq::Agent);

pub struct Response(ureq::http::Response<ureq::Body>);

impl Web {
    pub fn new(guard: Guard, extra_ca: Option<&Path>) -> Result<Self> {
        let config = ureq::Agent::config_builder()
            .tls_config(trusting(extra_ca)?)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_idle_connections_per_host(4)
            .user_agent(USER_AGENT)
            .accept_encoding("identity")
            .build();
        Ok(Self(ureq::Agent::with_parts(config, Guarded(guard).chain(RustlsConnector::default()), LeftToTheGuard)))
    }

    /// Follows no redirect.
    pub fn get_once(&self, url: &Url, headers: &[(String, String)]) -> Result<Response> {
        let host = plain_host(url)?;
        let request =
            headers.iter().fold(self.0.get(url.as_str()), |request, (name, value)| request.header(name, value));
        request.call().map(Response).map_err(|error| match error {
            ureq::Error::Other(refusal) if refusal.is::<Fault>() => *refusal.downcast().expect("just checked"),
            ureq::Error::Io(error) => broken(host, &error),
            ureq::Error::Rustls(error) => broken(host, &io::Error::other(error)),
            _ => Code::Network.because(format!("{host} gave an answer that cannot be read.")),
        })
    }

    /// Each redirect is checked as a new address is.
    pub fn get(&self, url: &Url, headers: &[(String, String)]) -> Result<Response> {
        let mut url = url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.get_once(&url, headers)?;
            match response.redirect(&url) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(Code::Network.because("The site redirects without end."))
    }

    /// The body of a successful answer, of at most so many bytes.
    pub fn bytes(&self, url: &Url, most: usize) -> Result<Vec<u8>> {
        let (response, host, mut body) = (self.get(url, &[])?, plain_host(url)?, Vec::new());
        if response.status() != 200 {
            return Err(response.refusal(host));
        }
        response.body().take(most as u64 + 1).read_to_end(&mut body).map_err(|error| broken(host, &error))?;
        let too_long = || Code::ResourceLimit.because(format!("{host} sent more than the limit of {} MB.", most >> 20));
        (body.len() <= most).then_some(body).ok_or_else(too_long)
    }
}

impl Response {
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.0.headers().get(name)?.to_str().ok()
    }

    pub fn redirect(&self, from: &Url) -> Option<Url> {
        from.join(self.header("location").filter(|_| self.0.status().is_redirection())?).ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.header("retry-after")?.trim().parse().ok().map(Duration::from_secs)
    }

    /// The first byte that was sent, and the length of the whole file.
    pub fn content_range(&self) -> Option<(u64, u64)> {
        let (range, length) = self.header("content-range")?.strip_prefix("bytes ")?.split_once('/')?;
        (self.status() == 206).then_some((range.split_once('-')?.0.parse().ok()?, length.parse().ok()?))
    }

    /// What an answer that was not the one wanted comes to.
    pub fn refusal(&self, who: impl fmt::Display) -> Fault {
        match self.status() {
            429 => Code::RateLimited.because(format!("{who} is limiting requests from this address; try again later.")),
            412 => Code::BotCheck.because(format!("{who} takes this address for a bot; try again later.")),
            status @ 400..500 => Code::Unavailable.because(format!("{who} refused the request, with status {status}.")),
            status => Code::Network.because(format!("{who} did not send what was asked for (status {status}).")),
        }
    }

    pub fn body(self) -> impl Read {
        self.0.into_body().into_reader()
    }
}

/// The system's roots, and those in this file.
pub fn trusting(extra_ca: Option<&Path>) -> Result<TlsConfig> {
    let roots = match extra_ca {
        None => RootCerts::PlatformVerifier,
        Some(file) => {
            let extra = rustls_native_certs::load_certs_from_paths(Some(file), None).certs;
            if extra.is_empty() {
                return Err(Code::InvalidSetting.because(format!("No PEM certificate can be read from {file:?}.")));
            }
            let all = extra.into_iter().chain(rustls_native_certs::load_native_certs().certs);
            all.map(|root| Certificate::from_der(&root).to_owned()).into()
        }
    };
    Ok(TlsConfig::builder().root_certs(roots).build())
}

pub(crate) fn broken(who: impl fmt::Display, error: &io::Error) -> Fault {
    Code::Network.because(match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("{who} stopped answering."),
        _ => format!("The connection to {who} failed: {error}."),
    })
}

struct Guarded(Guard);

impl fmt::Debug for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guarded")
    }
}

impl Connector for Guarded {
    type Out = Socket;
    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> std::result::Result<Option<Socket>, ureq::Error> {
        let (host, port) = (details.uri.host().unwrap_or_default(), details.uri.port_u16().unwrap_or(HTTPS));
        let stream = self.0.connect(host, port).map_err(|refusal| ureq::Error::Other(refusal.into()))?;
        stream.set_read_timeout(Some(LONGEST_SILENCE))?;
        stream.set_write_timeout(Some(LONGEST_SILENCE))?;
        let buffers = LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size());
        Ok(Some(Socket { stream, buffers }))
    }
}

/// ureq does not export its own transport for a socket that someone else has opened.
#[derive(Debug)]
struct Socket {
    stream: TcpStream,
    buffers: LazyBuffers,
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> std::result::Result<(), ureq::Error> {
        Ok(self.stream.write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, _: NextTimeout) -> std::result::Result<bool, ureq::Error> {
        let amount = self.stream.read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(amount);
        Ok(amount > 0)
    }

    fn is_open(&mut self) -> bool {
        use rustix::net::{RecvFlags, recv};
        recv(&self.stream, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT) == Err(rustix::io::Errno::AGAIN)
    }
}

/// ureq wants an address before it connects, though it is never used.
#[derive(Debug)]
struct LeftToTheGuard;

impl Resolver for LeftToTheGuard {
    fn resolve(&self, _: &Uri, _: &Config, _: NextTimeout) -> std::result::Result<ResolvedSocketAddrs, ureq::Error> {
        let mut addresses = self.empty();
        addresses.push((Ipv4Addr::UNSPECIFIED, 0).into());
        Ok(addresses)
    }
}
