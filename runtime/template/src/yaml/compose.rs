//! Builds trees from parser events: tags, aliases and merge keys.

use std::borrow::Cow;

use foldhash::HashMap;
use granit_parser::{Event, Marker, Options, Parser, ScalarStyle, Span, StrInput, Tag};

use super::scalar::{self, Kind};
use super::tree::{MAX_DEPTH, Position, Tree, too_deep};
use crate::objects::{Set, Vaulted};
use crate::{Error, Origin, Result, Text, Value};

/// How many values the aliases of one input may stand for. A copy of them all takes about 100 MB.
const MAX_ALIASED_VALUES: usize = 1_000_000;

/// How much text the aliases of one input may stand for.
const MAX_ALIASED_BYTES: usize = 64 << 20;

/// How many places in one input may need respelling, since each costs another reading.
const MAX_REPAIRS: usize = 100;

const STANDARD_TAG_PREFIX: &str = "tag:yaml.org,2002:";

/// Which tags are known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// YAML's own.
    Safe,
    /// Also `!unsafe` and `!vault`.
    Ansible,
    /// As Ansible's, and a bare `y` or `n` is a boolean unless it is a key.
    Go,
}

/// The size of a tree with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    bytes: usize,
}

struct Anchored<T> {
    tree: T,
    extent: Extent,
    height: usize,
}

pub(super) struct Composer<'a, T: Tree> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    origin: Origin,
    dialect: Dialect,
    source: &'a T::Source,
    anchors: HashMap<usize, Anchored<T>>,
    total: Extent,
    aliased: Extent,
    /// The deepest level reached inside the node that is being read.
    deepest: usize,
    /// The offset of the character that stopped the parser and what to write in its place, if libyaml would take it.
    repair: Option<(usize, &'static str)>,
    /// Each key whose value is lost, with the later key that takes its place, if they are wanted.
    repeats: Option<Vec<(T, T)>>,
}

