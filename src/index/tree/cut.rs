//! Chooses where a node is split: the middle of its widest column, which keeps boxes fat and falls
//! into gaps between clusters.
//!
//! A column of just two values, such as a one-hot one, goes first if the tree is deep enough to
//! split it anyway. Its two sides then share few neighbours, and the spanning tree can skip either
//! as a whole, which makes a fit of such columns beside numbers up to ten times as fast.
//!
//! Under the cosine, the keys in a very small box are rounding errors, and only the products with its
//! corners bound them. Such a node splits the column that moves those products most.

use pulp::Simd;

use crate::index::blocks::Column;
use crate::metric::kernel::Kernel;

/// In fewer blocks than this, two values are as likely to be chance, and little is at stake.
const LEAST_BLOCKS: usize = 16;

#[derive(Debug, Clone, Copy)]
pub(super) struct Cut {
    pub column: usize,
    pub pivot: f64,
}

#[derive(Clone)]
pub(super) struct Cutter {
    /// What a unit of each column is worth to the metric.
    scales: Vec<f64>,
    /// The width below which the keys in a box are rounding errors.
    resolution: f64,
    /// The least and the greatest value of each column in the blocks last seen.
    pub ranges: Vec<(f64, f64)>,
}

impl Cutter {
    pub fn new(kernel: &Kernel, data: &[Column], columns: usize) -> Self {
        let scale = |column| {
            kernel.column_scale(column, || {
                let (low, high) = range(pulp::Scalar, data[column..].iter().step_by(columns));
                low.abs().max(high.abs())
            })
        };
        Self {
            scales: (0..columns).map(scale).collect(),
            resolution: kernel.zero_key().sqrt(),
            ranges: vec![(0.0, 0.0); columns],
        }
    }

    /// Measures some blocks, and chooses their cut.
    #[inline(always)]
    pub fn choose<S: Simd>(&mut self, simd: S, data: &[Column]) -> Cut {
        let columns = self.scales.len();
        let (mut column, mut widest) = (0, -1.0);
        for candidate in 0..columns {
            self.ranges[candidate] = range(simd, data[candidate..].iter().step_by(columns));
            if self.width(candidate) > widest {
                (column, widest) = (candidate, self.width(candidate));
            }
        }
        if widest < self.resolution {
            let effect = |&column: &usize| {
                let (low, high) = self.ranges[column];
                ((high - low) * high.abs().max(low.abs())).to_bits()
            };
            column = (0..columns).max_by_key(effect).unwrap_or(column);
        } else if data.len() >= LEAST_BLOCKS * columns {
            column = self.two_valued(data).unwrap_or(column);
        }
        Cut { column, pivot: f64::midpoint(self.ranges[column].0, self.ranges[column].1) }
    }

    #[inline(always)]
    fn width(&self, column: usize) -> f64 {
        (self.ranges[column].1 - self.ranges[column].0) * self.scales[column]
    }

    /// The widest column of two values, if there are enough blocks to cut all others to its width.
    #[inline(always)]
    fn two_valued(&self, data: &[Column]) -> Option<usize> {
        let columns = self.scales.len();
        let (mut found, mut gap) = (None, 0.0);
        for (column, &(low, high)) in self.ranges.iter().enumerate() {
            let has_more = |values: &Column| {
                values.0.iter().fold(false, |any, &value| any | (low < value) & (value < high))
            };
            if self.width(column) > gap && !data[column..].iter().step_by(columns).any(has_more) {
                (found, gap) = (Some(column), self.width(column));
            }
        }
        let cells =
            || (0..columns).map(|column| (self.width(column) / gap).max(1.0)).product::<f64>();
        found.filter(|_| cells() <= (data.len() / columns) as f64)
    }
}

/// NaN, which fills spare lanes, is left out.
#[inline(always)]
fn range<'a, S: Simd>(simd: S, columns: impl Iterator<Item = &'a Column>) -> (f64, f64) {
    let (mut low, mut high) = (simd.splat_f64s(f64::INFINITY), simd.splat_f64s(f64::NEG_INFINITY));
    for column in columns {
        for &values in S::as_simd_f64s(&column.0).0 {
            low = simd.select_f64s(simd.less_than_f64s(values, low), values, low);
            high = simd.select_f64s(simd.less_than_f64s(high, values), values, high);
        }
    }
    (simd.reduce_min_f64s(low), simd.reduce_max_f64s(high))
}
