//! Leader election on a Lease, by the rules of client-go, so that upstream's pods and ours exclude each other.
//!
//! No clock is compared with another machine's. A candidate times how long the Lease has stood unchanged, and a
//! leader times how long ago it sent its last successful renewal.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use rolecall_kubernetes::Fence;
use tokio::time::{Instant, sleep, timeout_at};

use crate::manager::Readiness;

/// client-go's time between renewals.
const RENEW_EVERY: Duration = Duration::from_secs(2);
/// How often a standby looks, which bounds the gap after a hand-over.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Which Lease to compete for, and on what terms.
#[derive(Clone, Debug)]
pub struct Election {
    /// The Lease's name.
    pub name: String,
    /// The Lease's namespace.
    pub namespace: String,
    /// How long others wait for a renewal before they take over.
    pub lease_duration: Duration,
    /// How long the leader goes on without a renewal. It must be shorter than the lease.
    pub renew_deadline: Duration,
}

#[derive(Debug, thiserror::Error)]
enum LeaseError {
    /// The verb as RBAC names it, and the cause.
    #[error("{1}")]
    Api(&'static str, #[source] kube::Error),
    #[error("the API server did not answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
}

fn failed(verb: &'static str) -> impl FnOnce(kube::Error) -> LeaseError {
    move |error| LeaseError::Api(verb, error)
}

/// This replica's part in the election.
pub(crate) struct Candidate {
    terms: Election,
    /// Open for as long as the Lease is surely ours.
    fence: Fence,
    readiness: Readiness,
    is_leader: Gauge,
    api: Api<Lease>,
    identity: String,
    /// The Lease as last seen, and since when it has been like that.
    seen: Option<(Lease, Instant)>,
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// Whether `identity` may take a lease that has stood unchanged for `unchanged`.
fn is_free(lease: &Lease, identity: &str, unchanged: Duration) -> bool {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or_default();
    holder(lease).is_empty() || holder(lease) == identity || unchanged.as_secs_f64() >= f64::from(seconds)
}

/// `lease` as taken, or renewed, by `identity`.
fn claimed(mut lease: Lease, identity: &str, duration: Duration) -> Lease {
    let is_renewal = holder(&lease) == identity;
    let now = Some(MicroTime(Timestamp::now()));
    let spec = lease.spec.get_or_insert_default();
    if !is_renewal {
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time.clone_from(&now);
    }
    spec.lease_duration_seconds = Some(duration.as_secs_f64().ceil() as i32);
    spec.renew_time = now;
    lease
}

impl Candidate {
    pub(crate) fn new(client: Client, terms: Election, fence: Fence, readiness: Readiness, is_leader: Gauge) -> Self {
        readiness.set_starting();
        let host = nix::unistd::gethostname().unwrap_or_default();
        let identity = format!("{}_{}", host.to_string_lossy(), uuid::Uuid::new_v4());
        Self {
            api: Api::namespaced(client, &terms.namespace),
            terms,
            fence,
            readiness,
            is_leader,
            identity,
            seen: None,
        }
    }

    /// Waits for the lease, and returns the moment up to which it is surely ours.
    pub(crate) async fn acquire(&mut self) -> Instant {
        let lease = format!("{}/{}", self.terms.namespace, self.terms.name);
        tracing::info!(lease, "Attempting to acquire the leader lease");
        let mut last_complaint = String::new();
        loop {
            let until = Instant::now() + self.terms.renew_deadline;
            let attempt = self.attempt(until).await;
            // A standby is ready too, or a rolling upgrade would never get past it.
            if attempt.is_ok() {
                self.readiness.set_ready();
            }
            match attempt {
                Ok(true) => {
                    self.fence.open_until(until.into_std());
                    self.is_leader.set(1);
                    tracing::info!(lease, identity = self.identity, "Acquired the leader lease");
                    return until;
                }
                Ok(false) => last_complaint.clear(),
                Err(LeaseError::Api(_, kube::Error::Api(status))) if status.code == StatusCode::UNAUTHORIZED => {
                    self.readiness.set_unauthorized(&kube::Error::Api(status));
                }
                Err(LeaseError::Api(verb, kube::Error::Api(status))) if status.code == StatusCode::FORBIDDEN => {
                    let right = format!("{verb} leases.coordination.k8s.io in the namespace {}", self.terms.namespace);
                    self.readiness.set_forbidden(&right, &kube::Error::Api(status));
                }
                Err(error) if error.to_string() == last_complaint => {}
                Err(error) => {
                    last_complaint = error.to_string();
                    tracing::error!(lease, error = last_complaint, "Cannot acquire the leader lease");
                }
            }
            sleep(LOOK_EVERY.min(self.terms.renew_deadline)).await;
        }
    }

