//! Reads by a run's processes: they go into its record, and owed rollouts come before those that could show them.

use std::sync::Arc;

use http::header::USER_AGENT;
use http::request::Parts;

use super::relay::Rejection;
use super::{Addressed, Run, blocking};
use crate::Target;
use crate::run::rollout;

/// Where kubectl names the command that makes a request.
const KUBECTL_COMMAND: &str = "kubectl-command";
/// The commands that get an object only in order to write it.
const WRITING_COMMANDS: [&str; 13] = [
    "annotate",
    "apply",
    "create",
    "delete",
    "edit",
    "label",
    "patch",
    "replace",
    "rollout pause",
    "rollout restart",
    "rollout resume",
    "scale",
    "set",
];
/// Helm gets each object of a chart this often before it writes it. Any more is its wait.
const HELM_LOOKS: u8 = 2;

fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

impl Run {
    /// Notes a write, after which Helm's looks count anew, or are part of its wait.
    pub(super) fn note_write(&self, target: &Target) {
        let mut looks = self.looks.lock();
        if rollout::is_workload(&target.kind) {
            looks.insert(target.key(), HELM_LOOKS);
        } else if rollout::concerns(target) {
            looks.clear();
        }
    }
}

/// Does what must come before a read of `addressed`, or a connection to it.
pub(super) async fn prepare(run: Arc<Run>, addressed: Addressed, head: &Parts) -> Result<(), Rejection> {
    let Addressed { target, subresource } = addressed;
    let command = header(head, KUBECTL_COMMAND).split_once(' ').map_or("", |(_, command)| command);
    let is_helm = header(head, USER_AGENT.as_str()).starts_with("Helm/");
    let is_own_look = is_helm || WRITING_COMMANDS.iter().any(|writing| command.starts_with(writing));
    blocking(move || {
        let session = &run.session;
        if !is_own_look {
            session.record_read(&target);
        }
        if !is_own_look || is_helm {
            session.note_process_read(&target, is_helm);
        }
        // The write that follows may replace the pods by itself.
        if !is_own_look || (is_helm && (target.name.is_none() || subresource.is_some())) {
            session.roll_before_read(&target.kind)?;
            let cluster = session.cluster();
            return cluster.block_on(cluster.await_answers(&target, |written| session.cached_base(written))).map(drop);
        }
        if is_helm && rollout::is_workload(&target.kind) {
            let looks = *run.looks.lock().entry(target.key()).and_modify(|n| *n = n.saturating_add(1)).or_insert(1);
            if looks > HELM_LOOKS {
                session.roll_workload(&target)?;
            }
        }
        Ok(())
    })
    .await
}
