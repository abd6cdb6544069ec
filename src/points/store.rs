//! Where dense rows are kept. The engine reads them in batches, and never keeps a wide copy.

use crate::runtime::{prefetch, vectorised};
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
}

impl<T: Copy + Into<f64> + Sync> RowStore for Dense<'_, T> {
    fn rows(&self) -> usize {
        Dense::rows(self)
    }

    fn columns(&self) -> usize {
        Dense::columns(self)
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        /// Bytes that are fetched ahead, which is enough to start the processor's own prefetch.
        const AHEAD: usize = 2048;
        let columns = Dense::columns(self);
        vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                for (at, values) in values.chunks_exact_mut(columns).enumerate() {
                    if let Some(&next) = rows.get(at + 1) {
                        let next = self.row(next as usize);
                        let bytes = (0..size_of_val(next).min(AHEAD)).step_by(64);
                        bytes.for_each(|byte| {
                            prefetch(next.as_ptr().cast::<u8>().wrapping_add(byte))
                        });
                    }
                    for (wide, &value) in values.iter_mut().zip(self.row(rows[at] as usize)) {
                        *wide = value.into();
                    }
                }
            },
        );
        Ok(())
    }
}
