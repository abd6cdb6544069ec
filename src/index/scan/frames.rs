//! Where the tiles lie, for metrics whose key is a sum of squares.
//!
//! Each tile has a ball that holds it, so that a distant tile needs no look. Tiles that are close
//! for their size share a *frame*: a centre about which their points are coded. The error of a code
//! grows with the distance from that centre, so tight clusters get frames of their own, while
//! embeddings mostly need just one.

use super::{Tiling, scramble};
use crate::Result;
use crate::metric::kernel::Kernel;
use crate::metric::prepare::{Geometry, power_of_two_below};
use crate::points::{Estimate, Points};
use crate::runtime::{Workers, memory, vectorised};

/// Coordinates are scaled to about this extent: far from both ends of the single-precision range.
const EXTENT: f64 = (1u64 << 40) as f64;

/// More than all that underflow can lose at that extent.
const UNDERFLOW: f64 = 1e-25;

/// Up to here, rounding cannot lengthen a row of codes enough to overflow a product.
const MOST_COLUMNS: usize = 1 << 18;

/// Rows whose median is a tile's centre. Unlike a mean, it ignores a few far rows.
const SAMPLE: usize = 15;

/// Tiles share a frame while their centres' squared distance is within this many times their spread.
const SHARING: f64 = 6.0;

/// The space in which a key is a plain sum of squares, times `unit`.
#[derive(Debug, Clone)]
pub(crate) struct Squares {
    /// What each column is multiplied by. The signs are scrambled, so that columns which rise and
    /// fall together do not add up when the codes mix them.
    pub factors: Vec<f64>,
    pub unit: f64,
    /// How far a key may be from that sum, in units, beyond its relative rounding.
    pub error: f64,
    /// What a row of zeros adds to each of its keys. Under the cosine it is as far from other rows
    /// as a unit vector at right angles to them.
    pub of_zero_row: f64,
}

impl Squares {
    /// `None` unless keys are sums of squares, up to a factor for each column, of a workable size.
    pub fn of(geometry: &Geometry) -> Option<Self> {
        let (columns, diagonal) = (geometry.columns(), geometry.largest_key());
        let (weights, of_zero_row) = match &geometry.kernel {
            Kernel::Squares => (vec![1.0; columns], 0.0),
            Kernel::Cosine { .. } => (vec![0.5; columns], 0.5),
            Kernel::Powers { p: 2.0, weights } => (weights.clone(), 0.0),
            Kernel::Standardised { variances } => {
                (variances.iter().map(|variance| variance.recip()).collect(), 0.0)
            }
            _ => return None,
        };
        let scale = EXTENT / power_of_two_below(diagonal.sqrt());
        let sign = |column| if scramble(column).is_multiple_of(2) { scale } else { -scale };
        let factors: Vec<f64> =
            (0..).zip(&weights).map(|(column, weight)| weight.sqrt() * sign(column)).collect();
        let unit = (scale * scale).recip();
        let error = UNDERFLOW + geometry.kernel.zero_key() / unit;
        let is_workable = columns <= MOST_COLUMNS
            && diagonal > 1e-200
            && factors.iter().all(|factor| factor.is_finite());
        is_workable.then_some(Self { factors, unit, error, of_zero_row: of_zero_row / unit })
    }

    /// The squared distance of two rows, in units, summed in whatever order vectorises.
    #[inline(always)]
    pub fn between(&self, a: &[f64], b: &[f64]) -> f64 {
        Estimate { from: b, factors: &self.factors, divisors: &[] }.of(0, a)
    }

    /// Bounds on the key that an [estimate](Points::estimate) of it stands for.
    #[inline(always)]
    pub fn keys_around(&self, sum: f64) -> [f64; 2] {
        let error = 1e-9 * sum + 4.0 * self.error;
        // An estimate leaves out what rows of zeros add, and these are the sums that they give.
        let may_have_zero_row = sum <= error || (sum - self.of_zero_row).abs() <= error;
        let most = if may_have_zero_row { 2.0 * self.of_zero_row } else { 0.0 };
        [(sum - error).max(0.0) * self.unit, (sum.max(most) + 2.0 * error) * self.unit]
    }

    /// A lower bound on the keys, in units, between two balls whose centres are so far apart.
    #[inline(always)]
    pub fn floor(&self, squared_distance: f64, radii: f64) -> f32 {
        let gap = (squared_distance.sqrt() * (1.0 - 1e-6) - radii * (1.0 + 1e-6)).max(0.0);
        (gap * gap - self.error).min(super::UNBOUNDED.into()) as f32
    }
}

