//! The table's rows are in `fields`, `enums` and `values`. Each gives two versions of a type, the
//! gate's verdict and where it points, and payloads that prove the verdict by being decoded.

use eventbus::Event;
use eventbus::contracts::Verdict;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Lock, events};

/// A stored payload may be followed by `=>` and what it should read as, if that is not itself.
macro_rules! cases {
    ($(
        $case:ident: $verdict:ident at $field:literal,
        $old_name:literal { $($old:item)* }
        $new_name:literal { $($new:item)* }
        stored [$($stored:tt $(=> $read_as:tt)?),*] published [$($published:tt),*];
    )*) => {$(
        mod $case {
            use serde_json::json;

            super::cases!(@version old $old_name $($old)*);
            super::cases!(@version new $new_name $($new)*);

            #[test]
            fn as_decoding_confirms() {
                crate::gate::table::Case {
                    verdict: eventbus::contracts::Verdict::$verdict,
                    field: $field,
                    stored: &[$(&[json!($stored) $(, json!($read_as))?]),*],
                    published: &[$(json!($published)),*],
                }
                .run::<old::E, new::E>();
            }
        }
    )*};
    (@version $module:ident $name:literal $($item:item)*) => {
        #[allow(dead_code, unused_imports, reason = "each case uses only some of it")]
        mod $module {
            use std::collections::{BTreeMap, BTreeSet};
            use std::net::{IpAddr, SocketAddr};
            use std::num::NonZeroU32;

            use serde_json::Value;

            crate::gate::event!([name = $name] $($item)*);
        }
    };
}
pub(super) use cases;

pub struct Case<'a> {
    pub verdict: Verdict,
    pub field: &'a str,
    pub stored: &'a [&'a [Value]],
    pub published: &'a [Value],
}

pub trait Version: Event + Serialize + DeserializeOwned {
    /// What it writes after reading `payload`.
    fn echo(payload: &Value) -> Option<Value> {
        let event: Self = serde_json::from_str(&payload.to_string()).ok()?;
        Some(serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap())
    }

    fn reads(payload: &Value, as_this: &Value) -> bool {
        Self::echo(payload).is_some_and(|echo| includes(&echo, as_this))
    }
}

impl<E: Event + Serialize + DeserializeOwned> Version for E {}

impl Case<'_> {
    pub fn run<Old: Version, New: Version>(&self) {
        self.ask_the_gate(Old::NAME, New::NAME);
        self.decode::<Old, New>();
    }

    fn ask_the_gate(&self, old: &str, new: &str) {
        let lock = Lock::of(old);
        assert_eq!(lock.changes(old), [], "an unchanged event passes");

        let lock = lock.renamed(old, new);
        let changes = lock.changes(new);
        let worst = changes.iter().map(|change| change.verdict).max();
        assert_eq!(worst, Some(self.verdict), "{changes:#?}");
        let mut at_fault = changes.iter().filter(|change| change.verdict == self.verdict);
        assert!(at_fault.any(|it| it.field.as_deref().unwrap_or("") == self.field), "{changes:#?}");

        let is_accepted = events(new).accept(&lock.path, []).is_ok();
        assert_eq!(is_accepted, self.verdict == Verdict::Compatible);
        events(new).accept(&lock.path, [new]).unwrap();
        assert_eq!(lock.changes(new), [], "an accepted change passes");
    }

    fn decode<Old: Version, New: Version>(&self) {
        assert!(self.stored.iter().all(|it| Old::echo(&it[0]).is_some()), "not an old payload");
        assert!(self.published.iter().all(|it| New::reads(it, it)), "not a new payload");

        let stored_survive = self.stored.iter().all(|it| New::reads(&it[0], &it[it.len() - 1]));
        let rewritten = self.stored.iter().filter_map(|it| New::echo(&it[0]));
        let mut published = rewritten.chain(self.published.iter().cloned());
        match self.verdict {
            Verdict::Compatible => {
                assert!(stored_survive && published.all(|it| Old::echo(&it).is_some()));
            }
            Verdict::UnsafeForOldConsumers => {
                assert!(stored_survive && !self.published.iter().all(|it| Old::reads(it, it)));
            }
            // Each case that cannot be judged is one that it would have been wrong to pass.
            _ => assert!(!stored_survive),
        }
    }
}

/// Whether `whole` is `part`, but for further fields.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(name, part)| whole.get(name).is_some_and(|it| includes(it, part)))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(it, part)| includes(it, part))
        }
        _ => whole == part,
    }
}
