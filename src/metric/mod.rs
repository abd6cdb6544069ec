//! Distances, and the rule by which they are rounded.
//!
//! A metric on coordinates is three things: a change to each row on its own, a formula that makes a
//! key from two rows ([`kernel`]), and a monotone map from keys to distances ([`scale`]). The
//! [`catalogue`] names them for each metric, and [`prepare`] applies them to one data set. No search
//! knows more of a metric than that.

pub(crate) mod bits;
mod catalogue;
mod fold;
pub(crate) mod kernel;
mod keys;
mod periodic;
pub(crate) mod prepare;
pub(crate) mod scale;

pub use bits::BooleanMetric;
pub use catalogue::Metric;
#[cfg(feature = "python")]
pub(crate) use catalogue::NAMED;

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
