//! Facts that are read before their `set_fact`: the mistakes that are mended, and the idioms that keep their meaning.
//!
//! Each idiom is the shape of a read in a public operator.

use std::sync::Arc;

use parking_lot::Mutex;
use rolecall_engine::{
    ArgSpec, Effects, Engine, Entry, Event, Module, Observer, Outcome, Registry, RunOptions, Settings, module,
};
use rolecall_template::{Map, Value, map};

/// A `k8s` task that is fed by a template which reads `late` on the left of `default`.
const READ: &str = "- {name: Read, k8s: {definition: \"{{ lookup('template', 'read.j2') }}\"}}\n";
const SET: &str = "- {name: Set, set_fact: {late: mine}}\n";

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Observer for Warnings {
    fn observe(&self, event: &Event<'_>) {
        if let Event::Warning { message } = event {
            self.0.lock().push((*message).to_owned());
        }
    }
}

struct Role {
    folder: tempfile::TempDir,
    options: RunOptions,
}

struct Ran {
    /// The `definition` of each `k8s` task.
    written: Vec<String>,
    warnings: Vec<String>,
    failure: Option<String>,
}

fn role(tasks: &[&str]) -> Role {
    let role = Role {
        folder: tempfile::tempdir().unwrap(),
        options: RunOptions { early_facts: true, ..RunOptions::default() },
    };
    role.file("tasks/main.yml", &tasks.concat()).file("templates/read.j2", "{{ late | default('stock') }}")
}

impl Role {
    fn file(self, path: &str, text: &str) -> Self {
        let path = self.folder.path().join("app").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
        self
    }

    fn spec(mut self, spec: Map) -> Self {
        self.options.extra_vars = spec;
        self
    }

    fn run(mut self) -> Ran {
        let (written, warnings) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Warnings::default()));
        let (mut registry, sink) = (Registry::with_builtins(), written.clone());
        let k8s = module(ArgSpec::default().open(), move |args, _| {
            sink.lock().extend(args.get("definition").map(Value::to_string));
            Ok(map! { "result" => "from the cluster" })
        });
        let k8s = k8s.with_effects(|args| Effects::WRITES_CLUSTER.with_if(args.may_be("wait", true), Effects::WAITS));
        registry.add_module("kubernetes.core.k8s", k8s);
        registry.add_module("acme.tools.undeclared", module(ArgSpec::default(), |_, _| Ok(Map::new())));
        self.options.control.skip_waits();
        self.options.observer = Some(warnings.clone());
        let settings = Settings { gathering: rolecall_engine::Gathering::Explicit, ..Settings::default() };
        let report = Engine::new(settings, registry).run(&Entry::Role(self.folder.path().join("app")), &self.options);
        let failure = if let Outcome::Failed(failure) = report.outcome { Some(failure.to_string()) } else { None };
        Ran { written: written.lock().clone(), warnings: warnings.0.lock().clone(), failure }
    }

    #[track_caller]
    fn assert_writes(self, expected: &[&str]) -> Ran {
        let ran = self.run();
        assert_eq!(
            (&ran.failure, ran.written.iter().map(String::as_str).collect::<Vec<_>>()),
            (&None, expected.to_vec())
        );
        ran
    }

    /// Asserts that the read finds nothing, as in Ansible, and that nothing is said about it.
    #[track_caller]
    fn assert_untouched(self) {
        assert_eq!(self.assert_writes(&["stock"]).warnings, [""; 0]);
    }
}

#[test]
fn a_fact_below_the_template_reaches_it_with_one_warning_that_names_both_tasks() {
    let twice = role(&[READ, SET]).file("templates/read.j2", "{{ late | default('a') }} {{ late | d('b') }}");
    let [warning] = &twice.assert_writes(&["mine mine"]).warnings[..] else { panic!("expected one warning") };
    assert!(
        ["'Read' at", "main.yml:1", "'late'", "'Set' at", "main.yml:2"].iter().all(|part| warning.contains(part)),
        "{warning}"
    );
}

#[test]
fn file_order_turns_the_rule_off() {
    let mut role = role(&[READ, SET]);
    role.options.early_facts = false;
    role.assert_untouched();
}

