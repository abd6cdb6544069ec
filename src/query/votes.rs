//! The likeliest cluster of any row, and its membership of each: a vote of the nearest clustered rows.
//!
//! The nearest 21 vote. A voter's *nearness* is how much nearer it is than the last, as a share of the
//! last one's distance (Dudani 1976). So the last has no say, and it does not matter which of several
//! tied rows that is. If all are equally far, their weights alone decide.
//!
//! For the likeliest cluster, a vote counts the square of its nearness, over the root of its
//! cluster's weight. Without that root, a large cluster would outvote a small one by numbers alone.
//!
//! Memberships start from each cluster's *share* of the plain nearness. The odds against a row's own
//! cluster are the product of three things: the share of its rivals, plus a tenth for noise; the
//! row's *remoteness*, which is its distance to that cluster's voters as a multiple of the level; and
//! the cluster's weight as a multiple of the mean, since a heavy one is more often several groups
//! merged. Far beyond the level, all of a row's memberships fade.
//!
//! The clustered rows get an index of their own. In that of the fit, a search from deep in the noise
//! would have to wade through all the noise on its way.

use super::fitted::{Fitted, Near};
use super::predict::Clusters;
use super::selection::{map_queries, with_rows};
use crate::error::ensure;
use crate::input::check_row_count;
use crate::neighbours::Run;
use crate::points::Masses;
use crate::runtime::memory;
use crate::{Data, Label, NOISE, Optics, Result, Runtime};

/// The weight of the rows that vote. From 11 to 41 they place noise about equally well, and more of
/// them grade it better. `benches/queries.py` measures this constant and the next three.
const VOTERS: usize = 21;

/// The share of the votes that noise gets on top, so that a row with no rival is still graded.
const NOISE_SHARE: f64 = 0.1;

/// The remoteness at which memberships have faded to half. Among embeddings, rows that are rightly
/// placed are often at 2.
const HALF_FADED: f64 = 4.0;

/// A cluster's weight changes the odds by at most this factor, so that the heart of a huge cluster
/// keeps a high membership beside many tiny ones.
const MOST_CORRECTION: f64 = 16.0;

/// No remoteness counts as more than this, so that a membership stays above zero.
const MOST_REMOTE: f64 = 1e30;

/// A row's own cluster gets at least this multiple of any other's share.
const LEAD: f64 = 1.0 + 1e-6;

/// From this share of noise, new rows vote first. A search of the few clustered rows for all new ones
/// then costs less than that of all fitted rows which it saves (`benches/queries.py`, `speed`).
const MUCH_NOISE: f64 = 1.0 / 3.0;

/// How firmly each row belongs to each cluster, as a sparse matrix of rows by clusters.
///
/// A row sums to at most 1, and the rest is noise. Its largest entry is at its own label, or at its
/// likeliest cluster if it has none.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Membership {
    /// The entries of row `r` are at `offsets[r]..offsets[r + 1]`.
    pub offsets: Vec<usize>,
    /// By entry. They ascend within a row.
    pub labels: Vec<u32>,
    /// By entry.
    pub values: Vec<f64>,
}

impl Membership {
    /// The labels of the clusters that a row belongs to, each with its membership.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let entries = self.offsets[row]..self.offsets[row + 1];
        entries.map(|entry| (self.labels[entry] as usize, self.values[entry]))
    }
}

/// What one cluster gets of something.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Share {
    label: u32,
    value: f64,
}

/// The clustered rows of a fit.
pub(crate) struct Voters {
    /// Those with weight, in ascending order.
    rows: Vec<u32>,
    /// The number of fitted rows.
    among: usize,
    /// `None` if there are no clusters.
    index: Option<Fitted>,
    /// By place in `rows`, for the first of equal ones: the labels of them all, with their weights.
    ballots: Run<Share>,
    /// By label.
    levels: Vec<f64>,
    /// By label: its weight, as a multiple of the mean.
    weights: Vec<f64>,
}

