//! The candidates for one row's neighbourhood, at eight bytes each.
//!
//! All rows of a self-join hold theirs at once, so a [`Pool`] each would take more memory than the
//! rows themselves. A shortlist is thinned by the candidates' bounds alone. Only if that leaves too
//! many does it become a pool for a moment, and get exact keys.

use super::{Scanner, Squares, UNBOUNDED};
use crate::Result;
use crate::neighbours::{Candidate, Density, Pool, select_core};
use crate::points::Origin;

/// A point and the bounds on its key. From the top, it has 22 bits of the upper bound, so that entries
/// are ordered by it; 10 bits of the share by which the lower bound is less; and the point.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry(u64);

/// The bits of the least share that an entry can hold, 2⁻¹⁵.
const LEAST_SHARE: u32 = (127 - 15) << 23;

impl Entry {
    /// Both bounds are rounded outwards.
    #[inline(always)]
    pub fn new(low: f32, high: f32, point: u32) -> Self {
        let top = (high.clamp(f32::MIN_POSITIVE, 2.0 * UNBOUNDED).to_bits() >> 9) + 1;
        let high = f32::from_bits(top << 9);
        let share = if high > UNBOUNDED { 1.0 } else { (high - low.max(0.0)) / high };
        let share = (share.to_bits().saturating_sub(LEAST_SHARE) >> 17) + 2;
        Self(u64::from(top << 10 | share) << 32 | u64::from(point))
    }

    #[inline(always)]
    pub fn high(self) -> f32 {
        f32::from_bits(((self.0 >> 42) as u32) << 9)
    }

    #[inline(always)]
    pub fn low(self) -> f32 {
        let share = f32::from_bits((((self.0 >> 32) as u32 % 1024) << 17) + LEAST_SHARE);
        self.high() - self.high() * share
    }

    #[inline(always)]
    pub fn point(self) -> u32 {
        self.0 as u32
    }
}

/// What the shortlists of one search share.
#[derive(Clone, Copy)]
pub(super) struct Sifter<'a> {
    pub scanner: &'a Scanner<'a>,
    pub density: &'a Density<'a>,
    /// The length at which a shortlist is thinned, unless ties have made it longer.
    pub room: usize,
    /// Whether all candidates at the core key are wanted, or only that key.
    pub keeps_ties: bool,
}

#[derive(Debug, Default)]
pub(super) struct Shortlist {
    entries: Vec<Entry>,
    /// The length at which to thin it again.
    full: usize,
    /// The greatest such length that has been charged to a budget.
    charged: usize,
}

impl Shortlist {
    /// A point of the scan is its own first candidate.
    pub fn new(own: Option<u32>, sifter: &Sifter) -> Self {
        // Under a small radius a long list may never fill, so only a short one gets its room at once.
        let mut entries = Vec::with_capacity(sifter.room.min(sifter.scanner.scan.most_room));
        entries.extend(own.map(|point| Entry::new(0.0, 0.0, point)));
        // The first thinning comes early, as there is no limit before it.
        Self { entries, full: sifter.room.min(2 * sifter.density.typical_size + 8), charged: 0 }
    }

    /// The candidates that it has gained room for since the last call, beyond the `free` ones.
    pub fn take_growth(&mut self, free: usize) -> usize {
        let before = self.charged.max(free);
        self.charged = before.max(self.full);
        self.charged - before
    }

    /// Returns whether it is time to [`Self::thin`].
    #[inline(always)]
    pub fn push(&mut self, entry: Entry) -> bool {
        self.entries.push(entry);
        self.entries.len() >= self.full
    }

