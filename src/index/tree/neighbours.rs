//! The tree's self-join: every point's core key and neighbourhood.
//!
//! A packet keeps each candidate that any lane might want, as a whole vector of keys. A
//! [`Selector`] lowers the lanes' bounds as candidates arrive. At the end each lane picks its
//! neighbours from the candidates, so ties need no special care.

use std::ops::Range;

use pulp::Simd;

use super::{Packet, Tree, Visitor};
use crate::index::blocks::{BLOCK, any_within, lanes, lanes_mut};
use crate::index::pool::{Candidate, Pool};
use crate::index::{Budget, Density, Neighbourhoods, RUN, Run};
use crate::metric::kernel::{Fold, WithFold};
use crate::runtime::{Workers, memory, spans};
use crate::{Dense, Result};

/// Up to this `min_samples`, sorted insertion finds core keys faster than bisection does. At 48 a
/// whole fit still gains a tenth to a quarter by it.
const MOST_SORTED: usize = 64;

/// Without a budget only the core keys are found, and the lists are empty.
pub(super) fn self_join(
    tree: &Tree,
    density: &Density,
    budget: Option<&Budget>,
    workers: &Workers,
) -> Result<Neighbourhoods> {
    let len = tree.blocks.len;
    memory::expect(len, size_of::<f64>())?;
    workers.begin("neighbours", len);
    let mut core_keys = vec![0.0; len];
    let runs =
        workers.map(core_keys.chunks_mut(RUN).zip(spans(len, RUN)), |(core_keys, points)| {
            let run = tree.join(points.clone(), density, budget, core_keys, workers)?;
            workers.advance(points.len()).map(|()| run)
        })?;
    memory::expect(len, size_of::<f64>())?;
    Ok(Neighbourhoods { core_keys, runs, floors: Default::default() })
}

impl Tree {
    /// The lists of `points`, which start at a block, unless there is no budget. Sets their core keys.
    fn join(
        &self,
        points: Range<usize>,
        density: &Density,
        budget: Option<&Budget>,
        core_keys: &mut [f64],
        workers: &Workers,
    ) -> Result<Run<u32>> {
        let join = Join { tree: self, density, budget, points, core_keys, workers };
        self.kernel.dispatch(workers.arch, join)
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
        Ok(self_join(self, density, None, workers)?.core_keys)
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
        struct Probe<'a>(&'a Tree, &'a Density<'a>, usize);
        impl WithFold for Probe<'_> {
            type Output = usize;
            #[inline(always)]
            fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> usize {
                let mut search = Search::new(simd, self.0, self.1, false);
                search.run(simd, fold, &mut Packet::new(simd, self.0), Some(self.2 * BLOCK));
                search.leaves * (BLOCK / S::F64_LANES)
            }
        }
        let blocks = self.blocks.count();
        let mut total = 0;
        for sample in 0..SAMPLES {
            total += self.kernel.dispatch(
                workers.arch,
                Probe(self, density, (2 * sample + 1) * blocks / (2 * SAMPLES)),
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
        let (mut packet, mut search) =
            (Packet::new(simd, tree), Search::new(simd, tree, density, true));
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
    budget: Option<&'a Budget>,
    points: Range<usize>,
    core_keys: &'a mut [f64],
    workers: &'a Workers<'a>,
}

impl WithFold for Join<'_> {
    type Output = Result<Run<u32>>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Result<Run<u32>> {
        let Self { tree, density, budget, points, core_keys, workers } = self;
        let mut packet = Packet::new(simd, tree);
        let mut search = Search::new(simd, tree, density, budget.is_some());
        let mut run = Run::new(points.len());
        if budget.is_some() {
            memory::grow(&mut run.items, points.len() * density.typical_size.min(64) + 256)?;
        }
        for (first, core_keys) in
            points.clone().step_by(S::F64_LANES).zip(core_keys.chunks_mut(S::F64_LANES))
        {
            if budget.is_some_and(|budget| !budget.allows(run.items.len())) {
                break;
            }
            search.run(simd, fold, &mut packet, Some(first));
            for (lane, core_key) in core_keys.iter_mut().enumerate() {
                let key = lanes::<S>(&search.cores)[lane];
                *core_key = if key <= density.max_key { key } else { f64::INFINITY };
                if budget.is_some() {
                    search.list(lane, *core_key, &mut run)?;
                }
            }
            if search.leaves * tree.blocks.columns > 1 << 14 {
                search.leaves = 0;
                workers.advance(0)?;
            }
        }
        budget.inspect(|budget| budget.spend(run.items.len()));
        Ok(run)
    }
}

/// How a packet finds, in each lane, the least key within which the candidates weigh enough.
enum Selector<S: Simd> {
    /// The `min_samples` least keys, in order. Inserting into all lanes takes no branch.
    Sorted(Vec<S::f64s>),
    /// Bisects over the candidates whenever they reach this number, which takes constant time for
    /// each and allows any masses.
    Bisection { limit: usize },
}

struct Search<'a, S: Simd> {
    tree: &'a Tree,
    density: &'a Density<'a>,
    keeps_ties: bool,
    selector: Selector<S>,
    /// The point in the first lane, or none of the tree's.
    first: usize,
    /// The first `len` entries of `points` and `keys` are the candidates.
    len: usize,
    points: Vec<u32>,
    keys: Vec<S::f64s>,
    /// Upper bounds on the core keys; the keys themselves once the search has ended.
    cores: S::f64s,
    bound: S::f64s,
    /// Once the search has ended, the least candidate above each core key, which may tie with it.
    least_beyond: S::f64s,
    leaves: usize,
}

