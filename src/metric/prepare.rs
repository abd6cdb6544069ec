//! Checks rows of features and puts them in the form that their metric's kernel expects.

use super::Metric;
use super::catalogue::{Change, Definition};
use super::kernel::{Domain, Kernel};
use super::scale::{Scale, Shape};
use crate::error::ensure;
use crate::points::{Form, Points};
use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{Result, Sparse};

/// Coordinates are magnified if even the largest key is below this, to keep others from underflow.
const SMALLEST_KEY: f64 = 1e-60;

/// Keys must stay below this, so that sums and margins of a few of them are finite.
const LARGEST_KEY: f64 = 1e300;

/// Up to this many columns a tree holds the rows in float64 anyway, and its passes want them so.
pub(crate) const NARROW: usize = 7;

/// A metric on numbers, resolved for one data set.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Geometry {
    pub kernel: Kernel,
    pub scale: Scale,
    /// The least and the greatest value in each column of the fitted rows, before magnification.
    low: Vec<f64>,
    high: Vec<f64>,
    /// A power of two by which coordinates are multiplied, which changes no digit of a distance.
    magnification: f64,
}

impl Change<'_> {
    /// Only rare metrics make a copy of wide rows.
    fn apply(&self, rows: Points, workers: &Workers) -> Result<Form> {
        let (given, is_narrow) = (rows.columns(), rows.columns() <= NARROW);
        match self {
            Self::None if is_narrow && rows.as_dense().is_none() => {
                Ok(Form::Copied(rows.to_vec(workers)?, given))
            }
            Self::None => Ok(Form::AsGiven),
            Self::Normalise if !is_narrow && let Some(lengths) = lengths(rows, workers)? => {
                Ok(Form::Divided(lengths))
            }
            Self::Normalise => mapped(rows, given, workers, |_, row, out| {
                out.copy_from_slice(row);
                normalise(out);
                Ok(())
            }),
            Self::Map(columns, map) => mapped(rows, *columns, workers, map),
        }
    }
}

/// A copy of the rows, each of which `map` has turned into one of this many `columns`.
fn mapped(
    rows: Points,
    columns: usize,
    workers: &Workers,
    map: impl Fn(usize, &[f64], &mut [f64]) -> Result<()> + Sync,
) -> Result<Form> {
    let given = rows.columns();
    let values = rows.convert(columns, workers, |first, rows, values| {
        let pairs = rows.chunks_exact(given).zip(values.chunks_exact_mut(columns));
        (first..).zip(pairs).try_for_each(|(number, (row, out))| {
            check_finite(number, row).and_then(|()| map(number, row, out))
        })
    })?;
    Ok(Form::Copied(values, columns))
}

impl Geometry {
    /// Returns the form in which the kernel reads the rows too.
    pub fn dense(metric: &Metric, given: Points, workers: &Workers) -> Result<(Self, Form)> {
        let (form, [low, high]) = Self::survey(metric, given, workers)?;
        let mut geometry = Self::new(metric.definition(given.columns())?, low, high)?;
        let form = geometry.magnify(form, given, workers)?;
        geometry.scale = geometry.fitted_scale(form.of(given))?;
        Ok((geometry, form))
    }

    /// The scale, fitted to the keys from the first row. The second one mostly settles it.
    pub fn fitted_scale(&self, rows: Points) -> Result<Scale> {
        let (mut buffer, mut outcome, size) = (Vec::new(), Ok(()), rows.rows_per_read());
        let first = rows.read(&[0], &mut buffer)?.to_vec();
        let batches = spans(rows.rows(), size).map(|batch| batch.start.max(2)..batch.end);
        let batches = std::iter::once(1..rows.rows().min(2)).chain(batches);
        let keys = batches.filter(|batch| !batch.is_empty()).map_while(|batch| {
            let values =
                rows.span(batch, &mut buffer).map_err(|error| outcome = Err(error)).ok()?;
            let others = values.chunks_exact(first.len());
            Some(others.map(|row| self.kernel.between(&first, row)).collect::<Vec<_>>())
        });
        let scale = self.scale.fitted_to(keys.flatten());
        outcome.map(|()| scale)
    }

