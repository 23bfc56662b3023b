//! The objects that a task is about: from `definition`, `src` or `template`, completed by its other parameters.

use rolecall_engine::{Args, Context, ModuleError, Param};
use rolecall_template::{Conversion, Error, ErrorKind, Map, Origin, Result, SyntaxOptions, Text, Value, map, yaml};

use crate::releases::Feature;
use crate::{Access, Target};

const URL_SCHEMES: [&str; 2] = ["http://", "https://"];

/// The parameters that name an object, of which those in `required` must be given.
pub(super) fn name_params(required: &[&str]) -> [Param; 4] {
    let text = |name| Param { required: required.contains(&name), ..Param::str(name) };
    [text("api_version").aliases(&["api", "version"]).default("v1"), text("kind"), text("name"), text("namespace")]
}

/// The object that [`name_params`] name.
pub(super) fn named_target(access: &Access<'_>, args: &Args) -> Result<Target, ModuleError> {
    let kind = access.kind(args.str("api_version").unwrap_or_default(), args.str("kind").unwrap_or_default())?;
    Ok(Target::new(&kind, args.str("namespace"), args.str("name")))
}

/// The parameters that give whole objects.
pub(super) fn source_params() -> [Param; 2] {
    [Param::raw("resource_definition").aliases(&["definition", "inline"]), Param::str("src")]
}

/// The task's objects. With no source given, that is the one which its parameters name.
pub(super) fn load(args: &Args, context: &Context<'_>) -> Result<Vec<Map>> {
    let given = |name| args.get(name).filter(|value| value.is_truthy());
    let documents = if let Some(templates) = given("template") {
        each(templates).iter().map(|template| render(template, context)).collect::<Result<Vec<_>>>()?.concat()
    } else if let Some(definitions) = given("resource_definition") {
        let parsed = each(definitions).iter().map(|definition| match definition {
            Value::Text(text) => parse(text),
            other => Ok(vec![other.clone()]),
        });
        parsed.collect::<Result<Vec<_>>>()?.concat()
    } else if let Some(source) = given("src") {
        parse(&read_source(&source.to_text(), context)?)?
    } else {
        return Ok(vec![complete(Map::new(), args, context)]);
    };
    let mut objects = Vec::new();
    for document in documents.iter().filter(|document| document.is_truthy()) {
        let object = complete(mapping(document)?, args, context);
        let Some(item_kind) = object.get_str("kind").and_then(|kind| kind.strip_suffix("List")) else {
            objects.push(object);
            continue;
        };
        for item in object.get("items").and_then(Value::as_list).into_iter().flatten() {
            let mut item = mapping(item)?;
            fill(&mut item, "kind", Some(item_kind));
            fill(&mut item, "apiVersion", object.get_str("apiVersion"));
            objects.push(complete(item, args, context));
        }
    }
    Ok(objects)
}

/// Whether [`load`] would ask a server.
pub(super) fn is_remote(args: &Args) -> bool {
    args.str("src").is_some_and(is_url)
}

fn is_url(source: &str) -> bool {
    URL_SCHEMES.iter().any(|scheme| source.starts_with(scheme))
}

fn each(value: &Value) -> &[Value] {
    value.as_list().map_or(std::slice::from_ref(value), |items| items)
}

/// The documents in `text`, whose values keep their marks as secret or volatile.
fn parse(text: &Text) -> Result<Vec<Value>> {
    let documents = text.parse_with(|text| yaml::parse_all(text, Origin::Data).map(Value::from))?;
    Ok(each(&documents).to_vec())
}

fn mapping(document: &Value) -> Result<Map> {
    let complaint = || Error::evaluation(format!("an object must be a mapping, not {}", document.type_name()));
    document.as_map().cloned().ok_or_else(complaint)
}

fn fill(map: &mut Map, key: &str, value: Option<&str>) {
    if let Some(value) = value.filter(|value| !value.is_empty() && !map.contains(key)) {
        map.insert(key, value);
    }
}

fn complete(mut object: Map, args: &Args, context: &Context<'_>) -> Map {
    fill(&mut object, "kind", args.str("kind"));
    fill(&mut object, "apiVersion", args.str("api_version"));
    let metadata = object.child_mut("metadata");
    for (key, param) in [("namespace", "namespace"), ("name", "name"), ("generateName", "generate_name")] {
        if metadata.get(key).is_some_and(|given| !given.is_truthy()) && !Feature::RewrittenK8s.is_on(context) {
            metadata.remove(key);
        }
        fill(metadata, key, args.str(param));
    }
    object
}

fn read_source(source: &str, context: &Context<'_>) -> Result<Text> {
    if !is_url(source) {
        let path = context.find_file("files", source)?;
        return Ok(context.mark_read(&path, context.read_text(&path)?.into()));
    }
    let unreachable = |cause: &str| Error::new(ErrorKind::File, format!("could not fetch {source}: {cause}"));
    let uri = context.engine().registry().module("ansible.builtin.uri").ok_or_else(|| unreachable("no uri module"))?;
    let args = uri.spec().check("uri", &map! { "url" => source, "return_content" => true })?;
    match uri.run(&args, context) {
        Ok(answer) => Ok(answer.get_str("content").unwrap_or_default().into()),
        Err(ModuleError::Failed(answer)) => Err(unreachable(answer.get_str("msg").unwrap_or_default())),
        Err(ModuleError::Error(error)) => Err(error),
    }
}

fn render(template: &Value, context: &Context<'_>) -> Result<Vec<Value>> {
    let path = template.as_str().or(template.str_at(&["path"]));
    let path = path.ok_or_else(|| Error::evaluation("a template must be a path, or a mapping with one in `path`"))?;
    let text = |key| template.get(key).filter(|value| !value.is_none()).map(ToString::to_string);
    let flag = |key| template.get(key).map(|value| value.as_option_bool().unwrap_or(false));
    let syntax = SyntaxOptions {
        variable_start: text("variable_start_string"),
        variable_end: text("variable_end_string"),
        block_start: text("block_start_string"),
        block_end: text("block_end_string"),
        trim_blocks: flag("trim_blocks"),
        lstrip_blocks: flag("lstrip_blocks"),
        newline_sequence: text("newline_sequence").map(|text| text.replace("\\r", "\r").replace("\\n", "\n")),
        ..SyntaxOptions::default()
    };
    let rendered = context.render_template(path, &Map::new(), &syntax, Conversion::Text)?;
    let documents = match &rendered {
        Value::Text(text) => parse(text)
            .map_err(|error| error.map_message(|cause| format!("what {path} renders is not YAML: {cause}")))?,
        native => vec![native.clone()],
    };
    let omit = context.templar().variable("omit")?;
    if rendered.as_str().zip(omit.as_ref().and_then(Value::as_str)).is_some_and(|(text, omit)| !text.contains(omit)) {
        return Ok(documents);
    }
    Ok(documents.iter().map(|document| without(document, omit.as_ref())).collect())
}

fn without(value: &Value, omit: Option<&Value>) -> Value {
    let is_kept = |item: &Value| Some(item) != omit;
    match value {
        Value::List(items) => items.iter().filter(|item| is_kept(item)).map(|item| without(item, omit)).collect(),
        Value::Map(map) => Value::Map(
            map.iter().filter(|(_, item)| is_kept(item)).map(|(key, item)| (key, without(item, omit))).collect(),
        ),
        other => other.clone(),
    }
}
