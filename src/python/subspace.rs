//! The bindings of HiSC, DiSH and HiCO.

use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::call::{Call, Resources};
use super::integers::integers;
use super::source::dense;
use crate::{
    Dense, Dish, DishStrategy, Extent, Flat, FlatPredictor, FlatSearch, Hico, Hisc, Label,
    LevelOrder, Orientation, Reserved, SubspaceHierarchy,
};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// The facade's `Findings`: a walk and its clusters, as a dictionary of flat arrays.
#[derive(IntoPyObject)]
struct Findings<'py> {
    ordering: Array<'py, isize>,
    level: Array<'py, isize>,
    reachability: Array<'py, f64>,
    predecessor: Array<'py, isize>,
    labels: Array<'py, isize>,
    dimensionality: Array<'py, isize>,
    centroids: Array<'py, f64>,
    edges: Array<'py, isize>,
    spans: Array<'py, isize>,
    axes: Array<'py, isize>,
    directions: Array<'py, f64>,
    flats: Flats<'py>,
}

/// The facade's `Flats`: a [`FlatPredictor`], with the values of one flat after another.
#[derive(IntoPyObject, FromPyObject)]
#[pyo3(from_item_all)]
struct Flats<'py> {
    sizes: Array<'py, isize>,
    centroids: Array<'py, f64>,
    is_free: Array<'py, bool>,
    slopes: Array<'py, f64>,
    spreads: Array<'py, f64>,
    thickness: Array<'py, f64>,
    reach: Array<'py, f64>,
    exception_hashes: Array<'py, u64>,
    exception_labels: Array<'py, isize>,
}

impl<'py> Flats<'py> {
    fn new(py: Python<'py>, FlatPredictor { flats, exceptions }: FlatPredictor) -> Self {
        let joined =
            |part: fn(&Flat) -> &[f64]| flats.iter().map(part).collect::<Vec<_>>().concat();
        let (hashes, labels): (Vec<u64>, Vec<Label>) = exceptions.into_iter().unzip();
        Self {
            sizes: integers(py, flats.iter().map(|flat| flat.size).collect()),
            centroids: joined(|flat| &flat.centroid).into_pyarray(py),
            is_free: PyArray1::from_iter(py, flats.iter().flat_map(|flat| flat.is_free.clone())),
            slopes: joined(|flat| &flat.slopes).into_pyarray(py),
            spreads: joined(|flat| &flat.spreads).into_pyarray(py),
            thickness: PyArray1::from_iter(py, flats.iter().map(|flat| flat.thickness)),
            reach: PyArray1::from_iter(py, flats.iter().map(|flat| flat.reach)),
            exception_hashes: hashes.into_pyarray(py),
            exception_labels: integers(py, labels),
        }
    }

    /// `None` if the arrays do not suit each other, as in a damaged model.
    fn to_predictor(&self, columns: usize) -> Option<FlatPredictor> {
        let (centroids, spreads) = (self.centroids.to_vec().ok()?, self.spreads.to_vec().ok()?);
        let (thickness, reach) = (self.thickness.to_vec().ok()?, self.reach.to_vec().ok()?);
        let (is_free, slopes) = (self.is_free.to_vec().ok()?, self.slopes.to_vec().ok()?);
        let (mut flats, mut rest) = (Vec::new(), &slopes[..]);
        for (at, size) in self.sizes.to_vec().ok()?.into_iter().enumerate() {
            let span = at * columns..(at + 1) * columns;
            let is_free = is_free.get(span.clone())?.to_vec();
            let free = is_free.iter().filter(|&&is_free| is_free).count();
            let count = if slopes.is_empty() { 0 } else { free * (columns - free) };
            flats.push(Flat {
                size: size.try_into().ok()?,
                centroid: centroids.get(span.clone())?.to_vec(),
                is_free,
                slopes: rest.split_off(..count)?.to_vec(),
                spreads: spreads.get(span)?.to_vec(),
                thickness: *thickness.get(at)?,
                reach: *reach.get(at)?,
            });
        }
        let hashes = self.exception_hashes.to_vec().ok()?.into_iter();
        let exceptions =
            hashes.zip(self.exception_labels.to_vec().ok()?.into_iter().map(Label::from)).collect();
        Some(FlatPredictor { flats, exceptions })
    }
}

impl<'py> Findings<'py> {
    fn new(
        py: Python<'py>,
        points: Dense,
        order: LevelOrder,
        hierarchy: SubspaceHierarchy,
        resources: &Resources,
    ) -> PyResult<Self> {
        let predictor = Call::default()
            .run(py, resources, |runtime| FlatPredictor::new(points, &hierarchy, runtime))?;
        let [mut dimensionality, mut edges, mut spans, mut axes] = [const { Vec::new() }; 4];
        let (mut centroids, mut directions) = (Vec::new(), Vec::new());
        for (number, cluster) in hierarchy.clusters.into_iter().enumerate() {
            dimensionality.push(cluster.dimensionality);
            centroids.extend(cluster.centroid);
            edges.extend(cluster.parents.into_iter().flat_map(|parent| [number, parent]));
            spans.extend(cluster.span.into_iter().flatten());
            match cluster.extent {
                Extent::Axes(more) => axes.extend(more),
                Extent::Directions(more) => directions.extend(more),
            }
        }
        Ok(Self {
            ordering: integers(py, order.ordering),
            level: integers(py, order.level),
            reachability: order.reachability.into_pyarray(py),
            predecessor: integers(py, order.predecessor),
            labels: integers(py, hierarchy.labels),
            dimensionality: integers(py, dimensionality),
            centroids: centroids.into_pyarray(py),
            edges: integers(py, edges),
            spans: integers(py, spans),
            axes: integers(py, axes),
            directions: directions.into_pyarray(py),
            flats: Flats::new(py, predictor),
        })
    }
}

