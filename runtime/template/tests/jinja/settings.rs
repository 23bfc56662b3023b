//! The settings that change evaluation. The expected values are ansible-core's.

use rolecall_template::{ErrorKind, Settings, map};

use crate::Task;

#[test]
fn native_types_keep_a_lone_value_and_read_any_literal() {
    let settings = Settings { native_types: true, ..Settings::default() };
    let task = Task { settings, ..Task::with(map! { "n" => 1, "text" => "42" }) };
    let results =
        ["{{ n + 1 }}", "{{ text }}", "{{ n }}.5", "{{ text | string }}", "{{ none }}", "a{{ none }}", "'{{ n }}'"];
    assert_eq!(results.map(|text| task.shown(text)), ["2", "42", "1.5", "'42'", "None", "'aNone'", "\"'1'\""]);
}

#[test]
fn do_and_loop_controls_need_their_extensions() {
    let template = "{% set l = [] %}{% for n in range(9) %}{% if n is odd %}{% continue %}{% elif n > 4 %}{% break %}\
                    {% endif %}{% do l.append(n) %}{% endfor %}{{ l }}";
    let with = |do_statement, loop_controls| Task {
        settings: Settings { do_statement, loop_controls, ..Settings::default() },
        ..Task::default()
    };
    assert_eq!(with(true, true).shown(template), "[0, 2, 4]");
    for task in [with(true, false), with(false, true)] {
        assert_eq!(task.template(template).unwrap_err().kind(), ErrorKind::Syntax);
    }
}
