//! Finds the neighbours of crowded points that may need an edge, by the rules of the graph's pruning.
//!
//! The rules compare four numbers of a neighbour with thresholds. Each node knows their extremes, so
//! the bulk of a long neighbourhood is ruled out near the root. On a plateau, a node is ruled out if all
//! of its box is in the neighbourhood of the level gate.

use pulp::Simd;

use super::packet::by_lane;
use super::{Packet, Tree, Visitor};
use crate::Result;
use crate::index::blocks::{BLOCK, any_within, lanes};
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::Sites;
use crate::runtime::{Workers, memory};

/// What the rules read, by point. Cores and covers are levels.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub cores: &'a [f64],
    pub covers: &'a [f64],
    pub sites: &'a [u32],
    pub rows: &'a [u32],
}

/// A point, and what it knows of its gate and its anchor.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    pub point: u32,
    /// The largest key in its neighbourhood.
    pub reach: f64,
    pub gate_row: u32,
    pub around_gate: Sites,
    /// The lowest row in its neighbourhood that has its core distance, if that is another on a plateau.
    pub level_gate: Option<u32>,
    pub around_anchor: Sites,
    /// A bound on the keys that tie with the anchor's offer; below zero if those are not wanted.
    pub tie_reach: f64,
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Summary {
    least_core: f64,
    greatest_cover: f64,
    sites: [u32; 2],
    lowest_row: u32,
}

impl Facts<'_> {
    #[inline(always)]
    fn of(&self, point: usize) -> Summary {
        Summary {
            least_core: self.cores[point],
            greatest_cover: self.covers[point],
            sites: [self.sites[point]; 2],
            lowest_row: self.rows[point],
        }
    }
}

pub(crate) struct Unbeaten<'a> {
    tree: &'a Tree,
    facts: Facts<'a>,
    summaries: Vec<Summary>,
    workers: &'a Workers<'a>,
}

impl Tree {
    /// Prepares the search.
    pub fn unbeaten<'a>(&'a self, facts: Facts<'a>, workers: &'a Workers) -> Result<Unbeaten<'a>> {
        let merge = |a: Summary, b: Summary| Summary {
            least_core: a.least_core.min(b.least_core),
            greatest_cover: a.greatest_cover.max(b.greatest_cover),
            sites: [a.sites[0].min(b.sites[0]), a.sites[1].max(b.sites[1])],
            lowest_row: a.lowest_row.min(b.lowest_row),
        };
        let summaries = self.summarise(workers, |point| facts.of(point), merge)?;
        Ok(Unbeaten { tree: self, facts, summaries, workers })
    }
}

impl Unbeaten<'_> {
    /// Sets `found[i]` to the neighbours of `queries[i]`. The point itself may be among them.
    pub fn find(&self, queries: &[Wanted], found: &mut Vec<Vec<u32>>) -> Result<()> {
        found.resize(found.len().max(queries.len()), Vec::new());
        found.iter_mut().for_each(Vec::clear);
        let found = &mut found[..queries.len()];
        self.tree.kernel.dispatch(self.workers.arch, Task { unbeaten: self, queries, found })
    }
}

struct Task<'a> {
    unbeaten: &'a Unbeaten<'a>,
    queries: &'a [Wanted],
    found: &'a mut [Vec<u32>],
}

impl WithFold for Task<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Result<()> {
        let Self { unbeaten, queries, found } = self;
        let (tree, facts, mut packet) =
            (unbeaten.tree, unbeaten.facts, Packet::new(simd, unbeaten.tree));
        let mut gates = Packet::new(simd, tree);
        let end = |sites: Sites| f64::from(sites.first) + f64::from(sites.count);
        for (queries, found) in queries.chunks(S::F64_LANES).zip(found.chunks_mut(S::F64_LANES)) {
            packet.set_scattered(tree, queries, |query| query.point);
            let has_plateau = queries.iter().any(|query| query.level_gate.is_some());
            if has_plateau {
                gates.set_scattered(tree, queries, |query| query.level_gate.unwrap_or(query.point));
            }
            let mut search = UnbeatenSearch::<S, F> {
                unbeaten,
                fold,
                gates: has_plateau.then_some(gates.queries()),
                gate_reach: by_lane(simd, queries, |query| {
                    query.level_gate.map_or(-1.0, |_| query.reach)
                }),
                level_gate_row: by_lane(simd, queries, |query| {
                    query.level_gate.map_or(0.0, |gate| facts.rows[gate as usize].into())
                }),
                opened: (0, [simd.splat_f64s(f64::INFINITY); 2]),
                reach: by_lane(simd, queries, |query| query.reach),
                core: by_lane(simd, queries, |query| facts.cores[query.point as usize]),
                cover: by_lane(simd, queries, |query| facts.covers[query.point as usize]),
                tie_reach: by_lane(simd, queries, |query| query.tie_reach),
                gate_row: by_lane(simd, queries, |query| query.gate_row.into()),
                around_gate: [
                    by_lane(simd, queries, |query| query.around_gate.first.into()),
                    by_lane(simd, queries, |query| end(query.around_gate)),
                ],
                around_anchor: [
                    by_lane(simd, queries, |query| query.around_anchor.first.into()),
                    by_lane(simd, queries, |query| end(query.around_anchor)),
                ],
                found,
                outcome: Ok(()),
            };
            packet.search(simd, fold, tree, None, &mut search);
            search.outcome?;
            unbeaten.workers.advance(0)?;
        }
        Ok(())
    }
}

