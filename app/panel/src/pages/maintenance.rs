//! `doctor`, the models, yt-dlp and backups.

use std::io;
use std::sync::Arc;

use askama::Template;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use chrono::Utc;
use engine::{Channel, Check, Installed, Restored, Standing};
use models::{Model, Need};
use tokio::runtime::Handle;

use crate::streaming::{self, Upload, download};
use crate::visit::{Visit, go_to, show};
use crate::{Panel, Result};

#[derive(Template)]
#[template(path = "maintenance.html")]
struct Maintenance<'a> {
    v: &'a Visit,
    checks: Vec<Check>,
    /// Each with why it could not be fetched, if that is so.
    models: Vec<(Model, Standing, Option<String>)>,
    yt_dlp: Option<Installed>,
}

impl Maintenance<'_> {
    /// A download that has just been asked for may not have begun.
    fn is_changing(&self) -> bool {
        self.v.field("done") == "fetching"
            || self.models.iter().any(|(_, standing, _)| matches!(standing, Standing::Fetching(_)))
    }
}

pub fn page(panel: &Panel, visit: Visit) -> Result<Response> {
    page_with(panel, &visit, Vec::new())
}

fn page_with(panel: &Panel, v: &Visit, checks: Vec<Check>) -> Result<Response> {
    let stock = panel.client.stock();
    // Asking for its version would fetch it.
    let yt_dlp = [Model::YtDlp, Model::YtDlpEjs]
        .iter()
        .all(|&model| stock.standing(model) == Standing::Ready)
        .then(|| panel.client.yt_dlp().ok())
        .flatten();
    show(Maintenance {
        v,
        checks,
        models: Model::all().map(|model| (model, stock.standing(model), stock.why_unreachable(model))).collect(),
        yt_dlp,
    })
}

pub fn act(panel: &Panel, visit: Visit) -> Result<Response> {
    let client = &panel.client;
    let (field, done) = match visit.field("act") {
        "doctor" => return page_with(panel, &visit, checks(panel, false)?),
        "doctor_live" => return page_with(panel, &visit, checks(panel, true)?),
        "report" => {
            let report = format!(
                "Video Evidence {}, {}\n{}",
                env!("CARGO_PKG_VERSION"),
                Utc::now(),
                Check::table(&checks(panel, false)?)
            );
            return Ok(download("video-evidence-report", "txt", report));
        }
        "fetch" => (
            "models",
            visit
                .field("model")
                .parse()
                .map(|model| client.stock().fetch_in_background(model))
                .map(|()| "fetching#models"),
        ),
        "remove" => (
            "models",
            visit.field("model").parse().and_then(|model| client.stock().remove(model)).map(|()| "removed#models"),
        ),
        "import" => (
            "folder",
            client.stock().import(visit.field("folder").trim().trim_matches('"').as_ref()).map(|_| "imported"),
        ),
        "update" => (
            "yt_dlp",
            client.update_yt_dlp(Channel::Stable).map(|updated| if updated.is_new { "updated" } else { "newest" }),
        ),
        "roll_back" => ("yt_dlp", client.roll_back_yt_dlp().map(|_| "rolled_back")),
        _ => return Err(super::unknown_act()),
    };
    match done {
        Ok(done) => go_to(&format!("/maintenance?done={done}")),
        Err(fault) => page(panel, visit.blaming(field, &fault)),
    }
}

fn checks(panel: &Panel, live: bool) -> Result<Vec<Check>> {
    let diagnosis = panel.client.doctor(live)?;
    Ok([diagnosis.checks, Handle::current().block_on(panel.ways.checks()), diagnosis.sites].concat())
}

pub fn back_up(panel: &Arc<Panel>, _: Visit, _: Request) -> Result<Response> {
    let client = panel.client.clone();
    let body = streaming::body(move |out| client.back_up_into(out).map_err(io::Error::other));
    Ok(download("video-evidence", &format!("{}.zip", Utc::now().date_naive()), body))
}

/// Answers with a sentence.
pub fn restore(panel: &Arc<Panel>, v: Visit, request: Request) -> Result<Response> {
    let (mut content, bytes) = Upload::of(request.into_body())?;
    let Restored { files, videos, kept, left_out } =
        panel.client.restore_from(bytes, &mut content, v.field("overwrite") == "true")?;
    let mut said = v
        .t(
            &format!("Restored. Files: {files}. Videos: {videos}."),
            &format!("已恢复 {files} 个文件、{videos} 个视频。"),
        )
        .to_owned();
    if !kept.is_empty() {
        said += &format!(
            " {} {}",
            v.t("These differ from the backup and were kept:", "以下文件与备份不同，已保留："),
            kept.join(", ")
        );
    }
    if left_out > 0 {
        said += &format!(" {} {left_out}", v.t("Videos that did not fit in the quota:", "因配额不足而未恢复的视频："));
    }
    Ok(said.into_response())
}