    /// Renews the lease, which is ours up to `until`. Returns once it is lost.
    pub(crate) async fn hold(&mut self, mut until: Instant) {
        loop {
            sleep(RENEW_EVERY.min(self.terms.renew_deadline / 4)).await;
            let sent = Instant::now();
            if sent >= until {
                return;
            }
            // Half the deadline, so that one stalled request leaves time for another.
            match self.attempt(until.min(sent + self.terms.renew_deadline / 2)).await {
                Ok(true) => {
                    until = sent + self.terms.renew_deadline;
                    self.fence.open_until(until.into_std());
                }
                // Someone touched the Lease without taking it.
                Ok(false) if self.own_lease().is_some() => {}
                Ok(false) => return,
                Err(error) => tracing::warn!(%error, "Cannot renew the leader lease"),
            }
        }
    }

    /// Frees the lease if it is ours, so that a standby need not wait for it to run out.
    pub(crate) async fn release(self) {
        self.is_leader.set(0);
        let release = async {
            let mut lease = self.api.get(&self.terms.name).await.map_err(failed("get"))?;
            if holder(&lease) == self.identity {
                let freed = LeaseSpec {
                    holder_identity: Some(String::new()),
                    lease_duration_seconds: Some(1),
                    ..lease.spec.take().unwrap_or_default()
                };
                lease.spec = Some(freed);
                self.api.replace(&self.terms.name, &PostParams::default(), &lease).await.map_err(failed("update"))?;
            }
            Ok(())
        };
        let released = timeout_at(Instant::now() + RENEW_EVERY, release).await;
        if let Err(error) = released.unwrap_or_else(|timeout| Err(LeaseError::Timeout(timeout))) {
            tracing::warn!(%error, "Cannot release the leader lease");
        }
    }

    fn own_lease(&self) -> Option<&Lease> {
        self.seen.as_ref().map(|(lease, _)| lease).filter(|lease| holder(lease) == self.identity)
    }

    async fn attempt(&mut self, deadline: Instant) -> Result<bool, LeaseError> {
        timeout_at(deadline, self.take_or_renew()).await?
    }

    async fn take_or_renew(&mut self) -> Result<bool, LeaseError> {
        // A leader saves the read. The write fails if anyone has touched the Lease since.
        if let Some(ours) = self.own_lease()
            && self.claim(ours.clone()).await?
        {
            return Ok(true);
        }
        let Some(lease) = self.api.get_opt(&self.terms.name).await.map_err(failed("get"))? else {
            // Its holder may write until it notices, and makes the Lease again when it does.
            if self.seen.as_ref().is_some_and(|(last, since)| !is_free(last, &self.identity, since.elapsed())) {
                return Ok(false);
            }
            let metadata = ObjectMeta { name: Some(self.terms.name.clone()), ..ObjectMeta::default() };
            return self.claim(Lease { metadata, spec: None }).await;
        };
        let unchanged = self.seen.as_ref().filter(|(earlier, _)| earlier.spec == lease.spec);
        let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
        self.seen = Some((lease.clone(), since));
        Ok(is_free(&lease, &self.identity, since.elapsed()) && self.claim(lease).await?)
    }

    /// Writes our name into `lease`. `false` means that someone else changed or deleted it first.
    async fn claim(&mut self, lease: Lease) -> Result<bool, LeaseError> {
        let lease = claimed(lease, &self.identity, self.terms.lease_duration);
        let (verb, written) = match lease.metadata.resource_version {
            Some(_) => ("update", self.api.replace(&self.terms.name, &PostParams::default(), &lease).await),
            None => ("create", self.api.create(&PostParams::default(), &lease).await),
        };
        match written {
            Ok(lease) => self.seen = Some((lease, Instant::now())),
            Err(kube::Error::Api(status)) if status.code == StatusCode::CONFLICT => return Ok(false),
            Err(kube::Error::Api(status)) if status.is_not_found() && lease.metadata.uid.is_some() => return Ok(false),
            Err(error) => return Err(LeaseError::Api(verb, error)),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_millis(14_500);

    #[test]
    fn a_lease_is_free_only_after_its_holders_own_duration() {
        let lease = claimed(Lease::default(), "other", TERM);
        assert!(!is_free(&lease, "me", TERM));
        assert!(is_free(&lease, "me", Duration::from_secs(15)));
        assert!(is_free(&lease, "other", Duration::ZERO) && is_free(&Lease::default(), "me", Duration::ZERO));
    }

    #[test]
    fn only_a_new_holder_counts_as_a_transition() {
        let transitions = |holders: &[&str]| {
            let lease = holders.iter().fold(Lease::default(), |lease, holder| claimed(lease, holder, TERM));
            lease.spec.unwrap().lease_transitions
        };
        assert_eq!((transitions(&["a", "a"]), transitions(&["a", "b", "b"])), (Some(0), Some(1)));
    }
}
