//! The expansions work, and raise no lint, in whatever surroundings they land.

#![deny(warnings, clippy::pedantic, clippy::nursery, rust_2018_idioms, unused_qualifications)]
#![deny(unused_results, unused_lifetimes, trivial_casts, let_underscore_drop)]

use eventbus::{State, consumer, event};
use serde::{Deserialize, Serialize};

use crate::{Notes, run};

#[event(name = "gate.opened.v1", key = r#type)]
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Opened {
    r#type: u8,
}

/// Serde's derives are not as careful, so these events borrow their implementations.
macro_rules! stored_as_a_number {
    ($event:ty) => {
        impl ::serde::Serialize for $event {
            fn serialize<S: ::serde::Serializer>(
                &self,
                to: S,
            ) -> ::core::result::Result<S::Ok, S::Error> {
                ::serde::Serialize::serialize(&self.0, to)
            }
        }

        impl<'de> ::serde::Deserialize<'de> for $event {
            fn deserialize<D: ::serde::Deserializer<'de>>(
                from: D,
            ) -> ::core::result::Result<Self, D::Error> {
                ::serde::Deserialize::deserialize(from).map(Self)
            }
        }
    };
}

#[no_implicit_prelude]
mod shadowed {
    #[expect(dead_code, non_camel_case_types, unused_macros)]
    #[macro_use]
    mod impostors {
        macro_rules! impostors {
            ($($name:ident)*) => {$(
                pub struct $name;
                macro_rules! $name { () => {} }
            )*};
        }

        impostors!(Option Some None Result Ok Err Box Vec String Send Sync Default Future Duration);
        impostors!(str bool u32 u64 usize core std eventbus inventory call event handler output);
        impostors!(concat env module_path panic assert vec);
    }

    #[expect(unused_imports)]
    use impostors::*;

    #[::eventbus::event(name = "gate.shut.v1", key = 0)]
    pub struct Old(pub u8);
    stored_as_a_number!(Old);

    #[::eventbus::event(name = "gate.shut.v2", key = 0, upcasts = Old)]
    pub struct New(u8);
    stored_as_a_number!(New);

    impl ::core::convert::From<Old> for New {
        fn from(old: Old) -> Self {
            Self(old.0)
        }
    }

    #[::eventbus::events]
    enum Gate {
        Shut(New),
    }

    const fn always(_: &Gate) -> ::core::primitive::bool {
        true
    }

    #[::eventbus::consumer(
        keyed, workers = 2, attempts = 2, retry_delay = "1s..2s", timeout = "1h", filter = always,
        batch = 2, on_exhausted = hold, start = earliest, renamed_from = "macros.long gone",
    )]
    async fn among_impostors(gates: &[Gate], notes: ::eventbus::State<crate::Notes>) {
        let Gate::Shut(New(number)) = gates[0];
        notes.add(number);
    }
}

#[tokio::test]
async fn shadowed_names_and_a_missing_prelude_change_nothing() {
    let (broker, notes) = run(&["among_impostors"]).await;
    let _id = broker.publish(shadowed::Old(3)).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(notes.take(), ["3"]);
}

#[consumer(keyed)]
async fn r#match(&Opened { r#type }: &Opened, notes: State<Notes>) {
    notes.add(format!("raw {type}"));
}

#[consumer]
#[cfg(false)]
async fn conditional(_: &NoSuchType) {}

#[cfg(true)]
#[consumer]
async fn conditional(
    _: Opened,
    #[cfg(false)] _: State<NoSuchType>,
    #[cfg(true)] notes: State<Notes>,
) {
    notes.add("conditional");
}

#[consumer]
#[deprecated]
async fn outdated(_: Opened, notes: State<Notes>) {
    notes.add("outdated");
}

macro_rules! declare {
    ($function:ident, $parameter:ty, $attempts:expr, $id:literal) => {
        #[consumer(attempts = $attempts, id = $id)]
        async fn $function(_: $parameter, notes: State<Notes>) {
            notes.add($id);
        }
    };
}

declare!(declared, &'_ Opened, 3, "macros.declared");

#[tokio::test]
async fn unusual_handlers_are_found_under_their_plain_names() {
    #[event(name = "gate.oiled.v1")]
    #[derive(Serialize, Deserialize)]
    struct Oiled;

    #[consumer]
    async fn nested(_: &Oiled, notes: State<Notes>) {
        notes.add("nested");
    }

    let (broker, notes) = run(&["match", "conditional", "outdated", "declared", "nested"]).await;
    let _id = broker.publish(Opened { r#type: 1 }).await.unwrap();
    let _id = broker.publish(Oiled).await.unwrap();
    broker.settled().await.unwrap();
    assert_eq!(
        notes.take_sorted(),
        ["conditional", "macros.declared", "nested", "outdated", "raw 1"]
    );
}
