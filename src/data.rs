//! What can be clustered.

use crate::error::ensure;
use crate::points::Points;
use crate::{BooleanMetric, Dense, DistanceFunction, Metric, Result, RowStore, Shards, Sparse};

/// Rows, and the way to their distances.
///
/// Precomputed distances need not be symmetric: row `p` holds the distances from `p`. They must not
/// be negative or NaN, and an infinite one means that there is no edge.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Data<'a> {
    /// Dense features, which must be finite.
    Dense(Dense<'a>, &'a Metric),
    /// Dense features of another type than `f64`, or in a store of the caller's. They are widened
    /// as they are read, so the result is that of [`Self::Dense`], with no copy of wide rows.
    Stored(&'a dyn RowStore, &'a Metric),
    /// Dense features on other machines. The result is that of [`Self::Dense`].
    Spread(&'a dyn Shards, &'a Metric),
    /// Sparse features, which must be finite. The result is that of the dense form.
    Sparse(Sparse<'a>, &'a Metric),
    /// Dense boolean features, a byte each. Any byte but zero counts as true.
    Flags(Dense<'a, u8>, BooleanMetric),
    /// A matrix of distances.
    Matrix(Dense<'a>),
    /// A matrix of distances in single precision.
    Matrix32(Dense<'a, f32>),
    /// Distances along the stored entries only. A missing diagonal entry is zero.
    Graph(Sparse<'a>),
    /// Distances that the caller computes.
    Function(&'a dyn DistanceFunction),
}

/// Dense features under the Euclidean distance.
impl<'a> From<Dense<'a>> for Data<'a> {
    fn from(points: Dense<'a>) -> Self {
        Self::Dense(points, &Metric::Euclidean)
    }
}

/// Dense features of any type under the Euclidean distance.
impl<'a, S: RowStore> From<&'a S> for Data<'a> {
    fn from(rows: &'a S) -> Self {
        Self::Stored(rows, &Metric::Euclidean)
    }
}

impl Data<'_> {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Dense(matrix, _) | Self::Matrix(matrix) => matrix.rows(),
            Self::Sparse(matrix, _) | Self::Graph(matrix) => matrix.rows(),
            Self::Stored(store, _) => store.rows(),
            Self::Spread(shards, _) => shards.rows(),
            Self::Flags(matrix, _) => matrix.rows(),
            Self::Matrix32(matrix) => matrix.rows(),
            Self::Function(function) => function.rows(),
        }
    }

    /// The number of columns of features; `None` for distances.
    pub(crate) fn features(&self) -> Option<usize> {
        match self {
            Self::Dense(matrix, _) => Some(matrix.columns()),
            Self::Sparse(matrix, _) => Some(matrix.columns()),
            Self::Stored(store, _) => Some(store.columns()),
            Self::Spread(shards, _) => Some(shards.columns()),
            Self::Flags(matrix, _) => Some(matrix.columns()),
            Self::Matrix(_) | Self::Matrix32(_) | Self::Graph(_) | Self::Function(_) => None,
        }
    }

    /// The rows, if they are dense features.
    pub(crate) fn points(&self) -> Option<Points<'_>> {
        match self {
            &Self::Dense(rows, _) => Some(rows.into()),
            &Self::Stored(store, _) => Some(Points::stored(store)),
            &Self::Spread(shards, _) => Some(Points::remote(shards)),
            Self::Flags(rows, _) => Some(Points::stored(rows)),
            _ => None,
        }
    }

    /// The metric, if the rows are features.
    pub(crate) fn metric(&self) -> Option<Metric> {
        match *self {
            Self::Dense(_, metric)
            | Self::Stored(_, metric)
            | Self::Spread(_, metric)
            | Self::Sparse(_, metric) => Some(metric.clone()),
            Self::Flags(_, metric) => Some(Metric::Boolean(metric)),
            _ => None,
        }
    }

    /// The number of values, which says how many threads are worth starting.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Dense(matrix, _) | Self::Matrix(matrix) => matrix.values().len(),
            Self::Sparse(matrix, _) | Self::Graph(matrix) => matrix.values().len(),
            Self::Stored(store, _) => store.rows().saturating_mul(store.columns()),
            Self::Spread(shards, _) => shards.rows().saturating_mul(shards.columns()),
            Self::Flags(matrix, _) => matrix.values().len(),
            Self::Matrix32(matrix) => matrix.values().len(),
            // The function is called on the caller's thread only.
            Self::Function(_) => 0,
        }
    }

    /// Checks that precomputed distances are to `targets` rows.
    pub(crate) fn check_targets(&self, targets: usize) -> Result<()> {
        let columns = match self {
            Self::Matrix(matrix) => matrix.columns(),
            Self::Matrix32(matrix) => matrix.columns(),
            Self::Graph(matrix) => matrix.columns(),
            _ => targets,
        };
        ensure!(
            columns == targets,
            "precomputed distances need one column for each of the {targets} fitted rows, but have {columns}"
        );
        Ok(())
    }
}
