//! Runs a credential plugin. No error quotes what it prints, which is a credential.

use std::io::{ErrorKind, IsTerminal};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rolecall_template::{Origin, yaml};
use serde::Deserialize;
use serde_json::json;

use crate::client::config::{Plugin, Protocol};

/// For a plugin that has nobody to prompt. One that hangs would hold up every request.
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: String,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

/// What a plugin has handed out.
pub(super) struct Issued {
    pub(super) token: Option<String>,
    /// A certificate and its key.
    pub(super) identity: Option<(String, String)>,
    pub(super) expiry: Option<Timestamp>,
}

impl Plugin {
    /// What the kubeconfig holds from an earlier run. If that has expired, the first request renews it.
    pub(super) fn stored(&self) -> Option<Issued> {
        let Protocol::Gcp { stored: Some((token, expiry)), .. } = &self.protocol else { return None };
        Some(Issued { token: Some(token.clone()), identity: None, expiry: *expiry })
    }

    /// Blocks until the plugin has ended.
    pub(super) fn run(&self) -> Result<Issued, String> {
        let fault = |what: String| format!("the credential plugin {} {what}", self.command.display());
        let output = self.output().map_err(fault)?;
        if !output.status.success() {
            return Err(fault(format!("ended with {}", output.status)));
        }
        let issued = match &self.protocol {
            Protocol::Exec { api_version, .. } => read_exec_credential(&output.stdout, api_version),
            Protocol::Gcp { token_key, expiry_key, .. } => {
                read_gcp_token(&output.stdout, token_key.as_deref(), expiry_key.as_deref())
            }
        };
        issued.map_err(fault)
    }

    fn output(&self) -> Result<Output, String> {
        let is_interactive = self.may_prompt && std::io::stdin().is_terminal();
        let mut command = Command::new(&self.command);
        command.args(&self.arguments).envs(self.environment.iter().cloned()).stdout(Stdio::piped());
        if let Protocol::Exec { api_version, cluster } = &self.protocol {
            let mut info =
                json!({"kind": "ExecCredential", "apiVersion": api_version, "spec": {"interactive": is_interactive}});
            if let Some(cluster) = cluster {
                info["spec"]["cluster"] = cluster.clone();
            }
            command.env("KUBERNETES_EXEC_INFO", info.to_string());
        }
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        if let Some(folder) = self.folder.as_ref().filter(|folder| folder.is_dir()) {
            command.current_dir(folder);
        }
        let child = command.spawn().map_err(|error| match &self.install_hint {
            Some(hint) if error.kind() == ErrorKind::NotFound => format!("was not found: {}", hint.trim()),
            _ => format!("cannot be started: {error}"),
        })?;
        let (id, (sender, ended)) = (Pid::from_raw(child.id().cast_signed()), mpsc::channel());
        let waiter = std::thread::Builder::new().name("plugin".into());
        let outcome = waiter.spawn(move || sender.send(child.wait_with_output()).ok()).and_then(|_| {
            let limit = if is_interactive { Duration::MAX } else { TIME_LIMIT };
            ended.recv_timeout(limit).map_err(|_| std::io::Error::other(format!("it ran for {TIME_LIMIT:?}")))?
        });
        outcome.map_err(|error| {
            kill(id, Signal::SIGKILL).ok();
            format!("was stopped: {error}")
        })
    }
}

fn read_exec_credential(output: &[u8], expected_version: &str) -> Result<Issued, String> {
    let from_yaml = || {
        let document = yaml::parse(str::from_utf8(output).ok()?, Origin::Data).ok()?;
        serde_json::from_slice(&serde_json::to_vec(&document).ok()?).ok()
    };
    let credential = serde_json::from_slice(output).ok().or_else(from_yaml);
    let ExecCredential { api_version, status } = credential.ok_or("gave no ExecCredential with a status")?;
    if api_version != expected_version {
        return Err(format!("did not answer in the apiVersion {expected_version}"));
    }
    let given = |text: Option<String>| text.filter(|text| !text.is_empty());
    let expiry = given(status.expiration_timestamp).map(|text| text.parse()).transpose();
    let expiry = expiry.map_err(|_| "gave an expirationTimestamp that is no time")?;
    match (given(status.token), given(status.client_certificate_data), given(status.client_key_data)) {
        (None, None, None) => Err("gave neither a token nor a certificate".into()),
        (_, Some(_), None) | (_, None, Some(_)) => Err("gave only one of a certificate and its key".into()),
        (token, certificate, key) => Ok(Issued { token, identity: certificate.zip(key), expiry }),
    }
}

/// Without keys, JSON is taken for that of `gcloud config config-helper`, as in the Python client.
fn read_gcp_token(output: &[u8], token_key: Option<&str>, expiry_key: Option<&str>) -> Result<Issued, String> {
    let document = serde_json::from_slice::<serde_json::Value>(output).ok().filter(serde_json::Value::is_object);
    let text_at = |path: &str| {
        let mut keys = path.trim_matches(['"', '{', '}', '$']).split('.').filter(|key| !key.is_empty());
        keys.try_fold(document.as_ref()?, |value, key| value.get(key))?.as_str()
    };
    let token = match (&document, token_key) {
        (None, None) => str::from_utf8(output).ok(),
        _ => text_at(token_key.unwrap_or("credential.access_token")),
    };
    let expiry = text_at(expiry_key.unwrap_or("credential.token_expiry")).map(str::parse).transpose();
    Ok(Issued {
        token: Some(token.ok_or("gave no token at its `token-key`")?.to_owned()),
        identity: None,
        expiry: expiry.map_err(|_| "gave no time at its `expiry-key`")?,
    })
}
