//! Each row's core pair: its `min_samples`-th smallest, counting the pair with itself.

use pulp::{Simd, WithSimd};

use super::layout::TILE;
use super::pairs::{BATCH, Lanes, Pair, Pairs};
use crate::Result;
use crate::index::blocks::{BLOCK, Column, any};
use crate::runtime::{Workers, memory};

/// Nanoseconds of work between two polls of the monitor.
const POLL_COST: usize = 1_000_000;

/// The core pairs, by point.
pub(super) fn core_pairs(
    pairs: &impl Pairs,
    min_samples: usize,
    workers: &Workers,
) -> Result<Vec<Pair>> {
    let layout = pairs.layout();
    let len = layout.input.rows();
    memory::expect(len + 4 * min_samples * workers.threads(), size_of::<Pair>())?;
    let mut cores = vec![Pair::LEAST; len];
    if min_samples > 1 {
        workers.begin("core distances", len);
        let tasks = cores.chunks_mut(TILE).enumerate();
        workers.map_with(tasks, Scratch::default, |scratch, (tile, cores)| {
            for (core, point) in cores.iter_mut().zip(layout.span(tile)) {
                let search = SmoothingSearch { pairs, point, min_samples, scratch, workers };
                *core = workers.arch.dispatch(search)?;
            }
            workers.advance(cores.len())
        })?;
    }
    Ok(cores)
}

#[derive(Default)]
struct Scratch {
    /// The bits of pairs, which are ordered as the pairs are.
    candidates: Vec<u128>,
    columns: Vec<Column>,
    unpolled_cost: usize,
}

struct SmoothingSearch<'a, P> {
    pairs: &'a P,
    point: usize,
    min_samples: usize,
    scratch: &'a mut Scratch,
    workers: &'a Workers<'a>,
}

impl<P: Pairs> WithSimd for SmoothingSearch<'_, P> {
    type Output = Result<Pair>;

    /// Works outwards from the point's own tile, as its neighbours in the layout are most alike.
    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) -> Result<Pair> {
        let layout = self.pairs.layout();
        let (row, own_tile) = (layout.rows[self.point] as usize, self.point / TILE);
        self.scratch.candidates.clear();
        let mut limit = self.scan(simd, row, own_tile, Pair::GREATEST)?;
        let width = BATCH * S::F64_LANES;
        let (home, batches) = (own_tile / width, layout.tiles().div_ceil(width));
        for step in 0..batches {
            let ahead = home + if step % 2 == 0 { step / 2 } else { batches - step.div_ceil(2) };
            let first = width * if ahead < batches { ahead } else { ahead - batches };
            for (v, bounds) in self.pairs.to_tiles(simd, row, first).iter().enumerate() {
                if !any::<S>(bounds.is_below(simd, Lanes::splat(simd, limit))) {
                    continue;
                }
                for (lane, tile) in (0..S::F64_LANES).zip(first + v * S::F64_LANES..layout.tiles())
                {
                    if tile != own_tile && bounds.lane(lane) < limit {
                        limit = self.scan(simd, row, tile, limit)?;
                    }
                }
            }
        }
        Ok(self.keep_smallest())
    }
}

impl<P: Pairs> SmoothingSearch<'_, P> {
    /// Collects a tile's pairs below `limit`, and returns the new limit.
    #[inline(always)]
    fn scan<S: Simd>(&mut self, simd: S, row: usize, tile: usize, limit: Pair) -> Result<Pair> {
        let Scratch { candidates, columns, unpolled_cost } = &mut *self.scratch;
        let (span, limits) = (self.pairs.layout().span(tile), Lanes::splat(simd, limit));
        for first in span.clone().step_by(BATCH * S::F64_LANES) {
            let batch = self.pairs.to_points(simd, row, first, &[limits; BATCH], columns);
            for (v, found) in batch.iter().enumerate() {
                if any::<S>(found.is_below(simd, limits)) {
                    let mut count = candidates.len();
                    candidates.extend_from_slice(&[0; BLOCK][..S::F64_LANES]);
                    for (lane, _) in (0..S::F64_LANES).zip(first + v * S::F64_LANES..span.end) {
                        let candidate = bits(found.lane(lane));
                        candidates[count] = candidate;
                        count += usize::from(candidate < bits(limit));
                    }
                    candidates.truncate(count);
                }
            }
        }
        let count = candidates.len();
        *unpolled_cost += self.pairs.tile_cost(row);
        if *unpolled_cost > POLL_COST {
            *unpolled_cost = 0;
            self.workers.advance(0)?;
        }
        let spare = if limit == Pair::GREATEST { 0 } else { self.min_samples / 2 };
        Ok(if count >= self.min_samples + spare { self.keep_smallest() } else { limit })
    }

    /// Keeps the `min_samples` smallest candidates, and returns the greatest of them.
    fn keep_smallest(&mut self) -> Pair {
        let candidates = &mut self.scratch.candidates;
        let last = *candidates.select_nth_unstable(self.min_samples - 1).1;
        candidates.truncate(self.min_samples);
        Pair { level: f64::from_bits((last >> 64) as u64), distance: f64::from_bits(last as u64) }
    }
}

#[inline(always)]
fn bits(pair: Pair) -> u128 {
    u128::from(pair.level.to_bits()) << 64 | u128::from(pair.distance.to_bits())
}
