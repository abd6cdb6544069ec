//! From keys to distances to levels: the one home of the rounding rule.
//!
//! Searches compare *keys*, such as squared distances, which are cheap and order pairs as their
//! distances do. The walk compares *levels*: distances rounded as `numpy.around(x, 15)` rounds
//! them, which is what scikit-learn does. Both steps are monotone but not strictly so, and two
//! keys *tie* when they have one level.

use std::f64::consts::PI;

use pulp::Simd;

const DECIMALS: f64 = 1e15;

/// Distances are left unrounded when the data spans less than this, as rounding would leave them
/// too few digits.
const SMALLEST_ROUNDED_EXTENT: f64 = 1e-9;

/// Rounds to 15 decimals, except where that would overflow.
#[inline(always)]
pub(crate) fn round(distance: f64) -> f64 {
    // Adding and removing 2^52 rounds to the nearest even integer, without the library call that
    // `round_ties_even` is on baseline x86-64. Larger numbers are integers already.
    const INTEGERS: f64 = (1u64 << 52) as f64;
    let shifted = distance * DECIMALS;
    let whole = if shifted < INTEGERS { (shifted + INTEGERS) - INTEGERS } else { shifted };
    if shifted < f64::INFINITY { whole / DECIMALS } else { distance }
}

fn are_rounded(levels: &[f64]) -> bool {
    levels.iter().all(|&level| round(level) == level)
}

/// The level at which to cut `levels` for a radius of `eps`: finite, and rounded if they are.
pub(crate) fn cut_level(eps: f64, levels: &[&[f64]]) -> f64 {
    let rounds = round(eps) != eps && levels.iter().all(|levels| are_rounded(levels));
    if rounds { round(eps) } else { eps.min(f64::MAX) }
}

/// How a key becomes a distance.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Shape {
    Identity,
    SquareRoot,
    /// The key is the distance to this power.
    Root(f64),
    /// The key is a count out of this many.
    Share(f64),
    /// The key is the squared chord between unit vectors, and the distance is the arc.
    Arc,
}

impl Shape {
    /// The shape that undoes raising to the power `p`.
    pub fn root(p: f64) -> Self {
        match p {
            1.0 | f64::INFINITY => Self::Identity,
            2.0 => Self::SquareRoot,
            _ => Self::Root(p),
        }
    }
}

#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Scale {
    shape: Shape,
    /// The radius of a sphere, or a power of two that undoes the magnification of tiny coordinates.
    unit: f64,
    rounds: bool,
}

impl Scale {
    /// For keys that are levels already.
    pub const OF_LEVELS: Self = Self { shape: Shape::Identity, unit: 1.0, rounds: false };

    pub fn new(shape: Shape, unit: f64) -> Self {
        Self { shape, unit, rounds: true }
    }

    /// Turns rounding off if `keys`, which span the data, are all too small to survive it.
    pub fn fitted_to(self, keys: impl IntoIterator<Item = f64>) -> Self {
        let mut extent = 0.0;
        for key in keys.into_iter().filter(|key| key.is_finite()) {
            extent = self.distance(key).max(extent);
            if extent >= SMALLEST_ROUNDED_EXTENT {
                break;
            }
        }
        Self { rounds: extent == 0.0 || extent >= SMALLEST_ROUNDED_EXTENT, ..self }
    }

    /// Rounds if the fit that gave these levels did.
    pub fn rounding_like(self, levels: &[f64]) -> Self {
        Self { rounds: are_rounded(levels), ..self }
    }

    #[inline(always)]
    pub fn distance(self, key: f64) -> f64 {
        self.unit
            * match self.shape {
                Shape::Identity => key,
                Shape::SquareRoot => key.sqrt(),
                Shape::Root(p) => key.powf(p.recip()),
                Shape::Share(whole) => key / whole,
                Shape::Arc if key == f64::INFINITY => key,
                Shape::Arc => 2.0 * (0.5 * key.sqrt()).min(1.0).asin(),
            }
    }

    #[inline(always)]
    pub fn level(self, key: f64) -> f64 {
        let distance = self.distance(key);
        if self.rounds { round(distance) } else { distance }
    }

    /// The largest finite key whose distance is at most `distance`.
    pub fn largest_key_within(self, distance: f64) -> f64 {
        if distance == f64::INFINITY {
            return f64::MAX;
        }
        last_key([0.0, f64::INFINITY], |key| self.distance(key) <= distance)
    }

    /// The largest finite key whose level is at most `level`, which is not negative.
    pub fn last_key_at(self, level: f64) -> f64 {
        if level == f64::INFINITY {
            return f64::MAX;
        }
        let [low, high] = self.keys_around(level);
        let low = if self.level(low) <= level { low } else { 0.0 };
        last_key([low, high.next_up()], |key| self.level(key) <= level)
    }

    /// The same rounding, for keys that are distances already.
    pub fn of_distances(self) -> Self {
        Self { shape: Shape::Identity, unit: 1.0, ..self }
    }

    /// A range that holds every key of this level, and little else.
    #[inline(always)]
    pub fn keys_around(self, level: f64) -> [f64; 2] {
        let key = |distance: f64| match (self.shape, distance / self.unit) {
            (Shape::Identity, distance) => distance,
            (Shape::SquareRoot, distance) => distance * distance,
            (Shape::Root(p), distance) => distance.powf(p),
            (Shape::Share(whole), distance) => distance * whole,
            (Shape::Arc, arc) if arc >= PI => f64::INFINITY,
            (Shape::Arc, arc) => (2.0 * (0.5 * arc).sin()).powi(2),
        };
        // The margin covers the inexact exponent of a root, the least accurate of the shapes.
        let (step, margin) = (if self.rounds { 1.0 / DECIMALS } else { 0.0 }, 1e-12);
        let low = key((level * (1.0 - margin) - step - f64::MIN_POSITIVE).max(0.0)) * (1.0 - 1e-14);
        let high = key(level * (1.0 + margin) + step + f64::MIN_POSITIVE) * (1.0 + 1e-14);
        [(low - f64::MIN_POSITIVE).max(0.0), high + f64::MIN_POSITIVE]
    }

