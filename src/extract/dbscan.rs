//! DBSCAN itself (Ester, Kriegel, Sander, Xu 1996), at any radius up to the fit's, in linear time.
//!
//! The core points' clusters are the runs of the plot below the radius. Any other point is a
//! border point if its cheapest offer is within the radius, and joins the point that made it.

use super::checks::{check_distances, check_radius, check_rows};
use super::extractor::in_pieces;
use super::{Clustering, Extractor, NO_NODE, Node};
use crate::Result;
use crate::metric::scale::cut_level;
use crate::runtime::memory;

impl Extractor<'_> {
    /// DBSCAN's core, border and noise points at a radius that is at most the fit's `max_eps`.
    /// The level of every node is that radius, rounded as the distances are.
    ///
    /// ```
    /// use optics_rs::{Dense, Optics};
    ///
    /// let order = Optics::new(3).fit(Dense::new(&[0., 1., 2., 9.], 1)?)?;
    /// assert_eq!(order.extract().dbscan(1.0)?.labels, [0, 0, 0, -1]);
    /// # Ok::<(), optics_rs::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `eps` is negative or NaN.
    pub fn dbscan(&self, eps: f64) -> Result<Clustering> {
        check_radius("eps", eps)?;
        self.on_rows(|workers| {
            let len = self.len();
            check_distances("border_distances", self.border_distances, len)?;
            check_rows("border_sources", self.border_sources, len)?;
            let level = cut_level(eps, &[self.reachability, self.core_distances]);

            // The pass along the plot jumps between rows, so it reads one small array only.
            const CORE: i32 = 1;
            const REACHED: i32 = 2;
            let mut runs = workers.tabulate(len, |row| {
                CORE * i32::from(self.core_distances[row] <= level)
                    + REACHED * i32::from(self.reachability[row] <= level)
            })?;
            let (mut spans, mut last) = (Vec::<[usize; 2]>::new(), 0);
            in_pieces(len, workers, |positions| {
                for position in positions {
                    let run = &mut runs[self.ordering[position]];
                    if *run == CORE {
                        spans.last_mut().into_iter().for_each(|span| span[1] = last);
                        spans.push([position; 2]);
                    }
                    last = if *run == 0 { last } else { position };
                    *run = if *run & CORE == 0 { NO_NODE } else { spans.len() as i32 - 1 };
                }
            })?;
            spans.last_mut().into_iter().for_each(|span| span[1] = last);

            let owners = workers.tabulate(len, |row| {
                let is_border = (runs[row] < 0) & (self.border_distances[row] <= level);
                let source = if is_border { self.border_sources[row].0 as usize } else { row };
                runs.get(source).copied().unwrap_or(NO_NODE)
            })?;
            let mut sizes = vec![0u32; spans.len() + 1];
            owners.iter().for_each(|&owner| sizes[(owner + 1) as usize] += 1);
            memory::expect(spans.len(), 2 * size_of::<Node>())?;
            let node = |(label, span): (usize, _)| Node {
                span,
                size: sizes[label + 1] as usize,
                level,
                label: Some(label),
                ..Node::default()
            };
            Clustering::new(owners, spans.into_iter().enumerate().map(node).collect(), workers)
        })
    }
}
