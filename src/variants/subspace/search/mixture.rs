//! A mixture of flats and noise, and the greedy search for it.
//!
//! The mixture starts as even noise. In each round, many first guesses grow into candidates, each
//! by expectation maximisation against the mixture as it stands. Those that add more to the
//! log-likelihood than they cost are taken in. Then all components are fitted again together, and
//! those that no longer pay are dropped. So a component that spans several flats gives way to them.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Orientation;
use super::component::{Component, Member, summed_shares, whole};
use super::frame::Sample;
use super::layers::layers;
use super::seeds::Seeder;
use crate::Result;
use crate::runtime::{Workers, memory, spans};

/// A row whose log-odds for a component are below this is no member of it.
const LEAST_ODDS: f64 = -4.5;

/// A term of a sum is left out if its logarithm is so far below that of the greatest.
const NEGLIGIBLE: f64 = -12.0;

/// The most steps in which a candidate grows.
const MOST_STEPS: usize = 30;

/// The most components, which bounds the time on data that no few flats explain.
const MOST_COMPONENTS: usize = 100;

/// What each row must gain from a component that only refines the shape of a flat that is already
/// known. Two Gaussians in place of one gain 0.1 on an even spread.
const REFINEMENT: f64 = 0.25;

/// How long a search goes on.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    /// First guesses among the flats in each round. The noise gets at least as many.
    pub guesses: usize,
    pub most_rounds: usize,
    /// It ends after so many rounds in a row that bring no progress.
    pub idle_rounds: usize,
}

pub(super) struct Mixture<'a> {
    sample: &'a Sample,
    orientation: Orientation,
    /// The fewest rows in a component.
    smallest: usize,
    /// The background comes first, and is never dropped.
    pub components: Vec<Component>,
    /// By component, and then by row.
    log_densities: Vec<Vec<f64>>,
    rows: Vec<Row>,
    /// The number of rows that each component owns.
    owned: Vec<f64>,
    workers: &'a Workers<'a>,
}

/// How the mixture explains one row. An *intensity* is a density times a component's size.
#[derive(Clone, Copy, Default)]
struct Row {
    /// The component of greatest intensity, and the next.
    owner: usize,
    runner_up: usize,
    /// The logarithm of the summed intensities, and the same without the owner's.
    total: f64,
    rest: f64,
}

/// What a new component would take from the mixture.
struct Claim {
    members: Vec<Member>,
    /// The share of its size that each old component would keep.
    kept: Vec<f64>,
    /// The rise in the log-likelihood.
    gain: f64,
}

impl<'a> Mixture<'a> {
    /// Takes up `components` that may have been fitted to a sample of another size.
    pub fn new(
        sample: &'a Sample,
        mut components: Vec<Component>,
        orientation: Orientation,
        smallest: usize,
        workers: &'a Workers<'a>,
    ) -> Result<Self> {
        let per_thread = 3 * sample.axes() + 8;
        memory::expect(sample.len(), 8 * (MOST_COMPONENTS + 8 + workers.threads() * per_thread))?;
        let total: f64 = components.iter().map(|component| component.size).sum();
        components.iter_mut().for_each(|component| component.size *= sample.len() as f64 / total);
        let (log_densities, owned) = (Vec::new(), Vec::new());
        let rows = vec![Row::default(); sample.len()];
        let mut mixture =
            Self { sample, orientation, smallest, components, log_densities, rows, owned, workers };
        mixture.evaluate()?;
        Ok(mixture)
    }

    /// Adds and drops components until that brings no more, and leaves the best mixture seen.
    pub fn search(mut self, effort: Effort, rng: &mut impl RngExt) -> Result<Vec<Component>> {
        /// A smaller rise in the score, for each row, is mere convergence.
        const PROGRESS: f64 = 0.002;
        self.settle()?;
        let (mut best, mut best_score, mut idle) = (self.components.clone(), self.score(), 0);
        for _ in 0..effort.most_rounds {
            let mut is_changed = self.split_layers()?;
            for candidate in self.candidates(effort.guesses, rng)? {
                is_changed |= self.offer(candidate)?;
            }
            if is_changed {
                self.settle()?;
            }
            let score = self.score();
            let is_progress = score - best_score > (PROGRESS * self.rows.len() as f64).min(8.0);
            idle = if is_progress { 0 } else { idle + 1 };
            if score > best_score {
                (best, best_score) = (self.components.clone(), score);
            }
            self.workers.advance(1)?;
            if idle == effort.idle_rounds {
                break;
            }
        }
        Ok(best)
    }

