//! Functions that read clusters off an ordering.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::call::{Call, Resources};
use super::integers::{Integers, integers, view_as};
use super::source::Source;
use crate::{
    Clustering, Extractor, Hdbscan, Label, Merge, Node, OptionalIndex, Plot, Reserved, Selection,
    Xi,
};

pub(super) type Floats<'py> = Bound<'py, PyArray1<f64>>;
type Pairs<'py> = Bound<'py, PyArray2<isize>>;

fn pairs(py: Python, values: Vec<[usize; 2]>) -> PyResult<Pairs> {
    let shape = [values.len(), 2];
    integers(py, values.into_flattened()).reshape(shape)
}

/// Runs `job` on the plot of these arrays, without the GIL.
fn on_plot<T: Send>(
    ordering: &PyReadonlyArray1<isize>,
    reachability: &PyReadonlyArray1<f64>,
    job: impl FnOnce(Plot) -> crate::Result<T> + Send,
) -> PyResult<T> {
    let (rows, reachability) = (view_as(ordering)?, reachability.as_slice()?);
    let py = ordering.py();
    let plot = py.detach(|| Plot::new(rows, reachability))?;
    py.check_signals()?;
    Ok(py.detach(|| job(plot))?)
}

#[pyfunction]
pub(super) fn cut<'py>(
    ordering: PyReadonlyArray1<'py, isize>,
    reachability: PyReadonlyArray1<f64>,
    core_distances: PyReadonlyArray1<f64>,
    eps: f64,
) -> PyResult<(Integers<'py>, f64)> {
    let core_distances = core_distances.as_slice()?;
    let (labels, level) =
        on_plot(&ordering, &reachability, |plot| plot.cut_with_level(core_distances, eps))?;
    Ok((integers(ordering.py(), labels), level))
}

/// The facade's `Xi`.
#[derive(FromPyObject)]
pub(super) struct XiOptions {
    xi: f64,
    min_samples: usize,
    min_cluster_size: usize,
    predecessor_correction: bool,
}

impl From<XiOptions> for Xi {
    fn from(
        XiOptions { xi, min_samples, min_cluster_size, predecessor_correction }: XiOptions,
    ) -> Self {
        Self { xi, min_samples, min_cluster_size, predecessor_correction, reserved: Reserved }
    }
}

#[pyfunction]
pub(super) fn xi<'py>(
    ordering: PyReadonlyArray1<'py, isize>,
    reachability: PyReadonlyArray1<f64>,
    predecessor: PyReadonlyArray1<isize>,
    options: XiOptions,
) -> PyResult<(Integers<'py>, Pairs<'py>)> {
    let (py, predecessor) = (ordering.py(), view_as(&predecessor)?);
    let clusters = on_plot(&ordering, &reachability, |plot| plot.xi(predecessor, options.into()))?;
    Ok((integers(py, clusters.labels), pairs(py, clusters.hierarchy)?))
}

/// The arguments of the facade's `Clustering`.
#[derive(IntoPyObject)]
pub(super) struct Tree<'py> {
    labels: Integers<'py>,
    levels: Floats<'py>,
    owners: Bound<'py, PyArray1<i32>>,
    edges: Pairs<'py>,
    node_labels: Integers<'py>,
    spans: Pairs<'py>,
    split_levels: Floats<'py>,
    stabilities: Floats<'py>,
    probabilities: Option<Floats<'py>>,
}

impl<'py> Tree<'py> {
    pub fn new(py: Python<'py>, clustering: Clustering) -> PyResult<Self> {
        let nodes = clustering.nodes.iter();
        let floats = |value: fn(&Node) -> Option<f64>| {
            PyArray1::from_iter(py, nodes.clone().map(|node| value(node).unwrap_or(f64::NAN)))
        };
        let edges =
            nodes.clone().enumerate().filter_map(|(child, node)| Some([child, node.parent?]));
        let labels = nodes.clone().map(|node| Label::from(node.label).0);
        Ok(Self {
            levels: floats(|node| Some(node.level)),
            split_levels: floats(|node| node.split_level),
            stabilities: floats(|node| node.stability),
            edges: pairs(py, edges.collect())?,
            node_labels: PyArray1::from_iter(py, labels),
            spans: pairs(py, nodes.map(|node| node.span).collect())?,
            labels: integers(py, clustering.labels),
            owners: clustering.owners.into_pyarray(py),
            probabilities: clustering.probabilities.map(|values| values.into_pyarray(py)),
        })
    }
}