    /// Checks rows, and returns their form before any magnification, and the range of each column.
    pub fn survey(
        metric: &Metric,
        given: Points,
        workers: &Workers,
    ) -> Result<(Form, [Vec<f64>; 2])> {
        let form = metric.definition(given.columns())?.change.apply(given, workers)?;
        ranges_in(&form, given, workers).map(|ranges| (form, ranges.into()))
    }

    /// That of rows which have been [surveyed](Self::survey) in parts. The scale is not yet fitted.
    pub fn of_ranges(metric: &Metric, [low, high]: [Vec<f64>; 2]) -> Result<Self> {
        Self::new(metric.definition(low.len())?, low, high)
    }

    /// Checks rows that are to be compared with the fitted ones, and returns their form.
    pub fn dense_queries(&self, metric: &Metric, given: Points, workers: &Workers) -> Result<Form> {
        let (form, [low, high]) = Self::survey(metric, given, workers)?;
        self.widened(&low, &high)?;
        self.magnify(form, given, workers)
    }

    /// Returns the new values of the matrix too. The scale is not yet fitted to the data.
    pub fn sparse(metric: &Metric, rows: Sparse) -> Result<(Self, Vec<f64>)> {
        memory::expect(rows.columns(), 4 * size_of::<f64>())?;
        let definition = metric.definition(rows.columns())?;
        let (mut values, low, high) = sparse_values(&definition.change, rows)?;
        let geometry = Self::new(definition, low, high)?;
        values.iter_mut().for_each(|value| *value *= geometry.magnification);
        Ok((geometry, values))
    }

    pub fn sparse_queries(&self, metric: &Metric, rows: Sparse) -> Result<Vec<f64>> {
        let change = metric.definition(rows.columns())?.change;
        let (mut values, low, high) = sparse_values(&change, rows)?;
        self.widened(&low, &high)?;
        values.iter_mut().for_each(|value| *value *= self.magnification);
        Ok(values)
    }

    fn new(definition: Definition, low: Vec<f64>, high: Vec<f64>) -> Result<Self> {
        let Definition { mut kernel, shape, unit, .. } = definition;
        // Only a distance that is proportional to the coordinates can be magnified.
        let proportional = matches!(shape, Shape::SquareRoot | Shape::Root(_));
        let is_square = matches!((&kernel, shape), (Kernel::Squares, Shape::Identity));
        let width = low.iter().zip(&high).map(|(low, high)| high - low).fold(0.0, f64::max);
        let magnify = proportional
            && width > 0.0
            && width < 1.0
            && kernel.between(&low, &high) < SMALLEST_KEY;
        ensure!(
            width == 0.0 || !is_square || width > 1e-145,
            "the scale of the data is too small: squares of differences up to {width:e} would underflow; rescale it"
        );
        let magnification = if magnify { power_of_two_below(width).recip() } else { 1.0 };
        if let Kernel::Periodic { sizes, .. } = &mut kernel {
            sizes.iter_mut().for_each(|size| *size *= magnification);
        }
        let geometry = Self {
            kernel,
            scale: Scale::new(shape, unit / magnification),
            low,
            high,
            magnification,
        };
        geometry.checked()
    }

    /// The key across the box that holds the rows.
    fn diagonal(&self) -> f64 {
        let widths = self.low.iter().zip(&self.high).map(|(low, high)| high - low);
        let gap = |(column, width): (usize, f64)| match &self.kernel {
            Kernel::Periodic { sizes, .. } => (width * self.magnification).min(sizes[column] / 2.0),
            _ => width * self.magnification,
        };
        self.kernel.key(widths.enumerate().map(|width| (0.0, gap(width))).enumerate())
    }

