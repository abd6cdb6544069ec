//! The scan's self-join. Each pair of tiles is one block job, which serves the points of both.
//!
//! Every point has a shortlist of candidates and a limit, which only falls. Jobs may run in any order
//! and anywhere, with limits of any age, as long as the join [hears](Join::hear) all of their hits.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::gaps::Gaps;
use super::job::{Found, Hit, Job};
use super::partition::TILE;
use super::shortlist::{Entry, Shortlist, Sifter};
use super::{Batch, Scan, Scanner};
use crate::Result;
use crate::neighbours::{Budget, CompactRun, Density, Floors, Neighbourhoods, Pool, RUN, Run};
use crate::points::Origin;
use crate::runtime::{Workers, lock, memory, spans};

/// The most tiles in one task. They share the copying of their rows' codes.
pub(super) const LONGEST_TASK: usize = 32;

/// One tile against some others.
pub(super) struct Task {
    pub own: usize,
    pub others: Range<usize>,
}

/// A candidate for a point's neighbourhood, with the bounds on their key.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub point: u32,
    pub other: u32,
    pub low: f32,
    pub high: f32,
}

/// What a thread keeps from job to job.
#[derive(Default)]
pub(super) struct Scratch {
    pub batch: Batch,
    pub found: Found,
    pub pool: Pool,
    pub row_limits: Vec<f32>,
    pub column_limits: Vec<f32>,
}

pub(super) struct Join<'a> {
    pub sifter: Sifter<'a>,
    pub budget: &'a Budget,
    /// By tile and then by point. Whoever holds them may change the points' floors too.
    shortlists: Vec<Mutex<Vec<Shortlist>>>,
    /// By point: the bits of a number that is not negative.
    limits: Vec<AtomicU32>,
    pub floors: Floors,
}

pub(super) fn self_join(
    scanner: &Scanner,
    density: &Density,
    budget: &Budget,
    workers: &Workers,
) -> Result<Option<Neighbourhoods>> {
    let count = scanner.scan.tiling.count();
    let groups = Floors::groups_of(0..count, Floors::most_groups(scanner.points.columns()));
    let join = Join::new(scanner, density, budget, groups.collect(), workers)?;
    join.run_all(workers)?;
    if budget.is_exceeded() {
        return Ok(None);
    }

    workers.begin("core distances", join.limits.len());
    let (runs, floors) =
        join.settle(workers, |point, pool, (run, cores): &mut (Lists, Vec<f64>)| {
            let members = pool.members(density).map(|member| member.point);
            run.0.push(pool.len(), members.filter(|&member| member != point))?;
            budget.spend(run.0.list(cores.len()).len());
            cores.push(pool.core);
            Ok(())
        })?;
    memory::expect(scanner.scan.tiling.rows.len(), size_of::<f64>())?;
    let core_keys = runs.iter().flat_map(|(_, cores)| cores).copied().collect();
    let shrunk = |(Lists(mut run), _): (Lists, _)| {
        run.items.shrink_to_fit();
        run
    };
    let runs = runs.into_iter().map(shrunk).collect();
    Ok((!budget.is_exceeded()).then_some(Neighbourhoods { core_keys, runs, floors }))
}

impl Candidate {
    /// The same pair, for its other point.
    #[inline(always)]
    pub fn mirrored(self) -> Self {
        Self { point: self.other, other: self.point, ..self }
    }
}

impl Hit {
    /// The hit as a candidate for its row, in a batch of the points from `first` on.
    #[inline(always)]
    pub(super) fn for_row(&self, first: u32) -> Candidate {
        Candidate { point: first + self.row, other: self.point, low: self.low, high: self.high }
    }
}

struct Lists(CompactRun);

impl Default for Lists {
    fn default() -> Self {
        Self(Run::new(RUN))
    }
}

