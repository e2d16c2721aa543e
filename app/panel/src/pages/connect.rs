//! Connecting ChatGPT through the tunnel, and Codex and Claude by lines to paste.

use askama::Template;
use axum::response::Response;
use engine::{Check, Key, Service, Settings};
use front::{Authority, Token, Tokens};
use tokio::runtime::Handle;

use crate::visit::{Visit, go_to, show};
use crate::{Panel, Result};

const USUAL_LAN: &str = "0.0.0.0:8789";

#[derive(Template)]
#[template(path = "connect.html")]
struct Connect<'a> {
    v: &'a Visit,
    tunnel_id: String,
    organization: String,
    activity: Option<tunnel::Activity>,
    /// Of the steps to the service, if they have just been tried.
    checks: Vec<Check>,
    picture_test: Check,
    /// For Claude Code and for Codex, on this machine.
    local_lines: Option<[String; 2]>,
    /// The same for another, with a token that has just been made.
    lan_lines: Option<[String; 2]>,
    has_lan: bool,
    tokens: Vec<Token>,
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    show(connect(panel, &visit)?)
}

fn connect<'a>(panel: &Panel, v: &'a Visit) -> Result<Connect<'a>> {
    let ways = Settings::load()?.ways;
    let typed_or = |field: &str, saved: Option<String>| v.fields.get(field).cloned().or(saved).unwrap_or_default();
    let url = format!("http://{}/mcp", panel.ways.loopback);
    let lines = [
        format!("claude mcp add --scope user --transport http video '{url}'"),
        format!("codex mcp add video --url '{url}'"),
    ];
    Ok(Connect {
        v,
        tunnel_id: typed_or("tunnel_id", ways.tunnel_id.map(|id| id.0)),
        organization: typed_or("tunnel_organization", ways.tunnel_organization.map(|id| id.0)),
        activity: panel.ways.tunnel.activity(),
        checks: Vec::new(),
        picture_test: panel.client.picture_test()?,
        local_lines: (!v.arrival.is_lan).then_some(lines),
        lan_lines: None,
        has_lan: panel.ways.lan.is_some(),
        tokens: Tokens::of(&panel.settings.data).list()?,
    })
}

pub fn act(panel: &Panel, visit: Visit) -> Result<Response> {
    let (settings, tokens) = (Settings::load()?, Tokens::of(&panel.settings.data));
    match visit.field("act") {
        "tunnel" => set_up_tunnel(panel, &settings, visit),
        "check" => checked(panel, &visit),
        "forget" => tunnel::remove(&settings).and_then(|()| go_to("/connect")),
        "lan" => {
            let change =
                [("lan_listen", Some(settings.ways.lan_listen.map_or(USUAL_LAN.to_owned(), |at| at.to_string())))];
            super::settings::can_listen(panel, &Settings::load_with(&change)?)
                .and_then(|()| settings.change(&change))?;
            super::settings::restart(panel, &visit, "/connect#others")
        }
        "token" => match tokens.add(visit.field("name")) {
            Ok(token) => show(Connect { lan_lines: lan_lines(panel, &visit, &token)?, ..connect(panel, &visit)? }),
            Err(fault) => page(panel, visit.blaming("name", &fault)),
        },
        "revoke" => tokens.revoke(visit.field("name")).and_then(|()| go_to("/connect#others")),
        _ => Err(super::unknown_act()),
    }
}

fn set_up_tunnel(panel: &Panel, settings: &Settings, mut visit: Visit) -> Result<Response> {
    let filled = |field: &str| Some(visit.field(field).trim().to_owned()).filter(|text| !text.is_empty());
    let changes = [
        ("tunnel_id", Some(visit.field("tunnel_id").to_owned())),
        ("tunnel_organization", filled("tunnel_organization")),
    ];
    // Left empty, the key that was entered before stays.
    let typed = filled("key").or_else(|| settings.ways.tunnel_id.is_none().then(String::new));
    let key = typed.map(|text| Key::new(&text, Service::Tunnel)).transpose();
    let faults = changes.iter().map(|change| (change.0, Settings::check(std::slice::from_ref(change)).err()));
    for (field, fault) in faults.chain([("key", key.clone().err())]) {
        visit = fault.iter().fold(visit, |visit, fault| visit.blaming(field, fault));
    }
    if !visit.problems.is_empty() {
        return page(panel, visit);
    }
    tunnel::set_up(settings, &changes, key?)?;
    checked(panel, &visit)
}

fn checked(panel: &Panel, visit: &Visit) -> Result<Response> {
    show(Connect { checks: Handle::current().block_on(tunnel::steps()), ..connect(panel, visit)? })
}

/// Each keeps the box's authority in a file, and what its client needs in another, which new terminals read too.
fn lan_lines(panel: &Panel, visit: &Visit, token: &str) -> Result<Option<[String; 2]>> {
    let Some(lan) = &panel.ways.lan else { return Ok(None) };
    let host = if visit.arrival.is_lan { visit.host.host().to_owned() } else { lan.name() };
    let (url, authority) =
        (format!("https://{host}:{}/mcp", lan.address.port()), Authority::open(&panel.settings.data)?.certificate);
    let prepare = |client: &str, roots: &str, more: String| {
        format!(
            "mkdir -p ~/.video-evidence && chmod 700 ~/.video-evidence\n\
             [ ! -f \"${roots}\" ] || [ \"${roots}\" -ef ~/.video-evidence/ca.pem ] || cat \"${roots}\" >> ~/.video-evidence/ca.pem\n\
             echo '\n{}' >> ~/.video-evidence/ca.pem\n\
             echo 'export {roots}=\"$HOME/.video-evidence/ca.pem\"{more}' > ~/.video-evidence/{client}.sh\n\
             grep -qs video-evidence/{client}.sh ~/.bashrc || echo '. ~/.video-evidence/{client}.sh' | tee -a ~/.bashrc ~/.zshrc\n\
             . ~/.video-evidence/{client}.sh\n",
            authority.trim().replace('\r', "")
        )
    };
    Ok(Some([
        prepare("claude", "NODE_EXTRA_CA_CERTS", String::new())
            + &format!(
                "claude mcp add --scope user --transport http video '{url}' --header 'Authorization: Bearer {token}'"
            ),
        prepare("codex", "CODEX_CA_CERTIFICATE", format!(" VIDEO_MCP_TOKEN={token}"))
            + &format!("codex mcp add video --url '{url}' --bearer-token-env-var VIDEO_MCP_TOKEN"),
    ]))
}
