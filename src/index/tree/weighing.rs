//! Finds the core keys of crowded points by weighing whole nodes, without listing their points.
//!
//! Each lane has a *window*, a range of keys that holds its core key. A node whose keys all lie below
//! the window only adds its mass, and one whose keys all lie above it is of no interest. The other
//! nodes are opened, down to single points, but light ones are first put aside.
//!
//! Those narrow the window. If each had all its mass at its farthest key, the core key would be too
//! high, if anything, and with the mass at its nearest key it would be too low. Say a mass of 10 is
//! needed, 9 lies below the window, a point of mass 1 is at key 7, and the nodes put aside weigh 0.2 in
//! all. Either way the core key is 7, so those nodes are never opened. If the two keys differ, they are
//! the new window, and the next round opens the heavier of the nodes that still reach into it.
//!
//! Nearby points have similar core keys, so the last packet suggests the first window. A lane whose key
//! turns out to lie outside it searches again.

use pulp::Simd;

use super::packet::{by_lane, just_below};
use super::selection::bisect;
use super::{Packet, Tree, leaf_block};
use crate::Result;

use crate::index::blocks::{BLOCK, any, any_within, lanes};
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::Density;
use crate::runtime::Workers;

// These were chosen on tables 9 and 118 of `benches/messy.py`.

/// The first round puts aside nodes of at most this share of the needed mass.
const LIGHT: f64 = 1.0 / 64.0;

/// A later round puts aside those of at most this share of the heaviest that it was left.
const LIGHTER: f64 = 1.0 / 4.0;

/// A round puts aside at most this many times the needed mass. Where keys tie, only single points
/// can end the search.
const MOST_ASIDE: f64 = 2.0;

/// The steps of bisection that end a round.
const STEPS: usize = 16;

/// A guessed window extends beyond the last packet's keys by these shares of their range and of the least.
const MARGINS: [f64; 2] = [0.5, 0.02];

#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Summary {
    mass: f64,
    /// The node's first and last point.
    points: [u32; 2],
}

pub(super) struct Weighing<'a> {
    tree: &'a Tree,
    density: &'a Density<'a>,
    summaries: Vec<Summary>,
    workers: &'a Workers<'a>,
}

impl<'a> Weighing<'a> {
    pub fn new(tree: &'a Tree, density: &'a Density, workers: &'a Workers) -> Result<Self> {
        let of_point = |point: usize| Summary {
            mass: density.masses.of(point as u32),
            points: [point as u32; 2],
        };
        let merge = |left: Summary, right: Summary| Summary {
            mass: left.mass + right.mass,
            points: [left.points[0], right.points[1]],
        };
        Ok(Self { tree, density, summaries: tree.summarise(workers, of_point, merge)?, workers })
    }

    /// The core keys of `points`, which are best near each other, and the number of leaves that their
    /// packets have opened. All keys of level zero count as the largest one.
    pub fn core_keys(&self, points: &[u32]) -> Result<(Vec<f64>, usize)> {
        self.tree.kernel.dispatch(self.workers.arch, Task { weighing: self, points })
    }
}

struct Task<'a> {
    weighing: &'a Weighing<'a>,
    points: &'a [u32],
}

impl WithFold for Task<'_> {
    type Output = Result<(Vec<f64>, usize)>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let Self { weighing, points } = self;
        let (zero, max_key) = (simd.splat_f64s(0.0), simd.splat_f64s(weighing.density.max_key));
        let mut search = WeighingSearch::new(simd, weighing);
        let (mut found, mut window) = (Vec::with_capacity(points.len()), [zero, max_key]);
        for points in points.chunks(S::F64_LANES) {
            search.packet.set_scattered(weighing.tree, points, |&point| point);
            search.points = by_lane(simd, points, |&point| point.into());
            let (mut cores, mut is_open) = (zero, simd.equal_f64s(zero, zero));
            for _ in 0..2 {
                search.run(simd, fold, window);
                cores = simd.select_f64s(is_open, search.cores, cores);
                let [low, high] = window;
                let is_below = simd.and_m64s(
                    simd.less_than_or_equal_f64s(cores, low),
                    simd.less_than_f64s(zero, low),
                );
                let is_above = simd
                    .and_m64s(simd.less_than_f64s(high, cores), simd.less_than_f64s(high, max_key));
                is_open = simd.or_m64s(is_below, is_above);
                if !any::<S>(is_open) {
                    break;
                }
                let unless_above = simd.select_f64s(is_below, low, simd.splat_f64s(-1.0));
                window = [
                    simd.select_f64s(is_above, high, zero),
                    simd.select_f64s(is_above, max_key, unless_above),
                ];
            }
            let keys = &lanes::<S>(&cores)[..points.len()];
            found.extend(keys.iter().map(|key| key.max(search.zero_key)));
            let (least, most) = (simd.reduce_min_f64s(cores), simd.reduce_max_f64s(cores));
            let margin = MARGINS[0] * (most - least) + MARGINS[1] * least;
            let high = (most + margin).min(weighing.density.max_key);
            window = [simd.splat_f64s((least - margin).max(0.0)), simd.splat_f64s(high)];
            weighing.workers.advance(0)?;
        }
        Ok((found, search.leaves))
    }
}

