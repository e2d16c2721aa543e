//! Which page answers where. Pages are plain functions, and run on threads that may wait.

use std::sync::Arc;

use askama::Template;
use axum::extract::{RawPathParams, Request, State};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use axum::{Extension, Router};
use evidence::{Code, Fault};
use http::{Method, StatusCode};

use crate::pages::{appliance, connect, entry, home, library, maintenance, media, settings, video};
use crate::visit::{Visit, show};
use crate::{Panel, Result, gate};

type Page = fn(&Panel, Visit) -> Result<Response>;

pub fn all(panel: Arc<Panel>) -> Router {
    let page = |method, page: Page| raw(method, move |panel, visit, _| page(panel, visit));
    let (get, post) = (|handler| page(MethodFilter::GET, handler), |handler| page(MethodFilter::POST, handler));
    Router::new()
        .route("/claim", get(entry::page).merge(post(entry::claim)))
        .route("/login", get(entry::page).merge(post(entry::login)))
        .route("/logout", post(entry::logout))
        .route("/", get(home::page))
        .route("/connect", get(connect::page).merge(post(connect::act)))
        .route("/library", get(library::page).merge(post(library::act)))
        .route("/library/room", post(library::check_room))
        .route("/library/videos", raw(MethodFilter::PUT, library::upload))
        .route("/library/captions", raw(MethodFilter::PUT, library::upload_captions))
        .route("/videos/{video}", get(video::page).merge(post(video::act)))
        .route("/videos/{video}/export", get(video::export))
        .route("/videos/{video}/cover", get(media::cover))
        .route("/videos/{video}/sheet", get(media::sheet))
        .route("/videos/{video}/frame", get(media::frame))
        .route("/videos/{video}/file", raw(MethodFilter::GET, media::file))
        .route("/settings", get(settings::page).merge(post(settings::save)))
        .route("/maintenance", get(maintenance::page).merge(post(maintenance::act)))
        .route(
            "/maintenance/backup",
            raw(MethodFilter::POST, maintenance::back_up).merge(raw(MethodFilter::PUT, maintenance::restore)),
        )
        .route("/box", get(appliance::page).merge(post(appliance::act)))
        .route("/box/update", raw(MethodFilter::PUT, appliance::upload))
        .fallback(async |Extension(visit)| failure(&visit, &Code::NotFound.because("There is no such page."), false))
        .layer(from_fn_with_state(panel.clone(), gate::pass))
        .with_state(panel)
}

fn raw(
    method: MethodFilter,
    page: impl Fn(&Arc<Panel>, Visit, Request) -> Result<Response> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<Panel>> {
    on(
        method,
        async move |State(panel): State<Arc<Panel>>,
                    Extension(mut visit): Extension<Visit>,
                    path: RawPathParams,
                    request: Request| {
            visit.fields.extend(path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
            let (own, is_script) =
                (visit.clone(), request.method() == Method::PUT || request.headers().contains_key("x-csrf"));
            let answer = tokio::task::spawn_blocking(move || page(&panel, own, request)).await;
            let answer = answer.unwrap_or_else(|_| Err(Code::InternalError.because("The page hit a bug.")));
            answer.unwrap_or_else(|fault| failure(&visit, &fault, is_script))
        },
    )
}

#[derive(Template)]
#[template(path = "failure.html")]
struct Failure<'a> {
    v: &'a Visit,
    message: &'a str,
}

/// The page's own script gets just the sentence.
fn failure(visit: &Visit, fault: &Fault, is_script: bool) -> Response {
    let status = match fault.code {
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        Code::DiskFull | Code::QuotaExceeded => StatusCode::INSUFFICIENT_STORAGE,
        Code::InternalError | Code::StorageError | Code::ProcessingFailed => StatusCode::INTERNAL_SERVER_ERROR,
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    };
    let message = visit.explain(fault);
    let page = (!is_script).then(|| show(Failure { v: visit, message: &message }).ok()).flatten();
    (status, page.unwrap_or_else(|| message.into_response())).into_response()
}
