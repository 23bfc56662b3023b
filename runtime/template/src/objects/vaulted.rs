//! Text tagged `!vault`, which is opened when it is used.

use std::cmp::Ordering;
use std::sync::OnceLock;

use super::Bytes;
use crate::value::Summary;
use crate::{Error, Object, Result, Text, Value, vault};

/// Encrypted text.
pub struct Vaulted {
    ciphertext: String,
    /// The secret and the passwords that opened it, since deriving the keys is slow on purpose.
    opened: OnceLock<(Vec<Vec<u8>>, Text)>,
    /// Why the run's passwords did not open it, if they were tried.
    failure: Option<Error>,
}

impl Vaulted {
    /// Wraps the text of a vault.
    pub fn new(ciphertext: &str) -> Self {
        Self { ciphertext: ciphertext.into(), opened: OnceLock::new(), failure: None }
    }

    /// This vault as a template sees it when the run's passwords do not fit: `unvault` may yet open it, and any use of
    /// its text raises `failure`.
    pub(crate) fn locked(&self, failure: Error) -> Value {
        Value::object(Self { failure: Some(failure), ..Self::new(&self.ciphertext) })
    }

    /// Fails if `value` is, or holds, a vault that is [locked](Self::locked).
    pub(crate) fn require_unlocked(value: &Value) -> Result<()> {
        match value {
            Value::Object(_) => value.downcast::<Self>().and_then(|vault| vault.failure.clone()).map_or(Ok(()), Err),
            Value::List(items) | Value::Tuple(items) if Summary::of(value).is_opaque() => {
                items.iter().try_for_each(Self::require_unlocked)
            }
            Value::Map(map) if Summary::of(value).is_opaque() => map.values().try_for_each(Self::require_unlocked),
            _ => Ok(()),
        }
    }

    /// The text of the vault.
    pub fn ciphertext(&self) -> &str {
        &self.ciphertext
    }

    /// The secret, which is never a template.
    pub fn open(&self, passwords: &[Vec<u8>]) -> Result<Value> {
        if let Some((_, secret)) = self.opened.get().filter(|(used, _)| used == passwords) {
            return Ok(secret.clone().into());
        }
        let secret = Text::data(Bytes(vault::decrypt(self.ciphertext.as_bytes(), passwords)?).to_text());
        self.opened.get_or_init(|| (passwords.to_vec(), secret.clone()));
        Ok(secret.into())
    }
}

impl Object for Vaulted {
    fn type_name(&self) -> &'static str {
        "AnsibleVaultEncryptedUnicode"
    }

    fn call_method(&self, _: &str, _: &crate::Call<'_>) -> Option<Result<Value>> {
        self.failure.clone().map(Err)
    }

    fn repr(&self) -> String {
        format!("{:?}", Value::from(self.ciphertext()))
    }

    fn to_json(&self) -> Option<Value> {
        Some(crate::map! { "__ansible_vault" => self.ciphertext() }.into())
    }

    fn compare(&self, other: &Value) -> Option<Ordering> {
        (self.ciphertext == other.downcast::<Self>()?.ciphertext).then_some(Ordering::Equal)
    }
}
