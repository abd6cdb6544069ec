//! Offers found in the tree as the walk goes, in memory that does not depend on `min_samples`.
//!
//! A visit makes the offers within the core distance, and puts the rest off, with a lower bound on
//! them. When the walk's level reaches that bound, the point offers again within a wider radius.
//! Each node knows the worst offer that its points hold, so a search skips where it can win nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use pulp::{Scalar, Simd};

use super::seed_heap::Seed;
use super::walk::{Offer, Offers, Seeds};
use crate::Result;
use crate::index::blocks::{BLOCK, Column};
use crate::index::tree::{Tree, leaf_block};
use crate::input::NONE;
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::Density;
use crate::runtime::{Workers, memory};

/// How far beyond its lower bound a point searches when it offers again, as a ratio of distances.
/// Doubling keeps the number of its searches logarithmic in the range of the levels.
const WIDENING: f64 = 2.0;

pub(crate) struct TreeOffers<'a> {
    tree: &'a Tree,
    core_keys: &'a [f64],
    density: Density<'a>,
    workers: &'a Workers<'a>,
    /// For each point, the key of its best offer; below zero for the spare lanes of the last leaf.
    held: Vec<Column>,
    /// For each node, the greatest of those keys.
    worst: Vec<f64>,
    /// For each node, the last step that has made one of those offers. No later one can win a tie.
    latest: Vec<u32>,
    /// Points with offers still to make: by lower bound, and then by the step of their visit.
    waiting: BinaryHeap<Reverse<Seed>>,
    query: Vec<f64>,
    stack: Vec<Move>,
    /// Leaves searched since progress was last reported.
    leaves: usize,
}

enum Move {
    Enter(u32),
    Leave(u32),
}

impl<'a> TreeOffers<'a> {
    pub fn new(
        tree: &'a Tree,
        core_keys: &'a [f64],
        density: Density<'a>,
        workers: &'a Workers,
    ) -> Result<Self> {
        memory::expect(core_keys.len(), 13 + size_of::<Seed>())?;
        let mut held = vec![Column([f64::INFINITY; BLOCK]); tree.blocks.count()];
        bytemuck::cast_slice_mut(&mut held)[core_keys.len()..].fill(-1.0);
        let worst = vec![f64::INFINITY; 2 * tree.blocks.count()];
        let waiting = BinaryHeap::with_capacity(core_keys.len());
        Ok(Self {
            tree,
            core_keys,
            density,
            workers,
            held,
            latest: vec![0; worst.len()],
            worst,
            waiting,
            query: Vec::new(),
            stack: Vec::new(),
            leaves: 0,
        })
    }

    /// Makes the offers of `point`, visited at `step`, up to the level `radius` at least.
    fn offer(&mut self, point: u32, step: u32, radius: f64, seeds: &mut Seeds) -> Result<()> {
        self.query.clear();
        self.query.extend(self.tree.blocks.point(point as usize));
        let (tree, arch) = (self.tree, self.workers.arch);
        let rest =
            tree.kernel.dispatch(arch, OfferSearch { offers: self, point, step, radius, seeds });
        if rest < f64::INFINITY {
            self.waiting.push(Reverse(Seed::new(rest, step, point)));
        }
        if self.leaves * tree.blocks.columns > 1 << 16 {
            self.leaves = 0;
            self.workers.advance(0)?;
        }
        Ok(())
    }
}

impl Offers for TreeOffers<'_> {
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64> {
        let core_distance = self.density.scale.level(self.core_keys[point as usize]);
        if core_distance < f64::INFINITY {
            self.offer(point, seeds.step, core_distance, seeds)?;
        }
        Ok(core_distance)
    }

    fn catch_up(&mut self, seeds: &mut Seeds) -> Result<()> {
        while let Some(&Reverse(next)) =
            self.waiting.peek().filter(|next| next.0.level() <= seeds.least_level())
        {
            self.waiting.pop();
            self.leaves += 1;
            self.offer(next.point(), next.row(), WIDENING * next.level(), seeds)?;
        }
        Ok(())
    }

    fn steps_per_report(&self) -> usize {
        64
    }
}

struct OfferSearch<'a, 'b> {
    offers: &'a mut TreeOffers<'b>,
    point: u32,
    step: u32,
    radius: f64,
    seeds: &'a mut Seeds,
}

impl WithFold for OfferSearch<'_, '_> {
    /// A lower bound on the offers not made that could still win.
    type Output = f64;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> f64 {
        let Self { offers, point, step, radius, seeds } = self;
        let TreeOffers { tree, density, held, worst, latest, query, stack, leaves, .. } = offers;
        let (scale, core_key) = (density.scale, offers.core_keys[point as usize]);
        let (core_distance, reach) = (scale.level(core_key), scale.keys_around(radius)[1]);
        // An offer that was put off is older than some that were made since, and so wins their ties.
        let may_win = |key: f64, held: f64, is_late: bool| {
            let offered = if key > core_key { key } else { core_key };
            let is_less = if is_late { offered <= scale.above_ties(held) } else { offered < held };
            is_less & (key <= density.max_key)
        };
        let larger = |a: f64, b: f64| if a > b { a } else { b };
        let mut rest = f64::INFINITY;
        stack.push(Move::Enter(tree.root));
        while let Some(next) = stack.pop() {
            let node = match next {
                Move::Enter(node) => node,
                Move::Leave(node) => {
                    let [left, right] = tree.children(node);
                    worst[node as usize] = larger(worst[left as usize], worst[right as usize]);
                    latest[node as usize] = latest[left as usize].max(latest[right as usize]);
                    continue;
                }
            };
            if let Some(block) = leaf_block(node) {
                *leaves += 1;
                let is_late = step < latest[node as usize];
                let ([keys], held) =
                    (tree.blocks.keys_to_points(simd, fold, block, [query]), &mut held[block].0);
                if !keys
                    .0
                    .iter()
                    .zip(&*held)
                    .fold(false, |any, (&key, &held)| any | may_win(key, held, is_late))
                {
                    continue;
                }
                for ((target, key), held) in tree.blocks.span(block).zip(keys.0).zip(&mut *held) {
                    if may_win(key, *held, is_late) {
                        let level = if key <= core_key { core_distance } else { scale.level(key) };
                        *held = larger(key, core_key).min(*held);
                        if (Offer { level, step }) < seeds.best(target) {
                            seeds.accept(target as u32, Offer { level, step });
                        }
                    }
                }
                let steps = tree.blocks.span(block).map(|target| seeds.best(target).step);
                latest[node as usize] = steps.filter(|&step| step != NONE).max().unwrap_or(0);
                worst[node as usize] = held.iter().copied().fold(0.0, larger);
                continue;
            }
            stack.push(Move::Leave(node));
            for (child, key) in tree.children(node).into_iter().zip(tree.child_bounds(
                Scalar,
                fold,
                node,
                [0, 1],
                query,
            )) {
                if may_win(key, worst[child as usize], step < latest[child as usize]) {
                    if key <= reach {
                        stack.push(Move::Enter(child));
                    } else if key < rest {
                        rest = key;
                    }
                }
            }
        }
        scale.level(rest)
    }
}
