//! A Python plugin as the engine sees it: a module, lookup, filter or test that turns each call into a request.

use std::collections::BTreeMap;
use std::sync::Arc;

use rolecall_engine::{
    ArgSpec, Args, Context, Control, Lookup, Module, ModuleError, ModuleResult, Param, PluginSearch,
};
use rolecall_template::{Call, Error, Map, Plugin, Result, Text, Value};
use serde_json::{Value as Json, json};

use crate::catalog::Kind;
use crate::conversation::{Caller, converse};
use crate::fault::Fault;
use crate::pool::{Pool, RunId, WorkerKey};
use crate::wire::Encoder;

/// The modules of ansible-core that take free-form text.
const FREE_FORM_MODULES: [&str; 4] = ["command", "raw", "script", "shell"];

/// A plugin's name, and where it is looked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PluginRef {
    pub(crate) kind: Kind,
    pub(crate) name: Text,
    collections: Vec<Text>,
    key: WorkerKey,
}

impl PluginRef {
    pub(crate) fn new(kind: Kind, name: &str, search: PluginSearch<'_>) -> Self {
        // As in Ansible, the `collections` keyword serves modules alone, and what is in no collection comes last.
        let mut collections = if kind == Kind::Module { search.collections.to_vec() } else { Vec::new() };
        if !collections.is_empty() {
            collections.push("ansible.legacy".into());
        }
        let roots = search.collection_roots.iter().filter(|root| root.join("ansible_collections").is_dir());
        let key = WorkerKey {
            folders: search.folders.to_vec(),
            collection_roots: roots.cloned().collect(),
            environment: Vec::new(),
            run: None,
        };
        Self { kind, name: name.into(), collections, key }
    }
}

pub(crate) struct PythonPlugin {
    pool: Arc<Pool>,
    target: PluginRef,
    spec: ArgSpec,
    /// That of the task which asked for it. A module or lookup is given its own.
    control: Arc<Control>,
}

impl PythonPlugin {
    pub(crate) fn new(pool: Arc<Pool>, target: PluginRef, control: Arc<Control>) -> Self {
        let short = target.name.rsplit('.').next().unwrap_or_default();
        let free_form = FREE_FORM_MODULES.contains(&short).then(|| Param::raw(ArgSpec::FREE_FORM));
        // The module checks its own arguments, and skips itself if it has no check mode.
        Self { spec: ArgSpec::new(free_form).open().check_mode(), pool, target, control }
    }

    pub(crate) fn target(&self) -> &PluginRef {
        &self.target
    }

    /// Asks Python for the plugin's full name, which is `None` if there is no such plugin.
    pub(crate) fn find(&self) -> Result<Value, Fault> {
        self.request("find", json!({}), &self.target.key, None)
    }

    fn request(&self, verb: &str, mut body: Json, key: &WorkerKey, caller: Option<Caller>) -> Result<Value, Fault> {
        let PluginRef { kind, name, collections, .. } = &self.target;
        body["do"] = verb.into();
        body["kind"] = kind.word().into();
        body["name"] = name.as_str().into();
        body["collections"] = collections.iter().map(Text::as_str).collect();
        body["folders"] = key.folders.iter().map(|folder| folder.to_string_lossy()).collect();
        let mut worker = self.pool.take(key)?;
        let outcome = converse(&mut worker, &body, caller, self.pool.options().time_limit_for(*kind));
        if outcome.as_ref().err().is_none_or(Fault::is_answer) {
            self.pool.put_back(key, worker);
        }
        outcome
    }

    /// The globals of a filter, test or lookup live in the worker, and must not pass from one object to another.
    fn key_of_run(&self) -> WorkerKey {
        WorkerKey { run: Some(RunId(Arc::downgrade(&self.control))), ..self.target.key.clone() }
    }

    fn error(&self, fault: Fault) -> Error {
        fault.into_error(self.target.kind, &self.target.name)
    }

