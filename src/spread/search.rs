//! The client's side of the graph's questions, and of those about new rows.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, RwLock};

use super::index::{Formed, Place, Spread};
use super::messages::{Joined, Lightest, OwnedDensity, Request, Round};
use super::{FEW_REQUESTS, exchange};
use crate::Result;
use crate::index::Index;
use crate::index::offer::{Cheapest, Offerers};
use crate::index::scan::Candidates;
use crate::metric::Formula;
use crate::neighbours::{
    Budget, Candidate, Components, Density, Edge, Findings, Neighbourhoods, Pool, RUN, Run,
};
use crate::points::{Origin, Points};
use crate::runtime::{Workers, lock, memory, spans};

/// The values of new rows in one request: 4 MB.
const QUERY_VALUES: usize = 1 << 19;

/// An index on other machines, with the way to them.
pub(crate) struct SpreadSearch<'a> {
    pub spread: &'a Spread,
    pub rows: Formed<'a>,
    /// The graph asks again for keys that the shards have sent: those of the latest neighbourhoods,
    /// in the order of their other points, and those of the spanning tree.
    listed: RwLock<Vec<Run<(u32, f64)>>>,
    unlisted: Mutex<HashMap<[u32; 2], f64>>,
}

/// The points of a request to two shards, in its order.
fn points_of(pair: [&Place; 2]) -> impl Iterator<Item = usize> + Clone + use<> {
    let is_one = pair[0].number == pair[1].number;
    pair[0].points.clone().chain(if is_one { 0..0 } else { pair[1].points.clone() })
}

/// The point that a request to two shards gives this number.
fn point_of(pair: [&Place; 2], number: u32) -> u32 {
    match (number as usize).checked_sub(pair[0].points.len()) {
        Some(beyond) => (pair[1].points.start + beyond) as u32,
        None => pair[0].points.start as u32 + number,
    }
}

/// Each pair of so many shards once. Shards meet themselves and then the next one, which holds the most
/// similar rows, so that their limits are tight early. Then one shard at a time visits all later ones,
/// which can stay where they are.
fn pairs_in_order(count: usize) -> impl Iterator<Item = [usize; 2]> {
    let near = (0..2).flat_map(move |gap| (gap..count).map(move |b| [b - gap, b]));
    near.chain((0..count).flat_map(move |a| (a + 2..count).map(move |b| [a, b])))
}

fn numbers(points: &Range<usize>) -> Range<u32> {
    points.start as u32..points.end as u32
}

impl<'a> SpreadSearch<'a> {
    pub fn new(spread: &'a Spread, rows: Formed<'a>) -> Self {
        Self { spread, rows, listed: RwLock::default(), unlisted: Mutex::default() }
    }

    /// Puts one question about some new rows to every shard, a batch of rows at a time. `hear` gets
    /// the number of the batch's first row.
    fn ask_about<S, Answer: serde::de::DeserializeOwned>(
        &self,
        queries: Points,
        state: &mut S,
        request: impl Fn(Vec<f64>, &Place) -> Request,
        hear: impl Fn(&mut S, usize, &Place, Answer),
        workers: &Workers,
    ) -> Result<()> {
        let (places, size) = (&self.spread.places, QUERY_VALUES.div_ceil(queries.columns()));
        let batches = spans(queries.rows(), size);
        workers.begin("new rows", batches.len() * places.len());
        let tasks = batches.flat_map(|rows| places.iter().map(move |place| (rows.clone(), place)));
        let (mut batch, mut values) = (0..0, Vec::new());
        let make = |_: &mut S, (rows, place): &mut (Range<usize>, &Place)| {
            if std::mem::replace(&mut batch, rows.clone()) != *rows {
                values = queries.span(rows.clone(), &mut Vec::new())?.to_vec();
            }
            Ok(Some(([place.number; 2], request(values.clone(), place))))
        };
        let hear = |state: &mut S, (rows, place): (Range<usize>, &Place), answer| {
            hear(state, rows.start, place, answer);
            Ok(())
        };
        exchange(self.rows.shards, state, tasks, make, hear, workers)
    }

