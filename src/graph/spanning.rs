//! Finds every edge of every minimum spanning tree of mutual reachability, by Borůvka's rounds.
//!
//! In a round, a component finds the level of its lightest outgoing edge, *keeps all* its edges at
//! that level, and *merges along just one*. A component may also sit a round out.
//!
//! That misses no tie. Take an edge at level `w` that is never kept. Each component that holds one
//! of its ends and merges does so below `w`, or it would have kept the edge. The component that it
//! merges into has an edge below `w` too, so its own merge is below `w`, and so on. By induction
//! the edge's ends are joined by a path below `w`, and the edge is in no minimum spanning tree.
//!
//! Edges in the neighbour lists are in the graph already, and settle most merges. A point asks the
//! index for others only while its *floor*, a lower bound on them, is within its component's best.
//! If some points are crowded, the tree is asked for the edges within neighbourhoods too.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::anchors::Basins;
use super::{Serves, Survey, UnionFind};
use crate::Result;
use crate::index::{Components, Edge, Findings, Lineage, Neighbourhoods, slot_of_pair};
use crate::input::NONE;
use crate::runtime::{Workers, memory, spans};

/// Points in one task of a pass over all of them.
const TASK: usize = 4096;

/// A bound on the bytes a point that one round allocates, apart from what the budget covers.
const ROUND_BYTES: usize = 64;

/// In place of the edge along which a component has merged.
const UNMERGED: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct SpanningTrees {
    /// The edges that lie in no neighbourhood.
    pub edges: Vec<Vec<Edge>>,
    /// One of the trees, as edges between basins.
    pub links: Vec<Edge>,
    /// See [`Graph::open_ties`](super::Graph::open_ties).
    pub open_ties: Vec<(u32, f64)>,
}

/// `None` if the edges exceed the budget.
pub(super) fn span(
    survey: &Survey,
    neighbourhoods: &Neighbourhoods,
    basins: &Basins,
) -> Result<Option<SpanningTrees>> {
    let Survey { index, density, budget, workers, .. } = *survey;
    let core_keys = &neighbourhoods.core_keys[..];
    let len = core_keys.len();
    memory::expect(len, ROUND_BYTES)?;
    let mut labels = workers.tabulate(len, |point| basins.labels[point])?;
    let mut sizes = basins.sizes.clone();
    // Each round about halves the components, or better.
    let halvings = |components: usize| components.max(1).ilog2() as usize;
    workers.begin("spanning tree", halvings(sizes.len()));
    let mut floors = workers.tabulate(len, |point| core_keys[point])?;
    let mut bridges =
        workers.map(spans(len, TASK), |points| bridges(points, neighbourhoods, &labels))?;
    let mut trees = SpanningTrees::default();
    let mut lineage = Lineage::new(&basins.labels, sizes.len(), density.scale, workers)?;

    while sizes.len() > 1 {
        let lightest =
            workers.tabulate(sizes.len(), |_| AtomicU64::new(f64::INFINITY.to_bits()))?;
        let components = Components {
            density: *density,
            budget,
            core_keys,
            floors: &neighbourhoods.floors,
            labels: &labels,
            lineage: &lineage,
            rows: index.rows(),
            lightest: &lightest,
            are_lists_whole: survey.crowded.is_empty(),
            may_leave_ties: survey.serves == Serves::ItsMinSamples,
        };
        workers.map(&mut bridges, |bridges| {
            bridges.retain(|bridge| labels[bridge.from as usize] != labels[bridge.to as usize]);
            for bridge in bridges {
                components.lower(labels[bridge.from as usize], bridge.key);
                components.lower(labels[bridge.to as usize], bridge.key);
            }
            Ok(())
        })?;

        // The largest component has the most to search, and the others will find it.
        let resting =
            (0..sizes.len()).max_by_key(|&component| sizes[component]).unwrap_or(0) as u32;
        let searchers = searchers(&components, &floors, resting, workers)?;
        let mut findings = if searchers.is_empty() {
            Vec::new()
        } else {
            index.lightest_edges(&searchers, &components, workers)?
        };
        if budget.is_exceeded() {
            return Ok(None);
        }

        let sets = UnionFind::new(sizes.len(), workers)?;
        let merges = workers.tabulate(sizes.len(), |_| AtomicU64::new(UNMERGED))?;
        let merge = |from: u32, to: u32, weight: f64| {
            let (component, ends) = (labels[from as usize], u64::from(from) << 32 | u64::from(to));
            if weight == components.lightest(component)
                && component != resting
                && merges[component as usize]
                    .compare_exchange(UNMERGED, ends, Relaxed, Relaxed)
                    .is_ok()
            {
                sets.merge(component, labels[to as usize]);
            }
        };
        workers.map(bridges.iter().chain(findings.iter().map(|found| &found.edges)), |edges| {
            for &Edge { from, to, key } in edges {
                merge(from, to, key);
                merge(to, from, key);
            }
            Ok(())
        })?;
        let links = workers.map(spans(sizes.len(), TASK), |span| {
            let link = |component: usize| {
                let (ends, key) =
                    (merges[component].load(Relaxed), components.lightest(component as u32));
                let basin = |point: u64| basins.labels[point as u32 as usize];
                (ends != UNMERGED).then(|| Edge { from: basin(ends >> 32), to: basin(ends), key })
            };
            Ok(span.filter_map(link).collect::<Vec<_>>())
        })?;
        trees.links.extend(links.into_iter().flatten());
        workers.map(&mut findings, |Findings { edges, .. }| {
            edges.retain(|&edge| components.is_lightest(edge) && components.is_unlisted(edge));
            edges.shrink_to_fit();
            Ok(())
        })?;
        for findings in &mut findings {
            if findings.has_left_ties {
                let ends = |edge: &Edge| {
                    [edge.from, edge.to].map(|end| (end, density.scale.level(edge.key)))
                };
                trees.open_ties.extend(findings.edges.iter().flat_map(ends));
            }
            trees.edges.push(std::mem::take(&mut findings.edges));
        }
        for &(point, floor) in findings.iter().flat_map(|findings| &findings.floors) {
            floors[point as usize] = floor.max(floors[point as usize]);
        }

        let (renamed, merged_sizes) = sets.into_labels(|component| sizes[component]);
        if merged_sizes.len() == sizes.len() {
            break;
        }
        let weight = |component: u32| {
            let weight = f64::from_bits(lightest[component as usize].load(Relaxed));
            (component != resting).then_some(weight)
        };
        lineage.record(weight, &renamed, workers)?;
        workers.map(labels.chunks_mut(4 * TASK), |labels| {
            labels
                .iter_mut()
                .for_each(|label| *label = renamed.get(*label as usize).copied().unwrap_or(NONE));
            Ok(())
        })?;
        workers.advance(halvings(sizes.len()) - halvings(merged_sizes.len()))?;
        sizes = merged_sizes;
    }
    Ok(Some(trees))
}

