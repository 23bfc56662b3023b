//! Builds the whole of a JSON text at once, with places if the tree has room for them.

use super::Cursor;
use crate::objects::Vaulted;
use crate::yaml::tree::{MAX_DEPTH, Position, Tree, too_deep};
use crate::{Origin, Result, Text, Value};

pub(super) struct Reader<'a, T: Tree> {
    cursor: Cursor<'a>,
    /// The offset up to which lines have been counted.
    counted: usize,
    line: usize,
    line_start: usize,
    origin: Origin,
    source: &'a T::Source,
    ansible_objects: bool,
}

impl<'a, T: Tree> Reader<'a, T> {
    pub(super) fn new(text: &'a str, origin: Origin, source: &'a T::Source) -> Self {
        let cursor = Cursor::new(text, 0);
        Self { cursor, counted: 0, line: 1, line_start: 0, origin, source, ansible_objects: false }
    }

    pub(super) fn with_control_characters(mut self) -> Self {
        self.cursor.is_lenient = true;
        self
    }

    pub(super) fn with_ansible_objects(self) -> Self {
        Self { ansible_objects: true, ..self }
    }

    pub(super) fn document(mut self) -> Result<T> {
        let tree = self.value(0)?;
        match self.cursor.next_token() {
            Some(_) => Err(self.cursor.fail("Extra data")),
            None => Ok(tree),
        }
    }

    fn position(&mut self) -> Position {
        let Cursor { text, offset, .. } = self.cursor;
        for at in (self.counted..offset).filter(|at| text.as_bytes()[*at] == b'\n') {
            (self.line, self.line_start) = (self.line + 1, at + 1);
        }
        self.counted = offset;
        Position { line: self.line, column: offset - self.line_start + 1 }
    }

    /// Reads what follows an opening bracket, up to `close`.
    fn separated<I>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<I>) -> Result<Vec<I>> {
        self.cursor.offset += 1;
        let mut items = Vec::new();
        while !self.cursor.take(close) {
            if !items.is_empty() && !self.cursor.take(b',') {
                return Err(self.cursor.fail("Expecting ',' delimiter"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn value(&mut self, depth: usize) -> Result<T> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let token = self.cursor.next_token();
        let at = self.position();
        let scalar = match token {
            Some(b'[') => return Ok(T::list(self.separated(b']', |this| this.value(depth + 1))?, self.source, at)),
            Some(b'{') => {
                let entries = self.separated(b'}', |this| this.entry(depth + 1))?;
                return Ok(self.object(entries, at));
            }
            Some(b'"') => Text::copy_of(&self.cursor.string()?, self.origin).into(),
            _ => self.cursor.word()?,
        };
        Ok(T::scalar(scalar, self.source, at))
    }

    fn entry(&mut self, depth: usize) -> Result<(T, T)> {
        if self.cursor.next_token() != Some(b'"') {
            return Err(self.cursor.fail("Expecting property name enclosed in double quotes"));
        }
        let key = self.value(depth)?;
        if !self.cursor.take(b':') {
            return Err(self.cursor.fail("Expecting ':' delimiter"));
        }
        Ok((key, self.value(depth)?))
    }

    fn object(&self, entries: Vec<(T, T)>, at: Position) -> T {
        for (key, item) in entries.iter().filter(|_| self.ansible_objects) {
            match (key.value().as_str(), item.value().as_str()) {
                (Some("__ansible_unsafe"), _) => return item.to_data(),
                (Some("__ansible_vault"), Some(text)) => {
                    return T::scalar(Value::object(Vaulted::new(text)), self.source, at);
                }
                _ => {}
            }
        }
        T::map(entries, self.source, at)
    }
}
