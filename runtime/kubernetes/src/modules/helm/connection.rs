//! The parameters that lead helm to a cluster. They reach it through its environment.

use rolecall_engine::{ArgSpec, Args, Context, ModuleError, Param};
use rolecall_template::Value;

use super::binary::Helm;
use super::{Step, failed_to, text};
use crate::Session;

/// Each parameter that helm takes as a variable, with the variable that the parameter falls back on.
const VARIABLES: [(&str, &str, &str); 4] = [
    ("context", "K8S_AUTH_CONTEXT", "HELM_KUBECONTEXT"),
    ("host", "K8S_AUTH_HOST", "HELM_KUBEAPISERVER"),
    ("api_key", "K8S_AUTH_API_KEY", "HELM_KUBETOKEN"),
    ("ca_cert", "K8S_AUTH_SSL_CA_CERT", "HELM_KUBECAFILE"),
];
/// With any of these helm is not the operator in its own cluster.
const ELSEWHERE: [&str; 4] = ["HELM_KUBECONTEXT", "HELM_KUBEAPISERVER", "HELM_KUBETOKEN", "HELM_KUBEASUSER"];
const KUBECONFIG_FALLBACK: &str = "K8S_AUTH_KUBECONFIG";

/// A spec with `own` and the connection's parameters.
pub(super) fn spec(own: impl IntoIterator<Item = Param>) -> ArgSpec {
    let shared = [
        Param::path("binary_path"),
        Param::str("context").aliases(&["kube_context"]),
        Param::raw("kubeconfig").aliases(&["kubeconfig_path"]),
        Param::str("host"),
        Param::path("ca_cert").aliases(&["ssl_ca_cert"]),
        Param::bool("validate_certs").aliases(&["verify_ssl"]),
        Param::str("api_key").no_log(),
    ];
    ArgSpec::new(own.into_iter().chain(shared)).mutually_exclusive(&["context", "ca_cert"]).check_mode()
}

/// The task's helm, and the run's client if helm acts as that does.
pub(super) fn connect<'a>(args: &Args, context: &Context<'a>) -> Step<(Helm<'a>, Option<&'a Session>)> {
    let mut helm = Helm::find(args, context)?;
    if let Some(namespace) = text(args, "release_namespace") {
        helm.set_variable("HELM_NAMESPACE", namespace);
    }
    for (name, fallback, variable) in VARIABLES {
        if let Some(value) = text(args, name).map(str::to_owned).or_else(|| helm.variable(fallback)) {
            helm.set_variable(variable, value);
        }
    }
    let kubeconfig = match args.get("kubeconfig").filter(|given| given.is_truthy()) {
        Some(given) => Some(kubeconfig_files(&helm, given)?),
        None => helm.variable(KUBECONFIG_FALLBACK),
    };
    let of_run = context.options().child_environment.as_ref().map_or(Ok(Vec::new()), |run| run.variables())?;
    let is_own = match of_run.iter().rfind(|(name, _)| name == KUBECONFIG_FALLBACK) {
        Some((_, own)) => {
            kubeconfig.as_ref() == Some(own) && ELSEWHERE.iter().all(|name| helm.variable(name).is_none())
        }
        // A simulation has no proxy, and its author's own variables are no choice of the task.
        None => ["kubeconfig", "context", "host", "api_key"]
            .iter()
            .all(|name| !args.get(name).is_some_and(Value::is_truthy)),
    };
    let is_own = is_own && !context.task_environment().iter().any(leads_elsewhere);
    let session = context.extension::<Session>().filter(|_| is_own);
    if let Some(files) = kubeconfig {
        helm.set_variable("KUBECONFIG", files);
    }
    let fallback = || Value::from(helm.variable("K8S_AUTH_VERIFY_SSL")).as_option_bool();
    // The proxy has no certificate to check.
    if session.is_none() && args.bool("validate_certs").or_else(fallback) == Some(false) {
        helm.lacks("validate_certs", (3, 10)).map_or(Ok(()), |message| Err(ModuleError::new(message)))?;
        helm.set_variable("HELM_KUBEINSECURE_SKIP_TLS_VERIFY", "true");
    }
    if session.is_none() {
        helm.require(args, &[("ca_cert", (3, 5))])?;
    }
    Ok((helm, session))
}

/// Whether this variable of a task gives helm or the Kubernetes modules another cluster or another user.
fn leads_elsewhere((name, value): &(String, String)) -> bool {
    let chooses = name.starts_with("K8S_AUTH_") && !name.contains("SSL");
    !value.is_empty() && (chooses || ELSEWHERE.contains(&name.as_str()))
}

/// The value of `KUBECONFIG` for the parameter `kubeconfig`.
fn kubeconfig_files(helm: &Helm<'_>, given: &Value) -> Step<String> {
    let files = match given {
        Value::Map(_) => {
            let content = serde_json::to_string(given).map_err(failed_to("write the kubeconfig"))?;
            vec![helm.write_private("kubeconfig", &content)?]
        }
        Value::Text(paths) if !paths.contains(['\n', '{']) => {
            let file = |(index, name)| {
                let path = helm.context.find_file("files", name)?;
                let content = helm.context.read_text(&path)?;
                let is_vault = std::fs::read(&path).is_ok_and(|stored| stored != content.as_bytes());
                if is_vault { helm.write_private(&format!("kubeconfig-{index}"), &content) } else { Ok(path) }
            };
            paths.split(':').enumerate().map(file).collect::<Step<_>>()?
        }
        _ => return Err(ModuleError::new("kubeconfig must be a path or a mapping; the text of one needs `from_yaml`")),
    };
    Ok(files.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>().join(":"))
}
