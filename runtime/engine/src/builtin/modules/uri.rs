//! `uri` and `get_url`.

use std::time::Instant;

use rolecall_template::objects::Bytes;
use rolecall_template::{Map, Origin, Value, digest, json, map};

use super::inspect::read_whole;
use crate::builtin::disk::{Content, DiskPath, Writer, with_file_params};
use crate::builtin::http::{self, Request, Response};
use crate::builtin::support::{OrFail, Step, fail};
use crate::{ArgSpec, Args, Context, Effects, Module, ModuleError, ModuleResult, Param, ParamType, module};

const NOT_MODIFIED: i64 = 304;

fn spec(more: impl IntoIterator<Item = Param>) -> ArgSpec {
    let common = [
        Param::str("url").required(),
        Param::str("url_password").aliases(&["password"]).no_log(),
        Param::bool("decompress"),
    ];
    with_file_params(http::params().into_iter().chain(common).chain(more))
}

pub(super) fn uri() -> impl Module {
    let spec = spec([
        Param::str("url_username").aliases(&["user"]),
        Param::str("method").default("GET"),
        Param::raw("body"),
        Param::str("body_format").choices(&["form-urlencoded", "json", "raw", "form-multipart"]).default("raw"),
        Param::path("src"),
        Param::bool("remote_src"),
        Param::path("dest"),
        Param::path("creates"),
        Param::path("removes"),
        Param::bool("return_content"),
        Param::list("status_code").elements(ParamType::Int).default(Value::from_iter([200])),
        Param::int("timeout").default(30),
        Param::path("ca_path"),
        Param::path("unix_socket"),
        http::redirects_param("safe"),
    ]);
    module(spec.mutually_exclusive(&["body", "src"]), run_uri)
}

pub(super) fn get_url() -> impl Module {
    let spec = spec([
        Param::str("url_username").aliases(&["username"]),
        Param::path("dest").required(),
        Param::path("tmp_dest"),
        Param::bool("backup"),
        Param::str("checksum"),
        Param::int("timeout"),
    ]);
    module(spec.check_mode(), run_get_url)
}

pub(super) fn effects(args: &Args) -> Effects {
    let is_safe = |method: &str| ["GET", "HEAD", "OPTIONS"].iter().any(|safe| safe.eq_ignore_ascii_case(method));
    Effects::READS_NETWORK
        .with_if(!args.str("method").is_none_or(is_safe), Effects::REMOTE_ACTION)
        .with_if(args.get("dest").is_some(), Effects::WRITES_FILES)
}

pub(super) fn download_effects(_: &Args) -> Effects {
    Effects::READS_NETWORK | Effects::WRITES_FILES
}

fn build_request(args: &Args, context: &Context<'_>) -> Step<Request> {
    let mut request = Request::new(args.str("url").unwrap_or_default(), args);
    request.method = args.str("method").unwrap_or_default().to_uppercase();
    if request.method.is_empty() || !request.method.bytes().all(|letter| letter.is_ascii_uppercase()) {
        return fail("Parameter 'method' needs to be a single word in uppercase, like GET or POST.");
    }
    let file = match args.str("src") {
        Some(path) if args.flag("remote_src") => Some(read_whole(&DiskPath::new(path, context))?),
        Some(name) => Some(context.read_bytes(&context.find_file("files", name)?)?),
        None => None,
    };
    http::body::attach(&mut request, file, args, context)?;
    Ok(request)
}

fn run_uri(args: &Args, context: &Context<'_>) -> ModuleResult {
    if let Some((path, finding)) = super::command::reason_to_skip(args, |path| context.base_dir().join(path).exists()) {
        let note = format!("skipped, since '{path}' {finding}");
        return Ok(map! { "stdout" => note.as_str(), "stdout_lines" => Value::from_iter([note.as_str()]) });
    }
    let (writer, mut request) = (Writer::new(args, context)?, build_request(args, context)?);
    let dest = args.str("dest").map(|path| DiskPath::new(path, context));
    if let Some(dest) = dest.as_ref().filter(|_| !args.flag("force")) {
        request.only_if_newer_than(&dest.path);
    }
    let started = Instant::now();
    let mut response = http::send(request, args, context)?;
    let mut result = response.to_result().with("elapsed", started.elapsed().as_secs()).with("changed", false);
    let is_expected = args.list("status_code").contains(&response.status.into());
    let is_json = response.header("content-type").is_some_and(|types| {
        let mut subtypes = types.split(',').filter_map(|kind| kind.split(';').next()?.trim().rsplit(['/', '+']).next());
        subtypes.any(|subtype| ["json", "javascript"].contains(&subtype.to_lowercase().as_str()))
    });

    let mut content = None;
    if is_json || args.flag("return_content") {
        let bytes = Bytes(response.bytes()?);
        let declared = response.header_parameter("content-type", "charset").and_then(|name| bytes.decode(name).ok());
        let text = declared.unwrap_or_else(|| String::from_utf8_lossy(&bytes.0).into_owned());
        result.update(
            &is_json
                .then(|| json::parse(&text, Origin::Data).ok())
                .flatten()
                .map(|value| ("json", value))
                .into_iter()
                .collect(),
        );
        if args.flag("return_content") {
            result.insert("content", text);
        }
        content = Some(Content::Bytes(bytes.0));
    }
    if let Some(dest) = dest.filter(|_| response.is_answered()) {
        let dest = place(&dest, &response);
        if is_expected && response.status != NOT_MODIFIED {
            let download = content.is_none().then(|| response.save_in(&dest.parent().path)).transpose()?;
            if let Some(content) = content.or(download.as_ref().map(|path| Content::File(path.to_path_buf()))) {
                result = writer.update(&dest, &content, result)?.with("changed", true);
            }
        }
        result = dest.described("path", result);
    }
    if is_expected {
        return Ok(result);
    }
    let expected = args.get("status_code").unwrap_or(&Value::None);
    Err(ModuleError::Failed(
        result.with("msg", format!("Status code was {} and not {expected}: {}", response.status, response.message)),
    ))
}

