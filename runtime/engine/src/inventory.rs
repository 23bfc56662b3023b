//! Reads the variables that an inventory (`ANSIBLE_INVENTORY`) gives localhost, the only host that roles run on.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rolecall_template::{Error, ErrorKind, Location, Map, Origin, Result, Text, Value, yaml};

use crate::Engine;
use crate::run::is_local;

/// What Ansible passes over in an inventory folder.
const IGNORED_ENDINGS: [&str; 9] = ["~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".retry", ".swp", ".txt"];

#[derive(Default)]
struct Group {
    has_host: bool,
    vars: Map,
    children: Vec<String>,
}

#[derive(Default)]
struct Inventory {
    groups: BTreeMap<String, Group>,
    host_vars: Map,
}

impl Engine {
    /// The variables of localhost in a static inventory file or folder, with its `group_vars` and `host_vars`.
    pub fn inventory_variables(&self, path: &Path) -> Result<Map> {
        let mut inventory = Inventory::default();
        for file in files_in(path)? {
            inventory.read(&file)?;
        }
        let groups = inventory.groups_of_host();
        let mut vars = Map::new();
        for group in groups.iter().filter_map(|name| inventory.groups.get(*name)) {
            self.combine(&mut vars, &group.vars);
        }
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        for group in groups {
            self.combine(&mut vars, &self.optional_variables(&folder.join("group_vars"), group)?);
        }
        // The connection of a group is meant for its other hosts.
        vars.remove("ansible_connection");
        self.combine(&mut vars, &inventory.host_vars);
        self.combine(&mut vars, &self.optional_variables(&folder.join("host_vars"), "localhost")?);
        Ok(vars)
    }
}

fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| Error::new(ErrorKind::File, format!("cannot read the inventory {}: {error}", path.display()))
}

/// `path` itself, or the files below it in the order of their names.
fn files_in(path: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_ignored = name.starts_with('.') || IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending));
        entry.depth() == 0 || !(is_ignored || matches!(&*name, "group_vars" | "host_vars"))
    };
    let walk = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
    let entries = walk.collect::<Result<Vec<_>, _>>().map_err(|error| unreadable(path)(error.into()))?;
    Ok(entries.into_iter().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect())
}

/// A value of an INI inventory: a Python literal, or else text.
fn ini_value(text: &str) -> Value {
    let is_number = text.parse::<f64>().is_ok() && (!text.starts_with('0') || text == "0" || text.starts_with("0."));
    let is_literal = is_number || text.starts_with(['[', '{', '"', '\'']) || matches!(text, "True" | "False");
    let parsed = (is_literal && !text.starts_with("{{")).then(|| yaml::parse(text, Origin::Role).ok());
    parsed.flatten().unwrap_or_else(|| Text::role(text).into())
}

impl Inventory {
    fn read(&mut self, file: &Path) -> Result<()> {
        let text = fs::read_to_string(file).map_err(unreadable(file))?;
        let is_program =
            text.starts_with("#!") && file.metadata().is_ok_and(|data| data.permissions().mode() & 0o111 != 0);
        let is_yaml =
            file.extension().is_some_and(|extension| ["yml", "yaml", "json"].iter().any(|known| extension == *known));
        let groups = match yaml::load_file(&text, &file.into()) {
            Err(error) if is_yaml => return Err(error),
            loaded => loaded.ok().and_then(|node| node.value.as_map().cloned()),
        };
        if is_program || groups.as_ref().is_some_and(|groups| groups.contains("plugin")) {
            tracing::warn!("{} is left out of the inventory: scripts and plugins are not run", file.display());
        } else if let Some(groups) = groups {
            groups.iter().for_each(|(name, group)| self.add_group(&name.to_text(), group));
        } else if !is_yaml {
            self.read_ini(&text, file)?;
        }
        Ok(())
    }

    fn add_host(&mut self, group: &str, host: &str, vars: &Map) {
        if is_local(host) {
            self.groups.entry(group.to_owned()).or_default().has_host = true;
            self.host_vars.update(vars);
        } else {
            tracing::warn!("The host {host} is left out of the inventory: tasks run on localhost only");
        }
    }

