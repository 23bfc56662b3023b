//! One request and its answer over one connection: TLS, proxies and time limits.

use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use rolecall_template::{Error, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use ureq::config::AutoHeaderValue;
use ureq::http::Uri;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::unversioned::transport::RustlsConnector;
use ureq::{Agent, Proxy};

use super::auth::Credentials;
use super::transport::Route;
use super::{Request, Response, address};
use crate::builtin::support::process::variable;
use crate::{Args, Context};

/// Ansible's `timeout` where a module has no such option.
const DEFAULT_TIMEOUT_SECONDS: f64 = 10.0;
/// A year: as good as none, and far from overflowing a clock.
const LONGEST_TIMEOUT_SECONDS: f64 = 365.0 * 86_400.0;
/// How often a request in flight is checked for the end of its run.
const CANCEL_CHECK: Duration = Duration::from_millis(100);

static SYSTEM_ROOTS: LazyLock<RootCerts> =
    LazyLock::new(|| RootCerts::new_with_certs(&convert(&rustls_native_certs::load_native_certs().certs)));
/// It keeps the TLS configuration of the first request that it serves, so it serves only those without TLS options.
static USUAL_TLS: LazyLock<Arc<RustlsConnector>> = LazyLock::new(Arc::default);

pub(super) fn exchange(request: &Request, args: &Args, context: &Context<'_>) -> Result<Response> {
    context.control().check()?;
    let invalid =
        |cause: &dyn std::fmt::Display| Error::evaluation(format!("cannot request '{}': {cause}", request.url));
    let mut url = match request.url.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => url,
        Ok(_) => return Ok(Response::failed(&request.url, format!("unknown url type: '{}'", request.url), context)),
        Err(cause) => return Ok(Response::failed(&request.url, format!("the URL is not valid: {cause}"), context)),
    };
    let (is_secure, mut request) = (url.scheme_str() == Some("https"), request.clone());
    let mut route =
        Route { socket: args.path("unix_socket").map(|path| context.base_dir().join(path)), ..Route::default() };
    let mut tunnel = None;
    match proxy_for(&url, args, context).filter(|_| route.socket.is_none()) {
        Some(proxy) if is_secure => tunnel = Some(Proxy::new(&proxy).map_err(|cause| invalid(&cause))?),
        // Proxies seldom allow a tunnel to a plain port, so such a request is handed over whole.
        Some(mut proxy) => {
            if let Some((user, password)) = address::take_credentials(&mut proxy) {
                request.set_header("proxy-authorization", &Credentials { user, password }.basic());
            }
            request.suggest_header("host", url.authority().map_or("", |authority| authority.as_str()));
            let origin = address::origin(&request.url);
            route.forward_to = Some(origin.into());
            url = format!("{}{}", address::origin(&proxy), &request.url[origin.len()..])
                .parse()
                .map_err(|cause| invalid(&cause))?;
        }
        None => {}
    }

    let seconds = args.float("timeout").filter(|seconds| *seconds > 0.0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let timeout = Some(Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT_SECONDS)));
    let mut config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .allow_non_standard_methods(true)
        .accept(AutoHeaderValue::None)
        .proxy(tunnel)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout);
    if url.scheme_str() == Some("https") {
        config = config.tls_config(tls(args, context)?);
        if args.bool("validate_certs") != Some(false) && args.get("ca_path").or(args.get("client_cert")).is_none() {
            route.tls = USUAL_TLS.clone();
        }
    }
    let agent = route.into_agent(config.build());
    let watch = close_when_cancelled(agent.clone(), context).map_err(|cause| invalid(&cause))?;

    let mut head = ureq::http::Request::builder().method(request.method.as_str()).uri(url);
    for (name, value) in &request.headers {
        head = head.header(name.to_string(), value.to_string());
    }
    let is_bodiless = request.body.is_none() && !matches!(request.method.as_str(), "POST" | "PUT" | "PATCH");
    let answer = if is_bodiless {
        agent.run(head.body(()).map_err(|cause| invalid(&cause))?)
    } else {
        agent.run(head.body(request.body.as_deref().unwrap_or_default()).map_err(|cause| invalid(&cause))?)
    };
    context.control().check()?;
    let decompress = args.bool("decompress") != Some(false) && request.method != "HEAD";
    Ok(match answer {
        Ok(answer) => Response::received(&request.url, answer, decompress, watch, context),
        Err(cause) => Response::failed(&request.url, describe(&cause), context),
    })
}

