//! MCP for the owner's own network: private addresses only, with a token.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use engine::{Check, Settings, is_public};
use http::header::WWW_AUTHENTICATE;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::ClientHello;

use crate::admission::{Admission, bearer, refusal, with_header};
use crate::certificates::Identity;
use crate::listener::{self, Routes};
use crate::{Authority, Result, Tokens};

pub struct Lan {
    pub address: SocketAddr,
    admission: Admission,
    tokens: Tokens,
    authority: Authority,
    /// By the address that was connected to.
    identities: Mutex<HashMap<IpAddr, Identity>>,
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
            authority: Authority::open(&settings.data)?,
            identities: Mutex::default(),
        });
        tokio::spawn(listener::serve(listener, lan.clone()));
        Ok(Some(lan))
    }

    pub fn check(&self) -> Check {
        Check::new(
            "LAN",
            self.tokens.list().map(|tokens| Some(format!("listening on {}; tokens: {}", self.address, tokens.len()))),
        )
    }
}

impl Routes for Lan {
    fn admits(&self, peer: IpAddr) -> bool {
        !is_public(peer)
    }

    fn tls(&self, _: &ClientHello, local: IpAddr) -> Option<Arc<ServerConfig>> {
        let mut identities = self.identities.lock();
        identities.retain(|_, identity| !identity.is_due());
        let identity = identities.remove(&local).or_else(|| self.authority.certify(local).ok())?;
        Some(identities.entry(local).or_insert(identity).config.clone())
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
