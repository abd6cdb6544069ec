//! The seam at which a device such as a GPU takes over the products of a self-join.

use crate::Result;

/// A device that finds the pairs of rows whose *bound* is within a limit. The bound of two rows is
///
/// ```text
/// base(x) + base(y) - margin(x) margin(y) - 2 Σ (step(x) code(x, i)) (step(y) code(y, i)).
/// ```
///
/// It stays a true bound if the bracketed factors are rounded to bfloat16, each base is split into two
/// such numbers, and all terms are summed in single precision, in any order. Margins are exact in
/// bfloat16. So the bounds of two blocks are one matrix product.
///
/// Any thread may call these methods, but only one at a time does.
pub trait Accelerator: Sync {
    /// The most rows that a block should have.
    fn block_rows(&self) -> usize;

    /// Keeps a block, in place of any earlier one of that number.
    ///
    /// # Errors
    /// Any error stops the computation, which returns it.
    fn load(&self, number: usize, block: CodedBlock) -> Result<()>;

    /// For each of two blocks, the pairs with the other that are within the limit of their row. For
    /// a block with itself, one answer is enough. `None` says that there are more than `most_hits`.
    ///
    /// # Errors
    /// As for [`Self::load`].
    fn compare(
        &self,
        blocks: [usize; 2],
        limits: [&[f32]; 2],
        most_hits: usize,
    ) -> Result<Option<Vec<BlockHits>>>;
}

/// Rows for an [`Accelerator`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct CodedBlock {
    /// Row after row.
    pub codes: Vec<i8>,
    /// By row.
    pub steps: Vec<f32>,
    /// By row.
    pub bases: Vec<f32>,
    /// By row.
    pub margins: Vec<f32>,
    /// The rows are cut into groups, which end at these.
    pub group_ends: Vec<usize>,
}

/// What the rows of one block have found in another.
#[derive(Debug, Clone, Default)]
pub struct BlockHits {
    /// By hit: its row in this block, in ascending order.
    pub rows: Vec<u32>,
    /// By hit: its row in the other block.
    pub others: Vec<u32>,
    /// By hit.
    pub bounds: Vec<f32>,
    /// By group of the other block and then by row: the least bound between them, or less.
    pub floors: Vec<f32>,
}
