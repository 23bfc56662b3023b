//! The images that `make images` built, each under an operator's Dockerfile and against the control plane.
//!
//! `make test-images` runs these. They need root and buildah, but no container engine: a container here is the
//! image's files, read-only, in mount and process namespaces of its own.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rolecall_tests::{Process, Project, Signal, Value, eventually, free_port, json};

/// What the operator SDK generates, with only the base image changed.
const SCAFFOLD: &str = "
    COPY requirements.yml ${HOME}/requirements.yml
    RUN ansible-galaxy collection install -r ${HOME}/requirements.yml && chmod -R ug+rwx ${HOME}/.ansible
    COPY watches.yaml ${HOME}/watches.yaml
    COPY roles/ ${HOME}/roles/
";
const PUBLISH: &str = "
- k8s:
    definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: out, namespace: '@NS@'}, data: {said: '{{ said }}'}}
";
/// Mounts `$1` as a pod would see it, with the credentials in `$2`, and runs the rest there under a UID with no name.
const ENTER: &str = r#"
    root=$1 credentials=$2 && shift 2
    # An image's /var/run may be an absolute link, which from out here would lead to the machine's own /run.
    mkdir -p "$root/run/secrets/kubernetes.io/serviceaccount" "$root/var" "$root/proc" "$root/dev"
    [ -L "$root/var/run" ] || ln -s ../run "$root/var/run"
    cp "$credentials"/* "$root/run/secrets/kubernetes.io/serviceaccount"
    mount --bind "$root" "$root" && mount -o remount,bind,ro "$root"
    mount -t proc proc "$root/proc" && mount --rbind /dev "$root/dev"
    exec unshare --root="$root" --wd=/opt/ansible --setuid=1000670000 --setgid=0 "$@"
"#;

fn buildah(arguments: &[&str]) -> String {
    let output = Command::new("buildah").args(arguments).output().unwrap();
    assert!(output.status.success(), "buildah {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// What a shell script prints in a new container of the image. It must succeed.
fn shell(image: &str, script: &str) -> String {
    let name = buildah(&["from", &format!("rolecall:{image}")]);
    let output =
        Command::new("buildah").args(["run", "--isolation=chroot", &name, "sh", "-ec", script]).output().unwrap();
    buildah(&["rm", &name]);
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The words of one of the lists in images/.
fn words(list: &str) -> Vec<&str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).collect()
}

struct Container {
    name: String,
    process: Process,
}

impl Container {
    fn start(project: &Project, dockerfile: &str) -> Self {
        project.write("Dockerfile", dockerfile);
        let mut flags = std::env::var("BUILD_FLAGS").unwrap_or_default();
        if let Ok(architecture) = std::env::var("ARCH") {
            flags += &format!(" --platform linux/{architecture}");
        }
        buildah(
            &[
                &["build", "--tag", &project.ns],
                &flags.split_whitespace().collect::<Vec<_>>()[..],
                &[project.home().to_str().unwrap()],
            ]
            .concat(),
        );
        let name = buildah(&["from", "--name", &project.ns, &project.ns]);
        let image: Value = serde_json::from_str(&buildah(&["inspect", &name])).unwrap();
        let texts =
            |key: &str| image["OCIv1"]["config"][key].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        assert_eq!(
            (&image["OCIv1"]["config"]["User"], &image["OCIv1"]["config"]["WorkingDir"]),
            (&json!("1001"), &json!("/opt/ansible"))
        );

        let certificate = std::fs::read_to_string(project.cluster.certificate()).unwrap();
        for (file, text) in [("token", &project.identity.token), ("namespace", &project.ns), ("ca.crt", &certificate)] {
            std::fs::write(project.write(&format!("credentials/{file}"), ""), text).unwrap();
        }
        let root = buildah(&["mount", &name]);
        std::fs::set_permissions(&root, std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", ENTER, "sh", &root])
            .arg(project.home().join("credentials"));
        command.args(["env", "-i"]).args(texts("Env")).arg(format!("WATCH_NAMESPACE={}", project.ns));
        command
            .arg("KUBERNETES_SERVICE_HOST=127.0.0.1")
            .arg(format!("KUBERNETES_SERVICE_PORT={}", project.cluster.url().rsplit(':').next().unwrap()));
        command.args(texts("Entrypoint")).args(
            ["health-probe", "metrics"].map(|server| format!("--{server}-bind-address=127.0.0.1:{}", free_port())),
        );
        Self { name, process: Process::spawn(&mut command, &project.home().join("container.log")) }
    }

    fn reconcile(&self, project: &Project) -> Value {
        let app = project.create("one", json!({}));
        eventually("the object to be reconciled", || {
            self.process.assert_running();
            assert!(!self.process.log().contains(r#""level":"error""#), "{}", self.process.log());
            rolecall_tests::succeeded(&project.cluster.fresh(&app).unwrap())
        });
        project.data("out")["said"].clone()
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if self.process.exit_status().is_none() {
            self.process.stop(Signal::SIGKILL);
        }
        buildah(&["rm", &self.name]);
        buildah(&["rmi", &self.name]);
    }
}

#[test]
fn a_scaffolded_operator_runs_on_the_slim_image_which_reaps_orphans() {
    let project = Project::new();
    let tasks = "
- shell: (sleep 0.1 >/dev/null 2>&1 &); sleep 1; [[ $(date +%Y) -gt 2000 ]] && ! touch $HOME/x && ! command -v python3
- shell: echo \"$(id -u) $(cat /proc/1/comm) $(grep -l '^State:.Z' /proc/*/status | wc -l) zombies\"
  register: seen
