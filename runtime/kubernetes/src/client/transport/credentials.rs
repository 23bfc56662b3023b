//! What a configuration's files and its plugin say at one moment.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use jiff::Timestamp;
use rolecall_engine::builtin::{Pem, TlsOptions};
use rustls::ClientConfig;

use crate::client::config::{Config, Material, Plugin};

#[derive(Clone, PartialEq)]
pub(super) struct Credentials {
    pub(super) authorization: Option<HeaderValue>,
    pub(super) certificates: Certificates,
    /// When they end, if a plugin has said so.
    pub(super) expiry: Option<Timestamp>,
}

/// What a connection is made with, in PEM.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Certificates {
    authorities: Option<Vec<u8>>,
    certificate: Option<Vec<u8>>,
    key: Option<Vec<u8>>,
}

impl Config {
    /// The plugin, unless a token or a password makes it needless.
    pub(super) fn plugin(&self) -> Option<&Plugin> {
        self.user.plugin.as_ref().filter(|_| !self.user.token.is_given() && self.user.basic.is_none())
    }

    pub(super) fn has_files(&self) -> bool {
        [&self.authority, &self.user.token, &self.user.certificate, &self.user.key]
            .into_iter()
            .any(Material::may_change)
    }
}

impl Credentials {
    /// Reads the files and runs the plugin, so it blocks. A token that the kubeconfig has stored serves only at first.
    pub(super) fn load(config: &Config, is_first: bool) -> Result<Self, String> {
        let (user, read) = (&config.user, |material: &Material| material.read().map(|pem| pem.map(Cow::into_owned)));
        let mut certificates = Certificates::default();
        if config.is_tls() {
            let authorities = if config.is_insecure { None } else { read(&config.authority)? };
            certificates = Certificates { authorities, certificate: read(&user.certificate)?, key: read(&user.key)? };
        }
        let (mut token, mut expiry) = (read(&user.token)?, None);
        if let Some(plugin) = config.plugin() {
            let issued = plugin.stored().filter(|_| is_first).map_or_else(|| plugin.run(), Ok)?;
            (token, expiry) = (issued.token.map(Vec::from), issued.expiry);
            if let Some((certificate, key)) = issued.identity.filter(|_| !user.certificate.is_given()) {
                (certificates.certificate, certificates.key) = (Some(certificate.into()), Some(key.into()));
            }
        }
        let authorization = match token.as_deref().map(<[u8]>::trim_ascii) {
            Some(token) => Some(bearer(token).ok_or_else(|| {
                let place = user.token.file.as_ref().map(|file| format!(" in {}", file.display())).unwrap_or_default();
                format!("the token{place} is empty, or is not one line of text")
            })?),
            None => user.basic.as_ref().or(config.address_user.as_ref()).and_then(basic),
        };
        Ok(Self { authorization, certificates, expiry })
    }
}

impl Certificates {
    pub(super) fn tls(&self, config: &Config) -> Result<Arc<ClientConfig>, String> {
        let options = TlsOptions {
            // Plain HTTP has no use for the system's authorities, which take a while to read.
            is_insecure: config.is_insecure || !config.is_tls(),
            authorities: self.authorities.as_deref().map(|bytes| Pem { name: "the certificate authority", bytes }),
            certificate: self.certificate.as_deref().map(|bytes| Pem { name: "the client certificate", bytes }),
            key: self.key.as_deref().map(|bytes| Pem { name: "the client key", bytes }),
            ..TlsOptions::default()
        };
        options.build().map_err(|error| error.message().to_owned())
    }
}

fn sensitive(bytes: &[u8]) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(bytes).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn bearer(token: &[u8]) -> Option<HeaderValue> {
    sensitive(&[b"Bearer ", token].concat()).filter(|_| !token.is_empty())
}

/// The header for a name and a password.
pub(super) fn basic((name, password): &(String, String)) -> Option<HeaderValue> {
    sensitive(format!("Basic {}", STANDARD.encode(format!("{name}:{password}"))).as_bytes())
}
