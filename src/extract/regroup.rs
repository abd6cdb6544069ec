//! A chosen number of clusters, made by merging or splitting those of another clustering.
//!
//! [`Extractor::n_clusters`] makes noise of all that lies outside its few valleys. Here the valleys
//! only say where clusters start. Each given cluster starts one at its most prominent peak, and
//! further peaks count only once all clusters have their own. The starts then grow along the spanning
//! tree, lowest link first, and no link joins two of them. Links inside a given cluster go first, so
//! a cluster with one start or none stays whole.

use std::collections::BTreeMap;

use super::checks::check_len;
use super::condensed::CondensedTree;
use super::extractor::in_pieces;
use super::points::{Points, add_to_parent, measure};
use super::spanning::sorted_links;
use super::{Clustering, Extractor, NO_NODE, Node};
use crate::error::ensure;
use crate::graph::UnionFind;
use crate::runtime::{Workers, memory};
use crate::{Label, NOISE, Result};

impl Extractor<'_> {
    /// Exactly `n_clusters` clusters, which are those of `clustering` merged, or else split. They
    /// are numbered from the heaviest. It is made for the clusters of [`AutoOptics`](crate::AutoOptics).
    ///
    /// Noise stays noise, and a [`Model`](crate::Model) refuses the same new rows as before. Other
    /// rows stay clustered, unless no finite link leads from them to a cluster of the result. A
    /// cluster that is lighter than `min_cluster_size` is always merged into another.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 5., 6., 30., 31.], 1)?)?;
    /// let pairs = order.extract().dbscan(1.0)?;
    /// assert_eq!(order.extract().regroup(&pairs, 2, None)?.labels, [0, 0, 0, 0, 1, 1]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the clustering has other rows, or `n_clusters` is zero or more than it has valleys.
    pub fn regroup(
        &self,
        clustering: &Clustering,
        n_clusters: usize,
        min_cluster_size: Option<usize>,
    ) -> Result<Clustering> {
        self.regroup_labels(&clustering.labels, &clustering.levels(), n_clusters, min_cluster_size)
    }

    /// [`Self::regroup`], given the label of each row and the level of each label.
    pub(crate) fn regroup_labels(
        &self,
        labels: &[Label],
        levels: &[f64],
        n_clusters: usize,
        min_cluster_size: Option<usize>,
    ) -> Result<Clustering> {
        ensure!(n_clusters >= 1, "n_clusters must be at least 1");
        check_len("labels", labels.len(), self.len())?;
        ensure!(
            labels.iter().all(|label| label.cluster() < Some(levels.len())),
            "there must be a level for each label"
        );
        self.on_rows(|workers| {
            let size = min_cluster_size.unwrap_or(self.min_samples.max(2));
            let (points, tree) = self.condensed(size, workers)?;
            memory::expect(self.len(), 48)?;
            let of_rows = points.by_row(workers.tabulate(points.len(), |point| point)?, workers)?;
            let mut given = vec![NOISE; points.len()];
            of_rows.iter().zip(labels).for_each(|(&at, &label)| given[at] = given[at].max(label));

            let starts = starts(&points, &tree, &given, levels.len(), min_cluster_size.is_none());
            ensure!(
                n_clusters <= starts.len(),
                "n_clusters={n_clusters} is impossible: the clusters hold at most {} separate \
                 valleys of {size} or more rows. Lower n_clusters or min_cluster_size",
                starts.len()
            );
            let grown = grow(&points, &given, &starts[..n_clusters], workers)?;
            let clustering = tree_of(&points, &grown, &given, levels, workers)?;
            points.spread(clustering, self.ordering, workers)
        })
    }
}

/// The points at which clusters may start, the best first. With `takes_light_ones`, each of the
/// `count` given clusters has one even if it is too light to have a peak.
fn starts(
    points: &Points,
    tree: &CondensedTree,
    given: &[Label],
    count: usize,
    takes_light_ones: bool,
) -> Vec<usize> {
    let (mut of_nodes, mut of_clusters) = (vec![None; tree.nodes.len()], vec![None; count]);
    let keep_densest = |densest: &mut Option<usize>, point: usize| {
        if densest.is_none_or(|at| points.core_distances[point] < points.core_distances[at]) {
            *densest = Some(point);
        }
    };
    for (point, label) in given.iter().enumerate() {
        let Some(cluster) = label.cluster() else { continue };
        keep_densest(&mut of_clusters[cluster], point);
        if let Some(densest) = of_nodes.get_mut(tree.owners[point] as usize) {
            keep_densest(densest, point);
        }
    }
    let peaks = tree.peaks().into_iter().filter_map(|leaf| of_nodes[leaf]);
    let (mut starts, further): (Vec<_>, Vec<_>) = peaks
        .partition(|&point| given[point].cluster().and_then(|at| of_clusters[at].take()).is_some());
    if takes_light_ones {
        starts.extend(of_clusters.into_iter().flatten());
    }
    starts.extend(further);
    starts
}

