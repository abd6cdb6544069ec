//! The minimum spanning tree of mutual reachability that a cluster order holds.
//!
//! Link each row to its predecessor, at the greater of its reachability and its core distance.
//! The links up to any level then join exactly the core points that DBSCAN joins at that radius:
//! the walk finishes one such cluster before it leaves, and reaches each of its core points but the
//! first from another of them. A tree with these components at every level is a minimum one.
//! With a finite `max_eps` it is a forest.

use super::Extractor;
use super::checks::{check_radius, check_rows};
use super::extractor::in_pieces;
use super::points::Points;
use crate::metric::scale::cut_level;
use crate::points::Masses;
use crate::runtime::Workers;
use crate::{Error, Label, NOISE, OptionalIndex, Result};

/// Links in a bucket on average, so that it is sorted within a core's own cache.
const BUCKET_LINKS: usize = 512;

/// An edge of the tree.
#[derive(Debug, Clone, Copy, bytemuck::Zeroable)]
pub(super) struct Link {
    pub level: f64,
    /// The predecessor, and the row or point that it reached.
    pub ends: [u32; 2],
}

pub(super) fn cycle() -> Error {
    Error::Invalid("predecessor must not lead from a row back to itself".into())
}

impl Link {
    /// The link from an item to its predecessor, which is infinite if it has none.
    #[inline(always)]
    fn new(item: usize, predecessor: OptionalIndex, reachability: f64, core_distance: f64) -> Self {
        let level = if predecessor.0 < 0 { f64::INFINITY } else { reachability.max(core_distance) };
        Self { level: level + 0.0, ends: [predecessor.0 as u32, item as u32] }
    }
}

impl Points<'_> {
    #[inline(always)]
    pub fn link(&self, point: usize) -> Link {
        Link::new(
            point,
            self.predecessor[point],
            self.reachability[point],
            self.core_distances[point],
        )
    }
}

/// The finite ones of `len` links, lowest first.
pub(super) fn sorted_links(
    len: usize,
    link: impl Fn(usize) -> Link,
    workers: &Workers,
) -> Result<Vec<Link>> {
    // The bits of a level grow as its logarithm does, which spreads levels evenly enough.
    let sample = (0..len).step_by(len.div_ceil(1024)).map(|row| link(row).level);
    let bits = sample.filter(|level| level.is_normal()).map(f64::to_bits);
    let (low, high) = (bits.clone().min().unwrap_or(0), bits.max().unwrap_or(0));
    let buckets = len.div_ceil(BUCKET_LINKS).min(4096);
    let shift = ((high - low) / buckets as u64 + 1).next_power_of_two().ilog2();
    let bucket = |level: f64| {
        let finite = (level.to_bits().saturating_sub(low) >> shift).min(buckets as u64 - 1);
        if level < f64::INFINITY { finite as usize } else { buckets }
    };

    let mut places = vec![0; buckets + 2];
    in_pieces(len, workers, |rows| {
        rows.for_each(|row| places[bucket(link(row).level) + 1] += 1);
    })?;
    let sizes = places[1..=buckets].to_vec();
    (0..buckets).for_each(|bucket| places[bucket + 1] += places[bucket]);
    let mut links: Vec<Link> = bytemuck::zeroed_vec(places[buckets]);
    in_pieces(len, workers, |rows| {
        for row in rows {
            let link = link(row);
            let place = &mut places[bucket(link.level)];
            if let Some(slot) = links.get_mut(*place) {
                *slot = link;
                *place += 1;
            }
        }
    })?;
    let mut rest = &mut links[..];
    workers.map(sizes.into_iter().filter_map(|size| rest.split_off_mut(..size)), |bucket| {
        bucket.sort_unstable_by_key(|link| link.level.to_bits());
        Ok(())
    })?;
    Ok(links)
}

impl Extractor<'_> {
    #[inline(always)]
    pub(super) fn link(&self, row: usize) -> Link {
        Link::new(row, self.predecessor[row], self.reachability[row], self.core_distances[row])
    }

    /// The label of each row in DBSCAN*, which has no border points: the groups that weigh at
    /// least `min_cluster_size` and hold together strictly below `cut_distance`.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(3).fit(Dense::new(&[0., 1., 2., 3., 9.], 1)?)?;
    /// assert_eq!(order.extract().dbscan_star(1.5, 2)?, [-1, 0, 0, -1, -1]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `cut_distance` is negative or NaN.
    pub fn dbscan_star(&self, cut_distance: f64, min_cluster_size: usize) -> Result<Vec<Label>> {
        check_radius("cut_distance", cut_distance)?;
        self.on_rows(|workers| {
            check_rows("predecessor", self.predecessor, self.len())?;
            let level = cut_level(cut_distance, &[self.reachability, self.core_distances]);
            let masses = Masses::of_rows(self.sample_weight, self.len())?;
            let (mut groups, mut sizes) = (vec![0u32; self.len()], Vec::new());
            in_pieces(self.len(), workers, |positions| {
                for &row in &self.ordering[positions] {
                    if self.link(row).level < level && !sizes.is_empty() {
                        groups[row] = groups[self.predecessor[row].0 as usize];
                    } else {
                        groups[row] = sizes.len() as u32;
                        sizes.push(0.0);
                    }
                    // The copies that a weight stands for hold together from their core distance.
                    let is_core = self.core_distances[row] < level;
                    let most = if is_core { f64::INFINITY } else { masses.of_weight(1) };
                    sizes[groups[row] as usize] += masses.of(row as u32).min(most);
                }
            })?;
            let mut unused = 0..;
            let mut label = |size| {
                (size >= masses.of_weight(min_cluster_size)).then(|| unused.next()).flatten()
            };
            let labels: Vec<_> =
                sizes.into_iter().map(|size| label(size).map_or(NOISE, Label::new)).collect();
            workers.tabulate(self.len(), |row| labels[groups[row] as usize])
        })
    }
}
