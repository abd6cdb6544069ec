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

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::union_find::UnionFind;
use crate::Result;
use crate::index::{
    Budget, Components, Density, Edge, Index, Lineage, Neighbourhoods, slot_of_pair,
};
use crate::input::NONE;
use crate::runtime::{Workers, memory, spans};

/// Points in one task of a pass over all of them.
const TASK: usize = 4096;

/// A bound on the bytes a point that one round allocates, apart from what the budget covers.
const ROUND_BYTES: usize = 64;

/// Each point's component, or [`NONE`] if it is not core, and each component's number of points.
#[derive(Clone)]
pub(super) struct Partition {
    pub labels: Vec<u32>,
    sizes: Vec<u32>,
}

/// The tree edges that no neighbour list holds, or `None` if they exceed the budget.
pub(super) fn unlisted_edges(
    index: &dyn Index,
    neighbourhoods: &Neighbourhoods,
    basins: &Partition,
    density: &Density,
    budget: &Budget,
    workers: &Workers,
) -> Result<Option<Vec<Vec<Edge>>>> {
    let core_keys = &neighbourhoods.core_keys[..];
    let len = core_keys.len();
    memory::expect(len, ROUND_BYTES)?;
    let Partition { mut labels, mut sizes } = basins.clone();
    // Each round about halves the components, or better.
    let halvings = |components: usize| components.max(1).ilog2() as usize;
    workers.begin("spanning tree", halvings(sizes.len()));
    let mut floors = workers.tabulate(len, |point| core_keys[point])?;
    let mut bridges =
        workers.map(spans(len, TASK), |points| bridges(points, neighbourhoods, &labels))?;
    let mut kept = Vec::new();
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
        let has_merged = workers
            .tabulate(sizes.len(), |component| AtomicBool::new(component == resting as usize))?;
        let merge = |from: u32, to: u32, weight: f64| {
            let component = labels[from as usize];
            if weight == components.lightest(component)
                && !has_merged[component as usize].swap(true, Relaxed)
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
        kept.extend(workers.map(&mut findings, |findings| {
            Ok(findings
                .edges
                .iter()
                .copied()
                .filter(|edge| edge.key <= components.bound(edge.from))
                .collect())
        })?);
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
    Ok(Some(kept))
}

/// The first round, which needs no search. No edge from a point is lighter than its core key, and
/// one to a neighbour of smaller core key weighs just that, and all its ties are listed.
pub(super) fn basins(neighbourhoods: &Neighbourhoods, workers: &Workers) -> Result<Partition> {
    workers.begin("spanning tree", 1);
    let core_keys = &neighbourhoods.core_keys;
    let sets = UnionFind::new(core_keys.len(), workers)?;
    workers.map(spans(core_keys.len(), TASK), |points| {
        for point in points.filter(|&point| core_keys[point].is_finite()) {
            let order = |point: u32| {
                u128::from(core_keys[point as usize].to_bits()) << 32 | u128::from(point)
            };
            let densest = neighbourhoods
                .of(point)
                .iter()
                .map(|&neighbour| order(neighbour))
                .fold(order(point as u32), u128::min);
            sets.merge(point as u32, densest as u32);
        }
        Ok(())
    })?;
    let (labels, sizes) = sets.into_labels(|point| u32::from(core_keys[point].is_finite()));
    Ok(Partition { labels, sizes })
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
