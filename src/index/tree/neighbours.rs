//! The tree's self-join: every point's core key and neighbourhood, by the search of [`super::nearest`].

use std::ops::Range;

use pulp::Simd;

use super::nearest::NearestSearch;
use super::weighing::Weighing;
use super::{Packet, Tree};
use crate::index::blocks::lanes;
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::{Budget, Candidate, CompactRun, Density, Neighbourhoods, Pool, RUN};
use crate::runtime::{Workers, memory, spans};
use crate::{Dense, Result};

/// After a packet whose lanes were all crowded, the next ones are taken to be. One in this many tries again.
const RETRY: usize = 16;

/// Crowded points in one task.
const TASK: usize = 256;

impl Tree {
    /// The neighbourhoods, and the crowded points, whose lists are left empty. The budget decides
    /// which those are.
    pub fn short_neighbourhoods(
        &self,
        density: &Density,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<(Neighbourhoods, Vec<u32>)> {
        let affordable = budget.for_each_of(self.blocks.len).saturating_mul(4);
        let longest =
            if budget.may_hold_lists(density) { self.longest(density).min(affordable) } else { 0 };
        self.self_join(density, longest, budget, workers)
    }

    /// Beyond this length, reading a list costs more than the searches that replace it.
    pub(super) fn longest(&self, density: &Density) -> usize {
        density.typical_size.saturating_mul(4).saturating_add(32 * self.blocks.columns)
    }

    /// Points with more than about `longest` neighbours are crowded, and so are all that come after
    /// the budget is spent. If any length is allowed, the search ends there instead.
    pub(super) fn self_join(
        &self,
        density: &Density,
        longest: usize,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<(Neighbourhoods, Vec<u32>)> {
        let len = self.blocks.len;
        memory::expect(len, size_of::<f64>())?;
        workers.begin("neighbours", len);
        let mut core_keys = vec![0.0; len];
        // An allocator keeps what a thread frees for that thread. The calling one needs this memory again
        // for the result, so it allocates all runs.
        let expected = density.typical_size.saturating_sub(1).clamp(1, 128).min(longest);
        let room = (RUN.min(len) + 4) * expected + 64;
        memory::expect(len.div_ceil(RUN), (room + RUN) * size_of::<u32>())?;
        let with_room = |points: Range<usize>| {
            let mut run = CompactRun::new(points.len());
            run.items.reserve_exact(room);
            (points, run)
        };
        let runs: Vec<_> = spans(len, RUN).map(with_room).collect();
        let found =
            workers.map(core_keys.chunks_mut(RUN).zip(runs), |(core_keys, (points, run))| {
                let (tree, count) = (self, points.len());
                let join = Join { tree, density, longest, budget, points, core_keys, run, workers };
                let found = self.kernel.dispatch(workers.arch, join)?;
                workers.advance(count - found.1.len()).map(|()| found)
            })?;
        memory::expect(len, size_of::<f64>())?;
        let (runs, crowded): (_, Vec<_>) = found.into_iter().unzip();
        let crowded = crowded.concat();
        if !crowded.is_empty() {
            let weighing = Weighing::new(self, density, workers)?;
            let weighed = workers.map(crowded.chunks(TASK), |points| {
                let (keys, _) = weighing.core_keys(points)?;
                workers.advance(points.len()).map(|()| keys)
            })?;
            for (&point, &key) in crowded.iter().zip(weighed.iter().flatten()) {
                core_keys[point as usize] = key;
            }
        }
        Ok((Neighbourhoods { core_keys, runs, floors: Default::default() }, crowded))
    }

    /// Shows `each` the neighbourhood of each query in turn.
    pub fn near(
        &self,
        queries: Queries,
        density: &Density,
        workers: &Workers,
        each: &mut dyn FnMut(&Pool) -> Result<()>,
    ) -> Result<()> {
        self.kernel.dispatch(workers.arch, Near { tree: self, queries, density, workers, each })
    }

    pub fn core_keys(&self, density: &Density, workers: &Workers) -> Result<Vec<f64>> {
        Ok(self.self_join(density, 0, &Budget::new(0), workers)?.0.core_keys)
    }
}

pub(crate) enum Queries<'a> {
    /// The tree's own points, from the start of a block.
    Points(Range<usize>),
    Coordinates(Dense<'a>),
}

struct Near<'a, 'b> {
    tree: &'a Tree,
    queries: Queries<'a>,
    density: &'a Density<'a>,
    workers: &'a Workers<'a>,
    each: &'b mut dyn FnMut(&Pool) -> Result<()>,
}

impl WithFold for Near<'_, '_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Result<()> {
        let Self { tree, queries, density, workers, each } = self;
        let mut packet = Packet::new(simd, tree);
        let mut search = NearestSearch::new(simd, tree, density, usize::MAX);
        let (mut pool, numbers) = match &queries {
            Queries::Points(points) => (Pool::default(), points.clone()),
            Queries::Coordinates(rows) => (Pool::default(), 0..rows.rows()),
        };
        for first in numbers.clone().step_by(S::F64_LANES) {
            let count = S::F64_LANES.min(numbers.end - first);
            if let Queries::Coordinates(rows) = &queries {
                for lane in 0..S::F64_LANES {
                    packet.set_lane(lane, rows.row(first + lane.min(count - 1)).iter().copied());
                }
            }
            search.run(
                simd,
                fold,
                &mut packet,
                matches!(queries, Queries::Points(_)).then_some(first),
            );
            for lane in 0..count {
                let bound = lanes::<S>(&search.bound)[lane];
                pool.reset(density);
                let found = search.keys[..search.len].iter().zip(&search.points);
                let found =
                    found.map(|(keys, &point)| Candidate::exact(lanes::<S>(keys)[lane], point));
                pool.extend(found.filter(|candidate| candidate.key <= bound));
                pool.core =
                    search.core_key(lane).expect("lists of any length leave no lane crowded");
                each(&pool)?;
            }
            if search.leaves * tree.blocks.columns > 1 << 14 {
                search.leaves = 0;
                workers.advance(0)?;
            }
        }
        Ok(())
    }
}

struct Join<'a> {
    tree: &'a Tree,
    density: &'a Density<'a>,

