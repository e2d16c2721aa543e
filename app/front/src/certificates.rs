//! A certificate chain with its key, ready to serve.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use evidence::{Code, Fault};
use sha2::{Digest, Sha256};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::Result;

pub const HTTP: &[u8] = b"http/1.1";

#[derive(Clone)]
pub struct Identity {
    pub config: Arc<ServerConfig>,
    /// SHA-256, as browsers show it.
    pub fingerprint: String,
    from: DateTime<Utc>,
    pub until: DateTime<Utc>,
}

impl Identity {
    /// Both are PEM.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Vec<CertificateDer> =
            CertificateDer::pem_slice_iter(chain).collect::<std::result::Result<_, _>>().map_err(unusable)?;
        let leaf = chain.first().ok_or_else(|| unusable("there is none in its file"))?;
        let fingerprint = Vec::from_iter(Sha256::digest(leaf).iter().map(|byte| format!("{byte:02X}"))).join(":");
        let validity = x509_parser::parse_x509_certificate(leaf).map_err(unusable)?.1.validity.clone();
        let [from, until] = [validity.not_before, validity.not_after]
            .map(|at| DateTime::from_timestamp(at.timestamp(), 0).unwrap_or_default());
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable("its key file holds no private key without a password"))?;
        let certified = CertifiedKey::from_der(chain, key, &default_provider()).map_err(unusable)?;
        Ok(Self { config: config(certified, HTTP), fingerprint, from, until })
    }

    /// Two thirds of its life are over, or the clock has been set back since it was made.
    pub fn is_due(&self) -> bool {
        !(self.from - chrono::Duration::hours(1)..self.until - (self.until - self.from) / 3).contains(&Utc::now())
    }
}

pub fn config(certified: CertifiedKey, protocol: &[u8]) -> Arc<ServerConfig> {
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the provider has them")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    config.alpn_protocols = vec![protocol.to_vec()];
    Arc::new(config)
}

pub fn unusable(why: impl ToString) -> Fault {
    Code::InvalidSetting.because(format!("The certificate cannot be used: {}.", why.to_string()))
}