#[test]
fn the_condition_of_the_set_fact_decides() {
    let set = "- set_fact: {late: '{{ image }}'}\n  when: image | default('') | length\n";
    role(&[READ, set]).spec(map! { "image" => "mine" }).assert_writes(&["mine"]);
    role(&[READ, set]).assert_untouched();
}

#[test]
fn it_reaches_through_nested_lookups_jinja_includes_and_loops() {
    let read = "- k8s: {definition: \"{{ lookup('template', item) }}\"}\n  loop: [outer.j2, including.j2]\n";
    role(&[read, SET])
        .file("templates/outer.j2", "<{{ lookup('template', 'read.j2') }}>")
        .file("templates/including.j2", "({% include 'read.j2' %})")
        .assert_writes(&["<mine>", "(mine)"]);
}

#[test]
fn it_reaches_out_of_and_into_includes_and_roles() {
    let tasks = ["- include_tasks: read.yml\n", "- include_tasks: '{{ part }}.yml'\n  when: wanted\n"];
    let nested = |wanted: bool| {
        role(&tasks)
            .spec(map! { "part" => "later", "wanted" => wanted })
            .file("tasks/read.yml", READ)
            .file("tasks/later.yml", "- include_role: {name: other}\n  vars: {given: mine}")
            .file("../other/tasks/main.yml", "- block: [set_fact: {late: '{{ given }}'}]\n  when: true")
    };
    nested(true).assert_writes(&["mine"]);
    nested(false).assert_untouched();
}

#[test]
fn a_chain_of_late_facts_is_followed() {
    let chain = [
        READ,
        "- set_fact: {registry: quay}\n",
        "- {set_fact: {tag: never}, when: false}\n",
        "- set_fact: {late: \"{{ lazy }}:{{ tag | default('1') }}\"}\n  when: registry is defined\n",
    ];
    role(&chain).file("defaults/main.yml", "lazy: '{{ registry }}/app'").assert_writes(&["quay/app:1"]);
}

#[test]
fn only_the_missing_key_is_computed_and_only_for_that_read() {
    let set = "- set_fact: {late: '{{ known }}', mode: '{{ made.result }}'}\n";
    let reads = "{{ late | default('stock') }} {{ mode | default('prefer') }} {{ late is defined }}";
    let tasks = [READ, "- {k8s: {definition: '<{{ late is defined }}>'}, register: made}\n", set];
    role(&tasks)
        .spec(map! { "known" => "5433" })
        .file("templates/read.j2", reads)
        .assert_writes(&["5433 prefer False", "<False>"]);
}

#[test]
fn a_read_that_would_fail_the_run_is_served_in_any_task() {
    let tasks = [
        "- set_fact: {copy: \"{{ late is defined }} {{ lazy }}\"}\n",
        "- {k8s: {definition: '{{ item }} {{ copy }}'}, loop: ['{{ late }}']}\n",
        SET,
    ];
    role(&tasks).file("defaults/main.yml", "lazy: '{{ late | upper }}'").assert_writes(&["mine False MINE"]);
}

#[test]
fn a_failure_that_the_role_handles_stays_a_failure() {
    let rescued = "- block: [k8s: {definition: '{{ late }}'}]\n  rescue: [k8s: {definition: stock}]\n";
    role(&[rescued, SET]).assert_untouched();
    role(&["- {k8s: {definition: '{{ late }}'}, ignore_errors: true}\n", "- k8s: {definition: stock}\n", SET])
        .assert_untouched();
}

#[test]
fn a_condition_never_gets_an_early_fact() {
    let ran = role(&["- {k8s: {definition: x}, when: late == 'mine'}\n", SET]).run();
    assert!(ran.failure.unwrap().contains("'late' is undefined"));
    assert!(role(&["- assert: {that: late == 'mine'}\n", SET]).run().failure.unwrap().contains("'late' is undefined"));
    let guard = "- {k8s: {definition: stock}, when: \"lookup('template', 'read.j2') == 'stock'\"}\n";
    role(&[guard, SET]).assert_untouched();
}

#[test]
fn a_default_outside_a_template_that_feeds_a_write_is_left_alone() {
    role(&["- k8s: {definition: \"{{ late | default('stock') }}\"}\n", SET]).assert_untouched();
    role(&[&READ.replace("definition", "state: absent, definition"), SET]).assert_untouched();
    role(&["- set_fact: {text: \"{{ lookup('template', 'read.j2') }}\"}\n- k8s: {definition: '{{ text }}'}\n", SET])
        .assert_untouched();
}

