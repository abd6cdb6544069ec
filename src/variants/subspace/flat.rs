//! A cluster's flat as equations, and how far a row is from it.

use faer::linalg::solvers::Solve;
use faer::{Mat, MatRef};

use super::{Extent, SubspaceCluster};
use crate::runtime::{Workers, memory};
use crate::{Dense, Result};

/// No spread is less than this share of a typical gap in its column. Rows that
/// lie exactly on a flat would otherwise be off it by their rounding errors.
const RESOLUTION: f64 = 1e-7;

/// The equations of a cluster, and how well its rows obey them.
///
/// Some columns are *free*, one for each dimension. Each of the others has an equation: its offset
/// from the centroid is the sum of the offsets of the free columns, each times a slope. A row's
/// *residual* is what it lacks to obey an equation.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Flat {
    /// The number of its rows.
    pub size: usize,
    /// Their mean.
    pub centroid: Vec<f64>,
    /// Whether each column is free.
    pub is_free: Vec<bool>,
    /// Equation after equation, the slope of each free column. It is empty if all are zero, as
    /// when the flat is parallel to the axes.
    pub slopes: Vec<f64>,
    /// The standard deviation of each free column, and of the residuals of each other column.
    pub spreads: Vec<f64>,
    /// The standard deviation of the rows across the flat: their root mean square distance from it,
    /// for one tight direction. Constant columns do not count as such.
    pub thickness: f64,
    /// A row is on the flat if the length of its residuals, each in its spreads, is at most this.
    pub reach: f64,
}

impl Flat {
    /// The flat of each cluster, given the rows that have its label.
    pub(super) fn of_each(
        points: Dense,
        clusters: &[SubspaceCluster],
        members: &[Vec<usize>],
        workers: &Workers,
    ) -> Result<Vec<Self>> {
        let slopes = |cluster: &SubspaceCluster| match &cluster.extent {
            Extent::Axes(_) => 0,
            Extent::Directions(values) => values.len(),
        };
        let values = clusters.iter().map(|cluster| slopes(cluster) + 3 * points.columns() + 16);
        memory::expect(values.sum(), size_of::<f64>())?;
        // A typical gap between two unequal values of each column, which no far outlier sets.
        let widths = workers.map(0..points.columns(), |column| {
            let rows = (0..points.rows()).step_by(points.rows().div_ceil(256));
            let values: Vec<f64> = rows.map(|row| points.row(row)[column]).collect();
            let mut offsets: Vec<f64> =
                values.windows(2).map(|pair| (pair[1] - pair[0]).abs()).collect();
            offsets.retain(|&offset| offset > 0.0);
            offsets.sort_unstable_by(f64::total_cmp);
            Ok(offsets.get(offsets.len() / 2).copied().unwrap_or(0.0))
        })?;
        workers.map(clusters.iter().zip(members), |(cluster, rows)| {
            Self::new(points, cluster, rows, &widths, workers)
        })
    }

    fn new(
        points: Dense,
        cluster: &SubspaceCluster,
        rows: &[usize],
        widths: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let columns = points.columns();
        let mut flat = Self {
            size: rows.len(),
            centroid: cluster.centroid.clone(),
            is_free: vec![true; columns],
            slopes: Vec::new(),
            spreads: Vec::new(),
            thickness: 0.0,
            reach: 0.0,
        };
        let each_row = |flat: &Self, visit: &mut dyn FnMut(&mut [f64])| {
            let (mut offsets, mut free) = (Vec::new(), Vec::new());
            rows.chunks(256).try_for_each(|rows| {
                for &row in rows {
                    flat.residuals(points.row(row), &mut offsets, &mut free);
                    visit(&mut offsets);
                }
                workers.advance(0)
            })
        };
        let spreads = |flat: &Self| -> Result<Vec<f64>> {
            let mut sums = vec![0.0; columns];
            each_row(flat, &mut |offsets| {
                sums.iter_mut()
                    .zip(offsets)
                    .for_each(|(sum, x)| *sum += *x * *x / rows.len() as f64);
            })?;
            let least_widths = widths.iter().zip(&flat.centroid).map(|(width, centre)| {
                (RESOLUTION * width).max(4.0 * f64::EPSILON * centre.abs()).max(f64::MIN_POSITIVE)
            });
            Ok(sums.iter().zip(least_widths).map(|(sum, least)| sum.sqrt().max(least)).collect())
        };

        // While all columns are free, the residuals are plain offsets from the centroid.
        let mut variance = 0.0;
        each_row(&flat, &mut |offsets| {
            variance += squared_distance(&cluster.extent, offsets) / rows.len() as f64;
        })?;
        let varying = widths.iter().filter(|&&width| width > 0.0).count();
        let tight = varying.saturating_sub(cluster.dimensionality).max(1);
        flat.thickness = (variance / tight as f64).sqrt();

        match &cluster.extent {
            Extent::Axes(axes) => {
                flat.is_free.fill(false);
                axes.iter().for_each(|&axis| flat.is_free[axis] = true);
            }
            Extent::Directions(values) => {
                let directions =
                    MatRef::from_column_major_slice(values, columns, values.len() / columns);
                // A constant column has no scale of its own.
                let mut scales = spreads(&flat)?;
                let widest = scales.iter().copied().fold(0.0, f64::max);
                scales
                    .iter_mut()
                    .zip(widths)
                    .filter(|(_, width)| **width == 0.0)
                    .for_each(|(scale, _)| *scale = widest);
                (flat.is_free, flat.slopes) = solve(directions, &scales);
            }
        }
        flat.spreads = spreads(&flat)?;
        let mut farthest = 1.0f64;
        each_row(&flat, &mut |offsets| farthest = farthest.max(flat.squares(offsets)[0]))?;
        // The flat was fitted to these rows, so new ones are a little farther from it.
        flat.reach =
            farthest.sqrt() * (1.0 + (cluster.dimensionality + 2) as f64 / rows.len() as f64);
        Ok(flat)
    }

