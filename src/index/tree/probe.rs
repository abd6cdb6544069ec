//! Tries the search for neighbours on a few packets, so that the planner can compare the tree with a scan.

use pulp::Simd;

use super::nearest::NearestSearch;
use super::weighing::Weighing;
use super::{Packet, Tree};
use crate::Result;
use crate::index::Index;
use crate::index::blocks::BLOCK;
use crate::metric::kernel::{Fold, WithFold};
use crate::neighbours::Density;
use crate::runtime::Workers;

/// Enough packets to meet the few outliers, which visit most leaves and can decide the total.
const SAMPLES: usize = 32;

/// The points whose keys show how long the neighbourhood of a crowded point is.
const WITNESSES: usize = 256;

impl Tree {
    /// Whether a block of queries visits no more leaves than are `affordable`, on average. That is given
    /// the length of their neighbourhoods, since long ones cost a scan dearly.
    pub fn visits_at_most(
        &self,
        affordable: impl Fn(usize) -> usize,
        density: &Density,
        workers: &Workers,
    ) -> Result<bool> {
        let (weighing, usual) =
            (&Weighing::new(self, density, workers)?, affordable(density.min_samples));
        let (mut visited, mut allowed) = (0, SAMPLES * usual);
        for sample in 0..SAMPLES {
            let block = (2 * sample + 1) * self.blocks.count() / (2 * SAMPLES);
            let probe = Probe { tree: self, density, weighing, block };
            let (leaves, length) = self.kernel.dispatch(workers.arch, probe)?;
            visited += leaves;
            allowed += affordable(length).saturating_sub(usual);
            workers.advance(0)?;
            // Only light points can have neighbourhoods long enough to make up for a bad start.
            if visited > allowed && !density.masses.has_light_ones() {
                break;
            }
        }
        Ok(visited <= allowed)
    }

    /// About how many points lie within `key` of `point`.
    fn count_within(&self, point: u32, key: f64) -> Result<usize> {
        let step = self.blocks.len.div_ceil(WITNESSES);
        let witnesses: Vec<u32> = (0..self.blocks.len as u32).step_by(step).collect();
        let mut keys = vec![0.0; witnesses.len()];
        self.keys(point, &witnesses, &mut keys)?;
        Ok(step * keys.iter().filter(|&&other| other <= key).count())
    }
}

struct Probe<'a> {
    tree: &'a Tree,
    density: &'a Density<'a>,
    weighing: &'a Weighing<'a>,
    block: usize,
}

impl WithFold for Probe<'_> {
    /// The visits to leaves, and the mean length of the neighbourhoods. Only crowded ones count.
    type Output = Result<(usize, usize)>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let Self { tree, density, weighing, block } = self;
        let mut search = NearestSearch::new(simd, tree, density, tree.longest(density));
        search.run(simd, fold, &mut Packet::new(simd, tree), Some(block * BLOCK));
        let points = (0..S::F64_LANES).zip(tree.blocks.span(block));
        let crowded = points.filter(|&(lane, _)| search.core_key(lane).is_none());
        let crowded: Vec<u32> = crowded.map(|(_, point)| point as u32).collect();
        let ((keys, leaves), mut length) = (weighing.core_keys(&crowded)?, 0);
        for (&point, key) in crowded.iter().zip(keys) {
            length += tree.count_within(point, density.bound(key))?;
        }
        Ok(((search.leaves + leaves) * (BLOCK / S::F64_LANES), length / S::F64_LANES))
    }
}
