//! Rows of distances that the caller supplies: as a matrix, or through a function.

use std::sync::Mutex;

use pulp::Arch;

use super::Rows;
use crate::metric::scale::{Scale, Shape};
use crate::neighbours::{Candidate, Density, Pool};
use crate::points::Masses;
use crate::runtime::{lock, memory, vectorised};
use crate::{Dense, DistanceFunction, Error, Result};

/// How far a distance from another program may be off, if that worked in single precision.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tolerance(pub f64);

impl Tolerance {
    /// The error of a long sum in single precision, as a share of its terms.
    const RELATIVE: f64 = 1e-5;

    /// The error of `1 - similarity`, which does not shrink with the distances.
    const OF_UNIT_TERMS: f64 = 4e-6;

    /// For distances like these.
    pub fn of<T: Copy + Into<f64>>(distances: &[T]) -> Self {
        let sample = distances.iter().step_by(distances.len().div_ceil(1024).max(1));
        let mut sample: Vec<f64> = sample.map(|&distance| distance.into()).collect();
        sample.retain(|&distance| distance > 0.0 && distance < f64::INFINITY);
        sample.sort_unstable_by(f64::total_cmp);
        let Some(&largest) = sample.last() else { return Self(Self::OF_UNIT_TERMS) };
        let beyond = &sample[sample.partition_point(|&at| at <= Self::OF_UNIT_TERMS)..];
        let typical = beyond.get(beyond.len() / 2).copied().unwrap_or(largest);
        Self((Self::RELATIVE * typical).max(Self::OF_UNIT_TERMS.min(largest / 100.0)))
    }

    /// Checks the distances from `row`. One that only rounding has made negative becomes zero.
    #[inline(always)]
    pub fn check(self, row: usize, others: Option<&[u32]>, distances: &mut [f64]) -> Result<()> {
        let is_valid = |distance: f64| distance >= -self.0;
        let mut are_valid = true;
        for distance in &mut *distances {
            are_valid &= is_valid(*distance);
            *distance = if is_valid(*distance) & (*distance <= 0.0) { 0.0 } else { *distance };
        }
        if are_valid {
            return Ok(());
        }
        let at = distances.iter().position(|&distance| !is_valid(distance)).unwrap_or(0);
        let other = others.map_or(at, |others| others[at] as usize);
        Err(Error::Invalid(if distances[at].is_nan() {
            format!("the distance from row {row} to row {other} is undefined (NaN)")
        } else {
            format!(
                "Negative values in data: the distance from row {row} to row {other} is {}",
                distances[at]
            )
        }))
    }
}

/// A matrix of distances, read in place.
pub(crate) struct MatrixRows<'a, T>(Dense<'a, T>, Tolerance);

impl<'a, T: Copy + Into<f64>> MatrixRows<'a, T> {
    pub fn new(matrix: Dense<'a, T>) -> Self {
        Self(matrix, Tolerance::of(matrix.row(0)))
    }
}

impl<T: Copy + Into<f64> + Sync> Rows for MatrixRows<'_, T> {
    fn fill(&self, query: usize, keys: &mut [f64], arch: Arch) -> Result<()> {
        vectorised(
            arch,
            #[inline(always)]
            || {
                keys.iter_mut()
                    .zip(self.0.row(query))
                    .for_each(|(key, &distance)| *key = distance.into());
                self.1.check(query, None, keys)
            },
        )
    }

    fn has_diagonal(&self) -> bool {
        true
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(self.1)
    }
}

/// Whole rows from a function.
pub(crate) struct FunctionRows<'a> {
    function: &'a dyn DistanceFunction,
    first_row: &'a [f64],
    tolerance: Tolerance,
}

impl<'a> FunctionRows<'a> {
    pub fn new(function: &'a dyn DistanceFunction, first_row: &'a [f64]) -> Self {
        Self { function, first_row, tolerance: Tolerance::of(first_row) }
    }
}

