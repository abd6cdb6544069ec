//! The ordering in which each cluster is one valley, and the tree of those valleys.
//!
//! It is the OPTICS walk on the neighbour graph, with the smoothed core distances. A cluster's
//! *level* is the largest core distance in it. No link inside a cluster counts as longer than that,
//! and every link out of it counts as longer. So once the walk has entered a cluster, it visits all
//! of it before it leaves. The fewer links two clusters share, the higher is the *wall* between them.
//!
//! In many dimensions a cluster has hardly any valleys inside it. So there its finer communities
//! get walls too, which stay below its level, and an extraction can part them.

use super::clusters::Clusters;
use super::graph::{Graph, Link};
use super::heights::Heights;
use super::regions::{Regions, count_of};
use crate::input::NONE;
use crate::neighbours::Run;
use crate::ordering::{Offers, Seeds, walk};
use crate::points::Groups;
use crate::runtime::{Workers, memory};
use crate::{ClusterOrder, Clustering, Node, Result};

/// A wall is at least this many times the level beside it, which is twice the default step of xi.
const LOWEST_WALL: f64 = 1.1;

/// What a wall gains, in levels, each time that the links through it become `e` times scarcer.
const RISE: f64 = 0.1;

pub(super) struct Walls<'a> {
    graph: &'a Graph<'a>,
    clusters: &'a Clusters<'a>,
    /// Each point's finer community, and those communities.
    parts: Option<(&'a [u32], Regions<'a>)>,
    /// No wall between clusters is measured from less than this level.
    base: f64,
    /// By point: the links that join what the graph leaves apart.
    bridges: Run<Link>,
}

impl<'a> Walls<'a> {
    /// `parts` gives each point's finer community, if the clusters are communities.
    pub fn new(
        graph: &'a Graph,
        heights: &Heights,
        clusters: &'a Clusters,
        parts: Option<&'a [u32]>,
        bridges: &[([usize; 2], f64)],
        workers: &Workers,
    ) -> Result<Self> {
        let both_ways = bridges.iter().flat_map(|&([a, b], distance)| {
            [(a, b), (b, a)]
                .map(|(from, to)| (from, Link { to: to as u32, is_mutual: false, distance }))
        });
        let bridges = Run::grouped(graph.len(), both_ways)?;
        // Between communities only the links tell who is near, so all walls start from one level.
        let base = parts.map_or(0.0, |_| clusters.levels.iter().copied().fold(0.0, f64::max));
        let regions = parts.map(|at| Regions::new(graph, heights, (at, count_of(at)), workers));
        Ok(Self { graph, clusters, parts: parts.zip(regions.transpose()?), base, bridges })
    }

    /// The length of a link, in the metric's unit.
    #[inline(always)]
    fn length(&self, from: usize, link: Link) -> f64 {
        let (ends, distance) = ([from, link.to as usize], self.graph.in_metric(link.distance));
        let pair @ [own, other] = ends.map(|end| self.clusters.of_points[end]);
        match pair.map(|cluster| self.clusters.levels.get(cluster as usize).copied()) {
            [Some(level), _] if own == other => {
                distance.max(self.inner_wall(ends, level)).min(level)
            }
            [Some(a), Some(b)] => {
                let scarcity = self.clusters.regions.scarcity(pair, self.graph);
                distance.max(a.max(b).max(self.base) * (LOWEST_WALL + RISE * scarcity.ln_1p()))
            }
            [Some(level), None] | [None, Some(level)] => distance.max(LOWEST_WALL * level),
            [None, None] => distance,
        }
    }

    /// The wall between two points of a cluster of this level. It is zero within a finer community.
    #[inline(always)]
    fn inner_wall(&self, ends: [usize; 2], level: f64) -> f64 {
        let Some((parts, regions)) = &self.parts else { return 0.0 };
        let pair @ [a, b] = ends.map(|end| parts[self.graph.originals[end] as usize]);
        if a == b || a == NONE || b == NONE {
            return 0.0;
        }
        level / (1.0 + RISE * regions.scarcity(pair, self.graph).recip().ln_1p())
    }

    /// The ordering, and the tree over it.
    pub fn order(&self, groups: &Groups, workers: &Workers) -> Result<(ClusterOrder, Clustering)> {
        let (order, labels) = (walk(self, groups, workers)?, self.clusters.labels());
        let height = |position: usize| {
            order.ordering.get(position).map_or(f64::INFINITY, |&row| order.reachability[row])
        };
        // The clusters from left to right, and the highest reachability before each.
        let (mut nodes, mut walls, mut highest) = (Vec::<Node>::new(), Vec::new(), 0.0f64);
        let mut places = vec![usize::MAX; labels.len()];
        memory::expect(labels.len(), 4 * size_of::<Node>())?;
        for (position, &row) in order.ordering.iter().enumerate() {
            let cluster = self.clusters.of_points[groups.points[row] as usize] as usize;
            let Some(place) = places.get_mut(cluster) else {
                highest = highest.max(height(position));
                continue;
            };
            if *place == usize::MAX {
                *place = nodes.len();
                let (level, label) = (self.clusters.levels[cluster], Some(labels[cluster]));
                nodes.push(Node { span: [position; 2], level, label, ..Node::default() });
                walls.push(highest.max(height(position)));
            }
            (nodes[*place].span[1], highest) = (position, 0.0);
        }

        // Each finite wall makes a node, which takes in clusters and noise as far as a higher wall.
        // By cluster: how far the nodes that begin or end with it have extended.
        let mut extents: Vec<[usize; 2]> = nodes.iter().map(|node| node.span).collect();
        let mut open = Vec::<usize>::new();
        for next in 1..=extents.len() {
            let wall = walls.get(next).copied().unwrap_or(f64::INFINITY);
            while let Some(lower) = open.pop_if(|&mut at| walls[at] <= wall) {
                let (level, first, last) = (walls[lower], *open.last().unwrap_or(&0), next - 1);
                if level < wall {
                    while height(extents[first][0]) <= level {
                        extents[first][0] -= 1;
                    }
                    while height(extents[last][1] + 1) <= level {
                        extents[last][1] += 1;
                    }
                    let span = [extents[first][0], extents[last][1]];
                    nodes.push(Node { span, level, ..Node::default() });
                }
            }
            open.push(next);
        }
        let clustering = order.plot()?.nest(nodes, workers)?;
        Ok((order, clustering))
    }
}

impl Offers for &Walls<'_> {
    #[inline(always)]
    fn visit(&mut self, point: u32, seeds: &mut Seeds) -> Result<f64> {
        let (point, graph) = (point as usize, self.graph);
        let core_distance = self.clusters.core_distances[point];
        let offer = |link: Link| (link.to, self.length(point, link).max(core_distance));
        seeds.sift(graph.list(point).map(offer));
        seeds.sift(graph.incoming(point).iter().copied().map(offer));
        seeds.sift(self.bridges.list(point).iter().copied().map(offer));
        seeds.offer_sifted(|seed| graph.prefetch(seed as usize));
        Ok(core_distance)
    }

    fn steps_per_report(&self) -> usize {
        1 << 12
    }
}
