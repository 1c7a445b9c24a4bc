//! The one account that the server has with an authority.

use anyhow::{Context, Result};
use instant_acme::{Account, Key, NewAccount};
use rcgen::KeyPair;
use tokio::sync::Mutex;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::store::{StoreFile, StoredAccount};
use super::transport::AcmeTransport;

pub(super) struct Registration {
    pub(super) directory: String,
    pub(super) email: String,
    pub(super) transport: AcmeTransport,
    pub(super) file: StoreFile,
    /// Hosts that start together must not each register an account.
    pub(super) turn: Mutex<()>,
}

impl Registration {
    /// The stored account, or else a new one. It is opened afresh for each order, since the
    /// authority may move its endpoints.
    pub(super) async fn open(&self) -> Result<Account> {
        let _turn = self.turn.lock().await;
        self.open_or_register().await
    }

    /// For an account that the authority has forgotten.
    pub(super) async fn replace(&self, lost: &Account) -> Result<Account> {
        let _turn = self.turn.lock().await;
        let stored = self.open_or_register().await?;
        if stored.key_thumbprint() != lost.key_thumbprint() {
            return Ok(stored);
        }
        let copy = self.file.set_aside().await?;
        tracing::warn!(copy, "The authority no longer knows the stored account");
        self.register().await
    }

    async fn open_or_register(&self) -> Result<Account> {
        let with_key = |stored: StoredAccount| {
            let key = PrivatePkcs8KeyDer::from_pem_slice(stored.key.as_bytes())?;
            Key::from_pkcs8_der(key.clone_key())?;
            Ok((stored, key))
        };
        let Some((mut stored, key)) = self.file.load(with_key).await? else {
            return self.register().await;
        };
        let account = Account::builder_with_http(Box::new(self.transport.clone()))
            .from_parts(stored.url.clone(), key, self.directory.clone())
            .await?;
        if stored.email != self.email {
            stored.email = self.email.clone();
            let update = async {
                account.update_contacts(&[&self.contact()]).await?;
                self.file.save(&stored).await
            };
            // The old address is no reason to let a certificate expire.
            if let Err(error) = update.await {
                tracing::warn!("Cannot give the authority the new ACME_EMAIL: {error:#}");
            }
        }
        Ok(account)
    }

    async fn register(&self) -> Result<Account> {
        let request = NewAccount {
            contact: &[&self.contact()],
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, credentials) = Account::builder_with_http(Box::new(self.transport.clone()))
            .create(&request, self.directory.clone(), None)
            .await
            .context("Cannot register an account")?;
        let stored = StoredAccount {
            url: account.id().into(),
            email: self.email.clone(),
            key: KeyPair::try_from(credentials.private_key())?.serialize_pem(),
        };
        self.file.save(&stored).await?;
        tracing::info!(
            account = stored.url,
            "Registered with the certificate authority"
        );
        Ok(account)
    }

    fn contact(&self) -> String {
        format!("mailto:{}", self.email)
    }
}
