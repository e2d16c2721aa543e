//! What only the firmware image has: its updates, network, USB disks and power.

use std::sync::Arc;

use askama::Template;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use engine::{DiskUse, Settings};
use evidence::Code;
use system::{Act, Addressing, Status, System, Update};

use crate::streaming::Upload;
use crate::visit::{Visit, go_to, show};
use crate::{Panel, Result};

#[derive(Template)]
#[template(path = "appliance.html")]
struct Appliance<'a> {
    v: &'a Visit,
    status: Status,
    /// None if the library cannot be opened, which is when a reset is most needed.
    stored: Option<(usize, DiskUse)>,
}

impl Appliance<'_> {
    /// What was typed and refused, or else what is in use.
    fn value(&self, field: &str) -> String {
        let known = self.status.fixed.as_ref().or(self.status.in_use.as_ref()).map(|known| match field {
            "address" => known.address.to_string(),
            "gateway" => known.gateway.map(|gateway| gateway.to_string()).unwrap_or_default(),
            _ => Vec::from_iter(known.dns.iter().map(ToString::to_string)).join(", "),
        });
        self.v.fields.get(field).cloned().or(known).unwrap_or_default()
    }
}

#[derive(Template)]
#[template(path = "leaving.html")]
struct Leaving<'a> {
    v: &'a Visit,
    how: &'a str,
    next: String,
}

fn system() -> Result<System> {
    System::here().ok_or_else(|| Code::NotFound.because("There is no such page."))
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    let status = system()?.ask(&Act::Look)?;
    if visit.field("done") == "installed" {
        return show(Leaving { v: &visit, how: "update", next: "/box".into() });
    }
    let stored = panel.client.shelf(0, 0).and_then(|shelf| Ok((shelf.total, panel.client.disk_use(false)?)));
    show(Appliance { v: &visit, status, stored: stored.ok() })
}

pub fn act(panel: &Panel, visit: Visit) -> Result<Response> {
    let (system, mut next) = (system()?, "/box".to_owned());
    let act = match visit.field("act") {
        "update" => {
            let download = engine::download(&Settings::load()?, visit.field("url"));
            return match download.and_then(|mut update| system.install(&mut update)) {
                Ok(_) => show(Leaving { v: &visit, how: "update", next }),
                Err(fault) => page(panel, visit.blaming("url", &fault)),
            };
        }
        "fixed" => match Addressing::typed(visit.field("address"), visit.field("gateway"), visit.field("dns")) {
            Ok(fixed) => {
                next = format!("https://{}/box", fixed.address.addr());
                Act::TryAddressing(Some(fixed))
            }
            Err((field, why)) => return page(panel, visit.blaming(field, &Code::InvalidSetting.because(why))),
        },
        "automatic" => {
            next = format!("https://{}.local/box", system::NAME);
            Act::TryAddressing(None)
        }
        "keep" => return system.ask(&Act::KeepAddressing).and_then(|_| go_to("/box")),
        "reboot" => Act::Reboot,
        "shut_down" => Act::ShutDown,
        "reset" => {
            panel.attempts.allow(visit.arrival.peer)?;
            if !panel.account.is_password(visit.field("password"))? {
                return page(panel, visit.saying("password", "That is not the password.", "密码不正确。"));
            }
            Act::FactoryReset
        }
        _ => return Err(super::unknown_act()),
    };
    system.ask(&act)?;
    show(Leaving { v: &visit, how: visit.field("act"), next })
}

pub fn upload(_: &Arc<Panel>, _: Visit, request: Request) -> Result<Response> {
    let (mut update, _) = Upload::of(request.into_body())?;
    let installed = system()?.install(&mut update);
    // A browser reads no refusal until it has sent everything.
    let _ = std::io::copy(&mut update, &mut std::io::sink());
    installed.map(|_| ().into_response())
}
