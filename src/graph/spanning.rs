//! Finds every edge of every minimum spanning tree of mutual reachability, by Borůvka's rounds.
//!
//! An edge weighs the largest of its length and its ends' core distances. The first components are the
//! basins. In a round, a component finds the weight of its lightest outgoing edge, *keeps all* its edges
//! of that weight, and *merges along just one*. A component may also *rest* for a round.
//!
//! Merging along all would lose ties. Take the edges B–C and D–E of weight 1, and A–B, A–D and C–E of
//! weight 5. Any two of the last three complete a minimum spanning tree. In the first round A keeps both
//! of its edges. If it merged along both, C–E would lie inside a component and never be found. It merges
//! along one, and the second round keeps C–E.
//!
//! # Every point has a light path to a root
//!
//! Call the weights along which a point's own components have merged *its merges*. Each component has a
//! *root* point. Any other reaches it by edges no heavier than that point's core distance and its merges.
//!
//! 1. In a basin the root is the peak, and the anchors lead there.
//! 2. An edge out of a component has left all earlier components of its end too. So it is no lighter than
//!    any merge of that end, or than its core distance, and the end reaches its root within that weight.
//! 3. A component merges into one that rests, or whose own merge is no heavier, as the same edge leaves
//!    both. These merges lead on to one that rests, or into a circle of ties, and a root there becomes
//!    the new root. By 2, each old root reaches it by edges no heavier than its own merge.
//!
//! # No tie is missed
//!
//! Take an edge of weight `w` that is in no neighbourhood, and is never kept. While its ends are apart, it
//! leaves the components of both. So all their merges are lighter than `w`, or it would have been kept.
//! Their core distances are lower than `w` too. When they come into one component, both therefore reach its
//! root by edges lighter than `w`. The edge is then the heaviest of a cycle, and in no minimum spanning tree.
//!
//! # Who searches
//!
//! Edges in the neighbour lists are in the graph already, and settle most merges. A point asks the
//! index for others only while its *floor*, a lower bound on them, is within its component's best.
//! [`Spare`] edges raise the floors.
//! If some points are crowded, the tree is asked for the edges within neighbourhoods too.

use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};

use super::anchors::Basins;
use super::spare::Spare;
use super::{KEYS_PER_BATCH, Serves, Survey, UnionFind, make_room};
use crate::Result;
use crate::input::NONE;
use crate::neighbours::{
    Components, Edge, Findings, MergeHistory, Neighbourhoods, coarse, sift, slot_of_pair,
};
use crate::runtime::{Workers, memory, prefetch_all, spans};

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
    /// See [`OpenTies::points`](super::OpenTies::points).
    pub open_ties: Vec<(u32, f64)>,
}

