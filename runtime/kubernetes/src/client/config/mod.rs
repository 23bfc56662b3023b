//! All that it takes to connect to one API server. The [`environment`] says where that comes from, which is a
//! [`kubeconfig`] or a pod's service account; [`proxy`] has the rules for proxies.

mod environment;
mod kubeconfig;
mod proxy;

use std::borrow::Cow;
use std::fmt::Display;
use std::path::PathBuf;

use http::Uri;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;

pub(crate) use environment::Environment;
pub(crate) use kubeconfig::{KubeconfigText, from_kubeconfigs};
pub use proxy::proxy_from_environment;
pub(crate) use proxy::{ProxyServer, is_exempt};

use super::{Error, Result};

/// A server, and how to prove oneself to it. It has no `Debug`, as it holds credentials.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Config {
    /// With the path that all requests start with, if there is one.
    pub(crate) server: Uri,
    /// The name and the password that came in the server's address. They serve where `user` has no header to send.
    pub(crate) address_user: Option<(String, String)>,
    pub(crate) namespace: Option<String>,
    /// Without one, the system's authorities are trusted.
    pub(crate) authority: Material,
    pub(crate) is_insecure: bool,
    /// The name that the server's certificate must have, if that is not its host.
    pub(crate) server_name: Option<String>,
    pub(crate) proxy: Option<ProxyServer>,
    pub(crate) user: User,
    pub(crate) impersonation: Impersonation,
    /// The name of the kubeconfig, for errors.
    pub(crate) kubeconfig: Option<String>,
}

/// Credentials. A token goes before a password, and both before a plugin.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct User {
    pub(crate) token: Material,
    /// A name and a password.
    pub(crate) basic: Option<(String, String)>,
    pub(crate) certificate: Material,
    pub(crate) key: Material,
    pub(crate) plugin: Option<Plugin>,
}

/// A program that prints credentials: a kubeconfig's `exec`, or the command of its `auth-provider`.
#[derive(Clone, PartialEq)]
pub(crate) struct Plugin {
    pub(crate) protocol: Protocol,
    pub(crate) command: PathBuf,
    pub(crate) arguments: Vec<String>,
    /// On top of the process's. A later variable beats an earlier one.
    pub(crate) environment: Vec<(String, String)>,
    /// Where it starts, if not in the process's folder.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) may_prompt: bool,
    pub(crate) install_hint: Option<String>,
}

/// What a plugin is told, and what it prints.
#[derive(Clone, PartialEq)]
pub(crate) enum Protocol {
    /// An `ExecCredential` each way.
    Exec {
        api_version: String,
        /// What it is told of the cluster, if it asks for that.
        cluster: Option<serde_json::Value>,
    },
    /// It prints a bare token, or JSON in which the keys are paths such as `{.credential.access_token}`.
    Gcp {
        token_key: Option<String>,
        expiry_key: Option<String>,
        /// The token that an earlier run has left in the kubeconfig, and its end.
        stored: Option<(String, Option<Timestamp>)>,
    },
}

/// Whom requests are made as, in place of the user.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Impersonation {
    pub(crate) user: Option<String>,
    pub(crate) uid: Option<String>,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: Vec<(String, Vec<String>)>,
}

/// A certificate, a key or a token: as it is, or else in a file that may be renewed.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Material {
    pub(crate) data: Option<Vec<u8>>,
    pub(crate) file: Option<PathBuf>,
}

impl Material {
    pub(crate) fn of_data(data: impl Into<Vec<u8>>) -> Self {
        Self { data: Some(data.into()), file: None }
    }

    pub(crate) fn of_file(file: impl Into<PathBuf>) -> Self {
        Self { data: None, file: Some(file.into()) }
    }

    pub(crate) fn is_given(&self) -> bool {
        self.data.is_some() || self.file.is_some()
    }

    pub(crate) fn may_change(&self) -> bool {
        self.data.is_none() && self.file.is_some()
    }

    pub(crate) fn read(&self) -> Result<Option<Cow<'_, [u8]>>, String> {
        match (&self.data, &self.file) {
            (None, Some(file)) => match std::fs::read(file) {
                Ok(bytes) => Ok(Some(bytes.into())),
                Err(error) => Err(format!("cannot read {}: {error}", file.display())),
            },
            (data, _) => Ok(data.as_deref().map(Cow::from)),
        }
    }
}

impl Config {
    /// Has it lead to `address`, which may lack its scheme as for kubectl, and may name a user.
    pub(crate) fn set_server(&mut self, address: &str) -> Result<()> {
        let scheme = if address.contains("://") { "" } else { "https://" };
        let is_usable = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
        };
        let url = format!("{scheme}{}", address.trim()).parse().ok().filter(is_usable).and_then(split_user);
        let (url, user) = url.ok_or_else(|| self.unusable("the server's address is no http or https URL"))?;
        (self.server, self.address_user) = (url, user);
        Ok(())
    }

    /// Holds on to what its files say now. Another run may write another tenant's key to the same path.
    pub(crate) fn pin_files(&mut self) -> Result<()> {
        let (needs_authority, user) = (!self.is_insecure && self.is_tls(), &mut self.user);
        let authority = Some(&mut self.authority).filter(|_| needs_authority);
        let files = [&mut user.token, &mut user.certificate, &mut user.key];
        let pinned: Result<(), String> = files.into_iter().chain(authority).try_for_each(|material| {
            material.data = material.read()?.map(Cow::into_owned);
            Ok(())
        });
        pinned.map_err(|cause| self.unusable(cause))
    }

    /// Whether the server, or the proxy before it, speaks TLS.
    pub(crate) fn is_tls(&self) -> bool {
        let proxy = self.proxy.as_ref().map(|proxy| &proxy.url);
        proxy.into_iter().chain([&self.server]).any(|url| url.scheme_str() == Some("https"))
    }

    pub(crate) fn unusable(&self, cause: impl Display) -> Error {
        match &self.kubeconfig {
            Some(name) => kubeconfig::unusable(name, cause),
            None => Error::Configuration(cause.to_string()),
        }
    }
}

/// `url` without its user, who must not appear in any message, and that user's name and password.
fn split_user(url: Uri) -> Option<(Uri, Option<(String, String)>)> {
    let Some((user, host)) = url.authority()?.as_str().rsplit_once('@') else { return Some((url, None)) };
    let (name, password) = user.split_once(':').unwrap_or((user, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let bare = format!("{}://{host}{}", url.scheme_str()?, url.path()).parse().ok()?;
    Some((bare, Some((decode(name), decode(password)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_servers_address_may_lack_its_scheme_and_name_a_user() {
        let mut config = Config::default();
        config.set_server("me:p%40ss@db.invalid:6443/below").unwrap();
        assert_eq!(config.server, "https://db.invalid:6443/below");
        assert_eq!(config.address_user, Some(("me".into(), "p@ss".into())));
        assert!(config.set_server("/only/a/path").is_err());
    }
}
