//! One component of the mixture: a Gaussian, which is a flat if it is thin in some directions.
//!
//! Lengths are in the coordinates of the frame, where an even spread along an axis has a density
//! of 1 and a standard deviation of 0.29. A *spread* is a standard deviation.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};

use super::Orientation;
use super::frame::{RESOLUTION, Sample};
use crate::Result;
use crate::variants::subspace::scatter::Scatter;

/// The spread of an even distribution over a whole axis.
const EVEN: f64 = 0.2887;

/// A direction is tight if its spread is below this, unless a clear gap says otherwise.
const THIN: f64 = 0.05;

/// The least ratio of two successive spreads that is a clear gap.
const CLEAR_GAP: f64 = 2.5;

/// The greatest spread that a clear gap can make tight.
const THICKEST: f64 = 0.08;

/// ln √(2π)
const LOG_NORMALISER: f64 = 0.918_938_533_204_672_7;

/// A row of a sample, and the share of it that belongs to a component.
pub(super) type Member = (usize, f64);

pub(super) fn summed_shares(members: &[Member]) -> f64 {
    members.iter().map(|&(_, share)| share).sum()
}

/// These rows as whole members.
pub(super) fn whole(rows: impl IntoIterator<Item = usize>) -> Vec<Member> {
    rows.into_iter().map(|row| (row, 1.0)).collect()
}

#[derive(Clone)]
pub(super) struct Component {
    /// The summed shares of its members.
    pub size: f64,
    pub centre: Vec<f64>,
    /// One direction for each spread.
    pub basis: Basis,
    /// From the widest down.
    pub spreads: Vec<f64>,
    /// The number of free directions, which come first. If all are free, it is noise.
    pub dimensionality: usize,
    /// Along so many of the first directions its rows are spread evenly, and not as a Gaussian.
    pub even: usize,
    /// The spreads as the members have them, before any are drawn together.
    pub observed: Vec<f64>,
    /// What is taken from the logarithm of its density until the tops are chosen.
    handicap: f64,
    /// See [`Self::choose_top`].
    has_flat_top: bool,
    /// The numbers that it takes to describe its shape.
    parameters: f64,
}

#[derive(Clone)]
pub(super) enum Basis {
    Axes(Vec<usize>),
    /// Orthonormal columns.
    Directions(Mat<f64>),
}

impl Component {
    /// Noise that is spread evenly along all axes.
    pub fn background(axes: usize, orientation: Orientation) -> Self {
        /// What a Gaussian loses along each direction in which the rows are spread evenly.
        const LOSS: f64 = 0.176;
        // A flat at an angle is a Gaussian along its whole length, so one of many dimensions could
        // never win against even noise. In few dimensions the loss is too small to matter.
        let is_turned = orientation == Orientation::Any;
        Self {
            size: 1.0,
            handicap: if is_turned { LOSS * axes.saturating_sub(3) as f64 } else { 0.0 },
            observed: Vec::new(),
            centre: vec![0.0; axes],
            basis: Basis::Axes((0..axes).collect()),
            spreads: vec![EVEN; axes],
            dimensionality: axes,
            even: axes,
            has_flat_top: false,
            parameters: 0.0,
        }
    }

    /// The component that suits some members. They decide its dimensionality unless that is given.
    pub fn fit(
        sample: &Sample,
        members: &[Member],
        orientation: Orientation,
        dimensionality: Option<usize>,
    ) -> Result<Self> {
        let axes = sample.axes();
        let size = summed_shares(members);
        let mean = |axis| {
            let values = sample.axis(axis);
            members.iter().map(|&(row, share)| share * values[row]).sum::<f64>() / size
        };
        let centre: Vec<f64> = (0..axes).map(mean).collect();
        let (basis, variances, most) = match orientation {
            Orientation::AxisParallel => {
                let (order, variances) = axes_by_variance(sample, members, &centre);
                (Basis::Axes(order), variances, axes)
            }
            Orientation::Any => {
                let (directions, variances) = directions_by_variance(sample, members, &centre)?;
                // Any few rows lie on some flat, so it takes twice as many to show one.
                (Basis::Directions(directions), variances, (size / 2.0) as usize)
            }
        };
        let spreads: Vec<f64> =
            variances.iter().map(|sum| (sum / (size - 1.0).max(1.0)).sqrt()).collect();
        let observed = spreads.clone();
        let dimensionality = dimensionality.unwrap_or_else(|| free_directions(&spreads, most));
        let mut component = Self {
            size,
            centre,
            basis,
            spreads,
            dimensionality,
            even: 0,
            observed,
            handicap: 0.0,
            has_flat_top: false,
            parameters: 0.0,
        };
        match orientation {
            Orientation::AxisParallel => component.find_even_axes(),
            Orientation::Any => component.pool_thickness(),
        }
        component.spreads.iter_mut().for_each(|spread| *spread = spread.max(RESOLUTION));
        Ok(component)
    }

