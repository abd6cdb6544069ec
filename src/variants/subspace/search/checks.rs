//! Whether a component is a flat of its own: denser than what is around it, and no other flat again.

use faer::{Col, ColRef, Mat};

use super::component::Component;
use super::frame::Sample;
use crate::variants::subspace::scatter::Scatter;

/// The most tight directions that are searched for a slant.
const MOST_SLANTED: usize = 64;

impl Component {
    /// Whether, along each tight direction, the rows are denser in its middle than on either side.
    /// Each row counts by its `weight`.
    ///
    /// A gain in likelihood does not show that. A strip along the edge of a plane can gain, merely
    /// because the plane is no Gaussian.
    pub fn stands_out(&self, sample: &Sample, weight: impl Fn(usize) -> f64) -> bool {
        let tight = self.dimensionality..self.spreads.len();
        let distances = self.squared_distances(sample, self.even..tight.end);
        let others = tight.end.saturating_sub(self.even + 1) as f64;
        let limit = others + 2.0 * (2.0 * others).sqrt() + 1e-6;
        // The rows have this `spread` in their `offsets` along one direction.
        let has_peak = |offsets: ColRef<f64>, spread: f64| {
            // Three bands of one width: within one spread, and from two to four on each side.
            let (mut middle, mut sides) = (0.0, [0.0f64; 2]);
            for (row, (&offset, distance)) in offsets.iter().zip(&distances).enumerate() {
                let size = offset.abs() / spread;
                if size < 4.0 && distance - offset * offset <= limit {
                    let weight = weight(row);
                    middle += weight * f64::from(size <= 1.0);
                    sides[usize::from(offset > 0.0)] += weight * f64::from(size > 2.0);
                }
            }
            let side = sides[0].max(sides[1]);
            let is_significant = middle - side > 3.0 * (middle + side).sqrt();
            // A skewed column is densest at its end, so there it takes more.
            let is_at_end = 3.0 * sides[0].min(sides[1]) < side;
            middle >= side * if is_significant && !is_at_end { 1.4 } else { 3.0 }
        };
        let across = self.coordinates(sample, tight.clone());
        let spreads = tight.map(|at| (self.observed[at] / self.spreads[at]).max(1.0));
        let is_member = |row: usize| distances[row] <= 2.0 * limit;
        across.col_iter().zip(spreads).all(|(offsets, spread)| has_peak(offsets, spread))
            && slant(&across, is_member)
                .is_none_or(|(offsets, spread)| has_peak(offsets.as_ref(), spread))
    }

    /// Whether both are parts of one flat: one lies in the other, and has no fewer dimensions.
    pub fn coincides_with(&self, other: &Self) -> bool {
        let is_part = |part: &Self, flat: &Self| {
            part.is_flat() && part.dimensionality >= flat.dimensionality && part.lies_in(flat, 0.25)
        };
        is_part(self, other) || is_part(other, self)
    }

    /// Whether both could be pieces of one flat, whose directions each knows only roughly.
    pub fn resembles(&self, other: &Self) -> bool {
        self.is_flat()
            && self.dimensionality == other.dimensionality
            && (self.lies_in(other, 8.0) || other.lies_in(self, 8.0))
    }

    /// Whether its rows are hardly farther from the other flat than that one's own rows. Their variance
    /// along a tight direction may be twice as great, and on average by `slack` times more.
    fn lies_in(&self, other: &Self, slack: f64) -> bool {
        /// An offset between the centres counts so many times, as parallel flats differ in no more.
        const SHIFT: f64 = 4.0;
        let (axes, tight) = (0..self.spreads.len(), other.dimensionality..self.spreads.len());
        let mut allowance = slack * tight.len() as f64;
        tight.into_iter().all(|normal| {
            let parts = axes.clone().map(|axis| (axis, other.loading(axis, normal)));
            let parts: Vec<(usize, f64)> = parts.filter(|&(_, part)| part != 0.0).collect();
            let squared_length = |vector: &dyn Fn(usize) -> f64| {
                parts.iter().map(|&(axis, part)| part * vector(axis)).sum::<f64>().powi(2)
            };
            let along = |at| squared_length(&|axis| self.loading(axis, at) * self.spreads[at]);
            let shift = squared_length(&|axis| self.centre[axis] - other.centre[axis]);
            let square = axes.clone().map(along).sum::<f64>() + SHIFT * shift;
            // Only an excess counts, so that an offset along one of many directions still shows.
            allowance -= (square / other.spreads[normal].powi(2) - 2.0).max(0.0);
            allowance >= 0.0
        })
    }
}

/// If the members' tight coordinates are correlated: each row's offset along their widest direction,
/// and the members' spread there. A short piece of a slanting line is tight along every axis, but
/// the line goes on in that direction.
fn slant(across: &Mat<f64>, is_member: impl Fn(usize) -> bool) -> Option<(Col<f64>, f64)> {
    let count = Some(across.ncols()).filter(|count| (2..=MOST_SLANTED).contains(count))?;
    let (mut scatter, mut members, mut values) = (Scatter::new(count), 0.0, Vec::new());
    for row in (0..across.nrows()).filter(|&row| is_member(row)) {
        values.clear();
        values.extend(across.row(row).iter());
        scatter.add(&values, 1.0);
        members += 1.0;
    }
    let trace = scatter.trace();
    let found = scatter.components().ok()??;
    let spread = (found.variances[0] * trace / members).sqrt();
    let by_chance = 1.0 + (count as f64 / members).sqrt();
    (spread > 1.1 * by_chance)
        .then(|| (across * ColRef::from_slice(&found.directions[..count]), spread))
}
