//! Finds, in each lane, the least key within which some candidates have enough mass.

use pulp::Simd;

use crate::index::blocks::{lanes, lanes_mut};
use crate::points::Masses;

/// Points, each with its key to the query in every lane.
pub(super) struct Candidates<'a, S: Simd> {
    pub keys: &'a [S::f64s],
    pub points: &'a [u32],
    pub masses: &'a Masses,
}

impl<S: Simd> Candidates<'_, S> {
    /// Lowers `high` to the least key that holds the `needed` mass, in each lane where that is at most
    /// `bound`. If it takes more than `steps` passes, the result is a higher key that holds the mass.
    #[inline(always)]
    pub fn bisect(
        &self,
        simd: S,
        needed: S::f64s,
        [bound, mut high]: [S::f64s; 2],
        steps: usize,
    ) -> S::f64s {
        let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
        // The key is in `low..=high`. `low` is zero or a key, and `high` is a key or infinite.
        let (mut low, mut pivot) = (zero, bound);
        for step in 0..steps {
            let (mut mass, mut below, mut above) = (zero, zero, infinity);
            for (&keys, &point) in self.keys.iter().zip(self.points) {
                let within = simd.less_than_or_equal_f64s(keys, pivot);
                let weight = simd.splat_f64s(self.masses.of(point));
                mass = simd.select_f64s(within, simd.add_f64s(mass, weight), mass);
                below = simd.select_f64s(within, simd.max_f64s(below, keys), below);
                above = simd.select_f64s(within, above, simd.min_f64s(above, keys));
            }
            let enough = simd.less_than_or_equal_f64s(needed, mass);
            high = simd.select_f64s(enough, simd.min_f64s(below, high), high);
            low = simd.select_f64s(enough, low, if step == 0 { infinity } else { above });
            let (shares, mut is_open) = (simd.div_f64s(mass, needed), false);
            for (lane, pivot) in lanes_mut::<S>(&mut pivot).iter_mut().enumerate() {
                let (low, high) = (lanes::<S>(&low)[lane], lanes::<S>(&high)[lane]);
                is_open |= low < high;
                *pivot = if low < high {
                    next_pivot(low, high, *pivot, lanes::<S>(&shares)[lane], step)
                } else {
                    high
                };
            }
            if !is_open {
                break;
            }
        }
        high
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

/// Inserts `copies` copies of `key` into each lane's sorted keys, dropping the largest.
#[inline(always)]
pub(super) fn insert<S: Simd>(simd: S, sorted: &mut [S::f64s], key: S::f64s, copies: f64) {
    if copies == 1.0 {
        let mut carried = key;
        for slot in sorted {
            let old = *slot;
            *slot = simd.min_f64s(old, carried);
            carried = simd.max_f64s(old, key);
        }
    } else {
        let copies = copies as usize;
        for i in (0..sorted.len()).rev() {
            let carried = if i >= copies { simd.max_f64s(sorted[i - copies], key) } else { key };
            sorted[i] = simd.min_f64s(sorted[i], carried);
        }
    }
}
