//! The most typical rows of each cluster, which are its densest.

use super::Extractor;
use super::checks::check_len;
use crate::error::ensure;
use crate::neighbours::Run;
use crate::runtime::memory;
use crate::{Label, Result};

impl Extractor<'_> {
    /// For each of `n_clusters` labels, up to `n` of its rows, by rising core distance.
    ///
    /// A pile counts at its resolution, so copies alone make no row typical. Rows without weight and
    /// further copies of a row come last. Ties go to the lowest row.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(3).fit(Dense::new(&[0., 1., 3., 10., 12., 13.], 1)?)?;
    /// let labels = order.extract().dbscan(3.0)?.labels;
    /// assert_eq!(order.extract().exemplars(&labels, 2, 1)?, [[1], [4]]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not one label for each row, or one is not below `n_clusters`.
    pub fn exemplars(
        &self,
        labels: &[Label],
        n_clusters: usize,
        n: usize,
    ) -> Result<Vec<Vec<usize>>> {
        check_len("labels", labels.len(), self.len())?;
        ensure!(
            labels.iter().all(|label| label.cluster() < Some(n_clusters)),
            "labels must be below the number of clusters, {n_clusters}"
        );
        self.on_rows(|workers| {
            let points = self.points(workers)?;
            let cores = points.by_row(points.core_distances.to_vec(), workers)?;
            let rank = |&row: &usize| {
                let is_copy =
                    self.first_copies.get(row).is_some_and(|&first| first as usize != row);
                let is_weightless = self.sample_weight.is_some_and(|weights| weights[row] == 0.0);
                // Distances are not negative, so they are ordered as their bits are.
                (is_weightless, is_copy, cores[row].abs().to_bits(), row)
            };
            memory::expect(n_clusters, 64)?;
            let members =
                labels.iter().zip(0..).filter_map(|(label, row)| Some((label.cluster()?, row)));
            let Run { offsets, mut items } = Run::grouped(n_clusters, members)?;
            let best = |&[start, end]: &[usize; 2]| {
                let mut rows = &mut items[start..end];
                if n < rows.len() {
                    rows = rows.select_nth_unstable_by_key(n, rank).0;
                }
                rows.sort_unstable_by_key(rank);
                workers.advance(0).map(|()| rows.to_vec())
            };
            offsets.array_windows().map(best).collect()
        })
    }
}