    /// A number no smaller than any key that ties with `key`.
    #[inline(always)]
    pub fn above_ties(self, key: f64) -> f64 {
        self.above_ties_of(pulp::Scalar, key)
    }

    /// [`Self::above_ties`] in each lane.
    #[inline(always)]
    pub fn above_ties_of<S: Simd>(self, simd: S, keys: S::f64s) -> S::f64s {
        // Tied distances differ by one step of the rounding, plus a few units in the last place.
        let step =
            if self.rounds { 1.01 / DECIMALS / self.unit } else { f64::from_bits(2) / self.unit };
        let margin = 1.0 + 32.0 * f64::EPSILON;
        let widen = |value, step| {
            simd.add_f64s(simd.mul_f64s(value, simd.splat_f64s(margin)), simd.splat_f64s(step))
        };
        match self.shape {
            Shape::Identity => widen(keys, step),
            Shape::Share(whole) => widen(keys, step * whole),
            // An arc grows at least as fast as its chord.
            Shape::SquareRoot | Shape::Arc => {
                let root = widen(simd.sqrt_f64s(keys), step);
                simd.mul_f64s(root, root)
            }
            Shape::Root(p) => {
                // The exponent 1 / p is inexact, which a large logarithm magnifies.
                let margin = 1.0 + 1024.0 * f64::EPSILON;
                map_lanes::<S>(keys, |key| (key.powf(p.recip()) * margin + step).powf(p) * margin)
            }
        }
    }
}

/// The last key that `is_inside`, given one that is and a larger one that is not.
fn last_key(keys: [f64; 2], is_inside: impl Fn(f64) -> bool) -> f64 {
    // Non-negative floats are ordered as their bits are.
    let [mut inside, mut outside] = keys.map(f64::to_bits);
    while outside - inside > 1 {
        let middle = u64::midpoint(inside, outside);
        if is_inside(f64::from_bits(middle)) {
            inside = middle;
        } else {
            outside = middle;
        }
    }
    f64::from_bits(inside)
}

/// Applies a function that has no vector instruction to each lane.
#[inline(always)]
pub(super) fn map_lanes<S: Simd>(mut values: S::f64s, function: impl Fn(f64) -> f64) -> S::f64s {
    for value in bytemuck::cast_slice_mut::<_, f64>(std::slice::from_mut(&mut values)) {
        *value = function(*value);
    }
    values
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const SHAPES: [Shape; 7] = [
        Shape::Identity,
        Shape::SquareRoot,
        Shape::Root(1.5),
        Shape::Root(7.0),
        Shape::Root(0.5),
        Shape::Share(37.0),
        Shape::Arc,
    ];

    fn magnitudes() -> impl Iterator<Item = f64> {
        let mut rng = StdRng::seed_from_u64(0);
        (0..20_000).map(move |_| 10f64.powf(rng.random_range(-40.0..40.0)))
    }

    #[test]
    fn rounding_is_numpys_and_idempotent() {
        let near_binades =
            (0..200).map(|e| 2f64.powi(e) / DECIMALS).flat_map(|x| [x.next_down(), x, x.next_up()]);
        for x in magnitudes().chain(near_binades) {
            assert_eq!(round(x), (x * 1e15).round_ties_even() / 1e15);
            assert_eq!(round(round(x)), round(x));
        }
        assert_eq!(round(1e300), 1e300);
    }

    #[test]
    fn no_tie_lies_above_the_bound() {
        for (shape, rounds) in SHAPES.into_iter().flat_map(|shape| [(shape, true), (shape, false)])
        {
            let scale = Scale { shape, unit: 1.0, rounds };
            for key in magnitudes().filter(|&key| shape != Shape::Arc || key < 3.9) {
                assert!(
                    scale.level(scale.above_ties(key).next_up()) > scale.level(key),
                    "{scale:?} {key}"
                );
            }
        }
    }

    #[test]
    fn a_key_lies_around_its_level() {
        for (shape, rounds) in SHAPES.into_iter().flat_map(|shape| [(shape, true), (shape, false)])
        {
            let scale = Scale { shape, unit: 1.0, rounds };
            for key in
                magnitudes().chain([0.0, 4.0]).filter(|&key| shape != Shape::Arc || key <= 4.0)
            {
                let [low, high] = scale.keys_around(scale.level(key));
                assert!(low <= key && key <= high, "{scale:?} {key}");
                let last = scale.last_key_at(scale.level(key));
                assert_eq!(scale.level(last), scale.level(key));
                assert!(scale.level(last.next_up()) > scale.level(key), "{scale:?} {key}");
            }
        }
    }

    #[test]
    fn the_radius_becomes_the_last_key_inside() {
        for shape in SHAPES {
            let scale = Scale::new(shape, 1.0);
            for radius in [0.0, 0.3, 2.0 / 3.0, 3.0] {
                let key = scale.largest_key_within(radius);
                assert!(scale.distance(key) <= radius && scale.distance(key.next_up()) > radius);
            }
            assert_eq!(scale.largest_key_within(f64::INFINITY), f64::MAX);
        }
    }
}
