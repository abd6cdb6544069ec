//! The cells of an approximate search: centres found by k-means, and their order from each row.
//!
//! An approximate result depends on these, so they depend on the rows alone. Distances to centres
//! come from exact integer products, and every sum has one order on any processor.

use super::codes::Codes;
use super::frames::{Frames, Squares};
use super::products::{Line, Multiplier, PANEL, STRIP, Width, set_starts};
use super::{Tiling, spread_sample};
use crate::points::Points;
use crate::runtime::{Workers, memory, spans, vectorised};
use crate::{Dense, Result, RowStore};

/// The rows of a typical cell. Smaller cells find the same neighbours with fewer pairs, but fill
/// their last panel less well.
const CELL_ROWS: usize = 220;

/// Beyond this many times the root of the number of rows, more cells cost more to order than they save.
const CELLS_PER_ROOT: usize = 4;

/// Cells are numbered in 16 bits, and one number is kept for the scouts.
const MOST_CELLS: usize = u16::MAX as usize;

/// The sample has this many rows for each cell. It is cut into parts of at most half as many again,
/// whose means are the first centres.
const SAMPLE_ROWS: usize = 32;

/// Two of Lloyd's steps take three quarters off the pairs that the cuts alone would need.
const STEPS: usize = 2;

/// Rows that are compared with the centres together.
const BATCH: usize = 8 * STRIP;

/// Centres, coded. Those that are close in number are mostly close in space.
pub(crate) struct Cells {
    /// Centre after centre.
    pub centres: Vec<f64>,
    codes: Codes,
    /// The squared length of each coded centre, padded to whole panels with infinities.
    lengths: Vec<f32>,
}

/// Rows in single precision, as differences from one of them in the units of the codes.
struct Sample {
    values: Vec<f32>,
    origin: Vec<f64>,
    inverse_factors: Vec<f64>,
}

impl RowStore for Sample {
    fn rows(&self) -> usize {
        self.values.len() / self.origin.len()
    }

    fn columns(&self) -> usize {
        self.origin.len()
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        Dense::new(&self.values, self.columns())?.read(rows, values)?;
        vectorised(
            pulp::Arch::new(),
            #[inline(always)]
            || {
                for row in values.chunks_exact_mut(self.columns()) {
                    let columns = self.origin.iter().zip(&self.inverse_factors);
                    for (value, (origin, factor)) in row.iter_mut().zip(columns) {
                        *value = *value * factor + origin;
                    }
                }
            },
        );
        Ok(())
    }
}

impl Sample {
    fn of(points: Points, rows: &[u32], squares: &Squares, workers: &Workers) -> Result<Self> {
        let (columns, size) = (points.columns(), points.rows_per_read());
        // A median of three is not thrown off by one far row.
        let three =
            points.read(&[0, 1, 2].map(|i| rows[i * rows.len() / 3]), &mut Vec::new())?.to_vec();
        let median = |at: usize| {
            let [a, b, c] = [0, 1, 2].map(|row| three[row * columns + at]);
            a.min(b).max(a.max(b).min(c))
        };
        let origin: Vec<f64> = (0..columns).map(median).collect();
        memory::expect(rows.len() * columns, size_of::<f32>())?;
        let mut values = vec![0.0; rows.len() * columns];
        let tasks = values.chunks_mut(size * columns).zip(rows.chunks(size));
        workers.map_with(tasks, Vec::new, |buffer, (values, rows)| {
            let given = points.read(rows, buffer)?.chunks_exact(columns);
            for (values, row) in values.chunks_exact_mut(columns).zip(given) {
                let columns = row.iter().zip(origin.iter().zip(&squares.factors));
                for (value, (given, (origin, factor))) in values.iter_mut().zip(columns) {
                    *value = ((given - origin) * factor) as f32;
                }
            }
            Ok(())
        })?;
        let inverse = |&factor: &f64| if factor == 0.0 { 0.0 } else { factor.recip() };
        Ok(Self { values, origin, inverse_factors: squares.factors.iter().map(inverse).collect() })
    }

    /// The mean of each set of rows that is not empty.
    fn means(&self, sets: &[Vec<u32>], workers: &Workers) -> Result<Vec<f64>> {
        let columns = self.columns();
        let means = workers.map(sets.iter().filter(|rows| !rows.is_empty()), |rows| {
            let mut sums = vec![0.0; columns];
            for &row in rows {
                let row = &self.values[row as usize * columns..][..columns];
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
            }
            let columns = self.origin.iter().zip(&self.inverse_factors);
            for (sum, (origin, factor)) in sums.iter_mut().zip(columns) {
                *sum = *sum / rows.len() as f64 * factor + origin;
            }
            Ok(sums)
        })?;
        Ok(means.concat())
    }
}

