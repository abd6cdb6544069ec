//! The block job: which pairs of some rows and one tile may be within their limits?
//!
//! It serves the self-join, the spanning tree and every query, and keeps no state. A limit that is
//! out of date only adds pairs, so the order in which jobs run cannot change a result.

use fearless_simd::{Simd, dispatch, f32x16, i32x16, prelude::*, u32x16};

use super::codes::Terms;
use super::exact::Exact;
use super::products::{Line, Multiplier, PANEL, STRIP, Width};
use super::{Filter, Scanner};
use crate::Result;
use crate::input::NONE;
use crate::points::Origin;
use crate::runtime::vectorised;

/// Rows whose products with a panel are screened together. They fit in the first-level cache.
const CHUNK: usize = 8 * STRIP;

/// The rows of some jobs: points of the scan, or new rows. Each is coded when a job needs it.
#[derive(Default)]
pub(crate) struct Batch {
    len: usize,
    /// Empty for new rows.
    points: Vec<u32>,
    /// Row after row. Those of points are read when they are first needed.
    coordinates: Vec<f64>,
    has_coordinates: bool,
    /// By row: the frame in which `words` and `terms` hold it, or [`NONE`].
    frames: Vec<u32>,
    words: Vec<i32>,
    terms: Vec<Terms>,
    scratch: Vec<f32>,
}

impl Batch {
    pub fn set_points(&mut self, points: impl Iterator<Item = u32>) {
        self.points.clear();
        self.points.extend(points);
        self.reset(self.points.len(), false);
    }

    /// Takes new rows from `points`, which are in the form of the scan's.
    pub fn set_rows(&mut self, points: crate::points::Points, rows: &[u32]) -> Result<()> {
        self.points.clear();
        points.read(rows, &mut self.coordinates)?;
        self.reset(rows.len(), true);
        Ok(())
    }

    fn reset(&mut self, len: usize, has_coordinates: bool) {
        (self.len, self.has_coordinates) = (len, has_coordinates);
        self.frames.clear();
        self.frames.resize(len, NONE);
        self.terms.resize(len, Terms::default());
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The point that a row is, if it is one.
    #[inline(always)]
    pub fn point(&self, row: usize) -> Option<u32> {
        self.points.get(row).copied()
    }

    pub(super) fn coordinates(&mut self, scanner: &Scanner) -> Result<&[f64]> {
        if !std::mem::replace(&mut self.has_coordinates, true) {
            scanner.points.read(&scanner.rows_of(&self.points), &mut self.coordinates)?;
        }
        Ok(&self.coordinates[..self.len * scanner.points.columns()])
    }

    /// Where the exact keys of a row are measured from.
    pub(super) fn origin(&self, row: usize, scanner: &Scanner) -> Origin<'_> {
        let columns = scanner.points.columns();
        match self.has_coordinates {
            true => Origin::Coordinates(&self.coordinates[row * columns..][..columns]),
            false => Origin::Row(scanner.scan.tiling.rows[self.points[row] as usize]),
        }
    }

    /// Makes `rows` ready for a job on `tile`.
    fn prepare(
        &mut self,
        rows: &[u32],
        tile: usize,
        scanner: &Scanner,
        multiplier: &Multiplier,
    ) -> Result<()> {
        let Filter::Codes(codes) = &scanner.scan.filter else {
            return self.coordinates(scanner).map(drop);
        };
        let (frames, tiling, words) = (&codes.frames, &scanner.scan.tiling, codes.coder.words);
        let (frame, columns) = (frames.balls[tile].frame, scanner.points.columns());
        self.words.resize(self.words.len().max(self.len * words), 0);
        for row in rows.iter().map(|&row| row as usize) {
            if std::mem::replace(&mut self.frames[row], frame) == frame {
                continue;
            }
            let home =
                self.point(row).map(|point| (point as usize, tiling.tile_of(point as usize)));
            self.terms[row] = match home.filter(|&(_, home)| frames.balls[home].frame == frame) {
                Some((point, home)) => codes.tiles[home]
                    .copy(point - tiling.span(home).start, &mut self.words[row * words..][..words]),
                None => {
                    self.coordinates(scanner)?;
                    let (values, centre) = (
                        &self.coordinates[row * columns..][..columns],
                        &frames.centres[frame as usize],
                    );
                    let words = &mut self.words[row * words..][..words];
                    vectorised(
                        scanner.arch,
                        #[inline(always)]
                        || {
                            codes.coder.code(
                                values,
                                centre,
                                &frames.squares,
                                &mut self.scratch,
                                words,
                            )
                        },
                    )
                }
            };
            let flips = multiplier.row_flips();
            self.words[row * words..][..words].iter_mut().for_each(|word| *word ^= flips);
        }
        Ok(())
    }
}

