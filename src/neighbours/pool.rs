//! Collects the neighbourhood of one point from candidates that arrive in any order.
//!
//! Candidates pile up and are thinned by selection when the pile has doubled, so each costs
//! constant time whatever `min_samples` is. A candidate's key may be known only as an interval.

use super::Density;
use crate::Result;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Candidate {
    /// The key, or an upper bound on it.
    pub key: f64,
    pub point: u32,
    /// The true key is at least `key * certainty`. One means that `key` is exact.
    pub certainty: f32,
}

impl Candidate {
    #[inline(always)]
    pub fn exact(key: f64, point: u32) -> Self {
        Self { key, point, certainty: 1.0 }
    }

    /// A candidate whose key lies between `low` and `high`.
    #[inline(always)]
    pub fn between(low: f64, high: f64, point: u32) -> Self {
        let key = high.max(f64::MIN_POSITIVE);
        Self { key, point, certainty: ((low / key) as f32 - 2.0 * f32::EPSILON).max(0.0) }
    }

    #[inline(always)]
    pub fn low(&self) -> f64 {
        self.key * f64::from(self.certainty)
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pool {
    candidates: Vec<Candidate>,
    /// The size at which to thin the candidates again.
    limit: usize,
    /// An upper bound on the core key. Once all candidates are in, exact and thinned, it is that key.
    pub core: f64,
    /// No key above this belongs to the neighbourhood.
    pub bound: f64,
    /// Scratch space.
    spare: Vec<Candidate>,
    points: Vec<u32>,
}

impl Pool {
    pub fn new(density: &Density) -> Self {
        let mut pool = Self::default();
        pool.reset(density);
        pool
    }

    pub fn reset(&mut self, density: &Density) {
        self.candidates.clear();
        (self.limit, self.core, self.bound) =
            (density.typical_size, f64::INFINITY, density.max_key);
    }

    pub fn len(&self) -> usize {
        self.candidates.len()
    }

    #[inline(always)]
    pub fn push(&mut self, candidate: Candidate) {
        self.candidates.push(candidate);
    }

    #[inline(always)]
    pub fn extend(&mut self, candidates: impl Iterator<Item = Candidate>) {
        self.candidates.extend(candidates);
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.candidates.len() >= self.limit
    }

    /// Lowers the bound as far as the candidates allow, and drops those beyond it.
    pub fn thin(&mut self, density: &Density) {
        let core = core_of(&mut self.candidates, density);
        if core <= density.max_key.min(self.core) {
            (self.core, self.bound) = (core, density.bound(core));
        }
        self.candidates.retain(|candidate| candidate.low() <= self.bound);
        self.limit = self.candidates.len() + self.candidates.len().div_ceil(2).max(4);
    }

    /// Adds an exact candidate if it could lower the core key. Ties are left out.
    #[inline(always)]
    pub fn add_if_nearer(&mut self, candidate: Candidate, density: &Density) {
        if candidate.key < self.core {
            self.push(candidate);
            if self.is_full() {
                self.thin(density);
            }
        }
    }

    /// Replaces the candidates that may lie at the core key, or tie with it, by those that `refine`
    /// makes of their points, and thins. Those that are surely nearer keep their intervals. If it
    /// makes them exact, the pool is *settled*.
    ///
    /// With `only_promising`, it refines just those that are the likeliest to rule out others.
    pub fn refine(
        &mut self,
        density: &Density,
        only_promising: bool,
        refine: impl FnOnce(&[u32], &mut Vec<Candidate>) -> Result<()>,
    ) -> Result<()> {
        let Self { candidates, spare, points, .. } = self;
        spare.clear();
        spare.extend(candidates.iter().map(|each| Candidate::exact(each.low(), each.point)));
        let least_core = core_of(spare, density);
        points.clear();
        candidates.retain(|candidate| {
            let is_vague = (candidate.certainty < 1.0)
                & ((candidate.key >= least_core) | (candidate.key > density.max_key))
                & (!only_promising | (candidate.low() <= least_core));
            points.extend(is_vague.then_some(candidate.point));
            !is_vague
        });
        refine(points, candidates)?;
        self.thin(density);
        Ok(())
    }

    /// Gives exact keys to all candidates that lack them.
    pub fn make_exact(
        &mut self,
        exact_keys: impl FnOnce(&[u32], &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let vague = self.candidates.iter().filter(|each| each.certainty < 1.0);
        let points: Vec<u32> = vague.map(|each| each.point).collect();
        let mut keys = vec![0.0; points.len()];
        exact_keys(&points, &mut keys)?;
        for (candidate, key) in
            self.candidates.iter_mut().filter(|each| each.certainty < 1.0).zip(keys)
        {
            *candidate = Candidate::exact(key, candidate.point);
        }
        Ok(())
    }

    /// Drops the candidates at or beyond the core key that it does not need. The pool must be settled.
    pub fn drop_ties(&mut self, density: &Density) {
        let mut lacking = density.needed();
        self.candidates.retain(|candidate| {
            let is_needed = candidate.key == self.core && lacking > 0.0;
            lacking -= if is_needed { density.masses.of(candidate.point) } else { 0.0 };
            candidate.key < self.core || is_needed
        });
    }

    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// The neighbourhood, once the pool is settled.
    pub fn members(&self, density: &Density) -> impl Iterator<Item = &Candidate> {
        self.candidates.iter().filter(move |candidate| density.reaches(self.core, candidate.key))
    }
}

fn core_of(candidates: &mut [Candidate], density: &Density) -> f64 {
    // Keys are not negative, so they are ordered as their bits are, which compare faster.
    let core = select_core(candidates, density, |each| each.key.to_bits(), |each| each.point);
    core.map_or(f64::INFINITY, |candidate| candidate.key)
}

/// The first candidate, by `order`, with which they have the needed mass.
#[inline(always)]
pub(crate) fn select_core<T: Copy>(
    mut candidates: &mut [T],
    density: &Density,
    order: impl Fn(&T) -> u64 + Copy,
    point: impl Fn(&T) -> u32,
) -> Option<T> {
    if density.masses.are_equal() {
        let rank = density.min_samples - 1;
        return (rank < candidates.len())
            .then(|| *candidates.select_nth_unstable_by_key(rank, order).1);
    }
    // Most masses are typical, so the first guess is often right.
    let (mut needed, mut guess) = (density.needed(), density.typical_size.saturating_sub(1));
    while !candidates.is_empty() {
        let rank = if guess < candidates.len() { guess } else { candidates.len() / 2 };
        let (nearer, middle, farther) = candidates.select_nth_unstable_by_key(rank, order);
        let mass: f64 = nearer.iter().map(|each| density.masses.of(point(each))).sum();
        let with_middle = mass + density.masses.of(point(middle));
        if mass >= needed {
            candidates = nearer;
        } else if with_middle >= needed {
            return Some(*middle);
        } else {
            needed -= with_middle;
            candidates = farther;
        }
        guess = usize::MAX;
    }
    None
}
