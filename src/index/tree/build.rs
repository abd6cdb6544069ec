//! Builds the tree, in place and in parallel.
//!
//! A node's [`Cut`] is moved by a few points to a block boundary, so that every leaf but the last is
//! full. Deep nodes split at the median instead, which bounds the depth.

use pulp::{Simd, WithSimd};

use super::cut::{Cut, Cutter};
use super::{Sides, Tree};
use crate::Result;
use crate::index::blocks::{BLOCK, Blocks, Column};
use crate::metric::kernel::Kernel;
use crate::points::Points;
use crate::runtime::{Workers, memory};

/// Below this depth nodes split at the median. Only extreme scales, or a hundred one-hot columns,
/// get here.
const MIDPOINT_DEPTH: u32 = 128;

/// A subtree of at most this many blocks times columns is built by one task.
const TASK_COLUMNS: usize = 4096;

/// The part of the tree's arrays that belongs to one subtree.
struct Subtree<'a> {
    first_block: usize,
    depth: u32,
    cut: Cut,
    data: &'a mut [Column],
    rows: &'a mut [u32],
    /// Entry `i` is for the inner node before the subtree's block `i + 1`; likewise in `sides`.
    children: &'a mut [[u32; 2]],
    sides: &'a mut [Sides],
    /// Where the parent wants the number of this subtree's root.
    root: &'a mut u32,
}

#[derive(Clone)]
struct Scratch {
    cutter: Cutter,
    misplaced: Vec<u32>,
    values: Vec<f64>,
}

impl Tree {
    /// Indexes the given rows of `points`.
    pub fn new(
        points: Points,
        mut rows: Vec<u32>,
        kernel: Kernel,
        workers: &Workers,
    ) -> Result<Self> {
        let mut blocks = Blocks::gather(points, &rows, workers)?;
        let (columns, count) = (blocks.columns, blocks.count());
        memory::expect(count, columns * size_of::<Sides>() + 16 * BLOCK)?;
        let mut children = vec![[0; 2]; count];
        let mut sides: Vec<Sides> = bytemuck::zeroed_vec(count * columns);
        let mut root = 0;
        // While the tree is built, spare lanes hold NaN, which no comparison counts or moves.
        let used = blocks.span(count - 1).len();
        let last = (count - 1) * columns;
        blocks.data[last..].iter_mut().for_each(|column| column.0[used..].fill(f64::NAN));

        workers.begin("indexing", count);
        let mut cutter = Cutter::new(&kernel, &blocks.data, columns);
        let cut = cutter.choose(pulp::Scalar, &blocks.data[..columns * count.min(512)]);
        let scratch = Scratch { cutter, misplaced: Vec::new(), values: Vec::new() };
        let mut layer = vec![Subtree {
            first_block: 0,
            depth: 0,
            cut,
            data: &mut blocks.data,
            rows: &mut rows,
            children: &mut children[1..],
            sides: &mut sides[columns..],
            root: &mut root,
        }];
        while !layer.is_empty() {
            layer.sort_by_key(|subtree| std::cmp::Reverse(subtree.rows.len()));
            let parts = workers.map_with(
                layer,
                || scratch.clone(),
                |scratch, subtree| {
                    let (finished, rest) =
                        workers.arch.dispatch(Task { subtree, columns, scratch });
                    workers.advance(finished).map(|()| rest)
                },
            )?;
            layer = parts.into_iter().flatten().collect();
        }

        for column in &mut blocks.data[last..] {
            let copy = column.0[used - 1];
            column.0[used..].fill(copy);
        }
        Ok(Self { kernel, blocks, root, rows: rows.into(), children, sides })
    }
}

/// Splits a large subtree once, or builds all of a small one.
struct Task<'a, 'b> {
    subtree: Subtree<'a>,
    columns: usize,
    scratch: &'b mut Scratch,
}

impl<'a> WithSimd for Task<'a, '_> {
    /// The number of leaves made, and the subtrees still to be built.
    type Output = (usize, Vec<Subtree<'a>>);

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let is_large = self.subtree.data.len() > TASK_COLUMNS;
        let (mut leaves, mut pending) = (0, vec![self.subtree]);
        while let Some(subtree) = pending.pop() {
            if subtree.children.is_empty() {
                *subtree.root = 2 * subtree.first_block as u32 + 1;
                leaves += 1;
                continue;
            }
            let [left, right] = subtree.split(simd, self.columns, self.scratch);
            pending.extend([right, left]);
            if is_large {
                break;
            }
        }
        (leaves, pending)
    }
}

impl<'a> Subtree<'a> {
    #[inline(always)]
    fn split<S: Simd>(
        mut self,
        simd: S,
        columns: usize,
        scratch: &mut Scratch,
    ) -> [Subtree<'a>; 2] {
        let left_blocks = self.partition(simd, columns, scratch);
        *self.root = 2 * (self.first_block + left_blocks) as u32;
        let (left_data, right_data) = self.data.split_at_mut(left_blocks * columns);
        let (left_rows, right_rows) = self.rows.split_at_mut(left_blocks * BLOCK);
        let (left_children, rest) = self.children.split_at_mut(left_blocks - 1);
        let ([left_root, right_root], right_children) =
            rest.split_first_mut().expect("an inner node has an entry");
        let (left_sides, rest) = self.sides.split_at_mut((left_blocks - 1) * columns);
        let (sides, right_sides) = rest.split_at_mut(columns);
        let depth = self.depth + 1;
        let mut cuts = [self.cut; 2];
        for (side, data) in [&*left_data, &*right_data].into_iter().enumerate() {
            cuts[side] = scratch.cutter.choose(simd, data);
            for (sides, &range) in sides.iter_mut().zip(&scratch.cutter.ranges) {
                (sides.low[side], sides.high[side]) = range;
            }
        }
        [
            Subtree {
                first_block: self.first_block,
                depth,
                cut: cuts[0],
                data: left_data,
                rows: left_rows,
                children: left_children,
                sides: left_sides,
                root: left_root,
            },
            Subtree {
                first_block: self.first_block + left_blocks,
                depth,
                cut: cuts[1],
                data: right_data,
                rows: right_rows,
                children: right_children,
                sides: right_sides,
                root: right_root,
            },
        ]
    }

