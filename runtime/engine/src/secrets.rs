//! The secrets that one run has met, to know them again in what comes back from outside.
//!
//! Text inside the run is masked by where it came from, never by what it says: stars in a path, or in a guess that an
//! object's editor typed, would give the value away.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::{Bound, Range};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::{Mutex, MutexGuard};
use rolecall_template::{MASK, Origin, Text, Value, json};

/// Shorter texts, such as `1` or `yes`, turn up everywhere and give nothing away.
const SHORTEST_SECRET: usize = 4;
/// Programs quote one line of a key or of a file of settings. Shorter lines are syntax.
const SHORTEST_LINE: usize = 16;
/// The bits of the filter that spares most places in a text the search.
const FILTER_BITS: usize = 1 << 15;

/// How a run came to know a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// It has been marked all along.
    Marked,
    /// The role made it from its own words, and wrote it to a Secret.
    Literal,
    /// It was ordinary text until a task used it as a credential or wrote it to a Secret.
    Promoted,
}

/// A growing set of secrets.
#[derive(Debug, Default)]
pub struct Secrets {
    known: Mutex<Known>,
}

#[derive(Debug, Default)]
struct Known {
    secrets: HashMap<Text, Source>,
    /// The secrets that are not yet among the spellings.
    new: Vec<(Text, Source)>,
    /// What has been drawn by chance or by a command and written to a Secret, since the run last asked.
    drawn: Vec<Value>,
    spellings: BTreeMap<String, Source>,
    /// A bit for the first bytes of each spelling.
    starts: Vec<u64>,
}

fn start_bit(bytes: &[u8]) -> usize {
    let word = bytes.iter().take(SHORTEST_SECRET).fold(0_u32, |word, byte| word << 8 | u32::from(*byte));
    (word.wrapping_mul(0x9e37_79b1) >> 16) as usize % FILTER_BITS
}

/// The text behind `encoded`, unless that is binary or too short to be known again.
fn decode(encoded: &Text) -> Option<Text> {
    let decoded = STANDARD.decode(encoded.as_bytes()).ok().filter(|decoded| decoded.len() >= SHORTEST_SECRET)?;
    Some(encoded.derive(str::from_utf8(&decoded).ok()?))
}

impl Known {
    fn add(&mut self, secret: &Text, source: Source) {
        if secret.len() >= SHORTEST_SECRET && self.secrets.get(secret).is_none_or(|known| *known < source) {
            self.secrets.insert(secret.clone(), source);
            self.new.push((secret.clone(), source));
        }
    }

