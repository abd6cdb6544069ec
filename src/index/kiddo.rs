//! Nearest and radius queries for single points in two to four dimensions, by `kiddo`.
//!
//! The keys are squared Euclidean. `kiddo` only names the points: its own sums may differ from the
//! kernel's in the last places, so radii get a margin and callers compute the keys themselves.

use std::num::NonZeroUsize;

use kiddo::{ImmutableKdTree, SquaredEuclidean};

use super::blocks::Blocks;
use crate::runtime::memory;
use crate::{Error, Result};

/// Far more than the rounding of any sum or bound in a search.
const MARGIN: f64 = 1.0 + 1e-12;

pub(crate) trait PointQueries: Send + Sync {
    /// A point that is nearest, give or take rounding.
    fn nearest(&self, query: &[f64]) -> u32;

    /// A key within which at least `count` points lie, give or take rounding.
    fn reach(&self, query: &[f64], count: NonZeroUsize) -> f64;

    /// Sets `points` to all that are within `key`, and perhaps a few just beyond it.
    fn within(&self, query: &[f64], key: f64, points: &mut Vec<u32>);
}

/// A build cannot be interrupted, and this many points take about a quarter of a second.
const MOST_POINTS: usize = 1 << 21;

/// Whether [`index`] takes these points. With more columns, it gains nothing for a second tree.
pub(crate) fn suits(points: usize, columns: usize) -> bool {
    points <= MOST_POINTS && matches!(columns, 2..=4)
}

/// Indexes the points of our own tree.
pub(crate) fn index(points: &Blocks) -> Result<Box<dyn PointQueries>> {
    memory::expect(points.len, 160)?;
    match points.columns {
        2 => build::<2>(points),
        3 => build::<3>(points),
        _ => build::<4>(points),
    }
}

fn build<const K: usize>(points: &Blocks) -> Result<Box<dyn PointQueries>> {
    let values: Vec<f64> = (0..points.len).flat_map(|point| points.point(point)).collect();
    let tree = ImmutableKdTree::<f64, K>::new_from_slice(values.as_chunks().0)
        .map_err(|cause| Error::Invalid(format!("cannot index the rows: {cause}")))?;
    Ok(Box::new(tree))
}

fn fixed<const K: usize>(row: &[f64]) -> &[f64; K] {
    row.try_into().expect("rows have the columns that the tree was chosen for")
}

impl<const K: usize> PointQueries for ImmutableKdTree<f64, K> {
    fn nearest(&self, query: &[f64]) -> u32 {
        self.query(fixed(query)).nearest_one::<SquaredEuclidean<f64>>().execute().item
    }

    fn reach(&self, query: &[f64], count: NonZeroUsize) -> f64 {
        let found = self.query(fixed(query)).nearest_n::<SquaredEuclidean<f64>>(count).execute();
        found.last().map_or(0.0, |last| last.distance * MARGIN)
    }

    fn within(&self, query: &[f64], key: f64, points: &mut Vec<u32>) {
        points.clear();
        self.query(fixed(query))
            .within::<SquaredEuclidean<f64>>((key * MARGIN + f64::MIN_POSITIVE).min(f64::MAX))
            .unsorted()
            .visit(|found| points.push(found.item));
    }
}
