//! The pairs that an approximate scan looks at.
//!
//! Each point lives in one [cell](super::cells), and *probes* the cells whose centres are nearest to
//! it. A few points, spread over all rows, are *scouts*. They live in no cell, and everyone probes them,
//! so each point has enough neighbours, and far groups are joined.
//!
//! - A point's neighbourhood is its exact one among the points that it probes or that probe it.
//! - The spanning tree is the exact one over those neighbourhoods, the pairs with a scout, and the
//!   pairs that probe each other.
//!
//! Both sets of pairs are symmetric. So the fit is the exact one of a graph that lacks the other
//! pairs, and every argument of the exact fit holds: nothing depends on the order of the jobs.

use std::ops::Range;

use super::Tiling;
use super::job::{Hit, Job};
use super::join::{Join, Scratch};
use crate::Result;
use crate::neighbours::Run;
use crate::runtime::{Workers, memory, spans};

/// In place of the cell of a scout.
pub(crate) const SCOUT: u16 = u16::MAX;

/// The most points that probe together. The more there are, the more of them share a look at a tile.
const MOST_ROWS: usize = 4096;

#[derive(Debug, Clone)]
pub(crate) struct Probes {
    /// The cell of each tile.
    homes: Vec<u16>,
    /// The number of cells that a point probes.
    pub depth: usize,
    /// By point: the cells that it probes, its own first. Those of a scout mean nothing.
    cells: Vec<u16>,
}

/// Rows in tiles of one cell each.
pub(crate) struct Lodging {
    pub tiling: Tiling,
    /// The cell of each tile.
    pub homes: Vec<u16>,
}

impl Lodging {
    /// `homes` holds the cell of each of `rows`. The scouts come last.
    pub fn new(rows: &[u32], homes: &[u16]) -> Result<Self> {
        let members = homes.iter().map(|&home| usize::from(home)).zip(rows.iter().copied());
        let by_cell = Run::grouped(usize::from(SCOUT) + 1, members)?;
        let tiling = Tiling::cut_at(by_cell.items, by_cell.offsets[1..].iter().copied());
        let home = |tile| by_cell.offsets.partition_point(|&at| at <= tiling.span(tile).start) - 1;
        Ok(Self { homes: (0..tiling.count()).map(|tile| home(tile) as u16).collect(), tiling })
    }
}

impl Probes {
    /// `homes` are those of a [`Lodging`], and `cells` holds the nearest `depth` of each of its points.
    pub fn new(homes: Vec<u16>, depth: usize, cells: Vec<u16>) -> Self {
        Self { homes, depth, cells }
    }

    /// Those of these points and then the other's.
    pub(super) fn joined(&self, other: &Self) -> Self {
        Self {
            homes: [&self.homes[..], &other.homes].concat(),
            depth: self.depth,
            cells: [&self.cells[..], &other.cells].concat(),
        }
    }

    #[inline(always)]
    fn of(&self, point: u32) -> &[u16] {
        &self.cells[point as usize * self.depth..][..self.depth]
    }

    pub(super) fn home(&self, tile: usize) -> u16 {
        self.homes[tile]
    }

    /// Whether a point that is no scout probes a cell.
    #[inline(always)]
    pub(super) fn reaches(&self, point: u32, cell: u16) -> bool {
        self.of(point).iter().fold(cell == SCOUT, |any, &probed| any | (probed == cell))
    }

    /// For each cell, the places of the `points` that probe it. `homes` are their own cells.
    pub(super) fn by_cell(
        &self,
        points: impl Iterator<Item = u32> + Clone,
        homes: &[u16],
    ) -> Result<Run<u32>> {
        let others = (0..).zip(points).filter(|&(row, _)| homes[row as usize] != SCOUT);
        let pairs = others.flat_map(|(row, point)| {
            self.of(point).iter().map(move |&cell| (usize::from(cell), row))
        });
        let cells = pairs.clone().fold(0, |most, (cell, _)| most.max(cell + 1));
        Run::grouped(cells, pairs)
    }

