//! The rule by which fitted points compete for a new row.

use crate::Result;
use crate::index::rows::{Rows, SWEEP, Tolerance};
use crate::input::NONE;
use crate::metric::scale::Scale;
use crate::runtime::{Workers, memory, spans};

/// A share of a core distance that only rounding errors stay below.
const NEGLIGIBLE: f64 = 1e-2;

/// The best offer so far to one new row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cheapest {
    pub level: f64,
    row: u32,
    /// A point can match it only if its key and its core key are within this.
    pub bound: f64,
    /// The fitted row that equals the new one, or [`NONE`].
    pub equal: u32,
}

impl Cheapest {
    pub fn source(&self) -> isize {
        self.row as i32 as isize
    }
}

/// The fitted points, in the order of a search.
pub(super) struct Offerers {
    pub rows: Vec<u32>,
    core_distances: Vec<f64>,
    /// Lower bounds on the keys that the core distances came from.
    pub core_keys: Vec<f64>,
    pub scale: Scale,
    max_key: f64,
}

impl Offerers {
    /// Point `i` is row `rows[i]`. `core_distances` is indexed by row.
    pub fn new(
        rows: Vec<u32>,
        core_distances: &[f64],
        scale: Scale,
        max_eps: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let core_distances =
            workers.tabulate(rows.len(), |point| core_distances[rows[point] as usize])?;
        let core_keys =
            workers.tabulate(rows.len(), |point| scale.keys_around(core_distances[point])[0])?;
        Ok(Self {
            rows,
            core_distances,
            core_keys,
            scale,
            max_key: scale.largest_key_within(max_eps),
        })
    }

    pub fn nothing(&self) -> Cheapest {
        Cheapest { level: f64::INFINITY, row: NONE, bound: self.max_key, equal: NONE }
    }

    /// Takes the offer of `point`, which is `key` away, if it is the best so far.
    #[inline(always)]
    pub fn consider(&self, point: usize, key: f64, cheapest: &mut Cheapest) {
        if key > cheapest.bound || self.core_keys[point] > cheapest.bound {
            return;
        }
        let core_distance = self.core_distances[point];
        let level = if key <= self.core_keys[point] {
            core_distance
        } else {
            self.scale.level(key).max(core_distance)
        };
        if (level, self.rows[point]) < (cheapest.level, cheapest.row) {
            let bound = self.scale.keys_around(level)[1].min(self.max_key);
            *cheapest = Cheapest { level, row: self.rows[point], bound, ..*cheapest };
        }
    }

    /// The row that a new row repeats, given its distances to the points. A distance counts as zero
    /// if it is within the tolerance, and vanishes beside that row's core distance.
    pub fn equal_row(
        &self,
        distances: impl Iterator<Item = (u32, f64)>,
        tolerance: Tolerance,
    ) -> u32 {
        let is_zero = |&(point, distance): &(u32, f64)| {
            distance <= tolerance.0 && distance <= NEGLIGIBLE * self.core_distances[point as usize]
        };
        let nearest = distances.filter(is_zero).min_by(|a, b| a.1.total_cmp(&b.1));
        nearest.map_or(NONE, |(point, _)| self.rows[point as usize])
    }

    /// The cheapest offers to the first `len` queries of `rows`, whose targets are these points.
    pub fn along_rows(
        &self,
        rows: &dyn Rows,
        len: usize,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        memory::expect(workers.threads() * self.rows.len(), size_of::<f64>())?;
        let scratch = || vec![0.0; self.rows.len()];
        let parts = workers.map_with(spans(len, 16), scratch, |lows, queries| {
            let cheapest = |query| {
                rows.fill(query, lows, workers.arch)?;
                let mut cheapest = self.nothing();
                let chunks = lows.chunks(SWEEP).zip(self.core_keys.chunks(SWEEP));
                for (chunk, (lows, cores)) in chunks.enumerate() {
                    let bound = cheapest.bound;
                    let is_near = |(&low, &core): (&f64, &f64)| (low <= bound) & (core <= bound);
                    if !lows.iter().zip(cores).fold(false, |any, pair| any | is_near(pair)) {
                        continue;
                    }
                    for (point, pair) in (chunk * SWEEP..).zip(lows.iter().zip(cores)) {
                        if is_near(pair) {
                            self.consider(point, rows.exact(query, point, *pair.0), &mut cheapest);
                        }
                    }
                }
                if let Some(tolerance) = rows.tolerance() {
                    cheapest.equal = self.equal_row((0..).zip(lows.iter().copied()), tolerance);
                }
                workers.advance(1).map(|()| cheapest)
            };
            queries.map(cheapest).collect::<Result<Vec<_>>>()
        })?;
        Ok(parts.concat())
    }
}
