//! Reads kubeconfigs as client-go does. No error quotes one, since it holds credentials.

use std::fmt::Display;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rolecall_template::Value;
use rolecall_template::yaml::{self, Node};
use serde_json::json;

use super::{Config, Impersonation, Material, Plugin, Protocol, ProxyServer, User};
use crate::{Error, Result};

/// The extension of a cluster that is meant for its credential plugin.
const PLUGIN_EXTENSION: &str = "client.authentication.k8s.io/exec";

/// The text of a kubeconfig, with its file unless a task gave it as a mapping.
pub(crate) struct KubeconfigText {
    pub(crate) text: String,
    pub(crate) file: Option<PathBuf>,
    /// Where its relative paths start.
    pub(crate) folder: PathBuf,
}

impl KubeconfigText {
    pub(crate) fn of_file(file: PathBuf, text: String) -> Self {
        let folder = std::path::absolute(&file).ok().and_then(|file| Some(file.parent()?.into())).unwrap_or_default();
        Self { text, file: Some(file), folder }
    }

    fn name(&self) -> String {
        self.file.as_ref().map_or_else(|| "given in the task".into(), |file| file.display().to_string())
    }

    fn parse(&self) -> Result<Vec<Node>> {
        yaml::load_documents(&self.text, &self.folder.as_path().into()).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line);
            self.fault(line, "it is not valid YAML")
        })
    }

    fn fault(&self, line: u32, cause: impl Display) -> Error {
        let place = if self.file.is_some() { format!("line {line}: ") } else { String::new() };
        unusable(self.name(), format!("{place}{cause}"))
    }
}

pub(super) fn unusable(name: impl Display, cause: impl Display) -> Error {
    Error::Configuration(format!("the kubeconfig {name} cannot be used: {cause}"))
}

/// A mapping in a kubeconfig. As in Go, null and empty text count as absent, and unknown keys are passed over.
#[derive(Clone, Copy)]
struct Section<'a> {
    node: &'a Node,
    source: &'a KubeconfigText,
}

impl<'a> Section<'a> {
    fn fault(self, cause: impl Display) -> Error {
        self.source.fault(self.node.location.line, cause)
    }

