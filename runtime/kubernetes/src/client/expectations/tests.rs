use rolecall_template::{Origin, map, yaml};

use super::*;
use crate::PatchType;
use crate::fake::FakeCluster;

const SETTLED: &str = "{observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1}";
const NEW_IMAGE: &str = "{spec: {template: {spec: {containers: [{name: db, image: new}]}}}}";
const SECOND: Duration = Duration::from_secs(1);

fn read(text: &str) -> Value {
    yaml::parse(text, Origin::Data).unwrap()
}

#[derive(Clone)]
struct Fixture {
    fake: FakeCluster,
    cluster: Cluster,
}

impl Fixture {
    /// A cluster with the Deployment `db`.
    fn new(status: &str) -> Self {
        let fake = FakeCluster::offline();
        let cluster = fake.connect();
        cluster.connection.expectations.lock().has_controllers = true;
        let spec = "{replicas: 1, template: {metadata: {labels: {app: db}}}}";
        let db = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: db}}, spec: {spec}, status: {status}}}"
        );
        fake.add(read(&db).as_map().unwrap(), "shop").unwrap();
        Self { fake, cluster }
    }

    async fn patch(&self, path: &str, patch: &str) {
        self.cluster.send(&Request::patch(path, PatchType::Merge, &read(patch)).unwrap()).await.unwrap();
    }

    /// Has a controller write `patch` after `delay`.
    fn answer_in(&self, delay: Duration, path: String, patch: &'static str) {
        let fixture = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            fixture.patch(&path, patch).await;
        });
    }

    /// How long a read waits.
    async fn delay(&self, kind: &str, name: &str, labels: &str) -> Duration {
        let kind = self.cluster.find_kind("v1", kind).await.unwrap().unwrap();
        let started = Instant::now();
        self.cluster
            .await_answers(&Target::new(&kind, Some("shop"), Some(name)).selecting(labels, ""), |_| None)
            .await
            .unwrap();
        started.elapsed()
    }
}

const DB: &str = "/apis/apps/v1/namespaces/shop/deployments/db";

#[tokio::test(start_paused = true)]
async fn a_read_of_a_workload_or_its_pods_waits_until_there_are_new_pods() {
    for (kind, name, labels) in
        [("Deployment", "db", ""), ("Deployment", "", ""), ("Pod", "", "app=db"), ("Pod", "db-0", "")]
    {
        let fixture = Fixture::new(SETTLED);
        fixture.patch(DB, NEW_IMAGE).await;
        fixture.answer_in(
            SECOND / 4,
            format!("{DB}/status"),
            "{status: {observedGeneration: 2, updatedReplicas: null}}",
        );
        fixture.answer_in(SECOND, format!("{DB}/status"), "{status: {replicas: 2, updatedReplicas: 1}}");
        assert!((SECOND..PATIENCE).contains(&fixture.delay(kind, name, labels).await), "{kind} {name} {labels}");
    }
}

#[tokio::test(start_paused = true)]
async fn other_reads_and_writes_that_leave_the_spec_alone_cost_nothing() {
    let fixture = Fixture::new(SETTLED);
    fixture.patch(DB, "{metadata: {labels: {a: b}}}").await;
    fixture.patch(&format!("{DB}?dryRun=All"), NEW_IMAGE).await;
    fixture.fake.take_requests();
    fixture.delay("Deployment", "db", "").await;
    fixture.patch(DB, NEW_IMAGE).await;
    for (kind, name, labels) in
        [("Deployment", "web", ""), ("Pod", "", "app=web"), ("Pod", "web-0", ""), ("Secret", "db", "")]
    {
        assert_eq!(fixture.delay(kind, name, labels).await, Duration::ZERO);
    }
    assert!(!fixture.fake.take_requests().contains(&format!("GET {DB}")));
}

#[tokio::test(start_paused = true)]
async fn without_a_controller_only_the_first_read_waits_until_one_shows_up() {
    let fixture = Fixture::new("{}");
    fixture.patch(DB, NEW_IMAGE).await;
    assert_eq!(fixture.delay("Pod", "", "").await, PATIENCE);
    fixture.patch(DB, "{spec: {replicas: 2}}").await;
    assert_eq!(fixture.delay("Pod", "", "").await, Duration::ZERO);

    fixture.patch(&format!("{DB}/status"), "{status: {observedGeneration: 3}}").await;
    fixture.patch(DB, "{spec: {replicas: 3}}").await;
    assert_eq!(fixture.delay("Pod", "", "").await, PATIENCE);
}

#[tokio::test(start_paused = true)]
async fn a_read_after_a_scale_waits_for_the_added_pods() {
    let fixture = Fixture::new(SETTLED);
    fixture.patch(&format!("{DB}/scale"), "{spec: {replicas: 2}}").await;
    fixture.answer_in(SECOND / 4, format!("{DB}/status"), "{status: {observedGeneration: 2}}");
    fixture.answer_in(SECOND, format!("{DB}/status"), "{status: {replicas: 2, updatedReplicas: 2}}");
    assert!((SECOND..PATIENCE).contains(&fixture.delay("Pod", "", "app=db").await));
}

#[tokio::test(start_paused = true)]
async fn a_read_after_a_pods_deletion_waits_until_its_workload_misses_it() {
    let fixture = Fixture::new(SETTLED);
    let owner = "{kind: ReplicaSet, name: db-5f7, controller: true}";
    let pod = read(&format!(
        "{{metadata: {{namespace: shop, labels: {{pod-template-hash: 5f7}}, ownerReferences: [{owner}]}}}}"
    ));
    let reply = Reply::new(Default::default(), Default::default(), serde_json::to_vec(&pod).unwrap().into());
    fixture.cluster.expect_answer(&Request::delete("/api/v1/namespaces/shop/pods/db-5f7-x", &map! {}).unwrap(), &reply);
    fixture.answer_in(SECOND, format!("{DB}/status"), "{status: {readyReplicas: null}}");
    assert!((SECOND..PATIENCE).contains(&fixture.delay("Deployment", "db", "").await));
}

#[tokio::test(start_paused = true)]
async fn a_read_of_a_token_secret_waits_for_the_token() {
    let (fixture, secrets) = (Fixture::new(SETTLED), "/api/v1/namespaces/shop/secrets");
    for secret in ["{metadata: {name: plain}}", "{metadata: {name: token}, type: kubernetes.io/service-account-token}"]
    {
        fixture.cluster.send(&Request::post(secrets, &read(secret)).unwrap()).await.unwrap();
    }
    fixture.answer_in(SECOND, format!("{secrets}/token"), "{data: {token: YQ==}}");
    assert_eq!(fixture.delay("Secret", "plain", "").await, Duration::ZERO);
    assert!((SECOND..PATIENCE).contains(&fixture.delay("Secret", "token", "").await));
}
