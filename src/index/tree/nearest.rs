//! One packet's search for its core keys and neighbourhoods.
//!
//! A packet keeps each candidate that any lane might want, as a whole vector of keys. A
//! [`Selector`] lowers the lanes' bounds as candidates arrive. At the end each lane picks its
//! neighbours from the candidates, so ties need no special care.
//!
//! A lane with too many candidates is *crowded*. It gives up, and leaves its core key to
//! [`super::weighing`].

use pulp::Simd;

use super::selection::{bisect, insert};
use super::{Packet, Tree, Visitor};
use crate::Result;
use crate::index::blocks::{BLOCK, any_within, lanes, lanes_mut};
use crate::metric::kernel::Fold;
use crate::neighbours::{CompactRun, Density};
use crate::runtime::memory;

/// Up to this `min_samples`, sorted insertion finds core keys faster than bisection does. At 48 a
/// whole fit still gains a tenth to a quarter by it.
const MOST_SORTED: usize = 64;

/// How a packet finds, in each lane, the least key within which the candidates weigh enough.
enum Selector<S: Simd> {
    /// The `min_samples` least keys, in order. Inserting into all lanes takes no branch.
    Sorted(Vec<S::f64s>),
    /// Bisects over the candidates whenever they reach this number, which takes constant time for
    /// each and allows any masses.
    Bisection { limit: usize },
}

pub(super) struct NearestSearch<'a, S: Simd> {
    tree: &'a Tree,
    density: &'a Density<'a>,
    /// The most candidates that a lane may have, and the number in all at which they are counted next.
    longest: usize,
    recount_at: usize,

    selector: Selector<S>,
    /// The point in the first lane, or none of the tree's.
    first: usize,
    /// The first `len` entries of `points` and `keys` are the candidates.
    pub len: usize,
    pub points: Vec<u32>,
    pub keys: Vec<S::f64s>,
    /// Upper bounds on the core keys; the keys themselves once the search has ended.
    cores: S::f64s,
    /// The largest key of interest. It is below zero in the crowded lanes.
    pub bound: S::f64s,
    /// Once the search has ended, the least candidate above each core key, which may tie with it.
    least_beyond: S::f64s,

    pub leaves: usize,
}

