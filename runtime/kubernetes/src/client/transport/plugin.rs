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

use crate::client::config::Plugin;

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
    /// Blocks until the plugin has ended.
    pub(super) fn run(&self) -> Result<Issued, String> {
        let fault = |what: String| format!("the credential plugin {} {what}", self.command.display());
        let output = self.output().map_err(fault)?;
        if !output.status.success() {
            return Err(fault(format!("ended with {}", output.status)));
        }
        self.read(&output.stdout).map_err(fault)
    }

    fn output(&self) -> Result<Output, String> {
        let is_interactive = self.may_prompt && std::io::stdin().is_terminal();
        let mut info =
            json!({"kind": "ExecCredential", "apiVersion": self.api_version, "spec": {"interactive": is_interactive}});
        if let Some(cluster) = &self.cluster {
            info["spec"]["cluster"] = cluster.clone();
        }
        let mut command = Command::new(&self.command);
        command.args(&self.arguments).envs(self.environment.iter().cloned());
        command.env("KUBERNETES_EXEC_INFO", info.to_string()).stdout(Stdio::piped());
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

    fn read(&self, output: &[u8]) -> Result<Issued, String> {
        let from_yaml = || {
            let document = yaml::parse(str::from_utf8(output).ok()?, Origin::Data).ok()?;
            serde_json::from_slice(&serde_json::to_vec(&document).ok()?).ok()
        };
        let credential = serde_json::from_slice(output).ok().or_else(from_yaml);
        let ExecCredential { api_version, status } = credential.ok_or("gave no ExecCredential with a status")?;
        if api_version != self.api_version {
            return Err(format!("did not answer in the apiVersion {}", self.api_version));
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
}
