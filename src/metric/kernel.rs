//! The formulas that turn two rows of coordinates into a key.
//!
//! Each is a [`Fold`]. A new one gets a variant of [`Kernel`], and the compiler then asks for the rest.

use pulp::{Arch, Scalar, Simd, WithSimd};

pub(crate) use super::fold::{Fold, Tally, WithFold, share};
use super::periodic::Periodic;
use super::scale::map_lanes;

/// A formula chosen at run time.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) enum Kernel {
    Squares,
    Absolutes,
    Largest,
    Mismatches,
    Powers { p: f64, weights: Vec<f64> },
    Periodic { p: f64, weights: Vec<f64>, sizes: Vec<f64> },
    Standardised { variances: Vec<f64> },
    Cosine { columns: usize },
    Canberra { columns: usize },
    BrayCurtis { columns: usize },
}

/// What a formula adds up, which says what values it can take without overflow.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Domain {
    /// Terms that are no larger than those between opposite corners of the data's box.
    Differences,
    /// The values themselves.
    Sums,
    /// The same, and none may be negative.
    NonNegativeSums,
}

impl Kernel {
    /// Runs `op` with this formula and the instructions of `arch`.
    pub fn dispatch<O: WithFold>(&self, arch: Arch, op: O) -> O::Output {
        struct Vectorised<O>(O, Arch);
        struct Bound<O, F>(O, F);
        impl<O: WithFold> WithFold for Vectorised<O> {
            type Output = O::Output;
            fn run<S: Simd, F: Fold>(self, _: S, fold: F) -> O::Output {
                self.1.dispatch(Bound(self.0, fold))
            }
        }
        impl<O: WithFold, F: Fold> WithSimd for Bound<O, F> {
            type Output = O::Output;
            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> O::Output {
                self.0.run(simd, self.1)
            }
        }
        self.scalar(Vectorised(op, arch))
    }

    /// Runs `op` with this formula and no vector instructions.
    #[inline(always)]
    pub fn scalar<O: WithFold>(&self, op: O) -> O::Output {
        match self {
            Self::Squares => op.run(Scalar, Squares),
            Self::Absolutes => op.run(Scalar, Absolutes),
            Self::Largest => op.run(Scalar, Largest),
            Self::Mismatches => op.run(Scalar, Mismatches),
            Self::Powers { p, weights } => op.run(Scalar, Powers { p: *p, weights }),
            Self::Periodic { p: 2.0, weights, sizes } if weights.iter().all(|&w| w == 1.0) => {
                op.run(Scalar, Periodic { open: Squares, sizes })
            }
            Self::Periodic { p, weights, sizes } => {
                op.run(Scalar, Periodic { open: Powers { p: *p, weights }, sizes })
            }
            Self::Standardised { variances } => op.run(Scalar, Standardised { variances }),
            Self::Cosine { columns } => op.run(Scalar, Cosine { error: rounding_error(*columns) }),
            Self::Canberra { columns } => {
                op.run(Scalar, Canberra { error: rounding_error(*columns) })
            }
            Self::BrayCurtis { columns } => {
                op.run(Scalar, BrayCurtis { error: rounding_error(*columns) })
            }
        }
    }

    /// [`Fold::key`] with this formula.
    #[inline(always)]
    pub fn key(&self, columns: impl Iterator<Item = (usize, (f64, f64))>) -> f64 {
        struct Key<I>(I);
        impl<I: Iterator<Item = (usize, (f64, f64))>> WithFold for Key<I> {
            type Output = f64;
            #[inline(always)]
            fn run<S: Simd, F: Fold>(self, _: S, fold: F) -> f64 {
                fold.key(self.0)
            }
        }
        self.scalar(Key(columns))
    }

