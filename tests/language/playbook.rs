//! Runs a playbook in a fresh folder, and reads what came of it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rolecall_tests::{Value, json, operator_binary};

const ENVIRONMENT: [(&str, &str); 7] = [
    ("TZ", "UTC"),
    ("LC_ALL", "C.UTF-8"),
    ("CONFORM_TEXT", "from env"),
    ("CONFORM_NUMBER", "42"),
    ("CONFORM_EMPTY", ""),
    ("CONFORM_LIST", "[1, 2]"),
    ("CONFORM_BRACES", "{{ 1 + 1 }}"),
];
/// Every run has its address space capped, so that a missing limit fails a test and not the machine.
const MEMORY_CAP_KIB: u32 = 3 << 20;

pub struct Playbook {
    _folder: tempfile::TempDir,
    root: PathBuf,
}

#[derive(Debug)]
pub struct Ran {
    /// The exit code, the recap and the content of `result.json`, in the form of a case's `expect.json`.
    pub seen: Value,
    pub output: String,
}

impl Playbook {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    /// A playbook that imports `tasks` from `tasks.yml`.
    pub fn with_tasks(tasks: &str) -> Self {
        Self::empty()
            .file("playbook.yml", "- {hosts: localhost, gather_facts: false, tasks: [import_tasks: tasks.yml]}")
            .file("tasks.yml", tasks)
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.run_with(&operator_binary(), &[&["playbook"], arguments].concat())
    }

    pub fn run_with(&self, program: &Path, arguments: &[&str]) -> Ran {
        let output = Command::new("sh")
            .args(["-c", &format!("umask 022; ulimit -v {MEMORY_CAP_KIB}; exec \"$0\" \"$@\" playbook.yml 2>&1")])
            .arg(program)
            .args(arguments)
            .current_dir(&self.root)
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("ANSIBLE_")))
            .envs(ENVIRONMENT)
            .stdin(Stdio::null())
            .process_group(0)
            .output()
            .unwrap();
        let root = self.root.to_str().unwrap();
        let text = String::from_utf8_lossy(&output.stdout).replace(root, "$DIR");
        let mut seen = json!({"exit": output.status.code()});
        if let Some((_, counts)) =
            text.rsplit_once("PLAY RECAP").and_then(|(_, recap)| recap.lines().nth(1)?.split_once(" : "))
        {
            let counts = counts
                .split_whitespace()
                .filter_map(|count| count.split_once('='))
                .filter(|(name, _)| *name != "unreachable");
            seen["recap"] = counts.map(|(name, count)| (name, count.parse::<u32>().unwrap())).collect();
        }
        if let Ok(result) = std::fs::read_to_string(self.root.join("result.json")) {
            seen["result"] = serde_json::from_str(&result.replace(root, "$DIR"))
                .unwrap_or_else(|error| format!("{error}: {result}").into());
        }
        Ran { seen, output: text }
    }
}

impl Ran {
    /// Asserts that the run ended with `code`, and said each of `parts`.
    #[track_caller]
    pub fn assert_ended(&self, code: i32, parts: &[&str]) {
        let start = self.output.floor_char_boundary(self.output.len().saturating_sub(3000));
        assert_eq!(self.seen["exit"], code, "{}", &self.output[start..]);
        for part in parts {
            assert!(self.output.contains(part), "{part:?} is not in: {}", &self.output[start..]);
        }
    }
}
