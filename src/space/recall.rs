//! How many cells each point must probe for a recall, and what recall that gives.
//!
//! The *recall* is the share of the true neighbours that a fit finds. Some points are searched exactly.
//! A true neighbour will be found if either of the two probes the other's cell, so each pair has a
//! *depth* from which it is found, and the recall at every depth is known before any cell is probed.

use crate::Result;
use crate::index::scan::{Cells, SCOUT, spread_sample};
use crate::neighbours::{Density, Pool};
use crate::points::Masses;
use crate::points::Points;
use crate::runtime::Workers;

/// Up to this many points, the exact fit costs no more than the cells do.
pub(super) const LEAST_POINTS: usize = 20_000;

/// A pair that is probed costs this many of an exact scan's, as its rows are gathered and its tiles
/// are padded.
const PROBE_COST: f64 = 1.6;

/// The neighbours of one point that are looked up. More would tell little more, as they go together.
const MOST_NEIGHBOURS: usize = 16;

/// If ties make neighbourhoods this many times their usual size, they are left to the exact fit, which
/// need not store them.
const MOST_TIES: usize = 8;

/// The mean core distance of the sample may grow by this share. Where fewer than 95 % of the neighbours
/// are asked for, it may grow as the misses do.
const MOST_GROWTH: f64 = 0.004;

/// The choice of an approximate route.
#[derive(Debug, Clone, Copy)]
pub(super) struct Depth {
    /// The number of cells that each point probes.
    pub cells: usize,
    /// That of the sample.
    pub recall: f64,
}

/// The true neighbours of one point, by their rows.
pub(super) struct Truth {
    pub row: u32,
    size: usize,
    neighbours: Vec<u32>,
    /// The distances of the neighbours and of some points beyond them, in ascending order.
    distances: Vec<f64>,
}

impl Truth {
    /// The neighbourhoods to search for: larger than the fit's, to show where a core distance would
    /// move to.
    pub fn wider<'a>(density: &Density<'a>) -> Density<'a> {
        let larger = density.min_samples.saturating_mul(3);
        let is_possible = density.masses.check(larger).is_ok();
        let min_samples = if is_possible { larger } else { density.min_samples };
        Density::new(min_samples, f64::INFINITY, density.masses, density.scale)
    }

    /// `pool` is the [wider](Self::wider) neighbourhood of `point`, and `rows` gives the row of each point.
    pub fn new(point: u32, pool: &Pool, density: &Density, rows: &[u32]) -> Self {
        let (wider, mut own) = (Self::wider(density), pool.clone());
        own.thin(density);
        let others = own.members(density).filter(|member| member.point != point);
        let mut all: Vec<u32> = others.map(|member| rows[member.point as usize]).collect();
        all.sort_unstable();
        let neighbours = spread_sample(all.len(), MOST_NEIGHBOURS).map(|at| all[at]).collect();
        let others = pool.members(&wider).filter(|member| member.point != point);
        let mut distances: Vec<f64> =
            others.map(|member| density.scale.level(member.key)).collect();
        distances.sort_unstable_by(f64::total_cmp);
        Self { row: rows[point as usize], size: all.len(), neighbours, distances }
    }

    /// About the core distance, if this share of the near points is found.
    fn core_distance(&self, share: f64) -> f64 {
        let rank = ((self.size as f64 / share).round() as usize).min(self.distances.len());
        rank.checked_sub(1).map_or(0.0, |at| self.distances[at])
    }
}

/// The rows to search exactly. The standard error of their recall is at most about 0.004.
pub(super) fn sample(rows: &[u32], recall: f64) -> Vec<u32> {
    let count = ((20_000.0 * (1.0 - recall)) as usize).clamp(1024, 6000);
    spread_sample(rows.len(), count).map(|at| rows[at]).collect()
}

/// The places of the scouts among points of these masses, unless they are too light to fill a
/// neighbourhood.
pub(super) fn scouts(density: &Density) -> Option<Vec<usize>> {
    let (masses, len): (&Masses, _) = (density.masses, density.masses.len());
    let count = (len / 2048).max(density.typical_size.saturating_mul(2)).max(192);
    let scouts: Vec<usize> = spread_sample(len, count.min(len).next_multiple_of(64)).collect();
    let mass: f64 = scouts.iter().map(|&at| masses.of(at as u32)).sum();
    (mass >= density.needed()).then_some(scouts)
}

