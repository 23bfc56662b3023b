//! Whom a connection trusts, and who it says it is. Modules, traces and API clients all take their TLS from here.

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use rolecall_template::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::ring::kx_group;
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme};
use yasna::models::ObjectIdentifier;

use super::authorities;
use crate::{Args, Context};

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

/// It offers X25519 first, as Go's clients do. Each `k8s_exec` needs a new connection, and rustls' own first choice,
/// P-384, costs both ends several times as much.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that kube builds")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
});

/// Certificates or a key, in PEM.
#[derive(Clone, Copy)]
pub struct Pem<'a> {
    /// What errors call it.
    pub name: &'a str,
    /// The text.
    pub bytes: &'a [u8],
}

impl Pem<'_> {
    fn unusable(self, cause: impl Display) -> Error {
        Error::evaluation(format!("cannot use {}: {cause}", self.name))
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>> {
        match CertificateDer::pem_slice_iter(self.bytes).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.unusable("it holds no certificate")),
            other => other.map_err(|_| self.unusable("it is not valid PEM")),
        }
    }

    /// As in Go and OpenSSL, the content says which format a key has, whatever its label.
    fn key(self) -> Result<PrivateKeyDer<'static>> {
        let labelled = PrivateKeyDer::from_pem_slice(self.bytes);
        let key = labelled.ok().and_then(|key| PrivateKeyDer::try_from(key.secret_der().to_vec()).ok());
        key.ok_or_else(|| self.unusable("it holds no private key, or one that is encrypted"))
    }
}

/// What a client's TLS is made from. The default trusts the system's authorities and shows no certificate.
#[derive(Clone, Copy, Default)]
pub struct TlsOptions<'a> {
    /// Whether any server is taken for the right one.
    pub is_insecure: bool,
    /// The authorities to trust in place of the system's.
    pub authorities: Option<Pem<'a>>,
    /// Variables on top of the process's, which may name more authorities of the system.
    pub environment: &'a [(String, String)],
    /// Whether a host may be only the subject's common name. OpenSSL allows that, and Go does not.
    pub takes_common_name: bool,
    /// The client's certificate, with its chain.
    pub certificate: Option<Pem<'a>>,
    /// Its key, unless that is in the same text.
    pub key: Option<Pem<'a>>,
}

impl TlsOptions<'_> {
    /// The configuration for rustls.
    pub fn build(self) -> Result<Arc<ClientConfig>> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|cause| Error::evaluation(format!("cannot use TLS: {cause}")))?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(self.verifier()?));
        Ok(Arc::new(match self.certificate {
            Some(own) => builder.with_client_cert_resolver(Arc::new(identity(own, self.key.unwrap_or(own))?)),
            None => builder.with_no_client_auth(),
        }))
    }

    fn verifier(self) -> Result<Verifier> {
        let roots = match self.authorities {
            _ if self.is_insecure => return Ok(Verifier::Anyone),
            Some(pem) => root_store(pem.certificates()?),
            None => authorities::system(self.environment),
        };
        Ok(Verifier::Signed { roots, takes_common_name: self.takes_common_name })
    }
}

fn root_store(certificates: Vec<CertificateDer<'_>>) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Arc::new(roots)
}

/// rustls' own check that the two belong together refuses X.509 version 1, which is for the server to judge.
fn identity(certificate: Pem<'_>, key: Pem<'_>) -> Result<SingleCertAndKey> {
    let chain = certificate.certificates()?;
    let signer = PROVIDER.key_provider.load_private_key(key.key()?);
    let signer = signer.map_err(|_| key.unusable("a key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"))?;
    if signer.public_key().is_some_and(|public| !chain[0].windows(public.len()).any(|part| part == &*public)) {
        return Err(key.unusable(format!("the key does not belong to {}", certificate.name)));
    }
    Ok(CertifiedKey::new(chain, signer).into())
}

