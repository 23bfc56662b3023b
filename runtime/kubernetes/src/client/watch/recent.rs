//! Finds the members of a long list that were written just before it, such as while the operator was restarting.
//!
//! A list comes in the order of names, but the server can replay its last changes. That takes a guess at an earlier
//! version, so the replay only supplies names. The objects are read as of the list's version, and a failure costs time
//! and nothing else.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::{self, BoxStream};
use tokio::time::{Instant, timeout};

use super::changes::{Change, Changes, changes};
use super::list::{Page, identity};
use super::{HasWork, collection};
use crate::{Cluster, RawObject, Request, Target};

/// How many of the cluster's writes to look back over. The server may keep as few as a hundred for a kind.
const DISTANCES: [u64; 3] = [1000, 100, 10];
/// A replay has no end mark, but it comes in one burst.
const LULL: Duration = Duration::from_millis(20);
/// From one burst. With more than this to do, the workers are busy until the list has caught up.
const MOST_MEMBERS: usize = 16;

/// The members with work, newest first, of the list of `target` at `version`.
pub(super) fn members(
    cluster: &Cluster,
    target: &Target,
    version: u64,
    has_work: HasWork,
) -> BoxStream<'static, RawObject> {
    let replay =
        Replay { cluster: cluster.clone(), target: target.clone(), version, has_work, attempts: 0, changes: None };
    let bursts = stream::unfold(replay, |mut replay| async {
        let burst = replay.next_burst().await?;
        let Replay { cluster, target, version, .. } = &replay;
        let members = join_all(burst.iter().map(|object| as_listed(cluster, target, *version, object))).await;
        Some((stream::iter(members.into_iter().flatten()), replay))
    });
    bursts.flatten().boxed()
}

struct Replay {
    cluster: Cluster,
    target: Target,
    version: u64,
    has_work: HasWork,
    attempts: usize,
    changes: Option<Changes>,
}

impl Replay {
    /// The objects that the next burst leaves with work.
    async fn next_burst(&mut self) -> Option<Vec<RawObject>> {
        let mut latest = HashMap::default();
        let mut next = Some(self.next_object().await?);
        while let Some((revision, object)) = next {
            latest.insert(identity(&object), (revision, object));
            next = timeout(LULL, self.next_object()).await.ok().flatten();
        }
        let mut latest: Vec<_> = latest.into_values().collect();
        latest.sort_by_key(|(revision, _)| Reverse(*revision));
        let has_work = |object: &RawObject| (self.has_work)(&object.unpack(&self.target.kind));
        Some(latest.into_iter().map(|(_, object)| object).filter(has_work).take(MOST_MEMBERS).collect())
    }

    /// The next version of any object, up to the list's own.
    async fn next_object(&mut self) -> Option<(u64, RawObject)> {
        loop {
            let Some(replay) = &mut self.changes else {
                // Version 0 would have the server send every object.
                let start = self.version.saturating_sub(*DISTANCES.get(self.attempts)?).max(1);
                self.changes = Some(changes(&self.cluster, &self.target, &start.to_string(), Instant::now()));
                self.attempts += 1;
                continue;
            };
            match replay.next().await {
                Some(Ok(Change::Applied(object))) => {
                    let revision = object.header().resource_version.parse().ok();
                    match revision.filter(|revision| *revision <= self.version) {
                        Some(revision) => return Some((revision, object)),
                        None => (self.changes, self.attempts) = (None, DISTANCES.len()),
                    }
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => self.changes = None,
            }
        }
    }
}

/// `object` as the list of `target` at `version` has it, if it has.
async fn as_listed(cluster: &Cluster, target: &Target, version: u64, object: &RawObject) -> Option<RawObject> {
    let header = object.header();
    let mut member = Target::new(&target.kind, Some(&header.namespace), Some(&header.name));
    member.labels.clone_from(&target.labels);
    let request = Request::get(collection(&member))
        .selecting(&member)
        .query("resourceVersion", &version.to_string())
        .query("resourceVersionMatch", "Exact");
    Page::fetch(cluster, &request).await.ok()?.into_objects().pop()
}
