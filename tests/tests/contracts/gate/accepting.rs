//! Whole events, the messages, and what may be accepted.

use std::process::{Command, Output};

use eventbus::contracts::{Catalogue, Verdict};
use eventbus::{Event, event};

use super::{Lock, events};

super::event!([name = "was.keyed.v1", key = a] struct ByA { a: u8, b: u8 });
super::event!([name = "now.keyed.v1", key = b] struct ByB { a: u8, b: u8 });
super::event!([name = "not.keyed.v1"] struct ByNone { a: u8, b: u8 });

super::event!([name = "chain.paid.v1"] struct PaidV1 { cents: u32 });
super::event!([name = "chain.paid.v2", upcasts = PaidV1] struct Paid { cents: u64 });
super::event!([name = "cut.paid.v1"] struct CutV1 { cents: u32 });
super::event!([name = "cut.paid.v2"] struct Cut { cents: u64 });
super::event!([name = "edited.paid.v1"] struct EditedV1 { cents: String });
super::event!([name = "edited.paid.v2"] struct Edited { cents: u64 });

impl From<PaidV1> for Paid {
    fn from(old: PaidV1) -> Self {
        Self { cents: old.cents.into() }
    }
}

#[event(name = "plain.noted.v1")]
#[derive(serde::Serialize, serde::Deserialize)]
struct WithoutSchema;

fn summary(lock: &Lock, prefix: &str) -> Vec<String> {
    lock.changes(prefix).iter().map(ToString::to_string).collect()
}

#[test]
fn a_changed_added_or_removed_key_breaks() {
    for (from, to, change) in [
        ("was.", "now.", "`a` to `b`"),
        ("was.", "not.", "`a` to none"),
        ("not.", "was.", "none to `a`"),
    ] {
        let expected = format!(
            "{to}keyed.v1: breaking: the key changed from {change}, so new events can overtake \
             stored ones"
        );
        assert_eq!(summary(&Lock::of(from).renamed(from, to), to), [expected]);
    }
}

#[test]
fn a_new_event_fails_until_it_is_accepted() {
    let lock = Lock::of(PaidV1::NAME);
    assert_eq!(summary(&lock, "chain."), ["chain.paid.v2: compatible: the event is new"]);
    assert_eq!(events("chain.").accept(&lock.path, []).unwrap().len(), 1);
    assert_eq!(lock.changes("chain."), []);
}

#[test]
fn a_removed_event_breaks_unless_it_is_named() {
    let lock = Lock::of("chain.");
    let refused = events(Paid::NAME).accept(&lock.path, []).unwrap_err();
    let [change] = refused.changes() else { panic!("{refused}") };
    assert_eq!((&*change.event, change.verdict), (PaidV1::NAME, Verdict::Breaking));

    events(Paid::NAME).accept(&lock.path, [PaidV1::NAME]).unwrap();
    assert_eq!(lock.changes(Paid::NAME), []);
}

#[test]
fn dropping_an_upcast_breaks_and_adding_one_does_not() {
    assert_eq!(
        summary(&Lock::of("chain.").renamed("chain.", "cut."), "cut."),
        [
            "cut.paid.v2: breaking: it no longer upcasts `cut.paid.v1`, which its consumers would skip"
        ]
    );
    assert_eq!(
        summary(&Lock::of("cut.").renamed("cut.", "chain."), "chain."),
        ["chain.paid.v2: compatible: it upcasts another version"]
    );
}

#[test]
fn the_message_names_the_event_the_field_and_the_next_free_version() {
    let lock = Lock::of("cut.").renamed("cut.", "edited.");
    let error = events("edited.").verify(&lock.path).unwrap_err();
    let expected = format!(
        "the events differ from {}\n\n\
         edited.paid.v1\n  \
         breaking: `cents` changed from u32 to string\n  \
         way out: leave this version as it was, and publish a new type with \
         `#[event(name = \"edited.paid.v3\", upcasts = EditedV1)]`; or, if no such event is stored \
         or read anywhere, record it with EVENTBUS_ACCEPT=edited.paid.v1",
        lock.path.display()
    );
    assert_eq!((error.to_string(), format!("{error:?}")), (expected.clone(), expected));
}

#[test]
fn nothing_is_written_while_a_break_is_left() {
    let lock = Lock::of(CutV1::NAME).renamed("cut.", "edited.");
    let before = lock.text();
    assert!(events("edited.").accept(&lock.path, [Edited::NAME]).is_err());
    assert_eq!(lock.text(), before);
}

#[test]
fn an_event_without_a_schema_is_never_passed() {
    let lock = Lock::new();
    let error = events("plain.").accept(&lock.path, [WithoutSchema::NAME]).unwrap_err();
    assert_eq!(error.changes()[0].verdict, Verdict::CannotJudge);
    assert!(error.to_string().contains("WithoutSchema` has no schema"), "{error}");
    assert!(!lock.path.exists());
}

#[test]
fn a_catalogue_without_events_is_a_mistake() {
    let error = Catalogue::linked().retain(|_| false).accept(Lock::new().path, []).unwrap_err();
    assert!(error.to_string().contains("use the_crate as _;"), "{error}");
}

/// A process cannot safely change its own environment, so the test runs itself with another.
#[test]
fn the_environment_variable_says_what_is_accepted() {
    const LOCK: &str = "EVENTBUS_TEST_LOCK";
    if let Some(lock) = std::env::var_os(LOCK) {
        events("edited.").check(lock).unwrap();
        return;
    }
    let check = |lock: &Lock, accept: &str| -> Result<(), String> {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--exact", "gate::accepting::the_environment_variable_says_what_is_accepted"]);
        let Output { status, stdout, stderr } =
            test.env(LOCK, &lock.path).env("EVENTBUS_ACCEPT", accept).output().unwrap();
        status.success().then_some(()).ok_or(String::from_utf8([stdout, stderr].concat()).unwrap())
    };

    let lock = Lock::new();
    assert!(check(&lock, "").unwrap_err().contains("EVENTBUS_ACCEPT=compatible to create it"));
    assert!(check(&lock, "yes").unwrap_err().contains("\"yes\" is not an event's name"));
    assert!(!lock.path.exists());
    assert_eq!((check(&lock, "compatible"), check(&lock, "")), (Ok(()), Ok(())));

    let lock = Lock::of("cut.").renamed("cut.", "edited.");
    assert!(check(&lock, "compatible").unwrap_err().contains("breaking"));
    check(&lock, "compatible, edited.paid.v1").unwrap();
    assert_eq!(lock.changes("edited."), []);
}
