//! Distances between sets, from their sizes and the size of their intersection.

use super::prepare::check_finite;
use crate::Result;
use crate::points::{Form, Points};
use crate::runtime::Workers;

/// A distance between boolean rows, by its name in SciPy. Where a formula gives 0 / 0, it is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum BooleanMetric {
    /// `differ / (2 both + differ)`.
    Dice,
    /// `differ / (both + differ)`.
    Jaccard,
    /// `differ / columns`: the Hamming distance of boolean rows.
    Matching,
    /// `2 differ / (columns + differ)`.
    RogersTanimoto,
    /// `(columns - both) / columns`, which is not 0 between equal rows.
    RussellRao,
    /// `2 differ / (both + 2 differ)`.
    SokalSneath,
    /// `2 a b / (both · neither + a b)`, where `a` and `b` count the columns true in one row only.
    Yule,
}

impl BooleanMetric {
    /// Replaces each `keys[i]`, the number of columns true in both a row of `size` true columns
    /// and one of `sizes[i]`, by the distance between those rows.
    #[inline(always)]
    pub(crate) fn convert(self, columns: f64, size: f64, sizes: &[f64], keys: &mut [f64]) {
        #[inline(always)]
        fn each(
            size: f64,
            sizes: &[f64],
            keys: &mut [f64],
            fraction: impl Fn(f64, f64, f64) -> (f64, f64),
        ) {
            for (key, &other) in keys.iter_mut().zip(sizes) {
                let (above, below) = fraction(*key, size - *key, other - *key);
                *key = above / if below == 0.0 { 1.0 } else { below };
            }
        }
        // The choice stands outside the loop so that each loop is vectorised.
        match self {
            Self::Dice => each(size, sizes, keys, |both, a, b| (a + b, 2.0 * both + a + b)),
            Self::Jaccard => each(size, sizes, keys, |both, a, b| (a + b, both + a + b)),
            Self::Matching => each(size, sizes, keys, |_, a, b| (a + b, columns)),
            Self::RogersTanimoto => {
                each(size, sizes, keys, |_, a, b| (2.0 * (a + b), columns + a + b))
            }
            Self::RussellRao => each(size, sizes, keys, |both, _, _| (columns - both, columns)),
            Self::SokalSneath => {
                each(size, sizes, keys, |both, a, b| (2.0 * (a + b), both + 2.0 * (a + b)))
            }
            Self::Yule => each(size, sizes, keys, |both, a, b| {
                (2.0 * a * b, both * (columns - both - a - b) + a * b)
            }),
        }
    }
}

/// A boolean metric on rows of so many columns. A dense row is packed into *coordinates*, each a
/// whole number that holds 32 columns, so that it is stored and compared as any other row.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Sets {
    pub metric: BooleanMetric,
    pub columns: usize,
}

impl Sets {
    pub fn pack(&self, rows: Points, workers: &Workers) -> Result<Form> {
        let width = self.columns.div_ceil(32);
        let packed = rows.convert(width, workers, |first, rows, packed: &mut [f64]| {
            let rows = rows.chunks_exact(self.columns).zip(packed.chunks_exact_mut(width));
            for (number, (row, packed)) in (first..).zip(rows) {
                check_finite(number, row)?;
                for (coordinate, values) in packed.iter_mut().zip(row.chunks(32)) {
                    let bits = values
                        .iter()
                        .enumerate()
                        .map(|(bit, &value)| u32::from(value != 0.0) << bit);
                    *coordinate = f64::from(bits.fold(0, |all, bit| all | bit));
                }
            }
            Ok(())
        })?;
        Ok(Form::Copied(packed, width))
    }

    /// The bits of a packed row, 64 at a time.
    #[inline(always)]
    pub fn words(row: &[f64]) -> impl Iterator<Item = u64> + Clone {
        row.chunks(2)
            .map(|pair| pair.iter().fold(0, |word, &half| word << 32 | u64::from(half as u32)))
    }

    /// The number of true columns.
    #[inline(always)]
    pub fn size(words: impl Iterator<Item = u64>) -> f64 {
        f64::from(words.map(u64::count_ones).sum::<u32>())
    }

    pub fn between(&self, a: &[f64], b: &[f64]) -> f64 {
        let (a, b) = (Self::words(a), Self::words(b));
        let mut key = [Self::size(a.clone().zip(b.clone()).map(|(a, b)| a & b))];
        self.metric.convert(self.columns as f64, Self::size(a), &[Self::size(b)], &mut key);
        key[0]
    }
}
