//! A search over all pairs, a tile at a time, for data on which a tree cannot prune.
//!
//! A *filter* bounds the keys between some rows and a tile in single precision: by integer [`codes`]
//! where a key is a sum of squares, and otherwise by the [`exact`] keys. The block [`job`] returns
//! the pairs that the bounds cannot rule out, and only those get their exact key. The self-[`join`],
//! the search for the [`lightest`] edges and each [`query`] are made of such jobs.
//!
//! Time is quadratic and memory is linear.

mod cheapest;
mod codes;
mod exact;
mod frames;
mod job;
mod join;
mod lightest;
mod partition;
mod products;
mod query;
mod shortlist;
#[cfg(test)]
mod tests;

use super::{Budget, Components, Density, Findings, Index, Neighbourhoods};
use crate::Result;
use crate::metric::Formula;
use crate::points::{Origin, Points};
use crate::runtime::Workers;
use codes::Codes;
use exact::Exact;
use frames::Frames;
use shortlist::Sifter;

pub(crate) use frames::Squares;
pub(crate) use job::Batch;
pub(crate) use join::Floors;
pub(crate) use partition::Tiling;
pub(crate) use products::Width;
pub(crate) use shortlist::Entry;

/// A bound from here on says nothing of a key, which may be beyond single precision.
const UNBOUNDED: f32 = 1e37;

#[derive(Debug)]
enum Filter {
    Codes(Codes),
    Exact(Exact),
}

/// What a scan keeps of the points. Their rows stay with the caller.
#[derive(Debug)]
pub(crate) struct Scan {
    pub tiling: Tiling,
    filter: Filter,
    /// The key that a bound of one stands for.
    unit: f64,
    /// The candidates that a point is expected to have beyond its neighbours, and the room that a
    /// shortlist may take without counting towards the budget.
    extra_candidates: usize,
    most_room: usize,
}

/// A scan with the rows that it was made of.
#[derive(Clone, Copy)]
pub(crate) struct Scanner<'a> {
    pub scan: &'a Scan,
    pub points: Points<'a>,
    pub formula: &'a Formula,
    pub arch: pulp::Arch,
}

impl Scan {
    /// Codes of this width filter the pairs, if the formula allows it.
    pub fn new(
        formula: &Formula,
        points: Points,
        tiling: Tiling,
        width: Width,
        workers: &Workers,
    ) -> Result<Self> {
        let squares =
            if let Formula::Numbers(geometry) = formula { Squares::of(geometry) } else { None };
        let (unit, filter) = match squares {
            Some(squares) => {
                let frames = Frames::new(squares, points, &tiling, workers)?;
                (
                    frames.squares.unit,
                    Filter::Codes(Codes::new(width, frames, points, &tiling, workers)?),
                )
            }
            None => {
                let exact = Exact::new(formula, points, &tiling, workers)?;
                (exact.unit, Filter::Exact(exact))
            }
        };
        // Shortlists then take at most 0.4 of the memory of wide rows in single precision.
        Ok(Self {
            tiling,
            filter,
            unit,
            extra_candidates: 0,
            most_room: (points.columns() / 5).max(76),
        })
    }

    /// Measures how many pairs its 8-bit codes leave to verify for each point, and takes finer codes if
    /// that is more than `affordable`.
    pub fn tuned(
        mut self,
        formula: &Formula,
        points: Points,
        density: &Density,
        affordable: usize,
        workers: &Workers,
    ) -> Result<Self> {
        if !matches!(&self.filter, Filter::Codes(codes) if codes.coder.width == Width::Byte) {
            return Ok(self);
        }
        let candidates = Scanner { scan: &self, points, formula, arch: workers.arch }
            .mean_candidates(density, workers)?;
        self.extra_candidates = candidates.saturating_sub(density.typical_size);
        self.filter = match self.filter {
            Filter::Codes(Codes { frames, tiles, .. }) if self.extra_candidates > affordable => {
                drop(tiles);
                self.extra_candidates = 0;
                Filter::Codes(Codes::new(Width::TwoBytes, frames, points, &self.tiling, workers)?)
            }
            filter => filter,
        };
        Ok(self)
    }

    fn frames(&self) -> Option<&Frames> {
        match &self.filter {
            Filter::Codes(codes) => Some(&codes.frames),
            Filter::Exact(_) => None,
        }
    }

    /// A key in the scan's units, rounded up. It is finite, unlike the padding of a tile.
    #[inline(always)]
    pub fn above(&self, key: f64) -> f32 {
        ((key / self.unit) as f32).next_up().min(f32::MAX)
    }

    /// A key in the scan's units, rounded down.
    #[inline(always)]
    pub fn below(&self, key: f64) -> f32 {
        ((key / self.unit) as f32).next_down().clamp(0.0, UNBOUNDED)
    }

    /// The key that an upper bound stands for.
    #[inline(always)]
    pub fn key_above(&self, high: f32) -> f64 {
        if high < UNBOUNDED { f64::from(high) * self.unit } else { f64::MAX }
    }

    /// The key that a lower bound stands for.
    #[inline(always)]
    pub fn key_below(&self, low: f32) -> f64 {
        f64::from(low.max(0.0)) * self.unit
    }
}

impl Scanner<'_> {
    fn rows_of(&self, points: &[u32]) -> Vec<u32> {
        points.iter().map(|&point| self.scan.tiling.rows[point as usize]).collect()
    }

    /// Sets `keys` to the exact keys from `origin` to some points.
    pub fn keys_from(&self, origin: Origin, points: &[u32], keys: &mut [f64]) -> Result<()> {
        self.points.keys(self.formula, origin, &self.rows_of(points), keys)
    }

    /// The most rows for one batch, whose coordinates then take at most 4 MB.
    pub fn most_rows(&self) -> usize {
        ((1 << 19) / self.points.columns()).max(48)
    }

    fn sifter<'a>(&'a self, density: &'a Density, keeps_ties: bool) -> Sifter<'a> {
        let least = density.typical_size.saturating_mul(2).saturating_add(16);
        let room = least
            .saturating_add(4 * self.scan.extra_candidates)
            .min(self.scan.most_room)
            .max(least);
        Sifter { scanner: self, density, room, keeps_ties }
    }
}

impl Index for Scanner<'_> {
    fn rows(&self) -> &[u32] {
        &self.scan.tiling.rows
    }

    fn keys(&self, point: u32, others: &[u32], keys: &mut [f64]) -> Result<()> {
        self.keys_from(Origin::Row(self.scan.tiling.rows[point as usize]), others, keys)
    }

    fn neighbourhoods(
        &self,
        density: &Density,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>> {
        join::self_join(self, density, budget, &join::Threads, workers)
    }

    fn lightest_edges(
        &self,
        searchers: &[u32],
        components: &Components,
        workers: &Workers,
    ) -> Result<Vec<Findings>> {
        lightest::search(self, searchers, components, workers)
    }
}

/// The sum of a power of two of numbers, by halves, which vectorises.
#[inline(always)]
fn sum_of_lanes<T: Copy + std::ops::AddAssign, const N: usize>(mut sums: [T; N]) -> T {
    let mut half = N / 2;
    while half > 0 {
        for lane in 0..half {
            let other = sums[lane + half];
            sums[lane] += other;
        }
        half /= 2;
    }
    sums[0]
}
