//! The pairs of HiSC and DiSH, between rows that each prefer some axes.
//!
//! The level is the number of axes that are not tight for both rows, and the distance is measured
//! along those axes. The level rises by one if the rows lie on parallel flats rather than on one.

use pulp::Simd;

use super::layout::{Layout, Table};
use super::pairs::{BATCH, Lanes, Pair, Pairs};
use crate::index::blocks::Column;
use crate::metric::scale::{Scale, Shape};
use crate::points::Groups;
use crate::runtime::Workers;
use crate::{Dense, Result};

/// Axes whose flags share the bits of one float. So few never spell a NaN.
const WORD: usize = 32;

/// If `NESTED`, flats are parallel as in DiSH: one row's tight axes are among the other's, and the
/// rows are apart along the shared ones. Otherwise as in HiSC: apart along those of either row.
pub(super) struct AxisPairs<'a, const NESTED: bool> {
    layout: Layout<'a>,
    preferences: Dense<'a, bool>,
    /// A tile's low bits are the axes that are tight for all its points, its high bits for any.
    words: Table,
    largest_squared_offset: f64,
}

/// The number of tight axes.
pub(super) fn ones(preference: &[bool]) -> usize {
    preference.iter().filter(|&&is_tight| is_tight).count()
}

impl<'a, const NESTED: bool> AxisPairs<'a, NESTED> {
    /// Rows within `tolerance` of each other along tight axes lie on one flat.
    pub fn new(
        points: Dense<'a>,
        preferences: Dense<'a, bool>,
        tolerance: f64,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<Self> {
        let class = |row| (ones(preferences.row(row)), preferences.row(row));
        let layout = Layout::new(points, groups, class, workers)?;
        let count = points.columns().div_ceil(WORD);
        let words = workers.tabulate(points.rows() * count, |at| {
            let flags = preferences.row(at / count)[at % count * WORD..].iter().take(WORD);
            f64::from_bits(flags.rev().fold(0, |word, &flag| word << 1 | u64::from(flag)))
        })?;
        let merges: [fn(f64, f64) -> f64; 2] = [
            |a, b| f64::from_bits(a.to_bits() & b.to_bits()),
            |a, b| f64::from_bits(a.to_bits() | b.to_bits()),
        ];
        Ok(Self {
            words: Table::new(Dense::new(&words, count)?, &layout.rows, merges, workers)?,
            largest_squared_offset: Scale::new(Shape::SquareRoot, 1.0)
                .largest_key_within(tolerance),
            layout,
            preferences,
        })
    }

    #[inline(always)]
    fn measure<S: Simd, const TILES: bool>(
        &self,
        simd: S,
        row: usize,
        first: usize,
    ) -> [Lanes<S>; BATCH] {
        let (values, preference) = (self.layout.input.row(row), self.preferences.row(row));
        let mut axes = self.layout.coordinates.ranges::<S, TILES>(first).zip(values);
        let (zero, one, none) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0), simd.splat_u64s(0));
        let mut level = [simd.splat_f64s(values.len() as f64); BATCH];
        // Squared distances along the free axes, and along the tight ones of either row or of both.
        let [mut free, mut ours, mut theirs, mut shared] = [[zero; BATCH]; 4];
        // Axes that are, or for a tile may be, tight for one row and not for the other.
        let [mut only_ours, mut only_theirs] = [[none; BATCH]; 2];
        for (words, flags) in self.words.ranges::<S, TILES>(first).zip(preference.chunks(WORD)) {
            let always: &[S::u64s] = bytemuck::cast_slice(words.low);
            let ever: &[S::u64s] = bytemuck::cast_slice(words.high);
            let (mut bit, mut our_bits) = (simd.splat_u64s(1), none);
            for (&is_tight, (ranges, &value)) in flags.iter().zip(&mut axes) {
                for v in 0..BATCH {
                    let square = ranges.squared_gap(simd, v, value);
                    let may_be_free = simd.equal_u64s(simd.and_u64s(always[v], bit), none);
                    theirs[v] = add_unless(simd, may_be_free, theirs[v], square);
                    if is_tight {
                        let is_free = simd.equal_u64s(simd.and_u64s(ever[v], bit), none);
                        level[v] = add_unless(simd, is_free, level[v], simd.splat_f64s(-1.0));
                        free[v] =
                            simd.select_f64s(is_free, simd.add_f64s(free[v], square), free[v]);
                        ours[v] = simd.add_f64s(ours[v], square);
                        shared[v] = add_unless(simd, may_be_free, shared[v], square);
                        our_bits = simd.or_u64s(our_bits, bit);
                    } else {
                        free[v] = simd.add_f64s(free[v], square);
                    }
                }
                bit = simd.add_u64s(bit, bit);
            }
            for v in 0..BATCH {
                let ours = simd.and_u64s(our_bits, simd.not_u64s(always[v]));
                let theirs = simd.and_u64s(ever[v], simd.not_u64s(our_bits));
                only_ours[v] = simd.or_u64s(only_ours[v], ours);
                only_theirs[v] = simd.or_u64s(only_theirs[v], theirs);
            }
        }
        let largest = simd.splat_f64s(self.largest_squared_offset);
        let mut pairs = [Lanes::splat(simd, Pair::LEAST); BATCH];
        for (v, pair) in pairs.iter_mut().enumerate() {
            let is_parallel = if NESTED {
                let is_nested = simd.or_m64s(
                    simd.equal_u64s(only_ours[v], none),
                    simd.equal_u64s(only_theirs[v], none),
                );
                simd.and_m64s(is_nested, simd.less_than_f64s(largest, shared[v]))
            } else {
                simd.less_than_f64s(largest, simd.max_f64s(ours[v], theirs[v]))
            };
            pair.level = simd.select_f64s(is_parallel, simd.add_f64s(level[v], one), level[v]);
            pair.distance = simd.sqrt_f64s(free[v]);
        }
        pairs
    }
}

#[inline(always)]
fn add_unless<S: Simd>(simd: S, mask: S::m64s, sum: S::f64s, term: S::f64s) -> S::f64s {
    simd.select_f64s(mask, sum, simd.add_f64s(sum, term))
}

impl<const NESTED: bool> Pairs for AxisPairs<'_, NESTED> {
    fn layout(&self) -> &Layout<'_> {
        &self.layout
    }

    fn tile_cost(&self, _: usize) -> usize {
        40 + 4 * self.preferences.columns()
    }

    #[inline(always)]
    fn to_tiles<S: Simd>(&self, simd: S, row: usize, first: usize) -> [Lanes<S>; BATCH] {
        self.measure::<S, true>(simd, row, first)
    }

    #[inline(always)]
    fn to_points<S: Simd>(
        &self,
        simd: S,
        row: usize,
        first: usize,
        _: &[Lanes<S>; BATCH],
        _: &mut Vec<Column>,
    ) -> [Lanes<S>; BATCH] {
        self.measure::<S, false>(simd, row, first)
    }
}