    fn spell_out(&mut self) {
        for (secret, source) in std::mem::take(&mut self.new) {
            let mut spellings = vec![secret.trim().to_owned()];
            if !secret.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"'\\".contains(&byte)) {
                let value = Value::from(secret.trim());
                let quoted = [Some(format!("{value:?}")), json::dump(&value).ok(), serde_json::to_string(&value).ok()];
                spellings.extend(quoted.into_iter().flatten().map(|text| text[1..text.len() - 1].to_owned()));
                spellings
                    .extend(secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(Into::into));
            }
            spellings.push(STANDARD.encode(secret.as_bytes()));
            self.starts.resize(FILTER_BITS / 64, 0);
            for spelling in spellings.into_iter().filter(|spelling| spelling.len() >= SHORTEST_SECRET) {
                let bit = start_bit(spelling.as_bytes());
                self.starts[bit / 64] |= 1 << (bit % 64);
                let known = self.spellings.entry(spelling).or_insert(source);
                *known = source.max(*known);
            }
        }
    }

    /// The longest spelling that `text` starts with, among those that count.
    fn longest_at(&self, mut text: &str, counts: &dyn Fn(&str, Source) -> bool) -> Option<usize> {
        while text.len() >= SHORTEST_SECRET {
            let before = (Bound::Unbounded, Bound::Included(text));
            let (spelling, source) = self.spellings.range::<str, _>(before).next_back()?;
            let shared = spelling.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
            if shared == spelling.len() && counts(spelling, *source) {
                return Some(shared);
            }
            text = &text[..text.floor_char_boundary(shared.min(spelling.len() - 1))];
        }
        None
    }

    /// Where the secrets that count are in `text`. Those that overlap are one.
    fn find(&self, text: &str, counts: &dyn Fn(&str, Source) -> bool) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.spellings.is_empty() {
            return found;
        }
        for (at, bytes) in text.as_bytes().windows(SHORTEST_SECRET).enumerate() {
            let bit = start_bit(bytes);
            if self.starts[bit / 64] & 1 << (bit % 64) == 0 {
                continue;
            }
            let Some(length) = text.get(at..).and_then(|rest| self.longest_at(rest, counts)) else { continue };
            match found.last_mut().filter(|last| last.end > at) {
                Some(last) => last.end = last.end.max(at + length),
                None => found.push(at..at + length),
            }
            if at + length == text.len() {
                break;
            }
        }
        found
    }

    /// `value` with the secrets that count marked, if it holds any.
    fn marked(&self, value: &Value, counts: &dyn Fn(&str, Source) -> bool) -> Option<Value> {
        match value {
            Value::Text(text) if !text.is_secret() => {
                let found = self.find(text, counts);
                (!found.is_empty()).then(|| text.with_secret_parts(&found).into())
            }
            // This is `managedFields`, which holds only names and is costly to read.
            Value::Map(map) if map.is_deferred() => None,
            Value::Map(map) => self.marked_items(value, map.values(), counts),
            _ => self.marked_items(value, value.as_list()?.iter(), counts),
        }
    }

    fn marked_items<'a>(
        &self,
        container: &Value,
        items: impl Iterator<Item = &'a Value>,
        counts: &dyn Fn(&str, Source) -> bool,
    ) -> Option<Value> {
        let changed = items.enumerate().filter_map(|(index, item)| Some((index, self.marked(item, counts)?)));
        let mut changed = changed.collect::<Vec<_>>().into_iter().peekable();
        changed.peek()?;
        let mut indexes = 0..;
        Some(container.map_items(|item| {
            let index = indexes.next();
            changed.next_if(|(at, _)| Some(*at) == index).map_or_else(|| item.clone(), |(_, marked)| marked)
        }))
    }
}

impl Secrets {
    /// Adds a credential. Its base64 and quoted forms are known too.
    pub fn add(&self, secret: &Text) {
        self.known.lock().add(secret, if secret.is_secret() { Source::Marked } else { Source::Promoted });
    }

    /// Adds a value, in base64, of a Secret that was read.
    pub fn add_encoded(&self, secret: &Text) {
        self.known.lock().add(&decode(secret).unwrap_or_else(|| secret.clone()), Source::Marked);
    }

    /// Adds a value that a task writes to a Secret, in `data` or else in `stringData`.
    pub fn add_written(&self, secret: &Text, is_encoded: bool) {
        let is_drawn = !secret.is_secret() && Value::from(secret.clone()).is_volatile();
        let source = match secret.origin() {
            _ if secret.is_secret() => Source::Marked,
            _ if is_drawn => Source::Promoted,
            Origin::Role => Source::Literal,
            Origin::Spec | Origin::Data => Source::Promoted,
        };
        let decoded = is_encoded.then(|| decode(secret)).flatten();
        let (mut known, secret) = (self.known.lock(), decoded.as_ref().unwrap_or(secret));
        known.add(secret, source);
        known.drawn.extend(is_drawn.then(|| Value::from(secret.clone()).secret()));
    }

    /// The volatile texts that were written to Secrets since the last call, as secrets.
    pub(crate) fn take_drawn(&self) -> Vec<Value> {
        std::mem::take(&mut self.known.lock().drawn)
    }

    /// Whether the role has written exactly this text, made from its own words, to a Secret.
    pub(crate) fn was_written(&self, text: &Text) -> bool {
        self.known.lock().secrets.get(text) == Some(&Source::Literal)
    }

