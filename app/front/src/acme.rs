//! Gets and renews the public certificate by ACME's TLS-ALPN-01, which needs no port besides the one that serves.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use engine::Secrets;
use evidence::{Code, Fault};
use instant_acme::{
    Account, AccountCredentials, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient,
    Identifier, NewAccount, NewOrder, OrderStatus, RetryPolicy,
};
use parking_lot::Mutex;
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::sign::any_supported_type;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::sign::CertifiedKey;

use crate::Result;
use crate::certificates::{self, Identity, unusable};

pub const CHALLENGE: &[u8] = b"acme-tls/1";
const ACCOUNT: &str = "acme-account";
const CERTIFICATE: &str = "acme-certificate";
const PATIENCE: RetryPolicy = RetryPolicy::new().timeout(Duration::from_secs(120));

pub struct Acme {
    pub directory: String,
    pub domain: String,
    pub email: Option<String>,
    pub secrets: Secrets,
    pub http: reqwest::Client,
    /// What to show the authority, while it is checking.
    pub challenge: Mutex<Option<Arc<ServerConfig>>>,
}

#[derive(Serialize, Deserialize)]
struct StoredAccount {
    directory: String,
    credentials: AccountCredentials,
}

#[derive(Serialize, Deserialize)]
struct StoredCertificate {
    directory: String,
    domain: String,
    chain: String,
    key: String,
}

impl Acme {
    pub fn stored(&self) -> Result<Option<Identity>> {
        let stored = self.secrets.read::<StoredCertificate>(CERTIFICATE)?;
        let stored = stored.filter(|stored| stored.directory == self.directory && stored.domain == self.domain);
        stored.map(|stored| Identity::new(stored.chain.as_bytes(), stored.key.as_bytes())).transpose()
    }

    pub async fn order(&self) -> Result<Identity> {
        let ordered = self.prove_and_fetch(&self.account().await?).await;
        *self.challenge.lock() = None;
        let (chain, key) = ordered?;
        let identity = Identity::new(chain.as_bytes(), key.as_bytes())?;
        let stored = StoredCertificate { directory: self.directory.clone(), domain: self.domain.clone(), chain, key };
        self.secrets.write(CERTIFICATE, &stored).map(|()| identity)
    }

    async fn account(&self) -> Result<Account> {
        let builder = Account::builder_with_http(Box::new(Http(self.http.clone())));
        if let Some(stored) =
            self.secrets.read::<StoredAccount>(ACCOUNT)?.filter(|stored| stored.directory == self.directory)
        {
            return builder.from_credentials(stored.credentials).await.map_err(refused);
        }
        let contact = self.email.as_ref().map(|email| format!("mailto:{}", email.trim()));
        let contact = Vec::from_iter(contact.as_deref());
        let new = NewAccount { contact: &contact, terms_of_service_agreed: true, only_return_existing: false };
        let (account, credentials) = builder.create(&new, self.directory.clone(), None).await.map_err(refused)?;
        self.secrets.write(ACCOUNT, &StoredAccount { directory: self.directory.clone(), credentials }).map(|()| account)
    }

    /// The chain and its key.
    async fn prove_and_fetch(&self, account: &Account) -> Result<(String, String)> {
        let mut order =
            account.new_order(&NewOrder::new(&[Identifier::Dns(self.domain.clone())])).await.map_err(refused)?;
        let mut authorizations = order.authorizations();
        while let Some(mut authorization) = authorizations.next().await.transpose().map_err(refused)? {
            if authorization.status == AuthorizationStatus::Pending {
                let mut challenge = authorization
                    .challenge(ChallengeType::TlsAlpn01)
                    .ok_or_else(|| refused("it does not offer TLS-ALPN-01"))?;
                *self.challenge.lock() = Some(self.proof(challenge.key_authorization().digest().as_ref())?);
                challenge.set_ready().await.map_err(refused)?;
            }
        }
        let status = order.poll_ready(&PATIENCE).await;
        if !matches!(status, Ok(OrderStatus::Ready)) {
            let why = status.map_or_else(|error| error.to_string(), |status| format!("{status:?}"));
            return Err(refused(format!(
                "it could not reach this machine at {}; check the name, and port 443 on the router ({why})",
                self.domain
            )));
        }
        let key = order.finalize().await.map_err(refused)?;
        Ok((order.poll_certificate(&PATIENCE).await.map_err(refused)?, key))
    }

    fn proof(&self, digest: &[u8]) -> Result<Arc<ServerConfig>> {
        let (key, mut params) =
            (KeyPair::generate().map_err(unusable)?, CertificateParams::new([self.domain.clone()]).map_err(unusable)?);
        params.custom_extensions.push(CustomExtension::new_acme_identifier(digest));
        let certificate = params.self_signed(&key).map_err(unusable)?.der().clone();
        let signer = any_supported_type(&PrivateKeyDer::Pkcs8(key.serialize_der().into())).map_err(unusable)?;
        // Put together unchecked, since rustls would refuse the critical extension that is its whole point.
        Ok(certificates::config(CertifiedKey::new(vec![certificate], signer), CHALLENGE))
    }
}

/// So that ACME trusts the same roots as the rest.
struct Http(reqwest::Client);

impl HttpClient for Http {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = std::result::Result<BytesResponse, Error>> + Send>> {
        let client = self.0.clone();
        Box::pin(async move {
            let other = |error: reqwest::Error| Error::Other(error.into());
            let response =
                client.execute(request.map(reqwest::Body::wrap).try_into().map_err(other)?).await.map_err(other)?;
            Ok(http::Response::from(response).into())
        })
    }
}

fn refused(why: impl ToString) -> Fault {
    Code::Network.because(format!("The certificate authority gave no certificate: {}.", why.to_string()))
}