/// The distances from row 0 to this many targets, which show the scale of all. If the rows are the
/// targets of a symmetric function, row 0 is not asked for its distance to itself.
pub(crate) fn first_row(
    function: &dyn DistanceFunction,
    targets: usize,
    are_rows: bool,
) -> Result<Vec<f64>> {
    memory::expect(targets, 2 * size_of::<f64>())?;
    let mut row = vec![0.0; targets];
    if are_rows && function.is_symmetric() {
        ask(function, 0, &(1..targets as u32).collect::<Vec<_>>(), &mut row[1..])?;
    } else {
        function.fill(0, None, &mut row)?;
    }
    Tolerance::of(&row).check(0, None, &mut row)?;
    Ok(row)
}

impl Rows for FunctionRows<'_> {
    fn fill(&self, query: usize, keys: &mut [f64], _: Arch) -> Result<()> {
        if query == 0 {
            keys.copy_from_slice(self.first_row);
            return Ok(());
        }
        self.function.fill(query, None, keys)?;
        self.tolerance.check(query, None, keys)
    }

    fn has_diagonal(&self) -> bool {
        !self.function.is_symmetric()
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(self.tolerance)
    }
}

/// Rows from a symmetric function that is asked for each pair once.
///
/// Each row can be filled once, but for row 0, which must come first. A row holds the distances to
/// all rows not yet filled. Of the others it holds those that are its neighbours, or whose
/// neighbour it is, and these are all that can matter to a core distance or a cheapest offer.
pub(crate) struct HalfRows<'a> {
    function: &'a dyn DistanceFunction,
    density: Density<'a>,
    first_row: &'a [f64],
    tolerance: Tolerance,
    state: Mutex<Memory>,
}

struct Memory {
    unfilled: Vec<u32>,
    /// For each unfilled row, the nearest filled ones.
    nearest: Vec<Pool>,
    /// For each unfilled row, the filled ones whose neighbour it is.
    reverse_neighbours: Vec<Vec<Candidate>>,
}

impl<'a> HalfRows<'a> {
    pub fn new(
        function: &'a dyn DistanceFunction,
        first_row: &'a [f64],
        min_samples: usize,
        masses: &'a Masses,
    ) -> Result<Self> {
        let len = function.rows();
        let density =
            Density::new(min_samples, f64::INFINITY, masses, Scale::new(Shape::Identity, 1.0));
        memory::expect(len, 128 + 4 * density.typical_size * size_of::<Candidate>())?;
        let unfilled: Vec<u32> = (0..len as u32).collect();
        let tolerance = Tolerance::of(first_row);
        let state = Memory {
            unfilled,
            nearest: vec![Pool::new(&density); len],
            reverse_neighbours: vec![Vec::new(); len],
        };
        Ok(Self { function, density, first_row, tolerance, state: Mutex::new(state) })
    }
}

fn ask(
    function: &dyn DistanceFunction,
    row: usize,
    others: &[u32],
    distances: &mut [f64],
) -> Result<()> {
    if others.is_empty() { Ok(()) } else { function.fill(row, Some(others), distances) }
}

impl Rows for HalfRows<'_> {
    fn fill(&self, query: usize, keys: &mut [f64], _: Arch) -> Result<()> {
        let Memory { unfilled, nearest, reverse_neighbours } = &mut *lock(&self.state);
        unfilled.retain(|&row| row as usize != query);
        let mut distances = self.first_row[1..=unfilled.len()].to_vec();
        if query > 0 {
            ask(self.function, query, unfilled, &mut distances)?;
            self.tolerance.check(query, Some(unfilled), &mut distances)?;
        }
        let mut own = std::mem::take(&mut nearest[query]);
        keys.fill(f64::INFINITY);
        for known in own.candidates().iter().chain(&std::mem::take(&mut reverse_neighbours[query]))
        {
            keys[known.point as usize] = known.key;
        }
        for (&row, &distance) in unfilled.iter().zip(&distances) {
            keys[row as usize] = distance;
            own.add_if_nearer(Candidate::exact(distance, row), &self.density);
            nearest[row as usize]
                .add_if_nearer(Candidate::exact(distance, query as u32), &self.density);
        }
        own.thin(&self.density);
        for neighbour in own
            .candidates()
            .iter()
            .filter(|neighbour| unfilled.binary_search(&neighbour.point).is_ok())
        {
            reverse_neighbours[neighbour.point as usize]
                .push(Candidate::exact(neighbour.key, query as u32));
        }
        Ok(())
    }

    fn tolerance(&self) -> Option<Tolerance> {
        Some(self.tolerance)
    }
}
