//! HDBSCAN*'s choice of clusters from the condensed tree, and its outlier score GLOSH (Campello,
//! Moulavi, Zimek, Sander 2015). The options mean what they do in scikit-learn.

use super::checks::{check_cluster_size, check_radius};
use super::condensed::CondensedTree;
use super::points::Points;
use super::{Clustering, Extractor};
use crate::error::ensure;
use crate::metric::scale::cut_level;
use crate::runtime::Workers;
use crate::{NOISE, OptionalIndex, Reserved, Result};

/// Which nodes of the condensed tree become clusters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selection {
    /// The disjoint nodes of the greatest total stability.
    #[default]
    ExcessOfMass,
    /// The leaves.
    Leaf,
}

/// The parameters of the HDBSCAN* extraction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Hdbscan {
    /// The least weight of a cluster; at least 2.
    pub min_cluster_size: usize,
    /// Which nodes become clusters.
    pub cluster_selection_method: Selection,
    /// Splits below this distance are undone.
    pub cluster_selection_epsilon: f64,
    /// Whether the root may be chosen, where there is only one. Its label then goes to the rows
    /// that stay until it splits, or down to `cluster_selection_epsilon` if that is higher.
    pub allow_single_cluster: bool,
    /// The most weight in a node that [`Selection::ExcessOfMass`] chooses.
    pub max_cluster_size: Option<usize>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

impl Hdbscan {
    /// scikit-learn's defaults, with this `min_cluster_size`.
    pub fn new(min_cluster_size: usize) -> Self {
        Self {
            min_cluster_size,
            cluster_selection_method: Selection::default(),
            cluster_selection_epsilon: 0.0,
            allow_single_cluster: false,
            max_cluster_size: None,
            reserved: Reserved,
        }
    }
}

impl Extractor<'_> {
    /// HDBSCAN* with the fit's `min_samples`. The nodes are those of the condensed tree.
    ///
    /// ```
    /// use optics_rs::{Dense, Hdbscan, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 3., 10., 11.], 1)?)?;
    /// let clustering = order.extract().hdbscan(Hdbscan::new(2))?;
    /// assert_eq!(clustering.labels, [0, 0, 0, 1, 1]);
    /// assert_eq!(clustering.probabilities, Some(vec![1.0, 1.0, 0.5, 1.0, 1.0]));
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `min_cluster_size` is below 2, or `cluster_selection_epsilon` is negative or NaN.
    pub fn hdbscan(&self, options: Hdbscan) -> Result<Clustering> {
        check_radius("cluster_selection_epsilon", options.cluster_selection_epsilon)?;
        self.on_rows(|workers| {
            let (points, mut tree) = self.condensed(options.min_cluster_size, workers)?;
            let levels = [self.reachability, self.core_distances];
            let epsilon = cut_level(options.cluster_selection_epsilon, &levels);
            let mut chosen = tree.choose(&options);
            tree.undo_splits(&mut chosen, epsilon, options.allow_single_cluster);
            let clusters = tree.label_outermost(&chosen);

            let root = tree.lone_root().filter(|&root| chosen[root]);
            let top = root.map_or(f64::INFINITY, |root| tree.bottoms[root].max(epsilon));
            let bottoms: Vec<_> = clusters.iter().map(|&node| tree.bottoms.get(node?)).collect();
            let probabilities = workers.tabulate(points.len(), |point| {
                let exit = tree.exit(point).filter(|exit| exit.level <= top);
                exit.and_then(|exit| Some(share(*bottoms[exit.node as usize]?, exit.level)))
                    .unwrap_or(0.0)
            })?;
            let (owners, nodes) =
                (std::mem::take(&mut tree.owners), std::mem::take(&mut tree.nodes));
            let mut clustering = Clustering::new(owners, nodes, workers)?;
            if top < f64::INFINITY {
                for (point, label) in clustering.labels.iter_mut().enumerate() {
                    if tree.exit(point).is_some_and(|exit| exit.level > top) {
                        *label = NOISE;
                    }
                }
            }
            clustering.probabilities = Some(probabilities);
            points.spread(clustering, self.ordering, workers)
        })
    }

    /// GLOSH for each row, from 0 to 1: one less the ratio of the lowest level that its last node
    /// or any descendant reaches to the level at which the row leaves. It is 1 for a row in no node.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 2., 6.], 1)?)?;
    /// assert_eq!(order.extract().glosh(2)?, [0.0, 0.0, 0.0, 0.75]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `min_cluster_size` is below 2.
    pub fn glosh(&self, min_cluster_size: usize) -> Result<Vec<f64>> {
        self.on_rows(|workers| {
            let (points, tree) = self.condensed(min_cluster_size, workers)?;
            let lowest = tree.lowest_levels();
            let scores = workers.tabulate(points.len(), |point| {
                let exit = tree.exit(point);
                1.0 - exit.map_or(0.0, |exit| share(lowest[exit.node as usize], exit.level))
            })?;
            points.by_row(scores, workers)
        })
    }

    /// [`Self::glosh`] for new rows, given the nearest fitted row of each and its distance.
    /// A new row leaves the tree with that row, or at that distance if it is greater.
    ///
    /// # Errors
    /// If `min_cluster_size` is below 2, the slices differ in length, or a row does not exist.
    pub fn glosh_of(
        &self,
        nearest: &[OptionalIndex],
        distances: &[f64],
        min_cluster_size: usize,
    ) -> Result<Vec<f64>> {
        ensure!(
            nearest.len() == distances.len()
                && nearest.iter().all(|row| row.get() < Some(self.len())),
            "each new row needs one of these {} rows, and a distance",
            self.len()
        );
        self.on_rows(|workers| {
            let (points, tree) = self.condensed(min_cluster_size, workers)?;
            let numbers = points.by_row(workers.tabulate(points.len(), |point| point)?, workers)?;
            let lowest = tree.lowest_levels();
            workers.tabulate(nearest.len(), |at| {
                let (row, distance) = (nearest[at], distances[at]);
                let exit = row.get().and_then(|row| tree.exit(numbers[row]));
                let Some(exit) = exit else { return 1.0 };
                let (mut node, level) = (exit.node as usize, exit.level.max(distance));
                while let Some(parent) =
                    tree.nodes[node].parent.filter(|_| distance > tree.birth(node))
                {
                    node = parent;
                }
                1.0 - share(lowest[node], level)
            })
        })
    }

    /// The distinct points, and their condensed tree.
    pub(super) fn condensed(
        &self,
        min_cluster_size: usize,
        workers: &Workers,
    ) -> Result<(Points<'_>, CondensedTree)> {
        check_cluster_size(min_cluster_size)?;
        let points = self.points(workers)?;
        let needed = points.masses.of_weight(min_cluster_size);
        let tree = CondensedTree::new(&points, &points.masses, needed, workers)?;
        Ok((points, tree))
    }
}

