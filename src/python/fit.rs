//! Functions that search for neighbours.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::Resources;
use super::integers::integers;
use super::predict::Index;
use super::source::Source;
use crate::{ClusterOrder, Data, Error, FastOptics, Optics};

/// The fields of a [`ClusterOrder`], as a dictionary of arrays.
#[derive(IntoPyObject)]
pub(super) struct Order<'py> {
    ordering: Bound<'py, PyArray1<isize>>,
    core_distances: Bound<'py, PyArray1<f64>>,
    reachability: Bound<'py, PyArray1<f64>>,
    predecessor: Bound<'py, PyArray1<isize>>,
    border_distances: Bound<'py, PyArray1<f64>>,
    border_sources: Bound<'py, PyArray1<isize>>,
    first_copies: Bound<'py, PyArray1<u32>>,
    found_recall: f64,
}

impl<'py> Order<'py> {
    pub fn new(py: Python<'py>, order: ClusterOrder) -> Self {
        Self {
            ordering: integers(py, order.ordering),
            core_distances: order.core_distances.into_pyarray(py),
            reachability: order.reachability.into_pyarray(py),
            predecessor: integers(py, order.predecessor),
            border_distances: order.border_distances.into_pyarray(py),
            border_sources: integers(py, order.border_sources),
            first_copies: order.first_copies.into_pyarray(py),
            found_recall: order.recall,
        }
    }
}

/// The facade's `Density`.
#[derive(FromPyObject)]
pub(super) struct Density<'py> {
    min_samples: usize,
    max_eps: f64,
    sample_weight: Option<PyReadonlyArray1<'py, f64>>,
    recall: f64,
}

impl Density<'_> {
    pub fn optics(&self) -> PyResult<Optics<'_>> {
        let sample_weight =
            self.sample_weight.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        Ok(Optics {
            max_eps: self.max_eps,
            sample_weight,
            recall: self.recall,
            ..Optics::new(self.min_samples)
        })
    }

    /// Runs `job` on the source's data, without the GIL.
    pub fn run<T: Send>(
        &self,
        py: Python,
        source: &Source,
        resources: &Resources,
        job: impl FnOnce(Optics, Data) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        let optics = self.optics()?;
        source.run(py, resources, |data, runtime| job(Optics { runtime, ..optics }, data))
    }
}

#[pyfunction]
fn fit<'py>(
    py: Python<'py>,
    source: Source,
    density: Density,
    alpha: f64,
    resources: Resources,
) -> PyResult<(Order<'py>, Index)> {
    let (order, space) = density.run(py, &source, &resources, |optics, data| {
        optics.keeping_space(data, alpha == 1.0, &mut |space, workers| {
            optics.robust_order(space, alpha, workers)
        })
    })?;
    Ok((Order::new(py, order), Index::of_fit(space)))
}

#[pyfunction]
fn sweep<'py>(
    py: Python<'py>,
    source: Source,
    density: Density,
    min_samples: Vec<usize>,
    resources: Resources,
) -> PyResult<Vec<Order<'py>>> {
    let orders =
        density.run(py, &source, &resources, |optics, data| optics.sweep(data, &min_samples))?;
    Ok(orders.into_iter().map(|order| Order::new(py, order)).collect())
}

#[pyfunction]
fn fast_fit<'py>(
    py: Python<'py>,
    source: Source,
    min_samples: usize,
    n_projections: usize,
    seed: u64,
    resources: Resources,
) -> PyResult<Order<'py>> {
    let order = source.run(py, &resources, |data, runtime| {
        let Some((rows, metric)) = data.points().zip(data.metric()) else {
            return Err(Error::Invalid("random projections need dense features".into()));
        };
        FastOptics {
            min_samples,
            n_projections,
            seed,
            metric: &metric,
            runtime,
            ..FastOptics::new(min_samples)
        }
        .fit_points(rows)
    })?;
    Ok(Order::new(py, order))
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fit, module)?)?;
    module.add_function(wrap_pyfunction!(sweep, module)?)?;
    module.add_function(wrap_pyfunction!(fast_fit, module)?)?;
    Ok(())
}
