//! The walk on many threads, with the result of the serial one.
//!
//! # Why a part can be walked alone
//!
//! Fix a level. A *part* is a set of points whose core distances are within the level, and that are
//! joined by distances within it; no further such point can be added. Its *border points* are the
//! others that get an offer within the level from it. Their own core distances are above the level.
//!
//! 1. The serial walk enters a part by an offer above the level, since a lower one could only come from
//!    a visited point of the same part. It takes the least seed, so all other seeds are above the level too.
//! 2. From then on, offers within the level come from the part alone, as border points make none so low.
//!    They reach the whole part and its border points, and nothing else.
//! 3. So the next visits are to the part and to those border points that are still *free*, or unvisited.
//!    The order of this stretch depends only on its first point and on which border points are free.
//! 4. After the stretch, each other point holds the least of its offers so far. That does not depend on
//!    the order within the stretch, and so neither does the rest of the walk.
//!
//! # The method
//!
//! Parts are nested, and each has a walk of its own. When that comes to a point of a smaller part, it
//! hands the free border points over, and leaves the part to another thread. It then makes at once all
//! offers that leave the part, its *exits*, and those of the border points, and goes on.
//!
//! Take the values 0, 1, 2, 3, 6, 20, 21, 22, 23 and a `min_samples` of 3. At level 3 the parts are 0 to 3
//! and 20 to 23. The core distance of 6 is 4, and 3 offers it 3, so it is a border point of the first. The
//! outer walk enters that at 0 and hands over 6. Without waiting, it offers 20 the level 17 from 3 and the
//! level 14 from 6, and enters the second part there. The two stretches are joined at the end.
//!
//! Which of two equal offers was made first is known only when all parts are done. So the walks keep
//! levels alone, and [`super::sources`] finds the predecessors.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use super::ClusterOrder;
use super::seed_buckets::SeedBuckets;
use super::seed_heap::Seed;
use super::sources::{Record, Visits};
use super::walk::walk;
use crate::Result;
use crate::graph::{Graph, Parts};
use crate::input::NONE;
use crate::neighbours::{Budget, slot_of_pair};
use crate::points::Groups;
use crate::runtime::{Workers, memory, prefetch, spans};

/// Points in one task of a pass over all of them.
const TASK: usize = 1 << 14;

/// With more exits a point than this, making them would be most of the walk, so it is done in one piece.
const MOST_EXITS: usize = 8;

/// Marks a row that is not the first of its point. The number of a row never has this bit.
const LATER: u32 = 1 << 31;

const STEPS_PER_REPORT: usize = 4096;

/// How long a thread waits for a part before it looks whether the fit has been stopped.
const WAIT: Duration = Duration::from_millis(20);

/// Only the thread that walks a point's holder writes to its standing.
#[derive(bytemuck::Zeroable)]
struct Standing {
    /// The bits of its best offer.
    level: AtomicU64,
    /// Its lowest unvisited row.
    row: AtomicU32,
    /// The part that is to visit it, or [`NONE`] if it has no rows left.
    holder: AtomicU32,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Exit {
    level: f64,
    to: u32,
}

/// For one span of points, by part: their exits from it, and how many of them are at home there.
type Survey = Vec<(Vec<Exit>, usize)>;

/// A part that has been entered.
struct Entry {
    part: usize,
    point: u32,
    level: f64,
    /// How many border points it has been handed.
    borders: usize,
    /// The queue closes when no entry is left that could add to it.
    queue: Sender<Entry>,
}

/// What the walk of one part has done.
#[derive(Default)]
struct Stretch {
    /// The point for the first visit to it, and otherwise the row, marked as [`LATER`].
    visits: Vec<u32>,
    /// The smaller parts, each with the number of visits before it.
    inner: Vec<(usize, usize)>,
}

/// What all walks share.
struct Shared<'a> {
    graph: &'a Graph,
    parts: &'a Parts,
    groups: &'a Groups,
    workers: &'a Workers<'a>,
    standings: &'a [Standing],
    /// The bits of each row's reachability. It is empty if no row repeats.
    levels: &'a [AtomicU64],
    surveys: Vec<Survey>,
}

