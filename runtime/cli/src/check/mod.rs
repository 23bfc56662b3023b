//! `ansible-operator check`: reads the watches file and all that it reaches, with no cluster.

mod binaries;
mod output;
mod spec_keys;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use rolecall_engine::{BinaryUse, Engine, Finding, Lint, RunOptions, Severity, normalize_path};
use rolecall_operator::watches::Watch;
use rolecall_template::{Location, Map, Text, Value, map};

use crate::dockerfile::Dockerfile;
use crate::project::{self, Flags};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ansible-operator check\n  ansible-operator check ../my-operator --format json")]
pub struct Arguments {
    /// The operator's folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// The form of the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    project: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// What is known of a whole operator.
#[derive(Default)]
pub struct Report {
    /// What is wrong.
    pub findings: Vec<Finding>,
    /// The files that its runs may read.
    pub files: BTreeSet<PathBuf>,
    /// The folders of its roles.
    pub roles: BTreeSet<PathBuf>,
    /// The plugins that need Python, by kind and name, each with its first use.
    foreign: BTreeMap<(&'static str, Text), Location>,
    binaries: Vec<BinaryUse>,
    watches: usize,
    tasks: BTreeSet<(PathBuf, u32)>,
    templates: BTreeSet<PathBuf>,
}

impl Report {
    /// Lints what each watch and its finalizer run. It needs a stack of [`Engine::STACK_SIZE`].
    pub fn of(engine: &Engine, base: &RunOptions, watches: &[Watch], crds: &[(PathBuf, Map)]) -> Self {
        let mut report = Self { watches: watches.len(), ..Self::default() };
        for watch in watches {
            let metadata = map! { "name" => "example", "namespace" => "default" };
            let leaving = watch.finalizer.as_ref().map(|finalizer| {
                let names = Value::from_iter([finalizer.name.as_str()]);
                metadata.clone().with("deletionTimestamp", "now").with("finalizers", names)
            });
            let lint = |metadata: Map| {
                let object = map! { "metadata" => metadata }.into();
                engine.lint(watch.entry_for(&object), &watch.run_options_over(base.clone(), &object))
            };
            let lints: Vec<Lint> = [metadata.clone()].into_iter().chain(leaving).map(lint).collect();
            let spec = spec_keys::Spec::find(watch, crds);
            let mut findings: Vec<Finding> = lints.iter().flat_map(|lint| lint.findings.clone()).collect();
            // What the object may give is not read too early.
            findings.retain(|finding| {
                !finding.variable.as_ref().zip(spec.as_ref()).is_some_and(|(name, spec)| spec.gives(name))
            });
            findings.extend(spec.iter().flat_map(|spec| spec.findings(&lints)));
            findings.into_iter().for_each(|finding| report.add(finding));
            for lint in lints {
                report.binaries.extend(lint.binaries);
                report.files.extend(lint.files);
                report.roles.extend(lint.roles);
                report.tasks.extend(lint.tasks);
                report.templates.extend(lint.templates);
                for (plugin, place) in lint.foreign {
                    report.foreign.entry(plugin).or_insert(place);
                }
            }
        }
        report
    }

    fn add(&mut self, finding: Finding) {
        let is_same = |known: &&mut Finding| known.location == finding.location && known.message == finding.message;
        match self.findings.iter_mut().find(is_same) {
            Some(known) if known.severity < finding.severity => *known = finding,
            Some(_) => {}
            None => self.findings.push(finding),
        }
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    fn look_for_binaries(&mut self) {
        let dockerfile = Dockerfile::find();
        for finding in std::mem::take(&mut self.binaries).iter().filter_map(|used| binaries::finding(used, &dockerfile))
        {
            // One task is enough to say that a binary is missing.
            if !self.findings.iter().any(|known| known.message == finding.message && known.severity >= finding.severity)
            {
                self.add(finding);
            }
        }
    }

    /// A role that `ansible-galaxy` would install while the image is built is not missing from the image.
    fn excuse_required_roles(&mut self) {
        let requirements = project::documents(Path::new("requirements.yml")).unwrap_or_default();
        let entries = requirements.iter().filter_map(|file| file.get("roles").unwrap_or(file).as_list()).flatten();
        for name in entries.filter_map(|entry| entry.str_at(&["name"]).or(entry.str_at(&["src"])).or(entry.as_str())) {
            let complaint = format!("the role '{name}' was not found");
            for finding in self.findings.iter_mut().filter(|finding| finding.message.starts_with(&complaint)) {
                finding.severity = Severity::Warning;
                finding.help = Some("requirements.yml lists it; install it to have it checked too".into());
            }
        }
    }
}

/// Prints the report. It fails if there is an error.
pub fn run(mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    std::sync::LazyLock::force(&terminal::START_FOLDER);
    arguments.project.crd.iter_mut().for_each(|path| *path = normalize_path(path));
    let (folder, project) = (&arguments.folder, &arguments.project);
    std::env::set_current_dir(folder).with_context(|| format!("cannot enter {}", folder.display()))?;
    let mut report = match project.watches() {
        Ok(watches) => {
            let (engine, options) = project.engine(crate::plugins::registry())?;
            let mut report = Report::of(&engine, &options, &watches, &project.crds()?);
            for watch in &watches {
                let finding = |key| Finding { code: "watches", ..Finding::of_error(key, &watch.location) };
                watch.unknown_keys.iter().for_each(|key| report.add(finding(key)));
            }
            report
        }
        Err(error) => {
            let start = Location { file: normalize_path(&project.watches_file).into(), line: 1, column: 0 };
            Report {
                findings: vec![Finding { code: "watches", ..Finding::of_error(&error, &start) }],
                ..Report::default()
            }
        }
    };
    report.excuse_required_roles();
    report.look_for_binaries();
    // Errors come last, where a terminal leaves them in sight.
    report.findings.sort_by_key(|finding| finding.severity);
    terminal::show(&match arguments.format {
        Format::Text => output::text(&report),
        Format::Json => format!("{:#}\n", output::json(&report)),
    });
    let fails = report.count(Severity::Error) > 0 || (arguments.strict && !report.findings.is_empty());
    Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
