//! Times as every store keeps them: whole microseconds since 1970.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Longer waits are cut to this, so that adding one to a clock never overflows.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(1000 * 365 * 24 * 60 * 60);

pub(crate) const EARLIEST_MICROS: i64 = -62_135_596_800_000_000;

/// The years 1 to 9999, which both SQL and RFC 3339 can spell.
pub(crate) const STORABLE_MICROS: std::ops::Range<i64> = EARLIEST_MICROS..253_402_300_800_000_000;

pub(crate) fn to_micros(time: SystemTime) -> i64 {
    let micros = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -micros(before.duration()), micros)
}

pub(crate) fn from_micros(micros: i64) -> SystemTime {
    let span = Duration::from_micros(micros.unsigned_abs());
    if micros < 0 { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) }
        .unwrap_or(UNIX_EPOCH)
}

/// The time as it will read back from any store, or `None` if some store could not hold it.
pub(crate) fn storable(time: SystemTime) -> Option<SystemTime> {
    let micros = to_micros(time);
    STORABLE_MICROS.contains(&micros).then(|| from_micros(micros))
}

/// The nearest time that every store can hold.
pub(crate) fn clamped(time: SystemTime) -> SystemTime {
    from_micros(to_micros(time).clamp(STORABLE_MICROS.start, STORABLE_MICROS.end - 1))
}

pub(crate) fn now() -> SystemTime {
    from_micros(to_micros(SystemTime::now()))
}
