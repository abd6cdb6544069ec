//! Cuts the points into nested parts, which different threads can walk.
//!
//! A *part* is all the core points that are joined at some level. Parts are cut from the lowest level
//! up, so that each has about as many points of its own, outside the parts in it. The last part is
//! everything. [`crate::ordering`] explains the walk.
//!
//! In even data the parts form a *chain*, each around the last like the layers of an onion. Every layer
//! has to hand its border points to the next, so the layers of a chain get ever more points.

use super::joins::Joins;
use crate::Result;
use crate::neighbours::Sites;
use crate::runtime::Workers;

/// Parts are uneven, and each waits for its parent to enter it, so a thread needs several.
const PARTS_PER_THREAD: usize = 8;
const MOST_PARTS: usize = 96;

/// A part is cut once it has this many points of a sample, and as many more for each layer in it.
const QUOTA: usize = 12;

#[derive(Debug)]
pub(crate) struct Parts {
    /// Each comes before its parent.
    pub parts: Vec<Part>,
    /// For each point, the smallest part that holds it.
    pub homes: Vec<u8>,
    /// For each point, its cheapest offer, or its core distance if that is lower.
    pub cheapest: Vec<f64>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Part {
    pub level: f64,
    /// The last part is its own parent.
    pub parent: usize,
    /// The length of the chain in it: one more than that of its only child, or else zero.
    layers: usize,
    sites: Sites,
}

impl Parts {
    /// `None` if the points make only one part.
    pub(super) fn cut(
        joins: &Joins,
        sites: &[u32],
        cores: &[f64],
        cheapest: Vec<f64>,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let wanted = (PARTS_PER_THREAD * workers.threads()).min(MOST_PARTS);
        let count = (QUOTA * wanted).min(sites.len());
        let sample =
            (0..count).map(|number| (number as u64 * sites.len() as u64 / count as u64) as usize);
        let mut sample: Vec<(u32, f64)> = sample
            .map(|point| (sites[point], cores[point]))
            .filter(|at| at.1.is_finite())
            .collect();
        // A part grows by points that become core, and by merges, of which the last are the largest.
        let merges = joins.merges();
        let (last, spread) = (merges.clone().rev().take(count), merges.len() / count + 1);
        let mut chances: Vec<_> =
            last.chain(merges.step_by(spread)).chain(sample.clone()).collect();
        chances.sort_unstable_by_key(|(_, level)| level.to_bits());

        // Until it is in another, a part is its own parent.
        let mut parts: Vec<Part> = Vec::new();
        for (site, level) in chances {
            let mut part =
                Part { level, parent: parts.len(), layers: 0, sites: joins.around(site, level) };
            let is_child = |&number: &usize| {
                let Part { parent, sites, level, .. } = parts[number];
                parent == number && part.holds(sites.first, level)
            };
            let children: Vec<usize> = (0..parts.len()).filter(is_child).collect();
            part.layers = if let [only] = children[..] { parts[only].layers + 1 } else { 0 };
            let own = sample.iter().filter(|&&(site, core)| part.holds(site, core)).count();
            if own >= QUOTA * (1 + part.layers) {
                sample.retain(|&(site, core)| !part.holds(site, core));
                children.into_iter().for_each(|child| parts[child].parent = part.parent);
                parts.push(part);
            }
        }
        if parts.is_empty() {
            return Ok(None);
        }
        let root = parts.len();
        for (number, part) in parts.iter_mut().enumerate() {
            part.parent = if part.parent == number { root } else { part.parent };
        }
        parts.push(Part { level: f64::MAX, parent: root, layers: 0, sites: Sites::NONE });
        // From the largest part down and without a branch, as neighbours often differ.
        let homes = workers.tabulate(sites.len(), |point| {
            let (site, core) = (sites[point], cores[point]);
            let smaller = |home, (number, part): (usize, &Part)| {
                std::hint::select_unpredictable(part.holds(site, core), number, home)
            };
            parts.iter().enumerate().rev().fold(root, smaller) as u8
        })?;
        Ok(Some(Self { parts, homes, cheapest }))
    }
}

impl Part {
    #[inline(always)]
    fn holds(&self, site: u32, core_distance: f64) -> bool {
        self.sites.contains(site) & (core_distance <= self.level)
    }
}
