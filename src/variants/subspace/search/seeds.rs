//! First guesses at a flat, each made from the rows of one pool.
//!
//! There are four kinds, as none suits all data. Sizes and widths are drawn at random over their
//! whole range, so that no scale has to be chosen. Most guesses may fail: one good one is enough.

use faer::Col;
use rand::RngExt;
use rand::seq::SliceRandom;
use rand_distr::StandardNormal;

use super::Orientation;
use super::component::{Component, whole};
use super::frame::Sample;
use crate::Result;

/// The fewest rows from which a guess is made.
const SMALLEST: usize = 8;

/// The most rows that a trimmed fit looks at.
const MOST_TRIED: usize = 400;

pub(super) struct Seeder<'a, R> {
    pub sample: &'a Sample,
    pub orientation: Orientation,
    /// The rows that one component holds, or the noise. It is not empty.
    pub pool: &'a [usize],
    /// That component.
    pub owner: &'a Component,
    pub rng: R,
}

impl<R: RngExt> Seeder<'_, R> {
    pub fn guess(&mut self) -> Result<Option<Component>> {
        let row = self.pool[self.rng.random_range(0..self.pool.len())];
        let is_turned = self.orientation == Orientation::Any && self.owner.dimensionality > 1;
        let rows = match self.rng.random_range(0..10) {
            0..3 => {
                let count = self.size_from(SMALLEST);
                self.nearest(row, count)
            }
            3..6 if is_turned => return self.trimmed_fit(row),
            6..9 if is_turned => self.sharpest_peak()?,
            _ => self.slabs(row),
        };
        let fit =
            || Component::fit(self.sample, &whole(rows.iter().copied()), self.orientation, None);
        (rows.len() >= SMALLEST.min(self.pool.len())).then(fit).transpose()
    }

    /// A number between two others, evenly on a logarithmic scale.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.rng.random())
    }

    /// A size of a neighbourhood, which may be the whole pool.
    fn size_from(&mut self, least: usize) -> usize {
        let drawn = self.between(least as f64, 1.3 * self.pool.len().max(least) as f64);
        (drawn as usize).min(self.pool.len())
    }

    /// The `count` rows of the pool that are nearest to `row`.
    fn nearest(&self, row: usize, count: usize) -> Vec<usize> {
        let mut distances = vec![0.0; self.pool.len()];
        for values in (0..self.sample.axes()).map(|axis| self.sample.axis(axis)) {
            for (distance, &other) in distances.iter_mut().zip(self.pool) {
                *distance += (values[other] - values[row]).powi(2);
            }
        }
        least(&distances, count).0.into_iter().map(|place| self.pool[place]).collect()
    }

    /// The rows around the sharpest peak that some projection of the pool has, found by gradient
    /// ascent on an ever narrower kernel. This finds flats that have few tight directions.
    fn sharpest_peak(&mut self) -> Result<Vec<usize>> {
        const MOST_ROWS: usize = 1500;
        const STEPS: usize = 32;
        let rows = self.some_of(self.pool.to_vec(), MOST_ROWS);
        let (local, free) = (self.sample.subset(&rows), self.owner.dimensionality);
        let spread = Component::fit(&local, &whole(0..rows.len()), Orientation::Any, Some(free))?;
        // Every projection of these coordinates has about the same spread, of 1.
        let coordinates = spread.coordinates(&local, 0..free);
        // A flat lowers the variance across it, so the last directions are the likelier.
        let bias = self.between(0.1, 3.0 * free as f64);
        let start = |at: usize| ((at + 1) as f64 / free as f64).powf(bias);
        let mut direction =
            Col::from_fn(free, |at| start(at) * self.rng.sample::<f64, _>(StandardNormal));
        let (mut peak, mut heights) = (self.rng.random_range(-1.0..1.0), Col::zeros(rows.len()));
        for step in 0..STEPS {
            let progress = step as f64 / STEPS as f64;
            let (width, turn) = (1.3 * 0.2f64.powf(progress), 0.5 * 0.1f64.powf(progress));
            direction /= direction.norm_l2().max(f64::MIN_POSITIVE);
            heights = &coordinates * &direction;
            let kernel = |height: f64| (1.0 - ((height - peak) / width).powi(2)).max(0.0).powi(2);
            let pulls =
                Col::from_fn(rows.len(), |row| kernel(heights[row]) * (peak - heights[row]));
            let weight: f64 = heights.iter().map(|&height| kernel(height)).sum();
            peak -= pulls.sum() / weight.max(1.0);
            let mut gradient = coordinates.transpose() * &pulls;
            gradient -= &direction * (direction.transpose() * &gradient);
            direction += &gradient * (turn / gradient.norm_l2().max(f64::MIN_POSITIVE));
        }
        let distances: Vec<f64> = heights.iter().map(|height| (height - peak).abs()).collect();
        let count = (self.between(0.1, 0.3) * rows.len() as f64).ceil() as usize;
        Ok(least(&distances, count).0.into_iter().map(|place| rows[place]).collect())
    }

    /// At most `count` of some rows, at random.
    fn some_of(&mut self, mut rows: Vec<usize>, count: usize) -> Vec<usize> {
        rows.partial_shuffle(&mut self.rng, count).0.to_vec()
    }

    /// The rows that are near `row` along a few axes, chosen greedily as DiSH chooses them. This
    /// finds flats that are tight along so few axes that their rows are no neighbours.
    fn slabs(&mut self, row: usize) -> Vec<usize> {
        const MOST_AXES: usize = 5;
        let reach = self.between(0.003, 0.06);
        let mut axes: Vec<usize> = (0..self.sample.axes()).collect();
        // All the owner's rows are near each other along its tight axes.
        if !self.owner.free_axes().is_empty() {
            axes = self.owner.free_axes().to_vec();
        }
        let mut rows = self.pool.to_vec();
        for step in 0..MOST_AXES.min(axes.len()) {
            let is_near = |axis: usize, other: usize| {
                let values = self.sample.axis(axis);
                (values[other] - values[row]).abs() <= reach
            };
            let support = |axis| rows.iter().filter(|&&other| is_near(axis, other)).count();
            let supports = axes.iter().enumerate().map(|(place, &axis)| (support(axis), place));
            let (support, place) = supports.max().expect("an axis is left");
            let by_chance = 2.0 * reach * rows.len() as f64;
            let is_dense = support as f64 > by_chance + 3.0 * by_chance.sqrt();
            if step > 0 && (support < SMALLEST || !is_dense) {
                break;
            }
            let axis = axes.swap_remove(place);
            rows.retain(|&other| is_near(axis, other));
        }
        rows
    }

    /// The flat that best fits a part of a neighbourhood, by least trimmed squares from random
    /// starts. This finds flats that are never alone in a neighbourhood.
    fn trimmed_fit(&mut self, row: usize) -> Result<Option<Component>> {
        let most = self.owner.dimensionality.min(self.sample.axes() - 1);
        let free = match self.rng.random_range(0..4) {
            0 => most,
            _ => (self.between(1.0, most as f64 + 1.0) as usize).min(most),
        };
        let fewest = SMALLEST.max(3 * (free + 1));
        let count = self.size_from(2 * fewest);
        if count < fewest {
            return Ok(None);
        }
        let tried = self.some_of(self.nearest(row, count), MOST_TRIED);
        let mut rows = vec![row];
        rows.extend(tried.iter().filter(|&&other| other != row));
        let local = self.sample.subset(&rows);
        let kept =
            fewest.max((rows.len() as f64 * self.between(0.12, 0.5)) as usize).min(rows.len());
        let fit = |places: Vec<usize>| {
            Component::fit(&local, &whole(places), Orientation::Any, Some(free))
        };
        let closest =
            |flat: &Component| least(&flat.squared_distances(&local, free..local.axes()), kept);

        // A flat through so few rows has the least spread along every tight direction, so the
        // distances of all starts are in one unit. In many dimensions no start is clean anyway.
        let mut places: Vec<usize> = (1..rows.len()).collect();
        let mut best = (Vec::new(), f64::INFINITY);
        for _ in 0..(32 / free).clamp(1, 16) {
            let others = places.partial_shuffle(&mut self.rng, free).0;
            let found = closest(&fit(others.iter().copied().chain([0]).collect())?);
            if found.1 < best.1 {
                best = found;
            }
        }
        let mut flat = fit(best.0)?;
        for _ in 0..2 + free.min(8) {
            flat = fit(closest(&flat).0)?;
        }
        flat.size *= count as f64 / rows.len() as f64;
        Ok(Some(flat))
    }
}

/// The places of the `count` least distances, and the greatest of those.
fn least(distances: &[f64], count: usize) -> (Vec<usize>, f64) {
    let limit = *distances.to_vec().select_nth_unstable_by(count - 1, f64::total_cmp).1;
    ((0..distances.len()).filter(|&place| distances[place] <= limit).collect(), limit)
}