/// The configuration that a task's options ask for.
pub(super) fn of_task(args: &Args, context: &Context<'_>) -> Result<Arc<ClientConfig>> {
    let is_insecure = args.bool("validate_certs") == Some(false);
    let read = |name: &str, is_needed: bool| {
        let path = args.path(name).filter(|_| is_needed);
        path.map(|path| context.read_bytes(&context.base_dir().join(path))).transpose()
    };
    let (authorities, certificate) = (read("ca_path", !is_insecure)?, read("client_cert", true)?);
    let key = read("client_key", certificate.is_some())?;
    let options = TlsOptions {
        is_insecure,
        authorities: authorities.as_deref().map(|bytes| Pem { name: "ca_path", bytes }),
        environment: context.task_environment(),
        takes_common_name: true,
        certificate: certificate.as_deref().map(|bytes| Pem { name: "client_cert", bytes }),
        key: key.as_deref().map(|bytes| Pem { name: "client_key", bytes }),
    };
    options.build()
}

/// rustls' checks of a server. It also takes what OpenSSL takes and the web does not: one of the authorities as the
/// server itself, and a host that is only the subject's common name.
#[derive(Debug)]
enum Verifier {
    Anyone,
    Signed { roots: Arc<RootCertStore>, takes_common_name: bool },
}

fn is_unconstrained(certificate: &CertificateDer<'_>) -> bool {
    webpki::anchor_from_trusted_cert(certificate).is_ok_and(|anchor| anchor.name_constraints.is_none())
}

