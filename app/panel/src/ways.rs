//! The ways in that a server has opened, and how each is doing.

use std::net::SocketAddr;
use std::sync::Arc;

use engine::Check;
use front::{Lan, Public};
use tunnel::Tunnel;

pub struct Ways {
    pub loopback: SocketAddr,
    pub tunnel: Tunnel,
    pub lan: Option<Arc<Lan>>,
    pub public: Option<Arc<Public>>,
}

impl Ways {
    pub async fn checks(&self) -> Vec<Check> {
        let mut checks = tunnel::checks(Some(&self.tunnel)).await;
        checks.extend(self.lan.iter().map(|lan| lan.check()));
        if let Some(public) = &self.public {
            checks.extend(public.checks().await);
        }
        checks
    }
}
