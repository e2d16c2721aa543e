//! Checks access tokens. Logging in, consent and registration are the outside provider's job.

use std::time::{Duration, Instant};

use engine::{SafeUrl, Ways};
use evidence::{Code, Fault};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Result;

/// Never `none`, and never one with a shared secret.
const ALGORITHMS: [Algorithm; 9] = {
    use Algorithm::*;
    [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA]
};
const LEEWAY: u64 = 60;
const KEYS_FRESH: Duration = Duration::from_secs(300);
/// While the provider is down.
const KEYS_USABLE: Duration = Duration::from_secs(24 * 3600);
/// So that made-up key ids cannot have us flood the provider.
const BETWEEN_FETCHES_FOR_NEW_KEYS: Duration = Duration::from_secs(60);
const AFTER_A_FAILED_FETCH: Duration = Duration::from_secs(5);
const MOST_BYTES: usize = 1 << 20;

pub struct Verifier {
    pub issuer: String,
    pub scopes: Vec<String>,
    audience: String,
    subjects: Vec<String>,
    http: reqwest::Client,
    keys: Mutex<Keys>,
}

/// Each says why, for the owner.
pub enum Refusal {
    Token(String),
    Scope(String),
    Subject(String),
    NoKeys,
}

#[derive(Default)]
struct Keys {
    fetched: Option<(Instant, Vec<Jwk>)>,
    failure: Option<(Instant, Fault)>,
    sought_new: Option<Instant>,
}

