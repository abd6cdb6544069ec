//! The OPTICS walk (Ankerst, Breunig, Kriegel, Sander 1999, section 3.2).
//!
//! The next row is the unvisited one of least reachability; ties, infinite ones too, go to the
//! lowest row. Visiting a row offers `max(core, distance)` to the others, and only a strictly
//! smaller offer replaces an earlier one. Where the offers come from is up to an [`Offers`].
//!
//! Points go on receiving offers after their visit. That costs nothing and leaves each with its
//! cheapest offer from anywhere, which is what makes it a border point of DBSCAN.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::seed_heap::{Seed, SeedHeap};
use super::{ClusterOrder, OffersByRow};
use crate::input::NONE;
use crate::points::Groups;
use crate::runtime::{Workers, memory, spans};
use crate::{OptionalIndex, Result};

/// A source of offers. It may leave out any offer that the walk would never take, as long as each
/// point gets its cheapest one if that is below its core distance.
pub(crate) trait Offers {
    /// Makes the offers of a point on its first visit, and returns its core distance.
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64>;

    /// Makes the offers that were put off and are not above the least seed.
    #[inline(always)]
    fn catch_up(&mut self, _seeds: &mut Seeds) -> Result<()> {
        Ok(())
    }

    /// How many steps pass between reports of progress: about a millisecond's worth, or one.
    fn steps_per_report(&self) -> usize;
}

/// An offer, and the step of the walk that made it. Among equal offers the earliest wins.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, bytemuck::Zeroable)]
#[repr(C, packed(4))]
pub(crate) struct Offer {
    pub level: f64,
    pub step: u32,
}

pub(super) const UNREACHED: Offer = Offer { level: f64::INFINITY, step: NONE };

/// Rows in one task of a pass over the result.
pub(super) const TASK: usize = 1 << 14;

#[derive(Debug, Clone, Copy, bytemuck::Zeroable)]
struct Standing {
    best: Offer,
    /// The point's lowest unvisited row, or [`NONE`].
    row: u32,
}

/// Each point's best offer, and the queue of those that still have rows to visit.
pub(crate) struct Seeds {
    standings: Vec<Standing>,
    heap: SeedHeap,
    /// The first `winning` are the offers that [`Self::sift`] has put aside.
    winners: Vec<(u32, f64)>,
    winning: usize,
    /// The current step.
    pub step: u32,
}

impl Seeds {
    /// Makes an offer from the point being visited.
    #[inline(always)]
    pub fn offer(&mut self, point: u32, level: f64) {
        if level < self.standings[point as usize].best.level {
            self.accept(point, Offer { level, step: self.step });
        }
    }

    /// Puts aside those of `offers` that win. Which do is unpredictable, so this takes no branch.
    #[inline(always)]
    pub fn sift(&mut self, offers: impl ExactSizeIterator<Item = (u32, f64)>) {
        if self.winners.len() < self.winning + offers.len() {
            self.winners.resize(self.winning + offers.len(), (0, 0.0));
        }
        let (winners, standings) = (&mut self.winners[..], &self.standings[..]);
        let mut count = self.winning;
        for (point, level) in offers {
            winners[count] = (point, level);
            count += usize::from(level < standings[point as usize].best.level);
        }
        self.winning = count;
    }

    /// Makes the offers put aside, and shows `on_queued` each point that they move up in the queue.
    #[inline(always)]
    pub fn offer_sifted(&mut self, on_queued: impl Fn(u32)) {
        for i in 0..std::mem::take(&mut self.winning) {
            let (point, level) = self.winners[i];
            if self.standings[point as usize].row != NONE {
                on_queued(point);
            }
            self.offer(point, level);
        }
    }

    /// Replaces a point's best offer by a better one.
    #[inline(always)]
    pub fn accept(&mut self, point: u32, offer: Offer) {
        let standing = &mut self.standings[point as usize];
        standing.best = offer;
        if standing.row != NONE {
            self.heap.push_or_decrease(Seed::new(offer.level, standing.row, point));
        }
    }

    #[inline(always)]
    pub fn best(&self, point: usize) -> Offer {
        self.standings[point].best
    }

    /// At most `count` points near the front of the queue, in their order.
    pub fn likely_next(&self, count: usize) -> Vec<u32> {
        let mut seeds = self.heap.top(count).to_vec();
        seeds.sort_unstable();
        seeds.into_iter().map(Seed::point).collect()
    }

    /// The reachability of the next row, as things stand.
    #[inline(always)]
    pub fn least_level(&self) -> f64 {
        self.heap.peek().map_or(f64::INFINITY, Seed::level)
    }
}