/// `bottom / level`, but at most 1, and 1 for two zeros.
fn share(bottom: f64, level: f64) -> f64 {
    if level <= bottom { 1.0 } else { bottom / level }
}

impl CondensedTree {
    /// By node: the lowest level that it or any descendant reaches.
    fn lowest_levels(&self) -> Vec<f64> {
        let mut lowest = self.bottoms.clone();
        for (child, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                lowest[parent] = lowest[parent].min(lowest[child]);
            }
        }
        lowest
    }

    /// The root, unless the tree is a forest: each of several roots is a cluster like any other.
    fn lone_root(&self) -> Option<usize> {
        (self.nodes.iter().filter(|node| node.parent.is_none()).count() == 1).then_some(0)
    }

    /// By node: whether it is a cluster, should no ancestor be one.
    pub(super) fn choose(&self, options: &Hdbscan) -> Vec<bool> {
        let root = self.lone_root();
        // As in scikit-learn, the size of a lone root is that of its children.
        let in_children =
            self.nodes.iter().zip(&self.masses).filter(|(node, _)| node.parent == root);
        let root_mass: f64 = in_children.map(|(_, mass)| mass).sum();
        let mut chosen = vec![false; self.nodes.len()];
        self.fold_upwards(|node, below| {
            let stability = self.nodes[node].stability.unwrap_or(0.0);
            let is_root = Some(node) == root;
            let mass = if is_root { root_mass } else { self.masses[node] };
            let is_best = match options.cluster_selection_method {
                Selection::Leaf => self.nodes[node].split_level.is_none(),
                Selection::ExcessOfMass => {
                    stability >= below
                        && options
                            .max_cluster_size
                            .is_none_or(|most| mass <= most as f64 * self.unit)
                }
            };
            chosen[node] = is_best && (!is_root || options.allow_single_cluster);
            if chosen[node] { stability } else { below }
        });
        chosen
    }

    /// Replaces each cluster born below `epsilon` by its nearest ancestor born above it (Malzer,
    /// Baum 2020).
    fn undo_splits(&self, chosen: &mut [bool], epsilon: f64, allows_root: bool) {
        let barred = self.lone_root().filter(|_| !allows_root);
        let mut replacements = Vec::with_capacity(self.nodes.len());
        for (number, node) in self.nodes.iter().enumerate() {
            let replacement = match node.parent.filter(|&parent| Some(parent) != barred) {
                Some(parent) if self.birth(parent) > epsilon => parent,
                Some(parent) => replacements[parent],
                None => number,
            };
            replacements.push(replacement);
            chosen[replacement] |= chosen[number] && self.birth(number) < epsilon;
        }
    }

    /// Labels the chosen nodes that lie in no other, and returns for each node the one it is in.
    pub(super) fn label_outermost(&mut self, chosen: &[bool]) -> Vec<Option<usize>> {
        let (mut clusters, mut labels) = (Vec::with_capacity(chosen.len()), 0..);
        for (number, node) in self.nodes.iter_mut().enumerate() {
            let mut cluster = node.parent.and_then(|parent| clusters[parent]);
            if cluster.is_none() && chosen[number] {
                (cluster, node.label) = (Some(number), labels.next());
            }
            clusters.push(cluster);
        }
        clusters
    }
}
