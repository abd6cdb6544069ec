//! How a formula is applied to a pair of rows, or to a row and a box.
//!
//! A formula is a fold over the columns from left to right, in float64, without fused multiply-add.
//! Vector lanes hold different *pairs*, never different columns, so each lane equals the scalar
//! result and every search sees the same key for a pair.

use pulp::{Scalar, Simd};

/// One metric's formula, and its lower bound between a point and a box. A [`Tally`] applies it.
pub(crate) trait Fold: Copy {
    /// Whether a finished sum is first divided by the total of both rows.
    const IS_SHARE: bool = false;

    /// The key from a row of zeros to any other row, if it is always the same. Otherwise zero.
    const KEY_FROM_ZEROS: f64 = 0.0;

    /// Adds one column of a pair to `sum`, which starts at zero.
    fn step<S: Simd>(self, simd: S, column: usize, sum: S::f64s, a: S::f64s, b: S::f64s)
    -> S::f64s;

    /// Turns the finished sum into the key.
    #[inline(always)]
    fn finish<S: Simd>(self, _simd: S, sum: S::f64s) -> S::f64s {
        sum
    }

    /// The pair for [`Self::box_step`]: `a`, and the value within `sides` that is nearest to it.
    #[inline(always)]
    fn nearest<S: Simd>(self, simd: S, _: usize, a: S::f64s, sides: [S::f64s; 2]) -> [S::f64s; 2] {
        [a, simd.min_f64s(simd.max_f64s(a, sides[0]), sides[1])]
    }

    /// Like [`Self::step`], where `b` is the point of a box nearest to `a`. Rounding is monotone,
    /// so a formula that grows with each `|a - b|` is its own bound, with no margin.
    #[inline(always)]
    fn box_step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        b: S::f64s,
    ) -> S::f64s {
        self.step(simd, column, sum, a, b)
    }

    /// Turns the finished sum of [`Self::box_step`] into a lower bound on the keys.
    #[inline(always)]
    fn box_finish<S: Simd>(self, _simd: S, sum: S::f64s) -> S::f64s {
        sum
    }

    /// The key of one pair, given column by column. Columns where both are zero may be left out.
    #[inline(always)]
    fn key(self, columns: impl Iterator<Item = (usize, (f64, f64))>) -> f64 {
        let mut tally = Tally::new(Scalar, self);
        columns.for_each(|(column, (a, b))| tally.add(column, a, b));
        tally.key()
    }
}

/// A fold in progress, over one pair in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Tally<S: Simd, F> {
    simd: S,
    fold: F,
    sum: S::f64s,
    /// Of both rows. It is compiled away unless the formula is a share.
    total: S::f64s,
    /// The largest size of a value of the query, and of the box. They are compiled away unless zeros
    /// have their own key.
    largest: [S::f64s; 2],
}

impl<S: Simd, F: Fold> Tally<S, F> {
    #[inline(always)]
    pub fn new(simd: S, fold: F) -> Self {
        let zero = simd.splat_f64s(0.0);
        Self { simd, fold, sum: zero, total: zero, largest: [zero; 2] }
    }

    #[inline(always)]
    pub fn add(&mut self, column: usize, a: S::f64s, b: S::f64s) {
        self.advance(self.fold.step(self.simd, column, self.sum, a, b), a, b);
    }

    #[inline(always)]
    pub fn key(self) -> S::f64s {
        self.fold.finish(self.simd, self.finished_sum())
    }

    /// Like [`Self::add`], for `a` and a box with these lower and upper `sides`.
    #[inline(always)]
    pub fn add_box(&mut self, column: usize, a: S::f64s, sides: [S::f64s; 2]) {
        let (simd, [query, corner]) = (self.simd, self.largest);
        let side = simd.max_f64s(simd.neg_f64s(sides[0]), sides[1]);
        self.largest = [simd.max_f64s(query, simd.abs_f64s(a)), simd.max_f64s(corner, side)];
        let [a, b] = self.fold.nearest(self.simd, column, a, sides);
        self.advance(self.fold.box_step(self.simd, column, self.sum, a, b), a, b);
    }

    /// A lower bound on the keys in the box.
    #[inline(always)]
    pub fn bound(self) -> S::f64s {
        let (simd, bound) = (self.simd, self.fold.box_finish(self.simd, self.finished_sum()));
        if F::KEY_FROM_ZEROS == 0.0 {
            return bound;
        }
        let is_zeros =
            simd.equal_f64s(simd.min_f64s(self.largest[0], self.largest[1]), simd.splat_f64s(0.0));
        simd.select_f64s(is_zeros, simd.splat_f64s(F::KEY_FROM_ZEROS), bound)
    }

    #[inline(always)]
    fn advance(&mut self, sum: S::f64s, a: S::f64s, b: S::f64s) {
        (self.sum, self.total) = (sum, self.simd.add_f64s(self.total, self.simd.add_f64s(a, b)));
    }

    #[inline(always)]
    fn finished_sum(self) -> S::f64s {
        if F::IS_SHARE { share(self.simd, self.sum, self.total) } else { self.sum }
    }
}

/// `part / whole`, where zero of zero is zero.
#[inline(always)]
pub(crate) fn share<S: Simd>(simd: S, part: S::f64s, whole: S::f64s) -> S::f64s {
    let is_empty = simd.equal_f64s(whole, simd.splat_f64s(0.0));
    simd.div_f64s(part, simd.select_f64s(is_empty, simd.splat_f64s(1.0), whole))
}

/// A computation to be compiled for each formula and each instruction set.
pub(crate) trait WithFold {
    type Output;
    /// Must be `#[inline(always)]`, like all that it calls, to be given the vector instructions.
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output;
}
