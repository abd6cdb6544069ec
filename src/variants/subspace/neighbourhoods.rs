//! The way from rows to the engine's index, and to each row's nearest neighbours.

use crate::error::ensure;
use crate::neighbours::{Budget, Density};
use crate::runtime::{Workers, memory, spans};
use crate::space::View;
use crate::{Dense, Optics, Result, Runtime, SearchMethod};

/// The squares of smaller distances would underflow.
const SMALLEST_EXTENT: f64 = 1e-100;

/// Checks that a parameter is a number of rows that the data has.
pub(super) fn check_count(name: &str, count: usize, points: Dense) -> Result<()> {
    let rows = points.rows();
    ensure!(
        (1..=rows).contains(&count),
        "{name} must be between 1 and the number of samples ({rows}). Got {count}"
    );
    Ok(())
}

/// Checks and indexes the rows, for a search of `n_neighbors` if there is to be one.
pub(super) fn with_index<T>(
    points: Dense,
    n_neighbors: Option<usize>,
    runtime: Runtime,
    work: &mut dyn FnMut(&View, &Workers) -> Result<T>,
) -> Result<T> {
    let search = if n_neighbors.is_some() { SearchMethod::Auto } else { SearchMethod::Tree };
    let optics = Optics { search, runtime, ..Optics::new(n_neighbors.unwrap_or(1)) };
    optics.with_space(points.into(), false, &mut |space, workers| {
        let offsets = points.values().iter().zip(points.row(0).iter().cycle());
        let extent = offsets.map(|(value, first)| (value - first).abs()).fold(0.0, f64::max);
        ensure!(
            extent == 0.0 || extent >= SMALLEST_EXTENT,
            "the data spans only {extent:e}, and the limit is {SMALLEST_EXTENT:e}: rescale it"
        );
        work(space, workers)
    })
}

/// Equal rows in a neighbourhood.
#[derive(Debug, Clone, Copy)]
pub(super) struct Neighbour<'a> {
    pub values: &'a [f64],
    pub count: f64,
}

/// Applies `describe` to each point of `space` and its neighbourhood: the `n_neighbors` nearest
/// rows, itself included, and all that tie with the last. They come in the order of their rows, so
/// that no sum depends on the index. A description may take `bytes`.
pub(super) fn describe_points<T: Send>(
    points: Dense,
    (space, workers): (&View, &Workers),
    n_neighbors: usize,
    bytes: usize,
    describe: impl Fn(&[f64], &[Neighbour]) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let index = space.search.index().expect("dense rows have an index");
    let (rows, masses) = (index.rows(), &space.masses);
    let density = Density::new(n_neighbors, f64::INFINITY, masses, space.scale);
    memory::expect(rows.len(), density.typical_size.min(rows.len()) * size_of::<u32>())?;
    let lists = index
        .neighbourhoods(&density, &Budget::new(usize::MAX), workers)?
        .expect("the budget has no limit");

    memory::expect(rows.len(), bytes + 2 * size_of::<T>())?;
    workers.begin("local subspaces", rows.len());
    let scratch = || (Vec::new(), Vec::new());
    let parts =
        workers.map_with(spans(rows.len(), 64), scratch, |(members, neighbours), span| {
            span.map(|point| {
                members.clear();
                let list = lists.of(point).iter().copied().chain([point as u32]);
                members
                    .extend(list.map(|other| u64::from(rows[other as usize]) << 32 | other as u64));
                members.sort_unstable();
                neighbours.clear();
                neighbours.extend(members.iter().map(|&member| Neighbour {
                    values: points.row((member >> 32) as usize),
                    count: masses.of(member as u32),
                }));
                workers.advance(1)?;
                describe(points.row(rows[point] as usize), neighbours)
            })
            .collect::<Result<Vec<T>>>()
        })?;
    Ok(parts.into_iter().flatten().collect())
}
