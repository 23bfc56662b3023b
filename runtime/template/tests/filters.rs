//! What the recorded cases cannot show about Ansible's filters: limits, messages and the file system.

use rolecall_template::{Environment, ErrorKind, Result, Templar, Text, Value, filters, map};

fn evaluate(expression: &str, subject: impl Into<Value>) -> Result<Value> {
    Templar::new(&Environment::default(), &map! { "x" => subject.into() })
        .template(&Text::role(&format!("{{{{ {expression} }}}}")).into())
}

#[test]
fn filters_that_multiply_their_input_stop_at_a_limit() {
    let doubling = format!("x | json_query('{}')", ["[@, @][]"; 40].join(" | "));
    for expression in [
        "x | product(repeat=30)",
        "[] | product(repeat=10 ** 12)",
        "x | permutations",
        "range(500000) | permutations",
        "x | combinations(100)",
        "'a' | comment(prefix_count=10 ** 12)",
        "x | to_json(indent=10 ** 12)",
        "('a' * 100000) | regex_replace('.+', '\\g<0>' * 1000)",
        "x | json_query('(' * 500)",
        "x | json_query('a.' * 5000)",
        &doubling,
    ] {
        let error = evaluate(expression, (0..200).collect::<Value>()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Limit, "{expression}: {error}");
        assert!(error.message().contains("limit"), "{error}");
    }
}

#[test]
fn a_misspelt_option_or_function_gets_a_suggestion() {
    for (expression, meant) in [
        ("x | to_nice_yaml(indnet=2)", "indent"),
        ("x | urlsplit('hostnam')", "hostname"),
        ("x | json_query('lenght(@)')", "length"),
    ] {
        let error = evaluate(expression, "text").unwrap_err().to_string();
        assert!(error.contains(&format!("did you mean '{meant}'")), "{error}");
    }
}

#[test]
fn realpath_follows_links_as_far_as_they_exist_and_ends_on_a_loop() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    std::fs::create_dir_all(root.join("a/b")).unwrap();
    std::os::unix::fs::symlink("a/b", root.join("link")).unwrap();
    std::os::unix::fs::symlink("loop", root.join("loop")).unwrap();
    let resolved = |path| evaluate("x | realpath", &*root.join(path)).unwrap();
    assert_eq!(resolved("link/../absent"), Value::from(&*root.join("a/absent")));
    assert_eq!(resolved("loop"), Value::from(&*root.join("loop")));
}

#[test]
fn fileglob_finds_files_that_are_not_hidden() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["b.yml", "a.yml", ".hidden.yml"] {
        std::fs::write(folder.path().join(name), "").unwrap();
    }
    std::fs::create_dir(folder.path().join("folder.yml")).unwrap();
    let found = evaluate("x | fileglob | map('basename')", &*folder.path().join("**.yml")).unwrap();
    assert_eq!(found, Value::from_iter(["a.yml", "b.yml"]));
}

#[test]
fn choices_and_salts_without_a_seed_differ() {
    for expression in ["(2 ** 128) | random", "x | password_hash('md5')", "range(40) | shuffle"] {
        assert_ne!(evaluate(expression, "secret").unwrap(), evaluate(expression, "secret").unwrap());
    }
}

#[test]
fn whatever_reads_the_host_is_impure() {
    let all = [filters::filters(), filters::tests()].concat();
    assert!(all.iter().any(|builtin| builtin.name == "expandvars" && builtin.reads_host));
    assert!(!all.iter().any(|builtin| builtin.reads_host && builtin.pure));
}
