//! Which cluster to connect to. A source that is chosen and cannot be used is an error: the next in line could be
//! another cluster. No error quotes a kubeconfig, which holds credentials.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use rolecall_template::{Origin, yaml};

use super::{Error, Result};

/// The text of a kubeconfig, with its file unless a task gave it as a mapping.
#[derive(Hash)]
pub(crate) struct KubeconfigText {
    pub(crate) text: String,
    pub(crate) file: Option<PathBuf>,
}

impl KubeconfigText {
    fn name(&self) -> String {
        self.file.as_ref().map_or_else(|| "given in the task".into(), |file| file.display().to_string())
    }

    fn parse(&self) -> Result<Kubeconfig> {
        // Only reading the file resolves the relative paths inside it, but a vault has no readable file.
        if let Some(Ok(kubeconfig)) = self.file.as_ref().map(Kubeconfig::read_from) {
            return Ok(kubeconfig);
        }
        Kubeconfig::from_yaml(&self.text).map_err(|error| match error {
            KubeconfigError::Parse(error) => {
                let line = error.location().and_then(|at| usize::try_from(at.line()).ok());
                unusable(self.name(), self.fault(line.unwrap_or(1)))
            }
            other => unusable(self.name(), other),
        })
    }

    /// The parser's own message shows the text around the fault.
    fn fault(&self, line: usize) -> String {
        let place = if self.file.is_some() { format!("line {line}: ") } else { String::new() };
        if yaml::parse_all(&self.text, Origin::Data).is_err() {
            return format!("{place}it is not valid YAML");
        }
        let key = self.text.lines().nth(line.saturating_sub(1)).and_then(|text| text.split_once(": "));
        let key = key.map(|(key, _)| key.trim_matches([' ', '-', '"']));
        match key.filter(|key| key.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '-')) {
            Some(key) => format!("{place}`{key}` has the wrong type, or a field is missing beside it"),
            None => format!("{place}a field has the wrong type or is missing"),
        }
    }
}

fn unusable(name: impl std::fmt::Display, cause: impl std::fmt::Display) -> Error {
    Error::Configuration(format!("the kubeconfig {name} cannot be used: {cause}"))
}

/// A configuration, and where it is from.
pub(crate) struct Loaded {
    pub(crate) config: Config,
    kubeconfig: Option<String>,
}

impl From<Config> for Loaded {
    fn from(config: Config) -> Self {
        Self { config, kubeconfig: None }
    }
}

impl Loaded {
    /// Connects, which reads the keys and tokens that the configuration names. It makes no request.
    pub(crate) fn connect(self) -> Result<super::Cluster> {
        match (super::Cluster::from_config(self.config), self.kubeconfig) {
            (Err(Error::Configuration(cause)), Some(name)) => Err(unusable(name, cause)),
            (outcome, _) => outcome,
        }
    }
}

/// What `kubeconfigs` say together, in `context` or else their current one.
pub(crate) async fn from_kubeconfigs(kubeconfigs: &[KubeconfigText], context: Option<&str>) -> Result<Loaded> {
    let mut merged = Kubeconfig::default();
    for kubeconfig in kubeconfigs {
        merged = merged.merge(kubeconfig.parse()?).map_err(|error| unusable(kubeconfig.name(), error))?;
    }
    let name = kubeconfigs.iter().map(KubeconfigText::name).collect::<Vec<_>>().join(":");
    let choice = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    match Config::from_custom_kubeconfig(merged, &choice).await {
        Ok(config) => Ok(Loaded { config, kubeconfig: Some(name) }),
        Err(KubeconfigError::LoadContext(context)) => Err(unusable(name, format!("it has no context {context:?}"))),
        Err(KubeconfigError::CurrentContextNotSet) => Err(unusable(name, "it has no current-context")),
        Err(error) => Err(unusable(name, error)),
    }
}

/// The places where a process finds its cluster.
pub(crate) struct Environment {
    /// The paths in `KUBECONFIG`.
    listed: Vec<PathBuf>,
    /// `~/.kube/config`, if it exists.
    home: Option<PathBuf>,
    in_cluster: Result<Config, kube::config::InClusterError>,
}