    /// The same geometry, for these column ranges too.
    fn widened(&self, low: &[f64], high: &[f64]) -> Result<Self> {
        let low = self.low.iter().zip(low).map(|(a, &b)| a.min(b)).collect();
        let high = self.high.iter().zip(high).map(|(a, &b)| a.max(b)).collect();
        Self { low, high, kernel: self.kernel.clone(), ..*self }.checked()
    }

    fn checked(self) -> Result<Self> {
        let sizes = self.low.iter().chain(&self.high).map(|value| value.abs());
        let largest_sum = match self.kernel.domain() {
            Domain::Differences => self.diagonal(),
            Domain::Sums | Domain::NonNegativeSums => sizes.clone().sum(),
        };
        ensure!(
            largest_sum < LARGEST_KEY,
            "the scale of the data is too large: with values up to {:e}, distances would overflow; rescale it",
            sizes.fold(0.0, f64::max)
        );
        ensure!(
            self.kernel.domain() != Domain::NonNegativeSums
                || self.low.iter().all(|&low| low >= 0.0),
            "this metric needs values that are not negative"
        );
        Ok(self)
    }

    fn magnify(&self, form: Form, given: Points, workers: &Workers) -> Result<Form> {
        if self.magnification == 1.0 {
            return Ok(form);
        }
        let mut values = form.of(given).to_vec(workers)?;
        // A constant column may be far larger than any width, so it is moved to zero first.
        let origins = self
            .low
            .iter()
            .zip(&self.high)
            .map(|(&low, &high)| if low == high { low } else { 0.0 });
        for (value, origin) in values.iter_mut().zip(origins.cycle()) {
            *value = (*value - origin) * self.magnification;
        }
        Ok(Form::Copied(values, self.columns()))
    }

    pub fn columns(&self) -> usize {
        self.low.len()
    }

    /// About the largest key that two of the fitted rows can have.
    pub fn largest_key(&self) -> f64 {
        match self.kernel {
            Kernel::Cosine { .. } => 2.0,
            _ => self.diagonal(),
        }
    }

    /// Whether a row is at distance zero from its copies, so that they can be collapsed into one.
    #[inline(always)]
    pub fn collapses(&self, row: &[f64]) -> bool {
        !matches!(self.kernel, Kernel::Cosine { .. }) || row.iter().any(|&value| value != 0.0)
    }
}

pub(crate) fn check_finite<T: Copy + Into<f64>>(number: usize, row: &[T]) -> Result<()> {
    ensure!(
        row.iter().fold(true, |all, &value| all & value.into().is_finite()),
        "row {number} contains NaN or infinity"
    );
    Ok(())
}

/// What [`normalise`] divides each row by, unless some row is so extreme that it takes two steps.
fn lengths(rows: Points, workers: &Workers) -> Result<Option<Vec<f64>>> {
    let origin = vec![0.0; rows.columns()];
    let lengths = rows.convert(1, workers, |first, rows, sums: &mut [f64]| {
        let rows = rows.chunks_exact(origin.len());
        Kernel::Squares.keys_from(&origin, rows.clone(), sums);
        for (number, (sum, row)) in (first..).zip(sums.iter_mut().zip(rows)) {
            *sum = if (SMALLEST_KEY..LARGEST_KEY).contains(sum) {
                sum.sqrt()
            } else {
                check_finite(number, row)?;
                f64::from(row == origin)
            };
        }
        Ok(())
    })?;
    Ok(lengths.iter().all(|&length| length > 0.0).then_some(lengths))
}

/// Bounds on the values of each column. Rows of length one need no pass over them for that.
fn ranges_in(form: &Form, given: Points, workers: &Workers) -> Result<(Vec<f64>, Vec<f64>)> {
    match form {
        Form::Divided(_) => Ok((vec![-1.0; given.columns()], vec![1.0; given.columns()])),
        _ => column_ranges(form.of(given), workers),
    }
}

