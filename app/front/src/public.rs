//! MCP on the internet, as an OAuth resource server. It serves `/mcp` and its metadata, and nothing else.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use engine::{Check, Secrets, Settings};
use evidence::{Code, Fault};
use http::header::{HOST, WWW_AUTHENTICATE};
use http::{Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::json;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::ClientHello;
use url::Url;

use crate::Result;
use crate::acme::{Acme, CHALLENGE};
use crate::admission::{Admission, answer, bearer, refusal, with_header};
use crate::certificates::{Identity, unusable};
use crate::listener::{self, Routes};
use crate::oauth::{Refusal, Verifier};

const METADATA: &str = "/.well-known/oauth-protected-resource";
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
/// It doubles. Let's Encrypt allows five failures an hour.
const AFTER_A_FAILED_ORDER: (Duration, Duration) = (Duration::from_secs(240), Duration::from_secs(6 * 3600));

pub struct Public {
    pub address: SocketAddr,
    /// Where callers reach MCP. It comes from the settings, and never from a request.
    pub resource: String,
    origin: String,
    host: String,
    admission: Admission,
    verifier: Verifier,
    source: Source,
    identity: Mutex<Option<Identity>>,
    certificate_problem: Mutex<Option<Fault>>,
    last_refusal: Mutex<Option<String>>,
}

enum Source {
    Files { chain: PathBuf, key: PathBuf },
    Acme(Acme),
}

impl Public {
    /// None unless the owner has switched it on. It does not start unless its callers can be checked.
    pub fn start(settings: &Settings, service: mcp::Service) -> Result<Option<Arc<Self>>> {
        let (ways, invalid) = (&settings.ways, |why: &str| Code::InvalidSetting.because(why));
        let Some(url) = &ways.public_url else {
            return ways.public_listen.map_or(Ok(None), |_| {
                Err(invalid("public_listen does not start without public_url and oidc_issuer."))
            });
        };
        let url = Url::parse(&url.0)
            .ok()
            .filter(|url| url.scheme() == "https" && ["", "/mcp"].contains(&url.path().trim_end_matches('/')));
        let url = url.ok_or_else(|| invalid("public_url must be like https://video.example.com, without a path."))?;
        let (origin, host) = (url.origin().ascii_serialization(), url.host_str().unwrap_or_default().to_owned());
        let (resource, http) = (format!("{origin}/mcp"), http_client(settings)?);
        let verifier = Verifier::new(ways, &resource, http.clone())?;
        let source = match (ways.public_certificate.clone(), &ways.acme_directory) {
            (Some(chain), None) => Source::Files { key: ways.public_key.clone().unwrap_or(chain.clone()), chain },
            (None, Some(directory)) => Source::Acme(Acme {
                directory: directory.0.clone(),
                domain: host.clone(),
                email: ways.acme_email.clone(),
                secrets: Secrets::of(&settings.data),
                challenge: Mutex::default(),
                http,
            }),
            _ => return Err(invalid("The public listener needs either public_certificate or acme_directory.")),
        };
        let (identity, address) =
            (source.stored()?, ways.public_listen.unwrap_or((Ipv4Addr::UNSPECIFIED, url.port().unwrap_or(443)).into()));
        let listener = listener::bind(address, "public_listen")?;
        let public = Arc::new(Self {
            address: listener.local_addr().unwrap_or(address),
            admission: Admission::new(service, ways),
            identity: identity.into(),
            certificate_problem: Mutex::default(),
            last_refusal: Mutex::default(),
            resource,
            origin,
            host,
            verifier,
            source,
        });
        tokio::spawn(listener::serve(listener, public.clone()));
        tokio::spawn(public.clone().keep_certificate());
        Ok(Some(public))
    }

    pub async fn checks(&self) -> Vec<Check> {
        let certificate = match (
            self.certificate_problem.lock().clone(),
            self.identity.lock().as_ref().map(|identity| identity.until),
        ) {
            (Some(fault), _) => Err(fault),
            (_, Some(until)) if until < Utc::now() => Err(unusable(format!("it expired on {until}"))),
            (_, Some(until)) => Ok(Some(format!("valid until {until}"))),
            (_, None) => Err(Code::Unavailable.because("It is being ordered; look again in a minute.")),
        };
        let keys = self.verifier.keys(None).await;
        let provider = keys.map(|keys| {
            Some(format!("{} has {} signing keys; its access tokens must be JWTs", self.verifier.issuer, keys.len()))
        });
        let mut checks = vec![
            Check::new("Public listener", Ok(Some(format!("{} on {}", self.resource, self.address)))),
            Check::new("Public certificate", certificate),
            Check::new("Public provider", provider),
        ];
        checks.extend(self.last_refusal.lock().as_ref().map(|why| Check::skipped("Public callers", why)));
        checks
    }

    /// A certificate that cannot be replaced stays in use.
    async fn keep_certificate(self: Arc<Self>) {
        let mut after_failure = AFTER_A_FAILED_ORDER.0;
        loop {
            let is_due = self.identity.lock().as_ref().is_none_or(Identity::is_due);
            let (renewed, mut pause) = match &self.source {
                Source::Files { .. } => (self.source.stored(), BETWEEN_LOOKS * 5),
                Source::Acme(acme) if is_due => (acme.order().await.map(Some), BETWEEN_LOOKS),
                Source::Acme(_) => (Ok(None), BETWEEN_LOOKS),
            };
            if let Ok(Some(identity)) = &renewed {
                *self.identity.lock() = Some(identity.clone());
            }
            // With a wrong clock even a new one looks due, and must not be ordered again at once.
            if matches!(self.source, Source::Acme(_))
                && self.identity.lock().as_ref().is_none_or(Identity::is_due)
                && is_due
            {
                (pause, after_failure) = (after_failure, AFTER_A_FAILED_ORDER.1.min(after_failure * 2));
            } else {
                after_failure = AFTER_A_FAILED_ORDER.0;
            }
            let problem = renewed.err();
            if std::mem::replace(&mut *self.certificate_problem.lock(), problem.clone()) != problem {
                problem.iter().for_each(engine::log::event);
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn challenge(&self, status: StatusCode, error: Option<&str>, why: &str) -> Response<mcp::Body> {
        let error = error.map(|error| format!(", error=\"{error}\"")).unwrap_or_default();
        let value = format!(
            "Bearer resource_metadata=\"{}{METADATA}/mcp\", scope=\"{}\"{error}",
            self.origin,
            self.verifier.scopes.join(" ")
        );
        with_header(refusal(status, why), WWW_AUTHENTICATE, &value)
    }

    /// The caller is told less than the owner is.
    fn refuse(&self, refused: Refusal) -> Response<mcp::Body> {
        let (why, response) = match refused {
            Refusal::Token(why) => {
                (why, self.challenge(StatusCode::UNAUTHORIZED, Some("invalid_token"), "The token is not valid."))
            }
            Refusal::Scope(why) => {
                (why, self.challenge(StatusCode::FORBIDDEN, Some("insufficient_scope"), "The token lacks a scope."))
            }
            Refusal::Subject(why) => (why, refusal(StatusCode::FORBIDDEN, "The owner has not allowed this account.")),
            Refusal::NoKeys => return refusal(StatusCode::SERVICE_UNAVAILABLE, "Tokens cannot be checked for now."),
        };
        *self.last_refusal.lock() = Some(format!("the last token refused, on {}: {why}", Utc::now().trunc_subsecs(0)));
        response
    }
}

impl Routes for Public {
    type Body = mcp::Body;

    fn admits(&self, _: IpAddr) -> bool {
        true
    }

    fn tls(&self, hello: &ClientHello, _: IpAddr) -> Option<Arc<ServerConfig>> {
        match &self.source {
            Source::Acme(acme) if hello.alpn().is_some_and(|mut offered| offered.any(|name| name == CHALLENGE)) => {
                acme.challenge.lock().clone()
            }
            _ => self.identity.lock().as_ref().map(|identity| identity.config.clone()),
        }
    }

    async fn answer(&self, request: Request<Incoming>, peer: IpAddr) -> Response<mcp::Body> {
        if let Some(refused) = self.admission.turn_away(request.headers(), peer) {
            return refused;
        }
        let named = request.headers().get(HOST).and_then(|host| http::uri::Authority::try_from(host.as_bytes()).ok());
        if !named.is_some_and(|named| named.host().eq_ignore_ascii_case(&self.host)) {
            return refusal(StatusCode::MISDIRECTED_REQUEST, "That is not this server's name.");
        }
        let path = request.uri().path().trim_end_matches('/');
        if request.method() == Method::GET
            && path.strip_prefix(METADATA).is_some_and(|rest| ["", "/mcp"].contains(&rest))
        {
            let metadata = json!({
                "resource": self.resource,
                "authorization_servers": [self.verifier.issuer],
                "scopes_supported": self.verifier.scopes,
                "bearer_methods_supported": ["header"],
            });
            return answer(StatusCode::OK, &metadata);
        }
        if path != "/mcp" {
            return refusal(StatusCode::NOT_FOUND, "MCP is at /mcp.");
        }
        let Some(token) = bearer(request.headers()) else {
            return self.challenge(StatusCode::UNAUTHORIZED, None, "Send an access token.");
        };
        match self.verifier.verify(token).await {
            Ok(subject) => self.admission.serve(request, subject).await,
            Err(refused) => self.refuse(refused),
        }
    }
}

impl Source {
    fn stored(&self) -> Result<Option<Identity>> {
        let read = |file: &PathBuf| {
            std::fs::read(file).map_err(|error| unusable(format!("{file:?} cannot be read ({error})")))
        };
        match self {
            Self::Files { chain, key } => Identity::new(&read(chain)?, &read(key)?).map(Some),
            Self::Acme(acme) => acme.stored(),
        }
    }
}

/// For the provider and the certificate authority.
fn http_client(settings: &Settings) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder().user_agent(concat!("video-evidence/", env!("CARGO_PKG_VERSION")));
    let builder = builder.redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(30));
    let roots = reqwest::Certificate::from_pem_bundle(&engine::read_roots([&settings.extra_ca])?);
    roots
        .and_then(|roots| builder.tls_certs_merge(roots).build())
        .map_err(|error| Code::InvalidSetting.because(format!("extra_ca cannot be used: {error}.")))
}
