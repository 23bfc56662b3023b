//! The settings that Ansible takes from `ansible.cfg` and the environment.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rolecall_template::{Error, ErrorKind, Location, Result, Value};

use crate::files::{read_text, unreadable};
use crate::{expand_path, normalize_path};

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
    /// Where collections are looked for, after the playbook's own `collections` folder.
    pub collections_path: Vec<PathBuf>,
    /// The folders of Python plugins that exist, each with the key that names it, such as `library`.
    pub plugin_paths: Vec<(&'static str, PathBuf)>,
    /// When plays gather facts.
    pub gathering: Gathering,
    /// Whether mappings of the same name merge: `hash_behaviour = merge`.
    pub merge_hashes: bool,
    /// Whether a role's variables stay its own: `private_role_vars`.
    pub private_role_vars: bool,
    /// Whether notified handlers run even after a failure: `force_handlers`.
    pub force_handlers: bool,
    /// What templates get as `ansible_managed`, if not the usual words.
    pub ansible_managed: Option<String>,
    /// How templates evaluate.
    pub template: rolecall_template::Settings,
}

impl Settings {
    /// Reads the first `ansible.cfg` that Ansible would, and lets the environment beat it.
    pub fn discover() -> Result<Self> {
        let named = std::env::var("ANSIBLE_CONFIG").ok().map(|path| expand_path(&path));
        let named = named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path });
        // Anyone could plant a file in a folder that all may write to.
        let is_private = std::fs::metadata(".").is_ok_and(|folder| folder.permissions().mode() & 0o002 == 0);
        let local = is_private.then(|| PathBuf::from("ansible.cfg"));
        let usual = [expand_path("~/.ansible.cfg"), "/etc/ansible/ansible.cfg".into()];
        let file = named.into_iter().chain(local).chain(usual).find(|path| path.is_file());
        Self::read(file.map(|path| normalize_path(&path)), &|name| std::env::var(name).ok())
    }

    fn read(config_file: Option<PathBuf>, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let source =
            Source { entries: config_file.as_deref().map(read_defaults).transpose()?.unwrap_or_default(), environment };
        let gatherings =
            [("implicit", Gathering::Implicit), ("explicit", Gathering::Explicit), ("smart", Gathering::Smart)];
        let mut settings = Self {
            roles_path: source.paths(&["roles_path"], DEFAULT_ROLES_PATH),
            collections_path: source.paths(&["collections_path", "collections_paths"], DEFAULT_COLLECTIONS_PATH),
            gathering: source.choice("gathering", &gatherings)?,
            merge_hashes: source.choice("hash_behaviour", &[("replace", false), ("merge", true)])?,
            private_role_vars: source.flag("private_role_vars"),
            force_handlers: source.flag("force_handlers"),
            ansible_managed: source.entries.get("ansible_managed").map(|setting| setting.value.clone()),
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
        settings.template.native_types = source.flag("jinja2_native");
        if let Some(setting) = source.get("jinja2_extensions") {
            for extension in setting.value.split(',').map(str::trim).filter(|name| !name.is_empty()) {
                match extension {
                    "jinja2.ext.do" => settings.template.do_statement = true,
                    "jinja2.ext.loopcontrols" => settings.template.loop_controls = true,
                    _ => return Err(setting.error(&format!("the Jinja extension '{extension}' is not supported"))),
                }
            }
        }
        for file in source.paths(&["vault_password_file"], "") {
            settings.add_vault_password_file(&file)?;
        }
        Ok(settings)
    }

    /// Adds the vault password that `file` holds, or prints if it is a program.
    pub fn add_vault_password_file(&mut self, file: &Path) -> Result<()> {
        let failed = |cause: std::io::Error| unreadable(file, &cause);
        let content = if file.metadata().map_err(failed)?.permissions().mode() & 0o111 == 0 {
            std::fs::read(file).map_err(failed)?
        } else {
            let output = std::process::Command::new(normalize_path(file)).output().map_err(failed)?;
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
    fn error(&self, message: &str) -> Error {
        match &self.location {
            Some(location) => Error::syntax(message).at(location),
            None => Error::syntax(format!("in the environment: {message}")),
        }
    }
}

struct Source<'a> {
    entries: HashMap<String, Setting>,
    environment: &'a dyn Fn(&str) -> Option<String>,
}

impl Source<'_> {
    fn get(&self, key: &str) -> Option<Setting> {
        let value = (self.environment)(&format!("ANSIBLE_{}", key.to_uppercase()));
        value.map(|value| Setting { value, location: None }).or_else(|| self.entries.get(key).cloned())
    }

    fn flag(&self, key: &str) -> bool {
        self.get(key).and_then(|setting| Value::from(setting.value).as_option_bool()).unwrap_or(false)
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

/// The `[defaults]` section of an `ansible.cfg`, with the line of each entry.
fn read_defaults(path: &Path) -> Result<HashMap<String, Setting>> {
    let text = read_text(path, &[])?;
    let mut entries = HashMap::<String, Setting>::new();
    let (mut section, mut last_key) = ("", None);
    for (line, raw) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let location = Location { file: path.into(), line, column: 0 };
        let content = raw.split_once(" ;").map_or(raw, |(before, _)| before).trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        } else if let Some((name, _)) = content.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (section, last_key) = (name, None);
        } else if section != "defaults" && !section.is_empty() {
            continue;
        } else if let Some(setting) =
            last_key.as_ref().filter(|_| raw.starts_with([' ', '\t'])).and_then(|key| entries.get_mut(key))
        {
            setting.value = format!("{}\n{content}", setting.value);
        } else if let Some((key, value)) = content.split_once(['=', ':']).filter(|_| !section.is_empty()) {
            let value = crate::model::unquote(value.trim()).to_owned();
            entries.insert(
                last_key.insert(key.trim().to_lowercase()).clone(),
                Setting { value, location: Some(location) },
            );
        } else {
            return Err(Error::syntax("expected `key = value` below a [section]").at(&location).with_source_text(raw));
        }
    }
    Ok(entries)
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
    fn a_bad_value_names_its_line() {
        let error = read("[defaults]\n\nhash_behaviour = blend\n", ("", "")).unwrap_err().to_string();
        assert!(error.ends_with("ansible.cfg:3: hash_behaviour must be one of replace, merge, not 'blend'"), "{error}");
    }
}
