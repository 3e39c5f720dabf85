//! The attributes of `eventbus`. Depend on the package `eventbus-outbox`, which re-exports them.
//!
//! Each goes through three stages: `parse` reads the tokens, `validate` refuses what cannot work,
//! and `expand` writes a descriptor and a thin adapter. Defaults and behaviour are the runtime's.

mod expand;
mod fallback;
mod parse;
mod validate;

use proc_macro::TokenStream;
use syn::Item;

/// Makes a struct or an enum an event that can be published and consumed.
///
/// The type must implement serde's `Serialize` and `Deserialize`, and cannot be generic. It need
/// not be `Clone`.
///
/// ```
/// #[eventbus::event(name = "device-record.retired.v1", key = device_id)]
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct DeviceRetired {
///     device_id: i64,
///     reason: String,
/// }
/// ```
///
/// # Arguments
///
/// | Argument | Meaning |
/// | --- | --- |
/// | `name = "device-record.retired.v1"` | Required. The name that it is stored under: dot-separated segments of ASCII letters, digits, `-` and `_`, then the version, from `v0` to `v999999999`. By convention a completed fact, in the past tense. Two types under one name fail `run` |
/// | `key = device_id` | The field whose `Display` text orders `keyed` consumers and picks the Kafka partition. In a tuple struct it is a number. In an enum, every variant must have it |
/// | `upcasts = DeviceRetiredV1` | An older version of the same event, which converts into this one by `From` |
///
/// # Versions
///
/// A consumer of a type with `upcasts` also receives the older version, converted, in its place in
/// the order. Upcasts chain. A consumer of the older type does not receive the newer.
///
/// ```
/// # use eventbus::event;
/// # use serde::{Deserialize, Serialize};
/// #[event(name = "order.paid.v1")]
/// #[derive(Serialize, Deserialize)]
/// struct OrderPaidV1 {
///     euro_cents: u64,
/// }
///
/// #[event(name = "order.paid.v2", upcasts = OrderPaidV1)]
/// #[derive(Serialize, Deserialize)]
/// struct OrderPaid {
///     cents: u64,
///     currency: String,
/// }
///
/// impl From<OrderPaidV1> for OrderPaid {
///     fn from(old: OrderPaidV1) -> Self {
///         Self { cents: old.euro_cents, currency: "EUR".into() }
///     }
/// }
/// ```
#[proc_macro_attribute]
pub fn event(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::event, |item| {
        Ok(expand::event(&validate::event(parse::event(arguments.into())?, item)?))
    })
}

/// Lets one consumer take several event types, in one order.
///
/// It goes on an enum whose variants each hold one [`#[event]`](macro@event), and takes no
/// arguments. The enum needs no derives. It is never published itself: publish the events in it.
///
/// ```
/// # use eventbus::{consumer, event, events};
/// # #[event(name = "device-record.registered.v1")]
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct DeviceRegistered { device_id: i64 }
/// # #[event(name = "device-record.retired.v1")]
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct DeviceRetired { device_id: i64 }
/// #[events]
/// enum DeviceEvent {
///     Registered(DeviceRegistered),
///     Retired(DeviceRetired),
/// }
///
/// #[consumer]
/// async fn track_fleet(event: &DeviceEvent) {
///     match event {
///         DeviceEvent::Registered(device) => println!("+ {}", device.device_id),
///         DeviceEvent::Retired(device) => println!("- {}", device.device_id),
///     }
/// }
/// ```
///
/// An event goes to the variant of its own name, or else to the one that it reaches in the fewest
/// upcasts. A `keyed` consumer needs a key on every variant's event, and orders events of
/// different types together when their keys have the same text.
#[proc_macro_attribute]
pub fn events(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::events, |item| {
        parse::events(arguments.into())?;
        Ok(expand::events(&validate::events(item)?))
    })
}

