//! Finds the one neighbour that is least in some respect, without looking at the whole neighbourhood.
//!
//! Each node knows the range of the cores and the least rank of its points, so the search is a branch and bound.

use pulp::Simd;

use super::packet::{by_lane, just_below};
use super::{Packet, Tree, Visitor};
use crate::Result;
use crate::index::blocks::{BLOCK, lanes};
use crate::metric::kernel::{Fold, WithFold};
use crate::runtime::Workers;

/// What is to be least.
#[derive(Clone, Copy)]
pub(crate) enum Goal<'a> {
    /// The neighbour's offer: the larger of the key and its core key.
    Offer,
    /// Its entry here, such as its row.
    Rank(&'a [u32]),
}

/// A point, and the largest key and the least and largest core that a neighbour may have.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub point: u32,
    pub key: f64,
    pub cores: [f64; 2],
}

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Summary {
    cores: [f64; 2],
    rank: f64,
}

pub(crate) struct Least<'a> {
    tree: &'a Tree,
    goal: Goal<'a>,
    cores: &'a [f64],
    summaries: Vec<Summary>,
    workers: &'a Workers<'a>,
}

impl Tree {
    /// Prepares a search. `cores` are keys or levels, like the limits on them.
    pub fn least<'a>(
        &'a self,
        goal: Goal<'a>,
        cores: &'a [f64],
        workers: &'a Workers,
    ) -> Result<Least<'a>> {
        let mut least = Least { tree: self, goal, cores, summaries: Vec::new(), workers };
        let merge = |a: Summary, b: Summary| Summary {
            cores: [a.cores[0].min(b.cores[0]), a.cores[1].max(b.cores[1])],
            rank: a.rank.min(b.rank),
        };
        least.summaries = self.summarise(workers, |point| least.of_point(point), merge)?;
        Ok(least)
    }
}

impl Least<'_> {
    /// For each query, the least point within its limits, and its offer or rank. Among equals it is any.
    pub fn find(&self, queries: &[Limits]) -> Result<Vec<Option<(u32, f64)>>> {
        self.tree.kernel.dispatch(self.workers.arch, Task { least: self, queries })
    }

    #[inline(always)]
    fn of_point(&self, point: usize) -> Summary {
        let core = self.cores[point];
        Summary {
            cores: [core; 2],
            rank: if let Goal::Rank(ranks) = self.goal { ranks[point].into() } else { core },
        }
    }
}

struct Task<'a> {
    least: &'a Least<'a>,
    queries: &'a [Limits],
}

impl WithFold for Task<'_> {
    type Output = Result<Vec<Option<(u32, f64)>>>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let Self { least, queries } = self;
        let (mut packet, mut found) =
            (Packet::new(simd, least.tree), Vec::with_capacity(queries.len()));
        for queries in queries.chunks(S::F64_LANES) {
            packet.set_scattered(least.tree, queries, |query| query.point);
            let mut search = LeastSearch::<S> {
                least,
                keys: by_lane(simd, queries, |query| query.key),
                cores: [
                    by_lane(simd, queries, |query| query.cores[0]),
                    by_lane(simd, queries, |query| query.cores[1]),
                ],
                best: simd.splat_f64s(f64::MAX),
                bound: simd.splat_f64s(f64::MAX),
                points: simd.splat_f64s(-1.0),
            };
            packet.search(simd, fold, least.tree, None, &mut search);
            let results = lanes::<S>(&search.points).iter().zip(lanes::<S>(&search.best));
            let result =
                |(&point, &best): (&f64, &f64)| (point >= 0.0).then_some((point as u32, best));
            found.extend(results.take(queries.len()).map(result));
            least.workers.advance(0)?;
        }
        Ok(found)
    }
}

struct LeastSearch<'a, S: Simd> {
    least: &'a Least<'a>,
    /// The limits.
    keys: S::f64s,
    cores: [S::f64s; 2],
    /// The least value so far, the number just below it, and its point.
    best: S::f64s,
    bound: S::f64s,
    points: S::f64s,
}

impl<S: Simd> LeastSearch<'_, S> {
    /// Lower bounds on the values of points at these keys; infinite beyond the limits.
    #[inline(always)]
    fn values(&self, simd: S, keys: S::f64s, summary: Summary) -> S::f64s {
        let is_allowed = simd.and_m64s(
            simd.less_than_or_equal_f64s(keys, self.keys),
            simd.and_m64s(
                simd.less_than_or_equal_f64s(simd.splat_f64s(summary.cores[0]), self.cores[1]),
                simd.less_than_or_equal_f64s(self.cores[0], simd.splat_f64s(summary.cores[1])),
            ),
        );
        let rank = simd.splat_f64s(summary.rank);
        let values =
            if let Goal::Offer = self.least.goal { simd.max_f64s(keys, rank) } else { rank };
        simd.select_f64s(is_allowed, values, simd.splat_f64s(f64::INFINITY))
    }
}

impl<S: Simd> Visitor<S> for LeastSearch<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn refine(&mut self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        self.values(simd, bounds, self.least.summaries[node as usize])
    }

    #[inline(always)]
    fn leaf(&mut self, simd: S, block: usize, keys: [S::f64s; BLOCK]) {
        for (point, keys) in self.least.tree.blocks.span(block).zip(keys) {
            let values = self.values(simd, keys, self.least.of_point(point));
            let is_less = simd.less_than_f64s(values, self.best);
            self.best = simd.select_f64s(is_less, values, self.best);
            self.points = simd.select_f64s(is_less, simd.splat_f64s(point as f64), self.points);
        }
        self.bound = just_below(simd, self.best);
    }
}
