use rolecall_kubernetes::ROLE_FIELD_MANAGER;
use serde_json::{Value as Json, json};

use super::writers::LAST_APPLIED;
use super::*;
use crate::watches::sample;
use crate::{FIELD_MANAGER, from_json};

/// An object's metadata, which each write changes as the API server would. A second passes before each.
struct App {
    metadata: Json,
    clock: u8,
}

impl App {
    fn new() -> Self {
        Self { metadata: json!({"uid": "first", "annotations": {}, "managedFields": []}), clock: 0 }
    }

    fn created(manager: &str, version: &str) -> Self {
        let mut app = Self::new();
        app.write(manager, "Update", version, json!({"f:spec": {".": {}}}));
        app
    }

    fn entries(&mut self) -> &mut Vec<Json> {
        self.metadata["managedFields"].as_array_mut().unwrap()
    }

    fn write(&mut self, manager: &str, operation: &str, version: &str, fields: Json) -> &mut Self {
        self.clock += 1;
        let (api_version, time) = (format!("example.com/{version}"), format!("2026-01-01T00:00:{:02}Z", self.clock));
        self.entries().retain(|old| {
            old["manager"] != manager || (operation == "Update" && old["apiVersion"] != api_version.as_str())
        });
        let entry = json!({
            "manager": manager, "operation": operation, "apiVersion": api_version, "time": time, "fieldsV1": fields,
        });
        self.entries().push(entry);
        self
    }

    fn update(&mut self, manager: &str, version: &str) -> &mut Self {
        self.write(manager, "Update", version, json!({"f:spec": {"f:size": {}}}))
    }

    fn apply(&mut self, manager: &str, version: &str) -> &mut Self {
        self.write(manager, "Apply", version, json!({"f:spec": {"f:size": {}}}))
    }

    /// An apply that changes no field, and so gives its entry no new time.
    fn apply_same(&mut self, manager: &str, version: &str) -> &mut Self {
        let time = self.entries().iter().find(|entry| entry["manager"] == manager).map(|entry| entry["time"].clone());
        self.apply(manager, version).entries().last_mut().unwrap()["time"] = json!(time);
        self
    }

    fn set_last_applied(&mut self, version: &str, annotations: Json) {
        let manifest = json!({"apiVersion": format!("example.com/{version}"), "kind": "App", "metadata": annotations});
        self.metadata["annotations"][LAST_APPLIED] = json!(manifest.to_string());
    }

    fn client_apply(&mut self, version: &str) -> &mut Self {
        self.set_last_applied(version, json!({}));
        let fields = json!({"f:metadata": {"f:annotations": {format!("f:{LAST_APPLIED}"): {}}}});
        self.write("kubectl-client-side-apply", "Update", version, fields)
    }

    /// Makes it again from a backup that was read in v2.
    fn restore(&mut self, manager: &str, operation: &str) -> &mut Self {
        let keys = self.metadata["annotations"].as_object().unwrap().keys();
        let annotations: serde_json::Map<_, _> = keys.map(|key| (format!("f:{key}"), json!({}))).collect();
        self.metadata["uid"] = json!(format!("restored at {}", self.clock));
        self.entries().clear();
        let fields = json!({"f:spec": {".": {}}, "f:metadata": {"f:annotations": annotations}});
        self.write(manager, operation, "v2", fields)
    }

    fn write_status(&mut self, version: &str) -> &mut Self {
        self.write(FIELD_MANAGER, "Update", version, json!({"f:status": {"f:conditions": {}}}))
    }

    fn choice(&self) -> (&'static str, Choice) {
        let versions = ["v1beta1", "v2", "v1"];
        let choice = choose(&versions.map(|each| sample(each, "")), &from_json(json!({"metadata": self.metadata})));
        (versions[choice.watch], choice)
    }

    /// The choice of an operator that may not write the record.
    fn unrecorded(&self) -> &'static str {
        self.choice().0
    }

    /// The choice, which is then recorded and must stand as it is.
    fn served(&mut self) -> &'static str {
        let (version, choice) = self.choice();
        if let Some(record) = choice.record {
            self.metadata["annotations"][annotation::CHOSEN_VERSION] = json!(record);
        }
        let (again, choice) = self.choice();
        assert_eq!((again, choice.record), (version, None));
        version
    }
}

#[test]
fn whoever_passes_by_moves_nothing_with_or_without_a_record() {
    let mut app = App::created("kubectl-create", "v1");
    for manager in ["kubectl-label", "kubectl-edit", "Mozilla", "autoscaler", ROLE_FIELD_MANAGER] {
        assert_eq!(app.update(manager, "v2").unrecorded(), "v1");
    }
    assert_eq!(app.served(), "v1");
    app.entries().remove(0);
    assert_eq!(app.update("another", "v2").served(), "v1");
}

