//! Seeded histories of edits, failures, retries, kills and other writers, in which each workload must roll exactly when
//! its configuration has changed.

use http::StatusCode;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::fake::Fault;

const SEEDS: u64 = 8;
const STEPS: usize = 40;

/// `ONCE` is written only by the run that finds it different, and `HASH` differs in every run.
const CONFIGURATION: [&str; 3] = [
    "- k8s: {kind: ConfigMap, namespace: shop, name: web, definition: {data: {A: '{{ a }}', UNUSED: '{{ unused }}'}}}\n",
    "- k8s: {kind: ConfigMap, namespace: shop, name: web, definition: {data: {ONCE: '{{ once }}'}}}\n  \
       when: lookup('k8s', kind='ConfigMap', namespace='shop', resource_name='web').data.ONCE | default('') != once\n",
    "- k8s: {kind: Secret, namespace: shop, name: db, definition: {stringData: \
       {PASS: '{{ pass }}', HASH: '{{ word }}{{ 999999999 | random }}'}}}\n",
];
const WEB: &str = "
- k8s:
    apply: true
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web, namespace: shop}
      spec:
        template:
          spec:
            containers:
              - name: web
                env:
                  - {name: A, valueFrom: {configMapKeyRef: {name: web, key: A}}}
                  - {name: B, valueFrom: {configMapKeyRef: {name: web, key: ONCE}}}
";
/// Each workload, with the parts of the spec that its pods depend on.
const WORKLOADS: [(&str, &str, &[&str]); 2] =
    [("Deployment", "web", &["a", "once"]), ("StatefulSet", "db", &["pass", "word", "image"])];

fn disturb(fixture: &mut Fixture, random: &mut StdRng, keys: &[&str]) {
    match random.random_range(0..12) {
        0..5 => {
            let (key, value) = (keys.choose(random).unwrap(), ["p", "q", "r"].choose(random).unwrap());
            fixture.edit(&format!("{{{key}: {value}}}"));
        }
        5 => fixture.patch("Secret", "db", &format!("{{stringData: {{THEIRS: t{}}}}}", random.random::<u8>())),
        6 => fixture.patch("Secret", "db", "{stringData: {PASS: drifted}}"),
        7 => fixture.patch("ConfigMap", "web", "{data: {A: drifted}}"),
        8 => fixture.delete("ConfigMap", "web"),
        9 => drop(fixture.restart()),
        _ => {
            let path = ["/configmaps", "/secrets", "/deployments", "/statefulsets"].choose(random).unwrap();
            let faults =
                [Fault::LoseAnswer, Fault::Refuse(StatusCode::CONFLICT), Fault::Refuse(StatusCode::UNAUTHORIZED)];
            fixture.fake.fail_next("PATCH", &format!("{path}/"), *faults.choose(random).unwrap());
        }
    }
}

#[test]
fn each_workload_rolls_exactly_when_its_configuration_has_changed() {
    let mut rollouts = 0;
    for seed in 0..SEEDS {
        let mut random = StdRng::seed_from_u64(seed);
        let is_configuration_first = seed % 2 == 0;
        let mut role = [&CONFIGURATION[..], &[WEB, DATABASE]].concat();
        role.rotate_right(if is_configuration_first { 0 } else { 2 });
        role.push("- acme.test.act:\n");
        // New pods that come before their new configuration are rightly replaced twice.
        let keys = &["a", "once", "unused", "pass", "word", "image"][..if is_configuration_first { 6 } else { 5 }];
        let mut fixture = Fixture::installed(&role, "{a: p, once: p, unused: p, pass: p, word: p, image: p}");
        let wanted = |spec: &Map, keys: &[&str]| keys.iter().map(|key| spec.get(key).cloned()).collect::<Vec<_>>();
        let mut in_pods = WORKLOADS.map(|(_, _, keys)| wanted(&fixture.spec, keys));
        for step in 0..STEPS {
            (0..random.random_range(0..4)).for_each(|_| disturb(&mut fixture, &mut random, keys));
            let mut tasks = role.clone();
            if random.random_bool(0.4) {
                tasks.insert(random.random_range(0..=role.len()), "- fail:\n");
            }
            let before = WORKLOADS.map(|(kind, name, _)| fixture.generation_of(kind, name));
            let (failure, _) = fixture.try_run(&tasks);
            for (((kind, name, keys), before), in_pods) in WORKLOADS.into_iter().zip(before).zip(&mut in_pods) {
                let (made, wanted) = (fixture.generation_of(kind, name) - before, wanted(&fixture.spec, keys));
                let owed = i64::from(*in_pods != wanted);
                assert!(
                    made == owed || (made == 0 && failure.is_some()),
                    "seed {seed}, step {step}: {name} rolled {made} times"
                );
                if made == 1 {
                    (*in_pods, rollouts) = (wanted, rollouts + 1);
                }
            }
            if failure.is_some() && random.random_bool(0.5) {
                fixture.restart();
            }
        }
    }
    assert!(rollouts > SEEDS * 4, "only {rollouts} rollouts");
}
