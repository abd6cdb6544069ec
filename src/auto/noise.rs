//! Which points belong to no cluster: an even background, and stragglers.

use super::graph::Graph;
use super::heights::{Heights, quantile};
use super::regions::count_of;
use crate::Result;
use crate::input::NONE;
use crate::neighbours::Run;
use crate::runtime::{Workers, memory};

/// The heights of an even background lie within this many errors of their middle.
const HALF_WIDTH: usize = 2;

/// A cluster stands out from a background if its bottom is this many errors below it. Chance does
/// not go so far among millions of points.
const STANDS_OUT: usize = 6;

/// A region that its contrast has set apart already needs only this many, which is about as far as
/// chance goes in a region of thousands of points.
const SUNK: f64 = 4.5;

/// A cluster ends this many errors below a background, where the background has fallen into specks.
const SHORE: f64 = 3.0;

/// A background holds this many times as many points as the band of heights just below it. The
/// slope of a cluster never does: there each band holds about as many as the last, or more.
const EXCESS: f64 = 4.0;

/// The share of the points at a background's height that must lie around something denser. If more
/// of them are clusters in their own right, that height is no background.
const SHARED: f64 = 0.75;

/// The standard deviations of counting by which that excess must be met.
const SURE: f64 = 2.0;

/// A straggler is this many *widths* above its cluster's median height. A width is the way from the
/// median down to the lowest tenth, or twice that up to the highest quarter if that is more. The
/// two are about equal in an even cluster, and the second keeps the long tail of a Gaussian one.
const FENCE: f64 = 4.0;

/// Takes the background, if there is one, out of the `clusters`, and makes a cluster of each piece
/// that stands out from it. Returns whether there was one. `regions` have a single valley each.
pub(super) fn remove_background(
    graph: &Graph,
    heights: &Heights,
    regions: &[u32],
    clusters: &mut Vec<u32>,
    workers: &Workers,
) -> Result<bool> {
    let of_regions = bottoms(regions, heights)?;
    let Some(middle) = background(regions, &of_regions, heights)? else { return Ok(false) };
    let [deep, sunk, shore] =
        [STANDS_OUT as f64, SUNK, SHORE].map(|errors| middle - errors * heights.error);
    // A region that is itself no denser than the background is left whole.
    let bottom = |point: usize| of_regions.get(regions[point] as usize).copied();
    let stands_out = |point: usize| bottom(point).is_some_and(|at| at < sunk);
    let dry = workers.tabulate(graph.len(), |point| {
        if stands_out(point) && heights.of_points[point] >= shore { NONE } else { clusters[point] }
    })?;
    let (pieces, _) = graph.pieces(&dry, workers)?;
    let of_pieces = bottoms(&pieces, heights)?;
    *clusters = workers.tabulate(graph.len(), |point| {
        let is_shallow = of_pieces
            .get(pieces[point] as usize)
            .is_some_and(|&at| at >= deep && Some(at) != bottom(point));
        if is_shallow && stands_out(point) { NONE } else { pieces[point] }
    })?;
    Ok(true)
}

/// By part: the height of its lowest point.
fn bottoms(parts: &[u32], heights: &Heights) -> Result<Vec<f64>> {
    memory::expect(parts.len(), size_of::<f64>())?;
    let mut bottoms = vec![f64::INFINITY; count_of(parts)];
    for (&part, &height) in parts.iter().zip(&heights.of_points) {
        bottoms.get_mut(part as usize).into_iter().for_each(|at| *at = at.min(height));
    }
    Ok(bottoms)
}

/// The height of the background: a narrow band that holds far more points than the band below it,
/// most of them in regions whose bottoms are much lower.
fn background(regions: &[u32], bottoms: &[f64], heights: &Heights) -> Result<Option<f64>> {
    let lowest = bottoms.iter().copied().fold(f64::INFINITY, f64::min);
    let steps = |height: f64| ((height - lowest) / heights.error) as usize;
    // By step of one error, and then by how many steps lower the region's bottom is.
    const DEPTHS: usize = STANDS_OUT + 3 * HALF_WIDTH + 1;
    let mut counts: Vec<[u32; DEPTHS]> = Vec::new();
    for (&region, &height) in regions.iter().zip(&heights.of_points) {
        let Some(&bottom) = bottoms.get(region as usize) else { continue };
        let step = steps(height);
        if step >= counts.len() {
            memory::expect(2 * step, size_of::<[u32; DEPTHS]>())?;
            counts.resize(step + 1, [0; DEPTHS]);
        }
        counts[step][(step - steps(bottom)).min(DEPTHS - 1)] += 1;
    }
    let candidates = (STANDS_OUT + 1..counts.len()).filter_map(|middle| {
        // The points around a step whose region's bottom is below the step `limit`.
        let band = |around: usize, limit: usize| {
            let steps = around - HALF_WIDTH..counts.len().min(around + HALF_WIDTH);
            let all = steps.flat_map(|step| &counts[step][(step + 1).saturating_sub(limit)..]);
            f64::from(all.sum::<u32>())
        };
        let [below, own, above] = [middle - 2 * HALF_WIDTH, middle, middle + 2 * HALF_WIDTH]
            .map(|around| band(around, middle - STANDS_OUT));
        let evidence = (own / EXCESS - below) / (own + below + 1.0).sqrt();
        let is_shared = own > SHARED * band(middle, usize::MAX);
        (evidence > SURE && own >= above && is_shared).then_some((evidence, middle))
    });
    let best = candidates.max_by(|a, b| a.0.total_cmp(&b.0));
    Ok(best.map(|(_, middle)| lowest + middle as f64 * heights.error))
}

/// Takes out of each cluster the points that are far sparser than its own spread of heights allows.
pub(super) fn remove_stragglers(heights: &Heights, clusters: &mut [u32]) -> Result<()> {
    let members = clusters.iter().zip(&heights.of_points).filter(|&(&cluster, _)| cluster != NONE);
    let members = members.map(|(&cluster, &height)| (cluster as usize, height));
    let Run { offsets, mut items } = Run::grouped(count_of(clusters), members)?;
    let fence = |ends: &[usize]| match &mut items[ends[0]..ends[1]] {
        [] => f64::INFINITY,
        members => {
            let [low, median, high] = [0.1, 0.5, 0.75].map(|share| quantile(members, share));
            median + FENCE * (median - low).max(2.0 * (high - median)).max(heights.error)
        }
    };
    let fences: Vec<f64> = offsets.windows(2).map(fence).collect();
    for (cluster, height) in clusters.iter_mut().zip(&heights.of_points) {
        if fences.get(*cluster as usize).is_some_and(|fence| height > fence) {
            *cluster = NONE;
        }
    }
    Ok(())
}
