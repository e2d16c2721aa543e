//! The settings. A form is saved whole or not at all.

use std::time::Duration;

use askama::Template;
use axum::response::Response;
use engine::{Cleaned, Key, Secrets, Service, Settings, Shown};

use super::entry;
use crate::visit::{Visit, go_to, show};
use crate::{Panel, Result};

/// For the page that waits for the restart to be sent.
const BEFORE_RESTART: Duration = Duration::from_millis(300);
const KEYS: [&str; 13] = [
    "evidence_quota",
    "media_quota",
    "retention_days",
    "site_proxy",
    "tunnel_proxy",
    "extra_sites",
    "update_yt_dlp",
    "speech_engine",
    "fetch_better_models",
    "threads",
    "describe_url",
    "describe_model",
    "lan_listen",
];

#[derive(Template)]
#[template(path = "settings.html")]
struct Page<'a> {
    v: &'a Visit,
    shown: Shown,
    needs_restart: bool,
    /// What the changes in the form would remove, if the owner has yet to agree to that.
    doomed: Option<Cleaned>,
}

impl Page<'_> {
    /// What was typed and not saved stays in the form.
    fn value(&self, key: &str) -> String {
        self.v.fields.get(key).cloned().unwrap_or_else(|| self.shown.value(key))
    }

    fn is_chosen(&self, key: &str, choice: &str) -> bool {
        self.value(key) == choice
    }

    fn storage(&self) -> String {
        storage(self.v)
    }
}

#[derive(Template)]
#[template(path = "restarting.html")]
struct Restarting<'a> {
    v: &'a Visit,
    next: &'a str,
}

/// The owner agrees to a removal for just these values.
fn storage(visit: &Visit) -> String {
    Vec::from_iter(KEYS[..3].iter().map(|key| visit.field(key))).join("|")
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    page_with(panel, &visit, None)
}

fn page_with(panel: &Panel, v: &Visit, doomed: Option<Cleaned>) -> Result<Response> {
    let needs_restart = Settings::load().is_ok_and(|now| panel.settings.needs_restart_for(&now));
    show(Page { v, shown: panel.settings.shown()?, needs_restart, doomed })
}

pub fn save(panel: &Panel, visit: Visit) -> Result<Response> {
    match visit.field("act") {
        "save" | "save_and_remove" => change(panel, visit),
        "password" => change_password(panel, visit),
        "restart" => restart(panel, &visit, "/settings"),
        _ => Err(super::unknown_act()),
    }
}

fn change(panel: &Panel, mut visit: Visit) -> Result<Response> {
    let shown = panel.settings.shown()?;
    let typed = KEYS.into_iter().filter_map(|key| Some((key, visit.fields.get(key)?.trim())));
    let changed = typed.filter(|(key, text)| *text != shown.value(key));
    let changes =
        Vec::from_iter(changed.map(|(key, text)| (key, (!text.is_empty()).then(|| shown.unmasked(key, text)))));
    let key = Some(visit.field("describe_key").trim())
        .filter(|text| !text.is_empty())
        .map(|text| Key::new(text, Service::Describer))
        .transpose();
    for change in changes.iter().filter(|change| Settings::check(std::slice::from_ref(change)).is_err()) {
        let (english, chinese) = advice(change.0);
        visit = visit.saying(change.0, english, chinese);
    }
    visit = key.as_ref().err().into_iter().fold(visit, |visit, fault| visit.blaming("describe_key", fault));
    if !visit.problems.is_empty() {
        return page(panel, visit);
    }
    let after = Settings::load_with(&changes)?;
    if let Err(fault) = can_listen(panel, &after) {
        return page(panel, visit.blaming("lan_listen", &fault));
    }
    let key = match (key?, &after.ways.describe_url) {
        (Some(_), None) => {
            return page(
                panel,
                visit.saying("describe_url", "The key needs the address that it is for.", "请先填写密钥对应的地址。"),
            );
        }
        (key, url) => key.zip(url.clone()),
    };
    let is_agreed = visit.field("act") == "save_and_remove" && visit.field("agreed") == storage(&visit);
    if !is_agreed && Settings::load().ok().is_none_or(|now| now.quotas != after.quotas) {
        let doomed = panel.client.foresee(after.quotas)?;
        if !doomed.videos.is_empty() || doomed.media_files > 0 {
            return page_with(panel, &visit, Some(doomed));
        }
    }
    panel.settings.change(&changes)?;
    key.into_iter()
        .try_for_each(|(key, url)| Secrets::of(&after.data).set_key(Service::Describer, &url.0, Some(key)))?;
    go_to("/settings?done=saved")
}

/// The parser's own words are for programmers.
fn advice(key: &str) -> (&'static str, &'static str) {
    match key {
        "evidence_quota" | "media_quota" => (
            "Give a size of at least 4 MB with its unit, such as 10 GiB.",
            "请填写带单位的容量，至少 4 MB，例如 10 GiB。",
        ),
        "retention_days" => {
            ("Give a number of days, above 0 and at most 100000.", "请填写天数，须大于 0 且不超过 100000。")
        }
        "site_proxy" | "tunnel_proxy" => (
            "Give an HTTP proxy's address. A SOCKS proxy cannot be used.",
            "请填写 HTTP 代理的地址，不支持 SOCKS 代理。",
        ),
        "extra_sites" => ("Give names such as videos.example.com.", "请填写域名，例如 videos.example.com。"),
        "threads" => ("Give a whole number from 1 to 255.", "请填写 1 到 255 之间的整数。"),
        "describe_url" => (
            "Give an https:// address, or an http:// one on your own network.",
            "请填写 https:// 地址；局域网内的服务也可以用 http://。",
        ),
        "lan_listen" => ("Give an address and a port, such as 0.0.0.0:8789.", "请填写地址和端口，例如 0.0.0.0:8789。"),
        _ => ("That is not one of the choices.", "这不是可选的值。"),
    }
}

fn change_password(panel: &Panel, mut visit: Visit) -> Result<Response> {
    if !entry::check_new_password(&mut visit) {
        return page(panel, visit);
    }
    panel.attempts.allow(visit.arrival.peer)?;
    if !panel.account.is_password(visit.field("current"))? {
        return page(panel, visit.saying("current", "That is not the password.", "密码不正确。"));
    }
    panel.account.set_password(visit.field("password"))?;
    entry::sign_in(panel, &visit, "/settings?done=saved")
}

/// A server that cannot start has no panel in which to mend its settings.
pub fn can_listen(panel: &Panel, settings: &Settings) -> Result<()> {
    let Some(mut address) = settings.ways.lan_listen else { return Ok(()) };
    if system::System::here().is_some() && !address.ip().is_unspecified() {
        let why = "On the box, lan_listen must begin with 0.0.0.0, since the server starts before there is an address.";
        return Err(evidence::Code::InvalidSetting.because(why));
    }
    if panel.ways.lan.as_ref().is_some_and(|lan| lan.address.port() == address.port()) {
        address.set_port(0);
    }
    front::bind(address, "lan_listen").map(drop)
}

pub fn restart(panel: &Panel, v: &Visit, next: &str) -> Result<Response> {
    can_listen(panel, &Settings::load()?)?;
    let restart = panel.restart.clone();
    tokio::spawn(async move {
        tokio::time::sleep(BEFORE_RESTART).await;
        restart.notify_one();
    });
    show(Restarting { v, next })
}