/// Watches the run until the result is dropped.
fn close_when_cancelled(agent: Agent, context: &Context<'_>) -> std::io::Result<mpsc::Sender<()>> {
    let (control, (watch, ended)) = (context.control().clone(), mpsc::channel());
    std::thread::Builder::new().name("request".into()).spawn(move || {
        while ended.recv_timeout(CANCEL_CHECK) == Err(mpsc::RecvTimeoutError::Timeout) {
            if control.check().is_err() {
                return agent.shutdown();
            }
        }
    })?;
    Ok(watch)
}

/// Why there was no answer, in the words that roles look for.
pub(super) fn describe(error: &ureq::Error) -> String {
    let cause = match error {
        ureq::Error::Timeout(ureq::Timeout::Connect) => "timed out".into(),
        ureq::Error::Timeout(_) => return "Connection failure: timed out".into(),
        ureq::Error::Io(cause) if let Some(code) = cause.raw_os_error() => {
            format!("[Errno {code}] {}", nix::errno::Errno::from_raw(code).desc())
        }
        ureq::Error::Io(cause) => cause.to_string(),
        other => other.to_string(),
    };
    let tag = if cause.contains("invalid peer certificate") { "[SSL: CERTIFICATE_VERIFY_FAILED] " } else { "" };
    format!("Request failed: <urlopen error {tag}{cause}>")
}

fn proxy_for(url: &Uri, args: &Args, context: &Context<'_>) -> Option<String> {
    let setting = |name: &str| {
        variable(name, context.task_environment())
            .or_else(|| variable(&name.to_uppercase(), context.task_environment()))
    };
    let proxy = setting(&format!("{}_proxy", url.scheme_str()?)).filter(|proxy| !proxy.is_empty())?;
    let (host, authority) = (url.host()?.to_lowercase(), url.authority()?.as_str().to_lowercase());
    let is_exempt = |entry: &str| {
        let name = entry.trim().trim_start_matches('.');
        let is_under = |own: &String| own == name || own.ends_with(&format!(".{name}"));
        name == "*" || (!name.is_empty() && [&host, &authority].into_iter().any(is_under))
    };
    let is_direct = args.bool("use_proxy") == Some(false)
        || setting("no_proxy").unwrap_or_default().to_lowercase().split(',').any(is_exempt);
    (!is_direct).then(|| if proxy.contains("://") { proxy } else { format!("http://{proxy}") })
}

fn convert(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that kube builds")]
fn tls(args: &Args, context: &Context<'_>) -> Result<TlsConfig> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let read = |name: &str| args.path(name).map(|path| context.read_bytes(&context.base_dir().join(path))).transpose();
    let unusable = |name: &str, cause: &dyn std::fmt::Display| Error::evaluation(format!("cannot use {name}: {cause}"));
    let certificates = |name: &str, pem: &[u8]| match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>()
    {
        Ok(found) if found.is_empty() => Err(unusable(name, &"it holds no certificate")),
        other => other.map_err(|cause| unusable(name, &cause)),
    };
    let roots = match read("ca_path")? {
        Some(pem) => RootCerts::new_with_certs(&convert(&certificates("ca_path", &pem)?)),
        None => SYSTEM_ROOTS.clone(),
    };
    let mut identity = None;
    if let Some(pem) = read("client_cert")? {
        let (chain, key_pem) = (certificates("client_cert", &pem)?, read("client_key")?.unwrap_or(pem));
        let key = PrivateKeyDer::from_pem_slice(&key_pem).map_err(|cause| unusable("client_key", &cause))?;
        // ureq panics on a key that does not fit its certificate.
        rustls::sign::CertifiedKey::from_der(chain.clone(), key, &provider)
            .map_err(|cause| unusable("client_key", &cause))?;
        let key = PrivateKey::from_pem(&key_pem).map_err(|cause| unusable("client_key", &cause))?;
        identity = Some(ClientCert::new_with_certs(&convert(&chain), key));
    }
    Ok(TlsConfig::builder()
        .unversioned_rustls_crypto_provider(provider)
        .root_certs(roots)
        .client_cert(identity)
        .disable_verification(args.bool("validate_certs") == Some(false))
        .build())
}

/// TLS for the runtime's own requests, which trusts the certificates in `pem` or else the system's.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but it is the provider that kube builds")]
pub fn trusting(pem: Option<&[u8]>) -> Result<TlsConfig> {
    let given = pem.map(|pem| CertificateDer::pem_slice_iter(pem).flatten().collect::<Vec<_>>());
    let roots = match given {
        Some(found) if found.is_empty() => return Err(Error::evaluation("the file holds no certificate")),
        Some(found) => RootCerts::new_with_certs(&convert(&found)),
        None => SYSTEM_ROOTS.clone(),
    };
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    Ok(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots).build())
}
