//! Sample weights, as masses that sum exactly.
//!
//! Masses are whole numbers, and the needed mass is below 2^53, so whether a sum is enough does not
//! depend on the order in which a search meets its terms. A row weighs one unit; with fractional
//! sample weights, a unit is 2^30.

use crate::Result;
use crate::error::ensure;

const FRACTIONAL_UNIT: f64 = (1u64 << 30) as f64;
const EXACT_SUMS: f64 = (1u64 << 53) as f64;

/// No mass is larger, so that sums of masses times distances stay finite.
const HEAVIEST: f64 = (1u128 << 100) as f64;

/// The mass of each row or point.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Masses {
    /// Empty if every mass is one.
    each: Vec<f64>,
    len: usize,
    total: f64,
    unit: f64,
    has_light_ones: bool,
}

impl Masses {
    pub fn equal(len: usize) -> Self {
        Self { each: Vec::new(), len, total: len as f64, unit: 1.0, has_light_ones: false }
    }

    /// The masses of rows with these sample weights. A fraction of a mass is rounded up, so that
    /// ten weights of 0.1 count as one row.
    pub fn of_rows(sample_weight: Option<&[f64]>, rows: usize) -> Result<Self> {
        let Some(weights) = sample_weight else { return Ok(Self::equal(rows)) };
        ensure!(
            weights.len() == rows,
            "there are {} sample weights for {rows} rows",
            weights.len()
        );
        for (row, weight) in weights.iter().enumerate() {
            ensure!(
                weight.is_finite() && *weight >= 0.0,
                "sample weights must be finite and non-negative, but row {row} has {weight}"
            );
        }
        let unit =
            if weights.iter().all(|weight| weight.fract() == 0.0) { 1.0 } else { FRACTIONAL_UNIT };
        let each: Vec<f64> =
            weights.iter().map(|weight| (weight * unit).ceil().min(HEAVIEST)).collect();
        let has_light_ones = each.iter().any(|&mass| mass < unit);
        Ok(Self { total: each.iter().sum(), each, len: rows, unit, has_light_ones })
    }

    /// The same total mass, divided among other points.
    pub fn regrouped(&self, each: Vec<f64>) -> Self {
        let has_light_ones = each.iter().any(|&mass| mass < self.unit);
        Self { len: each.len(), each, has_light_ones, ..*self }
    }

    /// The masses of some points, with the total of all.
    pub fn part(&self, points: impl Iterator<Item = usize>) -> Self {
        let each = points.filter_map(|point| self.each.get(point).copied()).collect();
        Self { each, ..*self }
    }

    #[inline(always)]
    pub fn of(&self, point: u32) -> f64 {
        self.each.get(point as usize).copied().unwrap_or(1.0)
    }

    #[inline(always)]
    pub fn are_equal(&self) -> bool {
        self.each.is_empty()
    }

    /// Whether any mass is less than that of a row of weight one.
    pub fn has_light_ones(&self) -> bool {
        self.has_light_ones
    }

    /// The mass of a row of weight one.
    #[inline(always)]
    pub fn unit(&self) -> f64 {
        self.unit
    }

    /// The mass of this many rows of weight one.
    pub fn of_weight(&self, rows: usize) -> f64 {
        rows as f64 * self.unit
    }

    /// The number of rows or points.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn total(&self) -> f64 {
        self.total
    }

    /// Checks that some radius holds `min_samples`.
    pub fn check(&self, min_samples: usize) -> Result<()> {
        ensure!(min_samples >= 1, "min_samples must be at least 1");
        let (needed, rows) = (min_samples as f64 * self.unit, self.total / self.unit);
        let whole = if self.are_equal() { "number of samples" } else { "total sample weight" };
        ensure!(
            needed <= self.total,
            "min_samples must be no greater than the {whole} ({rows}). Got {min_samples}"
        );
        ensure!(
            needed < EXACT_SUMS,
            "with these sample weights, min_samples must be below {}",
            EXACT_SUMS / self.unit
        );
        Ok(())
    }
}
