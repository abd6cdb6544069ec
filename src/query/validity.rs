//! How good a clustering is, without true labels.
//!
//! Each distinct row is linked to its ten nearest, and has a smoothed density, as in
//! [`AutoOptics`](crate::AutoOptics). The score is the mean over all rows of their cluster's worth.
//! Noise is worth nothing, so a few tiny clusters score little however tight they are. A cluster's
//! worth is the product of three factors, none above 1:
//!
//! - **Cohesion** is the share of its rows' links that stay inside it, beyond what its size gives by
//!   chance, as in modularity. It tells most in many dimensions.
//! - **Depth** is its excess of mass: the share of its density that lies above that of the densest
//!   link that leaves it. A cut through an even region has next to none. Taking the `d`-th root, in
//!   `d` dimensions, turns this ratio of volumes into one of lengths. So depth decides in the plane,
//!   and matters little among embeddings, where no cluster has much.
//! - **Distinction** is the share of the clustered rows that are not in it. So one cluster scores
//!   zero, and of two clusterings that both cut only at gaps, the finer one wins.
//!
//! It costs one neighbour search, and linear memory.

use crate::auto::{Graph, Heights};
use crate::error::ensure;
use crate::input::NONE;
use crate::points::Masses;
use crate::runtime::{Workers, memory};
use crate::space::View;
use crate::{Data, Label, Optics, Result, Runtime};

/// Ten measure a density to within a third, and a search for them costs less than a fit.
const NEIGHBOURS: usize = 10;

/// The excess of mass that every cluster is granted, so that cohesion counts even without a valley.
/// From 0.02 to 0.1 it chooses about equally well (the `validity` table of `benches/queries.py`).
const LEAST_EXCESS: f64 = 0.02;

/// A given distance may be that of a copy, if it is at most this share of the last in its list.
const NEGLIGIBLE: f64 = 1e-2;

/// Scores any labels of the rows: at most 1, and higher is better. Negative labels are noise.
///
/// The score is high if most rows are in clusters that keep their neighbours to themselves, and
/// whose borders run through gaps. Fewer than two clusters score 0, and random labels about 0.
///
/// ```
/// use optics_rs::{Dense, Label, Runtime, validity_score};
///
/// let values: Vec<f64> = (0..40).chain(100..140).map(f64::from).collect();
/// let rows = Dense::new(&values, 1)?;
/// let cut_at = |row| {
///     let labels: Vec<_> = (0..80).map(|at| Label::new(usize::from(at >= row))).collect();
///     validity_score(rows, &labels, None, Runtime::default())
/// };
/// assert_eq!(cut_at(40)?, 0.5);
/// assert!(cut_at(20)? < 0.1);
/// # Ok::<(), optics_rs::Error>(())
/// ```
///
/// # Errors
/// If the data or the weights are unusable, there is not one label for each row, a label is not
/// below the number of rows, memory runs out, or the monitor stops it.
pub fn validity_score<'d>(
    data: impl Into<Data<'d>>,
    labels: &[Label],
    sample_weight: Option<&[f64]>,
    runtime: Runtime,
) -> Result<f64> {
    let data = data.into();
    let rows = data.rows();
    ensure!(labels.len() == rows, "there are {} labels for {rows} rows", labels.len());
    let count = labels.iter().max().and_then(|label| label.cluster()).map_or(0, |last| last + 1);
    ensure!(count <= rows, "labels must be below the number of rows, {rows}");
    let masses = Masses::of_rows(sample_weight, rows)?;
    let total = (masses.total() / masses.of_weight(1)) as usize;
    ensure!(total >= 1, "the rows must weigh at least 1 in all, as sample weights count rows");
    let optics = Optics { sample_weight, runtime, ..Optics::new(total.min(NEIGHBOURS + 1)) };
    optics.with_space(data, false, &mut |space, workers| {
        let graph = distinct_graph(space, &optics, workers)?;
        let clusters = by_point(labels, &masses, space, &graph)?;
        score(&graph, &Heights::new(&graph, workers)?, &clusters, count, workers)
    })
}

