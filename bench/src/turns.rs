//! Subjects that differ by less than a shared machine's speed drifts take turns, and their medians are compared.

use std::time::Instant;

use crate::Options;
use crate::subject::Subject;

/// For a measurement whose rounds are long. With two subjects or three, each goes first equally often.
pub const FEW_ROUNDS: usize = 6;

/// Those of `wanted` that this run measures: first the quick ones together, then each slow one alone.
pub fn groups(options: &Options, wanted: &[Subject]) -> Vec<Vec<Subject>> {
    let (quick, slow): (Vec<_>, Vec<_>) = options.among(wanted).into_iter().partition(|&it| options.is_quick(it));
    [quick].into_iter().chain(slow.into_iter().map(|subject| vec![subject])).collect()
}

/// The numbers from 1 to `--rounds`, or as many as start within the budgets of that many subjects.
pub fn rounds(options: &Options, subjects: usize) -> impl Iterator<Item = usize> {
    let (start, budget) = (Instant::now(), options.budget.mul_f64(subjects as f64));
    (1..=options.rounds).take_while(move |&number| number == 1 || start.elapsed() < budget)
}

/// Has each of `contestants` take one turn a round, and gives the outcomes of each. A turn pays for what the one
/// before has left to do, so the order changes from round to round.
pub fn take<C, T>(
    contestants: &[C],
    rounds: impl IntoIterator<Item = usize>,
    mut turn: impl FnMut(&C, usize) -> T,
) -> Vec<Vec<T>> {
    let count = contestants.len();
    let mut outcomes: Vec<Vec<T>> = contestants.iter().map(|_| Vec::new()).collect();
    for round in rounds {
        let mut order: Vec<_> = (0..count).map(|place| (place + round) % count).collect();
        if count > 2 && round / count % 2 == 1 {
            order[1..].reverse();
        }
        order.into_iter().for_each(|index| outcomes[index].push(turn(&contestants[index], round)));
    }
    outcomes
}

pub fn median(figures: impl IntoIterator<Item = f64>) -> f64 {
    let mut figures: Vec<_> = figures.into_iter().collect();
    figures.sort_by(f64::total_cmp);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn three_subjects_meet_in_every_order() {
        let mut played = String::new();
        let outcomes = take(&['a', 'b', 'c'], 1..=FEW_ROUNDS, |&name, _| {
            played.push(name);
            name
        });
        assert_eq!(played.as_bytes().chunks(3).collect::<BTreeSet<_>>().len(), FEW_ROUNDS, "{played}");
        assert_eq!(outcomes[1], ['b'; FEW_ROUNDS]);
    }
}