    /// Sets `offsets` to a row's residuals, and to its offsets from the centroid in the free
    /// columns. `free` is scratch space.
    fn residuals(&self, values: &[f64], offsets: &mut Vec<f64>, free: &mut Vec<f64>) {
        offsets.clear();
        offsets.extend(values.iter().zip(&self.centroid).map(|(value, centre)| value - centre));
        if self.slopes.is_empty() {
            return;
        }
        free.clear();
        free.extend(
            offsets.iter().zip(&self.is_free).filter(|(_, is_free)| **is_free).map(|(x, _)| x),
        );
        let bound = offsets.iter_mut().zip(&self.is_free).filter(|(_, is_free)| !**is_free);
        for ((offset, _), slopes) in bound.zip(self.slopes.chunks_exact(free.len())) {
            *offset -= slopes.iter().zip(&*free).map(|(slope, x)| slope * x).sum::<f64>();
        }
    }

    /// The summed squares, in spreads, of the residuals and of the free offsets.
    fn squares(&self, offsets: &[f64]) -> [f64; 2] {
        let (mut across, mut along) = (0.0, 0.0);
        for ((offset, spread), &is_free) in offsets.iter().zip(&self.spreads).zip(&self.is_free) {
            *(if is_free { &mut along } else { &mut across }) += (offset / spread).powi(2);
        }
        [across, along]
    }

    /// The point of the flat that has the same free columns as a row.
    pub(super) fn foot(&self, values: &[f64]) -> Vec<f64> {
        let mut offsets = Vec::new();
        self.residuals(values, &mut offsets, &mut Vec::new());
        let columns = values.iter().zip(offsets).zip(&self.is_free);
        columns
            .map(|((&value, offset), &is_free)| if is_free { value } else { value - offset })
            .collect()
    }

    /// A function that gives the logarithm of the cluster's rows per volume at a row, up to a
    /// constant, if the row is on the flat. The rows are taken to be Gaussian.
    pub(super) fn log_intensity(&self) -> impl FnMut(&[f64]) -> Option<f64> {
        let peak = (self.size as f64).ln() - self.spreads.iter().map(|x| x.ln()).sum::<f64>();
        let (mut offsets, mut free) = (Vec::new(), Vec::new());
        move |values| {
            self.residuals(values, &mut offsets, &mut free);
            let [across, along] = self.squares(&offsets);
            (across <= self.reach * self.reach).then_some(peak - 0.5 * (across + along))
        }
    }
}

/// The squared length of what is left of `offsets` across a flat. It overwrites them.
fn squared_distance(extent: &Extent, offsets: &mut [f64]) -> f64 {
    match extent {
        Extent::Axes(axes) => axes.iter().for_each(|&axis| offsets[axis] = 0.0),
        Extent::Directions(values) => {
            for direction in values.chunks_exact(offsets.len()) {
                let along: f64 = direction.iter().zip(&*offsets).map(|(a, b)| a * b).sum();
                offsets.iter_mut().zip(direction).for_each(|(offset, x)| *offset -= along * x);
            }
        }
    }
    offsets.iter().map(|offset| offset * offset).sum()
}

/// Chooses the free columns of the flat with these `directions`, and finds the slopes of the others.
///
/// Each next free column is the first that says nearly as much as any about where on the flat a row
/// is, given those before it. Columns are compared in their `scales`, so units do not matter.
fn solve(directions: MatRef<f64>, scales: &[f64]) -> (Vec<bool>, Vec<f64>) {
    const NEARLY: f64 = 0.7;
    let (columns, count) = directions.shape();
    let mut is_free = vec![false; columns];
    if count == 0 {
        return (is_free, Vec::new());
    }
    let widest = scales.iter().copied().fold(0.0, f64::max);
    let scales: Vec<f64> = scales.iter().map(|scale| (scale / widest).max(1e-100)).collect();
    let scaled =
        Mat::from_fn(columns, count, |column, at| directions[(column, at)] / scales[column]);
    let basis = scaled.qr().compute_thin_Q();
    let mut unexplained = basis.clone();
    for _ in 0..count {
        let lengths: Vec<f64> = unexplained.row_iter().map(|row| row.norm_l2()).collect();
        let longest = lengths.iter().copied().fold(0.0, f64::max);
        let column = lengths.iter().position(|&length| length >= NEARLY * longest).unwrap_or(0);
        is_free[column] = true;
        let unit = unexplained.row(column).transpose() / lengths[column];
        let shares = &unexplained * &unit;
        unexplained -= shares * unit.transpose();
    }
    let (free, bound): (Vec<usize>, Vec<usize>) = (0..columns).partition(|&column| is_free[column]);
    let part =
        |chosen: &[usize]| Mat::from_fn(count, chosen.len(), |at, of| basis[(chosen[of], at)]);
    let solved = part(&free).partial_piv_lu().solve(part(&bound));
    let slope = |at: usize| {
        let (equation, term) = (at / count, at % count);
        solved[(term, equation)] * scales[bound[equation]] / scales[free[term]]
    };
    (is_free, (0..bound.len() * count).map(slope).collect())
}
