//! The scan's self-join. Each pair of tiles is one block job, which serves the points of both.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::job::{Batch, Found, Job};
use super::shortlist::{Entry, Shortlist, Sifter};
use super::{Scan, Scanner};
use crate::Result;
use crate::index::pool::Pool;
use crate::index::{Budget, Density, Neighbourhoods, RUN, Run};
use crate::points::Origin;
use crate::runtime::{Workers, lock, memory, spans};

/// The most tiles in one task. They share the copying of their rows' codes.
const LONGEST_TASK: usize = 32;

/// For each point and each group of consecutive tiles, a lower bound on the keys that still matter.
/// With these, the spanning tree need not repeat the self-join's pass.
#[derive(Debug, Default)]
pub(crate) struct Floors {
    /// By group and then by point: the leading bits of a bound.
    values: Vec<AtomicU16>,
    points: usize,
    /// Tiles in a group.
    pub(super) group_size: usize,
}

impl Floors {
    fn new(scanner: &Scanner, workers: &Workers) -> Result<Self> {
        let (tiling, columns) = (&scanner.scan.tiling, scanner.points.columns());
        let (points, group_size) =
            (tiling.rows.len(), tiling.count().div_ceil((columns / 3).clamp(128, 512)));
        let len = tiling.count().div_ceil(group_size) * points;
        Ok(Self {
            values: workers.tabulate(len, |_| AtomicU16::new(Self::bits(f32::INFINITY)))?,
            points,
            group_size,
        })
    }

    /// Dropping the sign and the last bits rounds a bound down.
    #[inline(always)]
    fn bits(floor: f32) -> u16 {
        (floor.max(0.0).to_bits() >> 15) as u16
    }

    #[inline(always)]
    pub(super) fn get(&self, group: usize, point: u32) -> f32 {
        f32::from_bits(
            u32::from(self.values[group * self.points + point as usize].load(Relaxed)) << 15,
        )
    }

    /// Only one thread at a time may set a point's floors.
    #[inline(always)]
    pub(super) fn set(&self, group: usize, point: u32, floor: f32) {
        self.values[group * self.points + point as usize].store(Self::bits(floor), Relaxed);
    }

    fn lower(&self, tile: usize, points: Range<usize>, floors: impl Iterator<Item = f32>) {
        for (value, floor) in
            self.values[tile / self.group_size * self.points..][points].iter().zip(floors)
        {
            value.store(value.load(Relaxed).min(Self::bits(floor)), Relaxed);
        }
    }
}

/// One tile against some later ones.
#[derive(Debug, Clone)]
pub(crate) struct Task {
    pub own: usize,
    pub others: Range<usize>,
}

/// Where the block jobs of a self-join run.
///
/// For each pair of tiles, an executor takes their [limits](Join::limits) at any time, runs the job,
/// and hands the result to [`Join::collect`] once. It may do so in any order, and stops at an error.
pub(crate) trait Executor: Sync {
    fn run(&self, tasks: Vec<Task>, join: &Join, workers: &Workers) -> Result<()>;
}

/// Runs each job on one of this call's threads, with the latest limits.
pub(crate) struct Threads;

impl Executor for Threads {
    fn run(&self, tasks: Vec<Task>, join: &Join, workers: &Workers) -> Result<()> {
        let scratch = <(Batch, Found, Pool, [Vec<f32>; 2])>::default;
        workers.map_with(
            tasks,
            scratch,
            |(batch, found, pool, limits), Task { own, others }| {
                batch.set_points(join.points_of(own));
                for other in others {
                    if join.limits([own, other], limits) {
                        join.run([own, other], limits, batch, found)?;
                        join.collect([own, other], found, pool)?;
                    }
                    workers.advance(1)?;
                }
                Ok(())
            },
        )?;
        Ok(())
    }
}

/// What the points of one tile have found so far.
struct Tile {
    shortlists: Vec<Shortlist>,
    limits: Vec<f32>,
    /// How many candidates have been charged to the budget.
    charged: usize,
}

pub(crate) struct Join<'a> {
    sifter: Sifter<'a>,
    budget: &'a Budget,
    tiles: Vec<Mutex<Tile>>,
    floors: Floors,
    /// The numbers from 0 on, as the rows of a job.
    places: Vec<u32>,
}

