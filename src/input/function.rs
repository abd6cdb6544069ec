//! Distances that come from a function.

use crate::Result;

/// Distances that the caller computes. An infinite one means that there is no edge.
pub trait DistanceFunction: Sync {
    /// The number of rows from which distances are asked.
    fn rows(&self) -> usize;

    /// Whether the distance is symmetric, zero from a row to itself, and costly. A fit then asks
    /// for each pair once, and remembers each row's nearest neighbours. Otherwise it asks for whole
    /// rows, and treats them as those of a precomputed matrix.
    fn is_symmetric(&self) -> bool;

    /// Sets `distances[i]` to the distance from `row` to `others[i]`, or to row `i` if there is no
    /// list. It is called on the thread that started the computation.
    ///
    /// # Errors
    /// Any error stops the computation, which returns it.
    fn fill(&self, row: usize, others: Option<&[u32]>, distances: &mut [f64]) -> Result<()>;
}
