//! What the macros' expansions and the command line name.

#[cfg(feature = "cli")]
pub mod cli;
mod support;

use futures_util::future::BoxFuture;
pub use inventory;

pub use self::support::*;
pub use crate::runtime::call::Call;
pub use crate::runtime::definition::Need;
pub use crate::vocabulary::description::{Describer, Undescribed};
pub use crate::vocabulary::envelope::Text;
pub use crate::vocabulary::event::{AnyValue, Storable, Upcast};
pub use crate::vocabulary::failure::HandlerResult;
pub use crate::vocabulary::inspection::{DeadLetterGroup, EventFilter, Retry, StoredEvent};
pub use crate::vocabulary::record::Record;
pub use crate::wiring::admin::{Console, EventPage, JsonEvent, Tail, Trace, TracedEvent};
pub use crate::wiring::parameters::Parameter;
pub use crate::wiring::registry::{LinkedConsumer, LinkedEvent};
use crate::{Config, Failure, Message, Registration};

/// A `#[consumer]`, from its parts.
pub fn registration<M: Message>(
    id: &'static str,
    config: Config,
    needs: &[Need],
    handler: for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<(), Failure>>,
) -> Registration {
    Registration::typed::<M>(id.to_owned(), config, needs, handler)
}
