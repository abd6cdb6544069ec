//! Searches all tiles for one batch of rows, which may be new ones.
//!
//! Each row first looks at the tile with the nearest centre, which gives it a limit. It then skips
//! the tiles whose balls are beyond that.

use super::Scanner;
use super::batch::Batch;
use super::job::{Found, Hit, Job};
use super::shortlist::{Entry, Shortlist, Sifter};
use crate::Result;
use crate::neighbours::{Density, Pool};
use crate::runtime::{Workers, memory, vectorised};

/// A point's core key, and the points to which it may make an offer.
type Offering = (f64, Vec<Entry>);

impl Scanner<'_> {
    /// Shows `hear` the hits of each job, with the batch and its rows' limits, which it may lower.
    /// Those start at `limit`. `column_limits` is by point, and may be empty.
    pub fn query(
        &self,
        batch: &mut Batch,
        limit: f32,
        column_limits: &[f32],
        workers: &Workers,
        mut hear: impl FnMut(&[Hit], &Batch, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let (tiling, len) = (&self.scan.tiling, batch.len());
        let (floors, homes) = self.floors_to_tiles(batch)?;
        let (mut row_limits, mut found, mut rows) =
            (vec![limit; len], Found::default(), Vec::new());
        let mut first_tiles = homes.clone();
        first_tiles.sort_unstable();
        first_tiles.dedup();
        let at_home = first_tiles.into_iter().map(|tile| (tile, true));
        for (tile, is_home) in at_home.chain((0..tiling.count()).map(|tile| (tile, false))) {
            let column_limits = column_limits.get(tiling.span(tile)).unwrap_or(&[]);
            let widest = column_limits.iter().fold(0, |widest, limit| limit.to_bits().max(widest));
            let is_open = |&row: &usize| {
                let floor = floors.get(tile * len + row).copied().unwrap_or(0.0);
                (homes[row] == tile) == is_home
                    && floor <= row_limits[row].max(f32::from_bits(widest))
            };
            rows.clear();
            rows.extend((0..len).filter(is_open).map(|row| row as u32));
            if !rows.is_empty() {
                Job { rows: &rows, row_limits: &row_limits, tile, column_limits, between: None }
                    .run(self, batch, &mut found)?;
                hear(&found.hits, batch, &mut row_limits)?;
                workers.advance(0)?;
            }
        }
        Ok(())
    }

    /// By tile and then by row, a lower bound on their keys, if tiles have balls; and each row's
    /// nearest tile.
    fn floors_to_tiles(&self, batch: &mut Batch) -> Result<(Vec<f32>, Vec<usize>)> {
        let len = batch.len();
        let Some(frames) = self.scan.frames() else {
            let home =
                |row| batch.point(row).map_or(0, |point| self.scan.tiling.tile_of(point as usize));
            return Ok((Vec::new(), (0..len).map(home).collect()));
        };
        memory::expect(len * frames.balls.len(), size_of::<f32>())?;
        let (mut floors, mut nearest) =
            (vec![0.0; len * frames.balls.len()], vec![(f64::INFINITY, 0); len]);
        let rows = batch.coordinates(self)?.chunks_exact(self.points.columns());
        vectorised(
            self.arch,
            #[inline(always)]
            || {
                for (tile, (ball, floors)) in
                    frames.balls.iter().zip(floors.chunks_exact_mut(len)).enumerate()
                {
                    for ((row, floor), nearest) in rows.clone().zip(floors).zip(&mut nearest) {
                        let key = frames.squares.between(row, &ball.centre);
                        *floor = frames.squares.floor(key, ball.radius);
                        *nearest = if key < nearest.0 { (key, tile) } else { *nearest };
                    }
                }
            },
        );
        Ok((floors, nearest.into_iter().map(|(_, tile)| tile).collect()))
    }

    /// Shows `each` the neighbourhood of each row in turn, with exact keys.
    pub fn near(
        &self,
        batch: &mut Batch,
        density: &Density,
        workers: &Workers,
        each: &mut dyn FnMut(&Pool) -> Result<()>,
    ) -> Result<()> {
        let mut nearest = Nearest::new(self.sifter(density, true), batch)?;
        self.query(
            batch,
            self.scan.above(density.max_key),
            &[],
            workers,
            |hits, batch, limits| nearest.hear(hits, batch, limits),
        )?;
        for row in 0..batch.len() {
            let (pool, origin) = (nearest.settle(row, batch)?, batch.origin(row, self));
            pool.make_exact(|points, keys| self.keys_from(origin, points, keys))?;
            each(pool)?;
            workers.advance(0)?;
        }
        Ok(())
    }

    /// For each point of a batch: its core key, unless `core_keys` has those of all points, and the
    /// points to which it may make an offer below their `limits`. Also returns how many offers were
    /// held before the core keys ruled some out.
    pub fn offers(
        &self,
        batch: &mut Batch,
        density: &Density,
        core_keys: Option<&[f64]>,
        limits: &[f32],
        workers: &Workers,
    ) -> Result<(Vec<Offering>, usize)> {
        let mut nearest = Nearest::new(self.sifter(density, false), batch)?;
        let mut offers = vec![Vec::new(); batch.len()];
        let limit =
            if core_keys.is_some() { f32::NEG_INFINITY } else { self.scan.above(density.max_key) };
        self.query(batch, limit, limits, workers, |hits, batch, row_limits| {
            memory::expect(hits.len(), 4 * size_of::<Entry>())?;
            for hit in hits.iter().filter(|hit| hit.low <= limits[hit.point as usize]) {
                offers[hit.row as usize].push(Entry::new(hit.low, hit.high, hit.point));
            }
            nearest.hear(hits, batch, row_limits)
        })?;
        let held = offers.iter().map(Vec::len).sum();
        let finish = |(row, mut offers): (usize, Vec<Entry>)| {
            let core_key = match core_keys.zip(batch.point(row)) {
                Some((core_keys, point)) => core_keys[point as usize],
                None => nearest.settle(row, batch)?.core,
            };
            let core = self.scan.below(core_key.min(density.max_key));
            offers
                .retain(|offer| core <= limits[offer.point() as usize] && core_key < f64::INFINITY);
            offers.shrink_to_fit();
            workers.advance(0).map(|()| (core_key, offers))
        };
        Ok((offers.into_iter().enumerate().map(finish).collect::<Result<_>>()?, held))
    }

    /// The mean number of candidates whose lower bound is within the core key, on a sample of points.
    pub(super) fn mean_candidates(&self, density: &Density, workers: &Workers) -> Result<usize> {
        const SAMPLES: usize = 24;
        let len = self.scan.tiling.rows.len();
        let counts = workers.map([0, 1], |half| {
            let mut batch = Batch::default();
            batch.set_points(
                (half..SAMPLES)
                    .step_by(2)
                    .map(|sample| ((2 * sample + 1) * len / (2 * SAMPLES)) as u32),
            );
            let mut nearest = Nearest::new(self.sifter(density, false), &batch)?;
            let mut lows = vec![Vec::new(); batch.len()];
            self.query(
                &mut batch,
                self.scan.above(density.max_key),
                &[],
                workers,
                |hits, batch, limits| {
                    hits.iter().for_each(|hit| lows[hit.row as usize].push(hit.low));
                    nearest.hear(hits, batch, limits)
                },
            )?;
            let count = |(row, lows): (usize, &Vec<f32>)| {
                let limit = self.scan.above(nearest.settle(row, &batch)?.bound);
                Ok(lows.iter().filter(|&&low| low <= limit).count())
            };
            lows.iter().enumerate().map(count).sum::<Result<usize>>()
        })?;
        Ok(counts.iter().sum::<usize>() / SAMPLES)
    }
}

