//! Keeps the few edges within neighbourhoods that the walk may take.
//!
//! Both rules rest on one fact. Once the walk visits a point whose core distance is below a level, it
//! visits all that is joined to it below that level before it takes any offer at that level. With
//! them it visits each point that they *cover*: one that gets a lower offer from one of them.
//!
//! **Edges from `p`** all offer its core distance, and ties go to the lowest row. So the first denser
//! neighbour to be taken is that of the lowest row, the *gate*. A neighbour of a higher row that is
//! covered from the gate's side has been visited by the time of its turn, and needs no edge.
//!
//! **An edge into `p`** from a denser neighbour `q` that does not list it offers its length, which is
//! above the core distance of `q`. It needs no edge if a point that is joined to `q` below that length
//! makes `p` a lower offer.
//!
//! On rows in no particular order, a few edges a point are left, whatever `min_samples` is.

use std::ops::Range;

use super::anchors::Anchors;
use super::joins::{Joins, Sites};
use super::{Serves, Survey};
use crate::Result;
use crate::index::tree::{Facts, Goal, Least, Limits, Unbeaten, Wanted};
use crate::index::{Budget, EDGE_COST, Edge, Run};
use crate::input::NONE;
use crate::runtime::memory;

/// Up to this many edges are pruned only once, and within one basin, as looking up what else is joined
/// to it would cost more than the edges do.
const FEW: usize = 20;

/// A neighbourhood seldom reaches into more separate clusters than this.
const MOST_PASSES: usize = 8;

/// Crowded points whose neighbours are held at a time.
const BATCH: usize = 16;

/// The edges of one run of points. The keys of the long ones are their levels.
pub(super) struct Kept {
    pub neighbours: Run<u32>,
    /// The long edges from this run.
    pub long: Vec<Edge>,
    /// Those into this run from others.
    pub strays: Vec<Edge>,
}

#[derive(Default)]
pub(super) struct Scratch {
    /// The edges from the points so far, and those into them.
    targets: Vec<u32>,
    long: Vec<Edge>,
    /// The neighbours that may need an edge into the current point, and their keys.
    sources: Vec<u32>,
    keys: Vec<f64>,
    /// The neighbours that the tree has found for a batch of crowded points.
    found: Vec<Vec<u32>>,
}

pub(super) struct Pruning<'a> {
    survey: &'a Survey<'a>,
    facts: Facts<'a>,
    anchors: &'a Anchors,
    joins: &'a Joins,
    /// The searches for crowded points: for their gates, and for the neighbours that those leave.
    searches: Option<(Least<'a>, Unbeaten<'a>)>,
}

impl<'a> Pruning<'a> {
    pub fn new(
        survey: &'a Survey<'a>,
        cores: &'a [f64],
        anchors: &'a Anchors,
        sites: &'a [u32],
        joins: &'a Joins,
    ) -> Result<Self> {
        let facts = Facts { cores, covers: &anchors.covers, sites, rows: survey.index.rows() };
        let searches = match survey.index.as_tree().filter(|_| !survey.crowded.is_empty()) {
            Some(tree) => Some((
                tree.least(Goal::Rank(facts.rows), cores, survey.workers)?,
                tree.unbeaten(facts, survey.workers)?,
            )),
            None => None,
        };
        Ok(Self { survey, facts, anchors, joins, searches })
    }

    /// Prunes the edges of `points`. It stops early if they exceed the budget.
    pub fn run(
        &self,
        points: Range<usize>,
        lists: &Run<u32>,
        budget: &Budget,
        scratch: &mut Scratch,
    ) -> Result<Kept> {
        let (mut neighbours, mut found) =
            (Run::new(points.len()), std::mem::take(&mut scratch.found));
        let (crowded, mut next) = (self.survey.crowded_in(&points), 0);
        let size = |scratch: &Scratch| scratch.targets.len() + EDGE_COST * scratch.long.len();
        scratch.targets.clear();
        scratch.long.clear();
        for (at, point) in points.clone().enumerate() {
            let mut list = lists.list(at);
            if crowded.get(next) == Some(&(point as u32)) {
                if next % BATCH == 0 {
                    if !budget.allows(size(scratch)) {
                        break;
                    }
                    self.search(&crowded[next..crowded.len().min(next + BATCH)], &mut found)?;
                }
                (list, next) = (&found[next % BATCH], next + 1);
            }
            self.keep_edges_from(point, list, &mut scratch.targets)?;
            self.keep_edges_into(point, list, scratch)?;
            neighbours.offsets.push(scratch.targets.len());
        }
        scratch.found = found;
        budget.spend(size(scratch));
        memory::expect(size(scratch), size_of::<u32>())?;
        neighbours.items = scratch.targets.clone();
        let is_own = |edge: &Edge| points.contains(&(edge.from as usize));
        let own = scratch.long.iter().filter(|edge| is_own(edge)).count();
        let mut split = [Vec::with_capacity(scratch.long.len() - own), Vec::with_capacity(own)];
        scratch.long.iter().for_each(|edge| split[usize::from(is_own(edge))].push(*edge));
        let [strays, long] = split;
        Ok(Kept { neighbours, long, strays })
    }

