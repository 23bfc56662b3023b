//! Which cluster to connect to. A source that is chosen and cannot be used is an error: the next in line could be
//! another cluster.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::kubeconfig::unusable;
use super::proxy::is_loopback;
use super::{Config, KubeconfigText, Material, Plugin, ProxyServer, User, from_kubeconfigs};
use crate::{Error, Result};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The places where a process finds its cluster.
pub(crate) struct Environment {
    /// The paths in `KUBECONFIG`.
    listed: Vec<PathBuf>,
    /// `~/.kube/config`, if it exists.
    home: Option<PathBuf>,
    in_cluster: Result<Config, String>,
}

impl Environment {
    pub(crate) fn read() -> Self {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        Self {
            listed: std::env::split_paths(&listed).filter(|path| path != Path::new("")).collect(),
            home: std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists()),
            in_cluster: in_cluster(),
        }
    }

    /// As controller-runtime chooses: `KUBECONFIG`, the pod's service account, `~/.kube/config`.
    pub(crate) fn for_operator(mut self) -> Result<Config> {
        if self.in_cluster.is_ok() {
            self.home = None;
        }
        let mut config = self.for_task(None)?;
        // The rest is where client-go differs from the Python client.
        if config.proxy.is_none() {
            config.proxy = ProxyServer::from_environment(&config.server)?;
        }
        // client-go sends a user's credentials over TLS only. On loopback they cross no network.
        if config.server.scheme_str() == Some("http") && !is_loopback(&config.server) {
            config.user = User::default();
        }
        let user = &mut config.user;
        if user.token.file.as_deref().is_some_and(Path::exists) {
            user.token.data = None;
        }
        let plugin = user.plugin.take().filter(|_| !user.certificate.is_given());
        user.plugin = plugin.map(|plugin| Plugin { folder: None, ..plugin });
        Ok(config)
    }

    /// As kubectl and kubernetes.core choose: `KUBECONFIG`, `~/.kube/config`, the pod's service account.
    pub(crate) fn for_task(self, context: Option<&str>) -> Result<Config> {
        let files = if self.listed.is_empty() { self.home.as_slice() } else { &self.listed };
        if !files.is_empty() {
            return from_kubeconfigs(&read_files(files)?, context);
        }
        let absent = "KUBECONFIG is not set and there is no ~/.kube/config";
        match (context, self.in_cluster) {
            (Some(context), _) => Err(Error::Configuration(format!("there is no context {context:?}: {absent}"))),
            (None, Ok(config)) => Ok(config),
            (None, Err(error)) => Err(Error::Configuration(format!("{absent}, nor a pod's service account ({error})"))),
        }
    }
}

/// As for client-go, only the token must be there.
fn in_cluster() -> Result<Config, String> {
    let variable = |name| std::env::var(name).ok().filter(|text| !text.is_empty()).ok_or(format!("{name} is not set"));
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{}]", host.trim_matches(['[', ']'])) } else { host };
    let file = |name| Path::new(SERVICE_ACCOUNT).join(name);
    let namespace = std::fs::read_to_string(file("namespace")).map(|text| text.trim().to_owned());
    let mut config = Config { namespace: namespace.ok().filter(|name| !name.is_empty()), ..Config::default() };
    config.set_server(&format!("{host}:{port}")).map_err(|_| format!("{host}:{port} is no address"))?;
    config.authority.file = Some(file("ca.crt")).filter(|file| file.exists());
    config.user.token = Material::of_file(file("token"));
    config.user.token.read()?;
    Ok(config)
}

/// As for kubectl, a list may name files that do not exist, as long as one does.
fn read_files(files: &[PathBuf]) -> Result<Vec<KubeconfigText>> {
    let mut texts = Vec::new();
    for file in files {
        match std::fs::read_to_string(file) {
            Ok(text) => texts.push(KubeconfigText::of_file(file.clone(), text)),
            Err(error) if error.kind() == ErrorKind::NotFound && files.iter().any(|other| other.exists()) => {}
            Err(error) => return Err(unusable(file.display(), error)),
        }
    }
    Ok(texts)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n\
                        clusters: [{name: a, cluster: {server: 'https://file.invalid'}}]\n";

    /// The host that an operator in a pod chooses, or its error. A file without a text does not exist.
    fn choice(listed: &[Option<&str>], home: Option<&str>) -> String {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: String, text: Option<&str>| {
            text.inspect(|text| std::fs::write(folder.path().join(&name), text).unwrap());
            folder.path().join(name)
        };
        let environment = Environment {
            listed: listed.iter().enumerate().map(|(index, text)| file(format!("listed-{index}"), *text)).collect(),
            home: home.map(|text| file("home".into(), Some(text))),
            in_cluster: Ok(Config { server: "http://pod.invalid".parse().unwrap(), ..Config::default() }),
        };
        match environment.for_operator().and_then(crate::Cluster::from_config) {
            Ok(cluster) => cluster.config().unwrap().server.host().unwrap().to_owned(),
            Err(error) => error.to_string(),
        }
    }

    #[tokio::test]
    async fn the_variable_goes_before_the_service_account_and_that_before_the_home_folder() {
        assert_eq!(choice(&[None, Some(GOOD)], None), "file.invalid");
        assert_eq!(choice(&[], Some(GOOD)), "pod.invalid");
    }

    #[test]
    fn the_operators_token_never_crosses_a_network_in_the_clear() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (server, is_sent) in [("https://db.invalid", true), ("http://[::1]:1", true), ("http://db.invalid", false)]
        {
            let text = GOOD.replace("https://file.invalid", server) + "users: [{name: a, user: {token: t}}]";
            std::fs::write(&file, text).unwrap();
            let environment =
                Environment { listed: vec![file.path().into()], home: None, in_cluster: Err("no".into()) };
            assert_eq!(environment.for_operator().unwrap().user.token.is_given(), is_sent, "{server}");
        }
    }

    #[tokio::test]
    async fn a_kubeconfig_that_cannot_be_used_is_named_and_never_quoted_or_passed_over() {
        let user = |fields: &str| format!("{GOOD}users:\n- name: a\n  user:\n    {fields}\n");
        let plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [-c, 'echo sesame; exit";
        for (text, cause) in [
            (None, "No such file"),
            (Some(String::new()), "no current-context"),
            (Some(user("token: 'sesame")), "not valid YAML"),
            (Some(user("token: sesame\n    as-groups: sesame")), "line 8: `as-groups` has the wrong type"),
            (Some(user("tokenFile: /nowhere")), "/nowhere"),
            (Some(user(&format!("{plugin} 0']}}"))), "credential plugin"),
            (Some(user(&format!("{plugin} 3']}}"))), "credential plugin"),
            (Some(GOOD.replace("https://", "ftp://")), "no http or https URL"),
        ] {
            let message = choice(&[text.as_deref()], Some(GOOD));
            assert!(
                message.contains("listed-0") && message.contains(cause) && !message.contains("sesame"),
                "{message}"
            );
        }
    }
}
