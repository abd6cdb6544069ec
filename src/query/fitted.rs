//! The index of a fit, as the questions about new rows use it.

use std::sync::Arc;

use crate::error::ensure;
use crate::index::Masses;
use crate::index::offer::Offerers;
use crate::input::check_row_count;
use crate::runtime::{Workers, memory};
use crate::space::{Space, View};
use crate::{Data, Optics, Result, Runtime};

/// The space of a fit, and what its points offer. The fitted features stay with the caller.
pub(crate) struct Fitted {
    pub space: Arc<Space>,
    pub(super) offerers: Offerers,
    core_distances: Vec<f64>,
    max_eps: f64,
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
                    let space = Arc::new(Optics::new(1).open(data, false, workers)?);
                    Some(Self::new(space, &self.core_distances, self.max_eps, workers)?)
                }
                _ => None,
            };
            let this = finer.as_ref().unwrap_or(self);
            workers.begin("new rows", queries.rows());
            work(this, &this.space.over(fitted.as_ref(), None, workers)?, workers)
        })
    }
}
