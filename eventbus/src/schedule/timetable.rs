//! When a schedule is due. Times are microseconds since 1970.

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::text::span;

/// What `#[schedule]` was given.
#[derive(Clone, Copy, Debug)]
pub enum When {
    /// The expression, and the name of its time zone.
    Cron(&'static str, &'static str),
    /// At each multiple of this since 1970, which no restart can shift.
    Every(Duration),
}

/// It is stored, and tells a changed schedule from the same one.
impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cron(expression, zone) => write!(f, "{expression} {zone}"),
            Self::Every(interval) => write!(f, "every {}", humantime::format_duration(interval)),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Timetable {
    Cron(Box<Cron>, TimeZone),
    Every(i64),
}

impl Timetable {
    pub fn new(when: When) -> Result<Self, String> {
        let (expression, zone) = match when {
            When::Cron(expression, zone) => (expression, zone),
            When::Every(interval) => {
                let micros = i64::try_from(interval.as_micros()).ok().filter(|it| *it > 0);
                return micros
                    .map(Self::Every)
                    .ok_or_else(|| format!("{} is no interval", span(interval)));
            }
        };
        // So `30 2,14 * * *` survives a change of the clocks, as `30 2 * * *` does.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(expression).map_err(|error| error.to_string())?;
        let zone = TimeZone::get(zone).map_err(|_| {
            format!("there is no time zone {zone:?}; give an IANA name, such as \"Europe/Berlin\"")
        })?;
        Ok(Self::Cron(Box::new(cron), zone))
    }

    /// The first due time beyond `time`.
    pub fn after(&self, time: i64) -> Option<i64> {
        match self {
            Self::Every(step) => (time.div_euclid(*step) + 1).checked_mul(*step),
            Self::Cron(cron, zone) => {
                let second = Timestamp::from_second(time.div_euclid(1_000_000)).ok()?;
                let next = cron
                    .find_next_occurrence(&second.to_zoned_datetime(zone.clone()), false)
                    .ok()?;
                Some(next.timestamp().as_microsecond())
            }
        }
    }

    /// Of the due times in `from + 1 ..= now`, the first of the last `most`. It looks back ever
    /// further, so a long downtime costs no more than a short one.
    pub fn first_of_last(&self, most: usize, from: i64, now: i64) -> Option<i64> {
        self.after(from).filter(|it| *it <= now)?;
        let mut back = 1_000_000_i64;
        loop {
            let start = now.saturating_sub(back).max(from);
            let times = std::iter::successors(self.after(start), |it| self.after(*it));
            let times = Vec::from_iter(times.take_while(|it| *it <= now));
            if times.len() >= most || start == from {
                return times.get(times.len().saturating_sub(most)).copied();
            }
            back = back.saturating_mul(2);
        }
    }
}
