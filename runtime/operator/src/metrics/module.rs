//! The module `operator_sdk.util.osdk_metric`.

use std::time::Duration;

use rolecall_engine::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, Registry, module};
use rolecall_template::{Map, Value, json, map};

use super::CustomMetrics;
use super::custom::TYPES;

const OWN_ADDRESS: &str = "http://localhost:5050/metrics";
/// The server only updates a number, so one that takes this long is stuck.
const DEADLINE: Duration = Duration::from_secs(30);

/// Adds `osdk_metric` to `registry`.
pub fn register_modules(registry: &mut Registry) {
    let observe = || ArgSpec::new([Param::float("observe")]);
    let gauge = ArgSpec::new([
        Param::float("set"),
        Param::bool("increment"),
        Param::bool("decrement"),
        Param::float("add"),
        Param::float("subtract"),
        Param::bool("set_to_current_time"),
    ]);
    let spec = ArgSpec::new([
        Param::str("name").required(),
        Param::str("description").required(),
        Param::str("address").default(OWN_ADDRESS),
        Param::dict("counter").options(ArgSpec::new([Param::bool("increment"), Param::float("add")])),
        Param::dict("gauge").options(gauge),
        Param::dict("histogram").options(observe()),
        Param::dict("summary").options(observe()),
    ]);
    registry.add_module("operator_sdk.util.osdk_metric", module(spec, run).with_effects(|_| Effects::WRITES_METRICS));
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let keys = ["name", "description"].into_iter().chain(TYPES);
    let request = Value::Map(keys.filter_map(|key| Some((key, args.get(key)?))).collect::<Map>());
    let address = args.str("address").unwrap_or(OWN_ADDRESS);
    match context.extension::<CustomMetrics>().filter(|_| address == OWN_ADDRESS) {
        Some(metrics) => metrics.record(&request).map_err(|cause| refusal(cause, 400))?,
        None => post(address, &request)?,
    }
    Ok(map! { "changed" => true })
}

fn refusal(cause: String, status: u16) -> ModuleError {
    ModuleError::new(cause).with("status_code", status)
}

fn post(address: &str, request: &Value) -> Result<(), ModuleError> {
    let unreachable = |error| ModuleError::new(format!("cannot post the metric to {address}: {error}"));
    if !address.starts_with("http://") {
        return Err(ModuleError::new(format!("address must start with http://, not {address:?}")));
    }
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(DEADLINE));
    let call = config.build().new_agent().post(address).content_type("application/json");
    let mut response = call.send(json::dump(request)?).map_err(unreachable)?;
    match response.status().as_u16() {
        200 => Ok(()),
        status => Err(refusal(response.body_mut().read_to_string().map_err(unreachable)?, status)),
    }
}
