//! A graph that serves several `min_samples`.
//!
//! The graph for one value serves every smaller one. Neighbourhoods only shrink, and an edge that
//! is longer than both ends' larger core distances, and lightest across a cut for the smaller ones,
//! is lightest across it for the larger ones too.

use super::Graph;
use crate::Result;
use crate::index::Index;
use crate::input::OwnedSparse;
use crate::metric::scale::Scale;
use crate::runtime::Workers;

/// All edges of a graph, with the levels of their lengths.
pub(crate) struct SharedEdges(pub OwnedSparse);

impl SharedEdges {
    pub fn new(graph: &Graph, index: &dyn Index, scale: Scale, workers: &Workers) -> Result<Self> {
        let count = |point| graph.edges(point).len();
        let fill = |point: usize, targets: &mut [u32], keys: &mut [f64]| {
            let edges = graph.edges(point);
            let all = edges.neighbours.iter().copied().chain(edges.long().map(|(to, _)| to));
            targets.iter_mut().zip(all).for_each(|(slot, target)| *slot = target);
            index.keys(point as u32, targets, keys)?;
            keys.iter_mut().for_each(|key| *key = scale.level(*key));
            Ok(())
        };
        OwnedSparse::square("graph", index.rows().len(), count, fill, workers).map(Self)
    }
}