impl Voters {
    /// `levels` is by label. Without the fitted `features`, rows will come as distances.
    pub fn new(
        features: Option<Data>,
        labels: &[Label],
        levels: &[f64],
        sample_weight: Option<&[f64]>,
        runtime: Runtime,
    ) -> Result<Self> {
        check_labels(labels, features.map_or(labels.len(), |data| data.rows()), levels)?;
        memory::expect(labels.len(), 64)?;
        let masses = Masses::of_rows(sample_weight, labels.len())?;
        let clustered = || (0..labels.len() as u32).filter(|&row| !labels[row as usize].is_noise());
        let total = clustered().map(|row| masses.of(row)).sum::<f64>() / masses.of_weight(1);
        // Clusters that weigh next to nothing must still be found, so then all their rows count.
        let masses = if total >= 1.0 { masses } else { Masses::equal(labels.len()) };
        let rows: Vec<u32> = clustered().filter(|&row| masses.of(row) > 0.0).collect();
        let weights: Vec<f64> =
            rows.iter().map(|&row| masses.of(row) / masses.of_weight(1)).collect();
        let ballot =
            |at: usize| Share { label: labels[rows[at] as usize].0 as u32, value: weights[at] };

        let mut sums = vec![0.0; levels.len()];
        (0..rows.len()).map(ballot).for_each(|own| sums[own.label as usize] += own.value);
        let total: f64 = sums.iter().sum();
        sums.iter_mut().for_each(|sum| *sum *= levels.len() as f64 / total);

        let optics = Optics {
            sample_weight: (!masses.are_equal()).then_some(&weights),
            ..Optics::new(VOTERS.min(total as usize))
        };
        let open = |features: Option<Data>| {
            runtime.run(features.map_or(0, |data| data.size()), |workers| {
                Fitted::open(features, &optics, &vec![0.0; rows.len()], workers).map(Some)
            })
        };
        let index = match features {
            _ if rows.is_empty() => None,
            Some(data) => with_rows(data, &rows, &[], |data| open(Some(data)))?,
            None => open(None)?,
        };
        let ballots = match index.as_ref().map(|index| &index.space.groups) {
            Some(groups) => {
                let first = |at: usize| groups.first_rows[groups.points[at] as usize] as usize;
                merged(Run::grouped(
                    rows.len(),
                    (0..rows.len()).map(|at| (first(at), ballot(at))),
                )?)?
            }
            None => Run::new(0),
        };
        Ok(Self { rows, among: labels.len(), index, ballots, levels: levels.into(), weights: sums })
    }

    /// The `labels` of the `queries`, with the noise in its likeliest cluster. A row stays noise only
    /// if no clustered row is at a finite distance.
    pub fn assign(
        &self,
        features: Option<Data>,
        queries: Data,
        labels: &[Label],
        runtime: Runtime,
    ) -> Result<Vec<Label>> {
        check_labels(labels, queries.rows(), &self.levels)?;
        memory::expect(labels.len(), 24)?;
        let noise: Vec<u32> =
            (0..labels.len() as u32).filter(|&row| labels[row as usize] == NOISE).collect();
        let likeliest = |_, list: &[Near]| self.likeliest(list);
        let mut labels = labels.to_vec();
        for (&row, label) in
            noise.iter().zip(self.poll(features, queries, &noise, runtime, likeliest)?)
        {
            labels[row as usize] = label.map(|label| label as usize).into();
        }
        Ok(labels)
    }

    /// [`Self::assign`] of the labels that `fitted` predicts for the `queries`.
    pub fn predict(
        &self,
        fitted: &Fitted,
        features: Option<Data>,
        queries: Data,
        clusters: Clusters,
        runtime: Runtime,
    ) -> Result<Vec<Label>> {
        let labels = clusters.labels;
        let joined =
            |queries: Data| fitted.predict(features, queries, runtime)?.labels_in(clusters);
        check_labels(labels, fitted.core_distances.len(), &self.levels)?;
        ensure!(labels.len() == self.among, "the voters are of another fit");
        let clustered = labels.iter().filter(|label| !label.is_noise()).count();
        let votes_first = features.is_some()
            && self.index.is_some()
            && self.rows.len() == clustered
            && clustered as f64 <= (1.0 - MUCH_NOISE) * labels.len() as f64;
        if !votes_first || queries.rows() == 0 {
            return self.assign(features, queries, &joined(queries)?, runtime);
        }
        check_row_count(queries.rows())?;
        memory::expect(queries.rows(), 32)?;
        let mut rows: Vec<u32> = (0..queries.rows() as u32).collect();
        let highest = self.levels.iter().copied().fold(0.0, f64::max);
        let votes = self.poll(features, queries, &rows, runtime, |_, list| {
            let winner = self.likeliest(list);
            (winner, self.may_join_a_rival(list, winner, fitted, highest))
        })?;
        let mut placed: Vec<Label> =
            votes.iter().map(|vote| vote.0.map(|label| label as usize).into()).collect();
        rows.retain(|&row| votes[row as usize].1);
        if !rows.is_empty() {
            let found = map_queries(queries, &rows, &[], |_, queries| joined(queries))?;
            let found = rows.iter().zip(found).filter(|&(_, label)| label != NOISE);
            found.for_each(|(&row, label)| placed[row as usize] = label);
        }
        Ok(placed)
    }

