//! The index of a fitted model, for new rows.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::Resources;
use super::source::Source;

#[pyclass(frozen, module = "optics_rs._native")]
pub(super) struct Predictor(crate::Predictor);

/// The facade's `Clusters`.
#[derive(FromPyObject)]
struct Clusters<'py> {
    labels: PyReadonlyArray1<'py, isize>,
    levels: PyReadonlyArray1<'py, f64>,
    first_copies: PyReadonlyArray1<'py, u32>,
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(
        py: Python,
        fitted: Source,
        core_distances: PyReadonlyArray1<f64>,
        max_eps: f64,
        resources: Resources,
    ) -> PyResult<Self> {
        let core_distances = core_distances.as_slice()?;
        fitted.run(py, &resources, |data, runtime| {
            crate::Predictor::new(data, core_distances, max_eps, runtime).map(Self)
        })
    }

    fn labels<'py>(
        &self,
        py: Python<'py>,
        rows: Source,
        clusters: Clusters,
        resources: Resources,
    ) -> PyResult<Bound<'py, PyArray1<isize>>> {
        let (labels, levels) = (clusters.labels.as_slice()?, clusters.levels.as_slice()?);
        let first_copies = clusters.first_copies.as_slice()?;
        let found = rows.run(py, &resources, |data, runtime| {
            self.0.predict(data, runtime)?.labels(labels, levels, first_copies)
        })?;
        Ok(found.into_pyarray(py))
    }
}
