//! What makes a point core: enough mass within a radius.

use crate::metric::scale::Scale;
use crate::points::Masses;

/// One neighbour search's definition of a neighbourhood.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Density<'a> {
    pub min_samples: usize,
    /// The number of points of average mass that make a point core.
    pub typical_size: usize,
    pub masses: &'a Masses,
    pub scale: Scale,
    /// The largest key within `max_eps`. It is finite.
    pub max_key: f64,
}

impl<'a> Density<'a> {
    pub fn new(min_samples: usize, max_eps: f64, masses: &'a Masses, scale: Scale) -> Self {
        let typical_size = (min_samples as f64 * masses.unit() * masses.len() as f64
            / masses.total())
        .ceil() as usize;
        Self {
            min_samples,
            typical_size,
            masses,
            scale,
            max_key: scale.largest_key_within(max_eps),
        }
    }

    /// The mass that a core point has within its core distance.
    #[inline(always)]
    pub fn needed(&self) -> f64 {
        self.masses.of_weight(self.min_samples)
    }

    /// The mass of a row of weight one.
    pub fn row_mass(&self) -> f64 {
        self.masses.unit()
    }

    /// Whether each mass is a number of whole rows.
    pub fn counts_rows(&self) -> bool {
        self.masses.unit() == 1.0
    }

    /// A bound on the keys that tie with `key`, or are smaller, and lie within `max_eps`.
    #[inline(always)]
    pub fn bound(&self, key: f64) -> f64 {
        self.scale.above_ties(key).min(self.max_key)
    }

    /// The largest key whose level is at most `level`, and that lies within `max_eps`.
    pub fn reach(&self, level: f64) -> f64 {
        self.scale.last_key_at(level).min(self.max_key)
    }

    /// Whether a key within `self.bound(core)` belongs to the neighbourhood.
    #[inline(always)]
    pub fn reaches(&self, core: f64, key: f64) -> bool {
        key <= core || self.scale.level(key) == self.scale.level(core)
    }
}
