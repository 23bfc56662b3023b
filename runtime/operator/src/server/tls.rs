//! The certificate of the secure metrics server.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

/// Where controller-runtime looks for `tls.crt` and `tls.key`, below the folder for temporary files.
const CERTIFICATE_FOLDER: &str = "k8s-metrics-server/serving-certs";

pub(crate) enum Tls {
    /// Read for each connection, so that a renewed certificate is served at once.
    Mounted(PathBuf),
    SelfSigned(TlsAcceptor),
}

impl Tls {
    /// The mounted certificate if there is one, or else a new one.
    pub(crate) fn new() -> io::Result<Self> {
        let folder = std::env::temp_dir().join(CERTIFICATE_FOLDER);
        if folder.join("tls.crt").exists() {
            let mounted = Self::Mounted(folder);
            return mounted.acceptor().map(|_| mounted);
        }
        let made =
            rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()]).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        acceptor(vec![made.cert.der().clone()], key.into()).map(Self::SelfSigned)
    }

    pub(crate) fn acceptor(&self) -> io::Result<TlsAcceptor> {
        match self {
            Self::SelfSigned(acceptor) => Ok(acceptor.clone()),
            Self::Mounted(folder) => {
                let unreadable =
                    |name| move |error| io::Error::other(format!("{}: {error}", folder.join(name).display()));
                let chain = CertificateDer::pem_file_iter(folder.join("tls.crt")).and_then(Iterator::collect);
                let key = PrivateKeyDer::from_pem_file(folder.join("tls.key"));
                acceptor(chain.map_err(unreadable("tls.crt"))?, key.map_err(unreadable("tls.key"))?)
            }
        }
    }
}

fn acceptor(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> io::Result<TlsAcceptor> {
    #[expect(deprecated, reason = "ring is the provider that kube is built with, so another would only add weight")]
    let provider = crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(config.map_err(io::Error::other)?).into())
}
