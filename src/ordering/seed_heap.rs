//! The seed list of OPTICS: a priority queue of points with decrease-key.
//!
//! It is a 4-ary heap with each point's place in it on record. A priority and its tie-breaker pack
//! into one integer, so the least of four children is found without a branch.

use crate::input::NONE;

const ARITY: usize = 4;

/// A point's priority. Lower levels come first, and then lower rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Seed(u128);

impl Seed {
    /// Greater than any real seed.
    pub const SENTINEL: Self = Self(u128::MAX);

    /// `level` must not be negative, so that its bits are ordered as it is.
    #[inline(always)]
    pub fn new(level: f64, row: u32, point: u32) -> Self {
        debug_assert!(level.is_sign_positive());
        Self(u128::from(level.to_bits()) << 64 | u128::from(row) << 32 | u128::from(point))
    }

    #[inline(always)]
    pub fn level(self) -> f64 {
        f64::from_bits((self.0 >> 64) as u64)
    }

    #[inline(always)]
    pub fn row(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn point(self) -> u32 {
        self.0 as u32
    }
}

#[derive(Debug)]
pub(crate) struct SeedHeap {
    /// The heap, followed by at least [`ARITY`] sentinels.
    seeds: Vec<Seed>,
    len: usize,
    /// Each point's index in `seeds`, or [`NONE`].
    places: Vec<u32>,
}

impl SeedHeap {
    pub fn new(points: usize) -> Self {
        Self { seeds: vec![Seed::SENTINEL; ARITY], len: 0, places: vec![NONE; points] }
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Seed> {
        (self.len > 0).then(|| self.seeds[0])
    }

    /// The `count` seeds nearest the root, among which are most of the least.
    pub fn top(&self, count: usize) -> &[Seed] {
        &self.seeds[..count.min(self.len)]
    }

    /// Inserts a point, or decreases its priority.
    #[inline(always)]
    pub fn push_or_decrease(&mut self, seed: Seed) {
        let mut place = self.places[seed.point() as usize] as usize;
        if place == NONE as usize {
            place = self.len;
            self.len += 1;
            if self.seeds.len() < self.len + ARITY {
                self.seeds.push(Seed::SENTINEL);
            }
        }
        debug_assert!(seed <= self.seeds[place]);
        self.sift_up(place, seed);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Seed> {
        let least = self.peek()?;
        self.places[least.point() as usize] = NONE;
        self.len -= 1;
        let last = std::mem::replace(&mut self.seeds[self.len], Seed::SENTINEL);
        if self.len > 0 {
            // The last seed nearly always belongs at the bottom, so the hole goes there first.
            let mut hole = 0;
            while ARITY * hole + 1 < self.len {
                let first = ARITY * hole + 1;
                let children = &self.seeds[first..first + ARITY];
                let left = usize::from(children[1] < children[0]);
                let right = 2 + usize::from(children[3] < children[2]);
                let child =
                    std::hint::select_unpredictable(children[right] < children[left], right, left);
                self.put(hole, children[child]);
                hole = first + child;
            }
            self.sift_up(hole, last);
        }
        Some(least)
    }

    #[inline(always)]
    fn sift_up(&mut self, mut hole: usize, seed: Seed) {
        while hole > 0 && seed < self.seeds[(hole - 1) / ARITY] {
            self.put(hole, self.seeds[(hole - 1) / ARITY]);
            hole = (hole - 1) / ARITY;
        }
        self.put(hole, seed);
    }

    #[inline(always)]
    fn put(&mut self, place: usize, seed: Seed) {
        self.seeds[place] = seed;
        self.places[seed.point() as usize] = place as u32;
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn pops_what_a_linear_search_would() {
        let mut rng = StdRng::seed_from_u64(0);
        for points in [1, 2, 5, 40, 3000] {
            let (mut heap, mut twin) = (SeedHeap::new(points), vec![None::<Seed>; points]);
            for step in 0..20_000 {
                if rng.random_bool(if step / 5000 % 2 == 0 { 0.8 } else { 0.3 }) {
                    let point = rng.random_range(0..points);
                    let seed = Seed::new(
                        f64::from(rng.random_range(0..50)),
                        (points - point) as u32,
                        point as u32,
                    );
                    if twin[point].is_none_or(|old| seed < old) {
                        twin[point] = Some(seed);
                        heap.push_or_decrease(seed);
                    }
                } else {
                    let least = twin.iter().flatten().min().copied();
                    assert_eq!(heap.pop(), least);
                    least.inspect(|seed| twin[seed.point() as usize] = None);
                }
            }
        }
    }
}
