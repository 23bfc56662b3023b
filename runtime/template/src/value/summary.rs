//! What a value holds, in one word that containers remember.

use super::{Flavor, Mark, OMIT_PREFIX, Origin, Value};
use crate::json::{Span, Texts};

/// The origins, marks, oddities, depth and size of everything inside a value.
#[derive(Clone, Copy)]
pub(crate) struct Summary {
    flags: u16,
    depth: u16,
    bytes: u32,
}

impl Summary {
    // The three lowest bits are the origins.
    const NEEDS_TEMPLATING: u16 = 1 << 3;
    const OPAQUE: u16 = 1 << 4;
    const NOT_LITERAL: u16 = 1 << 5;
    const SECRET: u16 = 1 << 6;
    const VOLATILE: u16 = 1 << 7;
    const VOLATILE_SHAPE: u16 = 1 << 8;
    const MAY_HOLD_OMIT: u16 = 1 << 9;
    const VERBATIM: u16 = 1 << 10;
    const ITEM_BYTES: u32 = crate::limits::ITEM_BYTES as u32;

    pub(crate) fn of(value: &Value) -> Self {
        let leaf = Self { flags: 0, depth: 0, bytes: Self::ITEM_BYTES };
        let opaque = Self::NEEDS_TEMPLATING | Self::OPAQUE | Self::NOT_LITERAL;
        match value {
            Value::Text(text) => {
                let template = if text.is_template() { Self::NEEDS_TEMPLATING } else { 0 };
                let flavored = match text.flavor() {
                    Flavor::Plain => 0,
                    Flavor::Verbatim => Self::VERBATIM,
                    Flavor::Markup | Flavor::Vaulted => Self::NOT_LITERAL,
                };
                let bytes = u32::try_from(text.len()).unwrap_or(u32::MAX).saturating_add(Self::ITEM_BYTES);
                let mark = |mark| if text.redacted(mark).is_some() { Self::mark_bit(mark) } else { 0 };
                let marks = mark(Mark::Secret) | mark(Mark::Volatile);
                let omit = if !text.is_long() && text.starts_with(OMIT_PREFIX) { Self::MAY_HOLD_OMIT } else { 0 };
                Self { flags: Self::bit(text.origin()) | template | flavored | marks | omit, depth: 0, bytes }
            }
            Value::List(list) => list.summary(),
            Value::Tuple(list) => list.summary().with(Self::NEEDS_TEMPLATING),
            Value::Map(map) => map.summary(),
            // These can hold text without showing its origin, so text that is made from them is never a template.
            Value::Object(object) if matches!(object.type_name(), "bytes" | "set" | "Namespace" | "TemplateModule") => {
                Self::around(object.contents().into_iter()).with(opaque | Self::bit(Origin::Data))
            }
            Value::Object(object) => Self::around(object.contents().into_iter()).with(opaque),
            Value::Undefined(_) => leaf.with(opaque),
            Value::Float(number) if !number.is_finite() => leaf.with(Self::NOT_LITERAL),
            Value::BigInt(number) => Self { bytes: u32::try_from(number.bits() / 3).unwrap_or(u32::MAX), ..leaf },
            _ => leaf,
        }
    }

