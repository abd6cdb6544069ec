//! The order of robust single linkage (Chaudhuri, Dasgupta 2010), which is HDBSCAN's `alpha`.
//!
//! Its edges weigh `max(core(p), core(o), d / alpha)`. Times `alpha`, that is mutual reachability
//! with stretched core distances. The sparse graph relies on core distances being those of the
//! neighbourhoods, so the second walk here takes its offers from the searches that do not.

use crate::error::ensure;
use crate::input::NONE;
use crate::neighbours::Density;
use crate::points::Masses;
use crate::runtime::Workers;
use crate::space::View;
use crate::{ClusterOrder, Data, Optics, Result};

impl Optics<'_> {
    /// Like [`Self::fit`], but the distance in each offer is first divided by `alpha`. Core
    /// distances are not, and `max_eps` bounds the distances as they are.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(2).fit_robust(Dense::new(&[0., 1., 9., 10.], 1)?, 2.0)?;
    /// assert_eq!(order.reachability[1..], [1.0, 4.0, 1.0]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// As [`Self::fit`], or if `alpha` is not positive and finite.
    pub fn fit_robust<'d>(&self, data: impl Into<Data<'d>>, alpha: f64) -> Result<ClusterOrder> {
        self.for_alpha(alpha).with_space(data.into(), alpha == 1.0, &mut |space, workers| {
            self.robust_order(space, alpha, workers)
        })
    }

    /// The second walk looks at all pairs, so it would gain nothing from an approximate first one.
    fn for_alpha(&self, alpha: f64) -> Self {
        let is_pointless = alpha != 1.0 && self.recall > 0.0;
        Self { recall: if is_pointless { self.recall.max(1.0) } else { self.recall }, ..*self }
    }

    pub(crate) fn robust_order(
        &self,
        space: &View,
        alpha: f64,
        workers: &Workers,
    ) -> Result<ClusterOrder> {
        ensure!(alpha > 0.0 && alpha.is_finite(), "alpha must be positive and finite, not {alpha}");
        let plain = self.order(space, self.min_samples, workers)?;
        if alpha == 1.0 {
            return Ok(plain);
        }
        let core_keys = workers.tabulate(space.len(), |point| {
            let core = alpha * plain.core_distances[space.groups.first_rows[point] as usize];
            if core < f64::INFINITY { space.scale.largest_key_within(core) } else { core }
        })?;
        let masses = Masses::equal(space.len());
        let density = Density::new(1, self.max_eps, &masses, space.scale);
        let mut order = space.search.walk(&density, Some(&core_keys), &space.groups, workers)?;
        let ClusterOrder { core_distances, reachability, border_distances, .. } = &mut order;
        for distance in [core_distances, reachability, border_distances].into_iter().flatten() {
            *distance /= alpha;
        }
        order.first_copies = first_in(&order.ordering, plain.first_copies);
        Ok(order.of_fit(self.min_samples, self.sample_weight))
    }
}

/// Names each set of copies by its first row in this ordering.
fn first_in(ordering: &[usize], mut copies: Vec<u32>) -> Vec<u32> {
    let mut firsts = vec![NONE; copies.len()];
    for &row in &ordering[..copies.len()] {
        let first = &mut firsts[copies[row] as usize];
        *first = if *first == NONE { row as u32 } else { *first };
        copies[row] = *first;
    }
    copies
}