- set_fact: {said: '{{ seen.stdout }}'}";
    project.app(&format!("{tasks}{PUBLISH}"), "");
    project
        .write("requirements.yml", "collections: [operator_sdk.util, kubernetes.core, cloud.common, community.docker]");
    let container = Container::start(&project, &format!("    FROM rolecall:slim{SCAFFOLD}"));
    assert_eq!(container.reconcile(&project), "1000670000 tini 0 zombies");
}

#[test]
fn the_slim_image_is_under_30_megabytes() {
    let name = buildah(&["from", "rolecall:slim"]);
    let files = walkdir::WalkDir::new(buildah(&["mount", &name])).into_iter();
    let bytes: u64 = files.map(|entry| entry.unwrap().metadata().unwrap().len()).sum();
    buildah(&["rm", &name]);
    assert!(bytes < 30_000_000, "{bytes} bytes");
}

#[test]
fn both_images_have_licenses_and_labels_that_match_the_binary() {
    for image in ["slim", "full"] {
        let found: Value =
            serde_json::from_str(&buildah(&["inspect", "--type=image", &format!("rolecall:{image}")])).unwrap();
        let label = |name: &str| found["OCIv1"]["config"]["Labels"][name].as_str().expect(name);
        assert_eq!(label("name"), format!("rolecall-{image}"));
        for name in ["vendor", "maintainer", "version", "release", "summary", "description"] {
            assert_ne!(label(name), "", "{name}");
        }
        let (version, commit) = (label("org.opencontainers.image.version"), label("org.opencontainers.image.revision"));
        let line = shell(image, "ansible-operator version");
        assert!(line.starts_with(&format!("ansible-operator version: {version:?}, commit: {commit:?}")), "{line}");
        shell(image, "cd /licenses; grep 'Apache License' rolecall.txt; grep rustls rust-crates.txt; test -s tini.txt");
    }
}

#[test]
fn the_slim_image_tells_scanners_its_packages() {
    let records = shell("slim", ". /etc/os-release; echo $ID; sed -n 's/^Package: //p' /var/lib/dpkg/status.d/*");
    assert_eq!(words(&records), ["debian", "bash-static", "busybox-static", "ca-certificates", "tini"]);
}

#[test]
fn busybox_has_each_program_that_check_expects() {
    let found = shell("slim", "for name in $(busybox --list); do if [ -x /bin/$name ]; then echo $name; fi; done");
    let mut missing = words(include_str!("../../images/busybox-programs.txt"));
    missing.retain(|name| !words(&found).contains(name));
    assert!(missing.is_empty(), "{missing:?}");
}

#[test]
fn the_full_image_has_each_program_that_check_expects_and_pip_installs_for_ansibles_python() {
    let programs = words(include_str!("../../images/full-programs.txt")).join(" ");
    // Debian, which stands in where UBI cannot be pulled, has none of these.
    let only_on_ubi = "[ -e /etc/debian_version ] && [[ $name =~ ^(microdnf|update-ca-trust|.*3\\.12)$ ]]";
    let script =
        format!("for name in {programs}; do type -P $name >/dev/null || {{ {only_on_ubi}; }} || echo $name; done");
    assert_eq!(shell("full", &format!("exec bash -ec '{script}'")), "");
    shell("full", "dnf --version; yum --version; pip check; pip show ansible-core; pip3 show pexpect");
}

#[test]
fn the_full_image_takes_pip_and_galaxy_steps_and_runs_python_plugins() {
    let project = Project::new();
    project.app(&format!("\n- {{acme.tools.double: {{n: 21}}, register: r}}\n- set_fact: {{said: '{{{{ r.value | shout }}}}'}}{PUBLISH}"), "");
    project.write("acme/galaxy.yml", "{namespace: acme, name: tools, version: 1.0.0, readme: README.md, authors: []}");
    project.write(
        "acme/plugins/modules/double.py",
        "
        from ansible.module_utils.basic import AnsibleModule
        module = AnsibleModule({'n': {'type': 'int'}})
        module.exit_json(value=module.params['n'] * 2)
        ",
    );
    project.write(
        "roles/app/filter_plugins/shout.py",
        "
        import jmespath
        class FilterModule:
            def filters(self):
                return {'shout': lambda value: f\"{jmespath.search('a', {'a': value})}!\"}
        ",
    );
    project.write("requirements.yml", "collections: [{name: /tmp/acme, type: dir}]");
    let steps = "    FROM rolecall:full\n    USER root\n    RUN pip3 install jmespath\n    USER ${USER_UID}\n    COPY acme /tmp/acme";
    assert_eq!(Container::start(&project, &format!("{steps}{SCAFFOLD}")).reconcile(&project), "42!");
}
