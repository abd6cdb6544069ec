//! The nearest clustered rows, where no distances are left but those of the walk's own steps.

use super::Extractor;
use super::checks::{check_len, check_rows};
use crate::{Label, Result};

impl Extractor<'_> {
    /// For each row, the clustered row that is nearest along the tree of predecessors, and the sum
    /// of the reachabilities on the way. That is the row itself if it is clustered, and `None` if
    /// the tree leads to no cluster.
    ///
    /// ```
    /// use optics_rs::{Dense, Label, NOISE, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 3., 9.], 1)?)?;
    /// let nearest = order.extract().nearest_clustered(&[Label::new(0), NOISE, NOISE, Label::new(1)])?;
    /// assert_eq!(nearest[1..], [Some((0, 1.0)), Some((0, 3.0)), Some((3, 0.0))]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there is not one label for each row.
    pub fn nearest_clustered(&self, labels: &[Label]) -> Result<Vec<Option<(usize, f64)>>> {
        check_len("labels", labels.len(), self.len())?;
        check_rows("predecessor", self.predecessor, self.len())?;
        self.on_rows(|_| {
            let own = |row: usize| (!labels[row].is_noise()).then_some((row, 0.0));
            let mut nearest: Vec<_> = (0..self.len()).map(own).collect();
            let mut carry = |from: usize, to: usize, step: f64| {
                if let Some((source, length)) = nearest[from]
                    && length + step < nearest[to].map_or(f64::INFINITY, |(_, least)| least)
                {
                    nearest[to] = Some((source, length + step));
                }
            };
            // A predecessor comes first in the ordering, so one pass goes up the tree and one down.
            let links = self.ordering.iter().filter_map(|&row| {
                Some((row, self.predecessor[row].get()?, self.reachability[row]))
            });
            links.clone().rev().for_each(|(row, above, step)| carry(row, above, step));
            links.for_each(|(row, above, step)| carry(above, row, step));
            Ok(nearest)
        })
    }
}