    /// The components, made ready to label rows by.
    pub fn finish(mut self) -> Result<Vec<Component>> {
        (0..5).try_for_each(|_| self.refit(true))?;
        let is_spent = |component: &Component| component.size < self.smallest as f64 - 0.5;
        let others: Vec<_> = self.components.drain(1..).filter(|each| !is_spent(each)).collect();
        self.components.extend(others);
        self.evaluate()?;
        self.join_pieces()?;
        self.refit(true)?;
        Ok(self.components)
    }

    /// The log-likelihood, up to a constant, less what the parameters add to it by chance. That is
    /// about half their cost.
    fn score(&self) -> f64 {
        let size: f64 = self.components.iter().map(|component| component.size).sum();
        let likelihood: f64 = self.rows.iter().map(|row| row.total - size.ln()).sum();
        likelihood - 0.5 * self.components.iter().map(Component::cost).sum::<f64>()
    }

    /// Replaces two flats by one wherever that is hardly thicker.
    fn join_pieces(&mut self) -> Result<()> {
        let log_width = |flat: &Component| -> f64 {
            flat.spreads[flat.dimensionality..].iter().map(|spread| spread.ln()).sum()
        };
        let mut owned = self.owned_rows();
        for later in (2..self.components.len()).rev() {
            for earlier in 1..later {
                let (first, second) = (&self.components[earlier], &self.components[later]);
                let rows = || [&owned[earlier][..], &owned[later]].concat();
                // Those that coincide get one label anyway, and describe their rows better as two.
                if !first.resembles(second) || first.coincides_with(second) || rows().is_empty() {
                    continue;
                }
                let free = Some(first.dimensionality);
                let both = Component::fit(self.sample, &whole(rows()), self.orientation, free)?;
                // Two flats pay for telling their rows apart, which one does not.
                let loss = |part: &Component| {
                    part.size * (log_width(&both) - log_width(part) + (part.size / both.size).ln())
                };
                if loss(first) + loss(second) < 0.25 * both.cost() {
                    (self.components[earlier], owned[earlier]) = (both, rows());
                    self.components.remove(later);
                    break;
                }
            }
            self.workers.advance(0)?;
        }
        self.evaluate()
    }

    /// Replaces each component that is a stack of parallel flats by them. Returns whether any was.
    fn split_layers(&mut self) -> Result<bool> {
        let stacks = self.components.iter().zip(self.owned_rows()).skip(1);
        let parts = self.workers.map(stacks, |(stack, rows)| {
            layers(self.sample, stack.clone(), rows, self.orientation, self.smallest)
        })?;
        let count = 1 + parts.iter().map(Vec::len).sum::<usize>();
        if count == self.components.len() || count > MOST_COMPONENTS {
            return Ok(false);
        }
        self.components.splice(1.., parts.into_iter().flatten());
        self.evaluate()?;
        // Each layer starts with the noise around it, and takes some steps to shed that.
        (0..6).try_for_each(|_| self.refit(false)).map(|()| true)
    }

    /// The rows that each component owns.
    fn owned_rows(&self) -> Vec<Vec<usize>> {
        let mut owned = vec![Vec::new(); self.components.len()];
        self.rows.iter().enumerate().for_each(|(at, row)| owned[row.owner].push(at));
        owned
    }

