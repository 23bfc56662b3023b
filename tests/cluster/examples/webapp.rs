//! A WebApp's pods and settings.

use rolecall_tests::{Project, Signal, Value, eventually, json};

use super::{create_shop, edit, named, pod_template, serve, shop};
use crate::restart::writes_of_restart;

fn pod_spec(project: &Project) -> Value {
    pod_template(project, "Deployment", "shop")["spec"].take()
}

fn settings(project: &Project) -> Value {
    serde_json::from_str(project.data("shop-settings")["settings.json"].as_str().unwrap()).unwrap()
}

#[test]
fn an_image_is_enough_for_a_web_server_a_worker_a_cache_and_a_database() {
    let (project, app) = shop(json!({}));
    let pod = pod_spec(&project);
    for name in ["web", "worker"] {
        assert_eq!(named(&pod["containers"], name)["image"], "example.com/shop:latest");
        assert_eq!(named(&pod["containers"], name)["args"], json!([name]));
    }
    assert_eq!(named(&pod["containers"], "cache")["image"], "redis:7");
    assert_eq!(pod_template(&project, "StatefulSet", "shop-postgres")["spec"]["containers"][0]["image"], "postgres:16");
    for (kind, name) in [("Deployment", "shop"), ("StatefulSet", "shop-postgres")] {
        let labels = &pod_template(&project, kind, name)["metadata"]["labels"];
        assert_eq!(project.wait("Service", name)["spec"]["selector"], *labels);
    }
    assert_eq!(app["status"]["url"], format!("http://shop.{}.svc", project.ns));
}

#[test]
fn a_restart_writes_nothing() {
    let (project, operator) = serve();
    project.reconciled(&create_shop(&project, json!({"ingressType": "Ingress", "hostname": "shop.example.com"})));
    project.reconciled(&project.create_example("Memcached", "cache", json!({"cacheMegabytes": 1024})));
    project.settle();
    operator.stop(Signal::SIGTERM);
    assert_eq!(writes_of_restart(&project, 2, || project.example_operator().start()), [""; 0]);
}

#[test]
fn images_arguments_and_size_follow_the_spec() {
    let (project, app) = shop(json!({"version": "1.10"}));
    assert_eq!(app["status"]["image"], "example.com/shop:1.10");

    let spec = json!({
        "version": "sha256:0123", "imagePullPolicy": "Always", "replicas": 3, "cacheImage": "redis:8",
        "webArgs": ["serve", "--port=9000"], "workerArgs": [], "containerPort": 9000, "postgresImage": "postgres:16.4",
    });
    edit(&project, &app, spec.clone());
    let pod = pod_spec(&project);
    let web = named(&pod["containers"], "web");
    assert_eq!(web["image"], "example.com/shop@sha256:0123");
    assert_eq!(web["imagePullPolicy"], "Always");
    assert_eq!(web["args"], spec["webArgs"]);
    assert_eq!(web["ports"][0]["containerPort"], 9000);
    assert_eq!(named(&pod["containers"], "worker")["args"], Value::Null);
    assert_eq!(named(&pod["containers"], "cache")["image"], "redis:8");
    assert_eq!(project.wait("Deployment", "shop")["spec"]["replicas"], 3);
    let database = pod_template(&project, "StatefulSet", "shop-postgres");
    assert_eq!(database["spec"]["containers"][0]["image"], "postgres:16.4");
}

