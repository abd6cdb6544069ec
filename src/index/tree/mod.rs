//! A KD-tree with tight boxes, searched by several queries at once.
//!
//! Each leaf is one block of eight points, and points are numbered in leaf order. Nodes are
//! numbered in order too: leaf `b` is node `2b + 1`, and the inner node that divides block `m - 1`
//! from block `m` is node `2m`. So a search can keep facts about nodes in a plain array.

mod build;
mod cheapest;
mod cut;
mod least;
mod lightest;
mod nearest;
mod neighbours;
mod packet;
mod probe;
mod selection;
mod unbeaten;
mod weighing;

use std::sync::Arc;

use pulp::Simd;

use super::Index;
use super::blocks::Blocks;
use crate::Result;
use crate::metric::kernel::{Fold, Kernel, Tally, WithFold};
use crate::neighbours::{Budget, Components, Density, Edge, Findings, Neighbourhoods};
use crate::runtime::{Workers, memory};

pub(crate) use least::{Goal, Least, Limits};
pub(crate) use neighbours::Queries;
pub(crate) use packet::{Packet, Visitor};
pub(crate) use unbeaten::{Facts, Unbeaten, Wanted};

/// One column of the boxes of an inner node's two children.
#[derive(Debug, Clone, Copy, bytemuck::Zeroable)]
struct Sides {
    low: [f64; 2],
    high: [f64; 2],
}

impl Sides {
    #[inline(always)]
    fn of<S: Simd>(&self, simd: S, child: usize) -> [S::f64s; 2] {
        [simd.splat_f64s(self.low[child]), simd.splat_f64s(self.high[child])]
    }
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub kernel: Kernel,
    pub blocks: Blocks,
    pub root: u32,
    /// The row of each point, which the space shares.
    pub rows: Arc<[u32]>,
    /// By inner node, halved.
    children: Vec<[u32; 2]>,
    /// By inner node, halved, and then by column.
    sides: Vec<Sides>,
}

/// The block of a leaf, or `None` for an inner node.
#[inline(always)]
pub(crate) fn leaf_block(node: u32) -> Option<usize> {
    (node % 2 == 1).then_some(node as usize / 2)
}

impl Tree {
    #[inline(always)]
    pub fn children(&self, node: u32) -> [u32; 2] {
        self.children[node as usize / 2]
    }

    /// Lower bounds on the keys from each lane's query to some children of an inner node, which are
    /// 0 for the left and 1 for the right.
    #[inline(always)]
    pub fn child_bounds<S: Simd, F: Fold, const N: usize>(
        &self,
        simd: S,
        fold: F,
        node: u32,
        children: [usize; N],
        queries: &[S::f64s],
    ) -> [S::f64s; N] {
        let sides = self.sides(node, queries.len());
        let mut tallies = [Tally::new(simd, fold); N];
        for (column, (sides, &query)) in sides.iter().zip(queries).enumerate() {
            for (child, tally) in children.into_iter().zip(&mut tallies) {
                tally.add_box(column, query, sides.of(simd, child));
            }
        }
        let mut bounds = [simd.splat_f64s(0.0); N];
        for (bound, tally) in bounds.iter_mut().zip(&tallies) {
            *bound = tally.bound();
        }
        bounds
    }

    /// Upper bounds on the keys from each lane's query to the two children of an inner node.
    #[inline(always)]
    fn child_ceilings<S: Simd, F: Fold>(
        &self,
        simd: S,
        fold: F,
        node: u32,
        queries: &[S::f64s],
    ) -> [S::f64s; 2] {
        let mut tallies = [Tally::new(simd, fold); 2];
        for (column, (sides, &query)) in
            self.sides(node, queries.len()).iter().zip(queries).enumerate()
        {
            for (child, tally) in tallies.iter_mut().enumerate() {
                tally.add_far_side(column, query, sides.of(simd, child));
            }
        }
        [tallies[0].ceiling(), tallies[1].ceiling()]
    }

    #[inline(always)]
    fn sides(&self, node: u32, columns: usize) -> &[Sides] {
        &self.sides[node as usize / 2 * columns..][..columns]
    }