    fn field<T>(self, key: &str, read: impl FnOnce(&'a Node) -> Option<T>) -> Result<Option<T>> {
        let Some(node) = self.node.get(key).filter(|node| !node.value.is_none()) else { return Ok(None) };
        read(node).map(Some).ok_or_else(|| Self { node, ..self }.fault(format!("`{key}` has the wrong type")))
    }

    fn text(self, key: &str) -> Result<Option<String>> {
        Ok(self.field(key, text)?.filter(|text| !text.is_empty()))
    }

    fn required(self, key: &str, owner: &str) -> Result<String> {
        self.text(key)?.ok_or_else(|| self.fault(format!("its {owner} has no `{key}`")))
    }

    fn texts(self, key: &str) -> Result<Vec<String>> {
        Ok(self.field(key, |node| node.items()?.iter().map(text).collect())?.unwrap_or_default())
    }

    fn flag(self, key: &str) -> Result<bool> {
        Ok(self.field(key, |node| node.value.as_bool())? == Some(true))
    }

    fn at(self, node: &'a Node) -> Option<Self> {
        node.entries().map(|_| Self { node, ..self })
    }

    fn section(self, key: &str) -> Result<Option<Self>> {
        self.field(key, |node| self.at(node))
    }

    fn sections(self, key: &str) -> Result<Vec<Self>> {
        Ok(self.field(key, |node| node.items()?.iter().map(|item| self.at(item)).collect())?.unwrap_or_default())
    }

    /// The entry called `name` in the list under `key`.
    fn named(self, key: &str, name: &str) -> Result<Option<Self>> {
        Ok(self.sections(key)?.into_iter().find(|entry| entry.node.get("name").and_then(text).as_deref() == Some(name)))
    }

    fn path(self, key: &str) -> Result<Option<PathBuf>> {
        Ok(self.text(key)?.map(|path| self.source.folder.join(path)))
    }

    /// The file under `key`, and the base64 under `key-data`, which may be wrapped in lines.
    fn material(self, key: &str) -> Result<Material> {
        let data = self.text(&format!("{key}-data"))?;
        let data = data.map(|data| STANDARD.decode(data.split_whitespace().collect::<String>())).transpose();
        Ok(Material {
            data: data.map_err(|_| self.fault(format!("`{key}-data` is not base64")))?,
            file: self.path(key)?,
        })
    }
}

fn text(node: &Node) -> Option<String> {
    match &node.value {
        Value::List(_) | Value::Map(_) => None,
        Value::None => Some(String::new()),
        Value::Bool(flag) => Some(flag.to_string()),
        scalar => Some(scalar.to_string()),
    }
}

/// What `texts` say together, in `context` or else their current one. The first to define a name has its way.
pub(crate) fn from_kubeconfigs(texts: &[KubeconfigText], context: Option<&str>) -> Result<Config> {
    let roots = texts.iter().map(KubeconfigText::parse).collect::<Result<Vec<_>>>()?;
    let files =
        || roots.iter().zip(texts).flat_map(|(nodes, source)| nodes.iter().map(|node| Section { node, source }));
    if let Some(file) = files().find(|file| file.node.entries().is_none() && !file.node.value.is_none()) {
        return Err(file.fault("it is no mapping"));
    }
    let find = |sort: &str, name: &str| {
        let entry = files().find_map(|file| file.named(&format!("{sort}s"), name).transpose()).transpose()?;
        entry.map_or(Ok(None), |entry| entry.section(sort))
    };
    let names = texts.iter().map(KubeconfigText::name).collect::<Vec<_>>().join(":");
    let need =
        |sort, name: &str| find(sort, name)?.ok_or_else(|| unusable(&names, format!("it has no {sort} {name:?}")));
    let current = files().find_map(|file| file.text("current-context").transpose()).transpose()?;
    let context = context.or(current.as_deref()).ok_or_else(|| unusable(&names, "it has no current-context"))?;
    let context = need("context", context)?;
    let cluster = need("cluster", &context.required("cluster", "context")?)?;
    let proxy = cluster.text("proxy-url")?.map(|address| ProxyServer::parse("`proxy-url`", &address));
    let mut config = Config {
        namespace: context.text("namespace")?,
        authority: cluster.material("certificate-authority")?,
        is_insecure: cluster.flag("insecure-skip-tls-verify")?,
        server_name: cluster.text("tls-server-name")?,
        proxy: proxy.transpose().map_err(|cause| cluster.fault(cause))?,
        kubeconfig: Some(names),
        ..Config::default()
    };
    if let Some(section) = context.text("user")?.map_or(Ok(None), |name| find("user", &name))? {
        (config.user, config.impersonation) = (user(section, cluster)?, impersonation(section)?);
    }
    config.set_server(&cluster.required("server", "cluster")?)?;
    Ok(config)
}

fn user(user: Section<'_>, cluster: Section<'_>) -> Result<User> {
    let mut token = user.text("token")?;
    let mut plugin = user.section("exec")?.map(|exec| plugin(exec, cluster)).transpose()?;
    if let Some(provider) = user.section("auth-provider")?.filter(|_| token.is_none()) {
        let settings = provider.section("config")?.unwrap_or(provider);
        match (settings.text("id-token")?, settings.text("cmd-path")?) {
            (None, Some(command)) => plugin = Some(provider_command(command, settings)?),
            (stored, _) => token = stored.or(settings.text("access-token")?),
        }
        if token.is_none() && plugin.is_none() {
            return Err(provider.fault("its `auth-provider` has no token; use a credential plugin (`exec`)"));
        }
    }
    Ok(User {
        token: Material { data: token.map(Vec::from), file: user.path("tokenFile")? },
        basic: user.text("username")?.zip(Some(user.text("password")?.unwrap_or_default())),
        certificate: user.material("client-certificate")?,
        key: user.material("client-key")?,
        plugin,
    })
}

/// The `cmd-path` of a `gcp` provider, which client-go has dropped and the Python client still runs.
fn provider_command(command: String, settings: Section<'_>) -> Result<Plugin> {
    let expiry = settings.text("expiry")?.map(|text| text.parse()).transpose();
    let expiry = expiry.map_err(|_| settings.fault("`expiry` is no time"))?;
    Ok(Plugin {
        protocol: Protocol::Gcp {
            token_key: settings.text("token-key")?,
            expiry_key: settings.text("expiry-key")?,
            stored: settings.text("access-token")?.map(|token| (token, expiry)),
        },
        command: command.into(),
        arguments: settings.text("cmd-args")?.unwrap_or_default().split_whitespace().map(str::to_owned).collect(),
        environment: Vec::new(),
        folder: None,
        may_prompt: false,
        install_hint: None,
    })
}

fn impersonation(user: Section<'_>) -> Result<Impersonation> {
    let mut extra = Vec::new();
    if let Some(section) = user.section("as-user-extra")? {
        for key in section.node.entries().into_iter().flatten().filter_map(|(key, _)| text(key)) {
            extra.push((key.clone(), section.texts(&key)?));
        }
    }
    Ok(Impersonation { user: user.text("as")?, uid: user.text("as-uid")?, groups: user.texts("as-groups")?, extra })
}

fn plugin(exec: Section<'_>, cluster: Section<'_>) -> Result<Plugin> {
    let (command, folder) = (exec.required("command", "credential plugin")?, &exec.source.folder);
    let variable =
        |entry: Section<'_>| Ok((entry.required("name", "variable")?, entry.text("value")?.unwrap_or_default()));
    Ok(Plugin {
        protocol: Protocol::Exec {
            api_version: exec.required("apiVersion", "credential plugin")?,
            cluster: exec.flag("provideClusterInfo")?.then(|| cluster_info(cluster)).transpose()?,
        },
        command: if command.contains('/') { folder.join(command) } else { command.into() },
        arguments: exec.texts("args")?,
        environment: exec.sections("env")?.into_iter().map(variable).collect::<Result<_>>()?,
        folder: Some(folder.clone()),
        may_prompt: exec.text("interactiveMode")?.as_deref() != Some("Never"),
        install_hint: exec.text("installHint")?,
    })
}

/// The `spec.cluster` of an `ExecCredential`.
fn cluster_info(cluster: Section<'_>) -> Result<serde_json::Value> {
    let mut info = json!({});
    for key in ["server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression"] {
        if let Some(node) = cluster.node.get(key) {
            info[key] = serde_json::to_value(&node.value).map_err(|_| cluster.fault(format!("`{key}` is no JSON")))?;
        }
    }
    if let Some(pem) = cluster.material("certificate-authority")?.read().map_err(|cause| cluster.fault(cause))? {
        info["certificate-authority-data"] = STANDARD.encode(pem).into();
    }
    if let Some(entry) = cluster.named("extensions", PLUGIN_EXTENSION)? {
        let extension = serde_json::to_value(entry.node.value.get("extension"));
        info["config"] = extension.map_err(|_| entry.fault("`extension` is no JSON"))?;
    }
    Ok(info)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_merged_and_each_path_starts_at_the_file_that_names_it() {
        let first =
            "current-context: ''\nusers: [{name: u, user: {token: '', tokenFile: t, client-key-data: \"YW\\nJj\"}}]";
        let second = "{current-context: a, contexts: [{name: a, context: {cluster: c, user: u}}], \
                      users: [{name: u, user: {token: other}}], clusters: [{name: c, cluster: \
                      {server: 'db:1', certificate-authority: ca, certificate-authority-data: '', proxy-url: 'socks5://p'}}]}";
        let texts = [("/one/config", first), ("/two/config", second)];
        let texts = texts.map(|(file, text)| KubeconfigText::of_file(file.into(), text.into()));
        let config = from_kubeconfigs(&texts, None).unwrap();
        assert!(config.user.token == Material::of_file("/one/t") && config.user.key == Material::of_data("abc"));
        assert!(config.authority == Material::of_file("/two/ca"));
        assert_eq!(config.proxy.unwrap().url, "socks5://p:1080/");
    }

    #[test]
    fn the_documents_of_one_file_are_merged_like_files() {
        let text = "current-context: a\n---\ncurrent-context: b\ncontexts: [{name: a, context: {cluster: c}}]\n\
                    clusters: [{name: c, cluster: {server: 'db:1'}}]\n---\n";
        let config = from_kubeconfigs(&[KubeconfigText::of_file("/config".into(), text.into())], None).unwrap();
        assert_eq!(config.server, "https://db:1/");
    }
}