    /// Whether a row with these voters could be predicted in another cluster than the `winner`.
    ///
    /// That takes a rival's row that equals it, or whose offer is the cheapest and within its level.
    /// An offer is no less than its distance, so a row beyond the voters is ruled out by a voter
    /// whose offer is less than the last one's distance, or if that exceeds the `highest` level.
    fn may_join_a_rival(
        &self,
        list: &[Near],
        winner: Option<u32>,
        fitted: &Fitted,
        highest: f64,
    ) -> bool {
        // Offers are rounded, and so may tie where their distances do not.
        let loose = |level: f64| level * (1.0 + 1e-9) + 1e-14;
        let last = list.iter().map(|near| near.distance).fold(0.0, f64::max);
        let equal = fitted.space.scale.distance(fitted.offerers.zero_key);
        let offering = list.iter().filter(|near| loose(near.distance) <= fitted.max_eps);
        let offer =
            |near: &Near| near.distance.max(fitted.core_distances[self.rows[near.row] as usize]);
        let is_rival = |near: &Near| {
            self.ballots.list(near.row).iter().any(|ballot| {
                let level = self.levels[ballot.label as usize];
                Some(ballot.label) != winner && near.distance <= loose(level.max(equal))
            })
        };
        loose(offering.map(offer).fold(highest, f64::min).max(equal)) >= last
            || list.iter().any(is_rival)
    }

    /// The membership of the `queries`, whose own `labels` these are.
    pub fn membership(
        &self,
        features: Option<Data>,
        queries: Data,
        labels: &[Label],
        runtime: Runtime,
    ) -> Result<Membership> {
        check_labels(labels, queries.rows(), &self.levels)?;
        memory::expect(labels.len(), 64)?;
        let all: Vec<u32> = (0..labels.len() as u32).collect();
        let shares = |row: usize, list: &[Near]| self.shares(list, labels[row].0.try_into().ok());
        let found = self.poll(features, queries, &all, runtime, shares)?;
        memory::expect(found.iter().map(Vec::len).sum(), size_of::<Share>())?;
        let mut offsets = vec![0; labels.len() + 1];
        found.iter().enumerate().for_each(|(row, own)| offsets[row + 1] = offsets[row] + own.len());
        let (labels, values) = found.iter().flatten().map(|at| (at.label, at.value)).unzip();
        Ok(Membership { offsets, labels, values })
    }

    /// `value` of the voters around each of some `rows` of the queries; nothing if there are none.
    fn poll<T: Send + Sync>(
        &self,
        features: Option<Data>,
        queries: Data,
        rows: &[u32],
        runtime: Runtime,
        value: impl Fn(usize, &[Near]) -> T + Sync,
    ) -> Result<Vec<T>> {
        queries.check_targets(self.among)?;
        let Some(index) = self.index.as_ref().filter(|_| !rows.is_empty()) else {
            return Ok(Vec::new());
        };
        map_queries(queries, rows, &self.rows, |rows, queries| {
            let value = |at: usize, list: &[Near]| value(rows[at] as usize, list);
            let search = |voters: Option<Data>| {
                index.map_neighbourhoods(voters, queries, VOTERS, runtime, value)
            };
            // An index of sparse features holds them itself.
            match features.filter(|data| data.points().is_some()) {
                Some(data) => with_rows(data, &self.rows, &[], |voters| search(Some(voters))),
                None => search(None),
            }
        })
    }

