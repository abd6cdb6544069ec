//! Nearest and radius queries for single points in two or three dimensions, by `kiddo`.
//!
//! The keys are squared Euclidean. `kiddo` only names the points: its own sums may differ from the
//! kernel's in the last places, so radii get a margin and callers compute the keys themselves.

use kiddo::{ImmutableKdTree, SquaredEuclidean};

use super::blocks::Blocks;
use crate::runtime::memory;
use crate::{Error, Result};

/// Far more than the rounding of any sum or bound in a search.
const MARGIN: f64 = 1.0 + 1e-12;

pub(crate) trait PointQueries: Send + Sync {
    /// A point that is nearest, give or take rounding.
    fn nearest(&self, query: &[f64]) -> u32;

    /// Sets `points` to all that are within `key`, and perhaps a few just beyond it.
    fn within(&self, query: &[f64], key: f64, points: &mut Vec<u32>);
}

/// A build cannot be interrupted, and this many points take about a quarter of a second.
const MOST_POINTS: usize = 1 << 21;

/// Whether [`index`] takes these points. With more columns, the boxes of our tree prune better.
pub(crate) fn suits(points: usize, columns: usize) -> bool {
    points <= MOST_POINTS && matches!(columns, 2 | 3)
}

/// Indexes the points of our own tree.
pub(crate) fn index(points: &Blocks) -> Result<Box<dyn PointQueries>> {
    memory::expect(points.len, 160)?;
    if points.columns == 2 { build::<2>(points) } else { build::<3>(points) }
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

    fn within(&self, query: &[f64], key: f64, points: &mut Vec<u32>) {
        points.clear();
        self.query(fixed(query))
            .within::<SquaredEuclidean<f64>>((key * MARGIN + f64::MIN_POSITIVE).min(f64::MAX))
            .unsorted()
            .visit(|found| points.push(found.item));
    }
}
