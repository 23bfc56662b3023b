//! Marks on their way through tasks, files and commands, and what a spec's text may read.

use std::sync::Arc;

use rolecall_engine::{
    ArgSpec, Args, ChildEnvironment, Context, Engine, ModuleResult, Outcome, Param, Registry, Settings, module,
};
use rolecall_template::{Origin, Result, Text, Value, map, vault};

use crate::play::Play;

fn failure(play: &Play, tasks: &str) -> String {
    match play.run_with(tasks, |_| {}) {
        Outcome::Failed(failure) => failure.to_string(),
        other => panic!("{tasks}: {other:?}"),
    }
}

/// A play that has read `open+Sesame` from a Secret, and whose object's editor has guessed it.
fn with_secret() -> Play {
    let play = Play::new().with("password", Value::from("open+Sesame").secret()).with("guess", "open+Sesame");
    play.options.secrets.add_encoded(&"b3BlbitTZXNhbWU=".into());
    play
}

#[test]
fn a_failure_shows_no_form_of_a_secret() {
    for task in [
        "{fail: {msg: 'not {{ password | upper }}'}}",
        "{name: 'use {{ password }}', fail: {msg: 'not ********'}}",
        "{shell: 'echo not {{ password | urlencode }} >&2; exit 1'}",
        "{shell: 'echo not $KEY >&2; exit 1', environment: {KEY: '{{ password | reverse }}'}}",
        "{shell: 'echo not $(echo b3BlbitTZXNhbWU= | base64 -d) >&2; exit 1'}",
        "{debug: {msg: \"{{ lookup('pipe', 'echo not ' ~ password[2:] ~ ' >&2; exit 1') }}\"}}",
        "{slurp: {src: '/not {{ password }}'}}",
        "{copy: {content: x, dest: '/not {{ password }}/x'}}",
        "{fail: {msg: 'not {{ item }}'}, loop: ['{{ password }}']}",
    ] {
        let message = failure(&with_secret(), &format!("    - {task}"));
        assert!(message.contains("not ********"), "{task}: {message}");
        assert!(!["sesame", "emases"].iter().any(|word| message.to_lowercase().contains(word)), "{task}: {message}");
    }
}

#[test]
fn an_argument_spec_does_not_quote_a_secret_that_it_has_converted() {
    for (kind, secret) in [("list", "open,4711"), ("path", "/4711"), ("int", "4711"), ("json", "4711")] {
        let task =
            format!("    - validate_argument_spec: {{argument_spec: {{key: {{type: {kind}, choices: [open]}}}}}}");
        let message = failure(&Play::new().with("key", Value::from(secret).secret()), &task);
        assert!(message.contains(": ********") && !message.contains(&format!(": {secret}")), "{kind}: {message}");
    }
    let inner = "{key: {type: dict, options: {pin: {choices: [open]}}}}";
    let play = Play::new().with("key", Value::from("pin=Sesame").secret());
    let message = failure(&play, &format!("    - validate_argument_spec: {{argument_spec: {inner}}}"));
    assert!(message.contains("got: ********"), "{message}");
}

#[test]
fn a_failure_shows_no_variable_that_a_spec_has_named_in_a_path_or_a_command() {
    let (value, named) = (std::env::var("CARGO_MANIFEST_DIR").unwrap(), "/nowhere/$CARGO_MANIFEST_DIR/x");
    for task in [
        "slurp: {src: '{{ place }}'}",
        "copy: {content: x, dest: '{{ place }}'}",
        "command: 'ls {{ place | quote }}'",
        "command: {argv: [ls, '{{ place }}']}",
        "debug: {msg: \"{{ lookup('password', '/dev/null' ~ place) }}\"}",
    ] {
        let message = failure(&Play::new().with("place", Text::new(named, Origin::Spec)), &format!("    - {task}"));
        assert!(message.contains("/nowhere/") && !message.contains(&value), "{task}: {message}");
    }
    let own = "    - slurp: {src: '/nowhere/$CARGO_MANIFEST_DIR'}";
    let message = failure(&Play::new(), own);
    assert!(message.contains(&value), "{message}");
}

#[test]
fn a_failure_does_not_confirm_a_guess() {
    for task in
        ["fail: {msg: 'no {{ guess }}'}", "shell: 'echo no {{ guess }} >&2; exit 1'", "fail: {msg: no open+Sesame}"]
    {
        let message = failure(&with_secret(), &format!("    - {task}"));
        assert!(message.contains("no open+Sesame"), "{task}: {message}");
    }
}

