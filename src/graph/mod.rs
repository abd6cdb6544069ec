//! The sparse graph on which the OPTICS walk gives the result that it gives on all pairs.
//!
//! A step of the walk takes a cheapest offer across the cut between visited and unvisited points.
//! Such an edge `p → o` is one of three kinds:
//!
//! 1. `o` is in the neighbourhood of `p`, and the offer is the core distance of `p`;
//! 2. `p` is in the neighbourhood of `o`;
//! 3. neither. Then the offer is the edge's mutual reachability. No offer exceeds its edge's mutual
//!    reachability, so the edge is a lightest one across the cut in that graph too, and lies in one
//!    of its minimum spanning trees.
//!
//! So the graph is the neighbourhoods, in both directions, and every edge of every such tree. The
//! argument needs symmetric distances and nothing else. It is that of CORE-SG (Neto, Naldi,
//! Campello, Sander 2022), carried over to one-sided reachability.
//!
//! Most edges of the second kind can be left out. Points whose densest neighbours lead to one peak
//! form a *basin*, and any two of them are joined by offers no higher than their core distances. So
//! if a point of the basin of `p` makes `o` a cheaper offer, `p → o` is never the cheapest across a cut.

mod shared;
mod spanning;
mod union_find;

pub(crate) use shared::SharedEdges;
pub(crate) use union_find::UnionFind;

use crate::Result;
use crate::index::{Budget, Density, Edge, Index, Neighbourhoods, RUN, Run};
use crate::runtime::{Workers, memory, prefetch, spans};

/// Words before a point's edges: two for its core distance, and its number of neighbours.
const HEADER: usize = 3;

/// All that a visit needs of a point lies together, in 32-bit words, so that it can be prefetched.
#[derive(Debug)]
pub(crate) struct Graph {
    runs: Vec<Run<u32>>,
}

/// The edges from one point.
pub(crate) struct Edges<'a> {
    pub core_distance: f64,
    /// Those of the first kind, which offer the core distance.
    pub neighbours: &'a [u32],
    long: &'a [[u32; 3]],
}

impl Edges<'_> {
    /// The others, each with its target and its own length, which is its offer.
    #[inline(always)]
    pub fn long(&self) -> impl ExactSizeIterator<Item = (u32, f64)> {
        self.long.iter().map(|&[to, a, b]| (to, bytemuck::cast([a, b])))
    }
}

/// Which walks a graph is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Serves {
    ItsMinSamples,
    SmallerOnesToo,
}

impl Graph {
    /// The graph of an index, unless it exceeds the budget.
    pub fn of(
        index: &dyn Index,
        density: &Density,
        serves: Serves,
        budget: &Budget,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let Some(neighbourhoods) = index.neighbourhoods(density, budget, workers)? else {
            return Ok(None);
        };
        let len = neighbourhoods.core_keys.len();
        let basins = spanning::basins(&neighbourhoods, workers)?;
        let Some(tree_edges) =
            spanning::unlisted_edges(index, &neighbourhoods, &basins, density, budget, workers)?
        else {
            return Ok(None);
        };
        workers.begin("graph", 2 * len);
        let labels = (serves == Serves::ItsMinSamples).then_some(&basins.labels[..]);
        let reversed = workers.map_with(spans(len, RUN), Vec::new, |edges, points| {
            let split =
                reversed_edges(index, &neighbourhoods, labels, density, points.clone(), edges)?;
            workers.advance(points.len()).map(|()| split)
        })?;
        drop(basins);
        let (mut by_run, strays): (Vec<_>, Vec<_>) =
            reversed.into_iter().map(|(own, strays)| ([own, Vec::new()], strays)).unzip();
        let both_ways = tree_edges.into_iter().map(|edges| {
            edges
                .iter()
                .flat_map(|&edge| [edge, Edge { from: edge.to, to: edge.from, ..edge }])
                .collect()
        });
        for edges in strays.into_iter().chain(both_ways) {
            workers.advance(0)?;
            memory::expect(edges.len(), 4 * size_of::<Edge>())?;
            for edge in edges {
                let arrivals = &mut by_run[edge.from as usize / RUN][1];
                memory::grow(arrivals, 1)?;
                arrivals.push(edge);
            }
        }
        let parts = neighbourhoods.runs.into_iter().zip(neighbourhoods.core_keys.chunks(RUN));
        let runs = workers.map(parts.zip(by_run), |((lists, core_keys), long)| {
            workers.advance(core_keys.len())?;
            packed(&lists, core_keys, &long, density)
        })?;
        Ok(Some(Self { runs }))
    }