pub(super) fn walk_parts(
    graph: Graph,
    parts: Parts,
    groups: &Groups,
    workers: &Workers,
) -> Result<ClusterOrder> {
    let (rows, points) = (groups.points.len(), groups.first_rows.len());
    memory::expect(rows, 72)?;
    workers.begin("ordering", rows);
    let Some(surveys) = survey(&graph, &parts, workers)? else {
        return walk(graph, groups, workers);
    };
    let standings = workers.tabulate(points, |point| Standing {
        level: f64::INFINITY.to_bits().into(),
        row: groups.first_rows[point].into(),
        holder: u32::from(parts.homes[point]).into(),
    })?;
    let levels = bytemuck::zeroed_vec(if groups.has_duplicates() { rows } else { 0 });
    let shared = Shared {
        graph: &graph,
        parts: &parts,
        groups,
        workers,
        standings: &standings,
        levels: &levels,
        surveys,
    };

    let (queue, entries) = mpsc::channel();
    let (part, point) = (parts.parts.len() - 1, groups.points[0]);
    Entry { part, point, level: f64::INFINITY, borders: 0, queue }.send();
    let entries = std::iter::from_fn(move || match entries.recv_timeout(WAIT) {
        Err(RecvTimeoutError::Disconnected) => None,
        entry => Some(entry.ok()),
    });
    let walked = workers.map_with(entries, SeedBuckets::default, |seeds, entry| {
        entry.map(|entry| Ok((entry.part, Walk::new(&shared, &entry, seeds)?.run()?))).transpose()
    })?;
    drop(shared);
    let mut stretches: Vec<Stretch> = parts.parts.iter().map(|_| Stretch::default()).collect();
    walked.into_iter().flatten().for_each(|(part, stretch)| stretches[part] = stretch);

    workers.begin("results", 0);
    // Rows and holders are all `NONE` by now.
    let record = |Standing { level, row, holder }| Record { level, step: row, source: holder };
    let records: Vec<Record> = standings.into_iter().map(record).collect();
    let ordering = concatenate(stretches, &records, groups, workers)?;
    let levels =
        levels.into_iter().map(|bits: AtomicU64| f64::from_bits(bits.into_inner())).collect();
    drop(parts.homes);
    Visits { ordering, records, levels }.into_order(graph, parts.cheapest, groups, workers)
}

/// The exits of all parts, unless they are too many. Of those into one point, only the lowest matters.
fn survey(graph: &Graph, parts: &Parts, workers: &Workers) -> Result<Option<Vec<Survey>>> {
    /// Edges that are sifted at a time.
    const BATCH: usize = 1024;
    /// The exits whose places are remembered. Those into one point come from points near each other.
    const SLOTS: usize = 8192;
    let Parts { parts, homes, .. } = parts;
    // For each part, a bit for itself and for each part around it.
    let mut around = vec![0u128; parts.len()];
    for (number, part) in parts.iter().enumerate().rev() {
        around[number] = around[part.parent] | 1 << number;
    }
    let budget = Budget::new(MOST_EXITS * homes.len().max(1 << 13));
    let scratch = || (Vec::new(), vec![Vec::<Exit>::new(); parts.len()], vec![0u32; SLOTS]);
    let surveys = workers.map_with(
        spans(homes.len(), TASK),
        scratch,
        |(crossing, exits, places), points| {
            let (mut counts, mut len) = (vec![0; parts.len()], 0);
            for point in points.clone() {
                let (home, edges) = (homes[point], graph.edges(point));
                let most = len + edges.len();
                if crossing.len() < most {
                    memory::expect(2 * most, 4 * size_of::<Exit>())?;
                    crossing.resize(2 * most, (0, Exit { level: 0.0, to: 0 }));
                }
                counts[usize::from(home)] += 1;
                edges.for_each(|to, level| {
                    crossing[len] = (home, Exit { level, to });
                    len += usize::from(around[usize::from(homes[to as usize])] >> home & 1 == 0);
                });
                if len < BATCH && point + 1 < points.end {
                    continue;
                }
                let mut added = 0;
                for &(home, exit) in &crossing[..std::mem::take(&mut len)] {
                    let mut part = usize::from(home);
                    while around[usize::from(homes[exit.to as usize])] >> part & 1 == 0 {
                        let parent = parts[part].parent;
                        if exit.level <= parts[parent].level {
                            let (exits, place) = (
                                &mut exits[part],
                                &mut places[slot_of_pair([part as u32, exit.to], SLOTS)],
                            );
                            match exits.get_mut(*place as usize).filter(|known| known.to == exit.to)
                            {
                                // That exit has been noted for the parts around this one too.
                                Some(known) if known.level <= exit.level => break,
                                Some(known) => *known = exit,
                                None => {
                                    memory::grow(exits, 1)?;
                                    (*place, added) = (exits.len() as u32, added + 1);
                                    exits.push(exit);
                                }
                            }
                        }
                        part = parent;
                    }
                }
                budget.spend(added);
                if budget.is_exceeded() {
                    break;
                }
            }
            memory::expect(exits.iter().map(Vec::len).sum(), size_of::<Exit>())?;
            let found = exits.iter().cloned().zip(counts).collect();
            exits.iter_mut().for_each(Vec::clear);
            Ok(found)
        },
    )?;
    Ok((!budget.is_exceeded()).then_some(surveys))
}

