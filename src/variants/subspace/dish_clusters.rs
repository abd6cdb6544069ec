//! The clusters of DiSH, and the graph of which contains which.
//!
//! A cluster is a set of tight axes and a centroid. A point is *on* it if it is within twice `eps`
//! of the centroid along those axes.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::hierarchy::{Centroid, idle_columns};
use super::{Dish, Extent, LevelOrder, SubspaceCluster, SubspaceHierarchy};
use crate::points::Groups;
use crate::runtime::{Workers, memory};
use crate::{Dense, Result};

struct Cluster {
    /// The tight axes, in ascending order. A cluster with none is noise.
    axes: Vec<usize>,
    mean: Vec<f64>,
    size: usize,
    founder: usize,
}

impl Cluster {
    /// The distance from the centroid along the tight axes.
    fn offset(&self, values: &[f64]) -> f64 {
        let gaps = self.axes.iter().map(|&axis| values[axis] - self.mean[axis]);
        gaps.fold(0.0, |sum, gap| sum + gap * gap).sqrt()
    }
}

struct Extraction<'a> {
    points: Dense<'a>,
    /// By column. An idle one is neither tight nor free here.
    is_idle: Vec<bool>,
    tolerance: f64,
    min_samples: usize,
    /// Oldest first.
    clusters: Vec<Cluster>,
    /// By row.
    labels: Vec<usize>,
    workers: &'a Workers<'a>,
}

pub(super) fn extract(
    points: Dense,
    preferences: Dense<bool>,
    order: &LevelOrder,
    dish: &Dish,
    groups: &Groups,
    workers: &Workers,
) -> Result<SubspaceHierarchy> {
    memory::expect(points.rows(), 256 + 40 * points.columns())?;
    workers.begin("extracting", points.rows());
    let mut extraction = Extraction {
        points,
        is_idle: idle_columns(points),
        tolerance: 2.0 * dish.eps,
        min_samples: dish.min_samples,
        clusters: Vec::new(),
        labels: vec![0; points.rows()],
        workers,
    };
    extraction.gather(preferences, order)?;
    extraction.adopt_entry_points(order);
    extraction.unite_equal_rows(groups);
    extraction.dissolve_small_clusters()?;
    extraction.into_hierarchy()
}

