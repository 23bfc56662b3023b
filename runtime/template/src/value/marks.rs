//! Which parts of a value are secret, and which are volatile: from chance, the clock, a command or pods' state.
//!
//! Marked text carries a *redacted copy* of itself, in which a placeholder stands for each marked part. To follow the
//! parts through a parser or a filter, the same is done to the copy, and the two results are laid over each other.

use smol_str::SmolStr;

use super::digest::{Digest, Digester};
use super::{List, Map, Summary, Text, Value};
use crate::python::views::View;
use crate::{Error, Result};

/// What is shown in place of a secret.
pub const MASK: &str = "********";

// Placeholders are digits, which YAML, JSON and Python all read as one scalar, in quotes or not.
const SECRET: &str = "735560809182736455091827";
/// The digest of what the part was made from follows.
const VOLATILE: &str = "824601357986420197531";
const DIGEST_DIGITS: usize = 39;

/// What can be known about a part of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mark {
    Secret,
    Volatile,
}

impl Mark {
    pub(crate) const ALL: [Self; 2] = [Self::Secret, Self::Volatile];

    pub(crate) fn is_placed_in(self, redacted: &str) -> bool {
        redacted.contains(if self == Self::Secret { SECRET } else { VOLATILE })
    }
}

/// A mark for a whole value.
#[derive(Clone, Copy)]
pub(crate) enum Whole {
    Secret,
    Volatile(Digest),
}

impl Whole {
    /// For what was made from the redacted `inputs` in a way that cannot be followed.
    pub(crate) fn made_from(mark: Mark, inputs: impl FnOnce(&mut Digester)) -> Self {
        match mark {
            Mark::Secret => Self::Secret,
            Mark::Volatile => Self::Volatile(Digester::of(inputs)),
        }
    }

    fn mark(self) -> Mark {
        if matches!(self, Self::Secret) { Mark::Secret } else { Mark::Volatile }
    }

    pub(crate) fn placeholder(self) -> SmolStr {
        match self {
            Self::Secret => SmolStr::new_static(SECRET),
            Self::Volatile(digest) => format!("{VOLATILE}{:0DIGEST_DIGITS$}", u128::from_be_bytes(digest)).into(),
        }
    }

    /// `value` with this mark on all its text and containers. Keys need none, as only their mapping leads to them.
    pub(crate) fn apply(self, value: &Value) -> Value {
        self.apply_as(value, &self.placeholder())
    }

    fn apply_as(self, value: &Value, placeholder: &SmolStr) -> Value {
        let marked = match (value, self) {
            (Value::Text(text), _) => return text.with_redacted(self.mark(), placeholder.clone()).into(),
            (_, Self::Volatile(digest)) if let Some(deferred) = value.deferred() => {
                return deferred.volatile(value, digest, placeholder);
            }
            _ => value.map_items(|item| self.apply_as(item, placeholder)),
        };
        match self {
            Self::Secret => marked,
            Self::Volatile(digest) => marked.with_shape_digest(Some(digest)),
        }
    }
}

impl Text {
    /// Whether any part of it is secret.
    pub fn is_secret(&self) -> bool {
        self.redacted(Mark::Secret).is_some()
    }

    /// Whether all of it has the mark.
    pub(crate) fn is_wholly(&self, mark: Mark) -> bool {
        self.redacted(mark).is_some_and(|redacted| match mark {
            Mark::Secret => redacted == SECRET,
            Mark::Volatile => redacted.strip_prefix(VOLATILE).is_some_and(|digest| digest.len() == DIGEST_DIGITS),
        })
    }

    /// For volatile text, a digest of the other things that it was made from. It is the same in every process.
    pub fn stable_digest(&self) -> Option<[u8; 16]> {
        self.redacted(Mark::Volatile).map(|redacted| Digester::of(|digester| digester.text(redacted)))
    }

    /// This text with [`MASK`] for each secret part.
    #[must_use]
    pub fn masked(&self) -> Self {
        self.redacted(Mark::Secret)
            .map_or_else(|| self.clone(), |redacted| Self::new(redacted.replace(SECRET, MASK), self.origin()))
    }

