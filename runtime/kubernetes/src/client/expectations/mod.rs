//! Writes that a controller has yet to answer.
//!
//! Under Ansible a second passes between a write and the next read, in which controllers do their part. Here a read
//! would find the old status and the old pods, all ready. So it waits for the answer, until [`PATIENCE`] after the write.

mod expectation;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use http::Method;
use percent_encoding::percent_decode_str;
use rolecall_template::Value;
use tokio::time::Instant;

use super::path::ResourcePath;
use super::{Cluster, Reply, Request, Result, Target};
use expectation::{CRDS, Expectation, Sign, is_attended};

/// About the time from one Kubernetes task to the next under Ansible.
pub(super) const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_POLL: Duration = Duration::from_millis(10);
const LONGEST_POLL: Duration = Duration::from_millis(320);
/// How long a kind whose controller has shown no sign of life is taken to have none.
const UNATTENDED_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Expectations {
    /// A cluster in memory has none.
    has_controllers: bool,
    /// Oldest first.
    pending: VecDeque<Arc<Expectation>>,
    /// The plurals of the workloads that no controller seems to serve, with the time of that finding.
    unattended: HashMap<&'static str, Instant>,
}

impl Expectations {
    pub(super) fn new(has_controllers: bool) -> Self {
        Self { has_controllers, ..Self::default() }
    }

    fn drop_expired(&mut self) {
        let now = Instant::now();
        self.pending.drain(..self.pending.partition_point(|expectation| expectation.deadline <= now));
    }

    fn bearing_on(&mut self, target: &Target) -> Vec<Arc<Expectation>> {
        self.drop_expired();
        self.pending.iter().filter(|expectation| expectation.bears_on(target)).cloned().collect()
    }
}

impl Cluster {
    /// Notes what controllers will make of a write that has succeeded.
    pub(super) fn expect_answer(&self, request: &Request, reply: &Reply) {
        let path = percent_decode_str(request.path.split('?').next().unwrap_or_default()).decode_utf8_lossy();
        let Some(path) = ResourcePath::parse(&path).filter(|_| !request.is_dry_run()) else { return };
        if (path.api_version.as_str(), path.plural) == CRDS && request.method != Method::DELETE {
            self.expect_kind(&reply.value().unwrap_or_default());
        }
        if let Some((expectation, is_attended)) = Expectation::of(&request.method, &path, reply) {
            self.expect(expectation, is_attended);
        }
    }

    /// Notes that `pod` has been evicted, which the answer to an eviction does not show.
    pub(crate) fn expect_pod_missed(&self, pod: &Value) {
        if let Some(expectation) = Expectation::of_deleted_pod(pod) {
            self.expect(expectation, true);
        }
    }

    fn expect(&self, expectation: Expectation, is_attended: bool) {
        let mut all = self.connection.expectations.lock();
        all.drop_expired();
        if is_attended {
            all.unattended.remove(expectation.plural);
        }
        if all.has_controllers && all.unattended.get(expectation.plural).is_none_or(|at| at.elapsed() > UNATTENDED_FOR)
        {
            all.pending.push_back(Arc::new(expectation));
        }
    }

    /// How long `object`, which was read at `target`, may still be waited for because it does not show an answer.
    pub(crate) fn unanswered_for(&self, target: &Target, object: &Value) -> Option<Duration> {
        let due = self.connection.expectations.lock().bearing_on(&Target::of(&target.kind, object));
        let unmet = due.iter().filter(|due| due.plural == target.kind.plural && !due.sign.shows_in(object));
        unmet.map(|due| due.deadline.saturating_duration_since(Instant::now())).max()
    }

    /// Waits for the answers that bear on a read of `target`, and says whether there were any. It asks the server
    /// only about objects that are not `cached`.
    pub(crate) async fn await_answers(
        &self,
        target: &Target,
        cached: impl Fn(&Target) -> Option<Value>,
    ) -> Result<bool> {
        let due = self.connection.expectations.lock().bearing_on(target);
        for expectation in &due {
            self.await_answer(expectation, &cached).await?;
            self.connection.expectations.lock().pending.retain(|other| !Arc::ptr_eq(other, expectation));
        }
        Ok(!due.is_empty())
    }

    async fn await_answer(&self, expectation: &Expectation, cached: impl Fn(&Target) -> Option<Value>) -> Result<()> {
        let Expectation { sign, api_version, plural, namespace, name, deadline, .. } = expectation;
        let Some(kind) = self.find_kind(api_version, plural).await? else { return Ok(()) };
        let target = Target::new(&kind, namespace.as_deref(), Some(name));
        let (mut poll, mut seems_unattended) = (FIRST_POLL, false);
        while Instant::now() < *deadline {
            let known = cached(&target);
            let is_free = known.is_some();
            match if is_free { Ok(known) } else { self.get(&target).await } {
                Ok(Some(object)) if !sign.shows_in(&object) => {
                    seems_unattended = *sign == Sign::Observed && !is_attended(&object);
                }
                Ok(_) => return Ok(()),
                // A role may delete pods without the right to read their workload. Then time alone must do.
                Err(_) => poll = PATIENCE,
            }
            let left = deadline.saturating_duration_since(Instant::now());
            self.pause(if is_free { FIRST_POLL } else { poll }.min(left)).await?;
            poll = (2 * poll).min(LONGEST_POLL);
        }
        if seems_unattended {
            self.connection.expectations.lock().unattended.insert(plural, Instant::now());
        }
        Ok(())
    }
}
