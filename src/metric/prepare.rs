//! Checks rows of features and puts them in the form that their metric's kernel expects.

use std::f64::consts::FRAC_PI_2;

use super::Metric;
use super::kernel::Kernel;
use super::periodic::wrap;
use super::scale::{Scale, Shape};
use crate::error::ensure;
use crate::points::{Form, Points};
use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{Error, Result, Sparse};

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

impl Metric {
    fn formula(&self, columns: usize) -> Result<(Kernel, Shape)> {
        let check =
            |name: &str, values: &[f64], len: usize, kind: &str, allowed: fn(f64) -> bool| {
                ensure!(
                    values.len() == len,
                    "{name} must have {len} values for data of {columns} columns, not {}",
                    values.len()
                );
                let bad = values.iter().position(|&value| !(value.is_finite() && allowed(value)));
                bad.map_or(Ok(()), |at| {
                    Err(Error::Invalid(format!(
                        "{name} must be {kind}, but value {at} is {}",
                        values[at]
                    )))
                })
            };
        Ok(match self {
            Self::Euclidean | Self::Minkowski { p: 2.0, weights: None } => {
                (Kernel::Squares, Shape::SquareRoot)
            }
            Self::SquaredEuclidean => (Kernel::Squares, Shape::Identity),
            Self::Manhattan | Self::Minkowski { p: 1.0, weights: None } => {
                (Kernel::Absolutes, Shape::Identity)
            }
            Self::Chebyshev | Self::Minkowski { p: f64::INFINITY, weights: None } => {
                (Kernel::Largest, Shape::Identity)
            }
            &Self::Minkowski { p, ref weights } | &Self::Periodic { p, ref weights, .. } => {
                ensure!(p > 0.0, "p must be positive, not {p}");
                let mut weights = weights.clone().unwrap_or_else(|| vec![1.0; columns]);
                check("the column weights w", &weights, columns, "finite and non-negative", |w| {
                    w >= 0.0
                })?;
                if p == f64::INFINITY {
                    weights.iter_mut().for_each(|weight| *weight = f64::from(*weight > 0.0));
                }
                let Self::Periodic { boxsize, .. } = self else {
                    return Ok((Kernel::Powers { p, weights }, Shape::root(p)));
                };
                let finite = |&size: &f64| if size == f64::INFINITY { f64::MAX } else { size };
                let sizes: Vec<f64> = boxsize.iter().map(finite).collect();
                check("boxsize", &sizes, columns, "positive", |size| size > 0.0)?;
                (Kernel::Periodic { p, weights, sizes: boxsize.clone() }, Shape::root(p))
            }
            Self::StandardisedEuclidean { variances } => {
                check("the column variances V", variances, columns, "finite and positive", |v| {
                    v > 0.0
                })?;
                (Kernel::Standardised { variances: variances.clone() }, Shape::SquareRoot)
            }
            Self::Mahalanobis { origin, factor } => {
                check("the Mahalanobis origin", origin, columns, "finite", |_| true)?;
                check("the Mahalanobis factor", factor, columns * columns, "finite", |_| true)?;
                (Kernel::Squares, Shape::SquareRoot)
            }
            Self::Haversine | Self::GreatCircle { .. } => {
                ensure!(
                    columns == 2,
                    "haversine needs 2 columns, latitude then longitude, not {columns}"
                );
                let radius = self.radius();
                ensure!(
                    (1e-100..=1e100).contains(&radius),
                    "the radius must be positive, from 1e-100 to 1e100, not {radius}"
                );
                (Kernel::Squares, Shape::Arc)
            }
            Self::Cosine | Self::Correlation => (Kernel::Cosine { columns }, Shape::Identity),
            Self::Canberra => (Kernel::Canberra { columns }, Shape::Identity),
            Self::BrayCurtis => (Kernel::BrayCurtis { columns }, Shape::Identity),
            Self::Hamming => (Kernel::Mismatches, Shape::Share(columns as f64)),
            Self::Boolean(_) => unreachable!("boolean metrics work on bits"),
        })
    }

    /// What distances are multiplied by.
    fn radius(&self) -> f64 {
        if let &Self::GreatCircle { radius, .. } = self { radius } else { 1.0 }
    }