#[derive(Debug, Clone)]
pub(super) struct Ball {
    pub centre: Vec<f64>,
    pub radius: f64,
    /// The median squared distance of the tile's points from the centre.
    spread: f64,
    pub frame: u32,
}

#[derive(Debug)]
pub(super) struct Frames {
    pub squares: Squares,
    /// By tile.
    pub balls: Vec<Ball>,
    /// By frame.
    pub centres: Vec<Vec<f64>>,
}

impl Frames {
    pub fn new(
        squares: Squares,
        points: Points,
        tiling: &Tiling,
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(2 * tiling.count() * points.columns(), size_of::<f64>())?;
        let mut balls = workers.map_with(0..tiling.count(), Vec::new, |buffer, tile| {
            Ball::around(&tiling.rows[tiling.span(tile)], points, &squares, buffer, workers)
        })?;
        let (mut centres, mut rest) = (Vec::new(), &mut balls[..]);
        while let Some(first) = rest.first() {
            let is_near = |ball: &&Ball| {
                squares.between(&ball.centre, &first.centre)
                    <= SHARING * ball.spread.min(first.spread)
            };
            let count = rest.iter().take_while(is_near).count().max(1);
            let (frame, later) = rest.split_at_mut(count);
            // Summing differences cannot overflow, however far from the origin the frame is.
            let mut centre = frame[0].centre.clone();
            for ball in &frame[1..] {
                let shifts =
                    ball.centre.iter().zip(&frame[0].centre).map(|(value, first)| value - first);
                centre
                    .iter_mut()
                    .zip(shifts)
                    .for_each(|(mean, shift)| *mean += shift / count as f64);
            }
            frame.iter_mut().for_each(|ball| ball.frame = centres.len() as u32);
            centres.push(centre);
            rest = later;
        }
        Ok(Self { squares, balls, centres })
    }

    /// The tiles of these, and then those of the other.
    pub fn joined(&self, other: &Self) -> Self {
        let later =
            |ball: &Ball| Ball { frame: ball.frame + self.centres.len() as u32, ..ball.clone() };
        Self {
            squares: self.squares.clone(),
            balls: self.balls.iter().cloned().chain(other.balls.iter().map(later)).collect(),
            centres: [&self.centres[..], &other.centres].concat(),
        }
    }

    /// Puts all tiles in one frame, about the median of their centres.
    pub fn merged(&self) -> Self {
        let median = |column: usize| {
            let mut values: Vec<f64> = self.balls.iter().map(|ball| ball.centre[column]).collect();
            *values.select_nth_unstable_by(self.balls.len() / 2, f64::total_cmp).1
        };
        Self {
            squares: self.squares.clone(),
            balls: self.balls.iter().map(|ball| Ball { frame: 0, ..ball.clone() }).collect(),
            centres: vec![(0..self.squares.factors.len()).map(median).collect()],
        }
    }
}

impl Ball {
    fn around(
        rows: &[u32],
        points: Points,
        squares: &Squares,
        buffer: &mut Vec<f64>,
        workers: &Workers,
    ) -> Result<Self> {
        let columns = points.columns();
        let sample: [u32; SAMPLE] =
            std::array::from_fn(|i| rows[(2 * i + 1) * rows.len() / (2 * SAMPLE)]);
        let sample = points.read(&sample, buffer)?;
        // Sorting the rows column by column leaves the medians in the middle one.
        vectorised(
            workers.arch,
            #[inline(always)]
            || {
                for sorted in 0..=SAMPLE / 2 {
                    let (least, others) = sample[sorted * columns..].split_at_mut(columns);
                    for other in others.chunks_exact_mut(columns) {
                        for (a, b) in least.iter_mut().zip(other) {
                            (*a, *b) = if *b < *a { (*b, *a) } else { (*a, *b) };
                        }
                    }
                }
            },
        );
        let centre = sample[SAMPLE / 2 * columns..][..columns].to_vec();
        let mut keys = vec![0.0; rows.len()];
        points.estimate(&centre, &squares.factors, rows, &mut keys)?;
        let radius = keys.iter().copied().fold(0.0, f64::max).sqrt() + squares.error.sqrt();
        let spread = *keys.select_nth_unstable_by(rows.len() / 2, f64::total_cmp).1;
        Ok(Self { centre, radius, spread, frame: 0 })
    }
}
