//! Whom a request trusts, and who it says it is.

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use rolecall_template::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, OtherError, RootCertStore, SignatureScheme};
use yasna::models::ObjectIdentifier;

use crate::{Args, Context};

const COMMON_NAME: [u64; 4] = [2, 5, 4, 3];

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that kube builds")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| rustls::crypto::ring::default_provider().into());
static SYSTEM: LazyLock<Arc<Verifier>> =
    LazyLock::new(|| Verifier::trusting(rustls_native_certs::load_native_certs().certs, false));

fn unusable(name: &str, cause: impl Display) -> Error {
    Error::evaluation(format!("cannot use {name}: {cause}"))
}

fn certificates(name: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(found) if found.is_empty() => Err(unusable(name, "it holds no certificate")),
        other => other.map_err(|cause| unusable(name, cause)),
    }
}

/// The configuration that a task's options ask for.
pub(super) fn of_task(args: &Args, context: &Context<'_>) -> Result<Arc<ClientConfig>> {
    let read = |name: &str| args.path(name).map(|path| context.read_bytes(&context.base_dir().join(path))).transpose();
    let verifier = match args.bool("validate_certs") {
        Some(false) => Arc::new(Verifier::Anyone),
        _ => verifier("ca_path", read("ca_path")?.as_deref())?,
    };
    let Some(pem) = read("client_cert")? else { return configure(verifier, None) };
    let (chain, key) = (certificates("client_cert", &pem)?, read("client_key")?.unwrap_or(pem));
    let key = PrivateKeyDer::from_pem_slice(&key).map_err(|cause| unusable("client_key", cause))?;
    configure(verifier, Some((chain, key)))
}

/// Trusts the certificates in `pem`, which errors call `name`, or else the system's.
pub(super) fn verifier(name: &str, pem: Option<&[u8]>) -> Result<Arc<Verifier>> {
    pem.map_or_else(|| Ok(SYSTEM.clone()), |pem| Ok(Verifier::trusting(certificates(name, pem)?, true)))
}

pub(super) fn configure(
    verifier: Arc<Verifier>,
    identity: Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
) -> Result<Arc<ClientConfig>> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|cause| unusable("TLS", cause))?.dangerous().with_custom_certificate_verifier(verifier);
    Ok(Arc::new(match identity {
        Some((chain, key)) => {
            builder.with_client_auth_cert(chain, key).map_err(|cause| unusable("client_key", cause))?
        }
        None => builder.with_no_client_auth(),
    }))
}

/// rustls' checks of a server. Under authorities that the user named it also takes what OpenSSL takes and the web does
/// not: one of those authorities as the server itself, and a host that is only the subject's common name.
#[derive(Debug)]
pub(super) enum Verifier {
    Anyone,
    Signed { roots: RootCertStore, named: Vec<CertificateDer<'static>> },
}

impl Verifier {
    fn trusting(certificates: Vec<CertificateDer<'static>>, are_named: bool) -> Arc<Self> {
        let (mut roots, named) = (RootCertStore::empty(), if are_named { certificates.clone() } else { Vec::new() });
        roots.add_parsable_certificates(certificates);
        Arc::new(Self::Signed { roots, named })
    }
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
        let Self::Signed { roots, named } = self else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, algorithms) = (ParsedCertificate::try_from(own)?, PROVIDER.signature_verification_algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms) {
            // webpki has checked the dates by the time that it says this.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(cause))))
                if cause.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity) && named.contains(own) => {}
            outcome => outcome?,
        }
        // webpki holds only subjectAltNames to an authority's name constraints.
        let is_free =
            |authority| webpki::anchor_from_trusted_cert(authority).is_ok_and(|it| it.name_constraints.is_none());
        match verify_server_name(&parsed, host) {
            Err(_)
                if !named.is_empty()
                    && named.iter().chain(intermediates).all(is_free)
                    && has_common_name(own, host) => {}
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
        let verifier = Verifier::trusting(vec![trusted.clone()], true);
        verifier.verify_server_cert(own, &[], &host.try_into().unwrap(), &[], UnixTime::now()).is_ok()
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
