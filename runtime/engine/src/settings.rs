//! The settings that Ansible takes from `ansible.cfg` and the environment.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rolecall_template::{Error, ErrorKind, Location, Result, Value, process_env};

use crate::files::{read_bytes, read_text, unreadable};
use crate::ini::{self, Ini};
use crate::{Release, expand_path, normalize_path};

/// The keys that name folders of plugins, each with its default's name below `plugins`.
const PLUGIN_KEYS: [(&str, &str); 5] = [
    ("library", "modules"),
    ("action_plugins", "action"),
    ("lookup_plugins", "lookup"),
    ("filter_plugins", "filter"),
    ("test_plugins", "test"),
];
const DEFAULT_ROLES_PATH: &str = "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles";
const DEFAULT_COLLECTIONS_PATH: &str = "~/.ansible/collections:/usr/share/ansible/collections";

/// When plays gather facts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gathering {
    /// Unless a play says no.
    #[default]
    Implicit,
    /// Only where a play says so.
    Explicit,
    /// As `Implicit`, but once a run.
    Smart,
}

/// The settings of an [`crate::Engine`].
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The `ansible.cfg` that was read.
    pub config_file: Option<PathBuf>,
    /// Where roles are looked for, after the playbook's own `roles` folder.
    pub roles_path: Vec<PathBuf>,
    /// Where roles are looked for last of all.
    pub last_roles_folder: Option<PathBuf>,
    /// Where collections are looked for, after the playbook's own `collections` folder.
    pub collections_path: Vec<PathBuf>,
    /// The release of kubernetes.core that the native modules follow.
    pub kubernetes_core: Release,
    /// The folders of Python plugins that exist, each with the key that names it, such as `library`.
    pub plugin_paths: Vec<(&'static str, PathBuf)>,
    /// When plays gather facts.
    pub gathering: Gathering,
    /// Whether mappings of the same name merge: `hash_behaviour = merge`.
    pub merge_hashes: bool,
    /// Whether a role's variables stay its own: `private_role_vars`. Unset, only those of an `include_role` do.
    pub private_role_vars: Option<bool>,
    /// Whether a task that says nothing else has `no_log`.
    pub no_log: bool,
    /// Whether diff mode is on without `--diff`: `always` of the section `[diff]`.
    pub always_diff: bool,
    /// Whether notified handlers run even after a failure: `force_handlers`.
    pub force_handlers: bool,
    /// Whether a `notify` that names no handler only warns: `error_on_missing_handler = false`.
    pub allow_missing_handlers: bool,
    /// Whether gathered facts are only in `ansible_facts`: `inject_facts_as_vars = false`.
    pub hide_fact_variables: bool,
    /// The limit of a task that sets no `timeout`: `task_timeout`.
    pub task_timeout: Option<Duration>,
    /// `run` of the section `[tags]`, which `--tags` adds to.
    pub run_tags: Vec<String>,
    /// `skip` of the section `[tags]`, which `--skip-tags` adds to.
    pub skip_tags: Vec<String>,
    /// What templates get as `ansible_managed`, if not the usual words.
    pub ansible_managed: Option<String>,
    /// How templates evaluate.
    pub template: rolecall_template::Settings,
}

impl Settings {
    /// Reads the first `ansible.cfg` that Ansible would, and lets the environment beat it.
    pub fn discover() -> Result<Self> {
        let named = process_env::var("ANSIBLE_CONFIG").map(|path| expand_path(&path));
        let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
        // Anyone could plant a file in a folder that all may write to.
        let is_private = std::fs::metadata(".").is_ok_and(|folder| folder.permissions().mode() & 0o002 == 0);
        let local = is_private.then(|| PathBuf::from("ansible.cfg"));
        let usual = [expand_path("~/.ansible.cfg"), "/etc/ansible/ansible.cfg".into()];
        let file = named.into_iter().chain(local).chain(usual).find(|path| path.is_file());
        Self::read(file.map(|path| normalize_path(&path)), &process_env::var)
    }