/// The shortlists of a batch.
struct Nearest<'a> {
    sifter: Sifter<'a>,
    shortlists: Vec<Shortlist>,
    pool: Pool,
}

impl<'a> Nearest<'a> {
    fn new(sifter: Sifter<'a>, batch: &Batch) -> Result<Self> {
        let longest = sifter.room.min(sifter.scanner.scan.tiling.rows.len());
        memory::expect(batch.len() * longest, 2 * size_of::<Entry>())?;
        let shortlists =
            (0..batch.len()).map(|row| Shortlist::new(batch.point(row), &sifter)).collect();
        Ok(Self { sifter, shortlists, pool: Pool::default() })
    }

    fn hear(&mut self, hits: &[Hit], batch: &Batch, limits: &mut [f32]) -> Result<()> {
        for &Hit { row, point, low, high } in hits {
            let (row, own) = (row as usize, batch.point(row as usize));
            if low <= limits[row]
                && own != Some(point)
                && self.shortlists[row].push(Entry::new(low, high, point))
            {
                let origin = batch.origin(row, self.sifter.scanner);
                limits[row] =
                    self.shortlists[row].thin(origin, own, &self.sifter, &mut self.pool)?;
            }
        }
        Ok(())
    }

    fn settle(&mut self, row: usize, batch: &Batch) -> Result<&mut Pool> {
        let (shortlist, origin) =
            (&mut self.shortlists[row], batch.origin(row, self.sifter.scanner));
        shortlist.thin_by_bounds(&self.sifter);
        shortlist.settle(origin, batch.point(row), true, &self.sifter, &mut self.pool)?;
        Ok(&mut self.pool)
    }
}