    /// A value for each node: the `merge` of the values of its points.
    pub fn summarise<T: Copy + bytemuck::Zeroable + Send>(
        &self,
        workers: &Workers,
        of_point: impl Fn(usize) -> T + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<Vec<T>> {
        /// The most nodes of a subtree that is one task.
        const TASK: usize = 4096;
        struct Filler<'a, P, M>(&'a Tree, P, M);
        impl<T: Copy, P: Fn(usize) -> T, M: Fn(T, T) -> T> Filler<'_, P, M> {
            /// `values` are those of the subtree of `node`, whose nodes are numbered from `first`.
            fn fill(&self, node: u32, first: usize, values: &mut [T]) -> T {
                let Self(tree, of_point, merge) = self;
                let value = match leaf_block(node) {
                    Some(block) => {
                        let points = tree.blocks.span(block);
                        (points.start + 1..points.end)
                            .map(of_point)
                            .fold(of_point(points.start), merge)
                    }
                    None => {
                        let [left, right] = tree.children(node);
                        merge(self.fill(left, first, values), self.fill(right, first, values))
                    }
                };
                values[node as usize - first] = value;
                value
            }
        }
        memory::expect(2 * self.blocks.count(), size_of::<T>())?;
        let mut values: Vec<T> = bytemuck::zeroed_vec(2 * self.blocks.count());
        let (mut pending, mut tasks, mut above) =
            (vec![(self.root, 1, &mut values[1..])], Vec::new(), Vec::new());
        while let Some((node, first, values)) = pending.pop() {
            if values.len() <= TASK {
                tasks.push((node, first, values));
            } else {
                let ([left, right], (before, rest)) =
                    (self.children(node), values.split_at_mut(node as usize - first));
                pending.extend([(right, node as usize + 1, &mut rest[1..]), (left, first, before)]);
                above.push(node);
            }
        }
        let filler = Filler(self, of_point, &merge);
        workers.map(tasks, |(node, first, values)| Ok(filler.fill(node, first, values)))?;
        for &node in above.iter().rev() {
            let [left, right] = self.children(node);
            values[node as usize] = merge(values[left as usize], values[right as usize]);
        }
        Ok(values)
    }
}

impl Index for Tree {
    fn rows(&self) -> &[u32] {
        &self.rows
    }

    fn as_tree(&self) -> Option<&Tree> {
        Some(self)
    }

    fn keys(&self, point: u32, others: &[u32], keys: &mut [f64]) -> Result<()> {
        struct Keys<'a>(&'a Blocks, u32, &'a [u32], &'a mut [f64]);
        impl WithFold for Keys<'_> {
            type Output = ();
            #[inline(always)]
            fn run<S: Simd, F: Fold>(self, _: S, fold: F) {
                let Self(blocks, point, others, keys) = self;
                let from = blocks.point(point as usize);
                for (key, &other) in keys.iter_mut().zip(others) {
                    *key = fold.key(from.clone().zip(blocks.point(other as usize)).enumerate());
                }
            }
        }
        self.kernel.scalar(Keys(&self.blocks, point, others, keys));
        Ok(())
    }

    fn measure(&self, edges: &mut [Edge]) -> Result<()> {
        struct Measure<'a>(&'a Blocks, &'a mut [Edge]);
        impl WithFold for Measure<'_> {
            type Output = ();
            #[inline(always)]
            fn run<S: Simd, F: Fold>(self, _: S, fold: F) {
                for edge in self.1 {
                    let (from, to) =
                        (self.0.point(edge.from as usize), self.0.point(edge.to as usize));
                    edge.key = fold.key(to.zip(from).enumerate());
                }
            }
        }
        self.kernel.scalar(Measure(&self.blocks, edges));
        Ok(())
    }

    fn neighbourhoods(
        &self,
        density: &Density,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>> {
        let (neighbourhoods, _) = self.self_join(density, usize::MAX, budget, workers)?;
        Ok((!budget.is_exceeded()).then_some(neighbourhoods))
    }

    fn lightest_edges(
        &self,
        searchers: &[u32],
        components: &Components,
        workers: &Workers,
    ) -> Result<Vec<Findings>> {
        lightest::search(self, searchers, components, workers)
    }
}
