//! MCP for the owner's own network: private addresses only, with a token.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use engine::{Check, Settings, is_public};
use http::header::WWW_AUTHENTICATE;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::ClientHello;

use crate::admission::{Admission, bearer, refusal, with_header};
use crate::listener::{self, Routes};
use crate::{Identities, Result, Tokens};

pub struct Lan {
    pub address: SocketAddr,
    admission: Admission,
    tokens: Tokens,
    identities: Identities,
}

impl Lan {
    /// None unless the owner has switched it on.
    pub fn start(settings: &Settings, service: mcp::Service) -> Result<Option<Arc<Self>>> {
        let Some(address) = settings.ways.lan_listen else { return Ok(None) };
        let listener = listener::bind(address, "lan_listen")?;
        let lan = Arc::new(Self {
            address: listener.local_addr().unwrap_or(address),
            admission: Admission::new(service, &settings.ways),
            tokens: Tokens::of(&settings.data),
            identities: Identities::open(&settings.data)?,
        });
        tokio::spawn(listener::serve(listener, lan.clone()));
        Ok(Some(lan))
    }

    /// One that other machines reach it by, and that its certificate holds.
    pub fn name(&self) -> String {
        match self.address.ip() {
            any if any.is_unspecified() => {
                crate::authority::own_name().unwrap_or_else(|| "video-evidence.local".to_owned())
            }
            IpAddr::V6(address) => format!("[{address}]"),
            address => address.to_string(),
        }
    }

    pub fn check(&self) -> Check {
        Check::new(
            "LAN",
            self.tokens.list().map(|tokens| Some(format!("listening on {}; tokens: {}", self.address, tokens.len()))),
        )
    }
}

impl Routes for Lan {
    type Body = mcp::Body;

    fn admits(&self, peer: IpAddr) -> bool {
        !is_public(peer)
    }

    fn tls(&self, _: &ClientHello, local: IpAddr) -> Option<Arc<ServerConfig>> {
        self.identities.at(local)
    }

    async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response<mcp::Body> {
        if let Some(refused) = self.admission.turn_away(request.headers(), peer) {
            return refused;
        }
        if request.uri().path().trim_end_matches('/') != "/mcp" {
            return refusal(StatusCode::NOT_FOUND, "MCP is at /mcp.");
        }
        match bearer(request.headers()).map_or(Ok(None), |token| self.tokens.holder(token)) {
            Ok(Some(holder)) => self.admission.serve(request, holder).await,
            Ok(None) => {
                let refused = refusal(StatusCode::UNAUTHORIZED, "Send a token from `video-evidence token add`.");
                with_header(refused, WWW_AUTHENTICATE, "Bearer")
            }
            Err(_) => {
                refusal(StatusCode::SERVICE_UNAVAILABLE, "The tokens cannot be read; the owner's `doctor` says why.")
            }
        }
    }
}
