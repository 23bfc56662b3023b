//! What a write keeps of the file that it replaces, and what a path may read of the environment.

use rolecall_template::{Origin, Text};

use crate::play::Play;

#[test]
fn a_replaced_file_keeps_its_access_control_list() {
    const ACL: &str = "system.posix_acl_access";
    // Version 2, then user::rw-, user:1234:r--, group::---, mask::r-- and other::---.
    let list = hex::decode("0200000001000600ffffffff02000400d204000004000000ffffffff10000400ffffffff20000000ffffffff")
        .unwrap();
    let play = Play::new();
    play.write("shared", "old\n");
    xattr::set(play.path("shared"), ACL, &list).unwrap();
    play.succeeds("    - lineinfile: {path: shared, line: new}");
    assert_eq!(xattr::get(play.path("shared"), ACL).unwrap(), Some(list));
}

#[test]
fn a_path_from_a_spec_reads_nothing_of_a_tasks_environment() {
    let play = Play::new().with("chosen", Text::new("$TOKEN", Origin::Spec));
    play.fails("    - {slurp: {src: '{{ chosen }}'}, environment: {TOKEN: hidden}}", "file not found: $TOKEN");
}

#[test]
fn fetch_passes_over_the_parameters_of_copy() {
    let play = Play::new();
    play.write("source", "text");
    play.succeeds(
        "    - fetch: {src: source, dest: copy, flat: true, mode: '0700', owner: no-such-user, validate: 'false %s'}",
    );
    assert_eq!(play.read("copy"), "text");
    let permissions = |name| play.path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("copy"), permissions("source"));
}
