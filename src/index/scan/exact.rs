//! The filter for metrics that are no sum of squares: exact keys, rounded down to single precision.

use std::ops::Range;

use pulp::{Arch, Simd};

use super::products::{Line, PANEL};
use super::{Tiling, UNBOUNDED};
use crate::Result;
use crate::index::blocks::{BLOCK, Blocks};
use crate::metric::Formula;
use crate::metric::bits::Sets;
use crate::metric::kernel::{Fold, Kernel, WithFold};
use crate::metric::prepare::power_of_two_below;
use crate::points::Points;
use crate::runtime::{Workers, memory, vectorised};

/// The points, stored so that a vector holds one column or word of several.
#[derive(Debug)]
enum Columns {
    Numbers(Kernel, Blocks),
    /// By word and then by point, with each point's number of true columns.
    Bits(Sets, Vec<Vec<u64>>, Vec<f64>),
}

#[derive(Debug)]
pub(super) struct Exact {
    columns: Columns,
    /// The key that a bound of one stands for.
    pub unit: f64,
}

impl Exact {
    /// An upper bound is this times the lower one, plus the least normal number.
    pub const GROWTH: f32 = 1.0 + 4.0 * f32::EPSILON;

    pub fn new(
        formula: &Formula,
        points: Points,
        tiling: &Tiling,
        workers: &Workers,
    ) -> Result<Self> {
        let (columns, largest_key) = match formula {
            Formula::Numbers(geometry) => {
                let blocks = Blocks::gather(points, &tiling.rows, workers)?;
                (Columns::Numbers(geometry.kernel.clone(), blocks), geometry.largest_key())
            }
            &Formula::Sets(sets) => {
                memory::expect(tiling.rows.len() * (points.columns() + 2), size_of::<u64>())?;
                let (mut words, mut sizes) =
                    (vec![Vec::new(); points.columns().div_ceil(2)], Vec::new());
                for row in
                    points.read(&tiling.rows, &mut Vec::new())?.chunks_exact(points.columns())
                {
                    words
                        .iter_mut()
                        .zip(Sets::words(row))
                        .for_each(|(words, word)| words.push(word));
                    sizes.push(Sets::size(Sets::words(row)));
                }
                (Columns::Bits(sets, words, sizes), 2.0)
            }
        };
        Ok(Self { columns, unit: power_of_two_below(largest_key * 1e-30) })
    }

    /// Sets each line of `lows` to the bits of one row's bounds to at most a panel of points.
    pub fn fill(&self, rows: &[&[f64]], points: Range<usize>, lows: &mut [Line], arch: Arch) {
        let factor = (1.0 - f64::from(f32::EPSILON)) / self.unit;
        match &self.columns {
            Columns::Numbers(kernel, blocks) => {
                kernel.dispatch(arch, Fill { blocks, rows, points, lows, factor })
            }
            Columns::Bits(sets, words, sizes) => vectorised(
                arch,
                #[inline(always)]
                || {
                    for (row, lows) in rows.iter().zip(lows) {
                        let mut counts = [0; PANEL];
                        for (word, others) in Sets::words(row).zip(words) {
                            for (count, other) in counts.iter_mut().zip(&others[points.clone()]) {
                                *count += u64::from((word & other).count_ones());
                            }
                        }
                        let keys = &mut counts.map(|count| f64::from(count as i32))[..points.len()];
                        sets.metric.convert(
                            sets.columns as f64,
                            Sets::size(Sets::words(row)),
                            &sizes[points.clone()],
                            keys,
                        );
                        round_down(keys, factor, lows);
                    }
                },
            ),
        }
    }
}

/// The rest of the line is infinitely far away.
#[inline(always)]
fn round_down(keys: &[f64], factor: f64, lows: &mut Line) {
    let lows: &mut [f32] = bytemuck::cast_slice_mut(&mut lows.0);
    for (low, key) in lows.iter_mut().zip(keys) {
        // Below the normal range, rounding to nearest could overshoot.
        let rounded = (key * factor) as f32;
        *low = if rounded < f32::MIN_POSITIVE { 0.0 } else { rounded.min(UNBOUNDED) };
    }
    lows[keys.len()..].fill(f32::INFINITY);
}

struct Fill<'a> {
    blocks: &'a Blocks,
    rows: &'a [&'a [f64]],
    points: Range<usize>,
    lows: &'a mut [Line],
    factor: f64,
}

impl WithFold for Fill<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) {
        /// Rows that share the loads of a block.
        const TOGETHER: usize = 4;
        let Self { blocks, rows, points, lows, factor } = self;
        let first = points.start / BLOCK;
        let mut keys = [[0.0; PANEL + BLOCK]; TOGETHER];
        for (rows, lows) in rows.chunks(TOGETHER).zip(lows.chunks_mut(TOGETHER)) {
            let queries = std::array::from_fn::<_, TOGETHER, _>(|at| rows[at.min(rows.len() - 1)]);
            for block in first..points.end.div_ceil(BLOCK) {
                for (keys, found) in
                    keys.iter_mut().zip(blocks.keys_to_points(simd, fold, block, queries))
                {
                    keys[(block - first) * BLOCK..][..BLOCK].copy_from_slice(&found.0);
                }
            }
            for (keys, lows) in keys.iter().zip(lows) {
                round_down(&keys[points.start % BLOCK..][..points.len()], factor, lows);
            }
        }
    }
}