/// Among given distances only a walk tells which rows are copies, so one is made if some may be.
fn distinct_graph<'a>(space: &'a View, optics: &Optics, workers: &Workers) -> Result<Graph<'a>> {
    let graph = Graph::new(space, &[], NEIGHBOURS, optics, workers)?;
    let may_repeat = |point: usize| {
        let distances = graph.distances(point);
        distances.first().zip(distances.last()).is_some_and(|(a, b)| *a <= NEGLIGIBLE * b)
    };
    if space.features().is_some() || !(0..graph.len()).any(may_repeat) {
        return Ok(graph);
    }
    let copies = optics.order(space, optics.min_samples, workers)?.first_copies;
    if copies.is_empty() {
        Ok(graph)
    } else {
        Graph::new(space, &copies, NEIGHBOURS, optics, workers)
    }
}

/// The cluster of each point, or [`NONE`]. Equal rows with different labels count as noise.
fn by_point(labels: &[Label], masses: &Masses, space: &View, graph: &Graph) -> Result<Vec<u32>> {
    memory::expect(graph.len(), size_of::<Option<u32>>())?;
    let mut clusters = vec![None; graph.len()];
    for (row, &label) in labels.iter().enumerate().filter(|&(row, _)| masses.of(row as u32) > 0.0) {
        let cluster = &mut clusters[graph.originals[space.groups.points[row] as usize] as usize];
        let label = u32::try_from(label.0).unwrap_or(NONE);
        *cluster = Some(if cluster.is_none_or(|other| other == label) { label } else { NONE });
    }
    Ok(clusters.into_iter().map(|cluster| cluster.unwrap_or(NONE)).collect())
}

/// Sums over the rows of one cluster, each times its weight.
#[derive(Clone, Default)]
struct Sums {
    weight: f64,
    /// Of the share of a row's links that stay inside.
    inside: f64,
    /// Of the share of a row's density that lies above the cluster's border.
    excess: f64,
}

fn score(
    graph: &Graph,
    heights: &Heights,
    clusters: &[u32],
    count: usize,
    workers: &Workers,
) -> Result<f64> {
    // By point: the share of its links that stay inside, and the height of the lowest that leaves.
    let links = workers.tabulate(graph.len(), |point| {
        if clusters[point] == NONE {
            return [0.0; 2];
        }
        let is_inside = |to: u32| clusters[to as usize] == clusters[point];
        // A row's copies are neighbours too, but never outnumber a full list.
        let copies = (graph.weights[point] - 1.0).clamp(0.0, NEIGHBOURS as f64);
        let inside = graph.list(point).filter(|link| is_inside(link.to)).count() as f64;
        let leaving =
            graph.links(point).filter(|link| !is_inside(link.to) && graph.counts(link.to as usize));
        let lowest = leaving.map(|link| heights.of_link([point, link.to as usize], link.distance));
        [
            (inside + copies) / (graph.list(point).len() as f64 + copies).max(1.0),
            lowest.fold(f64::INFINITY, f64::min),
        ]
    })?;
    memory::expect(count, size_of::<f64>() + size_of::<Sums>())?;
    let members = || (0..graph.len()).filter(|&point| clusters[point] != NONE);
    let mut borders = vec![f64::INFINITY; count];
    for point in members() {
        let border = &mut borders[clusters[point] as usize];
        *border = border.min(links[point][1]);
    }

    let (dimension, mut sums) = (heights.dimension.max(1.0), vec![Sums::default(); count]);
    for point in members() {
        let (cluster, weight) = (clusters[point] as usize, graph.weights[point]);
        // `min` passes over the NaN of a row that has no neighbours.
        let below = (heights.of_points[point] - borders[cluster]).min(0.0);
        sums[cluster].weight += weight;
        sums[cluster].inside += weight * links[point][0];
        sums[cluster].excess += weight * (1.0 - (dimension * below).exp());
    }
    let total: f64 = graph.weights.iter().sum();
    let clustered: f64 = sums.iter().map(|sums| sums.weight).sum();
    let worth = |Sums { weight, inside, excess }: &Sums| {
        let share = weight / total;
        let cohesion = (inside / weight - share) / (1.0 - share).max(f64::EPSILON);
        let excess = (excess / weight + LEAST_EXCESS) / (1.0 + LEAST_EXCESS);
        share * cohesion * excess.powf(dimension.recip()) * (1.0 - weight / clustered)
    };
    Ok(sums.iter().filter(|sums| sums.weight > 0.0).map(worth).fold(0.0, |sum, own| sum + own))
}
