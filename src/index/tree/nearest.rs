//! One packet's search for its core keys and neighbourhoods.
//!
//! A packet keeps each candidate that any lane might want, as a whole vector of keys. A
//! [`Selector`] lowers the lanes' bounds as candidates arrive. At the end each lane picks its
//! neighbours from the candidates, so ties need no special care.
//!
//! A lane with too many candidates is *crowded*, and gives up its list. It then needs only its core
//! key, which allows three savings.
//!
//! - Ties cannot lower the key, so they are passed over. Nor can anything lower a level of zero. All its
//!   keys count as the largest one, as under the cosine they are mere rounding errors.
//! - So are nodes of little mass, at first. The key found without them is too high, if anything, and
//!   counting all their mass as near gives one that is too low, if anything. Say 10 rows are needed,
//!   the tenth of weight one is at key 7, and the nodes passed over weigh 0.2 in all. Both keys are 7,
//!   as nine rows and 0.2 are too few. If the two differ, a second search looks between them.
//! - Nearby points have similar keys, so the last packet suggests a [`Window`]. What lies below it is
//!   only weighed. If a key turns out to lie outside the window, the search is repeated without it.

use pulp::Simd;

use super::packet::just_below;
use super::selection::{Candidates, insert};
use super::{Packet, Tree, Visitor};
use crate::Result;
use crate::index::blocks::{BLOCK, any, any_within, lanes, lanes_mut};
use crate::metric::kernel::Fold;
use crate::neighbours::{Density, Run};
use crate::runtime::{Workers, memory};

/// Up to this `min_samples`, sorted insertion finds core keys faster than bisection does. At 48 a
/// whole fit still gains a tenth to a quarter by it.
const MOST_SORTED: usize = 64;

/// The mass of each node, if some may be light enough to pass over. Otherwise it is empty.
#[derive(Default)]
pub(super) struct NodeMasses {
    each: Vec<f64>,
    /// The most that a light node has.
    light: f64,
}

impl NodeMasses {
    pub fn of(tree: &Tree, density: &Density, workers: &Workers) -> Result<Self> {
        let masses = density.masses;
        let light = density.needed().min(masses.total() / masses.len() as f64) / 4.0;
        if masses.least() * BLOCK as f64 > light {
            return Ok(Self::default());
        }
        let each = tree.summarise(workers, |point| masses.of(point as u32), |a, b| a + b)?;
        Ok(Self { each, light })
    }
}

/// The range of keys in which a search expects each lane's core key.
#[derive(Clone, Copy)]
struct Window<S: Simd> {
    low: S::f64s,
    high: S::f64s,
}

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
    masses: &'a NodeMasses,
    /// Crowded lanes pass over nodes of at most this mass.
    light: f64,
    /// Whether the last search had to look at them after all. The next one then does so at once.
    needs_light: bool,
    /// Those of them that have any: their bounds, which are infinite in other lanes, and their mass.
    passed: Vec<(S::f64s, f64)>,
    window: Window<S>,
    /// Whether points below the window are weighed and dropped, and the mass needed beyond theirs.
    weighs: bool,
    needed: S::f64s,
    /// The most candidates that a lane may have, and the number in all at which they are counted next.
    pub longest: usize,
    recount_at: usize,
    /// Infinite in the crowded lanes, and zero in the others.
    pub crowded: S::f64s,
    selector: Selector<S>,
    /// The point in the first lane, or none of the tree's.
    first: usize,
    /// The first `len` entries of `points` and `keys` are the candidates.
    pub len: usize,
    pub points: Vec<u32>,
    pub keys: Vec<S::f64s>,
    /// Upper bounds on the core keys; the keys themselves once the search has ended.
    pub cores: S::f64s,
    pub bound: S::f64s,
    /// Once the search has ended, the least candidate above each core key, which may tie with it.
    least_beyond: S::f64s,
    /// The largest key of level zero.
    pub zero_key: f64,
    pub leaves: usize,
}

