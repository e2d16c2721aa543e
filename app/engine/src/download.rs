//! A file from an address that the owner typed. It may be on their own network, so the guard for links does not apply.

use std::io::Read;
use std::time::Duration;

use evidence::Code;
use url::Url;

use crate::{Result, Settings};

const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(2 * 3600);

pub fn download(settings: &Settings, address: &str) -> Result<impl Read + use<>> {
    let url = Url::parse(address.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or_else(|| Code::InvalidUrl.because("Give an address that begins with https:// or http://."))?;
    let failed = |error| Code::Network.because(format!("It could not be downloaded: {error}."));
    // Plain HTTP stays on the owner's network, and so never goes to a proxy.
    let proxy = settings.sites.proxy.as_ref().filter(|_| url.scheme() == "https");
    let config = ureq::Agent::config_builder()
        .tls_config(sources::net::trusting(settings.extra_ca.as_deref())?)
        .proxy(proxy.map(|proxy| ureq::Proxy::new(proxy.url().as_str())).transpose().map_err(failed)?)
        .timeout_connect(Some(LONGEST_WAIT))
        .timeout_global(Some(LONGEST_DOWNLOAD));
    let response = ureq::Agent::from(config.build()).get(url.as_str()).call().map_err(failed)?;
    Ok(response.into_body().into_reader())
}
