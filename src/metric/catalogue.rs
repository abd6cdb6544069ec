//! The metrics: for each its variant, its name in Python, and what the searches need to know of it.
//!
//! No other file has to know a metric. "Adding a metric" in `docs/architecture.md` has an example.

use std::f64::consts::FRAC_PI_2;

use super::BooleanMetric;
use super::kernel::Kernel;
use super::periodic::wrap;
use super::prepare::{normalise, tame};
use super::scale::Shape;
use crate::error::ensure;
use crate::{Error, Result};

/// A distance between two rows of features. The formulas are SciPy's.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `sqrt(Σ (a - b)²)`.
    #[default]
    Euclidean,
    /// `Σ (a - b)²`.
    SquaredEuclidean,
    /// `Σ |a - b|`.
    Manhattan,
    /// `max |a - b|`.
    Chebyshev,
    /// `(Σ w |a - b|^p)^(1/p)`.
    Minkowski {
        /// The exponent, which is positive and may be infinite.
        p: f64,
        /// A non-negative weight for each column; all ones if `None`.
        weights: Option<Vec<f64>>,
    },
    /// [`Self::Minkowski`] in a periodic box, where each difference is taken the shorter way round.
    /// Values outside the box are wrapped into it. Dense only.
    Periodic {
        /// The exponent, which is positive and may be infinite.
        p: f64,
        /// A non-negative weight for each column; all ones if `None`.
        weights: Option<Vec<f64>>,
        /// The positive period of each column. An infinite one leaves its column open.
        boxsize: Vec<f64>,
    },
    /// `sqrt(Σ (a - b)² / v)`.
    StandardisedEuclidean {
        /// A positive variance for each column.
        variances: Vec<f64>,
    },
    /// The Euclidean distance after each row `x` has become `(x - origin) · factor`. Dense only.
    Mahalanobis {
        /// Any point near the data. It only keeps digits from cancelling.
        origin: Vec<f64>,
        /// A square matrix `L`, row after row, such that `L Lᵀ` is the inverse covariance.
        factor: Vec<f64>,
    },
    /// The angle between points on a sphere, given as latitude and longitude in radians. Dense only.
    Haversine,
    /// [`Self::Haversine`] in other units: the length of the arc on a sphere. Dense only.
    GreatCircle {
        /// That of the sphere, such as 6371 for kilometres on the Earth.
        radius: f64,
        /// Whether latitude and longitude are in degrees, and not in radians.
        degrees: bool,
    },
    /// One minus the cosine of the angle. A row of zeros is at distance 1 from every other row.
    Cosine,
    /// The cosine distance after removing each row's mean. Dense only.
    Correlation,
    /// `Σ |a - b| / (|a| + |b|)`, leaving out the columns where both are zero.
    Canberra,
    /// `Σ |a - b| / Σ (a + b)`, for values that are not negative. Rows of zeros are at distance 0
    /// from each other.
    BrayCurtis,
    /// The share of columns that differ.
    Hamming,
    /// A distance between sets. Any value but zero counts as true.
    Boolean(BooleanMetric),
}

/// The metrics that need no parameters, by their names in Python.
#[cfg(feature = "python")]
pub(crate) const NAMED: &[(&str, Metric)] = &[
    ("braycurtis", Metric::BrayCurtis),
    ("canberra", Metric::Canberra),
    ("correlation", Metric::Correlation),
    ("cosine", Metric::Cosine),
    ("dice", Metric::Boolean(BooleanMetric::Dice)),
    ("hamming", Metric::Hamming),
    ("jaccard", Metric::Boolean(BooleanMetric::Jaccard)),
    ("rogerstanimoto", Metric::Boolean(BooleanMetric::RogersTanimoto)),
    ("russellrao", Metric::Boolean(BooleanMetric::RussellRao)),
    ("sokalsneath", Metric::Boolean(BooleanMetric::SokalSneath)),
    ("sqeuclidean", Metric::SquaredEuclidean),
    ("yule", Metric::Boolean(BooleanMetric::Yule)),
];