impl<'a, S: Simd> NearestSearch<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, tree: &'a Tree, density: &'a Density<'a>, longest: usize) -> Self {
        let zero = simd.splat_f64s(0.0);
        let selector = if density.counts_rows() && density.min_samples <= MOST_SORTED {
            Selector::Sorted(vec![zero; density.min_samples])
        } else {
            Selector::Bisection { limit: 0 }
        };
        Self {
            tree,
            density,
            longest,
            recount_at: 0,

            selector,
            first: 0,
            len: 0,
            points: Vec::new(),
            keys: Vec::new(),
            cores: zero,
            bound: zero,
            least_beyond: zero,

            leaves: 0,
        }
    }

    /// Searches for the tree's own points from `first` on, or else for what the packet holds.
    #[inline(always)]
    pub fn run<F: Fold>(&mut self, simd: S, fold: F, packet: &mut Packet<S>, first: Option<usize>) {
        let infinity = simd.splat_f64s(f64::INFINITY);
        self.first = first.unwrap_or(usize::MAX);
        if let Some(first) = first {
            packet.set_points(self.tree, first);
        }
        (self.len, self.cores, self.bound) = (0, infinity, simd.splat_f64s(self.density.max_key));
        self.recount_at = self.longest;
        match &mut self.selector {
            Selector::Sorted(least) => least.fill(infinity),
            Selector::Bisection { limit } => *limit = self.density.typical_size,
        }
        packet.search(simd, fold, self.tree, first, self);
        if let Selector::Bisection { .. } = self.selector {
            self.bisect(simd, usize::MAX);
        }
        self.drop_far_candidates(simd);
        self.least_beyond = infinity;
        for &keys in &self.keys[..self.len] {
            let beyond = simd.select_f64s(simd.less_than_f64s(self.cores, keys), keys, infinity);
            self.least_beyond = simd.min_f64s(self.least_beyond, beyond);
        }
    }

    #[inline(always)]
    fn set_cores(&mut self, simd: S, cores: S::f64s) {
        let reach = self.density.scale.above_ties_of(simd, cores);
        (self.cores, self.bound) = (cores, simd.min_f64s(reach, self.bound));
    }

    #[inline(always)]
    fn drop_far_candidates(&mut self, simd: S) {
        let (keys, points) = (&mut self.keys[..self.len], &mut self.points[..self.len]);
        let mut kept = 0;
        for i in 0..keys.len() {
            let key = keys[i];
            (keys[kept], points[kept]) = (key, points[i]);
            kept += usize::from(any_within(simd, key, self.bound));
        }
        self.len = kept;
    }

    /// Finds the lanes that have become crowded.
    #[inline(always)]
    fn recount(&mut self, simd: S) {
        let (mut counts, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        for &keys in &self.keys[..self.len] {
            let is_within = simd.less_than_or_equal_f64s(keys, self.bound);
            counts = simd.select_f64s(is_within, simd.add_f64s(counts, one), counts);
        }
        let is_crowded = simd.less_than_f64s(simd.splat_f64s(self.longest as f64), counts);
        self.bound = simd.select_f64s(is_crowded, simd.splat_f64s(-1.0), self.bound);
        self.drop_far_candidates(simd);
        self.recount_at = self.longest.max(self.len + self.len / 4);
    }

    /// Narrows each lane's core key for at most `steps` passes over the candidates.
    #[inline(always)]
    fn bisect(&mut self, simd: S, steps: usize) {
        let (keys, points) = (&self.keys[..self.len], &self.points[..self.len]);
        let mass_of = |at: usize| self.density.masses.of(points[at]);
        let (needed, range) =
            (simd.splat_f64s(self.density.needed()), [simd.splat_f64s(0.0), self.cores]);
        let [_, cores] = bisect(simd, keys, mass_of, needed, range, self.bound, steps);
        self.set_cores(simd, cores);
    }

    /// A lane's core key, unless it is crowded.
    #[inline(always)]
    pub fn core_key(&self, lane: usize) -> Option<f64> {
        let key = lanes::<S>(&self.cores)[lane];
        let key = if key <= self.density.max_key { key } else { f64::INFINITY };
        (lanes::<S>(&self.bound)[lane] >= 0.0).then_some(key)
    }

    /// Appends the neighbourhood of one lane to `run`.
    #[inline(always)]
    pub fn list(&self, lane: usize, core_key: f64, run: &mut CompactRun) -> Result<()> {
        let (own, bound) = ((self.first + lane) as u32, lanes::<S>(&self.bound)[lane]);
        let inside = core_key.min(bound);
        let start = run.items.len();
        memory::grow(&mut run.items, self.len)?;
        run.items.resize(start + self.len, 0);
        let list = &mut run.items[start..];
        let mut count = 0;
        let candidates = self.keys[..self.len].chunks(64).zip(self.points.chunks(64));
        for (keys, points) in candidates {
            let is_inside = |keys| u64::from(lanes::<S>(keys)[lane].to_bits() <= inside.to_bits());
            let mut kept = keys.iter().rev().fold(0, |kept, keys| 2 * kept + is_inside(keys));
            for &point in &points[..keys.len()] {
                list[count] = point;
                (count, kept) = (count + usize::from((kept & 1 == 1) & (point != own)), kept >> 1);
            }
        }
        if lanes::<S>(&self.least_beyond)[lane] <= bound {
            for (keys, &point) in self.keys[..self.len].iter().zip(&self.points) {
                let key = lanes::<S>(keys)[lane];
                if key > inside && key <= bound && self.density.reaches(core_key, key) {
                    list[count] = point;
                    count += 1;
                }
            }
        }
        run.items.truncate(start + count);
        run.end_list()
    }
}

impl<S: Simd> Visitor<S> for NearestSearch<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn leaf(&mut self, simd: S, block: usize, mut keys: [S::f64s; BLOCK]) {
        self.leaves += 1;
        let span = self.tree.blocks.span(block);
        if block == self.first / BLOCK {
            // A point is at distance zero from itself, whatever the formula's rounding makes of it.
            for lane in 0..S::F64_LANES {
                lanes_mut::<S>(&mut keys[self.first % BLOCK + lane])[lane] = 0.0;
            }
        }
        if span.len() < BLOCK {
            keys[span.len()..].fill(simd.splat_f64s(f64::INFINITY));
        }
        let start = self.len;
        if self.keys.len() < start + BLOCK {
            self.keys.resize(2 * start + 8 * BLOCK, keys[0]);
            self.points.resize(self.keys.len(), 0);
        }
        let (new_keys, new_points) =
            (&mut self.keys[start..start + BLOCK], &mut self.points[start..start + BLOCK]);
        let mut count = 0;
        for (offset, &key) in keys.iter().enumerate() {
            (new_keys[count % BLOCK], new_points[count % BLOCK]) =
                (key, (span.start + offset) as u32);
            count += usize::from(any_within(simd, key, self.bound));
        }
        if count == 0 {
            return;
        }
        self.len += count;
        match &mut self.selector {
            Selector::Sorted(least) => {
                for (&key, &point) in new_keys.iter().zip(&*new_points).take(count) {
                    insert(simd, least, key, self.density.masses.of(point));
                }
                let cores = least[least.len() - 1];
                self.set_cores(simd, cores);
            }
            Selector::Bisection { limit } if self.len >= *limit => {
                self.bisect(simd, 3);
                self.drop_far_candidates(simd);
                self.selector = Selector::Bisection { limit: self.len + self.len / 2 + BLOCK };
            }
            Selector::Bisection { .. } => {}
        }
        if self.len > self.recount_at {
            self.recount(simd);
        }
    }
}
