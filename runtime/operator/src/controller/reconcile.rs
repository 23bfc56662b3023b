//! One turn of one object: decide what is due, announce it, run it, and report how it ended.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use rolecall_engine::{Interruption, Outcome, Report};
use rolecall_kubernetes::{Change, RunSummary};
use rolecall_template::Value;
use tracing::{Instrument, Span, debug, error, info, info_span, warn};

use super::Controller;
use super::play::panic_message;
use super::roster::{Ending, Job, Next, Standing};
use super::subject::{Halt, Subject, Written};
use super::trigger::{Trigger, digest};
use crate::conditions::{self, Phase};
use crate::duration;
use crate::metrics::RunResult;
use crate::object::{Metadata, annotation};
use crate::version::{self, Reason};
use crate::watches::Watch;

/// The name of the tracing span around each run. Its fields say which object and which run a log line is about.
pub const RUN_SPAN: &str = "run";
/// The name that upstream logs runs under.
const LOGGER: &str = "reconciler";
/// Each conflict means that someone else has written in between. After this many, a later retry has better odds.
const MOST_ATTEMPTS: usize = 10;

/// What is due for an object.
enum Plan {
    Skip(&'static str),
    Pause,
    /// An annotation is wrong, so the role cannot start.
    Refuse(String),
    Run {
        period: Duration,
    },
}

struct Turn<'a> {
    controller: &'a Arc<Controller>,
    job: &'a Job,
    subject: Subject<'a>,
    watch: usize,
    /// The generation that the turn is about. The object may move on meanwhile.
    generation: Option<i64>,
    standing: Option<Standing>,
    /// The change most likely to set off another run.
    change: Option<Change>,
}

impl Controller {
    /// Does `job`, and tells the roster however it ends.
    pub(super) async fn work(self: Arc<Self>, job: Job) {
        let span = info_span!(
            RUN_SPAN,
            job = %rand::random::<u32>(),
            gvk = %self.watches[job.watch].gvk,
            name = job.key.name,
            namespace = job.key.namespace.as_deref().unwrap_or_default(),
        );
        let (metrics, started) = (&self.served[job.watch].metrics, Instant::now());
        let turn = AssertUnwindSafe(Turn::take(&self, &job).instrument(span.clone())).catch_unwind();
        let (ending, change) = turn.await.unwrap_or_else(|panic| {
            metrics.panics.inc();
            error!(target: LOGGER, parent: &span, error = panic_message(&*panic), "Internal error");
            (Ending { next: Next::Retry, standing: None, copy: None, reported: job.reported, has_changed: false }, None)
        });

        let result = match ending.next {
            Next::Nothing if ending.standing == Some(Standing::Pending) => RunResult::Requeue,
            Next::Nothing => RunResult::Success,
            Next::After(..) => RunResult::RequeueAfter,
            Next::Retry => RunResult::Error,
        };
        metrics.count_reconcile(result, started.elapsed());
        self.metrics.retries.inc_by(u64::from(result == RunResult::Error));
        self.metrics.wait_times.observe(job.waited.as_secs_f64());
        self.metrics.work_times.observe(started.elapsed().as_secs_f64());

        let hold = self.roster.lock().finish(&job, ending, &|id, revision| self.is_own(id, revision));
        self.changed.notify_one();
        if let Some((hold, Change { task, object, field })) = hold.zip(change) {
            let task = task.map(|task| task.to_string());
            warn!(target: LOGGER, parent: &span, task, object, field, ?hold, "The object keeps triggering itself, and is slowed");
        }
    }
}

impl<'a> Turn<'a> {
    async fn take(controller: &'a Arc<Controller>, job: &'a Job) -> (Ending, Option<Change>) {
        let subject = Subject::new(controller.shared.cluster(), &controller.writes_by_update, &job.copy, job.reported);
        let mut turn =
            Self { controller, job, subject, watch: job.watch, generation: None, standing: None, change: None };
        let next = match turn.proceed().await {
            Ok(next) => next,
            Err(Halt::Gone) => Next::Nothing,
            Err(halt @ Halt::Withdrawn) => {
                warn!(target: LOGGER, error = %halt, "The run is tried again in another version");
                turn.move_to_served_version().await;
                Next::Retry
            }
            Err(halt) => {
                error!(target: LOGGER, error = %halt, "Reconciler error");
                turn.standing = Some(Standing::Failed);
                if matches!(halt, Halt::Finalizers(_))
                    && let Err(error) = turn.conclude(&Phase::Failed(halt.to_string(), None)).await
                {
                    debug!(target: LOGGER, %error, "That error did not reach the status");
                }
                Next::Retry
            }
        };
        let Self { subject, standing, change, .. } = turn;
        let copy = Some(subject.snapshot());
        (Ending { next, standing, copy, reported: subject.reported, has_changed: change.is_some() }, change)
    }

