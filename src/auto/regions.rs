//! Parts of the graph, the borders between them, and their merging, cheapest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Graph, TASK};
use super::heights::Heights;
use crate::Result;
use crate::input::NONE;
use crate::runtime::{Workers, memory, spans};

type Map<K> = hashbrown::HashMap<K, Border, foldhash::fast::FixedState>;

/// Every spread is a whole multiple of this. So their sums are exact, and do not depend on how an index
/// has numbered the points.
const SPREAD_STEP: f64 = 1.0 / (1u64 << 60) as f64;

#[derive(Clone, Copy)]
pub(super) struct Region {
    /// The height of its lowest point.
    pub height: f64,
    /// That point.
    pub bottom: u32,
    pub points: f64,
    pub weight: f64,
    /// The sum over its points, in steps.
    spread: u128,
}

impl Region {
    const EMPTY: Self =
        Self { height: f64::INFINITY, bottom: NONE, points: 0.0, weight: 0.0, spread: 0 };

    /// That of the points of both regions.
    pub fn mean_spread(&self, other: &Self) -> f64 {
        (self.spread + other.spread) as f64 * SPREAD_STEP / (self.points + other.points)
    }

    fn add(&mut self, other: &Self, rows: &[u32]) {
        let rank =
            |region: &Self| (region.height, rows.get(region.bottom as usize).unwrap_or(&NONE));
        if rank(other) < rank(self) {
            (self.height, self.bottom) = (other.height, other.bottom);
        }
        self.points += other.points;
        self.weight += other.weight;
        self.spread += other.spread;
    }
}

/// The links between two regions.
#[derive(Clone, Copy)]
pub(super) struct Border {
    /// That of the lowest link.
    pub height: f64,
    /// The entries of either region's lists that lie in the other.
    pub entries: f64,
    /// Those of them that are mutual.
    pub mutual: f64,
}

impl Default for Border {
    fn default() -> Self {
        Self { height: f64::INFINITY, entries: 0.0, mutual: 0.0 }
    }
}

impl Border {
    fn add(&mut self, other: Self) {
        self.height = self.height.min(other.height);
        self.entries += other.entries;
        self.mutual += other.mutual;
    }
}

/// One step of the merging.
#[derive(Clone, Copy)]
pub(super) struct Merge {
    /// The regions' numbers. The first stands for both from here on.
    pub numbers: [usize; 2],
    /// The two as they were.
    pub regions: [Region; 2],
    pub cost: f64,
}

pub(super) struct Regions<'a> {
    pub regions: Vec<Region>,
    /// By region, and then by its neighbour.
    borders: Vec<Map<u32>>,
    rows: &'a [u32],
}

impl<'a> Regions<'a> {
    /// `parts` gives each point's region, which is below `count`, or [`NONE`].
    pub fn new(
        graph: &Graph<'a>,
        heights: &Heights,
        (parts, count): (&[u32], usize),
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(count, size_of::<Region>() + size_of::<Map<u32>>())?;
        let mut regions = vec![Region::EMPTY; count];
        for (point, &part) in parts.iter().enumerate().filter(|&(_, &part)| part != NONE) {
            let (height, weight) = (heights.of_points[point], graph.weights[point]);
            let (bottom, spread) =
                (point as u32, u128::from((heights.spreads[point] / SPREAD_STEP) as u64));
            let alone = Region { height, bottom, points: 1.0, weight, spread };
            regions[part as usize].add(&alone, graph.rows);
        }
        let found = workers.map(spans(graph.len(), TASK), |points| {
            memory::expect(points.len() * graph.neighbours, 2 * size_of::<Border>())?;
            let mut found = Map::<[u32; 2]>::default();
            for point in points.filter(|&point| parts[point] != NONE) {
                for link in graph.list(point) {
                    let (own, other) = (parts[point], parts[link.to as usize]);
                    // A mutual link is taken once, for both of its entries.
                    if other != own && other != NONE && (!link.is_mutual || own < other) {
                        let height = heights.of_link([point, link.to as usize], link.distance);
                        let (entries, mutual) =
                            if link.is_mutual { (2.0, 2.0) } else { (1.0, 0.0) };
                        let border = found.entry([own.min(other), own.max(other)]).or_default();
                        border.add(Border { height, entries, mutual });
                    }
                }
            }
            Ok(found)
        })?;
        let mut regions = Self { regions, borders: vec![Map::default(); count], rows: graph.rows };
        for found in found {
            workers.advance(0)?;
            memory::expect(found.len(), 8 * size_of::<Border>())?;
            for (pair, border) in found {
                regions.connect(pair, border);
            }
        }
        Ok(regions)
    }

    /// Adds to the border of two different regions, and returns all of it.
    pub fn connect(&mut self, [a, b]: [u32; 2], border: Border) -> Border {
        let whole = self.borders[a as usize].entry(b).or_default();
        whole.add(border);
        let whole = *whole;
        self.borders[b as usize].insert(a, whole);
        whole
    }