/// The facade's `FittedOrdering`.
#[derive(FromPyObject)]
pub(super) struct FittedOrdering<'py> {
    ordering: PyReadonlyArray1<'py, isize>,
    core_distances: PyReadonlyArray1<'py, f64>,
    reachability: PyReadonlyArray1<'py, f64>,
    predecessor: PyReadonlyArray1<'py, isize>,
    border_distances: PyReadonlyArray1<'py, f64>,
    border_sources: PyReadonlyArray1<'py, isize>,
    first_copies: PyReadonlyArray1<'py, u32>,
    min_samples: usize,
    sample_weight: Option<PyReadonlyArray1<'py, f64>>,
}

impl FittedOrdering<'_> {
    pub fn view(&self) -> PyResult<Extractor<'_>> {
        Ok(Extractor {
            ordering: view_as(&self.ordering)?,
            core_distances: self.core_distances.as_slice()?,
            reachability: self.reachability.as_slice()?,
            predecessor: view_as(&self.predecessor)?,
            border_distances: self.border_distances.as_slice()?,
            border_sources: view_as(&self.border_sources)?,
            first_copies: self.first_copies.as_slice()?,
            min_samples: self.min_samples,
            sample_weight: self
                .sample_weight
                .as_ref()
                .map(PyReadonlyArray1::as_slice)
                .transpose()?,
            runtime: Default::default(),
            reserved: Reserved,
        })
    }
}

/// The facade's `Fitted`.
#[derive(FromPyObject)]
struct Fitted<'py> {
    order: FittedOrdering<'py>,
    resources: Resources,
}

impl<'py> Fitted<'py> {
    fn py(&self) -> Python<'py> {
        self.order.ordering.py()
    }

    /// Runs `job` without the GIL.
    fn run<T: Send>(&self, job: impl FnOnce(Extractor) -> crate::Result<T> + Send) -> PyResult<T> {
        let order = self.order.view()?;
        Call::default()
            .run(self.py(), &self.resources, |runtime| job(Extractor { runtime, ..order }))
    }

    fn tree(
        &self,
        job: impl FnOnce(Extractor) -> crate::Result<Clustering> + Send,
    ) -> PyResult<Tree<'py>> {
        Tree::new(self.py(), self.run(job)?)
    }
}

/// The facade's `Hdbscan`.
#[derive(FromPyObject)]
struct HdbscanOptions {
    min_cluster_size: usize,
    selects_leaves: bool,
    cluster_selection_epsilon: f64,
    allow_single_cluster: bool,
    max_cluster_size: Option<usize>,
}

#[pyfunction]
fn extract_hdbscan(fitted: Fitted, options: HdbscanOptions) -> PyResult<Tree> {
    let options = Hdbscan {
        min_cluster_size: options.min_cluster_size,
        cluster_selection_method: if options.selects_leaves {
            Selection::Leaf
        } else {
            Selection::ExcessOfMass
        },
        cluster_selection_epsilon: options.cluster_selection_epsilon,
        allow_single_cluster: options.allow_single_cluster,
        max_cluster_size: options.max_cluster_size,
        reserved: Reserved,
    };
    fitted.tree(|order| order.hdbscan(options))
}

#[pyfunction]
fn extract_xi(fitted: Fitted, options: XiOptions) -> PyResult<(Tree, Pairs)> {
    let (clustering, hierarchy) = fitted.run(|order| order.xi_with_hierarchy(options.into()))?;
    Ok((Tree::new(fitted.py(), clustering)?, pairs(fitted.py(), hierarchy)?))
}

#[pyfunction]
fn extract_dbscan(fitted: Fitted, eps: f64) -> PyResult<Tree> {
    fitted.tree(|order| order.dbscan(eps))
}

#[pyfunction]
fn extract_local_maxima(fitted: Fitted, min_cluster_size: usize, ratio: f64) -> PyResult<Tree> {
    fitted.tree(|order| order.local_maxima(min_cluster_size, ratio))
}

#[pyfunction]
fn extract_n_clusters(
    fitted: Fitted,
    n_clusters: usize,
    min_cluster_size: usize,
) -> PyResult<Tree> {
    fitted.tree(|order| order.n_clusters(n_clusters, min_cluster_size))
}

#[pyfunction]
fn regroup<'py>(
    fitted: Fitted<'py>,
    labels: PyReadonlyArray1<isize>,
    levels: PyReadonlyArray1<f64>,
    n_clusters: usize,
    min_cluster_size: Option<usize>,
) -> PyResult<Tree<'py>> {
    let (labels, levels) = (view_as(&labels)?, levels.as_slice()?);
    fitted.tree(|order| order.regroup_labels(labels, levels, n_clusters, min_cluster_size))
}

