//! Rows of features as their metric's formula reads them, and which of them are equal.
//!
//! Wide rows stay where the caller has them, in their own type. They are widened to float64, and
//! scaled if the metric asks for it, each time that they are read, which always gives the same bits.

mod duplicates;
mod masses;
#[cfg(feature = "ndarray")]
mod ndarray;
mod shards;
mod sparse;
mod store;

use std::cell::Cell;
use std::ops::Range;

pub(crate) use duplicates::{Duplicates, Groups};
pub(crate) use masses::Masses;
pub use shards::{Queue, Shards};
pub(crate) use store::Estimate;
pub use store::RowStore;

use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{Dense, Result};

/// Values that one task of a pass over the rows reads at a time. They fit in a core's own cache.
const BATCH_VALUES: usize = 1 << 14;

/// Values that are fetched from other machines at a time.
const REMOTE_VALUES: usize = 1 << 21;

/// Dense rows to read.
#[derive(Clone, Copy)]
pub(crate) struct Points<'a> {
    values: Values<'a>,
    /// What each row is divided by. It is empty if rows are read as they are.
    divisors: &'a [f64],
}

#[derive(Clone, Copy)]
enum Values<'a> {
    Wide(Dense<'a>),
    Stored(&'a dyn RowStore),
    /// On other machines, so that each read takes milliseconds.
    Remote(&'a dyn RowStore),
}

/// How the rows that a formula reads follow from the given ones.
#[derive(Debug)]
pub(crate) enum Form {
    AsGiven,
    /// Each row is divided by a number of its own.
    Divided(Vec<f64>),
    /// The rows are replaced by these, of so many columns.
    Copied(Vec<f64>, usize),
}

impl Form {
    pub fn of<'a>(&'a self, given: Points<'a>) -> Points<'a> {
        match self {
            Self::AsGiven => given,
            Self::Divided(divisors) => Points { divisors, ..given },
            Self::Copied(values, columns) => {
                Dense::new(values, *columns).expect("a copy has whole rows").into()
            }
        }
    }
}

impl<'a> From<Dense<'a>> for Points<'a> {
    fn from(rows: Dense<'a>) -> Self {
        Self { values: Values::Wide(rows), divisors: &[] }
    }
}

impl<'a> Points<'a> {
    pub fn remote(store: &'a dyn RowStore) -> Self {
        Self { values: Values::Remote(store), divisors: &[] }
    }

    pub fn stored(store: &'a dyn RowStore) -> Self {
        Self { values: Values::Stored(store), divisors: &[] }
    }

    /// The rows as they were given, before any division.
    pub fn store(&self) -> &dyn RowStore {
        match &self.values {
            Values::Wide(rows) => rows,
            Values::Stored(store) | Values::Remote(store) => *store,
        }
    }

    pub fn rows(&self) -> usize {
        self.store().rows()
    }

    pub fn columns(&self) -> usize {
        self.store().columns()
    }

    /// The rows, if they need no conversion.
    #[inline(always)]
    pub fn as_dense(&self) -> Option<Dense<'a>> {
        match self.values {
            Values::Wide(rows) if self.divisors.is_empty() => Some(rows),
            _ => None,
        }
    }

    /// Returns the given rows, one after another, in `buffer`.
    pub fn read<'b>(&self, rows: &[u32], buffer: &'b mut Vec<f64>) -> Result<&'b mut [f64]> {
        let columns = self.columns();
        if buffer.len() < rows.len() * columns {
            memory::expect(rows.len() * columns, size_of::<f64>())?;
            buffer.resize(rows.len() * columns, 0.0);
        }
        let values = &mut buffer[..rows.len() * columns];
        self.read_into(rows, values).map(|()| values)
    }

    /// Sets `values` to the given rows.
    pub fn read_into(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        let columns = self.columns();
        if self.divisors.is_empty() {
            return self.store().read(rows, values);
        }
        // Rows are divided while they are still in the first-level cache.
        for (rows, values) in rows.chunks(8).zip(values.chunks_mut(8 * columns)) {
            self.store().read(rows, values)?;
            vectorised(
                pulp::Arch::new(),
                #[inline(always)]
                || {
                    for (values, &row) in values.chunks_exact_mut(columns).zip(rows) {
                        let divisor = self.divisors[row as usize];
                        values.iter_mut().for_each(|value| *value /= divisor);
                    }
                },
            );
        }
        Ok(())
    }

    /// Consecutive rows, which are converted into `buffer` only if they need it.
    pub fn span<'b>(&self, rows: Range<usize>, buffer: &'b mut Vec<f64>) -> Result<&'b [f64]>
    where
        'a: 'b,
    {
        match self.as_dense() {
            Some(all) => Ok(&all.values()[rows.start * all.columns()..rows.end * all.columns()]),
            None => Ok(self.read(&rows.map(|row| row as u32).collect::<Vec<_>>(), buffer)?),
        }
    }

    /// The number of rows to read at a time.
    pub fn batch_size(&self) -> usize {
        BATCH_VALUES.div_ceil(self.columns()).next_multiple_of(8)
    }

    /// The number of scattered rows to read at a time.
    pub fn rows_per_read(&self) -> usize {
        match self.values {
            Values::Remote(_) => REMOTE_VALUES.div_ceil(self.columns()),
            _ => self.batch_size(),
        }
    }

    /// Makes `width` values of each row, on all threads. `make` gets the number of a batch's first
    /// row, the batch, and the room for its results.
    pub fn convert<T: bytemuck::Zeroable + Send>(
        &self,
        width: usize,
        workers: &Workers,
        make: impl Fn(usize, &[f64], &mut [T]) -> Result<()> + Sync,
    ) -> Result<Vec<T>> {
        memory::expect(self.rows() * width, size_of::<T>())?;
        let (mut made, size) = (bytemuck::zeroed_vec(self.rows() * width), self.batch_size());
        let tasks = made.chunks_mut(size * width).zip(spans(self.rows(), size));
        workers.map_with(tasks, Vec::new, |buffer, (made, rows)| {
            make(rows.start, self.span(rows, buffer)?, made)
        })?;
        Ok(made)
    }

    /// All rows in float64.
    pub fn to_vec(self, workers: &Workers) -> Result<Vec<f64>> {
        self.convert(self.columns(), workers, |_, rows, copy| {
            copy.copy_from_slice(rows);
            Ok(())
        })
    }

    /// Sets `sums` to about the squared distances from `from` to each of `rows`, after each column is
    /// multiplied by its factor.
    pub fn estimate(
        &self,
        from: &[f64],
        factors: &[f64],
        rows: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        self.store().estimate(&Estimate { from, factors, divisors: self.divisors }, rows, sums)
    }

    /// Hands `work` the coordinates of an origin.
    pub fn with_origin<T>(
        &self,
        origin: Origin,
        work: impl FnOnce(&[f64]) -> Result<T>,
    ) -> Result<T> {
        thread_local!(static BUFFER: Cell<Vec<f64>> = const { Cell::new(Vec::new()) });
        match origin {
            Origin::Coordinates(coordinates) => work(coordinates),
            Origin::Row(row) => {
                // A store may itself run a fit, so a buffer is taken, and not borrowed.
                let mut buffer = BUFFER.take();
                let result = match self.as_dense() {
                    Some(all) => work(all.row(row as usize)),
                    None => work(self.read(&[row], &mut buffer)?),
                };
                BUFFER.set(buffer);
                result
            }
        }
    }
}

/// Where keys are measured from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Row(u32),
    Coordinates(&'a [f64]),
}