#[test]
fn a_console_that_made_an_object_does_not_move_it_by_an_edit() {
    let mut app = App::created("Mozilla", "v1");
    assert_eq!(app.update("Mozilla", "v2").unrecorded(), "v1");
    assert_eq!((app.served(), app.update("Mozilla", "v2").served()), ("v1", "v1"));
}

#[test]
fn each_kind_of_declaration_moves_it_up_and_down() {
    let declarations: [fn(&mut App, &str); 3] = [
        |app, version| _ = app.apply("flux", version),
        |app, version| _ = app.client_apply(version),
        |app, version| _ = app.update("helm", version),
    ];
    for declare in declarations {
        let (mut recorded, mut unrecorded) = (App::created("helm", "v1"), App::created("helm", "v1"));
        assert_eq!(recorded.served(), "v1");
        for version in ["v2", "v1beta1", "v2", "v1"] {
            declare(&mut recorded, version);
            declare(&mut unrecorded, version);
            assert_eq!((recorded.served(), unrecorded.unrecorded()), (version, version));
        }
    }
}

#[test]
fn a_declaration_in_the_same_second_counts() {
    let mut app = App::created("kubectl-create", "v2");
    app.served();
    for (manager, version) in [("a", "v1"), ("b", "v1beta1")] {
        app.clock -= 1;
        assert_eq!(app.apply(manager, version).served(), version);
    }
}

#[test]
fn a_rollback_in_the_same_second_counts_and_the_loss_of_a_field_does_not() {
    let mut app = App::new();
    let write = |app: &mut App, version, spec: Json| {
        app.clock = 0;
        app.write("helm", "Update", version, json!({"f:spec": spec})).served()
    };
    assert_eq!(write(&mut app, "v1", json!({".": {}, "f:image": {}})), "v1");
    assert_eq!(write(&mut app, "v2", json!({"f:size": {}})), "v2");
    assert_eq!(write(&mut app, "v1", json!({".": {}})), "v2");
    assert_eq!(write(&mut app, "v1", json!({".": {}, "f:size": {}})), "v1");
}

#[test]
fn an_old_declaration_does_not_come_back_but_a_repeated_one_does() {
    let mut app = App::new();
    assert_eq!(app.client_apply("v1").apply("argocd", "v1").served(), "v1");
    assert_eq!(app.apply("flux", "v2").served(), "v2");
    app.entries().retain(|entry| entry["manager"] != "flux");
    assert_eq!(app.served(), "v2");
    assert_eq!(app.client_apply("v1").served(), "v2");
    assert_eq!((app.client_apply("v2").served(), app.client_apply("v1").served()), ("v2", "v1"));
    assert_eq!((app.apply("flux", "v2").served(), app.apply("argocd", "v1").served()), ("v2", "v1"));
}

#[test]
fn of_declarations_made_while_the_operator_was_away_the_last_counts() {
    let mut app = App::created("helm", "v1");
    app.served();
    assert_eq!(app.client_apply("v2").update("helm", "v1").served(), "v1");
}

#[test]
fn an_apply_that_changes_only_the_version_counts_whatever_its_time() {
    let mut app = App::created("kubectl-create", "v1");
    assert_eq!((app.served(), app.apply_same("flux", "v2").served()), ("v1", "v2"));

    let mut app = App::new();
    assert_eq!(app.apply("flux", "v1").client_apply("v1").served(), "v1");
    assert_eq!(app.apply_same("flux", "v2").served(), "v2");

    let mut app = App::created("kubectl-client-side-apply", "v1");
    assert_eq!(app.write_status("v1").apply_same("flux", "v2").unrecorded(), "v2");
    assert_eq!(App::new().client_apply("v1").apply_same("flux", "v2").unrecorded(), "v2");
    assert_eq!(App::new().apply_same("flux", "v1").client_apply("v2").unrecorded(), "v2");
}

#[test]
fn an_old_apply_that_a_restore_puts_back_into_managed_fields_moves_nothing() {
    let mut app = App::new();
    app.apply("argocd", "v2").served();
    assert_eq!(app.apply("flux", "v1").served(), "v1");
    let entries = app.entries().clone();
    app.metadata["creationTimestamp"] = json!("2026-01-01T00:00:03Z");
    app.restore("velero-server", "Update").served();
    *app.entries() = entries;
    assert_eq!(app.served(), "v1");
}

