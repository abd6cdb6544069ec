//! Bounds squared distances by the products of rows that are rounded to small integers.
//!
//! A row `x`, taken about the centre of a frame, becomes `a·q`: a step of its own times whole
//! numbers. The length `e` of what that loses is measured. The product of two rows' integers is
//! exact, and so gives the distance `D` between the coded rows:
//!
//! ```text
//! D² = a²|q|² + b²|r|² - 2ab (q·r)
//! ```
//!
//! By the triangle inequality, the true distance `d` is within `E = e(x) + e(y)` of `D`. Nothing here
//! is probabilistic. For any `γ` between 0 and 1, `2DE ≤ γD² + E²/γ` and `E² ≤ 2e(x)² + 2e(y)²`, so
//!
//! ```text
//! (1 - γ) D² - S  ≤  d²  ≤  (1 + γ) (D² + S),    where S = 2e(x)²/γ + 2e(y)²/γ.
//! ```
//!
//! Each bound is thus a term for each row plus a multiple of the product, and needs no root. It is
//! tightest for `γ = E / D`. With `D = 1` and both errors at 0.005, `γ = 0.01` gives 0.98 to 1.02.

use super::frames::{Frames, Squares};
use super::products::{Line, PANEL, Width};
use super::{Tiling, UNBOUNDED, sum_of_lanes};
use crate::Result;
use crate::points::Points;
use crate::runtime::{Workers, memory, vectorised};

/// No row of codes is longer, so that no product, which is at most that of two lengths, overflows.
const LONGEST: f32 = 46_000.0;

/// More than the relative error of the few single-precision steps from a product to a bound.
const ROUNDING: f64 = 1.0 / (1 << 20) as f64;

/// Near neighbours are about as far apart as they are from their frame's centre, so `E / D` is about
/// this many times a typical row's relative error.
const GAMMA_PER_ERROR: f64 = 1.7;

/// What a coded row adds to the bounds of its pairs, in units.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Terms {
    pub step: f32,
    /// Its part of the lower bound.
    pub base: f32,
    /// Its part of the upper bound, beyond [`Coder::growth`] times the lower.
    pub width: f32,
}

/// Turns rows into codes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Coder {
    pub width: Width,
    /// The words of a row.
    pub words: usize,
    gamma: f64,
}

/// The codes of one tile.
#[derive(Debug)]
pub(super) struct CodedTile {
    /// Panel after panel, each as [`multiply`](super::products::Multiplier::multiply) takes it.
    lines: Vec<Line>,
    /// The [`Terms`] by point, padded to whole panels with points that are infinitely far away.
    pub steps: Vec<f32>,
    pub bases: Vec<f32>,
    pub widths: Vec<f32>,
}

#[derive(Debug)]
pub(super) struct Codes {
    pub frames: Frames,
    pub coder: Coder,
    pub tiles: Vec<CodedTile>,
}

/// A row's step, and the squared lengths of its codes and of their error, in units.
struct Rounded {
    step: f32,
    length: f64,
    error: f64,
}

impl Coder {
    fn new(width: Width, frames: &Frames, points: Points, tiling: &Tiling) -> Result<Self> {
        const SAMPLES: usize = 33;
        let coder =
            Self { width, words: points.columns().div_ceil(width.codes_per_word()), gamma: 0.0 };
        let samples: [usize; SAMPLES] = std::array::from_fn(|i| i * tiling.rows.len() / SAMPLES);
        let (mut buffer, mut scratch, mut words) = (Vec::new(), Vec::new(), vec![0; coder.words]);
        let rows = points.read(&samples.map(|point| tiling.rows[point]), &mut buffer)?;
        let mut errors = Vec::new();
        for (row, point) in rows.chunks_exact(points.columns()).zip(samples) {
            let centre = &frames.centres[frames.balls[tiling.tile_of(point)].frame as usize];
            let rounded = coder.round(row, centre, &frames.squares, &mut scratch, &mut words);
            errors.extend(
                rounded.filter(|row| row.length > 0.0).map(|row| (row.error / row.length).sqrt()),
            );
        }
        errors.sort_unstable_by(f64::total_cmp);
        let typical = errors.get(errors.len() / 2).copied().unwrap_or(0.0);
        Ok(Self { gamma: (GAMMA_PER_ERROR * typical).clamp(1e-5, 0.1), ..coder })
    }

    /// The lower bound of a pair is the sum of their bases, plus this times their steps and product.
    pub fn product_factor(&self) -> f32 {
        (-2.0 * (1.0 - self.gamma)) as f32
    }

