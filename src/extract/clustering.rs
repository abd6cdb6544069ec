//! The result of every extraction: flat labels, and the tree that they were chosen from.

use crate::error::ensure;
use crate::runtime::{Workers, memory};
use crate::{Label, NOISE, Result};

/// Flat labels, and the tree of clusters that they were chosen from. It may have several roots.
///
/// ```
/// use optics_rs::{Dense, Hdbscan, NOISE, Optics};
///
/// let order = Optics::new(2).fit(Dense::new(&[0., 1., 2., 10., 11., 12.], 1)?)?;
/// let clustering = order.extract().hdbscan(Hdbscan::new(3))?;
/// assert_eq!(clustering.n_clusters(), 2);
/// assert_eq!(clustering.children(0).collect::<Vec<_>>(), [1, 2]);
/// assert_eq!(clustering.members(2)?, [3, 4, 5]);
/// assert_eq!(clustering.owner(3), Some(2));
/// assert_eq!(clustering.labels_for(&[2])?[..3], [NOISE; 3]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Clustering {
    /// The cluster of each row, or [`NOISE`].
    pub labels: Vec<Label>,
    /// The innermost node of each row, or [`NO_NODE`](super::NO_NODE).
    pub(crate) owners: Vec<i32>,
    /// From left to right on the plot, each before its descendants.
    pub nodes: Vec<Node>,
    /// For HDBSCAN*, how firmly each row belongs to its cluster, from 0 to 1.
    pub probabilities: Option<Vec<f64>>,
    /// Whether the nodes that own rows stand for the clusters of an earlier clustering. Their
    /// levels then decide which new rows join.
    pub(crate) is_regrouped: bool,
}

/// One cluster in the tree of a [`Clustering`].
#[derive(Debug, Clone, Copy, PartialEq, Default)]
#[non_exhaustive]
pub struct Node {
    /// The node that directly contains this one.
    pub parent: Option<usize>,
    /// The first and the last position on the plot.
    pub span: [usize; 2],
    /// The number of rows, those of the descendants included.
    pub size: usize,
    /// The distance at which the rows hold together.
    pub level: f64,
    /// The label that stands for this node.
    pub label: Option<usize>,
    /// For HDBSCAN* and local maxima, the distance at which the node falls into its children.
    pub split_level: Option<f64>,
    /// HDBSCAN*'s measure of the node's lifetime, summed over its rows.
    pub stability: Option<f64>,
}

impl Clustering {
    /// Gives each row the label of the innermost labelled node that holds it.
    pub(super) fn new(owners: Vec<i32>, nodes: Vec<Node>, workers: &Workers) -> Result<Self> {
        let by_node = inherited(&nodes, nodes.iter().map(|node| node.label));
        let labels = workers.tabulate(owners.len(), |row| by_node[(owners[row] + 1) as usize])?;
        Ok(Self { labels, owners, nodes, probabilities: None, is_regrouped: false })
    }

    /// The number of labels, noise aside.
    pub fn n_clusters(&self) -> usize {
        self.nodes.iter().filter(|node| node.label.is_some()).count()
    }

    /// The innermost node that holds `row`, if any does.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn owner(&self, row: usize) -> Option<usize> {
        self.owners[row].try_into().ok()
    }

    /// The level of each label.
    pub fn levels(&self) -> Vec<f64> {
        let mut levels: Vec<_> =
            self.nodes.iter().filter_map(|node| Some((node.label?, node.level))).collect();
        levels.sort_unstable_by_key(|&(label, _)| label);
        levels.into_iter().map(|(_, level)| level).collect()
    }

    /// By row: the level that takes the place of its label's for new rows. It is mostly empty.
    pub(crate) fn row_levels(&self) -> Vec<f64> {
        let rows = if self.is_regrouped { self.owners.len() } else { 0 };
        (0..rows).map(|row| self.owner(row).map_or(0.0, |node| self.nodes[node].level)).collect()
    }

    /// The same tree, in which `nodes[i]` is cluster `i` and the rest is noise.
    ///
    /// # Errors
    /// If a node does not exist or is given twice.
    pub fn keep(&self, nodes: &[usize]) -> Result<Self> {
        let labels = self.labels_for(nodes)?;
        let mut all: Vec<_> = self.nodes.iter().map(|&node| Node { label: None, ..node }).collect();
        nodes.iter().enumerate().for_each(|(label, &node)| all[node].label = Some(label));
        Ok(Self { labels, owners: self.owners.clone(), nodes: all, probabilities: None, ..*self })
    }

    /// The nodes directly inside `node`.
    pub fn children(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        let parents = self.nodes.iter().map(|child| child.parent).enumerate();
        parents
            .skip(node.saturating_add(1))
            .take_while(move |&(_, parent)| parent >= Some(node))
            .filter_map(move |(child, parent)| (parent == Some(node)).then_some(child))
    }

    /// The rows of `node` and of its descendants, in ascending order.
    ///
    /// # Errors
    /// If there is no such node.
    pub fn members(&self, node: usize) -> Result<Vec<usize>> {
        let labels = self.labels_for(&[node])?;
        Ok((0..labels.len()).filter(|&row| labels[row] != NOISE).collect())
    }

    /// Flat labels in which the rows of `nodes[i]` are cluster `i`. A row in several of them goes
    /// to the innermost.
    ///
    /// # Errors
    /// If a node does not exist or is given twice.
    pub fn labels_for(&self, nodes: &[usize]) -> Result<Vec<Label>> {
        memory::expect(self.owners.len(), 32)?;
        let mut chosen = vec![None; self.nodes.len()];
        for (label, &node) in nodes.iter().enumerate() {
            ensure!(node < chosen.len(), "there is no node {node} among {}", chosen.len());
            ensure!(chosen[node].replace(label).is_none(), "node {node} is given twice");
        }
        let by_node = inherited(&self.nodes, chosen.into_iter());
        Ok(self.owners.iter().map(|&owner| by_node[(owner + 1) as usize]).collect())
    }
}

/// Noise, for the rows in no node, and then each node's own label or else its parent's.
fn inherited(nodes: &[Node], own: impl Iterator<Item = Option<usize>>) -> Vec<Label> {
    let mut labels = vec![NOISE];
    for (node, own) in nodes.iter().zip(own) {
        let above = labels[node.parent.map_or(0, |parent| parent + 1)];
        labels.push(own.map_or(above, Label::new));
    }
    labels
}
