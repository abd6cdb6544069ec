//! The cheapest offer that any fitted row makes to a new one.
//!
//! A fitted row `p` offers `max(core(p), d(p, q))` to each `q` within `max_eps`, rounded as in the
//! walk. Among equal offers the lowest row wins.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Fitted;
use crate::error::ensure;
use crate::index::offer::Cheapest;
use crate::runtime::{Workers, memory};
use crate::{Data, Dense, Label, Metric, NOISE, Optics, OptionalIndex, Result, Runtime};

/// The cheapest offer to each new row.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The fitted row that makes it; none if no core row is within `max_eps`.
    pub sources: Vec<OptionalIndex>,
    /// Its reachability; infinite if there is none.
    pub reachability: Vec<f64>,
    /// The fitted row that equals the new one, if any does.
    pub equal_rows: Vec<OptionalIndex>,
}

/// What gives new rows their labels.
#[derive(Clone, Copy)]
pub(crate) struct Clusters<'a> {
    /// By fitted row.
    pub labels: &'a [Label],
    /// By label.
    pub levels: &'a [f64],
    /// By fitted row: a level that takes the place of its label's, and is no higher. It may be empty.
    pub row_levels: &'a [f64],
    pub first_copies: &'a [u32],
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
        labels: &[Label],
        levels: &[f64],
        first_copies: &[u32],
    ) -> Result<Vec<Label>> {
        self.labels_in(Clusters { labels, levels, row_levels: &[], first_copies })
    }

    pub(crate) fn labels_in(&self, clusters: Clusters) -> Result<Vec<Label>> {
        let Clusters { labels, levels, row_levels, first_copies } = clusters;
        let label = |row: OptionalIndex| row.get().map_or(NOISE, |row| labels[row].max(NOISE));
        let is_known = |&row: &OptionalIndex| {
            row.get() < Some(labels.len()) && label(row).cluster() < Some(levels.len())
        };
        ensure!(
            self.sources.iter().chain(&self.equal_rows).all(is_known),
            "there must be a label for each fitted row, and a level for each label"
        );
        // Only xi and the cut part equal rows, so this is seldom needed.
        let of_copies = LazyCell::new(|| {
            let clustered = first_copies.iter().zip(labels).filter(|(_, label)| !label.is_noise());
            clustered.rev().collect::<HashMap<_, _>>()
        });
        let joined = |((&source, &offer), &equal): ((&OptionalIndex, &f64), &OptionalIndex)| {
            let of_copy = || {
                let first = first_copies.get(equal.get()?)?;
                of_copies.get(first).map(|&&label| label)
            };
            let own = Some(label(equal)).filter(|&label| label != NOISE).or_else(of_copy);
            let row_level = source.get().and_then(|row| row_levels.get(row));
            let is_within = |label: &Label| {
                label.cluster().is_some_and(|at| offer <= *row_level.unwrap_or(&levels[at]))
            };
            own.or(Some(label(source)).filter(is_within)).unwrap_or(NOISE)
        };
        Ok(self.sources.iter().zip(&self.reachability).zip(&self.equal_rows).map(joined).collect())
    }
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
    rows: Kept,
    fitted: Fitted,
}

/// A copy of the fitted rows, where their space does not hold them.
enum Kept {
    Nothing,
    Double(Vec<f64>, usize, Metric),
    Single(Vec<f32>, usize, Metric),
}

impl Kept {
    /// Rows that lose nothing by it are kept in single precision.
    fn of(data: Data, workers: &Workers) -> Result<Self> {
        let Some((rows, metric)) = data.points().zip(data.metric()) else {
            return Ok(Self::Nothing);
        };
        let is_lossless = AtomicBool::new(true);
        let single = rows.convert(rows.columns(), workers, |_, rows, copy: &mut [f32]| {
            copy.iter_mut().zip(rows).for_each(|(copy, &value)| *copy = value as f32);
            is_lossless.fetch_and(
                copy.iter().zip(rows).all(|(&copy, &value)| f64::from(copy) == value),
                Relaxed,
            );
            Ok(())
        })?;
        Ok(if is_lossless.into_inner() {
            Self::Single(single, rows.columns(), metric)
        } else {
            drop(single);
            Self::Double(rows.to_vec(workers)?, rows.columns(), metric)
        })
    }

    fn with_data<T>(&self, work: impl FnOnce(Option<Data>) -> Result<T>) -> Result<T> {
        match self {
            Self::Nothing => work(None),
            Self::Double(values, columns, metric) => {
                work(Some(Data::Dense(Dense::new(values, *columns)?, metric)))
            }
            Self::Single(values, columns, metric) => {
                work(Some(Data::Stored(&Dense::new(values, *columns)?, metric)))
            }
        }
    }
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
        let data = fitted.into();
        runtime.run(data.size(), |workers| {
            let features = data.features().map(|_| data);
            let optics =
                Optics { max_eps, ..Optics::new(core_distances.len().min(TYPICAL_MIN_SAMPLES)) };
            let fitted = Fitted::open(features, &optics, core_distances, workers)?;
            Ok(Self { rows: Kept::of(data, workers)?, fitted })
        })
    }

    /// The cheapest offers to `rows`, which are in the form of the fitted data. The metric is the
    /// fitted one. Precomputed distances have a column for each fitted row.
    ///
    /// # Errors
    /// If the rows are unusable or of another form, memory runs out, or the monitor says stop.
    pub fn predict<'d>(&self, rows: impl Into<Data<'d>>, runtime: Runtime) -> Result<Prediction> {
        self.rows.with_data(|fitted| self.fitted.predict(fitted, rows.into(), runtime))
    }
}

/// The planner's guess, where a fit's own is not known.
const TYPICAL_MIN_SAMPLES: usize = 5;

impl Fitted {
    /// `fitted` is the features that the space was made of.
    pub fn predict(
        &self,
        fitted: Option<Data>,
        queries: Data,
        runtime: Runtime,
    ) -> Result<Prediction> {
        memory::expect(queries.rows(), 3 * size_of::<Cheapest>())?;
        self.with_queries(fitted, queries, runtime, |this, space, workers| {
            let found = space.search.cheapest(queries, &this.offerers, workers)?;
            Ok(Prediction {
                sources: workers
                    .tabulate(found.len(), |at| OptionalIndex::of_row(found[at].row))?,
                reachability: workers.tabulate(found.len(), |at| found[at].level)?,
                equal_rows: workers
                    .tabulate(found.len(), |at| OptionalIndex::of_row(found[at].equal.1))?,
            })
        })
    }
}
