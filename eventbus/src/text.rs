//! Figures as people read them. The command line compiles this file too.

use std::time::Duration;

/// `1,234,567`.
pub fn number(value: u64) -> String {
    let mut text = value.to_string();
    for at in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(at, ',');
    }
    text
}

/// `1 event`, `1,200 events`.
pub fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// The two largest units: `3m 20s`, `2d 4h`.
pub fn span(time: Duration) -> String {
    let seconds = time.as_secs();
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    match seconds {
        0 => "<1s".to_owned(),
        1..60 => format!("{seconds}s"),
        60..3600 => format!("{minutes}m {}s", seconds % 60),
        3600..86_400 => format!("{hours}h {}m", minutes % 60),
        _ => format!("{}d {}h", number(days), hours % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_grouped_and_times_keep_two_units() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
        let spans = [0, 59, 200, 3600, 187_300].map(|it| span(Duration::from_secs(it)));
        assert_eq!(spans, ["<1s", "59s", "3m 20s", "1h 0m", "2d 4h"]);
    }
}
