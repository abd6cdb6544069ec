//! Some of the rows of any data, as data of their own.

use crate::input::OwnedSparse;
use crate::points::Points;
use crate::runtime::memory;
use crate::{Data, Dense, DistanceFunction, Queue, Result, RowStore, Shards, Sparse};

/// Hands `work` the given `rows` of `data`, of which there must be some. Of distances, it gets only
/// those to the `targets`. Both are in ascending order. Only sparse data is copied.
pub(super) fn with_rows<T>(
    data: Data,
    rows: &[u32],
    targets: &[u32],
    work: impl FnOnce(Data) -> Result<T>,
) -> Result<T> {
    match (data, data.points().zip(data.metric())) {
        (_, Some(_)) if rows.len() == data.rows() => work(data),
        (Data::Spread(shards, metric), _) => work(Data::Spread(&Spread { shards, rows }, metric)),
        (_, Some((points, metric))) => work(Data::Stored(&Features { points, rows }, &metric)),
        (Data::Sparse(matrix, metric), _) => {
            let copy = OwnedSparse::of_entries(matrix, rows, matrix.columns(), Some)?;
            work(Data::Sparse(copy.view(), metric))
        }
        (Data::Graph(graph), _) => work(Data::Graph(subgraph(graph, rows, targets)?.view())),
        _ => work(Data::Function(&Distances { data, rows, targets })),
    }
}

/// [`with_rows`] for rows that are to be searched for, whose results are joined. Those on other
/// machines are fetched a batch at a time.
pub(super) fn map_queries<T>(
    data: Data,
    rows: &[u32],
    targets: &[u32],
    work: impl Fn(&[u32], Data) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let Data::Spread(shards, metric) = data else {
        return with_rows(data, rows, targets, |data| work(rows, data));
    };
    let (points, mut buffer, mut all) = (Points::remote(shards), Vec::new(), Vec::new());
    memory::grow(&mut all, rows.len())?;
    for rows in rows.chunks(points.rows_per_read()) {
        let batch = Dense::new(points.read(rows, &mut buffer)?, points.columns())?;
        all.extend(work(rows, Data::Dense(batch, metric))?);
    }
    Ok(all)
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

/// Some of the rows on other machines, where they stay.
struct Spread<'a> {
    shards: &'a dyn Shards,
    rows: &'a [u32],
}

impl Spread<'_> {
    fn among_all(&self, rows: &[u32]) -> Vec<u32> {
        rows.iter().map(|&row| self.rows[row as usize]).collect()
    }
}

impl RowStore for Spread<'_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn columns(&self) -> usize {
        self.shards.columns()
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        self.shards.read(&self.among_all(rows), values)
    }
}

impl Shards for Spread<'_> {
    fn blocks(&self) -> Vec<usize> {
        let (mut end, mut left) = (0, self.rows);
        let kept = |length: usize| {
            end += length;
            let count = left.partition_point(|&row| (row as usize) < end);
            left = &left[count..];
            count
        };
        self.shards.blocks().into_iter().map(kept).filter(|&count| count > 0).collect()
    }

    fn slots(&self) -> usize {
        self.shards.slots()
    }

    fn open(&self, rows: &[u32], setup: [Vec<u8>; 2]) -> Result<usize> {
        self.shards.open(&self.among_all(rows), setup)
    }

    fn queue(&self) -> Result<Box<dyn Queue + '_>> {
        self.shards.queue()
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
