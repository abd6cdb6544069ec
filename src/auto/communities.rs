//! Clusters of data in many dimensions, as communities of the neighbour graph.
//!
//! There distances are so alike that valleys say little, while who is whose neighbour says much.
//! A point or a group moves to the neighbouring community with which it shares the most links
//! beyond `resolution` times those that a random graph would give. This is the local moving of
//! Blondel, Guillaume, Lambiotte and Lefebvre (2008). The resolution starts high, and falls with the
//! number of communities until they stop merging.
//!
//! Any large graph has communities, even that of one Gaussian. So a region that has a single valley
//! and hardly a link to the rest is *sealed*, and stays whole.

use super::graph::Graph;
use super::heights::Heights;
use super::regions::{count_of, ordered_bits, renumbered};
use crate::Result;
use crate::input::NONE;
use crate::neighbours::Run;
use crate::runtime::{Workers, memory};

/// Two communities of average size merge if one link in this many of either leads to the other.
const LINKS_PER_SHARED: f64 = 40.0;

/// Communities never merge on fewer than this share of the links that a random graph gives them.
const LEAST_RESOLUTION: f64 = 0.5;

/// A region is sealed if at most this share of its links leave it.
const SEALED_LEAK: f64 = 0.01;

/// Each move gains, so passes end by themselves. Those after this many move next to nothing.
const MOST_PASSES: usize = 10;

/// The finer communities are those of the first stage at which they average this many lists.
const FINE_LISTS: usize = 2;

/// By point: its community, and a finer one from an earlier stage. `regions` have a single valley
/// each. Points whose region is [`NONE`] take no part.
pub(super) fn communities(
    graph: &Graph,
    heights: &Heights,
    regions: &[u32],
    workers: &Workers,
) -> Result<[Vec<u32>; 2]> {
    // Nodes are numbered from the densest, so the order of the rows decides nothing but exact ties.
    memory::expect(graph.len(), 64)?;
    let mut points: Vec<usize> = (0..graph.len()).filter(|&at| regions[at] != NONE).collect();
    points.sort_by_cached_key(|&at| (ordered_bits(heights.of_points[at]), graph.rows[at]));
    let mut nodes = vec![NONE; graph.len()];
    (0..).zip(&points).for_each(|(node, &point)| nodes[point] = node);
    let mut links = Run::new(points.len());
    for &point in &points {
        let all =
            graph.links(point).map(|link| (nodes[link.to as usize], 1 + u32::from(link.is_mutual)));
        let most = graph.neighbours + graph.incoming(point).len();
        links.push(most, all.filter(|&(to, _)| to != NONE).map(|(to, entries)| [to, entries]))?;
    }
    let network = Network::new(links);

    let regions: Vec<u32> = points.iter().map(|&point| regions[point]).collect();
    let is_sealed = network.sealed(&regions);
    let is_free: Vec<bool> = regions.iter().map(|&region| !is_sealed[region as usize]).collect();
    let alone = (is_sealed.len() as u32..).zip(&regions).zip(&is_free);
    let mut parts: Vec<u32> =
        alone.map(|((own, &region), &is_free)| if is_free { own } else { region }).collect();
    let mut count = compact(&mut parts);
    let mut fine = None;
    loop {
        let resolution = (count as f64 / LINKS_PER_SHARED).max(LEAST_RESOLUTION);
        let mut groups: Vec<u32> = (0..count as u32).collect();
        network.contracted(&parts, count)?.improve(&mut groups, |_| true, resolution, workers)?;
        parts = renumbered(&parts, &groups, workers)?;
        network.improve(&mut parts, |node| is_free[node], resolution, workers)?;
        let before = std::mem::replace(&mut count, compact(&mut parts));
        if count * FINE_LISTS * graph.neighbours <= points.len() {
            fine.get_or_insert_with(|| parts.clone());
        }
        if count == before {
            let fine = renumbered(&nodes, fine.as_ref().unwrap_or(&parts), workers)?;
            return Ok([renumbered(&nodes, &parts, workers)?, fine]);
        }
    }
}

/// Numbers the parts in the order of their first nodes, and returns their count.
fn compact(parts: &mut [u32]) -> usize {
    let (mut numbers, mut count) = (vec![NONE; count_of(parts)], 0);
    for part in parts {
        if numbers[*part as usize] == NONE {
            numbers[*part as usize] = count;
            count += 1;
        }
        *part = numbers[*part as usize];
    }
    count as usize
}

