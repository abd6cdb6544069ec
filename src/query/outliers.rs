//! Local outlier factors: OPTICS-OF (Breunig, Kriegel, Ng, Sander 1999) and LOF (the same, 2000).
//!
//! A row's neighbourhood is all within its core distance, ties included. Its *spread* is its mean
//! reachability from those neighbours, the inverse of the papers' local reachability density. Its
//! factor is the mean ratio of its spread to theirs. Distances are not rounded.
//!
//! A pile of copies has a spread of zero. Its own factor is 1, and its neighbours compare themselves
//! with its resolution, as the extractions do.
//!
//! A new row is scored as if it were added with a weight of one, and left all others as they are.

use super::Fitted;
use super::fitted::Near;
use crate::error::ensure;
use crate::metric::scale::round;
use crate::neighbours::Density;
use crate::runtime::Workers;
use crate::space::{Neighbour, Neighbours, Space, View};
use crate::{Data, Extractor, Optics, Result, Runtime};

/// A definition of the local outlier factor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutlierFactor {
    /// A row is one of its own neighbours.
    OpticsOf,
    /// A row is not its own neighbour, though its copies are. So `k` is `min_samples - 1`.
    Lof,
}

/// What the fitted rows show to a new one, by row.
pub(crate) struct Densities {
    /// The least reachability from each: its core distance, or its resolution if it is in a pile.
    reaches: Vec<f64>,
    spreads: Vec<f64>,
    min_samples: usize,
    factor: OutlierFactor,
}

impl Optics<'_> {
    /// Each row's outlier factor: about 1 inside a cluster, and larger outside. `max_eps` is ignored.
    ///
    /// Every factor is finite, and that of a row with `min_samples` copies is 1.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics, OutlierFactor};
    ///
    /// let rows = Dense::new(&[0.0, 1.0, 2.0, 7.0], 1)?;
    /// assert_eq!(Optics::new(2).outlier_factors(rows, OutlierFactor::Lof)?, [1.0, 1.0, 1.0, 5.0]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::fit`]; if `min_samples` is below 2; and if precomputed distances leave a row
    /// with too few neighbours.
    pub fn outlier_factors<'d>(
        &self,
        data: impl Into<Data<'d>>,
        factor: OutlierFactor,
    ) -> Result<Vec<f64>> {
        let unlimited = Self { max_eps: f64::INFINITY, ..*self };
        unlimited.factors_in(None, data.into(), factor, None).map(|(factors, _)| factors)
    }

    /// [`Self::factors`] in the space that a fit has `kept`, if that is one of features.
    pub(crate) fn factors_in(
        &self,
        kept: Option<&Space>,
        data: Data,
        factor: OutlierFactor,
        order: Option<Extractor>,
    ) -> Result<(Vec<f64>, Densities)> {
        self.runtime.run(data.size(), |workers| {
            let space = match kept.filter(|_| data.features().is_some()) {
                Some(space) => space,
                None => &self.open(data, true, workers)?,
            };
            self.factors(&space.over(Some(&data), None, workers)?, factor, order, workers)
        })
    }

    /// `max_eps` must be infinite. `order` is that of the data then, if it is at hand. Only piles need it.
    fn factors(
        &self,
        space: &View,
        factor: OutlierFactor,
        order: Option<Extractor>,
        workers: &Workers,
    ) -> Result<(Vec<f64>, Densities)> {
        ensure!(self.min_samples >= 2, "min_samples must be at least 2 for outlier factors");
        let density = Density::new(self.min_samples, self.max_eps, &space.masses, space.scale);
        let neighbours =
            Neighbours::new(space, &density, self.stored_limit(space, &density), workers)?;
        let cores = &neighbours.core_distances;
        let lonely =
            cores.iter().zip(&*space.groups.first_rows).filter(|(core, _)| core.is_infinite());
        let lonely = lonely.map(|(_, &row)| row).min();
        ensure!(
            lonely.is_none(),
            "row {} has fewer than min_samples = {} rows at a finite distance, so it has no outlier factor",
            lonely.unwrap_or(0),
            self.min_samples
        );

        let own_row = if factor == OutlierFactor::Lof { density.row_mass() } else { 0.0 };
        let mean = |point: usize, list: &[Neighbour], term: &dyn Fn(Neighbour) -> f64| {
            let (mut sum, mut total) = (0.0, 0.0);
            // What a row's own weight lacks of a whole one is taken from its copies.
            let mut lacking = (own_row - space.masses.of(point as u32)).max(0.0);
            for &neighbour in list {
                let mut mass = space.masses.of(neighbour.point);
                if neighbour.point as usize == point {
                    mass -= own_row;
                } else if neighbour.distance == 0.0 {
                    (mass, lacking) = (mass - lacking, (lacking - mass).max(0.0));
                }
                if mass > 0.0 {
                    (sum, total) = (sum + mass * term(neighbour), total + mass);
                }
            }
            sum / total
        };
        let mut spreads = neighbours.map("densities", |point, list| {
            mean(point, list, &|neighbour| cores[neighbour.point as usize].max(neighbour.distance))
        })?;

        // Copies in given distances may be a rounding error apart, which only a walk finds out.
        let may_have_piles =
            space.search.index().is_none() || cores.iter().any(|&core| round(core) == 0.0);
        let resolutions = match order {
            _ if !may_have_piles => Vec::new(),
            Some(order) => order.pile_resolutions(workers)?,
            None => {
                self.order(space, self.min_samples, workers)?.extract().pile_resolutions(workers)?
            }
        };
        let resolution = |point: usize| {
            resolutions.get(space.groups.first_rows[point] as usize).copied().unwrap_or(0.0)
        };
        if !resolutions.is_empty() {
            spreads
                .iter_mut()
                .enumerate()
                .for_each(|(point, spread)| *spread = spread.max(resolution(point)));
        }
        let factors = neighbours.map("outlier factors", |point, list| {
            let ratio = |neighbour: Neighbour| match spreads[neighbour.point as usize] {
                0.0 => 1.0,
                other => spreads[point] / other,
            };
            if resolution(point) > 0.0 { 1.0 } else { mean(point, list, &ratio).min(f64::MAX) }
        })?;
        let points = &space.groups.points;
        let by_row = |value: &(dyn Fn(usize) -> f64 + Sync)| {
            workers.tabulate(points.len(), |row| value(points[row] as usize))
        };
        let densities = Densities {
            reaches: by_row(&|point| cores[point].max(resolution(point)))?,
            spreads: by_row(&|point| spreads[point])?,
            min_samples: self.min_samples,
            factor,
        };
        Ok((by_row(&|point| factors[point])?, densities))
    }
}