impl<'a, S: Simd> NearestSearch<'a, S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        tree: &'a Tree,
        density: &'a Density<'a>,
        masses: &'a NodeMasses,
        longest: usize,
    ) -> Self {
        let zero = simd.splat_f64s(0.0);
        let selector = if density.counts_rows() && density.min_samples <= MOST_SORTED {
            Selector::Sorted(vec![zero; density.min_samples])
        } else {
            Selector::Bisection { limit: 0 }
        };
        Self {
            tree,
            density,
            masses,
            light: 0.0,
            needs_light: false,
            passed: Vec::new(),
            window: Window { low: zero, high: zero },
            weighs: false,
            needed: zero,
            longest,
            recount_at: 0,
            crowded: zero,
            selector,
            first: 0,
            len: 0,
            points: Vec::new(),
            keys: Vec::new(),
            cores: zero,
            bound: zero,
            least_beyond: zero,
            zero_key: density.reach(0.0),
            leaves: 0,
        }
    }

    /// Searches for the tree's own points from `first` on, or else for what the packet holds.
    #[inline(always)]
    pub fn run<F: Fold>(&mut self, simd: S, fold: F, packet: &mut Packet<S>, first: Option<usize>) {
        let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
        let mut certain = Window::<S> { low: zero, high: simd.splat_f64s(self.density.max_key) };
        let last = self.cores;
        self.first = first.unwrap_or(usize::MAX);
        if let Some(first) = first {
            packet.set_points(self.tree, first);
        }
        let may_guess = self.longest == 0 && (self.masses.each.is_empty() || self.needs_light);
        self.window = if may_guess { self.guess(simd, last, certain) } else { certain };
        self.needs_light &= any::<S>(simd.less_than_f64s(self.window.high, certain.high));
        let mut is_narrowed = false;
        loop {
            self.light = if self.needs_light { 0.0 } else { self.masses.light };
            self.reset(simd);
            packet.search(simd, fold, self.tree, first, self);
            if let Selector::Bisection { .. } = self.selector {
                self.bisect(simd, usize::MAX);
            }
            if self.longest > 0 && self.passed.is_empty() {
                break;
            }
            let least = self.least_possible(simd);
            if any::<S>(simd.less_than_f64s(least, self.cores)) {
                // A lane whose least key is infinite has none at all, and needs no lower end.
                let low = simd.select_f64s(simd.less_than_f64s(least, infinity), least, zero);
                certain = Window { low, high: simd.min_f64s(self.cores, certain.high) };
                (self.window, self.longest) = (self.guess(simd, last, certain), 0);
                (self.needs_light, is_narrowed) = (true, true);
            } else if self.has_missed(simd, certain) {
                (self.window, self.needs_light) = (certain, is_narrowed);
            } else {
                break;
            }
        }
        if self.longest == 0 {
            return;
        }
        self.drop_far_candidates(simd);
        self.least_beyond = infinity;
        for &keys in &self.keys[..self.len] {
            let beyond = simd.select_f64s(simd.less_than_f64s(self.cores, keys), keys, infinity);
            self.least_beyond = simd.min_f64s(self.least_beyond, beyond);
        }
    }

    #[inline(always)]
    fn reset(&mut self, simd: S) {
        let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
        (self.len, self.cores, self.bound) = (0, infinity, self.window.high);
        self.needed = simd.splat_f64s(self.density.needed());
        (self.crowded, self.recount_at) = match self.longest {
            0 => (infinity, usize::MAX),
            longest => (zero, longest),
        };
        self.passed.clear();
        self.weighs = match &mut self.selector {
            Selector::Sorted(least) => {
                least.fill(infinity);
                false
            }
            Selector::Bisection { limit } => {
                *limit = self.density.typical_size;
                any::<S>(simd.less_than_f64s(zero, self.window.low))
            }
        };
    }

    /// The part of the `certain` window that is around the `last` packet's core keys, if any is.
    #[inline(always)]
    fn guess(&self, simd: S, last: S::f64s, certain: Window<S>) -> Window<S> {
        let (least, most) = (simd.reduce_min_f64s(last), simd.reduce_max_f64s(last));
        let margin = 1.5 * (most - least) + 0.05 * least;
        let low = simd.max_f64s(simd.splat_f64s(least - margin), certain.low);
        let high = simd.min_f64s(simd.splat_f64s(most + margin), certain.high);
        let is_sorted = matches!(self.selector, Selector::Sorted(_));
        if is_sorted || most == f64::INFINITY || any_within(simd, high, low) {
            return certain;
        }
        Window { low, high }
    }

    /// Whether some core key lies outside the window, though within the `certain` one.
    #[inline(always)]
    fn has_missed(&self, simd: S, certain: Window<S>) -> bool {
        let is_above = simd.and_m64s(
            simd.less_than_f64s(self.window.high, self.cores),
            simd.less_than_f64s(self.window.high, certain.high),
        );
        any::<S>(is_above) || any_within(simd, self.needed, simd.splat_f64s(0.0))
    }

    /// The core keys if all the mass that was passed over within the bounds lay at key zero.
    #[inline(always)]
    fn least_possible(&self, simd: S) -> S::f64s {
        let mut needed = self.needed;
        for &(keys, mass) in &self.passed {
            let less = simd.sub_f64s(needed, simd.splat_f64s(mass));
            needed = simd.select_f64s(simd.less_than_or_equal_f64s(keys, self.bound), less, needed);
        }
        let steps = if self.passed.is_empty() { 0 } else { usize::MAX };
        self.candidates().bisect(simd, needed, [self.bound, self.cores], steps)
    }

    #[inline(always)]
    fn candidates(&self) -> Candidates<'_, S> {
        let (keys, points) = (&self.keys[..self.len], &self.points[..self.len]);
        Candidates { keys, points, masses: self.density.masses }
    }

    #[inline(always)]
    fn set_cores(&mut self, simd: S, cores: S::f64s) {
        let is_zero = simd.less_than_or_equal_f64s(cores, simd.splat_f64s(self.zero_key));
        let reach = simd.select_f64s(
            simd.less_than_f64s(simd.splat_f64s(0.0), self.crowded),
            simd.select_f64s(is_zero, simd.splat_f64s(-1.0), just_below(simd, cores)),
            self.density.scale.above_ties_of(simd, cores),
        );
        (self.cores, self.bound) = (cores, simd.min_f64s(reach, self.window.high));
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
        self.crowded = simd.select_f64s(is_crowded, simd.splat_f64s(f64::INFINITY), self.crowded);
        self.set_cores(simd, self.cores);
        self.drop_far_candidates(simd);
        self.recount_at = self.longest.max(self.len + self.len / 4);
    }

    /// Narrows each lane's core key for at most `steps` passes over the candidates.
    #[inline(always)]
    fn bisect(&mut self, simd: S, steps: usize) {
        let cores = self.candidates().bisect(simd, self.needed, [self.bound, self.cores], steps);
        self.set_cores(simd, cores);
    }

    /// Appends the neighbourhood of one lane to `run`.
    #[inline(always)]
    pub fn list(&self, lane: usize, core_key: f64, run: &mut Run<u32>) -> Result<()> {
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
        run.offsets.push(run.items.len());
        Ok(())
    }
}

