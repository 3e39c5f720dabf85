//! A journal as text, for failure messages.

use std::fmt;
use std::time::Duration;

use super::journal::{Ending, Journal, Note};
use crate::consumer::progress::History;
use crate::event::record::Record;

const FIRST_LINES: usize = 40;
const LAST_LINES: usize = 80;
const TEXT_BYTES: usize = 300;

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines();
        if lines.is_empty() {
            return f.write_str("What happened: nothing was published.");
        }
        f.write_str("What happened:")?;
        let left_out = FIRST_LINES..lines.len().saturating_sub(LAST_LINES);
        for (number, (at, line)) in lines.iter().enumerate() {
            if !left_out.contains(&number) {
                write!(f, "\n  {:>8}  {line}", format!("+{}", span(*at)))?;
            } else if number == left_out.start {
                write!(f, "\n  … {} more lines …", left_out.len())?;
            }
        }
        Ok(())
    }
}

impl Journal {
    /// An event's line comes just before the first note that it is known to precede.
    fn lines(&self) -> Vec<(Duration, String)> {
        let (mut lines, mut log) = (Vec::new(), self.log.iter().peekable());
        for (at, note) in &self.notes {
            let (position, line) = match note {
                Note::Delivery { consumer, record, history, ending } => {
                    (record.position, delivery(consumer, record, history, *ending))
                }
                Note::LeaseLost => {
                    (0, "the lease is lost, so unsaved progress is repeated".to_owned())
                }
            };
            while let Some((entered, record)) =
                log.next_if(|(entered, record)| entered < at || record.position <= position)
            {
                lines.push((*entered, self.publication(record)));
            }
            lines.push((*at, line));
        }
        lines.extend(log.map(|(entered, record)| (*entered, self.publication(record))));
        lines
    }

    fn publication(&self, record: &Record) -> String {
        let taken = self.consumers.values().any(|takes| takes.takes(record.envelope.name()));
        let remark = if taken { "" } else { " (no running consumer takes it)" };
        format!("published {}{remark}", event(record))
    }
}

fn delivery(consumer: &str, record: &Record, history: &History, ending: Ending) -> String {
    let (event, attempts) = (record.position, history.attempts);
    let error = shortened(history.last_error().unwrap_or_default());
    let what = match ending {
        Ending::Handled if attempts > 0 => format!("handled #{event} in attempt {}", attempts + 1),
        Ending::Handled => format!("handled #{event}"),
        Ending::Repeated => format!("handled #{event} again"),
        Ending::Skipped => format!("skipped #{event}"),
        Ending::Snoozed(delay) => format!("snoozed #{event} for {}", span(delay)),
        Ending::Unavailable => format!("found what it depends on unavailable at #{event}"),
        Ending::FailedInBatch => format!("failed a batch with #{event}, which is split up"),
        Ending::Failed(delay) => {
            format!(
                "failed #{event} in attempt {attempts}, and retries in {}: {error}",
                span(delay)
            )
        }
        Ending::Unreadable => format!("cannot read #{event}, which waits for another release"),
        Ending::Parked if attempts == 0 => format!("parked #{event}: {error}"),
        Ending::Parked => format!("parked #{event} after attempt {attempts}: {error}"),
        Ending::Interrupted(Some(wait)) => {
            format!("was interrupted in #{event}, at its wait {wait}")
        }
        Ending::Interrupted(None) => format!("finished #{event}, but was not acknowledged"),
    };
    format!("{consumer} {what}")
}

pub(super) fn event(record: &Record) -> String {
    let payload = record.json().unwrap_or_else(|error| error.to_string().into());
    format!("#{} {} {}", record.position, shortened(record.envelope.name()), shortened(&payload))
}

pub(super) fn span(span: Duration) -> String {
    let to_the_millisecond = Duration::new(span.as_secs(), span.subsec_millis() * 1_000_000);
    humantime::format_duration(to_the_millisecond).to_string()
}

/// One line, which a terminal shows and does not obey.
fn shortened(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(TEXT_BYTES)];
    let mut line = String::new();
    for character in kept.chars() {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    if kept.len() < text.len() { line + "…" } else { line }
}
