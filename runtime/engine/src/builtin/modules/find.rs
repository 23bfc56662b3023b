//! `find`.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use rolecall_template::filters::paths::normalize;
use rolecall_template::objects::Bytes;
use rolecall_template::regex::{Flags, Regex};
use rolecall_template::{Map, Value, digest, map, wildcard};

use super::inspect::{describe, read_whole};
use crate::builtin::disk::{DiskPath, group_name, mode, user_name};
use crate::builtin::support::{OrFail, Step, fail, warned};
use crate::{ArgSpec, Args, Context, Module, ModuleError, ModuleResult, Param, ParamType, module};

const SECONDS: [(char, i64); 5] = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400), ('w', 604_800)];
const BYTES: [(char, i64); 5] = [('b', 1), ('k', 1 << 10), ('m', 1 << 20), ('g', 1 << 30), ('t', 1 << 40)];
/// Python decodes a file in pieces of this size, so a line before a piece that is no text can still match.
const DECODED_AT_ONCE: usize = 8192;

pub(super) fn find() -> impl Module {
    let spec = ArgSpec::new([
        Param::list("paths").aliases(&["name", "path"]).elements(ParamType::Path).required(),
        Param::list("patterns").aliases(&["pattern"]).elements(ParamType::Str),
        Param::list("excludes").aliases(&["exclude"]).elements(ParamType::Str),
        Param::bool("use_regex"),
        Param::str("contains"),
        Param::bool("read_whole_file"),
        Param::str("encoding"),
        Param::str("file_type").choices(&["any", "directory", "file", "link"]).default("file"),
        Param::str("age"),
        Param::str("age_stamp").choices(&["atime", "ctime", "mtime"]).default("mtime"),
        Param::str("size"),
        Param::raw("mode"),
        Param::bool("exact_mode").default(true),
        Param::bool("recurse"),
        Param::int("depth"),
        Param::bool("hidden"),
        Param::bool("follow"),
        Param::bool("get_checksum"),
        Param::int("limit"),
    ]);
    module(spec.check_mode(), run)
}

/// An argument such as `-2d`, in the smallest of `units`.
fn quantity(args: &Args, name: &str, units: &[(char, i64)]) -> Step<Option<i64>> {
    let Some(text) = args.str(name).map(str::to_lowercase) else { return Ok(None) };
    let (number, unit) =
        units.iter().find_map(|(letter, unit)| Some((text.strip_suffix(*letter)?, *unit))).unwrap_or((&text, 1));
    let number: i64 =
        number.parse().map_err(|_| ModuleError::new(format!("failed to process {name}")).with(name, text.as_str()))?;
    Ok(Some(number.saturating_mul(unit)))
}

/// Whether `actual` is at least `bound`, or at most its size where it is negative.
fn is_within(actual: f64, bound: Option<i64>) -> bool {
    bound.is_none_or(|bound| if bound < 0 { actual <= -(bound as f64) } else { actual >= bound as f64 })
}

fn run(args: &Args, context: &Context<'_>) -> ModuleResult {
    let mode = args.get("mode").filter(|mode| mode.is_truthy());
    if let Some(other) = mode.filter(|mode| mode.as_str().is_none()) {
        return fail(format!(
            "argument 'mode' is not a string and conversion is not allowed, value is of type {}",
            other.type_name()
        ));
    }
    let limit = match args.int("limit") {
        Some(limit @ ..=0) => return fail(format!("limit cannot be {limit} (use None for unlimited)")),
        limit => limit.map_or(usize::MAX, |limit| limit as usize),
    };
    let (age, size) = (quantity(args, "age", &SECONDS)?, quantity(args, "size", &BYTES)?);
    let mut search =
        Search { args, context, age, size, mode, limit, found: Vec::new(), examined: 0, skipped: Map::new() };
    let mut warnings = Vec::new();
    for root in args.strings("paths").map(|path| DiskPath::new(path, context)) {
        let outcome = if root.path.is_dir() {
            search.visit(&root, first_depth(&root.shown))
        } else {
            fail(format!("'{root}' is not a directory"))
        };
        // Whatever goes wrong below a path, a bad pattern included, only ends the search of that path.
        if let Err(ModuleError::Failed(failure)) = &outcome {
            let cause = failure.get_str("msg").unwrap_or_default();
            warnings.push(format!("Skipped '{root}' path due to this access issue: {cause}\n"));
            search.skipped.insert(&root, cause);
        } else {
            outcome?;
        }
    }
    let message = match () {
        () if !warnings.is_empty() => "Not all paths examined, check warnings for details",
        () if search.found.len() == limit => "Limit of matches reached",
        () => "All paths examined",
    };
    let result = map! {
        "matched" => search.found.len(),
        "files" => search.found,
        "examined" => search.examined,
        "skipped_paths" => search.skipped,
        "msg" => message,
    };
    warned(Ok(result), warnings)
}

/// The depth of what lies directly in `root`. Ansible counts the slashes that an entry's tidied path has more than
/// `root` as written, so `./a` reaches one level further than `a`.
fn first_depth(root: &str) -> i64 {
    let slashes = |path: &str| path.matches('/').count() as i64;
    slashes(&normalize(&format!("{root}/entry"))) - slashes(root.trim_end_matches('/'))
}

fn compile(pattern: &str) -> Step<std::sync::Arc<Regex>> {
    Regex::compile(pattern, Flags::default()).or_fail(format_args!("bad pattern '{pattern}'"))
}

