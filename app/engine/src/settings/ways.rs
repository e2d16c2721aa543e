//! Settings for the ways in besides loopback, and for the model that describes pictures.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::Deserialize;
use sources::net::{Upstream, is_public};
use url::{Host, Url};

const OPENAI: &str = "https://api.openai.com";

/// The variables of OpenAI's own client, and our settings for them.
pub(super) const OFFICIAL_NAMES: [(&str, &str); 5] = [
    ("CONTROL_PLANE_TUNNEL_ID", "tunnel_id"),
    ("CONTROL_PLANE_ORGANIZATION_ID", "tunnel_organization"),
    ("CONTROL_PLANE_BASE_URL", "tunnel_base_url"),
    ("CONTROL_PLANE_HTTP_PROXY", "tunnel_proxy"),
    ("CA_BUNDLE", "tunnel_ca"),
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ways {
    pub tunnel_id: Option<TunnelId>,
    pub tunnel_organization: Option<OrganizationId>,
    tunnel_base_url: Option<SafeUrl>,
    pub tunnel_proxy: Option<Upstream>,
    pub tunnel_ca: Option<PathBuf>,
    pub panel_port: Option<u16>,
    pub panel_listen: Option<SocketAddr>,
    pub lan_listen: Option<SocketAddr>,
    pub public_url: Option<SafeUrl>,
    pub public_listen: Option<SocketAddr>,
    pub public_certificate: Option<PathBuf>,
    pub public_key: Option<PathBuf>,
    pub acme_directory: Option<SafeUrl>,
    pub acme_email: Option<String>,
    pub oidc_issuer: Option<SafeUrl>,
    pub oidc_audience: Option<String>,
    pub oidc_required_scopes: Option<Vec<String>>,
    pub oidc_subjects: Vec<String>,
    pub calls_per_minute: Option<NonZeroU32>,
    pub calls_at_once: Option<NonZeroU32>,
    pub describe_url: Option<NearbyOrSafeUrl>,
    pub describe_model: Option<String>,
}

impl Ways {
    pub(super) fn has_setting(key: &str) -> bool {
        ["tunnel_", "panel_", "lan_", "public_", "acme_", "oidc_", "calls_", "describe_"]
            .iter()
            .any(|start| key.starts_with(start))
    }

    /// Without a slash at its end.
    pub fn tunnel_base_url(&self) -> &str {
        self.tunnel_base_url.as_ref().map_or(OPENAI, |url| url.0.trim_end_matches('/'))
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct TunnelId(pub String);

impl TryFrom<String> for TunnelId {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_id = |rest: &str| rest.len() == 32 && rest.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
        let id = Some(pasted(&text)).filter(|id| id.strip_prefix("tunnel_").is_some_and(is_id));
        id.map(|id| Self(id.to_owned())).ok_or("a tunnel id is tunnel_ and 32 small letters or digits; copy it again")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct OrganizationId(pub String);

impl TryFrom<String> for OrganizationId {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        Some(pasted(&text)).filter(|id| is_word(id)).map(|id| Self(id.to_owned())).ok_or("it must be like org-AbC123")
    }
}

/// As it was written. It is HTTPS, or else on this machine.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SafeUrl(pub String);

impl TryFrom<String> for SafeUrl {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_here =
            |host: Host<&str>| host == Host::Domain("localhost") || address(&host).is_some_and(|ip| ip.is_loopback());
        checked(&text, is_here).map(Self).ok_or("it must be an https:// address, without a password or a query")
    }
}

/// The same, but that plain HTTP may also go to the owner's own network.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct NearbyOrSafeUrl(pub String);

impl TryFrom<String> for NearbyOrSafeUrl {
    type Error = &'static str;
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_nearby = |host: Host<&str>| match host {
            Host::Domain(name) => {
                !name.contains('.')
                    || [".local", ".lan", ".home.arpa", ".internal"].iter().any(|end| name.ends_with(end))
            }
            _ => address(&host).is_some_and(|ip| !is_public(ip)),
        };
        checked(&text, is_nearby)
            .map(Self)
            .ok_or("it must be an https:// address, or an http:// one on your own network")
    }
}

fn checked(text: &str, may_be_plain: impl Fn(Host<&str>) -> bool) -> Option<String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| !url.authority().contains('@') && url.query().or(url.fragment()).is_none())?;
    (url.scheme() == "https" || (url.scheme() == "http" && may_be_plain(url.host()?))).then(|| text.trim().to_owned())
}

fn address(host: &Host<&str>) -> Option<IpAddr> {
    match *host {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Without the white space and quotation marks that come along with a copy.
pub(crate) fn pasted(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\"'`“”\u{feff}\u{200b}".contains(c))
}

pub(crate) fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_".contains(&c))
}
