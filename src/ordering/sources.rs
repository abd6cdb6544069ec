//! Finds the sources of offers once the order is known.
//!
//! Among equal offers the earliest wins. So a row's predecessor is the first point in the order to
//! offer it just its reachability, and likewise for its border source.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::ClusterOrder;
use super::walk::{Offer, TASK, UNREACHED, unzip};
use crate::graph::{Graph, OpenTies};
use crate::index::tree::{Goal, Limits, Tree};
use crate::input::NONE;
use crate::neighbours::{Density, RUN};
use crate::points::Groups;
use crate::runtime::{Workers, memory, prefetch_all, spans};
use crate::{OptionalIndex, Result};

/// The visit of a point's first row.
pub(super) struct Record {
    /// The bits of its reachability.
    pub level: AtomicU64,
    pub step: AtomicU32,
    /// The step of the first point to offer that, unless it is the cheapest offer too.
    pub source: AtomicU32,
}

impl Record {
    #[inline(always)]
    fn level(&self) -> f64 {
        f64::from_bits(self.level.load(Relaxed))
    }
}

/// An order without its sources.
pub(super) struct Visits {
    pub ordering: Vec<u32>,
    /// By point. If rows repeat, their levels are not set yet.
    pub records: Vec<Record>,
    /// The reachability by row. It is empty if no row repeats.
    pub levels: Vec<f64>,
}

impl Visits {
    /// `cheapest` is each point's cheapest offer, its own included.
    pub fn into_order(
        self,
        graph: Graph,
        cheapest: Vec<f64>,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        let (rows, points) = (self.ordering.len(), self.records.len());
        let others = self.other_levels(&cheapest, groups, workers)?;
        let Self { ordering, records, levels } = self;
        let cheapest_sources = workers.tabulate(points, |_| AtomicU32::new(NONE))?;
        let other_sources = workers.tabulate(others.len(), |_| AtomicU32::new(NONE))?;
        let source = |point: usize, level: f64| {
            if level == cheapest[point] {
                Some(&cheapest_sources[point])
            } else if level == records[point].level() {
                Some(&records[point].source)
            } else if others.is_empty() || level > records[point].level() {
                None
            } else {
                others
                    .binary_search(&(point as u32, level.to_bits()))
                    .ok()
                    .map(|at| &other_sources[at])
            }
        };

        workers.map_with(spans(points, RUN), Vec::new, |sifted, points| {
            prefetch_all(&records[points.clone()]);
            prefetch_all(&cheapest[points.clone()]);
            // Few offers have a level that matters, so they are sifted without a branch.
            let (has_others, mut count) = (!others.is_empty(), 0);
            for point in points {
                let (edges, step) = (graph.edges(point), records[point].step.load(Relaxed));
                if sifted.len() <= count + edges.len() {
                    memory::expect(2 * (count + edges.len()), size_of::<(u32, Offer)>())?;
                    sifted.resize(2 * (count + edges.len() + 1), (0, UNREACHED));
                }
                let mut sift = |to: u32, level: f64| {
                    let (taken, cheapest) = (records[to as usize].level(), cheapest[to as usize]);
                    let may_be_other = has_others & (level < taken);
                    sifted[count] = (to, Offer { level, step });
                    count += usize::from((level == cheapest) | (level == taken) | may_be_other);
                };
                edges.for_each(&mut sift);
                if groups.has_duplicates() && edges.core_distance < f64::INFINITY {
                    sift(point as u32, edges.core_distance);
                }
            }
            for &(to, Offer { level, step }) in &sifted[..count] {
                source(to as usize, level).map(|source| source.fetch_min(step, Relaxed));
            }
            Ok(())
        })?;
        let cores = graph.into_core_distances();

        // The steps of nearby points' sources are near each other, so they are turned into rows now.
        let name_row = |source: &AtomicU32| {
            ordering.get(source.load(Relaxed) as usize).inspect(|&&row| source.store(row, Relaxed));
        };
        other_sources.iter().for_each(name_row);
        workers.map(spans(points, TASK), |points| {
            for point in points {
                let record = &records[point];
                name_row(&cheapest_sources[point]);
                if record.level() == cheapest[point] {
                    record.source.store(cheapest_sources[point].load(Relaxed), Relaxed);
                } else {
                    name_row(&record.source);
                }
            }
            Ok(())
        })?;
        let taken = |row: usize| {
            groups.prefetch_ahead(row, &records);
            let point = groups.points[row] as usize;
            let (level, source) = match levels.get(row) {
                Some(&level) => (level, source(point, level)),
                None => (records[point].level(), Some(&records[point].source)),
            };
            Offer { level, step: source.map_or(NONE, |source| source.load(Relaxed)) }
        };
        let reached = unzip(rows, taken, workers)?;
        drop((records, levels));
        let core_distances = workers.tabulate(rows, |row| cores[groups.points[row] as usize])?;
        drop(cores);
        let border = |row: usize| {
            groups.prefetch_ahead(row, &cheapest);
            groups.prefetch_ahead(row, &cheapest_sources);
            let point = groups.points[row] as usize;
            let offer =
                Offer { level: cheapest[point], step: cheapest_sources[point].load(Relaxed) };
            std::hint::select_unpredictable(offer.level < core_distances[row], offer, UNREACHED)
        };
        let borders = unzip(rows, border, workers)?;
        drop((cheapest, cheapest_sources));
        let ordering = workers.tabulate(rows, |step| ordering[step] as usize)?;
        ClusterOrder::of_walk(ordering, core_distances, [reached, borders], groups, workers)
    }