impl<'a> Join<'a> {
    /// `groups` are those of the floors.
    pub fn new(
        scanner: &'a Scanner,
        density: &'a Density,
        budget: &'a Budget,
        groups: Vec<Range<usize>>,
        workers: &Workers,
    ) -> Result<Self> {
        let (scan, sifter) = (scanner.scan, scanner.sifter(density, true));
        let (len, limit) = (scan.tiling.rows.len(), scan.above(density.max_key).to_bits());
        memory::expect(len, 80 + size_of::<Entry>() * sifter.room.min(scan.most_room))?;
        if scan.probes.is_none() && scan.gaps.get().is_none() {
            let gaps = Gaps::new(scanner, workers)?;
            scan.gaps.get_or_init(|| gaps);
        }
        Ok(Self {
            sifter,
            budget,
            shortlists: workers.map(0..scan.tiling.count(), |tile| {
                let points = scan.tiling.points(tile);
                Ok(Mutex::new(points.map(|point| Shortlist::new(Some(point), &sifter)).collect()))
            })?,
            limits: workers.tabulate(len, |_| AtomicU32::new(limit))?,
            floors: Floors::new(len, groups, workers)?,
        })
    }

    pub fn scan(&self) -> &'a Scan {
        self.sifter.scanner.scan
    }

    /// No pair whose lower bound is above this matters to the point.
    #[inline(always)]
    pub fn limit(&self, point: u32) -> f32 {
        f32::from_bits(self.limits[point as usize].load(Relaxed))
    }

    pub fn lower_limit(&self, point: u32, limit: f32) {
        self.limits[point as usize].fetch_min(limit.to_bits(), Relaxed);
    }

    pub fn read_limits(&self, points: Range<u32>, limits: &mut Vec<f32>) {
        limits.clear();
        let own = &self.limits[points.start as usize..points.end as usize];
        limits.extend(own.iter().map(|limit| f32::from_bits(limit.load(Relaxed))));
    }

    /// The units of progress in the jobs of a tile with others. Tiles with a gap between them are nearly
    /// always skipped, and so do not count.
    pub fn work(&self, own: usize, others: Range<usize>) -> usize {
        others.filter(|&other| self.scan().gap(own, other) == 0.0).count()
    }

    /// Runs every job of the self-join.
    pub fn run_all(&self, workers: &Workers) -> Result<()> {
        let count = self.scan().tiling.count();
        if let Some(probes) = &self.scan().probes {
            workers.begin("neighbours", 16 * self.limits.len());
            return probes.search(0..count, 0..count, self, workers);
        }
        workers.begin("neighbours", (0..count).map(|own| self.work(own, own..count)).sum());
        match workers.accelerator.zip(self.scan().frames()) {
            Some((device, frames)) => super::accelerated::run_all(self, device, frames, workers),
            None => self.run_within(count, workers),
        }
    }

    /// Runs the jobs of all tiles whose numbers differ by less than `end`. Tiles that are close in
    /// number are close in space, so they come first and tighten the limits.
    pub fn run_within(&self, end: usize, workers: &Workers) -> Result<()> {
        let (count, mut steps) = (self.scan().tiling.count(), 0..1);
        while !steps.is_empty() && !self.budget.is_exceeded() {
            let task = |own| Task { own, others: own + steps.start..count.min(own + steps.end) };
            self.run((0..count - steps.start).map(task), workers)?;
            steps = steps.end..end.min(steps.end + (3 * steps.end).min(LONGEST_TASK));
        }
        Ok(())
    }

    /// Runs these jobs on all threads, with the latest limits.
    pub fn run(&self, tasks: impl Iterator<Item = Task> + Send, workers: &Workers) -> Result<()> {
        let work = |scratch: &mut Scratch, task| self.run_task(task, scratch, workers);
        workers.map_with(tasks, Scratch::default, work).map(drop)
    }

    pub fn run_task(&self, task: Task, scratch: &mut Scratch, workers: &Workers) -> Result<()> {
        let places: [u32; TILE] = std::array::from_fn(|place| place as u32);
        scratch.batch.set_points(self.scan().tiling.points(task.own));
        for other in task.others {
            self.run_job([task.own, other], &places[..scratch.batch.len()], scratch)?;
            workers.advance(self.work(task.own, other..other + 1))?;
        }
        Ok(())
    }

    /// The batch holds the points of the first tile.
    fn run_job(&self, [own, other]: [usize; 2], rows: &[u32], scratch: &mut Scratch) -> Result<()> {
        let Scratch { batch, found, pool, row_limits, column_limits } = scratch;
        let (scanner, tiling) = (self.sifter.scanner, &self.scan().tiling);
        self.read_limits(tiling.points(own), row_limits);
        self.read_limits(if own == other { 0..0 } else { tiling.points(other) }, column_limits);
        let floor = self.scan().gap(own, other);
        if row_limits.iter().chain(&*column_limits).all(|&limit| floor > limit) {
            self.lower_floors(own, self.floors.group_of(other), std::iter::repeat(floor));
            self.lower_floors(other, self.floors.group_of(own), std::iter::repeat(floor));
            return Ok(());
        }
        if self.budget.is_exceeded() {
            return Ok(());
        }
        Job { rows, row_limits, tile: other, column_limits, between: None }
            .run(scanner, batch, found)?;
        self.lower_floors(own, self.floors.group_of(other), found.row_floors.iter().copied());
        self.lower_floors(other, self.floors.group_of(own), found.column_floors.iter().copied());
        let start = tiling.points(own).start;
        let hits = found.hits.iter().map(|hit| hit.for_row(start));
        self.hear(hits.clone(), pool)?;
        if own == other { Ok(()) } else { self.hear(hits.map(Candidate::mirrored), pool) }
    }

    /// Takes down the floors of a tile's points towards one group.
    pub fn lower_floors(&self, tile: usize, group: usize, floors: impl Iterator<Item = f32>) {
        let _alone = lock(&self.shortlists[tile]);
        self.floors.lower(group, self.scan().tiling.points(tile).zip(floors));
    }

    /// Adds candidates to their points' shortlists. No pair may ever come twice, and those for the
    /// points of one tile should come together.
    #[inline(always)]
    pub fn hear(&self, candidates: impl Iterator<Item = Candidate>, pool: &mut Pool) -> Result<()> {
        let (tiling, mut points, mut held) = (&self.scan().tiling, 0..0, None);
        for Candidate { point, other, low, high } in candidates {
            if low > self.limit(point) || point == other {
                continue;
            }
            if !points.contains(&point) {
                let tile = tiling.tile_of(point as usize);
                (points, held) = (tiling.points(tile), None);
                held.get_or_insert_with(|| lock(&self.shortlists[tile]));
            }
            let shortlists = held.as_mut().expect("the point's tile is locked");
            let shortlist = &mut shortlists[(point - points.start) as usize];
            if shortlist.push(Entry::new(low, high, other)) {
                self.thin(point, shortlist, pool)?;
            }
        }
        Ok(())
    }

    fn thin(&self, point: u32, shortlist: &mut Shortlist, pool: &mut Pool) -> Result<()> {
        let scan = self.scan();
        let origin = Origin::Row(scan.tiling.rows[point as usize]);
        self.lower_limit(point, shortlist.thin(origin, Some(point), &self.sifter, pool)?);
        let grown = shortlist.take_growth(scan.most_room);
        if grown > 0 {
            memory::expect(grown, 4 * size_of::<Entry>())?;
            // A shortlist holds up to twice what it will keep, and the lists are charged again.
            self.budget.spend(grown / 3);
        }
        Ok(())
    }

    /// Settles each point's candidates, and shows them to `take`, with what that has made of the
    /// earlier points of their [`RUN`]. Returns what it makes of each run, and the floors.
    pub fn settle<T: Default + Send>(
        self,
        workers: &Workers,
        take: impl Fn(u32, &mut Pool, &mut T) -> Result<()> + Sync,
    ) -> Result<(Vec<T>, Floors)> {
        let (sifter, rows) = (&self.sifter, &self.scan().tiling.rows);
        let mut all = self.shortlists.iter().flat_map(|tile| std::mem::take(&mut *lock(tile)));
        let tasks = spans(rows.len(), RUN)
            .map(|points| (all.by_ref().take(points.len()).collect::<Vec<_>>(), points));
        let runs = workers.map_with(tasks, Pool::default, |pool, (shortlists, points)| {
            let mut made = T::default();
            for (mut shortlist, point) in shortlists.into_iter().zip(points) {
                let own = Some(point as u32);
                shortlist.thin_by_bounds(sifter);
                shortlist.settle(Origin::Row(rows[point]), own, true, sifter, pool)?;
                take(point as u32, pool, &mut made)?;
                if point % 16 == 15 {
                    workers.advance(16)?;
                }
            }
            Ok(made)
        })?;
        drop(all);
        Ok((runs, self.floors))
    }
}
