//! How far beyond chance a valley is.
//!
//! Going down the condensed tree, the heaviest child continues its parent's *valley*, and each
//! other child starts a new one, whose *wall* is the level at which it splits off. Suppose that `m`
//! rows of a valley hold together at a level `l`. At `min_samples = k`, their evidence is
//!
//! ```text
//! (ln(wall / l) / step - 2) * sqrt((m - k / 2) / k)
//! ```
//!
//! where `step` is the mean difference between the logarithms of neighbouring core distances. It is
//! about one standard error of such a logarithm, so it takes out the unit and the dimension. The
//! first factor is a depth in errors, less the two that any group gains by being picked out, and
//! the second counts independent neighbourhoods. A valley's significance is its best evidence,
//! divided by what chance seldom exceeds in the whole data.
//!
//! The heaviest valley of all has no wall, and even a single Gaussian has one. So it is only as
//! significant as the best other valley, and as its own depth below the level where the two meet.

use super::condensed::CondensedTree;
use super::points::Points;
use super::{Clustering, Extractor};
use crate::Result;
use crate::error::ensure;
use crate::points::Masses;
use crate::runtime::{Workers, memory};

/// The least weight of a valley, and the most that the copies of one row add to it, unless
/// `min_samples` is larger.
const FEWEST: usize = 5;

/// The depth, in steps, that a group has merely by being lower than its surroundings.
const FREE_STEPS: f64 = 2.0;

/// Among `m` separate neighbourhoods, chance evidence stays below `CHANCE + CHANCE_GROWTH * ln(m)`
/// in more than 19 fits of 20. Both are fitted to uniform points in the plane, the worst case.
const CHANCE: f64 = 1.9;
const CHANCE_GROWTH: f64 = 0.6;

/// On a lattice all core distances are equal. Their step counts as that of 20 dimensions, which is
/// this much at one neighbour, and falls with the square root of their number.
const LEAST_STEP: f64 = 0.04;

/// A valley of a density, for [`Clustering::significances`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Valley {
    /// The row at its bottom.
    pub row: usize,
    /// The weight of the rows that show its depth.
    pub weight: f64,
    /// Its depth, as a multiple of what chance seldom exceeds. Uniform or Gaussian data has a valley
    /// above 1 in fewer than one fit of twenty.
    pub significance: f64,
}

impl Extractor<'_> {
    /// The valleys of the plot whose significance is positive.
    ///
    /// # Errors
    /// Only as every [`Extractor`] method.
    pub fn valleys(&self) -> Result<Vec<Valley>> {
        self.on_rows(|workers| self.valleys_on(workers))
    }

    /// [`Self::valleys`], of arrays that have been checked.
    pub(crate) fn valleys_on(&self, workers: &Workers) -> Result<Vec<Valley>> {
        let points = self.points(workers)?;
        let needed = points.masses.of_weight(self.min_samples.max(FEWEST));
        let capped = |point: usize| points.masses.of(point as u32).min(needed);
        let masses = match points.masses.are_equal() {
            true => points.masses.clone(),
            false => points.masses.regrouped(workers.tabulate(points.len(), capped)?),
        };
        let tree = CondensedTree::new(&points, &masses, needed, workers)?;
        let size = self.min_samples.max(2) as f64;
        let total = (0..points.len()).map(capped).sum::<f64>() / tree.unit;
        let gauge = Gauge {
            size,
            step: points.step(self.min_samples).max(LEAST_STEP / size.sqrt()),
            chance: CHANCE + CHANCE_GROWTH * (total / size).ln().max(1.0),
        };
        memory::expect(tree.nodes.len(), 64)?;
        let tops = tree.tops();
        let mut found = tree.depths(&tops, &gauge);

        // The bottom of a valley is its point of least core distance, among the first to join it.
        let mut bottoms = vec![((f64::INFINITY, f64::INFINITY), 0); tree.nodes.len()];
        let numbers = points.by_row(workers.tabulate(points.len(), |point| point)?, workers)?;
        for &row in self.ordering {
            if let Some(exit) = tree.exit(numbers[row]) {
                let rank = (exit.level, points.core_distances[numbers[row]]);
                let bottom = &mut bottoms[tops[exit.node as usize]];
                *bottom = if rank < bottom.0 { (rank, row) } else { *bottom };
            }
        }
        found.iter_mut().zip(bottoms).for_each(|(valley, (_, row))| valley.row = row);
        found.retain(|valley| valley.significance > 0.0);
        Ok(found)
    }
}