    /// An axis gets a Gaussian only if that fits so much better as to pay for its two parameters.
    fn find_even_axes(&mut self) {
        let is_even = |spread: &&f64| {
            -self.size * (spread.ln() + LOG_NORMALISER + 0.5) < 1.0 + 0.5 * self.size.ln()
        };
        self.even = self.spreads[..self.dimensionality].iter().take_while(is_even).count();
        self.parameters = 2.0 * (self.spreads.len() - self.even) as f64;
    }

    /// Draws the tight variances towards their mean, as far as chance explains their differences.
    /// With few rows in many columns, the least of them would otherwise be far too small. For
    /// noise, all variances are drawn together.
    fn pool_thickness(&mut self) {
        let axes = self.spreads.len();
        let free = if self.is_flat() { self.dimensionality } else { 0 };
        let (tight, count) = (&mut self.spreads[free..], (axes - free) as f64);
        let freedom = (self.size - 1.0 - free as f64).max(1.0);
        let mean = tight.iter().map(|spread| spread * spread).sum::<f64>() / count;
        let dispersion =
            tight.iter().map(|spread| (spread * spread / mean - 1.0).powi(2)).sum::<f64>() / count;
        let by_chance = (count + 1.0) / freedom;
        let kept =
            if dispersion > 1.5 * by_chance { 1.0 - 1.5 * by_chance / dispersion } else { 0.0 };
        let correction = (self.size - 1.0).max(1.0) / freedom;
        // Chance makes no spread smaller than this share of the true one (Marchenko and Pastur), so
        // an exact equation between columns stays exact.
        let least_share = 0.7 * (1.0 - (count / freedom).sqrt());
        for spread in tight {
            let pooled = (correction * (kept * *spread * *spread + (1.0 - kept) * mean)).sqrt();
            *spread = if least_share > 0.1 {
                pooled.min(correction.sqrt() * *spread / least_share)
            } else {
                pooled
            };
        }
        let turning = free * (axes - free) + free * (free + 1) / 2;
        self.parameters = (axes + turning + 1) as f64 + kept * (count * (count + 1.0) / 2.0 - 1.0);
    }

    pub fn is_flat(&self) -> bool {
        self.dimensionality < self.spreads.len()
    }

    /// The free axes of an axis-parallel component, in no order. Others have none.
    pub fn free_axes(&self) -> &[usize] {
        match &self.basis {
            Basis::Axes(order) => &order[..self.dimensionality],
            Basis::Directions(_) => &[],
        }
    }

    /// The part that an axis has in one of the directions.
    pub fn loading(&self, axis: usize, direction: usize) -> f64 {
        match &self.basis {
            Basis::Axes(order) => f64::from(order[direction] == axis),
            Basis::Directions(directions) => directions[(axis, direction)],
        }
    }

    /// The rise in the log-likelihood that its parameters could bring by chance, with a margin.
    ///
    /// Each costs what it does in Akaike's criterion. The first few cost what they do in the
    /// Bayesian criterion too, as the component is the best of many tries.
    pub fn cost(&self) -> f64 {
        let axes = self.spreads.len();
        let choices = (0..self.even).map(|at| ((axes - at) as f64 / (at + 1) as f64).ln());
        let tries = 6.0 + 0.5 * self.parameters.min(8.0) * self.size.max(2.0).ln();
        self.parameters + tries + choices.sum::<f64>()
    }

