//! The last word on each point's cluster: piles, clusters that are too light, and copies.

use super::FEWEST;
use super::exact::Exact;
use super::graph::Graph;
use super::heights::Heights;
use super::regions::{Border, Region, Regions, count_of, ordered_bits, renumbered, survivors};
use crate::Result;
use crate::input::NONE;
use crate::runtime::{Workers, memory};

/// Clusters that are connected in the graph. Some of their numbers are not in use.
pub(super) struct Clusters<'a> {
    /// By point: its cluster, or [`NONE`] for noise.
    pub of_points: Vec<u32>,
    /// By point, in the metric's unit.
    pub core_distances: Vec<f64>,
    /// By cluster: the largest core distance in it.
    pub levels: Vec<f64>,
    /// By cluster.
    pub regions: Regions<'a>,
}

impl<'a> Clusters<'a> {
    /// Completes a draft that gives each point's cluster. `piles` are the [`lone_piles`], and
    /// `least` is the least weight of a cluster.
    pub fn new(
        graph: &Graph<'a>,
        heights: &Heights,
        mut draft: Vec<u32>,
        piles: &[(usize, f64)],
        least: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let mut core_distances = workers
            .tabulate(graph.len(), |point| graph.in_metric(heights.of_points[point].exp()))?;
        for (own, &(point, resolution)) in (count_of(&draft) as u32..).zip(piles) {
            draft[point] = if graph.weights[point] >= least { own } else { NONE };
            core_distances[point] = resolution;
        }
        let (of_points, regions) = settle(graph, heights, &draft, least, workers)?;
        let mut levels = vec![0.0f64; regions.regions.len()];
        for (&cluster, &core_distance) in of_points.iter().zip(&core_distances) {
            levels.get_mut(cluster as usize).into_iter().for_each(|at| *at = at.max(core_distance));
        }
        let mut clusters = Self { of_points, core_distances, levels, regions };
        clusters.place_uncounted(graph);
        Ok(clusters)
    }

    /// A point without weight joins its nearest neighbour, if it is within that cluster's level. A
    /// copy is in all ways like its original.
    fn place_uncounted(&mut self, graph: &Graph) {
        let Self { of_points, core_distances, levels, .. } = self;
        for point in (0..graph.len()).filter(|&point| !graph.counts(point)) {
            let Some(nearest) = graph.list(point).next() else { continue };
            let cluster = of_points[nearest.to as usize];
            if let Some(&level) = levels.get(cluster as usize)
                && graph.in_metric(nearest.distance) <= level
            {
                of_points[point] = cluster;
                core_distances[point] = core_distances[point].min(level);
            }
        }
        for (point, &original) in graph.originals.iter().enumerate() {
            of_points[point] = of_points[original as usize];
            core_distances[point] = core_distances[original as usize];
        }
    }

    /// By cluster: its place by descending weight. Of equally heavy ones, the denser comes first.
    pub fn labels(&self) -> Vec<usize> {
        let regions = &self.regions.regions;
        let mut order: Vec<usize> = (0..regions.len()).collect();
        order.sort_by_key(|&at| [-regions[at].weight, regions[at].height].map(ordered_bits));
        let mut labels = vec![0; regions.len()];
        order.into_iter().enumerate().for_each(|(label, cluster)| labels[cluster] = label);
        labels
    }
}

/// The piles that are clusters of their own, each with its resolution. Those are the ones that the exact
/// fit finds denser than their distance to anything else, and a point that is all the data.
pub(super) fn lone_piles(
    graph: &Graph,
    exact: &Exact,
    workers: &Workers,
) -> Result<Vec<(usize, f64)>> {
    let mut resolutions = Vec::new();
    if graph.weights.iter().any(|&weight| weight >= FEWEST as f64) {
        resolutions = exact.order()?.extract().pile_resolutions(workers)?;
    }
    let lone = |point: usize| {
        let resolution = resolutions.get(graph.rows[point] as usize).copied().unwrap_or(0.0);
        let nearest =
            graph.distances(point).first().map_or(f64::INFINITY, |&at| graph.in_metric(at));
        // A resolution can be that very distance, but for rounding.
        let is_far = resolution > 0.0 && 2.0 * resolution < nearest;
        (graph.counts(point) && (is_far || graph.counted == 1)).then_some((point, resolution))
    };
    Ok((0..graph.len()).filter_map(lone).collect())
}

/// Makes each cluster connected, and at least as heavy as `least`. A light cluster or a loose piece
/// joins the neighbour with which it shares the most links, or else becomes noise.
fn settle<'a>(
    graph: &Graph<'a>,
    heights: &Heights,
    clusters: &[u32],
    least: f64,
    workers: &Workers,
) -> Result<(Vec<u32>, Regions<'a>)> {
    let (pieces, sizes) = graph.pieces(clusters, workers)?;
    let mut regions = Regions::new(graph, heights, (&pieces, sizes.len()), workers)?;
    memory::expect(clusters.len(), 16)?;
    let mut largest_first: Vec<&mut Region> = regions.regions.iter_mut().collect();
    largest_first.sort_by_key(|piece| [-piece.points, piece.height].map(ordered_bits));
    let mut has_piece = vec![false; count_of(clusters)];
    for piece in largest_first {
        if std::mem::replace(&mut has_piece[clusters[piece.bottom as usize] as usize], true) {
            piece.weight = 0.0;
        }
    }
    let cost = |[a, b]: [&Region; 2], border: &Border| {
        if a.weight.min(b.weight) < least { -border.entries } else { f64::INFINITY }
    };
    let mut numbers = survivors(sizes.len(), regions.merge(cost, workers)?.iter());
    let light =
        numbers.iter_mut().filter(|number| regions.regions[**number as usize].weight < least);
    light.for_each(|number| *number = NONE);
    Ok((renumbered(&pieces, &numbers, workers)?, regions))
}