    /// Adds the secret parts of what is about to leave the run, in whatever form the role has given them.
    pub(crate) fn add_parts(&self, sent: &Value) {
        sent.for_each_secret(&mut |part| self.known.lock().add(&part.into(), Source::Marked));
    }

    /// Whether a task has made a secret of exactly this text, which had no mark.
    pub(crate) fn was_promoted(&self, text: &Text) -> bool {
        self.known.lock().secrets.get(text) == Some(&Source::Promoted)
    }

    fn spelled_out(&self) -> MutexGuard<'_, Known> {
        let mut known = self.known.lock();
        known.spell_out();
        known
    }

    /// `answer`, which has come from outside, with its secrets marked. What only repeats the unmarked text of the
    /// request, `sent`, is the role's own word or the editor's.
    pub(crate) fn mark(&self, answer: &Value, sent: &dyn Fn() -> Value) -> Value {
        let known = self.spelled_out();
        if known.spellings.is_empty() {
            return answer.clone();
        }
        let request = OnceCell::new();
        let is_echo = |spelling: &str| {
            let [whole, public] = request.get_or_init(|| {
                let sent = sent();
                [sent.to_string(), sent.masked().to_string()]
            });
            public.contains(spelling) && public.matches(spelling).count() == whole.matches(spelling).count()
        };
        let counts = |spelling: &str, source| source != Source::Marked || !is_echo(spelling);
        known.marked(answer, &counts).unwrap_or_else(|| answer.clone())
    }

    /// `answer`, of a module that asks nobody, with the secret parts of `sent` marked where it repeats them.
    pub(crate) fn mark_repeated(answer: &Value, sent: &Value) -> Value {
        let mut repeated = Known::default();
        sent.for_each_secret(&mut |part| repeated.add(&part.into(), Source::Marked));
        repeated.spell_out();
        repeated.marked(answer, &|_, _| true).unwrap_or_else(|| answer.clone())
    }

    /// `text`, which has come from outside, without any secret.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.spelled_out().find(text, &|_, _| true);
        found.into_iter().rev().fold(Cow::Borrowed(text), |mut text, secret| {
            text.to_mut().replace_range(secret, MASK);
            text
        })
    }

    /// `value`, which has come from outside, without any secret in its texts. Keys stay.
    pub fn mask_value(&self, value: &Value) -> Value {
        let masked = value.masked();
        self.spelled_out().marked(&masked, &|_, _| true).map_or(masked, |marked| marked.masked())
    }

    /// `value` without its marked parts, and without the credentials that tasks were given as ordinary text.
    pub fn mask_credentials(&self, value: &Value) -> Value {
        let masked = value.masked();
        let counts = |_: &str, source| source == Source::Promoted;
        self.spelled_out().marked(&masked, &counts).map_or(masked, |marked| marked.masked())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_in_every_spelling() {
        let secrets = Secrets::default();
        secrets.add_encoded(&"aHVudGVyMg==".into());
        secrets.add(&"two\nlines".into());
        assert_eq!(secrets.mask(r"hunter2 aHVudGVyMg== 'two\nlines' ok"), "******** ******** '********' ok");
    }

    #[test]
    fn secrets_that_overlap_or_start_alike_are_masked_whole() {
        let secrets = Secrets::default();
        ["pass", "passwörd", "passwört-x", "örd-2"].into_iter().for_each(|secret| secrets.add(&secret.into()));
        assert_eq!(secrets.mask("passwörd-2, passwört, pas"), "********, ********wört, pas");
    }

    #[test]
    fn an_echo_of_unmarked_text_is_no_secret() {
        let secrets = Secrets::default();
        secrets.add_encoded(&STANDARD.encode("summer").into());
        let shown = |sent: Value| secrets.mark(&"no size summer".into(), &|| sent.clone()).masked().to_string();
        assert_eq!(shown("size summer".into()), "no size summer");
        assert_eq!(shown("size".into()), "no size ********");
        assert_eq!(shown(Value::from_iter(["summer".into(), Value::from("summer").secret()])), "no size ********");
    }
}
