//! A search over all pairs, a tile at a time, for data on which a tree cannot prune.
//!
//! A *filter* bounds the keys between some rows and a tile in single precision: by integer [`codes`]
//! where a key is a sum of squares, and otherwise by the [`exact`] keys. The block [`job`] returns
//! the pairs that the bounds cannot rule out, and only those get their exact key. The self-[`join`],
//! the search for the [`lightest`] edges and each [`query`] are made of such jobs.
//!
//! Time is quadratic and memory is linear. An approximate scan runs only the jobs that its [`probes`]
//! ask for.

mod accelerated;
mod batch;
mod cells;
mod cheapest;
mod codes;
mod cross;
mod exact;
mod frames;
mod gaps;
mod job;
mod join;
mod lightest;
mod partition;
mod probes;
mod products;
mod query;
mod shortlist;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;

use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Index;
use crate::Result;
use crate::metric::Formula;
use crate::neighbours::{Budget, Components, Density, Findings, Neighbourhoods};
use crate::points::{Origin, Points};
use crate::runtime::Workers;
use codes::Codes;
use exact::Exact;
use frames::Frames;
use gaps::Gaps;
use shortlist::Sifter;

pub(crate) use batch::Batch;
pub(crate) use cells::Cells;
pub(crate) use cross::{Candidates, Part};
pub(crate) use frames::Squares;
pub(crate) use partition::Tiling;
pub(crate) use probes::{Lodging, Probes, SCOUT};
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
    /// If there are any, the neighbourhoods and the spanning tree of the points are approximate.
    pub probes: Option<Probes>,
    filter: Filter,
    /// The first exact self-join measures them.
    gaps: OnceLock<Gaps>,
    /// The key that a bound of one stands for.
    pub unit: f64,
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
        // Shortlists then take about a quarter of the memory of wide rows in single precision.
        Ok(Self {
            tiling,
            probes: None,
            filter,
            gaps: OnceLock::new(),
            unit,
            extra_candidates: 0,
            most_room: (points.columns() / 8).max(52),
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
        if !matches!(&self.filter, Filter::Codes(codes) if codes.coder(0).width == Width::Byte) {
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

    /// The scan of these points and then the other's. `points` holds the rows of both, and those of
    /// the other start at `offset`.
    pub fn joined(
        &self,
        other: &Self,
        offset: u32,
        formula: &Formula,
        points: Points,
        workers: &Workers,
    ) -> Result<Self> {
        let tiling = self.tiling.joined(&other.tiling, offset);
        let filter = match (&self.filter, &other.filter) {
            (Filter::Codes(own), Filter::Codes(other)) => Filter::Codes(own.joined(other)),
            _ => Filter::Exact(Exact::new(formula, points, &tiling, workers)?),
        };
        let probes = self.probes.as_ref().zip(other.probes.as_ref());
        let probes = probes.map(|(own, other)| own.joined(other));
        let extra_candidates = self.extra_candidates.max(other.extra_candidates);
        Ok(Self { tiling, probes, filter, gaps: OnceLock::new(), extra_candidates, ..*self })
    }

    pub fn squares(&self) -> Option<&Squares> {
        self.frames().map(|frames| &frames.squares)
    }

    fn frames(&self) -> Option<&Frames> {
        match &self.filter {
            Filter::Codes(codes) => Some(&codes.frames),
            Filter::Exact(_) => None,
        }
    }

    /// A lower bound on the keys between two tiles.
    #[inline(always)]
    fn gap(&self, a: usize, b: usize) -> f32 {
        self.gaps.get().map_or(0.0, |gaps| gaps.floor([a.min(b), a.max(b)]))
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

    /// Sets `keys` to the exact keys from `origin` to some points, after dropping those points that an
    /// estimate shows to be beyond `bound`.
    fn keys_within(
        &self,
        origin: Origin,
        bound: f64,
        points: &mut Vec<u32>,
        keys: &mut Vec<f64>,
    ) -> Result<()> {
        self.points.with_origin(origin, |from| {
            keys.resize(points.len(), 0.0);
            if let Some(squares) = self.scan.squares() {
                self.points.estimate(from, &squares.factors, &self.rows_of(points), keys)?;
                let mut lows = keys.iter().map(|&sum| squares.keys_around(sum)[0]);
                points.retain(|_| lows.next().is_some_and(|low| low <= bound));
                keys.truncate(points.len());
            }
            self.keys_from(Origin::Coordinates(from), points, keys)
        })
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
        join::self_join(self, density, budget, workers)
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

/// A number that looks random, and is the same everywhere.
fn scramble(number: u64) -> u64 {
    Pcg64Mcg::seed_from_u64(number).next_u64()
}

/// At most `count` of the numbers below `len`, in ascending order: one from each equal stretch.
pub(crate) fn spread_sample(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let (len, count) = (len as u64, count.min(len) as u64);
    (0..count).map(move |at| {
        let (start, end) = (at * len / count, (at + 1) * len / count);
        (start + scramble(count << 32 | at) % (end - start)) as usize
    })
}
