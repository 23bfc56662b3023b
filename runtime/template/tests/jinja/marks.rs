//! Secret and volatile text keeps its marks, on the parts that deserve them and no others.

use rolecall_template::{Map, Origin, Value, map, yaml};

use crate::{Task, written};

type Digest = Option<[u8; 16]>;

fn digest(value: &Value) -> Digest {
    value.as_text().unwrap_or_else(|| panic!("{value:?} is not text")).stable_digest()
}

/// `count` pods, as a read of the cluster gives them.
fn pods(count: usize) -> Value {
    let pod = |index| map! { "ip" => format!("10.0.{count}.{index}"), "restarts" => index + count };
    map! { "resources" => Value::from_iter((0..count).map(pod)).volatile(&"app=web".into()), "ready" => true }.into()
}

fn task(variables: &str, pod_count: usize) -> Task {
    let status = Value::from(if pod_count == 0 {
        Map::new()
    } else {
        map! { "ready" => pod_count }
    });
    let variables = written(variables).with("pods", pods(pod_count)).with("status", status.volatile(&"web".into()));
    let files = map! { "peer.j2" => "{{ pod.ip }}:{{ port }}" };
    Task { files, ..Task::with(variables.with("omit", format!("__omit_place_holder__{pod_count}"))) }
}

#[test]
fn a_digest_follows_the_inputs_and_the_code_but_nothing_volatile() {
    for template in [
        "{{ port | string | password_hash('sha512', rounds=1000) | b64encode }}",
        "{{ port | string | vault('key') }}",
        "# {{ now() }}\nport = {{ port }}",
        "{{ '%s' | strftime }}:{{ port }}",
        "{{ now().timestamp() | int + port }}",
        "{{ 1000000 | random + port }}",
        "{{ range(port) | list | shuffle | join }}",
        "{{ lookup('pipe', 'token ' ~ port) | trim }}",
        "{{ lookup('pipe', 'token') | replace('x', port) }}",
        "{{ '%s:%d' % (lookup('pipe', 'host'), port) }}",
        "{{ {'at': now().isoformat(), 'port': port, 'x': absent | default(omit)} | to_json }}",
        "{{ status.ready | default(0) }} of {{ port }}",
        "{{ port if status.ready is defined else 'none' }}",
        "{{ pods.resources | map(attribute='ip') | map('regex_replace', '$', ':' ~ port) | join(',') }}",
        "{{ pods | json_query('resources[*].restarts') | to_json }}{{ port }}",
        "{% set n = pods.resources | length %}{{ n * port }}",
        "{% for pod in pods.resources %}{{ loop.index }}={{ pod.ip }}:{{ settings.port }} {% endfor %}",
        "{% for i in range(status.ready | default(0)) %}{{ i }}:{{ port }} {% else %}none{% endfor %}",
        "{% if pods.resources | length > 1 %}many {{ port }}{% elif true %}few{% endif %}",
        "{% if pods.resources %}{% set mode = port %}{% endif %}{{ mode | default('solo') }}",
        "{% set all = [] %}{% for p in pods.resources %}{% set _ = all.append(p.ip ~ port) %}{% endfor %}{{ all | join }}",
        "{% set all = [port] %}{% set _ = all.append(pods.resources | length) %}{{ all | join }}",
        "{% set ns = namespace(n=0) %}{% for p in pods.resources %}{% set ns.n = ns.n + 1 %}{% endfor %}{% set ns.p = port %}{{ ns.n }}{{ ns.p }}",
        "{% macro line(n) %}{{ n }}:{{ port }}{% endmacro %}{{ line(pods.resources | length) }}",
        "{% set body %}{{ now() }} {{ port }}{% endset %}{{ body | hash('sha1') }}",
    ] {
        let run = |port: u16, other: u16, pod_count, template: &str| {
            let task = task(&format!("{{port: {port}, settings: {{port: {port}, other: {other}}}}}"), pod_count);
            task.runs.replace(pod_count);
            digest(&task.template(template).unwrap())
        };
        let first = run(80, 1, 2, template);
        assert!(first.is_some(), "{template}");
        for pod_count in 0..4 {
            assert_eq!(run(80, 2, pod_count, template), first, "{template} with {pod_count} pods");
        }
        assert_ne!(run(81, 1, 2, template), first, "{template}");
        assert_ne!(run(80, 1, 2, &format!("{template}!")), first, "{template}");
    }
}

