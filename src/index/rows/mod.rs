//! Keys a whole row at a time: quadratic time and linear memory, for any distance at all.

mod bits;
mod dense;
mod given;
mod sparse;

use std::ops::Range;

use pulp::Arch;

use super::Density;
use super::pool::{Candidate, Pool};
use crate::Result;
use crate::runtime::vectorised;

pub(crate) use bits::{BitRows, Bits};
pub(crate) use dense::DenseRows;
pub use given::DistanceFunction;
pub(crate) use given::{FunctionRows, HalfRows, MatrixRows, Tolerance};
pub(crate) use sparse::{Formula, SparseRows};

/// The keys from some *queries* to some *targets*. In a fit, both are the points.
pub(crate) trait Rows: Sync {
    /// Sets `keys` to the keys from `query` to all targets, or to lower bounds on them.
    fn fill(&self, query: usize, keys: &mut [f64], arch: Arch) -> Result<()>;

    /// [`Self::fill`] for several queries, row after row.
    fn fill_each(&self, queries: &[u32], keys: &mut [f64], arch: Arch) -> Result<()> {
        let mut rows = keys.chunks_mut(keys.len() / queries.len()).zip(queries);
        rows.try_for_each(|(keys, &query)| self.fill(query as usize, keys, arch))
    }

    /// The words of each target that a row reads. If it is not zero, any thread may fill any row at
    /// any time.
    fn width(&self) -> usize {
        0
    }

    /// The key for which [`Self::fill`] gave `bound`.
    fn exact(&self, _query: usize, _target: usize, bound: f64) -> f64 {
        bound
    }

    /// Whether a point's key to itself is what the row says, and not zero.
    fn has_diagonal(&self) -> bool {
        false
    }

    /// The rounding error of the keys, if they are distances that the caller gave.
    fn tolerance(&self) -> Option<Tolerance> {
        None
    }
}

/// Rows of exact keys that can be had in parts, which is what a scan needs.
pub(crate) trait Segments: Sync {
    /// Sets `keys`, row after row, to the keys from `queries` to `targets`.
    fn segments(&self, queries: &[u32], targets: Range<usize>, keys: &mut [f64], arch: Arch);

    /// The size of a target.
    fn words(&self) -> usize;

    /// Sets `keys[i]` to the key from `query` to `targets[i]`.
    fn keys(&self, query: u32, targets: &[u32], keys: &mut [f64]);
}

impl<R: Segments> Rows for R {
    fn fill(&self, query: usize, keys: &mut [f64], arch: Arch) -> Result<()> {
        self.fill_each(&[query as u32], keys, arch)
    }

    fn fill_each(&self, queries: &[u32], keys: &mut [f64], arch: Arch) -> Result<()> {
        self.segments(queries, 0..keys.len() / queries.len(), keys, arch);
        Ok(())
    }

    fn width(&self) -> usize {
        self.words()
    }
}

impl<R: Segments> Segments for &R {
    fn words(&self) -> usize {
        R::words(self)
    }

    fn segments(&self, queries: &[u32], targets: Range<usize>, keys: &mut [f64], arch: Arch) {
        R::segments(self, queries, targets, keys, arch);
    }

    fn keys(&self, query: u32, targets: &[u32], keys: &mut [f64]) {
        R::keys(self, query, targets, keys);
    }
}

/// Keys are tested this many at a time, as nearly all fail.
pub(crate) const SWEEP: usize = 16;

/// Fills `pool` with the neighbourhood of `point`, itself included. `keys` is its row.
pub(crate) fn neighbourhood(
    rows: &dyn Rows,
    point: usize,
    density: &Density,
    keys: &[f64],
    pool: &mut Pool,
    keeps_ties: bool,
    arch: Arch,
) {
    pool.reset(density);
    let own_key = if rows.has_diagonal() { keys[point] } else { 0.0 };
    pool.push(Candidate::exact(own_key, point as u32));
    vectorised(
        arch,
        #[inline(always)]
        || {
            let mut bound = pool.bound;
            for (chunk, lows) in keys.chunks(SWEEP).enumerate() {
                if lows
                    .first_chunk::<SWEEP>()
                    .is_some_and(|lows| !lows.iter().fold(false, |any, &low| any | (low <= bound)))
                {
                    continue;
                }
                for (target, &low) in (chunk * SWEEP..).zip(lows) {
                    if low <= bound && target != point {
                        pool.push(Candidate::exact(rows.exact(point, target, low), target as u32));
                    }
                }
                if pool.is_full() {
                    pool.thin(density);
                    bound =
                        if keeps_ties { pool.bound } else { pool.bound.min(pool.core.next_down()) };
                }
            }
        },
    );
    pool.thin(density);
}
