//! Keeps the few edges within neighbourhoods that the walk may take.
//!
//! Each rule shows that the walk on all pairs has no use for an edge. On rows in no particular order, a
//! few edges a point are left, whatever `min_samples` is.
//!
//! # What is joined is visited first
//!
//! Two points are *joined* below a level if a path leads from one to the other on which all distances and
//! core distances are below it. Each point of such a path offers the next one less than the level, and the
//! walk always takes the least offer. So once it visits one of the points, it visits all that are joined to
//! it before it takes any offer at that level. With them it visits each point that they *cover*: one that
//! gets a lower offer from any of them.
//!
//! # Rule 1: edges from `p`
//!
//! These all offer the core distance of `p`, and ties go to the lowest row. Of the neighbours that are
//! denser than `p`, call that of the lowest row the *gate*. The walk visits the gate before it takes any
//! higher row at this level, and with the gate all that is joined to it or covered from there. Such a
//! neighbour has been visited by the time of its turn, and needs no edge.
//!
//! Say `p` has the core distance 5, and these neighbours:
//!
//! | row | core distance | cheapest offer | edge from `p` |
//! |---|---|---|---|
//! | 2 | 7 | 5, from `p` | kept, as its turn comes before the gate's |
//! | 4 | 3 | | kept: this is the gate |
//! | 6 | 6 | 4, from row 4 | dropped, as it is taken at 4 once row 4 is visited |
//! | 9 | 8 | 5, from `p` | kept, as nothing covers it |
//!
//! # Rule 2: edges into `p`
//!
//! A denser neighbour `q` that does not list `p` offers it their distance, which is above the core distance
//! of `q`. That edge is needless if a point that is joined to `q` below this distance offers `p` less. Say
//! `q` is 6 away, and is joined at 3 to a point that offers `p` 4. After a visit to `q` the walk comes to
//! that point, and then to `p`, before it takes any offer of 6.
//!
//! # Rule 3: edges from `p` on a plateau
//!
//! Where many points share a core distance, none is denser than another, and rule 1 drops little. Of the
//! neighbours that share that of `p`, call the one of the lowest row the *level gate*, unless `p` is lower
//! still. It too is visited before any higher row is taken at this level, and it offers the same level. So
//! a higher row that is in its neighbourhood as well needs no edge from `p`. The gate may drop its own edge
//! to that row in turn, but only for a still lower gate, so some point keeps one.
//!
//! Say rows 1, 2 and 3 are all neighbours, and have the core distance 5. Row 1 keeps both its edges, and
//! the others keep only that to row 1. A walk from row 3 goes to 1, and then to 2 at the level 5, as it
//! would with all edges. But row 3 would have made that offer first, so such a tie is left
//! [open](super::OpenTies).

use std::hint::select_unpredictable;
use std::ops::Range;

use super::anchors::Anchors;
use super::joins::Joins;
use super::packed::{HEADER, insert_long_edges, push_point};
use super::{KEYS_PER_BATCH, Plateaus, Serves, Survey, make_room};
use crate::Result;
use crate::index::tree::{Facts, Goal, Least, Limits, Unbeaten, Wanted};
use crate::input::NONE;
use crate::neighbours::{Budget, CompactRun, EDGE_COST, Edge, RUN, Sites, sift};
use crate::runtime::{memory, prefetch_all};

/// Up to this many edges are pruned only once, and within one basin, as looking up what else is joined
/// to it would cost more than the edges do.
const FEW: usize = 20;

/// A neighbourhood seldom reaches into more separate clusters than this.
const MOST_PASSES: usize = 8;

/// Crowded points whose neighbours are held at a time.
const BATCH: usize = 16;

pub(super) struct Scratch {
    /// The points so far with the edges to their neighbours, and the long edges into them, with their levels.
    packed: CompactRun,
    long: Vec<Edge>,
    /// The first `pending` are long edges that may be needed, and have no key yet. Each has a level
    /// above which the anchor beats it.
    candidates: Vec<Edge>,
    ceilings: Vec<f64>,
    pending: usize,
    /// The neighbours that the tree has found for a batch of crowded points.
    found: Vec<Vec<u32>>,
}