/// Whether `certificate` lists no DNS name, and its common name covers `host`.
fn has_common_name(certificate: &CertificateDer<'_>, host: &ServerName<'_>) -> bool {
    let (Ok(parsed), ServerName::DnsName(host)) = (webpki::EndEntityCert::try_from(certificate), host) else {
        return false;
    };
    let (host, mut is_covered) = (host.as_ref(), false);
    let covers = |name: &[u8]| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => rest.contains('.') && domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    };
    let subject =
        yasna::construct_der(|writer| writer.write_sequence(|parts| parts.next().write_der(parsed.subject())));
    let read = yasna::parse_der(&subject, |subject| {
        subject.read_sequence_of(|part| {
            part.read_set_of(|attribute| {
                attribute.read_sequence(|fields| {
                    let (kind, text) = (fields.next().read_oid()?, fields.next().read_tagged_der()?);
                    is_covered |= kind == ObjectIdentifier::from_slice(&COMMON_NAME) && covers(text.value());
                    Ok(())
                })
            })
        })
    });
    read.is_ok() && is_covered && parsed.valid_dns_names().next().is_none()
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Self::Signed { roots, takes_common_name } = self else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, algorithms) = (ParsedCertificate::try_from(own)?, PROVIDER.signature_verification_algorithms.all);
        let check_chain = |roots: &RootCertStore| {
            let is_root = || webpki::anchor_from_trusted_cert(own).is_ok_and(|own| roots.roots.contains(&own));
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms) {
                // webpki has checked the dates by the time that it says this.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause))))
                    if cause.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                        && is_unconstrained(own)
                        && is_root() =>
                {
                    Ok(())
                }
                outcome => outcome,
            }
        };
        check_chain(roots)?;
        // webpki holds only subjectAltNames to an authority's name constraints.
        let has_free_chain = || {
            let free = roots.roots.iter().filter(|root| root.name_constraints.is_none()).cloned().collect();
            intermediates.iter().all(is_unconstrained) && check_chain(&free).is_ok()
        };
        match verify_server_name(&parsed, host) {
            Err(_) if *takes_common_name && has_common_name(own, host) && has_free_chain() => {}
            outcome => outcome?,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self {
            Self::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls12_signature(message, own, signature, &PROVIDER.signature_verification_algorithms),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        match self {
            Self::Anyone => Ok(HandshakeSignatureValid::assertion()),
            _ => verify_tls13_signature(message, own, signature, &PROVIDER.signature_verification_algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, DnType, GeneralSubtree, IsCa, Issuer, KeyPair, NameConstraints};

    use super::*;

    fn params(common_name: &str, names: &[&str], is_authority: bool) -> CertificateParams {
        let mut params = CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.is_ca = if is_authority { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
        params
    }

    fn self_signed(params: &CertificateParams) -> CertificateDer<'static> {
        params.self_signed(&KeyPair::generate().unwrap()).unwrap().into()
    }

    fn accepts(trusted: &CertificateDer<'static>, own: &CertificateDer<'_>, host: &str) -> bool {
        let verifier = Verifier::Signed { roots: root_store(vec![trusted.clone()]), takes_common_name: true };
        verifier.verify_server_cert(own, &[], &host.try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn a_client_certificate_may_be_of_version_1_but_needs_its_own_key() {
        let (key, other) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let mut der = params("me", &[], false).self_signed(&key).unwrap().der().to_vec();
        let version = der.windows(5).position(|part| part == [0xa0, 3, 2, 1, 2]).unwrap();
        der[version + 4] = 0;
        let text = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, der);
        let text = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
        let pair = |key: String| {
            let both = key + &text;
            let pem = Pem { name: "it", bytes: both.as_bytes() };
            identity(pem, pem).map(drop).map_err(|error| error.to_string())
        };
        assert_eq!(pair(key.serialize_pem()), Ok(()));
        assert_eq!(pair(key.serialize_pem().replace("PRIVATE KEY", "RSA PRIVATE KEY")), Ok(()));
        assert!(pair(other.serialize_pem()).unwrap_err().contains("does not belong"));
        assert!(pair(String::new()).unwrap_err().contains("no private key"));
    }

    #[test]
    fn a_named_authority_may_be_the_server_while_it_is_valid() {
        let mut params = params("db", &["db.shop"], true);
        let own = self_signed(&params);
        assert!(accepts(&own, &own, "db.shop"));
        assert!(!accepts(&own, &own, "other.shop"));
        assert!(!accepts(&own, &self_signed(&params), "db.shop"));
        params.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let expired = self_signed(&params);
        assert!(!accepts(&expired, &expired, "db.shop"));
    }

    #[test]
    fn a_common_name_does_not_get_past_an_authoritys_name_constraints() {
        let (mut authority, key) = (params("authority", &[], true), KeyPair::generate().unwrap());
        let permitted_subtrees = vec![GeneralSubtree::DnsName("shop".into())];
        authority.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        let (trusted, issuer) = (authority.self_signed(&key).unwrap().into(), Issuer::new(authority, key));
        let signed = |params: CertificateParams| params.signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap();
        assert!(accepts(&trusted, signed(params("db", &["db.shop"], false)).der(), "db.shop"));
        assert!(!accepts(&trusted, signed(params("db.bank", &[], false)).der(), "db.bank"));
    }

    #[test]
    fn the_common_name_counts_only_where_no_dns_name_is_listed() {
        let (authority, key) = (params("authority", &[], true), KeyPair::generate().unwrap());
        let (trusted, issuer) = (authority.self_signed(&key).unwrap().into(), Issuer::new(authority, key));
        let passes = |common_name, names, host| {
            let own = params(common_name, names, false).signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap();
            accepts(&trusted, own.der(), host)
        };
        assert!(passes("DB.shop", &[], "db.shop") && passes("*.shop.svc", &[], "db.shop.svc"));
        assert!(!passes("db.shop", &[], "other.shop") && !passes("*.shop.svc", &[], "a.db.shop.svc"));
        assert!(!passes("db.shop", &["other.shop"], "db.shop") && !passes("127.0.0.1", &[], "127.0.0.1"));
        assert!(!accepts(&trusted, &self_signed(&params("db.shop", &[], false)), "db.shop"));
    }
}
