//! The single-linkage dendrogram of mutual reachability, in SciPy's form.

use super::Extractor;
use super::checks::check_rows;
use super::extractor::STEPS_PER_REPORT;
use super::spanning::{cycle, sorted_links};
use crate::Result;
use crate::runtime::{Workers, memory};

/// One step of a dendrogram over `n` rows. Step `i` makes the group numbered `n + i`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Merge {
    /// The two rows or groups that merge, the lower number first.
    pub parts: [usize; 2],
    /// Their distance; infinite if nothing within the fit's `max_eps` joins them.
    pub level: f64,
    /// The number of rows in the two.
    pub size: usize,
}

impl Extractor<'_> {
    /// The `n - 1` merges of single linkage on mutual reachability, lowest first.
    ///
    /// ```
    /// use optics_rs::{Dense, Merge, Optics};
    ///
    /// let order = Optics::new(2).fit(Dense::new(&[0., 1., 5.], 1)?)?;
    /// assert_eq!(order.extract().linkage()?[1], Merge { parts: [2, 3], level: 4.0, size: 3 });
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only as every [`Extractor`] method.
    pub fn linkage(&self) -> Result<Vec<Merge>> {
        self.on_rows(|workers| {
            check_rows("predecessor", self.predecessor, self.len())?;
            let links = sorted_links(self.len(), |row| self.link(row), workers)?;
            memory::expect(self.len(), size_of::<Set>() + size_of::<Merge>())?;
            let alone = |row| Set { leader: row, size: 1, number: row };
            let mut dendrogram = Dendrogram {
                sets: workers.tabulate(self.len(), |row| alone(row as u32))?,
                merges: Vec::with_capacity(self.len() - 1),
            };
            for link in links {
                dendrogram.merge(link.ends, link.level, workers)?;
            }
            for row in 0..self.len() as u32 {
                if dendrogram.sets[row as usize].leader == row && dendrogram.leader(0) != row {
                    dendrogram.merge([0, row], f64::INFINITY, workers)?;
                }
            }
            Ok(dendrogram.merges)
        })
    }
}

/// A row's entry in a union-find forest. Only a leader's size and number mean anything.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Set {
    leader: u32,
    size: u32,
    number: u32,
}

struct Dendrogram {
    sets: Vec<Set>,
    merges: Vec<Merge>,
}

impl Dendrogram {
    fn leader(&self, mut row: u32) -> u32 {
        while self.sets[row as usize].leader != row {
            row = self.sets[row as usize].leader;
        }
        row
    }

    fn merge(&mut self, rows: [u32; 2], level: f64, workers: &Workers) -> Result<()> {
        let [a, b] = rows.map(|row| self.sets[self.leader(row) as usize]);
        if a.leader == b.leader {
            return Err(cycle());
        }
        let (larger, smaller) = if a.size >= b.size { (a, b) } else { (b, a) };
        let (size, number) = (a.size + b.size, (self.sets.len() + self.merges.len()) as u32);
        self.sets[smaller.leader as usize].leader = larger.leader;
        self.sets[larger.leader as usize] = Set { size, number, ..larger };
        let parts = [a.number.min(b.number) as usize, a.number.max(b.number) as usize];
        self.merges.push(Merge { parts, level, size: size as usize });
        if self.merges.len().is_multiple_of(STEPS_PER_REPORT) { workers.advance(0) } else { Ok(()) }
    }
}
