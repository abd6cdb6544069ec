//! A fit of shards is the local one, however many there are and in whatever order they answer.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::prelude::*;

use crate::runtime::{lock, spans};
use crate::{Data, Dense, Metric, Optics, Queue, Result, RowStore, Runtime, Shard, Shards};

const COLUMNS: usize = 20;

/// Shards in this process. It counts the rows that the client fetches.
struct Cluster<'a> {
    rows: Dense<'a>,
    block: usize,
    shards: Mutex<Vec<(Shard, Vec<f64>)>>,
    fetched: AtomicUsize,
}

impl RowStore for Cluster<'_> {
    fn rows(&self) -> usize {
        self.rows.rows()
    }

    fn columns(&self) -> usize {
        COLUMNS
    }

    fn read(&self, rows: &[u32], values: &mut [f64]) -> Result<()> {
        self.fetched.fetch_add(rows.len(), Relaxed);
        self.rows.read(rows, values)
    }
}

impl Shards for Cluster<'_> {
    fn blocks(&self) -> Vec<usize> {
        spans(self.rows.rows(), self.block).map(|rows| rows.len()).collect()
    }

    fn slots(&self) -> usize {
        3
    }

    fn open(&self, rows: &[u32], setup: [Vec<u8>; 2]) -> Result<usize> {
        let (mut values, mut shards) = (vec![0.0; rows.len() * COLUMNS], lock(&self.shards));
        self.rows.read(rows, &mut values)?;
        shards.push((Shard::new(setup), values));
        Ok(shards.len() - 1)
    }

    fn queue(&self) -> Result<Box<dyn Queue + '_>> {
        Ok(Box::new(Shuffled { cluster: self, waiting: Vec::new(), rng: StdRng::seed_from_u64(0) }))
    }
}

/// Answers a random one of the waiting requests.
struct Shuffled<'a> {
    cluster: &'a Cluster<'a>,
    waiting: Vec<(usize, [usize; 2], Vec<u8>)>,
    rng: StdRng,
}

impl Queue for Shuffled<'_> {
    fn submit(&mut self, tag: usize, shards: [usize; 2], request: Vec<u8>) -> Result<()> {
        self.waiting.push((tag, shards, request));
        Ok(())
    }

    fn collect(&mut self) -> Result<Option<(usize, Vec<u8>)>> {
        let at = self.rng.random_range(0..self.waiting.len());
        let ((tag, [a, b], request), all) =
            (self.waiting.swap_remove(at), lock(&self.cluster.shards));
        let with_rows = |number: usize| {
            let (shard, values) = &all[number];
            Ok((shard, Data::Dense(Dense::new(values, COLUMNS)?, &Metric::Euclidean)))
        };
        let shards = [with_rows(a)?, with_rows(b)?];
        let count = if a == b { 1 } else { 2 };
        Ok(Some((tag, Shard::answer(&shards[..count], &request, Runtime::default())?)))
    }
}

#[test]
fn any_number_of_shards_gives_the_local_fit() -> Result<()> {
    let mut rng = StdRng::seed_from_u64(0);
    // Far groups of small whole numbers give ties, copies, and several rounds of the spanning tree.
    let value = |at: usize| {
        let (group, column) = (at / COLUMNS % 23, at % COLUMNS);
        (group * group * (column % 3)) as f64 + f64::from(column < 7 && rng.random())
    };
    let values: Vec<f64> = (0..700 * COLUMNS).map(value).collect();
    let (rows, optics) = (Dense::new(&values, COLUMNS)?, Optics::new(4));
    let local = optics.fit(rows)?;
    // With blocks of four rows, several shards share a group of floors.
    for block in [700, 100, 4] {
        let cluster = Cluster { rows, block, shards: Mutex::default(), fetched: 0.into() };
        assert_eq!(optics.fit(Data::Spread(&cluster, &Metric::Euclidean))?, local, "{block}");
        assert!(cluster.fetched.into_inner() < 350, "only samples of the rows are fetched");
    }
    Ok(())
}
