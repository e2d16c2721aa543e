//! Keeps one wired port connected: the first that has a cable, with an address from DHCP or a fixed one.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use disk::devices::{attribute, entries};
use futures_util::TryStreamExt;
use ipnet::Ipv4Net;
use mozim::{DhcpV4Client, DhcpV4Config, DhcpV4State};
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::{Handle, LinkUnspec, RouteMessageBuilder};
use tokio::time::sleep;

use super::tools::name_of;
use super::{MACHINE, log, problem};
use crate::layout::{NAME, SYSTEM_DATA};
use crate::{Addressing, Explain, Result};

const FILE: &str = "network.json";
const LOOPBACK: u32 = 1;
const LOOK_EVERY: Duration = Duration::from_millis(250);
/// For the panel's answer to leave by the old address.
const BEFORE_CHANGE: Duration = Duration::from_secs(1);
const LONGEST_TRIAL: Duration = Duration::from_secs(300);
/// The mask, routers, name servers and time servers, and the lease's three times.
const DHCP_OPTIONS: [u8; 7] = [1, 3, 6, 42, 51, 58, 59];

type Attempt<T = ()> = std::result::Result<T, Box<dyn Error>>;

static TRIALS: AtomicU64 = AtomicU64::new(0);

pub fn load() {
    let saved = fs::read(Path::new(SYSTEM_DATA).join(FILE)).map_or(Ok(None), |bytes| serde_json::from_slice(&bytes));
    let fixed = saved.unwrap_or_else(|error| {
        problem(&format!("The fixed address cannot be read, so the router is asked for one: {error}."));
        None
    });
    let mut status = MACHINE.status.lock();
    (status.fixed, status.addressing_is_on_trial) = (fixed, false);
}

/// A wrong address would lock the owner out, so the saved one returns unless they come back to keep this.
pub fn try_addressing(fixed: Option<Addressing>) {
    let (mut status, trial) = (MACHINE.status.lock(), TRIALS.fetch_add(1, Ordering::SeqCst) + 1);
    (status.fixed, status.addressing_is_on_trial) = (fixed, true);
    std::thread::spawn(move || {
        std::thread::sleep(LONGEST_TRIAL);
        (TRIALS.load(Ordering::SeqCst) == trial).then(load)
    });
}

pub fn keep_addressing() -> Result<()> {
    let fixed = serde_json::json!(MACHINE.status.lock().fixed);
    disk::replace(&Path::new(SYSTEM_DATA).join(FILE), fixed.to_string().as_bytes()).map(|()| load())
}

pub fn ports() -> Vec<PathBuf> {
    let is_ethernet = |port: &PathBuf| port.join("device").exists() && attribute(port, "type") == "1";
    entries("/sys/class/net").into_iter().filter(is_ethernet).collect()
}

fn with_kernel(work: impl AsyncFnOnce(Handle) -> Attempt) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().or_say("The network failed")?;
    let done = runtime.block_on(async {
        let (connection, kernel, _) = rtnetlink::new_connection()?;
        tokio::spawn(connection);
        work(kernel).await
    });
    done.or_say("The network failed")
}

pub fn raise_loopback() -> Result<()> {
    with_kernel(async |kernel| raise(&kernel, LOOPBACK).await)
}

async fn raise(kernel: &Handle, index: u32) -> Attempt {
    Ok(kernel.link().set(LinkUnspec::new_with_ifindex(index).up().build()).execute().await?)
}

fn has_cable(port: &Path) -> bool {
    attribute(port, "carrier") == "1"
}

/// One connection, from a cable's arrival until it goes or the addressing changes.
pub fn keep_connected() -> Result<()> {
    with_kernel(async |kernel| {
        let port = connected_port(&kernel).await;
        let (index, fixed) = (attribute(&port, "ifindex").parse()?, MACHINE.status.lock().fixed.clone());
        // It also counts a cable that was out only for a moment, and may now lead to another network.
        let changes = attribute(&port, "carrier_changes");
        MACHINE.status.lock().has_cable = true;
        let hold = async {
            let Some(fixed) = &fixed else { return lease(&kernel, &port, index).await };
            apply(&kernel, index, Some(fixed.clone())).await?;
            std::future::pending().await
        };
        let changed = async {
            while has_cable(&port) && attribute(&port, "carrier_changes") == changes {
                if MACHINE.status.lock().fixed != fixed {
                    return sleep(BEFORE_CHANGE).await;
                }
                sleep(LOOK_EVERY).await;
            }
        };
        let held = tokio::select! { held = hold => held, () = changed => Ok(()) };
        MACHINE.status.lock().has_cable = has_cable(&port);
        apply(&kernel, index, None).await.and(held)
    })
}

async fn connected_port(kernel: &Handle) -> PathBuf {
    loop {
        for port in ports() {
            // One that cannot be raised must not keep the others down.
            let _ = raise(kernel, attribute(&port, "ifindex").parse().unwrap_or(LOOPBACK)).await;
            if has_cable(&port) {
                return port;
            }
        }
        sleep(LOOK_EVERY).await;
    }
}

async fn lease(kernel: &Handle, port: &Path, index: u32) -> Attempt {
    let mut config = DhcpV4Config::new(&name_of(port));
    config.set_iface_index(index).set_iface_mac(&attribute(port, "address"))?;
    config.set_host_name(NAME).use_mac_as_client_id().override_request_dhcp_opts(&DHCP_OPTIONS);
    let mut client = DhcpV4Client::init(config, None).await?;
    loop {
        match client.run().await? {
            DhcpV4State::Done(lease) => {
                let (address, gateway) =
                    (Ipv4Net::with_netmask(lease.yiaddr, lease.subnet_mask)?, lease.gateways.as_ref());
                let gateway = gateway.and_then(|gateways| gateways.first().copied());
                let dns = lease.dns_srvs.clone().unwrap_or_else(|| Vec::from_iter(gateway));
                *MACHINE.time_servers.lock() = lease.ntp_srvs.clone().unwrap_or_default();
                apply(kernel, index, Some(Addressing { address, gateway, dns })).await?;
            }
            // The lease ran out, or was taken away.
            DhcpV4State::InitReboot => apply(kernel, index, None).await?,
            _ => {}
        }
    }
}

/// A renewal that changes nothing breaks no connection.
async fn apply(kernel: &Handle, index: u32, addressing: Option<Addressing>) -> Attempt {
    if addressing.is_some() && MACHINE.status.lock().in_use == addressing {
        return Ok(());
    }
    MACHINE.status.lock().in_use = None;
    let old = kernel.address().dump().match_ifindex(index).match_family(AddressFamily::Inet);
    for address in old.execute().try_collect::<Vec<_>>().await? {
        kernel.address().del(address).execute().await?;
    }
    let Some(Addressing { address, gateway, dns }) = &addressing else { return Ok(()) };
    kernel.address().add_ip(index, address.addr().into(), address.prefix_len()).execute().await?;
    if let Some(gateway) = *gateway {
        let route =
            RouteMessageBuilder::<std::net::Ipv4Addr>::new_static().gateway(gateway).output_interface(index).onlink();
        kernel.route().replace(route.build()).execute().await?;
    }
    fs::write("/run/resolv.new", String::from_iter(dns.iter().map(|server| format!("nameserver {server}\n"))))?;
    fs::rename("/run/resolv.new", "/run/resolv.conf")?;
    log(format!("The address is {address}."));
    MACHINE.status.lock().in_use = addressing;
    Ok(())
}
