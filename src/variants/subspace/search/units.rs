//! Finds columns along which every cluster is tight at about the same value.
//!
//! The frame gives each column the same range, so it makes such a column look free. The shape of
//! the data cannot tell the two apart; only the unit can. A column is taken to share the unit of
//! the others if it is narrow, and if nearly each flat is as thick along it as that flat is otherwise.

use super::component::Component;
use super::frame::{Frame, Sample};

/// A column is narrow if the widest that shares its unit is so many times as wide.
const NARROW: f64 = 2.5;

/// Where no flat shows a thickness, it must be so many times as wide.
const VERY_NARROW: f64 = 10.0;

/// The greatest ratio between two spreads that are taken for one thickness.
const ALIKE: f64 = 1.5;

/// The frame with the range of the widest column for each of those, if there are any.
///
/// `members` has the rows of the cluster that each component leads, and then those of the noise.
pub(super) fn widened(
    frame: &Frame,
    sample: &Sample,
    components: &[Component],
    members: &[Vec<usize>],
) -> Option<Frame> {
    let axes = 0..frame.axes();

    // The rows of the flats that are as thick along each axis as along their other tight ones.
    let (mut agreeing, mut clustered, mut thickest) = (vec![0; axes.end], 0, 0.0f64);
    // The rows of those that seem free along it, and are not shaped like a bell there.
    let mut boxes = vec![0; axes.end];
    for (flat, rows) in components.iter().zip(members).filter(|(_, rows)| !rows.is_empty()) {
        let across: Vec<Option<f64>> =
            axes.clone().map(|axis| Some(spread_across(flat, axis)? * frame.range(axis))).collect();
        let mut spreads: Vec<f64> = across.iter().flatten().copied().collect();
        spreads.sort_unstable_by(f64::total_cmp);
        let thickness = *spreads.get(spreads.len() / 2)?;

        for axis in axes.clone() {
            let shape = Shape::of(sample.axis(axis), rows);
            let spread = across[axis].unwrap_or(shape.spread * frame.range(axis));
            agreeing[axis] +=
                rows.len() * usize::from(spread < ALIKE * thickness && thickness < ALIKE * spread);
            boxes[axis] += rows.len() * usize::from(across[axis].is_none() && !shape.is_bell);
        }
        (clustered, thickest) = (clustered + rows.len(), thickest.max(thickness));
    }

    let noise = &members[components.len()];
    let has_noise = 20 * noise.len() > sample.len();
    // A column far wider than the thickness calls for may be in another unit, unless it agrees.
    let range = |axis: usize| {
        if clustered == 0 || agreeing[axis] > 0 {
            frame.range(axis)
        } else {
            frame.range(axis).min(100.0 * thickest)
        }
    };
    let widest = axes.clone().map(range).fold(0.0, f64::max);
    let mut wider = None;
    let agrees =
        |&axis: &usize| 8 * agreeing[axis] >= 7 * clustered && 2 * boxes[axis] <= clustered;
    for axis in axes.filter(agrees) {
        let is_noise_thin = || {
            let Shape { spread, is_bell } = Shape::of(sample.axis(axis), noise);
            if clustered == 0 { is_bell } else { spread * frame.range(axis) < NARROW * thickest }
        };
        let ratio = if clustered == 0 { VERY_NARROW } else { NARROW };
        if ratio * frame.range(axis) < widest && (!has_noise || is_noise_thin()) {
            wider.get_or_insert_with(|| frame.clone()).set_range(axis, widest);
        }
    }
    wider
}

/// The spread of a flat along the tight part of an axis, unless most of the axis is free.
fn spread_across(flat: &Component, axis: usize) -> Option<f64> {
    let (mut part, mut variance) = (0.0, 0.0);
    for direction in flat.dimensionality..flat.spreads.len() {
        let square = flat.loading(axis, direction).powi(2);
        part += square;
        variance += square * flat.spreads[direction].powi(2);
    }
    (part > 0.3).then(|| (variance / part).sqrt())
}

/// How the values of some rows are distributed.
struct Shape {
    /// That of the Gaussian with the same quartiles.
    spread: f64,
    /// Whether they are shaped more like a Gaussian than like a box or a long tail.
    is_bell: bool,
}

impl Shape {
    fn of(values: &[f64], rows: &[usize]) -> Self {
        let mut values: Vec<f64> = rows.iter().map(|&row| values[row]).collect();
        values.sort_unstable_by(f64::total_cmp);
        let quantile =
            |share: f64| values.get((share * values.len() as f64) as usize).copied().unwrap_or(0.0);
        let (median, half) = (quantile(0.5), quantile(0.75) - quantile(0.25));
        // In units of the middle half, these are 1.45 for a Gaussian and 0.95 for a box.
        let tails = [median - quantile(0.025), quantile(0.975) - median];
        let is_bell = tails.iter().all(|tail| (1.12 * half..2.0 * half).contains(tail));
        Self { spread: half / 1.349, is_bell }
    }
}