pub(super) fn self_join(
    scanner: &Scanner,
    density: &Density,
    budget: &Budget,
    executor: &dyn Executor,
    workers: &Workers,
) -> Result<Option<Neighbourhoods>> {
    let (scan, sifter) = (scanner.scan, scanner.sifter(density, true));
    let (count, len) = (scan.tiling.count(), scan.tiling.rows.len());
    memory::expect(len, 64 + size_of::<Entry>() * sifter.room.min(scan.most_room))?;
    let tiles = workers.map(0..count, |tile| {
        let points = scan.tiling.span(tile).map(|point| point as u32);
        let limits = vec![scan.above(density.max_key); points.len()];
        let shortlists = points.map(|point| Shortlist::new(Some(point), &sifter)).collect();
        Ok(Mutex::new(Tile { shortlists, limits, charged: 0 }))
    })?;
    let (floors, places) =
        (Floors::new(scanner, workers)?, (0..super::partition::TILE as u32).collect());
    let join = Join { sifter, budget, tiles, floors, places };

    // Tiles that are close in number are close in space, so they come first and tighten the limits.
    workers.begin("neighbours", count * (count + 1) / 2);
    let mut gaps = 0..1;
    while gaps.start < count && !budget.is_exceeded() {
        let task = |own| Task { own, others: own + gaps.start..count.min(own + gaps.end) };
        executor.run((0..count - gaps.start).map(task).collect(), &join, workers)?;
        gaps = gaps.end..gaps.end + (3 * gaps.end).min(LONGEST_TASK);
    }
    if budget.is_exceeded() {
        return Ok(None);
    }

    let Join { tiles, floors, .. } = join;
    let mut shortlists =
        tiles.into_iter().flat_map(|tile| std::mem::take(&mut lock(&tile).shortlists));
    let mut core_keys = vec![0.0; len];
    let tasks = spans(len, RUN).zip(core_keys.chunks_mut(RUN)).map(|(points, cores)| {
        (shortlists.by_ref().take(points.len()).collect::<Vec<_>>(), points, cores)
    });
    workers.begin("core distances", len);
    let runs = workers.map_with(tasks, Pool::default, |pool, (shortlists, points, cores)| {
        let mut run = Run::new(points.len());
        for ((mut shortlist, point), core) in shortlists.into_iter().zip(points).zip(cores) {
            shortlist.thin_by_bounds(&sifter);
            shortlist.settle(
                Origin::Row(scan.tiling.rows[point]),
                Some(point as u32),
                true,
                &sifter,
                pool,
            )?;
            let members = pool.members(density).map(|member| member.point);
            run.push(pool.len(), members.filter(|&member| member as usize != point))?;
            *core = pool.core;
            if point % 16 == 15 {
                workers.advance(16)?;
            }
        }
        run.items.shrink_to_fit();
        budget.spend(run.items.len());
        Ok(run)
    })?;
    Ok((!budget.is_exceeded()).then_some(Neighbourhoods { core_keys, runs, floors }))
}

impl Join<'_> {
    fn scan(&self) -> &Scan {
        self.sifter.scanner.scan
    }

    pub fn points_of(&self, tile: usize) -> impl Iterator<Item = u32> + use<> {
        self.scan().tiling.span(tile).map(|point| point as u32)
    }

    /// Sets the current limits of two tiles' points. Returns whether their job is needed.
    pub fn limits(&self, pair: [usize; 2], limits: &mut [Vec<f32>; 2]) -> bool {
        let (scan, mut is_needed) = (self.scan(), false);
        let floor = scan
            .frames()
            .map_or(0.0, |frames| frames.floor_between(pair, self.sifter.scanner.arch));
        for (tile, limits) in pair.into_iter().zip(limits) {
            limits.clone_from(&lock(&self.tiles[tile]).limits);
            is_needed |= limits.iter().any(|&limit| floor <= limit);
        }
        if !is_needed {
            for [tile, other] in [pair, [pair[1], pair[0]]] {
                let _alone = lock(&self.tiles[tile]);
                self.floors.lower(other, scan.tiling.span(tile), std::iter::repeat(floor));
            }
        }
        is_needed && !self.budget.is_exceeded()
    }

    /// Runs the job of two tiles. The batch holds the points of the first.
    pub fn run(
        &self,
        [own, other]: [usize; 2],
        limits: &[Vec<f32>; 2],
        batch: &mut Batch,
        found: &mut Found,
    ) -> Result<()> {
        let column_limits = if own == other { &[] } else { &limits[1][..] };
        let job = Job {
            rows: &self.places[..batch.len()],
            row_limits: &limits[0],
            tile: other,
            column_limits,
            between: None,
        };
        job.run(self.sifter.scanner, batch, found)
    }

    /// Gives the points of both tiles what their job has found.
    pub fn collect(&self, [own, other]: [usize; 2], found: &Found, pool: &mut Pool) -> Result<()> {
        let start = self.scan().tiling.span(own).start as u32;
        let pairs = found.hits.iter().map(|hit| ([start + hit.row, hit.point], hit.low, hit.high));
        self.absorb([own, other], pairs.clone(), &found.row_floors, pool)?;
        if own != other {
            let mirrored = pairs.map(|([a, b], low, high)| ([b, a], low, high));
            self.absorb([other, own], mirrored, &found.column_floors, pool)?;
        }
        Ok(())
    }

    /// Each pair is a point of the first tile and a candidate, with the bounds on their key.
    fn absorb(
        &self,
        [own, other]: [usize; 2],
        pairs: impl Iterator<Item = ([u32; 2], f32, f32)>,
        floors: &[f32],
        pool: &mut Pool,
    ) -> Result<()> {
        let (scan, tile) = (self.scan(), &mut *lock(&self.tiles[own]));
        let span = scan.tiling.span(own);
        self.floors.lower(other, span.clone(), floors.iter().copied());
        let mut has_long_lists = false;
        for ([point, candidate], low, high) in pairs {
            let place = point as usize - span.start;
            if low <= tile.limits[place]
                && point != candidate
                && tile.shortlists[place].push(Entry::new(low, high, candidate))
            {
                let (shortlist, origin) =
                    (&mut tile.shortlists[place], Origin::Row(scan.tiling.rows[point as usize]));
                tile.limits[place] = shortlist.thin(origin, Some(point), &self.sifter, pool)?;
                has_long_lists |= shortlist.len() > scan.most_room;
            }
        }
        if has_long_lists || self.sifter.room > scan.most_room {
            // A shortlist holds up to twice what it will keep, and the lists are charged again.
            let held: usize =
                tile.shortlists.iter().map(|list| list.len().saturating_sub(scan.most_room)).sum();
            memory::expect(held, 4 * size_of::<Entry>())?;
            self.budget.spend(held.saturating_sub(tile.charged) / 3);
            tile.charged = tile.charged.max(held);
        }
        Ok(())
    }
}
