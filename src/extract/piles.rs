//! Gives each *pile* a finite density. A pile is equal rows whose weight reaches `min_samples`.
//!
//! Its core distance is zero, which says only that its rows are closer than the data can show.
//! Taken at its word, any pile would outweigh every true cluster. So each gets a *resolution*, and no
//! link in or near it counts as lower than that. Data without piles is left as it is.
//!
//! The resolutions come from a first condensed tree, in which no point counts for more than a fifth of
//! a cluster, so that copies alone make none. Its most stable nodes are *bodies*, if they hold
//! enough evidence that their points are samples of one continuous cluster.
//!
//! - A pile in a body is a repeated or rounded sample. Its resolution is the level at which it leaves
//!   that tree, so it is no denser than the rows around it.
//! - A pile far from every body is a cluster of its own. Its resolution is the typical level of the
//!   bodies, which is far below the level at which it meets anything else.
//!
//! Take a blob whose rows lie about 0.1 apart, and whose outermost rows join it at 0.5. A pile in
//! its middle gets a resolution near 0.1, and changes nothing. A pile at distance 10 gets the resolution 0.1
//! too, and so is a cluster from level 10 down to 0.1.

use super::condensed::CondensedTree;
use super::points::Points;
use super::{Extractor, Hdbscan};
use crate::Result;
use crate::points::Masses;
use crate::runtime::{Workers, memory};

/// The fewest distinct rows that can show a density: the default `min_samples`.
const DISTINCT: usize = 5;

/// A pile is far from a body at this many times the level of the body's edge. The outermost row of
/// a Gaussian blob is at about twice that level, and seldom beyond four times.
const FAR: f64 = 5.0;

/// What makes a node a body. Each distinct row adds the logarithm of how much lower it lies than
/// the node's birth, and one more if it is no pile. So ten ordinary rows suffice, and so do five
/// piles that are eight times closer to each other than to the rest.
const EVIDENCE: f64 = 10.0;

/// The mass beyond which copies of one point say no more about the density around it.
pub(super) fn most_of_one_point(masses: &Masses, min_samples: usize) -> f64 {
    masses.of_weight(min_samples.max(DISTINCT)) / DISTINCT as f64
}

impl<'a> Extractor<'a> {
    /// The distinct points, with no level below a pile's resolution.
    pub(super) fn points(&self, workers: &Workers) -> Result<Points<'a>> {
        let mut points = Points::new(self, workers)?;
        if let Some(resolutions) = points.resolutions(self.min_samples, workers)? {
            points.raise_to(resolutions);
        }
        Ok(points)
    }

    /// By row: the resolution of its pile, or zero if it is in none. It is empty if there are no piles.
    pub(crate) fn pile_resolutions(&self, workers: &Workers) -> Result<Vec<f64>> {
        self.check()?;
        let points = Points::new(self, workers)?;
        let resolutions = points.resolutions(self.min_samples, workers)?;
        resolutions.map_or(Ok(Vec::new()), |resolutions| points.by_row(resolutions, workers))
    }
}

/// The points of a body, as the first tree weighs them.
#[derive(Clone, Default)]
struct Body {
    /// The level below which all but its outermost few distinct rows have joined it.
    edge: f64,
    evidence: f64,
}

