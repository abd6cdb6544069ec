//! The exact fit, which is made only if something needs it.

use std::cell::OnceCell;

use crate::input::NONE;
use crate::runtime::Workers;
use crate::space::View;
use crate::{ClusterOrder, Optics, Result};

pub(super) struct Exact<'a> {
    optics: Optics<'a>,
    space: &'a View<'a>,
    workers: &'a Workers<'a>,
    order: OnceCell<ClusterOrder>,
}

impl<'a> Exact<'a> {
    pub fn new(optics: Optics<'a>, space: &'a View, workers: &'a Workers) -> Self {
        Self { optics, space, workers, order: OnceCell::new() }
    }

    pub fn order(&self) -> Result<&ClusterOrder> {
        if let Some(order) = self.order.get() {
            return Ok(order);
        }
        let order = self.optics.order(self.space, self.optics.min_samples, self.workers)?;
        self.workers.begin("clusters", 0);
        Ok(self.order.get_or_init(|| order))
    }

    /// [`ClusterOrder::first_copies`], where distinct points may be copies. An index has made them
    /// one point already, and then this is empty.
    pub fn first_copies(&self) -> Result<&[u32]> {
        Ok(if self.space.search.index().is_some() { &[] } else { &self.order()?.first_copies })
    }

    /// The links of a spanning tree: pairs of points, with their distances in the metric's unit.
    pub fn spanning(&self) -> Result<impl Iterator<Item = ([usize; 2], f64)>> {
        let (order, points) = (self.order()?, &self.space.groups.points);
        let links = points.iter().zip(&order.predecessor).zip(&order.reachability);
        Ok(links.filter_map(|((&point, &from), &distance)| {
            Some(([point as usize, points[from.get()?] as usize], distance))
        }))
    }

    /// Makes the first copies of another order of this space complete.
    pub fn mark_copies(&self, order: &mut ClusterOrder) -> Result<()> {
        let copies = self.first_copies()?;
        if !copies.is_empty() {
            let mut firsts = self.workers.tabulate(copies.len(), |_| NONE)?;
            order.ordering.iter().rev().for_each(|&row| firsts[copies[row] as usize] = row as u32);
            order.first_copies =
                self.workers.tabulate(copies.len(), |row| firsts[copies[row] as usize])?;
        }
        Ok(())
    }
}