/// `ends` holds the first and the last position of one range after another.
#[pyfunction]
fn extract_ranges<'py>(fitted: Fitted<'py>, ends: PyReadonlyArray1<isize>) -> PyResult<Tree<'py>> {
    let (ranges, _) = view_as::<usize>(&ends)?.as_chunks();
    fitted.tree(|order| order.ranges(ranges))
}

#[pyfunction]
fn dbscan_star(fitted: Fitted, cut_distance: f64, min_cluster_size: usize) -> PyResult<Integers> {
    let labels = fitted.run(|order| order.dbscan_star(cut_distance, min_cluster_size))?;
    Ok(integers(fitted.py(), labels))
}

#[pyfunction]
fn glosh(fitted: Fitted, min_cluster_size: usize) -> PyResult<Floats> {
    Ok(fitted.run(|order| order.glosh(min_cluster_size))?.into_pyarray(fitted.py()))
}

#[pyfunction]
fn new_glosh<'py>(
    fitted: Fitted<'py>,
    nearest: PyReadonlyArray1<isize>,
    distances: PyReadonlyArray1<f64>,
    min_cluster_size: usize,
) -> PyResult<Floats<'py>> {
    let (nearest, distances) = (view_as(&nearest)?, distances.as_slice()?);
    let scores = fitted.run(|order| order.glosh_of(nearest, distances, min_cluster_size))?;
    Ok(scores.into_pyarray(fitted.py()))
}

#[pyfunction]
fn exemplars<'py>(
    fitted: Fitted<'py>,
    labels: PyReadonlyArray1<isize>,
    n_clusters: usize,
    n: usize,
) -> PyResult<Vec<Integers<'py>>> {
    let labels = view_as(&labels)?;
    let found = fitted.run(|order| order.exemplars(labels, n_clusters, n))?;
    Ok(found.into_iter().map(|rows| integers(fitted.py(), rows)).collect())
}

/// The rows, or -1, and the lengths.
#[pyfunction]
fn nearest_clustered<'py>(
    fitted: Fitted<'py>,
    labels: PyReadonlyArray1<isize>,
) -> PyResult<(Integers<'py>, Floats<'py>)> {
    let labels = view_as(&labels)?;
    let found = fitted.run(|order| order.nearest_clustered(labels))?.into_iter();
    let (rows, lengths): (Vec<_>, Vec<_>) = found
        .map(|at| {
            at.map_or((OptionalIndex::NONE, f64::INFINITY), |(row, length)| {
                (OptionalIndex::new(row), length)
            })
        })
        .unzip();
    Ok((integers(fitted.py(), rows), lengths.into_pyarray(fitted.py())))
}

#[pyfunction]
fn linkage(fitted: Fitted) -> PyResult<Bound<PyArray2<f64>>> {
    let as_row = |Merge { parts: [a, b], level, size }| [a as f64, b as f64, level, size as f64];
    let rows: Vec<_> = fitted.run(|order| order.linkage())?.into_iter().map(as_row).collect();
    let shape = [rows.len(), 4];
    rows.into_flattened().into_pyarray(fitted.py()).reshape(shape)
}

#[pyfunction]
fn medoid(source: Source, weights: PyReadonlyArray1<f64>, resources: Resources) -> PyResult<usize> {
    let (call, py, weights) = (Call::default(), weights.py(), weights.as_slice()?);
    source.with_data(&call, |data| {
        call.run(py, &resources, |runtime| crate::medoid(data, weights, runtime))
    })
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cut, module)?)?;
    module.add_function(wrap_pyfunction!(xi, module)?)?;
    module.add_function(wrap_pyfunction!(extract_xi, module)?)?;
    module.add_function(wrap_pyfunction!(extract_dbscan, module)?)?;
    module.add_function(wrap_pyfunction!(extract_hdbscan, module)?)?;
    module.add_function(wrap_pyfunction!(extract_local_maxima, module)?)?;
    module.add_function(wrap_pyfunction!(extract_n_clusters, module)?)?;
    module.add_function(wrap_pyfunction!(regroup, module)?)?;
    module.add_function(wrap_pyfunction!(extract_ranges, module)?)?;
    module.add_function(wrap_pyfunction!(dbscan_star, module)?)?;
    module.add_function(wrap_pyfunction!(glosh, module)?)?;
    module.add_function(wrap_pyfunction!(new_glosh, module)?)?;
    module.add_function(wrap_pyfunction!(exemplars, module)?)?;
    module.add_function(wrap_pyfunction!(nearest_clustered, module)?)?;
    module.add_function(wrap_pyfunction!(linkage, module)?)?;
    module.add_function(wrap_pyfunction!(medoid, module)?)?;
    Ok(())
}