/// Makes a free `async fn` a consumer, which `eventbus::run` finds and starts. The function stays
/// callable as written.
///
/// ```
/// # use eventbus::{State, consumer, event};
/// # #[event(name = "device-record.retired.v1", key = device_id)]
/// # #[derive(serde::Serialize, serde::Deserialize)]
/// # struct DeviceRetired { device_id: i64 }
/// # struct Mailer;
/// # impl Mailer { async fn send(&self, _: i64) -> std::io::Result<()> { Ok(()) } }
/// #[consumer(keyed, attempts = 10, retry_delay = "1s..1m")]
/// async fn notify_owner(event: &DeviceRetired, mailer: State<Mailer>) -> std::io::Result<()> {
///     mailer.send(event.device_id).await
/// }
/// ```
///
/// A crate that no code names is not linked, and its consumers are then missing. Link it with
/// `use that_crate as _;`.
///
/// # Arguments
///
/// All are optional. Numbers are integer literals. Durations are strings such as `"250ms"`, `"30s"`,
/// `"5m"`, `"1h 30m"` or `"2d"`.
///
/// | Argument | Default | Meaning |
/// | --- | --- | --- |
/// | `fifo` | this | One event at a time, in log order |
/// | `unordered` | | Several events at once, in no order |
/// | `keyed` | | In log order per key, and several keys at once. The event needs a `key`, as does each version that it upcasts |
/// | `workers = 8` | 8 | Events in flight per node, from 1 to 4096. Not with `fifo` |
/// | `attempts = 5` | 5 | Attempts before the event is parked as a dead letter |
/// | `retry_delay = "5s..5m"` | `"5s..5m"` | The wait between attempts, doubling up to a cap. `"10ms"` is fixed. A path names a `fn(u32) -> Duration`, which is given the attempt just spent, from 1 |
/// | `timeout = "30s"` | none | A slower attempt is cancelled and counts as failed |
/// | `on_exhausted = hold` | `carry_on` | A dead letter holds back its key, or all of a `fifo` queue, until it is resubmitted or discarded. Not with `unordered` |
/// | `filter = path` | | A `fn(&E) -> bool`. The events that it rejects are skipped |
/// | `pattern = "device-record.*"` | | The names that a handler of `RawEvent` takes. `*` stands for any run of characters, `?` for one |
/// | `batch = 100` | | The handler takes `&[E]`: the events that are ready, up to this many |
/// | `broadcast` | off | One delivery per running node instead of one per consumer |
/// | `start = earliest` | `latest` | Where a consumer that the store has never seen begins: at the oldest event kept, or with those published after its first registration. Not with `broadcast` |
/// | `id = "billing.invoice"` | `<crate>.<function>` | The identity that its progress is stored under. The default has no module path, so moving the function within its crate is safe |
/// | `renamed_from = "old.id"` | | Takes over that consumer's position, retries and dead letters |
///
/// # Parameters
///
/// The first is the event: `&E`, or `E` where it is `Clone`, or `&[E]` with `batch`. `E` is an
/// [`#[event]`](macro@event), an [`#[events]`](macro@events) enum or `RawEvent`. The others come in
/// any order:
///
/// | Parameter | Gives |
/// | --- | --- |
/// | `State<T>` | The value passed to the builder's `.state(…)` |
/// | `&Metadata` | The event's ID, name, tenant and the rest, and which attempt this is. With `batch`, take `&[Metadata]` |
/// | `Broker` | A handle whose events inherit this event's tenant and correlation ID, with its ID as their causation ID. With `batch`, they inherit nothing |
/// | `&mut PgConnection` or `&mut SqliteConnection` | A transaction that commits together with the acknowledgement |
///
/// # Result
///
/// A handler returns `()` or `Result<(), E>`, where `E` is `Failure` or converts into a boxed
/// error, as `anyhow::Error` does. An error or a panic is a failed attempt. Its future must be
/// `Send`.
#[proc_macro_attribute]
pub fn consumer(arguments: TokenStream, item: TokenStream) -> TokenStream {
    beside(item, fallback::consumer, |item| {
        Ok(expand::consumer(&validate::consumer(parse::consumer(arguments.into())?, item)?))
    })
}

/// The item exactly as it was written, followed by its expansion, or else by one error and a
/// stand-in for the expansion.
fn beside(
    mut tokens: TokenStream,
    fallback: fn(&Item) -> proc_macro2::TokenStream,
    expand: impl FnOnce(&Item) -> syn::Result<proc_macro2::TokenStream>,
) -> TokenStream {
    let addition = match syn::parse(tokens.clone()) {
        Ok(item) => expand(&item).unwrap_or_else(|error| {
            error.into_compile_error().into_iter().chain(fallback(&item)).collect()
        }),
        Err(error) => error.into_compile_error(),
    };
    tokens.extend(TokenStream::from(addition));
    tokens
}
