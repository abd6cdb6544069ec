//! Exact OPTICS in near-linear time.
//!
//! The result is the textbook algorithm's, bit for bit, whatever the index, the number of threads
//! or the processor. It comes from a walk over a sparse graph, the nearest neighbours plus a
//! spanning tree, which provably holds every edge that the textbook walk would take.
//!
//! ```
//! use optics_rs::{Dense, Optics};
//!
//! let values = [1., 2., 2., 5., 8., 7., 3., 6., 8., 8., 7., 3., 4., 5.];
//! let order = Optics::new(2).fit(Dense::new(&values, 2)?)?;
//! assert_eq!(order.ordering, [0, 1, 3, 6, 5, 2, 4]);
//!
//! let labels = order.plot()?.cut(&order.core_distances, 3.8)?;
//! assert_eq!(labels, [0, 0, 1, 0, 1, 0, 0]);
//! # Ok::<(), optics_rs::Error>(())
//! ```

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

mod auto;
mod data;
mod error;
mod extract;
mod graph;
mod index;
mod input;
mod metric;
mod neighbours;
mod optics;
mod ordering;
mod points;
#[cfg(feature = "python")]
mod python;
mod query;
mod runtime;
mod space;
mod spread;
mod sweep;
mod types;
mod variants;

pub use auto::{AutoFit, AutoOptics};
pub use data::Data;
pub use error::{Error, Result};
pub use extract::*;
pub use input::{Dense, DistanceFunction, MAX_ROWS, Sparse};
pub use metric::{BooleanMetric, Metric};
pub use optics::Optics;
pub use ordering::ClusterOrder;
pub use points::{Queue, RowStore, Shards};
pub use query::{
    ClusterSummary, Membership, Model, OutlierFactor, Prediction, Predictor, validity_score,
};
#[doc(hidden)]
pub use runtime::Instructions;
pub use runtime::{Accelerator, BlockHits, CodedBlock, Progress, Runtime};
#[doc(hidden)]
pub use space::SearchMethod;
pub use spread::Shard;
use types::Reserved;
pub use types::{Label, NOISE, OptionalIndex};
pub use variants::fast::FastOptics;
pub use variants::medoid::medoid;
pub use variants::subspace::*;
