//! One call: its attempts, their time limits, and the scope and fence that it is made under.

use std::time::Duration;

use futures::future::OptionFuture;
use http::header::RETRY_AFTER;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Cluster, Error, ErrorKind, Reply, Request, Result};

/// For all attempts together. The API server itself gives up on a request after a minute.
const DEADLINE: Duration = Duration::from_secs(60);
/// A read that has had no answer for this long is tried again on another connection.
const READ_ATTEMPT_LIMIT: Duration = Duration::from_secs(20);
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(50);
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A broken webhook answers 500 for ever, so such answers get a second and a half instead of the whole deadline.
const SERVER_ERROR_RETRIES: u32 = 5;

/// The pause before retry number `retries`, counted from zero. Chance keeps many runs from retrying in step.
pub(crate) fn retry_delay(retries: u32) -> Duration {
    let delay = FIRST_RETRY_DELAY.saturating_mul(2_u32.saturating_pow(retries)).min(LONGEST_RETRY_DELAY);
    delay.mul_f64(rand::random_range(0.75..1.25))
}

impl Cluster {
    /// Makes a call. It tries again after throttling and failed connections, and after server errors and lost answers
    /// where repeating the request is harmless.
    pub async fn send(&self, request: &Request) -> Result<Reply> {
        let span =
            tracing::debug_span!("api", method = %request.method, path = request.path, status = tracing::field::Empty);
        let mut sent = false;
        let outcome = match self.in_scope(self.send_with_retries(request, &mut sent).instrument(span.clone())).await {
            Err(Error::Interrupted { source, .. }) => Err(Error::Interrupted { source, sent }),
            outcome => outcome.and_then(|outcome| outcome),
        };
        let status = outcome.as_ref().map_or_else(Error::status, |reply| Some(reply.status));
        span.record("status", status.map(|status| status.as_u16()));
        if let (Ok(reply), false) = (&outcome, request.method.is_safe()) {
            self.expect_answer(request, reply);
        }
        outcome
    }

    /// Waits for `work`, unless the handle's run is cancelled or its task's time is up first.
    pub(crate) async fn in_scope<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(control) = &self.control else { return Ok(work.await) };
        let mut work = std::pin::pin!(work);
        loop {
            control.check().map_err(|source| Error::Interrupted { source, sent: false })?;
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                () = control.cancelled() => {}
                Some(()) = OptionFuture::from(control.deadline().map(|deadline| sleep_until(deadline.into()))) => {}
            }
        }
    }

    /// Lets a moment pass between two calls.
    pub(crate) async fn pause(&self, duration: Duration) -> Result<()> {
        self.in_scope(sleep(duration)).await
    }

    /// Keeps `sent` at whether an attempt may have taken effect.
    async fn send_with_retries(&self, request: &Request, sent: &mut bool) -> Result<Reply> {
        let (started, writes) = (Instant::now(), !request.method.is_safe());
        let (mut retries, mut uncertain) = (0, None);
        loop {
            let left = DEADLINE.saturating_sub(started.elapsed());
            if let Some(Err(fenced)) = writes.then(|| self.check_fence()) {
                return Err(uncertain.unwrap_or(fenced));
            }
            *sent = true;
            let (error, asked_delay) =
                match self.exchange(request, if writes { left } else { left.min(READ_ATTEMPT_LIMIT) }).await {
                    Ok(reply) => {
                        let seconds = reply.headers.get(RETRY_AFTER).and_then(|text| text.to_str().ok()?.parse().ok());
                        match reply.successful() {
                            Ok(reply) => return Ok(reply),
                            Err(error) => (error, seconds.map(Duration::from_secs)),
                        }
                    }
                    Err(error) => (error, None),
                };
            let delay = asked_delay.unwrap_or_default().max(retry_delay(retries));
            if !may_retry(request, &error, retries) {
                return Err(error);
            } else if started.elapsed().saturating_add(delay) >= DEADLINE {
                return Err(uncertain.unwrap_or(error));
            }
            tracing::debug!(%error, ?delay, "Trying an API call again");
            if writes && error.is_uncertain() {
                uncertain = Some(error);
            }
            *sent = uncertain.is_some();
            sleep(delay).await;
            retries += 1;
        }
    }

    /// Sends a request once, and takes the whole answer within `limit`.
    pub(super) async fn exchange(&self, request: &Request, limit: Duration) -> Result<Reply> {
        let (connection, message) = (self.connection.clone(), request.to_http()?);
        let exchange = async move {
            let (head, body) = connection.client.send(message).await?.into_parts();
            Ok(Reply { status: head.status, headers: head.headers, body: body.collect_bytes().await? })
        };
        // Beside its connection, it wakes a run's thread once instead of for each piece of the answer.
        let task = self.runtime().spawn(async move { timeout(limit, exchange).await });
        match AbortOnDropHandle::new(task).await {
            Ok(outcome) => outcome.map_err(|_| Error::Timeout(DEADLINE))?,
            Err(error) => Err(Error::Transport { source: error.into(), sent: true }),
        }
    }
}

fn may_retry(request: &Request, error: &Error, retries: u32) -> bool {
    match error.kind() {
        ErrorKind::Throttled => true,
        ErrorKind::ServerError => request.repeatable && retries < SERVER_ERROR_RETRIES,
        ErrorKind::Transport | ErrorKind::Timeout => request.repeatable || !error.is_uncertain(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use http::StatusCode;
    use rolecall_engine::Control;
    use rolecall_template::map;

    use super::*;
    use crate::fake::{FakeCluster, Fault};
    use crate::{Fence, PatchType};

    const PATH: &str = "/api/v1/namespaces/shop/configmaps/one";

    /// How a patch that meets `fault` ends if the run is cancelled, or else fenced, before any retry.
    async fn stopped(fault: Fault, cancels: bool) -> (ErrorKind, bool) {
        let (fake, control, fence) = (FakeCluster::offline(), Arc::new(Control::default()), Fence::default());
        let cluster = fake.connect().scoped(control.clone()).fenced(fence.clone());
        let request = Request::patch(PATH, PatchType::Merge, &map! {}).unwrap();
        let one = map! { "apiVersion" => "v1", "kind" => "ConfigMap", "metadata" => map! { "name" => "one" } };
        fake.add(&one, "shop").unwrap();
        fake.fail_next("PATCH", PATH, fault);
        let stop = async {
            sleep(FIRST_RETRY_DELAY / 2).await;
            if cancels { control.cancel() } else { fence.close() }
        };
        let error = tokio::join!(cluster.send(&request), stop).0.unwrap_err();
        assert!(!cluster.send(&request).await.unwrap_err().is_uncertain());
        assert_eq!(fake.take_requests().len(), 1);
        (error.kind(), error.is_uncertain())
    }

    #[tokio::test(start_paused = true)]
    async fn a_stopped_write_is_not_sent_again_and_says_whether_it_may_have_arrived() {
        let throttled = Fault::Refuse(StatusCode::TOO_MANY_REQUESTS);
        assert_eq!(stopped(Fault::Hang, true).await, (ErrorKind::Interrupted, true));
        assert_eq!(stopped(Fault::LoseAnswer, true).await, (ErrorKind::Interrupted, true));
        assert_eq!(stopped(throttled, true).await, (ErrorKind::Interrupted, false));
        assert_eq!(stopped(Fault::LoseAnswer, false).await, (ErrorKind::ServerError, true));
        assert_eq!(stopped(throttled, false).await, (ErrorKind::Fenced, false));
    }
}
