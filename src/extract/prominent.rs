//! A chosen number of clusters: the most prominent branches of the condensed tree.
//!
//! A level cut with that many clusters often does not exist, and where it does it counts any clump
//! in the noise as one. So splits are ranked instead. A branch's *prominence* is the logarithm of its
//! birth level over its rows' mean exit level, times the root of their weight: large for a valley
//! that is too deep and too wide to be chance. (With the plain weight, halves of large clusters
//! outrank small ones, which scores lower in `benches/quality.py`.)
//! At each split, the most prominent branch carries on
//! its parent's *peak*, and each other one has a peak of its own, with its prominence.
//!
//! The clusters are the largest nodes that hold exactly one of the most prominent peaks. So one more
//! cluster either splits one of the others, or comes out of the noise.

use super::condensed::CondensedTree;
use super::{Clustering, Extractor};
use crate::Result;
use crate::error::ensure;

/// The depth of a valley that nothing joins, so that its size still counts.
const DEEPEST: f64 = 1e5;

impl Extractor<'_> {
    /// Exactly `n_clusters` clusters: the most prominent nodes of HDBSCAN*'s condensed tree.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 5., 6., 30., 31.], 1)?)?;
    /// assert_eq!(order.extract().n_clusters(2, 2)?.labels, [0, 0, 0, 0, 1, 1]);
    /// assert!(order.extract().n_clusters(4, 2).is_err());
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `min_cluster_size` is below 2, or `n_clusters` is zero or more than the tree has leaves.
    pub fn n_clusters(&self, n_clusters: usize, min_cluster_size: usize) -> Result<Clustering> {
        ensure!(n_clusters >= 1, "n_clusters must be at least 1");
        self.on_rows(|workers| {
            let (points, mut tree) = self.condensed(min_cluster_size, workers)?;
            let peaks = tree.peaks();
            ensure!(
                n_clusters <= peaks.len(),
                "n_clusters={n_clusters} is impossible: the ordering holds at most {} separate \
                 clusters of {min_cluster_size} or more rows. Lower n_clusters or \
                 min_cluster_size, or fit with a smaller min_samples",
                peaks.len()
            );
            let mut held = vec![0.0; tree.nodes.len()];
            peaks[..n_clusters].iter().for_each(|&leaf| held[leaf] = 1.0);
            let held = tree.fold_upwards(|node, below| held[node] + below);
            tree.label_outermost(&held.iter().map(|&peaks| peaks == 1.0).collect::<Vec<_>>());
            points.spread(
                Clustering::new(tree.owners, tree.nodes, workers)?,
                self.ordering,
                workers,
            )
        })
    }
}

impl CondensedTree {
    /// The leaves, by falling prominence of their peaks. Ties go to the left of the plot.
    pub fn peaks(&self) -> Vec<usize> {
        let own = self.sums(|_, level| level);
        let levels = self.fold_upwards(|node, below| own[node] + below);
        // By node: the prominence and the leaf of its most prominent child so far.
        let mut leading = vec![None::<(f64, usize)>; self.nodes.len()];
        let mut peaks = Vec::new();
        for (number, node) in self.nodes.iter().enumerate().rev() {
            let size = self.masses[number] / self.unit;
            // `min` passes over the NaN of two zeros.
            let depth = (self.birth(number) * size / levels[number]).min(DEEPEST);
            let prominence = depth.ln() * size.sqrt();
            let peak = (prominence, leading[number].map_or(number, |(_, leaf)| leaf));
            match node.parent.map(|parent| &mut leading[parent]) {
                Some(best) if best.is_none_or(|(most, _)| prominence >= most) => {
                    peaks.extend(best.replace(peak));
                }
                _ => peaks.push(peak),
            }
        }
        peaks.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        peaks.into_iter().map(|(_, leaf)| leaf).collect()
    }
}