#[test]
fn what_a_volatile_loop_gets_from_lookups_macros_and_files_is_in_its_digest() {
    for body in [
        "{{ looked_up }}",
        "{{ lookup('template', 'peer.j2', template_vars={'pod': pod}) }}",
        "{{ line(pod) }}",
        "{% include 'peer.j2' %}",
    ] {
        let template = format!(
            "{{% macro line(p) %}}{{{{ p.restarts }}}}{{{{ port }}}}{{% endmacro %}}{{% for pod in pods.resources %}}{body}{{% endfor %}}"
        );
        let run = |port: u16, pod_count| {
            let variables = format!(r#"{{port: {port}, looked_up: "{{{{ lookup('list', port) }}}}"}}"#);
            digest(&task(&variables, pod_count).template(&template).unwrap())
        };
        assert_eq!(run(80, 1), run(80, 3), "{body}");
        assert_ne!(run(80, 1), run(81, 1), "{body}");
    }
}

#[test]
fn a_seed_or_a_salt_makes_a_value_steady() {
    let template = "{{ 9 | random(seed='a') }}{{ [1, 2] | shuffle(seed='a') }}{{ '%Y' | strftime(0) }}{{ pods.ready }}\
                    {{ 'a' | password_hash('md5', 'salt') }}";
    assert_eq!(digest(&task("{}", 1).template(template).unwrap()), None);
}

#[test]
fn each_key_of_one_rendered_file_has_its_own_digest() {
    const FILE: &str = "\
metadata: {labels: {tier: {{ tier }}}}
data:
  hash: {{ password | password_hash('md5') | b64encode }}
  plain: '{{ tier }}'
  peers: |
    # peers
{% for pod in pods.resources %}
    {{ pod.ip }}
{% endfor %}
  config: |
    # written at {{ now() }}
    size = {{ size }}
";
    for template in [
        "{{ lookup('template', 'secret.j2') | from_yaml }}",
        "{{ lookup('template', 'secret.j2') | from_yaml_all | list | first | combine({'kind': 'Secret'}) }}",
        "{{ lookup('template', 'secret.j2') | from_yaml | to_json | from_json | to_nice_yaml | from_yaml }}",
    ] {
        let run = |variables: &str, pod_count| {
            let task = Task { files: map! { "secret.j2" => FILE }, ..task(variables, pod_count) };
            let secret = task.template(template).unwrap();
            ["hash", "plain", "peers", "config"].map(|key| digest(secret.at(&["data", key]).unwrap()))
        };
        let first = run("{tier: a, password: b, size: 1}", 2);
        assert_eq!(first.map(|digest| digest.is_some()), [true, false, true, true], "{template}");
        let changed = |now: [Digest; 4]| [0, 1, 2, 3].map(|index| now[index] != first[index]);
        assert_eq!(changed(run("{tier: other, password: b, size: 1}", 0)), [false; 4], "{template}");
        assert_eq!(changed(run("{tier: a, password: new, size: 1}", 3)), [true, false, false, false], "{template}");
        assert_eq!(changed(run("{tier: a, password: b, size: 2}", 1)), [false, false, false, true], "{template}");
    }
}

#[test]
fn a_list_that_a_loop_spells_out_has_one_digest_for_any_length() {
    let run = |pod_count| {
        let list = task("{}", pod_count).template("[{% for p in pods.resources %}'{{ p.ip }}',{% endfor %}]").unwrap();
        digest(&Task::with(map! { "peers" => list }).template("{{ peers | join(' ') }}").unwrap())
    };
    assert!(run(0).is_some());
    assert_eq!([1, 2, 3].map(run), [run(0); 3]);
}

fn with_secret() -> Task {
    let secret = map! { "name" => "root", "data" => map! { "key" => Value::from("cEBzcyB3MHJk").secret() } };
    Task::with(
        written(r#"{pw: "{{ root.data.key | b64decode }}", guess: p@ss w0rd}"#)
            .with("root", secret)
            .with("pin", Value::from("4711").secret()),
    )
}

#[test]
fn only_what_came_from_a_secret_is_masked() {
    for (template, shown) in [
        ("{{ guess }} is not {{ pw }}.", "p@ss w0rd is not ********."),
        ("{{ 'db://u:' ~ pw | urlencode ~ '@host' }}", "db://u:********@host"),
        (
            "{{ 'a ' + pw.upper() }} {{ pw[1:4] }} {{ pw[0] }} {{ pw | hash('sha1') }}",
            "a ******** ******** ******** ********",
        ),
        ("{{ '%s or %s' | format(guess, pw) }}, {{ '{}!'.format(pw) }}", "p@ss w0rd or ********, ********!"),
        ("{{ [guess, pw] | join('/') | upper }}", "P@SS W0RD/********"),
        ("{{ root | to_json }}", r#"{"name": "root", "data": {"key": "********"}}"#),
        ("is {{ root }}", "is {'name': 'root', 'data': {'key': '********'}}"),
        ("{{ root | json_query('name') }} {{ root.keys() | first }} {{ root | length }}", "root name 2"),
        ("{{ ('a: b\\nc: ' ~ pw).replace('\\\\n', ' ').split() | last }}", "********"),
        ("{{ pw.split() | map('capitalize') | list }}", "['********', '********']"),
        ("{% for c in pin %}{{ c }}{% endfor %}", "********************************"),
        ("{{ pw.encode().hex() }} {{ pin | int }}{% set n = pin | int %} {{ n + 1 }}", "******** ******** ********"),
        ("{{ pw | shout }}", "********"),
        ("{{ root | json_query('[name, to_string(data.*)]') | join }}", r#"root["********"]"#),
    ] {
        assert_eq!(with_secret().template(template).unwrap().masked().to_string(), shown, "{template}");
    }
}

#[test]
fn an_error_quotes_no_secret() {
    for template in [
        "{{ root[pw] }}",
        "{{ undef(pw) }}",
        "{{ absent | mandatory(pw | reverse) }}",
        "{{ ('a: [' ~ pw) | from_yaml }}",
        "{{ pw | to_datetime }}",
        "{{ ['a'].index(pw) }}",
        "{{ {}.pop(pw) }}",
    ] {
        let error = with_secret().template(template).unwrap_err().to_string();
        assert!(!error.contains("w0rd") && !error.contains("dr0w"), "{template}: {error}");
    }
}

#[test]
fn parsing_puts_each_mark_on_its_scalar() {
    let text = with_secret().file("a: {{ guess }}\nb: 'is {{ pw }}'\n").unwrap().to_text();
    let parsed = text.parse_with(|text| yaml::parse(text, Origin::Data)).unwrap();
    assert_eq!(parsed.masked().to_string(), "{'a': 'p@ss w0rd', 'b': 'is ********'}");
    assert_eq!(parsed.get("b").unwrap().to_text().secret_parts(), ["p@ss w0rd"]);
}