impl Cells {
    /// Finds centres for these rows: as many as suit them, or about `most` if that is fewer.
    pub fn find(
        points: Points,
        rows: &[u32],
        most: usize,
        squares: &Squares,
        workers: &Workers,
    ) -> Result<Self> {
        let count =
            (rows.len() / CELL_ROWS).min(CELLS_PER_ROOT * rows.len().isqrt()).clamp(1, most);
        let chosen = spread_sample(rows.len(), SAMPLE_ROWS * count).map(|at| rows[at]);
        let sample = Sample::of(points, &chosen.collect::<Vec<_>>(), squares, workers)?;
        let (points, all) =
            (Points::stored(&sample), (0..sample.rows() as u32).collect::<Vec<_>>());
        let parts = Tiling::by_planes(SAMPLE_ROWS * 3 / 2, points, all.clone(), workers)?;
        let firsts = spread_sample(parts.count(), MOST_CELLS);
        let mut members: Vec<_> =
            firsts.map(|part| parts.rows[parts.span(part)].to_vec()).collect();
        for _ in 0..STEPS {
            let cells = Self::around(sample.means(&members, workers)?, squares, workers)?;
            members = vec![Vec::new(); cells.len()];
            for (&row, home) in all.iter().zip(cells.nearest(points, &all, 1, workers)?) {
                members[usize::from(home)].push(row);
            }
        }
        Self::around(sample.means(&members, workers)?, squares, workers)
    }

    pub fn around(centres: Vec<f64>, squares: &Squares, workers: &Workers) -> Result<Self> {
        let points: Points = Dense::new(&centres, squares.factors.len())?.into();
        let rows: Vec<u32> = (0..points.rows() as u32).collect();
        // With a tile for each centre, the frame lies about their median.
        let alone = Tiling::cut_at(rows.clone(), 1..=rows.len());
        let mut frames = Frames::new(squares.clone(), points, &alone, workers)?.merged();
        let tiling = Tiling::in_order(rows);
        frames.balls.truncate(tiling.count());
        let codes = Codes::new(Width::Byte, frames, points, &tiling, workers)?;
        let mut lengths = vec![f32::INFINITY; points.rows().next_multiple_of(PANEL)];
        let mut words = vec![0; codes.words];
        for (tile, coded) in codes.tiles.iter().enumerate() {
            for (place, length) in lengths[tiling.span(tile)].iter_mut().enumerate() {
                let step = coded.copy(place, &mut words).step;
                *length = codes.coder(tile).squared_length(step, &words) as f32;
            }
        }
        Ok(Self { centres, codes, lengths })
    }

    pub fn len(&self) -> usize {
        self.centres.len() / self.codes.frames.squares.factors.len()
    }

    /// The `depth` nearest cells of each of these rows, the nearest first.
    pub fn nearest(
        &self,
        points: Points,
        rows: &[u32],
        depth: usize,
        workers: &Workers,
    ) -> Result<Vec<u16>> {
        memory::expect(rows.len() * depth, size_of::<u16>())?;
        workers.begin("cells", rows.len());
        let (mut cells, size) =
            (vec![0; rows.len() * depth], points.rows_per_read().max(8 * BATCH));
        let tasks = cells.chunks_mut(size * depth).zip(rows.chunks(size));
        workers.map_with(tasks, Ranker::default, |ranker, (cells, rows)| {
            let size = points.rows_per_read().next_multiple_of(BATCH);
            for (cells, rows) in cells.chunks_mut(size * depth).zip(rows.chunks(size)) {
                let mut buffer = std::mem::take(&mut ranker.coordinates);
                let values = points.read(rows, &mut buffer)?.chunks(BATCH * points.columns());
                for (cells, values) in cells.chunks_mut(BATCH * depth).zip(values) {
                    ranker.rank(self, values, depth, cells, workers.arch);
                }
                ranker.coordinates = buffer;
            }
            workers.advance(rows.len())
        })?;
        Ok(cells)
    }
}

/// The memory in which one thread orders the cells.
#[derive(Default)]
struct Ranker {
    coordinates: Vec<f64>,
    scratch: Vec<f32>,
    words: Vec<i32>,
    /// By row and then by panel: numbers that are ordered as the distances to the centres are.
    orders: Vec<Line>,
    minima: Vec<i32>,
    chosen: Vec<i64>,
}

impl Ranker {
    /// Sets `nearest` to the cells of at most [`BATCH`] rows.
    fn rank(
        &mut self,
        cells: &Cells,
        rows: &[f64],
        depth: usize,
        nearest: &mut [u16],
        arch: pulp::Arch,
    ) {
        vectorised(
            arch,
            #[inline(always)]
            || {
                self.measure(cells, rows, arch);
                let lines = self.orders.chunks_exact(cells.lengths.len() / PANEL);
                for (lines, nearest) in lines.zip(nearest.chunks_exact_mut(depth)) {
                    select(lines, nearest, &mut self.minima, &mut self.chosen);
                }
            },
        );
    }

