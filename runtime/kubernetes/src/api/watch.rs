//! An endless stream of what exists and what changes, on kube-runtime's watcher.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::BoxStream;
use http::StatusCode;
use kube::api::{Api, ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Cluster, Error, Target, retry_delay};
use crate::Packed;

/// A page is held about three times over while it is read, and other people's Secrets can be large.
const PAGE_SIZE: u32 = 200;
/// kube sets no limit on a list. The API server's own is a minute.
const PAGE_DEADLINE: Duration = Duration::from_secs(65);
/// How long a forbidden watch is left alone. Rights are seldom granted later, and each try is a line in the audit log.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(60);
/// A watch that has lasted this long was healthy, so its failure starts the delays afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);

/// When the server is asked to end a watch. A connection that died silently is given up five seconds after that.
const WATCH_SECONDS: u32 = 60;
/// The least time from one watch request to the next. kube reopens at once a watch that ends without an error.
const REOPEN_PAUSE: Duration = Duration::from_millis(250);
/// An API server that has just started forbids everything until it has loaded its RBAC rules. A watch that has worked
/// before sits this many refusals out, which takes about twenty seconds.
const PASSING_REFUSALS: u32 = 15;

/// What a watch reports.
#[derive(Debug)]
pub enum WatchEvent {
    /// A list begins, at the start or because the watch has expired.
    Listing,
    /// One object of that list.
    Listed(Packed),
    /// The list is whole. What was known before and is not in it has been deleted.
    Synced,
    /// An object was created or changed.
    Applied(Packed),
    /// An object was deleted, or no longer matches the selectors.
    Deleted(Packed),
    /// The kind is forbidden or not served. This is logged already, and a new list is tried after a pause.
    Unavailable(Error),
}

/// The collections that may not be watched, each with the time of its last refusal.
#[derive(Default)]
pub(super) struct RefusedWatches(Mutex<HashMap<String, Instant>>);

/// An object as the watcher needs it: its version, and the rest unread.
#[derive(Clone, Debug)]
struct Unread {
    metadata: ObjectMeta,
    object: Packed,
}

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Packed::from_json(<&RawValue>::deserialize(deserializer)?.get().as_bytes());
        let resource_version = Some(object.header().resource_version.into_owned());
        Ok(Self { metadata: ObjectMeta { resource_version, ..ObjectMeta::default() }, object })
    }
}

impl kube::Resource for Unread {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

type Events = BoxStream<'static, watcher::Result<watcher::Event<Unread>>>;

/// What the requests of one watch have shown, which the watcher keeps to itself.
#[derive(Default)]
struct Openings {
    /// When the next may be made.
    next: Option<Instant>,
    /// How many more refusals are taken to be passing.
    patience: u32,
}

impl Openings {
    fn excuses_refusal(&mut self) -> bool {
        self.patience.checked_sub(1).map(|left| self.patience = left).is_some()
    }
}

/// A client that spaces out watch requests, and notes those that the server accepts.
fn paced(client: kube::Client, openings: Arc<Mutex<Openings>>) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (client, openings) = (client.clone(), openings.clone());
        async move {
            if !request.uri().query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true")) {
                return client.send(request).await;
            }
            let due = openings.lock().next.filter(|due| *due > Instant::now());
            if let Some(due) = due {
                tokio::time::sleep_until(due.into()).await;
            }
            openings.lock().next = Some(Instant::now() + REOPEN_PAUSE);
            let response = client.send(request).await?;
            if response.status().is_success() {
                openings.lock().patience = PASSING_REFUSALS;
            }
            Ok(response)
        }
    });
    kube::Client::new(service, namespace)
}

struct Watch {
    openings: Arc<Mutex<Openings>>,
    cluster: Cluster,
    target: Target,
    /// `None` when the next step is a new list.
    events: Option<Events>,
    listing: bool,
    pause: Duration,
    failures: u32,
    last_failure: Instant,
}

impl Cluster {
    /// Lists and then watches `target`. The stream never ends: it resumes, lists again and backs off by itself.
    pub fn watch(&self, target: &Target) -> BoxStream<'static, WatchEvent> {
        let watch = Watch {
            openings: Arc::default(),
            cluster: self.clone(),
            target: target.clone(),
            events: None,
            listing: true,
            pause: Duration::ZERO,
            failures: 0,
            last_failure: Instant::now(),
        };
        futures::stream::unfold(watch, |mut watch| async { Some((watch.next().await, watch)) }).boxed()
    }

    /// Whether a watch of the collection around `target` was forbidden a moment ago.
    pub(crate) fn is_watch_refused(&self, target: &Target) -> bool {
        self.0.refused_watches.0.lock().get(&collection(target)).is_some_and(|at| at.elapsed() < FORBIDDEN_PAUSE)
    }
}