    /// Sets `keys` to the keys from one dense row to others.
    pub fn keys_from<'a>(
        &self,
        row: &'a [f64],
        others: impl Iterator<Item = &'a [f64]>,
        keys: &mut [f64],
    ) {
        struct Keys<'a, 'b, I>(&'a [f64], I, &'b mut [f64]);
        impl<'a, I: Iterator<Item = &'a [f64]>> WithFold for Keys<'a, '_, I> {
            type Output = ();
            #[inline(always)]
            fn run<S: Simd, F: Fold>(self, _: S, fold: F) {
                let Self(row, mut others, keys) = self;
                // Each sum waits for its last addition, so four take little longer than one.
                for keys in keys.chunks_mut(4) {
                    let others: [&[f64]; 4] =
                        std::array::from_fn(|_| &others.next().unwrap_or(row)[..row.len()]);
                    let mut tallies = [Tally::new(Scalar, fold); 4];
                    for (column, &value) in row.iter().enumerate() {
                        for (tally, other) in tallies.iter_mut().zip(others) {
                            tally.add(column, value, other[column]);
                        }
                    }
                    keys.iter_mut().zip(tallies).for_each(|(key, tally)| *key = tally.key());
                }
            }
        }
        self.scalar(Keys(row, others, keys));
    }

    /// About how much distance a unit makes in a column whose values are of this `size`, up to a
    /// factor that all columns share. It only steers searches.
    pub fn column_scale(&self, column: usize, size: impl FnOnce() -> f64) -> f64 {
        match self {
            Self::Powers { p, weights } | Self::Periodic { p, weights, .. } => {
                if p.is_finite() {
                    weights[column].powf(p.recip())
                } else {
                    weights[column]
                }
            }
            Self::Standardised { variances } => variances[column].sqrt().recip(),
            Self::Canberra { .. } => size().recip(),
            _ => 1.0,
        }
        .min(f64::MAX)
    }

    pub(super) fn domain(&self) -> Domain {
        match self {
            Self::Squares
            | Self::Absolutes
            | Self::Largest
            | Self::Mismatches
            | Self::Powers { .. }
            | Self::Periodic { .. }
            | Self::Standardised { .. }
            | Self::Cosine { .. } => Domain::Differences,
            Self::Canberra { .. } => Domain::Sums,
            Self::BrayCurtis { .. } => Domain::NonNegativeSums,
        }
    }

    /// An inverted index adds the keys from two sparse rows to the origin, and then corrects the
    /// `terms` of the columns that they share. This bounds its error, as a share of that first sum.
    /// One is always safe, and makes the index compute every key directly.
    ///
    /// The values `are_whole` if they are whole numbers, and so small that their sums are exact.
    pub fn sparse_margin(&self, terms: f64, are_whole: bool) -> f64 {
        match self {
            Self::Mismatches | Self::Cosine { .. } => 0.0,
            Self::Squares | Self::Absolutes | Self::BrayCurtis { .. } if are_whole => 0.0,
            Self::Squares
            | Self::Absolutes
            | Self::BrayCurtis { .. }
            | Self::Standardised { .. }
            | Self::Canberra { .. } => 32.0 * terms * f64::EPSILON,
            // A term of a power `p` is at most 2^p times the terms that it replaces.
            Self::Powers { p, .. } if p.is_finite() => {
                8.0 * terms * f64::EPSILON * p.max(2.0).exp2()
            }
            Self::Powers { .. } | Self::Largest | Self::Periodic { .. } => 1.0,
        }
    }

    /// The largest key that rounding can leave between equal rows.
    pub fn zero_key(&self) -> f64 {
        if let Self::Cosine { columns } = self { rounding_error(*columns) } else { 0.0 }
    }

    /// The key of two dense rows.
    #[inline(always)]
    pub fn between(&self, a: &[f64], b: &[f64]) -> f64 {
        self.key(a.iter().copied().zip(b.iter().copied()).enumerate())
    }
}

/// A bound on the relative error of two sums over this many columns. For normalised rows, it also
/// bounds how far the cosine key is from half their squared chord.
pub(crate) fn rounding_error(columns: usize) -> f64 {
    4.0 * (columns + 4) as f64 * f64::EPSILON
}

#[derive(Clone, Copy)]
struct Squares;

impl Fold for Squares {
    #[inline(always)]
    fn step<S: Simd>(self, simd: S, _: usize, sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        let gap = simd.sub_f64s(a, b);
        simd.add_f64s(sum, simd.mul_f64s(gap, gap))
    }
}

#[derive(Clone, Copy)]
struct Absolutes;

impl Fold for Absolutes {
    #[inline(always)]
    fn step<S: Simd>(self, simd: S, _: usize, sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        simd.add_f64s(sum, simd.abs_f64s(simd.sub_f64s(a, b)))
    }
}

#[derive(Clone, Copy)]
struct Largest;

impl Fold for Largest {
    #[inline(always)]
    fn step<S: Simd>(self, simd: S, _: usize, sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        simd.max_f64s(sum, simd.abs_f64s(simd.sub_f64s(a, b)))
    }
}

#[derive(Clone, Copy)]
struct Mismatches;