/// `None` if the edges exceed the budget.
pub(super) fn span(
    survey: &Survey,
    neighbourhoods: &Neighbourhoods,
    spare: Option<Spare>,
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
    let floors = spare.as_ref().map_or(core_keys, |spare| &spare.floors);
    let point_floors = workers.tabulate(len, |point| AtomicI32::new(coarse(floors[point])))?;
    let mut spare = spare.map_or_default(|spare| spare.edges);
    let mut bridges = workers.map_with(spans(len, TASK), Vec::new, |scratch, points| {
        bridges(points, neighbourhoods, &labels, scratch)
    })?;
    let mut trees = SpanningTrees::default();
    let mut history = MergeHistory::new(&basins.labels, sizes.len(), density.scale, workers)?;

    while sizes.len() > 1 {
        let lightest =
            workers.tabulate(sizes.len(), |_| AtomicU64::new(f64::INFINITY.to_bits()))?;
        let components = Components {
            density: *density,
            budget,
            core_keys,
            floors: &neighbourhoods.floors,
            labels: &labels,
            history: &history,
            rows: index.rows(),
            lightest: &lightest,
            point_floors: &point_floors,
            are_lists_whole: survey.crowded.is_empty(),
            may_leave_ties: survey.serves == Serves::ItsMinSamples,
        };
        let listed = bridges.iter_mut().map(|edges| (edges, true));
        let known = listed.chain(spare.iter_mut().map(|edges| (edges, false)));
        workers.map(known, |(edges, are_listed)| {
            let mut len = 0;
            for at in 0..edges.len() {
                let edge = edges[at];
                edges[len] = edge;
                let is_foreign = labels[edge.from as usize] != labels[edge.to as usize];
                len += usize::from(is_foreign & (are_listed || components.is_unlisted(edge)));
            }
            edges.truncate(len);
            for edge in edges {
                components.lower(labels[edge.from as usize], edge.key);
                components.lower(labels[edge.to as usize], edge.key);
            }
            Ok(())
        })?;

        // The largest component has the most to search, and the others will find it.
        let resting =
            (0..sizes.len()).max_by_key(|&component| sizes[component]).unwrap_or(0) as u32;
        let searchers = searchers(&components, resting, workers)?;
        let mut findings = if searchers.is_empty() {
            Vec::new()
        } else {
            index.lightest_edges(&searchers, &components, workers)?
        };
        if budget.is_exceeded() {
            return Ok(None);
        }

        let lightest_spare = workers.map(&spare, |edges| {
            memory::expect(edges.len(), size_of::<Edge>())?;
            Ok(edges
                .iter()
                .copied()
                .filter(|&edge| components.is_lightest(edge))
                .collect::<Vec<_>>())
        })?;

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
        let found = findings.iter().map(|found| &found.edges);
        workers.map(bridges.iter().chain(&spare).chain(found), |edges| {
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
        trees.edges.extend(lightest_spare);
        for findings in &mut findings {
            if findings.has_left_ties {
                let ends = |edge: &Edge| {
                    [edge.from, edge.to].map(|end| (end, density.scale.level(edge.key)))
                };
                trees.open_ties.extend(findings.edges.iter().flat_map(ends));
            }
            trees.edges.push(std::mem::take(&mut findings.edges));
        }

        let (renamed, merged_sizes) = sets.into_labels(|component| sizes[component]);
        if merged_sizes.len() == sizes.len() {
            break;
        }
        let weight = |component: u32| {
            let weight = f64::from_bits(lightest[component as usize].load(Relaxed));
            (component != resting).then_some(weight)
        };
        history.record(weight, &renamed, workers)?;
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
    edges: &mut Vec<Edge>,
) -> Result<Vec<Edge>> {
    /// Nearby points see the same few pairs, so a small table remembers most.
    const SLOTS: usize = 512;
    let core_keys = &neighbourhoods.core_keys[..];
    prefetch_all(&core_keys[points.clone()]);
    prefetch_all(&labels[points.clone()]);
    let (mut recent, mut kept, mut len) = ([([NONE; 2], 0); SLOTS], 0, 0);
    for point in points.clone() {
        let (label, key) = (labels[point], core_keys[point]);
        let neighbours = if label == NONE { &[] } else { neighbourhoods.of(point) };
        make_room(edges, len + neighbours.len())?;
        // An edge to a sparser point is in that one's list too, so each is seen from its sparser end.
        let is_bridge =
            |&to: &u32| (labels[to as usize] != label) & (core_keys[to as usize] <= key);
        let room = &mut edges[..];
        len = sift(neighbours, len, is_bridge, |at, to| {
            room[at] = Edge { from: point as u32, to, key }
        });
        if len < kept + KEYS_PER_BATCH && point + 1 < points.end {
            continue;
        }
        let batch = kept..len;
        for at in batch {
            let edge = edges[at];
            let (a, b) = (labels[edge.from as usize], labels[edge.to as usize]);
            let pair = [a.min(b), a.max(b)];
            let slot = &mut recent[slot_of_pair(pair, SLOTS)];
            let is_new = slot.0 != pair;
            *slot = (pair, select_unpredictable(is_new, kept, slot.1));
            // An edge that loses is written back to where it was.
            let wins = is_new | (edge.key < edges[slot.1].key);
            edges[select_unpredictable(wins, slot.1, at)] = edge;
            kept += usize::from(is_new);
        }
        len = kept;
    }
    memory::expect(kept, size_of::<Edge>())?;
    Ok(edges[..kept].to_vec())
}

/// The points that may have an unlisted edge as light as their component's lightest.
fn searchers(components: &Components, resting: u32, workers: &Workers) -> Result<Vec<u32>> {
    let bound = |component: u32| {
        if component == resting || component as usize == components.lightest.len() {
            -1.0
        } else {
            components.density.bound(components.lightest(component))
        }
    };
    // The last one is for the points that are not core.
    let bounds = workers
        .tabulate(components.lightest.len() + 1, |component| coarse(bound(component as u32)))?;
    let floors = components.point_floors;
    let parts =
        workers.map_with(spans(floors.len(), 4 * TASK), Vec::new, |searchers, points| {
            let is_searcher = |(floor, &label): (&AtomicI32, &u32)| {
                u64::from(floor.load(Relaxed) <= bounds[(label as usize).min(bounds.len() - 1)])
            };
            searchers.clear();
            for first in points.clone().step_by(64) {
                let points = first..points.end.min(first + 64);
                let facts = floors[points.clone()].iter().zip(&components.labels[points]);
                let mut found = facts.rev().fold(0, |found, facts| 2 * found + is_searcher(facts));
                while found != 0 {
                    searchers.push(first as u32 + found.trailing_zeros());
                    found &= found - 1;
                }
            }
            Ok(searchers.clone())
        })?;
    Ok(parts.concat())
}
