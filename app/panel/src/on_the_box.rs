//! What the panel does only on the firmware image, so that it can be found: mDNS, port 80, and the console's lines.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Redirect};
use front::Identities;
use http::uri::Authority;
use http::{HeaderMap, StatusCode, header};
use system::{Act, Report, System};

use crate::{Panel, Result, gate};

const REPORT_EVERY: Duration = Duration::from_secs(2);

pub fn start(panel: Arc<Panel>, system: System, identities: Arc<Identities>, address: SocketAddr) -> Result<()> {
    tokio::spawn(lead_to_https(front::bind(SocketAddr::new(address.ip(), 80), "panel_listen")?));
    system::announce(address.port()).unwrap_or_else(|fault| eprintln!("{fault}"));
    // On the runtime, so that the reports stop if it hangs.
    tokio::spawn(async move {
        let mut report = Report::default();
        loop {
            let (panel, identities, last) = (panel.clone(), identities.clone(), report.clone());
            let next = tokio::task::spawn_blocking(move || next_report(&panel, system, &identities, last)).await;
            match next {
                Ok(Ok(next)) if next != report => report = next,
                _ => tokio::time::sleep(REPORT_EVERY).await,
            }
        }
    });
    Ok(())
}

/// Sends one, and returns what the next will say.
fn next_report(panel: &Panel, system: System, identities: &Identities, report: Report) -> Result<Report> {
    let has_opened = report.library_opens;
    let status = system.ask(&Act::Report(report))?;
    Ok(Report {
        claim_code: panel.account.claim_code().unwrap_or_default(),
        fingerprint: status.in_use.and_then(|in_use| identities.fingerprint(in_use.address.addr().into())),
        library_opens: has_opened || panel.client.shelf(0, 0).is_ok(),
    })
}

/// A browser tries plain HTTP for a name under `.local`.
async fn lead_to_https(listener: tokio::net::TcpListener) {
    let redirect = async |headers: HeaderMap| {
        let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        match host.filter(|host| gate::is_ours(host, true)) {
            Some(host) => Redirect::temporary(&format!("https://{}/", host.host())).into_response(),
            None => StatusCode::FORBIDDEN.into_response(),
        }
    };
    front::serve_plain(listener, move |request| redirect(request.into_parts().0.headers)).await;
}