    /// Sets `found` to lists that stand in for the neighbourhoods of crowded points: they hold all
    /// neighbours that the first pass of either rule would leave.
    fn search(&self, points: &[u32], found: &mut Vec<Vec<u32>>) -> Result<()> {
        let (gates, unbeaten) = self.searches.as_ref().expect("only a tree leaves points crowded");
        let (Facts { cores, covers, sites, rows }, density) = (self.facts, self.survey.density);
        let limits = |&point: &u32| {
            let core = cores[point as usize];
            Limits { point, key: density.reach(core), core: core.next_down() }
        };
        let queries: Vec<Limits> = points.iter().map(limits).collect();
        let wanted = |(query, gate): (&Limits, Option<(u32, f64)>)| {
            let (point, gate) = (query.point as usize, gate.map(|(gate, _)| gate as usize));
            let around_gate = gate.map(|gate| self.joins.around(sites[gate], query.core));
            let is_tied = self.anchors.is_tied(point) || self.anchors.anchor(point) == query.point;
            Wanted {
                point: query.point,
                reach: query.key,
                gate_row: gate.map_or(NONE, |gate| rows[gate]),
                around_gate: around_gate.unwrap_or(Sites::NONE),
                around_anchor: self.joins.around(sites[point], covers[point]),
                tie_reach: if is_tied { density.scale.keys_around(covers[point])[1] } else { -1.0 },
            }
        };
        let wanted: Vec<Wanted> = queries.iter().zip(gates.find(&queries)?).map(wanted).collect();
        unbeaten.find(&wanted, found)?;
        for (&point, list) in points.iter().zip(found) {
            let anchor = self.anchors.anchor(point as usize);
            list.retain(|&other| other != point && other != anchor);
            list.extend((anchor != point).then_some(anchor));
        }
        Ok(())
    }

    /// The sites that are joined to that of `point` at `level`, or only its own for a few edges.
    #[inline(always)]
    fn around(&self, point: usize, level: f64, edges: usize) -> Sites {
        let site = self.facts.sites[point];
        if edges <= FEW { Sites::one(site) } else { self.joins.around(site, level) }
    }

    /// Appends the targets of the edges from `point`.
    #[inline(always)]
    fn keep_edges_from(&self, point: usize, list: &[u32], targets: &mut Vec<u32>) -> Result<()> {
        let Facts { cores, covers, sites, rows } = self.facts;
        let (core, mut start) = (cores[point], targets.len());
        let is_pruned = self.survey.serves == Serves::ItsMinSamples;
        if is_pruned && core == f64::INFINITY {
            return Ok(());
        }
        memory::grow(targets, list.len())?;
        targets.extend_from_slice(list);
        for _ in 0..if is_pruned { MOST_PASSES } else { 0 } {
            let open = &mut targets[start..];
            let order = |(at, &other): (usize, &u32)| {
                let order = u64::from(rows[other as usize]) << 32 | at as u64;
                std::hint::select_unpredictable(cores[other as usize] < core, order, u64::MAX)
            };
            let lowest = open.iter().enumerate().map(order).fold(u64::MAX, u64::min);
            if lowest == u64::MAX {
                break;
            }
            open.swap(0, lowest as u32 as usize);
            let gate_row = (lowest >> 32) as u32;
            let (joined, mut count) =
                (self.around(open[0] as usize, core.next_down(), open.len()), 1);
            for at in 1..open.len() {
                let other = open[at] as usize;
                let is_covered = (covers[other] < core) & joined.contains(sites[other]);
                open[count] = other as u32;
                count += usize::from(!(is_covered & (rows[other] > gate_row)));
            }
            targets.truncate(start + count);
            start += 1;
            if count <= FEW {
                break;
            }
        }
        Ok(())
    }

    /// Appends the long edges into `point`.
    #[inline(always)]
    fn keep_edges_into(&self, point: usize, list: &[u32], scratch: &mut Scratch) -> Result<()> {
        let (Facts { cores, covers, sites, .. }, scale) = (self.facts, self.survey.density.scale);
        let Scratch { long, sources, keys, .. } = scratch;
        if sources.len() < list.len() {
            memory::expect(list.len(), 12)?;
            sources.resize(list.len(), 0);
            keys.resize(list.len(), 0.0);
        }
        let (core, cover, anchor) = (cores[point], covers[point], self.anchors.anchor(point));
        let is_pruned = self.survey.serves == Serves::ItsMinSamples;
        let joined = if is_pruned { self.around(point, cover, list.len()) } else { Sites::NONE };
        let is_tied = self.anchors.is_tied(point) | (anchor as usize == point);
        let mut len = 0;
        for &other in list {
            let may_win = is_tied | (other == anchor) | !joined.contains(sites[other as usize]);
            sources[len] = other;
            len += usize::from(may_win & (cores[other as usize] < core));
        }
        self.survey.index.keys(point as u32, &sources[..len], &mut keys[..len])?;

        let mut start = long.len();
        memory::grow(long, len)?;
        long.resize(start + len, Edge { from: 0, to: 0, key: 0.0 });
        let mut end = start;
        for (&from, &key) in sources[..len].iter().zip(&*keys) {
            let level = scale.level(key);
            let is_beaten =
                (level > cover) & (from != anchor) & joined.contains(sites[from as usize]);
            long[end] = Edge { from, to: point as u32, key: level };
            end += usize::from((level > cores[from as usize]) & !is_beaten);
        }
        long.truncate(end);

        for _ in 0..MOST_PASSES {
            let open = &mut long[start..];
            if !is_pruned || open.len() <= FEW {
                break;
            }
            let cheapest = (0..open.len()).min_by_key(|&at| open[at].key.to_bits()).unwrap_or(0);
            open.swap(0, cheapest);
            let (level, joined) =
                (open[0].key, self.around(open[0].from as usize, open[0].key, FEW + 1));
            start += 1;
            let is_beaten =
                |edge: &mut Edge| edge.key > level && joined.contains(sites[edge.from as usize]);
            long.extract_if(start.., is_beaten).for_each(drop);
        }
        Ok(())
    }
}
