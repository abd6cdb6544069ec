//! Sparse features, which are searched a row at a time through an inverted index.

use super::given::{Comparer, Keys, RowSearch};
use crate::index::rows::{SparseRows, SparseTargets};
use crate::input::OwnedSparse;
use crate::metric::Formula;
use crate::metric::bits::Sets;
use crate::metric::prepare::{Geometry, check_finite};
use crate::metric::scale::Scale;
use crate::points::Duplicates;
use crate::runtime::{Workers, memory};
use crate::{Data, Error, Metric, Result, Sparse};

pub(super) struct SparseIndex {
    metric: Metric,
    pub targets: SparseTargets,
}

/// One for each value that is true.
fn flags(rows: Sparse) -> Result<Vec<f64>> {
    (0..rows.rows()).try_for_each(|row| check_finite(row, rows.row(row).1))?;
    memory::expect(rows.values().len(), size_of::<f64>())?;
    Ok(rows.values().iter().map(|&value| f64::from(value != 0.0)).collect())
}

impl SparseIndex {
    pub fn new(metric: Metric, rows: Sparse, workers: &Workers) -> Result<(Self, Duplicates)> {
        let (formula, values) = match metric {
            Metric::Boolean(metric) => {
                (Formula::Sets(Sets { metric, columns: rows.columns() }), flags(rows)?)
            }
            _ => Geometry::sparse(&metric, rows)
                .map(|(geometry, values)| (Formula::Numbers(geometry), values))?,
        };
        let matrix = OwnedSparse::like(rows, values)?;
        let duplicates =
            Duplicates::of_sparse(matrix.view(), |row| formula.collapses(row), workers)?;
        let targets = SparseTargets::new(formula, matrix, duplicates.distinct_rows()?)?;
        Ok((Self { metric, targets }, duplicates))
    }

    pub fn scale(&self) -> Scale {
        let Formula::Numbers(geometry) = &self.targets.formula else {
            return self.targets.formula.scale();
        };
        let rows = SparseRows::new(&self.targets, None);
        geometry
            .scale
            .fitted_to((1..self.targets.rows.len()).map(|target| rows.merged_key(0, target)))
    }

    pub fn search(&self) -> RowSearch<'_, &Self> {
        RowSearch {
            keys: Some(Keys::Rows(Box::new(SparseRows::new(&self.targets, None)))),
            comparer: self,
        }
    }
}

impl Comparer for &SparseIndex {
    fn compare(
        &self,
        queries: Data,
        workers: &Workers,
        work: &mut dyn FnMut(&Keys) -> Result<()>,
    ) -> Result<()> {
        let converted =
            queries.points().map(|rows| rows.to_sparse(usize::MAX, workers)).transpose()?.flatten();
        let rows = match (queries, &converted) {
            (Data::Sparse(rows, _), _) => rows,
            (_, Some(rows)) => rows.view(),
            _ => return Err(Error::Invalid("these are distances, where features are due".into())),
        };
        let values = match &self.targets.formula {
            Formula::Numbers(geometry) => geometry.sparse_queries(&self.metric, rows)?,
            Formula::Sets(_) => flags(rows)?,
        };
        let numbers: Vec<u32> = (0..rows.rows() as u32).collect();
        work(&Keys::Rows(Box::new(SparseRows::new(
            &self.targets,
            Some((rows.with_values(&values), &numbers)),
        ))))
    }
}
