//! The tree's search for the cheapest offers to new rows.

use pulp::Simd;

use super::{Packet, Tree, Visitor};
use crate::index::blocks::{BLOCK, any_within, lanes, lanes_mut};
use crate::index::offer::{Cheapest, Offerers};
use crate::metric::kernel::{Fold, WithFold};
use crate::runtime::Workers;
use crate::{Dense, Result};

impl Tree {
    /// The least core key in each node.
    pub fn least_cores<'a>(&self, offerers: &'a Offerers, workers: &Workers) -> Result<&'a [f64]> {
        if let Some(least) = offerers.by_node.get() {
            return Ok(least);
        }
        let least = self.summarise(workers, |point| offerers.core_keys[point], f64::min)?;
        Ok(offerers.by_node.get_or_init(|| least))
    }

    /// The cheapest offers to `queries`, which are best near each other.
    pub fn cheapest(
        &self,
        queries: Dense,
        offerers: &Offerers,
        least_cores: &[f64],
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        self.kernel
            .dispatch(workers.arch, Descent { tree: self, least_cores, offerers, queries, workers })
    }
}

/// Searches the tree for some queries, a packet at a time.
struct Descent<'a> {
    tree: &'a Tree,
    least_cores: &'a [f64],
    offerers: &'a Offerers,
    queries: Dense<'a>,
    workers: &'a Workers<'a>,
}

struct Lanes<'a, S: Simd> {
    descent: &'a Descent<'a>,
    found: &'a mut [Cheapest],
    bound: S::f64s,
}

impl WithFold for Descent<'_> {
    type Output = Result<Vec<Cheapest>>;

    #[inline(always)]
    fn run<S: Simd, F: Fold>(self, simd: S, fold: F) -> Self::Output {
        let mut packet = Packet::new(simd, self.tree);
        let mut found = vec![self.offerers.nothing(); self.queries.rows()];
        for (first, found) in (0..).step_by(S::F64_LANES).zip(found.chunks_mut(S::F64_LANES)) {
            // Spare lanes want nothing.
            let mut bound = simd.splat_f64s(-1.0);
            for (lane, found) in found.iter().enumerate() {
                packet.set_lane(lane, self.queries.row(first + lane).iter().copied());
                lanes_mut::<S>(&mut bound)[lane] = found.bound;
            }
            let mut lanes = Lanes::<S> { descent: &self, found, bound };
            packet.search(simd, fold, self.tree, None, &mut lanes);
            self.workers.advance(lanes.found.len())?;
        }
        Ok(found)
    }
}

impl<S: Simd> Lanes<'_, S> {
    /// Lower bounds on the offers from these keys. Where the rows may be equal, they are zero.
    #[inline(always)]
    fn offers(&self, simd: S, keys: S::f64s, core_key: f64) -> S::f64s {
        let may_be_equal =
            simd.less_than_or_equal_f64s(keys, simd.splat_f64s(self.descent.offerers.zero_key));
        simd.select_f64s(
            may_be_equal,
            simd.splat_f64s(0.0),
            simd.max_f64s(keys, simd.splat_f64s(core_key)),
        )
    }
}

impl<S: Simd> Visitor<S> for Lanes<'_, S> {
    #[inline(always)]
    fn bound(&self) -> S::f64s {
        self.bound
    }

    #[inline(always)]
    fn refine(&mut self, simd: S, node: u32, bounds: S::f64s) -> S::f64s {
        self.offers(simd, bounds, self.descent.least_cores[node as usize])
    }

    #[inline(always)]
    fn leaf(&mut self, simd: S, block: usize, keys: [S::f64s; BLOCK]) {
        let offerers = self.descent.offerers;
        for (point, keys) in self.descent.tree.blocks.span(block).zip(&keys) {
            let offers = self.offers(simd, *keys, offerers.core_keys[point]);
            if any_within(simd, offers, self.bound) {
                let lanes = lanes::<S>(keys).iter().zip(lanes_mut::<S>(&mut self.bound));
                for (cheapest, (&key, bound)) in self.found.iter_mut().zip(lanes) {
                    offerers.consider(point, key, cheapest);
                    *bound = cheapest.bound;
                }
            }
        }
    }
}
