//! The cheapest offer that any fitted row makes to a new one.
//!
//! A fitted row `p` offers `max(core(p), d(p, q))` to each `q` within `max_eps`, rounded as in the
//! walk. Among equal offers the lowest row wins. [`offer`] holds that rule; the searches only decide
//! which pairs it need not see.

mod dense;
mod equal;
mod offer;

use std::cell::LazyCell;
use std::collections::HashMap;

use crate::error::ensure;
use crate::graph::sparse_words;
use crate::index::rows::{
    BitRows, Bits, Formula, FunctionRows, MatrixRows, Rows, SparseRows, Tolerance,
};
use crate::input::OwnedSparse;
use crate::metric::scale::{Scale, Shape};
use crate::runtime::{Workers, memory, spans};
use crate::space::sparse_geometry;
use crate::{BooleanMetric, Data, Error, Metric, NOISE, Result, Runtime, Sparse};
use dense::DenseTargets;
use equal::EqualRows;
use offer::{Cheapest, Offerers};

/// The cheapest offer to each new row.
#[derive(Debug, Clone, PartialEq)]
pub struct Prediction {
    /// The fitted row that makes it, or -1 if no core row is within `max_eps`.
    pub sources: Vec<isize>,
    /// Its reachability; infinite if there is none.
    pub reachability: Vec<f64>,
    /// The fitted row that equals the new one, or -1.
    pub equal_rows: Vec<isize>,
}

impl Prediction {
    /// The cluster that each new row joins, given the `labels` of the fitted rows, the level of
    /// each label, and the fit's [`first_copies`](crate::ClusterOrder::first_copies).
    ///
    /// A row that equals clustered rows takes one of their labels. Any other takes the label of the
    /// row that makes its cheapest offer, if that offer is within the cluster's level.
    ///
    /// # Errors
    /// If a fitted row has no label, or a label no level.
    pub fn labels(
        &self,
        labels: &[isize],
        levels: &[f64],
        first_copies: &[u32],
    ) -> Result<Vec<isize>> {
        let label = |row: isize| labels.get(row as usize).map_or(NOISE, |&label| label.max(NOISE));
        let rows = self.sources.iter().chain(&self.equal_rows);
        ensure!(
            rows.clone()
                .all(|&row| row < labels.len() as isize && label(row) < levels.len() as isize),
            "there must be a label for each fitted row, and a level for each label"
        );
        // Only xi and the cut part equal rows, so this is seldom needed.
        let of_copies = LazyCell::new(|| {
            let clustered = first_copies.iter().zip(labels).filter(|&(_, &label)| label >= 0);
            clustered.rev().collect::<HashMap<_, _>>()
        });
        let joined = |((&source, &offer), &equal): ((&isize, &f64), &isize)| {
            let of_copy =
                || first_copies.get(equal as usize).and_then(|first| of_copies.get(first));
            let own = Some(label(equal))
                .filter(|&label| label != NOISE)
                .or_else(|| of_copy().map(|&&label| label));
            let is_within =
                |label: &isize| levels.get(*label as usize).is_some_and(|&level| offer <= level);
            own.or(Some(label(source)).filter(is_within)).unwrap_or(NOISE)
        };
        Ok(self.sources.iter().zip(&self.reachability).zip(&self.equal_rows).map(joined).collect())
    }
}

fn with_equal(mut found: Vec<Cheapest>, rows: Vec<isize>) -> Vec<Cheapest> {
    found.iter_mut().zip(rows).for_each(|(found, row)| found.equal = row as u32);
    found
}

/// Finds where new rows would join a fit. It keeps its own copy of the fitted features.
///
/// ```
/// use optics_rs::{Dense, Optics, Predictor};
///
/// let fitted = Dense::new(&[0.0, 1.0, 10.0, 12.0], 1)?;
/// let optics = Optics::new(2);
/// let order = optics.fit(fitted)?;
/// let predictor = Predictor::new(fitted, &order.core_distances, optics.max_eps, optics.runtime)?;
/// let prediction = predictor.predict(Dense::new(&[4.0, 13.0], 1)?, optics.runtime)?;
/// assert_eq!(prediction.sources, [1, 3]);
/// assert_eq!(prediction.reachability, [3.0, 2.0]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
pub struct Predictor {
    targets: Targets,
    core_distances: Vec<f64>,
    max_eps: f64,
}

