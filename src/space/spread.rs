//! Answers from shards on other machines.

use std::ops::Range;

use super::{Each, EachNew, Reading, Search};
use crate::index::offer::{Cheapest, Offerers};
use crate::index::{Budget, Density, Index, Neighbourhoods};
use crate::points::Groups;
use crate::runtime::Workers;
use crate::spread::SpreadSearch;
use crate::{ClusterOrder, Data, Error, Result};

pub(super) struct Remote<'a> {
    pub reading: &'a Reading,
    pub search: SpreadSearch<'a>,
}

impl Search for Remote<'_> {
    fn index(&self) -> Option<&dyn Index> {
        Some(&self.search)
    }

    fn stored_limit(&self, _: usize) -> usize {
        usize::MAX
    }

    fn walk(
        &self,
        _: &Density,
        _: Option<&[f64]>,
        _: &Groups,
        _: &Workers,
    ) -> Result<ClusterOrder> {
        Err(Error::Invalid(
            "rows that are spread over machines need a stored graph, and so an alpha of 1".into(),
        ))
    }

    fn lists(
        &self,
        density: &Density,
        limit: usize,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>> {
        self.search.neighbourhoods(density, &Budget::new(limit), workers)
    }

    fn near(
        &self,
        points: Range<usize>,
        density: &Density,
        workers: &Workers,
        each: Each,
    ) -> Result<()> {
        let points: Vec<u32> = points.map(|point| point as u32).collect();
        let pools = workers.alone(|alone| self.search.near_points(&points, density, alone))?;
        pools.iter().try_for_each(each)
    }

    fn near_new(
        &self,
        queries: Data,
        density: &Density,
        workers: &Workers,
        each: EachNew,
    ) -> Result<()> {
        self.reading.with_queries(queries, workers, |queries| {
            let pools = self.search.near(queries, &[], density, workers)?;
            pools.iter().enumerate().try_for_each(|(row, pool)| each(row, pool))
        })
    }

    fn cheapest(
        &self,
        queries: Data,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        self.reading.with_queries(queries, workers, |queries| {
            self.search.cheapest(queries, offerers, workers)
        })
    }
}
