//! Where dense rows are kept. The engine reads them in batches, and never keeps a wide copy.

use crate::runtime::{prefetch, sum_of_lanes, vectorised};
use crate::{Dense, Result};

/// Dense rows of numbers in any storage. A [`Dense`] of `f32`, `u8` or any other type that widens
/// to `f64` is one, and its result is that of the widened rows.
///
/// ```
/// use optics_rs::{Data, Dense, Metric, Optics};
///
/// let rows = Dense::new(&[0f32, 1., 2., 10., 11., 12.], 1)?;
/// let order = Optics::new(2).fit(Data::Stored(&rows, &Metric::Euclidean))?;
/// assert_eq!(order.reachability[3], 8.0);
/// assert_eq!(order, Optics::new(2).fit(&rows)?);
/// # Ok::<(), optics_rs::Error>(())
/// ```
pub trait RowStore: Sync {
    /// The number of rows.
    fn rows(&self) -> usize;

    /// The number of columns.
    fn columns(&self) -> usize;

    /// Sets `values` to the given rows, one after another. Any thread may call it.
    ///
    /// # Errors
    /// Any error stops the computation, which returns it.
    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()>;

    /// Sets `sums` to the estimates of each of the given rows. A store that holds its rows in memory
    /// can do so without a copy.
    ///
    /// # Errors
    /// As for [`Self::read`].
    #[doc(hidden)]
    fn estimate(&self, estimate: &Estimate, rows: &[u32], sums: &mut [f64]) -> Result<()> {
        estimate.by_reading(self, rows, sums)
    }
}

/// A squared distance that is summed in whatever order vectorises, though the same everywhere.
pub struct Estimate<'a> {
    pub(crate) from: &'a [f64],
    /// What each column is multiplied by.
    pub(crate) factors: &'a [f64],
    /// What each row is divided by, if anything.
    pub(crate) divisors: &'a [f64],
}

impl Estimate<'_> {
    /// Sets `sums` to those of some rows, which are read a few at a time.
    pub(crate) fn by_reading(
        &self,
        store: &(impl RowStore + ?Sized),
        rows: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        let mut values = vec![0.0; rows.len().min(16) * store.columns()];
        for (rows, sums) in rows.chunks(16).zip(sums.chunks_mut(16)) {
            let values = &mut values[..rows.len() * store.columns()];
            store.read(rows, values)?;
            vectorised(
                pulp::Arch::new(),
                #[inline(always)]
                || {
                    for ((sum, &row), values) in
                        sums.iter_mut().zip(rows).zip(values.chunks_exact(store.columns()))
                    {
                        *sum = self.of(row, values);
                    }
                },
            );
        }
        Ok(())
    }

    /// The sum for the row of this number.
    #[inline(always)]
    pub(crate) fn of<T: Copy + Into<f64>>(&self, number: u32, row: &[T]) -> f64 {
        const LANES: usize = 32;
        let scale = self.divisors.get(number as usize).map_or(1.0, |divisor| divisor.recip());
        let term = |a: T, b: f64, factor: f64| {
            let gap = (a.into() * scale - b) * factor;
            gap * gap
        };
        let (row, from, factors) = (
            row.as_chunks::<LANES>(),
            self.from.as_chunks::<LANES>(),
            self.factors.as_chunks::<LANES>(),
        );
        let mut sums = [0.0; LANES];
        for ((a, b), factors) in row.0.iter().zip(from.0).zip(factors.0) {
            for lane in 0..LANES {
                sums[lane] += term(a[lane], b[lane], factors[lane]);
            }
        }
        for (sum, ((&a, &b), &factor)) in
            sums.iter_mut().zip(row.1.iter().zip(from.1).zip(factors.1))
        {
            *sum += term(a, b, factor);
        }
        sum_of_lanes(sums)
    }
}

/// Shows `each` the given rows in turn, and fetches the next one from memory meanwhile.
#[inline(always)]
fn for_rows<T: Copy>(all: &Dense<T>, rows: &[u32], mut each: impl FnMut(usize, &[T])) {
    /// Bytes that are fetched ahead, which is enough to start the processor's own prefetch.
    const AHEAD: usize = 2048;
    let start = |row: u32| all.row(row as usize).as_ptr().cast::<u8>();
    let bytes = (all.columns() * size_of::<T>()).min(AHEAD);
    // The first line of each row brings its page's address with it.
    rows.iter().take(16).for_each(|&row| prefetch(start(row)));
    for (at, &row) in rows.iter().enumerate() {
        if let Some(&next) = rows.get(at + 1) {
            (0..bytes).step_by(64).for_each(|byte| prefetch(start(next).wrapping_add(byte)));
        }
        each(at, all.row(row as usize));
    }
}

impl<T: Copy + Into<f64> + Sync> RowStore for Dense<'_, T> {
    fn rows(&self) -> usize {
        Dense::rows(self)
    }

    fn columns(&self) -> usize {
        Dense::columns(self)
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        let columns = Dense::columns(self);
        vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                for_rows(
                    self,
                    rows,
                    #[inline(always)]
                    |at, row| {
                        let wide = values[at * columns..][..columns].iter_mut();
                        wide.zip(row).for_each(|(wide, &value)| *wide = value.into());
                    },
                );
            },
        );
        Ok(())
    }

    fn estimate(&self, estimate: &Estimate, rows: &[u32], sums: &mut [f64]) -> Result<()> {
        vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                for_rows(
                    self,
                    rows,
                    #[inline(always)]
                    |at, row| sums[at] = estimate.of(rows[at], row),
                );
            },
        );
        Ok(())
    }
}