    /// The grown guesses that would pay, the best first.
    fn candidates(&self, guesses: usize, rng: &mut impl RngExt) -> Result<Vec<Component>> {
        let parts = self.components.iter().zip(self.owned_rows());
        let (flats, noise): (Vec<_>, Vec<_>) = parts.partition(|(owner, _)| owner.is_flat());
        let mut grown = self.grow_from(&flats, guesses, rng)?;

        // What hides in the noise is hardest to find. Guesses there grow on its rows alone, so the
        // same time allows more of them.
        let (owners, rows): (Vec<&Component>, Vec<Vec<usize>>) = noise.into_iter().unzip();
        let sample = self.sample.subset(&rows.concat());
        if sample.len() >= self.smallest {
            let owners = owners.into_iter().cloned().collect();
            let noise =
                Mixture::new(&sample, owners, self.orientation, self.smallest, self.workers)?;
            let guesses =
                (guesses * self.rows.len() / sample.len()).min(3 * guesses).min(sample.len());
            let pool = (&noise.components[0], (0..sample.len()).collect());
            grown.extend(noise.grow_from(&[pool], guesses, rng)?);
        }
        grown.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(grown.into_iter().map(|(_, component)| component).collect())
    }

    /// Makes guesses from the rows of some components, and grows them.
    fn grow_from(
        &self,
        pools: &[(&Component, Vec<usize>)],
        guesses: usize,
        rng: &mut impl RngExt,
    ) -> Result<Vec<(f64, Component)>> {
        let pools: Vec<_> = pools.iter().filter(|(_, rows)| rows.len() >= self.smallest).collect();
        let tasks = (0..guesses).filter_map(|_| {
            // The larger of two pools is likelier to hold several flats.
            let (first, second) = (pools.choose(rng)?, pools.choose(rng)?);
            let (owner, pool) = std::cmp::max_by_key(first, second, |(_, rows)| rows.len());
            let (sample, orientation) = (self.sample, self.orientation);
            Some(Seeder { sample, orientation, pool, owner, rng: Pcg64Mcg::from_rng(rng) })
        });
        let grown = self.workers.map(tasks.collect::<Vec<_>>(), |mut seeder| {
            seeder.guess()?.map_or(Ok(None), |guess| self.grow(guess))
        })?;
        Ok(grown.into_iter().flatten().collect())
    }

    /// Fits a guess to the rows that it claims, again and again. Returns it with its profit, if any.
    fn grow(&self, mut component: Component) -> Result<Option<(f64, Component)>> {
        /// A guess sees only a piece of its flat, so it is lengthened in so many first steps.
        const LENGTHENED: usize = 3;
        let (mut best, mut last_gain) = (None, f64::NEG_INFINITY);
        for step in 0..MOST_STEPS {
            if step < LENGTHENED {
                component = component.lengthened(self.rows.len() as f64 / 2.0);
            }
            let claim = self.claim(&component, &component.log_densities(self.sample));
            if summed_shares(&claim.members) < self.smallest as f64 / 2.0 {
                break;
            }
            let next = Component::fit(self.sample, &claim.members, self.orientation, None)?;
            if step >= LENGTHENED {
                let (profit, rise) = (self.profit(&component, &claim), claim.gain - last_gain);
                if profit > best.as_ref().map_or(0.0, |&(profit, _)| profit) {
                    best = Some((profit, component));
                }
                let is_hopeless = profit + 12.0 * rise < 0.0;
                if is_hopeless || rise < 0.002 * claim.gain {
                    break;
                }
                last_gain = claim.gain;
            }
            component = next;
            self.workers.advance(0)?;
        }
        Ok(best.filter(|(_, component)| self.is_sound(component)))
    }

    /// What a new component would bring. If it is a known flat again, it must bring more.
    fn profit(&self, component: &Component, claim: &Claim) -> f64 {
        let mut losers = self.components.iter().zip(&claim.kept).filter(|&(_, &kept)| kept < 0.99);
        let is_known = losers.any(|(known, _)| component.coincides_with(known));
        component.profit(claim.gain) - if is_known { REFINEMENT * component.size } else { 0.0 }
    }

    fn is_sound(&self, component: &Component) -> bool {
        // A line beside a plane must not hide it, so the line's share of its rows does not count.
        let weight = |row: usize| {
            let Row { owner, total, rest, .. } = self.rows[row];
            let is_lower = self.components[owner].dimensionality < component.dimensionality;
            if is_lower { (rest - total).exp() } else { 1.0 }
        };
        component.size >= self.smallest as f64 - 0.5 && component.stands_out(self.sample, weight)
    }

