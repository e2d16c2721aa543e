//! `video-evidence.local`. The server answers for it, so that the network's packets are not read as root.

use mdns_sd::{IfKind, ServiceDaemon, ServiceInfo};

use crate::{Explain, NAME, Result};

/// It follows the box's address from then on, on a thread of its own.
pub fn announce(port: u16) -> Result<()> {
    let start = || {
        let daemon = ServiceDaemon::new()?;
        daemon.disable_interface(vec![IfKind::IPv6, IfKind::LoopbackV4])?;
        daemon.set_ip_check_interval(2)?;
        let panel =
            ServiceInfo::new("_https._tcp.local.", "Video Evidence", &format!("{NAME}.local."), (), port, None)?;
        daemon.register(panel.enable_addr_auto())?;
        // Its thread needs the handle to live.
        std::mem::forget(daemon);
        mdns_sd::Result::Ok(())
    };
    start().or_say(format!("{NAME}.local cannot be announced"))
}
