//! Password hashes in the formats of `crypt`.

use std::collections::BTreeMap;

use base64::Engine;
use md5::{Digest, Md5};
use parking_lot::Mutex;
use sha2::Sha256;

use super::arguments::{bytes, count, printed, text, text_or, truthy};
use super::{Builtin, Random};
use crate::{Call, Error, Result, Value};

pub(super) const FILTERS: &[Builtin] = &[Builtin::new("password_hash", password_hash).impure()];

const ALPHABET: &[u8; 64] = b"./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The rounds of SHA-crypt that need not be written in the hash.
const IMPLICIT_ROUNDS: usize = 5000;

/// The usual rounds, which are passlib's.
const SHA512_ROUNDS: usize = 656_000;
const SHA256_ROUNDS: usize = 535_000;

/// The most work that a hash may ask for: several seconds, during which a run cannot be stopped.
const MAX_SHA_ROUNDS: usize = 10_000_000;
const MAX_BCRYPT_COST: usize = 17;

/// The longest password, as in passlib. The work grows with the square of the length.
const MAX_PASSWORD_BYTES: usize = 4096;

/// How many hashes are remembered, in under 1 MiB.
const REMEMBERED_HASHES: usize = 4096;

/// How to hash a password.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scheme<'a> {
    /// `md5_crypt`, `apr_md5_crypt`, `sha256_crypt`, `sha512_crypt` or `bcrypt`.
    pub algorithm: &'a str,
    /// The salt; random if there is none.
    pub salt: Option<&'a str>,
    /// The length of a random salt.
    pub salt_size: Option<usize>,
    /// The rounds, or bcrypt's cost.
    pub rounds: Option<usize>,
    /// The version of bcrypt.
    pub ident: Option<&'a str>,
}

/// The longest salt of an algorithm, which is also its usual one; `None` for an unknown algorithm.
pub fn salt_size(algorithm: &str) -> Option<usize> {
    match algorithm {
        "md5_crypt" | "apr_md5_crypt" => Some(8),
        "sha256_crypt" | "sha512_crypt" => Some(16),
        "bcrypt" => Some(22),
        _ => None,
    }
}

/// Hashes `secret` as Ansible does with passlib.
pub fn hash(secret: &[u8], scheme: &Scheme<'_>) -> Result<String> {
    let algorithm = scheme.algorithm;
    let longest = salt_size(algorithm).ok_or_else(|| {
        Error::evaluation(format!(
            "'{algorithm}' is not one of md5_crypt, apr_md5_crypt, sha256_crypt, sha512_crypt and bcrypt"
        ))
    })?;
    if secret.contains(&0) || secret.len() > MAX_PASSWORD_BYTES {
        return Err(Error::evaluation(format!("a password cannot hold a NUL or more than {MAX_PASSWORD_BYTES} bytes")));
    }
    let mut random = Random::new(None)?;
    let length = scheme.salt_size.unwrap_or(longest).min(longest + 1);
    let salt = match scheme.salt {
        Some(salt) => salt.to_owned(),
        None => (0..length).map(|_| char::from(ALPHABET[random.index(ALPHABET.len())])).collect(),
    };
    if salt.len() > longest || !salt.bytes().all(|byte| ALPHABET.contains(&byte)) {
        return Err(Error::evaluation(format!(
            "a salt of {algorithm} is up to {longest} letters, digits, dots or slashes"
        )));
    }
    let compute = || match algorithm {
        "md5_crypt" | "apr_md5_crypt" if scheme.rounds.is_some() => {
            Err(Error::evaluation(format!("{algorithm} takes no rounds")))
        }
        "md5_crypt" => Ok(md5_crypt(secret, "$1$", &salt)),
        "apr_md5_crypt" => Ok(md5_crypt(secret, "$apr1$", &salt)),
        "bcrypt" => blowfish(secret, &salt, scheme),
        _ => sha_crypt(secret, &salt, scheme),
    };
    if scheme.salt.is_some() { remembered(secret, scheme, compute) } else { compute() }
}

