//! The slim image's `ansible-galaxy`, which is this binary under that name.
//!
//! It installs nothing. It lets a Dockerfile's install step pass when the operator will not miss the collections, and
//! fails it, at build time, when it would. It notes which release of kubernetes.core was asked for.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::{Parser, ValueEnum};
use rolecall_engine::{NATIVE_COLLECTIONS, Release, Requirement, Settings, expand_path, native_collection};
use rolecall_template::Value;
use rolecall_template::yaml::{self, Node};

/// What the operator SDK lists in every new project, for its tests and for a speed-up that is not needed here.
const SCAFFOLDING: [&str; 2] = ["cloud.common", "community.docker"];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Word {
    Collection,
    Role,
    Install,
    List,
}

/// Checks that every collection named is built into ansible-operator.
#[derive(Parser)]
#[command(
    name = "ansible-galaxy",
    version,
    override_usage = "ansible-galaxy [collection|role] install|list [OPTIONS] [NAME]..."
)]
struct Arguments {
    #[arg(hide = true, required = true)]
    words: Vec<String>,
    /// A requirements.yml
    #[arg(short, long, visible_alias = "role-file", value_name = "FILE")]
    requirements_file: Option<PathBuf>,
    /// A folder to create, as later steps may change its permissions
    #[arg(short = 'p', long, visible_alias = "roles-path", value_name = "FOLDER")]
    collections_path: Option<PathBuf>,
    /// Accepted without effect, like the other options on how to download
    #[arg(
        short,
        long,
        short_aliases = ['U', 'n', 'c', 'v'],
        aliases = ["force-with-deps", "upgrade", "no-deps", "pre", "no-cache", "clear-response-cache", "ignore-certs", "offline", "verbose"],
        action = clap::ArgAction::Count,
    )]
    force: u8,
    #[arg(hide = true, short, long, aliases = ["timeout", "token", "api-key"])]
    server: Vec<String>,
}

/// Whether the binary was started under the name `ansible-galaxy`.
pub fn is_invoked() -> bool {
    std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("ansible-galaxy"))
}

/// Runs as `ansible-galaxy`.
pub fn run() -> anyhow::Result<ExitCode> {
    let arguments = Arguments::parse();
    let command: Vec<Word> =
        arguments.words.iter().take(2).map_while(|word| Word::from_str(word, false).ok()).collect();
    let names = &arguments.words[command.len()..];
    match command[..] {
        [Word::Collection, Word::List] => {
            NATIVE_COLLECTIONS.iter().for_each(|(name, _)| println!("{name:<24} built in"))
        }
        [Word::Collection, Word::Install] => install(&arguments, names, &[], false)?,
        [Word::Role, Word::Install] | [Word::Install] => install(&arguments, &[], names, true)?,
        _ => bail!(
            "this ansible-galaxy knows only `install` and `collection list`; the full image, rolecall:full, has the real one"
        ),
    }
    Ok(ExitCode::SUCCESS)
}

fn install(arguments: &Arguments, collections: &[String], roles: &[String], wants_roles: bool) -> anyhow::Result<()> {
    let mut requirements = Vec::new();
    let mut is_missing = |entry: &Value| {
        let requirement = Requirement::of(entry);
        let is_accepted = accept(&requirement.collection);
        requirements.push(requirement);
        !is_accepted
    };
    let named = collections.iter().filter(|name| is_missing(&name.as_str().into()));
    let mut missing: Vec<String> = named.chain(roles).cloned().collect();
    if let Some(path) = &arguments.requirements_file {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let file = yaml::load_file(&text, &path.as_path().into())?;
        let entries = |node: Option<&Node>| node.and_then(Node::items).unwrap_or_default().to_vec();
        let collections = entries(file.get("collections")).into_iter().filter(|entry| is_missing(&entry.value));
        // The oldest form of the file is a bare list of roles.
        let roles = entries(file.get("roles").or(Some(&file)).filter(|_| wants_roles));
        missing.extend(collections.chain(roles).map(|entry| format!("{} ({})", name_of(&entry.value), entry.location)));
    } else if collections.is_empty() && roles.is_empty() {
        bail!("name a collection, or a requirements file with -r");
    }
    if !missing.is_empty() {
        bail!(
            "the slim image has no Python and cannot install {}; build on the full image, rolecall:full",
            missing.join(", ")
        );
    }
    let usual = expand_path("~/.ansible/collections");
    let configured = Settings::discover()?.collections_path.into_iter().next();
    let chosen = arguments.collections_path.clone().or(configured).unwrap_or_else(|| usual.clone());
    let create =
        |folder: &Path| std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()));
    create(&chosen)?;
    if arguments.collections_path.is_none() {
        create(&usual)?;
    }
    let Some(release) = Release::required_by(&requirements) else { return Ok(()) };
    println!("The Kubernetes modules will follow kubernetes.core {release}");
    let note =
        chosen.parent().filter(|_| chosen.ends_with("ansible_collections")).unwrap_or(&chosen).join(Release::NOTE);
    std::fs::write(&note, format!("{release}\n")).with_context(|| format!("cannot write {}", note.display()))
}

fn name_of(entry: &Value) -> String {
    ["name", "src"].iter().find_map(|key| entry.get(key)).unwrap_or(entry).to_string()
}

/// Says why a collection needs no installing, if it does not.
fn accept(name: &str) -> bool {
    if native_collection(name).is_some() {
        println!("{name} is built in");
    } else if SCAFFOLDING.contains(&name) {
        println!("{name} is left out: the operator SDK lists it, but roles do not call it");
    } else {
        return false;
    }
    true
}