/// What turns a depth into a significance.
struct Gauge {
    /// `min_samples`.
    size: f64,
    step: f64,
    chance: f64,
}

impl Gauge {
    fn significance(&self, wall: f64, level: f64, weight: f64) -> f64 {
        let depth = (wall.ln() - level.max(f64::MIN_POSITIVE).ln()) / self.step - FREE_STEPS;
        depth * (weight / self.size - 0.5).max(0.0).sqrt() / self.chance
    }
}

impl Points<'_> {
    /// The mean difference between the logarithms of the core distances of neighbouring points.
    fn step(&self, min_samples: usize) -> f64 {
        let (mut sum, mut count) = (0.0, 0usize);
        for pair in self.ordering.windows(2) {
            let [a, b] = match (min_samples, self.predecessor[pair[1]].get()) {
                (_, None) => continue,
                // Here the walk takes points in the order of their own levels, which hides the steps.
                (..=2, Some(from)) => [from, pair[1]].map(|at| self.link(at).level),
                _ => [pair[0], pair[1]].map(|point| self.core_distances[point]),
            };
            let step = (a / b).ln().abs();
            if step.is_finite() {
                // A jump from one cluster to another must not count for more than a large step.
                (sum, count) = (sum + step.min(1.0), count + 1);
            }
        }
        sum / count.max(1) as f64
    }
}

impl CondensedTree {
    /// By node: the topmost node of its valley.
    fn tops(&self) -> Vec<usize> {
        let mut heirs: Vec<Option<usize>> = vec![None; self.nodes.len()];
        for (child, node) in self.nodes.iter().enumerate() {
            if let Some(heir) = node.parent.map(|parent| &mut heirs[parent]) {
                *heir = heir.filter(|&heir| self.rank(heir) >= self.rank(child)).or(Some(child));
            }
        }
        let mut tops = Vec::with_capacity(self.nodes.len());
        for (child, node) in self.nodes.iter().enumerate() {
            let continued = node.parent.filter(|&parent| heirs[parent] == Some(child));
            tops.push(continued.map_or(child, |parent| tops[parent]));
        }
        tops
    }

    /// The heavier node ranks higher, and then the one that reaches lower.
    fn rank(&self, node: usize) -> (f64, f64) {
        (self.masses[node], -self.bottoms[node])
    }