    longest: usize,
    budget: &'a Budget,
    points: Range<usize>,
    core_keys: &'a mut [f64],
    run: CompactRun,
    workers: &'a Workers<'a>,
}

impl WithFold for Join<'_> {
    /// The lists, and the crowded points.
    type Output = Result<(CompactRun, Vec<u32>)>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let Self { tree, density, longest, budget, points, core_keys, mut run, workers } = self;
        let mut packet = Packet::new(simd, tree);
        let mut search = NearestSearch::new(simd, tree, density, longest);
        let (mut crowded, mut streak) = (Vec::new(), 0);
        for (first, core_keys) in
            points.clone().step_by(S::F64_LANES).zip(core_keys.chunks_mut(S::F64_LANES))
        {
            let is_spent = !budget.allows(run.items.len());
            if is_spent && longest == usize::MAX {
                break;
            }
            let is_tried = longest > 0 && !is_spent && streak % RETRY == 0;
            if is_tried {
                search.run(simd, fold, &mut packet, Some(first));
            }
            let before = crowded.len();
            for (lane, core_key) in core_keys.iter_mut().enumerate() {
                if let Some(key) = search.core_key(lane).filter(|_| is_tried) {
                    *core_key = key;
                    search.list(lane, key, &mut run)?;
                } else {
                    crowded.push((first + lane) as u32);
                    run.end_list()?;
                }
            }
            streak = if crowded.len() - before == S::F64_LANES { streak + 1 } else { 0 };
            if search.leaves * tree.blocks.columns > 1 << 14 {
                search.leaves = 0;
                workers.advance(0)?;
            }
        }
        budget.spend(run.items.len());
        run.trim();
        Ok((run, crowded))
    }
}