/// All that the searches know of a metric on numbers.
pub(super) struct Definition<'a> {
    /// What is done to each row first.
    pub change: Change<'a>,
    /// The formula that makes a key from two changed rows.
    pub kernel: Kernel,
    /// How a key becomes a distance.
    pub shape: Shape,
    /// What that distance is multiplied by.
    pub unit: f64,
}

/// Given the number of a row and its finite values, it fills the changed row, which starts as zeros.
type RowMap<'a> = Box<dyn Fn(usize, &[f64], &mut [f64]) -> Result<()> + Sync + 'a>;

pub(super) enum Change<'a> {
    None,
    /// Each row is scaled to length one, which needs no copy of wide or sparse rows.
    Normalise,
    /// Each row becomes one of this many columns. It takes dense rows, and makes a copy of them.
    Map(usize, RowMap<'a>),
}

impl<'a> Definition<'a> {
    fn new(kernel: Kernel, shape: Shape) -> Self {
        Self { change: Change::None, kernel, shape, unit: 1.0 }
    }

    /// The same, on the rows of this many `columns` that `map` makes. See [`RowMap`].
    fn after(
        self,
        columns: usize,
        map: impl Fn(usize, &[f64], &mut [f64]) -> Result<()> + Sync + 'a,
    ) -> Self {
        Self { change: Change::Map(columns, Box::new(map)), ..self }
    }
}

impl Metric {
    /// Checks the parameters against rows of this many columns.
    pub(super) fn definition(&self, columns: usize) -> Result<Definition<'_>> {
        let euclidean = Definition::new(Kernel::Squares, Shape::SquareRoot);
        let plain = |kernel| Definition::new(kernel, Shape::Identity);
        Ok(match self {
            Self::Euclidean | Self::Minkowski { p: 2.0, weights: None } => euclidean,
            Self::SquaredEuclidean => plain(Kernel::Squares),
            Self::Manhattan | Self::Minkowski { p: 1.0, weights: None } => plain(Kernel::Absolutes),
            Self::Chebyshev | Self::Minkowski { p: f64::INFINITY, weights: None } => {
                plain(Kernel::Largest)
            }
            &Self::Minkowski { p, ref weights } => {
                let weights = column_weights(p, weights.as_deref(), columns)?;
                Definition::new(Kernel::Powers { p, weights }, Shape::root(p))
            }
            Self::Periodic { p, weights, boxsize } => {
                periodic(*p, column_weights(*p, weights.as_deref(), columns)?, boxsize)?
            }
            Self::StandardisedEuclidean { variances } => {
                check("the column variances V", variances, columns, "finite and positive", |v| {
                    v > 0.0
                })?;
                let kernel = Kernel::Standardised { variances: variances.clone() };
                Definition::new(kernel, Shape::SquareRoot)
            }
            Self::Mahalanobis { origin, factor } => {
                check("the Mahalanobis origin", origin, columns, "finite", |_| true)?;
                check("the Mahalanobis factor", factor, columns * columns, "finite", |_| true)?;
                euclidean.after(columns, |_, row, out| {
                    whiten(row, origin, factor, out);
                    Ok(())
                })
            }
            Self::Haversine => great_circle(1.0, false, columns)?,
            &Self::GreatCircle { radius, degrees } => great_circle(radius, degrees, columns)?,
            Self::Cosine => {
                Definition { change: Change::Normalise, ..plain(Kernel::Cosine { columns }) }
            }
            Self::Correlation => plain(Kernel::Cosine { columns }).after(columns, standardise),
            Self::Canberra => plain(Kernel::Canberra { columns }),
            Self::BrayCurtis => plain(Kernel::BrayCurtis { columns }),
            Self::Hamming => Definition::new(Kernel::Mismatches, Shape::Share(columns as f64)),
            Self::Boolean(_) => unreachable!("boolean metrics work on bits"),
        })
    }

    /// Whether sparse rows can stay sparse.
    #[cfg(feature = "python")]
    pub(crate) fn takes_sparse_rows(&self) -> bool {
        let is_mapped = |definition: Definition| matches!(definition.change, Change::Map(..));
        matches!(self, Self::Boolean(_)) || !self.definition(1).is_ok_and(is_mapped)
    }
}

