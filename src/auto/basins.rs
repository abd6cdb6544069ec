//! Clusters as valleys of the heights.
//!
//! Each point runs downhill to the bottom of its *basin*, so a cluster keeps its outskirts. Basins
//! then merge in the order of their *contrast*: how far the shallower lies below their border, as a
//! multiple of what chance gives. This is merging by persistence, as in ToMATo (Chazal, Guibas,
//! Oudot, Skraba 2013). The clusters are the regions that last longest, as in HDBSCAN*'s excess of
//! mass, with contrast in place of density.

use super::exact::Exact;
use super::graph::{Graph, TASK};
use super::heights::Heights;
use super::regions::{Border, Merge, Region, Regions, renumbered, survivors};
use crate::graph::UnionFind;
use crate::input::NONE;
use crate::runtime::{Workers, memory, spans};
use crate::{Result, Valley};

/// A point runs downhill only to one of this many nearest, which keeps it on its own curve.
const DOWNHILL_NEIGHBOURS: usize = 4;

/// On a curve nothing bypasses a chance gap, so contrast grows with the dimension. Beyond this one,
/// the depth of chance valleys falls too slowly to count on.
const LARGEST_DIMENSION: f64 = 2.5;

/// The largest of `m` Gaussian errors grows as `√ln m`. Among `m` separate neighbourhoods, chance
/// contrasts stay below this multiple of it in about 49 fits of 50 on uniform points in the plane,
/// which is the worst case.
const CHANCE: f64 = 5.3;

/// Contrasts below this are so common by chance that a region gains nothing by lasting through them.
/// From 0.3 to 0.45 the scores are alike. At 0.5, Gaussians that touch are merged into chains.
const FAINT: f64 = 0.4;

/// No contrast counts for more than this, which regions that no link joins have.
const APART: f64 = 5.0;

pub(super) struct Basins {
    /// By point: its basin, or [`NONE`] if it does not count or has no neighbours.
    of_points: Vec<u32>,
    count: usize,
    /// Their costs are contrasts.
    merges: Vec<Merge>,
    /// The regions that are left after the merges.
    roots: Vec<(usize, Region)>,
    /// Pairs of points, with their distances, that join what the graph leaves apart.
    pub bridges: Vec<([usize; 2], f64)>,
}

impl Basins {
    pub fn new(graph: &Graph, heights: &Heights, exact: &Exact, workers: &Workers) -> Result<Self> {
        let (of_points, count) = run_downhill(graph, heights, workers)?;
        let mut regions = Regions::new(graph, heights, (&of_points, count), workers)?;
        let neighbourhoods = graph.counted as f64 / graph.neighbours.max(1) as f64;
        let chance = CHANCE * neighbourhoods.ln().max(1.0).sqrt();
        let contrast = |[a, b]: [&Region; 2], border: &Border| {
            let spread = a.mean_spread(b);
            // A region not much larger than one list shows less than its depth suggests.
            let [own, other] = [a, b].map(|region| {
                let lists = region.points / graph.neighbours.max(1) as f64;
                (border.height - region.height) / (1.0 + lists.recip()).sqrt()
            });
            let depth = own.min(other) / (spread * heights.error_per_spread);
            // Few mutual links among many mean a step in density, or a gap that lists reach across.
            let one_sidedness = ((border.entries + 1.0) / (border.mutual / 2.0 + 1.0)).cbrt();
            depth * spread.recip().min(LARGEST_DIMENSION) * one_sidedness / chance
        };
        let mut merges = regions.merge(contrast, workers)?;

        let mut bridges = Vec::new();
        if merges.len() + 1 < count {
            let parts = renumbered(&of_points, &survivors(count, merges.iter()), workers)?;
            for (ends, distance) in exact.spanning()? {
                let [a, b] = ends.map(|end| parts[graph.originals[end] as usize]);
                let distance = graph.in_graph(distance);
                if a != b || a == NONE {
                    memory::grow(&mut bridges, 1)?;
                    bridges.push((ends, distance));
                }
                if a != b && a != NONE && b != NONE {
                    let height = heights.of_link(ends, distance);
                    regions.connect([a, b], Border { height, ..Border::default() });
                }
            }
            merges
                .extend(regions.merge(|pair, border| contrast(pair, border).max(APART), workers)?);
        }
        let left = regions.regions.into_iter().enumerate();
        let roots = left.filter(|(_, region)| region.points > 0.0).collect();
        Ok(Self { of_points, count, merges, roots, bridges })
    }

