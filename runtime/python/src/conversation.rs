//! One call to a worker: the request, the worker's questions about the task, and its answer.
//!
//! Each message is a line of JSON. Those of the worker are lists that start with a word saying what they are.

use std::time::{Duration, Instant};

use rolecall_engine::Control;
use rolecall_template::{ErrorKind, Map, Origin, Result, Templar, Value, Variable, map};
use serde_json::{Value as Json, json};

use crate::fault::Fault;
use crate::wire::{Encoder, decode};
use crate::worker::Worker;

/// The task that a call serves.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) templar: &'a Templar<'a>,
    pub(crate) control: &'a Control,
}

pub(crate) fn converse(
    worker: &mut Worker,
    request: &Json,
    caller: Option<Caller<'_>>,
    limit: Duration,
) -> Result<Value, Fault> {
    let started = Instant::now();
    let go_on = || {
        caller.map_or(Ok(()), |caller| caller.control.check())?;
        if started.elapsed() < limit { Ok(()) } else { Err(Fault::TimedOut(limit)) }
    };
    worker.send(request, &go_on)?;
    loop {
        let message = worker.receive(&go_on)?;
        let text = |index: usize| message[index].as_str().unwrap_or_default();
        let answer = match (text(0), caller) {
            ("done", _) => return decode(&message[1]),
            ("missing", _) => return Err(Fault::Missing),
            ("failed", _) => return Err(Fault::Failed(text(1).into())),
            ("undefined", _) => return Err(Fault::Undefined(text(1).into())),
            ("unavailable", _) => return Err(Fault::Unavailable(text(1).into())),
            ("died", _) => return Err(Fault::Died(text(1).into())),
            ("warning", _) => {
                match caller {
                    Some(caller) => caller.templar.scope().warn(text(1)),
                    None => tracing::warn!("{}", text(1)),
                }
                continue;
            }
            ("variable", Some(caller)) => variable(caller.templar, text(1)),
            ("host_variable", Some(caller)) => host_variable(caller.templar, text(1), text(2)),
            ("names", Some(caller)) => Ok(caller.templar.scope().variable_names().into_iter().collect()),
            ("template", Some(caller)) => caller.templar.template(&decode(&message[1])?),
            (word, _) => return Err(Fault::Garbled(format!("a message of the kind '{word}'"))),
        };
        let encoder = caller.map(|caller| Encoder::new(caller.templar)).unwrap_or_default();
        let reply = match answer.and_then(|value| encoder.encode(&value)) {
            Ok(value) => json!(["value", value]),
            Err(error) if error.kind() == ErrorKind::Undefined => json!(["undefined", error.message()]),
            Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Limit) => return Err(error.into()),
            Err(error) => json!(["failed", error.message()]),
        };
        worker.send(&reply, &go_on)?;
    }
}

/// A variable as it was written, under `value`; or for `hostvars` each host's names, under `hosts`.
fn variable(templar: &Templar<'_>, name: &str) -> Result<Value> {
    let found = match templar.scope().variable(name) {
        None => map! {},
        // Python would evaluate a spec's templates with every right, so they are evaluated here.
        Some(Variable::Raw(value)) if value.origin() >= Origin::Spec => {
            map! { "value" => templar.template_leniently(&value)? }
        }
        Some(Variable::Raw(value) | Variable::Final(value)) => map! { "value" => value },
        Some(Variable::Hosts(hosts)) => {
            let names = |variables: &Value| variables.as_map().into_iter().flat_map(Map::keys).collect::<Value>();
            map! { "hosts" => hosts.iter().map(|(host, variables)| (host, names(variables))).collect::<Map>() }
        }
    };
    Ok(found.into())
}

fn host_variable(templar: &Templar<'_>, host: &str, name: &str) -> Result<Value> {
    let written = match templar.scope().variable("hostvars") {
        Some(Variable::Hosts(hosts)) => hosts.get(host).and_then(|variables| variables.get(name)).cloned(),
        _ => None,
    };
    templar.template_leniently(&written.unwrap_or_default())
}
