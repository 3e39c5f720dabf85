//! Consumers as a store knows them, and the rules for registering one.

use super::partition::{OnKafka, Partition};
use crate::vocabulary::config::{Ordering, Start};
use crate::vocabulary::error::{Error, Result};
use crate::vocabulary::message::Selection;
use crate::vocabulary::progress::Lease;
use crate::vocabulary::record::Position;

/// A consumer's identity inside a store, which a rename does not change.
pub(crate) type ConsumerKey = i64;

/// What a binary says of one of its consumers.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub id: String,
    pub renamed_from: Option<String>,
    pub ordering: Ordering,
    pub broadcast: bool,
    pub holds: bool,
    pub start: Start,
    pub takes: Selection,
}

#[derive(Clone, Debug)]
pub(crate) struct ConsumerState {
    pub key: ConsumerKey,
    pub id: String,
    /// The ID that it was renamed from. Binaries that still use it share the same lanes.
    pub formerly: Option<String>,
    pub ordering: Ordering,
    pub broadcast: bool,
    pub paused: bool,
    /// As last registered.
    pub takes: Selection,
    /// Raised when an operator resubmits or discards its dead letters.
    pub rows_revision: i64,
    /// Set if its lanes are Kafka's partitions.
    pub kafka: Option<OnKafka>,
    pub members: Vec<Member>,
    pub lanes: Vec<LaneState>,
}

/// A node that runs a consumer.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub node: String,
    pub takes: Selection,
    pub leaving: bool,
    pub expired: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct LaneState {
    pub lease: Lease,
    pub cursor: Position,
    /// The node that claimed it last and has not released it. That node may be gone.
    pub holder: Option<String>,
    /// It was claimed before the server last started.
    pub void: bool,
    /// The one node that a broadcast lane is for.
    pub private_to: Option<String>,
    /// Without one, it is a lane of the log.
    pub partition: Option<Partition>,
}

impl ConsumerState {
    pub fn find<'a>(survey: &'a [Self], id: &str) -> Option<&'a Self> {
        let by_id = survey.iter().find(|consumer| consumer.id == id);
        by_id.or_else(|| survey.iter().find(|consumer| consumer.formerly.as_deref() == Some(id)))
    }

    pub fn require<'a>(survey: &'a [Self], id: &str) -> Result<&'a Self> {
        Self::find(survey, id).ok_or_else(|| Error::UnknownConsumer(id.to_owned()))
    }

    /// The lanes that `node` may hold.
    pub fn lanes_for<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a LaneState> {
        self.lanes.iter().filter(move |lane| lane.private_to.as_deref().is_none_or(|it| it == node))
    }

    pub fn has_member(&self, node: &str) -> bool {
        self.members.iter().any(|member| member.node == node)
    }

    pub fn is_running(&self) -> bool {
        self.members.iter().any(|member| !member.expired)
    }

    /// Whether it has been told to seek in Kafka, and no node has carried that out yet.
    pub fn awaits_seek(&self) -> bool {
        self.kafka.as_ref().is_some_and(|it| it.seek.is_some())
    }

    pub fn check_deletable(&self) -> Result<()> {
        if !self.is_running() {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "consumer {:?} is running; stop the nodes that run it before deleting it",
            self.id
        )))
    }

    fn is_shaped_like(&self, declared: &Declaration) -> bool {
        (self.ordering, self.broadcast) == (declared.ordering, declared.broadcast)
    }
}

/// What registering a consumer comes to.
pub(crate) enum Enrolment<'a> {
    New,
    /// The store has it under this ID, or under the one that it is renamed from.
    Known(&'a ConsumerState),
    /// The store has it under a newer ID, which stays.
    Alias(&'a ConsumerState),
    /// It is renamed and ordered differently, so it needs new lanes. That is sound only if the
    /// old ones have no live rows; the store checks that, and answers with [`Declaration::unsettled`].
    #[cfg_attr(not(sql), expect(dead_code))]
    Reshaped(&'a ConsumerState),
}

#[cfg(sql)]
impl<'a> Enrolment<'a> {
    /// The stored consumer that the declared one is, or takes over.
    pub fn known(&self) -> Option<&'a ConsumerState> {
        match *self {
            Self::New => None,
            Self::Known(known) | Self::Alias(known) | Self::Reshaped(known) => Some(known),
        }
    }
}

impl Declaration {
    /// Plans the registration of each consumer, or names every conflict.
    pub fn plan_all<'a>(all: &[Self], survey: &'a [ConsumerState]) -> Result<Vec<Enrolment<'a>>> {
        let mut problems = Vec::new();
        let plans = all.iter().filter_map(|it| it.plan(survey).map_err(|e| problems.push(e)).ok());
        let plans = plans.collect();
        Error::check(problems).map(|()| plans)
    }

    fn plan<'a>(&self, survey: &'a [ConsumerState]) -> Result<Enrolment<'a>, String> {
        if let Some(known) = ConsumerState::find(survey, &self.id) {
            // A consumer that is renamed back takes its first ID again.
            let named = known.id == self.id || self.renamed_from.as_ref() == Some(&known.id);
            return match (known.is_shaped_like(self), named) {
                (true, true) => Ok(Enrolment::Known(known)),
                (true, false) => Ok(Enrolment::Alias(known)),
                (false, _) => Err(format!(
                    "consumer {id:?} is declared `{}` but stored as `{}`; to change that, give it a \
                     new `id` and `renamed_from = {id:?}`, and start it once the old one has \
                     settled and stopped",
                    shape(self.ordering, self.broadcast),
                    shape(known.ordering, known.broadcast),
                    id = self.id,
                )),
            };
        }
        let former = survey.iter().find(|it| Some(&it.id) == self.renamed_from.as_ref());
        let Some(former) = former else { return Ok(Enrolment::New) };
        if former.is_shaped_like(self) {
            return Ok(Enrolment::Known(former));
        }
        // Partitions stay the lanes whatever the ordering, so their cursors may differ.
        let in_step =
            |lane: &LaneState| lane.partition.is_some() || lane.cursor == former.lanes[0].cursor;
        let at_rest = former
            .lanes
            .iter()
            .all(|lane| lane.private_to.is_some() || lane.holder.is_none() && in_step(lane));
        if at_rest && !former.is_running() {
            Ok(Enrolment::Reshaped(former))
        } else {
            Err(self.unsettled(former))
        }
    }

    #[cfg(sql)]
    pub fn left_the_log(&self) -> String {
        format!(
            "consumer {:?} reads Kafka, and this binary would run it on the database's log; run it \
             with `Kafka::new(brokers, store)`, or delete the consumer to start it afresh",
            self.id
        )
    }

    pub fn unsettled(&self, former: &ConsumerState) -> String {
        format!(
            "consumer {:?} changes {:?} from `{}` to `{}`, which needs that one at rest; run the old \
             binary until `settled` returns, `stop` it on every node, and start this one again",
            self.id,
            former.id,
            shape(former.ordering, former.broadcast),
            shape(self.ordering, self.broadcast),
        )
    }
}

fn shape(ordering: Ordering, broadcast: bool) -> String {
    if broadcast { format!("{ordering}, broadcast") } else { ordering.to_string() }
}
