//! The scan's search for the lightest edges out of components.
//!
//! A searcher looks only at groups of tiles whose floor is within its bound. The groups of least
//! floor come first, and tighten the bound. Floors start as the self-join left them, and rise with
//! each look, so that later rounds seldom repeat one. An approximate scan looks only at the pairs
//! that its [probes](super::probes) allow.

use super::Scanner;
use super::batch::Batch;
use super::job::{Between, Found, Hit, Job};
use super::probes::SCOUT;
use crate::Result;
use crate::input::NONE;
use crate::neighbours::{Components, Edge, Findings};
use crate::runtime::Workers;

/// The most searchers in one task. The more there are, the more of them share a look at a tile.
const MOST_SEARCHERS: usize = 1024;

struct Round<'a> {
    scanner: &'a Scanner<'a>,
    components: &'a Components<'a>,
    /// By point, in the scan's units.
    cores: Vec<f32>,
    /// For each tile, the one component of its core points, if there is just one.
    sole_labels: Vec<Option<u32>>,
    workers: &'a Workers<'a>,
}

pub(super) fn search(
    scanner: &Scanner,
    searchers: &[u32],
    components: &Components,
    workers: &Workers,
) -> Result<Vec<Findings>> {
    let scan = scanner.scan;
    let sole_label = |tile| {
        let mut labels = components.labels[scan.tiling.span(tile)]
            .iter()
            .copied()
            .filter(|&label| label != NONE);
        let first = labels.next().unwrap_or(NONE);
        labels.all(|label| label == first).then_some(first)
    };
    let core = |point: usize| match components.core_keys[point] {
        f64::INFINITY => f32::INFINITY,
        key => scan.below(key),
    };
    let cores = workers.tabulate(components.core_keys.len(), core)?;
    let round = Round {
        scanner,
        components,
        cores,
        sole_labels: (0..scan.tiling.count()).map(sole_label).collect(),
        workers,
    };
    let most = MOST_SEARCHERS.min(scanner.most_rows());
    let size = searchers.len().div_ceil(2 * workers.threads()).clamp(1, most);
    workers.map_with(
        searchers.chunks(size),
        <(Batch, Found)>::default,
        |(batch, found), searchers| round.search(searchers, batch, found),
    )
}

