//! The one descent of the tree: several nearby queries at once, one in each vector lane.
//!
//! A node is entered if any lane needs it. Nearby queries need much the same nodes, so they share
//! the branches, which cost more than the arithmetic.

use pulp::Simd;

use super::{Tree, leaf_block};
use crate::index::blocks::{BLOCK, any_within, lanes_mut};
use crate::metric::kernel::Fold;

/// What a search does at nodes and leaves. All methods must be `#[inline(always)]`.
pub(crate) trait Visitor<S: Simd> {
    /// In each lane, the largest key of interest.
    fn bound(&self) -> S::f64s;

    /// Notes the inner node whose children are about to be refined.
    #[inline(always)]
    fn open(&mut self, _simd: S, _node: u32) {}

    /// Raises the lower bounds on a node's keys, if more is known than its box.
    #[inline(always)]
    fn refine(&mut self, _simd: S, _node: u32, bounds: S::f64s) -> S::f64s {
        bounds
    }

    /// Which of two children comes first if their bounds are equal.
    #[inline(always)]
    fn prefers_left(&self, _left: u32, _right: u32) -> bool {
        true
    }

    /// Notes the lower bounds of a node that no lane needs.
    #[inline(always)]
    fn skip(&mut self, _simd: S, _bounds: S::f64s) {}

    /// Takes the keys to each point of a leaf. Those beyond the last point are to be ignored.
    fn leaf(&mut self, simd: S, block: usize, keys: [S::f64s; BLOCK]);
}

/// A vector of one number for each of `items`. Spare lanes repeat the last.
#[inline(always)]
pub(super) fn by_lane<S: Simd, T>(simd: S, items: &[T], number: impl Fn(&T) -> f64) -> S::f64s {
    let mut vector = simd.splat_f64s(0.0);
    for (lane, slot) in lanes_mut::<S>(&mut vector).iter_mut().enumerate() {
        *slot = number(&items[lane.min(items.len() - 1)]);
    }
    vector
}

/// In each lane a bound that excludes the key and its ties, but no smaller key.
#[inline(always)]
pub(super) fn just_below<S: Simd>(simd: S, keys: S::f64s) -> S::f64s {
    let lower = simd.mul_f64s(keys, simd.splat_f64s(1.0 - f64::EPSILON / 2.0));
    simd.select_f64s(simd.equal_f64s(keys, simd.splat_f64s(0.0)), simd.splat_f64s(-1.0), lower)
}

pub(crate) struct Packet<S: Simd> {
    /// One vector for each column.
    queries: Vec<S::f64s>,
    /// Nodes put off for later, with their lower bounds.
    deferred: Vec<(S::f64s, u32)>,
}

impl<S: Simd> Packet<S> {
    #[inline(always)]
    pub fn new(simd: S, tree: &Tree) -> Self {
        Self {
            queries: vec![simd.splat_f64s(0.0); tree.blocks.columns],
            deferred: Vec::with_capacity(128),
        }
    }

    #[inline(always)]
    pub fn queries(&self) -> &[S::f64s] {
        &self.queries
    }

    #[inline(always)]
    pub fn set_lane(&mut self, lane: usize, query: impl Iterator<Item = f64>) {
        for (vector, value) in self.queries.iter_mut().zip(query) {
            lanes_mut::<S>(vector)[lane] = value;
        }
    }

    /// Loads the tree's own point of each of `items`. Spare lanes repeat the last.
    #[inline(always)]
    pub fn set_scattered<T>(&mut self, tree: &Tree, items: &[T], point: impl Fn(&T) -> u32) {
        for lane in 0..S::F64_LANES {
            self.set_lane(
                lane,
                tree.blocks.point(point(&items[lane.min(items.len() - 1)]) as usize),
            );
        }
    }

    /// Loads the tree's own points from `first` on, which is a multiple of the number of lanes.
    #[inline(always)]
    pub fn set_points(&mut self, tree: &Tree, first: usize) {
        for (vector, column) in self.queries.iter_mut().zip(tree.blocks.block(first / BLOCK)) {
            *vector = S::as_simd_f64s(&column.0).0[first % BLOCK / S::F64_LANES];
        }
    }

    /// Shows the visitor every leaf that some lane needs, nearer ones first. If the queries are
    /// the points of one leaf, `home` is one of them, and the way there takes no comparisons.
    #[inline(always)]
    pub fn search<F: Fold>(
        &mut self,
        simd: S,
        fold: F,
        tree: &Tree,
        home: Option<usize>,
        visitor: &mut impl Visitor<S>,
    ) {
        let mut node = tree.root;
        if let Some(leaf) = home.map(|point| (point / BLOCK * 2 + 1) as u32) {
            while node != leaf {
                let (children, away) = (tree.children(node), usize::from(leaf < node));
                let [bounds] = tree.child_bounds(simd, fold, node, [away], &self.queries);
                visitor.open(simd, node);
                self.deferred.push((visitor.refine(simd, children[away], bounds), children[away]));
                node = children[1 - away];
            }
        }
        loop {
            if let Some(block) = leaf_block(node) {
                visitor.leaf(
                    simd,
                    block,
                    tree.blocks.keys_to_packet(simd, fold, block, &self.queries),
                );
            } else {
                let [left, right] = tree.children(node);
                let [to_left, to_right] =
                    tree.child_bounds(simd, fold, node, [0, 1], &self.queries);
                visitor.open(simd, node);
                let (to_left, to_right) =
                    (visitor.refine(simd, left, to_left), visitor.refine(simd, right, to_right));
                let bound = visitor.bound();
                match (any_within(simd, to_left, bound), any_within(simd, to_right, bound)) {
                    (true, true) => {
                        let lead = simd.sub_f64s(
                            simd.min_f64s(to_left, bound),
                            simd.min_f64s(to_right, bound),
                        );
                        let lead = simd.reduce_sum_f64s(lead);
                        let is_left = if lead == 0.0 {
                            visitor.prefers_left(left, right)
                        } else {
                            lead < 0.0
                        };
                        let (near, far) = if is_left {
                            (left, (to_right, right))
                        } else {
                            (right, (to_left, left))
                        };
                        self.deferred.push(far);
                        node = near;
                        continue;
                    }
                    (true, false) => {
                        visitor.skip(simd, to_right);
                        node = left;
                        continue;
                    }
                    (false, true) => {
                        visitor.skip(simd, to_left);
                        node = right;
                        continue;
                    }
                    (false, false) => visitor.skip(simd, simd.min_f64s(to_left, to_right)),
                }
            }
            node = loop {
                let Some((bounds, deferred)) = self.deferred.pop() else { return };
                if any_within(simd, bounds, visitor.bound()) {
                    break deferred;
                }
                visitor.skip(simd, bounds);
            };
        }
    }
}