/// Runs `compose` on `text`. libyaml takes two things that the parser does not: a comment with no space before it, as
/// in `"x"#note`, and a lone dash in brackets, as in `[cat, -]`. Each is respelt, and the text is read again.
pub(super) fn read<T: Tree, R>(
    text: &str,
    origin: Origin,
    dialect: Dialect,
    source: &T::Source,
    compose: fn(&mut Composer<'_, T>) -> Result<R>,
) -> Result<R> {
    let (mut repaired, mut repairs) = (Cow::Borrowed(text), 0..MAX_REPAIRS);
    loop {
        let mut composer = Composer::new(&repaired, origin, dialect, source);
        let result = compose(&mut composer);
        let Some((offset, respelling)) = composer.repair.filter(|_| repairs.next().is_some()) else { return result };
        drop(composer);
        repaired.to_mut().replace_range(offset..=offset, respelling);
    }
}

fn position(marker: &Marker) -> Position {
    Position { line: marker.line(), column: marker.col() + 1 }
}

/// A tag as people write it, or `None` for the bare `!`.
fn tag_name(tag: &Tag) -> Option<String> {
    let full = [tag.handle(), tag.suffix()].concat();
    match full.strip_prefix(STANDARD_TAG_PREFIX) {
        Some(name) => Some(format!("!!{name}")),
        None => (full != "!").then_some(full),
    }
}

fn unknown_tag(tag: &str, node: &str) -> Error {
    Error::syntax(format!("could not determine a constructor for the tag '{tag}' on a {node}"))
}

impl<'a, T: Tree> Composer<'a, T> {
    fn new(text: &'a str, origin: Origin, dialect: Dialect, source: &'a T::Source) -> Self {
        let mut options = Options::default();
        options.block_scalar_eof_without_line_feed = true;
        options.block_scalar_indent_at_least_one = true;
        options.set_emit_comments(false);
        let parser = Parser::new_from_str_with_options(text, options);
        let (total, aliased) = Default::default();
        Self {
            text,
            parser,
            origin,
            dialect,
            source,
            anchors: HashMap::default(),
            total,
            aliased,
            deepest: 0,
            repair: None,
            repeats: None,
        }
    }

    /// The only document, or `None` as a value if there is none.
    pub(super) fn single(&mut self) -> Result<T> {
        let Some((tree, _)) = self.document()? else {
            return Ok(T::scalar(Value::None, self.source, Position { line: 1, column: 1 }));
        };
        match self.document()? {
            Some((_, at)) => Err(self.fail(Error::syntax("expected a single document, but found another"), at)),
            None => Ok(tree),
        }
    }

    pub(super) fn all(&mut self) -> Result<Vec<T>> {
        std::iter::from_fn(|| self.document().transpose()).map(|document| Ok(document?.0)).collect()
    }

    pub(super) fn repeated_keys(&mut self) -> Result<Vec<(T, T)>> {
        self.repeats = Some(Vec::new());
        self.all()?;
        Ok(self.repeats.take().unwrap_or_default())
    }

    fn fail(&self, error: Error, at: Position) -> Error {
        at.quote(T::locate(error, self.source, at), self.text)
    }

    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => {
                let respelling = match error.kind() {
                    granit_parser::ErrorKind::CommentNotSeparated => Some(" #"),
                    granit_parser::ErrorKind::PlainScalarStartsWithDashFlowIndicator => Some("'-'"),
                    _ => None,
                };
                let culprit = self
                    .text
                    .char_indices()
                    .nth(error.marker().index())
                    .filter(|(_, found)| matches!(found, '#' | '-'));
                self.repair = culprit.map(|(offset, _)| offset).zip(respelling);
                let cause = match error.kind() {
                    granit_parser::ErrorKind::RecursionLimitExceeded => too_deep(),
                    _ => Error::syntax(format!("invalid YAML: {}", error.info())),
                };
                Err(self.fail(cause, position(error.marker())))
            }
            None => Err(Error::syntax("invalid YAML: the text ends too early")),
        }
    }

    fn document(&mut self) -> Result<Option<(T, Position)>> {
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(None),
                (Event::DocumentStart { .. }, start) => {
                    self.anchors.clear();
                    let (event, span) = self.next()?;
                    return Ok(Some((self.node(event, &span, 0)?, position(&start.start))));
                }
                _ => {}
            }
        }
    }

    fn node(&mut self, event: Event<'a>, span: &Span, depth: usize) -> Result<T> {
        let at = position(&span.start);
        if depth > MAX_DEPTH {
            return Err(self.fail(too_deep(), at));
        }
        let (before, deepest_before) = (self.total, std::mem::replace(&mut self.deepest, depth));
        let anchor = event.anchor_id();
        let tag = event.tag().and_then(tag_name);
        self.total.values += 1;
        let tree = match &event {
            Event::Scalar { value, style, .. } => {
                // An omitted value arrives as `~`.
                let text = if matches!(style, ScalarStyle::Plain { implicit: true, .. }) { "" } else { value };
                self.total.bytes += text.len();
                let resolves = matches!(style, ScalarStyle::Plain { .. }) || event.tag().is_some();
                self.scalar(text, tag.as_deref(), resolves).map(|value| T::scalar(value, self.source, at))
            }
            Event::SequenceStart { .. } => {
                let items = self.items(depth + 1)?;
                self.sequence(items, tag.as_deref(), at)
            }
            Event::MappingStart { .. } => {
                let entries = self.entries(depth + 1)?;
                self.mapping(entries, tag.as_deref(), at)
            }
            _ => self.alias(event.alias_id(), depth),
        }
        .map_err(|error| self.fail(error, at))?;
        if let Some(anchor) = anchor {
            let extent = Extent { values: self.total.values - before.values, bytes: self.total.bytes - before.bytes };
            self.anchors.insert(anchor, Anchored { tree: tree.clone(), extent, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(tree)
    }

    fn alias(&mut self, anchor: Option<usize>, depth: usize) -> Result<T> {
        let Some(anchored) = anchor.and_then(|anchor| self.anchors.get(&anchor)) else {
            return Err(Error::syntax("an alias must name a finished value earlier in the same document"));
        };
        for extent in [&mut self.total, &mut self.aliased] {
            extent.values += anchored.extent.values;
            extent.bytes += anchored.extent.bytes;
        }
        self.deepest = depth + anchored.height;
        if self.deepest > MAX_DEPTH {
            return Err(too_deep());
        }
        if self.aliased.values > MAX_ALIASED_VALUES || self.aliased.bytes > MAX_ALIASED_BYTES {
            return Err(Error::limit(format!(
                "aliases expand past the limit of {MAX_ALIASED_VALUES} values or {} MiB of text",
                MAX_ALIASED_BYTES >> 20
            )));
        }
        Ok(anchored.tree.clone())
    }

    fn scalar(&self, text: &str, tag: Option<&str>, resolves: bool) -> Result<Value> {
        let is_ansible = self.dialect != Dialect::Safe;
        let kind = match tag {
            None if resolves && self.dialect == Dialect::Go && matches!(text, "y" | "Y" | "n" | "N") => {
                return Ok(text.eq_ignore_ascii_case("y").into());
            }
            // Go knows no numbers in base 60, and leaves a time as it is written.
            None if self.dialect == Dialect::Go && text.contains(':') => Kind::Text,
            None if resolves => scalar::resolve(text),
            None | Some("!!str") => Kind::Text,
            Some("!!null") => Kind::Null,
            Some("!!bool") => Kind::Bool,
            Some("!!int") => Kind::Int,
            Some("!!float") => Kind::Float,
            Some("!!timestamp") => Kind::Timestamp,
            Some("!!binary") => return scalar::binary(text),
            Some("!!python/unicode") if is_ansible => Kind::Text,
            Some("!unsafe") if is_ansible => return Ok(Text::data(text).into()),
            Some("!vault" | "!vault-encrypted") if is_ansible => return Ok(Value::object(Vaulted::new(text))),
            Some(tag) => return Err(unknown_tag(tag, "scalar")),
        };
        scalar::construct(kind, text, self.origin)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(items),
                (event, span) => items.push(self.node(event, &span, depth)?),
            }
        }
    }

    fn sequence(&self, items: Vec<T>, tag: Option<&str>, at: Position) -> Result<T> {
        match tag {
            None | Some("!!seq") => Ok(T::list(items, self.source, at)),
            Some("!unsafe") if self.dialect != Dialect::Safe => Ok(T::list(items, self.source, at).to_data()),
            Some(tag @ ("!!omap" | "!!pairs")) => {
                let pair = |item: &T| match item.value().to_entries().as_deref() {
                    Some([(key, value)]) => {
                        Ok(T::scalar(Value::Tuple([key, value].into_iter().collect()), self.source, at))
                    }
                    _ => Err(Error::syntax(format!("each item of {tag} must be a mapping with one entry"))),
                };
                Ok(T::list(items.iter().map(pair).collect::<Result<_>>()?, self.source, at))
            }
            Some(tag) => Err(unknown_tag(tag, "sequence")),
        }
    }

    /// The entries of a mapping, with merged ones first so that its own beat them.
    fn entries(&mut self, depth: usize) -> Result<Vec<(T, T)>> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        loop {
            let (event, span) = self.next()?;
            let at = position(&span.start);
            let plain =
                event.scalar().filter(|(_, style)| matches!(style, ScalarStyle::Plain { .. }) && event.tag().is_none());
            let key = match plain {
                _ if matches!(event, Event::MappingEnd { .. }) => break,
                Some(("<<", _)) => None,
                Some((letter @ ("y" | "Y" | "n" | "N"), _)) if self.dialect == Dialect::Go => {
                    Some(T::scalar(Text::new(letter, self.origin).into(), self.source, at))
                }
                _ if event.tag().and_then(tag_name).as_deref() == Some("!!merge") && event.scalar().is_some() => None,
                _ => Some(self.node(event, &span, depth)?),
            };
            if key.as_ref().is_some_and(|key| matches!(key.value(), Value::List(_) | Value::Map(_))) {
                let message = "a list or mapping cannot be a key; a value that starts with {{ needs quotes around it";
                return Err(self.fail(Error::syntax(message), at));
            }
            let (event, span) = self.next()?;
            let value = self.node(event, &span, depth)?;
            match key {
                Some(key) => own.push((key, value)),
                None => {
                    for source in value.to_items().unwrap_or_else(|| vec![value]).iter().rev() {
                        let refuse = || self.fail(Error::syntax("<< merges only a mapping or a list of mappings"), at);
                        merged.extend(source.to_entries().ok_or_else(refuse)?);
                    }
                }
            }
        }
        if let Some(repeats) = &mut self.repeats {
            let mut last = HashMap::default();
            for (key, value) in &own {
                let lost = last.insert(key.value(), (key, value)).filter(|(_, lost)| lost.value() != value.value());
                repeats.extend(lost.map(|(earlier, _)| (earlier.clone(), key.clone())));
            }
        }
        if merged.is_empty() {
            return Ok(own);
        }
        merged.append(&mut own);
        Ok(merged)
    }

    fn mapping(&self, entries: Vec<(T, T)>, tag: Option<&str>, at: Position) -> Result<T> {
        let is_ansible = self.dialect != Dialect::Safe;
        match tag {
            None | Some("!!map") => Ok(T::map(entries, self.source, at)),
            Some("!!python/dict") if is_ansible => Ok(T::map(entries, self.source, at)),
            Some("!unsafe") if is_ansible => Ok(T::map(entries, self.source, at).to_data()),
            Some("!!set") => {
                let set = Set(entries.iter().map(|(key, _)| key.value().clone()).collect());
                Ok(T::scalar(Value::object(set), self.source, at))
            }
            Some(tag) => Err(unknown_tag(tag, "mapping")),
        }
    }
}
