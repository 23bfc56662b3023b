//! Text tagged `!vault`, which is opened when it is used.

use std::cmp::Ordering;

use crate::{Object, Result, Text, Value, vault};

/// Encrypted text.
pub struct Vaulted {
    ciphertext: String,
}

impl Vaulted {
    /// Wraps the text of a vault.
    pub fn new(ciphertext: &str) -> Self {
        Self { ciphertext: ciphertext.into() }
    }

    /// The text of the vault.
    pub fn ciphertext(&self) -> &str {
        &self.ciphertext
    }

    /// The secret, which is never a template.
    pub fn open(&self, passwords: &[Vec<u8>]) -> Result<Value> {
        let plain = vault::decrypt(self.ciphertext.as_bytes(), passwords)?;
        Ok(Text::data(String::from_utf8_lossy(&plain)).into())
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
