//! The forms in which data arrives. All are borrowed, and checked when they are made.

mod dense;
mod function;
mod sparse;

pub use dense::Dense;
pub use function::DistanceFunction;
pub(crate) use sparse::OwnedSparse;
pub use sparse::Sparse;

use crate::Result;
use crate::error::ensure;

/// The most rows that any computation takes. Rows are numbered in 32 bits to save memory.
pub const MAX_ROWS: usize = i32::MAX as usize;

/// Stands for "no row" or "no point".
pub(crate) const NONE: u32 = u32::MAX;

pub(crate) fn check_row_count(rows: usize) -> Result<()> {
    ensure!(rows > 0, "the data has no rows");
    ensure!(rows <= MAX_ROWS, "the data has {rows} rows; the limit is {MAX_ROWS}");
    Ok(())
}