#[test]
fn a_do_once_guard_or_a_test_for_the_users_own_value_keeps_its_meaning() {
    let guarded = "{{ late if late is defined else 'stock' }}";
    role(&[READ, SET]).file("templates/read.j2", guarded).assert_untouched();
    role(&[READ, "- {set_fact: {late: mine}, when: late is not defined}\n"]).assert_untouched();
}

#[test]
fn a_fact_for_another_host_or_made_of_what_add_host_sets_is_left_alone() {
    role(&[READ, "- {set_fact: {late: theirs}, delegate_to: db-1, delegate_facts: true}\n"]).assert_untouched();
    role(&[READ, "- add_host: {name: localhost, size: 2}\n", "- set_fact: {late: '{{ size }}'}\n"])
        .file("defaults/main.yml", "size: 1")
        .assert_untouched();
}

#[test]
fn an_accumulator_keeps_its_meaning() {
    role(&[READ, "- set_fact: {late: \"{{ late | default('') }}x\"}\n"]).assert_untouched();
    role(&[READ, "- {set_fact: {late: '{{ item }}'}, loop: [a]}\n"]).assert_untouched();
    role(&[READ, "- {include_tasks: set.yml, loop: [a]}\n"]).file("tasks/set.yml", SET).assert_untouched();
}

#[test]
fn a_fact_that_changes_between_phases_keeps_its_meaning() {
    role(&[READ, SET, "- set_fact: {late: again}\n"]).assert_untouched();
    role(&["- {include_tasks: set.yml, when: false}\n", READ, SET]).file("tasks/set.yml", SET).assert_untouched();
    role(&[READ, SET, "- {debug: {}, register: late}\n"]).assert_untouched();
}

#[test]
fn a_value_that_is_read_back_from_what_the_task_writes_keeps_its_meaning() {
    let read_back = "- set_fact: {late: \"{{ route.result | default('none') }}\"}\n";
    role(&[&READ.replace("name: Read", "register: route"), read_back]).assert_untouched();
    role(&[READ, "- {k8s: {}, register: route}\n", read_back]).assert_untouched();
    role(&["- {k8s: {}, register: route}\n", READ, "- {k8s: {}, register: route}\n", read_back]).assert_untouched();
}

#[test]
fn a_fact_whose_condition_is_not_settled_keeps_its_meaning() {
    let claim =
        "- {k8s: {}, register: claim}\n- block: [set_fact: {late: mine}]\n  when: claim.result | default(true)\n";
    role(&[READ, claim]).assert_untouched();
    let replaced = "- set_fact: {source: second}\n- set_fact: {late: '{{ source }}'}\n";
    role(&[READ, replaced]).file("defaults/main.yml", "source: first").assert_untouched();
}

#[test]
fn a_set_fact_that_may_not_be_reached_keeps_its_meaning() {
    role(&[READ, "- {meta: end_play, when: paused | default(false)}\n", SET]).assert_untouched();
    role(&[READ, "- block: [debug: {}]\n  rescue: [set_fact: {late: mine}]\n"]).assert_untouched();
    let unknown = "- {k8s: {}, register: next}\n- include_tasks: \"{{ next.result | default('other') }}.yml\"\n";
    role(&[READ, unknown, SET]).file("tasks/from the cluster.yml", "").file("tasks/other.yml", "").assert_untouched();
    role(&[READ, "- {set_fact: {late: mine}, tags: [never]}\n"]).assert_untouched();
}

