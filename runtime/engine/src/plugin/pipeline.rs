//! How a module overlaps the requests of a loop's items.

use super::{Args, Context, ModuleResult};

/// A module's state for one loop, through which it begins items before their turn.
///
/// The engine offers items in order, and only those that are sure to be run with these very arguments whatever the
/// items before come to. The module answers for the rest: an item's requests may pass those of earlier items only
/// where nobody can tell. Each item still gets its result in its turn. A loop that is interrupted drops the pipeline.
pub trait Pipeline {
    /// Does the work of the item at `index`, whose turn it is, or what is left of it. It may not have been admitted.
    fn run(&mut self, index: usize, args: &Args, context: &Context<'_>) -> ModuleResult;

    /// Whether this is the moment to admit more items.
    fn wants_items(&self) -> bool;

    /// Whether the next item may follow the one that was admitted last.
    fn has_room(&self) -> bool;

    /// Takes in an item and renders its templates. It must send nothing, as those may yet prove to depend on order.
    fn admit(&mut self, index: usize, args: &Args, context: &Context<'_>);

    /// Sends what may go of an admitted item. If that gives `true`, it is called once more after the next items have
    /// had the same chance, and may then wait for an answer.
    fn advance(&mut self, index: usize, args: &Args, context: &Context<'_>) -> bool;
}
