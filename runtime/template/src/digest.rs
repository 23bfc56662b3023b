//! Checksums, by the names that Python's `hashlib` gives them.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::Digest;

/// The checksum in hexadecimal of all that `reader` gives.
pub fn of_reader(algorithm: &str, reader: impl Read) -> io::Result<String> {
    match algorithm.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
        "md5" => stream::<md5::Md5>(reader),
        "sha1" => stream::<sha1::Sha1>(reader),
        "sha224" => stream::<sha2::Sha224>(reader),
        "sha256" => stream::<sha2::Sha256>(reader),
        "sha384" => stream::<sha2::Sha384>(reader),
        "sha512" => stream::<sha2::Sha512>(reader),
        "sha512224" => stream::<sha2::Sha512_224>(reader),
        "sha512256" => stream::<sha2::Sha512_256>(reader),
        "sha3224" => stream::<sha3::Sha3_224>(reader),
        "sha3256" => stream::<sha3::Sha3_256>(reader),
        "sha3384" => stream::<sha3::Sha3_384>(reader),
        "sha3512" => stream::<sha3::Sha3_512>(reader),
        "blake2b" => stream::<blake2::Blake2b512>(reader),
        "blake2s" => stream::<blake2::Blake2s256>(reader),
        _ => Err(io::Error::other(format!("unsupported hash type '{algorithm}'"))),
    }
}

/// The checksum in hexadecimal of a file.
pub fn of_file(algorithm: &str, path: &Path) -> io::Result<String> {
    of_reader(algorithm, std::fs::File::open(path)?)
}

fn stream<D: Digest>(reader: impl Read) -> io::Result<String> {
    let (mut digest, mut reader) = (D::new(), BufReader::new(reader));
    loop {
        let chunk = reader.fill_buf()?;
        let length = chunk.len();
        if length == 0 {
            return Ok(hex::encode(digest.finalize()));
        }
        digest.update(chunk);
        reader.consume(length);
    }
}
