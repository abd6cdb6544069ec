//! Offers along the edges of the sparse graph that stands for all pairs.

use super::ClusterOrder;
use super::parts::walk_parts;
use super::sources::settle_ties;
use super::walk::{Offers, Seeds, walk};
use crate::Result;
use crate::graph::Graph;
use crate::index::Index;
use crate::neighbours::Density;
use crate::points::Groups;
use crate::runtime::Workers;

/// The walk on the graph of `index`: in parts if it has been cut into some, and else in one piece.
pub(crate) fn walk_graph(
    mut graph: Graph,
    index: Option<&dyn Index>,
    density: &Density,
    groups: &Groups,
    workers: &Workers,
) -> Result<ClusterOrder> {
    let open_ties = std::mem::take(&mut graph.open_ties);
    let mut order = match graph.parts.take() {
        Some(parts) => walk_parts(graph, parts, groups, workers)?,
        None => walk(graph, groups, workers)?,
    };
    if !open_ties.points.is_empty() || !open_ties.plateaus.is_empty() {
        let tree = index.and_then(Index::as_tree).expect("only a tree leaves ties open");
        settle_ties(&mut order, open_ties, (tree, groups), density, workers)?;
    }
    Ok(order)
}

impl Offers for Graph {
    #[inline(always)]
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64> {
        let edges = self.edges(point as usize);
        if edges.core_distance == f64::INFINITY {
            return Ok(f64::INFINITY);
        }
        seeds.sift(edges.neighbours.iter().map(|&neighbour| (neighbour, edges.core_distance)));
        seeds.sift(edges.long());
        seeds.offer_sifted(|seed| self.prefetch(seed as usize));
        Ok(edges.core_distance)
    }

    fn steps_per_report(&self) -> usize {
        1024
    }
}
