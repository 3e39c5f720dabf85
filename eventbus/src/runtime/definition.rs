//! A consumer as its author described it.

use std::any::TypeId;

use futures_util::future::BoxFuture;

use super::call::Call;
use crate::engine::roster::Declaration;
use crate::vocabulary::config::Config;
use crate::vocabulary::event::Probe;
use crate::vocabulary::failure::Failure;
use crate::vocabulary::message::Selection;

pub(crate) type Handler =
    dyn for<'a> Fn(Call<'a>) -> BoxFuture<'a, Result<(), Failure>> + Send + Sync;

/// What one of a handler's parameters asks of the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nothing that could be missing.
    Nothing,
    /// A value of this type, with the type's name.
    State(TypeId, &'static str),
    /// A transaction on the engine of this name.
    Transaction(&'static str),
}

pub(crate) struct Definition {
    pub id: String,
    pub config: Config,
    /// Empty if the pattern in `config` picks the events.
    pub probes: Vec<&'static Probe>,
    pub needs: Vec<Need>,
    pub handler: Box<Handler>,
}

impl Definition {
    pub fn takes(&self) -> Selection {
        match (&self.config.selection, &self.config.pattern) {
            (Some(selection), _) => selection.clone(),
            (None, Some(pattern)) => Selection::from_iter([pattern.as_str()]),
            (None, None) => Selection::of(&self.probes),
        }
    }

    pub fn is_transactional(&self) -> bool {
        self.needs.iter().any(|need| matches!(need, Need::Transaction(_)))
    }

    pub fn declaration(&self) -> Declaration {
        Declaration {
            id: self.id.clone(),
            renamed_from: self.config.renamed_from.clone(),
            ordering: self.config.ordering,
            broadcast: self.config.broadcast,
            holds: self.config.holds(),
            start: self.config.start,
            takes: self.takes(),
        }
    }
}
