//! The scan's search for the cheapest offers to new rows.

use super::{Batch, Scanner};
use crate::Result;
use crate::index::offer::{Cheapest, Offerers};
use crate::points::Points;
use crate::runtime::{Workers, spans};

/// The most rows in one task. From about this many, a tile is read no more often than is worth it.
const MOST_ROWS: usize = 192;

/// A row's candidates get their exact keys at the end, or when there are this many.
const MOST_WAITING: usize = 512;

impl Scanner<'_> {
    /// Runs `work` on all threads for batches of `queries`, with the number of each one's first row.
    pub fn in_batches<T: Send>(
        &self,
        queries: Points,
        workers: &Workers,
        work: impl Fn(usize, &mut Batch) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let (len, most) = (queries.rows(), MOST_ROWS.min(self.most_rows()));
        let size = len.div_ceil(len.div_ceil(most).next_multiple_of(workers.threads())).max(6);
        workers.map_with(spans(len, size), Batch::default, |batch, rows| {
            batch.set_rows(queries, &rows.clone().map(|row| row as u32).collect::<Vec<_>>())?;
            let result = work(rows.start, batch)?;
            workers.advance(rows.len()).map(|()| result)
        })
    }

    pub fn cheapest(
        &self,
        queries: Points,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        let scan = self.scan;
        let parts = self.in_batches(queries, workers, |_, batch| {
            let (mut found, mut waiting) =
                (vec![offerers.nothing(); batch.len()], vec![Vec::new(); batch.len()]);
            // An upper bound on a key bounds the cheapest offer too, without that key.
            let mut bounds = vec![offerers.nothing().bound; batch.len()];
            let mut verify =
                |row: usize, waiting: &mut Vec<(f32, u32)>, bound: &mut f64, batch: &Batch| {
                    let is_open = |&(low, point): &(f32, u32)| {
                        offerers.may_matter(point as usize, scan.key_below(low), *bound)
                    };
                    let points: Vec<u32> =
                        waiting.drain(..).filter(is_open).map(|(_, point)| point).collect();
                    let mut keys = vec![0.0; points.len()];
                    self.keys_from(batch.origin(row, self), &points, &mut keys)?;
                    points.iter().zip(keys).for_each(|(&point, key)| {
                        offerers.consider(point as usize, key, &mut found[row])
                    });
                    *bound = bound.min(found[row].bound);
                    Ok(())
                };
            self.query(
                batch,
                scan.above(offerers.nothing().bound),
                &[],
                workers,
                |hits, batch, limits| {
                    for hit in hits {
                        let (row, point) = (hit.row as usize, hit.point as usize);
                        if hit.low > limits[row]
                            || !offerers.may_matter(point, scan.key_below(hit.low), bounds[row])
                        {
                            continue;
                        }
                        waiting[row].push((hit.low, hit.point));
                        let high = scan.key_above(hit.high);
                        if high < bounds[row] {
                            bounds[row] = bounds[row].min(offerers.bound_from(point, high));
                        }
                        if waiting[row].len() >= MOST_WAITING {
                            verify(row, &mut waiting[row], &mut bounds[row], batch)?;
                        }
                        limits[row] = scan.above(bounds[row].max(offerers.zero_key));
                    }
                    Ok(())
                },
            )?;
            for (row, (waiting, bound)) in waiting.iter_mut().zip(&mut bounds).enumerate() {
                verify(row, waiting, bound, batch)?;
            }
            Ok(found)
        })?;
        Ok(parts.concat())
    }
}
