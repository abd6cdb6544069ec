//! Views of the crate `ndarray` as rows.

use ndarray::ArrayView2;

use super::Estimate;
use crate::{Dense, Result, RowStore};

/// A view of any layout, and of any type that widens to `f64`. One in the standard layout is the quickest.
///
/// ```
/// use optics_rs::Optics;
///
/// let columns = ndarray::array![[0f32, 3., 10.], [0., 4., 4.]];
/// let order = Optics::new(2).fit(&columns.t())?;
/// assert_eq!(order.core_distances, [5.0, 5.0, 7.0]);
/// assert_eq!(order, Optics::new(2).fit(&columns.t().as_standard_layout().view())?);
/// # Ok::<(), optics_rs::Error>(())
/// ```
impl<T: Copy + Into<f64> + Sync> RowStore for ArrayView2<'_, T> {
    fn rows(&self) -> usize {
        self.nrows()
    }

    fn columns(&self) -> usize {
        self.ncols()
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        if let Some(all) = self.as_slice() {
            return Dense::new(all, self.ncols())?.read(rows, values);
        }
        for (&row, values) in rows.iter().zip(values.chunks_exact_mut(self.ncols())) {
            let given = self.row(row as usize);
            values.iter_mut().zip(given).for_each(|(wide, &value)| *wide = value.into());
        }
        Ok(())
    }

    fn estimate(&self, estimate: &Estimate, rows: &[u32], sums: &mut [f64]) -> Result<()> {
        match self.as_slice() {
            Some(all) => Dense::new(all, self.ncols())?.estimate(estimate, rows, sums),
            None => estimate.by_reading(self, rows, sums),
        }
    }
}
