//! The condensed tree of HDBSCAN* (Campello, Moulavi, Sander 2013).
//!
//! As the level falls, a cluster sheds groups that weigh less than `min_cluster_size`, until it splits
//! into two or more that are large enough, or none is left. All links of one level break together,
//! as in the paper, so the tree does not depend on the order of the rows. Nor do the sums over it,
//! whose terms are added in order of level.
//!
//! The tree is built upwards, in one pass over the sorted links of the spanning tree.

use std::cmp::Reverse;

use super::extractor::{STEPS_PER_REPORT, in_pieces};
use super::points::{Points, add_to_parent, measure};
use super::spanning::{Link, cycle, sorted_links};
use super::{NO_NODE, Node};
use crate::Result;
use crate::input::NONE;
use crate::points::Masses;
use crate::runtime::{Workers, memory};

/// A group of points that leaves the tree at one level.
#[derive(Debug, Clone, Copy)]
pub(super) struct Exit {
    pub level: f64,
    /// The last node that held it.
    pub node: u32,
    size: u32,
}

pub(super) struct CondensedTree {
    /// As in a [`Clustering`](super::Clustering), without labels.
    pub nodes: Vec<Node>,
    /// By node: the lowest level at which it exists.
    pub bottoms: Vec<f64>,
    /// By node: the mass of its points.
    pub masses: Vec<f64>,
    /// By point.
    pub owners: Vec<i32>,
    /// Lowest first.
    pub exits: Vec<Exit>,
    /// By exit. It is empty if each point has a mass of one.
    exit_masses: Vec<f64>,
    /// By point: its place in `exits`, or [`NONE`] if it is in no node.
    point_exits: Vec<u32>,
    /// The mass of a row of weight one.
    pub unit: f64,
}

impl CondensedTree {
    /// The tree of the clusters that have at least the `needed` mass.
    pub fn new(points: &Points, masses: &Masses, needed: f64, workers: &Workers) -> Result<Self> {
        let len = points.len();
        // A point that is heavy enough is a cluster from its core distance, as its copies would be.
        let candidates = 0..if masses.are_equal() { 0 } else { len as u32 };
        let heavy: Vec<u32> = candidates.filter(|&point| masses.of(point) >= needed).collect();
        let link = |number: usize| match number.checked_sub(len).map(|at| heavy[at]) {
            Some(point) => {
                Link { level: points.core_distances[point as usize] + 0.0, ends: [point; 2] }
            }
            None => points.link(number),
        };
        let links = sorted_links(len + heavy.len(), link, workers)?;
        memory::expect(len, size_of::<Slot>() + size_of::<Exit>() + 24)?;
        // There are at most twice this many clusters.
        memory::expect(len.min((masses.total() / needed) as usize), 6 * size_of::<Node>())?;
        let weighted = if masses.are_equal() { 0 } else { len };
        let mut growth = Growth {
            slots: workers.tabulate(len, |_| Slot { leader: SMALL, value: 1 })?,
            masses: workers.tabulate(weighted, |point| masses.of(point as u32))?,
            clusters: Vec::new(),
            exits: Vec::with_capacity(len),
            exit_masses: Vec::with_capacity(weighted),
            grown: Vec::new(),
            needed,
        };
        for (number, &link) in links.iter().enumerate() {
            growth.join(link)?;
            if links.get(number + 1).is_none_or(|next| next.level > link.level) {
                growth.found_clusters(link.level);
            }
            if number.is_multiple_of(STEPS_PER_REPORT) {
                workers.advance(0)?;
            }
        }
        drop(links);
        let point_exits = workers.tabulate(len, |point| {
            let leader = growth.slots[growth.leader(point as u32) as usize].leader;
            if leader == SMALL { NONE } else { leader & !JOINED }
        })?;
        let Growth { clusters, exits, exit_masses, .. } = growth;
        let mut tree = Self {
            nodes: Vec::new(),
            bottoms: Vec::new(),
            masses: Vec::new(),
            owners: Vec::new(),
            exits,
            exit_masses,
            point_exits,
            unit: masses.of_weight(1),
        };
        tree.arrange(&clusters, &points.ordering, workers)?;
        workers.advance(0)?;
        tree.weigh();
        Ok(tree)
    }