    /// Applies this metric's change to each row. Only rare metrics make a copy of wide rows.
    fn transform(&self, rows: Points, workers: &Workers) -> Result<Form> {
        let (given, is_narrow) = (rows.columns(), rows.columns() <= NARROW);
        let columns = match self {
            Self::Cosine if !is_narrow => match lengths(rows, workers)? {
                Some(lengths) => return Ok(Form::Divided(lengths)),
                None => given,
            },
            Self::Haversine | Self::GreatCircle { .. } => 3,
            Self::Periodic { .. } => given,
            Self::Mahalanobis { .. } | Self::Cosine | Self::Correlation => given,
            _ if is_narrow && rows.as_dense().is_none() => {
                return Ok(Form::Copied(rows.to_vec(workers)?, given));
            }
            _ => return Ok(Form::AsGiven),
        };
        let values = rows.convert(columns, workers, |first, rows, values| {
            let mut rows =
                (first..).zip(rows.chunks_exact(given).zip(values.chunks_exact_mut(columns)));
            rows.try_for_each(|(number, (row, out))| self.transform_row(number, row, out))
        })?;
        Ok(Form::Copied(values, columns))
    }

    fn transform_row(&self, number: usize, row: &[f64], out: &mut [f64]) -> Result<()> {
        check_finite(number, row)?;
        match self {
            Self::Haversine | Self::GreatCircle { .. } => {
                let (unit, pole, advice) = match self {
                    Self::GreatCircle { degrees: true, .. } => (1f64.to_radians(), "90", ""),
                    _ => (1.0, "pi/2", ", in radians unless `degrees` is set"),
                };
                let (latitude, longitude) = (row[0] * unit, row[1] * unit);
                // The margin lets a pole through that was converted in single precision.
                ensure!(
                    latitude.abs() <= FRAC_PI_2 + 1e-6,
                    "row {number} has latitude {}, beyond {pole}: haversine needs latitude, then longitude{advice}",
                    row[0]
                );
                let ((up, level), (east, ahead)) = (latitude.sin_cos(), longitude.sin_cos());
                out.copy_from_slice(&[level * ahead, level * east, up]);
            }
            Self::Periodic { boxsize, .. } => {
                for ((out, &value), &size) in out.iter_mut().zip(row).zip(boxsize) {
                    *out = wrap(value, size);
                }
            }
            Self::Mahalanobis { origin, factor } => {
                for ((value, origin), weights) in
                    row.iter().zip(origin).zip(factor.chunks_exact(row.len()))
                {
                    out.iter_mut()
                        .zip(weights)
                        .for_each(|(sum, weight)| *sum += (value - origin) * weight);
                }
            }
            Self::Correlation => {
                ensure!(
                    row.iter().any(|&value| value != row[0]),
                    "row {number} is constant, so its correlation with other rows is undefined"
                );
                out.copy_from_slice(row);
                tame(out);
                let mean = out.iter().sum::<f64>() / row.len() as f64;
                out.iter_mut().for_each(|value| *value -= mean);
                normalise(out);
            }
            _ => {
                out.copy_from_slice(row);
                normalise(out);
            }
        }
        Ok(())
    }
}

impl Geometry {
    /// Returns the form in which the kernel reads the rows too.
    pub fn dense(metric: &Metric, given: Points, workers: &Workers) -> Result<(Self, Form)> {
        let (kernel, shape) = metric.formula(given.columns())?;
        let (form, [low, high]) = Self::survey(metric, given, workers)?;
        let mut geometry = Self::new(metric, kernel, shape, low, high)?;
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
        let form = metric.transform(given, workers)?;
        ranges_in(&form, given, workers).map(|ranges| (form, ranges.into()))
    }

    /// That of rows which have been [surveyed](Self::survey) in parts. The scale is not yet fitted.
    pub fn of_ranges(metric: &Metric, [low, high]: [Vec<f64>; 2]) -> Result<Self> {
        let (kernel, shape) = metric.formula(low.len())?;
        Self::new(metric, kernel, shape, low, high)
    }