    /// What is left of a rise in the log-likelihood that it brings, after its cost. The rows that
    /// it takes to pin a flat down would lie on one wherever they were, so their share is void.
    pub fn profit(&self, gain: f64) -> f64 {
        /// A row gains this much from almost any component, as no data has just the shape of the model.
        const MISFIT: f64 = 0.06;
        let is_turned = self.is_flat() && matches!(self.basis, Basis::Directions(_));
        let pins = if is_turned { self.dimensionality + 1 } else { 1 };
        gain * (1.0 - pins as f64 / self.size).max(0.1) - self.cost() - MISFIT * self.size
    }

    /// Gives it a flat top if its members fill a box along it, more than they form a bell.
    ///
    /// The top is as dense as the box, and reaches far enough for its corners at any angle. So it
    /// covers too much to be weighed against other components, but it tells better whose a row is.
    pub fn choose_top(&mut self, sample: &Sample, members: &[Member]) {
        let along = self.even..self.dimensionality;
        let squares = self.squared_distances(sample, along.clone());
        let moment = |power| {
            let terms = members.iter().map(|&(row, share)| share * squares[row].powi(power));
            terms.sum::<f64>() / self.size
        };
        // For each direction, the squares vary by 2 in a Gaussian and by 0.8 in a box.
        self.handicap = 0.0;
        self.has_flat_top = moment(2) - moment(1).powi(2) < 1.4 * along.len() as f64;
    }

    /// Leaves out the members that are far out along the flat. One such row can hold open a
    /// direction of its own, and so make a plane of a line.
    pub fn drop_strays(&self, sample: &Sample, members: &mut Vec<Member>) {
        let along = self.even..self.dimensionality;
        if self.is_flat() && !along.is_empty() {
            let limit = along.len() as f64 + 5.0 * (2.0 * along.len() as f64).sqrt() + 8.0;
            let squares = self.squared_distances(sample, along);
            members.retain(|&(row, _)| squares[row] <= limit);
        }
    }

    /// The same flat, twice as long and as dense as before, but of at most `largest` rows.
    pub fn lengthened(mut self, largest: f64) -> Self {
        if self.is_flat() {
            for spread in &mut self.spreads[self.even..self.dimensionality] {
                let factor = (EVEN / *spread).clamp(1.0, 2.0);
                *spread *= factor;
                self.size = (self.size * factor).min(largest.max(self.size));
            }
        }
        self
    }

    /// For each of some directions, calls `visit` with each row's coordinate along it, that of the
    /// centre, and the inverse of the spread.
    fn project(
        &self,
        sample: &Sample,
        span: Range<usize>,
        mut visit: impl FnMut(&[f64], f64, f64),
    ) {
        let spreads = &self.spreads[span.clone()];
        match &self.basis {
            Basis::Axes(order) => {
                for (&axis, spread) in order[span].iter().zip(spreads) {
                    visit(sample.axis(axis), self.centre[axis], spread.recip());
                }
            }
            Basis::Directions(directions) => {
                let directions = directions.subcols(span.start, span.len());
                let projected = product(sample.values.as_ref(), directions);
                for (at, (direction, spread)) in directions.col_iter().zip(spreads).enumerate() {
                    let centre = direction.iter().zip(&self.centre).map(|(a, b)| a * b).sum();
                    visit(projected.col_as_slice(at), centre, spread.recip());
                }
            }
        }
    }

    /// Each row's offsets from the centre, in spreads, along some directions.
    pub fn coordinates(&self, sample: &Sample, span: Range<usize>) -> Mat<f64> {
        let (mut coordinates, mut at) = (Mat::zeros(sample.len(), span.len()), 0);
        self.project(sample, span, |values, centre, inverse| {
            let column = coordinates.col_as_slice_mut(at).iter_mut();
            column.zip(values).for_each(|(offset, value)| *offset = (value - centre) * inverse);
            at += 1;
        });
        coordinates
    }

