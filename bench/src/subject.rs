//! What is measured.

/// One way of getting a role's work done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The binary in `OPERATOR_BIN`, or else the one that was built beside this one.
    Rolecall,
    /// A controller that makes the same writes by hand.
    Limit,
    /// ansible-playbook, started for each run by that same controller.
    Baseline,
    /// The binary given with `--against`.
    Other,
}

impl Subject {
    pub fn name(self) -> &'static str {
        match self {
            Self::Rolecall => "Rolecall",
            Self::Limit => "Hand-written",
            Self::Baseline => "ansible-playbook",
            Self::Other => "Other binary",
        }
    }

    pub fn names(subjects: &[Self]) -> String {
        subjects.iter().map(|subject| subject.name()).collect::<Vec<_>>().join(", ")
    }
}
