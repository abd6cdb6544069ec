//! The reachability plot: a checked view of an ordering, on which the extractions work.

use super::checks::{check_distances, check_ordering};
use crate::input::check_row_count;
use crate::runtime::{Workers, memory};
use crate::{ClusterOrder, Label, Result, Runtime};

/// An ordering of the rows, with the reachability at each of its *positions*.
#[derive(Debug, Clone)]
pub struct Plot<'a> {
    pub(super) ordering: &'a [usize],
    /// By position.
    pub(super) levels: Vec<f64>,
    /// By row.
    pub(super) positions: Vec<u32>,
}

impl<'a> Plot<'a> {
    /// `reachability` is indexed by row.
    ///
    /// # Errors
    /// If `ordering` is no permutation of the rows, or a reachability is negative or NaN.
    pub fn new(ordering: &'a [usize], reachability: &[f64]) -> Result<Self> {
        Runtime::default().run(0, |workers| Self::on(workers, ordering, reachability))
    }

    /// [`Self::new`] on several threads.
    pub(super) fn on(
        workers: &Workers,
        ordering: &'a [usize],
        reachability: &[f64],
    ) -> Result<Self> {
        check_row_count(ordering.len())?;
        memory::expect(ordering.len(), 1)?;
        workers.map([true, false], |is_first| match is_first {
            true => check_distances("reachability", reachability, ordering.len()),
            false => check_ordering(ordering),
        })?;
        Self::of_checked(ordering, reachability, workers)
    }

    pub(super) fn of_checked(
        ordering: &'a [usize],
        reachability: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let len = ordering.len();
        // An extraction's own arrays take less than this.
        memory::expect(len, 64)?;
        let positions = workers.invert(len, |position| ordering[position])?;
        let levels = workers.tabulate(len, |position| reachability[ordering[position]] + 0.0)?;
        Ok(Self { ordering, levels, positions })
    }

    pub(super) fn len(&self) -> usize {
        self.ordering.len()
    }

    /// Turns labels by position into labels by row.
    pub(super) fn by_row(&self, values: &[i32]) -> Vec<Label> {
        self.positions.iter().map(|&position| Label(values[position as usize] as isize)).collect()
    }
}

/// The highest of some levels; zero if there are none.
pub(super) fn highest(levels: &[f64]) -> f64 {
    // The bits of levels are ordered as they are, and compare without a test for NaN.
    f64::from_bits(levels.iter().map(|level| level.to_bits()).max().unwrap_or(0))
}

impl ClusterOrder {
    /// The reachability plot.
    ///
    /// # Errors
    /// If the fields have been changed so that they are no longer an ordering.
    pub fn plot(&self) -> Result<Plot<'_>> {
        Plot::new(&self.ordering, &self.reachability)
    }
}
