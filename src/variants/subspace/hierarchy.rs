//! Subspace clusters, and the cut that reads them off the levels of a walk.

use super::LevelOrder;
use crate::runtime::{Workers, memory};
use crate::{Dense, Label, NOISE, Result};

/// The clusters that HiSC, DiSH or HiCO found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SubspaceHierarchy {
    /// Each row's place in `clusters`, or [`NOISE`]. A row on a line within a plane has the
    /// line's label.
    pub labels: Vec<Label>,
    /// The clusters. None is empty.
    pub clusters: Vec<SubspaceCluster>,
}

/// Rows that lie on one flat.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SubspaceCluster {
    /// 0 for a point, 1 for a line, 2 for a plane, and so on.
    pub dimensionality: usize,
    /// Where it extends.
    pub extent: Extent,
    /// The mean of the rows with its label.
    pub centroid: Vec<f64>,
    /// The clusters that directly contain it, in ascending order. Only DiSH finds more than one.
    pub parents: Vec<usize>,
    /// The first and last position in the ordering of its rows and those of the clusters in it.
    /// DiSH has none, as its clusters need not be runs of the ordering.
    pub span: Option<[usize; 2]>,
}

/// Where a cluster extends: one axis or direction for each of its dimensions.
#[derive(Debug, Clone, PartialEq)]
pub enum Extent {
    /// Columns, in ascending order.
    Axes(Vec<usize>),
    /// Orthonormal vectors, one after another. The largest component of each is positive.
    Directions(Vec<f64>),
}

/// The rows of each of `count` labels, and then those of the noise.
pub(super) fn members(labels: &[Label], count: usize) -> Result<Vec<Vec<usize>>> {
    memory::expect(2 * labels.len() + 8 * count, size_of::<usize>())?;
    let mut members = vec![Vec::new(); count + 1];
    for (row, &label) in labels.iter().enumerate() {
        members[label.cluster().unwrap_or(count)].push(row);
    }
    Ok(members)
}

/// Whether each column is constant while some other is not. Such a column says nothing.
pub(super) fn idle_columns(points: Dense) -> Vec<bool> {
    let is_constant = |column: usize| {
        (1..points.rows()).all(|row| points.row(row)[column] == points.row(0)[column])
    };
    let flags: Vec<bool> = (0..points.columns()).map(is_constant).collect();
    if flags.contains(&false) { flags } else { vec![false; points.columns()] }
}

/// The mean of some rows. It is summed about the first, so that it cannot overflow.
#[derive(Debug, Clone)]
pub(super) struct Centroid<'a> {
    origin: &'a [f64],
    sums: Vec<f64>,
    count: f64,
}

impl<'a> Centroid<'a> {
    /// Of no rows yet. `origin` is any point near those to come.
    pub fn new(origin: &'a [f64]) -> Self {
        Self { origin, sums: vec![0.0; origin.len()], count: 0.0 }
    }

    /// Of these rows, of which there is at least one.
    pub fn of(points: Dense<'a>, rows: &[usize]) -> Self {
        let mut centroid = Self::new(points.row(rows[0]));
        rows.iter().for_each(|&row| centroid.add(points.row(row), 1.0));
        centroid
    }

    pub fn add(&mut self, values: &[f64], count: f64) {
        for ((sum, value), origin) in self.sums.iter_mut().zip(values).zip(self.origin) {
            *sum += count * (value - origin);
        }
        self.count += count;
    }

    pub fn count(&self) -> f64 {
        self.count
    }

    pub fn mean(&self) -> Vec<f64> {
        self.origin.iter().zip(&self.sums).map(|(origin, sum)| origin + sum / self.count).collect()
    }
}

/// The level cut. For each level below the number of columns that are not idle, from the lowest
/// up, the ordering falls into runs, each opened by a row of a higher level. The rows of a run that have no label
/// yet become a cluster if there are `min_cluster_size` of them.
///
/// `extent` is given a cluster's rows, centroid and dimensionality.
pub(super) fn level_cut(
    points: Dense,
    order: &LevelOrder,
    min_cluster_size: usize,
    workers: &Workers,
    extent: impl Fn(&[usize], &[f64], usize) -> Result<Extent>,
) -> Result<SubspaceHierarchy> {
    let most_clusters = points.rows() / min_cluster_size;
    memory::expect(3 * points.rows() + most_clusters * (2 * points.columns() + 16), 8)?;
    let mut labels = vec![NOISE; points.rows()];
    let mut clusters: Vec<SubspaceCluster> = Vec::new();
    let mut levels: Vec<_> = order.level.iter().filter_map(|level| level.get()).collect();
    // A level that no row has leaves the runs as they were.
    levels.push(0);
    levels.sort_unstable();
    levels.dedup();
    let whole = idle_columns(points).into_iter().filter(|is_idle| !is_idle).count();
    for level in levels.into_iter().filter(|&level: &usize| level < whole) {
        let mut end = 0;
        for run in order.ordering.chunk_by(|_, &row| order.level[row].get() <= Some(level)) {
            end += run.len();
            let is_free = |row: &&usize| labels[**row].is_noise();
            if run.iter().filter(is_free).count() < min_cluster_size {
                continue;
            }
            let members: Vec<usize> = run.iter().filter(is_free).copied().collect();
            let label = clusters.len();
            for &row in run {
                match labels[row].cluster().map(|inner| &mut clusters[inner].parents) {
                    Some(parents) if parents.is_empty() => parents.push(label),
                    Some(_) => {}
                    None => labels[row] = Label::new(label),
                }
            }
            let centroid = Centroid::of(points, &members).mean();
            let extent = extent(&members, &centroid, level)?;
            clusters.push(SubspaceCluster {
                dimensionality: level,
                extent,
                centroid,
                parents: Vec::new(),
                span: Some([end - run.len(), end - 1]),
            });
            workers.advance(0)?;
        }
    }
    Ok(SubspaceHierarchy { labels, clusters })
}