    /// By point: its cluster. All are one if no contrast exceeds chance.
    pub fn clusters(&self, workers: &Workers) -> Result<Vec<u32>> {
        /// A region: the contrast at which it formed, by which merge, and the worth of its parts.
        #[derive(Clone, Copy)]
        struct Formed(f64, Option<usize>, f64);

        memory::expect(self.count, 2 * size_of::<Formed>())?;
        let mut formed = vec![Formed(FAINT, None, 0.0); self.count];
        let mut is_split = vec![false; self.merges.len()];
        // The worth of a region that lasts until `end`, or of the best clusters inside it.
        let mut worth = |Formed(start, merge, of_parts), region: &Region, end: f64| {
            let own = region.points * (end / start).ln();
            match merge.filter(|_| of_parts > own) {
                Some(merge) => {
                    is_split[merge] = true;
                    of_parts
                }
                None => own,
            }
        };
        for (number, Merge { numbers, regions, cost }) in self.merges.iter().enumerate() {
            let [a, b] = numbers.map(|at| formed[at]);
            let end = cost.min(APART).max(a.0).max(b.0);
            let of_parts = worth(a, &regions[0], end) + worth(b, &regions[1], end);
            formed[numbers[0]] = Formed(end, Some(number), of_parts);
        }
        for (root, region) in &self.roots {
            let whole @ Formed(start, ..) = formed[*root];
            if self.roots.len() > 1 {
                worth(whole, region, APART);
            } else if start >= 1.0 {
                worth(whole, region, start);
            }
        }

        // A merge is undone only if all merges above it are.
        let mut is_open = vec![true; self.count];
        for (merge, is_split) in self.merges.iter().zip(&mut is_split).rev() {
            *is_split &= is_open[merge.numbers[0]];
            merge.numbers.iter().for_each(|&number| is_open[number] = *is_split);
        }
        let kept = self.merges.iter().zip(is_split).filter(|(_, is_split)| !is_split);
        renumbered(&self.of_points, &survivors(self.count, kept.map(|(merge, _)| merge)), workers)
    }

    /// By point: its region once the merges that chance can explain are made.
    pub fn plain_regions(&self, workers: &Workers) -> Result<Vec<u32>> {
        let by_chance = self.merges.iter().take_while(|merge| merge.cost < 1.0);
        renumbered(
            &self.of_points,
            &survivors(self.count, self.merges[..by_chance.count()].iter()),
            workers,
        )
    }

    /// The bottoms of the basins, each with the contrast at which it meets a lower one. The lowest
    /// of all has the greatest contrast of any other.
    pub fn valleys(&self, graph: &Graph) -> Vec<Valley> {
        let valley = |region: &Region, significance: f64| Valley {
            row: graph.rows[region.bottom as usize] as usize,
            weight: region.weight.min((graph.neighbours + 1) as f64),
            significance,
        };
        let apart = if self.roots.len() > 1 { APART } else { 0.0 };
        let greatest = self.merges.iter().map(|merge| merge.cost).fold(apart, f64::max);
        let rank = |region: &Region| (region.height, graph.rows[region.bottom as usize]);
        let shallower = self.merges.iter().map(|Merge { regions: [a, b], cost, .. }| {
            valley(if rank(a) > rank(b) { a } else { b }, *cost)
        });
        let lowest = self.roots.iter().map(|(_, region)| valley(region, greatest));
        shallower.chain(lowest).filter(|valley| valley.significance > 0.0).collect()
    }
}

/// Each point's basin, and the number of basins.
fn run_downhill(graph: &Graph, heights: &Heights, workers: &Workers) -> Result<(Vec<u32>, usize)> {
    let (sets, heights) = (UnionFind::new(graph.len(), workers)?, &heights.of_points);
    workers.map(spans(graph.len(), TASK), |points| {
        for point in points {
            let mut nearest = graph.list(point).take(DOWNHILL_NEIGHBOURS);
            let rank = |point: usize| (heights[point], graph.rows[point]);
            let lower = nearest.find(|link| link.is_mutual && rank(link.to as usize) < rank(point));
            lower.into_iter().for_each(|link| sets.merge(point as u32, link.to));
        }
        Ok(())
    })?;
    let (basins, sizes) =
        sets.into_labels(|point| u32::from(graph.counts(point) && heights[point].is_finite()));
    Ok((basins, sizes.len()))
}