/// Checks that a parameter has `len` finite values that are `allowed`, which `kind` puts in words.
fn check(
    name: &str,
    values: &[f64],
    len: usize,
    kind: &str,
    allowed: fn(f64) -> bool,
) -> Result<()> {
    ensure!(
        values.len() == len,
        "{name} must have {len} values for this data, not {}",
        values.len()
    );
    let bad = values.iter().position(|&value| !(value.is_finite() && allowed(value)));
    bad.map_or(Ok(()), |at| {
        Err(Error::Invalid(format!("{name} must be {kind}, but value {at} is {}", values[at])))
    })
}

/// The weights that [`Kernel::Powers`] takes.
fn column_weights(p: f64, given: Option<&[f64]>, columns: usize) -> Result<Vec<f64>> {
    ensure!(p > 0.0, "p must be positive, not {p}");
    let mut weights = given.map_or_else(|| vec![1.0; columns], Vec::from);
    check("the column weights w", &weights, columns, "finite and non-negative", |w| w >= 0.0)?;
    if p == f64::INFINITY {
        weights.iter_mut().for_each(|weight| *weight = f64::from(*weight > 0.0));
    }
    Ok(weights)
}

fn periodic(p: f64, weights: Vec<f64>, boxsize: &[f64]) -> Result<Definition<'_>> {
    let finite = |&size: &f64| if size == f64::INFINITY { f64::MAX } else { size };
    let (sizes, columns) = (boxsize.iter().map(finite).collect::<Vec<_>>(), weights.len());
    check("boxsize", &sizes, columns, "positive", |size| size > 0.0)?;
    let kernel = Kernel::Periodic { p, weights, sizes: boxsize.to_vec() };
    Ok(Definition::new(kernel, Shape::root(p)).after(columns, move |_, row, out| {
        for ((out, &value), &size) in out.iter_mut().zip(row).zip(boxsize) {
            *out = wrap(value, size);
        }
        Ok(())
    }))
}

/// Latitude and longitude become a point on the unit sphere, whose chords rank as their arcs do.
fn great_circle(radius: f64, degrees: bool, columns: usize) -> Result<Definition<'static>> {
    ensure!(columns == 2, "haversine needs 2 columns, latitude then longitude, not {columns}");
    ensure!(
        (1e-100..=1e100).contains(&radius),
        "the radius must be positive, from 1e-100 to 1e100, not {radius}"
    );
    let (unit, pole, advice) = match degrees {
        true => (1f64.to_radians(), "90", ""),
        false => (1.0, "pi/2", ", in radians unless `degrees` is set"),
    };
    let arc = Definition { unit: radius, ..Definition::new(Kernel::Squares, Shape::Arc) };
    Ok(arc.after(3, move |number, row, out| {
        let (latitude, longitude) = (row[0] * unit, row[1] * unit);
        // The margin lets a pole through that was converted in single precision.
        ensure!(
            latitude.abs() <= FRAC_PI_2 + 1e-6,
            "row {number} has latitude {}, beyond {pole}: haversine needs latitude, then longitude{advice}",
            row[0]
        );
        let ((up, across), (east, ahead)) = (latitude.sin_cos(), longitude.sin_cos());
        out.copy_from_slice(&[across * ahead, across * east, up]);
        Ok(())
    }))
}

/// Adds `(row - origin) · factor` to `out`.
fn whiten(row: &[f64], origin: &[f64], factor: &[f64], out: &mut [f64]) {
    for ((value, origin), weights) in row.iter().zip(origin).zip(factor.chunks_exact(row.len())) {
        out.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += (value - origin) * weight);
    }
}

/// Removes a row's mean, and scales it to length one.
fn standardise(number: usize, row: &[f64], out: &mut [f64]) -> Result<()> {
    ensure!(
        row.iter().any(|&value| value != row[0]),
        "row {number} is constant, so its correlation with other rows is undefined"
    );
    out.copy_from_slice(row);
    tame(out);
    let mean = out.iter().sum::<f64>() / row.len() as f64;
    out.iter_mut().for_each(|value| *value -= mean);
    normalise(out);
    Ok(())
}
