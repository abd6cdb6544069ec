//! A self-join whose products run on an [`Accelerator`].
//!
//! The tiles are gathered into blocks, and a pair of blocks is one job. This machine runs the jobs of
//! tiles that are close in number, which gives each point a limit. It also runs a pair of blocks if the
//! device finds too many hits in it, as the device has one frame for all rows and 8-bit codes alone.

use std::ops::Range;
use std::sync::Mutex;

use super::codes::{Coder, Terms};
use super::frames::Frames;
use super::join::{Candidate, Join, LONGEST_TASK, Scratch, Task};
use super::{Scanner, Width};
use crate::error::ensure;
use crate::runtime::{Workers, lock, memory, spans, vectorised};
use crate::{Accelerator, BlockHits, CodedBlock, Result};

/// Tiles that are fewer than this apart in number stay on this machine, if there are many.
const NEAR_TILES: usize = 16;

/// With at least this many blocks, little is lost by comparing each with all of itself.
const LEAST_BLOCKS: usize = 12;

/// The relative error of rounding to bfloat16.
const HALF_ROUNDING: f64 = 1.0 / 256.0;

struct Block {
    groups: Range<usize>,
    tiles: Range<usize>,
    points: Range<u32>,
    /// By point, for the upper bounds.
    margins: Vec<f32>,
    widths: Vec<f32>,
}

struct Offload<'a> {
    join: &'a Join<'a>,
    device: Mutex<&'a dyn Accelerator>,
    /// Tiles that are fewer than this apart have met already.
    near: usize,
    workers: &'a Workers<'a>,
}

pub(super) fn run_all(
    join: &Join,
    device: &dyn Accelerator,
    frames: &Frames,
    workers: &Workers,
) -> Result<()> {
    let (scanner, groups) = (join.sifter.scanner, &join.floors.groups);
    let (tiling, frames) = (&scanner.scan.tiling, frames.merged());
    let near = (tiling.count() / NEAR_TILES).clamp(1, NEAR_TILES);
    join.run_within(near, workers)?;

    let size = device.block_rows().saturating_mul(groups.len()) / tiling.rows.len();
    let size = size.min(groups.len() / LEAST_BLOCKS).max(1);
    let coder = Coder::new(Width::Byte, &frames, scanner.points, tiling)?;
    let offload = Offload { join, device: Mutex::new(device), near, workers };
    let blocks = workers.map(spans(groups.len(), size).enumerate(), |(number, own)| {
        let tiles = groups[own.start].start..groups[own.end - 1].end;
        let points = tiling.points(tiles.start).start..tiling.points(tiles.end - 1).end;
        let (mut coded, widths) = code(points.clone(), &coder, &frames, scanner, workers)?;
        let end = |tiles: &Range<usize>| (tiling.points(tiles.end - 1).end - points.start) as usize;
        coded.group_ends = groups[own.clone()].iter().map(end).collect();
        let block = Block { groups: own, tiles, points, margins: coded.margins.clone(), widths };
        lock(&offload.device).load(number, coded).map(|()| block)
    })?;

    // While one thread waits for the device, the others take in what it has found.
    let count = blocks.len();
    let pairs = (0..count).flat_map(|gap| (0..count - gap).map(move |own| [own, own + gap]));
    let work = |scratch: &mut Scratch, pair: [usize; 2]| {
        offload.compare(pair, pair.map(|number| &blocks[number]), scratch)
    };
    workers.map_with(pairs, Scratch::default, work).map(drop)
}

