//! HiCO (Achtert, Böhm, Kröger and Zimek, 2006).
//!
//! A row's flat is spanned by the strong principal components of its nearest neighbours. The paper
//! reads clusters off the plot; the level cut is an addition.

use super::correlation_pairs::{CorrelationPairs, LocalFlat};
use super::hierarchy::{Centroid, level_cut};
use super::neighbourhoods::{Neighbour, check_count, describe_points, with_index};
use super::scatter::Scatter;
use super::walk::walk;
use super::{Extent, LevelOrder, SubspaceHierarchy};
use crate::error::ensure;
use crate::runtime::{Workers, memory};
use crate::{Dense, Reserved, Result, Runtime};

/// The parameters of HiCO, which finds nested lines, planes and other flats in any direction.
///
/// Only directions decide a level, so parallel flats make one cluster, and two lines of different
/// direction are at level 2 even if they are skew. Where a neighbourhood has equal eigenvalues, its
/// directions are arbitrary, and may differ between processors.
///
/// ```
/// use optics_rs::{Dense, Hico};
///
/// // A rising and a falling line.
/// let steps = (0..20).map(|step| f64::from(step) / 20.0);
/// let values: Vec<f64> = steps.flat_map(|t| [t, t, 3.0 + t, -t]).collect();
/// let fit = Hico { min_samples: 3, ..Hico::new(10) }.fit(Dense::new(&values, 2)?)?;
/// assert_eq!(fit.hierarchy.labels[..4], [0, 1, 0, 1]);
/// assert_eq!(fit.hierarchy.clusters[0].dimensionality, 1);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Hico<'a> {
    /// The rows in a neighbourhood, the row itself included. Rows that tie with the last count too.
    /// It should well exceed the number of columns.
    pub n_neighbors: usize,
    /// A row offers no level below that at which it has this many rows, itself included. The
    /// default is 10.
    pub min_samples: usize,
    /// The share of a neighbourhood's variance that its strong directions explain, between 0 and 1.
    /// The default is 0.9.
    pub alpha: f64,
    /// The sine of the greatest angle at which a direction still lies in a flat, from 1e-6 to 1.
    /// The default is 0.15.
    pub delta: f64,
    /// The fewest rows in a cluster. The default is `n_neighbors`.
    pub min_cluster_size: usize,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

/// The result of [`Hico::fit`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HicoFit {
    /// The walk.
    pub order: LevelOrder,
    /// The clusters, lowest dimensionality first.
    pub hierarchy: SubspaceHierarchy,
    /// The number of strong directions of each row.
    pub local_dimensionality: Vec<usize>,
    /// The strong directions, row after row and strongest first. A row whose directions span the
    /// whole space has none here.
    pub local_directions: Vec<f64>,
}

impl Hico<'_> {
    /// The most columns that HiCO takes. The time of a pair can grow with their third power.
    pub const MAX_COLUMNS: usize = 256;

    /// The defaults, with this `n_neighbors`.
    pub fn new(n_neighbors: usize) -> Self {
        Self {
            n_neighbors,
            min_samples: 10,
            alpha: 0.9,
            delta: 0.15,
            min_cluster_size: n_neighbors,
            runtime: Runtime::default(),
            reserved: Reserved,
        }
    }

    pub(super) fn check_columns(points: Dense) -> Result<()> {
        let columns = points.columns();
        ensure!(
            columns <= Self::MAX_COLUMNS,
            "HiCO takes at most {} columns, not {columns}: reduce them first, for example by PCA",
            Self::MAX_COLUMNS
        );
        Ok(())
    }

    /// Orders and clusters the rows.
    ///
    /// # Errors
    /// If the data or a parameter is unusable, there are more than [`Self::MAX_COLUMNS`] columns,
    /// memory runs out, or the monitor stops the fit.
    pub fn fit(&self, points: Dense) -> Result<HicoFit> {
        let (Self { n_neighbors, alpha, delta, .. }, columns) = (*self, points.columns());
        check_count("n_neighbors", n_neighbors, points)?;
        check_count("min_samples", self.min_samples, points)?;
        check_count("min_cluster_size", self.min_cluster_size, points)?;
        ensure!(alpha > 0.0 && alpha < 1.0, "alpha must be above 0 and below 1, not {alpha}");
        ensure!((1e-6..=1.0).contains(&delta), "delta must be from 1e-6 to 1, not {delta}");
        Self::check_columns(points)?;
        with_index(points, Some(n_neighbors), self.runtime, &mut |space, workers| {
            let bytes = n_neighbors.min(columns) * columns * size_of::<f64>();
            let by_point =
                describe_points(points, (space, workers), n_neighbors, bytes, |centre, others| {
                    local_flat(centre, others, alpha)
                })?;
            memory::expect(points.rows(), 2 * size_of::<usize>())?;
            let flats: Vec<&LocalFlat> =
                space.groups.points.iter().map(|&point| &by_point[point as usize]).collect();
            let pairs = CorrelationPairs::new(points, &flats, delta, &space.groups, workers)?;
            let order = walk(&pairs, self.min_samples, workers)?;
            drop(pairs);

            let hierarchy =
                level_cut(points, &order, self.min_cluster_size, workers, |rows, _, count| {
                    let members = rows.iter().map(|&row| flats[row]);
                    shared_directions(members, columns, count, workers).map(Extent::Directions)
                })?;
            let directions: Vec<&[f64]> = flats.iter().map(|flat| &flat.directions[..]).collect();
            memory::expect(directions.iter().map(|values| values.len()).sum(), size_of::<f64>())?;
            Ok(HicoFit {
                order,
                hierarchy,
                local_dimensionality: flats.iter().map(|flat| flat.dimensionality).collect(),
                local_directions: directions.concat(),
            })
        })
    }
}

/// The fewest principal components of a neighbourhood that explain `alpha` of its variance.
fn local_flat(centre: &[f64], neighbours: &[Neighbour], alpha: f64) -> Result<LocalFlat> {
    let columns = centre.len();
    let mut centroid = Centroid::new(centre);
    neighbours.iter().for_each(|neighbour| centroid.add(neighbour.values, neighbour.count));
    let mean = centroid.mean();
    let (mut scatter, mut offset) = (Scatter::new(columns), vec![0.0; columns]);
    for Neighbour { values, count } in neighbours {
        (0..columns).for_each(|column| offset[column] = values[column] - mean[column]);
        scatter.add(&offset, count / centroid.count());
    }
    let whole = LocalFlat { dimensionality: columns, directions: Vec::new() };
    let Some(components) = scatter.components()? else { return Ok(whole) };
    let total: f64 = components.variances.iter().sum();
    let mut explained = 0.0;
    let last = components.variances[..columns - 1].iter().position(|variance| {
        explained += variance;
        explained / total >= alpha
    });
    Ok(last.map_or(whole, |last| LocalFlat {
        dimensionality: last + 1,
        directions: components.directions[..(last + 1) * columns].to_vec(),
    }))
}

/// The `count` directions that lie best within all these flats. Principal components of the rows
/// themselves would not do, as a cluster may be several parallel flats.
fn shared_directions<'a>(
    flats: impl Iterator<Item = &'a LocalFlat>,
    columns: usize,
    count: usize,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let mut scatter = Scatter::new(columns);
    for flat in flats {
        flat.directions.chunks_exact(columns).for_each(|direction| scatter.add(direction, 1.0));
        workers.advance(0)?;
    }
    let directions = scatter.components()?.map(|components| components.directions);
    Ok(directions.map_or_else(Vec::new, |all| all[..count * columns].to_vec()))
}
