//! Keys between rows that are read on demand.

use std::cell::Cell;

use super::Formula;
use crate::Result;
use crate::points::{Origin, Points};

impl Points<'_> {
    /// Sets `keys` to the keys from `from` to each of `rows`.
    pub fn keys(
        &self,
        formula: &Formula,
        from: Origin<'_>,
        rows: &[u32],
        keys: &mut [f64],
    ) -> Result<()> {
        thread_local!(static BUFFER: Cell<Vec<f64>> = const { Cell::new(Vec::new()) });
        if rows.is_empty() {
            return Ok(());
        }
        self.with_origin(from, |from| {
            if let Some(all) = self.as_dense() {
                formula.keys_from(from, rows.iter().map(|&row| all.row(row as usize)), keys);
                return Ok(());
            }
            let mut buffer = BUFFER.take();
            for (rows, keys) in rows.chunks(8).zip(keys.chunks_mut(8)) {
                formula.keys_from(
                    from,
                    self.read(rows, &mut buffer)?.chunks_exact(from.len()),
                    keys,
                );
            }
            BUFFER.set(buffer);
            Ok(())
        })
    }
}
