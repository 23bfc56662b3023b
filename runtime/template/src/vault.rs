//! Ansible Vault, formats 1.1 and 1.2.

use crate::{Error, Result};

/// Whether `content` starts with a vault header.
pub fn is_encrypted(content: &[u8]) -> bool {
    content.starts_with(b"$ANSIBLE_VAULT;")
}

/// Decrypts with the first of `passwords` that fits.
pub fn decrypt(_content: &[u8], _passwords: &[Vec<u8>]) -> Result<Vec<u8>> {
    Err(Error::evaluation("vaults cannot be opened yet"))
}
