//! The slim image's `ansible-galaxy`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rolecall_tests::operator_binary;

/// Whether it succeeded and left `~/.ansible` behind, and what it said.
fn galaxy(arguments: &str, requirements: &str) -> (bool, String) {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("requirements.yml"), requirements).unwrap();
    let mut command = Command::new(operator_binary());
    let output = command
        .arg0("/usr/local/bin/ansible-galaxy")
        .args(arguments.split(' '))
        .env("HOME", home.path())
        .current_dir(home.path())
        .output()
        .unwrap();
    (
        output.status.success() && home.path().join(".ansible").is_dir(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn the_scaffolded_requirements_install() {
    let requirements = "collections:\n- {name: operator_sdk.util, version: 0.5.0}\n- cloud.common\n- community.docker\n\
        - {name: 'https://git.example.com/collections/kubernetes.core.git', type: git}\n";
    let (installed, output) = galaxy("collection install --force -vvv -r requirements.yml", requirements);
    assert!(installed && output.contains("kubernetes.core is built in"), "{output}");
    assert!(galaxy("collection install kubernetes.core:>=3 /tmp/operator_sdk-util-0.5.0.tar.gz", "").0);
}

#[test]
fn the_release_that_was_asked_for_is_noted_beside_the_collections() {
    let folder = tempfile::tempdir().unwrap();
    let requirements = "collections:\n- {name: kubernetes.core, version: '>=3.0.0,<5.0.0'}\n\
        - {name: 'https://git.example.com/operator-framework/operator-sdk-ansible-util.git', type: git}\n";
    let (_, output) =
        galaxy(&format!("collection install -r requirements.yml -p {}", folder.path().display()), requirements);
    assert_eq!(std::fs::read_to_string(folder.path().join("kubernetes.core.version")).expect(&output), "4.0.0\n");
}

#[test]
fn it_says_what_becomes_of_each_pinned_version() {
    let follow = "The Kubernetes modules will follow kubernetes.core";
    for (name, expected) in [
        (
            "kubernetes.core:2.3.2",
            format!(
                "kubernetes.core is built in, so 2.3.2 is not installed\n\
                 {follow} 2.3.2 where releases give different results, and take every parameter of 6.5.0\n"
            ),
        ),
        (
            "kubernetes.core:7.1.0",
            format!(
                "kubernetes.core is built in, so 7.1.0 is not installed\n\
                 {follow} 6.5.0, the newest that they know, not 7.1.0\n"
            ),
        ),
        (
            "git@git.example.com:kubernetes.core.git,mended",
            format!(
                "kubernetes.core is built in, so mended is not installed. \
                 Its source is not read, so changes in a fork have no effect\n\
                 {follow} 6.5.0, unless an earlier step or requirements.yml pins another release\n"
            ),
        ),
        (
            "operator_sdk.util:0.4.0",
            "operator_sdk.util is built in, so 0.4.0 is not installed; its modules follow 0.5.0 whatever is pinned\n"
                .into(),
        ),
    ] {
        assert_eq!(galaxy(&format!("collection install {name}"), ""), (true, expected));
    }
}

#[test]
fn a_step_reads_only_its_own_section_of_the_file() {
    assert!(galaxy("role install -r requirements.yml", "collections: [awx.awx]").0);
    assert!(galaxy("collection install -r requirements.yml", "roles: [someone.nginx]").0);
    assert!(!galaxy("install -r requirements.yml", "collections: [awx.awx]").0);
}

#[test]
fn anything_else_names_its_line_and_the_full_image() {
    for (arguments, requirements, cause) in [
        (
            "collection install -r requirements.yml",
            "collections:\n- kubernetes.core\n- name: awx.awx\n",
            "awx.awx (requirements.yml:3)",
        ),
        ("install -r requirements.yml", "- src: someone.nginx\n", "someone.nginx (requirements.yml:1)"),
        ("collection install community.crypto", "", "community.crypto"),
    ] {
        let (installed, output) = galaxy(arguments, requirements);
        assert!(!installed && output.contains(cause) && output.contains("full image"), "{output}");
    }
}
