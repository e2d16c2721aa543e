//! The three requests to the control plane.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use engine::{Key, Secrets, Service, Settings, Upstream};
use evidence::{Code, Fault};
use http::{HeaderMap, HeaderValue};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, Proxy, RequestBuilder, Response};
use tokio::time::Instant;

use crate::command::{self, Command};
use crate::problem::{Problem, Step};

const NAME: &str = "video-evidence";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const SERVER_INFO: &str = r#"{"version":2,"channels":[{"name":"main","stateless":true,"proc_affinity":true}]}"#;
/// What an exchange may take beyond its poll's wait.
const GRACE: Duration = Duration::from_secs(5);
/// A reply of 1 MB takes 8 s on a slow line.
const LONGEST_POST: Duration = Duration::from_secs(35);
const MOST_POLL_BYTES: usize = 32 << 20;
const MOST_OTHER_BYTES: usize = 64 << 10;

static INSTANCE: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().simple().to_string());

#[derive(Clone, PartialEq)]
pub struct Config {
    pub id: String,
    pub base_url: String,
    key: Key,
    organization: Option<String>,
    proxy: Option<Upstream>,
    /// PEM.
    extra_roots: Vec<u8>,
}

pub struct Control {
    pub config: Config,
    client: Mutex<Client>,
}

impl Config {
    /// None until the owner sets the tunnel up.
    pub fn of(settings: &Settings) -> Result<Option<Self>, Fault> {
        let (ways, base_url) = (&settings.ways, settings.ways.tunnel_base_url());
        let Some(id) = &ways.tunnel_id else { return Ok(None) };
        let none = || {
            Code::InvalidSetting
                .because(format!("No key has been entered for {base_url}; run `video-evidence tunnel setup`."))
        };
        Ok(Some(Self {
            id: id.0.clone(),
            base_url: base_url.to_owned(),
            key: Secrets::of(&settings.data).key(Service::Tunnel, base_url)?.ok_or_else(none)?,
            organization: ways.tunnel_organization.clone().map(|id| id.0),
            proxy: ways.tunnel_proxy.clone(),
            extra_roots: engine::read_roots([&settings.extra_ca, &ways.tunnel_ca])?,
        }))
    }

    fn is_plain(&self) -> bool {
        !self.base_url.to_lowercase().starts_with("https")
    }

    pub fn has_proxy(&self) -> bool {
        let uri = self.base_url.parse().ok().filter(|_| !self.is_plain());
        self.proxy.is_some()
            || uri.is_some_and(|uri| hyper_util::client::proxy::matcher::Matcher::from_env().intercept(&uri).is_some())
    }

    fn client(&self) -> Result<Client, Box<dyn std::error::Error>> {
        let mut headers = HeaderMap::new();
        for (name, value) in [
            ("authorization", Some(self.key.bearer().as_str())),
            ("accept", Some("application/json")),
            ("x-tunnel-client-name", Some(NAME)),
            ("x-tunnel-client-version", Some(VERSION)),
            ("x-tunnel-client-instance-id", Some(&INSTANCE)),
            ("x-tunnel-client-wire-protocol-version", Some("2026-08-25")),
            ("x-tunnel-mcp-server-info", Some(SERVER_INFO)),
            ("openai-organization", self.organization.as_deref()),
        ] {
            let Some(mut value) = value.map(HeaderValue::from_str).transpose()? else { continue };
            value.set_sensitive(name == "authorization");
            headers.insert(name, value);
        }
        let builder = Client::builder()
            .default_headers(headers)
            .user_agent(format!("{NAME}/{VERSION}"))
            .tls_certs_merge(Certificate::from_pem_bundle(&self.extra_roots)?)
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(GRACE)
            // These find a dead line within seconds of an address change, and keep a router from forgetting a live one.
            .tcp_keepalive(GRACE * 2)
            .tcp_keepalive_interval(GRACE)
            .tcp_keepalive_retries(2)
            .tcp_user_timeout(GRACE * 4);
        Ok(match &self.proxy {
            Some(proxy) => builder.proxy(Proxy::all(proxy.url().as_str())?),
            // The key would cross to a proxy in the clear.
            None if self.is_plain() => builder.no_proxy(),
            None => builder,
        }
        .build()?)
    }
}

impl Control {
    pub fn new(config: Config) -> Result<Arc<Self>, Fault> {
        let client = config
            .client()
            .map_err(|error| Code::InvalidSetting.because(format!("The tunnel's settings cannot be used: {error}.")))?;
        Ok(Arc::new(Self { config, client: client.into() }))
    }

    /// After one connection has died, those in the pool are likely dead too.
    pub fn drop_connections(&self) {
        if let Ok(client) = self.config.client() {
            *self.client.lock() = client;
        }
    }

    /// The tunnel's name.
    pub async fn metadata(&self) -> Result<String, Problem> {
        let response = self.send(self.request(http::Method::GET, "").timeout(GRACE * 2)).await?;
        let (headers, body) = (response.headers().clone(), self.body(response, MOST_OTHER_BYTES).await?);
        let found: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        found["name"].as_str().map(str::to_owned).ok_or_else(|| Problem::of_answer(200, &headers, &[]))
    }

    pub async fn poll(&self, limit: usize, wait: Duration) -> Result<Vec<Result<Command, String>>, Problem> {
        let path = format!("/poll?limit={limit}&timeout_ms={}", wait.as_millis());
        let response = self.send(self.request(http::Method::GET, &path).timeout(wait + GRACE)).await?;
        let (received, status, headers) = (Instant::now(), response.status().as_u16(), response.headers().clone());
        if status == 204 {
            return Ok(Vec::new());
        }
        command::parse(&self.body(response, MOST_POLL_BYTES).await?, received)
            .ok_or_else(|| Problem::of_answer(status, &headers, &[]))
    }

    pub async fn post(&self, headers: HeaderMap, body: Bytes) -> Result<(), Problem> {
        let request =
            self.request(http::Method::POST, "/response").headers(headers).header("content-type", "application/json");
        let response = self.send(request.body(body).timeout(LONGEST_POST)).await?;
        // It has been taken. Reading the rest only frees the connection.
        let _ = self.body(response, MOST_OTHER_BYTES).await;
        Ok(())
    }

    fn request(&self, method: http::Method, path: &str) -> RequestBuilder {
        self.client.lock().request(method, format!("{}/v1/tunnels/{}{path}", self.config.base_url, self.config.id))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Problem> {
        let response = request.send().await.map_err(|error| self.broken(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Err(Problem::of_answer(status, &headers, &self.body(response, MOST_OTHER_BYTES).await.unwrap_or_default()))
    }

    async fn body(&self, mut response: Response, most: usize) -> Result<Vec<u8>, Problem> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(&error))? {
            body.extend(chunk);
            if body.len() > most {
                return Err(Problem::of_answer(response.status().as_u16(), response.headers(), &[]));
            }
        }
        Ok(body)
    }

    fn broken(&self, error: &reqwest::Error) -> Problem {
        let problem = Problem::of_network(error, self.config.has_proxy());
        if problem.step == Step::Connection && !problem.is_unsent {
            self.drop_connections();
        }
        problem
    }
}
