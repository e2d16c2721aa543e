//! The panel's two listeners. Both lead to the same gate, and neither has any route to MCP.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::{Extension, Router};
use engine::{Client, Settings, is_public};
use front::{Identities, Routes};
use http::{Request, Response};
use hyper::body::Incoming;
use system::System;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::ClientHello;
use tower_service::Service;

use crate::account::Attempts;
use crate::{Account, Panel, Result, Ways, on_the_box, routes};

const USUAL_PORT: u16 = 8788;

/// How a request came. It travels as an extension, which no caller can forge.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub peer: IpAddr,
    pub is_lan: bool,
}

struct Lan {
    router: Router,
    identities: Arc<Identities>,
}

impl Panel {
    pub fn start(settings: &Settings, client: Arc<Client>, ways: Arc<Ways>) -> Result<Arc<Self>> {
        let bind = |port| front::bind(SocketAddr::new(settings.host, port), "panel_port");
        let loopback = match settings.ways.panel_port {
            Some(port) => bind(port)?,
            None if settings.port == 0 => bind(0)?,
            // Another server on this machine may have it.
            None => bind(USUAL_PORT).or_else(|_| bind(0))?,
        };
        let lan = settings.ways.panel_listen.map(|address| front::bind(address, "panel_listen")).transpose()?;
        let panel = Arc::new(Self {
            loopback: loopback.local_addr().unwrap_or(ways.loopback),
            lan: lan.as_ref().and_then(|listener| listener.local_addr().ok()),
            account: Account::of(&settings.data),
            attempts: Attempts::new(),
            restart: Default::default(),
            settings: settings.clone(),
            client,
            ways,
        });
        panel.cite_here();
        let router = routes::all(panel.clone());
        if let Some(listener) = lan {
            let lan = Lan { router: router.clone(), identities: Arc::new(Identities::open(&settings.data)?) };
            if let Some((system, address)) = System::here().zip(panel.lan) {
                on_the_box::start(panel.clone(), system, lan.identities.clone(), address)?;
            }
            tokio::spawn(front::serve(listener, Arc::new(lan)));
        }
        let router = router.layer(Extension(Arrival { peer: settings.host, is_lan: false }));
        let loopback = axum::serve::ListenerExt::tap_io(loopback, |socket| drop(socket.set_nodelay(true)));
        tokio::spawn(async { axum::serve(loopback, router).await });
        Ok(panel)
    }

    /// Once the owner has signed in, citations of files lead to the address that they used.
    pub(crate) fn cite_here(&self) {
        let origin = self.account.origin().map(|origin| match self.lan {
            Some(_) if origin.starts_with("https:") => origin,
            _ if origin == format!("http://localhost:{}", self.loopback.port()) => origin,
            _ => format!("http://{}", self.loopback),
        });
        self.client.cite_files_under(origin.map(|origin| origin + "/videos/"));
    }
}

impl Routes for Lan {
    type Body = Body;
    /// An upload over a weak wireless link takes hours. One that stalls is ended sooner, where it is read.
    const GRACE: Duration = Duration::from_secs(24 * 3600);

    fn admits(&self, peer: IpAddr) -> bool {
        !is_public(peer)
    }

    fn tls(&self, _: &ClientHello, local: IpAddr) -> Option<Arc<ServerConfig>> {
        self.identities.at(local)
    }

    async fn answer(&self, mut request: Request<Incoming>, peer: IpAddr) -> Response<Body> {
        request.extensions_mut().insert(Arrival { peer, is_lan: true });
        let Ok(response) = self.router.clone().call(request).await;
        response
    }
}