    /// How many times fewer list entries join two regions than would in a random graph.
    #[inline(always)]
    pub fn scarcity(&self, pair @ [a, b]: [u32; 2], graph: &Graph) -> f64 {
        let entries = self.borders[a as usize].get(&b).map_or(0.0, |border| border.entries);
        let [a, b] = pair.map(|at| self.regions[at as usize].points);
        2.0 * a * b * graph.neighbours as f64 / graph.counted as f64 / (entries + 1.0)
    }

    /// Merges neighbours, cheapest first, until no pair has a finite `cost`.
    ///
    /// A round prices all pairs, and queues only the cheapest quarter, as most others would be gone
    /// before their turn. Within a round, a pair is priced again when its border changes, and when
    /// its turn comes. So a cost that falls because a region has grown elsewhere takes effect late.
    pub fn merge(
        &mut self,
        cost: impl Fn([&Region; 2], &Border) -> f64 + Sync,
        workers: &Workers,
    ) -> Result<Vec<Merge>> {
        let priced = |regions: &[Region], [a, b]: [u32; 2], border: &Border| {
            let pair = [&regions[a as usize], &regions[b as usize]];
            // Equal costs are common, and the points' numbers must not decide between them.
            let rank = [cost(pair, border), -border.entries, pair[0].height + pair[1].height];
            (rank.map(ordered_bits), [a.min(b), a.max(b)])
        };
        let mut merges = Vec::new();
        loop {
            memory::expect(self.borders.iter().map(Map::len).sum(), 64)?;
            let found = workers.map(spans(self.borders.len(), TASK), |regions| {
                let pairs = regions.flat_map(|a| {
                    let later = self.borders[a].iter().filter(move |&(&b, _)| a < b as usize);
                    later.map(move |(&b, border)| ([a as u32, b], border))
                });
                let all = pairs.map(|(pair, border)| priced(&self.regions, pair, border));
                Ok(all
                    .filter(|(rank, _)| rank[0] < ordered_bits(f64::INFINITY))
                    .collect::<Vec<_>>())
            })?;
            let mut pairs = found.concat();
            let quarter = pairs.len() / 4;
            if pairs.is_empty() {
                return Ok(merges);
            }
            let limit = pairs.select_nth_unstable(quarter).1.0;
            let mut queue: BinaryHeap<_> =
                pairs.into_iter().filter(|pair| pair.0 <= limit).map(Reverse).collect();
            while let Some(Reverse(queued @ (_, pair @ [a, b]))) = queue.pop() {
                let Some(border) = self.borders[a as usize].get(&b) else { continue };
                let current = priced(&self.regions, pair, border);
                if current > queued {
                    queue.extend((current.0 <= limit).then_some(Reverse(current)));
                    continue;
                }
                let cost = cost(pair.map(|at| &self.regions[at as usize]), border);
                memory::grow(&mut merges, 1)?;
                merges.push(self.join(pair, cost, |regions, pair, border| {
                    let changed = priced(regions, pair, border);
                    queue.extend((changed.0 <= limit).then_some(Reverse(changed)));
                }));
                if merges.len().is_multiple_of(1024) {
                    workers.advance(0)?;
                }
            }
        }
    }

    /// Makes two regions one, and shows `on_change` each border that this changes.
    fn join(
        &mut self,
        pair: [u32; 2],
        cost: f64,
        mut on_change: impl FnMut(&[Region], [u32; 2], &Border),
    ) -> Merge {
        // The region with fewer neighbours moves, which bounds the work.
        let mut numbers = pair.map(|at| at as usize);
        numbers.sort_by_key(|&at| {
            (Reverse(self.borders[at].len()), ordered_bits(self.regions[at].height))
        });
        let ([kept, gone], regions) = (numbers, numbers.map(|at| self.regions[at]));
        self.regions[kept].add(&regions[1], self.rows);
        self.regions[gone] = Region::EMPTY;
        for (other, border) in std::mem::take(&mut self.borders[gone]) {
            self.borders[other as usize].remove(&(gone as u32));
            if other as usize != kept {
                let pair = [kept as u32, other];
                let border = self.connect(pair, border);
                on_change(&self.regions, pair, &border);
            }
        }
        Merge { numbers, regions, cost }
    }
}

/// One more than the highest part.
pub(super) fn count_of(parts: &[u32]) -> usize {
    parts.iter().map(|part| part.wrapping_add(1)).max().unwrap_or(0) as usize
}

/// An integer that sorts as the number does.
pub(super) fn ordered_bits(number: f64) -> i64 {
    let bits = (number + 0.0).to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// For each of `count` regions, the one that stands for it after these merges.
pub(super) fn survivors<'m>(
    count: usize,
    merges: impl DoubleEndedIterator<Item = &'m Merge>,
) -> Vec<u32> {
    let mut survivors: Vec<u32> = (0..count as u32).collect();
    merges.rev().for_each(|merge| survivors[merge.numbers[1]] = survivors[merge.numbers[0]]);
    survivors
}

/// Replaces each part but [`NONE`] by its entry in `numbers`.
pub(super) fn renumbered(parts: &[u32], numbers: &[u32], workers: &Workers) -> Result<Vec<u32>> {
    workers
        .tabulate(parts.len(), |point| numbers.get(parts[point] as usize).copied().unwrap_or(NONE))
}
