//! The coordinates in which flats are sought, where no column has a unit.
//!
//! Each column is mapped to about the range from 0 to 1. Columns that are constant, or that copy
//! another in any unit, say nothing about clusters and are left out.

use faer::{Mat, MatRef};
use rand::RngExt;

use crate::runtime::{Workers, memory};
use crate::variants::subspace::Extent;
use crate::variants::subspace::scatter::with_positive_peak;
use crate::{Dense, Result};

/// This share of the rows at each end of a column has no say in its range.
const TRIMMED: f64 = 0.01;

/// The least spread that is told from zero, as a share of a column's range.
pub(super) const RESOLUTION: f64 = 1e-6;

/// Coordinates are capped here, so that their squares stay finite.
const LARGEST: f64 = 1e12;

/// A coordinate that is farther than this from the middle of the range is *far*.
const FAR: f64 = 2.0;

#[derive(Clone)]
struct Column {
    middle: f64,
    /// Zero for a constant column.
    range: f64,
    /// The step to which the values were rounded, or zero.
    step: f64,
    role: Role,
}

#[derive(Clone, Copy)]
enum Role {
    Constant,
    /// It is this axis of the frame.
    Axis(usize),
    /// It is an axis of the frame again, times a `sign` of 1 or -1.
    Copy {
        axis: usize,
        sign: f64,
    },
}

#[derive(Clone)]
pub(super) struct Frame {
    columns: Vec<Column>,
    /// The input column of each axis.
    kept: Vec<usize>,
}

/// Rows in the coordinates of a frame.
pub(super) struct Sample {
    pub values: Mat<f64>,
    /// The row and the axis of each far coordinate.
    pub far: Vec<(usize, usize)>,
}

impl Frame {
    /// The frame that suits these distinct `rows`.
    pub fn new(points: Dense, rows: &[usize], workers: &Workers) -> Result<Self> {
        let trimmed =
            if rows.len() < 20 { 0 } else { (TRIMMED * rows.len() as f64).ceil() as usize };
        memory::expect(points.columns(), 2 * size_of::<Column>())?;
        let columns = workers.map(0..points.columns(), |column| {
            let mut values: Vec<f64> = rows.iter().map(|&row| points.row(row)[column]).collect();
            values.sort_unstable_by(f64::total_cmp);
            let (low, high) = (values[trimmed], values[values.len() - 1 - trimmed]);
            Ok(Column {
                middle: low + (high - low) / 2.0,
                range: (high - low) / (1.0 - 2.0 * TRIMMED),
                step: rounding_step(&values[trimmed..values.len() - trimmed]),
                role: Role::Constant,
            })
        })?;
        let mut frame = Self { columns, kept: Vec::new() };
        for column in 0..points.columns() {
            if frame.columns[column].range == 0.0 {
                continue;
            }
            let is_copy = |&(axis, sign): &(usize, f64)| {
                let mut differing = rows.iter().filter(|&&row| {
                    let values = points.row(row);
                    let original = frame.coordinate(values, frame.kept[axis]);
                    (frame.coordinate(values, column) - sign * original).abs() > RESOLUTION
                });
                differing.nth(trimmed).is_none()
            };
            let copy = (0..frame.axes()).flat_map(|axis| [(axis, 1.0), (axis, -1.0)]).find(is_copy);
            frame.columns[column].role =
                copy.map_or(Role::Axis(frame.axes()), |(axis, sign)| Role::Copy { axis, sign });
            frame.kept.extend(copy.is_none().then_some(column));
            workers.advance(0)?;
        }
        Ok(frame)
    }

    pub fn axes(&self) -> usize {
        self.kept.len()
    }

    /// The length of an axis, in its column's own unit.
    pub fn range(&self, axis: usize) -> f64 {
        self.columns[self.kept[axis]].range
    }

    /// Gives an axis another length. Its copies follow.
    pub fn set_range(&mut self, axis: usize, range: f64) {
        let factor = range / self.range(axis);
        for column in &mut self.columns {
            if column.source().is_some_and(|(source, _)| source == axis) {
                column.range *= factor;
            }
        }
    }

    /// Whether some column is a linear function of another, without being equal to it.
    pub fn has_equation(&self) -> bool {
        self.columns.iter().any(|column| {
            column.source().is_some_and(|(axis, sign)| {
                let original = &self.columns[self.kept[axis]];
                (column.middle, sign * column.range) != (original.middle, original.range)
            })
        })
    }

    /// Whether a row has the common value of each constant column.
    pub fn holds(&self, values: &[f64]) -> bool {
        self.columns.iter().zip(values).all(|(column, value)| {
            column.range > 0.0 || (value - column.middle).abs() <= RESOLUTION * column.middle.abs()
        })
    }

