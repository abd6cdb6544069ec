//! Bounds squared distances by the products of rows that are rounded to small integers.
//!
//! A row `x`, taken about the centre of a frame, becomes `x̂ = a·q`: a step of its own times whole
//! numbers. The length `e` of what that loses is measured, and so is `|x|²`. Only the product in
//!
//! ```text
//! d² = |x|² + |y|² - 2 x·y
//! ```
//!
//! is then unknown, and that of the coded rows is exact. With `L = |x| + e`, which neither `x` nor `x̂`
//! exceeds, they differ by at most `e(x) L(y) + L(x) e(y)`. Nothing here is probabilistic. By the
//! Cauchy-Schwarz inequality, twice that is at most `m(x) m(y)`, where for any positive `ε`
//!
//! ```text
//! m² = 2 (ε L² + e² / ε).
//! ```
//!
//! So each row has one *margin* `m`, and `d²` is within `m(x) m(y)` of `|x|² + |y|² - 2 x̂·ŷ`. That is
//! tightest for `ε = e / L`. For two rows of length 1 with errors of 0.005, `m²` is 0.02, and a coded
//! distance of 1 stands for 0.98 to 1.02.

use std::f32::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use super::frames::{Frames, Squares};
use super::products::{LARGEST_PAIR, LONGEST_HALVES, Line, PANEL, STRETCH, Width, with_starts};
use super::{Tiling, UNBOUNDED};
use crate::Result;
use crate::points::Points;
use crate::runtime::{Workers, memory, sum_of_lanes, vectorised};

/// No row of codes is longer, so that no product, which is at most that of two lengths, overflows.
const LONGEST: f32 = 46_000.0;

/// More than the relative error of the few single-precision steps from a product to a bound.
const ROUNDING: f64 = 1.0 / (1 << 20) as f64;

/// Values that are worked on side by side.
const LANES: usize = 32;

/// What a coded row adds to the bounds of its pairs, in units.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Terms {
    pub step: f32,
    /// Its part of the lower bound.
    pub base: f32,
    pub margin: f32,
    /// Its part of the upper bound, beyond the lower one and twice the product of the margins.
    pub width: f32,
}

/// Turns rows into codes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Coder {
    pub width: Width,
    /// The words of a row.
    pub words: usize,
    /// A typical row's error, as a share of its length: the `ε` of the margins.
    typical_error: f64,
}

/// The codes of one tile.
#[derive(Debug)]
pub(super) struct CodedTile {
    /// Panel after panel, each as [`multiply`](super::products::Multiplier::multiply) takes it.
    lines: Vec<Line>,
    width: Width,
    /// The [`Terms`] by point, padded to whole panels with points that are infinitely far away.
    pub steps: Vec<f32>,
    pub bases: Vec<f32>,
    pub margins: Vec<f32>,
    pub widths: Vec<f32>,
}

#[derive(Debug)]
pub(super) struct Codes {
    pub frames: Frames,
    /// By frame. The margins of a pair must come from one coder.
    pub coders: Vec<Coder>,
    /// The most words of any coder.
    pub words: usize,
    pub tiles: Vec<Arc<CodedTile>>,
}

/// A row's step, its squared length, and the length of its error, in units.
struct Rounded {
    step: f32,
    squared_length: f64,
    error: f64,
}

impl Coder {
    pub fn new(width: Width, frames: &Frames, points: Points, tiling: &Tiling) -> Result<Self> {
        const SAMPLES: usize = 33;
        let words = points.columns().div_ceil(width.codes_per_word());
        let coder = Self { width, words, typical_error: 0.0 };
        let samples: [usize; SAMPLES] = std::array::from_fn(|i| i * tiling.rows.len() / SAMPLES);
        let (mut buffer, mut scratch, mut words) = (Vec::new(), Vec::new(), vec![0; coder.words]);
        let rows = points.read(&samples.map(|point| tiling.rows[point]), &mut buffer)?;
        let mut errors = Vec::new();
        for (row, point) in rows.chunks_exact(points.columns()).zip(samples) {
            let centre = &frames.centres[frames.balls[tiling.tile_of(point)].frame as usize];
            let rounded = coder.round(row, centre, &frames.squares, &mut scratch, &mut words);
            let rounded = rounded.filter(|row| row.squared_length > 0.0);
            errors.extend(rounded.map(|row| row.error / row.squared_length.sqrt()));
        }
        errors.sort_unstable_by(f64::total_cmp);
        let typical = errors.get(errors.len() / 2).copied().unwrap_or(0.0);
        Ok(Self { typical_error: typical.clamp(1e-5, 0.1), ..coder })
    }

    /// The squared length of a row of 8-bit codes.
    #[inline(always)]
    pub fn squared_length(&self, step: f32, words: &[i32]) -> f64 {
        let codes = bytemuck::cast_slice::<_, i8>(words).iter();
        let sum: u32 = codes.map(|&code| (i32::from(code) * i32::from(code)) as u32).sum();
        f64::from(step).powi(2) * f64::from(sum)
    }

