//! Is it working, what is it doing, and what needs attention.

use askama::Template;
use axum::response::Response;
use engine::{Activity, Analysed, DiskUse, Outcome, Settings, machine};
use mcp::RecentCall;

use crate::visit::{Visit, show};
use crate::{Panel, Result};

/// Failures are looked for among so many of the videos last used.
const LATEST: usize = 10;

#[derive(Template)]
#[template(path = "home.html")]
struct Home<'a> {
    v: &'a Visit,
    /// Each with the page that deals with it.
    concerns: Vec<(String, String)>,
    can_work: bool,
    tunnel: Option<tunnel::Activity>,
    jobs: Vec<Activity>,
    videos: usize,
    disk: DiskUse,
    memory: (u64, u64),
    temperature: Option<i32>,
    /// The codings that a device decodes.
    accelerated: Vec<String>,
    speed: Option<f32>,
    speech_engines: String,
    text_engines: &'static str,
    threads: usize,
    calls: Vec<RecentCall>,
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    let (client, v, temperature) = (&panel.client, &visit, machine::temperature());
    let (obstacles, shelf, tunnel) =
        (client.health()?.obstacles, client.shelf(0, LATEST)?, panel.ways.tunnel.activity());
    let mut concerns = Vec::from_iter(obstacles.iter().map(|fault| (v.explain(fault), "/maintenance".to_owned())));
    let failing = tunnel
        .iter()
        .flat_map(|tunnel| &tunnel.checks)
        .filter(|check| matches!(check.outcome, Outcome::Failed | Outcome::Blocked));
    concerns.extend(failing.map(|check| (format!("ChatGPT: {}", check.detail), "/connect".to_owned())));
    let of_settings = match Settings::load() {
        Err(fault) => Some(v.explain(&fault)),
        Ok(now) => panel
            .settings
            .needs_restart_for(&now)
            .then(|| v.t("Some settings wait for a restart.", "部分设置需要重启后生效。").into()),
    };
    concerns.extend(of_settings.map(|text| (text, "/settings".to_owned())));
    if let Some(system) = system::System::here() {
        concerns.extend(system.ask(&system::Act::Look)?.problems.into_iter().map(|text| (text, "/box".to_owned())));
    }
    let hot =
        v.t("The box is very hot, and works more slowly; give it more air.", "设备温度过高，已自动降速，请改善通风。");
    concerns.extend((temperature >= Some(machine::HOT)).then(|| (hot.to_owned(), "#machine".to_owned())));
    for video in &shelf.videos {
        if let Analysed::Failed(fault) = &video.analysed
            && fault.code != evidence::Code::Cancelled
        {
            concerns.push((format!("{}: {}", video.title, v.explain(fault)), format!("/videos/{}", video.id)));
        }
    }
    let stock = client.stock();
    let (tuning, has_tiny) = (stock.tuning(), stock.has_tiny_text_models());
    let acceleration = tuning.iter().flat_map(engine::Tuning::acceleration);
    show(Home {
        v,
        concerns,
        can_work: obstacles.is_empty(),
        tunnel,
        jobs: client.activity()?,
        videos: shelf.total,
        disk: client.disk_use(false)?,
        memory: machine::memory(),
        temperature,
        accelerated: acceleration.map(|(coding, _)| coding.to_string().to_uppercase()).collect(),
        speed: tuning.map(|tuning| tuning.speed),
        speech_engines: stock.engines().join(", "),
        text_engines: if has_tiny { "PP-OCRv6 tiny, small" } else { "PP-OCRv6 small" },
        threads: panel.settings.threads,
        calls: mcp::recent_calls(),
    })
}