    fn coordinate(&self, values: &[f64], column: usize) -> f64 {
        let Column { middle, range, .. } = self.columns[column];
        ((values[column] - middle) / range).clamp(-LARGEST, LARGEST)
    }

    pub fn sample(&self, points: Dense, rows: &[usize]) -> Result<Sample> {
        memory::expect(rows.len() * self.axes(), 3 * size_of::<f64>())?;
        Ok(Sample::new(Mat::from_fn(rows.len(), self.axes(), |row, axis| {
            self.coordinate(points.row(rows[row]), self.kept[axis])
        })))
    }

    /// Spreads each rounded value evenly over its step. Otherwise the rows that share a value would
    /// be a perfect flat.
    pub fn dither(&self, sample: &mut Sample, rng: &mut impl RngExt) {
        for (axis, &column) in self.kept.iter().enumerate() {
            let step = self.columns[column].step / self.columns[column].range;
            for value in sample.values.col_as_slice_mut(axis) {
                *value += step * (rng.random::<f64>() - 0.5);
            }
        }
    }

    /// The input columns along which these axes of the frame extend.
    pub fn input_axes(&self, axes: &[usize]) -> Extent {
        let is_free = |&column: &usize| {
            self.columns[column].source().is_some_and(|(axis, _)| axes.contains(&axis))
        };
        Extent::Axes((0..self.columns.len()).filter(is_free).collect())
    }

    /// The directions in the input that span the same flat as the columns of `directions`.
    pub fn input_directions(&self, directions: MatRef<f64>) -> Extent {
        let longest = self.columns.iter().map(|column| column.range).fold(0.0, f64::max);
        let scaled = Mat::from_fn(self.columns.len(), directions.ncols(), |column, direction| {
            let column = &self.columns[column];
            let share =
                |(axis, sign)| sign * directions[(axis, direction)] * column.range / longest;
            column.source().map_or(0.0, share)
        });
        let units = scaled.qr().compute_thin_Q();
        Extent::Directions(units.col_iter().flat_map(with_positive_peak).collect())
    }
}

impl Column {
    /// The axis that gives this column's coordinate, and the sign with which it does.
    fn source(&self) -> Option<(usize, f64)> {
        match self.role {
            Role::Constant => None,
            Role::Axis(axis) => Some((axis, 1.0)),
            Role::Copy { axis, sign } => Some((axis, sign)),
        }
    }
}

/// The step of the grid on which these sorted values lie, or zero. A few values that all occur
/// often are taken to be exact, as the heights of some parallel planes would be.
fn rounding_step(sorted: &[f64]) -> f64 {
    const FEW: usize = 8;
    let runs: Vec<&[f64]> = sorted.chunk_by(|a, b| a == b).collect();
    let gaps: Vec<f64> = runs.windows(2).map(|pair| pair[1][0] - pair[0][0]).collect();
    // For each value that repeats the one before it, the distance to the nearest other value.
    let mut nearest = Vec::new();
    for (at, run) in runs.iter().enumerate() {
        let beside = gaps[at.saturating_sub(1)..gaps.len().min(at + 1)].iter().copied();
        nearest.extend(std::iter::repeat_n(beside.fold(f64::INFINITY, f64::min), run.len() - 1));
    }
    nearest.sort_unstable_by(f64::total_cmp);
    let Some(&step) = nearest.get(nearest.len() / 2) else { return 0.0 };
    let single_steps = gaps.iter().filter(|&&gap| (gap - step).abs() < 0.02 * step).count();
    let counts = runs.iter().map(|run| run.len());
    let has_tails = counts.clone().max() > counts.min().map(|least| 5 * least);
    let is_grid = single_steps >= 3
        && gaps.iter().filter(|&&gap| gap < 0.98 * step).count() <= single_steps / 4;
    if is_grid && (runs.len() >= FEW || has_tails) { step } else { 0.0 }
}

impl Sample {
    fn new(values: Mat<f64>) -> Self {
        let mut far = Vec::new();
        for axis in 0..values.ncols() {
            let column = values.col_as_slice(axis).iter().enumerate();
            far.extend(column.filter(|(_, value)| value.abs() > FAR).map(|(row, _)| (row, axis)));
        }
        Self { values, far }
    }

    pub fn len(&self) -> usize {
        self.values.nrows()
    }

    pub fn axes(&self) -> usize {
        self.values.ncols()
    }

    pub fn axis(&self, axis: usize) -> &[f64] {
        self.values.col_as_slice(axis)
    }

    pub fn subset(&self, rows: &[usize]) -> Self {
        Self::new(Mat::from_fn(rows.len(), self.axes(), |row, axis| self.values[(rows[row], axis)]))
    }
}
