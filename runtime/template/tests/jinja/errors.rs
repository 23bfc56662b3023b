//! Errors name the place, the cause and the name that was probably meant.

use rolecall_template::map;

use crate::{Task, role};

#[test]
fn a_fault_in_a_file_shows_its_line_and_the_nearest_name() {
    let task = Task::with(map! { "replicas" => 1, "image" => map! { "tag" => "1" }, "bad" => role("{{ 1 / 0 }}") });
    for (line, message) in [
        ("{{ replicsa }}", "'replicsa' is undefined; did you mean 'replicas'?"),
        ("{{ image.tga }}", "'dict object' has no attribute 'tga'; did you mean 'tag'?"),
        ("{{ 1 | uper if false }}", "there is no filter named 'uper'; did you mean 'upper'?"),
        ("{{ 1 is strign }}", "there is no test named 'strign'; did you mean 'string'?"),
        ("{{ bad }}", "in the variable 'bad': division by zero"),
        ("{% endif %}", "template syntax error: unknown statement endif"),
    ] {
        let error = task.file(&format!("#jinja2:trim_blocks:False\r\na\r\n{line}\r\nb")).unwrap_err();
        assert_eq!(error.to_string(), format!("main.j2:3: {message}\n  | {line}"));
    }
}

#[test]
fn a_fault_in_an_imported_macro_is_placed_in_its_own_file() {
    let task = Task { files: map! { "lib.j2" => "{% macro m() %}\n{{ 1 + 'a' }}{% endmacro %}" }, ..Task::default() };
    let error = task.file("{% from 'lib.j2' import m %}{{ m() }}").unwrap_err();
    assert_eq!(error.location().unwrap().to_string(), "lib.j2:2");
}

#[test]
fn a_header_that_cannot_work_is_refused() {
    for header in ["variable_end_string:''", "newline_sequence:'ab'", "trim_blocks", "block_start_string:'{{'"] {
        let error = Task::default().file(&format!("#jinja2:{header}\n{{{{ 1 }}}}")).unwrap_err();
        assert_eq!(error.location().unwrap().line, 1, "{error}");
    }
}

#[test]
fn a_variable_that_depends_on_itself_is_named() {
    let error = Task::with(map! { "a" => role("{{ b }}"), "b" => role("x{{ a }}") }).template("{{ a }}").unwrap_err();
    assert!(error.message().ends_with("recursive loop detected: the variable 'a' depends on itself"), "{error}");
}