    /// Runs a module or a lookup, which may know of the task around it.
    fn run_in_task(&self, arguments: &Value, keywords: &Map, key: &WorkerKey, context: &Context) -> Result<Value> {
        let encoder = Encoder::new(context.templar());
        let of_run = context.options().child_environment.as_ref().map(|source| source.variables()).transpose()?;
        let of_task = context.task_environment().iter().map(|(name, value)| (name.as_str(), Text::data(&**value)));
        let task = context.task();
        let body = json!({
            "arguments": encoder.encode(arguments)?,
            "keywords": encoder.encode(&keywords.clone().into())?,
            "run_environment": of_run.into_iter().flatten().collect::<BTreeMap<_, _>>(),
            "task_environment": encoder.encode(&Value::Map(of_task.collect()))?,
            "task": task.name.as_str(),
            "role": task.role.as_deref(),
            "place": task.location.to_string(),
            "base_dir": context.start_dir().to_string_lossy(),
            "search_path": context.search_path().iter().map(|folder| folder.to_string_lossy()).collect::<Json>(),
            "check_mode": context.check_mode(),
            "diff_mode": context.diff_mode(),
            "no_log": context.no_log(),
            "verbosity": context.options().verbosity,
            "vault_passwords": context.engine().settings().template.vault_passwords,
        });
        let caller = Caller { templar: context.templar(), control: context.control() };
        self.request("run", body, key, Some(caller)).map_err(|fault| self.error(fault))
    }
}

impl Module for PythonPlugin {
    fn spec(&self) -> &ArgSpec {
        &self.spec
    }

    fn run(&self, args: &Args, context: &Context<'_>) -> ModuleResult {
        let key = WorkerKey { environment: context.task_environment().to_vec(), ..self.target.key.clone() };
        let result = self.run_in_task(&args.all().clone().into(), &Map::new(), &key, context)?;
        let mut result = result.as_map().cloned().unwrap_or_default();
        if !result.get("failed").is_some_and(Value::is_truthy) {
            return Ok(result);
        }
        // A module that crashed has its cause at the end of a traceback, which a Failure condition does not show.
        let cause = result.get_str("module_stderr").and_then(|output| output.trim_end().lines().next_back());
        if let Some(cause) = cause.filter(|_| result.get_str("msg").is_some_and(|m| m.starts_with("MODULE FAILURE"))) {
            result.insert("msg", format!("MODULE FAILURE: {cause}\nSee stdout/stderr for the exact error"));
        }
        Err(ModuleError::Failed(result))
    }
}

impl Lookup for PythonPlugin {
    fn run(&self, terms: &[Value], options: &Map, context: &Context<'_>) -> Result<Vec<Value>> {
        let found = self.run_in_task(&terms.iter().collect(), options, &self.key_of_run(), context)?;
        let not_a_list = || self.error(Fault::Failed(format!("it must return a list, not {}", found.type_name())));
        found.as_list().map(|items| items.to_vec()).ok_or_else(not_a_list)
    }
}

impl Plugin for PythonPlugin {
    fn call(&self, subject: &Value, call: &Call<'_>) -> Result<Value> {
        let inputs = || std::iter::once(subject).chain(call.positional);
        let (arguments, keywords): (Value, _) =
            (inputs().collect(), Value::Map(call.keywords.iter().cloned().collect()));
        let encoder = Encoder::new(call.templar);
        let body = json!({ "arguments": encoder.encode(&arguments)?, "keywords": encoder.encode(&keywords)? });
        let caller = Caller { templar: call.templar, control: &self.control };
        match self.request("run", body, &self.key_of_run(), Some(caller)) {
            // Python's string methods drop the mark, so the result is trusted no more than what went in.
            Ok(result) => Ok(result.marked(arguments.origin().max(keywords.origin()))),
            // The input's own error knows which variable was read.
            Err(fault @ Fault::Undefined(_)) => {
                Err(inputs().find_map(|input| input.defined().err()).unwrap_or_else(|| self.error(fault)))
            }
            Err(fault) => Err(self.error(fault)),
        }
    }
}
