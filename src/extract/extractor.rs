//! The entry point to the extractions that give a [`Clustering`](super::Clustering).

use std::ops::Range;

use super::Plot;
use super::checks::{check_distances, check_ordering};
use crate::input::check_row_count;
use crate::runtime::{Workers, memory, spans};
use crate::{ClusterOrder, OptionalIndex, Reserved, Result, Runtime};

/// Steps of a serial pass between two reports of progress: about a millisecond's worth.
pub(super) const STEPS_PER_REPORT: usize = 1 << 15;

/// A view of the arrays of a [`ClusterOrder`], from which clusters are extracted.
///
/// A `min_cluster_size` counts weight, except under xi. Every method fails if the arrays are not
/// those of an order, memory runs out, or the monitor stops it.
///
/// ```
/// use optics_rs::{Dense, Extractor, Optics, Runtime};
///
/// let order = Optics::new(2).fit(Dense::new(&[0., 1., 2., 10., 11., 12.], 1)?)?;
/// let runtime = Runtime { threads: Some(1), ..Runtime::default() };
/// let clustering = Extractor { runtime, ..order.extract() }.dbscan(1.5)?;
/// assert_eq!(clustering.labels, [0, 0, 0, 1, 1, 1]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Extractor<'a> {
    /// [`ClusterOrder::ordering`].
    pub ordering: &'a [usize],
    /// [`ClusterOrder::core_distances`].
    pub core_distances: &'a [f64],
    /// [`ClusterOrder::reachability`].
    pub reachability: &'a [f64],
    /// [`ClusterOrder::predecessor`].
    pub predecessor: &'a [OptionalIndex],
    /// [`ClusterOrder::border_distances`]. Only [`Self::dbscan`] reads them.
    pub border_distances: &'a [f64],
    /// [`ClusterOrder::border_sources`]. Only [`Self::dbscan`] reads them.
    pub border_sources: &'a [OptionalIndex],
    /// [`ClusterOrder::first_copies`].
    pub first_copies: &'a [u32],
    /// [`ClusterOrder::min_samples`].
    pub min_samples: usize,
    /// [`ClusterOrder::sample_weight`].
    pub sample_weight: Option<&'a [f64]>,
    /// Threads and progress.
    pub runtime: Runtime<'a>,
    #[doc(hidden)]
    pub reserved: Reserved,
}

impl ClusterOrder {
    /// The extractions from this order, on every available core.
    pub fn extract(&self) -> Extractor<'_> {
        Extractor {
            ordering: &self.ordering,
            core_distances: &self.core_distances,
            reachability: &self.reachability,
            predecessor: &self.predecessor,
            border_distances: &self.border_distances,
            border_sources: &self.border_sources,
            first_copies: &self.first_copies,
            min_samples: self.min_samples,
            sample_weight: self.sample_weight.as_deref(),
            runtime: Runtime::default(),
            reserved: Reserved,
        }
    }
}

impl Extractor<'_> {
    pub(super) fn len(&self) -> usize {
        self.ordering.len()
    }

    fn run<T>(&self, job: impl FnOnce(&Workers) -> Result<T>) -> Result<T> {
        check_row_count(self.len())?;
        // A row costs some nanoseconds here, where a value of the data costs a fit hundreds.
        self.runtime.run(self.len() / 16, |workers| {
            workers.begin("extraction", 0);
            job(workers)
        })
    }

    pub(super) fn on_plot<T>(&self, job: impl FnOnce(Plot, &Workers) -> Result<T>) -> Result<T> {
        self.run(|workers| {
            let plot = Plot::on(workers, self.ordering, self.reachability)?;
            workers.advance(0)?;
            job(plot, workers)
        })
    }

    /// Runs `job` once the ordering, the reachability and the core distances are checked.
    pub(super) fn on_rows<T>(&self, job: impl FnOnce(&Workers) -> Result<T>) -> Result<T> {
        self.run(|workers| self.check().and_then(|()| job(workers)))
    }

    pub(super) fn check(&self) -> Result<()> {
        memory::expect(self.len(), 64)?;
        check_ordering(self.ordering)?;
        check_distances("reachability", self.reachability, self.len())?;
        check_distances("core_distances", self.core_distances, self.len())
    }
}

/// A serial pass over `0..len`, in pieces between which it can be interrupted.
pub(super) fn in_pieces(
    len: usize,
    workers: &Workers,
    mut pass: impl FnMut(Range<usize>),
) -> Result<()> {
    spans(len, STEPS_PER_REPORT).try_for_each(|piece| {
        pass(piece);
        workers.advance(0)
    })
}
