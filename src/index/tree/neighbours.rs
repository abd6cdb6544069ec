//! The tree's self-join: every point's core key and neighbourhood, by the search of [`super::nearest`].

use std::ops::Range;

use pulp::Simd;

use super::nearest::{NearestSearch, NodeMasses};
use super::{Packet, Tree};
use crate::index::blocks::{BLOCK, lanes};
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::{Budget, Candidate, Density, Neighbourhoods, Pool, RUN, Run};
use crate::runtime::{Workers, memory, spans};
use crate::{Dense, Result};

/// After a packet whose lanes were all crowded, the next ones start so. One in this many tries again.
const RETRY: usize = 16;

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
    fn longest(&self, density: &Density) -> usize {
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
        let (len, masses) = (self.blocks.len, &NodeMasses::of(self, density, workers)?);
        memory::expect(len, size_of::<f64>())?;
        workers.begin("neighbours", len);
        let mut core_keys = vec![0.0; len];
        let tasks = core_keys.chunks_mut(RUN).zip(spans(len, RUN));
        let found = workers.map(tasks, |(core_keys, points)| {
            let (tree, count) = (self, points.len());
            let join = Join { tree, density, masses, longest, budget, points, core_keys, workers };
            let found = self.kernel.dispatch(workers.arch, join)?;
            workers.advance(count).map(|()| found)
        })?;
        memory::expect(len, size_of::<f64>())?;
        let (runs, crowded): (_, Vec<_>) = found.into_iter().unzip();
        Ok((Neighbourhoods { core_keys, runs, floors: Default::default() }, crowded.concat()))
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

    /// The mean number of leaves that a packet of queries visits, on a sample of packets.
    pub fn leaves_per_packet(
        &self,
        density: &Density,
        most: usize,
        workers: &Workers,
    ) -> Result<usize> {
        /// Enough to meet the few outliers, which visit most leaves and can decide the total.
        const SAMPLES: usize = 32;
        struct Probe<'a>(&'a Tree, &'a Density<'a>, &'a NodeMasses, usize);
        impl WithFold for Probe<'_> {
            type Output = usize;
            #[inline(always)]
            fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> usize {
                let mut search =
                    NearestSearch::new(simd, self.0, self.1, self.2, self.0.longest(self.1));
                search.run(simd, fold, &mut Packet::new(simd, self.0), Some(self.3 * BLOCK));
                search.leaves * (BLOCK / S::F64_LANES)
            }
        }
        let (blocks, masses) = (self.blocks.count(), NodeMasses::of(self, density, workers)?);
        let mut total = 0;
        for sample in 0..SAMPLES {
            total += self.kernel.dispatch(
                workers.arch,
                Probe(self, density, &masses, (2 * sample + 1) * blocks / (2 * SAMPLES)),
            );
            workers.advance(0)?;
            if total > most * SAMPLES {
                break;
            }
        }
        Ok(total.div_ceil(SAMPLES))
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
        let (mut packet, masses) = (Packet::new(simd, tree), NodeMasses::default());
        let mut search = NearestSearch::new(simd, tree, density, &masses, usize::MAX);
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
                let (bound, core) =
                    (lanes::<S>(&search.bound)[lane], lanes::<S>(&search.cores)[lane]);
                pool.reset(density);
                let found = search.keys[..search.len].iter().zip(&search.points);
                let found =
                    found.map(|(keys, &point)| Candidate::exact(lanes::<S>(keys)[lane], point));
                pool.extend(found.filter(|candidate| candidate.key <= bound));
                pool.core = if core <= density.max_key { core } else { f64::INFINITY };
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
    masses: &'a NodeMasses,
    longest: usize,
    budget: &'a Budget,
    points: Range<usize>,
    core_keys: &'a mut [f64],
    workers: &'a Workers<'a>,
}

impl WithFold for Join<'_> {
    /// The lists, and the crowded points.
    type Output = Result<(Run<u32>, Vec<u32>)>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let Self { tree, density, masses, longest, budget, points, core_keys, workers } = self;
        let mut packet = Packet::new(simd, tree);
        let mut search = NearestSearch::new(simd, tree, density, masses, longest);
        let (mut run, mut crowded, mut streak) = (Run::new(points.len()), Vec::new(), 0);
        if longest > 0 {
            let expected = density.typical_size.saturating_sub(1).clamp(1, longest.min(128));
            memory::grow(&mut run.items, points.len() * expected + 4 * expected + 64)?;
        }
        for (first, core_keys) in
            points.clone().step_by(S::F64_LANES).zip(core_keys.chunks_mut(S::F64_LANES))
        {
            let is_spent = !budget.allows(run.items.len());
            if is_spent && longest == usize::MAX {
                break;
            }
            search.longest = if is_spent || streak % RETRY != 0 { 0 } else { longest };
            search.run(simd, fold, &mut packet, Some(first));
            let before = crowded.len();
            for (lane, core_key) in core_keys.iter_mut().enumerate() {
                let key = lanes::<S>(&search.cores)[lane];
                *core_key = if key <= density.max_key { key } else { f64::INFINITY };
                if lanes::<S>(&search.crowded)[lane] > 0.0 {
                    *core_key = core_key.max(search.zero_key);
                    crowded.push((first + lane) as u32);
                    run.offsets.push(run.items.len());
                } else {
                    search.list(lane, *core_key, &mut run)?;
                }
            }
            streak = if crowded.len() - before == S::F64_LANES { streak + 1 } else { 0 };
            if search.leaves * tree.blocks.columns > 1 << 14 {
                search.leaves = 0;
                workers.advance(0)?;
            }
        }
        budget.spend(run.items.len());
        if run.items.capacity() > run.items.len() * 5 / 4 {
            run.items.shrink_to_fit();
        }
        Ok((run, crowded))
    }
}