    #[inline(always)]
    fn measure(&mut self, cells: &Cells, rows: &[f64], arch: pulp::Arch) {
        let (Codes { frames, tiles, .. }, coder) = (&cells.codes, cells.codes.coder(0));
        let (centre, words, panels) =
            (&frames.centres[0], coder.words, cells.lengths.len() / PANEL);
        let (multiplier, mut steps) = (Multiplier::new(arch, Width::Byte), [0.0; BATCH]);
        let stride = cells.codes.stride();
        self.words.resize(BATCH * stride, 0);
        self.orders.resize(BATCH * panels, bytemuck::Zeroable::zeroed());
        let coded = self.words.chunks_exact_mut(stride).zip(&mut steps);
        for (row, (own, step)) in rows.chunks_exact(centre.len()).zip(coded) {
            let codes = &mut own[..words];
            *step = coder.code(row, centre, &frames.squares, &mut self.scratch, codes).step;
            set_starts(own, words);
        }
        let mut products = [bytemuck::Zeroable::zeroed(); STRIP];
        let mut lengths = cells.lengths.as_chunks::<PANEL>().0.iter().enumerate();
        for tile in tiles {
            let own = tile.steps.as_chunks::<PANEL>().0.iter().enumerate();
            for ((within, centre_steps), (panel, lengths)) in own.zip(&mut lengths) {
                for strip in spans(rows.len() / centre.len(), STRIP) {
                    let row = |at: usize| &self.words[(strip.start + at) * stride..];
                    let lines = tile.panel(within, words);
                    multiplier.multiply(
                        std::array::from_fn(row),
                        strip.len(),
                        lines,
                        &mut products,
                    );
                    for (row, products) in strip.zip(&products) {
                        let (orders, factor) =
                            (&mut self.orders[row * panels + panel].0, 2.0 * steps[row]);
                        for at in 0..PANEL {
                            let key =
                                lengths[at] - products.0[at] as f32 * centre_steps[at] * factor;
                            // Negative numbers are ordered against their bits.
                            let bits = key.to_bits() as i32;
                            orders[at] = bits ^ ((bits >> 31) & i32::MAX);
                        }
                    }
                }
            }
        }
    }
}

/// Sets `least` to the places of the least values, in their order. Ties go to the first.
#[inline(always)]
fn select(lines: &[Line], least: &mut [u16], minima: &mut Vec<i32>, chosen: &mut Vec<i64>) {
    // The minima of disjoint sets are values too, so the n-th of them bounds the n-th value.
    minima.clear();
    minima.resize((2 * least.len()).div_ceil(PANEL).min(lines.len()) * PANEL, i32::MAX);
    for lines in lines.chunks(minima.len() / PANEL) {
        for (minimum, &value) in minima.iter_mut().zip(bytemuck::cast_slice::<_, i32>(lines)) {
            *minimum = value.min(*minimum);
        }
    }
    let bound = match least.len() {
        1 => minima.iter().copied().fold(i32::MAX, i32::min),
        len => *minima.select_nth_unstable(len - 1).1,
    };
    chosen.clear();
    for (first, line) in (0..).step_by(PANEL).zip(lines) {
        let mut mask = 0u64;
        for (at, &value) in line.0.iter().enumerate() {
            mask |= u64::from(value <= bound) << at;
        }
        while mask != 0 {
            let at = mask.trailing_zeros() as usize % PANEL;
            chosen.push(i64::from(line.0[at]) << 16 | (first + at) as i64);
            mask &= mask - 1;
        }
    }
    chosen.sort_unstable();
    least.iter_mut().zip(&*chosen).for_each(|(place, &entry)| *place = entry as u16);
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn selection_is_the_start_of_a_stable_sort() {
        let mut rng = StdRng::seed_from_u64(0);
        for (panels, most) in [(1, 3), (2, 1000), (7, 20), (40, i32::MAX)] {
            let lines: Vec<_> = (0..panels)
                .map(|_| Line([(); PANEL].map(|()| rng.random_range(-most..most))))
                .collect();
            let values: &[i32] = bytemuck::cast_slice(&lines);
            let mut sorted: Vec<u16> = (0..values.len() as u16).collect();
            sorted.sort_by_key(|&at| values[usize::from(at)]);
            for depth in [1, 2, 33, values.len() / 2, values.len()] {
                let mut least = vec![0; depth];
                select(&lines, &mut least, &mut Vec::new(), &mut Vec::new());
                assert_eq!(least, sorted[..depth]);
            }
        }
    }
}
