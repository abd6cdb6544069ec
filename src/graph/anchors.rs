//! Each point's cheapest offer, and the basins that these offers make.
//!
//! A point's *anchor* is the denser neighbour that makes it the cheapest offer. Following anchors
//! leads to a peak, and the core points that lead to one peak form a *basin*. A point and its anchor
//! offer each other no more than the point's core distance. So any two points of a basin are joined
//! by offers no higher than the larger of their core distances, which makes the basins the first
//! round of the spanning tree.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::{Joins, KEYS_PER_BATCH, Survey, UnionFind, make_room};
use crate::Result;
use crate::index::tree::{Goal, Least, Limits};
use crate::input::NONE;
use crate::neighbours::{Edge, Neighbourhoods, RUN, sift};
use crate::runtime::{Workers, memory, prefetch_all, spans};

/// Marks an anchor whose offer may be tied. The number of a point never has this bit.
const TIED: u32 = 1 << 31;

pub(super) struct Anchors {
    /// Above this level, a point is visited with the points that are joined to its anchor. It is
    /// the point's cheapest offer, or else its core distance. If ties for that offer are left
    /// open, it is the number just below.
    pub covers: Vec<f64>,
    /// A point without a denser neighbour is its own anchor.
    anchors: Vec<u32>,
    open_ties: Vec<(u32, f64)>,
}

pub(super) struct Basins {
    /// Each point's basin, or [`NONE`] if it is not core.
    pub labels: Vec<u32>,
    /// Each basin's number of points.
    pub sizes: Vec<u32>,
    pub count: usize,
}

/// What one task knows, and the room for what it finds.
struct Task<'a> {
    survey: &'a Survey<'a>,
    neighbourhoods: &'a Neighbourhoods,
    sets: &'a UnionFind,
    points: Range<usize>,
    covers: &'a mut [f64],
    anchors: &'a mut [u32],
}

impl Anchors {
    pub fn of(survey: &Survey, neighbourhoods: &Neighbourhoods) -> Result<(Self, Basins)> {
        let (workers, core_keys) = (survey.workers, &neighbourhoods.core_keys);
        let len = core_keys.len();
        workers.begin("spanning tree", len);
        memory::expect(len, size_of::<f64>() + size_of::<u32>())?;
        let (mut covers, mut anchors) = (vec![0.0; len], vec![0; len]);
        let sets = UnionFind::new(len, workers)?;
        let tree = survey.index.as_tree().filter(|_| !survey.crowded.is_empty());
        let search = tree.map(|tree| tree.least(Goal::Offer, core_keys, workers)).transpose()?;
        let tasks = spans(len, RUN).zip(covers.chunks_mut(RUN).zip(anchors.chunks_mut(RUN)));
        let open_ties =
            workers.map_with(tasks, Vec::new, |scratch, (points, (covers, anchors))| {
                let mut task =
                    Task { survey, neighbourhoods, sets: &sets, points, covers, anchors };
                task.read_lists(scratch)?;
                let open_ties = search.as_ref().map(|search| task.search(search)).transpose()?;
                workers.advance(task.points.len()).map(|()| open_ties.unwrap_or_default())
            })?;
        memory::expect(survey.crowded.len(), size_of::<(u32, f64)>())?;
        let (labels, sizes) = sets.into_labels(|point| u32::from(core_keys[point].is_finite()));
        let basins = Basins { labels, count: sizes.len(), sizes };
        Ok((Self { covers, anchors, open_ties: open_ties.concat() }, basins))
    }

    #[inline(always)]
    pub fn anchor(&self, point: usize) -> u32 {
        self.anchors[point] & !TIED
    }

    /// Whether other neighbours than the anchor may make the cheapest offer too.
    #[inline(always)]
    pub fn is_tied(&self, point: usize) -> bool {
        self.anchors[point] & TIED != 0
    }

    /// For each point, the site of its anchor's basin, or [`NONE`] if it has neither.
    pub fn sites(&self, basins: Basins, joins: &Joins, workers: &Workers) -> Result<Vec<u32>> {
        let basin = |point: usize| basins.labels[self.anchor(point) as usize];
        workers.tabulate(self.anchors.len(), |point| joins.site(basin(point)))
    }

