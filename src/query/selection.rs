//! Some of the rows of any data, as data of their own.

use crate::input::OwnedSparse;
use crate::points::Points;
use crate::runtime::memory;
use crate::{Data, Dense, DistanceFunction, Result, RowStore, Sparse};

/// Hands `work` the given `rows` of `data`, of which there must be some. Of distances, it gets only
/// those to the `targets`, which are in ascending order. Only sparse data is copied.
pub(super) fn with_rows<T>(
    data: Data,
    rows: &[u32],
    targets: &[u32],
    work: impl FnOnce(Data) -> Result<T>,
) -> Result<T> {
    match (data, data.points().zip(data.metric())) {
        (_, Some(_)) if rows.len() == data.rows() => work(data),
        (_, Some((points, metric))) => work(Data::Stored(&Features { points, rows }, &metric)),
        (Data::Sparse(matrix, metric), _) => {
            let copy = OwnedSparse::of_entries(matrix, rows, matrix.columns(), Some)?;
            work(Data::Sparse(copy.view(), metric))
        }
        (Data::Graph(graph), _) => work(Data::Graph(subgraph(graph, rows, targets)?.view())),
        _ => work(Data::Function(&Distances { data, rows, targets })),
    }
}

fn subgraph(graph: Sparse, rows: &[u32], targets: &[u32]) -> Result<OwnedSparse> {
    let place = |column| targets.binary_search(&column).ok().map(|place| place as u32);
    OwnedSparse::of_entries(graph, rows, targets.len(), place)
}

struct Features<'a> {
    points: Points<'a>,
    rows: &'a [u32],
}

impl RowStore for Features<'_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn columns(&self) -> usize {
        self.points.columns()
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        const BATCH: usize = 64;
        let mut numbers = [0; BATCH];
        for (rows, values) in rows.chunks(BATCH).zip(values.chunks_mut(BATCH * self.columns())) {
            numbers.iter_mut().zip(rows).for_each(|(at, &row)| *at = self.rows[row as usize]);
            self.points.store().read(&numbers[..rows.len()], values)?;
        }
        Ok(())
    }
}

/// Part of a matrix, or of what a function gives.
struct Distances<'a> {
    data: Data<'a>,
    rows: &'a [u32],
    targets: &'a [u32],
}

impl DistanceFunction for Distances<'_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn is_symmetric(&self) -> bool {
        false
    }

    fn fill(&self, row: usize, others: Option<&[u32]>, distances: &mut [f64]) -> Result<()> {
        fn gather<T: Copy + Into<f64>>(matrix: Dense<T>, row: usize, at: &[u32], to: &mut [f64]) {
            let row = matrix.row(row);
            to.iter_mut().zip(at).for_each(|(to, &column)| *to = row[column as usize].into());
        }

        memory::expect(others.map_or(0, <[u32]>::len), size_of::<u32>())?;
        let some: Option<Vec<u32>> =
            others.map(|others| others.iter().map(|&at| self.targets[at as usize]).collect());
        let (row, targets) = (self.rows[row] as usize, some.as_deref().unwrap_or(self.targets));
        match self.data {
            Data::Matrix(matrix) => gather(matrix, row, targets, distances),
            Data::Matrix32(matrix) => gather(matrix, row, targets, distances),
            Data::Function(function) => function.fill(row, Some(targets), distances)?,
            _ => unreachable!("features and graphs are selected in other ways"),
        }
        Ok(())
    }
}