impl Round<'_> {
    fn search(&self, searchers: &[u32], batch: &mut Batch, found: &mut Found) -> Result<Findings> {
        let Self { scanner, components, .. } = *self;
        let (scan, floors) = (scanner.scan, components.floors);
        batch.set_points(searchers.iter().copied());
        let row_labels: Vec<u32> =
            searchers.iter().map(|&point| components.labels[point as usize]).collect();
        let limit = |row: u32| scan.above(components.bound(searchers[row as usize]));
        // Bounds only fall, so a limit that is out of date is brought up to date only if it matters.
        let mut row_limits: Vec<f32> = (0..searchers.len() as u32).map(limit).collect();
        let mut groups: Vec<_> = floors.groups.iter().cloned().enumerate().collect();
        groups.sort_by_cached_key(|&(group, _)| {
            searchers.iter().map(|&point| floors.get(group, point).to_bits()).min()
        });

        let (mut findings, mut least) = (Findings::default(), vec![f32::INFINITY; searchers.len()]);
        let (mut open_rows, mut rows) = (Vec::new(), Vec::new());
        let points = searchers.iter().copied();
        let homes =
            scan.probes.as_ref().map(|probes| (probes, probes.homes_of(points, &scan.tiling)));
        let own_tiles: Vec<usize> =
            searchers.iter().map(|&point| scan.tiling.tile_of(point as usize)).collect();
        for (group, tiles) in groups {
            open_rows.clear();
            for (row, &point) in (0..).zip(searchers) {
                let (floor, own) = (floors.get(group, point), &mut row_limits[row as usize]);
                if floor <= *own {
                    *own = limit(row);
                    if floor <= *own {
                        open_rows.push(row);
                        floors.set(group, point, f32::INFINITY);
                    }
                }
            }
            for tile in tiles {
                let is_inside = |row: u32| {
                    self.sole_labels[tile]
                        .is_some_and(|label| label == NONE || label == row_labels[row as usize])
                };
                rows.clear();
                rows.extend(open_rows.iter().filter(|&&row| !is_inside(row)));
                if let Some((probes, homes)) = &homes {
                    rows.retain(|&row| {
                        homes[row as usize] == SCOUT
                            || probes.reaches(searchers[row as usize], probes.home(tile))
                    });
                }
                rows.retain(|&row| {
                    let gap = scan.gap(own_tiles[row as usize], tile);
                    let is_near = gap <= row_limits[row as usize];
                    if !is_near {
                        floors.lower(group, std::iter::once((searchers[row as usize], gap)));
                    }
                    is_near
                });
                if rows.is_empty() || components.budget.is_exceeded() {
                    continue;
                }
                let span = scan.tiling.span(tile);
                let between = Between {
                    row_labels: &row_labels,
                    column_labels: &components.labels[span.clone()],
                    column_cores: &self.cores[span],
                };
                Job {
                    rows: &rows,
                    row_limits: &row_limits,
                    tile,
                    column_limits: &[],
                    between: Some(between),
                }
                .run(scanner, batch, found)?;
                let points = rows.iter().map(|&row| searchers[row as usize]);
                floors.lower(group, points.zip(found.row_floors.iter().copied()));
                if let Some((probes, homes)) =
                    homes.as_ref().filter(|(all, _)| all.home(tile) != SCOUT)
                {
                    found.hits.retain(|hit| probes.reaches(hit.point, homes[hit.row as usize]));
                }
                self.verify(&mut found.hits, batch, &mut row_limits, &mut findings)?;
                self.workers.advance(0)?;
            }
            for (least, &point) in least.iter_mut().zip(searchers) {
                *least = least.min(floors.get(group, point));
            }
        }
        for (&point, least) in searchers.iter().zip(least) {
            components.raise_floor(point, scan.key_below(least));
        }
        findings.tidy(components, true)?;
        Ok(findings)
    }

    /// Records the hits that are unlisted edges within their bound.
    fn verify(
        &self,
        hits: &mut [Hit],
        batch: &Batch,
        row_limits: &mut [f32],
        findings: &mut Findings,
    ) -> Result<()> {
        /// This many of the lowest hits go first, as they may rule out the others.
        const FIRST: usize = 8;
        let Self { scanner, components, .. } = *self;
        if hits.len() > FIRST {
            let rest = hits.select_nth_unstable_by(FIRST, |a, b| a.low.total_cmp(&b.low)).2;
            rest.sort_unstable_by_key(|hit| hit.row);
        }
        let (mut others, mut keys) = (Vec::new(), Vec::new());
        for hits in hits.chunk_by(|a, b| a.row == b.row) {
            let row = hits[0].row as usize;
            let from = batch.point(row).unwrap_or(NONE);
            row_limits[row] = scanner.scan.above(components.bound(from));
            // A pair that is surely within either end's core key is in that one's list.
            let is_open = |hit: &&Hit| {
                hit.low <= row_limits[row]
                    && hit.high >= self.cores[from as usize].max(self.cores[hit.point as usize])
            };
            others.clear();
            others.extend(hits.iter().filter(is_open).map(|hit| hit.point));
            if others.is_empty() {
                continue;
            }
            let (origin, bound) = (batch.origin(row, scanner), components.bound(from));
            scanner.keys_within(origin, bound, &mut others, &mut keys)?;
            for (&to, &key) in others.iter().zip(&keys) {
                let edge = Edge { from, to, key };
                if components.is_unlisted(edge) && key <= components.bound(from) {
                    findings.record(edge, components);
                }
            }
        }
        findings.tidy(components, false)
    }
}