/// A node, with a lower and an upper bound on its keys in each lane.
#[derive(Clone, Copy)]
struct Bounded<S: Simd> {
    near: S::f64s,
    far: S::f64s,
    node: u32,
}

struct WeighingSearch<'a, S: Simd> {
    weighing: &'a Weighing<'a>,
    packet: Packet<S>,
    /// The number of each lane's own point.
    points: S::f64s,
    /// The ends of the window. It leaves out `cores`, since a tie cannot lower a key. Its `high` end is
    /// below zero once the lane is done.
    low: S::f64s,
    high: S::f64s,
    /// Keys that are known to hold enough mass; in the end, the least ones.
    cores: S::f64s,
    /// The mass that is needed beyond what has been weighed.
    needed: S::f64s,
    pending: Vec<Bounded<S>>,
    aside: Vec<Bounded<S>>,
    /// The points that are in some lane's window. A key is infinite in the lanes that have weighed it.
    keys: Vec<S::f64s>,
    masses: Vec<f64>,
    /// The largest key of level zero.
    zero_key: f64,
    leaves: usize,
}

impl<'a, S: Simd> WeighingSearch<'a, S> {
    #[inline(always)]
    fn new(simd: S, weighing: &'a Weighing) -> Self {
        let zero = simd.splat_f64s(0.0);
        Self {
            weighing,
            packet: Packet::new(simd, weighing.tree),
            points: zero,
            low: zero,
            high: zero,
            cores: zero,
            needed: zero,
            pending: Vec::new(),
            aside: Vec::new(),
            keys: Vec::new(),
            masses: Vec::new(),
            zero_key: weighing.density.reach(0.0),
            leaves: 0,
        }
    }

    /// Finds the core keys that lie in the `window`. One above it comes out infinite, and one below it
    /// comes out no higher than its low end.
    #[inline(always)]
    fn run<F: Fold>(&mut self, simd: S, fold: F, window: [S::f64s; 2]) {
        let Weighing { tree, density, summaries, .. } = self.weighing;
        let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
        [self.low, self.high] = window;
        (self.cores, self.needed) = (infinity, simd.splat_f64s(density.needed()));
        self.keys.clear();
        self.masses.clear();
        self.aside.clear();
        self.pending.push(Bounded { near: zero, far: infinity, node: tree.root });
        let (mut light, mut steps) = (LIGHT * density.needed(), STEPS);
        loop {
            self.descend(simd, fold, light);
            self.narrow(simd, steps, true);
            if !any_within(simd, self.low, self.high) {
                return;
            }
            steps *= if self.aside.is_empty() { 2 } else { 1 };
            let masses = self.aside.iter().map(|aside| summaries[aside.node as usize].mass);
            light = LIGHTER * masses.fold(0.0, f64::max);
            self.pending.extend(self.aside.drain(..).rev());
        }
    }

    /// Deals with the pending nodes, nearer ones first. Those of at most the `light` mass are put aside.
    #[inline(always)]
    fn descend<F: Fold>(&mut self, simd: S, fold: F, light: f64) {
        let Weighing { tree, density, summaries, .. } = self.weighing;
        let mut room = MOST_ASIDE * density.needed();
        let mut narrow_at = density.typical_size.max(2 * self.keys.len());
        while let Some(mut next) = self.pending.pop() {
            let Summary { mass, points: [first, last] } = summaries[next.node as usize];
            // A point is at distance zero from itself, whatever the formula's rounding makes of it.
            let is_home = simd.and_m64s(
                simd.less_than_or_equal_f64s(simd.splat_f64s(first.into()), self.points),
                simd.less_than_or_equal_f64s(self.points, simd.splat_f64s(last.into())),
            );
            next.near = simd.select_f64s(is_home, simd.splat_f64s(0.0), next.near);
            let is_below = simd.less_than_f64s(next.far, self.low);
            let near = simd.select_f64s(is_below, simd.splat_f64s(f64::INFINITY), next.near);
            if mass == 0.0 || !any_within(simd, near, self.high) {
                self.weigh(simd, is_below, mass);
            } else if mass <= light.min(room) {
                room -= mass;
                self.aside.push(next);
            } else if let Some(block) = leaf_block(next.node) {
                self.open_leaf(simd, fold, block, any::<S>(is_home));
                if self.keys.len() >= narrow_at {
                    self.narrow(simd, 3, false);
                    narrow_at = self.keys.len() + self.keys.len() / 2 + BLOCK;
                }
            } else {
                let (nodes, queries) = (tree.children(next.node), self.packet.queries());
                let near = tree.child_bounds(simd, fold, next.node, [0, 1], queries);
                let far = tree.child_ceilings(simd, fold, next.node, queries);
                let first =
                    usize::from(simd.reduce_sum_f64s(simd.sub_f64s(near[0], near[1])) > 0.0);
                for side in [1 - first, first] {
                    self.pending.push(Bounded {
                        near: near[side],
                        far: far[side],
                        node: nodes[side],
                    });
                }
            }
        }
    }