    /// Sets `words` to the codes of a row about `centre`.
    #[inline(always)]
    pub fn code(
        &self,
        row: &[f64],
        centre: &[f64],
        squares: &Squares,
        scratch: &mut Vec<f32>,
        words: &mut [i32],
    ) -> Terms {
        let Some(Rounded { step, squared_length, error }) =
            self.round(row, centre, squares, scratch, words)
        else {
            // A new row may be too far away for single precision. Every pair of it is then verified.
            words.fill(0);
            return Terms { step: 0.0, base: -UNBOUNDED, margin: 0.0, width: f32::INFINITY };
        };
        let is_zero = squares.of_zero_row > 0.0 && row.iter().all(|&value| value == 0.0);
        let (longest, share) = ((squared_length.sqrt() + error).powi(2), self.typical_error);
        let squared_margin = 2.0 * (share * longest + error * error / share) * (1.0 + ROUNDING);
        let of_zero_row = if is_zero { squares.of_zero_row } else { 0.0 };
        let slack = ROUNDING * (longest + squared_margin + of_zero_row) + squares.error;
        Terms {
            step,
            base: (squared_length + of_zero_row - slack) as f32,
            margin: squared_margin.sqrt() as f32,
            width: (3.0 * slack) as f32,
        }
    }

    #[inline(always)]
    fn round(
        &self,
        row: &[f64],
        centre: &[f64],
        squares: &Squares,
        scratch: &mut Vec<f32>,
        words: &mut [i32],
    ) -> Option<Rounded> {
        /// Adding this to a small number leaves it, rounded, in the last bits.
        const SHIFT: f32 = (3 << 22) as f32;
        scratch.resize(row.len().next_multiple_of(4 * STRETCH), 0.0);
        scratch[row.len()..].fill(0.0);
        for ((value, &given), (&centre, &factor)) in
            scratch.iter_mut().zip(row).zip(centre.iter().zip(&squares.factors))
        {
            *value = ((given - centre) * factor) as f32;
        }
        let chunks = scratch.as_chunks_mut::<LANES>().0;
        let (whole, squared_length) = (row.len() / LANES, squares.between(row, centre));
        if squared_length.is_nan() || squared_length > 1e32 {
            return None;
        }
        let rounds = if self.width == Width::Byte { mix(&mut chunks[..whole]) } else { 0 };
        let length = squared_length.sqrt();
        let step = match self.width {
            Width::Byte => byte_step(chunks),
            Width::TwoBytes => peak(chunks) / 32_767.0,
        };
        let step = step.max(length as f32 / LONGEST).max(1e-18);
        let (per_step, mut errors) = (step.recip(), [0.0; LANES]);
        for chunk in chunks {
            for lane in 0..LANES {
                let steps = chunk[lane] * per_step;
                chunk[lane] = steps + SHIFT;
                let lost = steps - (chunk[lane] - SHIFT);
                errors[lane] += lost * lost;
            }
        }
        let codes = scratch.iter().map(|value| value.to_bits());
        match self.width {
            Width::Byte => bytemuck::cast_slice_mut(words)
                .iter_mut()
                .zip(codes)
                .for_each(|(code, bits)| *code = bits as u8),
            Width::TwoBytes => bytemuck::cast_slice_mut(words)
                .iter_mut()
                .zip(codes)
                .for_each(|(code, bits)| *code = bits as u16),
        }
        // Single precision also rounded the row itself, its mixing, its quotients, and the sum of
        // the errors.
        let lost = f64::from(step) * f64::from(sum_of_lanes(errors)).sqrt();
        let error = lost * (1.0 + row.len() as f64 * f64::from(f32::EPSILON))
            + ROUNDING * f64::from(1 + rounds) * length;
        Some(Rounded { step, squared_length, error })
    }
}

/// The greatest size of any value.
#[inline(always)]
fn peak(chunks: &[[f32; LANES]]) -> f32 {
    let mut peaks = [0; LANES];
    for chunk in chunks {
        for lane in 0..LANES {
            peaks[lane] = chunk[lane].abs().to_bits().max(peaks[lane]);
        }
    }
    f32::from_bits(peaks.into_iter().fold(0, u32::max))
}

/// The least step at which 8-bit codes keep the rules of the [products](super::products). Rounding
/// moves each code by up to a half, so a pair by 1, and a vector of 32 by less than 3.
#[inline(always)]
fn byte_step(chunks: &[[f32; LANES]]) -> f32 {
    let (mut pairs, mut longest) = ([0; LANES], [0.0; 2]);
    for stretch in chunks.as_flattened().as_chunks::<{ 4 * STRETCH }>().0 {
        let mut squares = [0.0; 8];
        for values in stretch.as_chunks::<8>().0 {
            (0..8).for_each(|lane| squares[lane] += values[lane] * values[lane]);
        }
        for (longest, at) in longest.iter_mut().zip([0, 2]) {
            let sum: f32 = (squares[at] + squares[at + 4]) + (squares[at + 1] + squares[at + 5]);
            *longest = if sum > *longest { sum } else { *longest };
        }
    }
    for chunk in chunks {
        for lane in 0..LANES {
            pairs[lane] = (chunk[lane] + chunk[lane ^ 1]).abs().to_bits().max(pairs[lane]);
        }
    }
    let (pair, longest) =
        (f32::from_bits(pairs.into_iter().fold(0, u32::max)), longest[0].max(longest[1]));
    (peak(chunks) / 127.0)
        .max(pair / (LARGEST_PAIR - 1.0))
        .max(longest.sqrt() / (LONGEST_HALVES - 3.0))
}