    /// Each row's squared distance from the centre, in spreads, along some directions.
    pub fn squared_distances(&self, sample: &Sample, span: Range<usize>) -> Vec<f64> {
        let mut sums = vec![0.0; sample.len()];
        self.project(sample, span, |values, centre, inverse| {
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum += ((value - centre) * inverse).powi(2);
            }
        });
        sums
    }

    /// The logarithm of its probability density at each row.
    pub fn log_densities(&self, sample: &Sample) -> Vec<f64> {
        let top = self.even..if self.has_flat_top { self.dimensionality } else { self.even };
        let of_bell = self.spreads[top.end..].iter().map(|spread| -spread.ln() - LOG_NORMALISER);
        let of_top = self.spreads[top.clone()].iter().map(|spread| (EVEN / spread).ln());
        let peak = of_bell.chain(of_top).sum::<f64>() - self.handicap;
        let mut densities = self.squared_distances(sample, top.end..self.spreads.len());
        if !top.is_empty() {
            // The top is round, and ends within a quarter of a spread where nearly all of a box does.
            let edge = (top.len() as f64 + 1.6 * (top.len() as f64).sqrt()).sqrt();
            for (sum, square) in densities.iter_mut().zip(self.squared_distances(sample, top)) {
                *sum += (4.0 * (square.sqrt() - edge).max(0.0)).powi(2);
            }
        }
        densities.iter_mut().for_each(|value| *value = peak - 0.5 * *value);
        // The background alone has no end, so that every row has some density.
        if self.even > 0 && self.parameters > 0.0 {
            let even_axes = &self.free_axes()[..self.even];
            for &(row, _) in sample.far.iter().filter(|(_, axis)| even_axes.contains(axis)) {
                densities[row] = f64::NEG_INFINITY;
            }
        }
        densities
    }
}

/// The number of free directions among these descending spreads, which is at most `most` for a flat.
///
/// They end at the clearest gap, or else where the spreads become thin.
fn free_directions(spreads: &[f64], most: usize) -> usize {
    // The ratios among spreads that are all very thin say nothing.
    let least_spread = (spreads[0] / 40.0).max(RESOLUTION);
    let gap = |free: usize| spreads[free - 1] / spreads[free].max(least_spread);
    let clearest = (1..spreads.len().min(most))
        .filter(|&free| spreads[free] <= THICKEST.max(spreads[0] / 5.0) && gap(free) >= CLEAR_GAP)
        .max_by(|&a, &b| gap(a).total_cmp(&gap(b)));
    let wide = spreads.iter().take_while(|&&spread| spread > THIN).count();
    clearest.unwrap_or(if wide < most { wide } else { spreads.len() })
}

/// The axes from the widest down, and the members' summed squares along them.
fn axes_by_variance(sample: &Sample, members: &[Member], centre: &[f64]) -> (Vec<usize>, Vec<f64>) {
    let sum = |axis: usize| {
        let values = sample.axis(axis);
        members.iter().map(|&(row, share)| share * (values[row] - centre[axis]).powi(2)).sum()
    };
    let mut sums: Vec<(usize, f64)> = (0..centre.len()).map(|axis| (axis, sum(axis))).collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums.into_iter().unzip()
}

/// The principal directions from the widest down, and the members' summed squares along them.
fn directions_by_variance(
    sample: &Sample,
    members: &[Member],
    centre: &[f64],
) -> Result<(Mat<f64>, Vec<f64>)> {
    let axes = centre.len();
    let weights: Vec<f64> = members.iter().map(|(_, share)| share.sqrt()).collect();
    let mut offsets = Mat::zeros(members.len(), axes);
    for (axis, centre) in centre.iter().enumerate() {
        let (values, column) = (sample.axis(axis), offsets.col_as_slice_mut(axis));
        for ((offset, &(row, _)), weight) in column.iter_mut().zip(members).zip(&weights) {
            *offset = weight * (values[row] - centre);
        }
    }
    let scatter = Scatter(product(offsets.transpose(), offsets.as_ref()));
    let trace = scatter.trace();
    Ok(scatter.components()?.map_or((Mat::identity(axes, axes), vec![0.0; axes]), |found| {
        let directions = MatRef::from_column_major_slice(&found.directions, axes, axes);
        (directions.to_owned(), found.variances.iter().map(|share| share * trace).collect())
    }))
}

fn product(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let mut product = Mat::zeros(left.nrows(), right.ncols());
    matmul(product.as_mut(), Accum::Replace, left, right, 1.0, Par::Seq);
    product
}
