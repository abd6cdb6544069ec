//! Distances in a periodic box, whose opposite faces are one.
//!
//! Coordinates are first wrapped into `0..size`. The gap between two of them is then the smaller of
//! `|a - b|` and `size - |a - b|`, and takes the place of `|a - b|` in the open metric's formula.

use pulp::Simd;

use super::kernel::Fold;

/// The value in `0..size` that is a whole number of periods from `value`.
pub(super) fn wrap(value: f64, size: f64) -> f64 {
    if size == f64::INFINITY || (0.0..size).contains(&value) {
        return value;
    }
    // The remainder of a tiny negative value rounds up to a whole period.
    let wrapped = value.rem_euclid(size);
    if wrapped < size { wrapped } else { 0.0 }
}

#[derive(Clone, Copy)]
pub(super) struct Periodic<'a, F> {
    /// A formula that depends only on each `|a - b|`, and grows with it.
    pub open: F,
    /// By column.
    pub sizes: &'a [f64],
}

impl<F: Fold> Fold for Periodic<'_, F> {
    #[inline(always)]
    fn step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        b: S::f64s,
    ) -> S::f64s {
        let inside = simd.abs_f64s(simd.sub_f64s(a, b));
        let around = simd.sub_f64s(simd.splat_f64s(self.sizes[column]), inside);
        self.open.step(simd, column, sum, simd.min_f64s(inside, around), simd.splat_f64s(0.0))
    }

    /// The least gap, and zero. The way round is shortest to the side that is farther from `a`: with
    /// a period of 10, a box from 6 to 9 is 5 from `a = 1` directly, and `10 - (9 - 1) = 2` round the
    /// back. Rounding is monotone, so no point of the box has a smaller gap by [`Self::step`].
    #[inline(always)]
    fn nearest<S: Simd>(
        self,
        simd: S,
        column: usize,
        a: S::f64s,
        sides: [S::f64s; 2],
    ) -> [S::f64s; 2] {
        let (zero, [low, high]) = (simd.splat_f64s(0.0), sides);
        let (to_low, from_high) = (simd.sub_f64s(low, a), simd.sub_f64s(a, high));
        let inside = simd.max_f64s(simd.max_f64s(to_low, from_high), zero);
        let around =
            simd.add_f64s(simd.splat_f64s(self.sizes[column]), simd.min_f64s(to_low, from_high));
        [simd.min_f64s(inside, around), zero]
    }

    #[inline(always)]
    fn box_step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        b: S::f64s,
    ) -> S::f64s {
        self.open.box_step(simd, column, sum, a, b)
    }
}