/// By point: the number of the start that reaches it. Noise carries links, but stays noise.
fn grow(
    points: &Points,
    given: &[Label],
    starts: &[usize],
    workers: &Workers,
) -> Result<Vec<Label>> {
    let links = sorted_links(points.len(), |point| points.link(point), workers)?;
    let (sets, mut labels) = (UnionFind::new(points.len(), workers)?, vec![NOISE; points.len()]);
    starts.iter().enumerate().for_each(|(number, &point)| labels[point] = Label::new(number));
    for is_inside in [true, false] {
        in_pieces(links.len(), workers, |piece| {
            for link in &links[piece] {
                let [from, to] = link.ends.map(|end| given[end as usize]);
                let [a, b] = link.ends.map(|end| sets.find(end) as usize);
                if (from == to && from != NOISE) == is_inside && labels[a].min(labels[b]) == NOISE {
                    sets.merge(a as u32, b as u32);
                    labels[a.min(b)] = labels[a].max(labels[b]);
                }
            }
        })?;
    }
    workers.tabulate(points.len(), |point| match given[point] {
        NOISE => NOISE,
        _ => labels[sets.find(point as u32) as usize],
    })
}

/// A root for each grown cluster. One that holds several given clusters has those as its children.
fn tree_of(
    points: &Points,
    grown: &[Label],
    given: &[Label],
    levels: &[f64],
    workers: &Workers,
) -> Result<Clustering> {
    // By grown cluster, from left to right on the plot: its mass, and the given clusters in it.
    let (mut roots, mut places) = (Vec::<(f64, Vec<usize>)>::new(), BTreeMap::new());
    let (mut root_places, mut pairs) = (BTreeMap::new(), vec![None; points.len()]);
    in_pieces(points.len(), workers, |positions| {
        for &point in &points.ordering[positions] {
            let Some((new, old)) = grown[point].cluster().zip(given[point].cluster()) else {
                continue;
            };
            let root = *root_places.entry(new).or_insert_with(|| {
                roots.push((0.0, Vec::new()));
                roots.len() - 1
            });
            let (mass, held) = &mut roots[root];
            *mass += points.masses.of(point as u32);
            let child = *places.entry((new, old)).or_insert_with(|| {
                held.push(old);
                held.len() - 1
            });
            pairs[point] = Some([root as u32, child as u32]);
        }
    })?;

    let mut heaviest: Vec<usize> = (0..roots.len()).collect();
    heaviest.sort_by(|&a, &b| roots[b].0.total_cmp(&roots[a].0).then(roots[a].1.cmp(&roots[b].1)));
    memory::expect(2 * places.len(), 2 * size_of::<Node>())?;
    // By root: its node, and the node of its first given cluster.
    let (mut nodes, mut numbers) = (Vec::new(), Vec::new());
    for (_, held) in &roots {
        let (root, level) = (nodes.len(), held.iter().map(|&old| levels[old]).fold(0.0, f64::max));
        nodes.push(Node { level, ..Node::default() });
        numbers.push([root, root + usize::from(held.len() > 1)]);
        if held.len() > 1 {
            let child =
                |&old: &usize| Node { parent: Some(root), level: levels[old], ..Node::default() };
            nodes.extend(held.iter().map(child));
        }
    }
    for (label, &root) in heaviest.iter().enumerate() {
        nodes[numbers[root][0]].label = Some(label);
    }
    let owners = workers.tabulate(points.len(), |point| {
        pairs[point]
            .map_or(NO_NODE, |[root, child]| numbers[root as usize][1] as i32 + child as i32)
    })?;
    measure(&mut nodes, &owners, &points.ordering, workers)?;
    (0..nodes.len()).rev().for_each(|child| add_to_parent(&mut nodes, child));
    Ok(Clustering { is_regrouped: true, ..Clustering::new(owners, nodes, workers)? })
}
