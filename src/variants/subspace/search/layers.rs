//! Splits a stack of parallel flats, which one component takes for a thick flat or a larger one.
//!
//! A single layer gains little against the stack, so the greedy search would often pass it over.

use super::Orientation;
use super::component::{Component, whole};
use super::frame::Sample;
use crate::Result;

/// The layers of a component that holds these `rows`. It is its own only layer if it has no valley
/// along its thinnest free direction or its thickest tight one.
pub(super) fn layers(
    sample: &Sample,
    stack: Component,
    rows: Vec<usize>,
    orientation: Orientation,
    smallest: usize,
) -> Result<Vec<Component>> {
    let (mut layers, mut open) = (Vec::new(), vec![(stack, rows)]);
    while let Some((stack, rows)) = open.pop() {
        let span =
            stack.dimensionality.saturating_sub(1)..sample.axes().min(stack.dimensionality + 1);
        let coordinates = stack.coordinates(&sample.subset(&rows), span);
        let halves = (0..coordinates.ncols()).rev().find_map(|direction| {
            let offsets = coordinates.col_as_slice(direction);
            let cut = valley(offsets)?;
            let side = |is_below: bool| -> Vec<usize> {
                let places = (0..rows.len()).filter(|&place| (offsets[place] < cut) == is_below);
                places.map(|place| rows[place]).collect()
            };
            Some([side(true), side(false)])
                .filter(|sides| sides.iter().all(|rows| rows.len() >= smallest))
        });
        let Some(halves) = halves else {
            layers.push(stack);
            continue;
        };
        for rows in halves {
            let members = whole(rows.iter().copied());
            open.push((Component::fit(sample, &members, orientation, None)?, rows));
        }
    }
    Ok(layers)
}

/// The middle of the clearest valley in a histogram of `offsets`, which have a spread of about 1.
/// It is at most half as high as the peak on either side, and more so than chance explains.
fn valley(offsets: &[f64]) -> Option<f64> {
    const EDGE: f64 = 3.0;
    const LEAST_SIGNIFICANCE: f64 = 3.3;
    let mut best = (LEAST_SIGNIFICANCE, None);
    for bins in [15, 30, 60] {
        let (width, mut counts) = (2.0 * EDGE / bins as f64, vec![0.0f64; bins]);
        for offset in offsets.iter().filter(|offset| offset.abs() < EDGE) {
            counts[(((offset + EDGE) / width) as usize).min(bins - 1)] += 1.0;
        }
        let highest = |counts: &[f64]| counts.iter().copied().fold(0.0, f64::max);
        for (bin, &count) in counts.iter().enumerate() {
            let peak = highest(&counts[..bin]).min(highest(&counts[bin + 1..]));
            let significance = (peak - count) / (peak + count).sqrt();
            if 2.0 * count <= peak && significance > best.0 {
                best = (significance, Some((bin as f64 + 0.5) * width - EDGE));
            }
        }
    }
    best.1
}

#[cfg(test)]
mod tests {
    use super::valley;

    #[test]
    fn only_a_gap_between_two_peaks_is_a_valley() {
        let even = (0..400).map(|step| f64::from(step - 200) / 115.0);
        assert_eq!(valley(&even.clone().collect::<Vec<_>>()), None);
        let parted: Vec<f64> = even.filter(|offset| !(0.3..0.9).contains(offset)).collect();
        assert!(valley(&parted).is_some_and(|cut| (0.3..0.9).contains(&cut)));
    }
}