impl Entry {
    fn send(self) {
        // Nobody listens any more if the fit has been stopped.
        drop(self.queue.clone().send(self));
    }
}

/// The walk of one part.
struct Walk<'a> {
    shared: &'a Shared<'a>,
    entry: &'a Entry,
    part: u32,
    /// That of the part. Higher offers are left to the parts around it.
    level: f64,
    seeds: &'a mut SeedBuckets,
    /// Room for the offers of one point that may win.
    winners: Vec<Exit>,
    /// For each part, the child of this one that holds it, or [`NONE`].
    children: Vec<u32>,
    /// For each child, the least seed among its points; `None` once it has been entered.
    entrances: Vec<Option<Seed>>,
    /// The points and the children that are still to be dealt with.
    remaining: usize,
    stretch: Stretch,
}

impl<'a> Walk<'a> {
    fn new(shared: &'a Shared, entry: &'a Entry, seeds: &'a mut SeedBuckets) -> Result<Self> {
        let (parts, own) = (&shared.parts.parts, entry.part);
        let (mut children, mut entrances) = (vec![NONE; parts.len()], vec![None; parts.len()]);
        for (number, part) in parts[..own].iter().enumerate().rev() {
            children[number] =
                if part.parent == own { number as u32 } else { children[part.parent] };
            entrances[number] = (part.parent == own).then_some(Seed::SENTINEL);
        }
        let points =
            entry.borders + shared.surveys.iter().map(|survey| survey[own].1).sum::<usize>();
        let mut stretch = Stretch::default();
        memory::grow(&mut stretch.visits, points)?;
        seeds.clear();
        let remaining = points + entrances.iter().flatten().count();
        let (part, level) = (own as u32, parts[own].level);
        Ok(Self {
            shared,
            entry,
            part,
            level,
            seeds,
            winners: Vec::new(),
            children,
            entrances,
            remaining,
            stretch,
        })
    }

    fn run(mut self) -> Result<Stretch> {
        let Shared { groups, standings, workers, .. } = *self.shared;
        let Entry { point, level, .. } = *self.entry;
        let (mut seed, mut rows) =
            (Seed::new(level, groups.first_rows[point as usize], point), 1..);
        let mut reported = 0;
        loop {
            let standing = &standings[seed.point() as usize];
            if standing.holder.load(Relaxed) != self.part {
                self.enter(seed);
            } else if standing.row.load(Relaxed) == seed.row() {
                self.visit(seed, standing)?;
            }
            let visits = self.stretch.visits.len();
            if self.remaining == 0 || visits == reported + STEPS_PER_REPORT {
                workers.advance(visits - std::mem::replace(&mut reported, visits))?;
            }
            if self.remaining == 0 {
                return Ok(self.stretch);
            }
            // Only the last part, which is everything, can run out of seeds.
            seed = self.seeds.pop().unwrap_or_else(|| {
                let row: u32 = rows.next().unwrap_or(NONE);
                Seed::new(f64::INFINITY, row, groups.points[row as usize])
            });
            if let Some(next) = self.seeds.likely_next() {
                prefetch(&standings[next.point() as usize]);
                self.shared.graph.prefetch(next.point() as usize);
            }
        }
    }

    #[inline(always)]
    fn visit(&mut self, seed: Seed, standing: &Standing) -> Result<()> {
        let Shared { graph, groups, levels, .. } = *self.shared;
        let (point, row, next_row) = (seed.point(), seed.row(), groups.next_row(seed.row()));
        let is_first = !groups.has_duplicates() || row == groups.first_rows[point as usize];
        memory::grow(&mut self.stretch.visits, 1)?;
        self.stretch.visits.push(if is_first { point } else { row | LATER });
        levels.get(row as usize).inspect(|level| level.store(seed.level().to_bits(), Relaxed));
        standing.row.store(next_row, Relaxed);
        if next_row == NONE {
            standing.level.store(seed.level().to_bits(), Relaxed);
            standing.holder.store(NONE, Relaxed);
            self.remaining -= 1;
        } else {
            // An entry is above the level of the part, but the point's own offer is not.
            standing.level.store(f64::INFINITY.to_bits(), Relaxed);
            groups.prefetch(next_row);
            self.offer(point, seed.level().min(graph.core_distance(point as usize)));
        }
        if is_first {
            self.offer_from(point);
        }
        Ok(())
    }

