//! Sparse matrices.

use super::check_row_count;
use crate::Result;
use crate::error::ensure;
use crate::runtime::{Workers, memory, spans};

/// A sparse matrix in compressed sparse row (CSR) form.
#[derive(Debug, Clone, Copy)]
pub struct Sparse<'a> {
    offsets: &'a [usize],
    indices: &'a [u32],
    values: &'a [f64],
    columns: usize,
}

impl<'a> Sparse<'a> {
    /// Row `r` holds `values[i]` in column `indices[i]`, for `i` in `offsets[r]..offsets[r + 1]`.
    ///
    /// # Errors
    /// If the arrays contradict each other, or a row's columns do not strictly increase.
    pub fn new(
        offsets: &'a [usize],
        indices: &'a [u32],
        values: &'a [f64],
        columns: usize,
    ) -> Result<Self> {
        check_row_count(offsets.len().saturating_sub(1))?;
        ensure!(columns > 0, "the data has no columns");
        ensure!(
            offsets[0] == 0
                && offsets.is_sorted()
                && offsets.last() == Some(&values.len())
                && indices.len() == values.len(),
            "malformed sparse matrix: the row offsets must rise from 0 to the number of stored values"
        );
        let matrix = Self { offsets, indices, values, columns };
        for row in 0..matrix.rows() {
            let indices = matrix.row(row).0;
            ensure!(
                indices.is_sorted_by(|a, b| a < b)
                    && indices.last().is_none_or(|&last| (last as usize) < columns),
                "malformed sparse matrix: the columns of row {row} must increase and be below {columns}"
            );
        }
        Ok(matrix)
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub(crate) fn span(&self, row: usize) -> std::ops::Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    /// The columns and the values of a row.
    #[inline(always)]
    pub(crate) fn row(&self, row: usize) -> (&'a [u32], &'a [f64]) {
        (&self.indices[self.span(row)], &self.values[self.span(row)])
    }

    pub(crate) fn values(&self) -> &'a [f64] {
        self.values
    }

    /// The same pattern with other values.
    pub(crate) fn with_values(self, values: &'a [f64]) -> Self {
        debug_assert_eq!(values.len(), self.values.len());
        Self { values, ..self }
    }
}

/// A sparse matrix of the crate's own making. Its rows may be in any order and may repeat columns.
#[derive(Debug, Clone)]
pub(crate) struct OwnedSparse {
    offsets: Vec<usize>,
    indices: Vec<u32>,
    values: Vec<f64>,
    columns: usize,
}

impl OwnedSparse {
    /// The arrays are those of [`Sparse::new`], and are not checked.
    pub fn new(offsets: Vec<usize>, indices: Vec<u32>, values: Vec<f64>, columns: usize) -> Self {
        Self { offsets, indices, values, columns }
    }

    /// Row `r` has `count(r)` entries, whose columns and values `fill` sets.
    pub fn square(
        stage: &'static str,
        rows: usize,
        count: impl Fn(usize) -> usize + Sync,
        fill: impl Fn(usize, &mut [u32], &mut [f64]) -> Result<()> + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        let mut offsets = workers.tabulate(rows + 1, |row| row.checked_sub(1).map_or(0, &count))?;
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        memory::expect(offsets[rows], size_of::<u32>() + size_of::<f64>())?;
        let (mut indices, mut values) = (vec![0; offsets[rows]], vec![0.0; offsets[rows]]);
        let (mut free_indices, mut free_values) = (&mut indices[..], &mut values[..]);
        let tasks = spans(rows, 128).filter_map(|span| {
            let part = ..offsets[span.end] - offsets[span.start];
            Some((span, free_indices.split_off_mut(part)?, free_values.split_off_mut(part)?))
        });
        workers.begin(stage, rows);
        workers.map(tasks, |(span, indices, values)| {
            for row in span.clone() {
                let part =
                    offsets[row] - offsets[span.start]..offsets[row + 1] - offsets[span.start];
                fill(row, &mut indices[part.clone()], &mut values[part])?;
            }
            workers.advance(span.len())
        })?;
        Ok(Self { offsets, indices, values, columns: rows })
    }

    /// The entries of some `rows` whose columns have a `place` among this many new `columns`.
    pub fn of_entries(
        matrix: Sparse,
        rows: &[u32],
        columns: usize,
        place: impl Fn(u32) -> Option<u32>,
    ) -> Result<Self> {
        let most: usize = rows.iter().map(|&row| matrix.span(row as usize).len()).sum();
        memory::expect(most + rows.len(), 2 * (size_of::<u32>() + size_of::<f64>()))?;
        let (mut offsets, mut entries) = (vec![0], (Vec::new(), Vec::new()));
        for (indices, values) in rows.iter().map(|&row| matrix.row(row as usize)) {
            let all = indices.iter().zip(values);
            entries.extend(all.filter_map(|(&column, &value)| Some((place(column)?, value))));
            offsets.push(entries.0.len());
        }
        Ok(Self { offsets, indices: entries.0, values: entries.1, columns })
    }

    /// A copy of the pattern of `matrix`, with these values.
    pub fn like(matrix: Sparse, values: Vec<f64>) -> Result<Self> {
        memory::expect(values.len() + 2 * matrix.rows(), size_of::<u32>())?;
        let Sparse { offsets, indices, columns, .. } = matrix;
        Ok(Self { offsets: offsets.into(), indices: indices.into(), values, columns })
    }

    pub fn view(&self) -> Sparse<'_> {
        let Self { offsets, indices, values, columns } = self;
        Sparse { offsets, indices, values, columns: *columns }
    }
}