    /// The neighbourhoods of new rows. If they are the `own` points, each is at key zero from itself.
    pub fn near(
        &self,
        queries: Points,
        own: &[u32],
        density: &Density,
        workers: &Workers,
    ) -> Result<Vec<Pool>> {
        memory::expect(
            queries.rows(),
            size_of::<Pool>() + 32 * density.typical_size.min(self.spread.rows.len()),
        )?;
        let mut pools = vec![Pool::new(density); queries.rows()];
        pools.iter_mut().zip(own).for_each(|(pool, &own)| pool.push(Candidate::exact(0.0, own)));
        let request = |rows, place: &Place| {
            Request::Near(rows, OwnedDensity::new(density, place.points.clone()))
        };
        let hear = |pools: &mut Vec<Pool>, first: usize, place: &Place, found: Vec<Candidates>| {
            for (row, list) in (first..).zip(found.iter().flat_map(Candidates::lists)) {
                let list =
                    list.map(|each| Candidate { point: point_of([place; 2], each.point), ..each });
                pools[row].extend(list.filter(|each| own.get(row) != Some(&each.point)));
                pools[row].thin(density);
            }
        };
        self.ask_about(queries, &mut pools, request, hear, workers).map(|()| pools)
    }

    /// The neighbourhoods of some points.
    pub fn near_points(
        &self,
        points: &[u32],
        density: &Density,
        workers: &Workers,
    ) -> Result<Vec<Pool>> {
        let rows: Vec<u32> = points.iter().map(|&point| self.spread.rows[point as usize]).collect();
        let (all, mut buffer) = (Points::remote(&self.rows), Vec::new());
        let queries = crate::Dense::new(all.read(&rows, &mut buffer)?, all.columns())?;
        self.near(queries.into(), points, density, workers)
    }

    pub fn cheapest(
        &self,
        queries: Points,
        offerers: &Offerers,
        workers: &Workers,
    ) -> Result<Vec<Cheapest>> {
        memory::expect(queries.rows(), size_of::<Cheapest>())?;
        let mut cheapest = vec![offerers.nothing(); queries.rows()];
        let request =
            |rows, place: &Place| Request::Cheapest(rows, offerers.part(place.points.clone()));
        let hear = |all: &mut Vec<Cheapest>, first: usize, _: &Place, found: Vec<Cheapest>| {
            all[first..].iter_mut().zip(found).for_each(|(best, other)| *best = best.merged(other));
        };
        self.ask_about(queries, &mut cheapest, request, hear, workers).map(|()| cheapest)
    }

    fn known_key(&self, lists: &[Run<(u32, f64)>], pair: [u32; 2]) -> Option<f64> {
        let listed = |[point, other]: [u32; 2]| {
            let list = lists.get(point as usize / RUN)?.list(point as usize % RUN);
            list.binary_search_by_key(&other, |entry| entry.0).ok().map(|at| list[at].1)
        };
        let unlisted =
            || lock(&self.unlisted).get(&[pair[0].min(pair[1]), pair[0].max(pair[1])]).copied();
        listed(pair).or_else(|| listed([pair[1], pair[0]])).or_else(unlisted)
    }
}

/// The candidates that one point has so far. This is all that the client holds of most points, so
/// unlike a [`Pool`] it has no scratch space.
type Held = Vec<(u32, f64)>;

/// Fills `pool` with a point and its candidates, and thins it.
fn fill(pool: &mut Pool, point: usize, held: &[(u32, f64)], density: &Density) {
    pool.reset(density);
    pool.push(Candidate::exact(0.0, point as u32));
    pool.extend(held.iter().map(|&(other, key)| Candidate::exact(key, other)));
    pool.thin(density);
}