/// Listed edges from `points` that join two basins, with their weights as keys. Among them is a
/// lightest one for each pair of basins, and few others.
fn bridges(
    points: Range<usize>,
    neighbourhoods: &Neighbourhoods,
    labels: &[u32],
) -> Result<Vec<Edge>> {
    /// Nearby points see the same few pairs, so a small table remembers most.
    const SLOTS: usize = 512;
    let core_keys = &neighbourhoods.core_keys;
    let (mut bridges, mut foreign) = (Vec::<Edge>::new(), Vec::new());
    let mut recent = [([NONE; 2], 0); SLOTS];
    for point in points.filter(|&point| labels[point] != NONE) {
        let (label, neighbours) = (labels[point], neighbourhoods.of(point));
        if foreign.len() < neighbours.len() {
            foreign.resize(neighbours.len(), 0);
        }
        // An edge to a sparser point is in that one's list too, so each is seen from its sparser end.
        let (key, mut count) = (core_keys[point], 0);
        for &neighbour in neighbours {
            foreign[count] = neighbour;
            let is_denser = core_keys[neighbour as usize] <= key;
            count += usize::from((labels[neighbour as usize] != label) & is_denser);
        }
        memory::grow(&mut bridges, count)?;
        for &to in &foreign[..count] {
            let other = labels[to as usize];
            let pair = [label.min(other), label.max(other)];
            let slot = &mut recent[slot_of_pair(pair, SLOTS)];
            let bridge = Edge { from: point as u32, to, key };
            if slot.0 != pair {
                *slot = (pair, bridges.len());
                bridges.push(bridge);
            } else if key < bridges[slot.1].key {
                bridges[slot.1] = bridge;
            }
        }
    }
    bridges.shrink_to_fit();
    Ok(bridges)
}

/// The points that may have an unlisted edge as light as their component's lightest.
fn searchers(
    components: &Components,
    floors: &[f64],
    resting: u32,
    workers: &Workers,
) -> Result<Vec<u32>> {
    let bound = |component: u32| {
        if component == resting {
            -1.0
        } else {
            components.density.bound(components.lightest(component))
        }
    };
    let bounds =
        workers.tabulate(components.lightest.len(), |component| bound(component as u32))?;
    let parts = workers.map(spans(floors.len(), 4 * TASK), |points| {
        let (mut searchers, mut count) = (vec![0; points.len()], 0);
        for point in points {
            searchers[count] = point as u32;
            count += usize::from(
                floors[point]
                    <= bounds.get(components.labels[point] as usize).copied().unwrap_or(-1.0),
            );
        }
        searchers.truncate(count);
        searchers.shrink_to_fit();
        Ok(searchers)
    })?;
    Ok(parts.concat())
}