impl Fold for Mismatches {
    #[inline(always)]
    fn step<S: Simd>(self, simd: S, _: usize, sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        simd.select_f64s(simd.equal_f64s(a, b), sum, simd.add_f64s(sum, simd.splat_f64s(1.0)))
    }
}

/// Weighted Minkowski. For an infinite `p` the weights are zero or one.
#[derive(Clone, Copy)]
struct Powers<'a> {
    p: f64,
    weights: &'a [f64],
}

impl Fold for Powers<'_> {
    #[inline(always)]
    fn step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        b: S::f64s,
    ) -> S::f64s {
        let gap = simd.abs_f64s(simd.sub_f64s(a, b));
        let weight = simd.splat_f64s(self.weights[column]);
        let power = match self.p {
            f64::INFINITY => return simd.max_f64s(sum, simd.mul_f64s(weight, gap)),
            1.0 => gap,
            2.0 => simd.mul_f64s(gap, gap),
            p => map_lanes::<S>(gap, |gap| gap.powf(p)),
        };
        simd.add_f64s(sum, simd.mul_f64s(weight, power))
    }
}

#[derive(Clone, Copy)]
struct Standardised<'a> {
    variances: &'a [f64],
}

impl Fold for Standardised<'_> {
    #[inline(always)]
    fn step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        b: S::f64s,
    ) -> S::f64s {
        let gap = simd.sub_f64s(a, b);
        simd.add_f64s(
            sum,
            simd.div_f64s(simd.mul_f64s(gap, gap), simd.splat_f64s(self.variances[column])),
        )
    }
}

/// One minus the dot product of normalised rows. Unlike the chord, which only bounds it here, this
/// is exactly 1 for rows that share no column, and costs a sparse row nothing for them.
///
/// The chord's bound has a margin, so it cannot tell apart keys that are rounding errors, and it
/// is far too low for rows of zeros. In both cases the product with a corner of the box is tight.
#[derive(Clone, Copy)]
struct Cosine {
    error: f64,
}

impl Fold for Cosine {
    const IS_PRODUCT: bool = true;

    #[inline(always)]
    fn step<S: Simd>(self, simd: S, _: usize, sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        simd.add_f64s(sum, simd.mul_f64s(a, b))
    }

    #[inline(always)]
    fn finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        let key = simd.sub_f64s(simd.splat_f64s(1.0), sum);
        simd.min_f64s(simd.max_f64s(key, simd.splat_f64s(0.0)), simd.splat_f64s(2.0))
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
        Squares.step(simd, column, sum, a, b)
    }

    #[inline(always)]
    fn box_finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        let bound =
            simd.sub_f64s(simd.mul_f64s(sum, simd.splat_f64s(0.5)), simd.splat_f64s(self.error));
        simd.max_f64s(bound, simd.splat_f64s(0.0))
    }

    #[inline(always)]
    fn far_finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        Self { error: -self.error }.box_finish(simd, sum)
    }
}

/// This and [`BrayCurtis`] grow as `b` moves away from `a`. But their divisors round too, so their
/// bounds need a margin.
#[derive(Clone, Copy)]
struct Canberra {
    error: f64,
}

impl Fold for Canberra {
    #[inline(always)]
    fn step<S: Simd>(self, simd: S, _: usize, sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        let whole = simd.add_f64s(simd.abs_f64s(a), simd.abs_f64s(b));
        simd.add_f64s(sum, share(simd, simd.abs_f64s(simd.sub_f64s(a, b)), whole))
    }

    #[inline(always)]
    fn box_finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        simd.mul_f64s(sum, simd.splat_f64s(1.0 - self.error))
    }

    #[inline(always)]
    fn far_finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        simd.mul_f64s(sum, simd.splat_f64s(1.0 + self.error))
    }
}

/// For values that are not negative.
#[derive(Clone, Copy)]
struct BrayCurtis {
    error: f64,
}

impl Fold for BrayCurtis {
    const IS_SHARE: bool = true;

    #[inline(always)]
    fn step<S: Simd>(
        self,
        simd: S,
        column: usize,
        sum: S::f64s,
        a: S::f64s,
        b: S::f64s,
    ) -> S::f64s {
        Absolutes.step(simd, column, sum, a, b)
    }

    #[inline(always)]
    fn box_finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        Canberra { error: self.error }.box_finish(simd, sum)
    }

    #[inline(always)]
    fn far_finish<S: Simd>(self, simd: S, sum: S::f64s) -> S::f64s {
        Canberra { error: self.error }.far_finish(simd, sum)
    }
}
