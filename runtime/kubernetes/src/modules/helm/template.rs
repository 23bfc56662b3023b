//! `kubernetes.core.helm_template`: renders a chart.

use rolecall_engine::builtin::Output;
use rolecall_engine::{ArgSpec, Args, Context, ModuleResult, Param, ParamType};

use super::binary::{Helm, Line};
use super::values::{self, Values};
use super::{chart, text};

pub(super) fn spec() -> ArgSpec {
    let own = [
        Param::path("binary_path"),
        Param::path("chart_ref").required(),
        Param::str("release_name").aliases(&["name"]),
        Param::str("release_namespace"),
        Param::path("output_dir"),
        Param::bool("include_crds"),
        Param::bool("insecure_registry"),
        Param::list("show_only").elements(ParamType::Str),
    ];
    ArgSpec::new(own.into_iter().chain(chart::params()).chain(values::params())).check_mode()
}

pub(super) fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let helm = Helm::find(args, context)?;
    chart::update_repositories(&helm, args)?;
    render(&helm, args)
}

pub(super) fn render(helm: &Helm<'_>, args: &Args) -> ModuleResult {
    helm.require(args, &[("plain_http", (3, 13))])?;
    let mut line = Line::new(&["template"]);
    if let Some(name) = text(args, "release_name") {
        line.operand("release_name", name)?;
    }
    chart::add_source(line.operand("chart_ref", chart::reference(args))?, args);
    line.flag(args.flag("dependency_update"), "--dependency-update")
        .flag(args.flag("disable_hook"), "--no-hooks")
        .flag(args.flag("include_crds"), "--include-crds")
        .option("--output-dir", text(args, "output_dir"))
        .option("--namespace", text(args, "release_namespace"));
    for template in args.strings("show_only") {
        line.option("--show-only", Some(template));
    }
    Values::gather(helm, args)?.add_to(&mut line);
    let context = &helm.context;
    let output = if context.check_mode() { Output::default() } else { helm.run(&line)? };
    // Configuration that is made from the output rolls pods when the chart's files change, and not only its values.
    context.control().note_process_input(context.process_inputs());
    Ok(helm.result(true, &line, &output).with("rc", 0))
}
