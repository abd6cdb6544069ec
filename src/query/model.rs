//! One clustering of a fit, as a model for further rows.

use std::sync::{Arc, OnceLock};

use super::{Clusters, Densities, Fitted, Membership, OutlierFactor, Voters, validity_score};
use crate::error::ensure;
use crate::{ClusterOrder, Clustering, Data, Extractor, Label, Optics, Result};

/// A fit with one of its clusterings. It borrows the data, and keeps the indexes that it needs.
///
/// New rows are in the form of the fitted data, and precomputed distances have a column for each
/// fitted row. Every method fails if the rows are unusable, memory runs out, or the monitor says stop.
///
/// ```
/// use optics_rs::{Dense, Label, Model, NOISE, Optics};
///
/// let rows = Dense::new(&[0., 1., 2., 10., 11., 12., 30.], 1)?;
/// let optics = Optics::new(3);
/// let order = optics.fit(rows)?;
/// let clustering = order.extract().dbscan(2.0)?;
/// let model = Model::new(optics, rows, &order, &clustering)?;
/// assert_eq!(model.assign_noise()?, [0, 0, 0, 1, 1, 1, 1]);
/// assert_eq!(model.exemplars(1)?, [[1], [4]]);
/// assert_eq!((model.summary()?[1].size, model.summary()?[1].exemplar), (3, Some(4)));
/// let labels = model.predict(rows)?;
/// let score = optics_rs::validity_score(rows, &labels, None, optics.runtime)?;
/// assert_eq!(model.score(rows, None)?, score);
///
/// let new = Dense::new(&[1.5, -19.0], 1)?;
/// assert_eq!(model.predict(new)?, [Label::new(0), NOISE]);
/// assert_eq!(model.predict_likeliest(new)?, [0, 0]);
/// assert!(model.membership_of(new)?.row(1).all(|(_, value)| value < 0.1));
///
/// let second = clustering.keep(&[1])?;
/// assert_eq!(model.with_clustering(&second)?.predict(new)?, [NOISE; 2]);
/// # Ok::<(), optics_rs::Error>(())
/// ```
pub struct Model<'a> {
    fit: Arc<Fit<'a>>,
    clustering: &'a Clustering,
    /// By label.
    levels: Vec<f64>,
    /// [`Clusters::row_levels`].
    row_levels: Vec<f64>,
    voters: OnceLock<Voters>,
}

/// One cluster in [`Model::summary`].
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ClusterSummary {
    /// The number of rows with its label.
    pub size: usize,
    /// The sum of their sample weights.
    pub weight: f64,
    /// The distance at which they hold together.
    pub level: f64,
    /// The most typical of them, unless there are none.
    pub exemplar: Option<usize>,
    /// Its place in [`Clustering::nodes`].
    pub node: usize,
}

/// What the models of one fit share.
struct Fit<'a> {
    optics: Optics<'a>,
    data: Data<'a>,
    order: &'a ClusterOrder,
    index: Fitted,
    /// For OPTICS-OF and for LOF.
    densities: [OnceLock<Densities>; 2],
}

impl<'a> Model<'a> {
    /// `optics` gives the `max_eps` of the fit, and how to run. `min_samples` and the weights are
    /// those of the order, so `Optics::new(1)` will do for a fit of [`AutoOptics`](crate::AutoOptics).
    ///
    /// # Errors
    /// If the data is unusable, or the order or the clustering has another number of rows.
    pub fn new(
        optics: Optics<'a>,
        data: impl Into<Data<'a>>,
        order: &'a ClusterOrder,
        clustering: &'a Clustering,
    ) -> Result<Self> {
        let (data, sample_weight) = (data.into(), order.sample_weight.as_deref());
        let optics = Optics { min_samples: order.min_samples, sample_weight, ..optics };
        let index = optics.runtime.run(data.size(), |workers| {
            Fitted::open(data.features().map(|_| data), &optics, &order.core_distances, workers)
        })?;
        let fit = Fit { optics, data, order, index, densities: Default::default() };
        Self::of(Arc::new(fit), clustering)
    }

    /// The model of another clustering of the same fit. It shares the index.
    ///
    /// # Errors
    /// If the clustering has another number of rows.
    pub fn with_clustering(&self, clustering: &'a Clustering) -> Result<Self> {
        Self::of(self.fit.clone(), clustering)
    }

    fn of(fit: Arc<Fit<'a>>, clustering: &'a Clustering) -> Result<Self> {
        let (labels, rows) = (&clustering.labels, fit.data.rows());
        ensure!(
            labels.len() == rows,
            "the clustering has {} rows, but the fit {rows}",
            labels.len()
        );
        Ok(Self {
            fit,
            clustering,
            levels: clustering.levels(),
            row_levels: clustering.row_levels(),
            voters: OnceLock::new(),
        })
    }