/// As much of `bytes` as Python reads before it meets one that is not of `encoding`, and whether that is all.
fn decode(bytes: &Bytes, encoding: &str) -> (String, bool) {
    let mut text = bytes.decode(encoding).unwrap_or_default();
    let Some(bad) = text.find(Bytes::is_escape).or((text.is_empty() && !bytes.0.is_empty()).then_some(0)) else {
        return (text, true);
    };
    text.truncate(text.floor_char_boundary(bad - bad % DECODED_AT_ONCE));
    (text, false)
}

struct Search<'a> {
    args: &'a Args,
    context: &'a Context<'a>,
    age: Option<i64>,
    size: Option<i64>,
    mode: Option<&'a Value>,
    limit: usize,
    found: Vec<Value>,
    examined: usize,
    skipped: Map,
}

impl Search<'_> {
    /// Looks at a folder's files, then its folders, then into those: the order of Python's `os.walk`.
    fn visit(&mut self, folder: &DiskPath, depth: i64) -> Step<()> {
        self.context.control().check()?;
        if self.found.len() == self.limit {
            return Ok(());
        }
        let entries = match folder.path.read_dir() {
            Ok(entries) => entries.flatten().map(|entry| folder.join(entry.file_name())),
            Err(cause) => {
                self.skipped.insert(folder, cause.to_string());
                return Ok(());
            }
        };
        let (folders, files): (Vec<DiskPath>, Vec<DiskPath>) = entries.partition(|entry| entry.path.is_dir());
        self.examined += folders.len() + files.len();
        if self.args.int("depth").is_some_and(|deepest| deepest != 0 && depth > deepest) {
            return Ok(());
        }
        for entry in files.iter().chain(&folders) {
            if self.found.len() < self.limit
                && let Ok(metadata) = entry.path.symlink_metadata()
                && self.is_wanted(entry, &metadata)?
            {
                self.found.push(self.report(entry, &metadata).into());
            }
        }
        let args = self.args;
        let is_entered = |inner: &&DiskPath| args.flag("recurse") && (args.flag("follow") || !inner.path.is_symlink());
        folders.iter().filter(is_entered).try_for_each(|inner| self.visit(inner, depth + 1))
    }

    fn is_wanted(&self, entry: &DiskPath, metadata: &Metadata) -> Step<bool> {
        let (args, name) = (self.args, entry.name().to_string_lossy());
        let is_of_type = match args.str("file_type") {
            Some("directory") => metadata.is_dir(),
            Some("link") => metadata.is_symlink(),
            Some("file") => metadata.is_file(),
            _ => true,
        };
        let stamp = args.str("age_stamp").and_then(|stamp| describe(metadata).get(stamp)?.as_f64()).unwrap_or_default();
        Ok(is_of_type
            && (args.flag("hidden") || !name.starts_with('.'))
            && (args.list("patterns").is_empty() || self.is_named("patterns", &name)?)
            && !self.is_named("excludes", &name)?
            && is_within(jiff::Timestamp::now().as_duration().as_secs_f64() - stamp, self.age)
            && (!metadata.is_file() || is_within(metadata.size() as f64, self.size))
            && (args.str("file_type") != Some("file") || self.has_content(entry)?)
            && self.has_mode(metadata.mode() & mode::PERMISSIONS)?)
    }

    fn has_mode(&self, bits: u32) -> Step<bool> {
        let Some(given) = self.mode else { return Ok(true) };
        let Some(wanted) = mode::resolve(given, 0, false) else {
            return fail(format!("bad symbolic permission for mode: {given}"));
        };
        Ok(if self.args.flag("exact_mode") { bits == wanted } else { bits & wanted != 0 })
    }

    fn is_named(&self, option: &str, name: &str) -> Step<bool> {
        self.args.strings(option).try_fold(false, |found, pattern| {
            Ok(found
                || if self.args.flag("use_regex") {
                    compile(pattern)?.match_start(name)?.is_some()
                } else {
                    wildcard::matches(pattern, name)
                })
        })
    }

    fn has_content(&self, entry: &DiskPath) -> Step<bool> {
        let Some(pattern) = self.args.str("contains").map(compile).transpose()? else { return Ok(true) };
        let bytes = match read_whole(entry) {
            Err(ModuleError::Failed(_)) => return Ok(false),
            other => Bytes(other?),
        };
        let encoding = self.args.str("encoding").unwrap_or("utf-8");
        if Bytes::encode("", encoding).is_err() {
            return fail(format!("unknown encoding: {encoding}"));
        }
        let (text, is_whole) = decode(&bytes, encoding);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut found = false;
        if self.args.flag("read_whole_file") {
            found = is_whole && pattern.search(&text)?.is_some();
        } else {
            for line in text.split_inclusive('\n') {
                found = found || pattern.match_start(line)?.is_some();
            }
        }
        if found || is_whole {
            return Ok(found);
        }
        let named =
            self.args.str("encoding").unwrap_or(r#"None (default determined by the Python built-in function "open")"#);
        fail(format!("Failed to read the file {entry} due to an encoding error. current encoding: {named}"))
    }

    fn report(&self, entry: &DiskPath, metadata: &Metadata) -> Map {
        let mut fields = map! { "path" => normalize(&entry.shown) };
        fields.update(&describe(metadata));
        fields.insert("gr_name", group_name(metadata.gid()).unwrap_or_default());
        fields.insert("pw_name", user_name(metadata.uid()).unwrap_or_default());
        if self.args.flag("get_checksum") && metadata.is_file() {
            fields.insert("checksum", digest::of_file("sha1", &entry.path).ok());
        }
        fields
    }
}
