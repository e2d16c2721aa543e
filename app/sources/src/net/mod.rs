//! Every connection to a site, ours or yt-dlp's, is made by the [`Guard`].

mod address;
mod gate;
mod guard;
mod pace;
mod web;

pub use address::{Hosts, ProxyDnsRange, SiteName, is_public};
pub use gate::Gate;
pub use guard::{Guard, Network, SystemNetwork, Upstream};
pub(crate) use pace::Pace;
pub(crate) use web::broken;
pub use web::{Response, Web, trusting};
