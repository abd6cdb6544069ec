//! The levels at which basins are joined: the dendrogram of their spanning tree.
//!
//! Each basin has a *site*, its place among the dendrogram's leaves. So the basins that are joined
//! at any level have consecutive sites. Two core points are joined at a level if their basins are,
//! and their core distances are no higher.

use super::UnionFind;
use crate::Result;
use crate::input::NONE;
use crate::metric::scale::Scale;
use crate::neighbours::{Edge, Sites};
use crate::runtime::{Workers, memory};

#[derive(Clone, Copy)]
struct Node {
    level: f64,
    sites: Sites,
    /// A root is its own parent.
    parent: u32,
    /// An ancestor, chosen so that any other is a logarithmic number of steps away (Myers 1983).
    jump: u32,
}

pub(super) struct Joins {
    /// The basins, and then their merges by ascending level.
    nodes: Vec<Node>,
    /// By site.
    basins: Vec<u32>,
}

impl Joins {
    /// `links` join basins, and hold a minimum spanning forest of them.
    pub fn new(
        count: usize,
        mut links: Vec<Edge>,
        scale: Scale,
        workers: &Workers,
    ) -> Result<Self> {
        memory::expect(count, 2 * size_of::<Node>() + 20)?;
        links.sort_unstable_by_key(|link| link.key.to_bits());
        let node = |number, level, count| Node {
            level,
            sites: Sites { first: 0, count },
            parent: number,
            jump: number,
        };
        let mut nodes = Vec::with_capacity(2 * count);
        nodes.extend((0..count as u32).map(|basin| node(basin, 0.0, 1)));
        let (sets, mut tops) = (UnionFind::new(count, workers)?, Vec::from_iter(0..count as u32));
        for links in links.chunks(1 << 14) {
            for link in links {
                let (a, b) = (sets.find(link.from), sets.find(link.to));
                if a == b {
                    continue;
                }
                let [left, right] = [a, b].map(|set| tops[set as usize] as usize);
                let (number, before) = (nodes.len() as u32, nodes[left].sites.count);
                // Until its parent's is known, a node's first site counts from that.
                (nodes[left].parent, nodes[right].parent) = (number, number);
                nodes[right].sites.first = before;
                nodes.push(node(number, scale.level(link.key), before + nodes[right].sites.count));
                sets.merge(a, b);
                tops[a.min(b) as usize] = number;
            }
            workers.advance(0)?;
        }

        let (mut depths, mut free_site) = (vec![0u32; nodes.len()], 0);
        for number in (0..nodes.len()).rev() {
            let parent = nodes[number].parent as usize;
            if parent == number {
                nodes[number].sites.first = free_site;
                free_site += nodes[number].sites.count;
                continue;
            }
            let near = nodes[parent].jump as usize;
            let far = nodes[near].jump as usize;
            let is_even = depths[parent] - depths[near] == depths[near] - depths[far];
            nodes[number].jump = if is_even { far } else { parent } as u32;
            nodes[number].sites.first += nodes[parent].sites.first;
            depths[number] = depths[parent] + 1;
        }
        (0..)
            .zip(&nodes[..count])
            .for_each(|(basin, node)| tops[node.sites.first as usize] = basin);
        Ok(Self { nodes, basins: tops })
    }

    /// The site of a basin, or [`NONE`] for that.
    #[inline(always)]
    pub fn site(&self, basin: u32) -> u32 {
        self.nodes.get(basin as usize).map_or(NONE, |node| node.sites.first)
    }

    /// The sites that are joined to `site` at `level` or below.
    pub fn around(&self, site: u32, level: f64) -> Sites {
        let Some(&(mut at)) = self.basins.get(site as usize) else { return Sites::NONE };
        loop {
            let Node { sites, parent, jump, .. } = self.nodes[at as usize];
            if parent == at || self.nodes[parent as usize].level > level {
                return sites;
            }
            at = if self.nodes[jump as usize].level <= level { jump } else { parent };
        }
    }

    /// A site and the level of each merge, from the lowest up.
    pub fn merges(
        &self,
    ) -> impl DoubleEndedIterator<Item = (u32, f64)> + ExactSizeIterator + Clone {
        self.nodes[self.basins.len()..].iter().map(|node| (node.sites.first, node.level))
    }
}