    /// By topmost node: its valley, without the row.
    fn depths(&self, tops: &[usize], gauge: &Gauge) -> Vec<Valley> {
        let none = Valley { row: 0, weight: 0.0, significance: 0.0 };
        let mut valleys = vec![none; self.nodes.len()];
        let roots = (0..self.nodes.len()).filter(|&node| self.nodes[node].parent.is_none());
        let Some(main) = roots.reduce(|a, b| if self.rank(b) > self.rank(a) { b } else { a })
        else {
            return valleys;
        };
        // Parts that nothing joins are at least as far apart as the highest level in any of them.
        let highest = self.nodes.iter().map(|node| node.level).fold(0.0, f64::max);
        let wall = |top: usize| self.birth(top).min(highest);
        let measure = |valleys: &mut [Valley], wall: &dyn Fn(usize) -> Option<f64>| {
            let mut masses = vec![0.0; self.nodes.len()];
            for (node, mass) in self.nodes.iter().zip(&self.masses) {
                node.parent.into_iter().for_each(|parent| masses[parent] += mass);
            }
            for (number, exit) in self.exits.iter().enumerate() {
                let (top, mass) = (tops[exit.node as usize], &mut masses[exit.node as usize]);
                *mass += self.exit_mass(number);
                let (Some(wall), weight) = (wall(top), *mass / self.unit) else { continue };
                let significance = gauge.significance(wall, exit.level, weight);
                if significance > valleys[top].significance {
                    valleys[top] = Valley { weight, significance, ..none };
                }
            }
        };
        measure(&mut valleys, &|top| (top != main).then(|| wall(top)));

        let significance = |&top: &usize| valleys[top].significance;
        let best = (0..valleys.len()).max_by(|a, b| significance(a).total_cmp(&significance(b)));
        let (mut branch, most) = best.map_or((main, 0.0), |best| (best, significance(&best)));
        while let Some(above) = self.nodes[branch].parent.filter(|&above| tops[above] != main) {
            branch = above;
        }
        measure(&mut valleys, &|top| (top == main).then(|| wall(branch)));
        valleys[main].significance = valleys[main].significance.min(most);
        valleys
    }
}

impl Clustering {
    /// By node: the significance of the best valley whose bottom it holds. Above 1, it is beyond
    /// chance. A node that weighs less than the valley gets less, by the square root of its share.
    ///
    /// ```
    /// use optics_rs::{Dense, Hdbscan, Optics};
    ///
    /// let values: Vec<f64> = (0..40).chain(100..130).map(f64::from).collect();
    /// let order = Optics::new(5).fit(Dense::new(&values, 1)?)?;
    /// let clustering = order.extract().hdbscan(Hdbscan::new(5))?;
    /// let significances = clustering.significances(&order.extract().valleys()?, None)?;
    /// assert!(significances[1] > 1.0 && significances[2] > 1.0);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the valleys or the weights are not of these rows.
    pub fn significances(
        &self,
        valleys: &[Valley],
        sample_weight: Option<&[f64]>,
    ) -> Result<Vec<f64>> {
        let parents: Vec<_> = self.nodes.iter().map(|node| node.parent).collect();
        significances(&self.owners, &parents, valleys, sample_weight)
    }
}

/// [`Clustering::significances`], given each row's innermost node and each node's parent.
pub(crate) fn significances(
    owners: &[i32],
    parents: &[Option<usize>],
    valleys: &[Valley],
    sample_weight: Option<&[f64]>,
) -> Result<Vec<f64>> {
    ensure!(
        parents.iter().enumerate().all(|(node, &parent)| parent < Some(node)),
        "a node must come after its parent"
    );
    ensure!(
        valleys.iter().all(|valley| valley.row < owners.len()),
        "the valleys are not those of these {} rows",
        owners.len()
    );
    let masses = Masses::of_rows(sample_weight, owners.len())?;
    memory::expect(parents.len(), 3 * size_of::<f64>())?;
    let mut weights = vec![0.0; parents.len()];
    for (row, &owner) in (0..).zip(owners) {
        let weight = masses.of(row) / masses.of_weight(1);
        weights.get_mut(owner as usize).into_iter().for_each(|sum| *sum += weight);
    }
    let upwards = || parents.iter().enumerate().rev().filter_map(|(node, &at)| Some((node, at?)));
    upwards().for_each(|(node, parent)| weights[parent] += weights[node]);

    let mut found = vec![0.0f64; parents.len()];
    for valley in valleys {
        let mut next = Some(owners[valley.row] as usize).filter(|&node| node < parents.len());
        while let Some(node) = next {
            let share = (weights[node] / valley.weight).min(1.0);
            found[node] = found[node].max(valley.significance * share.sqrt());
            next = parents[node].filter(|_| share < 1.0);
        }
    }
    upwards().for_each(|(node, parent)| found[parent] = found[parent].max(found[node]));
    Ok(found)
}