    /// Weighs a new component against the mixture. Old ones shrink by the rows that they lose.
    fn claim(&self, component: &Component, log_densities: &[f64]) -> Claim {
        let log_size = component.size.ln();
        let odds = |row: usize| log_size + log_densities[row] - self.rows[row].total;
        let near: Vec<(usize, f64)> = (0..self.rows.len())
            .map(|row| (row, odds(row)))
            .filter(|&(_, odds)| odds > LEAST_ODDS)
            .collect();
        // Capping the odds keeps them finite. What is cut off is pure gain.
        const CAP: f64 = 25.0;
        let mut gain: f64 = near.iter().map(|&(_, odds)| (odds - CAP).max(0.0)).sum();
        let mut members: Vec<Member> =
            near.iter().map(|&(row, odds)| (row, odds.min(CAP).exp())).collect();

        let owned = &self.owned;
        let mut kept = vec![1.0; owned.len()];
        for _ in 0..2 {
            let mut left = owned.clone();
            for &(row, odds) in &members {
                let owner = self.rows[row].owner;
                left[owner] -= odds / (odds + kept[owner]);
            }
            kept =
                left.iter().zip(owned).map(|(left, owned)| (left + 0.5) / (owned + 0.5)).collect();
        }
        // The new mixture is scaled to the size of the old.
        let rows = self.rows.len() as f64;
        let size = component.size + owned.iter().zip(&kept).map(|(a, b)| a * b).sum::<f64>();
        gain += owned.iter().zip(&kept).map(|(owned, kept)| owned * kept.ln()).sum::<f64>();
        gain -= rows * (size / rows).ln();
        // One logarithm serves several rows, whose product the cap keeps finite.
        for members in members.chunks_mut(16) {
            let mut product = 1.0;
            for (row, share) in members {
                let whole = *share + kept[self.rows[*row].owner];
                product *= whole / kept[self.rows[*row].owner];
                *share /= whole;
            }
            gain += product.ln();
        }
        Claim { members, kept, gain }
    }

    /// Takes a candidate in if it still pays.
    fn offer(&mut self, candidate: Component) -> Result<bool> {
        let log_densities = candidate.log_densities(self.sample);
        let claim = self.claim(&candidate, &log_densities);
        if self.profit(&candidate, &claim) > 0.0 && self.components.len() < MOST_COMPONENTS {
            self.components.iter_mut().zip(claim.kept).for_each(|(known, kept)| known.size *= kept);
            self.components.push(candidate);
            self.log_densities.push(log_densities);
            self.explain_rows()?;
            return Ok(true);
        }
        self.workers.advance(0).map(|()| false)
    }

    /// Fits all components together, and drops those that do not stand out or do not pay.
    fn settle(&mut self) -> Result<()> {
        for _ in 0..2 {
            self.refit(false)?;
            self.refit(false)?;
            let mut sound = self.workers.map(&self.components, |each| Ok(self.is_sound(each)))?;
            sound[0] = true;
            loop {
                let unsound = sound.iter().position(|is_sound| !is_sound);
                let Some(dropped) = unsound.or_else(|| self.least_useful()) else { break };
                sound.remove(dropped);
                self.remove(dropped)?;
            }
        }
        self.refit(false)
    }

    /// One step of expectation maximisation.
    fn refit(&mut self, chooses_tops: bool) -> Result<()> {
        let tasks = self.components.iter().zip(&self.log_densities).enumerate();
        self.components = self.workers.map(tasks, |(number, (component, log_densities))| {
            let log_size = component.size.ln();
            let odds =
                log_densities.iter().zip(&self.rows).map(|(own, row)| log_size + own - row.total);
            let near = odds.enumerate().filter(|&(_, odds)| odds > LEAST_ODDS);
            let mut members: Vec<Member> = near.map(|(row, odds)| (row, odds.exp())).collect();
            component.drop_strays(self.sample, &mut members);
            let size = summed_shares(&members).max(1.0);
            let mut component = if number == 0 || size < self.smallest as f64 / 2.0 {
                component.clone()
            } else {
                let dimensionality = chooses_tops.then_some(component.dimensionality);
                Component::fit(self.sample, &members, self.orientation, dimensionality)?
            };
            component.size = size;
            if chooses_tops {
                component.choose_top(self.sample, &members);
            }
            Ok(component)
        })?;
        self.evaluate()
    }