    /// Drops the candidates that cannot belong to the neighbourhood, and returns the limit for more.
    pub fn thin(
        &mut self,
        origin: Origin,
        own: Option<u32>,
        sifter: &Sifter,
        pool: &mut Pool,
    ) -> Result<f32> {
        let mut limit = self.thin_by_bounds(sifter);
        for wholly in [false, true] {
            if 4 * self.entries.len() > 3 * sifter.room {
                self.settle(origin, own, wholly, sifter, pool)?;
                if wholly && !sifter.keeps_ties {
                    pool.drop_ties(sifter.density);
                }
                let scan = sifter.scanner.scan;
                let entry = |each: &Candidate| {
                    Entry::new(scan.below(each.low()), scan.above(each.key), each.point)
                };
                self.entries.clear();
                self.entries.extend(pool.candidates().iter().map(entry));
                limit = scan.above(pool.bound);
            }
        }
        self.full = sifter.room.max(self.entries.len() + self.entries.len() / 3);
        self.entries.reserve_exact(self.full - self.entries.len());
        Ok(limit)
    }

    pub fn thin_by_bounds(&mut self, sifter: &Sifter) -> f32 {
        let (scan, density) = (sifter.scanner.scan, sifter.density);
        let core = select_core(&mut self.entries, density, |entry| entry.0, |entry| entry.point());
        let limit = scan
            .above(core.map_or(density.max_key, |core| density.bound(scan.key_above(core.high()))));
        let mut kept = 0;
        for at in 0..self.entries.len() {
            let entry = self.entries[at];
            self.entries[kept] = entry;
            kept += usize::from(entry.low() <= limit);
        }
        self.entries.truncate(kept);
        limit
    }

    /// Fills `pool` with the candidates, and [refines](Pool::refine) the most promising ones. If it
    /// is to be settled `wholly`, the others follow. Estimates go first, as they cost less than keys.
    pub fn settle(
        &self,
        origin: Origin,
        own: Option<u32>,
        wholly: bool,
        sifter: &Sifter,
        pool: &mut Pool,
    ) -> Result<()> {
        let Sifter { scanner, density, .. } = *sifter;
        pool.reset(density);
        pool.extend(self.entries.iter().map(|entry| match entry.point() {
            point if Some(point) == own => Candidate::exact(0.0, point),
            point => Candidate::between(
                scanner.scan.key_below(entry.low()),
                scanner.scan.key_above(entry.high()),
                point,
            ),
        }));
        let (mut rows, mut keys) = (Vec::new(), Vec::new());
        let squares = scanner.scan.squares();
        scanner.points.with_origin(origin, |from| {
            let mut refine = |squares: Option<&Squares>, only_promising, pool: &mut Pool| {
                pool.refine(density, only_promising, |points, candidates| {
                    rows.clear();
                    rows.extend(
                        points.iter().map(|&point| scanner.scan.tiling.rows[point as usize]),
                    );
                    keys.resize(points.len(), 0.0);
                    match squares {
                        Some(all) => {
                            scanner.points.estimate(from, &all.factors, &rows, &mut keys)?
                        }
                        None => {
                            let from = Origin::Coordinates(from);
                            scanner.points.keys(scanner.formula, from, &rows, &mut keys)?;
                        }
                    }
                    candidates.extend(points.iter().zip(&keys).map(|(&point, &key)| {
                        match squares.map(|squares| squares.keys_around(key)) {
                            Some([low, high]) => Candidate::between(low, high, point),
                            None => Candidate::exact(key, point),
                        }
                    }));
                    Ok(())
                })
            };
            if !wholly || pool.len() > 2 * density.typical_size {
                refine(squares, true, pool)?;
            }
            if wholly && squares.is_some() {
                refine(squares, false, pool)?;
            }
            if wholly { refine(None, false, pool) } else { Ok(()) }
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn an_entry_holds_its_bounds_and_little_more() {
        let mut rng = StdRng::seed_from_u64(0);
        for _ in 0..100_000 {
            let high = 10f32.powf(rng.random_range(-30.0..37.0));
            let low = high * (1.0 - 10f32.powf(rng.random_range(-9.0..0.3)));
            let entry = Entry::new(low, high, 7);
            assert!(entry.low() <= low.max(0.0) && high <= entry.high() && entry.point() == 7);
            assert!(entry.high() - entry.low() <= 1.04 * (high - low.max(0.0)) + 2e-4 * high);
        }
    }
}