impl Environment {
    pub(crate) fn read() -> Self {
        let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
        Self {
            listed: std::env::split_paths(&listed).filter(|path| path != Path::new("")).collect(),
            home: std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists()),
            in_cluster: Config::incluster(),
        }
    }

    /// As controller-runtime chooses: `KUBECONFIG`, the pod's service account, `~/.kube/config`.
    pub(super) async fn for_operator(mut self) -> Result<Loaded> {
        if self.in_cluster.is_ok() {
            self.home = None;
        }
        self.for_task(None).await
    }

    /// As kubectl and kubernetes.core choose: `KUBECONFIG`, `~/.kube/config`, the pod's service account.
    pub(crate) async fn for_task(self, context: Option<&str>) -> Result<Loaded> {
        let files = if self.listed.is_empty() { self.home.as_slice() } else { &self.listed };
        if !files.is_empty() {
            return from_kubeconfigs(&read_files(files)?, context).await;
        }
        let absent = "KUBECONFIG is not set and there is no ~/.kube/config";
        match (context, self.in_cluster) {
            (Some(context), _) => Err(Error::Configuration(format!("there is no context {context:?}: {absent}"))),
            (None, Ok(config)) => Ok(config.into()),
            (None, Err(error)) => Err(Error::Configuration(format!("{absent}, nor a pod's service account ({error})"))),
        }
    }
}

/// As for kubectl, a list may name files that do not exist, as long as one does.
fn read_files(files: &[PathBuf]) -> Result<Vec<KubeconfigText>> {
    let mut texts = Vec::new();
    for file in files {
        match std::fs::read_to_string(file) {
            Ok(text) => texts.push(KubeconfigText { text, file: Some(file.clone()) }),
            Err(error) if error.kind() == ErrorKind::NotFound && files.iter().any(|other| other.exists()) => {}
            Err(error) => return Err(unusable(file.display(), error)),
        }
    }
    Ok(texts)
}

/// `address` with the scheme that kubectl lets a server's address go without.
pub(super) fn server_url(address: &http::Uri) -> Result<http::Uri> {
    let url =
        if address.scheme().is_some() { Some(address.clone()) } else { format!("https://{address}").parse().ok() };
    url.filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
    })
    .ok_or_else(|| Error::Configuration("the server's address is no http or https URL".into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "current-context: a\ncontexts: [{name: a, context: {cluster: a, user: a}}]\n\
                        clusters: [{name: a, cluster: {server: 'http://file.invalid'}}]\n";

    /// The host that an operator in a pod chooses, or its error. A file without a text does not exist.
    async fn choice(listed: &[Option<&str>], home: Option<&str>) -> String {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: String, text: Option<&str>| {
            text.inspect(|text| std::fs::write(folder.path().join(&name), text).unwrap());
            folder.path().join(name)
        };
        let environment = Environment {
            listed: listed.iter().enumerate().map(|(index, text)| file(format!("listed-{index}"), *text)).collect(),
            home: home.map(|text| file("home".into(), Some(text))),
            in_cluster: Ok(Config::new("http://pod.invalid".parse().unwrap())),
        };
        match environment.for_operator().await.and_then(Loaded::connect) {
            Ok(cluster) => cluster.config().unwrap().cluster_url.host().unwrap().to_owned(),
            Err(error) => error.to_string(),
        }
    }

    #[tokio::test]
    async fn the_variable_goes_before_the_service_account_and_that_before_the_home_folder() {
        assert_eq!(choice(&[None, Some(GOOD)], None).await, "file.invalid");
        assert_eq!(choice(&[], Some(GOOD)).await, "pod.invalid");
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
            (Some(GOOD.replace("http://", "ftp://")), "no http or https URL"),
        ] {
            let message = choice(&[text.as_deref()], Some(GOOD)).await;
            assert!(
                message.contains("listed-0") && message.contains(cause) && !message.contains("sesame"),
                "{message}"
            );
        }
    }

    #[test]
    fn a_server_without_a_scheme_is_reached_by_https() {
        assert_eq!(server_url(&"db.invalid:6443".parse().unwrap()).unwrap(), "https://db.invalid:6443/");
        assert!(server_url(&"/only/a/path".parse().unwrap()).is_err());
    }
}