impl<S: Simd> Visitor<S> for NearestSearch<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn refine(&mut self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        let Some(&mass) = self.masses.each.get(node as usize).filter(|&&mass| mass <= self.light)
        else {
            return bounds;
        };
        let is_crowded = simd.less_than_f64s(simd.splat_f64s(0.0), self.crowded);
        let passed = simd.select_f64s(is_crowded, bounds, simd.splat_f64s(f64::INFINITY));
        if mass > 0.0 && any_within(simd, passed, self.bound) {
            self.passed.push((passed, mass));
        }
        simd.max_f64s(bounds, self.crowded)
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
        if self.weighs {
            for (keys, point) in keys.iter_mut().zip(span.clone()) {
                let is_below = simd.less_than_f64s(*keys, self.window.low);
                let mass = simd.splat_f64s(self.density.masses.of(point as u32));
                self.needed =
                    simd.select_f64s(is_below, simd.sub_f64s(self.needed, mass), self.needed);
                *keys = simd.select_f64s(is_below, simd.splat_f64s(f64::INFINITY), *keys);
            }
        }
        if !self.masses.each.is_empty() {
            for (keys, point) in keys.iter_mut().zip(span.clone()) {
                if self.density.masses.of(point as u32) == 0.0 {
                    *keys = simd.max_f64s(*keys, self.crowded);
                }
            }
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
