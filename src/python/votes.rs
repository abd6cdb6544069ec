//! Likeliest clusters, memberships, and the score of a clustering.

use std::sync::OnceLock;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::Resources;
use super::integers::{integers, view_as};
use super::predict::{Clusters, Reference};
use super::source::Source;
use crate::query::{self, get_or_try};
use crate::{Data, Label, Membership, Runtime};

/// The index of the clustered rows of one clustering. The first question fills it.
#[pyclass(frozen, module = "optics_rs._native")]
struct Voters(OnceLock<query::Voters>);

/// The arrays of a sparse matrix, in the order in which SciPy takes them.
type Compressed<'py> =
    (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<u32>>, Bound<'py, PyArray1<usize>>);

type Question<T> = fn(&query::Voters, Option<Data>, Data, &[Label], Runtime) -> crate::Result<T>;

impl Voters {
    fn ask<T: Send>(
        &self,
        question: Question<T>,
        reference: &Reference,
        clusters: &Clusters,
        rows: &Source,
        own_labels: &[Label],
    ) -> PyResult<T> {
        let query::Clusters { labels, levels, .. } = clusters.view()?;
        let weights = reference.density.optics()?.sample_weight;
        reference.compare(rows, |features, queries, runtime| {
            let make = || query::Voters::new(features, labels, levels, weights, runtime);
            question(get_or_try(&self.0, make)?, features, queries, own_labels, runtime)
        })
    }
}

#[pymethods]
impl Voters {
    #[new]
    fn new() -> Self {
        Self(OnceLock::new())
    }

    /// `labels` are those of the rows.
    fn assign<'py>(
        &self,
        reference: Reference,
        clusters: Clusters,
        rows: Source,
        labels: PyReadonlyArray1<'py, isize>,
    ) -> PyResult<Bound<'py, PyArray1<isize>>> {
        let found =
            self.ask(query::Voters::assign, &reference, &clusters, &rows, view_as(&labels)?)?;
        Ok(integers(labels.py(), found))
    }

    fn predict<'py>(
        &self,
        reference: Reference,
        clusters: Clusters<'py>,
        rows: Source,
    ) -> PyResult<Bound<'py, PyArray1<isize>>> {
        let view @ query::Clusters { labels, levels, .. } = clusters.view()?;
        let weights = reference.density.optics()?.sample_weight;
        let found = reference.run(&rows, |fitted, features, queries, runtime| {
            let make = || query::Voters::new(features, labels, levels, weights, runtime);
            get_or_try(&self.0, make)?.predict(fitted, features, queries, view, runtime)
        })?;
        Ok(integers(clusters.labels.py(), found))
    }

    /// `labels` are those of the rows.
    fn membership<'py>(
        &self,
        reference: Reference,
        clusters: Clusters,
        rows: Source,
        labels: PyReadonlyArray1<'py, isize>,
    ) -> PyResult<Compressed<'py>> {
        let (py, own) = (labels.py(), view_as(&labels)?);
        let Membership { offsets, labels, values } =
            self.ask(query::Voters::membership, &reference, &clusters, &rows, own)?;
        Ok((values.into_pyarray(py), labels.into_pyarray(py), offsets.into_pyarray(py)))
    }
}

#[pyfunction]
fn validity_score(
    source: Source,
    labels: PyReadonlyArray1<isize>,
    sample_weight: Option<PyReadonlyArray1<f64>>,
    resources: Resources,
) -> PyResult<f64> {
    let (py, labels) = (labels.py(), view_as(&labels)?);
    let weights = sample_weight.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    source
        .run(py, &resources, |data, runtime| crate::validity_score(data, labels, weights, runtime))
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Voters>()?;
    module.add_function(wrap_pyfunction!(validity_score, module)?)
}