impl Verifier {
    /// `resource` is our own address.
    pub fn new(ways: &Ways, resource: &str, http: reqwest::Client) -> Result<Self> {
        let lacking =
            |what: &str| Code::InvalidSetting.because(format!("The public listener does not start without {what}."));
        let issuer =
            ways.oidc_issuer.clone().ok_or_else(|| lacking("oidc_issuer, since nothing would check its callers"))?.0;
        if ways.oidc_subjects.is_empty() {
            return Err(lacking("oidc_subjects, since anyone who can sign up with the provider would get in"));
        }
        let scopes = ways.oidc_required_scopes.clone().unwrap_or_else(|| vec!["video:read".to_owned()]);
        let scopes = scopes.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned).collect();
        let audience = ways.oidc_audience.clone().unwrap_or_else(|| resource.to_owned());
        Ok(Self { issuer, scopes, audience, subjects: ways.oidc_subjects.clone(), http, keys: Mutex::default() })
    }

    /// The token's subject.
    pub async fn verify(&self, token: &str) -> std::result::Result<String, Refusal> {
        let bad = |why: &str| Refusal::Token(why.to_owned());
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| bad("it is not a signed JWT; opaque tokens are not supported"))?;
        if !ALGORITHMS.contains(&header.alg) {
            return Err(bad("it is not signed with a public key"));
        }
        let mut rules = Validation::new(header.alg);
        rules.set_issuer(&[&self.issuer]);
        rules.set_audience(&[&self.audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (rules.leeway, rules.validate_nbf) = (LEEWAY, true);
        let keys = self.keys(header.kid.as_deref()).await.map_err(|_| Refusal::NoKeys)?;
        let attempts = keys
            .iter()
            .filter_map(|key| DecodingKey::from_jwk(key).ok())
            .map(|key| jsonwebtoken::decode::<Value>(token, &key, &rules));
        let claims =
            match attempts.reduce(std::result::Result::or).ok_or_else(|| bad("its key is not among the provider's"))? {
                Ok(token) => token.claims,
                Err(error) => return Err(Refusal::Token(self.explain(error.kind()))),
            };
        // The library would also take a list that holds it.
        if claims["iss"] != self.issuer {
            return Err(Refusal::Token(self.explain(&ErrorKind::InvalidIssuer)));
        }
        let lists = ["scope", "scp"]
            .map(|name| claims[name].as_array().map_or(std::slice::from_ref(&claims[name]), Vec::as_slice));
        let granted =
            Vec::from_iter(lists.into_iter().flatten().filter_map(Value::as_str).flat_map(|scopes| scopes.split(' ')));
        if let Some(scope) = self.scopes.iter().find(|scope| !granted.contains(&scope.as_str())) {
            return Err(Refusal::Scope(format!("it lacks the scope {scope}")));
        }
        let subject = claims["sub"].as_str().unwrap_or_default();
        match self.subjects.iter().find(|allowed| *allowed == subject && !subject.is_empty()) {
            Some(subject) => Ok(subject.clone()),
            None => {
                Err(Refusal::Subject(format!("its subject, {:?}, is not in oidc_subjects", format!("{subject:.200}"))))
            }
        }
    }

    fn explain(&self, kind: &ErrorKind) -> String {
        match kind {
            ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => {
                "it has expired or is not valid yet; check the clock".into()
            }
            ErrorKind::InvalidAudience => format!("its audience is not {}", self.audience),
            ErrorKind::InvalidIssuer => format!("its issuer is not exactly {}", self.issuer),
            ErrorKind::MissingRequiredClaim(claim) => format!("it has no {claim}"),
            _ => "its signature or its form is wrong".into(),
        }
    }

    /// The provider's signing keys that have this id, or all of them.
    pub async fn keys(&self, id: Option<&str>) -> Result<Vec<Jwk>> {
        let matching = |keys: &Keys, age: Duration| {
            let (_, all) = keys.fetched.as_ref().filter(|(at, _)| at.elapsed() < age)?;
            Some(Vec::from_iter(all.iter().filter(|key| id.is_none() || key.common.key_id.as_deref() == id).cloned()))
        };
        let mut keys = self.keys.lock().await;
        let is_wanted = match matching(&keys, KEYS_FRESH) {
            Some(found)
                if !found.is_empty()
                    || keys.sought_new.is_some_and(|at| at.elapsed() < BETWEEN_FETCHES_FOR_NEW_KEYS) =>
            {
                false
            }
            Some(_) => {
                keys.sought_new = Some(Instant::now());
                true
            }
            None => {
                let pause = if matching(&keys, KEYS_USABLE).is_some() {
                    BETWEEN_FETCHES_FOR_NEW_KEYS
                } else {
                    AFTER_A_FAILED_FETCH
                };
                keys.failure.as_ref().is_none_or(|(at, _)| at.elapsed() > pause)
            }
        };
        if is_wanted {
            match self.fetch_keys().await {
                Ok(fetched) => (keys.fetched, keys.failure) = (Some((Instant::now(), fetched)), None),
                Err(fault) => keys.failure = Some((Instant::now(), fault)),
            }
        }
        matching(&keys, KEYS_USABLE)
            .ok_or_else(|| keys.failure.clone().map_or_else(|| unanswered("it has no keys"), |(_, fault)| fault))
    }

    /// Only from the issuer's own discovery document, and never from an address in a token.
    async fn fetch_keys(&self) -> Result<Vec<Jwk>> {
        let issuer = url::Url::parse(&self.issuer).map_err(unanswered)?;
        let (origin, path) = (issuer.origin().ascii_serialization(), issuer.path().trim_end_matches('/'));
        let discovery = match self.get(&format!("{origin}{path}/.well-known/openid-configuration")).await {
            Ok(discovery) => discovery,
            Err(fault) => {
                self.get(&format!("{origin}/.well-known/oauth-authorization-server{path}")).await.map_err(|_| fault)?
            }
        };
        if discovery["issuer"] != self.issuer {
            return Err(unanswered(format!(
                "it calls itself {:.200}, and oidc_issuer must be exactly that",
                discovery["issuer"].to_string()
            )));
        }
        let address = SafeUrl::deserialize(&discovery["jwks_uri"])
            .map_err(|_| unanswered("it names no https address for its keys"))?;
        let set = self.get(&address.0).await?;
        let keys = set["keys"].as_array().into_iter().flatten().filter_map(|key| Jwk::deserialize(key).ok());
        let keys = Vec::from_iter(keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption)));
        Some(keys).filter(|keys| !keys.is_empty()).ok_or_else(|| unanswered("it has no keys"))
    }

    async fn get(&self, address: &str) -> Result<Value> {
        let response = self.http.get(address).timeout(Duration::from_secs(5)).send().await;
        let body = reqwest::Body::from(response.and_then(reqwest::Response::error_for_status).map_err(unanswered)?);
        let body = http_body_util::BodyExt::collect(http_body_util::Limited::new(body, MOST_BYTES))
            .await
            .map_err(unanswered)?;
        serde_json::from_slice(&body.to_bytes()).map_err(unanswered)
    }
}

fn unanswered(why: impl ToString) -> Fault {
    Code::Network.because(format!("The provider's keys cannot be had: {}.", why.to_string()))
}