    /// The cell of each of some points, which are in ascending order.
    pub(super) fn homes_of(&self, points: impl Iterator<Item = u32>, tiling: &Tiling) -> Vec<u16> {
        let mut tile = 0;
        let home = |point: u32| {
            if point >= tiling.points(tile).end {
                tile = tiling.tile_of(point as usize);
            }
            self.homes[tile]
        };
        points.map(home).collect()
    }

    /// Runs the jobs in which the points of the tiles `from` probe the tiles `to`. That is 16 units
    /// of progress for each point.
    pub(super) fn search(
        &self,
        from: Range<usize>,
        to: Range<usize>,
        join: &Join,
        workers: &Workers,
    ) -> Result<()> {
        let tiling = &join.scan().tiling;
        let (first, end) = (tiling.points(from.start).start, tiling.points(from.end - 1).end);
        let len = (end - first) as usize;
        let size = len.div_ceil(4 * workers.threads()).min(MOST_ROWS);
        // A point's own cell gives it a limit for the others.
        for (at_home, size) in [(true, size.div_ceil(4)), (false, size)] {
            workers.map_with(spans(len, size), Scratch::default, |scratch, span| {
                let points = first + span.start as u32..first + span.end as u32;
                self.probe(points, to.clone(), at_home, join, scratch, workers)?;
                workers.advance(span.len() * if at_home { 1 } else { 15 })
            })?;
        }
        Ok(())
    }

    /// Runs the jobs of some points with their own cells, or else with the others.
    fn probe(
        &self,
        points: Range<u32>,
        tiles: Range<usize>,
        at_home: bool,
        join: &Join,
        scratch: &mut Scratch,
        workers: &Workers,
    ) -> Result<()> {
        let Scratch { batch, found, pool, row_limits, column_limits } = scratch;
        let (scanner, tiling, floors) = (join.sifter.scanner, &join.scan().tiling, &join.floors);
        memory::expect(points.len(), 2 * scanner.points.columns())?;
        batch.set_points(points.clone());
        row_limits.resize(points.len(), 0.0);
        let homes = self.homes_of(points.clone(), tiling);
        let probing = self.by_cell(if at_home { 0..0 } else { points.clone() }, &homes)?;
        let (all, mut rows) = (0..points.len() as u32, Vec::new());
        for tile in tiles {
            let (cell, home) = (self.homes[tile], |row: &u32| homes[*row as usize]);
            rows.clear();
            if at_home {
                if (homes[0]..=homes[homes.len() - 1]).contains(&cell) {
                    rows.extend(all.clone().filter(|row| home(row) == cell));
                }
            } else if cell == SCOUT {
                rows.extend(all.clone().filter(|row| home(row) != cell));
            } else {
                rows.extend(
                    probing.list_or_none(cell.into()).iter().filter(|row| home(row) != cell),
                );
            }
            if rows.is_empty() {
                continue;
            }
            rows.iter().for_each(|&row| row_limits[row as usize] = join.limit(points.start + row));
            join.read_limits(if at_home { 0..0 } else { tiling.points(tile) }, column_limits);
            Job { rows: &rows, row_limits, tile, column_limits, between: None }
                .run(scanner, batch, found)?;
            let probers = rows.iter().map(|row| points.start + row);
            floors.lower(floors.group_of(tile), probers.zip(found.row_floors.iter().copied()));
            // If each probes the other, each hears of the pair from its own job.
            let is_news = |hit: &&Hit| {
                !at_home
                    && hit.low <= join.limit(hit.point)
                    && (cell == SCOUT || !self.reaches(hit.point, home(&hit.row)))
            };
            let mirrored = |hit: &Hit| hit.for_row(points.start).mirrored();
            join.hear(found.hits.iter().filter(is_news).map(mirrored), pool)?;
            found.hits.retain(|hit| hit.low <= row_limits[hit.row as usize]);
            join.hear(found.hits.iter().map(|hit| hit.for_row(points.start)), pool)?;
            workers.advance(0)?;
        }
        // Scouts hear of their pairs from the other end, and so have learnt no floors.
        for (point, _) in points.zip(homes).filter(|&(_, home)| home == SCOUT) {
            (0..floors.groups.len()).for_each(|group| floors.set(group, point, 0.0));
        }
        Ok(())
    }
}
