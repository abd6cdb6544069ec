//! One part of a self-join that is spread over machines: a shard with itself, or with another.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Scanner;
use super::join::{Join, LONGEST_TASK, Task};
use crate::Result;
use crate::index::Index;
use crate::neighbours::{Budget, Candidate, Density, Floors, Pool};
use crate::runtime::{Workers, memory, spans};

/// Which pairs of a scan's tiles are to be joined.
#[derive(Debug, Clone)]
pub(crate) enum Part {
    All,
    /// Those with one tile before `split`, and one not. They come in two halves, of which these are run.
    Across {
        split: usize,
        halves: Range<usize>,
    },
}

/// Points that may belong to each point's neighbourhood, with their exact keys.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Candidates {
    /// By point: how many of the others are its.
    pub counts: Vec<u32>,
    pub others: Vec<u32>,
    pub keys: Vec<f64>,
}

impl Candidates {
    /// Adds those of the next point.
    pub fn push<'a>(&mut self, candidates: impl Iterator<Item = &'a Candidate>) -> Result<()> {
        let before = self.keys.len();
        for candidate in candidates {
            memory::grow(&mut self.keys, 1)?;
            self.others.push(candidate.point);
            self.keys.push(candidate.key);
        }
        self.counts.push((self.keys.len() - before) as u32);
        Ok(())
    }

    /// Those of each point in turn.
    pub fn lists(&self) -> impl Iterator<Item = impl Iterator<Item = Candidate>> {
        self.counts.iter().scan(0, |end, &count| {
            let own = *end..*end + count as usize;
            *end = own.end;
            let pairs = self.keys[own.clone()].iter().zip(&self.others[own]);
            Some(pairs.map(|(&key, &other)| Candidate::exact(key, other)))
        })
    }
}

impl Scanner<'_> {
    /// Runs a part of the self-join. No key above a point's limit is wanted. Returns the candidates of
    /// consecutive points, and the floors towards these groups.
    pub fn candidates(
        &self,
        part: Part,
        density: &Density,
        limits: &[f32],
        groups: Vec<Range<usize>>,
        workers: &Workers,
    ) -> Result<(Vec<Candidates>, Floors)> {
        let (budget, count) = (Budget::new(usize::MAX), self.scan.tiling.count());
        let join = Join::new(self, density, &budget, groups, workers)?;
        (0..).zip(limits).for_each(|(point, &limit)| join.lower_limit(point, limit));
        match (part, &self.scan.probes) {
            (Part::All, _) => join.run_all(workers)?,
            (Part::Across { split, halves }, Some(probes)) => {
                let sides = [0..split, split..count];
                for half in halves {
                    probes.search(sides[half].clone(), sides[1 - half].clone(), &join, workers)?;
                }
            }
            (Part::Across { split, halves }, None) => {
                let own = (0..split).filter(|tile| halves.contains(&(tile % 2)));
                let tasks = own.flat_map(|own| {
                    let task = move |at: Range<usize>| Task {
                        own,
                        others: split + at.start..split + at.end,
                    };
                    spans(count - split, 4 * LONGEST_TASK).map(task)
                });
                join.run(tasks, workers)?;
            }
        }
        join.settle(workers, |point, pool: &mut Pool, found: &mut Candidates| {
            let limit = self.scan.key_above(limits[point as usize]);
            pool.make_exact(|others, keys| self.keys(point, others, keys))?;
            found.push(
                pool.candidates().iter().filter(|each| each.point != point && each.key <= limit),
            )
        })
    }
}