/// The least and the greatest value of each column, all of which must be finite.
pub(crate) fn column_ranges<'a>(
    rows: impl Into<Points<'a>>,
    workers: &Workers,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let rows: Points = rows.into();
    let columns = rows.columns();
    // Narrow rows are taken several at a time, so that the inner loop is long enough to vectorise.
    let width = columns * 32usize.div_ceil(columns);
    #[inline(always)]
    fn widen((low, high): &mut (Vec<f64>, Vec<f64>), lows: &[f64], highs: &[f64]) {
        low.iter_mut()
            .zip(lows)
            .for_each(|(low, &value)| *low = if value < *low { value } else { *low });
        high.iter_mut()
            .zip(highs)
            .for_each(|(high, &value)| *high = if value > *high { value } else { *high });
    }
    let empty = |len| (vec![f64::INFINITY; len], vec![f64::NEG_INFINITY; len]);
    let (size, task) = (rows.batch_size(), rows.rows().div_ceil(256).max(4 * rows.batch_size()));
    let parts = workers.map_with(spans(rows.rows(), task), Vec::new, |buffer, task| {
        let mut ranges = empty(width);
        for first in task.clone().step_by(size) {
            let values = rows.span(first..task.end.min(first + size), buffer)?;
            let are_finite = vectorised(
                workers.arch,
                #[inline(always)]
                || {
                    for values in values.chunks(width) {
                        widen(&mut ranges, values, values);
                    }
                    values.iter().fold(true, |all, value| all & value.is_finite())
                },
            );
            if !are_finite {
                (first..)
                    .zip(values.chunks(columns))
                    .try_for_each(|(number, row)| check_finite(number, row))?;
            }
            workers.advance(0)?;
        }
        Ok(ranges)
    })?;
    let mut ranges = empty(columns);
    for (low, high) in &parts {
        low.chunks(columns)
            .zip(high.chunks(columns))
            .for_each(|(low, high)| widen(&mut ranges, low, high));
    }
    Ok(ranges)
}

/// The prepared values of a sparse matrix, and the range of each column, zero included.
fn sparse_values(change: &Change, rows: Sparse) -> Result<(Vec<f64>, Vec<f64>, Vec<f64>)> {
    ensure!(
        !matches!(change, Change::Map(..)),
        "this metric needs dense data, as it changes the zeros"
    );
    memory::expect(rows.values().len() + 2 * rows.columns(), size_of::<f64>())?;
    let mut values = rows.values().to_vec();
    let (mut low, mut high) = (vec![0.0; rows.columns()], vec![0.0; rows.columns()]);
    for row in 0..rows.rows() {
        let values = &mut values[rows.span(row)];
        check_finite(row, values)?;
        if matches!(change, Change::Normalise) {
            normalise(values);
        }
        for (&column, &value) in rows.row(row).0.iter().zip(&*values) {
            low[column as usize] = value.min(low[column as usize]);
            high[column as usize] = value.max(high[column as usize]);
        }
    }
    Ok((values, low, high))
}

/// The largest normal power of two that is at most `value`, or the smallest of them.
pub(crate) fn power_of_two_below(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE)
}

/// Scales a row by a power of two so that its squares neither overflow nor underflow.
pub(super) fn tame(row: &mut [f64]) {
    let largest = row.iter().map(|value| value.abs().to_bits()).max().map_or(0.0, f64::from_bits);
    let unit = power_of_two_below(largest);
    row.iter_mut().for_each(|value| *value /= unit);
}

/// Scales a row to length one. A row of zeros stays as it is.
pub(super) fn normalise(row: &mut [f64]) {
    let squares = |row: &[f64]| row.iter().map(|value| value * value).sum::<f64>();
    let mut sum = squares(row);
    if !(SMALLEST_KEY..LARGEST_KEY).contains(&sum) {
        tame(row);
        sum = squares(row);
    }
    if sum > 0.0 {
        let length = sum.sqrt();
        row.iter_mut().for_each(|value| *value /= length);
    }
}
