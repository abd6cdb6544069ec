//! Arranges the rows in tiles of similar points, so that one bound can rule out a whole tile.
//!
//! The arrangement changes the speed only.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use super::pairs::BATCH;
use crate::points::Groups;
use crate::runtime::{Workers, memory, spans};
use crate::{Dense, Result};

/// Points in a tile.
pub(super) const TILE: usize = 64;

pub(super) struct Layout<'a> {
    pub input: Dense<'a>,
    /// The row of each point. The last tile is filled up with copies of the last.
    pub rows: Vec<u32>,
    pub coordinates: Table,
}

/// One number for each of [`TILE`] points, or for each of as many tiles.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Strip(pub [f64; TILE]);

impl Strip {
    /// The batch that starts at item `first` of a sequence of strips.
    #[inline(always)]
    pub fn batch<S: Simd>(&self, first: usize) -> &[S::f64s; BATCH] {
        let batches = bytemuck::cast_slice::<_, S::f64s>(&self.0).as_chunks().0;
        &batches[first % TILE / (BATCH * S::F64_LANES)]
    }

    #[inline(always)]
    pub fn batch_mut<S: Simd>(&mut self, first: usize) -> &mut [S::f64s; BATCH] {
        let batches = bytemuck::cast_slice_mut::<_, S::f64s>(&mut self.0).as_chunks_mut().0;
        &mut batches[first % TILE / (BATCH * S::F64_LANES)]
    }
}

/// A few columns for each point, and two summaries of them for each tile. The strips of all columns
/// of some items come before those of the next items.
pub(super) struct Table {
    columns: usize,
    points: Vec<Strip>,
    low: Vec<Strip>,
    high: Vec<Strip>,
}

impl<'a> Layout<'a> {
    /// Keeps the rows of one `class` together, in the order of the index that made `groups`.
    pub fn new<C: Ord>(
        input: Dense<'a>,
        groups: &Groups,
        class: impl Fn(usize) -> C,
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(input.rows(), size_of::<(C, u32, u32)>() + 2 * size_of::<u32>())?;
        let mut keyed: Vec<_> =
            (0..input.rows()).map(|row| (class(row), groups.points[row], row as u32)).collect();
        keyed.sort_unstable();
        let mut rows: Vec<u32> = keyed.into_iter().map(|(_, _, row)| row).collect();
        rows.resize(input.rows().next_multiple_of(TILE), rows[input.rows() - 1]);
        let coordinates = Table::new(input, &rows, [f64::min, f64::max], workers)?;
        Ok(Self { input, rows, coordinates })
    }

    pub fn tiles(&self) -> usize {
        self.rows.len() / TILE
    }

    /// The points that a tile really holds.
    pub fn span(&self, tile: usize) -> std::ops::Range<usize> {
        tile * TILE..self.input.rows().min((tile + 1) * TILE)
    }
}

impl Table {
    /// `merges` make a tile's low and high values from those of its points.
    pub fn new(
        by_row: Dense,
        rows: &[u32],
        merges: [fn(f64, f64) -> f64; 2],
        workers: &Workers,
    ) -> Result<Self> {
        let (columns, tiles) = (by_row.columns(), rows.len() / TILE);
        let points = strips(rows.len(), columns, workers, |point, column| {
            by_row.row(rows[point] as usize)[column]
        })?;
        let [low, high] = merges.map(|merge| {
            strips(tiles, columns, workers, |tile, column| {
                let values = points[tile * columns + column].0;
                values.into_iter().fold(values[0], merge)
            })
        });
        Ok(Self { columns, low: low?, high: high?, points })
    }

    /// Column by column, the values of a batch of tiles, or else of points.
    #[inline(always)]
    pub fn ranges<S: Simd, const TILES: bool>(
        &self,
        first: usize,
    ) -> impl Iterator<Item = Ranges<'_, S, TILES>> {
        let (low, high) =
            if TILES { (&self.low, &self.high) } else { (&self.points, &self.points) };
        let span = first / TILE * self.columns..(first / TILE + 1) * self.columns;
        let strips = low[span.clone()].iter().zip(&high[span]);
        strips.map(move |(low, high)| Ranges {
            low: low.batch::<S>(first),
            high: high.batch::<S>(first),
        })
    }
}

/// Stores `value(item, column)` for `len` items. The last strips are filled up with the last item.
fn strips(
    len: usize,
    columns: usize,
    workers: &Workers,
    value: impl Fn(usize, usize) -> f64 + Sync,
) -> Result<Vec<Strip>> {
    let count = len.div_ceil(TILE) * columns;
    memory::expect(count, size_of::<Strip>())?;
    let mut strips: Vec<Strip> = bytemuck::zeroed_vec(count);
    workers.map(strips.chunks_mut(256).zip(spans(count, 256)), |(strips, span)| {
        for (strip, at) in strips.iter_mut().zip(span) {
            let item = |place: usize| (at / columns * TILE + place).min(len - 1);
            strip.0 = std::array::from_fn(|place| value(item(place), at % columns));
        }
        Ok(())
    })?;
    Ok(strips)
}

/// A range in each lane of a batch. A point is a range of one value, so one formula gives both the
/// pair to a point and the bound for a tile. Rounding is monotone, so the bound needs no margin.
pub(super) struct Ranges<'a, S: Simd, const TILES: bool> {
    pub low: &'a [S::f64s; BATCH],
    pub high: &'a [S::f64s; BATCH],
}

impl<S: Simd, const TILES: bool> Ranges<'_, S, TILES> {
    /// The square of the distance from `value` to the ranges of one vector.
    #[inline(always)]
    pub fn squared_gap(&self, simd: S, vector: usize, value: f64) -> S::f64s {
        let value = simd.splat_f64s(value);
        let mut nearest = self.low[vector];
        if TILES {
            nearest = simd.min_f64s(simd.max_f64s(value, nearest), self.high[vector]);
        }
        let gap = simd.sub_f64s(value, nearest);
        simd.mul_f64s(gap, gap)
    }
}
