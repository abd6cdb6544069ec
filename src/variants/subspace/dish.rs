//! DiSH (Achtert, Böhm, Kriegel, Kröger, Müller-Gorman and Zimek, 2007).
//!
//! A row's tight axes are a large set along all of which at least `min_samples` rows are within
//! `eps` of it, wherever they are along the others.

use super::axis_pairs::AxisPairs;
use super::dish_clusters::extract;
use super::neighbourhoods::{check_count, with_index};
use super::supports::preference_vectors;
use super::walk::walk;
use super::{LevelOrder, SubspaceHierarchy};
use crate::error::ensure;
use crate::{Dense, Reserved, Result, Runtime};

/// How DiSH chooses a row's tight axes. Their *support* is the number of rows within `eps` of the
/// row along all of them, and must be at least `min_samples`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DishStrategy {
    /// Keep adding the axis that leaves the most support; of equals, the lowest.
    #[default]
    Greedy,
    /// The largest set; of equals, that with most support, and then the first in lexicographic
    /// order. It takes at most [`Dish::MAX_EXHAUSTIVE_COLUMNS`] columns.
    Exhaustive,
}

/// The parameters of DiSH, which finds clusters that are parallel to the axes, even where they
/// cross. Its hierarchy is a graph, as a line can lie in two planes.
///
/// ```
/// use optics_rs::{Dense, Dish, Extent};
///
/// // A line along each axis.
/// let steps = (0..20).map(|step| f64::from(step) / 20.0);
/// let values: Vec<f64> = steps.flat_map(|t| [t, 0.52, 0.33, t]).collect();
/// let fit = Dish::new(0.005, 10).fit(Dense::new(&values, 2)?)?;
/// assert_eq!(fit.hierarchy.labels[..4], [0, 1, 0, 1]);
/// assert_eq!(fit.hierarchy.clusters[1].extent, Extent::Axes(vec![1]));
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Dish<'a> {
    /// About half the thickness of a cluster. A gap that exceeds it by a rounding error is within it.
    pub eps: f64,
    /// The least support of a set of tight axes, the row itself included, and the fewest rows in a
    /// cluster. It must well exceed the number of rows that chance puts within `eps` along an axis.
    pub min_samples: usize,
    /// How tight axes are chosen.
    pub strategy: DishStrategy,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

/// The result of [`Dish::fit`].
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct DishFit {
    /// The walk.
    pub order: LevelOrder,
    /// The clusters, in the order in which the walk came upon them.
    pub hierarchy: SubspaceHierarchy,
    /// Row after row, whether each axis is tight.
    pub preference_vectors: Vec<bool>,
}

impl Dish<'_> {
    /// The most columns that the exhaustive strategy takes. Each can double its time.
    pub const MAX_EXHAUSTIVE_COLUMNS: usize = 16;

    /// The greedy strategy, with these parameters.
    pub fn new(eps: f64, min_samples: usize) -> Self {
        Self {
            eps,
            min_samples,
            strategy: DishStrategy::Greedy,
            runtime: Runtime::default(),
            reserved: Reserved,
        }
    }

    /// Orders and clusters the rows.
    ///
    /// # Errors
    /// If the data or a parameter is unusable, there are too many columns for the strategy, memory
    /// runs out, or the monitor stops the fit.
    pub fn fit(&self, points: Dense) -> Result<DishFit> {
        let (eps, columns) = (self.eps, points.columns());
        check_count("min_samples", self.min_samples, points)?;
        ensure!(eps >= 0.0, "eps must not be negative or NaN, but is {eps}");
        ensure!(
            self.strategy == DishStrategy::Greedy || columns <= Self::MAX_EXHAUSTIVE_COLUMNS,
            "the exhaustive strategy takes at most {} columns, not {columns}: use the greedy one",
            Self::MAX_EXHAUSTIVE_COLUMNS
        );
        // In binary, 0.31 - 0.30 is a little more than 0.01.
        let eps = eps * (1.0 + 1e-9);
        let dish = &Self { eps, ..*self };
        with_index(points, None, self.runtime, &mut |space, workers| {
            let preference_vectors = preference_vectors(points, dish, &space.groups, workers)?;
            let preferences = Dense::new(&preference_vectors, columns)?;
            let pairs =
                AxisPairs::<true>::new(points, preferences, 2.0 * eps, &space.groups, workers)?;
            let order = walk(&pairs, self.min_samples, workers)?;
            let hierarchy = extract(points, preferences, &order, dish, &space.groups, workers)?;
            Ok(DishFit { order, hierarchy, preference_vectors })
        })
    }
}
