//! Fits of rows that stay on other machines.
//!
//! The rows are cut into *shards*. The machine that runs the fit, the *client*, holds a few numbers for
//! each row, the graph and the walk. Whatever needs rows is a [request](messages) to one shard or to a
//! pair, which runs the same block jobs as a local scan. Each request stands alone and has no effect on
//! its shards, so a scheduler may run it anywhere, and again after a failure.
//!
//! - [`shard`] answers requests, where the rows are.
//! - [`index`] makes the shards ready, and [`search`] puts the graph's questions to them.

mod index;
mod messages;
mod search;
mod shard;
#[cfg(test)]
mod tests;

use serde::de::DeserializeOwned;

use crate::runtime::Workers;
use crate::{Result, Shards};
use messages::{Request, decode, encode};

pub(crate) use index::{Formed, Layout, Spread};
pub(crate) use search::SpreadSearch;
pub use shard::Shard;

/// Requests are few if each slot gets less than this many.
const FEW_REQUESTS: usize = 16;

/// Sends requests and hands their answers to `hear`, in the order in which they come.
///
/// `make` turns a task into its shards and its request, unless it is not needed. It is called as late
/// as can be, so that it knows most of the earlier answers. Both may change the `state`. Each task is
/// one unit of progress.
fn exchange<S, T, Answer: DeserializeOwned>(
    shards: &dyn Shards,
    state: &mut S,
    tasks: impl IntoIterator<Item = T>,
    mut make: impl FnMut(&mut S, &mut T) -> Result<Option<([usize; 2], Request)>>,
    mut hear: impl FnMut(&mut S, T, Answer) -> Result<()>,
    workers: &Workers,
) -> Result<()> {
    // Of many requests a few wait, so that no worker idles while its next shard arrives. Of few, each
    // gains more from knowing all earlier answers.
    let (tasks, slots): (Vec<T>, _) = (tasks.into_iter().collect(), shards.slots().max(1));
    let window = if tasks.len() < FEW_REQUESTS * slots { slots } else { slots * 3 / 2 };
    let (mut queue, mut tasks) = (shards.queue()?, tasks.into_iter().enumerate());
    let mut waiting = std::collections::BTreeMap::new();
    loop {
        while waiting.len() < window
            && let Some((tag, mut task)) = tasks.next()
        {
            match make(state, &mut task)? {
                Some((pair, request)) => {
                    queue.submit(tag, pair, encode(&request))?;
                    waiting.insert(tag, task);
                }
                None => workers.advance(1)?,
            }
        }
        if waiting.is_empty() {
            return Ok(());
        }
        let answer = queue.collect()?.and_then(|(tag, bytes)| Some((waiting.remove(&tag)?, bytes)));
        workers.advance(answer.iter().len())?;
        if let Some((task, bytes)) = answer {
            hear(state, task, decode(&bytes)?)?;
        }
    }
}

/// Asks each of some shards one thing, and returns the answers in their order.
fn ask_each<Answer: DeserializeOwned>(
    shards: &dyn Shards,
    numbers: &[usize],
    request: impl Fn(usize) -> Request,
    workers: &Workers,
) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    exchange(
        shards,
        &mut answers,
        0..numbers.len(),
        |_, &mut at| Ok(Some(([numbers[at]; 2], request(at)))),
        |answers, at, answer| {
            answers.push((at, answer));
            Ok(())
        },
        workers,
    )?;
    answers.sort_by_key(|&(at, _)| at);
    Ok(answers.into_iter().map(|(_, answer)| answer).collect())
}