impl<'a, S: Simd> Search<'a, S> {
    #[inline(always)]
    fn new(simd: S, tree: &'a Tree, density: &'a Density<'a>, keeps_ties: bool) -> Self {
        let zero = simd.splat_f64s(0.0);
        let selector = if density.counts_rows() && density.min_samples <= MOST_SORTED {
            Selector::Sorted(vec![zero; density.min_samples])
        } else {
            Selector::Bisection { limit: 0 }
        };
        Self {
            tree,
            density,
            keeps_ties,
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
    fn run<F: Fold>(&mut self, simd: S, fold: F, packet: &mut Packet<S>, first: Option<usize>) {
        let infinity = simd.splat_f64s(f64::INFINITY);
        (self.first, self.len) = (first.unwrap_or(usize::MAX), 0);
        (self.cores, self.bound) = (infinity, simd.splat_f64s(self.density.max_key));
        match &mut self.selector {
            Selector::Sorted(least) => least.fill(infinity),
            Selector::Bisection { limit } => *limit = self.density.typical_size,
        }
        if let Some(first) = first {
            packet.set_points(self.tree, first);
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
        let reach =
            if self.keeps_ties { self.density.scale.above_ties_of(simd, cores) } else { cores };
        (self.cores, self.bound) =
            (cores, simd.min_f64s(reach, simd.splat_f64s(self.density.max_key)));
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

    /// Narrows each lane's core key for at most `steps` passes over the candidates.
    #[inline(always)]
    fn bisect(&mut self, simd: S, steps: usize) {
        let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
        let needed = self.density.needed();
        // The core key is in `low..=high`. `low` is zero or a key, and `high` is a key or infinite.
        let (mut low, mut high) = (zero, self.cores);
        let mut pivot = self.bound;
        for step in 0..steps {
            let (mut mass, mut below, mut above) = (zero, zero, infinity);
            for (&keys, &point) in self.keys[..self.len].iter().zip(&self.points) {
                let within = simd.less_than_or_equal_f64s(keys, pivot);
                let weight = simd.splat_f64s(self.density.masses.of(point));
                mass = simd.select_f64s(within, simd.add_f64s(mass, weight), mass);
                below = simd.select_f64s(within, simd.max_f64s(below, keys), below);
                above = simd.select_f64s(within, above, simd.min_f64s(above, keys));
            }
            let enough = simd.less_than_or_equal_f64s(simd.splat_f64s(needed), mass);
            high = simd.select_f64s(enough, simd.min_f64s(below, high), high);
            low = simd.select_f64s(enough, low, if step == 0 { infinity } else { above });
            let mut is_open = false;
            for (lane, pivot) in lanes_mut::<S>(&mut pivot).iter_mut().enumerate() {
                let (low, high) = (lanes::<S>(&low)[lane], lanes::<S>(&high)[lane]);
                is_open |= low < high;
                *pivot = if low < high {
                    next_pivot(low, high, *pivot, lanes::<S>(&mass)[lane] / needed, step)
                } else {
                    high
                };
            }
            if !is_open {
                break;
            }
        }
        self.set_cores(simd, high);
    }

    /// Appends the neighbourhood of one lane to `run`.
    #[inline(always)]
    fn list(&self, lane: usize, core_key: f64, run: &mut Run<u32>) -> Result<()> {
        let (own, bound) = ((self.first + lane) as u32, lanes::<S>(&self.bound)[lane]);
        let inside = core_key.min(bound);
        let start = run.items.len();
        memory::grow(&mut run.items, self.len)?;
        run.items.resize(start + self.len, 0);
        let list = &mut run.items[start..];
        let mut count = 0;
        for (keys, &point) in self.keys[..self.len].iter().zip(&self.points) {
            list[count] = point;
            count += usize::from(
                (lanes::<S>(keys)[lane].to_bits() <= inside.to_bits()) & (point != own),
            );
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

/// A value in `low..high` to try next, given that the last one held `share` of the needed mass.
#[inline(always)]
fn next_pivot(low: f64, high: f64, last: f64, share: f64, step: usize) -> f64 {
    // Mass grows about in proportion to a squared distance in the plane, which makes a good guess.
    let guess = last.min(high) / share;
    if step < 6 && guess >= low && guess < high {
        guess
    } else if step < 24 {
        f64::midpoint(low, high).min(high.next_down())
    } else {
        // Halving the range of the bits ends within 64 steps, however the keys are spread.
        f64::from_bits(u64::midpoint(low.to_bits(), high.to_bits()))
    }
}

impl<S: Simd> Visitor<S> for Search<'_, S> {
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
    }
}

/// Inserts `copies` copies of `key` into each lane's sorted keys, dropping the largest.
#[inline(always)]
fn insert<S: Simd>(simd: S, sorted: &mut [S::f64s], key: S::f64s, copies: f64) {
    if copies == 1.0 {
        let mut floor = key;
        for slot in sorted {
            let old = *slot;
            *slot = simd.min_f64s(old, floor);
            floor = simd.max_f64s(old, key);
        }
    } else {
        let copies = copies as usize;
        for i in (0..sorted.len()).rev() {
            let floor = if i >= copies { simd.max_f64s(sorted[i - copies], key) } else { key };
            sorted[i] = simd.min_f64s(sorted[i], floor);
        }
    }
}
