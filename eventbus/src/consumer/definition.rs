//! A consumer as its author described it.

use futures_util::future::BoxFuture;

use super::attempt::Attempt;
use super::config::Config;
use super::failure::Failure;
use super::parameters::{Need, Requirement, Transaction};
use super::saga::SagaOutline;
use crate::event::Probe;
use crate::event::message::Selection;

/// The start of the IDs of the library's own consumers, and of the names of its own events.
pub(crate) const RESERVED: &str = "eventbus.";

/// Whether it is one of the library's own consumers. These read the log, and run no user's code.
pub(crate) fn is_internal(id: &str) -> bool {
    id.starts_with(RESERVED)
}

pub(crate) type Handler =
    dyn for<'a> Fn(Attempt<'a>) -> BoxFuture<'a, Result<(), Failure>> + Send + Sync;

pub(crate) struct Definition {
    pub id: String,
    pub config: Config,
    /// Empty if the pattern in `config` picks the events.
    pub probes: Vec<&'static Probe>,
    pub requirements: Vec<Requirement>,
    pub handler: Box<Handler>,
    pub saga: Option<SagaOutline>,
}

impl Definition {
    pub fn takes(&self) -> Selection {
        let fixed = self.saga.as_ref().map(|it| &it.takes).or(self.config.selection.as_ref());
        match (fixed, &self.config.pattern) {
            (Some(selection), _) => selection.clone(),
            (None, Some(pattern)) => Selection::from_iter([pattern.as_str()]),
            (None, None) => Selection::of(&self.probes),
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.saga.is_some() || self.transaction().is_some()
    }

    pub fn transaction(&self) -> Option<Transaction> {
        self.requirements
            .iter()
            .find_map(|it| if let Need::Transaction(it) = it.0 { Some(it) } else { None })
    }
}