fn collection(target: &Target) -> String {
    target.kind.path(target.namespace.as_deref(), None)
}

fn start(client: kube::Client, target: &Target) -> Events {
    let kind = &target.kind;
    let resource = ApiResource {
        group: kind.group.clone(),
        version: kind.version.clone(),
        api_version: kind.api_version.clone(),
        kind: kind.kind.clone(),
        plural: kind.plural.clone(),
    };
    let api: Api<Unread> = match &target.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let given = |selector: &String| Some(selector.clone()).filter(|selector| !selector.is_empty());
    let config = watcher::Config {
        label_selector: given(&target.labels),
        field_selector: target.name.as_ref().map(|name| format!("metadata.name={name}")).or(given(&target.fields)),
        page_size: Some(PAGE_SIZE),
        timeout: Some(WATCH_SECONDS),
        ..watcher::Config::default()
    };
    watcher(api, config).boxed()
}

impl Watch {
    async fn next(&mut self) -> WatchEvent {
        loop {
            let pause = std::mem::take(&mut self.pause);
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
            let client = || paced(self.cluster.client().clone(), self.openings.clone());
            let events = self.events.get_or_insert_with(|| start(client(), &self.target));
            let step = if self.listing {
                tokio::time::timeout(PAGE_DEADLINE, events.next()).await.ok().flatten()
            } else {
                events.next().await
            };
            let error = match step {
                Some(Ok(event)) => return self.translate(event),
                Some(Err(error)) => self.classify(error),
                None => {
                    self.events = None;
                    Error::Timeout(PAGE_DEADLINE)
                }
            };
            if self.back_off(&error) {
                return WatchEvent::Unavailable(error);
            }
        }
    }

    fn translate(&mut self, event: watcher::Event<Unread>) -> WatchEvent {
        self.listing = matches!(event, watcher::Event::Init | watcher::Event::InitApply(_));
        match event {
            watcher::Event::Init => WatchEvent::Listing,
            watcher::Event::InitApply(unread) => WatchEvent::Listed(unread.object),
            watcher::Event::InitDone => WatchEvent::Synced,
            watcher::Event::Apply(unread) => WatchEvent::Applied(unread.object),
            watcher::Event::Delete(unread) => WatchEvent::Deleted(unread.object),
        }
    }

    fn classify(&mut self, error: watcher::Error) -> Error {
        let error = match error {
            watcher::Error::InitialListFailed(cause)
            | watcher::Error::WatchStartFailed(cause)
            | watcher::Error::WatchFailed(cause) => cause.into(),
            watcher::Error::WatchError(status) => kube::Error::Api(status).into(),
            other => Error::Invalid(other.to_string()),
        };
        // The watcher would resume from the same version for ever, also where the server has refused that version.
        let needs_list = [StatusCode::FORBIDDEN, StatusCode::NOT_FOUND, StatusCode::GONE, StatusCode::GATEWAY_TIMEOUT];
        if error.status().is_some_and(|status| needs_list.contains(&status)) {
            self.events = None;
        }
        error
    }

    /// Sets the pause and logs the failure. It says whether the kind is unavailable, as opposed to the server.
    fn back_off(&mut self, error: &Error) -> bool {
        let is_forbidden = error.is_forbidden() && !self.openings.lock().excuses_refusal();
        if self.last_failure.elapsed() > HEALTHY_AFTER + FORBIDDEN_PAUSE * u32::from(is_forbidden) {
            self.failures = 0;
        }
        self.pause = retry_delay(self.failures);
        if is_forbidden {
            let refused = &self.cluster.0.refused_watches.0;
            if refused.lock().insert(collection(&self.target), Instant::now()).is_none() {
                tracing::warn!(watch = %self.target, %error, "Watching is forbidden, so changes there are not noticed");
            }
            self.pause = FORBIDDEN_PAUSE;
        } else if self.failures == 0 && error.status() != Some(StatusCode::GONE) {
            tracing::info!(watch = %self.target, %error, "A watch failed and is tried again");
        }
        if error.is_not_found() {
            self.cluster.forget_kinds(&self.target.kind.api_version);
        }
        self.failures = self.failures.saturating_add(1);
        self.last_failure = Instant::now();
        is_forbidden || error.is_not_found()
    }
}
