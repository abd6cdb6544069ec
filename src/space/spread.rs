//! The plan for rows on other machines, and the answers from their shards.

use std::ops::Range;

use super::approximate::Draft;
use super::recall::Truth;
use super::{Each, EachNew, Plan, Reading, Search, Space, Structure};
use crate::error::ensure;
use crate::index::Index;
use crate::index::offer::{Cheapest, Offerers};
use crate::index::scan::{Cells, Squares};
use crate::metric::prepare::NARROW;
use crate::neighbours::{Budget, Density, Neighbourhoods};
use crate::points::{Duplicates, Groups, Points};
use crate::runtime::Workers;
use crate::spread::{Formed, Layout, Spread, SpreadSearch};
use crate::{ClusterOrder, Data, Error, Metric, Result, Shards};

/// An exact fit divides the rows among the shards by this many cells for each.
const CELLS_PER_SHARD: usize = 64;

impl Plan<'_> {
    pub(super) fn spread(&self, shards: &dyn Shards, metric: Metric) -> Result<Space> {
        let suits = !matches!(metric, Metric::Boolean(_)) && shards.columns() > NARROW;
        ensure!(suits, "only numbers in more than {NARROW} columns can be spread over machines");
        let (geometry, duplicates) = Spread::survey(shards, &metric, self.workers)?;
        let formed = Formed { shards, metric: &metric, geometry: &geometry };
        let (spread, recall) = self.open_shards(formed, &duplicates)?;
        let (first_rows, scale) = (spread.rows.clone(), geometry.scale);
        let structure = Structure::Spread(Box::new((Reading::of_spread(metric, geometry), spread)));
        Ok(Space { recall, ..Space::new(structure, duplicates, first_rows, self.masses, scale)? })
    }

    /// Returns the recall too.
    fn open_shards(&self, formed: Formed, duplicates: &Duplicates) -> Result<(Spread, f64)> {
        let (Formed { shards, geometry, .. }, workers) = (formed, self.workers);
        let (points, rows) = (Points::remote(&formed), duplicates.distinct_rows()?);
        let homes = |cells: &Cells, rows: &[u32]| formed.homes(cells, rows, workers);
        let draft = self.draft(points, geometry, duplicates, homes)?;
        let layout = match (&draft, Squares::of(geometry)) {
            (Some(Draft { homes, .. }), _) => Layout::by_cell(shards, &rows, homes)?,
            (None, Some(squares)) => {
                let most = CELLS_PER_SHARD * shards.blocks().len();
                let cells = Cells::find(points, &rows, most, &squares, workers)?;
                Layout::by_cell(shards, &rows, &homes(&cells, &rows)?)?
            }
            (None, None) => Layout::as_stored(shards, &rows),
        };
        let size = self.density(&duplicates.masses(&rows, self.masses)?, geometry).typical_size;
        let exact = Spread::open(formed, &layout, None, size, workers)?;
        let Some(draft) = draft else { return Ok((exact, 1.0)) };

        let masses = duplicates.masses(&exact.rows, self.masses)?;
        let density = self.density(&masses, geometry);
        let truths = |sample: &[u32]| {
            let pools = SpreadSearch::new(&exact, formed).near_points(
                sample,
                &Truth::wider(&density),
                workers,
            )?;
            let truth = |(&point, pool)| Truth::new(point, pool, &density, &exact.rows);
            Ok(sample.iter().zip(&pools).map(truth).collect())
        };
        let Some(depth) = self.depth(&draft, points, &exact.rows, &density, truths)? else {
            return Ok((exact, 1.0));
        };
        let cells = Some((draft.cells.centres, depth.cells));
        Ok((Spread::open(formed, &layout, cells, size, workers)?, depth.recall))
    }
}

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