    /// The clusters that new rows would join, or [`NOISE`](crate::NOISE). See
    /// [`Prediction::labels`](crate::Prediction::labels).
    pub fn predict<'d>(&self, rows: impl Into<Data<'d>>) -> Result<Vec<Label>> {
        let Fit { index, optics, .. } = &*self.fit;
        let offers = index.predict(self.features(), rows.into(), optics.runtime)?;
        offers.labels_in(self.clusters())
    }

    /// [`Self::predict`], with the noise in its likeliest cluster.
    pub fn predict_likeliest<'d>(&self, rows: impl Into<Data<'d>>) -> Result<Vec<Label>> {
        let Fit { index, optics, .. } = &*self.fit;
        self.voters()?.predict(index, self.features(), rows.into(), self.clusters(), optics.runtime)
    }

    /// The labels of the fitted rows, with the noise in its likeliest cluster: the winner of a vote
    /// of the nearest clustered rows, in which the nearer have more say.
    pub fn assign_noise(&self) -> Result<Vec<Label>> {
        self.voters()?.assign(
            self.features(),
            self.fit.data,
            &self.clustering.labels,
            self.fit.optics.runtime,
        )
    }

    /// How firmly each fitted row belongs to each cluster.
    pub fn membership(&self) -> Result<Membership> {
        let Fit { data, optics, .. } = *self.fit;
        self.voters()?.membership(self.features(), data, &self.clustering.labels, optics.runtime)
    }

    /// How firmly each new row belongs to each cluster.
    pub fn membership_of<'d>(&self, rows: impl Into<Data<'d>>) -> Result<Membership> {
        let (rows, runtime) = (rows.into(), self.fit.optics.runtime);
        self.voters()?.membership(self.features(), rows, &self.predict(rows)?, runtime)
    }

    /// The `n` most typical rows of each cluster. See [`Extractor::exemplars`].
    pub fn exemplars(&self, n: usize) -> Result<Vec<Vec<usize>>> {
        self.extractor().exemplars(&self.clustering.labels, self.levels.len(), n)
    }

    /// The facts of each cluster, by label. For their significance, see
    /// [`Clustering::significances`].
    pub fn summary(&self) -> Result<Vec<ClusterSummary>> {
        let (exemplars, weights) = (self.exemplars(1)?, self.fit.optics.sample_weight);
        let labelled = self.clustering.nodes.iter().enumerate();
        let mut labelled: Vec<_> =
            labelled.filter_map(|(at, node)| Some((node.label?, at))).collect();
        labelled.sort_unstable();
        let empty = |(label, node): (usize, usize)| ClusterSummary {
            size: 0,
            weight: 0.0,
            level: self.levels[label],
            exemplar: exemplars[label].first().copied(),
            node,
        };
        let mut clusters: Vec<_> = labelled.into_iter().map(empty).collect();
        for (row, label) in self.clustering.labels.iter().enumerate() {
            if let Some(label) = label.cluster() {
                clusters[label].size += 1;
                clusters[label].weight += weights.map_or(1.0, |weights| weights[row]);
            }
        }
        Ok(clusters)
    }

    /// The [`validity_score`] of some rows and their predicted labels. Precomputed distances must
    /// be those of the fit.
    pub fn score<'d>(
        &self,
        rows: impl Into<Data<'d>>,
        sample_weight: Option<&[f64]>,
    ) -> Result<f64> {
        let rows = rows.into();
        validity_score(rows, &self.predict(rows)?, sample_weight, self.fit.optics.runtime)
    }

    /// The outlier factors of new rows, on the scale of [`Optics::outlier_factors`].
    pub fn outlier_factors_of<'d>(
        &self,
        rows: impl Into<Data<'d>>,
        factor: OutlierFactor,
    ) -> Result<Vec<f64>> {
        let Fit { optics, data, index, densities, .. } = &*self.fit;
        let densities = get_or_try(&densities[usize::from(factor == OutlierFactor::Lof)], || {
            let unlimited = Optics { max_eps: f64::INFINITY, ..*optics };
            unlimited.factors_in(Some(&index.space), *data, factor, None).map(|found| found.1)
        })?;
        index.factors(self.features(), rows.into(), densities, optics.runtime)
    }

    /// The GLOSH scores of new rows. See [`Extractor::glosh_of`].
    pub fn glosh_of<'d>(
        &self,
        rows: impl Into<Data<'d>>,
        min_cluster_size: usize,
    ) -> Result<Vec<f64>> {
        let Fit { index, optics, .. } = &*self.fit;
        let (nearest, distances) = index.nearest(self.features(), rows.into(), optics.runtime)?;
        self.extractor().glosh_of(&nearest, &distances, min_cluster_size)
    }

    fn clusters(&self) -> Clusters<'_> {
        Clusters {
            labels: &self.clustering.labels,
            levels: &self.levels,
            row_levels: &self.row_levels,
            first_copies: &self.fit.order.first_copies,
        }
    }

    fn extractor(&self) -> Extractor<'_> {
        Extractor { runtime: self.fit.optics.runtime, ..self.fit.order.extract() }
    }

    fn features(&self) -> Option<Data<'a>> {
        self.fit.data.features().map(|_| self.fit.data)
    }

    fn voters(&self) -> Result<&Voters> {
        let Optics { sample_weight, runtime, .. } = self.fit.optics;
        get_or_try(&self.voters, || {
            Voters::new(
                self.features(),
                &self.clustering.labels,
                &self.levels,
                sample_weight,
                runtime,
            )
        })
    }
}

/// Fills an empty cell, unless that fails. No thread waits for another, which may be interrupted.
pub(crate) fn get_or_try<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
