//! Which kinds the server has. They are asked for when first needed, kept, and asked for again on a miss.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use rolecall_template::Value;

use super::expectations::PATIENCE;
use super::kind::api_path;
use super::{ApiResource, Cluster, Request, Result, found};
use crate::object::{items, split_api_version, texts};

/// One answer with every kind, which servers give from 1.30 on.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const NEW_KIND_POLL: Duration = Duration::from_millis(50);
const CORE: &str = "v1";

type Kinds = Arc<[Arc<ApiResource>]>;

#[derive(Default)]
pub(super) struct Discovery {
    by_api_version: Mutex<HashMap<String, Kinds>>,
    all: Mutex<Option<Kinds>>,
    /// Whose turn it is to ask about a group's version, so that runs which start together ask once.
    turns: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    /// The names in CRDs that this process has just written.
    expected: Mutex<HashMap<String, Instant>>,
}

impl Discovery {
    /// One that starts with the kinds that this one has found.
    pub(super) fn fork(&self) -> Self {
        Self { by_api_version: Mutex::new(self.by_api_version.lock().clone()), ..Self::default() }
    }

    fn known(&self, api_version: &str) -> Option<Kinds> {
        self.by_api_version.lock().get(api_version).cloned()
    }

    fn turn(&self, api_version: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(api_version).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(api_version.to_owned(), Arc::downgrade(&turn));
        turn
    }
}

impl Cluster {
    /// Finds a kind as the modules do: by its name, plural, singular or short name, and in any group if `api_version`
    /// names none. `None` means that the server has no such kind now, or more than one.
    pub async fn find_kind(&self, api_version: &str, name: &str) -> Result<Option<Arc<ApiResource>>> {
        let (group, version) = split_api_version(api_version);
        let mut known = self.connection.discovery.known(api_version);
        let mut turn = None;
        if known.is_none() {
            turn = Some(self.in_scope(self.connection.discovery.turn(api_version).lock_owned()).await?);
            known = self.connection.discovery.known(api_version);
        }
        if let Some(kind) = known.as_ref().and_then(|kinds| choose(kinds, version, name)) {
            return Ok(Some(kind));
        }
        if group.is_empty() && (known.is_some() || version != CORE) {
            let all = self.connection.discovery.all.lock().clone();
            if let Some(kind) = all.and_then(|kinds| choose(&kinds, version, name)) {
                return Ok(Some(kind));
            }
        }
        loop {
            let mut kind = None;
            if !group.is_empty() || version == CORE {
                kind = choose(&self.discover(api_version).await?, version, name);
            }
            if kind.is_none() && group.is_empty() {
                kind = choose(&self.all_kinds().await?, version, name);
            }
            if kind.is_some() || !self.is_expected(name) {
                return Ok(kind);
            }
            drop(turn.take());
            self.pause(NEW_KIND_POLL).await?;
        }
    }

    /// Every version of every kind that the server has now.
    pub async fn all_kinds(&self) -> Result<Arc<[Arc<ApiResource>]>> {
        let mut kinds = match self.connection.discovery.known(CORE) {
            Some(kinds) => kinds.to_vec(),
            None => self.discover(CORE).await?.to_vec(),
        };
        let answer = self.call(&Request::get("/apis").accept(AGGREGATED)).await?;
        kinds.extend(items(&answer, &["items"]).iter().flat_map(aggregated_kinds).map(Arc::new));
        let kinds: Kinds = kinds.into();
        *self.connection.discovery.all.lock() = Some(kinds.clone());
        Ok(kinds)
    }

    /// The names of the API groups that the server has now, without the core group.
    pub async fn api_groups(&self) -> Result<Vec<String>> {
        let answer = self.call(&Request::get("/apis")).await?;
        Ok(items(&answer, &["groups"]).iter().filter_map(|group| group.str_at(&["name"])).map(str::to_owned).collect())
    }

    /// The server's answer at `/version`.
    pub async fn version(&self) -> Result<Value> {
        self.call(&Request::get("/version")).await
    }

    /// Drops what is known of a group's version, because its CRDs have changed.
    pub fn forget_kinds(&self, api_version: &str) {
        self.connection.discovery.by_api_version.lock().remove(api_version);
        *self.connection.discovery.all.lock() = None;
    }

    /// Notes that `crd` was just written, so that a search for its kind waits until it is served.
    pub(super) fn expect_kind(&self, crd: &Value) {
        let group = crd.str_at(&["spec", "group"]).unwrap_or_default();
        for version in items(crd, &["spec", "versions"]).iter().filter_map(|version| version.str_at(&["name"])) {
            self.forget_kinds(&format!("{group}/{version}"));
        }
        let names = ["kind", "plural", "singular"].into_iter().filter_map(|key| crd.str_at(&["spec", "names", key]));
        let names = names.chain(texts(crd, &["spec", "names", "shortNames"]));
        let mut expected = self.connection.discovery.expected.lock();
        expected.retain(|_, since| since.elapsed() < PATIENCE);
        expected.extend(names.map(|name| (name.to_owned(), Instant::now())));
    }

