//! Principal components.

use faer::{ColRef, Mat, Side};

use crate::{Error, Result};

/// A weighted sum of outer products. Only the lower triangle is kept.
pub(super) struct Scatter(pub Mat<f64>);

/// Eigenvalues from the greatest down, and their unit eigenvectors, one after another.
pub(super) struct PrincipalComponents {
    pub variances: Vec<f64>,
    pub directions: Vec<f64>,
}

impl Scatter {
    pub fn new(columns: usize) -> Self {
        Self(Mat::zeros(columns, columns))
    }

    pub fn add(&mut self, vector: &[f64], weight: f64) {
        for (column, value) in vector.iter().enumerate() {
            let sums = self.0.col_as_slice_mut(column)[column..].iter_mut();
            sums.zip(&vector[column..]).for_each(|(sum, other)| *sum += weight * value * other);
        }
    }

    pub fn trace(&self) -> f64 {
        self.0.diagonal().column_vector().iter().sum()
    }

    /// `None` if the sum is zero. The eigenvalues are shares of the trace.
    pub fn components(mut self) -> Result<Option<PrincipalComponents>> {
        let columns = self.0.ncols();
        let trace = self.trace();
        if trace == 0.0 {
            return Ok(None);
        }
        for column in 0..columns {
            self.0.col_as_slice_mut(column).iter_mut().for_each(|sum| *sum /= trace);
        }
        let eigen = self.0.self_adjoint_eigen(Side::Lower).map_err(|cause| {
            Error::Invalid(format!(
                "the principal components of some rows were not found: {cause:?}"
            ))
        })?;
        let variances = (0..columns).rev().map(|rank| eigen.S()[rank].max(0.0)).collect();
        let mut directions = Vec::with_capacity(columns * columns);
        for rank in (0..columns).rev() {
            directions.extend(with_positive_peak(eigen.U().col(rank)));
        }
        Ok(Some(PrincipalComponents { variances, directions }))
    }
}

/// The vector or its opposite: the one whose largest component is positive.
pub(super) fn with_positive_peak(vector: ColRef<f64>) -> impl Iterator<Item = f64> {
    let largest = vector.iter().max_by(|a, b| a.abs().total_cmp(&b.abs()));
    let sign = largest.map_or(1.0, |value| value.signum());
    // Adding zero makes the two zeros one.
    vector.iter().map(move |value| sign * value + 0.0)
}