    /// The upper bound of a pair is this times its lower bound, plus their widths.
    pub fn growth(&self) -> f32 {
        ((1.0 + self.gamma) / (1.0 - self.gamma) + 2.0 * ROUNDING) as f32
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
        let Some(Rounded { step, length, error }) =
            self.round(row, centre, squares, scratch, words)
        else {
            // A new row may be too far away for single precision. Every pair of it is then verified.
            words.fill(0);
            return Terms { step: 0.0, base: -UNBOUNDED, width: f32::INFINITY };
        };
        let is_zero = squares.of_zero_row > 0.0 && row.iter().all(|&value| value == 0.0);
        let length = length + if is_zero { squares.of_zero_row } else { 0.0 };
        let slack = 2.0 * error / self.gamma + ROUNDING * length + squares.error;
        let width =
            (f64::from(self.growth()) + 1.0 + self.gamma) * (slack + ROUNDING * (length + slack));
        Terms {
            step,
            base: ((1.0 - self.gamma) * length - slack * (1.0 + ROUNDING)) as f32,
            width: (width * 1.001) as f32,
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
        const LANES: usize = 32;
        /// Adding this to a small number leaves it, rounded, in the last bits.
        const SHIFT: f32 = (3 << 22) as f32;
        scratch.resize(row.len().next_multiple_of(LANES), 0.0);
        scratch[row.len()..].fill(0.0);
        for ((value, &given), (&centre, &factor)) in
            scratch.iter_mut().zip(row).zip(centre.iter().zip(&squares.factors))
        {
            *value = ((given - centre) * factor) as f32;
        }
        let chunks = scratch.as_chunks_mut::<LANES>().0;
        let (mut peaks, mut sums) = ([0; LANES], [0.0; LANES]);
        for chunk in &*chunks {
            for lane in 0..LANES {
                peaks[lane] = chunk[lane].abs().to_bits().max(peaks[lane]);
                sums[lane] += chunk[lane] * chunk[lane];
            }
        }
        let (peak, length) =
            (f32::from_bits(peaks.into_iter().fold(0, u32::max)), sum_of_lanes(sums).sqrt());
        if length.is_nan() || length > 1e16 {
            return None;
        }
        let most = if self.width == Width::Byte { 127.0 } else { 32_767.0 };
        let step = (peak / most).max(length / LONGEST).max(1e-18);
        let (per_step, mut lengths, mut errors) = (step.recip(), [0; LANES], [0.0; LANES]);
        for chunk in chunks {
            for lane in 0..LANES {
                let steps = chunk[lane] * per_step;
                chunk[lane] = steps + SHIFT;
                let (code, lost) =
                    (chunk[lane].to_bits() as i16 as i32, steps - (chunk[lane] - SHIFT));
                lengths[lane] += code * code;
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
        // Single precision also rounded the row itself, its quotients, and the sum of the errors.
        let (unit, lost) = (f64::from(step), f64::from(sum_of_lanes(errors)).sqrt());
        let error = unit * lost * (1.0 + row.len() as f64 * f64::from(f32::EPSILON))
            + ROUNDING * f64::from(length);
        Some(Rounded {
            step,
            length: unit * unit * f64::from(lengths.into_iter().sum::<i32>()),
            error: error * error,
        })
    }
}

impl CodedTile {
    #[inline(always)]
    pub fn panel(&self, panel: usize, words: usize) -> &[Line] {
        &self.lines[panel * (words + 1)..][..words + 1]
    }

    /// Sets `words` to those of one of the tile's points.
    pub fn copy(&self, place: usize, words: &mut [i32]) -> Terms {
        let lines = &self.panel(place / PANEL, words.len())[1..];
        words.iter_mut().zip(lines).for_each(|(word, line)| *word = line.0[place % PANEL]);
        Terms { step: self.steps[place], base: self.bases[place], width: self.widths[place] }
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
                    lines: bytemuck::zeroed_vec(len / PANEL * (coder.words + 1)),
                    steps: vec![0.0; len],
                    bases: vec![f32::INFINITY; len],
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
                                let Terms { step, base, width } =
                                    coder.code(row, centre, &frames.squares, scratch, words);
                                (coded.steps[place], coded.bases[place], coded.widths[place]) =
                                    (step, base, width);
                                let sum: i32 = bytemuck::cast_slice::<_, i8>(words)
                                    .iter()
                                    .map(|&code| i32::from(code))
                                    .sum();
                                let lines = &mut coded.lines[place / PANEL * (coder.words + 1)..];
                                lines[0].0[place % PANEL] = sum.wrapping_mul(-128);
                                for (line, &word) in lines[1..].iter_mut().zip(&*words) {
                                    line.0[place % PANEL] = word;
                                }
                            }
                        },
                    );
                }
                workers.advance(1).map(|()| coded)
            })?;
        Ok(Self { frames, coder, tiles })
    }
}