    fn read(config_file: Option<PathBuf>, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let source =
            Source { entries: config_file.as_deref().map(read_entries).transpose()?.unwrap_or_default(), environment };
        let gatherings =
            [("implicit", Gathering::Implicit), ("explicit", Gathering::Explicit), ("smart", Gathering::Smart)];
        let mut settings = Self {
            roles_path: source.paths(&["roles_path"], DEFAULT_ROLES_PATH),
            collections_path: source.paths(&["collections_path", "collections_paths"], DEFAULT_COLLECTIONS_PATH),
            gathering: source.choice("gathering", &gatherings)?,
            merge_hashes: source.choice("hash_behaviour", &[("replace", false), ("merge", true)])?,
            private_role_vars: source.get("private_role_vars").map(|setting| setting.is_true()),
            no_log: source.flag("no_log", false),
            always_diff: source.find("ANSIBLE_DIFF_ALWAYS", "diff", "always").is_some_and(|setting| setting.is_true()),
            force_handlers: source.flag("force_handlers", false),
            allow_missing_handlers: !source.flag("error_on_missing_handler", true),
            hide_fact_variables: source
                .find("ANSIBLE_INJECT_FACT_VARS", "defaults", "inject_facts_as_vars")
                .is_some_and(|setting| !setting.is_true()),
            task_timeout: source.seconds("task_timeout")?,
            run_tags: source.find("ANSIBLE_RUN_TAGS", "tags", "run").map(|setting| setting.list()).unwrap_or_default(),
            skip_tags: source
                .find("ANSIBLE_SKIP_TAGS", "tags", "skip")
                .map(|setting| setting.list())
                .unwrap_or_default(),
            ansible_managed: source.entry("defaults", "ansible_managed").map(|setting| setting.value),
            config_file,
            ..Self::default()
        };
        for (key, below) in PLUGIN_KEYS {
            let folders =
                source.paths(&[key], &format!("~/.ansible/plugins/{below}:/usr/share/ansible/plugins/{below}"));
            settings
                .plugin_paths
                .extend(folders.into_iter().filter(|folder| folder.is_dir()).map(|folder| (key, folder)));
        }
        settings.template.native_types = source.flag("jinja2_native", false);
        settings.template.keep_undefined = !source.flag("error_on_undefined_vars", true);
        if let Some(setting) = source.get("jinja2_extensions") {
            for extension in setting.list() {
                match extension.as_str() {
                    "jinja2.ext.do" => settings.template.do_statement = true,
                    "jinja2.ext.loopcontrols" => settings.template.loop_controls = true,
                    _ => return Err(setting.error(&format!("the Jinja extension '{extension}' is not supported"))),
                }
            }
        }
        for identity in source.get("vault_identity_list").iter().flat_map(Setting::list) {
            settings.add_vault_identity(&identity)?;
        }
        for file in source.paths(&["vault_password_file"], "") {
            settings.add_vault_password_file(&file)?;
        }
        Ok(settings)
    }

    /// Has roles found in `folder`, as the image's `ansible.cfg` has them found in its home. Behind a roles path that
    /// someone has set, it comes so late that it hides no other role.
    pub fn add_home_roles(&mut self, folder: PathBuf) {
        let is_default = |path: &PathBuf| DEFAULT_ROLES_PATH.split(':').any(|usual| expand_path(usual) == *path);
        if self.roles_path.iter().all(is_default) {
            self.roles_path.push(folder);
        } else if !self.roles_path.contains(&folder) {
            self.last_roles_folder = Some(folder);
        }
    }

    /// Follows the kubernetes.core that is installed, or else the one that the project in `folder` requires.
    pub fn follow_requirements(&mut self, folder: &Path) {
        let roots: Vec<_> = [folder.join("collections")].into_iter().chain(self.collections_path.clone()).collect();
        if let Some((release, file)) = Release::pinned(&roots, folder) {
            tracing::debug!(%release, file = %file.display(), "Following a pinned kubernetes.core");
            self.kubernetes_core = release;
        }
    }

    /// Adds the vault password of `LABEL@FILE`, or of a file alone.
    pub fn add_vault_identity(&mut self, identity: &str) -> Result<()> {
        let (label, file) = identity.split_once('@').map_or((None, identity), |(label, file)| (Some(label), file));
        self.add_vault_password(Path::new(&expand_path(file)), label)
    }

    /// Adds the vault password that `file` holds, or prints if it is a program.
    pub fn add_vault_password_file(&mut self, file: &Path) -> Result<()> {
        self.add_vault_password(file, None)
    }

    fn add_vault_password(&mut self, file: &Path, label: Option<&str>) -> Result<()> {
        let failed = |cause: std::io::Error| unreadable(file, &cause);
        let content = if file.metadata().map_err(failed)?.permissions().mode() & 0o111 == 0 {
            // It may itself be a vault, which an earlier password opens.
            read_bytes(file, &self.template.vault_passwords)?
        } else {
            let mut program = std::process::Command::new(normalize_path(file));
            if file.file_stem().is_some_and(|name| name.to_string_lossy().ends_with("-client")) {
                program.args(["--vault-id", label.unwrap_or("default")]);
            }
            let output = program.output().map_err(failed)?;
            if !output.status.success() {
                return Err(Error::new(ErrorKind::File, format!("{} ended with {}", file.display(), output.status)));
            }
            output.stdout
        };
        self.template.vault_passwords.push(content.trim_ascii().to_vec());
        Ok(())
    }
}

#[derive(Clone)]
struct Setting {
    value: String,
    /// Its line in `ansible.cfg`; none if it came from the environment.
    location: Option<Location>,
}