    /// The component whose cost most exceeds what would be lost without it, if one does.
    fn least_useful(&self) -> Option<usize> {
        let count = self.components.len();
        let (mut losses, mut bequests) = (vec![0.0; count], vec![vec![0.0; count]; count]);
        for (number, component) in self.components.iter().enumerate().skip(1) {
            let log_size = component.size.ln();
            for (own, row) in self.log_densities[number].iter().zip(&self.rows) {
                let log_share = log_size + own - row.total;
                if row.owner == number {
                    losses[number] += row.total - row.rest;
                    bequests[number][row.runner_up] += log_share.exp();
                } else if log_share > LEAST_ODDS {
                    losses[number] -= (1.0 - log_share.exp()).ln();
                    bequests[number][row.owner] += log_share.exp();
                }
            }
        }
        let profit = |number: usize| {
            // The heirs grow by the rows that they get, which makes up for some of the loss.
            let heirs = self.components.iter().zip(&bequests[number]);
            let regained: f64 =
                heirs.map(|(heir, rows)| (heir.size + rows) * (rows / heir.size).ln_1p()).sum();
            self.components[number].profit(losses[number] - regained)
        };
        let profits = (1..count).map(|number| (number, profit(number)));
        profits
            .filter(|&(_, profit)| profit < 0.0)
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(at, _)| at)
    }

    /// Drops a component. Its rows add to the sizes of the next best.
    fn remove(&mut self, number: usize) -> Result<()> {
        let share = self.components[number].size / self.owned[number];
        let owned = self.rows.iter().filter(|row| row.owner == number);
        owned.for_each(|row| self.components[row.runner_up].size += share);
        self.components.remove(number);
        self.log_densities.remove(number);
        self.explain_rows()
    }

    /// Brings `log_densities` and `rows` up to date with the components.
    fn evaluate(&mut self) -> Result<()> {
        let densities = |component: &Component| Ok(component.log_densities(self.sample));
        self.log_densities = self.workers.map(&self.components, densities)?;
        self.explain_rows()
    }

    /// Brings `rows` up to date with the components.
    fn explain_rows(&mut self) -> Result<()> {
        const SPAN: usize = 1024;
        let log_sizes: Vec<f64> = self.components.iter().map(|each| each.size.ln()).collect();
        let tasks = spans(self.rows.len(), SPAN).zip(self.rows.chunks_mut(SPAN));
        self.workers.map_with(tasks, Vec::new, |intensities, (span, rows)| {
            for (at, row) in span.zip(rows) {
                intensities.clear();
                let terms = log_sizes.iter().zip(&self.log_densities);
                intensities.extend(terms.map(|(size, densities)| size + densities[at]));
                *row = Row::new(intensities);
            }
            Ok(())
        })?;
        self.owned = vec![0.0; self.components.len()];
        self.rows.iter().for_each(|row| self.owned[row.owner] += 1.0);
        Ok(())
    }
}

impl Row {
    fn new(log_intensities: &[f64]) -> Self {
        let [mut first, mut second] = [(0, f64::NEG_INFINITY); 2];
        for (number, &value) in log_intensities.iter().enumerate() {
            if value > first.1 {
                (first, second) = ((number, value), first);
            } else if value > second.1 {
                second = (number, value);
            }
        }
        let others = log_intensities.iter().enumerate().filter(|&(number, value)| {
            number != first.0 && number != second.0 && value - second.1 > NEGLIGIBLE
        });
        let beside: f64 = others.map(|(_, value)| (value - second.1).exp()).sum();
        let rest = second.1 + if beside > 0.0 { (1.0 + beside).ln() } else { 0.0 };
        let gap = rest - first.1;
        let total = first.1 + if gap > NEGLIGIBLE { (1.0 + gap.exp()).ln() } else { 0.0 };
        Self { owner: first.0, runner_up: second.0, total, rest }
    }
}
