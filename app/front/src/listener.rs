//! Accepts connections: no more than it can bear, and none that dawdles.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use evidence::Code;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::{Acceptor, ClientHello};

use crate::Result;

const MOST_CONNECTIONS: usize = 256;
const MOST_FROM_ONE_ADDRESS: usize = 64;
/// For the handshake, and for each request's head.
const LONGEST_HEAD: Duration = Duration::from_secs(10);
/// After this, a connection takes no further request, and has the grace to finish its last.
const LONGEST_CONNECTION: Duration = Duration::from_secs(600);

pub trait Routes: Send + Sync + 'static {
    type Body: hyper::body::Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static;
    const GRACE: Duration = Duration::from_secs(90);

    fn admits(&self, peer: IpAddr) -> bool;
    /// `local` is the address that was connected to.
    fn tls(&self, hello: &ClientHello, local: IpAddr) -> Option<Arc<ServerConfig>>;
    fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> impl Future<Output = Response<Self::Body>> + Send;
}

pub fn bind(address: SocketAddr, setting: &str) -> Result<TcpListener> {
    let listener =
        std::net::TcpListener::bind(address).and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener
        .and_then(TcpListener::from_std)
        .map_err(|error| Code::InvalidSetting.because(format!("{setting}, {address}, cannot be used: {error}.")))
}

/// One household has a whole /64, so it counts as one address.
pub fn household(peer: IpAddr) -> IpAddr {
    match peer {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

pub async fn serve(listener: TcpListener, routes: Arc<impl Routes>) {
    accept(listener, |peer| routes.admits(peer), |socket, peer| talk(socket, peer, routes.clone())).await;
}

/// One request for each connection, without TLS, from private addresses only.
pub async fn serve_plain<B, F>(listener: TcpListener, answer: impl Fn(Request<Incoming>) -> F + Copy + Send + 'static)
where
    B: hyper::body::Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + Send + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
{
    let talk = |socket, _| {
        let service = hyper::service::service_fn(move |request| {
            let answer = answer(request);
            async { Ok::<_, !>(answer.await) }
        });
        timeout(LONGEST_HEAD, http().keep_alive(false).serve_connection(TokioIo::new(socket), service))
    };
    accept(listener, |peer| !engine::is_public(peer), talk).await;
}

fn http() -> http1::Builder {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(LONGEST_HEAD).max_buf_size(64 << 10);
    http
}

async fn accept<F>(listener: TcpListener, admits: impl Fn(IpAddr) -> bool, talk: impl Fn(TcpStream, IpAddr) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let open = Arc::new(Mutex::new(HashMap::<IpAddr, usize>::new()));
    loop {
        let Ok((socket, peer)) = listener.accept().await else {
            // Most likely out of file descriptors.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (peer, mut counts) = (peer.ip().to_canonical(), open.lock());
        let is_full = counts.values().sum::<usize>() >= MOST_CONNECTIONS
            || counts.get(&household(peer)) >= Some(&MOST_FROM_ONE_ADDRESS);
        if is_full || !admits(peer) {
            continue;
        }
        *counts.entry(household(peer)).or_default() += 1;
        let (talk, open) = (tokio::spawn(talk(socket, peer)), open.clone());
        tokio::spawn(async move {
            let _ = talk.await;
            open.lock().retain(|address, count| {
                *count -= usize::from(*address == household(peer));
                *count > 0
            });
        });
    }
}

async fn talk<R: Routes>(socket: TcpStream, peer: IpAddr, routes: Arc<R>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let local = socket.local_addr().ok()?.ip().to_canonical();
    let handshake = async {
        let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await.ok()?;
        let config = routes.tls(&start.client_hello(), local)?;
        start.into_stream(config).await.ok()
    };
    let stream = timeout(LONGEST_HEAD, handshake).await.ok()??;
    // A certificate for ACME's challenge serves nothing.
    stream.get_ref().1.alpn_protocol().is_none_or(|protocol| protocol == crate::certificates::HTTP).then_some(())?;
    let service = hyper::service::service_fn(|request| async { Ok::<_, !>(routes.answer(request, peer).await) });
    let mut connection = std::pin::pin!(http().serve_connection(TokioIo::new(stream), service));
    if timeout(LONGEST_CONNECTION, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        timeout(R::GRACE, connection).await.ok()?.ok()?;
    }
    Some(())
}