    fn watch(&self) -> &'a Watch {
        &self.controller.watches[self.watch]
    }

    async fn proceed(&mut self) -> Result<Next, Halt> {
        match self.prepare().await? {
            Plan::Skip(why) => debug!(target: LOGGER, trigger = %self.job.trigger, "Nothing runs: {why}"),
            Plan::Pause => {
                info!(target: LOGGER, trigger = %self.job.trigger, "Nothing runs: the object is paused");
                self.subject.reported.handled = None;
                self.standing = Some(Standing::Paused);
                self.conclude(&Phase::Paused).await?;
            }
            Plan::Refuse(message) => {
                error!(target: LOGGER, trigger = %self.job.trigger, error = message, "The run cannot start");
                self.conclude(&Phase::Failed(message, None)).await?;
                return Ok(Next::Retry);
            }
            Plan::Run { period } => return self.run(period).await,
        }
        Ok(Next::Nothing)
    }

    /// Decides on the newest state of the object, and writes what must stand before a run.
    async fn prepare(&mut self) -> Result<Plan, Halt> {
        for _ in 0..MOST_ATTEMPTS {
            let reason = self.choose_version().await?;
            self.generation = self.subject.object.generation();
            let plan = self.plan(&reason);
            if !matches!(plan, Plan::Run { .. }) {
                return Ok(plan);
            }
            match self.announce().await {
                Err(Halt::Stale) => self.subject.reload().await?,
                Err(halt) => return Err(halt),
                Ok(()) => {
                    let is_choice = reason != Reason::Only;
                    let (version, reason) =
                        (is_choice.then_some(&self.watch().gvk.version), is_choice.then(|| reason.to_string()));
                    info!(target: LOGGER, trigger = %self.job.trigger, generation = self.generation, version, reason, "Run started");
                    return Ok(plan);
                }
            }
        }
        Err(Halt::Stale)
    }

    /// Leaves the retry a copy of the object in a version that is still served. If that fails, so does the retry,
    /// which then comes here again.
    async fn move_to_served_version(&mut self) {
        self.controller.forget_kinds();
        if let Ok(Some(kind)) = self.controller.served_kind().await {
            self.subject.reload_as(kind).await.ok();
        }
    }

    /// Picks the watch, and brings the object into that watch's version.
    async fn choose_version(&mut self) -> Result<Reason, Halt> {
        let watches = &self.controller.watches;
        for _ in 0..MOST_ATTEMPTS {
            let object = &self.subject.object;
            let (chosen, reason) = version::choose(watches, object);
            // Versions may name their finalizers differently, and whichever is on the object must be seen to.
            let is_due = |index: &usize| watches[*index].due_finalizer(object).is_some();
            self.watch = std::iter::once(chosen).chain(0..watches.len()).find(is_due).unwrap_or(chosen);
            if self.watch().gvk.version == self.subject.kind.version {
                return Ok(reason);
            }
            match self.controller.kind_of(self.watch).await.map_err(|error| Halt::Api("look the kind up", error))? {
                Some(kind) => self.subject.reload_as(kind).await?,
                None => {
                    let unserved = self.watch().gvk.version.clone();
                    let served = watches.iter().position(|watch| watch.gvk.version == self.subject.kind.version);
                    self.watch = served.ok_or(Halt::Stale)?;
                    return Ok(Reason::Unserved(unserved));
                }
            }
        }
        Err(Halt::Stale)
    }

    fn plan(&self, reason: &Reason) -> Plan {
        let (watch, object) = (self.watch(), &self.subject.object);
        let usual = watch.reconcile_period.unwrap_or(self.controller.shared.config.reconcile_period);
        if !watch.selector.matches(object) {
            Plan::Skip("the selector does not match")
        } else if object.is_deleting() {
            // No annotation may stand in the way of a deletion.
            let is_due = watch.due_finalizer(object).is_some() && !self.subject.reported.is_finalized;
            if is_due { Plan::Run { period: usual } } else { Plan::Skip("the object is being deleted") }
        } else if object.is_paused() {
            Plan::Pause
        } else if let Reason::BadAnnotation(_) = reason {
            Plan::Refuse(format!("Unable to choose a version: {reason}"))
        } else {
            match object.annotation(annotation::RECONCILE_PERIOD).map_or(Ok(usual), duration::parse) {
                Ok(period) => Plan::Run { period },
                Err(error) => Plan::Refuse(format!("Unable to parse reconcile period annotation: {error}")),
            }
        }
    }

    /// What makes a run a repeat of another.
    fn purpose(&self) -> u64 {
        digest((self.generation, self.watch, self.subject.object.is_deleting()))
    }

    async fn announce(&mut self) -> Result<(), Halt> {
        let object = &self.subject.object;
        if let Some(finalizer) = self.watch().finalizer.as_ref().filter(|own| !object.has_finalizer(&own.name)) {
            let names = object.finalizers().iter().cloned().chain([finalizer.name.as_str().into()]).collect();
            self.subject.set_finalizers(names).await?;
        }
        if self.subject.reported.handled != Some(self.purpose()) {
            self.set_phase(&Phase::Running).await?;
        }
        Ok(())
    }

    async fn run(&mut self, period: Duration) -> Result<Next, Halt> {
        let (purpose, is_finalizing) = (self.purpose(), self.subject.object.is_deleting());
        let (Report { outcome, recap, .. }, summary, seconds) = self.play(is_finalizing).await?;
        self.take_in(&summary);
        let (ok, changed) = (recap.ok, recap.changed);
        let phase = match outcome {
            Outcome::Interrupted(interruption) => {
                match interruption {
                    Interruption::GaveWay => info!(target: LOGGER, seconds, "The run gave way to newer work"),
                    Interruption::Cancelled => warn!(target: LOGGER, seconds, "The run was cancelled"),
                }
                self.standing = Some(Standing::Pending);
                return Ok(Next::Nothing);
            }
            Outcome::Failed(failure) => {
                error!(target: LOGGER, error = %failure, ok, changed, seconds, "Run failed");
                Phase::Failed(failure.to_string(), Some(recap))
            }
            // As on upstream, a role that asks to come back is not done: it stays running, and keeps its finalizer.
            Outcome::Succeeded if summary.requeue_after.is_some() => {
                info!(target: LOGGER, ok, changed, seconds, after = ?summary.requeue_after.unwrap_or_default(), "Run requeued");
                self.standing = Some(Standing::Running);
                Phase::Running
            }
            Outcome::Succeeded => {
                info!(target: LOGGER, ok, changed, seconds, "Run succeeded");
                Phase::Succeeded(recap)
            }
        };
        self.subject.reported.handled = Some(purpose);
        let is_release = is_finalizing && matches!(phase, Phase::Succeeded(_));
        if is_release {
            self.release().await?;
        }
        self.conclude(&phase).await?;
        let (delay, trigger) =
            summary.requeue_after.map_or((period, Trigger::Period), |delay| (delay, Trigger::RequeueAfter));
        Ok(match phase {
            Phase::Failed(..) => Next::Retry,
            _ if is_release || delay.is_zero() => Next::Nothing,
            _ => Next::After(delay, trigger),
        })
    }

    async fn play(&self, is_finalizing: bool) -> Result<(Report, RunSummary, f64), Halt> {
        let may_give_way = self.watch().interrupt_waits && !is_finalizing;
        if !self.controller.roster.lock().begin(&self.job.key, self.subject.object.revision(), may_give_way) {
            return Err(Halt::Gone);
        }
        let (controller, watch, object) = (self.controller.clone(), self.watch, self.subject.object.clone());
        let (control, by_rollout, span) = (self.job.control.clone(), self.job.by_rollout, Span::current());
        let started = Instant::now();
        match tokio::task::spawn_blocking(move || {
            span.in_scope(|| controller.play(watch, &object, control, by_rollout))
        })
        .await
        {
            Ok((report, summary)) => Ok((report, summary, started.elapsed().as_secs_f64())),
            Err(error) => error.try_into_panic().map_or(Err(Halt::Gone), |panic| std::panic::resume_unwind(panic)),
        }
    }

    /// Takes the newest copy of the object that is known without a read, and notes what the run changed.
    fn take_in(&mut self, summary: &RunSummary) {
        self.subject.catch_up(summary.owner.clone());
        let watched = self.controller.roster.lock().latest(&self.job.key);
        if let Some(copy) = watched.filter(|copy| copy.revision > self.subject.object.revision()) {
            self.subject.catch_up(copy.packed.unpack(&copy.kind));
        }
        for workload in &summary.rollouts {
            let message = format!("Rolled {workload}, because configuration that its pods use has changed");
            self.controller.shared.recorder.note(&self.subject.object, "RolledOut", &message);
        }

        let trigger = self.job.trigger.to_string();
        let is_repair = |change: &Change| change.field == "created" && trigger == format!("{} deleted", change.object);
        let has_deleted = summary.changes.iter().any(|change| change.field == "deleted");
        let suspects = summary
            .changes
            .iter()
            .filter(|change| !change.field.starts_with("status") && (has_deleted || !is_repair(change)));
        self.change = suspects
            .max_by_key(|change| (trigger.starts_with(&format!("{} ", change.object)), change.field == "deleted"))
            .cloned();
    }

    /// Removes the finalizers of every watched version, since only one of them runs.
    async fn release(&mut self) -> Result<(), Halt> {
        for _ in 0..MOST_ATTEMPTS {
            let is_foreign = |name: &&Value| !Watch::any_owns_finalizer(&self.controller.watches, name);
            let rest = self.subject.object.finalizers().iter().filter(is_foreign).collect();
            match self.subject.set_finalizers(rest).await {
                Err(Halt::Stale) => self.subject.reload().await?,
                outcome => return outcome.map(|()| self.subject.reported.is_finalized = true),
            }
        }
        Err(Halt::Stale)
    }

    /// The one way in which an outcome reaches the metrics, the Events and the status.
    async fn conclude(&mut self, phase: &Phase) -> Result<(), Halt> {
        self.record(phase);
        if self.subject.reported.is_finalized && self.subject.object.finalizers().is_empty() {
            return Ok(());
        }
        for _ in 0..MOST_ATTEMPTS {
            match self.set_phase(phase).await {
                Err(Halt::Stale) => self.subject.reload().await?,
                outcome => return outcome,
            }
        }
        Err(Halt::Stale)
    }

    fn record(&mut self, phase: &Phase) {
        let (metrics, recorder) = (&self.controller.served[self.watch].metrics, &self.controller.shared.recorder);
        let is_present = self.controller.roster.lock().latest(&self.job.key).is_some();
        let Subject { object, reported, .. } = &mut self.subject;
        match phase {
            Phase::Failed(message, _) => {
                metrics.failed.inc();
                self.standing = Some(Standing::Failed);
                if reported.failure.replace(digest(message)) != reported.failure && is_present {
                    recorder.warn(object, "Failed", message);
                }
            }
            Phase::Succeeded(_) => {
                metrics.succeeded.inc();
                self.standing = Some(Standing::Succeeded);
                let failed_before_restart =
                    self.controller.watches[self.watch].manage_status && conditions::show_failure(object);
                if (reported.failure.take().is_some() || failed_before_restart) && is_present {
                    recorder.note(object, "Recovered", "The run succeeded after a failure");
                }
            }
            Phase::Running | Phase::Paused => {}
        }
    }

    async fn set_phase(&mut self, phase: &Phase) -> Result<(), Halt> {
        if self.watch().manage_status && self.subject.set_phase(phase, self.generation).await? == Written::NoSubresource
        {
            self.controller.no_status_warning.call_once(|| {
                warn!(target: LOGGER, "The kind has no status subresource; add one, or set manageStatus: false");
            });
        }
        Ok(())
    }
}
