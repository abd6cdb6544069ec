//! A KD-tree with tight boxes, searched by several queries at once.
//!
//! Each leaf is one block of eight points, and points are numbered in leaf order. Nodes are
//! numbered in order too: leaf `b` is node `2b + 1`, and the inner node that divides block `m - 1`
//! from block `m` is node `2m`. So a search can keep facts about nodes in a plain array.

mod build;
mod cheapest;
mod cut;
mod lightest;
mod neighbours;
mod packet;

use pulp::Simd;

use super::blocks::Blocks;
use super::{Budget, Components, Density, Findings, Index, Neighbourhoods};
use crate::Result;
use crate::metric::kernel::{Fold, Kernel, Tally, WithFold};
use crate::runtime::Workers;

pub(crate) use neighbours::Queries;
pub(crate) use packet::{Packet, Visitor};

/// One column of the boxes of an inner node's two children.
#[derive(Debug, Clone, Copy, bytemuck::Zeroable)]
struct Sides {
    low: [f64; 2],
    high: [f64; 2],
}

#[derive(Debug)]
pub(crate) struct Tree {
    pub kernel: Kernel,
    pub blocks: Blocks,
    pub root: u32,
    rows: Vec<u32>,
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
        let sides = &self.sides[node as usize / 2 * queries.len()..][..queries.len()];
        let mut tallies = [Tally::new(simd, fold); N];
        for (column, (sides, &query)) in sides.iter().zip(queries).enumerate() {
            for (child, tally) in children.into_iter().zip(&mut tallies) {
                let above = simd.max_f64s(query, simd.splat_f64s(sides.low[child]));
                let nearest = simd.min_f64s(above, simd.splat_f64s(sides.high[child]));
                tally.add_box(column, query, nearest);
            }
        }
        let mut bounds = [simd.splat_f64s(0.0); N];
        for (bound, tally) in bounds.iter_mut().zip(&tallies) {
            *bound = tally.bound();
        }
        bounds
    }

    /// A value for each node: `leaf` of its points for a leaf, `merge` of its children otherwise.
    pub fn summarise<T: Copy + bytemuck::Zeroable + Send>(
        &self,
        workers: &Workers,
        leaf: impl Fn(std::ops::Range<usize>) -> T + Sync,
        merge: impl Fn(T, T) -> T,
    ) -> Result<Vec<T>> {
        fn fill<T: Copy>(
            tree: &Tree,
            node: u32,
            values: &mut [T],
            merge: &impl Fn(T, T) -> T,
        ) -> T {
            if leaf_block(node).is_none() {
                let [left, right] = tree.children(node);
                values[node as usize] =
                    merge(fill(tree, left, values, merge), fill(tree, right, values, merge));
            }
            values[node as usize]
        }
        let of_leaf = |node| {
            leaf_block(node as u32).map_or_else(T::zeroed, |block| leaf(self.blocks.span(block)))
        };
        let mut values = workers.tabulate(2 * self.blocks.count(), of_leaf)?;
        fill(self, self.root, &mut values, &merge);
        Ok(values)
    }
}

impl Index for Tree {
    fn rows(&self) -> &[u32] {
        &self.rows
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

    fn neighbourhoods(
        &self,
        density: &Density,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>> {
        let neighbourhoods = neighbours::self_join(self, density, Some(budget), workers)?;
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