    fn is_expected(&self, name: &str) -> bool {
        self.connection.discovery.expected.lock().get(name).is_some_and(|since| since.elapsed() < PATIENCE)
    }

    async fn discover(&self, api_version: &str) -> Result<Kinds> {
        let kinds: Kinds = self.fetch_kinds(api_version).await?.into();
        if !kinds.is_empty() {
            self.connection.discovery.by_api_version.lock().insert(api_version.to_owned(), kinds.clone());
        }
        Ok(kinds)
    }

    async fn fetch_kinds(&self, api_version: &str) -> Result<Vec<Arc<ApiResource>>> {
        let answer = match found(self.call(&Request::get(api_path(api_version))).await) {
            // An extension server that is down has no kinds, and must not hide those of the others.
            Err(error)
                if error.status() == Some(http::StatusCode::SERVICE_UNAVAILABLE) && !is_built_in(api_version) =>
            {
                None
            }
            answer => answer?,
        };
        let answer = answer.unwrap_or_default();
        let resources = items(&answer, &["resources"]);
        let kinds = resources.iter().filter(|resource| !text(resource, "name").contains('/')).map(|resource| {
            let plural = text(resource, "name");
            let subresources = resources
                .iter()
                .filter_map(|other| other.str_at(&["name"])?.strip_prefix(&plural)?.strip_prefix('/'))
                .map(str::to_owned);
            Arc::new(ApiResource {
                kind: text(resource, "kind"),
                singular: text(resource, "singularName"),
                namespaced: resource.get("namespaced").is_some_and(Value::is_truthy),
                subresources: subresources.collect(),
                plural,
                ..common_fields(api_version, api_version == CORE, resource)
            })
        });
        Ok(kinds.collect())
    }
}

fn is_built_in(api_version: &str) -> bool {
    !split_api_version(api_version).0.contains('.')
}

fn text(value: &Value, key: &str) -> String {
    value.str_at(&[key]).unwrap_or_default().to_owned()
}

/// The fields that both forms of discovery spell alike.
fn common_fields(api_version: &str, preferred: bool, resource: &Value) -> ApiResource {
    let (group, version) = split_api_version(api_version);
    let list = |key| texts(resource, &[key]).map(str::to_owned).collect();
    ApiResource {
        group: group.to_owned(),
        version: version.to_owned(),
        api_version: api_version.to_owned(),
        short_names: list("shortNames"),
        categories: list("categories"),
        verbs: list("verbs"),
        preferred,
        ..ApiResource::default()
    }
}

fn aggregated_kinds(group: &Value) -> Vec<ApiResource> {
    let name = crate::object::name(group).unwrap_or_default();
    let mut kinds = Vec::new();
    // Versions come in order of preference.
    for (rank, version) in items(group, &["versions"]).iter().enumerate() {
        let api_version = format!("{name}/{}", text(version, "version"));
        kinds.extend(items(version, &["resources"]).iter().filter_map(|resource| {
            Some(ApiResource {
                kind: resource.str_at(&["responseKind", "kind"]).filter(|kind| !kind.is_empty())?.to_owned(),
                plural: text(resource, "resource"),
                singular: text(resource, "singularResource"),
                namespaced: resource.str_at(&["scope"]) == Some("Namespaced"),
                subresources: items(resource, &["subresources"]).iter().map(|sub| text(sub, "subresource")).collect(),
                ..common_fields(&api_version, rank == 0, resource)
            })
        }));
    }
    kinds
}

/// The one kind of `version` that answers to `name`, trying each sort of name in turn.
fn choose(kinds: &[Arc<ApiResource>], version: &str, name: &str) -> Option<Arc<ApiResource>> {
    let sorts: [fn(&ApiResource, &str) -> bool; 4] = [
        |kind, name| kind.kind == name,
        |kind, name| kind.plural == name,
        |kind, name| kind.singular == name,
        |kind, name| kind.short_names.iter().any(|short| short == name),
    ];
    sorts.iter().find_map(|answers| {
        let matches = || kinds.iter().filter(|kind| kind.version == version && answers(kind, name));
        // OpenShift serves one kind under two plurals, of which only one has all the verbs.
        let best = matches().max_by_key(|kind| kind.verbs.len())?;
        matches().all(|kind| kind.group == best.group).then(|| best.clone())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind(group: &str, name: &str, plural: &str) -> Arc<ApiResource> {
        let (group, kind, plural) = (group.into(), name.into(), plural.into());
        Arc::new(ApiResource { group, version: "v1".into(), kind, plural, ..ApiResource::default() })
    }

    #[test]
    fn a_name_that_two_groups_share_finds_nothing() {
        let kinds = [kind("a.io", "Ingress", "ingresses"), kind("b.io", "Ingress", "doors")];
        assert!(choose(&kinds, "v1", "Ingress").is_none());
        assert_eq!(choose(&kinds, "v1", "doors").unwrap().group, "b.io");
        assert!(choose(&kinds, "v2", "doors").is_none());
    }
}
