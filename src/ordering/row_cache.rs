//! Rows of keys computed ahead of the walk.
//!
//! One row at a time uses one thread, and reads all the data for little arithmetic. So a row that
//! is needed is computed together with those of the points that are likely to come next. Every
//! point is visited in the end, so a wrong guess is wasted only if its row is pushed out before then.

use super::walk::Seeds;
use crate::Result;
use crate::index::rows::{self, Rows};
use crate::neighbours::{Density, Pool};
use crate::runtime::{Workers, memory};

/// Rows that one task computes.
const BLOCK_ROWS: usize = 4;

/// The most blocks computed at once.
const MOST_AT_ONCE: usize = 8;

/// How many times as many blocks are kept.
const KEPT: usize = 8;

/// Batches pay only if a row reads far more than it writes, and enough to be worth waking a thread.
const LEAST_WIDTH: usize = 24;
const LEAST_WORDS: usize = 1 << 16;

/// The keys from a point to its nearest other point, and to the edge of its neighbourhood.
#[derive(Clone, Copy)]
pub(super) struct Radii {
    pub nearest: f64,
    pub core: f64,
}

#[derive(Default)]
struct Block {
    points: Vec<u32>,
    /// By point, as are the rows of `keys`.
    radii: Vec<Radii>,
    keys: Vec<f64>,
    /// How many of the points are still to be visited.
    unused: usize,
    pool: Pool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Missing,
    InBlock(u8),
    Visited,
}

pub(super) struct RowCache<'a> {
    rows: &'a dyn Rows,
    density: Density<'a>,
    workers: &'a Workers<'a>,
    blocks: Vec<Block>,
    /// By point.
    states: Vec<State>,
    /// The number of rows to compute at once.
    batch: usize,
}

impl<'a> RowCache<'a> {
    pub fn new(
        rows: &'a dyn Rows,
        len: usize,
        density: Density<'a>,
        workers: &'a Workers,
    ) -> Result<Self> {
        let at_once = (2 * workers.threads()).min(MOST_AT_ONCE);
        let looks_ahead = rows.width() >= LEAST_WIDTH && rows.width() * len >= LEAST_WORDS;
        let (batch, blocks) =
            if looks_ahead { (at_once * BLOCK_ROWS, at_once * KEPT) } else { (1, 1) };
        memory::expect(len, 64 + blocks * batch.min(BLOCK_ROWS) * size_of::<f64>())?;
        let blocks = (0..blocks).map(|_| Block::default()).collect();
        Ok(Self { rows, density, workers, blocks, states: vec![State::Missing; len], batch })
    }

    /// The radii of a point, and its row. Each point may be asked for once.
    pub fn take(&mut self, point: u32, seeds: &Seeds) -> Result<(Radii, &[f64])> {
        if self.states[point as usize] == State::Missing {
            let mut points = vec![point];
            if self.batch > 1 {
                let is_missing = |&point: &u32| self.states[point as usize] == State::Missing;
                let likely = seeds.likely_next(4 * self.batch * KEPT).into_iter();
                points.extend(
                    likely.filter(|&next| next != point).filter(is_missing).take(self.batch - 1),
                );
            }
            self.compute(&points)?;
        }
        let State::InBlock(block) =
            std::mem::replace(&mut self.states[point as usize], State::Visited)
        else {
            unreachable!("the walk visits a point once")
        };
        let (block, len) = (&mut self.blocks[block as usize], self.states.len());
        let at = block.points.iter().position(|&other| other == point).unwrap_or(0);
        block.unused -= 1;
        Ok((block.radii[at], &block.keys[at * len..][..len]))
    }

    /// Puts the rows of `points` in place of the blocks that have the fewest still to give.
    fn compute(&mut self, points: &[u32]) -> Result<()> {
        let Self { rows, ref density, workers, ref mut blocks, ref mut states, .. } = *self;
        let mut spare: Vec<_> = (0..).zip(blocks).collect();
        spare.sort_by_key(|(_, block)| block.unused);
        spare.truncate(points.len().div_ceil(BLOCK_ROWS));
        for ((number, block), points) in spare.iter_mut().zip(points.chunks(BLOCK_ROWS)) {
            for &old in &block.points {
                if states[old as usize] == State::InBlock(*number) {
                    states[old as usize] = State::Missing;
                }
            }
            points.iter().for_each(|&point| states[point as usize] = State::InBlock(*number));
            points.clone_into(&mut block.points);
            block.unused = points.len();
        }
        let (len, arch) = (states.len(), workers.arch);
        workers.map(spare, |(_, Block { points, radii, keys, pool, .. })| {
            keys.resize(keys.len().max(points.len() * len), 0.0);
            radii.clear();
            for (&point, keys) in points.iter().zip(keys.chunks_mut(len)) {
                rows.fill(point as usize, keys, arch)?;
                rows::neighbourhood(rows, (point as usize, true), density, keys, pool, false, arch);
                let others = pool.candidates().iter().filter(|other| other.point != point);
                // A pool that the point fills alone may have passed over its copies.
                let nearest = others.map(|other| other.key).fold(pool.core, f64::min);
                radii.push(Radii { nearest, core: pool.core });
            }
            Ok(())
        })?;
        Ok(())
    }
}
