//! The smoothed density of each point, and how much of its variation is chance.
//!
//! A point's *height* is the logarithm of its mean distance to its neighbours, so clusters are low,
//! as on a reachability plot. Among random points in `d` dimensions, the logarithm of the ratio of
//! the last neighbour's distance to another's averages `1 / d` (Levina, Bickel 2004). That mean is
//! the point's *spread*. With `k` neighbours, chance moves a height by about `spread / √k`.

use super::graph::Graph;
use crate::Result;
use crate::runtime::{Workers, memory};

/// A neighbour counts as at most this many times nearer than the last one, so that a near-copy
/// does not pass for a low dimension. In the plane, chance puts one neighbour in 2,500 nearer.
const LARGEST_RATIO: f64 = 50.0;

/// Distances tie if they differ by less than this share, which rounding errors stay below.
const TIE: f64 = 1e-5;

/// Tied distances would have no spread at all. This is that of a hundred dimensions.
const LEAST_SPREAD: f64 = 0.01;

/// A link is as high as its length, plus this many errors. So only a point's nearest five or so
/// pass at its own height, and a gap shows even where the lists reach across it.
const GAP_ERRORS: f64 = 2.0;

pub(crate) struct Heights {
    /// By point. It is infinite for one without neighbours.
    pub of_points: Vec<f64>,
    /// By point.
    pub spreads: Vec<f64>,
    /// The number of dimensions in which the typical point's neighbours lie.
    pub dimension: f64,
    /// The standard error of a height where the spread is one.
    pub error_per_spread: f64,
    /// The standard error of a typical height.
    pub error: f64,
    /// By point: how far the weights around it lower its height. It is empty if all are equal.
    drops: Vec<f64>,
}

impl Heights {
    pub fn new(graph: &Graph, workers: &Workers) -> Result<Self> {
        let len = graph.len();
        let spreads = workers.tabulate(len, |point| spread(graph.distances(point)))?;
        let measured = (0..len).filter(|&at| graph.counts(at) && !graph.distances(at).is_empty());
        memory::expect(len, size_of::<f64>())?;
        let mut sample: Vec<f64> = measured.clone().map(|point| spreads[point]).collect();
        let mean = |sum: f64| sum / sample.len().max(1) as f64;
        let mean_spread = mean(sum_in_any_order(sample.iter().copied())).max(LEAST_SPREAD);
        let listed = mean(measured.clone().map(|at| graph.distances(at).len() as f64).sum());

        // A geometric mean of weights follows rounded data, and ignores one much repeated row.
        let (mut drops, mut weight_variance) = (Vec::new(), 0.0);
        let weights = measured.clone().map(|point| graph.weights[point]);
        if weights.clone().zip(weights.skip(1)).any(|(a, b)| a != b) {
            let logs = workers.tabulate(len, |point| graph.weights[point].ln())?;
            let typical = mean(sum_in_any_order(measured.clone().map(|point| logs[point])));
            drops = workers.tabulate(len, |point| {
                let own = graph.counts(point).then_some(logs[point]);
                let all = graph.list(point).map(|link| logs[link.to as usize]).chain(own);
                let (sum, count) = all.fold((0.0, 0), |(sum, count), log| (sum + log, count + 1));
                (sum - typical * f64::from(count)) / f64::from(count.max(1)) * mean_spread
            })?;
            let steps = measured.flat_map(|point| {
                graph.list(point).next().map(|link| logs[point] - logs[link.to as usize])
            });
            weight_variance = mean(sum_in_any_order(steps.map(|step| step * step / 2.0)));
        }

        let raw = workers.tabulate(len, |point| match graph.distances(point) {
            [] => f64::INFINITY,
            distances => {
                let share = (distances.len() as f64).recip();
                let radius: f64 = distances.iter().map(|distance| distance * share).sum();
                radius.max(f64::MIN_POSITIVE).ln() - drops.get(point).unwrap_or(&0.0)
            }
        })?;
        // Only mutual neighbours are averaged, so a dense cluster does not lower its surroundings.
        let of_points = workers.tabulate(len, |point| {
            let others = graph.list(point);
            let count = others.len() + 1;
            let heights =
                others.map(|link| raw[if link.is_mutual { link.to as usize } else { point }]);
            (raw[point] + heights.sum::<f64>()) / count as f64
        })?;

        let error_per_spread = ((1.0 + weight_variance) / listed.max(1.0)).sqrt();
        let dimension = if sample.is_empty() { 0.0 } else { quantile(&mut sample, 0.5).recip() };
        let error = mean_spread * error_per_spread;
        Ok(Self { of_points, spreads, dimension, error_per_spread, error, drops })
    }

    /// The height at which a link of this length joins two points.
    #[inline(always)]
    pub fn of_link(&self, ends: [usize; 2], distance: f64) -> f64 {
        let [a, b] = ends.map(|end| self.drops.get(end).copied().unwrap_or(0.0));
        let own = distance.ln() + GAP_ERRORS * self.error - a.min(b);
        own.max(self.of_points[ends[0]]).max(self.of_points[ends[1]])
    }
}

/// A sum of logarithms or their squares in fixed point, so that it does not depend on how an index
/// has numbered the points.
fn sum_in_any_order(terms: impl Iterator<Item = f64>) -> f64 {
    const ONE: f64 = (1u64 << 40) as f64;
    terms.map(|term| i128::from((term * ONE) as i64)).sum::<i128>() as f64 / ONE
}

/// The spread of a list of ascending distances. Those that tie with the last say nothing, and
/// would make rounded data seem to have many dimensions.
fn spread(distances: &[f64]) -> f64 {
    let [_, .., last] = distances else { return 1.0 };
    let nearer = distances.iter().take_while(|&&distance| distance < last * (1.0 - TIE));
    let ratios = nearer.map(|distance| (last / distance).min(LARGEST_RATIO));
    let (product, count) = ratios.fold((1.0, 0), |(all, count), ratio| (all * ratio, count + 1));
    (product.ln() / f64::from(count.max(1))).max(LEAST_SPREAD)
}

/// The value that this share of the `values` lies below. There must be some, and they are permuted.
pub(super) fn quantile(values: &mut [f64], share: f64) -> f64 {
    *values.select_nth_unstable_by((share * values.len() as f64) as usize, f64::total_cmp).1
}