impl Index for SpreadSearch<'_> {
    fn rows(&self) -> &[u32] {
        &self.spread.rows
    }

    fn keys(&self, point: u32, others: &[u32], keys: &mut [f64]) -> Result<()> {
        let lists = self.listed.read().unwrap_or_else(std::sync::PoisonError::into_inner);
        for (key, &other) in keys.iter_mut().zip(others) {
            if let Some(known) = self.known_key(&lists, [point, other]) {
                *key = known;
                continue;
            }
            let (rows, formula) = (&self.spread.rows, Formula::Numbers(self.rows.geometry.clone()));
            let (from, to) = (Origin::Row(rows[point as usize]), [rows[other as usize]]);
            Points::remote(&self.rows).keys(&formula, from, &to, std::slice::from_mut(key))?;
        }
        Ok(())
    }

    fn neighbourhoods(
        &self,
        density: &Density,
        _: &Budget,
        workers: &Workers,
    ) -> Result<Option<Neighbourhoods>> {
        let (Spread { places, unit, rows, .. }, shards) = (self.spread, self.rows.shards);
        let (len, count, floors) = (rows.len(), places.len(), self.spread.floors(workers)?);
        memory::expect(len, 48 + 2 * size_of::<(u32, f64)>() * density.typical_size.min(len))?;
        let limit = |key: f64| ((key / unit) as f32).next_up().min(f32::MAX);
        let mut state = (vec![Held::new(); len], vec![limit(density.max_key); len]);

        // If requests are few, those for two shards are halved, to take as long as those for one and
        // leave no worker with the last.
        let is_halved = count * count < FEW_REQUESTS * shards.slots();
        let mut tasks = Vec::new();
        for [a, b] in pairs_in_order(count) {
            let halves = spans(2, if a != b && is_halved { 1 } else { 2 });
            tasks.extend(halves.map(|halves| ([&places[a], &places[b]], halves)));
        }
        workers.begin("neighbours", tasks.len());
        type State = (Vec<Held>, Vec<f32>);
        let make = |(_, limits): &mut State, (pair, halves): &mut ([&Place; 2], Range<usize>)| {
            let request = Request::Join {
                density: OwnedDensity::new(density, points_of(*pair)),
                limits: points_of(*pair).map(|point| limits[point]).collect(),
                halves: halves.clone(),
            };
            Ok(Some((pair.map(|place| place.number), request)))
        };
        let mut pool = Pool::default();
        let mut hear = |(held, limits): &mut State, (pair, _): ([&Place; 2], _), joined: Joined| {
            for (bits, [own, other]) in joined.floors.iter().zip([pair, [pair[1], pair[0]]]) {
                floors.import(other.groups.clone(), numbers(&own.points), bits);
            }
            let lists = joined.candidates.iter().flat_map(Candidates::lists);
            for (point, list) in points_of(pair).zip(lists) {
                let (before, held) = (held[point].len(), &mut held[point]);
                held.extend(list.map(|each| (point_of(pair, each.point), each.key)));
                if held.len() > before {
                    fill(&mut pool, point, held, density);
                    held.retain(|&(_, key)| key <= pool.bound);
                    limits[point] = limit(pool.bound);
                }
            }
            Ok(())
        };
        // A request costs a quarter more if a shard has no limits yet. So the others wait for the
        // self-joins, unless that would leave workers idle.
        let later = tasks.split_off(if count >= shards.slots() { count } else { 0 });
        for tasks in [tasks, later] {
            exchange(shards, &mut state, tasks, make, &mut hear, workers)?;
        }

        workers.begin("core distances", len);
        let (mut held, mut core_keys) = (state.0, vec![0.0; len]);
        let tasks = spans(len, RUN).zip(held.chunks_mut(RUN).zip(core_keys.chunks_mut(RUN)));
        let made = workers.map_with(tasks, Pool::default, |pool, (points, (held, cores))| {
            let (mut run, mut keyed) = (Run::new(points.len()), Run::new(points.len()));
            for ((point, held), core) in points.zip(held).zip(&mut *cores) {
                let mut held = std::mem::take(held);
                fill(pool, point, &held, density);
                *core = pool.core;
                held.retain(|&(_, key)| density.reaches(pool.core, key));
                held.sort_unstable_by_key(|&(other, _)| other);
                run.push(held.len(), held.iter().map(|&(other, _)| other))?;
                keyed.push(held.len(), held.into_iter())?;
            }
            workers.advance(cores.len()).map(|()| (run, keyed))
        })?;
        let (runs, keyed) = made.into_iter().unzip();
        *self.listed.write().unwrap_or_else(std::sync::PoisonError::into_inner) = keyed;
        Ok(Some(Neighbourhoods { core_keys, runs, floors }))
    }

    fn lightest_edges(
        &self,
        searchers: &[u32],
        components: &Components,
        workers: &Workers,
    ) -> Result<Vec<Findings>> {
        let (Spread { places, unit, .. }, floors) = (self.spread, components.floors);
        let floor = |group: usize, point: u32| f64::from(floors.get(group, point)) * unit;
        let both_ways = pairs_in_order(places.len())
            .flat_map(|[a, b]| [[a, b], [b, a]].into_iter().take(if a == b { 1 } else { 2 }));
        let tasks = both_ways.map(|pair| (pair.map(|at| &places[at]), Vec::new()));
        let make = |_: &mut Findings, (pair, chosen): &mut ([&Place; 2], Vec<u32>)| {
            let ([own, other], before) =
                (*pair, |end| searchers.partition_point(|&at| (at as usize) < end));
            let has_hope = |&&point: &&u32| {
                let bound = components.bound(point);
                other.groups.clone().any(|group| floor(group, point) <= bound)
            };
            chosen.extend(
                searchers[before(own.points.start)..before(own.points.end)].iter().filter(has_hope),
            );
            if chosen.is_empty() {
                return Ok(None);
            }
            let weight = |&point: &u32| components.lightest(components.labels[point as usize]);
            let round = Round {
                density: OwnedDensity::new(&components.density, std::iter::empty()),
                labels: points_of(*pair).map(|point| components.labels[point]).collect(),
                core_keys: points_of(*pair).map(|point| components.core_keys[point]).collect(),
                searchers: chosen.iter().map(|point| point - own.points.start as u32).collect(),
                lightest: chosen.iter().map(weight).collect(),
                floors: floors.export(other.groups.clone(), chosen.iter().copied()),
            };
            Ok(Some(([own.number, other.number], Request::Lightest(round))))
        };
        let hear =
            |findings: &mut Findings, (pair, chosen): ([&Place; 2], Vec<u32>), found: Lightest| {
                // A look at a whole group raises its floors, so the old ones are cleared.
                for group in pair[1].groups.clone().filter(|_| !self.spread.shares_groups) {
                    chosen.iter().for_each(|&point| floors.set(group, point, f32::INFINITY));
                }
                floors.import(pair[1].groups.clone(), chosen.iter().copied(), &found.floors);
                for Edge { from, to, key } in found.edges {
                    let edge = Edge { from: point_of(pair, from), to: point_of(pair, to), key };
                    if key <= components.bound(edge.from) {
                        findings.record(edge, components);
                    }
                }
                findings.tidy(components, false)
            };
        // These requests are too uneven to count as progress, which the rounds are.
        let mut findings = Findings::default();
        workers
            .alone(|alone| exchange(self.rows.shards, &mut findings, tasks, make, hear, alone))?;
        findings.tidy(components, true)?;
        let ends = |edge: &Edge| ([edge.from.min(edge.to), edge.from.max(edge.to)], edge.key);
        lock(&self.unlisted).extend(findings.edges.iter().map(ends));
        workers.map(searchers.chunks(4 * RUN), |searchers| {
            let mut least = vec![f64::INFINITY; searchers.len()];
            for group in 0..floors.groups.len() {
                for (least, &point) in least.iter_mut().zip(searchers) {
                    *least = least.min(floor(group, point));
                }
            }
            searchers
                .iter()
                .zip(least)
                .for_each(|(&point, least)| components.raise_floor(point, least));
            Ok(())
        })?;
        Ok(vec![findings])
    }
}