enum Targets {
    Dense(Box<DenseTargets>),
    Bits(Bits, BooleanMetric),
    Sparse(OwnedSparse, Metric),
    /// The new rows come as distances.
    Given,
}

impl Predictor {
    /// Indexes the data of a fit, whose core distances and `max_eps` these are. Precomputed
    /// distances are not read, so any with as many columns will do.
    ///
    /// # Errors
    /// If the data is unusable, there is not one core distance for each row, or memory runs out.
    pub fn new<'d>(
        fitted: impl Into<Data<'d>>,
        core_distances: &[f64],
        max_eps: f64,
        runtime: Runtime,
    ) -> Result<Self> {
        let (fitted, len) = (fitted.into(), core_distances.len());
        ensure!(
            max_eps >= 0.0 && core_distances.iter().all(|&distance| distance >= 0.0),
            "max_eps and core distances must not be negative or NaN"
        );
        ensure!(
            fitted.features().is_none() || fitted.rows() == len,
            "there are {len} core distances for {} rows",
            fitted.rows()
        );
        memory::expect(len + fitted.features().map_or(0, |_| fitted.size()), 16)?;
        let targets = runtime.run(fitted.size(), |workers| {
            Ok(match fitted {
                Data::Dense(rows, &Metric::Boolean(metric)) => {
                    Targets::Bits(Bits::pack(rows, workers)?, metric)
                }
                Data::Flags(rows, metric) => Targets::Bits(Bits::pack(rows, workers)?, metric),
                Data::Dense(rows, metric) => Targets::Dense(Box::new(DenseTargets::new(
                    rows,
                    metric,
                    core_distances,
                    max_eps,
                    workers,
                )?)),
                Data::Sparse(rows, metric) => Targets::Sparse(rows.into(), metric.clone()),
                _ => Targets::Given,
            })
        })?;
        Ok(Self { targets, core_distances: core_distances.to_vec(), max_eps })
    }

    /// The cheapest offers to `rows`, which are in the form of the fitted data. The metric is the
    /// fitted one. Precomputed distances have a column for each fitted row.
    ///
    /// # Errors
    /// If the rows are unusable or of another form, memory runs out, or the monitor says stop.
    pub fn predict<'d>(&self, rows: impl Into<Data<'d>>, runtime: Runtime) -> Result<Prediction> {
        let queries = rows.into();
        queries.check_targets(self.core_distances.len())?;
        let columns = match &self.targets {
            Targets::Dense(targets) => Some(targets.features),
            Targets::Bits(bits, _) => Some(bits.columns()),
            Targets::Sparse(rows, _) => Some(rows.view().columns()),
            Targets::Given => None,
        };
        let describe = |columns: Option<usize>| {
            columns.map_or("distances".into(), |columns| format!("{columns} features"))
        };
        ensure!(
            queries.features() == columns,
            "the fit had {}, but the new rows have {}",
            describe(columns),
            describe(queries.features())
        );
        memory::expect(queries.rows(), 2 * size_of::<Cheapest>())?;
        runtime.run(queries.size(), |workers| {
            workers.begin("predicting", queries.rows());
            let cheapest = self.search(queries, workers)?;
            Ok(Prediction {
                sources: cheapest.iter().map(Cheapest::source).collect(),
                reachability: cheapest.iter().map(|cheapest| cheapest.level).collect(),
                equal_rows: cheapest
                    .iter()
                    .map(|cheapest| cheapest.equal as i32 as isize)
                    .collect(),
            })
        })
    }

    fn search(&self, queries: Data, workers: &Workers) -> Result<Vec<Cheapest>> {
        let len = queries.rows();
        let plain = Scale::new(Shape::Identity, 1.0);
        let numbers = |len: usize| (0..len as u32).collect::<Vec<_>>();
        let by_rows =
            |rows: &dyn Rows, scale| self.offerers(scale, workers)?.along_rows(rows, len, workers);
        let by_bits = |queries: Bits, targets: &Bits, metric| {
            let (from, to) = (numbers(len), numbers(self.core_distances.len()));
            let words = |row| targets.row(row).iter();
            let equal = EqualRows::new(to.len(), words, workers)?.find(
                len,
                |row| queries.row(row).iter(),
                words,
                workers,
            )?;
            Ok(with_equal(
                by_rows(&BitRows::new(metric, (&queries, &from), (targets, &to))?, plain)?,
                equal,
            ))
        };
        match (&self.targets, queries) {
            (Targets::Dense(targets), Data::Dense(rows, _)) => targets.search(rows, workers),
            (Targets::Bits(targets, metric), Data::Dense(rows, _)) => {
                by_bits(Bits::pack(rows, workers)?, targets, *metric)
            }
            (Targets::Bits(targets, metric), Data::Flags(rows, _)) => {
                by_bits(Bits::pack(rows, workers)?, targets, *metric)
            }
            (Targets::Sparse(targets, metric), Data::Sparse(rows, _)) => {
                let targets = targets.view();
                let (geometry, target_values) = sparse_geometry(metric, targets)?;
                let values = match &geometry {
                    Some(geometry) => geometry.sparse_queries(metric, rows)?,
                    None => sparse_geometry(metric, rows)?.1,
                };
                let (from, to) = (numbers(len), numbers(targets.rows()));
                let (new, fitted) =
                    (rows.with_values(&values), targets.with_values(&target_values));
                let words = |row| sparse_words(fitted, row);
                let equal = EqualRows::new(to.len(), words, workers)?.find(
                    len,
                    |row| sparse_words(new, row),
                    words,
                    workers,
                )?;
                let rows = SparseRows::new(
                    Formula::of(metric, geometry.as_ref()),
                    (new, &from),
                    (fitted, &to),
                )?;
                Ok(with_equal(
                    by_rows(&rows, geometry.as_ref().map_or(plain, |geometry| geometry.scale))?,
                    equal,
                ))
            }
            (Targets::Given, Data::Matrix(matrix)) => by_rows(&MatrixRows::new(matrix), plain),
            (Targets::Given, Data::Matrix32(matrix)) => by_rows(&MatrixRows::new(matrix), plain),
            (Targets::Given, Data::Function(function)) => {
                by_rows(&FunctionRows::new(function, self.core_distances.len())?, plain)
            }
            (Targets::Given, Data::Graph(graph)) => {
                along_edges(&self.offerers(plain, workers)?, graph, workers)
            }
            _ => Err(Error::Invalid("the new rows are not in the form of the fitted ones".into())),
        }
    }

    /// All fitted rows, in their order.
    fn offerers(&self, scale: Scale, workers: &Workers) -> Result<Offerers> {
        let rows = (0..self.core_distances.len() as u32).collect();
        Offerers::new(
            rows,
            &self.core_distances,
            scale.rounding_like(&self.core_distances),
            self.max_eps,
            workers,
        )
    }
}

fn along_edges(offerers: &Offerers, graph: Sparse, workers: &Workers) -> Result<Vec<Cheapest>> {
    let tolerance = Tolerance::of(graph.values());
    let parts = workers.map(spans(graph.rows(), 256), |queries| {
        workers.advance(queries.len())?;
        let cheapest = |query| {
            let (targets, distances) = graph.row(query);
            let (mut cheapest, mut distances) = (offerers.nothing(), distances.to_vec());
            tolerance.check(query, Some(targets), &mut distances)?;
            cheapest.equal = offerers
                .equal_row(targets.iter().copied().zip(distances.iter().copied()), tolerance);
            for (&target, distance) in targets.iter().zip(distances) {
                offerers.consider(target as usize, distance, &mut cheapest);
            }
            Ok(cheapest)
        };
        queries.map(cheapest).collect::<Result<Vec<_>>>()
    })?;
    Ok(parts.concat())
}
