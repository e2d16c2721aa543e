//! Which hosts and addresses may be connected to.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use ipnet::{IpNet, Ipv4Net};
use serde::Deserialize;
use url::Host;

/// Names, in which one `*` stands for anything.
#[derive(Clone, Debug, Default)]
pub struct Hosts(Vec<String>);

impl Hosts {
    pub fn new(patterns: &[&str]) -> Self {
        Self(patterns.iter().map(|&pattern| pattern.to_owned()).collect())
    }

    /// A name and all those under it.
    pub fn domain(name: &str) -> Self {
        Self(vec![name.to_owned(), format!("*.{name}")])
    }

    pub fn allows(&self, host: &str) -> bool {
        // Anything else could add a line to a request to the upstream proxy.
        let is_plain = host.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b".-_".contains(&c));
        let matches = |pattern: &String| match pattern.split_once('*') {
            Some((start, end)) => host.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => host == pattern,
        };
        is_plain && self.0.iter().any(matches)
    }
}

impl FromIterator<Self> for Hosts {
    fn from_iter<I: IntoIterator<Item = Self>>(all: I) -> Self {
        Self(all.into_iter().flat_map(|hosts| hosts.0).collect())
    }
}

/// A site as the owner writes it: a name, or an address copied from the browser.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct SiteName(pub String);

impl TryFrom<String> for SiteName {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        let name = text.trim().rsplit("://").next().unwrap_or_default().split('/').next().unwrap_or_default();
        match Host::parse(name.trim_start_matches(['*', '.'])) {
            Ok(Host::Domain(name)) if name.trim_end_matches('.').contains('.') => {
                Ok(Self(name.strip_prefix("www.").filter(|rest| rest.contains('.')).unwrap_or(&name).to_owned()))
            }
            _ => Err(format!("{text:?} is not a site's name, such as \"example.com\"")),
        }
    }
}

/// The made-up addresses that a router with a transparent proxy answers with.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Ipv4Net")]
pub struct ProxyDnsRange(Ipv4Net);

impl TryFrom<Ipv4Net> for ProxyDnsRange {
    type Error = &'static str;
    fn try_from(range: Ipv4Net) -> Result<Self, Self::Error> {
        Self::WHOLE.0.contains(&range).then_some(Self(range)).ok_or("it must lie inside 198.18.0.0/15")
    }
}

impl ProxyDnsRange {
    pub(super) const WHOLE: Self = Self(Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 0, 0), 15));

    pub(super) fn holds(self, address: IpAddr) -> bool {
        IpNet::from(self.0).contains(&address)
    }
}

/// IANA's special-purpose blocks and multicast. Of IPv6, only those inside 2000::/3 need naming.
static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let blocks = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 \
        192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
        2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    blocks.split_whitespace().map(|block| block.parse().expect("the list is fixed")).collect()
});

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        // A network with only IPv6 reaches the rest through this prefix.
        IpAddr::V6(address) if address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(address.to_bits() as u32).into())
        }
        IpAddr::V6(address) if address.segments()[0] >> 13 != 1 => false,
        address => !RESERVED.iter().any(|block| block.contains(&address)),
    }
}