    /// Sets the levels of the records if rows repeat. Returns the points whose later rows were taken
    /// at a level between that and their cheapest offer, each with the bits of that level, in order.
    fn other_levels(
        &self,
        cheapest: &[f64],
        groups: &Groups,
        workers: &Workers,
    ) -> Result<Vec<(u32, u64)>> {
        let points = if groups.has_duplicates() { self.records.len() } else { 0 };
        let found = workers.map(spans(points, TASK), |points| {
            let mut found = Vec::new();
            for point in points {
                let mut row = groups.first_rows[point];
                let mut last = self.levels[row as usize];
                self.records[point].level.store(last.to_bits(), Relaxed);
                while let Some(&level) =
                    self.levels.get(row as usize).filter(|&&level| level > cheapest[point])
                {
                    found.extend((level < last).then_some((point as u32, level.to_bits())));
                    (row, last) = (groups.next_row(row), level);
                }
            }
            found.sort_unstable();
            Ok(found)
        })?;
        Ok(found.concat())
    }
}

/// Corrects the sources of the offers whose ties the graph has left open.
pub(super) fn settle_ties(
    order: &mut ClusterOrder,
    OpenTies { points: mut open_ties, plateaus }: OpenTies,
    (tree, groups): (&Tree, &Groups),
    density: &Density,
    workers: &Workers,
) -> Result<()> {
    let (rows, first_rows) = (order.ordering.len(), &groups.first_rows);
    let steps = workers.invert(rows, |step| order.ordering[step])?;
    let steps = workers.tabulate(first_rows.len(), |point| steps[first_rows[point] as usize])?;
    let cores = workers
        .tabulate(first_rows.len(), |point| order.core_distances[first_rows[point] as usize])?;
    let search = tree.least(Goal::Rank(&steps), &cores, workers)?;

    let rows_from = |first: u32| {
        let next = |&row: &u32| Some(groups.next_row(row)).filter(|&next| next != NONE);
        std::iter::successors(Some(first), next).map(|row| row as usize)
    };
    let points = if plateaus.is_empty() { 0 } else { first_rows.len() };
    memory::expect(points, 4 * size_of::<(u32, f64)>())?;
    let at_levels = workers.map(spans(points, TASK), |points| {
        let mut ties = Vec::new();
        for (point, &first) in (points.start as u32..).zip(&first_rows[points]) {
            let taken = rows_from(first).map(|row| order.reachability[row]);
            let held = taken.chain([order.border_distances[first as usize]]);
            for tie in held.filter(|&level| plateaus.contains(level)).map(|level| (point, level)) {
                ties.extend(Some(tie).filter(|tie| ties.last() != Some(tie)));
            }
        }
        Ok(ties)
    })?;
    open_ties.extend(at_levels.into_iter().flatten());
    workers.begin("predecessors", open_ties.len());
    memory::expect(open_ties.len(), 48)?;
    let corrections = workers.map(open_ties.chunks(256), |ties| {
        workers.advance(ties.len())?;
        let limits = |&(point, level): &(u32, f64)| Limits {
            point,
            key: density.reach(level),
            cores: [0.0, level],
        };
        // Only an offer that some row has taken, or holds as a border point, has a source to correct.
        let is_held = |&&(point, level): &&(u32, f64)| {
            let first = first_rows[point as usize];
            order.border_distances[first as usize] == level
                || rows_from(first).any(|row| order.reachability[row] == level)
        };
        let mut ties: Vec<(u32, f64)> = ties.iter().filter(is_held).copied().collect();
        ties.sort_unstable_by_key(|&(point, _)| point);
        ties.dedup();
        let found = search.find(&ties.iter().map(limits).collect::<Vec<_>>())?;
        let mut corrections = [Vec::new(), Vec::new()];
        for (&(point, level), found) in ties.iter().zip(found) {
            let Some(source) =
                found.map(|(source, _)| OptionalIndex::of_row(first_rows[source as usize]))
            else {
                continue;
            };
            for at in rows_from(first_rows[point as usize]) {
                let taken = (order.reachability[at], order.predecessor[at]);
                let border = (order.border_distances[at], order.border_sources[at]);
                for (corrections, known) in corrections.iter_mut().zip([taken, border]) {
                    corrections
                        .extend((known.0 == level && known.1 != source).then_some((at, source)));
                }
            }
        }
        Ok(corrections)
    })?;
    for [taken, border] in corrections {
        taken.into_iter().for_each(|(row, source)| order.predecessor[row] = source);
        border.into_iter().for_each(|(row, source)| order.border_sources[row] = source);
    }
    Ok(())
}