    /// The parts that are secret.
    pub fn secret_parts(&self) -> Vec<&str> {
        let Some(redacted) = self.redacted(Mark::Secret) else { return Vec::new() };
        let public: Vec<&str> = redacted.split(SECRET).collect();
        let [first, between @ .., last] = public.as_slice() else { return vec![self] };
        let Some(mut rest) = self.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
            // Quoting differs between a secret and its placeholder, so only words can be told apart.
            let words = self.split(|character: char| character.is_whitespace() || "'\"".contains(character));
            return words.filter(|word| !redacted.contains(word)).collect();
        };
        let mut parts = Vec::new();
        for separator in between.iter().filter(|separator| !separator.is_empty()) {
            if let Some((part, after)) = rest.split_once(separator) {
                parts.push(part);
                rest = after;
            }
        }
        parts.push(rest);
        parts
    }

    /// This text, with the byte ranges `parts` as its secret parts. They are in order and do not overlap.
    #[must_use]
    pub fn with_secret_parts(&self, parts: &[std::ops::Range<usize>]) -> Self {
        if parts.is_empty() {
            return self.clone();
        }
        let (mut redacted, mut done) = (String::new(), 0);
        for part in parts {
            redacted.extend([&self[done..part.start], SECRET]);
            done = part.end;
        }
        self.with_redacted(Mark::Secret, (redacted + &self[done..]).into())
    }

    /// Text that was made from all of this one, such as its base64, and so has its origin and its marks.
    #[must_use]
    pub fn derive(&self, content: &str) -> Self {
        Mark::ALL.into_iter().fold(Self::copy_of(content, self.origin()), |made, mark| match self.redacted(mark) {
            Some(redacted) => {
                made.with_redacted(mark, Whole::made_from(mark, |digester| digester.text(redacted)).placeholder())
            }
            None => made,
        })
    }

    /// What `parse` makes of this text, with each mark on the scalars that it belongs to. An error quotes no secret.
    pub fn parse_with(&self, parse: impl Fn(&str) -> Result<Value>) -> Result<Value> {
        let parsed = parse(self).map_err(|error| match self.redacted(Mark::Secret) {
            Some(redacted) => error.hiding(&self.clone().into(), parse(redacted).err()),
            None => error,
        })?;
        Ok(Mark::ALL.into_iter().fold(parsed, |parsed, mark| match self.redacted(mark) {
            Some(redacted) => {
                let whole = Whole::made_from(mark, |digester| digester.text(redacted));
                parse(redacted).map_or_else(|_| whole.apply(&parsed), |copy| overlay(&parsed, &copy, whole))
            }
            None => parsed,
        }))
    }
}

impl Value {
    /// This value with all its text marked as secret.
    #[must_use]
    pub fn secret(&self) -> Self {
        Whole::Secret.apply(self)
    }

    /// This value marked as volatile, and as made from `inputs`. The mark covers the numbers in a list or mapping and
    /// how many items it has, until that container is edited.
    #[must_use]
    pub fn volatile(&self, inputs: &Self) -> Self {
        Whole::Volatile(Digester::of(|digester| digester.value(inputs))).apply(self)
    }

    /// Whether anything in it is secret. Containers remember it.
    pub fn is_secret(&self) -> bool {
        Summary::of(self).has(Mark::Secret)
    }

    /// Whether anything in it is volatile. Containers remember it.
    pub fn is_volatile(&self) -> bool {
        Summary::of(self).has(Mark::Volatile)
    }

    /// Whether this is a list or a mapping in which even the number of items is volatile.
    pub fn has_volatile_shape(&self) -> bool {
        self.shape_digest().is_some()
    }

    /// This value as it may be shown: with [`MASK`] for each secret part.
    #[must_use]
    pub fn masked(&self) -> Self {
        self.replacing(Mark::Secret, &Text::masked)
    }

    /// Shows `visit` each secret part.
    pub fn for_each_secret(&self, visit: &mut dyn FnMut(&str)) {
        match self {
            _ if !self.is_secret() => {}
            Self::Text(text) => text.secret_parts().into_iter().for_each(visit),
            Self::Map(map) => map.iter().flat_map(<[_; 2]>::from).for_each(|item| item.for_each_secret(visit)),
            Self::Object(object) => object.contents().into_iter().for_each(|inside| inside.for_each_secret(visit)),
            _ => self.as_list().into_iter().flatten().for_each(|item| item.for_each_secret(visit)),
        }
    }

    /// The redacted copy.
    pub(crate) fn redacted(&self, mark: Mark) -> Self {
        self.replacing(mark, &|text| {
            Text::copy_of(text.redacted_or_same(mark), text.origin()).with_flavor(text.flavor())
        })
    }

