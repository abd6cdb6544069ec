//! Finds, in each lane, the least key within which some candidates have enough mass.

use pulp::Simd;

use super::packet::just_below;
use crate::index::blocks::{any, lanes, lanes_mut};

/// A pivot is placed this share of the range beyond its estimate, so that both ends close in.
const OVERSHOOT: f64 = 0.05;

/// Estimates serve for this many steps. After those, the keys are taken to be unevenly spread.
const ESTIMATED_STEPS: usize = 16;

/// Narrows each lane's range `low..=high` around the least key within which the `keys` have the
/// `needed` mass, by at most `steps` passes over them.
///
/// Keys above `bound` do not count. If the others are too light, `low` becomes infinite. Otherwise `high`
/// becomes a key that holds the mass, and it is the least such key once `low` has reached it.
#[inline(always)]
pub(super) fn bisect<S: Simd>(
    simd: S,
    keys: &[S::f64s],
    mass_of: impl Fn(usize) -> f64,
    needed: S::f64s,
    [mut low, mut high]: [S::f64s; 2],
    bound: S::f64s,
    steps: usize,
) -> [S::f64s; 2] {
    let (zero, infinity) = (simd.splat_f64s(0.0), simd.splat_f64s(f64::INFINITY));
    let (mut pivot, mut is_open) = (bound, simd.less_than_or_equal_f64s(low, bound));
    let (mut low_mass, mut high_mass) = (zero, zero);
    for step in 0..steps {
        let (mut mass, mut below, mut above) = (zero, zero, infinity);
        for (at, &keys) in keys.iter().enumerate() {
            let within = simd.less_than_or_equal_f64s(keys, pivot);
            mass =
                simd.add_f64s(mass, simd.select_f64s(within, simd.splat_f64s(mass_of(at)), zero));
            below = simd.max_f64s(below, simd.select_f64s(within, keys, zero));
            above = simd.min_f64s(above, simd.select_f64s(within, infinity, keys));
        }
        let is_enough = simd.and_m64s(is_open, simd.less_than_or_equal_f64s(needed, mass));
        let is_short = simd.and_m64s(is_open, simd.less_than_f64s(mass, needed));
        high = simd.select_f64s(is_enough, simd.min_f64s(below, high), high);
        high_mass = simd.select_f64s(is_enough, mass, high_mass);
        low = simd.select_f64s(is_short, if step == 0 { infinity } else { above }, low);
        low_mass = simd.select_f64s(is_short, mass, low_mass);
        is_open = simd.and_m64s(is_open, simd.less_than_f64s(low, high));
        if !any::<S>(is_open) {
            break;
        }
        if step < ESTIMATED_STEPS {
            // The mass is taken to grow evenly between the two ends.
            let share =
                simd.div_f64s(simd.sub_f64s(needed, low_mass), simd.sub_f64s(high_mass, low_mass));
            let [back, on] = [simd.splat_f64s(-OVERSHOOT), simd.splat_f64s(OVERSHOOT)];
            let share = simd.add_f64s(share, simd.select_f64s(is_enough, back, on));
            let share =
                simd.min_f64s(simd.max_f64s(share, on), simd.splat_f64s(1.0 - 2.0 * OVERSHOOT));
            let estimate = simd.add_f64s(low, simd.mul_f64s(share, simd.sub_f64s(high, low)));
            pivot = simd.min_f64s(estimate, just_below(simd, high));
        } else {
            // Halving the range of the bits ends within 64 steps.
            let ends = lanes::<S>(&low).iter().zip(lanes::<S>(&high));
            for (pivot, (low, high)) in lanes_mut::<S>(&mut pivot).iter_mut().zip(ends) {
                *pivot = f64::from_bits(u64::midpoint(low.to_bits(), high.to_bits()));
            }
        }
    }
    [low, high]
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
