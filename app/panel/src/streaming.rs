//! Bodies of any size, between the runtime and the threads on which pages are made.

use std::io::{self, BufWriter, Read, Write};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{Sender, channel};

const LONGEST_STALL: Duration = Duration::from_secs(60);
const CHUNK_BYTES: usize = 256 << 10;

pub struct Upload {
    body: Body,
    unread: Bytes,
}

impl Upload {
    /// With the length that it was announced with.
    pub fn of(body: Body) -> crate::Result<(Self, u64)> {
        let unsized_ = || evidence::Code::InvalidArgument.because("An upload must say its length.");
        let length = body.size_hint().exact().ok_or_else(unsized_)?;
        Ok((Self { body, unread: Bytes::new() }, length))
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let next =
                Handle::current().block_on(async { tokio::time::timeout(LONGEST_STALL, self.body.frame()).await })?;
            let Some(frame) = next else { return Ok(0) };
            self.unread = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        self.unread.split_to(buffer.len().min(self.unread.len())).as_ref().read(buffer)
    }
}

struct Outlet(Sender<io::Result<Bytes>>);

impl Write for Outlet {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Ok(Bytes::copy_from_slice(bytes)), LONGEST_STALL));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A failure breaks the connection, so that the browser does not take what came for the whole.
pub fn body(write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send + 'static) -> Body {
    let (sender, mut receiver) = channel(2);
    tokio::task::spawn_blocking(move || {
        let mut outlet = BufWriter::with_capacity(CHUNK_BYTES, Outlet(sender.clone()));
        if let Err(error) = write(&mut outlet).and_then(|()| outlet.flush()) {
            let _ = sender.blocking_send(Err(error));
        }
    });
    Body::from_stream(futures_util::stream::poll_fn(move |context| receiver.poll_recv(context)))
}

pub fn download(stem: &str, ending: &str, body: impl Into<Body>) -> Response {
    let stem = String::from_iter(stem.chars().take(60));
    let name = format!("attachment; filename*=UTF-8''{}.{ending}", utf8_percent_encode(&stem, NON_ALPHANUMERIC));
    ([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &name)], body.into()).into_response()
}