impl Extraction<'_> {
    /// Each row joins the oldest cluster that it is on and that has just the tight axes which it
    /// shares with its predecessor, or founds one. The first row founds the noise.
    fn gather(&mut self, preferences: Dense<bool>, order: &LevelOrder) -> Result<()> {
        let mut by_axes = HashMap::<Vec<usize>, Vec<usize>>::new();
        let mut centroids = Vec::new();
        for &row in &order.ordering {
            let values = self.points.row(row);
            let predecessor = order.predecessor[row].get();
            let is_shared = |&axis: &usize| {
                predecessor.is_some_and(|other| preferences.row(other)[axis])
                    && preferences.row(row)[axis]
                    && !self.is_idle[axis]
            };
            let axes: Vec<usize> = (0..values.len()).filter(is_shared).collect();
            let alike = by_axes.entry(axes.clone()).or_default();
            let is_on = |&label: &usize| self.clusters[label].offset(values) <= self.tolerance;
            let label = alike.iter().copied().find(is_on).unwrap_or_else(|| {
                alike.push(self.clusters.len());
                self.clusters.push(Cluster { axes, mean: Vec::new(), size: 0, founder: row });
                centroids.push(Centroid::new(values));
                self.clusters.len() - 1
            });
            centroids[label].add(values, 1.0);
            self.clusters[label].mean = centroids[label].mean();
            self.labels[row] = label;
            self.workers.advance(1)?;
        }
        Ok(())
    }

    /// The walk enters a cluster from outside, so the row by which it does has too few shared axes.
    fn adopt_entry_points(&mut self, order: &LevelOrder) {
        for (label, cluster) in self.clusters.iter().enumerate() {
            if let Some(entry) = order.predecessor[cluster.founder].get()
                && cluster.offset(self.points.row(entry)) <= self.tolerance
                && self.clusters[self.labels[entry]].axes.len() < cluster.axes.len()
            {
                self.labels[entry] = label;
            }
        }
    }

    /// Equal rows have different predecessors, so they may be in different clusters. All go to the
    /// one with most tight axes, and of those to the oldest.
    fn unite_equal_rows(&mut self, groups: &Groups) {
        let rank = |label: usize| (Reverse(self.clusters[label].axes.len()), label);
        let mut best = vec![rank(0); groups.first_rows.len()];
        for (&label, &point) in self.labels.iter().zip(&groups.points) {
            best[point as usize] = best[point as usize].min(rank(label));
        }
        self.labels = groups.points.iter().map(|&point| best[point as usize].1).collect();
        self.recount();
    }

    /// Moves the rows of each small cluster to the large one that contains it with most tight axes,
    /// of equals the nearest, or else to the noise.
    fn dissolve_small_clusters(&mut self) -> Result<()> {
        let large = self.large_clusters();
        let targets = self.workers.map(self.clusters.iter().enumerate(), |(label, cluster)| {
            if large.binary_search(&label).is_ok() {
                return Ok(label);
            }
            let rank = |&label: &usize| {
                let outer = &self.clusters[label];
                (Reverse(outer.axes.len()), outer.offset(&cluster.mean).to_bits())
            };
            Ok(self.containers(cluster, &large).min_by_key(rank).unwrap_or(0))
        })?;
        self.labels.iter_mut().for_each(|label| *label = targets[*label]);
        self.recount();
        Ok(())
    }

    /// Links each cluster to those that contain it, except where other links imply it.
    fn into_hierarchy(self) -> Result<SubspaceHierarchy> {
        let large = self.large_clusters();
        let mut outer_first = large.clone();
        outer_first.sort_by_key(|&label| self.clusters[label].axes.len());
        let mut parents = vec![Vec::new(); self.clusters.len()];
        // The last cluster that was found to descend from each.
        let mut descendant = vec![usize::MAX; self.clusters.len()];
        for &label in &outer_first {
            let containers: Vec<_> = self.containers(&self.clusters[label], &outer_first).collect();
            for &container in containers.iter().rev() {
                if descendant[container] == label {
                    continue;
                }
                parents[label].push(container);
                let mut ancestors = vec![container];
                while let Some(ancestor) = ancestors.pop() {
                    if std::mem::replace(&mut descendant[ancestor], label) != label {
                        ancestors.extend(&parents[ancestor]);
                    }
                }
            }
            parents[label].sort_unstable();
            self.workers.advance(0)?;
        }

        let number = |label: &usize| large.binary_search(label).ok();
        let clusters = large.iter().map(|&label| {
            let Cluster { axes, mean, .. } = &self.clusters[label];
            let free: Vec<_> = (0..mean.len())
                .filter(|&axis| !self.is_idle[axis] && axes.binary_search(&axis).is_err())
                .collect();
            SubspaceCluster {
                dimensionality: free.len(),
                extent: Extent::Axes(free),
                centroid: mean.clone(),
                parents: parents[label].iter().filter_map(number).collect(),
                span: None,
            }
        });
        let labels = self.labels.iter().map(|label| number(label).into());
        Ok(SubspaceHierarchy { labels: labels.collect(), clusters: clusters.collect() })
    }

    /// In ascending order, and without the noise.
    fn large_clusters(&self) -> Vec<usize> {
        let labels = 1..self.clusters.len();
        labels.filter(|&label| self.clusters[label].size >= self.min_samples).collect()
    }

    /// Those of `labels` that `inner` is on, and whose tight axes are some but not all of its own.
    fn containers(&self, inner: &Cluster, labels: &[usize]) -> impl Iterator<Item = usize> {
        labels.iter().copied().filter(|&label| {
            let outer = &self.clusters[label];
            outer.axes.len() < inner.axes.len()
                && outer.offset(&inner.mean) <= self.tolerance
                && outer.axes.iter().all(|axis| inner.axes.binary_search(axis).is_ok())
        })
    }

    /// Brings sizes and centroids up to date with the labels.
    fn recount(&mut self) {
        let mut members = vec![Vec::new(); self.clusters.len()];
        self.labels.iter().enumerate().for_each(|(row, &label)| members[label].push(row));
        for (cluster, rows) in self.clusters.iter_mut().zip(members) {
            cluster.size = rows.len();
            if !rows.is_empty() {
                cluster.mean = Centroid::of(self.points, &rows).mean();
            }
        }
    }
}
