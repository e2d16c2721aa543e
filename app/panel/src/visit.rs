//! One request as the pages see it.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use axum::response::{Html, IntoResponse, Redirect, Response};
use evidence::{Code, Fault, VideoId};
use http::Uri;
use http::uri::Authority;
use url::form_urlencoded;

use crate::Result;
use crate::listeners::Arrival;
use crate::words::Language;

#[derive(Clone)]
pub struct Visit {
    pub arrival: Arrival,
    pub host: Authority,
    pub origin: String,
    pub path: String,
    pub language: Language,
    /// Its token, if it is good.
    pub session: Option<String>,
    /// From the query, the form and the path.
    pub fields: BTreeMap<String, String>,
    /// By the field that each is shown beside.
    pub problems: HashMap<&'static str, String>,
}

impl Visit {
    pub fn new(arrival: Arrival, host: Authority, origin: String, uri: &Uri) -> Self {
        let fields = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let (language, session, problems) = Default::default();
        Self { arrival, host, origin, path: uri.path().to_owned(), language, session, fields, problems }
    }

    /// Empty if it was not sent.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    pub fn problem(&self, field: &str) -> Option<&String> {
        self.problems.get(field)
    }

    pub fn video(&self) -> VideoId {
        VideoId(self.field("video").to_owned())
    }

    pub fn is_on_the_box(&self) -> bool {
        system::System::here().is_some()
    }

    /// From 1.
    pub fn page_number(&self) -> usize {
        self.field("page").parse().unwrap_or(1).clamp(1, 1_000_000)
    }

    /// Browsers share cookies between ports, so two servers on one machine each need a name.
    pub fn session_cookie(&self) -> String {
        format!("{}session-{}", if self.arrival.is_lan { "__Host-" } else { "" }, self.host.port_u16().unwrap_or(0))
    }

    pub fn csrf(&self) -> String {
        self.session.as_ref().map(|token| front::digest(&format!("csrf {token}"))).unwrap_or_default()
    }

    /// This page in the other language.
    pub fn translation(&self) -> String {
        let kept = ["next", "page", "q", "show", "t"].map(|name| (name, self.field(name)));
        address("", &[&kept[..], &[("lang", self.language.other().tag())]].concat())
    }

    /// The same visit, with a failure to show beside a field.
    pub fn blaming(mut self, field: &'static str, fault: &Fault) -> Self {
        self.problems.insert(field, self.explain(fault));
        self
    }

    pub fn saying(mut self, field: &'static str, english: &'static str, chinese: &'static str) -> Self {
        self.problems.insert(field, self.t(english, chinese).to_owned());
        self
    }
}

/// Fields that are empty are left out.
pub fn address(path: &str, fields: &[(&str, &str)]) -> String {
    let filled = fields.iter().filter(|(_, value)| !value.is_empty());
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish())
}

pub fn show(page: impl Template) -> Result<Response> {
    let failed = |error| Code::InternalError.because(format!("The page could not be made: {error}."));
    page.render().map(|html| Html(html).into_response()).map_err(failed)
}

pub fn go_to(address: &str) -> Result<Response> {
    Ok(Redirect::to(address).into_response())
}
