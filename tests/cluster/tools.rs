//! `scripts/kube-tool.sh`: where it looks, and its download of envtest, from a mirror on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, thread};

use rolecall_tests::repository;
use sha2::{Digest, Sha512};
use tempfile::TempDir;

/// What the script runs. With only these on PATH, it finds neither the servers nor conda.
const UTILITIES: &str = "curl cut dirname gzip mkdir mktemp mv rm sha512sum shasum tar tr uname";

struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(TempDir::new().unwrap());
        fs::create_dir(machine.path("bin")).unwrap();
        for name in UTILITIES.split(' ') {
            let mut places = env::split_paths(&env::var_os("PATH").unwrap()).map(|f| f.join(name)).collect::<Vec<_>>();
            places.retain(|place| place.is_file());
            if let Some(place) = places.first() {
                symlink(place, machine.path("bin").join(name)).unwrap();
            }
        }
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn add_programs(&self, folder: &str) {
        fs::create_dir_all(self.path(folder)).unwrap();
        for name in ["etcd", "kube-apiserver", "kubectl"] {
            fs::copy("/bin/sh", self.path(folder).join(name)).unwrap();
        }
    }

    fn archive(&self) -> Vec<u8> {
        self.add_programs("controller-tools/envtest");
        Command::new("tar").args(["-czf", "-", "controller-tools"]).current_dir(self.0.path()).output().unwrap().stdout
    }

    fn find_etcd(&self, mirror: &str) -> Output {
        let mut script = Command::new(repository().join("scripts/kube-tool.sh"));
        script.arg("etcd").env_clear().env("PATH", self.path("bin")).env("TOOLS_DIR", self.path("tools"));
        script.env("KUBEBUILDER_ASSETS", self.path("assets")).env("ENVTEST_BASE_URL", mirror).output().unwrap()
    }

    #[track_caller]
    fn assert_finds_etcd_in(&self, folder: &str, mirror: &str) {
        let output = self.find_etcd(mirror);
        let found = String::from_utf8_lossy(&output.stdout);
        assert_eq!(Path::new(found.trim_end()), self.path(folder).join("etcd"), "{output:?}");
    }
}

/// Answers two requests, for an archive and its checksum, and then closes. Returns its address.
fn mirror(archive: Vec<u8>, checksum_of: &[u8]) -> String {
    let checksum = format!("{}  /envtest.tar.gz\n", hex::encode(Sha512::digest(checksum_of)));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().take(2).map(Result::unwrap) {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|l| !l.is_empty()).collect();
            let body = if head[0].contains(".sha512") { checksum.as_bytes() } else { &archive };
            write!(stream, "HTTP/1.0 200 OK\r\nContent-Length: {}\r\n\r\n", body.len()).unwrap();
            stream.write_all(body).unwrap();
        }
    });
    address
}

#[test]
fn the_assets_folder_beats_path_which_beats_a_download_made_once() {
    let machine = Machine::new();
    let archive = machine.archive();
    let mirror = mirror(archive.clone(), &archive);
    machine.assert_finds_etcd_in("tools/kubernetes", &mirror);
    machine.assert_finds_etcd_in("tools/kubernetes", &mirror);
    assert_eq!(fs::read_dir(machine.path("tools/kubernetes")).unwrap().count(), 3);

    for folder in ["bin", "assets"] {
        machine.add_programs(folder);
        machine.assert_finds_etcd_in(folder, &mirror);
    }
}

#[test]
fn an_archive_that_does_not_match_its_checksum_installs_nothing() {
    let machine = Machine::new();
    let output = machine.find_etcd(&mirror(machine.archive(), b"another archive"));
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("does not match its checksum"), "{output:?}");
    assert_eq!(fs::read_dir(machine.path("tools/kubernetes")).unwrap().count(), 0);
}