    /// Drops the clusters that exist at no level, and puts the others in the order of the plot.
    fn arrange(
        &mut self,
        clusters: &[Cluster],
        ordering: &[usize],
        workers: &Workers,
    ) -> Result<()> {
        let Self { exits, point_exits, .. } = self;
        // What meets a cluster at the very level where it meets others belongs to their parent.
        let mut homes: Vec<u32> = (0..clusters.len() as u32).collect();
        let home_at = |homes: &[u32], cluster: u32, level: f64| {
            let parent = clusters[cluster as usize].parent as usize;
            let is_late = clusters.get(parent).is_some_and(|parent| parent.bottom == level);
            if is_late { homes[parent] } else { cluster }
        };
        for (number, cluster) in clusters.iter().enumerate().rev() {
            homes[number] = home_at(&homes, number as u32, cluster.bottom);
        }
        let draft = |cluster: &Cluster| Node {
            parent: homes.get(cluster.parent as usize).map(|&home| home as usize),
            level: cluster.bottom,
            ..Node::default()
        };
        let mut drafts: Vec<Node> = clusters.iter().map(draft).collect();
        in_pieces(exits.len(), workers, |piece| {
            for exit in &mut exits[piece] {
                exit.node = home_at(&homes, exit.node, exit.level);
                drafts[exit.node as usize].level = exit.level;
            }
        })?;
        let mut owners = workers.tabulate(point_exits.len(), |point| {
            exits.get(point_exits[point] as usize).map_or(NO_NODE, |exit| exit.node as i32)
        })?;
        measure(&mut drafts, &owners, ordering, workers)?;

        let mut kept: Vec<_> = (0..homes.len()).filter(|&at| homes[at] as usize == at).collect();
        for &child in &kept {
            add_to_parent(&mut drafts, child);
            if let Some(parent) = drafts[child].parent {
                drafts[parent].split_level = Some(clusters[parent].bottom);
            }
        }
        kept.sort_by_cached_key(|&at| (drafts[at].span[0] as u32, Reverse(drafts[at].size as u32)));
        let mut numbers = homes;
        (0..).zip(&kept).for_each(|(number, &at)| numbers[at] = number);
        exits.iter_mut().for_each(|exit| exit.node = numbers[exit.node as usize]);
        for owner in &mut owners {
            *owner = numbers.get(*owner as usize).map_or(NO_NODE, |&number| number as i32);
        }
        let renumbered = |node: Node| Node {
            parent: node.parent.map(|parent| numbers[parent] as usize),
            ..node
        };
        self.nodes = kept.iter().map(|&at| renumbered(drafts[at])).collect();
        self.bottoms = kept.iter().map(|&at| clusters[at].bottom).collect();
        self.owners = owners;
        Ok(())
    }

    /// Sets each node's mass and its stability. That is the sum, over its weight, of how far
    /// 1 / level rises while a point is in the node.
    fn weigh(&mut self) {
        let births: Vec<_> = (0..self.nodes.len()).map(|node| self.birth(node).recip()).collect();
        let own = self.sums(|node, level| level.recip() - births[node]);
        self.masses = vec![0.0; self.nodes.len()];
        for (number, exit) in self.exits.iter().enumerate() {
            self.masses[exit.node as usize] += self.exit_mass(number);
        }
        let mut inner = vec![0.0; self.nodes.len()];
        for (number, node) in self.nodes.iter_mut().enumerate().rev() {
            let lifetime = node.split_level.map_or(0.0, |level| level.recip() - births[number]);
            node.stability = Some(own[number] + inner[number] / self.unit * lifetime);
            self.masses[number] += inner[number];
            node.parent.into_iter().for_each(|parent| inner[parent] += self.masses[number]);
        }
    }

    /// The level at which a node splits off its parent; infinite for a root.
    pub fn birth(&self, node: usize) -> f64 {
        self.nodes[node].parent.map_or(f64::INFINITY, |parent| self.bottoms[parent])
    }

    pub fn exit(&self, point: usize) -> Option<Exit> {
        self.exits.get(self.point_exits[point] as usize).copied()
    }

    /// A point's place in `exits`, or one past the end if it is in no node.
    pub fn exit_number(&self, point: usize) -> usize {
        self.exits.len().min(self.point_exits[point] as usize)
    }

    #[inline(always)]
    pub fn exit_mass(&self, number: usize) -> f64 {
        self.exit_masses.get(number).copied().unwrap_or(f64::from(self.exits[number].size))
    }

    /// By node: the sum of weight times `term(node, level)` over the points that leave from it.
    pub fn sums(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        // How points are grouped depends on their order, but the mass at each level does not. So
        // that is gathered first, and makes one term. By node: the sum, the level and its mass.
        let mut sums = vec![(0.0, 0.0, 0.0); self.nodes.len()];
        let total = |node, (sum, level, mass): (f64, f64, f64)| {
            if mass > 0.0 { sum + mass / self.unit * term(node, level) } else { sum }
        };
        for (number, exit) in self.exits.iter().enumerate() {
            let sum = &mut sums[exit.node as usize];
            if exit.level > sum.1 {
                *sum = (total(exit.node as usize, *sum), exit.level, 0.0);
            }
            sum.2 += self.exit_mass(number);
        }
        sums.into_iter().enumerate().map(|(node, sum)| total(node, sum)).collect()
    }

