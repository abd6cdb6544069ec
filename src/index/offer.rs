//! The rule by which fitted points compete for a new row. Searches only decide which pairs it need
//! not see.
//!
//! A point offers `max(its core distance, their distance)` within `max_eps`, rounded as in the walk.
//! Among equal offers the lowest row wins. A point at distance zero is noted too, whatever it offers.

use std::sync::OnceLock;

use super::rows::{Rows, SWEEP, Tolerance};
use crate::input::NONE;
use crate::metric::scale::Scale;
use crate::runtime::{Workers, memory, spans};
use crate::{Result, Sparse};

/// A given distance counts as zero if it is a rounding error, and at most this share of the fitted
/// row's core distance.
const NEGLIGIBLE: f64 = 1e-2;

/// The best offer so far to one new row.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cheapest {
    pub level: f64,
    pub row: u32,
    /// A point can match it only if its key and its core key are within this.
    pub bound: f64,
    /// The key and the number of the fitted row that equals the new one, or [`NONE`].
    pub equal: (f64, u32),
}

impl Cheapest {
    /// The best of the offers from two sets of points.
    pub fn merged(self, other: Self) -> Self {
        let best = if (other.level, other.row) < (self.level, self.row) { other } else { self };
        Self { equal: if other.equal < self.equal { other.equal } else { self.equal }, ..best }
    }
}

/// What the fitted points offer, by point.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Offerers {
    rows: Vec<u32>,
    core_distances: Vec<f64>,
    /// Lower bounds on the keys that the core distances came from.
    pub core_keys: Vec<f64>,
    scale: Scale,
    max_key: f64,
    /// The largest key between equal rows.
    pub zero_key: f64,
    /// For a tree, the least core key in each node.
    #[serde(skip)]
    pub(super) by_node: OnceLock<Vec<f64>>,
}

impl Offerers {
    /// Point `i` is row `rows[i]`. `core_distances` is indexed by row.
    pub fn new(
        rows: &[u32],
        core_distances: &[f64],
        scale: Scale,
        max_eps: f64,
        zero_key: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let core_distances =
            workers.tabulate(rows.len(), |point| core_distances[rows[point] as usize])?;
        let core_keys =
            workers.tabulate(rows.len(), |point| scale.keys_around(core_distances[point])[0])?;
        let (rows, max_key) =
            (workers.tabulate(rows.len(), |point| rows[point])?, scale.largest_key_within(max_eps));
        Ok(Self {
            rows,
            core_distances,
            core_keys,
            scale,
            max_key,
            zero_key,
            by_node: OnceLock::new(),
        })
    }

    /// Those of some consecutive points.
    pub fn part(&self, points: std::ops::Range<usize>) -> Self {
        Self {
            rows: self.rows[points.clone()].to_vec(),
            core_distances: self.core_distances[points.clone()].to_vec(),
            core_keys: self.core_keys[points].to_vec(),
            by_node: OnceLock::new(),
            ..*self
        }
    }

    pub fn nothing(&self) -> Cheapest {
        Cheapest {
            level: f64::INFINITY,
            row: NONE,
            bound: self.max_key,
            equal: (f64::INFINITY, NONE),
        }
    }

    /// Whether a point whose key is at least `low` can equal the new row, or offer within `bound`.
    #[inline(always)]
    pub fn may_matter(&self, point: usize, low: f64, bound: f64) -> bool {
        (low <= bound) & (self.core_keys[point] <= bound) | (low <= self.zero_key)
    }

    #[inline(always)]
    fn level(&self, point: usize, key: f64) -> f64 {
        let core_distance = self.core_distances[point];
        if key <= self.core_keys[point] {
            core_distance
        } else {
            self.scale.level(key).max(core_distance)
        }
    }

    /// [`Cheapest::bound`], if the best offer is that of a point whose key is at most `high`.
    #[inline(always)]
    pub fn bound_from(&self, point: usize, high: f64) -> f64 {
        self.scale.keys_around(self.level(point, high))[1].min(self.max_key)
    }

    /// Takes the offer of `point`, which is `key` away, if it is the best so far.
    #[inline(always)]
    pub fn consider(&self, point: usize, key: f64, cheapest: &mut Cheapest) {
        if key <= self.zero_key {
            self.note_equal(point, key, cheapest);
        }
        if key > cheapest.bound || self.core_keys[point] > cheapest.bound {
            return;
        }
        let level = self.level(point, key);
        if level < f64::INFINITY && (level, self.rows[point]) < (cheapest.level, cheapest.row) {
            let bound = self.scale.keys_around(level)[1].min(self.max_key);
            *cheapest = Cheapest { level, row: self.rows[point], bound, ..*cheapest };
        }
    }

    fn note_equal(&self, point: usize, key: f64, cheapest: &mut Cheapest) {
        if (key, self.rows[point]) < cheapest.equal {
            cheapest.equal = (key, self.rows[point]);
        }
    }

    /// [`Self::consider`], for a distance that may be off by the tolerance.
    #[inline(always)]
    fn consider_given(&self, point: usize, key: f64, tolerance: f64, cheapest: &mut Cheapest) {
        if key <= tolerance && key <= NEGLIGIBLE * self.core_distances[point] {
            self.note_equal(point, key, cheapest);
        }
        self.consider(point, key, cheapest);
    }

    /// The cheapest offers to the first `len` queries of `rows`, whose targets are these points.
    pub fn along_rows(
        &self,
        rows: &dyn Rows,
        len: usize,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        memory::expect(workers.threads() * self.rows.len(), size_of::<f64>())?;
        let (scratch, zero) = (
            || vec![0.0; self.rows.len()],
            rows.tolerance().map_or(self.zero_key, |given| given.0),
        );
        let parts = workers.map_with(spans(len, 16), scratch, |lows, queries| {
            let cheapest = |query| {
                rows.fill(query, lows, workers.arch)?;
                let mut cheapest = self.nothing();
                let chunks = lows.chunks(SWEEP).zip(self.core_keys.chunks(SWEEP));
                for (chunk, (lows, cores)) in chunks.enumerate() {
                    let bound = cheapest.bound;
                    let is_near = |(&low, &core): (&f64, &f64)| {
                        (low <= bound) & (core <= bound) | (low <= zero)
                    };
                    if !lows.iter().zip(cores).fold(false, |any, pair| any | is_near(pair)) {
                        continue;
                    }
                    for (point, pair) in (chunk * SWEEP..).zip(lows.iter().zip(cores)) {
                        if is_near(pair) {
                            self.consider_given(
                                point,
                                rows.exact(query, point, *pair.0),
                                zero,
                                &mut cheapest,
                            );
                        }
                    }
                }
                workers.advance(1).map(|()| cheapest)
            };
            queries.map(cheapest).collect::<Result<Vec<_>>>()
        })?;
        Ok(parts.concat())
    }

    /// The cheapest offers along a graph of checked distances from the new rows to these points.
    pub fn along_edges(&self, graph: Sparse, workers: &Workers) -> Result<Vec<Cheapest>> {
        let tolerance = Tolerance::of(graph.values()).0;
        let parts = workers.map(spans(graph.rows(), 256), |queries| {
            workers.advance(queries.len())?;
            let cheapest = |query| {
                let ((targets, distances), mut cheapest) = (graph.row(query), self.nothing());
                for (&target, &distance) in targets.iter().zip(distances) {
                    self.consider_given(target as usize, distance, tolerance, &mut cheapest);
                }
                cheapest
            };
            Ok(queries.map(cheapest).collect::<Vec<_>>())
        })?;
        Ok(parts.concat())
    }
}
