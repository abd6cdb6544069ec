//! Clusters from a cluster order.
//!
//! The extractions read either the reachability plot (`xi`, `local_maxima`, `cut`, `dbscan`) or
//! the spanning tree that the predecessors form (`linkage`, and through `condensed`, `hdbscan`,
//! `prominent` and `regroup`). None of them looks at the data. Those that measure density see equal rows as one
//! of the `points`, and give `piles` of them a finite density.

mod checks;
mod clustering;
mod condensed;
mod cut;
mod dbscan;
mod exemplars;
mod extractor;
mod hdbscan;
mod linkage;
mod local_maxima;
mod paths;
mod piles;
mod plot;
mod points;
mod prominent;
mod regroup;
mod significance;
mod spanning;
mod spans;
mod xi;

pub use clustering::{Clustering, Node};
pub use extractor::Extractor;
pub use hdbscan::{Hdbscan, Selection};
pub use linkage::Merge;
pub use plot::Plot;
pub use significance::Valley;
#[cfg(feature = "python")]
pub(crate) use significance::significances;
pub use xi::{Xi, XiClusters};

/// The owner of a row that is in no node.
const NO_NODE: i32 = -1;