#[test]
fn a_fact_behind_a_gate_keeps_its_meaning() {
    for gate in [
        "- assert: {that: true}\n",
        "- {fail: {}, when: false}\n",
        "- {debug: {}, failed_when: false}\n",
        "- {debug: {}, until: true}\n",
        "- {debug: {}, loop: [1], loop_control: {pause: 1}}\n",
        "- pause: {seconds: 1}\n",
        "- wait_for: {timeout: 0}\n",
        "- k8s: {wait: 'yes'}\n",
        "- k8s: {wait: '{{ 1 > 0 }}'}\n",
        "- {k8s: {}, module_defaults: {group/k8s: {wait: true}}}\n",
        "- command: 'true'\n",
        "- set_fact: {ready: \"{{ lookup('pipe', 'true') }}\"}\n",
        "- {debug: {}, with_lines: echo}\n",
        "- undeclared:\n",
        "- block: [debug: {}]\n  rescue: [fail: {}]\n",
        "- include_tasks: gate.yml\n",
    ] {
        let ran = role(&[READ, gate, SET]).file("tasks/gate.yml", "- assert: {that: true}").run();
        assert_eq!((ran.written, ran.failure), (vec!["stock".to_owned()], None), "{gate}");
    }
}

#[test]
fn other_tasks_the_readers_own_wait_and_a_gate_after_the_fact_are_no_gates() {
    let waiting = READ.replace("definition", "wait: true, definition");
    role(&[&waiting, "- k8s: {wait: false}\n- stat: {path: /}\n", SET, "- assert: {that: true}\n"])
        .assert_writes(&["mine"]);
}

#[test]
fn a_template_that_is_written_again_after_the_fact_is_staged() {
    let looped = "- {k8s: {definition: \"{{ lookup('template', item + '.j2') }}\"}, loop: [read]}\n";
    let lazy = "- k8s: {definition: '{{ manifest }}'}\n";
    for again in [READ, looped, lazy, "- include_tasks: read.yml\n"] {
        let staged = role(&[READ, SET, again]).file("tasks/read.yml", READ);
        let ran = staged.file("vars/main.yml", "manifest: \"{{ lookup('template', 'read.j2') }}\"").run();
        assert_eq!((ran.written, ran.warnings), (vec!["stock".to_owned(), "mine".to_owned()], vec![]), "{again}");
    }
    role(&[READ, SET, &READ.replace("read.j2", "other.j2")])
        .file("templates/other.j2", "x")
        .assert_writes(&["mine", "x"]);
}

#[test]
fn no_lookup_runs_twice_and_equal_calls_each_run() {
    let count = "{{ lookup('pipe', 'echo >> ' + role_path + '/log; wc -l < ' + role_path + '/log') }}";
    let read = "- k8s: {definition: \"{{ lookup('template', 'read.j2') }}\"}\n";
    role(&[read, SET, "- set_fact: {later: too}\n"])
        .file("templates/read.j2", &[count, count, "{{ late }}", count, "{{ later }}", count].join(" "))
        .assert_writes(&["1 2 mine 3 too 4"]);
}

#[test]
fn a_variable_that_a_file_or_a_computed_name_may_define_keeps_its_meaning() {
    role(&[READ, "- include_vars: more.yml\n", SET]).file("vars/more.yml", "late: filed").assert_untouched();
    role(&[READ, "- include_vars: more.yml\n", SET]).file("vars/more.yml", "other: filed").assert_writes(&["mine"]);
    role(&[READ, "- set_fact: {\"{{ 'la' }}te\": computed}\n", SET]).assert_untouched();
}

#[test]
fn only_a_pure_value_is_computed() {
    for value in [
        "lookup('pipe', 'echo x')",
        "now()",
        "9 | random",
        "'a' | password_hash",
        "'/' is exists",
        "[1].pop()",
        "lazy",
        "vars.keys() | length",
    ] {
        let set = format!("- set_fact: {{late: \"{{{{ {value} }}}}\"}}\n");
        role(&[READ, &set])
            .file("defaults/main.yml", "lazy: \"{{ lookup('password', '/dev/null') }}\"")
            .assert_untouched();
    }
    role(&[READ, "- set_fact: {late: \"{{ lookup('env', 'NO_SUCH_NAME') or 'mine' }}\"}\n"]).assert_writes(&["mine"]);
}

#[test]
fn dependencies_run_first_and_once() {
    let write = |name: &str| format!("- k8s: {{definition: {name}}}\n");
    role(&[&write("app")])
        .file("meta/main.yml", "dependencies: [db, base]")
        .file("../db/meta/main.yml", "dependencies: [base]")
        .file("../db/tasks/main.yml", &write("db"))
        .file("../base/tasks/main.yml", &write("base"))
        .assert_writes(&["base", "db", "app"]);
}