    /// By node: `value(node, sum)`, given the sum of the values of its children.
    pub fn fold_upwards(&self, mut value: impl FnMut(usize, f64) -> f64) -> Vec<f64> {
        let mut values = vec![0.0; self.nodes.len()];
        // The finished nodes whose parent is still to come. Siblings are next to each other.
        let mut waiting = Vec::<usize>::new();
        for node in (0..self.nodes.len()).rev() {
            let is_child = |&&other: &&usize| self.nodes[other].parent == Some(node);
            let others = waiting.len() - waiting.iter().rev().take_while(is_child).count();
            waiting[others..].sort_unstable_by(|&a, &b| f64::total_cmp(&values[a], &values[b]));
            let sum = waiting.drain(others..).map(|child| values[child]).sum();
            values[node] = value(node, sum);
            waiting.push(node);
        }
        values
    }
}

/// Marks the leader of a group that is in no cluster yet.
const SMALL: u32 = NONE;

/// Marks the leader of a group that has joined a cluster. The other bits number its exit.
const JOINED: u32 = 1 << 31;

/// A point's entry in a union-find forest whose groups stop growing when they join a cluster.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Slot {
    /// Another point of the group, or one of the two marks.
    leader: u32,
    /// Of a leader: the size of a small group, or the cluster that the group joined.
    value: u32,
}

/// Clusters merge two at a time, so a parent may have the bottom of its child.
struct Cluster {
    bottom: f64,
    parent: u32,
    /// An ancestor, or itself if it has none.
    shortcut: u32,
}

struct Growth {
    slots: Vec<Slot>,
    /// By leader. It is empty if each point has a mass of one.
    masses: Vec<f64>,
    clusters: Vec<Cluster>,
    exits: Vec<Exit>,
    exit_masses: Vec<f64>,
    /// The groups that have grown large enough at the current level.
    grown: Vec<u32>,
    needed: f64,
}

impl Growth {
    #[inline(always)]
    fn leader(&self, mut point: u32) -> u32 {
        while self.slots[point as usize].leader < JOINED {
            point = self.slots[point as usize].leader;
        }
        point
    }

    /// The outermost cluster that holds a group which has joined one.
    #[inline(always)]
    fn outermost(&mut self, leader: u32) -> u32 {
        let mut cluster = self.slots[leader as usize].value;
        loop {
            let above = self.clusters[cluster as usize].shortcut;
            if above == cluster {
                return cluster;
            }
            let further = self.clusters[above as usize].shortcut;
            self.clusters[cluster as usize].shortcut = further;
            cluster = further;
        }
    }

    #[inline(always)]
    fn join(&mut self, Link { level, ends }: Link) -> Result<()> {
        let [a, b] = [self.leader(ends[0]), self.leader(ends[1])];
        if ends[0] == ends[1] {
            self.grown.push(a);
            return Ok(());
        }
        let [first, second] = [self.slots[a as usize], self.slots[b as usize]];
        match [first.leader == SMALL, second.leader == SMALL] {
            [true, true] if a == b => return Err(cycle()),
            [true, true] => {
                let (larger, smaller) = if first.value >= second.value { (a, b) } else { (b, a) };
                let size = first.value + second.value;
                self.slots[smaller as usize].leader = larger;
                self.slots[larger as usize].value = size;
                let mut mass = f64::from(size);
                if !self.masses.is_empty() {
                    mass = self.masses[a as usize] + self.masses[b as usize];
                    self.masses[larger as usize] = mass;
                }
                if mass >= self.needed {
                    self.grown.push(larger);
                }
            }
            [false, false] => {
                let children = [self.outermost(a), self.outermost(b)];
                if children[0] == children[1] {
                    return Err(cycle());
                }
                let parent = self.add_cluster(level);
                for child in children {
                    let child = &mut self.clusters[child as usize];
                    (child.parent, child.shortcut) = (parent, parent);
                }
            }
            [is_first_small, _] => {
                let (small, other) = if is_first_small { (a, b) } else { (b, a) };
                let cluster = self.outermost(other);
                self.absorb(small, cluster, level);
            }
        }
        Ok(())
    }

    /// Ends a level: each group that has grown large enough, and met no cluster, becomes one.
    #[inline(always)]
    fn found_clusters(&mut self, level: f64) {
        while let Some(leader) = self.grown.pop() {
            if self.slots[leader as usize].leader == SMALL {
                let cluster = self.add_cluster(level);
                self.absorb(leader, cluster, level);
            }
        }
    }

    fn add_cluster(&mut self, bottom: f64) -> u32 {
        let number = self.clusters.len() as u32;
        self.clusters.push(Cluster { bottom, parent: NONE, shortcut: number });
        number
    }

    #[inline(always)]
    fn absorb(&mut self, leader: u32, cluster: u32, level: f64) {
        let slot = &mut self.slots[leader as usize];
        let size = slot.value;
        *slot = Slot { leader: JOINED | self.exits.len() as u32, value: cluster };
        self.exits.push(Exit { level, node: cluster, size });
        self.exit_masses.extend(self.masses.get(leader as usize));
    }
}
