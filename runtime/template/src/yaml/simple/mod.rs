//! Reads the simple YAML that templates render, in one pass over its bytes.
//!
//! A run spends more on parsing its manifests than on rendering them, and a full parser must queue every token in case
//! it turns out to be a key. This reader knows block and flow collections, scalars of one line, `|` and `>`, comments
//! and `---`. At anything else, faults included, it gives `None` and the full parser reads the text.

use super::scalar;
use crate::{Map, Origin, Text, Value};

/// Well inside the full parser's limits, which are the ones that count.
const MAX_DEPTH: usize = 64;
const MAX_KEY_BYTES: usize = 512;

/// Stands for the end of the text, which holds no control character.
const END: u8 = 0;
/// The indent at the end of a document, and of what lies around its root.
const OUTSIDE: isize = -1;

/// The documents in `text`, if all of it is simple.
pub(super) fn documents(text: &str, origin: Origin) -> Option<Vec<Value>> {
    let is_odd = |character| {
        matches!(character, '\u{80}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let has_controls = text.bytes().fold(false, |found, byte| found | (byte < b' ' && byte != b'\n') | (byte == 0x7f));
    if has_controls || (!text.is_ascii() && text.contains(is_odd)) {
        return None;
    }
    let mut reader =
        Reader { text, origin, at: 0, line_start: 0, indent: 0, depth: 0, items: Vec::new(), entries: Vec::new() };
    let mut documents = Vec::new();
    reader.find_content();
    while reader.peek() != END {
        if reader.indent == OUTSIDE {
            reader.at += text[reader.at..].starts_with("---").then_some("---".len())?;
            reader.end_line()?;
        } else if !documents.is_empty() {
            return None;
        }
        documents.push(reader.below(OUTSIDE)?);
    }
    Some(documents)
}

struct Reader<'a> {
    text: &'a str,
    origin: Origin,
    at: usize,
    line_start: usize,
    /// The column at which the content of this line starts.
    indent: isize,
    depth: usize,
    /// The children of the collections that are open, so that each is allocated once, at its full size.
    items: Vec<Value>,
    entries: Vec<(Value, Value)>,
}

fn is_flow_indicator(byte: u8) -> bool {
    matches!(byte, b',' | b'[' | b']' | b'{' | b'}')
}

impl<'a> Reader<'a> {
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(END)
    }

    fn peek(&self) -> u8 {
        self.byte(self.at)
    }

    fn is_blank(&self, at: usize) -> bool {
        self.byte(at) <= b' '
    }

    /// Whether `indicator` is next, with a blank after it.
    fn is_at(&self, indicator: u8) -> bool {
        self.peek() == indicator && self.is_blank(self.at + 1)
    }

    fn skip_spaces(&mut self) {
        while self.peek() == b' ' {
            self.at += 1;
        }
    }

    fn rest_of_line(&self) -> &'a str {
        let rest = &self.text[self.at..];
        &rest[..rest.find('\n').unwrap_or(rest.len())]
    }

    /// Skips spaces and a comment, and tells whether that was all of the line.
    fn is_line_done(&mut self) -> bool {
        self.skip_spaces();
        if self.peek() == b'#' && (self.at == 0 || self.is_blank(self.at - 1)) {
            self.at += self.rest_of_line().len();
        }
        self.is_blank(self.at)
    }

    /// Goes on to the next thing that is neither blank nor a comment, from the start or the end of a line.
    fn find_content(&mut self) {
        while self.is_line_done() && self.peek() == b'\n' {
            self.at += 1;
            self.line_start = self.at;
        }
        let (column, rest) = (self.at - self.line_start, &self.text.as_bytes()[self.at..]);
        let is_marker = column == 0 && matches!(rest, [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..]);
        self.indent =
            if rest.is_empty() || (is_marker && self.is_blank(self.at + 3)) { OUTSIDE } else { column as isize };
    }

    fn end_line(&mut self) -> Option<()> {
        self.is_line_done().then(|| self.find_content())
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Option<Value>) -> Option<Value> {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH { None } else { read(self) };
        self.depth -= 1;
        value
    }

    /// The node that starts this line, or null if the line does not belong to the collection at column `parent`.
    fn below(&mut self, parent: isize) -> Option<Value> {
        if self.indent > parent { self.node(parent) } else { Some(Value::None) }
    }

    /// A node where a block collection may start. Like all that read one, it ends at the next line with content.
    fn node(&mut self, parent: isize) -> Option<Value> {
        let (start, column) = (self.at, (self.at - self.line_start) as isize);
        if self.is_at(b'-') {
            return self.nested(|reader| reader.sequence(column));
        } else if matches!(self.peek(), b'[' | b'{' | b'|' | b'>') {
            return self.inline(parent);
        }
        let scalar = self.scalar(false)?;
        if self.is_at(b':') {
            let key = self.as_key(scalar, start)?;
            return self.nested(|reader| reader.mapping(key, column));
        }
        self.end_line().map(|()| scalar)
    }

    /// A node that is no block collection.
    fn inline(&mut self, parent: isize) -> Option<Value> {
        let value = match self.peek() {
            b'|' | b'>' => return self.block_scalar(parent),
            b'[' | b'{' => self.flow_node(parent)?,
            _ => self.scalar(false)?,
        };
        self.end_line().map(|()| value)
    }

    fn sequence(&mut self, column: isize) -> Option<Value> {
        let first = self.items.len();
        loop {
            self.at += 1;
            let item = if self.end_line().is_some() { self.below(column)? } else { self.node(column)? };
            self.items.push(item);
            if self.indent != column || !self.is_at(b'-') {
                return (self.indent <= column).then(|| self.items.drain(first..).collect());
            }
        }
    }

    fn mapping(&mut self, mut key: Value, column: isize) -> Option<Value> {
        let first = self.entries.len();
        loop {
            let value = match self.end_line() {
                None => self.inline(column)?,
                Some(()) if self.indent == column && self.is_at(b'-') => self.node(column)?,
                Some(()) => self.below(column)?,
            };
            self.entries.push((key, value));
            if self.indent != column {
                return (self.indent < column).then(|| Map::from_iter(self.entries.drain(first..)).into());
            }
            key = self.key(false)?;
        }
    }

    /// A key, with its colon.
    fn key(&mut self, in_flow: bool) -> Option<Value> {
        let start = self.at;
        self.scalar(in_flow).and_then(|key| self.as_key(key, start))
    }

    /// Takes the colon after a scalar that began at `start`.
    fn as_key(&mut self, scalar: Value, start: usize) -> Option<Value> {
        let is_key = self.is_at(b':') && self.at - start <= MAX_KEY_BYTES && self.byte(start) != b'<';
        self.at += 1;
        is_key.then_some(scalar)
    }

    /// Goes on to the next token of a flow collection, and gives its first byte.
    fn flow_token(&mut self, parent: isize) -> Option<u8> {
        (self.end_line().is_none() || self.indent > parent).then(|| self.peek())
    }

    fn flow_node(&mut self, parent: isize) -> Option<Value> {
        let (first_item, first_entry) = (self.items.len(), self.entries.len());
        match self.flow_token(parent)? {
            b'[' => self.nested(|reader| {
                reader.flow_children(b']', parent, |reader| {
                    reader.flow_node(parent).map(|item| reader.items.push(item))
                })?;
                Some(reader.items.drain(first_item..).collect())
            }),
            b'{' => self.nested(|reader| {
                reader.flow_children(b'}', parent, |reader| {
                    let entry = (reader.key(true)?, reader.flow_node(parent)?);
                    reader.entries.push(entry);
                    Some(())
                })?;
                Some(Map::from_iter(reader.entries.drain(first_entry..)).into())
            }),
            _ => self.scalar(true),
        }
    }

    fn flow_children(&mut self, close: u8, parent: isize, child: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        self.at += 1;
        while self.flow_token(parent)? != close {
            child(self)?;
            match self.flow_token(parent)? {
                b',' => self.at += 1,
                other if other == close => {}
                _ => return None,
            }
        }
        self.at += 1;
        Some(())
    }

    fn scalar(&mut self, in_flow: bool) -> Option<Value> {
        match self.peek() {
            quote @ (b'\'' | b'"') => self.quoted(quote),
            b'-' if self.is_blank(self.at + 1) || is_flow_indicator(self.byte(self.at + 1)) => None,
            b'?' | b':' | b'#' | b'&' | b'*' | b'!' | b'|' | b'>' | b'%' | b'@' | b'`' => None,
            other if is_flow_indicator(other) => None,
            _ => self.plain(in_flow),
        }
    }

    fn plain(&mut self, in_flow: bool) -> Option<Value> {
        let start = self.at;
        loop {
            match self.peek() {
                b'a'..=b'z' => {}
                END | b'\n' => break,
                b':' if self.is_blank(self.at + 1) => break,
                b' ' if self.byte(self.at + 1) == b'#' => break,
                b':' if in_flow && is_flow_indicator(self.byte(self.at + 1)) => return None,
                b'-' if in_flow && is_flow_indicator(self.byte(self.at + 1)) => return None,
                other if in_flow && is_flow_indicator(other) => break,
                _ => {}
            }
            self.at += 1;
        }
        let text = self.text[start..self.at].trim_ascii_end();
        scalar::construct(scalar::resolve(text), text, self.origin).ok()
    }

    fn quoted(&mut self, quote: u8) -> Option<Value> {
        self.at += 1;
        let (mut unescaped, mut start) = (String::new(), self.at);
        loop {
            let escaped = match (self.peek(), quote, self.byte(self.at + 1)) {
                (END | b'\n', ..) => return None,
                (b'\'', b'\'', b'\'') => '\'',
                (b'\\', b'"', b'n') => '\n',
                (b'\\', b'"', b't') => '\t',
                (b'\\', b'"', same @ (b'"' | b'\\' | b'/')) => same.into(),
                (b'\\', b'"', _) => return None,
                (other, ..) if other == quote => break,
                _ => {
                    self.at += 1;
                    continue;
                }
            };
            unescaped.push_str(&self.text[start..self.at]);
            unescaped.push(escaped);
            self.at += 2;
            start = self.at;
        }
        let rest = &self.text[start..self.at];
        self.at += 1;
        let text = if unescaped.is_empty() { rest } else { &(unescaped + rest) };
        Some(Text::copy_of(text, self.origin).into())
    }

    /// A `|` or `>` scalar whose first line has text, and so gives its indent.
    fn block_scalar(&mut self, parent: isize) -> Option<Value> {
        let (is_folded, chomping) = (self.peek() == b'>', self.byte(self.at + 1));
        self.at += 1 + usize::from(matches!(chomping, b'-' | b'+'));
        if !self.is_line_done() {
            return None;
        }
        let (mut text, mut indent, mut breaks) = (String::new(), None, 0);
        while self.peek() == b'\n' {
            self.at += 1;
            self.line_start = self.at;
            breaks += usize::from(indent.is_some());
            let line = self.rest_of_line();
            let spaces = line.len() - line.trim_ascii_start().len();
            let is_first = indent.is_none();
            let indent = *indent.get_or_insert(spaces);
            let is_blank = spaces == line.len();
            if is_first && (is_blank || spaces as isize <= parent.max(0)) {
                return None;
            } else if spaces < indent && !is_blank {
                break;
            }
            self.at += line.len();
            let content = line.get(indent..).unwrap_or_default();
            if (is_folded && spaces > indent) || (is_blank && !line.is_empty() && self.peek() == END) {
                return None;
            } else if !content.is_empty() {
                match (is_folded, std::mem::take(&mut breaks)) {
                    (true, 1) => text.push(' '),
                    (_, breaks) => text.extend(std::iter::repeat_n('\n', breaks.saturating_sub(is_folded.into()))),
                }
                text.push_str(content);
            }
        }
        indent?;
        let kept = match chomping {
            b'-' => 0,
            b'+' => breaks,
            _ => breaks.min(1),
        };
        text.extend(std::iter::repeat_n('\n', kept));
        self.find_content();
        Some(Text::copy_of(&text, self.origin).into())
    }
}

#[cfg(test)]
mod tests;