impl Fitted {
    /// The outlier factors of new rows. `fitted` is the features that the space was made of.
    pub fn factors(
        &self,
        fitted: Option<Data>,
        queries: Data,
        densities: &Densities,
        runtime: Runtime,
    ) -> Result<Vec<f64>> {
        let Densities { reaches, spreads, min_samples, factor } = densities;
        ensure!(reaches.len() == self.space.groups.points.len(), "the densities are of other rows");
        let own_weight = if *factor == OutlierFactor::Lof { 0.0 } else { 1.0 };
        self.map_neighbourhoods(fitted, queries, min_samples - 1, runtime, |_, list| {
            let mean = |own: f64, term: &dyn Fn(&Near) -> f64| {
                let sum: f64 = list.iter().map(|near| near.weight * term(near)).sum();
                let total: f64 = list.iter().map(|near| near.weight).sum();
                (sum + own_weight * own) / (total + own_weight)
            };
            let core = list.iter().map(|near| near.distance).fold(0.0, f64::max);
            // A row that joins a pile is no denser than the pile's resolution.
            let least = list.iter().map(|near| reaches[near.row]).fold(f64::INFINITY, f64::min);
            let own = if round(core) == 0.0 { least } else { core };
            let spread = mean(own, &|near| reaches[near.row].max(near.distance));
            let ratio = |near: &Near| match spreads[near.row] {
                0.0 if round(spread) == 0.0 => 1.0,
                other => spread / other,
            };
            if list.is_empty() { f64::MAX } else { mean(1.0, &ratio).min(f64::MAX) }
        })
    }
}