fn place(dest: &DiskPath, response: &Response) -> DiskPath {
    if dest.path.is_dir() { dest.join(response.file_name()) } else { dest.clone() }
}

/// The algorithm and the digits in `checksum`, which may name a URL that lists them.
fn expected_checksum<'a>(args: &'a Args, context: &Context<'_>) -> Step<Option<(&'a str, String)>> {
    let Some(given) = args.str("checksum").filter(|given| !given.is_empty()) else { return Ok(None) };
    let Some((algorithm, value)) = given.split_once(':') else {
        return fail("The checksum parameter has to be in format <algorithm>:<checksum>");
    };
    let mut value = value.to_owned();
    if value.contains("://") {
        let mut response = http::send(Request::new(&value, args), args, context)?.successful().or_fail(&value)?;
        let (list, name) = (response.bytes()?, http::file_name(args.str("url").unwrap_or_default()));
        let list = String::from_utf8_lossy(&list);
        let mut entries = list.lines().filter_map(|line| line.trim().split_once(' '));
        let listed =
            entries.find(|(_, file)| file.trim_start_matches([' ', '*', '.', '/']) == name).map(|(sum, _)| sum);
        match listed.or(Some(list.trim()).filter(|only| !only.contains(char::is_whitespace))) {
            Some(sum) => value = sum.into(),
            None => return fail(format!("Unable to find a checksum for file '{name}' in '{value}'")),
        }
    }
    value.retain(char::is_alphanumeric);
    if value.is_empty() || !value.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return fail("The checksum format is invalid");
    }
    Ok(Some((algorithm, value.to_lowercase())))
}

fn run_get_url(args: &Args, context: &Context<'_>) -> ModuleResult {
    let (writer, dest, url) =
        (Writer::new(args, context)?, DiskPath::of(args, "dest", context), args.str("url").unwrap_or_default());
    let expected = expected_checksum(args, context)?;
    let mut result = map! { "changed" => false, "checksum_dest" => Value::None, "checksum_src" => Value::None, "elapsed" => 0, "url" => url };
    let refuse = |dest: &DiskPath, result: Map, message: String| {
        ModuleError::Failed(dest.described("dest", result.with("msg", message)))
    };
    let mut request = Request::new(url, args);
    match &expected {
        _ if args.flag("force") || !dest.path.is_file() => {}
        None => request.only_if_newer_than(&dest.path),
        Some((algorithm, sum)) if digest::of_file(algorithm, &dest.path).or_fail(&dest)? == *sum => {
            let changed = writer.attributes.apply(&dest)?;
            let message =
                if changed { "file already exists but file attributes changed" } else { "file already exists" };
            return Ok(dest.described("dest", result.with("changed", changed).with("msg", message)));
        }
        Some(_) => request.suggest_header("cache-control", "no-cache"),
    }
    if context.check_mode() {
        request.method = "HEAD".into();
    }
    let started = Instant::now();
    let mut response = http::send(request, args, context)?;
    let status = (!url.starts_with("file:")).then_some(response.status);
    result.update(&map! { "msg" => response.message.as_str(), "status_code" => status });
    match response.status {
        200 => {}
        NOT_MODIFIED => return Ok(dest.described("dest", result)),
        _ if response.is_answered() => {
            return Err(refuse(&dest, result.with("response", response.message), "Request failed".into()));
        }
        _ => return Err(refuse(&dest, result, response.message)),
    }
    let dest = place(&dest, &response);
    if !dest.parent().path.is_dir() {
        return Err(refuse(&dest, result, format!("Destination {} does not exist", dest.parent())));
    } else if context.check_mode() {
        // Only a `file:` address gives content here, as `HEAD` was asked.
        let new = Content::Bytes(response.bytes()?).checksum("sha1")?;
        let old = digest::of_file("sha1", &dest.path).ok();
        result.remove("status_code");
        result.update(&map! { "changed" => old.as_ref() != Some(&new), "checksum_src" => new, "checksum_dest" => old });
        return Ok(dest.described("dest", result));
    }
    let download = response
        .save_in(&args.str("tmp_dest").map_or_else(|| dest.parent(), |path| DiskPath::new(path, context)).path)?;
    let content = Content::File(download.to_path_buf());
    result.update(&map! {
        "elapsed" => started.elapsed().as_secs(),
        "src" => &*download,
        "checksum_src" => content.checksum("sha1")?,
        "checksum_dest" => digest::of_file("sha1", &dest.path).ok(),
        "md5sum" => content.checksum("md5")?,
    });
    if let Some((algorithm, sum)) = expected {
        let found = content.checksum(algorithm)?;
        if found != sum {
            return Err(refuse(
                &dest,
                result,
                format!("The checksum for {} did not match {sum}; it was {found}.", download.display()),
            ));
        }
    }
    Ok(dest.described("dest", writer.update(&dest, &content, result)?))
}