/// Bounds and limits are in the scan's units. A pair is a *hit* if its lower bound is within the
/// limit of its row or of its column.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    /// Places in the batch.
    pub rows: &'a [u32],
    /// By place in the batch.
    pub row_limits: &'a [f32],
    pub tile: usize,
    /// By point of the tile. It may be empty.
    pub column_limits: &'a [f32],
    pub between: Option<Between<'a>>,
}

/// Restricts a job to the pairs between components, and makes its bounds those of their weights.
#[derive(Clone, Copy)]
pub(super) struct Between<'a> {
    /// By place in the batch.
    pub row_labels: &'a [u32],
    /// These are by point of the tile.
    pub column_labels: &'a [u32],
    pub column_cores: &'a [f32],
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Hit {
    /// A place in the batch.
    pub row: u32,
    pub point: u32,
    /// The pair's key lies between these.
    pub low: f32,
    pub high: f32,
}

/// The result of a job.
#[derive(Default)]
pub(crate) struct Found {
    pub hits: Vec<Hit>,
    /// The least lower bound of each of the job's rows, and of each point of the tile.
    pub(super) row_floors: Vec<f32>,
    pub(super) column_floors: Vec<f32>,
    row_minima: Vec<[f32; 16]>,
    lines: Vec<Line>,
}

/// What the screening reads of a panel's points.
struct Panel {
    steps: [f32; PANEL],
    bases: [f32; PANEL],
    widths: [f32; PANEL],
    limits: [f32; PANEL],
    cores: [f32; PANEL],
    labels: [u32; PANEL],
}

/// A panel's worth of `values` from `first` on, and `padding` where they end.
#[inline(always)]
fn padded<T: Copy>(values: &[T], first: usize, padding: T) -> [T; PANEL] {
    let (mut part, values) = ([padding; PANEL], values.get(first..).unwrap_or(&[]));
    let len = values.len().min(PANEL);
    part[..len].copy_from_slice(&values[..len]);
    part
}

impl Job<'_> {
    pub fn run(&self, scanner: &Scanner, batch: &mut Batch, found: &mut Found) -> Result<()> {
        let (width, is_coded) = match &scanner.scan.filter {
            Filter::Codes(codes) => (codes.coder.width, true),
            Filter::Exact(_) => (Width::Byte, false),
        };
        let multiplier = Multiplier::new(scanner.arch, width);
        batch.prepare(self.rows, self.tile, scanner, &multiplier)?;
        found.hits.clear();
        found.column_floors.clear();
        found.row_minima.clear();
        found.row_minima.resize(self.rows.len(), [f32::INFINITY; 16]);
        found.lines.resize(CHUNK, bytemuck::Zeroable::zeroed());
        let task = Task { job: self, scanner, batch, multiplier };
        dispatch!(multiplier.level, simd => match (is_coded, self.between.is_some()) {
            (true, false) => task.run::<_, true, false>(simd, found),
            (true, true) => task.run::<_, true, true>(simd, found),
            (false, false) => task.run::<_, false, false>(simd, found),
            (false, true) => task.run::<_, false, true>(simd, found),
        });
        Ok(())
    }
}

struct Task<'a> {
    job: &'a Job<'a>,
    scanner: &'a Scanner<'a>,
    batch: &'a Batch,
    multiplier: Multiplier,
}

