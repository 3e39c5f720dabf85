//! Times as an operator types and reads them. The command line compiles this file too.

use std::time::SystemTime;

use jiff::Timestamp;

/// A time with its offset, or a span before now. A time without an offset is refused, since the
/// operator's zone and the servers' often differ.
pub fn parse(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    // The dashboard shows `2026-03-01 09:30:00 UTC`.
    let upper = text.to_ascii_uppercase();
    let zoned = upper.strip_suffix("UTC").map(|time| format!("{}Z", time.trim_end()));
    if let Ok(time) = zoned.as_deref().unwrap_or(text).parse::<Timestamp>() {
        return SystemTime::try_from(time).map_err(|error| error.to_string());
    }
    let ago = humantime::parse_duration(text.strip_suffix("ago").unwrap_or(text)).ok();
    ago.and_then(|ago| SystemTime::now().checked_sub(ago)).ok_or_else(|| {
        "give a time with its zone, such as 2026-03-01T09:30Z or '2026-03-01 10:30+01:00', or how \
         long ago it was, such as 90m or '2d 4h'"
            .to_owned()
    })
}

/// In UTC, to the second, in a form that [`parse`] takes back.
pub fn brief(time: SystemTime) -> String {
    format!("{:.0}", timestamp(time))
}

/// In UTC, to the microsecond that a store keeps.
pub fn exact(time: SystemTime) -> String {
    format!("{:.6}", timestamp(time))
}

fn timestamp(time: SystemTime) -> Timestamp {
    let nearest = if time < SystemTime::UNIX_EPOCH { Timestamp::MIN } else { Timestamp::MAX };
    time.try_into().unwrap_or(nearest)
}
