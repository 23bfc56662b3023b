//! One request and its answer over one connection: proxies and time limits.

use std::sync::mpsc;
use std::time::Duration;

use rolecall_template::{Error, Result};
use ureq::config::{AutoHeaderValue, Config};
use ureq::http::Uri;
use ureq::{Agent, Proxy, ProxyProtocol};

use super::transport::Route;
use super::{Pem, Request, Response, TlsOptions, tls};
use crate::builtin::support::process::variable;
use crate::{Args, Context};

/// Ansible's `timeout` where a module has no such option.
const DEFAULT_TIMEOUT_SECONDS: f64 = 10.0;
/// A year: as good as none, and far from overflowing a clock.
const LONGEST_TIMEOUT_SECONDS: f64 = 365.0 * 86_400.0;
/// How often a request in flight is checked for the end of its run.
const CANCEL_CHECK: Duration = Duration::from_millis(100);

pub(super) fn exchange(request: &Request, args: &Args, context: &Context<'_>) -> Result<Response> {
    context.control().check()?;
    let invalid =
        |cause: &dyn std::fmt::Display| Error::evaluation(format!("cannot request '{}': {cause}", request.url));
    let url = match request.url.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => url,
        Ok(_) => return Ok(Response::failed(&request.url, format!("unknown url type: '{}'", request.url), context)),
        Err(cause) => return Ok(Response::failed(&request.url, format!("the URL is not valid: {cause}"), context)),
    };
    let socket = args.path("unix_socket").map(|path| context.base_dir().join(path));
    let proxy = proxy_for(&url, args, context).filter(|_| socket.is_none());
    let proxy = proxy.map(|proxy| Proxy::new(&proxy)).transpose().map_err(|cause| invalid(&cause))?;
    let has_tls =
        url.scheme_str() == Some("https") || proxy.as_ref().map(Proxy::protocol) == Some(ProxyProtocol::Https);
    let route = Route { socket, tls: has_tls.then(|| tls::of_task(args, context)).transpose()? };

    let seconds = args.float("timeout").filter(|seconds| *seconds > 0.0).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    let timeout = Some(Duration::from_secs_f64(seconds.min(LONGEST_TIMEOUT_SECONDS)));
    let config = Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .allow_non_standard_methods(true)
        .accept(AutoHeaderValue::None)
        .proxy(proxy)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout);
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

/// A client for the runtime's own requests, which trusts the certificates in `pem` or else the system's.
pub fn http_agent(config: Config, pem: Option<&[u8]>) -> Result<Agent> {
    let authorities = pem.map(|bytes| Pem { name: "the certificate file", bytes });
    let tls = TlsOptions { authorities, takes_common_name: true, ..TlsOptions::default() }.build()?;
    Ok(Route { socket: None, tls: Some(tls) }.into_agent(config))
}