/// The fields of [`Wanted`] by lane. Sites are given as the first, and the one after the last.
struct UnbeatenSearch<'a, S: Simd, F> {
    unbeaten: &'a Unbeaten<'a>,
    fold: F,
    /// The coordinates of the level gates, if any lane has one, and the keys that they reach.
    gates: Option<&'a [S::f64s]>,
    gate_reach: S::f64s,
    level_gate_row: S::f64s,
    /// The node that was opened last, and upper bounds on the keys from the gates to its children.
    opened: (u32, [S::f64s; 2]),
    reach: S::f64s,
    core: S::f64s,
    cover: S::f64s,
    tie_reach: S::f64s,
    gate_row: S::f64s,
    around_gate: [S::f64s; 2],
    around_anchor: [S::f64s; 2],
    found: &'a mut [Vec<u32>],
    outcome: Result<()>,
}

#[inline(always)]
fn is_outside<S: Simd>(simd: S, sites: [u32; 2], [first, end]: [S::f64s; 2]) -> S::m64s {
    simd.or_m64s(
        simd.less_than_f64s(simd.splat_f64s(sites[0].into()), first),
        simd.less_than_or_equal_f64s(end, simd.splat_f64s(sites[1].into())),
    )
}

impl<S: Simd, F> UnbeatenSearch<'_, S, F> {
    /// Makes `keys` infinite in the lanes that need no edge to or from these points.
    #[inline(always)]
    fn if_wanted(&self, simd: S, [keys, from_gate]: [S::f64s; 2], summary: Summary) -> S::f64s {
        let least_core = simd.splat_f64s(summary.least_core);
        let is_uncovered = simd.or_m64s(
            simd.less_than_or_equal_f64s(self.core, simd.splat_f64s(summary.greatest_cover)),
            is_outside(simd, summary.sites, self.around_gate),
        );
        let lowest_row = simd.splat_f64s(summary.lowest_row.into());
        let is_target = simd.and_m64s(
            simd.or_m64s(is_uncovered, simd.less_than_or_equal_f64s(lowest_row, self.gate_row)),
            simd.or_m64s(
                simd.less_than_f64s(self.gate_reach, from_gate),
                simd.less_than_or_equal_f64s(lowest_row, self.level_gate_row),
            ),
        );
        let is_apart = simd.and_m64s(
            simd.less_than_f64s(least_core, self.core),
            is_outside(simd, summary.sites, self.around_anchor),
        );
        let is_tied = simd.and_m64s(
            simd.less_than_f64s(least_core, self.cover),
            simd.less_than_or_equal_f64s(keys, self.tie_reach),
        );
        let is_wanted = simd.or_m64s(is_target, simd.or_m64s(is_apart, is_tied));
        simd.select_f64s(is_wanted, keys, simd.splat_f64s(f64::INFINITY))
    }
}

impl<S: Simd, F: Fold> Visitor<S> for UnbeatenSearch<'_, S, F> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.reach
    }

    #[inline(always)]
    fn open(&mut self, simd: S, node: u32) {
        if let Some(gates) = self.gates {
            self.opened = (node, self.unbeaten.tree.child_ceilings(simd, self.fold, node, gates));
        }
    }

    #[inline(always)]
    fn refine(&mut self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        let from_gate = self.opened.1[usize::from(node > self.opened.0)];
        self.if_wanted(simd, [bounds, from_gate], self.unbeaten.summaries[node as usize])
    }

    #[inline(always)]
    fn leaf(&mut self, simd: S, block: usize, keys: [S::f64s; BLOCK]) {
        let blocks = &self.unbeaten.tree.blocks;
        let from_gate = match self.gates {
            Some(gates) => blocks.keys_to_packet(simd, self.fold, block, gates),
            None => keys,
        };
        for (at, point) in blocks.span(block).enumerate() {
            let keys =
                self.if_wanted(simd, [keys[at], from_gate[at]], self.unbeaten.facts.of(point));
            if !any_within(simd, keys, self.reach) {
                continue;
            }
            let lanes = lanes::<S>(&keys).iter().zip(lanes::<S>(&self.reach));
            for (found, (key, reach)) in self.found.iter_mut().zip(lanes) {
                match memory::grow(found, 1) {
                    Ok(()) if key <= reach => found.push(point as u32),
                    Ok(()) => {}
                    Err(error) => self.outcome = Err(error),
                }
            }
        }
    }
}