/// What the depth is chosen from.
pub(super) struct Evidence<'a> {
    pub cells: &'a Cells,
    /// The distinct rows in ascending order, and the cell of each.
    pub rows: &'a [u32],
    pub homes: &'a [u16],
    pub truths: &'a [Truth],
    pub typical_size: usize,
}

impl Evidence<'_> {
    /// The least depth whose recall is at least a standard error above `recall`, and that keeps the
    /// core distances close, unless the exact fit is as cheap.
    pub fn depth(&self, recall: f64, points: Points, workers: &Workers) -> Result<Option<Depth>> {
        let Self { cells, rows, homes, truths, typical_size } = *self;
        let listed: usize = truths.iter().map(|truth| truth.size).sum();
        if listed > MOST_TIES * typical_size.max(4) * truths.len() {
            return Ok(None);
        }
        let mut sizes = vec![0; usize::from(SCOUT) + 1];
        homes.iter().for_each(|&home| sizes[usize::from(home)] += 1);
        let deepest = cells.len().div_ceil(3);
        let own: Vec<u32> = truths.iter().map(|truth| truth.row).collect();
        let orders = cells.nearest(points, &own, deepest, workers)?;

        // Most pairs are found from the sampled end, long before the depth that the last ones need.
        let home = |row: u32| homes[rows.partition_point(|&other| other < row)];
        let depth_of = |order: &[u16], cell: u16| match cell {
            SCOUT => 1,
            _ => order.iter().position(|&other| other == cell).map_or(usize::MAX, |at| at + 1),
        };
        let mut pairs = Vec::new();
        for (number, (truth, order)) in truths.iter().zip(orders.chunks_exact(deepest)).enumerate()
        {
            let depth = |row| if home(truth.row) == SCOUT { 1 } else { depth_of(order, home(row)) };
            pairs.extend(truth.neighbours.iter().map(|&row| (depth(row), number, row)));
        }
        pairs.sort_unstable();
        let one_sided = self.least_depth(&pairs, recall).map_or(deepest, |found| found.0);
        let late = pairs.partition_point(|pair| pair.0 <= (one_sided / 8).max(1));
        let others: Vec<u32> = pairs[late..].iter().map(|pair| pair.2).collect();
        let back = cells.nearest(points, &others, one_sided, workers)?;
        for (pair, order) in pairs[late..].iter_mut().zip(back.chunks_exact(one_sided)) {
            pair.0 = pair.0.min(depth_of(order, home(truths[pair.1].row)));
        }
        pairs.sort_unstable();

        let Some((depth, recall)) = self.least_depth(&pairs, recall) else { return Ok(None) };
        let probed = orders.chunks_exact(deepest).flat_map(|order| &order[..depth]);
        let probed: usize = probed.map(|&cell| sizes[usize::from(cell)]).sum();
        let pairs = probed / truths.len() + sizes[usize::from(SCOUT)] + cells.len();
        let pays = PROBE_COST * pairs as f64 <= 0.5 * rows.len() as f64;
        Ok(pays.then_some(Depth { cells: depth, recall }))
    }

    /// Each pair is its depth, the number of its truth, and its other row. They are sorted.
    fn least_depth(&self, pairs: &[(usize, usize, u32)], recall: f64) -> Option<(usize, f64)> {
        let count = self.truths.iter().filter(|truth| truth.size > 0).count() as f64;
        let cores: f64 = self.truths.iter().map(|truth| truth.core_distance(1.0)).sum();
        let most_cores = cores * (1.0 + MOST_GROWTH * ((1.0 - recall) / 0.05).max(1.0));
        let (mut shares, mut sum, mut squares) = (vec![0.0; self.truths.len()], 0.0, 0.0);
        for found in pairs.chunk_by(|a, b| a.0 == b.0).filter(|found| found[0].0 < usize::MAX) {
            for &(_, number, _) in found {
                let (before, step) =
                    (shares[number], 1.0 / self.truths[number].neighbours.len() as f64);
                shares[number] = before + step;
                (sum, squares) = (sum + step, squares + step * (2.0 * before + step));
            }
            let mean: f64 = sum / count;
            let error = ((squares / count - mean * mean).max(0.0) / count).sqrt();
            let cores =
                || self.truths.iter().zip(&shares).map(|(at, &share)| at.core_distance(share));
            if mean - error >= recall && cores().sum::<f64>() <= most_cores {
                // A sample with no miss does not show that there is none.
                return Some((found[0].0, mean.min(1.0 - 0.5 / pairs.len() as f64).max(recall)));
            }
        }
        None
    }
}
