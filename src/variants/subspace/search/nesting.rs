//! Which clusters lie in which, and the order of the rows that shows it.

use std::cmp::Reverse;

use crate::runtime::{Workers, memory};
use crate::variants::subspace::{Extent, Flat, LevelOrder, SubspaceCluster};
use crate::{Dense, Optics, OptionalIndex, Result, Runtime};

/// Gives each cluster the parents that no other parent implies; if `is_tree`, only the one of
/// lowest dimensionality, and of those the largest. Clusters come in that order.
pub(super) fn link(
    points: Dense,
    clusters: &mut [SubspaceCluster],
    members: &[Vec<usize>],
    is_tree: bool,
    workers: &Workers,
) -> Result<()> {
    let flats = Flat::of_each(points, clusters, members, workers)?;
    let containers = workers.map(0..clusters.len(), |inner| {
        let rows = members[inner].iter().step_by(members[inner].len().div_ceil(100));
        let rows: Vec<Vec<f64>> = rows.map(|&row| points.row(row).to_vec()).collect();
        // A thick line can lie in a thin plane, so its rows are also tried on the line itself.
        let feet: Vec<Vec<f64>> = rows.iter().map(|row| flats[inner].foot(row)).collect();
        let contains = |&outer: &usize| {
            let mut log_intensity = flats[outer].log_intensity();
            let mut holds = |rows: &[Vec<f64>]| {
                10 * rows.iter().filter_map(|row| log_intensity(row)).count() >= 9 * rows.len()
            };
            clusters[outer].dimensionality > clusters[inner].dimensionality
                && match (&clusters[inner].extent, &clusters[outer].extent) {
                    (Extent::Axes(few), Extent::Axes(many)) => few.iter().all(|a| many.contains(a)),
                    _ => true,
                }
                && (holds(&rows) || holds(&feet))
        };
        Ok((0..clusters.len()).filter(contains).collect::<Vec<usize>>())
    })?;
    for (cluster, outer) in clusters.iter_mut().zip(&containers) {
        let is_direct = |parent: &usize| !outer.iter().any(|&at| containers[at].contains(parent));
        let most = if is_tree { 1 } else { usize::MAX };
        cluster.parents = outer.iter().copied().filter(is_direct).take(most).collect();
    }
    Ok(())
}

/// The walk through the tree of first parents, whose root is the noise.
///
/// The level of two rows is the dimensionality of the innermost cluster that holds both, or else
/// the number of columns. So each cluster is one valley. Its own rows come in the order of OPTICS
/// without smoothing, and the first of them is reached from the nearest row at the lowest level.
pub(super) struct Tour<'a> {
    points: Dense<'a>,
    clusters: &'a [SubspaceCluster],
    /// By cluster, and then those of the noise.
    members: &'a [Vec<usize>],
    runtime: Runtime<'a>,
    order: LevelOrder,
    spans: Vec<[usize; 2]>,
}

impl<'a> Tour<'a> {
    /// Returns the order, and the first and last position of each cluster with its descendants.
    pub fn run(
        points: Dense<'a>,
        clusters: &'a [SubspaceCluster],
        members: &'a [Vec<usize>],
        runtime: Runtime<'a>,
    ) -> Result<(LevelOrder, Vec<[usize; 2]>)> {
        let (order, spans) = (LevelOrder::unvisited(points.rows())?, vec![[0; 2]; members.len()]);
        let mut tour = Self { points, clusters, members, runtime, order, spans };
        tour.visit(clusters.len(), (0, 0))?;
        Ok((tour.order, tour.spans))
    }

    fn parent(&self, node: usize) -> Option<usize> {
        let parents = &self.clusters.get(node)?.parents;
        Some(parents.first().copied().unwrap_or(self.clusters.len()))
    }

    fn holds_first_row(&self, node: usize) -> bool {
        let home = self.members.iter().position(|rows| rows.first() == Some(&0));
        std::iter::successors(home, |&inner| self.parent(inner)).any(|outer| outer == node)
    }

    /// Places the rows of a node and of its descendants. `entry` is the position from which on
    /// placed rows may lead to the first of them, and the level at which they do.
    fn visit(&mut self, node: usize, entry: (usize, usize)) -> Result<()> {
        let start = self.order.ordering.len();
        let level = self.clusters.get(node).map_or(self.points.columns(), |it| it.dimensionality);
        let mut parts: Vec<usize> =
            (0..self.clusters.len()).filter(|&child| self.parent(child) == Some(node)).collect();
        parts.push(node);
        // Every walk starts at row 0.
        parts.sort_by_key(|&part| {
            let is_own = part == node;
            Reverse(if is_own {
                self.members[node].first() == Some(&0)
            } else {
                self.holds_first_row(part)
            })
        });
        for part in parts {
            let entry = if self.order.ordering.len() == start { entry } else { (start, level) };
            if part != node {
                self.visit(part, entry)?;
            } else if !self.members[node].is_empty() {
                self.place(&self.members[node], entry, level)?;
            }
        }
        self.spans[node] = [start, self.order.ordering.len() - 1];
        Ok(())
    }

    fn place(
        &mut self,
        rows: &[usize],
        (start, entry_level): (usize, usize),
        level: usize,
    ) -> Result<()> {
        memory::expect(rows.len() * self.points.columns(), size_of::<f64>())?;
        let values: Vec<f64> = rows.iter().flat_map(|&row| self.points.row(row)).copied().collect();
        let optics = Optics { runtime: self.runtime, ..Optics::new(rows.len().min(2)) };
        let inner = optics.fit(Dense::new(&values, self.points.columns())?)?;

        let (order, first) = (&mut self.order, rows[inner.ordering[0]]);
        let squared_distance = |row: usize| -> f64 {
            let pairs = self.points.row(row).iter().zip(self.points.row(first));
            pairs.map(|(a, b)| (a - b) * (a - b)).sum()
        };
        let offers = order.ordering[start..].iter().map(|&row| (row, squared_distance(row)));
        if let Some((nearest, square)) = offers.min_by(|a, b| a.1.total_cmp(&b.1)) {
            order.level[first] = OptionalIndex::new(entry_level);
            order.reachability[first] = square.sqrt();
            order.predecessor[first] = OptionalIndex::new(nearest);
        }
        order.ordering.extend(inner.ordering.iter().map(|&place| rows[place]));
        for &place in &inner.ordering[1..] {
            order.level[rows[place]] = OptionalIndex::new(level);
            order.reachability[rows[place]] = inner.reachability[place];
            order.predecessor[rows[place]] =
                inner.predecessor[place].get().map(|place| rows[place]).into();
        }
        Ok(())
    }
}