impl Scratch {
    pub fn new() -> Self {
        let (packed, [long, candidates]) = (CompactRun::new(RUN), Default::default());
        Self { packed, long, candidates, ceilings: Vec::new(), pending: 0, found: Vec::new() }
    }

    /// What the edges so far cost the budget.
    fn size(&self) -> usize {
        let headers = HEADER * (self.packed.offsets.len() - 1);
        self.packed.items.len() - headers + EDGE_COST * self.long.len()
    }
}

pub(super) struct Pruning<'a> {
    survey: &'a Survey<'a>,
    facts: Facts<'a>,
    anchors: &'a Anchors,
    joins: &'a Joins,
    plateaus: Plateaus,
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
        let pruning =
            Self { survey, facts, anchors, joins, plateaus: Plateaus::default(), searches };
        let edges_left = |points: &[u32]| {
            let mut found = Vec::new();
            pruning.search(points, &mut found).map(|()| found.iter().map(Vec::len).sum())
        };
        let plateaus = Plateaus::of(survey.crowded, facts, edges_left, survey.workers)?;
        Ok(Self { plateaus, ..pruning })
    }

    pub fn into_plateaus(self) -> Plateaus {
        self.plateaus
    }

    /// Replaces the `lists` of a run of points by their edges, in the graph's layout. Returns the long
    /// edges into them from other runs. It stops early if the budget is exceeded.
    pub fn run(
        &self,
        points: Range<usize>,
        lists: &mut CompactRun,
        budget: &Budget,
        scratch: &mut Scratch,
    ) -> Result<Vec<Edge>> {
        let mut found = std::mem::take(&mut scratch.found);
        let (crowded, mut next, mut charged) = (self.survey.crowded_in(&points), 0, 0);
        scratch.packed.clear();

        scratch.long.clear();
        scratch.pending = 0;
        let Facts { cores, covers, sites, rows } = self.facts;
        [cores, covers].into_iter().for_each(|facts| prefetch_all(&facts[points.clone()]));
        [sites, rows].into_iter().for_each(|facts| prefetch_all(&facts[points.clone()]));
        for (at, point) in points.clone().enumerate() {
            let mut list = lists.list(at);
            let is_crowded = crowded.get(next) == Some(&(point as u32));
            if is_crowded {
                if next % BATCH == 0 {
                    budget.spend(scratch.size() - std::mem::replace(&mut charged, scratch.size()));
                    if budget.is_exceeded() {
                        return Ok(Vec::new());
                    }
                    self.search(&crowded[next..crowded.len().min(next + BATCH)], &mut found)?;
                }
                (list, next) = (&found[next % BATCH], next + 1);
            }
            push_point(&mut scratch.packed, |words| self.keep_edges_from(point, list, words))?;
            self.propose_edges_into(point, list, is_crowded, scratch)?;

            if scratch.pending >= KEYS_PER_BATCH {
                self.keep_long_edges(scratch)?;
            }
        }
        self.keep_long_edges(scratch)?;
        // The level of an anchor's offer is known, so its edge needs no key.
        memory::grow(&mut scratch.long, points.len())?;
        let mut end = scratch.long.len();
        scratch.long.resize(end + points.len(), Edge { from: 0, to: 0, key: 0.0 });
        for (at, point) in points.clone().enumerate() {
            let (from, key) = (self.anchors.anchor(point), covers[point]);
            scratch.long[end] = Edge { from, to: point as u32, key };
            end += usize::from((key > cores[from as usize]) & !lists.list(at).is_empty());
        }
        scratch.long.truncate(end);
        scratch.found = found;
        budget.spend(scratch.size() - charged);
        memory::expect(scratch.size() + HEADER * points.len(), size_of::<u32>())?;
        lists.offsets.copy_from_slice(&scratch.packed.offsets);
        lists.items.clear();
        lists.items.reserve_exact(scratch.packed.items.len());
        lists.items.extend_from_slice(&scratch.packed.items);
        let is_stray = |edge: &mut Edge| !points.contains(&(edge.from as usize));
        let mut strays: Vec<Edge> = scratch.long.extract_if(.., is_stray).collect();
        strays.shrink_to_fit();
        insert_long_edges(lists, &[&scratch.long])?;
        Ok(strays)
    }

    /// Sets `found` to lists that stand in for the neighbourhoods of crowded points: they hold all
    /// neighbours that the first pass of each rule would leave.
    fn search(&self, points: &[u32], found: &mut Vec<Vec<u32>>) -> Result<()> {
        let (gates, unbeaten) = self.searches.as_ref().expect("only a tree leaves points crowded");
        let (Facts { cores, covers, sites, rows }, density) = (self.facts, self.survey.density);
        let limits = |&point: &u32| {
            let core = cores[point as usize];
            Limits { point, key: density.reach(core), cores: [0.0, core.next_down()] }
        };
        let queries: Vec<Limits> = points.iter().map(limits).collect();
        let wanted = |(query, gate): (&Limits, Option<(u32, f64)>)| {
            let (point, gate) = (query.point as usize, gate.map(|(gate, _)| gate as usize));
            let around_gate = gate.map(|gate| self.joins.around(sites[gate], query.cores[1]));
            let is_tied = self.anchors.is_tied(point) || self.anchors.anchor(point) == query.point;
            Wanted {
                point: query.point,
                reach: query.key,
                gate_row: gate.map_or(NONE, |gate| rows[gate]),
                around_gate: around_gate.unwrap_or(Sites::NONE),
                level_gate: None,
                around_anchor: self.joins.around(sites[point], covers[point]),
                tie_reach: if is_tied { density.scale.keys_around(covers[point])[1] } else { -1.0 },
            }
        };
        let mut wanted: Vec<Wanted> =
            queries.iter().zip(gates.find(&queries)?).map(wanted).collect();
        let core_of = |query: &Wanted| cores[query.point as usize];
        let on_plateaus: Vec<_> =
            wanted.iter_mut().filter(|query| self.plateaus.contains(core_of(query))).collect();
        let equals = |query: &&mut Wanted| Limits {
            point: query.point,
            key: query.reach,
            cores: [core_of(query); 2],
        };
        let level_gates = gates.find(&on_plateaus.iter().map(equals).collect::<Vec<_>>())?;
        for (query, gate) in on_plateaus.into_iter().zip(level_gates) {
            let is_lower = |&gate: &u32| rows[gate as usize] < rows[query.point as usize];
            query.level_gate = gate.map(|(gate, _)| gate).filter(is_lower);
        }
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
        let core = cores[point];
        let is_pruned = self.survey.serves == Serves::ItsMinSamples;
        if is_pruned && core == f64::INFINITY {
            return Ok(());
        }
        memory::grow(targets, list.len() + 1)?;
        if !is_pruned {
            targets.extend_from_slice(list);
            return Ok(());
        }
        let (mut open, mut rest) = (list, Vec::new());
        for pass in 1..=MOST_PASSES {
            let order = |&other: &u32| {
                let order = u64::from(rows[other as usize]) << 32 | u64::from(other);
                select_unpredictable(cores[other as usize] < core, order, u64::MAX)
            };
            let lowest = open.iter().map(order).fold(u64::MAX, u64::min);
            if lowest == u64::MAX {
                targets.extend_from_slice(open);
                break;
            }
            let (gate_row, gate) = ((lowest >> 32) as u32, lowest as u32);
            let joined = self.around(gate as usize, core.next_down(), open.len());
            let is_left = |&other: &u32| {
                let other = other as usize;
                let is_covered = (covers[other] < core) & joined.contains(sites[other]);
                (rows[other] < gate_row) | (!is_covered & (rows[other] != gate_row))
            };
            let start = targets.len() + 1;
            targets.resize(start + open.len(), gate);
            let room = &mut targets[..];
            let end = sift(open, start, is_left, |at, other| room[at] = other);
            targets.truncate(end);
            if end - start < FEW || pass == MOST_PASSES {
                break;
            }
            rest.clear();
            rest.extend(targets.drain(start..));
            open = &rest;
        }
        Ok(())
    }

    /// Adds the candidates for long edges into `point`. That from its anchor is one only if it `is_crowded`.
    #[inline(always)]
    fn propose_edges_into(
        &self,
        point: usize,
        list: &[u32],
        is_crowded: bool,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let Facts { cores, covers, sites, .. } = self.facts;
        let Scratch { candidates, ceilings, pending, .. } = scratch;
        make_room(candidates, *pending + list.len())?;
        ceilings.resize(candidates.len(), f64::INFINITY);
        let (core, cover, anchor) = (cores[point], covers[point], self.anchors.anchor(point));
        let is_pruned = self.survey.serves == Serves::ItsMinSamples;
        let joined = if is_pruned { self.around(point, cover, list.len()) } else { Sites::NONE };
        let is_tied = self.anchors.is_tied(point) | (anchor as usize == point);
        let (candidates, start) = (&mut candidates[..], *pending);
        let put = |at: usize, from| (candidates[at].from, candidates[at].to) = (from, point as u32);
        let is_denser = |from: u32| cores[from as usize] < core;
        let is_joined = |from: u32| joined.contains(sites[from as usize]);
        // In the usual case the anchor is joined, and no other joined neighbour can win.
        if !is_tied && !is_crowded && joined.count > 0 {
            *pending = sift(list, start, |&from| is_denser(from) & !is_joined(from), put);
            return Ok(());
        }
        let may_win = |&from: &u32| match from == anchor {
            true => is_crowded && is_denser(from),
            false => is_denser(from) & (is_tied | !is_joined(from)),
        };
        *pending = sift(list, start, may_win, put);
        for (edge, ceiling) in candidates[start..*pending].iter().zip(&mut ceilings[start..]) {
            if edge.from != anchor && is_joined(edge.from) {
                *ceiling = cover;
            }
        }
        Ok(())
    }

    /// Measures the pending candidates, and appends those that rule 2 leaves.
    fn keep_long_edges(&self, scratch: &mut Scratch) -> Result<()> {
        let (cores, scale) = (self.facts.cores, self.survey.density.scale);
        let Scratch { long, candidates, ceilings, pending, .. } = scratch;
        let (batch, mut len) = (&mut candidates[..std::mem::take(pending)], 0);
        self.survey.index.measure(batch)?;
        for at in 0..batch.len() {
            let edge = Edge { key: scale.level(batch[at].key), ..batch[at] };
            batch[len] = edge;
            len += usize::from((edge.key > cores[edge.from as usize]) & (edge.key <= ceilings[at]));
        }
        ceilings[..batch.len()].fill(f64::INFINITY);
        let batch = &batch[..len];
        memory::grow(long, len)?;
        let has_many = batch.windows(FEW + 1).any(|edges| edges[0].to == edges[FEW].to);
        if !has_many || self.survey.serves != Serves::ItsMinSamples {
            long.extend_from_slice(batch);
            return Ok(());
        }
        for edges in batch.chunk_by(|a, b| a.to == b.to) {
            long.extend_from_slice(edges);
            for start in (long.len() - edges.len()..).take(MOST_PASSES) {
                let open = &mut long[start..];
                if open.len() <= FEW {
                    break;
                }
                let cheapest = (0..open.len()).min_by_key(|&at| open[at].key.to_bits());
                open.swap(0, cheapest.unwrap_or(0));
                let Edge { from, key: level, .. } = open[0];
                let joined = self.around(from as usize, level, open.len());
                let is_beaten = |edge: &mut Edge| {
                    edge.key > level && joined.contains(self.facts.sites[edge.from as usize])
                };
                long.extract_if(start + 1.., is_beaten).for_each(drop);
            }
        }
        Ok(())
    }
}
