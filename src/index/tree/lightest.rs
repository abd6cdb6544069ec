//! The tree's search for the lightest edges out of components.
//!
//! A lane skips a subtree that lies inside its own component, or whose points all have a core key
//! above its bound. Where ties are massed, as between two groups that are far apart beside their
//! width, it also skips a subtree whose edges can only tie with those that it has.

use std::sync::OnceLock;

use pulp::Simd;

use super::packet::by_lane;
use super::{Packet, Tree, Visitor};
use crate::Result;
use crate::index::blocks::{BLOCK, any_within, lanes, lanes_mut};
use crate::input::NONE;
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::{Components, Edge, Findings, Forecast, NodeHistory};
use crate::runtime::Workers;

/// Searchers in one task.
const TASK: usize = 512;

/// Ties are massed once a task has met this many.
const MASSED: usize = 256;

/// The label of a node whose core points are in several components.
const MIXED: u32 = NONE - 1;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, packed(4))]
struct Summary {
    least_core: f64,
    label: u32,
}

impl Summary {
    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        let agree = (self.label == other.label) | (self.label == NONE) | (other.label == NONE);
        Self {
            least_core: if self.least_core < other.least_core {
                self.least_core
            } else {
                other.least_core
            },
            label: if agree { self.label.min(other.label) } else { MIXED },
        }
    }
}

pub(super) fn search(
    tree: &Tree,
    searchers: &[u32],
    components: &Components,
    workers: &Workers,
) -> Result<Vec<Findings>> {
    let of_point = |point| Summary {
        least_core: components.core_keys[point],
        label: components.labels[point],
    };
    let summaries = &tree.summarise(workers, of_point, Summary::merge)?;
    let kinships = &OnceLock::new();
    let round = &components.budget.visit_limit.round(searchers.len(), components.lightest.len());
    workers.map(searchers.chunks(TASK), |searchers| {
        tree.kernel.dispatch(
            workers.arch,
            Task { tree, summaries, kinships, searchers, components, round, workers },
        )
    })
}

struct Task<'a> {
    tree: &'a Tree,
    summaries: &'a [Summary],
    /// By node. They are made when ties are first massed.
    kinships: &'a OnceLock<Result<Vec<NodeHistory>>>,
    searchers: &'a [u32],
    components: &'a Components<'a>,
    round: &'a Forecast<'a>,
    workers: &'a Workers<'a>,
}

impl WithFold for Task<'_> {
    type Output = Result<Findings>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Result<Findings> {
        let components = self.components;
        let zero = simd.splat_f64s(0.0);
        let mut packet = Packet::new(simd, self.tree);
        let mut search = LightestSearch::<S> {
            task: &self,
            points: &[],
            labels: zero,
            cores: zero,
            lightest: zero,
            bound: zero,
            kinships: &[],
            levels: [Level::default(); BLOCK],
            floor: zero,
            leaves: 0,
            done: 0,
            findings: Findings::default(),
        };

        for points in self.searchers.chunks(S::F64_LANES) {
            if components.budget.is_exceeded() {
                break;
            }
            packet.set_scattered(self.tree, points, |&point| point);
            search.labels =
                by_lane(simd, points, |&point| components.labels[point as usize].into());
            search.cores = by_lane(simd, points, |&point| components.core_keys[point as usize]);
            (search.points, search.floor) = (points, simd.splat_f64s(f64::INFINITY));
            search.read_bounds(simd);
            packet.search(simd, fold, self.tree, None, &mut search);
            for (&point, &floor) in points.iter().zip(lanes::<S>(&search.floor)) {
                components.raise_floor(point, floor);
            }
            search.done += points.len();
            search.findings.tidy(components, false)?;
            if search.leaves * self.tree.blocks.columns > 1 << 14 {
                search.report()?;
            }
        }
        search.report()?;
        search.findings.tidy(components, true)?;
        Ok(search.findings)
    }
}

/// The level of a key, and the first and the last key that tie with it.
#[derive(Clone, Copy, Default)]
struct Level {
    key: f64,
    level: f64,
    keys: [f64; 2],
}

impl Level {
    fn of(key: f64, components: &Components) -> Self {
        let level = components.density.scale.level(key);
        let below = (level > 0.0).then(|| components.density.scale.last_key_at(level.next_down()));
        Self {
            key,
            level,
            keys: [below.map_or(0.0, f64::next_up), components.density.reach(level)],
        }
    }
}

impl<'a> Task<'a> {
    /// Without the memory for them, it is empty, and the search takes longer.
    #[cold]
    fn kinships(&self) -> &'a [NodeHistory] {
        let of_point = |point| NodeHistory::of(point, self.components);
        let summarise =
            |workers: &Workers| self.tree.summarise(workers, of_point, NodeHistory::merge);
        self.kinships.get_or_init(|| self.workers.alone(summarise)).as_deref().unwrap_or_default()
    }
}

struct LightestSearch<'a, S: Simd> {
    task: &'a Task<'a>,
    points: &'a [u32],
    labels: S::f64s,
    cores: S::f64s,
    /// The weight of the component's lightest edge so far, and a bound on its ties.
    lightest: S::f64s,
    bound: S::f64s,
    /// These are empty until ties are massed. From then on `levels` holds those of `lightest`.
    kinships: &'a [NodeHistory],
    levels: [Level; BLOCK],
    /// The least that was seen of unlisted edges to other components, or of bounds on them.
    floor: S::f64s,
    /// The leaves visited and the searchers done since the last report.
    leaves: usize,
    done: usize,
    findings: Findings,
}

