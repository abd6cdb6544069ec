//! The index of a fitted model, and the questions that search it.

use std::sync::{Arc, OnceLock};

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::{Call, Resources};
use super::extract::{FittedOrdering, Floats};
use super::fit::Density;
use super::integers::{Integers, integers, view_as};
use super::source::Source;
use crate::query::{self, Fitted, get_or_try};
use crate::space::Space;
use crate::{Data, Optics, OutlierFactor, Runtime};

/// The index of some features. It does not hold them, so each question is given them again.
#[pyclass(frozen, module = "optics_rs._native")]
pub(super) struct Index {
    space: OnceLock<Arc<Space>>,
    fitted: OnceLock<Fitted>,
}

impl Index {
    /// That of given distances holds nothing that a later question needs.
    pub fn of_fit(space: Space) -> Self {
        let space =
            if space.features().is_some() { Arc::new(space).into() } else { OnceLock::new() };
        Self { space, fitted: OnceLock::new() }
    }

    fn fitted(
        &self,
        features: Option<Data>,
        optics: Optics,
        core_distances: &[f64],
    ) -> crate::Result<&Fitted> {
        get_or_try(&self.fitted, || {
            let size = features.map_or(0, |data| data.size());
            let fitted = optics.runtime.run(size, |workers| match self.space.get() {
                Some(space) => Fitted::new(space.clone(), core_distances, optics.max_eps, workers),
                None => Fitted::open(features, &optics, core_distances, workers),
            })?;
            self.space.get_or_init(|| fitted.space.clone());
            Ok(fitted)
        })
    }
}

/// The facade's `Reference`: what new rows are compared with.
#[derive(FromPyObject)]
pub(super) struct Reference<'py> {
    #[pyo3(attribute("search_index"))]
    index: Bound<'py, Index>,
    features: Option<Source<'py>>,
    pub density: Density<'py>,
    core_distances: PyReadonlyArray1<'py, f64>,
    resources: Resources,
}

impl Reference<'_> {
    /// Runs `job` on the fitted features and the queries, without the GIL.
    pub fn run<T: Send>(
        &self,
        queries: &Source,
        job: impl FnOnce(&Fitted, Option<Data>, Data, Runtime) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let (index, cores) = (self.index.get(), self.core_distances.as_slice()?);
        let optics = self.density.optics()?;
        self.compare(queries, |features, queries, runtime| {
            let fitted = index.fitted(features, Optics { runtime, ..optics }, cores)?;
            job(fitted, features, queries, runtime)
        })
    }

    /// [`Self::run`], for a job that does not need the index of all fitted rows.
    pub fn compare<T: Send>(
        &self,
        queries: &Source,
        job: impl FnOnce(Option<Data>, Data, Runtime) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let call = Call::default();
        let run = |features: Option<Data>| {
            queries.with_data(&call, |queries| {
                call.run(self.index.py(), &self.resources, |runtime| {
                    job(features, queries, runtime)
                })
            })
        };
        match &self.features {
            Some(source) => source.with_data(&call, |data| run(Some(data))),
            None => run(None),
        }
    }
}

/// The facade's `Clusters`.
#[derive(FromPyObject)]
pub(super) struct Clusters<'py> {
    pub labels: PyReadonlyArray1<'py, isize>,
    levels: PyReadonlyArray1<'py, f64>,
    row_levels: PyReadonlyArray1<'py, f64>,
    first_copies: PyReadonlyArray1<'py, u32>,
}

impl Clusters<'_> {
    pub fn view(&self) -> PyResult<query::Clusters<'_>> {
        Ok(query::Clusters {
            labels: view_as(&self.labels)?,
            levels: self.levels.as_slice()?,
            row_levels: self.row_levels.as_slice()?,
            first_copies: self.first_copies.as_slice()?,
        })
    }
}

#[pymethods]
impl Index {
    /// The first question fills it.
    #[new]
    fn new() -> Self {
        Self { space: OnceLock::new(), fitted: OnceLock::new() }
    }
}

#[pyfunction]
fn predict<'py>(
    reference: Reference<'py>,
    rows: Source,
    clusters: Clusters,
) -> PyResult<Bound<'py, PyArray1<isize>>> {
    let clusters = clusters.view()?;
    let found = reference.run(&rows, |fitted, features, queries, runtime| {
        fitted.predict(features, queries, runtime)?.labels_in(clusters)
    })?;
    Ok(integers(reference.index.py(), found))
}

/// The nearest fitted row of each new one, or -1, and their distances.
#[pyfunction]
fn nearest_rows<'py>(
    reference: Reference<'py>,
    rows: Source,
) -> PyResult<(Integers<'py>, Floats<'py>)> {
    let (py, (nearest, distances)) = (reference.index.py(), reference.run(&rows, Fitted::nearest)?);
    Ok((integers(py, nearest), distances.into_pyarray(py)))
}

/// What the outlier factors of new rows need of the fitted ones.
#[pyclass(frozen, module = "optics_rs._native")]
struct Densities(query::Densities);

/// `order` is that of the source without a `max_eps`, if it is at hand.
#[pyfunction]
fn outlier_factors<'py>(
    index: Bound<'py, Index>,
    source: Source,
    density: Density,
    is_lof: bool,
    order: Option<FittedOrdering>,
    resources: Resources,
) -> PyResult<(Bound<'py, PyArray1<f64>>, Densities)> {
    let factor = if is_lof { OutlierFactor::Lof } else { OutlierFactor::OpticsOf };
    let (order, kept) = (order.as_ref().map(FittedOrdering::view).transpose()?, &index.get().space);
    let (factors, densities) = density.run(index.py(), &source, &resources, |optics, data| {
        optics.factors_in(kept.get().map(|space| &**space), data, factor, order)
    })?;
    Ok((factors.into_pyarray(index.py()), Densities(densities)))
}

#[pyfunction]
fn new_outlier_factors<'py>(
    reference: Reference<'py>,
    rows: Source,
    densities: &Densities,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let factors = reference.run(&rows, |fitted, features, queries, runtime| {
        fitted.factors(features, queries, &densities.0, runtime)
    })?;
    Ok(factors.into_pyarray(reference.index.py()))
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Densities>()?;
    module.add_class::<Index>()?;
    module.add_function(wrap_pyfunction!(predict, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_rows, module)?)?;
    module.add_function(wrap_pyfunction!(outlier_factors, module)?)?;
    module.add_function(wrap_pyfunction!(new_outlier_factors, module)?)
}
