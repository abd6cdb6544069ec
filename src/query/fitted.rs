//! The index of a fit, as the questions about new rows use it.

use std::sync::{Arc, OnceLock};

use crate::error::ensure;
use crate::index::offer::Offerers;
use crate::input::check_row_count;
use crate::neighbours::{Density, Pool};
use crate::points::Masses;
use crate::runtime::{Workers, memory};
use crate::space::{Space, View};
use crate::{Data, Optics, OptionalIndex, Result, Runtime};

/// A fitted point in the neighbourhood of a new row.
#[derive(Debug, Clone, Copy)]
pub(super) struct Near {
    /// The first of its equal rows.
    pub row: usize,
    /// The weight of them all.
    pub weight: f64,
    pub distance: f64,
}

/// The space of a fit, and what its points offer. The fitted features stay with the caller.
pub(crate) struct Fitted {
    pub space: Arc<Space>,
    pub(super) offerers: Offerers,
    pub(super) core_distances: Vec<f64>,
    pub(super) max_eps: f64,
}

impl Fitted {
    /// Indexes the features of a fit again. Without any, new rows will come as distances.
    pub fn open(
        features: Option<Data>,
        optics: &Optics,
        core_distances: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let space = match features {
            Some(data) => optics.open(data, true, workers)?,
            None => Space::of_distances(
                &Masses::of_rows(optics.sample_weight, core_distances.len())?,
                core_distances,
            )?,
        };
        Self::new(Arc::new(space), core_distances, optics.max_eps, workers)
    }

    pub fn new(
        space: Arc<Space>,
        core_distances: &[f64],
        max_eps: f64,
        workers: &Workers,
    ) -> Result<Self> {
        let (rows, len) = (space.groups.points.len(), core_distances.len());
        ensure!(rows == len, "there are {len} core distances for {rows} rows");
        ensure!(
            max_eps >= 0.0 && core_distances.iter().all(|&distance| distance >= 0.0),
            "max_eps and core distances must not be negative or NaN"
        );
        memory::expect(len, size_of::<f64>())?;
        let offerers = space.offerers(core_distances, max_eps, workers)?;
        Ok(Self { space, offerers, core_distances: core_distances.to_vec(), max_eps })
    }

    /// Checks that `queries` can be compared with the fitted rows, and runs `work` on the threads that
    /// such a comparison deserves.
    pub fn with_queries<T>(
        &self,
        fitted: Option<Data>,
        queries: Data,
        runtime: Runtime,
        work: impl FnOnce(&Self, &View, &Workers) -> Result<T>,
    ) -> Result<T> {
        check_row_count(queries.rows())?;
        queries.check_targets(self.core_distances.len())?;
        let describe = |columns: Option<usize>| {
            columns.map_or("distances".into(), |columns| format!("{columns} features"))
        };
        let (columns, given) = (self.space.features(), queries.features());
        ensure!(
            given == columns,
            "the fit had {}, but the new rows have {}",
            describe(columns),
            describe(given)
        );
        runtime.run(queries.size(), |workers| {
            let finer = match fitted {
                Some(data) if self.space.is_too_coarse_for(queries, workers)? => {
                    Some(self.unpacked(data, workers)?)
                }
                _ => None,
            };
            let this = finer.as_ref().unwrap_or(self);
            workers.begin("new rows", queries.rows());
            work(this, &this.space.over(fitted.as_ref(), None, workers)?, workers)
        })
    }

    /// The same fit on an index that holds numbers, where this one holds bits.
    fn unpacked(&self, fitted: Data, workers: &Workers) -> Result<Self> {
        let (packed, mut space) = (&self.space, Optics::new(1).open(fitted, false, workers)?);
        let mass = |at: usize| {
            packed.masses.of(packed.groups.points[space.groups.first_rows[at] as usize])
        };
        space.masses = packed.masses.regrouped(workers.tabulate(space.len(), mass)?);
        Self::new(Arc::new(space), &self.core_distances, self.max_eps, workers)
    }

    /// The nearest fitted row with weight to each new one, and their distances.
    pub fn nearest(
        &self,
        fitted: Option<Data>,
        queries: Data,
        runtime: Runtime,
    ) -> Result<(Vec<OptionalIndex>, Vec<f64>)> {
        let found = self.map_neighbourhoods(fitted, queries, 1, runtime, |_, list| {
            let nearest = list.iter().min_by(|a, b| a.distance.total_cmp(&b.distance));
            nearest.map_or((OptionalIndex::NONE, f64::INFINITY), |near| {
                (OptionalIndex::new(near.row), near.distance)
            })
        })?;
        Ok(found.into_iter().unzip())
    }

    /// Returns `value` of each new row's number and neighbourhood. That holds the nearest points
    /// that together weigh `weight`, those tied with the last, and none without weight. It is in the
    /// order of the rows, so that no sum over it depends on the search.
    pub(super) fn map_neighbourhoods<T: Send + Sync>(
        &self,
        fitted: Option<Data>,
        queries: Data,
        weight: usize,
        runtime: Runtime,
        value: impl Fn(usize, &[Near]) -> T + Sync,
    ) -> Result<Vec<T>> {
        memory::expect(queries.rows(), 2 * size_of::<OnceLock<T>>())?;
        let values: Vec<OnceLock<T>> = (0..queries.rows()).map(|_| OnceLock::new()).collect();
        self.with_queries(fitted, queries, runtime, |_, space, workers| {
            let density = Density::new(weight, f64::INFINITY, &space.masses, space.scale);
            let each = |query: usize, pool: &Pool| {
                let (radius, mut list) = (space.scale.distance(pool.core), Vec::new());
                memory::grow(&mut list, pool.len())?;
                let all = pool.candidates().iter().map(|candidate| Near {
                    row: space.groups.first_rows[candidate.point as usize] as usize,
                    weight: space.masses.of(candidate.point) / density.row_mass(),
                    distance: space.scale.distance(candidate.key),
                });
                let reach = radius.min(f64::MAX);
                list.extend(all.filter(|near| near.distance <= reach && near.weight > 0.0));
                list.sort_unstable_by_key(|near| near.row);
                values[query].get_or_init(|| value(query, &list));
                Ok(())
            };
            space.search.near_new(queries, &density, workers, &each)
        })?;
        let found = |value: OnceLock<T>| value.into_inner().expect("a search shows every row");
        Ok(values.into_iter().map(found).collect())
    }
}
