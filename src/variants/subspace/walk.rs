//! The two-part walk: OPTICS with pairs in place of distances.
//!
//! Row 0 comes first. Placing a row offers each unplaced one the greater of their pair and the
//! placed row's core pair. Only a strictly smaller offer replaces an earlier one. Next is the row
//! with the smallest offer, and of several the lowest.
//!
//! A tile is skipped if no offer to it can be below the worst that its points hold. A step that
//! leaves many tiles shares them among the threads.

use pulp::{Simd, WithSimd};

use super::layout::{Layout, Strip, TILE};
use super::pairs::{BATCH, Lanes, Pair, Pairs};
use super::smoothing::core_pairs;
use crate::index::blocks::{BLOCK, Column, any, lanes};
use crate::runtime::{Workers, memory};
use crate::{OptionalIndex, Result};

/// Nanoseconds of work that pay for waking a thread.
const TASK_COST: usize = 50_000;

/// The result of the walk of HiSC, DiSH or HiCO. All but `ordering` are indexed by input row.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LevelOrder {
    /// The rows in the order of their visits.
    pub ordering: Vec<usize>,
    /// The dimensionality at which a row was reached; none for row 0, which comes first. Along the
    /// ordering, its valleys are the clusters.
    pub level: Vec<OptionalIndex>,
    /// The distance at which a row was reached; infinite for row 0. It can be compared only
    /// between rows of one level.
    pub reachability: Vec<f64>,
    /// The row from which each was reached; none for row 0.
    pub predecessor: Vec<OptionalIndex>,
}

impl LevelOrder {
    pub(super) fn unvisited(len: usize) -> Result<Self> {
        memory::expect(len, 32)?;
        Ok(Self {
            ordering: Vec::with_capacity(len),
            level: vec![OptionalIndex::NONE; len],
            reachability: vec![f64::INFINITY; len],
            predecessor: vec![OptionalIndex::NONE; len],
        })
    }
}

/// Orders the rows. With a `min_samples` of 1 nothing is smoothed.
pub(super) fn walk(
    pairs: &impl Pairs,
    min_samples: usize,
    workers: &Workers,
) -> Result<LevelOrder> {
    let cores = core_pairs(pairs, min_samples, workers)?;
    let layout = pairs.layout();
    let len = layout.input.rows();
    memory::expect(len, 80)?;
    let mut order = LevelOrder::unvisited(len)?;
    let mut points = vec![0; len];
    (0..len).for_each(|point| points[layout.rows[point] as usize] = point);
    let mut tiles: Vec<Tile> = (0..layout.tiles()).map(|tile| Tile::new(layout, tile)).collect();
    let mut summaries = Summaries::new(tiles.len());
    let (mut row, mut due) = (0, Vec::new());

    workers.begin("ordering", len);
    loop {
        let (home, place) = (points[row] / TILE, points[row] % TILE);
        let (offer, predecessor) = tiles[home].take(place);
        if !order.ordering.is_empty() {
            order.level[row] = OptionalIndex(offer.level as isize);
            order.reachability[row] = offer.distance;
            order.predecessor[row] = predecessor;
        }
        order.ordering.push(row);
        if order.ordering.len() == len {
            return Ok(order);
        }

        let visit = Visit { pairs, row, core: cores[points[row]] };
        workers.arch.dispatch(FindDue {
            visit: &visit,
            summaries: &summaries,
            home,
            due: &mut due,
        });
        let mut rest = tiles.iter_mut();
        let mut open: Vec<&mut Tile> = (due.iter())
            .map(|&number| {
                let passed = layout.tiles() - rest.len();
                rest.nth(number - passed).expect("due tiles ascend")
            })
            .collect();
        let tasks = (open.len() * pairs.tile_cost(row) / TASK_COST).clamp(1, open.len());
        let size = open.len().div_ceil(tasks);
        workers.map_with(open.chunks_mut(size), Vec::new, |scratch, tiles| {
            workers.arch.dispatch(MakeOffers { visit: &visit, tiles, scratch });
            Ok(())
        })?;
        open.iter().for_each(|tile| summaries.record(tile));
        row = workers.arch.dispatch(&summaries);
        workers.advance(1)?;
    }
}

/// The offers that the points of one tile hold. A placed point holds [`Pair::LEAST`], which no
/// offer beats. Rows are floats, so that they share vectors with the pairs.
struct Tile {
    levels: Strip,
    distances: Strip,
    predecessors: Strip,
    rows: Strip,
    number: usize,
    /// Whether the three below are out of date.
    has_changed: bool,
    worst: Pair,
    best: Pair,
    best_row: f64,
}

