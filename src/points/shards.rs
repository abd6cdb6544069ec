//! Rows that stay on other machines.

use super::RowStore;
use crate::Result;

/// Dense rows on other machines, and the scheduler that runs requests there.
///
/// Only the calling thread uses it, but for [`RowStore::read`], which fetches samples of the rows.
pub trait Shards: RowStore {
    /// The number of rows in each of the blocks in which they are stored, in their order.
    fn blocks(&self) -> Vec<usize>;

    /// How many requests can run at once.
    fn slots(&self) -> usize;

    /// Arranges for a [`Shard`](crate::Shard) of these rows, which are in ascending order, and returns a number for
    /// it. The first part of the `setup` is the same for many shards.
    ///
    /// # Errors
    /// Any error stops the computation, which returns it.
    fn open(&self, rows: &[u32], setup: [Vec<u8>; 2]) -> Result<usize>;

    /// A new queue of requests. Dropping it cancels them.
    ///
    /// # Errors
    /// As for [`Self::open`].
    fn queue(&self) -> Result<Box<dyn Queue + '_>>;
}

/// Requests that are under way.
pub trait Queue {
    /// Has [`Shard::answer`](crate::Shard::answer) run for these two shards, which may be one.
    ///
    /// # Errors
    /// Any error stops the computation, which returns it.
    fn submit(&mut self, tag: usize, shards: [usize; 2], request: Vec<u8>) -> Result<()>;

    /// Waits a moment for any answer, and returns it with its tag.
    ///
    /// # Errors
    /// As for [`Self::submit`].
    fn collect(&mut self) -> Result<Option<(usize, Vec<u8>)>>;
}
