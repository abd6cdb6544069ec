//! Parts of the graph, the borders between them, and their merging, cheapest first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::{Graph, TASK};
use super::heights::Heights;
use crate::Result;
use crate::input::NONE;
use crate::runtime::{Workers, memory, spans};

type Map<K> = hashbrown::HashMap<K, Border, foldhash::fast::FixedState>;

#[derive(Clone, Copy)]
pub(super) struct Region {
    /// The height of its lowest point.
    pub height: f64,
    /// That point.
    pub bottom: u32,
    pub points: f64,
    pub weight: f64,
    /// The sum over its points.
    pub spread: f64,
}

impl Region {
    const EMPTY: Self =
        Self { height: f64::INFINITY, bottom: NONE, points: 0.0, weight: 0.0, spread: 0.0 };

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
            let (bottom, spread) = (point as u32, heights.spreads[point]);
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
            found.into_iter().for_each(|(pair, border)| regions.connect(pair, border));
        }
        Ok(regions)
    }

    /// Adds to the border of two different regions.
    pub fn connect(&mut self, [a, b]: [u32; 2], border: Border) {
        self.borders[a as usize].entry(b).or_default().add(border);
        self.borders[b as usize].entry(a).or_default().add(border);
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
    /// A pair is priced again when its border changes, and when its turn comes. So a cost that
    /// falls only because one of the regions has grown elsewhere takes effect late.
    pub fn merge(
        &mut self,
        cost: impl Fn([&Region; 2], &Border) -> f64,
        workers: &Workers,
    ) -> Result<Vec<Merge>> {
        let priced = |regions: &[Region], [a, b]: [u32; 2], border: &Border| {
            let pair = [&regions[a as usize], &regions[b as usize]];
            // Equal costs are common, and the points' numbers must not decide between them.
            let rank = [cost(pair, border), -border.entries, pair[0].height + pair[1].height];
            Reverse((rank.map(ordered_bits), [a.min(b), a.max(b)]))
        };
        memory::expect(self.borders.iter().map(Map::len).sum(), 64)?;
        let pairs = (0..).zip(&self.borders).flat_map(|(a, borders)| {
            borders.iter().filter(move |&(&b, _)| a < b).map(move |(&b, border)| ([a, b], border))
        });
        let mut queue: BinaryHeap<_> =
            pairs.map(|(pair, border)| priced(&self.regions, pair, border)).collect();
        let (mut merges, mut turns) = (Vec::new(), 0usize);
        while let Some(queued @ Reverse((_, [a, b]))) = queue.pop() {
            turns += 1;
            if turns.is_multiple_of(4096) {
                workers.advance(0)?;
            }
            let Some(border) = self.borders[a as usize].get(&b) else { continue };
            let current = priced(&self.regions, [a, b], border);
            if current < queued {
                queue.push(current);
                continue;
            }
            let mut numbers = [a as usize, b as usize];
            let cost = cost(numbers.map(|at| &self.regions[at]), border);
            if cost == f64::INFINITY {
                continue;
            }
            // The region with fewer neighbours moves, which bounds the work.
            numbers.sort_by_key(|&at| {
                (Reverse(self.borders[at].len()), ordered_bits(self.regions[at].height))
            });
            let ([kept, gone], regions) = (numbers, numbers.map(|at| self.regions[at]));
            memory::grow(&mut merges, 1)?;
            merges.push(Merge { numbers, regions, cost });
            self.regions[kept].add(&regions[1], self.rows);
            self.regions[gone] = Region::EMPTY;
            for (other, border) in std::mem::take(&mut self.borders[gone]) {
                self.borders[other as usize].remove(&(gone as u32));
                if other as usize != kept {
                    let pair = [kept as u32, other];
                    self.connect(pair, border);
                    queue.push(priced(&self.regions, pair, &self.borders[kept][&other]));
                }
            }
        }
        Ok(merges)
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