/// Turns a row so that a few large columns spread over many, which makes its step smaller. Each
/// round turns pairs of chunks by 45 degrees, which keeps all distances. Returns the rounds.
#[inline(always)]
fn mix(chunks: &mut [[f32; LANES]]) -> u32 {
    let rounds = chunks.len().next_power_of_two().ilog2();
    for gap in (0..rounds).map(|round| 1 << round) {
        for group in chunks.chunks_mut(2 * gap) {
            let (firsts, seconds) = group.split_at_mut(gap.min(group.len()));
            for (first, second) in firsts.iter_mut().zip(seconds) {
                let (a, b) = (*first, *second);
                for lane in 0..LANES {
                    first[lane] = (a[lane] + b[lane]) * FRAC_1_SQRT_2;
                    second[lane] = (a[lane] - b[lane]) * FRAC_1_SQRT_2;
                }
            }
        }
    }
    rounds
}

impl CodedTile {
    #[inline(always)]
    pub fn panel(&self, panel: usize, words: usize) -> &[Line] {
        &self.lines[panel * words..][..words]
    }

    /// Sets `words` to those of one of the tile's points.
    pub fn copy(&self, place: usize, words: &mut [i32]) -> Terms {
        let (lines, flips) = (self.panel(place / PANEL, words.len()), self.width.flips());
        words.iter_mut().zip(lines).for_each(|(word, line)| *word = line.0[place % PANEL] ^ flips);
        Terms {
            step: self.steps[place],
            base: self.bases[place],
            margin: self.margins[place],
            width: self.widths[place],
        }
    }
}

impl Codes {
    pub fn new(
        width: Width,
        frames: Frames,
        points: Points,
        tiling: &Tiling,
        workers: &Workers,
    ) -> Result<Self> {
        let coder = Coder::new(width, &frames, points, tiling)?;
        let padded = |tile: usize| tiling.span(tile).len().next_multiple_of(PANEL);
        memory::expect((0..tiling.count()).map(padded).sum(), 4 * (coder.words + 4))?;
        workers.begin("coding", tiling.count());
        let scratch = || (Vec::new(), Vec::new(), vec![0; coder.words]);
        let tiles =
            workers.map_with(0..tiling.count(), scratch, |(buffer, scratch, words), tile| {
                let (len, centre) =
                    (padded(tile), &frames.centres[frames.balls[tile].frame as usize]);
                let mut coded = CodedTile {
                    lines: bytemuck::zeroed_vec(len / PANEL * coder.words),
                    width,
                    steps: vec![0.0; len],
                    bases: vec![f32::INFINITY; len],
                    margins: vec![0.0; len],
                    widths: vec![0.0; len],
                };
                for (first, rows) in
                    (0..).step_by(16).zip(tiling.rows[tiling.span(tile)].chunks(16))
                {
                    let rows = points.read(rows, buffer)?;
                    vectorised(
                        workers.arch,
                        #[inline(always)]
                        || {
                            for (place, row) in (first..).zip(rows.chunks_exact(centre.len())) {
                                let Terms { step, base, margin, width } =
                                    coder.code(row, centre, &frames.squares, scratch, words);
                                (coded.steps[place], coded.bases[place]) = (step, base);
                                (coded.margins[place], coded.widths[place]) = (margin, width);
                                let lines = &mut coded.lines[place / PANEL * coder.words..];
                                for (line, &word) in lines.iter_mut().zip(&*words) {
                                    line.0[place % PANEL] = word ^ coder.width.flips();
                                }
                            }
                        },
                    );
                }
                workers.advance(1).map(|()| Arc::new(coded))
            })?;
        Ok(Self { coders: vec![coder; frames.centres.len()], words: coder.words, frames, tiles })
    }

    /// The room for a row that meets any of the tiles.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        with_starts(self.words)
    }

    #[inline(always)]
    pub fn coder(&self, tile: usize) -> &Coder {
        &self.coders[self.frames.balls[tile].frame as usize]
    }

    /// These tiles and then the other's.
    pub fn joined(&self, other: &Self) -> Self {
        Self {
            frames: self.frames.joined(&other.frames),
            coders: [&self.coders[..], &other.coders].concat(),
            words: self.words.max(other.words),
            tiles: [&self.tiles[..], &other.tiles].concat(),
        }
    }
}
