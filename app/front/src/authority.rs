//! The box's own certificate authority. A client trusts it once, and it vouches for the box at whatever address it has.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use engine::Secrets;
use evidence::Fault;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, NameConstraints,
};
use serde::{Deserialize, Serialize};
use time::{Duration, OffsetDateTime};
use tokio_rustls::rustls::ServerConfig;

use crate::certificates::{Identity, unusable};
use crate::{Result, digest};

const FILE: &str = "lan-authority";
const ISSUED: &str = "lan-certificates";
const MOST_KEPT: usize = 8;
/// It can vouch for nothing else, so trusting it exposes no site on the internet.
const NAMES: [&str; 2] = ["local", "localhost"];
const RANGES: [&str; 9] = [
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "127.0.0.0/8",
    "fc00::/7",
    "fe80::/10",
    "::1/128",
];

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its certificate, for clients to trust.
    pub file: PathBuf,
    /// The same as PEM.
    pub certificate: String,
}

/// A certificate for each address that has been connected to.
pub struct Identities {
    authority: Authority,
    secrets: Secrets,
    by_address: Mutex<HashMap<IpAddr, Identity>>,
}

impl Identities {
    pub fn open(data: &Path) -> Result<Self> {
        Ok(Self { authority: Authority::open(data)?, secrets: Secrets::of(data), by_address: Mutex::default() })
    }

    pub fn at(&self, local: IpAddr) -> Option<Arc<ServerConfig>> {
        self.identity(local).map(|identity| identity.config)
    }

    pub fn fingerprint(&self, local: IpAddr) -> Option<String> {
        self.identity(local).map(|identity| identity.fingerprint)
    }

    fn identity(&self, local: IpAddr) -> Option<Identity> {
        let mut identities = self.by_address.lock();
        identities.retain(|_, identity| !identity.is_due());
        let identity = identities.remove(&local).or_else(|| self.kept_or_new(local).ok())?;
        Some(identities.entry(local).or_insert(identity).clone())
    }

    /// A browser that was told to accept a certificate asks again whenever it changes, so it outlives a restart.
    fn kept_or_new(&self, address: IpAddr) -> Result<Identity> {
        let (_lock, wanted) = (self.secrets.lock()?, names_for(address));
        let mut kept: Vec<Issued> = self.secrets.read(ISSUED).unwrap_or_default().unwrap_or_default();
        let issuer = digest(&self.authority.certificate);
        let fitting = kept.iter().filter(|issued| issued.names == wanted && issued.issuer == issuer);
        if let Some(identity) = fitting.flat_map(Issued::identity).find(|identity| !identity.is_due()) {
            return Ok(identity);
        }
        let (certificate, key) = self.authority.certify(wanted.clone())?;
        kept.insert(0, Issued { names: wanted, issuer, certificate, key });
        kept.truncate(MOST_KEPT);
        // On a full disk it serves until the next start.
        let _ = self.secrets.write(ISSUED, &kept);
        kept[0].identity()
    }
}

#[derive(Serialize, Deserialize)]
struct Issued {
    names: Vec<String>,
    issuer: String,
    certificate: String,
    key: String,
}

impl Issued {
    fn identity(&self) -> Result<Identity> {
        Identity::new(self.certificate.as_bytes(), self.key.as_bytes())
    }
}

fn names_for(address: IpAddr) -> Vec<String> {
    let mut names = vec![address.to_string(), "localhost".into(), "video-evidence.local".into()];
    names.extend(own_name());
    names.dedup();
    names
}

#[derive(Serialize, Deserialize)]
struct Stored {
    name: String,
    certificate: String,
    key: String,
}

impl Authority {
    /// Makes it the first time.
    pub fn open(data: &Path) -> Result<Self> {
        let secrets = Secrets::of(data);
        let _lock = secrets.lock()?;
        let stored = match secrets.read(FILE)? {
            Some(stored) => stored,
            None => make().map_err(unusable).and_then(|stored| secrets.write(FILE, &stored).map(|()| stored))?,
        };
        let file = data.join("lan-ca.pem");
        if std::fs::read_to_string(&file).ok().as_ref() != Some(&stored.certificate) {
            std::fs::write(&file, &stored.certificate).map_err(Fault::unwritable(&file))?;
        }
        Ok(Self {
            issuer: Issuer::new(description(&stored.name), KeyPair::from_pem(&stored.key).map_err(unusable)?),
            file,
            certificate: stored.certificate,
        })
    }

    /// Returns the certificate and its key, as PEM.
    fn certify(&self, names: Vec<String>) -> Result<(String, String)> {
        let mut params = CertificateParams::new(names).map_err(unusable)?;
        // Some clients hold the common name to the authority's limits too.
        params.distinguished_name.push(DnType::CommonName, "video-evidence.local");
        (params.not_before, params.not_after) =
            (OffsetDateTime::now_utc() - Duration::days(2), OffsetDateTime::now_utc() + Duration::days(360));
        (params.extended_key_usages, params.use_authority_key_identifier_extension) =
            (vec![ExtendedKeyUsagePurpose::ServerAuth], true);
        let key = KeyPair::generate().map_err(unusable)?;
        Ok((params.signed_by(&key, &self.issuer).map_err(unusable)?.pem(), key.serialize_pem()))
    }
}

/// The machine's host name under `.local`.
pub(crate) fn own_name() -> Option<String> {
    let own = rustix::system::uname().nodename().to_string_lossy().split('.').next()?.to_lowercase();
    (!own.is_empty() && own.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')).then(|| own + ".local")
}

fn make() -> std::result::Result<Stored, rcgen::Error> {
    let key = KeyPair::generate()?;
    // A client that trusts two boxes must be able to tell them apart.
    let name = format!("Video Evidence {}", hex::encode(&key.public_key_raw()[1..5]));
    Ok(Stored { certificate: description(&name).self_signed(&key)?.pem(), key: key.serialize_pem(), name })
}

/// It never expires, and does not depend on the clock, which may not have been set yet.
fn description(name: &str) -> CertificateParams {
    let names = NAMES.iter().map(|&name| GeneralSubtree::DnsName(name.to_owned()));
    let ranges = RANGES.iter().filter_map(|range| range.parse().ok()).map(GeneralSubtree::IpAddress);
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.is_ca, params.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    params.name_constraints =
        Some(NameConstraints { permitted_subtrees: names.chain(ranges).collect(), excluded_subtrees: Vec::new() });
    params
}