    #[inline(always)]
    fn offer_from(&mut self, point: u32) {
        if self.shared.graph.core_distance(point as usize) > self.level {
            return;
        }
        let edges = self.shared.graph.edges(point as usize);
        if self.winners.len() < edges.len() {
            self.winners.resize(edges.len(), Exit { level: 0.0, to: 0 });
        }
        // Which offers win is unpredictable, so they are sifted without a branch.
        let (winners, standings, mut count) = (&mut self.winners[..], self.shared.standings, 0);
        let (part, highest) = (self.part, self.level);
        edges.for_each(|to, level| {
            let standing = &standings[to as usize];
            let (holder, best) = (standing.holder.load(Relaxed), standing.level.load(Relaxed));
            let is_better = (holder != part) | (level.to_bits() < best);
            winners[count] = Exit { level, to };
            count += usize::from((holder != NONE) & (level <= highest) & is_better);
        });
        for at in 0..count {
            let Exit { level, to } = self.winners[at];
            self.offer(to, level);
        }
    }

    #[inline(always)]
    fn offer(&mut self, point: u32, level: f64) {
        let standing = &self.shared.standings[point as usize];
        let holder = standing.holder.load(Relaxed);
        if (holder == NONE) | (level > self.level) {
            return;
        }
        if holder == self.part {
            if level.to_bits() < standing.level.load(Relaxed) {
                standing.level.store(level.to_bits(), Relaxed);
                self.seeds.push(Seed::new(level, standing.row.load(Relaxed), point));
                self.shared.graph.prefetch(point as usize);
            }
        } else if let Some(Some(least)) =
            self.entrances.get_mut(self.children[holder as usize] as usize)
        {
            let seed = Seed::new(level, standing.row.load(Relaxed), point);
            if seed < *least {
                *least = seed;
                self.seeds.push(seed);
            }
        }
    }

    /// Enters the child that holds the point of `seed`, unless there is none or it has been entered.
    #[inline(never)]
    fn enter(&mut self, seed: Seed) {
        let Shared { parts, standings, ref surveys, .. } = *self.shared;
        let child = self.children[usize::from(parts.homes[seed.point() as usize])] as usize;
        if self.entrances.get_mut(child).and_then(Option::take).is_none() {
            return;
        }
        let exits = surveys.iter().flat_map(|survey| &survey[child].0);
        let (level, mut borders) = (parts.parts[child].level, Vec::new());
        for exit in exits.clone().filter(|exit| exit.level <= level) {
            let holder = &standings[exit.to as usize].holder;
            if holder.load(Relaxed) == self.part {
                holder.store(child as u32, Relaxed);
                borders.push(exit.to);
            }
        }
        let (point, queue) = (seed.point(), self.entry.queue.clone());
        Entry { part: child, point, level: seed.level(), borders: borders.len(), queue }.send();
        self.stretch.inner.push((child, self.stretch.visits.len()));
        self.remaining -= 1 + borders.len();
        exits.filter(|exit| exit.level > level).for_each(|exit| self.offer(exit.to, exit.level));
        borders.into_iter().for_each(|point| self.offer_from(point));
    }
}

/// Joins the stretches into the ordering, and records the step of each point's first visit.
fn concatenate(
    stretches: Vec<Stretch>,
    records: &[Record],
    groups: &Groups,
    workers: &Workers,
) -> Result<Vec<u32>> {
    fn unfold<'a>(part: usize, stretches: &'a [Stretch], pieces: &mut Vec<&'a [u32]>) {
        let (Stretch { visits, inner }, mut start) = (&stretches[part], 0);
        for &(child, end) in inner {
            pieces.extend(visits[start..end].chunks(TASK));
            unfold(child, stretches, pieces);
            start = end;
        }
        pieces.extend(visits[start..].chunks(TASK));
    }
    let rows = groups.points.len();
    let (mut pieces, mut ordering) = (Vec::new(), vec![0; rows]);
    unfold(stretches.len() - 1, &stretches, &mut pieces);
    let mut rest = &mut ordering[..];
    let tasks = pieces.into_iter().map(|visits| {
        let first = (rows - rest.len()) as u32;
        (visits, first, rest.split_off_mut(..visits.len()).expect("each row is visited once"))
    });
    workers.map(tasks, |(visits, first, ordering)| {
        for ((step, slot), &visit) in (first..).zip(ordering).zip(visits) {
            *slot = groups.first_rows.get(visit as usize).map_or(visit & !LATER, |&row| row);
            records.get(visit as usize).inspect(|record| record.step.store(step, Relaxed));
        }
        Ok(())
    })?;
    Ok(ordering)
}