/// A weighted graph without directions. Weights count list entries, so all sums are exact.
struct Network {
    /// By node: pairs of a node and a weight. A node's links to itself are left out.
    links: Run<[u32; 2]>,
    /// By node: the weight of its links, those to itself included.
    volumes: Vec<f64>,
}

/// Sums of weights by part, of which few are not zero.
struct Tally {
    sums: Vec<u32>,
    touched: Vec<u32>,
}

impl Tally {
    fn new(parts: usize) -> Self {
        Self { sums: vec![0; parts], touched: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, links: &[[u32; 2]], parts: &[u32]) {
        for &[to, weight] in links {
            let part = parts[to as usize];
            let sum = &mut self.sums[part as usize];
            if *sum == 0 {
                self.touched.push(part);
            }
            *sum = sum.saturating_add(weight);
        }
    }

    /// Gives each part with its sum, and starts afresh.
    #[inline(always)]
    fn drain(&mut self) -> impl Iterator<Item = [u32; 2]> {
        self.touched.drain(..).map(|part| [part, std::mem::take(&mut self.sums[part as usize])])
    }
}

impl Network {
    fn new(links: Run<[u32; 2]>) -> Self {
        let volume = |node| links.list(node).iter().map(|link| f64::from(link[1])).sum();
        Self { volumes: (0..links.offsets.len() - 1).map(volume).collect(), links }
    }

    /// By part: the sum of its nodes' volumes.
    fn volumes_of(&self, parts: &[u32]) -> Vec<f64> {
        let mut volumes = vec![0.0; count_of(parts)];
        parts.iter().zip(&self.volumes).for_each(|(&part, own)| volumes[part as usize] += own);
        volumes
    }

    /// By region: whether it is sealed.
    fn sealed(&self, regions: &[u32]) -> Vec<bool> {
        let mut room: Vec<f64> =
            self.volumes_of(regions).iter().map(|all| SEALED_LEAK * all).collect();
        for (node, &region) in regions.iter().enumerate() {
            let leaving =
                self.links.list(node).iter().filter(|link| regions[link[0] as usize] != region);
            room[region as usize] -= leaving.map(|link| f64::from(link[1])).sum::<f64>();
        }
        room.iter().map(|&room| room >= 0.0).collect()
    }

    /// The network whose nodes are the `count` parts.
    fn contracted(&self, parts: &[u32], count: usize) -> Result<Self> {
        let members = Run::grouped(count, parts.iter().map(|&part| part as usize).zip(0u32..))?;
        let (mut links, mut tally) = (Run::new(count), Tally::new(count));
        for part in 0..count {
            members
                .list(part)
                .iter()
                .for_each(|&node| tally.add(self.links.list(node as usize), parts));
            links
                .push(tally.touched.len(), tally.drain().filter(|link| link[0] as usize != part))?;
        }
        Ok(Self { links, volumes: self.volumes_of(parts) })
    }

    /// Moves each free node to the neighbouring part where it gains most, until none gains.
    fn improve(
        &self,
        parts: &mut [u32],
        is_free: impl Fn(usize) -> bool,
        resolution: f64,
        workers: &Workers,
    ) -> Result<()> {
        memory::expect(parts.len(), 16)?;
        let mut volumes = self.volumes_of(parts);
        let price = resolution / volumes.iter().sum::<f64>().max(1.0);
        let (mut tally, mut is_due) = (Tally::new(volumes.len()), vec![true; parts.len()]);
        for _ in 0..MOST_PASSES {
            for node in 0..parts.len() {
                if node.is_multiple_of(1 << 14) {
                    workers.advance(0)?;
                }
                if !std::mem::take(&mut is_due[node]) || !is_free(node) {
                    continue;
                }
                let (own, volume, links) = (parts[node], self.volumes[node], self.links.list(node));
                volumes[own as usize] -= volume;
                tally.add(links, parts);
                let gain = |[part, weight]: [u32; 2]| {
                    f64::from(weight) - price * volume * volumes[part as usize]
                };
                // Of equal gains, staying comes first, and then the lowest part.
                let mut best = (gain([own, tally.sums[own as usize]]), own);
                for link @ [part, _] in tally.drain() {
                    let gain = gain(link);
                    if gain > best.0 || (gain == best.0 && best.1 != own && part < best.1) {
                        best = (gain, part);
                    }
                }
                volumes[best.1 as usize] += volume;
                if best.1 != own {
                    parts[node] = best.1;
                    for &[to, _] in links {
                        is_due[to as usize] |= parts[to as usize] != best.1;
                    }
                }
            }
        }
        Ok(())
    }
}