#[test]
fn placement_reaches_both_workloads_with_its_keys_intact_and_can_be_removed() {
    let placement = json!({
        "imagePullSecrets": [{"name": "registry"}],
        "priorityClassName": "important",
        "nodeSelector": {"example.com/diskType": "ssd"},
        "tolerations": [{"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 30}],
    });
    let (project, app) = shop(placement.clone());
    let pods = || [pod_spec(&project), pod_template(&project, "StatefulSet", "shop-postgres")["spec"].take()];
    let fields = placement.as_object().unwrap();
    for pod in pods() {
        fields.iter().for_each(|(field, value)| assert_eq!(pod[field], *value, "{field}"));
    }

    edit(&project, &app, fields.keys().map(|field| (field, Value::Null)).collect());
    for pod in pods() {
        fields.keys().for_each(|field| assert_eq!(pod[field], Value::Null, "{field}"));
    }
}

#[test]
fn each_container_has_its_own_resources() {
    let limit = |memory| json!({"limits": {"memory": memory, "ephemeral-storage": "1Gi"}});
    let (project, app) = shop(json!({
        "webResources": limit("1Gi"), "workerResources": limit("2Gi"),
        "cacheResources": limit("3Gi"), "postgresResources": limit("4Gi"),
    }));
    let resources = |name| named(&pod_spec(&project)["containers"], name)["resources"].clone();
    assert_eq!(["web", "worker", "cache"].map(resources), ["1Gi", "2Gi", "3Gi"].map(limit));
    let database = pod_template(&project, "StatefulSet", "shop-postgres");
    assert_eq!(database["spec"]["containers"][0]["resources"], limit("4Gi"));

    edit(&project, &app, json!({"webResources": {"limits": {"memory": "5Gi"}}, "workerResources": null}));
    assert_eq!(["web", "worker"].map(resources), [limit("5Gi"), json!({})]);
}

#[test]
fn extra_volumes_are_mounted_in_web_and_worker() {
    let volume = json!({"name": "media", "persistentVolumeClaim": {"claimName": "media"}});
    let mount = json!({"name": "media", "mountPath": "/media", "readOnly": true});
    let (project, _) = shop(json!({"extraVolumes": [volume], "extraVolumeMounts": [mount]}));
    let pod = pod_spec(&project);
    assert_eq!(*named(&pod["volumes"], "media"), volume);
    let mounted = |name| named(&named(&pod["containers"], name)["volumeMounts"], "media");
    assert_eq!(["web", "worker", "cache"].map(mounted), [&mount, &mount, &Value::Null]);
}

#[test]
fn extra_settings_arrive_literally_and_a_change_rolls_the_pods() {
    let extra = json!({"pageSize": 50, "MOTD": "{{ 6 * 7 }}: \"é\"\n- x", "CACHE_URL": {"nestedKey": [true]}});
    let (project, app) = shop(json!({"extraSettings": extra}));
    let written = settings(&project);
    extra.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(written[name], *value, "{name}"));

    let before = pod_template(&project, "Deployment", "shop");
    edit(&project, &app, json!({"extraSettings": {"pageSize": 51}}));
    assert_eq!(settings(&project)["pageSize"], 51);
    assert_ne!(pod_template(&project, "Deployment", "shop"), before);
}

#[test]
fn cookies_are_secure_under_tls_unless_switched() {
    let (project, app) = shop(json!({"csrfCookieSecure": true}));
    let switches = || ["SESSION_COOKIE_SECURE", "CSRF_COOKIE_SECURE"].map(|name| settings(&project)[name].take());
    assert_eq!(switches(), [false, true]);

    let tls =
        json!({"ingressType": "Ingress", "hostname": "a.example.com", "tlsSecret": "tls", "csrfCookieSecure": false});
    edit(&project, &app, tls);
    assert_eq!(switches(), [true, false]);
}

#[test]
fn the_schema_refuses_what_the_role_could_not_do() {
    let (project, app) = shop(json!({}));
    for (spec, cause) in [
        (json!({"image": null}), "spec.image: Required"),
        (json!({"serviceType": "Other"}), "Unsupported value"),
        (json!({"ingressType": "Route"}), "needs a hostname"),
        (json!({"postgresStorageSize": "1Ti"}), "cannot be changed"),
    ] {
        let path = project.cluster.path_of(&app);
        let reply = project.cluster.request("PATCH", &path, "application/merge-patch+json", &json!({"spec": spec}));
        let message = reply.unwrap().body["message"].to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_second_run_writes_nothing() {
    let (project, operator) = serve();
    let spec = json!({"ingressType": "Ingress", "hostname": "shop.example.com", "deleteDatabase": true});
    let app = project.reconciled(&create_shop(&project, spec));
    project.settle();

    let (mark, logged) = (project.mark(), operator.log().len());
    project.cluster.patch(&app, json!({"metadata": {"annotations": {"example.com/poke": "1"}}}));
    eventually("the second run", || operator.log()[logged..].contains("trigger"));
    project.settle();
    assert_eq!(project.writes_since(mark), []);
}