    /// The ballots of these voters that have a say, each with its nearness and its distance.
    fn votes(&self, list: &[Near]) -> impl Iterator<Item = (Share, f64, f64)> {
        let last = list.iter().map(|near| near.distance).fold(0.0, f64::max);
        let are_tied = list.iter().all(|near| near.distance == last);
        list.iter().filter(move |near| are_tied || near.distance < last).flat_map(move |near| {
            let nearness = if are_tied { 1.0 } else { (last - near.distance) / last };
            self.ballots.list(near.row).iter().map(move |&ballot| (ballot, nearness, near.distance))
        })
    }

    /// The winner of the vote. Of equal ones, the lowest label wins.
    fn likeliest(&self, list: &[Near]) -> Option<u32> {
        let mut sums = Vec::new();
        for (ballot, nearness, _) in self.votes(list) {
            *value_of(&mut sums, ballot.label) += ballot.value * nearness * nearness;
        }
        sums.iter_mut().for_each(|sum| sum.value /= self.weights[sum.label as usize].sqrt());
        sums.iter().rev().max_by(|a, b| a.value.total_cmp(&b.value)).map(|sum| sum.label)
    }

    /// The memberships of one row, given its voters and its label.
    fn shares(&self, list: &[Near], label: Option<u32>) -> Vec<Share> {
        let Some(own) = label.or_else(|| self.likeliest(list)) else { return Vec::new() };
        let (mut shares, mut total, mut distances) = (Vec::new(), 0.0, 0.0);
        for (ballot, nearness, distance) in self.votes(list) {
            let say = ballot.value * nearness;
            *value_of(&mut shares, ballot.label) += say;
            total += say;
            distances += if ballot.label == own { say * distance } else { 0.0 };
        }
        // `max` passes over the NaN of two zeros, or of a cluster without a voter.
        let level = self.levels[own as usize];
        let remoteness = (distances / *value_of(&mut shares, own) / level).max(0.0);
        let remoteness = if remoteness < MOST_REMOTE { remoteness } else { MOST_REMOTE };
        shares.iter_mut().for_each(|share| share.value /= total);

        let rivals = shares.iter().filter(|share| share.label != own).map(|share| share.value);
        let (best, others) = (rivals.clone().fold(0.0, f64::max), rivals.sum::<f64>());
        // A row without any voter has only its label to go by.
        let support = if total > 0.0 { value_of(&mut shares, own).max(LEAD * best) } else { 1.0 };
        let heaviness = self.weights[own as usize].clamp(MOST_CORRECTION.recip(), MOST_CORRECTION);
        let doubt = if *value_of(&mut shares, own) > 0.0 { remoteness * heaviness } else { 1.0 };
        // The margin keeps the sum of a row below 1, in whichever order it is rounded.
        let margin = 1.0 + 2.0 * (shares.len() - 1) as f64 * f64::EPSILON;
        let fading = 1.0 + (remoteness / HALF_FADED).powi(4);
        let whole = (support + (others + NOISE_SHARE) * doubt) * fading * margin;
        for share in &mut shares {
            let part = if share.label == own { support } else { share.value * doubt.min(1.0) };
            share.value = part / whole;
        }
        shares.retain(|share| share.value > 0.0);
        shares
    }
}

fn check_labels(labels: &[Label], rows: usize, levels: &[f64]) -> Result<()> {
    ensure!(labels.len() == rows, "there are {} labels for {rows} rows", labels.len());
    ensure!(
        labels.iter().all(|label| label.cluster() < Some(levels.len())),
        "there must be a level for each label"
    );
    Ok(())
}

/// The value of a label among shares that are in the order of their labels. A new one starts at zero.
fn value_of(shares: &mut Vec<Share>, label: u32) -> &mut f64 {
    let at = shares.partition_point(|share| share.label < label);
    if shares.get(at).is_none_or(|share| share.label != label) {
        shares.insert(at, Share { label, value: 0.0 });
    }
    &mut shares[at].value
}

/// The same lists with one share for each label, so that a pile costs no more than one row.
fn merged(lists: Run<Share>) -> Result<Run<Share>> {
    let (count, mut shares) = (lists.offsets.len() - 1, Vec::new());
    let mut merged = Run::new(count);
    for list in 0..count {
        lists.list(list).iter().for_each(|at| *value_of(&mut shares, at.label) += at.value);
        merged.push(shares.len(), shares.drain(..))?;
    }
    Ok(merged)
}