impl Tile {
    fn new(layout: &Layout, number: usize) -> Self {
        let mut levels = [Pair::LEAST.level; TILE];
        levels[..layout.span(number).len()].fill(Pair::GREATEST.level);
        Self {
            levels: Strip(levels),
            distances: Strip([0.0; TILE]),
            predecessors: Strip([-1.0; TILE]),
            rows: Strip(std::array::from_fn(|place| layout.rows[number * TILE + place].into())),
            number,
            has_changed: true,
            worst: Pair::GREATEST,
            best: Pair::GREATEST,
            best_row: 0.0,
        }
    }

    /// Places a point. Returns its offer and the row that made it.
    fn take(&mut self, place: usize) -> (Pair, OptionalIndex) {
        self.has_changed = true;
        let offer = Pair {
            level: std::mem::replace(&mut self.levels.0[place], Pair::LEAST.level),
            distance: std::mem::replace(&mut self.distances.0[place], Pair::LEAST.distance),
        };
        (offer, OptionalIndex(self.predecessors.0[place] as isize))
    }
}

/// The worst and the best offer of each tile, in whole batches.
struct Summaries {
    worst_levels: Vec<f64>,
    worst_distances: Vec<f64>,
    best_levels: Vec<f64>,
    best_distances: Vec<f64>,
    best_rows: Vec<f64>,
}

impl Summaries {
    fn new(tiles: usize) -> Self {
        let mut levels = vec![Pair::GREATEST.level; tiles];
        levels.resize(tiles.next_multiple_of(BATCH * BLOCK), Pair::LEAST.level);
        let zeros = vec![0.0; levels.len()];
        Self {
            worst_levels: levels.clone(),
            worst_distances: zeros.clone(),
            best_levels: levels,
            best_distances: zeros.clone(),
            best_rows: zeros,
        }
    }

    fn record(&mut self, tile: &Tile) {
        self.worst_levels[tile.number] = tile.worst.level;
        self.worst_distances[tile.number] = tile.worst.distance;
        self.best_levels[tile.number] = tile.best.level;
        self.best_distances[tile.number] = tile.best.distance;
        self.best_rows[tile.number] = tile.best_row;
    }
}

/// Finds the next row.
impl WithSimd for &Summaries {
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        best(simd, &self.best_levels, &self.best_distances, &self.best_rows).1 as usize
    }
}

/// The row that has just been placed.
struct Visit<'a, P> {
    pairs: &'a P,
    row: usize,
    core: Pair,
}

/// Lists, in ascending order, the visited row's `home` tile and those that it might improve.
struct FindDue<'a, P> {
    visit: &'a Visit<'a, P>,
    summaries: &'a Summaries,
    home: usize,
    due: &'a mut Vec<usize>,
}

impl<P: Pairs> WithSimd for FindDue<'_, P> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { visit, summaries, home, due } = self;
        let core = Lanes::splat(simd, visit.core);
        let levels = S::as_simd_f64s(&summaries.worst_levels).0;
        let distances = S::as_simd_f64s(&summaries.worst_distances).0;
        due.clear();
        let batches = levels.as_chunks().0.iter().zip(distances.as_chunks().0);
        for (batch, (levels, distances)) in batches.enumerate() {
            let Some(worst) = if_improvable(simd, levels, distances, core) else { continue };
            let first = batch * BATCH * S::F64_LANES;
            let bounds = visit.pairs.to_tiles(simd, visit.row, first);
            for v in 0..BATCH {
                let is_due = bounds[v].max(simd, core).is_below(simd, worst[v]);
                if any::<S>(is_due) {
                    let flags =
                        simd.select_f64s(is_due, simd.splat_f64s(1.0), simd.splat_f64s(0.0));
                    let mut count = due.len();
                    due.extend_from_slice(&[0; BLOCK][..S::F64_LANES]);
                    for (lane, &flag) in lanes::<S>(&flags).iter().enumerate() {
                        due[count] = first + v * S::F64_LANES + lane;
                        count += usize::from(flag > 0.0);
                    }
                    due.truncate(count);
                }
            }
        }
        if let Err(place) = due.binary_search(&home) {
            due.insert(place, home);
        }
    }
}

struct MakeOffers<'a, 'b, P> {
    visit: &'a Visit<'a, P>,
    tiles: &'a mut [&'b mut Tile],
    scratch: &'a mut Vec<Column>,
}

