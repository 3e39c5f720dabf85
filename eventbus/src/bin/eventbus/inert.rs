//! Stored text, made safe to show. A terminal obeys control characters, and anyone who can publish
//! an event or cause an error chooses what is stored.

use std::fmt::Write as _;

/// Controls, and the marks that reorder or break a line unseen.
fn is_dangerous(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with each dangerous character spelled out: `\n`, `\u{1b}`.
pub fn inert(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_dangerous(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The same JSON on one line. JSON allows the lowest controls only as white space between values,
/// and the other dangerous characters only inside strings.
pub fn inert_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars().filter(|c| *c >= ' ') {
        let _ = if is_dangerous(c) {
            write!(shown, "\\u{:04x}", u32::from(c))
        } else {
            shown.write_char(c)
        };
    }
    shown
}

/// A payload on one line. One that came from outside need not be JSON.
pub fn payload(text: &str) -> String {
    if crate::json::parsed(text).is_some() { inert_json(text) } else { inert(text) }
}

pub fn first_line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}