/// A hash is slow on purpose, and a role with a salt of its own asks for the same one in every run.
fn remembered(secret: &[u8], scheme: &Scheme<'_>, compute: impl FnOnce() -> Result<String>) -> Result<String> {
    static HASHES: Mutex<BTreeMap<[u8; 32], String>> = Mutex::new(BTreeMap::new());
    let key = Sha256::new().chain_update(format!("{scheme:?}")).chain_update(secret).finalize().into();
    if let Some(hash) = HASHES.lock().get(&key) {
        return Ok(hash.clone());
    }
    let hash = compute()?;
    let mut hashes = HASHES.lock();
    if hashes.len() >= REMEMBERED_HASHES {
        hashes.pop_first();
    }
    hashes.insert(key, hash.clone());
    Ok(hash)
}

/// The base64 of `crypt`: each group of bytes is one number, written from its low end.
fn encode<G: AsRef<[usize]>>(digest: &[u8], groups: impl IntoIterator<Item = G>) -> String {
    let digits = groups.into_iter().flat_map(|group| {
        let number = group.as_ref().iter().fold(0, |number, index| number << 8 | usize::from(digest[*index]));
        (0..=group.as_ref().len()).map(move |digit| char::from(ALPHABET[number >> (6 * digit) & 63]))
    });
    digits.collect()
}

/// Poul-Henning Kamp's scheme from FreeBSD. Apache's htpasswd uses it with another `prefix`.
fn md5_crypt(secret: &[u8], prefix: &str, salt: &str) -> String {
    let (head, salt) = (format!("{prefix}{salt}$"), salt.as_bytes());
    let mixed = Md5::digest([secret, salt, secret].concat());
    let mut start = [secret, prefix.as_bytes(), salt].concat();
    start.extend(mixed.iter().cycle().take(secret.len()));
    let bits = std::iter::successors(Some(secret.len()), |bits| Some(bits >> 1)).take_while(|bits| *bits > 0);
    start.extend(bits.map(|bits| if bits & 1 == 1 { 0 } else { secret[0] }));
    let digest = (0..1000).fold(Md5::digest(start), |digest, round| {
        let (first, last) = if round % 2 == 1 { (secret, &digest[..]) } else { (&digest[..], secret) };
        Md5::digest(
            [first, if round % 3 == 0 { &[] } else { salt }, if round % 7 == 0 { &[] } else { secret }, last].concat(),
        )
    });
    head + &encode(&digest, [&[0, 6, 12][..], &[1, 7, 13], &[2, 8, 14], &[3, 9, 15], &[4, 10, 5], &[11]])
}

fn sha_crypt(secret: &[u8], salt: &str, scheme: &Scheme<'_>) -> Result<String> {
    let is_wide = scheme.algorithm == "sha512_crypt";
    let rounds = scheme.rounds.unwrap_or(if is_wide { SHA512_ROUNDS } else { SHA256_ROUNDS });
    let parameters = (rounds <= MAX_SHA_ROUNDS).then(|| sha_crypt::Params::new(rounds as u32).ok()).flatten();
    let parameters =
        parameters.ok_or_else(|| Error::evaluation(format!("rounds must be from 1000 to {MAX_SHA_ROUNDS}")))?;
    let groups = |count: usize, turn: usize, last: Vec<usize>| {
        let group = move |index: usize| (0..3).map(|place| index + count * ((place + index * turn) % 3)).collect();
        (0..count).map(group).chain([last])
    };
    let (id, digest) = if is_wide {
        (6, encode(&sha_crypt::sha512_crypt(secret, salt.as_bytes(), parameters), groups(21, 1, vec![63])))
    } else {
        (5, encode(&sha_crypt::sha256_crypt(secret, salt.as_bytes(), parameters), groups(10, 2, vec![31, 30])))
    };
    let rounds = if rounds == IMPLICIT_ROUNDS { String::new() } else { format!("rounds={rounds}$") };
    Ok(format!("${id}${rounds}{salt}${digest}"))
}

