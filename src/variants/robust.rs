//! The order of robust single linkage (Chaudhuri, Dasgupta 2010), which is HDBSCAN's `alpha`.
//!
//! Its edges weigh `max(core(p), core(o), d / alpha)`. Times `alpha`, that is mutual reachability
//! with stretched core distances. The sparse graph relies on core distances being those of the
//! neighbourhoods, so the second walk here takes its offers from the searches that do not.

use pulp::Arch;

use crate::error::ensure;
use crate::index::rows::Rows;
use crate::index::{Density, Masses};
use crate::input::NONE;
use crate::ordering::{EdgeOffers, RowOffers, TreeOffers, walk};
use crate::runtime::Workers;
use crate::space::{Search, Space};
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
        ensure!(alpha > 0.0 && alpha.is_finite(), "alpha must be positive and finite, not {alpha}");
        if alpha == 1.0 {
            return self.fit(data);
        }
        let mut order = self.with_space(data.into(), false, &mut |space, workers| {
            let ClusterOrder { core_distances: cores, first_copies, .. } =
                self.order(space, self.min_samples, workers)?;
            let first_rows = space.groups.first_rows;
            let core_keys = workers.tabulate(first_rows.len(), |point| {
                let core = alpha * cores[first_rows[point] as usize];
                if core < f64::INFINITY { space.scale.largest_key_within(core) } else { core }
            })?;
            let order = walk_with_cores(space, &core_keys, self.max_eps, workers)?;
            let first_copies = first_in(&order.ordering, first_copies);
            Ok(ClusterOrder { first_copies, ..order.of_fit(self.min_samples, self.sample_weight) })
        })?;
        let ClusterOrder { core_distances, reachability, border_distances, .. } = &mut order;
        for distance in [core_distances, reachability, border_distances].into_iter().flatten() {
            *distance /= alpha;
        }
        Ok(order)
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

fn walk_with_cores(
    space: &Space,
    core_keys: &[f64],
    max_eps: f64,
    workers: &Workers,
) -> Result<ClusterOrder> {
    let (masses, groups) = (Masses::equal(core_keys.len()), &space.groups);
    let density = Density::new(1, max_eps, &masses, space.scale);
    let by_rows = |rows: &dyn Rows| {
        let rows = Floored { rows, core_keys, max_key: density.max_key };
        let unbounded = Density::new(1, f64::INFINITY, &masses, space.scale);
        walk(&mut RowOffers::new(&rows, core_keys.len(), unbounded, workers)?, groups, workers)
    };
    match space.search {
        Search::Tree(tree) => {
            walk(TreeOffers::new(tree, core_keys, density, workers)?, groups, workers)
        }
        Search::Scan(scan) => by_rows(&*scan.filter.to_rows(workers)?),
        Search::Rows(rows) => by_rows(rows),
        Search::Edges(edges) => {
            let Density { scale, max_key, .. } = density;
            walk(EdgeOffers { edges, core_keys, scale, max_key }, groups, workers)
        }
    }
}

/// Rows in which no key is below the point's core key, and the key to itself is just that. With
/// `min_samples` at 1, a walk then finds these core keys.
struct Floored<'a> {
    rows: &'a dyn Rows,
    core_keys: &'a [f64],
    max_key: f64,
}

impl Floored<'_> {
    fn floored(&self, query: usize, key: f64) -> f64 {
        if key <= self.max_key { key.max(self.core_keys[query]) } else { f64::INFINITY }
    }
}

impl Rows for Floored<'_> {
    fn fill(&self, query: usize, keys: &mut [f64], arch: Arch) -> Result<()> {
        self.rows.fill(query, keys, arch)?;
        keys[query] = self.core_keys[query];
        Ok(())
    }

    fn exact(&self, query: usize, target: usize, bound: f64) -> f64 {
        if target == query {
            return bound;
        }
        self.floored(query, self.rows.exact(query, target, bound))
    }

    fn width(&self) -> usize {
        self.rows.width()
    }

    fn has_diagonal(&self) -> bool {
        true
    }
}
