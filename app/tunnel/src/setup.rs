//! Entering and forgetting a tunnel. A running server takes either up by itself.

use engine::{Change, Key, Secrets, Service, Settings};
use evidence::Fault;

/// Without a key, the one that was entered before stays.
pub fn set_up(settings: &Settings, changes: &[Change], key: Option<Key>) -> Result<(), Fault> {
    Settings::check(changes)?;
    if key.is_some() {
        Secrets::of(&settings.data).set_key(Service::Tunnel, settings.ways.tunnel_base_url(), key)?;
    }
    settings.change(changes)
}

pub fn remove(settings: &Settings) -> Result<(), Fault> {
    settings.change(&[("tunnel_id", None), ("tunnel_organization", None)])?;
    Secrets::of(&settings.data).set_key(Service::Tunnel, settings.ways.tunnel_base_url(), None)
}