    /// The summary of a container of `children`.
    pub(super) fn around<'a>(children: impl Iterator<Item = &'a Value>) -> Self {
        children.map(Self::of).fold(Self { flags: 0, depth: 1, bytes: Self::ITEM_BYTES }, |all, child| Self {
            flags: all.flags | child.flags,
            depth: all.depth.max(child.depth.saturating_add(1)),
            bytes: all.bytes.saturating_add(child.bytes),
        })
    }

    /// The summary of this container with the child `new` in place of `old`, if that can be told without a walk.
    pub(super) fn replacing(self, old: Self, new: Self) -> Option<Self> {
        (old.flags & !new.flags == 0 && old.depth <= new.depth).then(|| Self {
            flags: self.flags | new.flags,
            depth: self.depth.max(new.depth.saturating_add(1)),
            bytes: self.bytes.saturating_add(new.bytes).saturating_sub(old.bytes),
        })
    }

    /// The summary of a list that has the items of both.
    pub(super) fn joined(self, other: Self) -> Self {
        let bytes = self.bytes.saturating_add(other.bytes - Self::ITEM_BYTES);
        Self { flags: self.flags | other.flags, depth: self.depth.max(other.depth), bytes }
    }

    /// The summary of a container that is JSON text. Escapes and duplicate keys make it err on the safe side.
    pub(super) fn of_json(span: &Span, origin: Origin) -> Self {
        let text = match span.texts {
            Texts::None => 0,
            Texts::Ordinary => Self::bit(origin),
            Texts::MaybeOmit => Self::bit(origin) | Self::MAY_HOLD_OMIT,
        };
        let template = if span.may_hold_template && origin != Origin::Data { Self::NEEDS_TEMPLATING } else { 0 };
        Self { flags: text | template, depth: span.depth, bytes: span.bytes }
    }

    /// One word, which is never zero.
    pub(super) fn pack(self) -> u64 {
        u64::from(self.bytes) << 32 | u64::from(self.depth) << 16 | u64::from(self.flags)
    }

    pub(super) fn unpack(word: u64) -> Option<Self> {
        (word != 0).then_some(Self { flags: word as u16, depth: (word >> 16) as u16, bytes: (word >> 32) as u32 })
    }

    fn with(self, flags: u16) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    fn bit(origin: Origin) -> u16 {
        1 << origin as u8
    }

    fn mark_bit(mark: Mark) -> u16 {
        if mark == Mark::Secret { Self::SECRET } else { Self::VOLATILE }
    }

    pub(super) fn with_volatile_shape(self, is_volatile: bool) -> Self {
        if is_volatile { self.with(Self::VOLATILE | Self::VOLATILE_SHAPE) } else { self }
    }

    pub(crate) fn has(self, mark: Mark) -> bool {
        self.flags & Self::mark_bit(mark) != 0
    }

    pub(crate) fn has_marks(self) -> bool {
        self.flags & (Self::SECRET | Self::VOLATILE) != 0
    }

    /// Whether it is, or holds, a container that is volatile as a whole.
    pub(crate) fn has_volatile_shape(self) -> bool {
        self.flags & Self::VOLATILE_SHAPE != 0
    }

    pub(crate) fn origin(self) -> Origin {
        [Origin::Data, Origin::Spec]
            .into_iter()
            .find(|origin| self.flags & Self::bit(*origin) != 0)
            .unwrap_or(Origin::Role)
    }

    pub(super) fn has_text_more_trusted_than(self, origin: Origin) -> bool {
        self.flags & (Self::bit(origin) - 1) != 0
    }

    pub(super) fn has_text_not_from(self, origin: Origin) -> bool {
        self.flags & (Self::NEEDS_TEMPLATING - 1) & !Self::bit(origin) != 0
    }

    pub(super) fn needs_templating(self) -> bool {
        self.flags & Self::NEEDS_TEMPLATING != 0
    }

    pub(super) fn may_hold_omit(self) -> bool {
        self.flags & Self::MAY_HOLD_OMIT != 0
    }

    /// Whether it holds an object or an undefined value.
    pub(crate) fn is_opaque(self) -> bool {
        self.flags & Self::OPAQUE != 0
    }

    /// Whether printing it and reading that as a Python literal would give the same value, but for verbatim text.
    pub(crate) fn is_literal(self) -> bool {
        self.flags & Self::NOT_LITERAL == 0
    }

    pub(crate) fn has_verbatim_text(self) -> bool {
        self.flags & Self::VERBATIM != 0
    }

    /// How deep containers are nested.
    pub(crate) fn depth(self) -> usize {
        self.depth.into()
    }

    /// Roughly the memory that it would take if nothing in it were shared.
    pub(crate) fn bytes(self) -> usize {
        self.bytes as usize
    }
}
