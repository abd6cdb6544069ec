//! Rows of features as their metric's formula reads them, and which of them are equal.
//!
//! Wide rows stay where the caller has them, in their own type. They are widened to float64, and
//! scaled if the metric asks for it, each time that they are read, which always gives the same bits.

mod duplicates;
mod store;

use std::cell::RefCell;
use std::ops::Range;

pub(crate) use duplicates::{Duplicates, Groups};
pub use store::RowStore;

use crate::metric::Formula;
use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{Dense, Result};

/// Values that one task of a pass over the rows reads at a time. They fit in a core's own cache.
const BATCH_VALUES: usize = 1 << 14;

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
    pub fn stored(store: &'a dyn RowStore) -> Self {
        Self { values: Values::Stored(store), divisors: &[] }
    }

    fn store(&self) -> &dyn RowStore {
        match &self.values {
            Values::Wide(rows) => rows,
            Values::Stored(store) => *store,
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
        if self.divisors.is_empty() {
            return self.store().read(rows, values).map(|()| values);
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
        Ok(values)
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

    /// Sets `keys` to the keys from `from` to each of `rows`.
    pub fn keys(
        &self,
        formula: &Formula,
        from: Origin<'_>,
        rows: &[u32],
        keys: &mut [f64],
    ) -> Result<()> {
        thread_local! {
            static BUFFERS: RefCell<[Vec<f64>; 2]> = const { RefCell::new([Vec::new(), Vec::new()]) };
        }
        if rows.is_empty() {
            return Ok(());
        }
        // A store may itself run a fit, so the buffers are not borrowed while it reads.
        let [mut own, mut others] = BUFFERS.take();
        let from = match from {
            Origin::Coordinates(coordinates) => coordinates,
            Origin::Row(row) => self.span(row as usize..row as usize + 1, &mut own)?,
        };
        match self.as_dense() {
            Some(all) => {
                formula.keys_from(from, rows.iter().map(|&row| all.row(row as usize)), keys)
            }
            None => {
                for (rows, keys) in rows.chunks(8).zip(keys.chunks_mut(8)) {
                    let others = self.read(rows, &mut others)?;
                    formula.keys_from(from, others.chunks_exact(from.len()), keys);
                }
            }
        }
        BUFFERS.set([own, others]);
        Ok(())
    }
}

/// Where keys are measured from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Row(u32),
    Coordinates(&'a [f64]),
}