    /// Each point's cheapest offer, or else its core distance; and the ties that are left open.
    pub fn into_levels(mut self) -> (Vec<f64>, Vec<(u32, f64)>) {
        self.open_ties.iter().for_each(|&(point, level)| self.covers[point as usize] = level);
        (self.covers, self.open_ties)
    }
}

impl Task<'_> {
    /// Finds the anchors of the points that have lists.
    fn read_lists(&mut self, denser: &mut Vec<Edge>) -> Result<()> {
        let (core_keys, scale) = (&self.neighbourhoods.core_keys[..], self.survey.density.scale);
        prefetch_all(&core_keys[self.points.clone()]);
        // The keys of each point's two cheapest offers. They are ordered as their bits are.
        let (mut offers, mut len) = (vec![[f64::INFINITY.to_bits(); 2]; self.points.len()], 0);
        for point in self.points.clone() {
            let (neighbours, core_key) = (self.neighbourhoods.of(point), core_keys[point]);
            make_room(denser, len + neighbours.len())?;
            let (is_denser, room) =
                (|&from: &u32| core_keys[from as usize] < core_key, &mut denser[..]);
            len = sift(neighbours, len, is_denser, |at, from| {
                (room[at].from, room[at].to) = (from, point as u32);
            });
            if len < KEYS_PER_BATCH && point + 1 < self.points.end {
                continue;
            }
            let batch = &mut denser[..std::mem::take(&mut len)];
            self.survey.index.measure(batch)?;
            for &Edge { from, to, key } in &*batch {
                let at = to as usize - self.points.start;
                let offer = key.to_bits().max(core_keys[from as usize].to_bits());
                let [least, second] = offers[at];
                self.anchors[at] = select_unpredictable(offer < least, from, self.anchors[at]);
                offers[at] = [least.min(offer), second.min(least.max(offer))];
            }
        }
        for (at, point) in self.points.clone().enumerate() {
            let ([least, second], core_key) = (offers[at].map(f64::from_bits), core_keys[point]);
            if least < f64::INFINITY {
                self.join(point, self.anchors[at]);
                self.covers[at] = scale.level(least);
                self.anchors[at] |= if second <= scale.above_ties(least) { TIED } else { 0 };
                continue;
            }
            (self.covers[at], self.anchors[at]) = (scale.level(core_key), point as u32);
            // Points of one density would otherwise each be a basin.
            let is_level = |&&other: &&u32| core_keys[other as usize] == core_key;
            if let Some(&other) = self.neighbourhoods.of(point).iter().filter(is_level).min() {
                self.join(point, other);
            }
        }
        Ok(())
    }

    /// Finds the anchors of the crowded points. Returns those whose ties are left open.
    fn search(&mut self, search: &Least) -> Result<Vec<(u32, f64)>> {
        let (core_keys, density) = (&self.neighbourhoods.core_keys, self.survey.density);
        let limits = |&point: &u32| {
            let core_key = core_keys[point as usize];
            Limits { point, key: core_key.min(density.max_key), cores: [0.0, core_key.next_down()] }
        };
        let queries: Vec<Limits> =
            self.survey.crowded_in(&self.points).iter().map(limits).collect();
        let mut open_ties = Vec::new();
        for (query, found) in queries.iter().zip(search.find(&queries)?) {
            let Some((anchor, offer)) = found else { continue };
            let (point, level) = (query.point as usize, density.scale.level(offer));
            // An anchor that is visited below this level makes the offer in time, whoever ties with it.
            let is_open = density.scale.level(core_keys[anchor as usize]) < level;
            self.covers[point - self.points.start] =
                if is_open { level.next_down() } else { level };
            self.anchors[point - self.points.start] = anchor | if is_open { 0 } else { TIED };
            open_ties.extend(is_open.then_some((query.point, level)));
            self.join(point, anchor);
        }
        Ok(open_ties)
    }

    #[inline(always)]
    fn join(&self, point: usize, other: u32) {
        debug_assert_ne!(other, NONE);
        if self.neighbourhoods.core_keys[point].is_finite() {
            self.sets.merge(point as u32, other);
        }
    }
}
