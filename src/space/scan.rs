//! Answers from a scan.

use std::ops::Range;

use super::{Each, EachNew, Reading, Search};
use crate::index::Index;
use crate::index::offer::{Cheapest, Offerers};
use crate::index::scan::{Batch, Scan, Scanner};
use crate::neighbours::{Budget, Density, Neighbourhoods};
use crate::ordering::{ScanOffers, walk};
use crate::points::{Groups, Points};
use crate::runtime::Workers;
use crate::{ClusterOrder, Data, Result};

pub(super) struct ScanSearch<'a> {
    reading: &'a Reading,
    scanner: Scanner<'a>,
}

impl<'a> ScanSearch<'a> {
    pub fn new(reading: &'a Reading, scan: &'a Scan, given: Points<'a>, workers: &Workers) -> Self {
        let (points, formula) = (reading.form.of(given), &reading.formula);
        Self { reading, scanner: Scanner { scan, points, formula, arch: workers.arch } }
    }
}

impl Search for ScanSearch<'_> {
    fn index(&self) -> Option<&dyn Index> {
        Some(&self.scanner)
    }

    fn stored_limit(&self, typical_size: usize) -> usize {
        // The walk that stores no graph is exact, and so is no way out for an approximate fit.
        if self.scanner.scan.probes.is_some() {
            return usize::MAX;
        }
        crate::index::costs::stored_limit(
            self.scanner.rows().len(),
            usize::from(typical_size <= crate::index::costs::STORED_NEIGHBOURS),
        )
    }

    fn walk(
        &self,
        density: &Density,
        core_keys: Option<&[f64]>,
        groups: &Groups,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        walk(ScanOffers::new(&self.scanner, *density, core_keys, workers)?, groups, workers)
    }

    fn lists(
        &self,
        density: &Density,
        limit: usize,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>> {
        if density.typical_size.saturating_mul(self.scanner.rows().len()) > limit {
            return Ok(None);
        }
        self.scanner.neighbourhoods(density, &Budget::new(limit), workers)
    }

    fn near(
        &self,
        points: Range<usize>,
        density: &Density,
        workers: &Workers,
        each: Each,
    ) -> Result<()> {
        let mut batch = Batch::default();
        batch.set_points(points.map(|point| point as u32));
        self.scanner.near(&mut batch, density, workers, each)
    }

    fn near_new(
        &self,
        queries: Data,
        density: &Density,
        workers: &Workers,
        each: EachNew,
    ) -> Result<()> {
        self.reading.with_queries(queries, workers, |queries| {
            let near = |first: usize, batch: &mut Batch| {
                let mut rows = first..;
                self.scanner
                    .near(batch, density, workers, &mut |pool| each(rows.next().unwrap_or(0), pool))
            };
            self.scanner.in_batches(queries, workers, near).map(drop)
        })
    }

    fn cheapest(
        &self,
        queries: Data,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        self.reading.with_queries(queries, workers, |queries| {
            self.scanner.cheapest(queries, offerers, workers)
        })
    }
}