    #[inline(always)]
    fn weigh(&mut self, simd: S, is_below: S::m64s, mass: f64) {
        let less = simd.sub_f64s(self.needed, simd.splat_f64s(mass));
        self.needed = simd.select_f64s(is_below, less, self.needed);
    }

    #[inline(always)]
    fn open_leaf<F: Fold>(&mut self, simd: S, fold: F, block: usize, is_home: bool) {
        let Weighing { tree, density, .. } = self.weighing;
        let mut keys = tree.blocks.keys_to_packet(simd, fold, block, self.packet.queries());
        let (span, start) = (tree.blocks.span(block), self.keys.len());
        if is_home {
            for (keys, point) in keys.iter_mut().zip(span.clone()) {
                let is_own = simd.equal_f64s(self.points, simd.splat_f64s(point as f64));
                *keys = simd.select_f64s(is_own, simd.splat_f64s(0.0), *keys);
            }
        }
        let masses: [f64; BLOCK] = std::array::from_fn(|at| {
            if at < span.len() { density.masses.of((span.start + at) as u32) } else { 0.0 }
        });
        self.keys.extend_from_slice(&keys);
        self.masses.extend_from_slice(&masses);
        self.sift_points(simd, start);
        self.leaves += 1;
    }

    /// Weighs the points from `start` on where they are below the window, and keeps those within it.
    #[inline(always)]
    fn sift_points(&mut self, simd: S, start: usize) {
        let (keys, masses) = (&mut self.keys[start..], &mut self.masses[start..]);
        let (zero, mut kept) = (simd.splat_f64s(0.0), 0);
        let mut weighed = zero;
        for at in 0..keys.len() {
            let (is_below, mass) = (simd.less_than_f64s(keys[at], self.low), masses[at]);
            weighed =
                simd.add_f64s(weighed, simd.select_f64s(is_below, simd.splat_f64s(mass), zero));
            let key = simd.select_f64s(is_below, simd.splat_f64s(f64::INFINITY), keys[at]);
            (keys[kept], masses[kept]) = (key, mass);
            kept += usize::from(any_within(simd, key, self.high) & (mass > 0.0));
        }
        self.needed = simd.sub_f64s(self.needed, weighed);
        self.keys.truncate(start + kept);
        self.masses.truncate(start + kept);
    }

    /// Narrows the windows by this many `steps` of bisection. Their low ends can move only if no node
    /// is pending, so that the mass within them `is_complete`.
    #[inline(always)]
    fn narrow(&mut self, simd: S, steps: usize, is_complete: bool) {
        let (points, summaries) = (self.keys.len(), &self.weighing.summaries);
        self.masses.extend(self.aside.iter().map(|aside| summaries[aside.node as usize].mass));
        self.keys.extend(self.aside.iter().map(|aside| aside.far));
        let (masses, known) = (&self.masses[..], [self.low, self.cores]);
        let [mut low, cores] =
            bisect(simd, &self.keys, |at| masses[at], self.needed, known, self.high, steps);
        if is_complete && !self.aside.is_empty() {
            self.keys.truncate(points);
            self.keys.extend(self.aside.iter().map(|aside| aside.near));
            let high = simd.min_f64s(self.high, just_below(simd, cores));
            [low, _] = bisect(simd, &self.keys, |at| masses[at], self.needed, known, high, steps);
        }
        self.keys.truncate(points);
        self.masses.truncate(points);
        (self.low, self.cores) = (if is_complete { low } else { self.low }, cores);
        // Nothing can lower a level of zero. Under the cosine its keys are mere rounding errors.
        let least = simd.max_f64s(self.low, simd.splat_f64s(self.zero_key));
        let high = simd.min_f64s(self.high, just_below(simd, cores));
        let is_done = simd.or_m64s(
            simd.less_than_or_equal_f64s(cores, least),
            simd.less_than_f64s(high, self.low),
        );
        self.high = simd.select_f64s(is_done, simd.splat_f64s(-1.0), high);
        self.sift_points(simd, 0);
    }
}
