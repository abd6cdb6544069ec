//! Orderings for several `min_samples` from one neighbour search.

use crate::runtime::{Workers, memory};
use crate::space::View;
use crate::{ClusterOrder, Data, Optics, Result};

/// In a tree, a new search is faster than a walk over a graph made for this many times as many.
const TREE_SHARING: usize = 2;

impl Optics<'_> {
    /// The results of [`Self::fit`] with each of these values in place of `min_samples`.
    ///
    /// Dense features are indexed once and share their neighbour search, except where searching
    /// again is faster. Other data is walked once for each value.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let rows = Dense::new(&[0.0, 1.0, 3.0, 7.0], 1)?;
    /// let orders = Optics::new(2).sweep(rows, &[2, 3])?;
    /// assert_eq!(orders[1], Optics::new(3).fit(rows)?);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::fit`].
    pub fn sweep<'d>(
        &self,
        data: impl Into<Data<'d>>,
        min_samples: &[usize],
    ) -> Result<Vec<ClusterOrder>> {
        let data = data.into();
        let mut values = min_samples.to_vec();
        values.sort_unstable_by(|a, b| b.cmp(a));
        values.dedup();
        // What an approximate fit looks at depends on its `min_samples`.
        let may_share = self.recall == 1.0 && !matches!(data, Data::Function(_));
        if values.len() < 2 || values.contains(&0) || !may_share {
            let fit = |&min_samples| Self { min_samples, ..*self }.fit(data);
            return min_samples.iter().map(fit).collect();
        }
        let largest = Self { min_samples: values[0], ..*self };
        let mut orders = largest
            .with_space(data, false, &mut |space, workers| self.descend(space, &values, workers))?;
        let order = |(at, value)| {
            let slot = &mut orders[values.partition_point(|larger| larger > value)];
            let order =
                if min_samples[at + 1..].contains(value) { slot.clone() } else { slot.take() };
            order.expect("a value's order is taken at its last use")
        };
        Ok(min_samples.iter().enumerate().map(order).collect())
    }

    /// `values` is strictly descending.
    fn descend(
        &self,
        space: &View,
        mut values: &[usize],
        workers: &Workers,
    ) -> Result<Vec<Option<ClusterOrder>>> {
        let mut orders = Vec::new();
        while let [largest, ..] = *values {
            let shares =
                |&value: &usize| !space.search.is_quick() || value * TREE_SHARING >= largest;
            let sharers = values.partition_point(shares);
            let shared =
                if sharers > 1 { self.shared_edges(space, largest, workers)? } else { None };
            let Some(edges) = shared else {
                orders.push(Some(self.order(space, largest, workers)?));
                values = &values[1..];
                continue;
            };
            let walk = |value, workers: &Workers| {
                self.order_along(&edges, space, value, workers).map(Some)
            };
            // Walks are serial, so they run side by side, and one left over has the threads to itself.
            let together = if sharers % workers.threads() == 1 { sharers - 1 } else { sharers };
            memory::expect(space.groups.points.len() * sharers, 128)?;
            workers.begin("orderings", together);
            orders.extend(workers.map(&values[..together], |&value| {
                let order = workers.alone(|workers| walk(value, workers))?;
                workers.advance(1).map(|()| order)
            })?);
            for &value in &values[together..sharers] {
                orders.push(walk(value, workers)?);
            }
            values = &values[sharers..];
        }
        Ok(orders)
    }
}
