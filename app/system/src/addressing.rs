//! The box's place in the network, from DHCP or as its owner typed it.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};

/// The prefix of nearly every home network.
const USUAL_PREFIX: u8 = 24;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addressing {
    pub address: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
}

impl Addressing {
    /// A refusal names the field, and says what it must be.
    pub fn typed(address: &str, gateway: &str, dns: &str) -> Result<Self, (&'static str, &'static str)> {
        let address = network(address).filter(is_fit).ok_or((
            "address",
            "Give a private address, such as 192.168.1.20 or 10.0.0.20/16, that is not its network's first or last.",
        ))?;
        let is_neighbour = |gateway: &Ipv4Addr| address.contains(gateway) && *gateway != address.addr();
        let gateway = gateway.trim().parse().ok().filter(is_neighbour);
        let gateway = gateway.ok_or(("gateway", "Give the router's address, in the same network as the box's."))?;
        let servers = dns.split([',', '，', ';', ' ']).map(str::trim).filter(|server| !server.is_empty());
        let dns: Result<Vec<Ipv4Addr>, _> = servers.map(str::parse).collect();
        let dns = dns.map_err(|_| ("dns", "Give addresses with commas between them, or none to use the router."))?;
        Ok(Self { address, gateway: Some(gateway), dns: if dns.is_empty() { vec![gateway] } else { dns } })
    }
}

fn network(text: &str) -> Option<Ipv4Net> {
    let Some((address, size)) = text.split_once('/') else {
        return Ipv4Net::new(text.trim().parse().ok()?, USUAL_PREFIX).ok();
    };
    let address = address.trim().parse().ok()?;
    match size.trim().parse() {
        Ok(mask) => Ipv4Net::with_netmask(address, mask).ok(),
        Err(_) => Ipv4Net::new(address, size.trim().parse().ok()?).ok(),
    }
}

/// The panel answers only in private networks, so any other address would lock the owner out.
fn is_fit(network: &Ipv4Net) -> bool {
    let address = network.addr();
    let is_shared = address.octets()[0] == 100 && address.octets()[1] >> 6 == 1;
    (address.is_private() || is_shared)
        && network.prefix_len() >= 8
        && ![network.network(), network.broadcast()].contains(&address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_people_write_it_and_one_that_would_lock_them_out_is_not() {
        let whole = Addressing::typed("192.168.1.20/24", "192.168.1.1", "192.168.1.1");
        for address in [" 192.168.1.20 ", "192.168.1.20 / 255.255.255.0"] {
            assert_eq!(Addressing::typed(address, "192.168.1.1 ", ""), whole);
        }
        assert_eq!(Addressing::typed("10.0.0.2/8", "10.9.0.1", "10.0.0.3，10.0.0.4").unwrap().dns.len(), 2);
        let blamed = |address, gateway, dns| Addressing::typed(address, gateway, dns).unwrap_err().0;
        for address in
            ["", "203.0.113.4", "192.168.1.255", "192.168.1.0", "192.168.1.20/32", "192.168.1.20/0", "127.0.0.2"]
        {
            assert_eq!(blamed(address, "192.168.1.1", ""), "address", "{address}");
        }
        for gateway in ["", "192.168.2.1", "192.168.1.20"] {
            assert_eq!(blamed("192.168.1.20", gateway, ""), "gateway");
        }
        assert_eq!(blamed("192.168.1.20", "192.168.1.1", "router"), "dns");
    }
}
