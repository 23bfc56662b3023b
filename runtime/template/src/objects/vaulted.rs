//! Text tagged `!vault`, which is opened when it is used.

use std::cmp::Ordering;
use std::sync::OnceLock;

use super::Bytes;
use crate::{Object, Result, Text, Value, vault};

/// Encrypted text.
pub struct Vaulted {
    ciphertext: String,
    /// The secret and the passwords that opened it, since deriving the keys is slow on purpose.
    opened: OnceLock<(Vec<Vec<u8>>, Text)>,
}

impl Vaulted {
    /// Wraps the text of a vault.
    pub fn new(ciphertext: &str) -> Self {
        Self { ciphertext: ciphertext.into(), opened: OnceLock::new() }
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