pub(crate) fn walk(
    mut offers: impl Offers,
    groups: &Groups,
    workers: &Workers,
) -> Result<ClusterOrder> {
    let (rows, points) = (groups.points.len(), groups.first_rows.len());
    memory::expect(rows, 72)?;
    workers.begin("ordering", rows);
    let standings = workers
        .tabulate(points, |point| Standing { best: UNREACHED, row: groups.first_rows[point] })?;
    let mut seeds =
        Seeds { standings, heap: SeedHeap::new(points), winners: Vec::new(), winning: 0, step: 0 };
    // Filling these in parallel takes the first touch of each page out of the serial loop.
    let mut ordering = workers.tabulate(rows, |_| usize::MAX)?;
    let mut taken = workers.tabulate(rows, |_| UNREACHED)?;
    let mut core_distances = workers.tabulate(points, |_| f64::INFINITY)?;
    let (mut lowest_row, period) = (0, offers.steps_per_report());

    for steps in spans(rows, period) {
        for step in steps.clone() {
            seeds.step = step as u32;
            let point = seeds.heap.pop().map(Seed::point).unwrap_or_else(|| {
                while seeds.standings[groups.points[lowest_row] as usize].row != lowest_row as u32 {
                    lowest_row += 1;
                }
                groups.points[lowest_row]
            });
            let Standing { best, row } = seeds.standings[point as usize];
            (ordering[step], taken[step]) = (row as usize, best);

            let next_row = groups.next_row(row);
            seeds.standings[point as usize].row = next_row;
            groups.prefetch(next_row);
            if next_row != NONE && best.step != NONE {
                seeds.accept(point, best);
            }
            // Later rows of a point would only repeat the offers of its first.
            if !groups.has_duplicates() || row == groups.first_rows[point as usize] {
                let core_distance = offers.visit(point, &mut seeds)?;
                core_distances[point as usize] = core_distance;
                if next_row != NONE {
                    seeds.offer(point, core_distance);
                }
            }
            offers.catch_up(&mut seeds)?;
        }
        workers.advance(steps.len())?;
    }

    let Seeds { standings, .. } = seeds;
    drop((offers, seeds.heap));
    by_row(ordering, taken, standings, core_distances, groups, workers)
}

/// Turns the offers taken at each step, and each point's best and core distance, into the result.
fn by_row(
    ordering: Vec<usize>,
    mut taken: Vec<Offer>,
    mut standings: Vec<Standing>,
    core_distances: Vec<f64>,
    groups: &Groups,
    workers: &Workers,
) -> Result<ClusterOrder> {
    let rows = ordering.len();
    workers.begin("results", 0);
    // From here on an offer names its row. The steps of nearby offers are near each other, so these
    // look-ups are cheap now, and would not be in the order of the rows.
    let name_row = |offer: &mut Offer| {
        offer.step = ordering.get(offer.step as usize).map_or(NONE, |&row| row as u32);
    };
    let steps: Vec<AtomicU32> = bytemuck::zeroed_vec(rows);
    workers.map(taken.chunks_mut(TASK).zip(spans(rows, TASK)), |(taken, span)| {
        taken.iter_mut().for_each(name_row);
        span.for_each(|step| steps[ordering[step]].store(step as u32, Relaxed));
        Ok(())
    })?;
    workers.map(
        standings.chunks_mut(TASK).zip(core_distances.chunks(TASK)),
        |(standings, cores)| {
            for (Standing { best, .. }, &core) in standings.iter_mut().zip(cores) {
                *best = select_unpredictable(best.level < core, *best, UNREACHED);
                name_row(best);
            }
            Ok(())
        },
    )?;
    let reached = unzip(rows, |row| taken[steps[row].load(Relaxed) as usize], workers)?;
    drop((taken, steps));
    let borders = unzip(rows, |row| standings[groups.points[row] as usize].best, workers)?;
    drop(standings);
    let core_distances =
        workers.tabulate(rows, |row| core_distances[groups.points[row] as usize])?;
    ClusterOrder::of_walk(ordering, core_distances, [reached, borders], groups, workers)
}

/// The level and the source of each row's offer.
pub(super) fn unzip(
    rows: usize,
    offer: impl Fn(usize) -> Offer + Sync,
    workers: &Workers,
) -> Result<OffersByRow> {
    memory::expect(rows, 16)?;
    let (mut levels, mut sources) = (vec![0.0; rows], bytemuck::zeroed_vec(rows));
    let tasks = levels.chunks_mut(TASK).zip(sources.chunks_mut(TASK)).zip(spans(rows, TASK));
    workers.map(tasks, |((levels, sources), span)| {
        for ((level, source), row) in levels.iter_mut().zip(sources).zip(span) {
            let offer = offer(row);
            (*level, *source) = (offer.level, OptionalIndex::of_row(offer.step));
        }
        Ok(())
    })?;
    Ok((levels, sources))
}
