//! Adding videos and folders, and finding them again.

use std::path::Path;
use std::sync::Arc;

use askama::Template;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use engine::machine::{self, Camera};
use engine::{Caller, Found, Listed, Recording, Settings, Shelf};
use evidence::{Code, Options, Time};

use crate::streaming::Upload;
use crate::visit::{Visit, address, go_to, show};
use crate::{Panel, Result};

const PER_PAGE: usize = 24;
const MOST_RESULTS: usize = 30;

#[derive(Template)]
#[template(path = "library.html")]
struct Library<'a> {
    v: &'a Visit,
    folders: Vec<String>,
    contents: Contents,
    cameras: Vec<Camera>,
    recording: Option<Recording>,
}

enum Contents {
    Videos(Shelf),
    /// One page of them, and how many there are.
    Unopened(Vec<Listed>, usize),
    Results(Found),
}

impl Library<'_> {
    /// The addresses of the pages before and after.
    fn neighbours(&self) -> [Option<String>; 2] {
        let (number, total) = match &self.contents {
            Contents::Videos(Shelf { total, .. }) | Contents::Unopened(_, total) => (self.v.page_number(), *total),
            Contents::Results(_) => (1, 0),
        };
        let link =
            |number: usize| address("/library", &[("show", self.v.field("show")), ("page", &number.to_string())]);
        [(number > 1).then(|| link(number - 1)), (number * PER_PAGE < total).then(|| link(number + 1))]
    }

    fn seconds(&self, at: &Time) -> f64 {
        at.as_secs_f64()
    }
}

pub fn page(panel: &Panel, mut visit: Visit) -> Result<Response> {
    let (client, skipped) = (&panel.client, (visit.page_number() - 1) * PER_PAGE);
    let query = Some(visit.field("q").trim()).filter(|query| !query.is_empty());
    let contents = match query.map(|query| client.search(Caller::Owner, query, None, MOST_RESULTS)) {
        Some(Ok(found)) => Contents::Results(found),
        None if visit.field("show") == "files" => {
            client.unopened(skipped, PER_PAGE).map(|(files, total)| Contents::Unopened(files, total))?
        }
        refused => {
            visit = refused.and_then(Result::err).iter().fold(visit, |visit, fault| visit.blaming("q", fault));
            Contents::Videos(client.shelf(skipped, PER_PAGE)?)
        }
    };
    let folders = Settings::load()?.library_folders.iter().map(|folder| folder.display().to_string()).collect();
    show(Library { v: &visit, folders, contents, cameras: machine::cameras(), recording: client.recording()? })
}

pub fn act(panel: &Panel, visit: Visit) -> Result<Response> {
    let folder = visit.field("folder").trim().trim_matches('"');
    let (field, done) = match visit.field("act") {
        "analyse" => ("source", analyse(panel, &visit)),
        "add_folder" => ("folder", add_folder(panel, Path::new(folder))),
        "remove_folder" => {
            ("folder", panel.settings.forget_folder(visit.field("folder")).and_then(|()| go_to("/library")))
        }
        "record" => ("minutes", record(panel, &visit)),
        "stop_recording" => ("minutes", panel.client.stop_recording().and_then(|()| go_to("/library"))),
        _ => return Err(super::unknown_act()),
    };
    done.or_else(|fault| page(panel, visit.blaming(field, &fault)))
}

/// With no more reach than an assistant has: links, and the library.
fn analyse(panel: &Panel, visit: &Visit) -> Result<Response> {
    let options = Options::new(visit.field("depth").parse().unwrap_or_default(), None, None)?;
    let started = panel.client.start(Caller::Remote, visit.field("source").trim().as_ref(), options, false)?;
    let moment = started.linked_at.map(|at| at.as_secs_f64().to_string()).unwrap_or_default();
    go_to(address(&format!("/videos/{}", started.job.video), &[("t", &moment)]).trim_end_matches('?'))
}

fn record(panel: &Panel, visit: &Visit) -> Result<Response> {
    let minutes =
        visit.field("minutes").trim().replace(',', ".").parse::<f64>().ok().filter(|minutes| minutes.is_finite());
    let minutes = minutes.ok_or_else(|| Code::InvalidArgument.because("Give the number of minutes to record."))?;
    panel
        .client
        .record(visit.field("camera").as_ref(), Time::from_secs_f64(minutes * 60.0))
        .and_then(|()| go_to("/library"))
}

fn add_folder(panel: &Panel, folder: &Path) -> Result<Response> {
    if !folder.is_absolute() || !folder.is_dir() {
        return Err(Code::NotFound.because("The box has no such folder; give its whole path, from the first /."));
    }
    panel.client.add_to_library(folder).and_then(|_| go_to("/library?show=files"))
}

/// A browser does not read the refusal of an upload until it has sent all of it, so the script asks first.
pub fn check_room(panel: &Panel, visit: Visit) -> Result<Response> {
    panel.client.check_room(visit.field("bytes").parse().unwrap_or(0)).map(IntoResponse::into_response)
}

/// Answers with the name that it has in the library.
pub fn upload(panel: &Arc<Panel>, visit: Visit, request: Request) -> Result<Response> {
    let (mut content, bytes) = Upload::of(request.into_body())?;
    panel.client.upload(visit.field("name"), bytes, &mut content).map(IntoResponse::into_response)
}

pub fn upload_captions(panel: &Arc<Panel>, visit: Visit, request: Request) -> Result<Response> {
    let (mut content, bytes) = Upload::of(request.into_body())?;
    panel
        .client
        .upload_captions(visit.field("beside"), visit.field("name"), bytes, &mut content)
        .map(IntoResponse::into_response)
}
