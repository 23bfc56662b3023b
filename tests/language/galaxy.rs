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
