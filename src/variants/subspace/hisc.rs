//! HiSC (Achtert, Böhm, Kriegel, Kröger, Müller-Gorman and Zimek, 2006).
//!
//! An axis is tight for a row if its nearest neighbours vary little along it, about the row itself.
//! The paper reads clusters off the plot; the level cut, `parallel_tol` and the choice of `alpha`
//! from the data are additions.

use super::axis_pairs::AxisPairs;
use super::hierarchy::{idle_columns, level_cut};
use super::neighbourhoods::{Neighbour, check_count, describe_points, with_index};
use super::walk::walk;
use super::{Extent, LevelOrder, SubspaceHierarchy};
use crate::error::ensure;
use crate::{Dense, Reserved, Result, Runtime};

/// The parameters of HiSC, which finds nested clusters that are parallel to the axes.
///
/// ```
/// use optics_rs::{Dense, Hisc, Extent};
///
/// // A line along each axis.
/// let steps = (0..20).map(|step| f64::from(step) / 20.0);
/// let values: Vec<f64> = steps.flat_map(|t| [t, 2.0, 3.0, t]).collect();
/// let fit = Hisc::new(5).fit(Dense::new(&values, 2)?)?;
/// assert_eq!(fit.hierarchy.labels[..4], [0, 1, 0, 1]);
/// assert_eq!(fit.hierarchy.clusters[1].extent, Extent::Axes(vec![1]));
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Hisc<'a> {
    /// The rows in a neighbourhood, the row itself included. Rows that tie with the last count too.
    pub n_neighbors: usize,
    /// An axis is tight if the variance along it is below this. The default is chosen from the
    /// data, just below the variances along its densest flat.
    pub alpha: Option<f64>,
    /// Rows farther apart than this along tight axes lie on different flats. The default is `alpha`
    /// if that is given, as in the paper, and otherwise the square root of the chosen one.
    pub parallel_tol: Option<f64>,
    /// The fewest rows in a cluster. The default is `n_neighbors`.
    pub min_cluster_size: usize,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

/// The result of [`Hisc::fit`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HiscFit {
    /// The walk.
    pub order: LevelOrder,
    /// The clusters, lowest dimensionality first.
    pub hierarchy: SubspaceHierarchy,
    /// Row after row, whether each axis is tight.
    pub preference_vectors: Vec<bool>,
    /// The `alpha` that was given or chosen.
    pub alpha: f64,
    /// The `parallel_tol` that was given or chosen.
    pub parallel_tol: f64,
}

impl Hisc<'_> {
    /// The defaults, with this `n_neighbors`.
    pub fn new(n_neighbors: usize) -> Self {
        Self {
            n_neighbors,
            alpha: None,
            parallel_tol: None,
            min_cluster_size: n_neighbors,
            runtime: Runtime::default(),
            reserved: Reserved,
        }
    }

    /// Orders and clusters the rows.
    ///
    /// # Errors
    /// If the data or a parameter is unusable, memory runs out, or the monitor stops the fit.
    pub fn fit(&self, points: Dense) -> Result<HiscFit> {
        check_count("n_neighbors", self.n_neighbors, points)?;
        check_count("min_cluster_size", self.min_cluster_size, points)?;
        if let Some(alpha) = self.alpha {
            ensure!(alpha > 0.0, "alpha must be positive, not {alpha}");
        }
        if let Some(tolerance) = self.parallel_tol {
            ensure!(
                tolerance >= 0.0,
                "parallel_tol must not be negative or NaN, but is {tolerance}"
            );
        }
        let columns = points.columns();
        with_index(points, Some(self.n_neighbors), self.runtime, &mut |space, workers| {
            let bytes = columns * size_of::<f64>();
            let by_point =
                describe_points(points, (space, workers), self.n_neighbors, bytes, variances)?;
            let of_row = |row: usize| &by_point[space.groups.points[row] as usize][..];
            let alpha =
                self.alpha.unwrap_or_else(|| dividing_variance(&by_point, &idle_columns(points)));
            let tolerance = self.parallel_tol.or(self.alpha).unwrap_or(alpha.sqrt());
            let preference_vectors = workers
                .tabulate(points.values().len(), |at| of_row(at / columns)[at % columns] < alpha)?;
            drop(by_point);

            let preferences = Dense::new(&preference_vectors, columns)?;
            let pairs =
                AxisPairs::<false>::new(points, preferences, tolerance, &space.groups, workers)?;
            let order = walk(&pairs, 1, workers)?;
            let hierarchy =
                level_cut(points, &order, self.min_cluster_size, workers, |rows, mean, count| {
                    Ok(Extent::Axes(free_axes(points, preferences, rows, mean, count)))
                })?;
            Ok(HiscFit { order, hierarchy, preference_vectors, alpha, parallel_tol: tolerance })
        })
    }
}

/// The variance of a neighbourhood along each axis, about `centre`.
fn variances(centre: &[f64], neighbours: &[Neighbour]) -> Result<Vec<f64>> {
    let mut sums = vec![0.0; centre.len()];
    for Neighbour { values, count } in neighbours {
        for ((sum, value), centre) in sums.iter_mut().zip(*values).zip(centre) {
            *sum += count * ((value - centre) * (value - centre));
        }
    }
    let total: f64 = neighbours.iter().map(|neighbour| neighbour.count).sum();
    sums.iter_mut().for_each(|sum| *sum /= total);
    Ok(sums)
}

/// A variance below those along the free axes of even the densest flat: half of what the widest
/// axis has at 95 % of the points that seem to lie on one. If none does, only zero is below it.
fn dividing_variance(by_point: &[Vec<f64>], is_idle: &[bool]) -> f64 {
    /// A neighbourhood that is four times as long as it is thick seems to lie on a flat.
    const FLAT_RATIO: f64 = 16.0;
    let ranges = by_point.iter().map(|variances| {
        variances
            .iter()
            .zip(is_idle)
            .filter(|&(_, &is_idle)| !is_idle)
            .fold((f64::INFINITY, 0.0), |(low, high), (&value, _)| {
                (value.min(low), value.max(high))
            })
    });
    let mut widest: Vec<f64> =
        ranges.filter(|&(low, high)| high > FLAT_RATIO * low).map(|(_, high)| high).collect();
    if widest.is_empty() {
        return f64::MIN_POSITIVE;
    }
    let rank = widest.len() / 20;
    (*widest.select_nth_unstable_by(rank, f64::total_cmp).1 / 2.0).max(f64::MIN_POSITIVE)
}

/// The `count` axes that are tight for the fewest of `rows`; of equals, those with most spread.
fn free_axes(
    points: Dense,
    preferences: Dense<bool>,
    rows: &[usize],
    mean: &[f64],
    count: usize,
) -> Vec<usize> {
    let mut tallies = vec![(0usize, 0.0f64); points.columns()];
    for &row in rows {
        for (axis, (votes, spread)) in tallies.iter_mut().enumerate() {
            *votes += usize::from(preferences.row(row)[axis]);
            *spread += (points.row(row)[axis] - mean[axis]).abs();
        }
    }
    let mut axes: Vec<usize> = (0..points.columns()).collect();
    axes.sort_by(|&a, &b| {
        tallies[a].0.cmp(&tallies[b].0).then(tallies[b].1.total_cmp(&tallies[a].1))
    });
    axes.truncate(count);
    axes.sort_unstable();
    axes
}