impl Points<'_> {
    /// By point: the resolution of a pile, and zero for any other. `None` if there is no pile.
    fn resolutions(&self, min_samples: usize, workers: &Workers) -> Result<Option<Vec<f64>>> {
        let (masses, len) = (&self.masses, self.len());
        let pile = masses.of_weight(min_samples.max(2));
        let is_pile = |point: usize| masses.of(point as u32) >= pile;
        if masses.are_equal() || !(0..len).any(is_pile) {
            return Ok(None);
        }
        memory::expect(len, 32)?;
        // All masses are multiplied by `DISTINCT`, which keeps them whole.
        let most = (DISTINCT as f64 * most_of_one_point(masses, min_samples)).round();
        let capped = |point: usize| (DISTINCT as f64 * masses.of(point as u32)).min(most);
        let shares = masses.regrouped(workers.tabulate(len, capped)?);
        let mut tree = CondensedTree::new(self, &shares, DISTINCT as f64 * most, workers)?;
        let chosen = tree.choose(&Hdbscan { allow_single_cluster: true, ..Hdbscan::new(2) });
        let clusters = tree.label_outermost(&chosen);

        // The exits come in order of level, so each body is seen from its centre to its edge.
        let mut piled = vec![0.0; tree.exits.len() + 1];
        for point in (0..len).filter(|&point| is_pile(point)) {
            piled[tree.exit_number(point)] += capped(point);
        }
        let members = tree.exits.iter().enumerate().filter_map(|(number, exit)| {
            let (all, piled) = (tree.exit_mass(number) / most, piled[number] / most);
            Some((clusters[exit.node as usize]?, exit.level, all, all - piled))
        });
        let mut bodies = vec![Body::default(); tree.nodes.len()];
        // Piles may be far from a body, so its edge is that of its other rows, if it has enough.
        let mut outside = vec![[0.0; 2]; tree.nodes.len()];
        for (body, level, all, ordinary) in members.clone().rev() {
            for (outside, count) in outside[body].iter_mut().zip([all, ordinary]) {
                let enough = DISTINCT as f64 - 1e-6;
                if *outside < enough && *outside + count >= enough {
                    bodies[body].edge = level;
                }
                *outside += count;
            }
        }
        for (body, level, all, ordinary) in members.clone() {
            let birth = Some(tree.birth(body)).filter(|birth| birth.is_finite());
            let depth = (birth.unwrap_or(bodies[body].edge) / level).ln().max(0.0);
            bodies[body].evidence += all * depth + ordinary;
        }
        let is_body = |node: usize| bodies[node].evidence >= EVIDENCE - 1e-6;

        let in_bodies = members.filter(|member| is_body(member.0));
        let half = in_bodies.clone().map(|member| member.2).sum::<f64>() / 2.0;
        let median = in_bodies.scan(0.0, |below, (_, level, all, _)| {
            *below += all;
            Some((*below, level))
        });
        let typical = match median.into_iter().find(|&(below, _)| below >= half - 1e-6) {
            Some((_, level)) => level,
            None => self.least_link_of(is_pile) / (2.0 * FAR),
        };
        let resolution = |point: usize| {
            let Some(exit) = tree.exit(point) else { return typical };
            let body = clusters[exit.node as usize].filter(|&node| is_body(node));
            let edge = body.map_or(typical, |body| bodies[body].edge);
            if exit.level > FAR * edge { typical.min(edge) } else { exit.level }
        };
        workers
            .tabulate(len, |point| if is_pile(point) { resolution(point) } else { 0.0 })
            .map(Some)
    }

    /// The lowest link at which a pile meets another point; zero if none does.
    fn least_link_of(&self, is_pile: impl Fn(usize) -> bool) -> f64 {
        let links = (0..self.len()).map(|point| self.link(point));
        let of_piles = links.filter(|link| {
            link.level.is_finite() && link.ends.iter().any(|&end| is_pile(end as usize))
        });
        of_piles.map(|link| link.level).reduce(f64::min).unwrap_or(0.0)
    }

    /// Raises each pile to its resolution, with all points that are linked to it below that resolution.
    fn raise_to(&mut self, mut resolutions: Vec<f64>) {
        // A predecessor comes first in the ordering. So one pass carries resolutions up the spanning
        // tree, and a second one carries them down.
        let mut carry = |point: usize, from: usize| {
            let link = self.link(point);
            if link.level < f64::INFINITY {
                let [from, to] = [link.ends[from] as usize, link.ends[1 - from] as usize];
                if link.level < resolutions[from] {
                    resolutions[to] = resolutions[to].max(resolutions[from]);
                }
            }
        };
        self.ordering.iter().rev().for_each(|&point| carry(point, 1));
        self.ordering.iter().for_each(|&point| carry(point, 0));
        for levels in [self.core_distances.to_mut(), self.reachability.to_mut()] {
            levels
                .iter_mut()
                .zip(&resolutions)
                .for_each(|(level, &resolution)| *level = level.max(resolution));
        }
    }
}
