//! How a formula is applied to a pair of rows, or to a row and a box.
//!
//! A formula is a fold over the columns from left to right, in float64, without fused multiply-add.
//! Vector lanes hold different *pairs*, never different columns, so each lane equals the scalar
//! result and every search sees the same key for a pair.

use pulp::{Scalar, Simd};

/// One metric's formula, and its bounds between a point and a box. A [`Tally`] applies it.
pub(crate) trait Fold: Copy {
    /// Whether a finished sum is first divided by the total of both rows.
    const IS_SHARE: bool = false;

    /// Whether the sum is a dot product, so that the key falls as it grows.
    const IS_PRODUCT: bool = false;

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

    /// Like [`Self::box_step`], for the side of the box that is farther from `a`.
    #[inline(always)]
    fn far_step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        [low, high]: [S::f64s; 2],
    ) -> S::f64s {
        simd.max_f64s(
            self.box_step(simd, column, sum, a, low),
            self.box_step(simd, column, sum, a, high),
        )
    }

    /// Turns the finished sum of [`Self::far_step`] into an upper bound on the keys.
    #[inline(always)]
    fn far_finish<S: Simd>(self, _simd: S, sum: S::f64s) -> S::f64s {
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
    /// The greatest or the least dot product with a corner of the box. Rounding is monotone, so it
    /// bounds those inside with no margin. It is compiled away unless the formula is a product.
    product: S::f64s,
}

impl<S: Simd, F: Fold> Tally<S, F> {
    #[inline(always)]
    pub fn new(simd: S, fold: F) -> Self {
        let zero = simd.splat_f64s(0.0);
        Self { simd, fold, sum: zero, total: zero, product: zero }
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
        let [low, high] = self.products(column, a, sides);
        self.product = self.simd.max_f64s(low, high);
        let [a, b] = self.fold.nearest(self.simd, column, a, sides);
        self.advance(self.fold.box_step(self.simd, column, self.sum, a, b), a, b);
    }

    /// A lower bound on the keys in the box.
    #[inline(always)]
    pub fn bound(self) -> S::f64s {
        let (simd, bound) = (self.simd, self.fold.box_finish(self.simd, self.finished_sum()));
        if F::IS_PRODUCT {
            simd.max_f64s(bound, self.fold.finish(simd, self.product))
        } else {
            bound
        }
    }

    /// Like [`Self::add_box`], for [`Self::ceiling`].
    #[inline(always)]
    pub fn add_far_side(&mut self, column: usize, a: S::f64s, sides: [S::f64s; 2]) {
        let [low, high] = self.products(column, a, sides);
        self.product = self.simd.min_f64s(low, high);
        self.advance(self.fold.far_step(self.simd, column, self.sum, a, sides), a, sides[0]);
    }

    /// An upper bound on the keys in the box.
    #[inline(always)]
    pub fn ceiling(self) -> S::f64s {
        let (simd, mut ceiling) = (self.simd, self.fold.far_finish(self.simd, self.finished_sum()));
        if F::IS_SHARE || F::IS_PRODUCT {
            // That bound does not hold if both rows of a share may be zeros, or one of a product.
            let least = if F::IS_SHARE { self.total } else { self.product };
            let holds = simd.less_than_f64s(simd.splat_f64s(0.0), least);
            ceiling = simd.select_f64s(holds, ceiling, simd.splat_f64s(f64::INFINITY));
        }
        if F::IS_PRODUCT {
            simd.min_f64s(ceiling, self.fold.finish(simd, self.product))
        } else {
            ceiling
        }
    }

    /// The product so far, with the column of each side added.
    #[inline(always)]
    fn products(&self, column: usize, a: S::f64s, sides: [S::f64s; 2]) -> [S::f64s; 2] {
        let Self { simd, fold, product, .. } = *self;
        if !F::IS_PRODUCT {
            return [product; 2];
        }
        [
            fold.step(simd, column, product, a, sides[0]),
            fold.step(simd, column, product, a, sides[1]),
        ]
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

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;
    use crate::metric::kernel::Kernel;

    /// Checks the keys from the first row to the others against the bounds of the others' box.
    struct Check<'a>(&'a [Vec<f64>]);

    impl WithFold for Check<'_> {
        type Output = bool;

        fn run<S: Simd, F: Fold>(self, _: S, fold: F) -> bool {
            let (query, others) = self.0.split_first().unwrap();
            let [mut near, mut far] = [Tally::new(Scalar, fold); 2];
            for (column, &a) in query.iter().enumerate() {
                let values = others.iter().map(|row| row[column]);
                let sides = [f64::min, f64::max].map(|pick| values.clone().reduce(pick).unwrap());
                near.add_box(column, a, sides);
                far.add_far_side(column, a, sides);
            }
            let key = |row: &Vec<f64>| {
                fold.key(query.iter().copied().zip(row.iter().copied()).enumerate())
            };
            others.iter().all(|row| (near.bound()..=far.ceiling()).contains(&key(row)))
        }
    }

    #[test]
    fn the_keys_in_a_box_lie_between_its_bounds() {
        let (rng, columns, weights) = (&mut StdRng::seed_from_u64(0), 3, vec![0.3, 1.0, 0.0]);
        let kernels = [
            Kernel::Squares,
            Kernel::Absolutes,
            Kernel::Largest,
            Kernel::Mismatches,
            Kernel::Powers { p: 3.0, weights: weights.clone() },
            Kernel::Periodic { p: 2.0, weights, sizes: vec![3.0; 3] },
            Kernel::Standardised { variances: vec![0.3, 1.0, 7.0] },
            Kernel::Cosine { columns },
            Kernel::Canberra { columns },
            Kernel::BrayCurtis { columns },
        ];
        for kernel in kernels.iter().cycle().take(50_000) {
            let is_signed = !matches!(kernel, Kernel::Periodic { .. } | Kernel::BrayCurtis { .. });
            let centre: [f64; 3] = rng.random();
            let spread = *[1.0, 1e-3, 1e-8, 1e-15].choose(rng).unwrap();
            let mut row = |_| {
                let factor =
                    *[1.0, 1.0, 1.0, 0.0, if is_signed { -1.0 } else { 0.5 }].choose(rng).unwrap();
                let row = centre.map(|x| factor * (x + spread * f64::from(rng.random_range(0..3))));
                let length = row.iter().map(|x| x * x).sum::<f64>().sqrt();
                let is_scaled = matches!(kernel, Kernel::Cosine { .. }) && length > 0.0;
                row.map(|x| if is_scaled { x / length } else { x }).to_vec()
            };
            let rows: Vec<_> = (0..4).map(&mut row).collect();
            assert!(kernel.scalar(Check(&rows)), "{kernel:?} {rows:?}");
        }
    }
}
