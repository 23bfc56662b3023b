//! The items of a `k8s` loop, in flight together where their order cannot show.
//!
//! The *window* holds the items that have been admitted and have yet to get their turn. They are of one kind and have
//! different names. An item that cannot join is *held*: it is the last in the window, and goes in its turn.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};

use rolecall_engine::{Args, Context, ModuleResult, Pipeline};
use rolecall_template::{Map, Value, limits};
use smol_str::SmolStr;

use super::definitions;
use super::k8s::{Task, load};
use crate::access::Early;
use crate::object::{items, split_api_version};
use crate::run::{Verb, Write};
use crate::{Access, Session, Target};

/// At 20 ms a round trip, this many keep an API server as busy as one run should.
const WINDOW: usize = 16;
/// An object in flight is held several times over, so large ones fill the window sooner.
const WINDOW_BYTES: usize = 1 << 20;
/// A loop whose items are all held looks ahead at every so many.
const LONGEST_BACKOFF: usize = 32;

/// Which writes to one object of a kind have no bearing on the next object.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Independent {
    All,
    /// A change or a deletion may take away the operator's own rights, which a role does last.
    Creations,
    /// New objects are served in order, or the first to claim something keeps it.
    Deletions,
}

/// It gives `None` for a custom kind, and for those that steer the server itself, as CRDs, webhooks and quotas do.
fn independent_writes(group: &str, kind: &str) -> Option<Independent> {
    match (group, kind) {
        ("", "ConfigMap" | "Secret" | "Service")
        | ("apps", "Deployment" | "StatefulSet" | "DaemonSet")
        | ("autoscaling", "HorizontalPodAutoscaler")
        | ("batch", "CronJob")
        | ("networking.k8s.io", "NetworkPolicy")
        | ("policy", "PodDisruptionBudget") => Some(Independent::All),
        ("", "Namespace" | "ServiceAccount") | ("rbac.authorization.k8s.io", _) => Some(Independent::Creations),
        ("", "Pod" | "PersistentVolumeClaim") | ("batch", "Job") | ("networking.k8s.io", "Ingress") => {
            Some(Independent::Deletions)
        }
        _ => None,
    }
}

/// Whether a Service names an address or a port of the nodes, which goes to whoever asks first.
fn claims_address(service: &Value) -> bool {
    let spec = |field| service.at(&["spec", field]);
    let addresses = spec("clusterIP").into_iter().chain(items(service, &["spec", "clusterIPs"]));
    let ports = items(service, &["spec", "ports"]).iter().filter_map(|port| port.get("nodePort"));
    let mut claims = addresses.chain(ports).chain(spec("healthCheckNodePort")).chain(spec("loadBalancerIP"));
    claims.any(|claim| claim.is_truthy() && claim.as_str() != Some("None"))
}

/// Whether two objects of one kind act as one. A NetworkPolicy cuts off what no other in its namespace allows, which
/// may be the operator's own way to the server, so a role writes what allows first and deletes it last.
fn act_together(one: &Target, other: &Target) -> bool {
    one.key() == other.key() || (one.kind.is("networking.k8s.io", "NetworkPolicy") && one.namespace == other.namespace)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// It waits for its read, or for an earlier item that does.
    Undecided,
    /// Its write is in flight, or it needs none. Later items may follow.
    Clear,
    Held,
}

struct Item {
    index: usize,
    /// Its objects, if they could be loaded ahead.
    definitions: Option<Vec<Map>>,
    /// Its one object, if it may go ahead.
    target: Option<Target>,
    state: State,
    early: Early,
}

/// The state of one loop.
#[derive(Default)]
pub(super) struct Loop {
    window: VecDeque<Item>,
    /// Whether the last item has succeeded with a request. While the cache answers, looking ahead would only cost.
    is_busy: bool,
    /// How many more items go one by one before the next look ahead, and how many did before the last.
    backoff: (usize, usize),
    /// Whether each namespace that was asked about has no quota.
    quota_free: RefCell<HashMap<SmolStr, bool>>,
}

impl Loop {
    /// The target of an item's one object, if it may share the window.
    fn target(&self, definitions: &[Map], args: &Args, context: &Context<'_>) -> Option<Target> {
        let [definition] = definitions else { return None };
        let (group, kind) = (split_api_version(definition.get_str("apiVersion")?).0, definition.get_str("kind")?);
        let is_independent =
            independent_writes(group, kind)? != Independent::Deletions || args.str("state") == Some("absent");
        let is_plain = !args.flag("append_hash") && args.get("validate").is_none();
        if !is_independent || !is_plain || (kind == "Service" && claims_address(&definition.clone().into())) {
            return None;
        }
        let access = Access::new(args, context).ok()?;
        let session = access.early_session()?;
        let target = Task::new(access, args, context).ok()?.target(definition).ok()?;
        let is_sibling = |other: &Target| other.kind.is(group, kind) && !act_together(other, &target);
        let joins = self.window.iter().all(|item| item.target.as_ref().is_some_and(is_sibling));
        (joins && target.name.is_some() && !session.is_owner(&target)).then_some(target)
    }

