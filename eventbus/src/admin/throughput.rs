//! How fast events have been published. Positions have no gaps, so the times of a few hundred of
//! them tell it, however long the log is.

use std::iter::successors;
use std::time::{Duration, SystemTime};

use super::Admin;
use crate::error::{Error, Result};
use crate::event::record::Position;
use crate::store::inspect::Span;

const SAMPLES: u64 = 512;

impl Admin {
    /// Events per second in each of `steps` periods, oldest first. The last one ends `now`. It is
    /// an estimate from a few hundred events, however long the log is.
    pub async fn throughput(
        &self,
        now: SystemTime,
        step: Duration,
        steps: u32,
    ) -> Result<Vec<f64>> {
        let start = step.checked_mul(steps).and_then(|span| now.checked_sub(span));
        let Some(start) = start.filter(|_| !step.is_zero()) else {
            return Err(Error::Refused(
                "the periods must be longer than zero, and not endless".into(),
            ));
        };
        let store = self.store()?;
        let log = store.extent().await?;
        let distances = successors(Some(1 as Position), |it| it.checked_mul(2));
        let probes = distances.map(|it| log.through + 1 - it).take_while(|it| *it > log.after);
        let probed = store.times(&probes.collect::<Vec<_>>()).await?;
        let too_old = probed.iter().filter(|(_, at)| *at < start).map(|(position, _)| *position);
        let recent = Span { after: too_old.max().unwrap_or(log.after), ..log };

        let stride = recent.len().div_ceil(SAMPLES).max(1) as usize;
        let positions = (recent.after + 1..=recent.through).rev().step_by(stride);
        let mut marks = store.times(&positions.collect::<Vec<_>>()).await?;
        marks.sort_unstable();
        Ok(rates(recent.after, &marks, start, step, steps))
    }
}

/// Each mark stands for the events since the one before it.
fn rates(
    mut after: Position,
    marks: &[(Position, SystemTime)],
    start: SystemTime,
    step: Duration,
    steps: u32,
) -> Vec<f64> {
    let mut rates = vec![0.0; steps as usize];
    for (position, at) in marks {
        let period = at.duration_since(start).map(|since| since.div_duration_f64(step) as usize);
        if let Some(rate) = period.ok().and_then(|period| rates.get_mut(period)) {
            *rate += (position - after) as f64 / step.as_secs_f64();
        }
        after = *position;
    }
    rates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_counts_the_events_since_the_last_in_its_own_period() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        let marks = [(20, at(95)), (30, at(101)), (40, at(109)), (45, at(125)), (50, at(131))];
        assert_eq!(rates(10, &marks, at(100), Duration::from_secs(10), 3), [2.0, 0.0, 0.5]);
    }
}
