//! The options with which a task chooses another cluster or another identity.

use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rolecall_engine::{ArgSpec, Args, Context, Param, ParamType};
use rolecall_template::{Map, Value};
use tokio::runtime::{Builder, Runtime};

use crate::client::config::{self, Environment, KubeconfigText, Loaded};
use crate::object;
use crate::object::digest::{self, Exact};
use crate::{Cluster, Error, Result, Session};

/// Options that lead away from the operator's own connection.
const ELSEWHERE: [&str; 6] = ["kubeconfig", "context", "host", "api_key", "username", "client_cert"];
const IMPERSONATION: [&str; 2] = ["impersonate_user", "impersonate_groups"];
/// Where a kubeconfig's user has them.
const CREDENTIALS: [&[&str]; 7] = [
    &["token"],
    &["password"],
    &["client-key-data"],
    &["auth-provider", "config", "access-token"],
    &["auth-provider", "config", "id-token"],
    &["auth-provider", "config", "refresh-token"],
    &["auth-provider", "config", "client-secret"],
];
/// A longer `kubeconfig` that does not start like a path is most likely one that is still in base64.
const LONGEST_NAME: usize = 255;
/// Roles that make up credentials on each run must not pile up connections.
const MOST_CLUSTERS: usize = 32;

static SPEC: LazyLock<ArgSpec> = LazyLock::new(|| ArgSpec::new(connection_params()));
/// The connections that options have asked for, by a digest of those options, the latest last.
static CLUSTERS: Mutex<Vec<(u64, Cluster)>> = Mutex::new(Vec::new());
/// Drives the connections of a plain playbook, which has no runtime of its own.
static RUNTIME: LazyLock<std::io::Result<Arc<Runtime>>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().map(Arc::new));

/// The parameters that every Kubernetes module has, and [`crate::Access::new`] reads.
pub fn connection_params() -> Vec<Param> {
    let proxy_headers =
        [Param::str("proxy_basic_auth").no_log(), Param::str("basic_auth").no_log(), Param::str("user_agent")];
    vec![
        Param::raw("kubeconfig"),
        Param::str("context"),
        Param::str("host"),
        Param::str("api_key").no_log(),
        Param::str("username"),
        Param::str("password").no_log(),
        Param::bool("validate_certs").aliases(&["verify_ssl"]),
        Param::path("ca_cert").aliases(&["ssl_ca_cert"]),
        Param::path("client_cert").aliases(&["cert_file"]),
        Param::path("client_key").aliases(&["key_file"]),
        Param::str("proxy"),
        Param::str("no_proxy"),
        Param::dict("proxy_headers").options(ArgSpec::new(proxy_headers)),
        Param::bool("persist_config"),
        Param::str("impersonate_user"),
        Param::list("impersonate_groups").elements(ParamType::Str),
    ]
}

/// How a task's connection relates to the operator's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    /// It is the operator's.
    Own,
    /// It leads to the same cluster as another user, who must not be answered from the operator's cache.
    Impersonated,
    /// It has nothing to do with the operator.
    Elsewhere,
}

fn unusable(cause: impl ToString) -> Error {
    Error::Configuration(cause.to_string())
}

pub(super) fn connect(args: &Args, context: &Context<'_>, session: Option<&Session>) -> Result<(Cluster, Route)> {
    let options = options(args, context, session.is_none())?;
    let has_any = |names: &[&str]| names.iter().any(|name| options.get(name).is_some());
    let bound = |cluster: &Cluster| {
        cluster.bound_like(session.map_or(cluster, Session::cluster)).scoped(context.control().clone())
    };
    let route = match session {
        Some(_) if has_any(&ELSEWHERE) => Route::Elsewhere,
        Some(_) if has_any(&IMPERSONATION) => Route::Impersonated,
        Some(session) => return Ok((bound(session.cluster()), Route::Own)),
        None => Route::Elsewhere,
    };
    // A fake cluster has no configuration, and must not find its way to a real cluster.
    if session.is_some_and(|session| session.cluster().config().is_none()) {
        return Err(unusable("a task with its own connection options cannot be simulated; supply an answer for it"));
    }
    let kubeconfig = kubeconfig_texts(&options, context)?;
    let key = digest::of((Exact(&options.all().clone().into()), &kubeconfig));
    if let Some((_, cluster)) = CLUSTERS.lock().iter().find(|(known, _)| *known == key) {
        return Ok((bound(cluster), route));
    }
    let runtime = match session.map(Session::cluster) {
        Some(own) => own.runtime().clone(),
        None => RUNTIME.as_ref().map_err(unusable)?.handle().clone(),
    };
    let cluster = runtime.block_on(async {
        let mut loaded = base_config(&options, &kubeconfig, session.and_then(|own| own.cluster().config())).await?;
        override_config(&mut loaded.config, &options)?;
        loaded.connect()
    })?;
    let mut clusters = CLUSTERS.lock();
    if clusters.len() == MOST_CLUSTERS {
        clusters.remove(0);
    }
    clusters.push((key, cluster.clone()));
    Ok((bound(&cluster), route))
}