    /// Whether `write` may pass those of the items before `place`, which are all clear.
    fn may_pass(&self, place: usize, session: &Session, write: &Write<'_>) -> bool {
        let Target { kind, namespace, .. } = write.target;
        if !write.creates() && independent_writes(&kind.group, &kind.kind) == Some(Independent::Creations) {
            return false;
        }
        // Under a quota, order decides who gets in. An update counts against one only where it changes a Service's type.
        let counts = write.creates() || (kind.is("", "Service") && write.verb != Verb::Delete);
        let competes =
            |item: &Item| item.early.is_writing() && item.target.as_ref().is_some_and(|it| it.namespace == *namespace);
        let Some(namespace) = namespace.as_ref().filter(|_| counts && self.window.range(..place).any(competes)) else {
            return true;
        };
        *self.quota_free.borrow_mut().entry(namespace.clone()).or_insert_with(|| session.has_no_quota(namespace))
    }

    /// Runs the item at `place` as far as it gets without waiting for anything but its own read.
    fn run_ahead(&mut self, place: usize, args: &Args, context: &Context<'_>) -> Option<State> {
        let definition =
            self.window[place].target.as_ref().and(self.window[place].definitions.as_ref())?.first()?.clone();
        let (access, early) = (Access::new(args, context).ok()?, std::mem::take(&mut self.window[place].early));
        let is_next = self.window.range(..place).all(|item| item.state == State::Clear);
        let gate = |session: &Session, write: &Write<'_>| is_next && self.may_pass(place, session, write);
        let task = Task::new(access.resuming(early, Some(&gate)), args, context).ok()?;
        let needs_nothing = task.perform(definition).is_ok();
        let early = task.into_access().into_early();
        let state = if needs_nothing || early.is_skipped() || early.is_writing() {
            State::Clear
        } else if early.is_reading() || !is_next {
            State::Undecided
        } else {
            State::Held
        };
        self.window[place].early = early;
        Some(state)
    }
}

impl Pipeline for Loop {
    fn run(&mut self, index: usize, args: &Args, context: &Context<'_>) -> ModuleResult {
        let admitted = self.window.pop_front_if(|item| item.index == index);
        let (definitions, early) = admitted.map(|item| (item.definitions, item.early)).unwrap_or_default();
        (self.is_busy, self.backoff.0) = (false, self.backoff.0.saturating_sub(1));
        let definitions = definitions.map_or_else(|| load(args, context), Ok)?;
        let task = Task::new(Access::new(args, context)?.resuming(early, None), args, context)?;
        let result = task.perform_all(definitions)?;
        let access = task.into_access();
        self.is_busy = access.early_session().is_some() && access.into_early().has_asked();
        Ok(result)
    }

    fn wants_items(&self) -> bool {
        // Items that come in together wait for their reads together.
        let has_drained = self.window.len() <= WINDOW / 2;
        self.is_busy && self.backoff.0 == 0 && has_drained && self.window.iter().all(|item| item.state == State::Clear)
    }

    fn has_room(&self) -> bool {
        let definitions = self.window.iter().flat_map(|item| item.definitions.iter().flatten());
        let bytes: usize = definitions.map(|definition| limits::size_of(&definition.clone().into())).sum();
        self.window.len() < WINDOW
            && bytes < WINDOW_BYTES
            && self.window.back().is_none_or(|item| item.state != State::Held)
    }

    fn admit(&mut self, index: usize, args: &Args, context: &Context<'_>) {
        let definitions = if definitions::is_remote(args) { None } else { load(args, context).ok() };
        let target = definitions.as_ref().and_then(|definitions| self.target(definitions, args, context));
        self.window.push_back(Item { index, definitions, target, state: State::Undecided, early: Early::default() });
    }

    fn advance(&mut self, index: usize, args: &Args, context: &Context<'_>) -> bool {
        let Some(place) = self.window.iter().position(|item| item.index == index) else { return false };
        let state = self.run_ahead(place, args, context).unwrap_or(State::Held);
        self.window[place].state = state;
        if self.window.len() > 2 {
            self.backoff = (0, 0);
        } else if state == State::Held {
            let length = (2 * self.backoff.1).clamp(1, LONGEST_BACKOFF);
            self.backoff = (length, length);
        }
        state == State::Undecided
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_objects_fill_the_window_sooner() {
        let has_room_after_two = |bytes: usize| {
            let item = |index| Item {
                index,
                definitions: Some(vec![Map::new().with("data", "x".repeat(bytes))]),
                target: None,
                state: State::Clear,
                early: Early::default(),
            };
            Loop { window: [0, 1].map(item).into(), ..Loop::default() }.has_room()
        };
        assert_eq!([1000, WINDOW_BYTES / 2].map(has_room_after_two), [true, false]);
    }

    #[test]
    fn a_service_claims_what_it_names_but_not_what_the_server_chooses() {
        let claims = |spec: &str| claims_address(&serde_json::from_str(&format!(r#"{{"spec": {{{spec}}}}}"#)).unwrap());
        for spec in [r#""clusterIP": "10.0.0.9""#, r#""clusterIPs": ["::9"]"#, r#""ports": [{}, {"nodePort": 30080}]"#]
        {
            assert!(claims(spec), "{spec}");
        }
        assert!(claims(r#""loadBalancerIP": "192.0.2.9""#));
        for spec in [r#""clusterIP": "None""#, r#""clusterIP": """#, r#""type": "NodePort", "ports": [{"port": 80}]"#] {
            assert!(!claims(spec), "{spec}");
        }
    }
}