impl Task<'_> {
    #[inline(always)]
    fn run<S: Simd, const CODED: bool, const BETWEEN: bool>(&self, simd: S, found: &mut Found) {
        let Self { job, scanner, batch, .. } = *self;
        let span = scanner.scan.tiling.span(job.tile);
        let (factor, growth) = match &scanner.scan.filter {
            Filter::Codes(codes) => (codes.coder.product_factor(), codes.coder.growth()),
            Filter::Exact(_) => (0.0, Exact::GROWTH),
        };
        let row_labels = job.between.map_or(&[][..], |between| between.row_labels);
        for first in (0..span.len()).step_by(PANEL) {
            let panel = self.panel(first);
            let load = |values: &[f32; PANEL], part: usize| {
                f32x16::from_slice(simd, &values[16 * part..][..16])
            };
            let mut column_floors = [f32x16::splat(simd, f32::INFINITY); 4];
            for (rows, minima) in job.rows.chunks(CHUNK).zip(found.row_minima.chunks_mut(CHUNK)) {
                self.fill(rows, first, &mut found.lines);
                // The rows that have hits, each with a bit for every one.
                let (mut masks, mut count) = ([(0, 0); CHUNK + 1], 0);
                for (at, ((&row, line), minima)) in
                    rows.iter().zip(&mut found.lines).zip(minima).enumerate()
                {
                    let (terms, limit) = (batch.terms[row as usize], job.row_limits[row as usize]);
                    let (mut least, mut mask) = (f32x16::from_slice(simd, minima), 0);
                    for (part, floor) in column_floors.iter_mut().enumerate() {
                        let values = &mut line.0[16 * part..][..16];
                        let products = i32x16::from_slice(simd, values);
                        let mut low: f32x16<S> = products.bitcast();
                        if CODED {
                            let scaled =
                                products.to_float::<f32x16<S>>() * load(&panel.steps, part);
                            low = scaled.mul_add(factor * terms.step, load(&panel.bases, part))
                                + terms.base;
                        }
                        if BETWEEN {
                            let labels = u32x16::from_slice(simd, &panel.labels[16 * part..][..16]);
                            let is_inside = labels.simd_eq(row_labels[row as usize]);
                            low = is_inside.select(
                                f32x16::splat(simd, f32::INFINITY),
                                low.max(load(&panel.cores, part)),
                            );
                        }
                        low.store_slice(bytemuck::cast_slice_mut(values));
                        (least, *floor) = (least.min(low), floor.min(low));
                        mask |= low.simd_le(load(&panel.limits, part).max(limit)).to_bitmask()
                            << (16 * part);
                    }
                    least.store_slice(minima);
                    masks[count] = (at, mask);
                    count += usize::from(mask != 0);
                }
                // One flat loop over all bits has one branch to mispredict, not one for each row.
                let mut next = 0;
                while next < count {
                    let (at, mask) = masks[next];
                    let (row, column) = (rows[at], mask.trailing_zeros() as usize % PANEL);
                    let low = f32::from_bits(found.lines[at].0[column] as u32);
                    let high = growth * low.max(0.0)
                        + panel.widths[column]
                        + batch.terms[row as usize].width;
                    found.hits.push(Hit {
                        row,
                        point: (span.start + first + column) as u32,
                        low,
                        high,
                    });
                    masks[next].1 = mask & (mask - 1);
                    next += usize::from(masks[next].1 == 0);
                }
            }
            for floors in column_floors {
                found.column_floors.extend_from_slice(floors.as_array());
            }
        }
        found.column_floors.truncate(span.len());
        found.row_floors.clear();
        for minima in &found.row_minima {
            found.row_floors.push(f32x16::from_slice(simd, minima).reduce_min());
        }
    }

    #[inline(always)]
    fn panel(&self, first: usize) -> Panel {
        let (steps, bases, widths): (&[f32], &[f32], &[f32]) = match &self.scanner.scan.filter {
            Filter::Codes(codes) => {
                let tile = &codes.tiles[self.job.tile];
                (&tile.steps, &tile.bases, &tile.widths)
            }
            Filter::Exact(_) => (&[], &[], &[]),
        };
        let between = self.job.between;
        Panel {
            steps: padded(steps, first, 0.0),
            bases: padded(bases, first, 0.0),
            widths: padded(widths, first, 2.0 * f32::MIN_POSITIVE),
            limits: padded(self.job.column_limits, first, f32::NEG_INFINITY),
            cores: padded(between.map_or(&[], |between| between.column_cores), first, 0.0),
            labels: padded(between.map_or(&[], |between| between.column_labels), first, NONE),
        }
    }

    /// Sets a line for each row: its products with the panel from `first` on, or its bounds.
    #[inline(always)]
    fn fill(&self, rows: &[u32], first: usize, lines: &mut [Line]) {
        let Self { job, scanner, batch, multiplier } = *self;
        match &scanner.scan.filter {
            Filter::Codes(codes) => {
                let words = codes.coder.words;
                let panel = codes.tiles[job.tile].panel(first / PANEL, words);
                for (rows, products) in rows.chunks(STRIP).zip(lines.as_chunks_mut().0) {
                    // A short strip repeats its last row.
                    let row = |at: usize| {
                        &batch.words[rows[at.min(rows.len() - 1)] as usize * words..][..words]
                    };
                    multiplier.multiply(std::array::from_fn(row), panel, products);
                }
            }
            Filter::Exact(exact) => {
                let (span, columns) =
                    (scanner.scan.tiling.span(job.tile), scanner.points.columns());
                let mut values = [&[][..]; CHUNK];
                for (values, &row) in values.iter_mut().zip(rows) {
                    *values = &batch.coordinates[row as usize * columns..][..columns];
                }
                let points = span.start + first..span.end.min(span.start + first + PANEL);
                exact.fill(&values[..rows.len()], points, &mut lines[..rows.len()], scanner.arch);
            }
        }
    }
}