    fn add_group(&mut self, name: &str, group: &Value) {
        let part = |key| group.get(key).and_then(Value::as_map).cloned().unwrap_or_default();
        for (host, vars) in &part("hosts") {
            self.add_host(name, &host.to_text(), &vars.as_map().cloned().unwrap_or_default());
        }
        let own = self.groups.entry(name.to_owned()).or_default();
        own.vars.update(&part("vars"));
        own.children.extend(part("children").keys().map(Value::to_string));
        part("children").iter().for_each(|(child, group)| self.add_group(&child.to_text(), group));
    }

    fn read_ini(&mut self, text: &str, file: &Path) -> Result<()> {
        let (mut group, mut section) = ("ungrouped", "");
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            let fault = |cause: &str| Error::syntax(cause).at(&Location { file: file.into(), line: number, column: 0 });
            let pair = |text: &str| {
                let (key, value) = text.split_once('=').ok_or_else(|| fault("expected key=value"))?;
                Ok::<_, Error>((key.trim().to_owned(), ini_value(value.trim())))
            };
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            } else if let Some((header, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                (group, section) = header.split_once(':').unwrap_or((header, ""));
            } else if section == "vars" {
                let (key, value) = pair(line)?;
                self.groups.entry(group.to_owned()).or_default().vars.insert(key, value);
            } else if section == "children" {
                self.groups.entry(group.to_owned()).or_default().children.push(line.to_owned());
            } else if let Some((host, pairs)) =
                shlex::split(line).ok_or_else(|| fault("a quote is left open"))?.split_first()
            {
                self.add_host(group, host, &pairs.iter().map(|text| pair(text)).collect::<Result<Map>>()?);
            }
        }
        Ok(())
    }

    /// The groups that hold localhost, weakest first: `all`, then parents before their children, then by name.
    fn groups_of_host(&self) -> Vec<&str> {
        let parents = |child: &str| -> Vec<&str> {
            let holders = self.groups.iter().filter(|(_, group)| group.children.iter().any(|name| name == child));
            holders.map(|(name, _)| name.as_str()).filter(|name| *name != "all").collect()
        };
        // Each step goes one generation up. The bound ends a cycle.
        let generations = |start: Vec<_>| {
            let step = |names: &Vec<&str>| {
                let mut above: Vec<&str> = names.iter().flat_map(|name| parents(name)).collect();
                above.sort_unstable();
                above.dedup();
                Some(above)
            };
            std::iter::successors(Some(start), step).take_while(|names| !names.is_empty()).take(self.groups.len())
        };
        let direct = self.groups.iter().filter(|(_, group)| group.has_host).map(|(name, _)| name.as_str());
        let mut names: Vec<&str> = generations(direct.collect()).flatten().chain(["all"]).collect();
        names.sort_by_cached_key(|name| (*name != "all", generations(vec![*name]).count(), *name));
        names.dedup();
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vars(files: &[(&str, &str)]) -> Result<String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        }
        Engine::new(crate::Settings::default(), crate::Registry::with_builtins())
            .inventory_variables(folder.path())
            .map(|vars| format!("{vars:?}"))
    }

    #[test]
    fn a_host_beats_its_group_which_beats_its_parent() {
        let hosts =
            "[a]\nlocalhost x=1 mode=0644\n[a:vars]\nx=2\ny=child\n[z:children]\na\n[z:vars]\ny=parent\n[b:vars]\nw=1";
        let files = [("hosts", hosts), ("host_vars/localhost.yml", "on_top: true")];
        assert_eq!(vars(&files).unwrap(), "{'y': 'child', 'x': 1, 'mode': '0644', 'on_top': True}");
    }

    #[test]
    fn yaml_is_read_and_a_plugin_is_passed_over() {
        let hosts = "all: {vars: {a: 1, b: 1}, children: {web: {hosts: {localhost: null}}}}";
        let files = [("hosts.yml", hosts), ("more.yml", "plugin: acme.ops.hosts"), ("group_vars/web/main.yml", "b: 2")];
        assert_eq!(vars(&files).unwrap(), "{'a': 1, 'b': 2}");
    }

    #[test]
    fn the_connection_of_a_group_is_not_localhosts() {
        assert_eq!(vars(&[("hosts", "db-1\n[all:vars]\nansible_connection=ssh\nx=1")]).unwrap(), "{'x': 1}");
    }

    #[test]
    fn a_bad_line_is_named() {
        assert!(
            vars(&[("hosts", "\nlocalhost oops")]).unwrap_err().to_string().ends_with("hosts:2: expected key=value")
        );
    }
}