impl Setting {
    fn is_true(&self) -> bool {
        Value::from(self.value.as_str()).as_option_bool() == Some(true)
    }

    fn list(&self) -> Vec<String> {
        let items = self.value.split(',').map(|item| crate::model::unquote(item.trim()));
        items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    fn error(&self, message: &str) -> Error {
        match &self.location {
            Some(location) => Error::syntax(message).at(location),
            None => Error::syntax(format!("in the environment: {message}")),
        }
    }
}

struct Source<'a> {
    entries: HashMap<(String, String), Setting>,
    environment: &'a dyn Fn(&str) -> Option<String>,
}

impl Source<'_> {
    fn entry(&self, section: &str, key: &str) -> Option<Setting> {
        self.entries.get(&(section.into(), key.into())).cloned()
    }

    fn find(&self, variable: &str, section: &str, key: &str) -> Option<Setting> {
        (self.environment)(variable).map(|value| Setting { value, location: None }).or_else(|| self.entry(section, key))
    }

    /// A key of `[defaults]`, whose variable is named after it.
    fn get(&self, key: &str) -> Option<Setting> {
        self.find(&format!("ANSIBLE_{}", key.to_uppercase()), "defaults", key)
    }

    fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).map_or(default, |setting| setting.is_true())
    }

    /// Zero is no limit.
    fn seconds(&self, key: &str) -> Result<Option<Duration>> {
        let Some(setting) = self.get(key).filter(|setting| !setting.value.is_empty()) else { return Ok(None) };
        let seconds: u32 = setting.value.parse().map_err(|_| setting.error(&format!("{key} must be whole seconds")))?;
        Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
    }

    /// The first of `choices` is the default.
    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let Some(setting) = self.get(key).filter(|setting| !setting.value.is_empty()) else { return Ok(choices[0].1) };
        choices.iter().find(|(word, _)| *word == setting.value).map(|(_, choice)| *choice).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
            setting.error(&format!("{key} must be one of {}, not '{}'", words.join(", "), setting.value))
        })
    }

    fn paths(&self, keys: &[&str], default: &str) -> Vec<PathBuf> {
        let given = keys.iter().filter_map(|key| self.get(key)).min_by_key(|setting| setting.location.is_some());
        let Setting { value, location } = given.unwrap_or(Setting { value: default.into(), location: None });
        let base = location.as_ref().and_then(|location| location.file.parent()).unwrap_or(Path::new(""));
        value
            .split(':')
            .filter(|path| !path.is_empty())
            .map(|path| normalize_path(&base.join(expand_path(path))))
            .collect()
    }
}

/// The entries of an `ansible.cfg`, by section and key.
fn read_entries(path: &Path) -> Result<HashMap<(String, String), Setting>> {
    let (text, at) = (read_text(path, &[])?, |line| Location { file: path.into(), line, column: 0 });
    let dialect = ini::Dialect { inline_comments: true, ..ini::Dialect::default() };
    let Ini { sections, lines } = ini::parse(text.trim_start_matches('\u{feff}'), dialect)
        .map_err(|(line, cause)| Error::syntax(cause).at(&at(line)))?;
    let setting = |((section, key), line): ((String, String), u32)| {
        let value = crate::model::unquote(sections.get(&section)?.str_at(&[&key])?).to_owned();
        Some(((section, key), Setting { value, location: Some(at(line)) }))
    };
    Ok(lines.into_iter().filter_map(setting).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, variable: (&str, &str)) -> Result<Settings> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("ansible.cfg");
        std::fs::write(&file, text).unwrap();
        Settings::read(Some(file), &|name| (name == variable.0).then(|| variable.1.to_owned()))
    }

    #[test]
    fn the_environment_beats_the_file_and_paths_start_beside_it() {
        let text =
            "\u{feff}[defaults]\r\nroles_path = mine:/abs ; two\r\nhash_behaviour: merge\r\ngathering = smart\r\n";
        let settings = read(text, ("ANSIBLE_GATHERING", "explicit")).unwrap();
        assert_eq!((settings.gathering, settings.merge_hashes), (Gathering::Explicit, true));
        assert_eq!(settings.roles_path, [settings.config_file.unwrap().with_file_name("mine"), "/abs".into()]);
    }

    #[test]
    fn tags_come_from_their_own_section_or_variable() {
        let settings = read("[tags]\nrun = a, b\nskip = c\n", ("ANSIBLE_SKIP_TAGS", "d")).unwrap();
        assert_eq!((settings.run_tags, settings.skip_tags), (vec!["a".into(), "b".into()], vec!["d".into()]));
    }

    #[test]
    fn a_bad_value_names_its_line() {
        let error = read("[defaults]\n\nhash_behaviour = blend\n", ("", "")).unwrap_err().to_string();
        assert!(error.ends_with("ansible.cfg:3: hash_behaviour must be one of replace, merge, not 'blend'"), "{error}");
    }
}