    /// Moves the points that are lowest in the cut's column to the front. Returns how many blocks
    /// they fill.
    #[inline(always)]
    fn partition<S: Simd>(&mut self, simd: S, columns: usize, scratch: &mut Scratch) -> usize {
        let Cut { column, mut pivot } = self.cut;
        let (len, blocks) = (self.rows.len(), self.children.len() + 1);
        let values = self.data[column..].iter().step_by(columns);
        let mut census = Census::take(simd, values.clone(), pivot);
        // Values at the pivot stay together if there are others, or the two boxes would overlap.
        let wanted = match census {
            Census { equal, .. } if equal == len => len / 2,
            Census { less, equal, .. } if 2 * less + equal < len => less + equal,
            Census { less, .. } => less,
        };
        let mut left_blocks = ((wanted + BLOCK / 2) / BLOCK).clamp(1, blocks - 1);
        if self.depth >= MIDPOINT_DEPTH {
            left_blocks = blocks / 2;
            scratch.values.clear();
            scratch.values.extend(values.clone().flat_map(|column| column.0).take(len));
            pivot = *scratch.values.select_nth_unstable_by(left_blocks * BLOCK, f64::total_cmp).1;
            census = Census::take(simd, values.clone(), pivot);
        }
        let left = left_blocks * BLOCK;
        while census.less > left || census.less + census.equal < left {
            pivot = if census.less > left { census.below } else { census.above };
            census = Census::take(simd, values.clone(), pivot);
        }

        // List the points on the wrong side without branching, those on the left first.
        if scratch.misplaced.len() <= blocks * BLOCK {
            scratch.misplaced.resize(blocks * BLOCK + 1, 0);
        }
        let (mut count, mut equal_quota) = (0, left - census.less);
        let splits_ties = equal_quota > 0 && equal_quota < census.equal;
        let limit = if equal_quota == census.equal { pivot.next_up() } else { pivot };
        for (block, column) in values.enumerate() {
            let is_left = block < left_blocks;
            for (lane, &value) in column.0.iter().enumerate() {
                let mut goes_left = value < limit;
                if splits_ties {
                    let takes_quota = (value == pivot) & (equal_quota > 0);
                    equal_quota -= usize::from(takes_quota);
                    goes_left |= takes_quota;
                }
                scratch.misplaced[count] = (block * BLOCK + lane) as u32;
                count += usize::from(goes_left != is_left);
            }
        }
        let (from_left, from_right) = scratch.misplaced[..count].split_at(count / 2);
        let (left_data, right_data) = self.data.split_at_mut(left_blocks * columns);
        for (&a, &b) in from_left.iter().zip(from_right) {
            let (a, b) = (a as usize, b as usize);
            self.rows.swap(a, b);
            let block_a = &mut left_data[a / BLOCK * columns..][..columns];
            let block_b = &mut right_data[(b / BLOCK - left_blocks) * columns..][..columns];
            for (x, y) in block_a.iter_mut().zip(block_b) {
                std::mem::swap(&mut x.0[a % BLOCK], &mut y.0[b % BLOCK]);
            }
        }
        left_blocks
    }
}

/// How the values of a column lie about a pivot.
struct Census {
    less: usize,
    equal: usize,
    /// The nearest values on either side.
    below: f64,
    above: f64,
}

impl Census {
    #[inline(always)]
    fn take<'a, S: Simd>(simd: S, columns: impl Iterator<Item = &'a Column>, pivot: f64) -> Self {
        let (pivot, one) = (simd.splat_f64s(pivot), simd.splat_f64s(1.0));
        let (mut less, mut equal) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
        let (mut below, mut above) =
            (simd.splat_f64s(f64::NEG_INFINITY), simd.splat_f64s(f64::INFINITY));
        for column in columns {
            for &values in S::as_simd_f64s(&column.0).0 {
                let is_less = simd.less_than_f64s(values, pivot);
                less = simd.select_f64s(is_less, simd.add_f64s(less, one), less);
                equal = simd.select_f64s(
                    simd.equal_f64s(values, pivot),
                    simd.add_f64s(equal, one),
                    equal,
                );
                below = simd.select_f64s(is_less, simd.max_f64s(below, values), below);
                above = simd.select_f64s(
                    simd.less_than_f64s(pivot, values),
                    simd.min_f64s(above, values),
                    above,
                );
            }
        }
        Self {
            less: simd.reduce_sum_f64s(less) as usize,
            equal: simd.reduce_sum_f64s(equal) as usize,
            below: simd.reduce_max_f64s(below),
            above: simd.reduce_min_f64s(above),
        }
    }
}
