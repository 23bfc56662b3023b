//! A large value with a little added is put together late, and must not be told from one that was copied at once.

use rolecall_template::{Flavor, Map, Origin, Text, Value, map};

use crate::{Task, role};

fn large() -> Task {
    let names = || (0..40).map(|number| role(&format!("n{number}")));
    let table: Map = names().map(|name| (name, 1)).collect();
    Task::with(map! {
        "names" => Value::from_iter(names()),
        "table" => table.with(role("data"), "from outside"),
        "text" => role(&"x".repeat(2000)),
        "outside" => "{{ lookup('run') }}",
        "secret" => Value::from("hunter2").secret(),
    })
}

#[test]
fn each_sum_has_its_own_additions_and_leaves_its_base_alone() {
    let sums = "{% set a = names + [1] %}{% set b = a + [2] %}{% set c = [3] + a %}{% set d = [5] + ([4] + b) + [6] %}";
    let ends = "{{ [d[:3], d[-3:], b[-2:], c[0], c[-1], a | length, names | length] }}";
    assert_eq!(large().shown([sums, ends].concat()), "[[5, 4, 'n0'], [1, 2, 6], [1, 2], 3, 1, 41, 40]");
    let tables = "{% set a = table | combine({'n1': 2, 'z': 3}) %}{% set b = a | combine({'z': [4]}) %}";
    let parts = "{{ [b | length, (b | list)[-1], (b | list)[1], b.n1, b.z, a.z, table.n1] }}";
    assert_eq!(large().shown([tables, parts].concat()), "[42, 'z', 'n1', 2, [4], 3, 1]");
    let texts = "{% set a = text ~ 'é' %}{% set b = '<' ~ a %}{{ [b[:2], b[-2:], b | length, (a ~ 1)[-2:]] }}";
    assert_eq!(large().shown(texts), "['<x', 'xé', 2002, 'é1']");
}

#[test]
fn a_sum_that_is_changed_in_place_leaves_its_base_alone() {
    let template = "{% set a = names + [1] %}{% set b = a + [2] %}{{ a.append(3) }}{{ [a[-2:], b[-2:]] }}";
    assert_eq!(large().shown(template), "[[1, 3], [1, 2]]");
}

#[test]
fn what_is_added_keeps_its_origin_and_its_marks() {
    let task = large();
    for sum in ["names + [%]", "[%] + names", "table | combine({'n1': %})", "table | combine({'z': %})", "text ~ %"] {
        let with = |added| task.template(format!("{{{{ {} }}}}", sum.replace('%', added))).unwrap();
        assert_eq!((with("outside").origin(), with("outside").needs_templating()), (Origin::Data, false), "{sum}");
        let shown = with("secret").masked().to_string();
        assert!(shown.contains("********") && !shown.contains("hunter2"), "{sum}");
    }
    let replaced = task.template("{{ table | combine({'z': secret}) | combine({'z': 1}) }}").unwrap();
    assert!(!replaced.is_secret());
}

#[test]
fn adding_the_result_of_string_or_to_json_gives_plain_text_and_copies_nothing() {
    let inner = Value::from(map! { "a" => 1 });
    let task = Task::with(map! {
        "records" => Value::from_iter(vec![inner.clone(); 40]),
        "table" => Map::from_iter((0..40).map(|number| (number, inner.clone()))),
        "secret" => Value::from("hunter2").secret(),
    });
    for sum in ["records + [{1 | string: secret | to_json}]", "table | combine({'z': {1 | string: secret | to_json}})"]
    {
        let sum = task.template(format!("{{{{ {sum} }}}}")).unwrap();
        let items: Vec<_> =
            sum.as_map().map_or_else(|| sum.as_list().unwrap().iter().collect(), |map| map.values().collect());
        assert!(items[0].as_map().unwrap().is_same(inner.as_map().unwrap()));
        let added = items[40].as_map().unwrap();
        assert!(added.keys().chain(added.values()).all(|text| text.as_text().unwrap().flavor() == Flavor::Plain));
        assert_eq!(added.get_str("1"), Some("\"hunter2\""));
        assert!(!sum.masked().to_string().contains("hunter2"));
    }
}

#[test]
fn a_tag_that_comes_about_at_the_seam_is_seen() {
    for sum in ["(text ~ '{') ~ '% x'", "'{' ~ ('% x' ~ text)"] {
        let sum = large().template(format!("{{{{ {sum} }}}}")).unwrap();
        assert!(sum.as_text().is_some_and(Text::has_template_syntax));
    }
}

#[test]
fn a_long_chain_of_sums_is_read_or_dropped_on_a_small_stack() {
    let chain = "{% set ns = namespace(v=text) %}{% for n in range(50000) %}{% set ns.v = ns.v ~ 'y' %}{% endfor %}";
    assert_eq!(large().shown([chain, "{{ ns.v.count('y') }}"].concat()), "'50000'");
    assert_eq!(large().shown([chain, "unread"].concat()), "'unread'");
}

#[test]
fn a_value_is_built_on_an_earlier_one_only_where_nothing_tells_them_apart() {
    let list = |first: Value, length| Value::from_iter(std::iter::once(first).chain((1..length).map(Value::from)));
    let earlier = list("word".into(), 40);
    for first in ["word".into(), "other".into(), role("word").into(), Value::from("word").secret()] {
        let later = list(first, 41);
        let describe = |value: &Value| (value.as_list().unwrap()[0].origin(), value.masked().to_string());
        assert_eq!(describe(&later.built_on(&earlier, &earlier)), describe(&later));
    }
}

#[test]
fn a_union_of_a_union_still_holds_each_item_once() {
    for (union, end) in [
        ("names | union(['a']) | union(['b', 'a', 'b', 'n1'])", "['n39', 'a', 'b']"),
        ("(names | union(['a']) + ['a']) | union(['b'])", "['n39', 'a', 'b']"),
        ("range(40) | union([50]) | union([45])", "[39, 45, 50]"),
    ] {
        assert_eq!(large().shown(format!("{{{{ ({union})[-3:] }}}}")), end);
    }
}
