//! Dense matrices.

use super::check_row_count;
use crate::Result;
use crate::error::ensure;

/// A dense matrix, stored row after row.
#[derive(Debug, Clone, Copy)]
pub struct Dense<'a, T = f64> {
    values: &'a [T],
    columns: usize,
}

impl<'a, T> Dense<'a, T> {
    /// Views `values` as rows of `columns` numbers.
    ///
    /// # Errors
    /// If there are no rows, no columns, an incomplete last row, or more than
    /// [`MAX_ROWS`](crate::MAX_ROWS) rows.
    pub fn new(values: &'a [T], columns: usize) -> Result<Self> {
        ensure!(columns > 0, "the data has no columns");
        ensure!(
            values.len().is_multiple_of(columns),
            "{} values do not make whole rows of {columns} columns",
            values.len()
        );
        check_row_count(values.len() / columns)?;
        Ok(Self { values, columns })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.values.len() / self.columns
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> &'a [T] {
        &self.values[row * self.columns..][..self.columns]
    }

    pub(crate) fn values(&self) -> &'a [T] {
        self.values
    }
}
