//! Turns the facade's description of data into the crate's [`Data`].

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::{Call, Resources};
use super::spread::{Remote, Scattered};
use crate::metric::NAMED;
use crate::{Data, Dense, DistanceFunction, Metric, Runtime, Sparse};

/// The facade's `Formula`.
#[derive(FromPyObject)]
enum Formula<'py> {
    Named(String),
    Minkowski { p: f64, weights: Option<Numbers<'py>>, boxsize: Option<Vec<f64>> },
    Standardised { variances: Numbers<'py> },
    Mahalanobis { origin: Numbers<'py>, factor: Numbers<'py> },
    GreatCircle { radius: f64, degrees: bool },
}

type Numbers<'py> = PyReadonlyArray1<'py, f64>;

impl Formula<'_> {
    fn metric(&self) -> PyResult<Metric> {
        let copy = |values: &Numbers| values.as_array().to_vec();
        Ok(match self {
            Self::Named(name) => match NAMED.iter().find(|(known, _)| known == name) {
                Some((_, metric)) => metric.clone(),
                None => return Err(PyValueError::new_err(format!("unknown metric {name:?}"))),
            },
            Self::Minkowski { p, weights, boxsize } => {
                match (*p, weights.as_ref().map(copy), boxsize.clone()) {
                    (p, weights, Some(boxsize)) => Metric::Periodic { p, weights, boxsize },
                    (1.0, None, None) => Metric::Manhattan,
                    (2.0, None, None) => Metric::Euclidean,
                    (p, weights, None) => Metric::Minkowski { p, weights },
                }
            }
            Self::Standardised { variances } => {
                Metric::StandardisedEuclidean { variances: copy(variances) }
            }
            Self::Mahalanobis { origin, factor } => {
                Metric::Mahalanobis { origin: copy(origin), factor: copy(factor) }
            }
            &Self::GreatCircle { radius, degrees } => Metric::GreatCircle { radius, degrees },
        })
    }
}

/// For each metric that needs no parameters: its name, whether it is boolean, and whether it takes
/// sparse rows.
#[pyfunction]
pub(super) fn named_metrics() -> Vec<(&'static str, bool, bool)> {
    let facts = |(name, metric): &(&'static str, Metric)| {
        (*name, matches!(metric, Metric::Boolean(_)), metric.takes_sparse_rows())
    };
    NAMED.iter().map(facts).collect()
}

#[derive(FromPyObject)]
enum Values<'py> {
    Dense(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
    /// The bits of float16, which Rust lacks.
    Half(PyReadonlyArray2<'py, u16>),
    Bytes(PyReadonlyArray2<'py, u8>),
    SignedBytes(PyReadonlyArray2<'py, i8>),
    Sparse {
        offsets: PyReadonlyArray1<'py, usize>,
        indices: PyReadonlyArray1<'py, u32>,
        values: PyReadonlyArray1<'py, f64>,
        columns: usize,
    },
    Function {
        distances: Py<PyAny>,
        rows: usize,
        is_symmetric: bool,
    },
    Scattered(Scattered),
}

/// The facade's `Source`.
#[derive(FromPyObject)]
pub(super) struct Source<'py> {
    values: Values<'py>,
    /// `None` for precomputed distances.
    formula: Option<Formula<'py>>,
}

/// Views a C-contiguous array.
pub(super) fn dense<'a, T: numpy::Element>(
    array: &'a PyReadonlyArray2<T>,
) -> PyResult<Dense<'a, T>> {
    if !array.is_c_contiguous() {
        return Err(PyValueError::new_err("the array is not stored row after row"));
    }
    Ok(Dense::new(array.as_slice()?, array.shape()[1])?)
}

impl Source<'_> {
    /// Runs `job` on the data, without the GIL.
    pub fn run<T: Send>(
        &self,
        py: Python,
        resources: &Resources,
        job: impl FnOnce(Data, Runtime) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let call = Call::default();
        self.with_data(&call, |data| call.run(py, resources, |runtime| job(data, runtime)))
    }

    pub fn with_data<T>(&self, call: &Call, work: impl FnOnce(Data) -> PyResult<T>) -> PyResult<T> {
        match (&self.values, &self.formula.as_ref().map(Formula::metric).transpose()?) {
            (Values::Dense(array), Some(metric)) => work(Data::Dense(dense(array)?, metric)),
            (Values::Dense(array), None) => work(Data::Matrix(dense(array)?)),
            (Values::Single(array), None) => work(Data::Matrix32(dense(array)?)),
            (Values::Single(array), Some(metric)) => work(Data::Stored(&dense(array)?, metric)),
            (Values::Bytes(array), Some(metric)) => work(Data::Stored(&dense(array)?, metric)),
            (Values::SignedBytes(array), Some(metric)) => {
                work(Data::Stored(&dense(array)?, metric))
            }
            (Values::Scattered(rows), Some(metric)) => {
                work(Data::Spread(&Remote { rows, call }, metric))
            }
            (Values::Half(array), Some(metric)) => {
                let bits = dense(array)?;
                let halves =
                    Dense::<Half>::new(bytemuck::cast_slice(bits.values()), bits.columns())?;
                work(Data::Stored(&halves, metric))
            }
            (Values::Sparse { offsets, indices, values, columns }, metric) => {
                let matrix = Sparse::new(
                    offsets.as_slice()?,
                    indices.as_slice()?,
                    values.as_slice()?,
                    *columns,
                )?;
                work(
                    metric
                        .as_ref()
                        .map_or(Data::Graph(matrix), |metric| Data::Sparse(matrix, metric)),
                )
            }
            (&Values::Function { ref distances, rows, is_symmetric }, None) => {
                work(Data::Function(&Function { distances, rows, is_symmetric, call }))
            }
            _ => Err(PyValueError::new_err("this metric does not take data of this type")),
        }
    }
}

/// A float16. Its conversion takes no branch, so that a row of them is widened in vectors.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
struct Half(u16);

impl From<Half> for f64 {
    #[inline(always)]
    fn from(Half(bits): Half) -> Self {
        let (sign, size) = (u32::from(bits >> 15) << 31, u32::from(bits & 0x7fff));
        let exponent_shift = if size < 0x7c00 { 112 } else { 224 };
        let normal = f32::from_bits((size << 13) + (exponent_shift << 23));
        let value = if size < 0x400 { size as f32 / (1 << 24) as f32 } else { normal };
        f32::from_bits(value.to_bits() | sign).into()
    }
}

struct Function<'a> {
    distances: &'a Py<PyAny>,
    rows: usize,
    is_symmetric: bool,
    call: &'a Call,
}

impl DistanceFunction for Function<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn is_symmetric(&self) -> bool {
        self.is_symmetric
    }

    fn fill(&self, row: usize, others: Option<&[u32]>, distances: &mut [f64]) -> crate::Result<()> {
        self.call.attach(|py| {
            let others = others.map(|others| PyArray1::from_slice(py, others));
            let answer = self.distances.bind(py).call1((row, others))?;
            let answer: PyReadonlyArray1<f64> = answer.extract()?;
            if answer.len() != distances.len() {
                return Err(PyValueError::new_err(format!(
                    "expected {} distances from row {row}, got {}",
                    distances.len(),
                    answer.len()
                )));
            }
            distances.copy_from_slice(answer.as_slice()?);
            Ok(())
        })
    }
}
