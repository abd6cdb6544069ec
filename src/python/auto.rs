//! The fit that needs no tuning, and the significance of clusters.

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::{Call, Resources};
use super::extract::{FittedOrdering, Tree};
use super::fit::Order;
use super::predict::Index;
use super::source::Source;
use crate::{AutoOptics, Extractor, Valley};

/// The facade's `ValleyArrays`.
#[derive(IntoPyObject, FromPyObject)]
#[pyo3(from_item_all)]
struct Valleys<'py> {
    rows: Bound<'py, PyArray1<isize>>,
    weights: Bound<'py, PyArray1<f64>>,
    significances: Bound<'py, PyArray1<f64>>,
}

impl<'py> Valleys<'py> {
    fn new(py: Python<'py>, valleys: &[Valley]) -> Self {
        Self {
            rows: PyArray1::from_iter(py, valleys.iter().map(|valley| valley.row as isize)),
            weights: PyArray1::from_iter(py, valleys.iter().map(|valley| valley.weight)),
            significances: PyArray1::from_iter(py, valleys.iter().map(|at| at.significance)),
        }
    }

    fn to_vec(&self) -> PyResult<Vec<Valley>> {
        let numbers = self.weights.to_vec()?.into_iter().zip(self.significances.to_vec()?);
        // A negative row becomes a huge one, which is refused.
        let valley =
            |(row, (weight, significance))| Valley { row: row as usize, weight, significance };
        Ok(self.rows.to_vec()?.into_iter().zip(numbers).map(valley).collect())
    }
}

/// The facade's `AutoFit`.
#[derive(IntoPyObject)]
struct AutoFit<'py> {
    order: Order<'py>,
    index: Index,
    tree: Tree<'py>,
    valleys: Valleys<'py>,
    min_samples: usize,
    n_neighbors: usize,
    intrinsic_dimension: f64,
    uses_communities: bool,
    has_background: bool,
}

#[pyfunction]
fn auto_fit<'py>(
    py: Python<'py>,
    source: Source,
    min_cluster_size: Option<usize>,
    sample_weight: Option<PyReadonlyArray1<f64>>,
    recall: f64,
    resources: Resources,
) -> PyResult<AutoFit<'py>> {
    let sample_weight = sample_weight.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let (fit, space) = source.run(py, &resources, |data, runtime| {
        AutoOptics { min_cluster_size, sample_weight, recall, runtime, ..AutoOptics::default() }
            .keeping_space(data)
    })?;
    Ok(AutoFit {
        min_samples: fit.order.min_samples,
        order: Order::new(py, fit.order),
        index: Index::of_fit(space),
        tree: Tree::new(py, fit.clustering)?,
        valleys: Valleys::new(py, &fit.valleys),
        n_neighbors: fit.n_neighbors,
        intrinsic_dimension: fit.intrinsic_dimension,
        uses_communities: fit.uses_communities,
        has_background: fit.has_background,
    })
}

#[pyfunction]
fn valleys<'py>(
    py: Python<'py>,
    order: FittedOrdering,
    resources: Resources,
) -> PyResult<Valleys<'py>> {
    let order = order.view()?;
    let found =
        Call::default().run(py, &resources, |runtime| Extractor { runtime, ..order }.valleys())?;
    Ok(Valleys::new(py, &found))
}

/// `parents` is by node, and -1 for a root.
#[pyfunction]
fn significances<'py>(
    owners: PyReadonlyArray1<'py, i32>,
    parents: PyReadonlyArray1<isize>,
    valleys: Valleys,
    sample_weight: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, owners, valleys) = (owners.py(), owners.as_slice()?, valleys.to_vec()?);
    let parents: Vec<_> = parents.as_slice()?.iter().map(|&at| usize::try_from(at).ok()).collect();
    let weights = sample_weight.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
    let found = py.detach(|| crate::extract::significances(owners, &parents, &valleys, weights))?;
    Ok(found.into_pyarray(py))
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(auto_fit, module)?)?;
    module.add_function(wrap_pyfunction!(valleys, module)?)?;
    module.add_function(wrap_pyfunction!(significances, module)?)?;
    Ok(())
}
