//! Cached objects, which are kept for long and seldom read. Those of one kind come from a few templates, so each is
//! stored as little more than its difference from the first.

use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::RawObject;

/// Each compression reads the whole dictionary.
const LONGEST_DICTIONARY: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Compressor {
    /// The start of the first object.
    dictionary: Option<Arc<[u8]>>,
}

impl Compressor {
    pub(super) fn compress(&mut self, object: &RawObject) -> Compressed {
        let json = object.json();
        let dictionary = self.dictionary.get_or_insert_with(|| json[..json.len().min(LONGEST_DICTIONARY)].into());
        Compressed { bytes: compress_prepend_size_with_dict(json, dictionary).into(), dictionary: dictionary.clone() }
    }
}

/// Clones share it.
#[derive(Clone)]
pub(super) struct Compressed {
    bytes: Arc<[u8]>,
    dictionary: Arc<[u8]>,
}

impl Compressed {
    pub(super) fn expand(&self) -> RawObject {
        // What this process has compressed cannot fail to expand.
        RawObject::from_json(&decompress_size_prepended_with_dict(&self.bytes, &self.dictionary).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_like_the_first_takes_a_fraction_of_its_size() {
        let noise: Vec<u8> = (0..2000).map(|_| rand::random_range(b' '..=b'~')).collect();
        let [first, second] = [b"one", b"two"].map(|name| RawObject::from_json(&[&noise[..], name, &noise].concat()));
        let mut compressor = Compressor::default();
        compressor.compress(&first);
        assert!(compressor.compress(&second).bytes.len() < 200);
    }

    #[test]
    fn each_comes_back_as_it_was_whatever_the_size_of_the_first() {
        let text = |length: usize| (0..length).map(|at| b"ab{}"[at * at / 7 % 4]).collect::<Vec<_>>();
        let texts = [0, 2, 13, 1000, LONGEST_DICTIONARY + 1, 200_000].map(text);
        for first in &texts {
            let mut compressor = Compressor::default();
            for json in [first].into_iter().chain(&texts) {
                assert!(compressor.compress(&RawObject::from_json(json)).expand().json() == json);
            }
        }
    }
}