/// The options that are given, as arguments or as `K8S_AUTH_*` variables.
fn options(args: &Args, context: &Context<'_>, standalone: bool) -> Result<Args> {
    let variable = |name: &str| {
        let of_task = context.task_environment().iter().find(|(key, _)| key == name).map(|(_, value)| value.clone());
        of_task.or_else(|| std::env::var(name).ok().filter(|_| standalone)).filter(|value| !value.is_empty())
    };
    let has_variables = standalone || !context.task_environment().is_empty();
    let mut given = Map::new();
    for param in &SPEC.params {
        let names = std::iter::once(&param.name).chain(&param.aliases).filter(|_| has_variables);
        let mut variables = names.filter_map(|name| variable(&format!("K8S_AUTH_{}", name.to_uppercase())));
        let value = args.get(&param.name).cloned().or_else(|| variables.next().map(Value::from));
        if let Some(value) = value.filter(|value| value.is_truthy() || value.as_bool().is_some()) {
            given.insert(param.name.clone(), value);
        }
    }
    if standalone && !given.contains("kubeconfig") {
        let of_task = context.task_environment().iter().find(|(key, _)| key == "KUBECONFIG");
        given.edit().extend(of_task.map(|(_, path)| ("kubeconfig".into(), path.as_str().into())));
    }
    if given.is_empty() { Ok(Args::default()) } else { SPEC.check("k8s", &given).map_err(unusable) }
}

/// Each kubeconfig that the options give. Reading them each time notices an edit.
fn kubeconfig_texts(options: &Args, context: &Context<'_>) -> Result<Vec<KubeconfigText>> {
    let read = |path| {
        let file = context.find_file("files", path).map_err(unusable)?;
        Ok(KubeconfigText { text: context.read_text(&file).map_err(unusable)?, file: Some(file) })
    };
    match options.get("kubeconfig") {
        None => Ok(Vec::new()),
        Some(inline @ Value::Map(_)) => {
            note_credentials(inline, context);
            Ok(vec![KubeconfigText { text: serde_json::to_string_pretty(inline).map_err(unusable)?, file: None }])
        }
        Some(Value::Text(text))
            if text.contains(['\n', '{']) || (text.len() > LONGEST_NAME && !text.starts_with(['/', '.', '~'])) =>
        {
            Err(unusable("kubeconfig must be a path or a mapping; the text of one needs `from_yaml`"))
        }
        Some(Value::Text(paths)) => paths.split(':').map(read).collect(),
        Some(other) => Err(unusable(format!("kubeconfig must be a path or a mapping, not {}", other.type_name()))),
    }
}

/// Has the credentials of an inline kubeconfig masked in what comes back from outside, such as a server's refusal.
fn note_credentials(kubeconfig: &Value, context: &Context<'_>) {
    for user in object::items(kubeconfig, &["users"]).iter().filter_map(|entry| entry.get("user")) {
        CREDENTIALS.iter().filter_map(|path| user.at(path)?.as_text()).for_each(|text| context.secrets().add(text));
    }
}

async fn base_config(options: &Args, kubeconfigs: &[KubeconfigText], own: Option<&kube::Config>) -> Result<Loaded> {
    match (options.str("context"), options.str("host"), own) {
        (context, ..) if !kubeconfigs.is_empty() => config::from_kubeconfigs(kubeconfigs, context).await,
        // The operator's own credentials never go to a host that a task names.
        (None, Some(host), _) => Ok(kube::Config::new(host_url(host)?).into()),
        (None, None, Some(own)) => Ok(own.clone().into()),
        (context, ..) => Environment::read().for_task(context).await,
    }
}

fn host_url(host: &str) -> Result<http::Uri> {
    host.trim_end_matches('/').parse().map_err(|error| unusable(format!("`host` is no URL: {error}")))
}

fn override_config(config: &mut kube::Config, options: &Args) -> Result<()> {
    let text = |name| options.str(name).map(str::to_owned);
    if let Some(host) = options.str("host") {
        config.cluster_url = host_url(host)?;
    }
    if ["api_key", "username", "client_cert"].iter().any(|name| options.get(name).is_some()) {
        config.auth_info = kube::config::AuthInfo {
            token: text("api_key").map(Into::into),
            username: text("username"),
            password: text("password").map(Into::into),
            client_certificate: text("client_cert"),
            client_key: text("client_key"),
            ..Default::default()
        };
    }
    if let Some(path) = options.path("ca_cert") {
        let certificates =
            pem::parse_many(std::fs::read(path).map_err(|error| unusable(format!("{}: {error}", path.display())))?);
        config.root_cert = Some(certificates.map_err(unusable)?.into_iter().map(pem::Pem::into_contents).collect());
        config.root_cert_file = None;
    }
    if let Some(validate) = options.bool("validate_certs") {
        config.accept_invalid_certs = !validate;
    }
    if let Some(user) = text("impersonate_user") {
        config.auth_info.impersonate = Some(user);
    }
    if options.get("impersonate_groups").is_some() {
        config.auth_info.impersonate_groups = Some(options.strings("impersonate_groups").map(str::to_owned).collect());
    }
    override_proxy(config, options)
}

fn override_proxy(config: &mut kube::Config, options: &Args) -> Result<()> {
    if let Some(proxy) = options.str("proxy") {
        let headers = options.nested("proxy_headers").unwrap_or_default();
        let address = match (headers.str("proxy_basic_auth").or(headers.str("basic_auth")), proxy.split_once("://")) {
            (Some(user), Some((scheme, rest))) => {
                let user = percent_encoding::utf8_percent_encode(user, percent_encoding::NON_ALPHANUMERIC);
                format!("{scheme}://{user}@{rest}")
            }
            _ => proxy.to_owned(),
        };
        config.proxy_url = Some(address.parse().map_err(|error| unusable(format!("`proxy` is no URL: {error}")))?);
    }
    let host = config.cluster_url.host().unwrap_or_default();
    let mut exempt = options.str("no_proxy").into_iter().flat_map(|list| list.split(','));
    if exempt.any(|entry| {
        let domain = entry.trim().trim_start_matches('.');
        domain == "*" || host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }) {
        config.proxy_url = None;
    }
    Ok(())
}
