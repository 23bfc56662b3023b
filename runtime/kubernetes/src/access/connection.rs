//! The options with which a task chooses another cluster or another identity.

use std::sync::{Arc, LazyLock};

use http::header::USER_AGENT;
use parking_lot::Mutex;
use rolecall_engine::{ArgSpec, Args, Context, Param, ParamType};
use rolecall_template::{Map, Value};
use tokio::runtime::{Builder, Runtime};

use crate::client::config::{self, Config, Environment, KubeconfigText, Material, ProxyServer, User};
use crate::object;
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
/// The connections that options have asked for, the latest last.
static CLUSTERS: Mutex<Vec<Cluster>> = Mutex::new(Vec::new());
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
    let config = task_config(&options, context, session.and_then(|own| own.cluster().config()))?;
    if let Some(cluster) = CLUSTERS.lock().iter().find(|known| known.config() == Some(&config)) {
        // kubernetes.core runs the plugin for each task, and it may answer for another identity by now.
        if route == Route::Elsewhere {
            cluster.drop_undated_credentials();
        }
        return Ok((bound(cluster), route));
    }
    let runtime = match session.map(Session::cluster) {
        Some(own) => own.runtime().clone(),
        None => RUNTIME.as_ref().map_err(unusable)?.handle().clone(),
    };
    let cluster = runtime.block_on(async { Cluster::from_config(config) })?;
    let mut clusters = CLUSTERS.lock();
    if clusters.len() == MOST_CLUSTERS {
        clusters.remove(0);
    }
    clusters.push(cluster.clone());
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
    if has_variables && !given.contains("proxy_headers") {
        let header = |name: &str| Some((name.to_lowercase(), variable(&format!("K8S_AUTH_PROXY_HEADERS_{name}"))?));
        for (name, value) in ["PROXY_BASIC_AUTH", "BASIC_AUTH", "USER_AGENT"].into_iter().filter_map(header) {
            given.child_mut("proxy_headers").insert(name, value);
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
        let text = context.read_text(&file).map_err(unusable)?;
        Ok(KubeconfigText::of_file(file, text))
    };
    match options.get("kubeconfig") {
        None => Ok(Vec::new()),
        Some(inline @ Value::Map(_)) => {
            note_credentials(inline, context);
            let text = serde_json::to_string(inline).map_err(unusable)?;
            Ok(vec![KubeconfigText { text, file: None, folder: context.base_dir().into() }])
        }
        Some(Value::Text(text))
            if text.contains(['\n', '{']) || (text.len() > LONGEST_NAME && !text.starts_with(['/', '.', '~'])) =>
        {
            Err(unusable("kubeconfig must be a path or a mapping; the text of one needs `from_yaml`"))
        }
        Some(Value::Text(paths)) => {
            let paths: Vec<_> = paths.split(':').filter(|path| !path.is_empty()).collect();
            // As for kubectl, a list may name files that do not exist, as long as one does.
            let found: Vec<_> = paths.iter().copied().filter(|path| context.find_file("files", path).is_ok()).collect();
            if found.is_empty() { paths } else { found }.into_iter().map(read).collect()
        }
        Some(other) => Err(unusable(format!("kubeconfig must be a path or a mapping, not {}", other.type_name()))),
    }
}

/// Has the credentials of an inline kubeconfig masked in what comes back from outside, such as a server's refusal.
pub(crate) fn note_credentials(kubeconfig: &Value, context: &Context<'_>) {
    for user in object::items(kubeconfig, &["users"]).iter().filter_map(|entry| entry.get("user")) {
        CREDENTIALS.iter().filter_map(|path| user.at(path)?.as_text()).for_each(|text| context.secrets().add(text));
    }
}

/// The configuration with the contents of the task's files, so that equal ones can share a connection. As in the Python
/// client, the proxy variables play no part in it.
fn task_config(options: &Args, context: &Context<'_>, own: Option<&Config>) -> Result<Config> {
    let kubeconfigs = kubeconfig_texts(options, context)?;
    let (mut config, is_own) = match (options.str("context"), options.str("host"), own) {
        (name, ..) if !kubeconfigs.is_empty() => (config::from_kubeconfigs(&kubeconfigs, name)?, false),
        // The operator's own credentials never go to a host that a task names.
        (None, Some(_), _) => (Config::default(), false),
        (None, None, Some(own)) => (own.clone(), true),
        (name, ..) => (Environment::read().for_task(name)?, false),
    };
    override_user(&mut config, options, context)?;
    if let Some(host) = options.str("host") {
        config.set_server(host).map_err(|_| unusable("`host` is no http or https URL"))?;
    }
    if let Some(authority) = read_file("ca_cert", options, context)? {
        config.authority = authority;
    }
    if let Some(validate) = options.bool("validate_certs") {
        config.is_insecure = !validate;
    }
    override_proxy(&mut config, options)?;
    // The operator's own files and plugin are renewed as they are for the operator.
    if !is_own {
        config.pin_files()?;
        if let Some(plugin) = &mut config.user.plugin {
            plugin.environment.splice(..0, context.task_environment().iter().cloned());
        }
    }
    Ok(config)
}

fn read_file(name: &str, options: &Args, context: &Context<'_>) -> Result<Option<Material>> {
    let Some(path) = options.path(name).map(|path| context.base_dir().join(path)) else { return Ok(None) };
    let data = context.read_bytes(&path).map_err(|error| unusable(format!("`{name}`: {error}")))?;
    Ok(Some(Material { data: Some(data), file: Some(path) }))
}

fn override_user(config: &mut Config, options: &Args, context: &Context<'_>) -> Result<()> {
    let text = |name| options.str(name).map(str::to_owned);
    if ["api_key", "username", "client_cert"].iter().any(|name| options.get(name).is_some()) {
        config.user = User {
            token: text("api_key").map(Material::of_data).unwrap_or_default(),
            basic: text("username").map(|name| (name, text("password").unwrap_or_default())),
            certificate: read_file("client_cert", options, context)?.unwrap_or_default(),
            ..User::default()
        };
    }
    if let Some(key) = read_file("client_key", options, context)? {
        config.user.key = key;
    }
    if let Some(user) = text("impersonate_user") {
        config.impersonation.user = Some(user);
    }
    if options.get("impersonate_groups").is_some() {
        config.impersonation.groups = options.strings("impersonate_groups").map(str::to_owned).collect();
    }
    Ok(())
}

fn override_proxy(config: &mut Config, options: &Args) -> Result<()> {
    if let Some(address) = options.str("proxy") {
        let mut proxy = ProxyServer::parse("`proxy`", address).map_err(unusable)?;
        let headers = options.nested("proxy_headers").unwrap_or_default();
        if let Some(user) = headers.str("proxy_basic_auth").or(headers.str("basic_auth")) {
            let (name, password) = user.split_once(':').unwrap_or((user, ""));
            proxy.user = Some((name.into(), password.into()));
        }
        if let Some(agent) = headers.str("user_agent") {
            let agent = agent.parse().map_err(|_| unusable("`proxy_headers.user_agent` is not one line"))?;
            proxy.headers.insert(USER_AGENT, agent);
        }
        config.proxy = Some(proxy);
    }
    // To Python, `.example.com` covers that name itself too.
    let mut entries = options.str("no_proxy").into_iter().flat_map(|list| list.split(','));
    if entries.any(|entry| config::is_exempt(&config.server, entry.trim().trim_start_matches('.'))) {
        config.proxy = None;
    }
    Ok(())
}
