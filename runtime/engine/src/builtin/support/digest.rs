//! Checksums, by the names that Python's `hashlib` gives them.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use sha2::Digest;

/// The algorithms of [`of_reader`].
pub(crate) const ALGORITHMS: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

/// The checksum in hexadecimal of all that `reader` gives.
pub(crate) fn of_reader(algorithm: &str, reader: impl Read) -> io::Result<String> {
    match algorithm {
        "md5" => stream::<md5::Md5>(reader),
        "sha1" => stream::<sha1::Sha1>(reader),
        "sha224" => stream::<sha2::Sha224>(reader),
        "sha256" => stream::<sha2::Sha256>(reader),
        "sha384" => stream::<sha2::Sha384>(reader),
        "sha512" => stream::<sha2::Sha512>(reader),
        _ => Err(io::Error::other(format!("the algorithm '{algorithm}' is not one of {}", ALGORITHMS.join(", ")))),
    }
}

/// The checksum in hexadecimal of a file.
pub(crate) fn of_file(algorithm: &str, path: &Path) -> io::Result<String> {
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
