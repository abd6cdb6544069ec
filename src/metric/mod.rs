//! Distances, and the rule by which they are rounded.
//!
//! A metric on coordinates is three things: a change to each row on its own ([`prepare`]), a
//! formula that makes a key from two rows ([`kernel`]), and a monotone map from keys to distances
//! ([`scale`]). No search knows more of a metric than that.

pub(crate) mod bits;
pub(crate) mod kernel;
mod keys;
mod periodic;
pub(crate) mod prepare;
pub(crate) mod scale;

pub use bits::BooleanMetric;

use bits::Sets;
use prepare::Geometry;
use scale::{Scale, Shape};

/// A metric, resolved for one data set.
#[derive(Debug, Clone)]
pub(crate) enum Formula {
    Numbers(Geometry),
    Sets(Sets),
}

impl Formula {
    pub fn scale(&self) -> Scale {
        match self {
            Self::Numbers(geometry) => geometry.scale,
            Self::Sets(_) => Scale::new(Shape::Identity, 1.0),
        }
    }

    /// Whether a row is at distance zero from its copies, so that they can be collapsed into one.
    #[inline(always)]
    pub fn collapses(&self, row: &[f64]) -> bool {
        match self {
            Self::Numbers(geometry) => geometry.collapses(row),
            Self::Sets(sets) => sets.metric != BooleanMetric::RussellRao,
        }
    }

    /// The largest key that rounding can leave between equal rows.
    pub fn zero_key(&self) -> f64 {
        match self {
            Self::Numbers(geometry) => geometry.kernel.zero_key(),
            Self::Sets(_) => 0.0,
        }
    }

    /// Sets `keys` to the keys from one dense row to others.
    pub fn keys_from<'a>(
        &self,
        row: &'a [f64],
        others: impl Iterator<Item = &'a [f64]>,
        keys: &mut [f64],
    ) {
        match self {
            Self::Numbers(geometry) => geometry.kernel.keys_from(row, others, keys),
            Self::Sets(sets) => {
                keys.iter_mut().zip(others).for_each(|(key, other)| *key = sets.between(row, other))
            }
        }
    }
}

/// A distance between two rows of features. The formulas are SciPy's.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `sqrt(Σ (a - b)²)`.
    #[default]
    Euclidean,
    /// `Σ (a - b)²`.
    SquaredEuclidean,
    /// `Σ |a - b|`.
    Manhattan,
    /// `max |a - b|`.
    Chebyshev,
    /// `(Σ w |a - b|^p)^(1/p)`.
    Minkowski {
        /// The exponent, which is positive and may be infinite.
        p: f64,
        /// A non-negative weight for each column; all ones if `None`.
        weights: Option<Vec<f64>>,
    },
    /// [`Self::Minkowski`] in a periodic box, where each difference is taken the shorter way round.
    /// Values outside the box are wrapped into it. Dense only.
    Periodic {
        /// The exponent, which is positive and may be infinite.
        p: f64,
        /// A non-negative weight for each column; all ones if `None`.
        weights: Option<Vec<f64>>,
        /// The positive period of each column. An infinite one leaves its column open.
        boxsize: Vec<f64>,
    },
    /// `sqrt(Σ (a - b)² / v)`.
    StandardisedEuclidean {
        /// A positive variance for each column.
        variances: Vec<f64>,
    },
    /// The Euclidean distance after each row `x` has become `(x - origin) · factor`. Dense only.
    Mahalanobis {
        /// Any point near the data. It only keeps digits from cancelling.
        origin: Vec<f64>,
        /// A square matrix `L`, row after row, such that `L Lᵀ` is the inverse covariance.
        factor: Vec<f64>,
    },
    /// The angle between points on a sphere, given as latitude and longitude in radians. Dense only.
    Haversine,
    /// [`Self::Haversine`] in other units: the length of the arc on a sphere. Dense only.
    GreatCircle {
        /// That of the sphere, such as 6371 for kilometres on the Earth.
        radius: f64,
        /// Whether latitude and longitude are in degrees, and not in radians.
        degrees: bool,
    },
    /// One minus the cosine of the angle. A row of zeros is at distance 1 from every other row.
    Cosine,
    /// The cosine distance after removing each row's mean. Dense only.
    Correlation,
    /// `Σ |a - b| / (|a| + |b|)`, leaving out the columns where both are zero.
    Canberra,
    /// `Σ |a - b| / Σ (a + b)`, for values that are not negative. Rows of zeros are at distance 0
    /// from each other.
    BrayCurtis,
    /// The share of columns that differ.
    Hamming,
    /// A distance between sets. Any value but zero counts as true.
    Boolean(BooleanMetric),
}