#[test]
fn a_declaration_that_came_before_its_version_was_watched_counts_once_it_is() {
    let once_v3_is_watched = |app: &App| {
        let watches = ["v1", "v2", "v3"].map(|each| sample(each, ""));
        watches[choose(&watches, &from_json(json!({"metadata": app.metadata}))).watch].gvk.version.clone()
    };
    let mut app = App::created("helm", "v1");
    assert_eq!((app.served(), app.update("helm", "v3").served()), ("v1", "v1"));
    assert_eq!(once_v3_is_watched(&app), "v3");

    app.restore("helm", "Update").entries()[0]["apiVersion"] = json!("example.com/v3");
    assert_eq!(app.served(), "v1");
    assert_eq!(once_v3_is_watched(&app), "v1");
}

#[test]
fn a_restore_moves_nothing_whoever_makes_it() {
    for (manager, operation) in [("velero-server", "Update"), ("kubectl-create", "Update"), ("kubectl", "Apply")] {
        let mut app = App::created("kubectl-create", "v1");
        app.served();
        app.set_last_applied("v2", json!({}));
        assert_eq!(app.restore(manager, operation).served(), "v1");
        assert_eq!(app.restore(manager, operation).apply("flux", "v1beta1").served(), "v1beta1");
    }
    assert_eq!(App::new().client_apply("v1").restore("velero-server", "Update").unrecorded(), "v1");
}

#[test]
fn replacing_an_object_with_its_own_copy_moves_nothing() {
    let mut app = App::new();
    app.client_apply("v1").served();
    app.set_last_applied("v2", app.metadata["annotations"].clone());
    let fields = json!({"f:metadata": {"f:annotations": {format!("f:{LAST_APPLIED}"): {}}}});
    assert_eq!(app.write("kubectl-replace", "Update", "v2", fields).served(), "v1");
}

#[test]
fn subresources_other_fields_and_unwatched_versions_declare_nothing() {
    let mut app = App::created("helm", "v1");
    app.apply("autoscaler", "v2").entries()[1]["subresource"] = json!("scale");
    app.write("labeller", "Apply", "v2", json!({"f:metadata": {}})).apply("flux", "v3");
    app.apply(ROLE_FIELD_MANAGER, "v2");
    assert_eq!((app.unrecorded(), app.served(), app.apply("flux", "v3").served()), ("v1", "v1", "v1"));
}

#[test]
fn a_role_that_made_the_object_is_its_author() {
    assert_eq!(App::created(ROLE_FIELD_MANAGER, "v1").served(), "v1");
}

#[test]
fn without_a_watched_writer_the_highest_version_serves() {
    assert_eq!((App::new().served(), App::created("helm", "v1alpha1").served()), ("v2", "v2"));
}

#[test]
fn a_damaged_record_or_one_of_an_unwatched_version_is_made_anew() {
    for record in ["{", r#"{"version":"v0"}"#] {
        let mut app = App::created("helm", "v1");
        app.metadata["annotations"][annotation::CHOSEN_VERSION] = json!(record);
        assert_eq!(app.served(), "v1");
    }
}

#[test]
fn an_object_that_was_served_before_there_were_records_keeps_its_role() {
    let mut app = App::created("kubectl-create", "v1");
    app.update("terraform", "v2").write_status("v2");
    assert_eq!((app.choice().1.reason, app.served()), (Reason::AlreadyServed, "v2"));

    let mut app = App::created("kubectl-create", "v1");
    assert_eq!(app.update("terraform", "v2").write_status("v2").apply("flux", "v1").unrecorded(), "v1");
    assert_eq!(App::created("kubectl-create", "v1").write_status("v2").unrecorded(), "v1");
}

#[test]
fn a_pin_beats_all_else_and_leaves_the_record_alone() {
    let mut app = App::created("helm", "v1");
    app.metadata["annotations"][annotation::VERSION] = json!("example.com/v1beta1");
    assert_eq!((app.served(), app.apply("flux", "v2").served()), ("v1beta1", "v1beta1"));
    app.metadata["annotations"][annotation::VERSION] = json!("v9");
    assert_eq!(app.choice().1.reason, Reason::BadPin("v9".into()));
    app.metadata["annotations"][annotation::VERSION].take();
    assert_eq!(app.served(), "v2");
}

#[test]
fn a_kind_with_one_watched_version_gets_no_record() {
    let object = from_json(json!({"metadata": App::created("helm", "v2").metadata}));
    assert_eq!(choose(&[sample("v1", "")], &object), Choice { watch: 0, reason: Reason::Only, record: None });
}

#[test]
fn the_role_does_not_see_the_record() {
    let object = from_json(json!({"metadata": {"name": "one", "annotations": {annotation::CHOSEN_VERSION: "{}"}}}));
    assert_eq!(without_record(&object), from_json(json!({"metadata": {"name": "one"}})));
}
