//! Finds the name that a user probably meant.

/// The candidate closest to `name`, if one is close enough to be a typing slip.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let allowed = (name.chars().count() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref() != name && candidate.as_ref().len().abs_diff(name.len()) <= 4 * allowed)
        .map(|candidate| (strsim::osa_distance(name, candidate.as_ref()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by(|(a, first), (b, second)| a.cmp(b).then_with(|| first.as_ref().cmp(second.as_ref())))
        .map(|(_, candidate)| candidate)
}

/// `"; did you mean 'x'?"` for the nearest candidate, or nothing.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> String {
    nearest(name, candidates).map(|found| format!("; did you mean '{}'?", found.as_ref())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_finds_its_name_and_a_stranger_finds_none() {
        assert_eq!(nearest("ownr", ["other", "owner"]), Some("owner"));
        assert_eq!(nearest("replicas", ["other", "owner"]), None);
    }
}