impl<P: Pairs> WithSimd for MakeOffers<'_, '_, P> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Visit { pairs, row, core } = *self.visit;
        let (core, source) = (Lanes::splat(simd, core), simd.splat_f64s(row as f64));
        for tile in self.tiles {
            for place in (0..TILE).step_by(BATCH * S::F64_LANES) {
                let levels = tile.levels.batch_mut::<S>(place);
                let distances = tile.distances.batch_mut::<S>(place);
                let predecessors = tile.predecessors.batch_mut::<S>(place);
                let Some(limits) = if_improvable(simd, levels, distances, core) else { continue };
                let first = tile.number * TILE + place;
                let found = pairs.to_points(simd, row, first, &limits, self.scratch);
                for v in 0..BATCH {
                    let offer = found[v].max(simd, core);
                    let is_better = offer.is_below(simd, limits[v]);
                    levels[v] = simd.select_f64s(is_better, offer.level, levels[v]);
                    distances[v] = simd.select_f64s(is_better, offer.distance, distances[v]);
                    predecessors[v] = simd.select_f64s(is_better, source, predecessors[v]);
                    tile.has_changed |= any::<S>(is_better);
                }
            }
            if std::mem::take(&mut tile.has_changed) {
                tile.worst = worst(simd, &tile.levels.0, &tile.distances.0);
                (tile.best, tile.best_row) =
                    best(simd, &tile.levels.0, &tile.distances.0, &tile.rows.0);
            }
        }
    }
}

/// What new offers must be below to improve a batch, unless none can. No new offer is below `core`,
/// so [`Pair::LEAST`] stands for an old one that is not above it.
#[inline(always)]
fn if_improvable<S: Simd>(
    simd: S,
    levels: &[S::f64s; BATCH],
    distances: &[S::f64s; BATCH],
    core: Lanes<S>,
) -> Option<[Lanes<S>; BATCH]> {
    let (mut offers, mut is_improvable) = ([core; BATCH], false);
    for (v, offer) in offers.iter_mut().enumerate() {
        let held = Lanes { level: levels[v], distance: distances[v] };
        let is_above = core.is_below(simd, held);
        *offer = Lanes::select(simd, is_above, held, Lanes::splat(simd, Pair::LEAST));
        is_improvable |= any::<S>(is_above);
    }
    is_improvable.then_some(offers)
}

/// The smallest offer to an unplaced point, and the lowest row that holds it.
#[inline(always)]
fn best<S: Simd>(simd: S, levels: &[f64], distances: &[f64], rows: &[f64]) -> (Pair, f64) {
    let (levels, distances) = (S::as_simd_f64s(levels).0, S::as_simd_f64s(distances).0);
    let (infinity, placed) = (simd.splat_f64s(f64::INFINITY), simd.splat_f64s(Pair::LEAST.level));
    let mut least = [infinity; 3];
    for &level in levels {
        let level = simd.select_f64s(simd.equal_f64s(level, placed), infinity, level);
        least[0] = simd.min_f64s(least[0], level);
    }
    let best_level = simd.reduce_min_f64s(least[0]);
    for (&level, &distance) in levels.iter().zip(distances) {
        let counts = simd.equal_f64s(level, simd.splat_f64s(best_level));
        least[1] = simd.min_f64s(least[1], simd.select_f64s(counts, distance, infinity));
    }
    let best = Pair { level: best_level, distance: simd.reduce_min_f64s(least[1]) };
    for ((&level, &distance), &row) in levels.iter().zip(distances).zip(S::as_simd_f64s(rows).0) {
        let counts = simd.and_m64s(
            simd.equal_f64s(level, simd.splat_f64s(best.level)),
            simd.equal_f64s(distance, simd.splat_f64s(best.distance)),
        );
        least[2] = simd.min_f64s(least[2], simd.select_f64s(counts, row, infinity));
    }
    (best, simd.reduce_min_f64s(least[2]))
}

/// The greatest offer, which is [`Pair::LEAST`] if all points are placed.
#[inline(always)]
fn worst<S: Simd>(simd: S, levels: &[f64], distances: &[f64]) -> Pair {
    let (levels, distances) = (S::as_simd_f64s(levels).0, S::as_simd_f64s(distances).0);
    let mut greatest = Lanes::splat(simd, Pair::LEAST);
    for &level in levels {
        greatest.level = simd.max_f64s(greatest.level, level);
    }
    let worst_level = simd.reduce_max_f64s(greatest.level);
    for (&level, &distance) in levels.iter().zip(distances) {
        let counts = simd.equal_f64s(level, simd.splat_f64s(worst_level));
        let distance = simd.select_f64s(counts, distance, simd.splat_f64s(0.0));
        greatest.distance = simd.max_f64s(greatest.distance, distance);
    }
    Pair { level: worst_level, distance: simd.reduce_max_f64s(greatest.distance) }
}
