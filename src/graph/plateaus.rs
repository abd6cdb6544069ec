//! The core distances that many crowded points share. [`super::pruning`] has a rule for their edges.
//!
//! That rule costs a search for each point on the plateau, and one for the predecessor of each that is
//! reached at its level. So it applies only where a sample shows that the other rules leave many edges.

use crate::Result;
use crate::index::tree::Facts;
use crate::runtime::{Workers, memory};

/// With fewer points at one level, their edges are too few to matter.
const LEAST_POINTS: usize = 64;

/// The points of a plateau that are tried.
const SAMPLE: usize = 8;

/// A search costs more than this many edges do.
const EDGES_PER_SEARCH: usize = 64;

/// The bits of the levels, in ascending order.
#[derive(Debug, Default)]
pub(crate) struct Plateaus(Vec<u64>);

impl Plateaus {
    /// `edges_left` counts the edges that the other rules leave some points.
    pub(super) fn of(
        crowded: &[u32],
        Facts { cores, covers, .. }: Facts,
        edges_left: impl Fn(&[u32]) -> Result<usize> + Sync,
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(crowded.len(), 2 * size_of::<(u64, u32)>())?;
        let core_points = crowded.iter().filter(|&&point| cores[point as usize].is_finite());
        let mut points: Vec<_> =
            core_points.map(|&point| (cores[point as usize].to_bits(), point)).collect();
        workers.sort_by_key(&mut points, |&point| point)?;
        let shared = points.chunk_by(|a, b| a.0 == b.0).filter(|equal| equal.len() >= LEAST_POINTS);
        // For each level, the edges that the rule could drop and the searches that it would take.
        let mut levels = workers.map(shared, |equal| {
            let sample: [u32; SAMPLE] =
                std::array::from_fn(|at| equal[(2 * at + 1) * equal.len() / (2 * SAMPLE)].1);
            Ok((equal[0].0, edges_left(&sample)? * equal.len() / SAMPLE, equal.len()))
        })?;
        for cover in if levels.is_empty() { &[] } else { covers } {
            if let Ok(at) = levels.binary_search_by_key(&cover.to_bits(), |&(level, ..)| level) {
                levels[at].2 += 1;
            }
        }
        levels.retain(|&(_, edges, searches)| edges >= EDGES_PER_SEARCH * searches);
        Ok(Self(levels.into_iter().map(|(level, ..)| level).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, level: f64) -> bool {
        self.0.binary_search(&level.to_bits()).is_ok()
    }
}
