//! The block job: which pairs of some rows and one tile may be within their limits?
//!
//! It serves the self-join, the spanning tree and every query, and keeps no state. A limit that is
//! out of date only adds pairs, so the order in which jobs run cannot change a result.

use fearless_simd::{Simd, dispatch, f32x16, i32x16, prelude::*, u32x16};

use super::batch::Batch;
use super::exact::Exact;
use super::products::{Line, Multiplier, PANEL, STRIP, Width};
use super::{Filter, Scanner};
use crate::Result;
use crate::input::NONE;

/// Rows whose products with a panel are screened together. They fit in the first-level cache.
const CHUNK: usize = 8 * STRIP;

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
    margins: [f32; PANEL],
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
            Filter::Codes(codes) => (codes.coder(self.tile).width, true),
            Filter::Exact(_) => (Width::Byte, false),
        };
        let multiplier = Multiplier::new(scanner.arch, width);
        batch.prepare(self.rows, self.tile, scanner)?;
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
                            let rest = load(&panel.margins, part)
                                .mul_add(-terms.margin, load(&panel.bases, part) + terms.base);
                            low = scaled.mul_add(-2.0 * terms.step, rest);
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
                    let terms = &batch.terms[row as usize];
                    let high = match CODED {
                        true => low + 2.0 * terms.margin * panel.margins[column],
                        false => Exact::GROWTH * low,
                    } + (panel.widths[column] + terms.width);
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
        let [steps, bases, margins, widths]: [&[f32]; 4] = match &self.scanner.scan.filter {
            Filter::Codes(codes) => {
                let tile = &codes.tiles[self.job.tile];
                [&tile.steps, &tile.bases, &tile.margins, &tile.widths]
            }
            Filter::Exact(_) => [&[]; 4],
        };
        let between = self.job.between;
        Panel {
            steps: padded(steps, first, 0.0),
            bases: padded(bases, first, 0.0),
            margins: padded(margins, first, 0.0),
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
                let words = codes.coder(job.tile).words;
                let panel = codes.tiles[job.tile].panel(first / PANEL, words);
                for (rows, products) in rows.chunks(STRIP).zip(lines.as_chunks_mut().0) {
                    // A short strip repeats its last row.
                    let mut strip = [&[][..]; STRIP];
                    for (at, own) in strip.iter_mut().enumerate() {
                        let row = rows[at.min(rows.len() - 1)] as usize;
                        *own = &batch.words[row * codes.stride()..];
                    }
                    multiplier.multiply(strip, rows.len(), panel, products);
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
