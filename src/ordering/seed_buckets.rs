//! The seed list of one part's walk: a priority queue that sorts only what is about to be taken.
//!
//! The least seeds are in a short sorted *front*. The others lie unsorted in *buckets*, each above a
//! pivot, and a bucket is split as in quicksort when the front runs out (Navarro and Paredes 2010, "On
//! sorting, heaps, and minimum spanning trees"). Unlike the steps down a heap, these comparisons do not
//! wait for each other. There is no decrease-key: a point is pushed again for each better offer, and
//! the reader skips the old seeds.

use super::seed_heap::Seed;

/// The front is filled with up to this many seeds, and sheds as many when it has twice as many.
const FRONT: usize = 16;

/// A push looks at every pivot, so beyond this number the lower half of the buckets become one.
const MOST_BUCKETS: usize = 24;

#[derive(Default)]
pub(super) struct SeedBuckets {
    /// Descending, and below all pivots.
    front: Vec<Seed>,
    /// Descending. Bucket `i` has the seeds from pivot `i` up to pivot `i - 1`.
    pivots: Vec<Seed>,
    /// Those that have no pivot are empty, and are kept for their memory.
    buckets: Vec<Vec<Seed>>,
}

impl SeedBuckets {
    pub fn clear(&mut self) {
        self.front.clear();
        self.pivots.clear();
        self.buckets.iter_mut().for_each(Vec::clear);
    }

    /// The least seed, if that is known without sorting.
    #[inline(always)]
    pub fn likely_next(&self) -> Option<Seed> {
        self.front.last().copied()
    }

    #[inline(always)]
    pub fn push(&mut self, seed: Seed) {
        if self.pivots.last().is_some_and(|&lowest| seed >= lowest) {
            let above = self.pivots.iter().filter(|&&pivot| seed < pivot).count();
            return self.buckets[above].push(seed);
        }
        let mut place = self.front.len();
        self.front.push(seed);
        while place > 0 && self.front[place - 1] < seed {
            self.front[place] = self.front[place - 1];
            place -= 1;
        }
        self.front[place] = seed;
        if self.front.len() >= 2 * FRONT {
            self.shed();
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Seed> {
        if self.front.is_empty() {
            self.refill();
        }
        self.front.pop()
    }

    /// Makes a bucket of the front's highest seeds.
    #[inline(never)]
    fn shed(&mut self) {
        if self.pivots.len() >= MOST_BUCKETS {
            let (kept, lower) = self.buckets.split_at_mut(MOST_BUCKETS / 2);
            lower.iter_mut().for_each(|bucket| kept[MOST_BUCKETS / 2 - 1].append(bucket));
            self.pivots.drain(MOST_BUCKETS / 2 - 1..self.pivots.len() - 1);
        }
        self.add_bucket(self.front[FRONT - 1]);
        self.buckets[self.pivots.len() - 1].extend(self.front.drain(..FRONT));
    }

    /// Splits the lowest bucket until it is small, and makes it the front. No bucket is ever empty.
    #[inline(never)]
    fn refill(&mut self) {
        while let Some(last) = self.pivots.len().checked_sub(1) {
            if self.buckets[last].len() <= FRONT || !self.split(last) {
                self.pivots.pop();
                self.front.append(&mut self.buckets[last]);
                return self.front.sort_unstable_by(|a, b| b.cmp(a));
            }
        }
    }

    /// Moves the lower seeds of the `last` bucket to a new one. Returns whether there were any.
    fn split(&mut self, last: usize) -> bool {
        let bucket = &mut self.buckets[last];
        let [a, b, c] = [0, bucket.len() / 2, bucket.len() - 1].map(|at| bucket[at]);
        let (pivot, mut high) = (a.min(b).max(a.max(b).min(c)), 0);
        for at in 0..bucket.len() {
            let is_high = bucket[at] >= pivot;
            bucket.swap(at, high);
            high += usize::from(is_high);
        }
        if high == bucket.len() {
            return false;
        }
        let lower_pivot = std::mem::replace(&mut self.pivots[last], pivot);
        self.add_bucket(lower_pivot);
        let (upper, lower) = self.buckets.split_at_mut(last + 1);
        lower[0].extend(upper[last].drain(high..));
        true
    }

    fn add_bucket(&mut self, pivot: Seed) {
        self.pivots.push(pivot);
        if self.buckets.len() < self.pivots.len() {
            self.buckets.push(Vec::new());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use rand::prelude::*;

    use super::*;

    #[test]
    fn pops_what_a_heap_would() {
        let (mut rng, mut buckets) = (StdRng::seed_from_u64(0), SeedBuckets::default());
        // Levels that are all equal, random, falling and rising.
        for (spread, drift) in [(1, 0), (3, 0), (5000, 0), (20, -1), (200, 1)] {
            let mut twin = BinaryHeap::new();
            buckets.clear();
            for step in 0..25_000 {
                if rng.random_bool(if step / 5000 % 2 == 0 { 0.8 } else { 0.15 }) {
                    let level = 25_000 + drift * step + rng.random_range(0..spread);
                    let seed = Seed::new(level.into(), rng.random_range(0..3), 0);
                    twin.push(Reverse(seed));
                    buckets.push(seed);
                } else {
                    assert_eq!(buckets.pop().map(Reverse), twin.pop());
                }
            }
        }
    }
}
