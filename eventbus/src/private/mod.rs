//! What the macros' expansions name.

mod support;

pub use inventory;

pub use self::support::*;
pub use crate::broker::registry::{LinkedConsumer, LinkedEvent, LinkedSchedule};
pub use crate::consumer::failure::HandlerResult;
pub use crate::consumer::flow::interval_of;
pub use crate::event::description::{Describer, Undescribed};
pub use crate::event::envelope::Text;
pub use crate::event::record::Record;
pub use crate::event::{AnyValue, Storable, Upcast};
pub use crate::saga::definition::{SagaBuilder, Started};
pub use crate::schedule::timetable::When;