    fn replacing(&self, mark: Mark, replace: &dyn Fn(&Text) -> Text) -> Self {
        let each = |item: &Self| item.replacing(mark, replace);
        match (self, self.shape_digest().filter(|_| mark == Mark::Volatile)) {
            _ if !Summary::of(self).has(mark) => self.clone(),
            (_, Some(digest)) => Text::data(Whole::Volatile(digest).placeholder().as_str()).into(),
            (Self::Text(text), _) => replace(text).into(),
            (Self::Map(map), _) => Self::Map(map.iter().map(|(key, item)| (each(key), each(item))).collect()),
            (Self::Object(object), _) => match self.downcast::<View>() {
                Some(view) => Self::object(View { items: each(&view.items), ..*view }),
                None => object.contents().map(each).into(),
            },
            _ => self.map_items(each),
        }
    }

    /// Python's `str()` of a value that is not text, with the marks of the text inside.
    pub(super) fn printed(&self) -> Text {
        let summary = Summary::of(self);
        let marks = Mark::ALL.into_iter().filter(|mark| summary.has(*mark));
        marks.fold(Text::new(self.to_string(), summary.origin()), |text, mark| {
            text.with_redacted(mark, self.redacted(mark).to_string().into())
        })
    }
}

impl Error {
    /// This error without the secrets in `inputs`. `on_copy` is the error that their redacted copy gave, if any.
    pub(crate) fn hiding(self, inputs: &Value, on_copy: Option<Self>) -> Self {
        match on_copy {
            Some(error) => error.map_texts(|text| text.replace(SECRET, MASK)),
            None => self.without_source_text().masking(inputs),
        }
    }

    /// This error with [`MASK`] wherever it quotes a secret part of `inputs`.
    #[must_use]
    pub fn masking(mut self, inputs: &Value) -> Self {
        inputs.for_each_secret(&mut |part| {
            let escaped = format!("{:?}", Value::from(part));
            for spelling in [part, &escaped[1..escaped.len() - 1]].into_iter().filter(|text| !text.is_empty()) {
                self = self.clone().map_texts(|text| text.replace(spelling, MASK));
            }
        });
        self
    }
}

/// `value` with a mark wherever it differs from `copy`, which was made in the same way from redacted inputs. Where
/// the two do not line up, all of that part is marked as `whole`.
pub(crate) fn overlay(value: &Value, copy: &Value, whole: Whole) -> Value {
    let mark = whole.mark();
    let is_changed_scalar = |item: &Value, copy: &Value| !item.can_be_marked() && item != copy;
    let with_shape = |made: Value, is_volatile: bool| match whole {
        Whole::Volatile(digest) if is_volatile => made.with_shape_digest(Some(digest)),
        _ => made.with_shape_digest(value.shape_digest()),
    };
    match (value, copy) {
        (Value::Text(text), Value::Text(copy)) if text == copy => value.clone(),
        (Value::Text(text), Value::Text(_) | Value::BigInt(_)) => match copy.to_text() {
            copy if mark.is_placed_in(&copy) => text.with_redacted(mark, copy.as_str().into()).into(),
            _ => whole.apply(value),
        },
        (Value::List(items), Value::List(copies)) | (Value::Tuple(items), Value::Tuple(copies))
            if items.len() == copies.len() && !(mark == Mark::Volatile && comes_from_a_loop(copies)) =>
        {
            let mut pairs = items.iter().zip(copies);
            let made: List = pairs.clone().map(|(item, copy)| overlay(item, copy, whole)).collect();
            let made = if matches!(value, Value::List(_)) { Value::List(made) } else { Value::Tuple(made) };
            with_shape(made, pairs.any(|(item, copy)| is_changed_scalar(item, copy)))
        }
        (Value::Map(map), Value::Map(copies)) => {
            let mut differs = map.len() != copies.len();
            let entries = map.iter().map(|(key, item)| {
                let copy = copies.get_by(key);
                differs |= copy.is_none_or(|copy| is_changed_scalar(item, copy));
                match copy {
                    Some(copy) => (key.clone(), overlay(item, copy, whole)),
                    None => (whole.apply(key), whole.apply(item)),
                }
            });
            let made = entries.collect::<Map>().into();
            with_shape(made, differs)
        }
        _ => whole.apply(value),
    }
}

/// A loop over something volatile has its body twice in the redacted copy, however often it ran.
fn comes_from_a_loop(copies: &[Value]) -> bool {
    copies.iter().enumerate().any(|(index, copy)| {
        copies[index + 1..].iter().take(LONGEST_LOOP_BODY).any(|later| later == copy)
            && Mark::Volatile.is_placed_in(&copy.to_string())
    })
}

/// The most items that one turn of a loop is expected to add to a list.
const LONGEST_LOOP_BODY: usize = 8;