#[test]
fn a_secret_that_a_command_prints_stays_secret_and_is_written_whole() {
    let play = with_secret();
    let tasks = "    - {command: 'echo key={{ password }}', register: printed}
    - copy: {dest: out, content: '{{ printed.stdout }}'}
    - fail: {msg: \"{{ printed.stdout | upper }} {{ lookup('file', 'out') }}\"}";
    assert!(failure(&play, tasks).ends_with("KEY=******** key=********"));
    assert_eq!(play.read("out"), "key=open+Sesame");
}

#[test]
fn an_item_that_succeeded_keeps_its_secrets_when_another_fails() {
    let tasks = "    - block: [{command: '{{ item }}', loop: ['echo {{ password }}', 'false']}]
      rescue: [{fail: {msg: '<{{ ansible_failed_result.results[0].stdout }}>'}}]";
    assert!(failure(&with_secret(), tasks).ends_with("<********>"));
}

#[test]
fn credentials_in_parameters_are_secret_from_then_on() {
    let play = Play::new().with("token", "t0ken-from-the-spec");
    let tasks = "    - {command: 'true postgres://app:in-the-url@db/app'}
    - {uri: {url: 'ftp:', headers: {X-Vault-Token: '{{ token }}'}}, ignore_errors: true}
    - {shell: 'echo in-the-url >&2; exit 1', register: echoed, ignore_errors: true}
    - fail: {msg: '{{ echoed.stderr }} and {{ token }}'}";
    assert!(failure(&play, tasks).ends_with("******** and ********"));
}

#[test]
fn a_no_log_that_calls_a_lookup_ends() {
    Play::new()
        .succeeds("    - {debug: {msg: \"{{ lookup('env', 'A') }}\"}, no_log: \"{{ lookup('env', 'A') == '' }}\"}");
}

#[test]
fn a_digest_survives_facts_files_commands_and_loops() {
    for tasks in [
        "[{command: 'date +%N-{{ size }}', register: r}, {set_fact: {made: '{{ r.stdout | b64encode }}'}}]",
        "[{command: 'date +%N', environment: {A: '{{ size }}'}, register: r}, {set_fact: {made: '{{ r.stdout_lines[0] }}'}}]",
        "[{copy: {dest: in, content: 'a{{ size }}'}}, {command: cat in, register: r}, {set_fact: {made: '{{ r.stdout }}'}}]",
        "[{copy: {dest: in, content: 'a{{ size }}'}}, {set_fact: {made: \"{{ lookup('pipe', 'cat in') }}\"}}]",
        "[{copy: {dest: f, content: \"{{ now() }} {{ size }}\\n\"}}, {set_fact: {made: \"{{ lookup('file', 'f') }}\"}}]",
        "[{shell: 'date +%N-{{ size }} > f'}, {slurp: {src: f}, register: r}, {set_fact: {made: '{{ r.content }}'}}]",
        "[{setup: {gather_subset: date_time}}, {set_fact: {made: '{{ ansible_date_time.iso8601_micro }} {{ size }}'}}]",
        "[{set_fact: {made: \"{{ lookup('password', '/dev/null', length=size + 9) }}\"}}]",
        "[{set_fact: {many: '{{ pods | length > 2 }}'}}, {set_fact: {made: '{{ size }}-{% if many %}a{% endif %}'}}]",
        "[{set_fact: {many: '{{ pods | length > size }}'}}, {set_fact: {same: '{{ many }}'}}, {set_fact: {made: 'is {{ same }}'}}]",
        "[{set_fact: {made: 'is {{ many }}'}, vars: {many: '{{ pods | length > size }}'}}]",
        "[{set_fact: {mode: 'of {{ size }}'}, when: 'pods | length > 2'}, {set_fact: {made: \"{{ mode | default('solo') }}\"}}]",
        "[{set_fact: {mode: 'a{{ size }}'}}, {set_fact: {mode: b}, when: pods}, {set_fact: {made: '{{ mode }}'}}]",
        "[{set_fact: {mode: a}, when: 'pods | length > size'}, {set_fact: {mode: b}, when: 'pods | length <= size'}, {set_fact: {made: '{{ mode }}'}}]",
        "[{set_fact: {all: []}}, {set_fact: {all: '{{ all + [item.ip ~ size] }}'}, loop: '{{ pods }}'}, {set_fact: {made: '{{ all | join }}'}}]",
    ] {
        let digest = |size: i32, pod_count: usize| {
            let pods = Value::from_iter((0..pod_count).map(|index| map! { "ip" => format!("10.0.0.{index}") }));
            let play = Play::new().with("size", size).with("pods", pods.volatile(&"pods".into()));
            let report = play.report(&format!("    - block: {tasks}"), |_| {});
            report
                .facts
                .get("made")
                .unwrap_or_else(|| panic!("{tasks}: {:?}", report.outcome))
                .to_text()
                .stable_digest()
        };
        let first = digest(1, 2);
        assert!(first.is_some(), "{tasks}");
        assert_eq!([digest(1, 0), digest(1, 3)], [first; 2], "{tasks}");
        assert_ne!(digest(2, 2), first, "{tasks}");
    }
}

#[test]
fn a_spec_reads_the_roles_plain_variables_and_nothing_that_the_run_has_learned() {
    let tasks = "    - {set_fact: {fact: 1}}
    - {command: 'true', register: result}
    - {setup: {gather_subset: env}}
    - {fail: {msg: 'is {{ note }}'}, loop: [1], vars: {plain: '{{ 6 * 7 }}', lazy: '{{ fact }}'}}";
    let message = |name: &str| {
        let mut play =
            Play::new().with("note", Text::new(format!("{{{{ {name} }}}}"), Origin::Spec)).with("expanded", 1);
        play.options.private_vars.push("expanded".into());
        failure(&play, tasks)
    };
    assert!(message("plain").ends_with("is 42"));
    for name in [
        "fact",
        "lazy",
        "result.rc",
        "item",
        "expanded",
        "ansible_env",
        "ansible_facts",
        "vars",
        "hostvars",
        "environment",
    ] {
        assert!(message(name).contains("may not read"), "{name}");
    }
}

#[test]
fn a_fact_that_is_set_again_is_steady_again() {
    let play = Play::new().with("pods", Value::from_iter([1]).volatile(&"pods".into()));
    let tasks =
        "    - {set_fact: {mode: a}, when: pods}\n    - {set_fact: {mode: a}}\n    - {set_fact: {made: '{{ mode }}'}}";
    assert_eq!(play.report(tasks, |_| {}).facts.get("made").unwrap().to_text().stable_digest(), None);
}

#[test]
fn a_keyword_or_an_include_that_is_refused_shows_no_secret() {
    for task in [
        "{include_tasks: '{{ password }}.yml'}",
        "{ping: {}, delegate_to: '{{ password }}'}",
        "{debug: {}, loop: [1], loop_control: {loop_var: '{{ password }}'}}",
    ] {
        let message = failure(&with_secret(), &format!("    - {task}"));
        assert!(message.contains("********") && !message.contains("Sesame"), "{task}: {message}");
    }
}

#[test]
fn debug_shows_the_part_of_a_fact_that_a_spec_names_but_no_fact_of_its_choice() {
    let play = Play::new().with("name", Text::new("sizes", Origin::Spec));
    let facts = "    - {set_fact: {sizes: {sizes: 3}}}";
    play.succeeds(&format!(
        "{facts}\n    - {{debug: {{var: 'sizes.{{{{ name }}}}'}}, register: r}}\n    - assert: {{that: \"r['sizes.sizes'] | int == 3\"}}"
    ));
    play.fails(&format!("{facts}\n    - debug: {{var: '{{{{ name }}}}'}}"), "may not read");
}

#[test]
fn a_spec_does_not_read_the_item_of_an_outer_loop() {
    let play = Play::new().with("note", Text::new("{{ outer }}", Origin::Spec));
    play.write("outer.yml", "- {include_tasks: inner.yml, loop: [1]}");
    play.write("inner.yml", "- debug: {msg: '{{ note }}'}");
    play.fails("    - {include_tasks: outer.yml, loop: [a], loop_control: {loop_var: outer}}", "may not read");
}

#[test]
fn a_spec_does_not_read_a_vault_file() {
    for (name, read) in [("", "key"), (", name: kept", "kept.key")] {
        let mut settings = Settings::default();
        settings.template.vault_passwords.push(b"sesame".into());
        let play = Play::with_engine(Engine::new(settings, Registry::with_builtins()))
            .with("note", Text::new(format!("{{{{ {read} }}}}"), Origin::Spec));
        play.write("vault.yml", vault::encrypt(b"key: private", b"sesame", "default", None).unwrap());
        let tasks = format!(
            "    - include_vars: {{file: vault.yml{name}}}\n    - assert: {{that: {read} == 'private'}}\n    - debug: {{var: note}}"
        );
        play.fails(&tasks, "may not read");
    }
}

#[test]
fn the_path_of_a_runs_kubeconfig_is_no_input_of_a_command() {
    struct Proxy(&'static str);
    impl ChildEnvironment for Proxy {
        fn variables(&self) -> Result<Vec<(String, String)>> {
            Ok(vec![("KUBECONFIG".into(), self.0.into())])
        }
    }
    let [first, second] = ["/run/1", "/run/2"].map(|path| {
        let mut play = Play::new();
        play.options.child_environment = Some(Arc::new(Proxy(path)));
        let tasks = "    - {command: \"echo {{ lookup('env', 'KUBECONFIG') }}\", register: r}";
        play.report(tasks, |_| {}).facts.get("r").unwrap().get("stdout").unwrap().to_text().stable_digest().unwrap()
    });
    assert_eq!(first, second);
}

#[test]
fn what_a_role_computes_and_writes_to_a_secret_is_secret_from_then_on() {
    fn write_secret(args: &Args, context: &Context<'_>) -> ModuleResult {
        context.secrets().add_written(&args.get("text").unwrap().to_text(), false);
        Ok(map! {})
    }
    for (task, read, shown) in [
        ("{set_fact: {key: \"{{ 'hunter' ~ 2 }}\"}}", "key", "********"),
        ("{set_fact: {key: {inner: '{{ 99 | random | hash }}'}}}", "key.inner", "********"),
        ("{command: date +%s%N, register: r}", "r.stdout", "********"),
        ("{set_fact: {key: postgres}}", "key", "postgres"),
    ] {
        let mut registry = Registry::with_builtins();
        registry.add_module("test.secrets.write", module(ArgSpec::new([Param::raw("text")]), write_secret));
        let tasks = format!(
            "    - {task}\n    - test.secrets.write: {{text: '{{{{ {read} }}}}'}}\n    - fail: {{msg: 'is {{{{ {read} }}}}'}}"
        );
        let message = failure(&Play::with_registry(registry), &tasks);
        assert!(message.ends_with(&format!("is {shown}")), "{task}: {message}");
    }
}

#[test]
fn a_diff_shows_no_secret_that_the_file_held() {
    for edit in [
        "lineinfile: {path: settings, line: port=1}",
        "blockinfile: {path: settings, block: port=1}",
        "replace: {path: settings, regexp: end, replace: port=1}",
        "copy: {dest: settings, content: port=1}",
        "template: {dest: settings, src: settings.j2}",
    ] {
        let play = with_secret();
        play.write("settings.j2", "port=1 {{ password | upper }}");
        let tasks = format!(
            "    - copy: {{dest: settings, content: 'key={{{{ password }}}} end'}}
    - {{{edit}, diff: true, register: edited}}
    - fail: {{msg: '{{{{ edited.diff }}}}'}}"
        );
        let message = failure(&play, &tasks);
        assert!(message.contains("key=******** end") && message.contains("port=1"), "{edit}: {message}");
        assert!(!message.to_lowercase().contains("sesame"), "{edit}: {message}");
    }
}

#[test]
fn to_yaml_writes_an_opened_vault_as_the_vault_until_it_has_been_printed() {
    let mut settings = Settings::default();
    settings.template.vault_passwords = vec![b"key".to_vec()];
    let sealed = "$ANSIBLE_VAULT;1.1;AES256\n\
        33326332323037396139623631373164326132666436633961396166343763393437336536393039\n\
        6264643733313637393832653766613938643162653462660a626462666662623265363163336330\n\
        65373134393634343036306430343763363262326438366233666433353739663433313962626636\n\
        3133353732626534350a373138643531333036633538656236333364393934373664303136666664\n\
        3338\n";
    let play = Play::with_engine(Engine::new(settings, Registry::with_builtins()));
    let play = play.with("token", Value::object(rolecall_template::objects::Vaulted::new(sealed)));
    play.succeeds(
        "    - set_fact: {printed: '{{ token }}'}
    - copy: {dest: sealed, content: \"{{ {'a': token} | to_yaml }}\"}
    - copy: {dest: open, content: \"{{ [printed, token | string] | to_yaml }}\"}",
    );
    assert_eq!(play.read("sealed"), format!("a: !vault |\n  {}\n", sealed.trim_end().replace('\n', "\n  ")));
    assert_eq!(play.read("open"), "[fern, fern]\n");
}
