//! Neighbour search.
//!
//! An index numbers its *points* in an order of its own, and answers in keys (see
//! [`Scale`](crate::metric::scale::Scale)). [`tree`] prunes by bounding boxes; [`scan`] looks at
//! all pairs, a tile at a time; [`rows`] gives one row of keys at a time, for data that suits
//! neither.

pub(crate) mod blocks;
pub(crate) mod costs;
pub(crate) mod kiddo;
pub(crate) mod offer;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod tree;

use crate::Result;
use crate::neighbours::{Budget, Components, Density, Edge, Findings, Neighbourhoods};
use crate::runtime::Workers;

/// What the graph needs of a search structure. Keys must be symmetric.
pub(crate) trait Index: Sync {
    /// The input row of each point.
    fn rows(&self) -> &[u32];

    /// The index as a tree, which can answer questions about neighbourhoods that are not stored.
    fn as_tree(&self) -> Option<&tree::Tree> {
        None
    }

    /// Sets `keys[i]` to the key between `point` and `others[i]`.
    fn keys(&self, point: u32, others: &[u32], keys: &mut [f64]) -> Result<()>;

    /// Sets the key of each edge. Edges into one point should be consecutive.
    fn measure(&self, edges: &mut [Edge]) -> Result<()> {
        let (mut sources, mut keys) = (Vec::new(), Vec::new());
        for edges in edges.chunk_by_mut(|a, b| a.to == b.to) {
            sources.clear();
            sources.extend(edges.iter().map(|edge| edge.from));
            keys.resize(edges.len(), 0.0);
            self.keys(edges[0].to, &sources, &mut keys)?;
            edges.iter_mut().zip(&keys).for_each(|(edge, &key)| edge.key = key);
        }
        Ok(())
    }

    /// The neighbourhoods of all points, unless they exceed the budget.
    fn neighbourhoods(
        &self,
        density: &Density,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>>;

    /// Finds each unlisted edge from the `searchers`, which are in ascending order, that leaves
    /// its component and is within the component's bound, and raises their floors. Stops early if the budget is spent.
    fn lightest_edges(
        &self,
        searchers: &[u32],
        components: &Components,
        workers: &Workers,
    ) -> Result<Vec<Findings>>;
}