    #[inline(always)]
    pub fn edges(&self, point: usize) -> Edges<'_> {
        let (header, words) = self.runs[point / RUN].list(point % RUN).split_at(HEADER);
        let (neighbours, long) = words.split_at(header[2] as usize);
        let core_distance = bytemuck::cast([header[0], header[1]]);
        Edges { core_distance, neighbours, long: long.as_chunks().0 }
    }

    #[inline(always)]
    pub fn prefetch(&self, point: usize) {
        let run = &self.runs[point / RUN];
        let start = run.items.as_ptr().wrapping_add(run.offsets[point % RUN]);
        prefetch(start);
        prefetch(start.wrapping_add(16));
    }
}

/// One run of points in the layout of the graph.
fn packed(
    lists: &Run<u32>,
    core_keys: &[f64],
    long: &[Vec<Edge>],
    density: &Density,
) -> Result<Run<u32>> {
    let words = |key: f64| bytemuck::cast::<f64, [u32; 2]>(density.scale.level(key));
    let mut ends = [0; RUN];
    long.iter().flatten().for_each(|edge| ends[edge.from as usize % RUN] += 3);
    let mut run = Run::new(core_keys.len());
    let size = HEADER * core_keys.len() + lists.items.len() + ends.iter().sum::<usize>();
    memory::expect(size, size_of::<u32>())?;
    run.items = vec![0; size];
    for (i, (&core_key, end)) in core_keys.iter().zip(&mut ends).enumerate() {
        let (list, start, [a, b]) = (lists.list(i), run.offsets[i], words(core_key));
        run.items[start..][..HEADER].copy_from_slice(&[a, b, list.len() as u32]);
        run.items[start + HEADER..][..list.len()].copy_from_slice(list);
        *end += start + HEADER + list.len();
        run.offsets.push(*end);
    }
    for edge in long.iter().flatten() {
        let (end, [a, b]) = (&mut ends[edge.from as usize % RUN], words(edge.key));
        *end -= 3;
        run.items[*end..][..3].copy_from_slice(&[edge.to, a, b]);
    }
    Ok(run)
}

/// The edges of the second kind into one run of points: those from the same run, and the others.
/// Given each point's basin, it leaves out those that a cheaper offer from that basin beats.
fn reversed_edges(
    index: &dyn Index,
    neighbourhoods: &Neighbourhoods,
    basins: Option<&[u32]>,
    density: &Density,
    points: std::ops::Range<usize>,
    edges: &mut Vec<Edge>,
) -> Result<(Vec<Edge>, Vec<Edge>)> {
    let core_keys = &neighbourhoods.core_keys;
    let most = neighbourhoods.runs[points.start / RUN].items.len();
    memory::expect(most, 3 * size_of::<Edge>())?;
    edges.resize(most + 1, Edge { from: 0, to: 0, key: 0.0 });
    let (mut denser, mut keys, mut count) = (Vec::new(), Vec::new(), 0);
    for to in points.clone() {
        // A neighbour whose core key is no smaller lists this point in return.
        let neighbours = neighbourhoods.of(to);
        if denser.len() < neighbours.len() {
            denser.resize(neighbours.len(), 0);
            keys.resize(neighbours.len(), 0.0);
        }
        let mut len = 0;
        for &neighbour in neighbours {
            denser[len] = neighbour;
            len += usize::from(core_keys[neighbour as usize] < core_keys[to]);
        }
        index.keys(to as u32, &denser[..len], &mut keys[..len])?;
        let offers = denser[..len].iter().copied().zip(keys.iter().copied());
        let order = |(from, key): (u32, f64)| {
            u128::from(key.to_bits().max(core_keys[from as usize].to_bits())) << 32
                | u128::from(from)
        };
        let Some(cheapest) = offers.clone().map(order).min() else { continue };
        let bound = density.scale.above_ties(f64::from_bits((cheapest >> 32) as u64));
        for (from, key) in offers {
            let is_beaten = basins.is_some_and(|basins| {
                (key > bound) & (basins[from as usize] == basins[cheapest as u32 as usize])
            });
            edges[count] = Edge { from, to: to as u32, key };
            count += usize::from((key > core_keys[from as usize]) & !is_beaten);
        }
    }
    let is_own = |edge: &Edge| points.contains(&(edge.from as usize));
    let own = edges[..count].iter().filter(|edge| is_own(edge)).count();
    let mut split = [Vec::with_capacity(count - own), Vec::with_capacity(own)];
    edges[..count].iter().for_each(|edge| split[usize::from(is_own(edge))].push(*edge));
    let [strays, own] = split;
    Ok((own, strays))
}
