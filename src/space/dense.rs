//! How dense rows of features are read, by a tree and by a scan alike.

use crate::metric::Formula;
use crate::metric::bits::Sets;
use crate::metric::prepare::Geometry;
use crate::points::{Form, Points};
use crate::runtime::Workers;
use crate::{BooleanMetric, Data, Error, Metric, Result};

/// A metric, resolved for the fitted rows, and the form in which it reads them.
pub(super) struct Reading {
    metric: Metric,
    pub formula: Formula,
    pub form: Form,
    /// The number of given columns.
    pub features: usize,
}

/// Whether the Hamming distance of these rows is that of their bits.
fn is_binary(rows: Points, workers: &Workers) -> Result<bool> {
    let is_binary = |values: &[f64]| {
        values.iter().fold(true, |all, &value| all & ((value == 0.0) | (value == 1.0)))
    };
    let (mut buffer, size) = (Vec::new(), rows.batch_size());
    for rows_of_batch in crate::runtime::spans(rows.rows(), size) {
        if !is_binary(rows.span(rows_of_batch, &mut buffer)?) {
            return Ok(false);
        }
        workers.advance(0)?;
    }
    Ok(true)
}

impl Reading {
    /// Zeros and ones under the Hamming distance are packed as bits, if it `may_pack` them.
    pub fn new(metric: Metric, given: Points, may_pack: bool, workers: &Workers) -> Result<Self> {
        let features = given.columns();
        let boolean = match metric {
            Metric::Boolean(metric) => Some(metric),
            Metric::Hamming if may_pack && is_binary(given, workers)? => {
                Some(BooleanMetric::Matching)
            }
            _ => None,
        };
        let (formula, form) = match boolean.map(|metric| Sets { metric, columns: features }) {
            Some(sets) => (Formula::Sets(sets), sets.pack(given, workers)?),
            None => {
                let (geometry, form) = Geometry::dense(&metric, given, workers)?;
                (Formula::Numbers(geometry), form)
            }
        };
        Ok(Self { metric, formula, form, features })
    }

    /// That of rows which are read where they are stored, so that they have no form here.
    pub fn of_spread(metric: Metric, geometry: Geometry) -> Self {
        let (features, form) = (geometry.columns(), Form::AsGiven);
        Self { metric, formula: Formula::Numbers(geometry), form, features }
    }

    pub fn is_too_coarse_for(&self, queries: Data, workers: &Workers) -> Result<bool> {
        match queries.points() {
            Some(rows)
                if self.metric == Metric::Hamming && matches!(self.formula, Formula::Sets(_)) =>
            {
                Ok(!is_binary(rows, workers)?)
            }
            _ => Ok(false),
        }
    }

    /// Checks new rows, and hands them to `work` in the form of the fitted ones.
    pub fn with_queries<T>(
        &self,
        queries: Data,
        workers: &Workers,
        work: impl FnOnce(Points) -> Result<T>,
    ) -> Result<T> {
        let given = queries.points().ok_or_else(|| {
            Error::Invalid("the fitted rows are dense, but the new ones are not".into())
        })?;
        let form = match &self.formula {
            Formula::Numbers(geometry) => geometry.dense_queries(&self.metric, given, workers)?,
            Formula::Sets(sets) => sets.pack(given, workers)?,
        };
        work(form.of(given))
    }
}
