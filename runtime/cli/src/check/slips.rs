//! Finds the name that is a slip of the finger from another, among any number of names in the same time.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

use rolecall_template::nearest;

/// Names by what is left of them without one or two of their letters. Two names that are close have such a rest in
/// common. Names that differ in their digits, such as `node1` and `node2`, are never close.
pub(super) struct Slips<'a>(HashMap<u64, &'a str>);

/// The hash of each rest of `name`.
fn rests(name: &str) -> Vec<u64> {
    let bytes = name.as_bytes();
    // The place past the end stands for leaving nothing out.
    let places: Vec<usize> = (0..=bytes.len()).filter(|at| !bytes.get(*at).is_some_and(u8::is_ascii_digit)).collect();
    let mut rests = Vec::new();
    for (index, &first) in places.iter().enumerate() {
        for &second in places[index + 1..].iter().chain((first == bytes.len()).then_some(&first)) {
            let after = |place: usize| (place + 1).min(bytes.len());
            let mut hasher = DefaultHasher::new();
            hasher.write(&[&bytes[..first], &bytes[after(first)..second], &bytes[after(second)..]].concat());
            rests.push(hasher.finish());
        }
    }
    rests
}

impl<'a> Slips<'a> {
    /// Longer names have too many rests, and nobody types them.
    const LONGEST: usize = 80;

    pub(super) fn among(names: impl Iterator<Item = &'a str>) -> Self {
        let mut index = HashMap::new();
        for name in names.filter(|name| name.len() <= Self::LONGEST) {
            for rest in rests(name) {
                // The shortest name has lost the fewest letters.
                let known: &mut &str = index.entry(rest).or_insert(name);
                *known = std::cmp::min_by_key(*known, name, |name| name.len());
            }
        }
        Self(index)
    }

    pub(super) fn meant_by(&self, name: &str) -> Option<&'a str> {
        let rests = if name.len() <= Self::LONGEST { rests(name) } else { Vec::new() };
        let mut close: Vec<&str> = rests.iter().filter_map(|rest| self.0.get(rest).copied()).collect();
        close.sort_unstable();
        close.dedup();
        nearest(name, close)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_or_two_slips_find_their_name_but_another_number_does_not() {
        let slips = Slips::among(["replica_count", "postgres_password", "node_1"].into_iter());
        for slip in ["replica_cont", "replica_counts", "replica_cuont", "replika_count", "rplica_cont"] {
            assert_eq!(slips.meant_by(slip), Some("replica_count"), "{slip}");
        }
        assert_eq!(slips.meant_by("postgress_pasword"), Some("postgres_password"));
        assert_eq!([slips.meant_by("node_2"), slips.meant_by("replica_size")], [None, None]);
    }
}