fn blowfish(secret: &[u8], salt: &str, scheme: &Scheme<'_>) -> Result<String> {
    let version = match scheme.ident.unwrap_or("2b").trim_matches('$') {
        "2a" => bcrypt::Version::TwoA,
        "2b" => bcrypt::Version::TwoB,
        "2y" => bcrypt::Version::TwoY,
        other => return Err(Error::evaluation(format!("ident must be 2a, 2b or 2y, not '{other}'"))),
    };
    let lenient = base64::engine::general_purpose::NO_PAD.with_decode_allow_trailing_bits(true);
    let salt = base64::engine::GeneralPurpose::new(&base64::alphabet::BCRYPT, lenient).decode(salt).ok();
    let salt = salt
        .and_then(|salt| salt.try_into().ok())
        .ok_or_else(|| Error::evaluation("a salt of bcrypt has 22 characters"))?;
    let cost = scheme.rounds.unwrap_or(bcrypt::DEFAULT_COST as usize);
    let parts = (cost <= MAX_BCRYPT_COST).then(|| bcrypt::hash_with_salt(secret, cost as u32, salt).ok()).flatten();
    let parts =
        parts.ok_or_else(|| Error::evaluation(format!("the rounds of bcrypt must be from 4 to {MAX_BCRYPT_COST}")))?;
    Ok(parts.format_for_version(version))
}

fn password_hash(value: &Value, call: &Call<'_>) -> Result<Value> {
    let [algorithm, salt, salt_size, rounds, ident] =
        call.bind(["hashtype", "salt", "salt_size", "rounds", "ident"])?;
    let algorithm = match text_or(algorithm, "sha512")? {
        "md5" => "md5_crypt",
        "sha256" => "sha256_crypt",
        "sha512" => "sha512_crypt",
        "blowfish" => "bcrypt",
        other => other,
    };
    let salt = truthy(salt)?.map(printed).transpose()?;
    if salt.is_none() {
        call.templar.note_volatile();
    }
    let size = |argument| match truthy(argument)? {
        Some(Value::Text(digits)) => {
            digits.parse().map(Some).map_err(|_| Error::evaluation(format!("'{digits}' is no count")))
        }
        other => count(other),
    };
    let scheme = Scheme {
        algorithm,
        salt: salt.as_deref(),
        salt_size: size(salt_size)?,
        rounds: size(rounds)?,
        ident: truthy(ident)?.map(text).transpose()?,
    };
    let secret = text(value).and_then(|_| bytes(value))?;
    call.templar.spend_for_spec(steps(&secret, &scheme))?;
    hash(&secret, &scheme).map(Value::from)
}

/// The work of a hash, in blocks of SHA-2.
fn steps(secret: &[u8], scheme: &Scheme<'_>) -> u64 {
    let rounds = |usual: usize| scheme.rounds.unwrap_or(usual) as u64;
    let blocks = 1 + secret.len() as u64 / 32;
    match scheme.algorithm {
        "bcrypt" => 128 << rounds(bcrypt::DEFAULT_COST as usize).min(32),
        "md5_crypt" | "apr_md5_crypt" => 1000 * blocks,
        _ => rounds(SHA512_ROUNDS).saturating_mul(blocks),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remembered_hash_answers_only_the_same_password_and_scheme() {
        let scheme = Scheme { algorithm: "sha256_crypt", salt: Some("salt"), rounds: Some(1000), ..Scheme::default() };
        let first = hash(b"one", &scheme).unwrap();
        assert_eq!(remembered(b"one", &scheme, || Ok("made again".into())).unwrap(), first);
        let others = [
            Scheme { salt: Some("pepper"), ..scheme },
            Scheme { rounds: Some(1001), ..scheme },
            Scheme { algorithm: "sha512_crypt", ..scheme },
        ];
        assert!(others.iter().all(|other| hash(b"one", other).unwrap() != first));
        assert_ne!(hash(b"two", &scheme).unwrap(), first);
        let unsalted = Scheme { salt: None, ..scheme };
        assert_ne!(hash(b"one", &unsalted).unwrap(), hash(b"one", &unsalted).unwrap());
    }

    #[test]
    fn bcrypt_agrees_with_the_c_library_and_mends_the_last_digit_of_a_salt() {
        let salt = Some("1234567890123456789012");
        let scheme = Scheme { algorithm: "bcrypt", salt, rounds: Some(5), ident: Some("2y"), salt_size: None };
        assert_eq!(hash(b"secret", &scheme).unwrap(), "$2y$05$123456789012345678901u.97m5mwuxOR3RvRKYm9sasohx5Mnzwq");
        assert!(hash(b"secret", &Scheme { rounds: Some(31), ..scheme }).is_err());
    }
}