impl<S: Simd> LightestSearch<'_, S> {
    fn report(&mut self) -> Result<()> {
        // A scan could not take over, as it needs whole lists.
        if self.task.components.are_lists_whole {
            self.task.round.spend(self.done, self.leaves * S::F64_LANES);
        }
        (self.leaves, self.done) = (0, 0);
        self.task.workers.advance(0)
    }

    #[inline(always)]
    fn read_bounds(&mut self, simd: S) {
        let components = self.task.components;
        let mut lightest = self.labels;
        for lane in lanes_mut::<S>(&mut lightest) {
            *lane = components.lightest(*lane as u32);
        }
        let mut reach = components.density.scale.above_ties_of(simd, lightest);
        if !self.kinships.is_empty() {
            let lanes = lanes::<S>(&lightest).iter().zip(lanes_mut::<S>(&mut reach));
            for (level, (&key, reach)) in self.levels.iter_mut().zip(lanes) {
                if level.key != key || key == 0.0 {
                    *level = Level::of(key, components);
                }
                *reach = level.keys[1];
            }
        }
        // What ties with a lane's core key is in its neighbourhood.
        let is_done = simd.less_than_or_equal_f64s(lightest, self.cores);
        let reach = simd.min_f64s(reach, simd.splat_f64s(components.density.max_key));
        (self.lightest, self.bound) =
            (lightest, simd.select_f64s(is_done, simd.splat_f64s(-1.0), reach));
    }

    /// Makes `bounds` infinite in the lanes for which the node has only needless ties.
    #[inline(always)]
    fn unless_tied(&mut self, node: u32, mut bounds: S::f64s) -> S::f64s {
        let (history, components) = (&self.kinships[node as usize], self.task.components);
        let Some(ties) = &self.findings.ties else { return bounds };
        let lanes = lanes_mut::<S>(&mut bounds).iter_mut().zip(lanes_mut::<S>(&mut self.floor));
        for (lane, (bound, floor)) in lanes.enumerate() {
            let (Level { key, level, keys }, point) =
                (self.levels[lane], self.points[lane.min(self.points.len() - 1)]);
            if (keys[0]..=keys[1]).contains(bound)
                && ties.cover(point, history, key, level, components)
            {
                (*floor, *bound) = (floor.min(*bound), f64::INFINITY);
            }
        }
        bounds
    }

    /// Makes `keys` infinite in the lanes of the component `label`.
    #[inline(always)]
    fn unless_inside(&self, simd: S, label: u32, keys: S::f64s) -> S::f64s {
        let inside = simd.equal_f64s(self.labels, simd.splat_f64s(f64::from(label)));
        simd.select_f64s(inside, simd.splat_f64s(f64::INFINITY), keys)
    }
}

impl<S: Simd> Visitor<S> for LightestSearch<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn refine(&mut self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        let (summary, infinity) =
            (self.task.summaries[node as usize], simd.splat_f64s(f64::INFINITY));
        let least_core = simd.splat_f64s(summary.least_core);
        let mut bounds = self.unless_inside(simd, summary.label, simd.max_f64s(bounds, least_core));
        if !self.task.components.are_lists_whole {
            let is_listed = simd.less_than_or_equal_f64s(self.lightest, least_core);
            self.skip(simd, simd.select_f64s(is_listed, bounds, infinity));
            bounds = simd.select_f64s(is_listed, infinity, bounds);
        }
        if self.kinships.is_empty() { bounds } else { self.unless_tied(node, bounds) }
    }

    #[inline(always)]
    fn prefers_left(&self, left: u32, right: u32) -> bool {
        let lowest_row =
            |node: u32| self.kinships.get(node as usize).map(|history| history.lowest_row);
        lowest_row(left) <= lowest_row(right)
    }

    #[inline(always)]
    fn skip(&mut self, simd: S, bounds: S::f64s) {
        self.floor = simd.min_f64s(self.floor, bounds);
    }

    #[inline(always)]
    fn leaf(&mut self, simd: S, block: usize, mut keys: [S::f64s; BLOCK]) {
        self.leaves += 1;
        let components = self.task.components;
        let span = self.task.tree.blocks.span(block);
        let infinity = simd.splat_f64s(f64::INFINITY);
        let mut least = infinity;
        for ((keys, &core), &label) in keys
            .iter_mut()
            .zip(&components.core_keys[span.clone()])
            .zip(&components.labels[span.clone()])
        {
            let cores = simd.max_f64s(self.cores, simd.splat_f64s(core));
            let if_listed = if components.are_lists_whole { infinity } else { cores };
            let weights = simd.select_f64s(simd.less_than_f64s(cores, *keys), *keys, if_listed);
            *keys = self.unless_inside(simd, label, weights);
            least = simd.min_f64s(least, *keys);
        }
        self.skip(simd, least);
        if !any_within(simd, least, self.bound) {
            return;
        }
        for (lane, &from) in self.points.iter().enumerate() {
            let (least, bound) = (lanes::<S>(&least)[lane], lanes::<S>(&self.bound)[lane]);
            if least <= bound {
                let bound = components.density.bound(least).min(components.bound(from)).min(bound);
                for (keys, to) in keys.iter().zip(span.clone()) {
                    let edge = Edge { from, to: to as u32, key: lanes::<S>(keys)[lane] };
                    if edge.key > bound {
                        continue;
                    }
                    if components.is_unlisted(edge) {
                        self.findings.record(edge, components);
                    } else if components.lower(components.labels[from as usize], edge.key) {
                        self.findings.edges.push(edge);
                    }
                }
            }
        }
        let is_massed = self.findings.needless
            + self.findings.ties.as_ref().map_or(0, |ties| ties.count)
            > MASSED;
        if is_massed && components.may_leave_ties && !self.findings.has_left_ties {
            (self.kinships, self.findings.has_left_ties) = (self.task.kinships(), true);
        }
        self.read_bounds(simd);
    }
}
