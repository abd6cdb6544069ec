//! The planner's approximate route.
//!
//! Rows on other machines get the same cells and the same [recall](super::recall), and so the same result.

use super::plan::SAMPLED_COLUMNS;
use super::recall::{self, Depth, Evidence, Truth};
use super::{Plan, Reading, SearchMethod, Space, Structure};
use crate::index::Index;
use crate::index::costs::Costs;
use crate::index::scan::{Batch, Cells, Lodging, Probes, SCOUT, Scan, Scanner, Squares};
use crate::metric::Formula;
use crate::metric::prepare::Geometry;
use crate::neighbours::Density;
use crate::points::{Duplicates, Masses, Points};
use crate::runtime::Workers;
use crate::{Metric, Result};

/// So many of each row's nearest cells are kept when its own is found. They mostly spare a second pass.
fn usual_depth(cells: &Cells) -> usize {
    (3 * cells.len().isqrt() / 2).max(24).min(cells.len())
}

/// Cells for the distinct rows, before it is known whether probing them pays.
pub(super) struct Draft {
    pub cells: Cells,
    /// In ascending order, with the cell of each.
    pub rows: Vec<u32>,
    pub homes: Vec<u16>,
}

impl Plan<'_> {
    /// Whether an approximate route may pay for so many points and columns.
    fn may_approximate(&self, len: usize, columns: usize) -> bool {
        let is_large = match self.method {
            SearchMethod::Auto => len >= recall::LEAST_POINTS,
            SearchMethod::Scan => len >= 3,
            SearchMethod::Tree => false,
        };
        self.recall < 1.0 && is_large && columns > SAMPLED_COLUMNS
    }

    /// The recall is that of whole neighbourhoods, whatever `max_eps` is.
    pub(super) fn density<'a>(&self, masses: &'a Masses, geometry: &Geometry) -> Density<'a> {
        Density::new(self.min_samples, f64::INFINITY, masses, geometry.scale)
    }

    /// `homes` gives the nearest cell of each of the distinct rows.
    pub(super) fn draft(
        &self,
        points: Points,
        geometry: &Geometry,
        duplicates: &Duplicates,
        homes: impl FnOnce(&Cells, &[u32]) -> Result<Vec<u16>>,
    ) -> Result<Option<Draft>> {
        let rows = duplicates.distinct_rows()?;
        if !self.may_approximate(rows.len(), points.columns()) {
            return Ok(None);
        }
        let scouts =
            recall::scouts(&self.density(&duplicates.masses(&rows, self.masses)?, geometry));
        let Some((scouts, squares)) = scouts.zip(Squares::of(geometry)) else { return Ok(None) };
        let cells = Cells::find(points, &rows, usize::MAX, &squares, self.workers)?;
        let mut homes = homes(&cells, &rows)?;
        scouts.into_iter().for_each(|at| homes[at] = SCOUT);
        Ok(Some(Draft { cells, rows, homes }))
    }

    /// The depth for the recall, if that is cheaper than the exact fit. `truths` searches some points
    /// of an index exactly, and `first_rows` are the rows of all its points.
    pub(super) fn depth(
        &self,
        Draft { cells, rows, homes }: &Draft,
        points: Points,
        first_rows: &[u32],
        density: &Density,
        truths: impl FnOnce(&[u32]) -> Result<Vec<Truth>>,
    ) -> Result<Option<Depth>> {
        let sample = recall::sample(rows, self.recall);
        let is_sampled = |&point: &u32| sample.binary_search(&first_rows[point as usize]).is_ok();
        let mut truths = truths(&(0..rows.len() as u32).filter(is_sampled).collect::<Vec<_>>())?;
        truths.sort_unstable_by_key(|truth| truth.row);
        let (truths, typical_size) = (&truths[..], density.typical_size);
        Evidence { cells, rows, homes, truths, typical_size }.depth(
            self.recall,
            points,
            self.workers,
        )
    }

    /// A scan that probes cells, if the recall allows one that is cheaper than the exact fit.
    pub(super) fn approximate(&self, given: Points, metric: &Metric) -> Result<Option<Space>> {
        let workers = self.workers;
        if !self.may_approximate(given.rows(), given.columns()) {
            return Ok(None);
        }
        let reading = Reading::new(metric.clone(), given, self.may_pack, workers)?;
        let (points, formula) = (reading.form.of(given), &reading.formula);
        let Formula::Numbers(geometry) = formula else { return Ok(None) };
        let duplicates = Duplicates::of_dense(points, |row| formula.collapses(row), workers)?;
        let mut nearest = Vec::new();
        let homes = |cells: &Cells, rows: &[u32]| {
            nearest = cells.nearest(points, rows, usual_depth(cells), workers)?;
            Ok(nearest.iter().copied().step_by(nearest.len() / rows.len()).collect())
        };
        let Some(draft) = self.draft(points, geometry, &duplicates, homes)? else {
            return Ok(None);
        };

        let Lodging { tiling, homes } = Lodging::new(&draft.rows, &draft.homes)?;
        let (masses, costs) = (duplicates.masses(&tiling.rows, self.masses)?, Costs::of(geometry));
        let density = self.density(&masses, geometry);
        let affordable = costs.affordable_verifications(draft.rows.len() / 8);
        let mut scan = Scan::new(formula, points, tiling, costs.width(), workers)?
            .tuned(formula, points, &density, affordable, workers)?;
        let scanner = Scanner { scan: &scan, points, formula, arch: workers.arch };
        let truths = |sample: &[u32]| truths(&scanner, sample, &density, workers);
        let Some(depth) = self.depth(&draft, points, scanner.rows(), &density, truths)? else {
            return Ok(None);
        };

        let (rows, known) = (&scan.tiling.rows, nearest.len() / draft.rows.len());
        let probed = if depth.cells <= known {
            let own = |row: &u32| &nearest[known * draft.rows.partition_point(|at| at < row)..];
            workers
                .map(rows.chunks(1 << 14), |rows| {
                    Ok(rows
                        .iter()
                        .flat_map(|row| &own(row)[..depth.cells])
                        .copied()
                        .collect::<Vec<_>>())
                })?
                .concat()
        } else {
            draft.cells.nearest(points, rows, depth.cells, workers)?
        };
        scan.probes = Some(Probes::new(homes, depth.cells, probed));
        let (first_rows, scale) = (scan.tiling.rows.clone(), geometry.scale);
        let structure = Structure::Scan(Box::new((reading, scan)));
        let space = Space::new(structure, duplicates, first_rows, self.masses, scale)?;
        Ok(Some(Space { recall: depth.recall, ..space }))
    }
}

/// The true neighbours of some points.
fn truths(
    scanner: &Scanner,
    points: &[u32],
    density: &Density,
    workers: &Workers,
) -> Result<Vec<Truth>> {
    workers.begin("recall", points.len());
    let size = points.len().div_ceil(2 * workers.threads()).min(scanner.most_rows());
    let parts = workers.map_with(points.chunks(size), Batch::default, |batch, points| {
        let mut truths = Vec::new();
        batch.set_points(points.iter().copied());
        scanner.near(batch, &Truth::wider(density), workers, &mut |pool| {
            truths.push(Truth::new(points[truths.len()], pool, density, scanner.rows()));
            Ok(())
        })?;
        workers.advance(points.len()).map(|()| truths)
    })?;
    Ok(parts.into_iter().flatten().collect())
}
