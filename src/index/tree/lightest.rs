//! The tree's search for the lightest edges out of components.
//!
//! A lane skips a subtree that lies inside its own component, or whose points all have a core key
//! above its bound.

use pulp::Simd;

use super::{Packet, Tree, Visitor};
use crate::Result;
use crate::index::blocks::{BLOCK, any_within, lanes, lanes_mut};
use crate::index::patience::Round;
use crate::index::{Components, Edge, Findings};
use crate::input::NONE;
use crate::metric::kernel::{Fold, WithFold};
use crate::runtime::Workers;

/// Searchers in one task.
const TASK: usize = 512;

/// The label of a node whose core points are in several components.
const MIXED: u32 = NONE - 1;

#[derive(Clone, Copy, bytemuck::Zeroable)]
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
    let summaries = tree.summarise(
        workers,
        |points| points.clone().map(of_point).fold(of_point(points.start), Summary::merge),
        Summary::merge,
    )?;
    let round = &components.budget.patience.round(searchers.len(), components.lightest.len());
    workers.map(searchers.chunks(TASK), |searchers| {
        tree.kernel.dispatch(
            workers.arch,
            Task { tree, summaries: &summaries, searchers, components, round, workers },
        )
    })
}

struct Task<'a> {
    tree: &'a Tree,
    summaries: &'a [Summary],
    searchers: &'a [u32],
    components: &'a Components<'a>,
    round: &'a Round<'a>,
    workers: &'a Workers<'a>,
}

impl WithFold for Task<'_> {
    type Output = Result<Findings>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Result<Findings> {
        let components = self.components;
        let zero = simd.splat_f64s(0.0);
        let mut packet = Packet::new(simd, self.tree);
        let mut search = Search::<S> {
            task: &self,
            points: &[],
            labels: zero,
            cores: zero,
            bound: zero,
            floor: zero,
            leaves: 0,
            reported: 0,
            findings: Findings::default(),
        };
        search.findings.floors.reserve(self.searchers.len());
        for points in self.searchers.chunks(S::F64_LANES) {
            if components.budget.is_exceeded() {
                break;
            }
            // Spare lanes repeat the last point.
            for lane in 0..S::F64_LANES {
                let point = points[lane.min(points.len() - 1)] as usize;
                packet.set_lane(lane, self.tree.blocks.point(point));
                lanes_mut::<S>(&mut search.labels)[lane] = f64::from(components.labels[point]);
                lanes_mut::<S>(&mut search.cores)[lane] = components.core_keys[point];
            }
            (search.points, search.floor) = (points, simd.splat_f64s(f64::INFINITY));
            search.read_bounds(simd);
            packet.search(simd, fold, self.tree, None, &mut search);
            search
                .findings
                .floors
                .extend(points.iter().copied().zip(lanes::<S>(&search.floor).iter().copied()));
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

struct Search<'a, S: Simd> {
    task: &'a Task<'a>,
    points: &'a [u32],
    labels: S::f64s,
    cores: S::f64s,
    bound: S::f64s,
    /// The least that was seen of unlisted edges to other components, or of bounds on them.
    floor: S::f64s,
    /// Leaves visited since the last report, and the searchers that were done by then.
    leaves: usize,
    reported: usize,
    findings: Findings,
}

impl<S: Simd> Search<'_, S> {
    fn report(&mut self) -> Result<()> {
        let done = self.findings.floors.len();
        self.task.round.spend(done - self.reported, self.leaves * S::F64_LANES);
        (self.leaves, self.reported) = (0, done);
        self.task.workers.advance(0)
    }

    #[inline(always)]
    fn read_bounds(&mut self, simd: S) {
        let components = self.task.components;
        let mut lightest = self.labels;
        for lane in lanes_mut::<S>(&mut lightest) {
            *lane = components.lightest(*lane as u32);
        }
        let reach = components.density.scale.above_ties_of(simd, lightest);
        self.bound = simd.min_f64s(reach, simd.splat_f64s(components.density.max_key));
    }

    /// Makes `keys` infinite in the lanes of the component `label`.
    #[inline(always)]
    fn unless_inside(&self, simd: S, label: u32, keys: S::f64s) -> S::f64s {
        let inside = simd.equal_f64s(self.labels, simd.splat_f64s(f64::from(label)));
        simd.select_f64s(inside, simd.splat_f64s(f64::INFINITY), keys)
    }
}

impl<S: Simd> Visitor<S> for Search<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn refine(&self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        let summary = self.task.summaries[node as usize];
        self.unless_inside(
            simd,
            summary.label,
            simd.max_f64s(bounds, simd.splat_f64s(summary.least_core)),
        )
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
            let unlisted =
                simd.less_than_f64s(simd.max_f64s(self.cores, simd.splat_f64s(core)), *keys);
            *keys = self.unless_inside(simd, label, simd.select_f64s(unlisted, *keys, infinity));
            least = simd.min_f64s(least, *keys);
        }
        self.skip(simd, least);
        if !any_within(simd, least, self.bound) {
            return;
        }
        for (lane, &from) in self.points.iter().enumerate() {
            let (least, bound) = (lanes::<S>(&least)[lane], lanes::<S>(&self.bound)[lane]);
            if least <= bound {
                let bound = components.density.bound(least).min(components.bound(from));
                for (keys, to) in keys.iter().zip(span.clone()) {
                    let key = lanes::<S>(keys)[lane];
                    if key <= bound {
                        self.findings.record(Edge { from, to: to as u32, key }, components);
                    }
                }
            }
        }
        self.read_bounds(simd);
    }
}