/// The facade's `HiscOptions`.
#[derive(FromPyObject)]
struct HiscOptions(usize, Option<f64>, Option<f64>, usize);

/// The facade's `DishOptions`.
#[derive(FromPyObject)]
struct DishOptions(f64, usize, bool);

/// The facade's `HicoOptions`.
#[derive(FromPyObject)]
struct HicoOptions(usize, usize, f64, f64, usize);

/// The facade's `SearchOptions`.
#[derive(FromPyObject)]
struct SearchOptions(bool, usize, bool);

#[pyfunction]
fn search_flats<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    options: SearchOptions,
    resources: Resources,
) -> PyResult<Findings<'py>> {
    let SearchOptions(is_axis_parallel, min_cluster_size, is_tree) = options;
    let orientation = if is_axis_parallel { Orientation::AxisParallel } else { Orientation::Any };
    let points = dense(&points)?;
    let fit = Call::default().run(py, &resources, |runtime| {
        FlatSearch { orientation, min_cluster_size, is_tree, runtime, reserved: Reserved }
            .fit(points)
    })?;
    Findings::new(py, points, fit.order, fit.hierarchy, &resources)
}

#[pyfunction]
fn predict_flats<'py>(
    py: Python<'py>,
    flats: Flats,
    points: PyReadonlyArray2<f64>,
    resources: Resources,
) -> PyResult<Array<'py, isize>> {
    let points = dense(&points)?;
    let predictor = flats.to_predictor(points.columns()).ok_or_else(|| {
        PyValueError::new_err("the flats of this model are damaged: fit it again")
    })?;
    let labels =
        Call::default().run(py, &resources, |runtime| predictor.predict(points, runtime))?;
    Ok(integers(py, labels))
}

#[pyfunction]
fn hisc<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    options: HiscOptions,
    resources: Resources,
) -> PyResult<(Findings<'py>, Array<'py, bool>, f64, f64)> {
    let HiscOptions(n_neighbors, alpha, parallel_tol, min_cluster_size) = options;
    let points = dense(&points)?;
    let fit = Call::default().run(py, &resources, |runtime| {
        Hisc { n_neighbors, alpha, parallel_tol, min_cluster_size, runtime, reserved: Reserved }
            .fit(points)
    })?;
    let findings = Findings::new(py, points, fit.order, fit.hierarchy, &resources)?;
    Ok((findings, fit.preference_vectors.into_pyarray(py), fit.alpha, fit.parallel_tol))
}

#[pyfunction]
fn dish<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    options: DishOptions,
    resources: Resources,
) -> PyResult<(Findings<'py>, Array<'py, bool>)> {
    let DishOptions(eps, min_samples, is_exhaustive) = options;
    let strategy = if is_exhaustive { DishStrategy::Exhaustive } else { DishStrategy::Greedy };
    let points = dense(&points)?;
    let fit = Call::default().run(py, &resources, |runtime| {
        Dish { eps, min_samples, strategy, runtime, reserved: Reserved }.fit(points)
    })?;
    Ok((
        Findings::new(py, points, fit.order, fit.hierarchy, &resources)?,
        fit.preference_vectors.into_pyarray(py),
    ))
}

#[pyfunction]
fn hico<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    options: HicoOptions,
    resources: Resources,
) -> PyResult<(Findings<'py>, Array<'py, isize>, Array<'py, f64>)> {
    let HicoOptions(n_neighbors, min_samples, alpha, delta, min_cluster_size) = options;
    let points = dense(&points)?;
    let fit = Call::default().run(py, &resources, |runtime| {
        Hico {
            n_neighbors,
            min_samples,
            alpha,
            delta,
            min_cluster_size,
            runtime,
            reserved: Reserved,
        }
        .fit(points)
    })?;
    let findings = Findings::new(py, points, fit.order, fit.hierarchy, &resources)?;
    Ok((findings, integers(py, fit.local_dimensionality), fit.local_directions.into_pyarray(py)))
}

pub(super) fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(search_flats, module)?)?;
    module.add_function(wrap_pyfunction!(predict_flats, module)?)?;
    module.add_function(wrap_pyfunction!(hisc, module)?)?;
    module.add_function(wrap_pyfunction!(dish, module)?)?;
    module.add_function(wrap_pyfunction!(hico, module)?)
}
