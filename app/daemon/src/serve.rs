//! `serve`: every way in, and a private socket on which other commands ask how they are doing.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use engine::{Check, Client, Settings};
use evidence::{Code, Fault};
use front::{Lan, Public};
use panel::{Account, Panel, Ways};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tunnel::Tunnel;

pub async fn run(settings: Settings) -> Result<(), Fault> {
    crate::restart::reap_earlier_workers();
    let (host, port) = (settings.host, settings.port);
    if !host.is_loopback() {
        return Err(Code::InvalidSetting.because(format!(
            "MCP without a password listens only on loopback, and not on {host}; set lan_listen or public_url for other machines."
        )));
    }
    let listener = TcpListener::bind((host, port)).await.map_err(|error| {
        Code::InvalidSetting
            .because(format!("Port {port} cannot be used: {error}; set VIDEO_EVIDENCE_PORT to another."))
    })?;
    let client = Arc::new(Client::new(settings.clone())?);
    let service = || mcp::Service::new(client.clone());
    let ways = Arc::new(Ways {
        loopback: listener.local_addr().map_err(crate::stopped)?,
        tunnel: Tunnel::new(service()),
        lan: Lan::start(&settings, service())?,
        public: Public::start(&settings, service())?,
    });
    client.host_when_free()?;
    let panel = Panel::start(&settings, client.clone(), ways.clone())?;
    // A full disk must not keep MCP from serving what is stored. The panel says what is wrong.
    let claim_code = Account::of(&settings.data).claim_code().unwrap_or_default();
    let served = async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        eprintln!("MCP is at http://{}/mcp", ways.loopback);
        ways.lan.iter().for_each(|lan| eprintln!("MCP on the LAN is at https://{}/mcp", lan.address));
        ways.public.iter().for_each(|public| eprintln!("Public MCP is at {}, on {}", public.resource, public.address));
        eprintln!("The panel is at http://{}", panel.loopback);
        panel.lan.iter().for_each(|address| eprintln!("For other machines, the panel is at https://{address}"));
        claim_code.iter().for_each(|code| eprintln!("Claim code: {code}"));
        tokio::select! {
            served = mcp::serve_http(client.clone(), listener) => served.map(|()| false),
            polled = poll_and_report(&ways, &settings.data) => polled.map(|()| false),
            () = panel.restart.notified() => Ok(true),
            _ = terminate.recv() => Ok(false),
            _ = interrupt.recv() => Ok(false),
        }
    };
    let restarts = served.await.map_err(crate::stopped);
    ways.tunnel.finish().await;
    if restarts? { Err(crate::restart::again()) } else { Ok(()) }
}

/// Of several servers on one data folder, only one does this at a time.
async fn poll_and_report(ways: &Arc<Ways>, data: &Path) -> io::Result<()> {
    let (folder, lock) = (File::open(data)?, File::create(data.join("server.lock"))?);
    while lock.try_lock().is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let _ = fs::remove_file(socket(&folder));
    let listener = UnixListener::bind(socket(&folder))?;
    fs::set_permissions(socket(&folder), Permissions::from_mode(0o600))?;
    let report = async {
        loop {
            let Ok((mut asker, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let ways = ways.clone();
            tokio::spawn(async move { asker.write_all(&serde_json::to_vec(&ways.checks().await)?).await });
        }
    };
    tokio::select! {
        never = report => never,
        never = ways.tunnel.poll_for_ever() => never,
    }
}

/// From the server if one runs, since only it knows how its polls go and may alone have been given the key.
pub async fn checks(settings: &Settings) -> Vec<Check> {
    let ask = async {
        let (folder, mut answer) = (File::open(&settings.data)?, Vec::new());
        UnixStream::connect(socket(&folder)).await?.read_to_end(&mut answer).await?;
        io::Result::Ok(serde_json::from_slice(&answer)?)
    };
    if let Ok(Ok(checks)) = tokio::time::timeout(Duration::from_secs(40), ask).await {
        return checks;
    }
    let idle = |name| {
        Check::new(name, Err(Code::Unavailable.because("The server is not running; start `video-evidence serve`.")))
    };
    let listeners =
        [("LAN", settings.ways.lan_listen.is_some()), ("Public listener", settings.ways.public_url.is_some())];
    let mut checks = tunnel::checks(None).await;
    checks.extend(listeners.into_iter().filter(|(_, is_on)| *is_on).map(|(name, _)| idle(name)));
    checks
}

/// Through the open folder, so that its path is short however long the folder's is.
fn socket(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/server.sock", folder.as_raw_fd()).into()
}