/// The codes of some points, with terms that allow for the device's rounding, and their widths.
fn code(
    points: Range<u32>,
    coder: &Coder,
    frames: &Frames,
    scanner: &Scanner,
    workers: &Workers,
) -> Result<(CodedBlock, Vec<f32>)> {
    let columns = scanner.points.columns();
    memory::expect(points.len(), columns + 16)?;
    let mut coded = CodedBlock::default();
    coded.codes.reserve_exact(points.len() * columns);
    let (mut widths, mut words) = (Vec::new(), vec![0; coder.words]);
    let (mut buffer, mut scratch) = (Vec::new(), Vec::new());
    // Each term of a sum may lose its last two bits, and a split base keeps 16.
    let share = (columns + 8) as f64 / f64::from(1 << 21) + 1.0 / f64::from(1 << 15);
    for rows in scanner.scan.tiling.rows[points.start as usize..points.end as usize].chunks(16) {
        let rows = scanner.points.read(rows, &mut buffer)?;
        vectorised(
            scanner.arch,
            #[inline(always)]
            || {
                for row in rows.chunks_exact(columns) {
                    let Terms { step, base, margin, width } = coder.code(
                        row,
                        &frames.centres[0],
                        &frames.squares,
                        &mut scratch,
                        &mut words,
                    );
                    coded.codes.extend_from_slice(&bytemuck::cast_slice(&words)[..columns]);
                    let length = coder.squared_length(step, &words);
                    // Twice the product of two rounded rows is off by less than 4.1 roundings.
                    let squared_margin = f64::from(margin).powi(2) + 4.1 * HALF_ROUNDING * length;
                    let margin = ((squared_margin.sqrt() as f32).to_bits() | 0xffff) + 1;
                    let slack = share * (f64::from(base.abs()) + length + 2.0 * squared_margin);
                    coded.steps.push(step);
                    coded.bases.push((f64::from(base) - slack) as f32);
                    coded.margins.push(f32::from_bits(margin));
                    widths.push(width + 3.0 * slack as f32);
                }
            },
        );
        workers.advance(0)?;
    }
    Ok((coded, widths))
}

impl Offload<'_> {
    fn compare(&self, numbers: [usize; 2], pair: [&Block; 2], scratch: &mut Scratch) -> Result<()> {
        let Self { join, near, workers, .. } = *self;
        let [first, second] = pair;
        let far_from = |own: usize| second.tiles.start.max(own + near)..second.tiles.end;
        if far_from(first.tiles.start).is_empty() || join.budget.is_exceeded() {
            return Ok(());
        }
        let each = join.sifter.density.typical_size.saturating_mul(2).saturating_add(32);
        let most_hits = each.saturating_mul(first.points.len().max(second.points.len()));
        let found = {
            let device = lock(&self.device);
            workers.advance(0)?;
            join.read_limits(first.points.clone(), &mut scratch.row_limits);
            join.read_limits(second.points.clone(), &mut scratch.column_limits);
            device.compare(numbers, [&scratch.row_limits, &scratch.column_limits], most_hits)?
        };
        let Some(found) = found else {
            for own in first.tiles.clone() {
                let (start, len) = (far_from(own).start, far_from(own).len());
                for others in spans(len, LONGEST_TASK) {
                    let others = start + others.start..start + others.end;
                    join.run_task(Task { own, others }, scratch, workers)?;
                }
            }
            return Ok(());
        };
        let sides = if numbers[0] == numbers[1] { 1 } else { 2 };
        ensure!(found.len() >= sides, "the accelerator gave no hits for a block");
        for (hits, pair) in found.iter().zip([pair, [second, first]]).take(sides) {
            self.take_in(hits, pair, scratch)?;
        }
        workers.advance(first.tiles.clone().map(|own| join.work(own, far_from(own))).sum())
    }

    fn take_in(
        &self,
        hits: &BlockHits,
        [own, other]: [&Block; 2],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (join, tiling, len) = (self.join, &self.join.scan().tiling, own.points.len());
        let are_within = |rows: &[u32], len: usize| {
            rows.len() == hits.bounds.len() && rows.iter().all(|&row| (row as usize) < len)
        };
        ensure!(
            are_within(&hits.rows, len)
                && are_within(&hits.others, other.points.len())
                && hits.floors.len() == len * other.groups.len(),
            "the accelerator's hits do not fit its blocks"
        );
        for (group, floors) in other.groups.clone().zip(hits.floors.chunks_exact(len)) {
            for tile in own.tiles.clone() {
                let first = (tiling.points(tile).start - own.points.start) as usize;
                join.lower_floors(tile, group, floors[first..].iter().copied());
            }
        }
        let pairs = hits.rows.iter().zip(&hits.others).zip(&hits.bounds);
        let candidates = pairs.map(|((&row, &column), &low)| {
            let (a, b) = (row as usize, column as usize);
            let high =
                low + 2.0 * own.margins[a] * other.margins[b] + (own.widths[a] + other.widths[b]);
            Candidate {
                point: own.points.start + row,
                other: other.points.start + column,
                low,
                high,
            }
        });
        let tile = |point: u32| tiling.tile_of(point as usize);
        let is_new = |each: &Candidate| tile(each.point).abs_diff(tile(each.other)) >= self.near;
        join.hear(candidates.filter(is_new), &mut scratch.pool)
    }
}
