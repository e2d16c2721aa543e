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
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tunnel::Tunnel;

struct Ways {
    tunnel: Tunnel,
    lan: Option<Arc<Lan>>,
    public: Option<Arc<Public>>,
}

pub async fn run(settings: Settings) -> Result<(), Fault> {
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
        tunnel: Tunnel::new(service()),
        lan: Lan::start(&settings, service())?,
        public: Public::start(&settings, service())?,
    });
    client.host_when_free()?;
    let served = async {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        eprintln!("MCP is at http://{}/mcp", listener.local_addr()?);
        ways.lan.iter().for_each(|lan| eprintln!("MCP on the LAN is at https://{}/mcp", lan.address));
        ways.public.iter().for_each(|public| eprintln!("Public MCP is at {}, on {}", public.resource, public.address));
        tokio::select! {
            served = mcp::serve_http(client.clone(), listener) => served,
            polled = poll_and_report(&ways, &settings.data) => polled,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    };
    let served = served.await.map_err(crate::stopped);
    ways.tunnel.finish().await;
    served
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

impl Ways {
    async fn checks(&self) -> Vec<Check> {
        let mut checks = tunnel::checks(Some(&self.tunnel)).await;
        checks.extend(self.lan.iter().map(|lan| lan.check()));
        if let Some(public) = &self.public {
            checks.extend(public.checks().await);
        }
        checks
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
