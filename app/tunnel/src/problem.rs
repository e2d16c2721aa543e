//! Which step of reaching the service failed, and what the owner can do about it.

use std::error::Error;
use std::time::Duration;

use evidence::{Code, Fault};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Step {
    Dns,
    Proxy,
    Connection,
    Tls,
    /// The service was reached, and said no.
    Service,
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub step: Step,
    pub fault: Fault,
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
    /// None of the request was sent.
    pub is_unsent: bool,
}

impl Problem {
    pub fn of_network(error: &reqwest::Error, has_proxy: bool) -> Self {
        let causes =
            Vec::from_iter(std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string));
        let (says, cause) =
            (|words: &str| causes.iter().any(|cause| cause.contains(words)), causes.last().map_or("", String::as_str));
        let (step, advice) = match error.is_connect() {
            true if says("certificate") => (
                Step::Tls,
                "The service's certificate is not trusted. Check this machine's date; if the network inspects traffic, set tunnel_ca",
            ),
            true if has_proxy => (
                Step::Proxy,
                "The proxy did not connect to the service. Check tunnel_proxy or HTTPS_PROXY, and its password",
            ),
            true if says("dns error") => {
                (Step::Dns, "The service's name cannot be looked up. Check the network cable and the router")
            }
            true => {
                (Step::Connection, "The service cannot be reached. Check that this machine may connect out on port 443")
            }
            false if error.is_timeout() => {
                (Step::Connection, "The service stopped answering; a new connection is being made")
            }
            false => (Step::Connection, "The connection to the service broke; a new one is being made"),
        };
        let fault = Code::Network.because(format!("{advice} ({cause})."));
        Self { step, fault, status: None, retry_after: None, is_unsent: error.is_connect() }
    }

    /// The service's own message is never passed on, since it may quote the key.
    pub fn of_answer(status: u16, headers: &http::HeaderMap, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let code = [&body["error"], &body["detail"], &body]
            .into_iter()
            .find_map(|error| error["code"].as_str())
            .unwrap_or_default();
        let (kind, advice) = match (code, status) {
            ("invalid_tunnel_id_format", _) => {
                (Code::InvalidSetting, "OpenAI does not know the form of the tunnel id. Copy it again")
            }
            ("tunnel_active_organization_required" | "tunnel_active_organization_context_required", _) => (
                Code::InvalidSetting,
                "This tunnel needs the organization id. Enter it with `tunnel setup --organization`",
            ),
            ("tunnel_use_forbidden", _) => (
                Code::PermissionDenied,
                "The key's owner needs Tunnels Read and Use for this tunnel. A new role can take 30 minutes to work",
            ),
            ("tunnel_missing_principals", _) => {
                (Code::PermissionDenied, "Make the key in the organization that owns the tunnel")
            }
            ("tunnel_request_mismatch", _) => {
                (Code::InternalError, "An answer went to another tunnel than its request came from, which is a bug")
            }
            (_, 401 | 403) => (
                Code::PermissionDenied,
                "The key is wrong or revoked. Enter a new one with `tunnel setup`; if it is right, the region or a proxy may be blocked",
            ),
            (_, 404) => (Code::NotFound, "There is no such tunnel. Check its id; a new one takes about 30 s to appear"),
            (_, 429) => (Code::RateLimited, "OpenAI is limiting requests for now. Nothing need be done"),
            (_, 500..) => (Code::Network, "OpenAI's service has a fault for now. Nothing need be done"),
            (_, 200..=399) => (
                Code::Network,
                "Something else than the service answered, such as a sign-in page or a redirect. Check the network",
            ),
            _ => (Code::InternalError, "The service refused the request"),
        };
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let traced = header("x-request-id").map(|id| format!(", request {id:.80}")).unwrap_or_default();
        let fault = kind.because(format!("{advice} (status {status}{traced})."));
        let retry_after = header("retry-after").and_then(crate::backoff::asked);
        Self { step: Step::Service, fault, status: Some(status), retry_after, is_unsent: false }
    }

    /// Trying again soon will not help.
    pub fn needs_the_owner(&self) -> bool {
        matches!(self.status, Some(401 | 403))
    }
}

#[cfg(test)]
mod tests {
    use reqwest::dns::{Name, Resolve, Resolving};

    use super::*;

    struct NoNames;

    impl Resolve for NoNames {
        fn resolve(&self, _: Name) -> Resolving {
            Box::pin(async { Err("no such name".into()) })
        }
    }

    #[tokio::test]
    async fn a_name_that_cannot_be_looked_up_is_told_from_other_failures() {
        let client = reqwest::Client::builder().no_proxy().dns_resolver(NoNames).build().unwrap();
        let problem = Problem::of_network(&client.get("https://service.invalid").send().await.unwrap_err(), false);
        assert_eq!((problem.step, problem.is_unsent), (Step::Dns, true));
    }
}
