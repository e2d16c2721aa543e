//! The owner's web panel: pages rendered here, on loopback and, if switched on, over HTTPS on the LAN.

mod account;
mod gate;
mod listeners;
mod on_the_box;
mod pages;
mod routes;
mod streaming;
mod visit;
mod ways;
mod words;

use std::net::SocketAddr;
use std::sync::Arc;

use engine::{Client, Settings};
use tokio::sync::Notify;

pub use account::Account;
pub use ways::Ways;

type Result<T> = std::result::Result<T, evidence::Fault>;

pub struct Panel {
    /// As they were when the server started.
    settings: Settings,
    client: Arc<Client>,
    ways: Arc<Ways>,
    account: Account,
    attempts: account::Attempts,
    pub loopback: SocketAddr,
    pub lan: Option<SocketAddr>,
    /// The owner has asked for the server to start again.
    pub restart: Arc<Notify>,
}
