//! The sparse form of dense rows.

use super::Points;
use crate::Result;
use crate::input::OwnedSparse;
use crate::runtime::{Workers, memory};

impl Points<'_> {
    /// The values that are not zero, unless there are more than `most`.
    pub fn to_sparse(self, most: usize, workers: &Workers) -> Result<Option<OwnedSparse>> {
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        let mut buffer = Vec::new();
        for row in 0..self.rows() {
            let row = self.span(row..row + 1, &mut buffer)?;
            memory::grow(&mut offsets, 1)?;
            memory::grow(&mut indices, self.columns())?;
            memory::grow(&mut values, self.columns())?;
            for (column, &value) in (0..).zip(row).filter(|&(_, &value)| value != 0.0) {
                indices.push(column);
                values.push(value);
            }
            if values.len() > most {
                return Ok(None);
            }
            offsets.push(values.len());
            workers.advance(0)?;
        }
        Ok(Some(OwnedSparse::new(offsets, indices, values, self.columns())))
    }
}
