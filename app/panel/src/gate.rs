//! Every request passes here before any route: its Host, its Origin, its session and its CSRF token.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{self, HeaderMap, HeaderValue};
use http::uri::Authority;
use http::{Method, StatusCode};
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use crate::Panel;
use crate::listeners::Arrival;
use crate::visit::{Visit, address};
use crate::words::Language;

pub const STYLE: &str = include_str!("../assets/panel.css");
pub const SCRIPT: &str = include_str!("../assets/panel.js");
const OPEN_TO_ALL: [&str; 2] = ["/login", "/claim"];
const MOST_FORM_BYTES: usize = 64 << 10;
const LONGEST_FORM: Duration = Duration::from_secs(10);

/// The style and the script stand in each page, so that nothing needs a route outside the session.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src 'self' data:; media-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

pub async fn pass(
    State(panel): State<Arc<Panel>>,
    Extension(arrival): Extension<Arrival>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = admit(&panel, arrival, request, next).await.into_response();
    let headers = [
        ("content-security-policy", POLICY.as_str()),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cache-control", "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn admit(
    panel: &Panel,
    arrival: Arrival,
    request: Request,
    next: Next,
) -> Result<Response, (StatusCode, String)> {
    let forbidden = |why: &str| (StatusCode::FORBIDDEN, why.to_owned());
    let (mut head, body) = request.into_parts();
    let text = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let host =
        text("host").and_then(|host| host.parse::<Authority>().ok()).filter(|host| is_ours(host, arrival.is_lan));
    let host = host.ok_or_else(|| forbidden("The panel does not answer under that name."))?;
    let origin = format!("{}://{host}", if arrival.is_lan { "https" } else { "http" });
    let is_reading = matches!(head.method, Method::GET | Method::HEAD);
    if text("origin").map_or(!is_reading, |sender| sender != origin) {
        return Err(forbidden("Pages of other sites may not use the panel."));
    }

    let mut visit = Visit::new(arrival, host, origin, &head.uri);
    visit.session = match cookie(&head.headers, &visit.session_cookie()) {
        Some(token) => {
            let is_good = panel.account.has_session(token, &visit.origin);
            is_good.map_err(|fault| (StatusCode::SERVICE_UNAVAILABLE, fault.message))?.then(|| token.to_owned())
        }
        None => None,
    };
    let is_open = OPEN_TO_ALL.contains(&head.uri.path());
    match &visit.session {
        None if !is_open && is_reading => {
            return Ok(Redirect::to(&address("/login", &[("next", &head.uri.to_string())])).into_response());
        }
        None if !is_open => return Err((StatusCode::UNAUTHORIZED, "Sign in again.".to_owned())),
        _ => {}
    }

    let body = if head.method == Method::POST {
        let form = tokio::time::timeout(LONGEST_FORM, to_bytes(body, MOST_FORM_BYTES)).await.ok().and_then(Result::ok);
        let form = form.ok_or((StatusCode::PAYLOAD_TOO_LARGE, "A form may have at most 64 kB.".to_owned()))?;
        visit.fields.extend(form_urlencoded::parse(&form).into_owned());
        Body::empty()
    } else {
        body
    };
    if !is_reading
        && !is_open
        && front::digest(text("x-csrf").unwrap_or(visit.field("csrf"))) != front::digest(&visit.csrf())
    {
        return Err(forbidden("That form is out of date; reload the page."));
    }

    let chosen = Language::named(visit.field("lang"));
    let kept = cookie(&head.headers, "lang").and_then(Language::named);
    visit.language =
        chosen.or(kept).unwrap_or_else(|| Language::preferred(text("accept-language").unwrap_or_default()));
    head.extensions.insert(visit);
    let response = next.run(Request::from_parts(head, body)).await;
    let keep = chosen.map(|language| {
        (header::SET_COOKIE, format!("lang={}; Path=/; Max-Age=31536000; SameSite=Lax", language.tag()))
    });
    Ok((axum::response::AppendHeaders(keep), response).into_response())
}

/// A name that a stranger's DNS could point here is not ours.
pub fn is_ours(host: &Authority, is_lan: bool) -> bool {
    let name = host.host().to_ascii_lowercase();
    let is_fit = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || (is_lan && !engine::is_public(address)),
        Err(_) => name == "localhost" || (is_lan && name.ends_with(".local")),
    };
    // It is printed in lines for a shell.
    is_fit && host.as_str().bytes().all(|c| c.is_ascii_alphanumeric() || b".-:[]".contains(&c))
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines =
        headers.get_all(header::COOKIE).into_iter().filter_map(|line| std::str::from_utf8(line.as_bytes()).ok());
    lines.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}