    /// Checks rows that are to be compared with the fitted ones, and returns their form.
    pub fn dense_queries(&self, metric: &Metric, given: Points, workers: &Workers) -> Result<Form> {
        let (form, [low, high]) = Self::survey(metric, given, workers)?;
        self.widened(&low, &high)?;
        self.magnify(form, given, workers)
    }

    /// Returns the new values of the matrix too. The scale is not yet fitted to the data.
    pub fn sparse(metric: &Metric, rows: Sparse) -> Result<(Self, Vec<f64>)> {
        use Metric::{Correlation, GreatCircle, Haversine, Mahalanobis, Periodic};
        ensure!(
            !matches!(
                metric,
                Mahalanobis { .. } | Haversine | GreatCircle { .. } | Correlation | Periodic { .. }
            ),
            "Mahalanobis, haversine, correlation and periodic distances need dense data"
        );
        memory::expect(rows.columns(), 4 * size_of::<f64>())?;
        let (kernel, shape) = metric.formula(rows.columns())?;
        let (mut values, low, high) = sparse_values(metric, rows)?;
        let geometry = Self::new(metric, kernel, shape, low, high)?;
        values.iter_mut().for_each(|value| *value *= geometry.magnification);
        Ok((geometry, values))
    }

    pub fn sparse_queries(&self, metric: &Metric, rows: Sparse) -> Result<Vec<f64>> {
        let (mut values, low, high) = sparse_values(metric, rows)?;
        self.widened(&low, &high)?;
        values.iter_mut().for_each(|value| *value *= self.magnification);
        Ok(values)
    }

    fn new(
        metric: &Metric,
        mut kernel: Kernel,
        shape: Shape,
        low: Vec<f64>,
        high: Vec<f64>,
    ) -> Result<Self> {
        // Only a distance that is proportional to the coordinates can be magnified.
        let proportional = matches!(shape, Shape::SquareRoot | Shape::Root(_))
            && *metric != Metric::SquaredEuclidean;
        let width = low.iter().zip(&high).map(|(low, high)| high - low).fold(0.0, f64::max);
        let magnify = proportional
            && width > 0.0
            && width < 1.0
            && kernel.between(&low, &high) < SMALLEST_KEY;
        ensure!(
            width == 0.0 || *metric != Metric::SquaredEuclidean || width > 1e-145,
            "the scale of the data is too small: squares of differences up to {width:e} would underflow; rescale it"
        );
        let magnification = if magnify { power_of_two_below(width).recip() } else { 1.0 };
        if let Kernel::Periodic { sizes, .. } = &mut kernel {
            sizes.iter_mut().for_each(|size| *size *= magnification);
        }
        let geometry = Self {
            kernel,
            scale: Scale::new(shape, metric.radius() / magnification),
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
        let largest_sum = match self.kernel {
            Kernel::Canberra { .. } | Kernel::BrayCurtis { .. } => sizes.clone().sum(),
            _ => self.diagonal(),
        };
        ensure!(
            largest_sum < LARGEST_KEY,
            "the scale of the data is too large: with values up to {:e}, distances would overflow; rescale it",
            sizes.fold(0.0, f64::max)
        );
        ensure!(
            !matches!(self.kernel, Kernel::BrayCurtis { .. })
                || self.low.iter().all(|&low| low >= 0.0),
            "the Bray-Curtis distance needs values that are not negative"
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
fn sparse_values(metric: &Metric, rows: Sparse) -> Result<(Vec<f64>, Vec<f64>, Vec<f64>)> {
    memory::expect(rows.values().len() + 2 * rows.columns(), size_of::<f64>())?;
    let mut values = rows.values().to_vec();
    let (mut low, mut high) = (vec![0.0; rows.columns()], vec![0.0; rows.columns()]);
    for row in 0..rows.rows() {
        let values = &mut values[rows.span(row)];
        check_finite(row, values)?;
        if *metric == Metric::Cosine {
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
fn tame(row: &mut [f64]) {
    let largest = row.iter().map(|value| value.abs().to_bits()).max().map_or(0.0, f64::from_bits);
    let unit = power_of_two_below(largest);
    row.iter_mut().for_each(|value| *value /= unit);
}

/// Scales a row to length one. A row of zeros stays as it is.
fn normalise(row: &mut [f64]) {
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
