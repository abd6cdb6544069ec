//! Which pairs of tiles the self-join may skip, and the floors that it records for them.
//!
//! Take tiles with centres `A` and `B` and radii `r` and `s`, and points `x` and `y` of them. Then
//!
//! ```text
//! |x - y|² = |x - B|² + |y - A|² - |A - B|² - 2 (x - A)·(y - B).
//! ```
//!
//! The last term is at most `2rs`, and the least of each of the first two is one row of a block job.
//! In many dimensions that is far tighter than the gap between two balls: for radii of 1 and centres 10
//! apart, with the points at right angles to that line, it gives 100 of a true 102, and the balls 64.
//!
//! A skipped pair is looked at by the spanning tree if its floor is within the level at which the two
//! tiles are joined, and then from both sides. So such a pair is better not skipped.

use super::frames::Frames;
use super::job::{Found, Job};
use super::{Batch, Scanner, UNBOUNDED, scramble};
use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{Dense, Result};

/// The gaps are measured if, of this many pairs of tiles, one in eight is farther apart than it is wide.
const SAMPLE: u64 = 512;

/// The most tiles in one task. They share the coding of the centres.
const TASK: usize = 8;

/// Floors between tiles. It is empty if few could be skipped.
#[derive(Debug, Default)]
pub(super) struct Gaps {
    /// By tile and then by a later one. Where skipping would not pay, the floor is zero.
    floors: Vec<f32>,
    tiles: usize,
}

impl Gaps {
    pub fn new(scanner: &Scanner, workers: &Workers) -> Result<Self> {
        let Some(frames) = scanner.scan.frames().filter(|frames| are_apart(frames)) else {
            return Ok(Self::default());
        };
        let (Frames { squares, balls, .. }, tiles) = (frames, frames.balls.len());
        let nearest = nearest_to_centres(frames, scanner, workers)?;
        // For each pair: a floor, and a guess at the least key.
        memory::expect(tiles * tiles, 2 * size_of::<f32>())?;
        let (mut floors, mut guesses) = (vec![0.0; tiles * tiles], vec![0.0; tiles * tiles]);
        let rows = floors.chunks_mut(tiles).zip(guesses.chunks_mut(tiles)).enumerate();
        workers.map(rows, |(a, (floors, guesses))| {
            vectorised(
                workers.arch,
                #[inline(always)]
                || {
                    for b in a + 1..tiles {
                        let apart = squares.between(&balls[a].centre, &balls[b].centre);
                        let both =
                            f64::from(nearest[a * tiles + b]) + f64::from(nearest[b * tiles + a]);
                        let turn = 2.0 * balls[a].radius * balls[b].radius;
                        let floor = both - (apart + turn) * (1.0 + 1e-6) - squares.error;
                        floors[b] = (floor.min(UNBOUNDED.into()) as f32)
                            .max(squares.floor(apart, balls[a].radius + balls[b].radius));
                        guesses[b] = floors[b].max((both - apart) as f32);
                    }
                },
            );
            Ok(())
        })?;
        let pair = |a: usize, b: usize| a.min(b) * tiles + a.max(b);
        // In the order of Prim's algorithm, two tiles are joined at the highest step between them.
        let mut steps: Vec<(f32, usize)> = (0..tiles).map(|tile| (f32::INFINITY, tile)).collect();
        for done in 1..tiles {
            let (last, rest) = (steps[done - 1].1, &mut steps[done..]);
            rest.iter_mut().for_each(|(step, tile)| *step = step.min(guesses[pair(last, *tile)]));
            let next = (0..rest.len()).min_by(|&a, &b| rest[a].0.total_cmp(&rest[b].0));
            rest.swap(0, next.unwrap_or(0));
            let (tile, mut level) = (steps[done].1, 0f32);
            for earlier in steps[..=done].array_windows().rev() {
                let [(_, other), (step, _)] = *earlier;
                level = level.max(step);
                let floor = &mut floors[pair(tile, other)];
                *floor = if *floor > level { *floor } else { 0.0 };
            }
            workers.advance(0)?;
        }
        Ok(Self { floors, tiles })
    }

    /// A lower bound on the keys between a tile and a later one.
    pub fn floor(&self, [first, second]: [usize; 2]) -> f32 {
        self.floors.get(first * self.tiles + second).copied().unwrap_or(0.0)
    }
}

fn are_apart(Frames { squares, balls, .. }: &Frames) -> bool {
    let is_apart = |&number: &u64| {
        let [a, b] =
            [0, 1].map(|end| &balls[(scramble(2 * number + end) % balls.len() as u64) as usize]);
        squares.between(&a.centre, &b.centre) > a.radius * a.radius + b.radius * b.radius
    };
    let count = SAMPLE.min(balls.len().pow(2) as u64);
    balls.len() > 2 && 8 * (0..count).filter(is_apart).count() as u64 >= count
}

/// By tile and then by centre: a lower bound on the keys from the tile's points to the centre.
fn nearest_to_centres(frames: &Frames, scanner: &Scanner, workers: &Workers) -> Result<Vec<f32>> {
    let (tiles, columns) = (frames.balls.len(), scanner.points.columns());
    memory::expect(tiles * (tiles + 2 * columns), size_of::<f32>())?;
    let centres: Vec<f64> = frames.balls.iter().flat_map(|ball| &ball.centre).copied().collect();
    let (all, mut nearest) = (Dense::new(&centres, columns)?, vec![0.0; tiles * tiles]);
    workers.begin("gaps", tiles);
    let tasks = nearest.chunks_mut(TASK * tiles).zip(spans(tiles, TASK));
    workers.map_with(tasks, <(Batch, Found)>::default, |(batch, found), (nearest, own)| {
        for part in spans(tiles, scanner.most_rows()) {
            batch.set_rows(all.into(), &part.clone().map(|at| at as u32).collect::<Vec<_>>())?;
            let rows: Vec<u32> = (0..part.len() as u32).collect();
            let row_limits = &vec![f32::NEG_INFINITY; rows.len()];
            for (tile, nearest) in own.clone().zip(nearest.chunks_mut(tiles)) {
                Job { rows: &rows, row_limits, tile, column_limits: &[], between: None }
                    .run(scanner, batch, found)?;
                nearest[part.clone()].copy_from_slice(&found.row_floors);
            }
        }
        workers.advance(own.len())
    })?;
    // A centre of zeros is no row, and has none of what such a row adds to its keys.
    for centre in (0..tiles).filter(|&at| all.row(at).iter().all(|&value| value == 0.0)) {
        let added = frames.squares.of_zero_row as f32;
        nearest[centre..]
            .iter_mut()
            .step_by(tiles)
            .for_each(|key| *key = (*key - added).next_down());
    }
    Ok(nearest)
}
