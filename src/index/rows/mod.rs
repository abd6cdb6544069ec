//! Keys a whole row at a time: quadratic time and linear memory, for any distance at all.

mod given;
mod sparse;

use pulp::Arch;

use crate::Result;
use crate::neighbours::{Candidate, Density, Pool};
use crate::runtime::vectorised;

pub(crate) use given::{FunctionRows, HalfRows, MatrixRows, Tolerance, first_row};
pub(crate) use sparse::{SparseRows, SparseTargets};

/// The keys from some *queries* to some *targets*. In a fit, both are the points.
pub(crate) trait Rows: Sync {
    /// Sets `keys` to the keys from `query` to all targets, or to lower bounds on them.
    fn fill(&self, query: usize, keys: &mut [f64], arch: Arch) -> Result<()>;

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

/// Keys are tested this many at a time, as nearly all fail.
pub(crate) const SWEEP: usize = 16;

/// Fills `pool` with the neighbourhood of `point`, whose row is `keys`. It includes the point itself if
/// that `is_target`.
pub(crate) fn neighbourhood(
    rows: &dyn Rows,
    (point, is_target): (usize, bool),
    density: &Density,
    keys: &[f64],
    pool: &mut Pool,
    keeps_ties: bool,
    arch: Arch,
) {
    pool.reset(density);
    let own = if is_target { point } else { usize::MAX };
    if is_target {
        pool.push(Candidate::exact(
            if rows.has_diagonal() { keys[point] } else { 0.0 },
            point as u32,
        ));
    }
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
                    if low <= bound && target != own {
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
