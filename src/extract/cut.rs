//! A horizontal cut through the plot: ExtractDBSCAN-Clustering (Ankerst et al. 1999, figure 8).

use super::Plot;
use super::checks::{check_distances, check_radius};
use crate::metric::scale::cut_level;
use crate::{Label, NOISE, Result};

impl Plot<'_> {
    /// The label of each row when the plot is cut at `eps`.
    ///
    /// Core points get DBSCAN's clusters. A border point that the walk met before its cluster is
    /// left as noise, as in the paper. An infinite distance is beyond even an infinite `eps`.
    ///
    /// # Errors
    /// If `eps` or a core distance is negative or NaN, or there is not one for each row.
    pub fn cut(&self, core_distances: &[f64], eps: f64) -> Result<Vec<Label>> {
        self.cut_with_level(core_distances, eps).map(|(labels, _)| labels)
    }

    /// The labels of [`Self::cut`], and `eps` as it was compared with the distances.
    pub(crate) fn cut_with_level(
        &self,
        core_distances: &[f64],
        eps: f64,
    ) -> Result<(Vec<Label>, f64)> {
        check_radius("eps", eps)?;
        check_distances("core_distances", core_distances, self.len())?;
        let level = cut_level(eps, &[&self.levels, core_distances]);
        let mut cluster = NOISE.0 as i32;
        let label = |(&reachability, &row): (&f64, &usize)| {
            if reachability > level {
                if core_distances[row] > level {
                    return NOISE.0 as i32;
                }
                cluster += 1;
            }
            cluster
        };
        let labels: Vec<_> = self.levels.iter().zip(self.ordering).map(label).collect();
        Ok((self.by_row(&labels), level))
    }
}
