//! The lock file's format, and what happens to one in a repository.

use std::collections::HashMap;
use std::fs;

use super::{Lock, event, events};

event! {
    [name = "locked.shipped.v1", key = id]
    /// Comments and the order of fields are no part of a contract.
    struct Shipped {
        #[serde(alias = "order")]
        id: u64,
        note: Option<String>,
        #[serde(default = "fastrand_default")]
        chance: u64,
        by: Carrier,
        weights: HashMap<u16, Vec<f32>>,
    }
    #[serde(tag = "kind")]
    enum Carrier {
        Post { days: u8 },
        #[serde(other)]
        Unknown,
    }
}

event! {
    [name = "reordered.shipped.v1", key = id]
    struct Reordered {
        weights: HashMap<u16, Vec<f32>>,
        #[serde(rename = "by")]
        carrier: Box<Carrier>,
        #[serde(flatten)]
        rest: Rest,
        #[serde(alias = "order")]
        id: u64,
    }
    struct Rest {
        #[serde(default)]
        chance: u64,
        note: Option<String>,
    }
}

fn fastrand_default() -> u64 {
    fastrand::u64(..)
}

/// Users have committed files like this one, so every later release must read it.
const FORMAT_1: &str = include_str!("format-1.lock");

fn holding(contents: impl AsRef<[u8]>) -> Lock {
    let lock = Lock::new();
    fs::write(&lock.path, contents).unwrap();
    lock
}

#[test]
fn the_file_is_the_same_on_every_run() {
    assert_eq!(Lock::of("locked.").text(), FORMAT_1.replace("\r\n", "\n"));
}

#[test]
fn a_refactoring_that_no_payload_shows_is_no_change() {
    assert_eq!(holding(FORMAT_1).renamed("locked.", "reordered.").changes("reordered."), []);
}

#[test]
fn a_windows_checkout_passes_and_is_left_alone() {
    let text = format!("\u{feff}{}", FORMAT_1.lines().collect::<Vec<_>>().join("\r\n"));
    let lock = holding(&text);
    assert_eq!(lock.changes("locked."), []);
    assert_eq!(events("locked.").accept(&lock.path, []).unwrap(), []);
    assert_eq!(lock.text(), text);
}

#[test]
fn a_file_that_cannot_be_read_is_named_and_never_overwritten() {
    let edited = |from, to| FORMAT_1.replacen(from, to, 1).into_bytes();
    let utf16 = format!("\u{feff}{FORMAT_1}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (contents, cause) in [
        (Vec::new(), "it is damaged"),
        (edited("  \"events\"", "<<<<<<< HEAD\n  \"events\""), "line 3"),
        (edited("\"u64\"", "\"u63\""), "it is damaged"),
        (edited("\"format\": 1", "\"format\": 2"), "upgrade eventbus-outbox"),
        (utf16, "not UTF-8"),
    ] {
        let lock = holding(&contents);
        let error = events("locked.").accept(&lock.path, []).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("events.lock"), "{error}");
        assert_eq!(fs::read(&lock.path).unwrap(), contents);
    }
}

#[test]
fn a_reference_that_leads_nowhere_is_not_passed() {
    let lock = holding(FORMAT_1.replace("{\"type\": \"Carrier\"}", "{\"type\": \"Gone\"}"));
    assert!(events("locked.").accept(&lock.path, []).is_err());
}
