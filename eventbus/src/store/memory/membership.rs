use async_trait::async_trait;

use super::{Consumer, MemoryStore};
use crate::consumer::progress::{ClaimedLane, Lease};
use crate::error::Result;
use crate::event::record::Position;
use crate::scheduler::membership::SlowCall;
use crate::scheduler::membership::{ConsumerKey, ConsumerState, LaneState};
use crate::scheduler::registration::{Declaration, RegistrationPlan};
use crate::store::{Membership, PollResult, Presence};

impl Consumer {
    fn new(stored: ConsumerState, key: ConsumerKey, cursor: Position) -> Self {
        let lease = Lease { lane: key, token: 0 };
        let lane = LaneState {
            lease,
            cursor,
            holder: None,
            void: false,
            private_to: None,
            partition: None,
        };
        let stored = ConsumerState { key, lanes: vec![lane], ..stored };
        let (rows, unreadable, instances, acknowledged) = Default::default();
        Self { stored, rows, unreadable, instances, acknowledged }
    }
}

#[async_trait]
impl Membership for MemoryStore {
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
        self.revise(|state| {
            let snapshot = state.snapshot(self.node_config.clock.instant());
            let plans = Declaration::plan_all(declarations, &snapshot, state.log.bounds(), join)?;
            // The only node runs every consumer, so none is ever renamed or ordered anew.
            for (declared, RegistrationPlan { mut consumer, start, .. }) in
                declarations.iter().zip(plans)
            {
                consumer.members = vec![declared.as_member(&self.node_config.node)];
                if let Some(known) = state.consumers.get_mut(&consumer.key) {
                    known.stored = consumer;
                } else {
                    state.last_key += 1;
                    state
                        .consumers
                        .insert(state.last_key, Consumer::new(consumer, state.last_key, start));
                }
            }
            Ok(())
        })
    }

    async fn renew(&self, leaving: bool) -> Result<()> {
        self.state.lock().members().flatten().for_each(|member| member.leaving = leaving);
        Ok(())
    }

    async fn depart(&self) -> Result<()> {
        self.state.lock().members().for_each(Vec::clear);
        Ok(())
    }

    async fn reap_expired_nodes(&self) -> Result<()> {
        // The only node has no lease to lose.
        Ok(())
    }

    async fn announce(&self, presence: Option<&Presence>) -> Result<()> {
        if let Some(Presence { retention, retention_by_name, .. }) = presence {
            self.state.lock().retention.settle(*retention, [retention_by_name.clone()]);
        }
        Ok(())
    }

    async fn report_slow(&self, consumer: ConsumerKey, calls: &[SlowCall]) -> Result<()> {
        self.revise(|state| {
            let consumer = state.consumers.get_mut(&consumer).into_iter();
            consumer
                .flat_map(|it| &mut it.stored.members)
                .for_each(|it| it.slow_calls = calls.to_vec());
            Ok(())
        })
    }

    async fn reorganise(&self, consumer: ConsumerKey) -> Result<bool> {
        self.revise(|state| {
            Ok(state.consumers.get_mut(&consumer).is_some_and(Consumer::carry_out_seek))
        })
    }

    async fn snapshot(&self) -> Result<Vec<ConsumerState>> {
        Ok(self.state.lock().snapshot(self.node_config.clock.instant()))
    }

    async fn claim(&self, seen: &[Lease], _: Position, _: &PollResult) -> Result<Vec<ClaimedLane>> {
        self.revise(|state| {
            let claims = seen.iter().filter_map(|seen| {
                let lane = state.consumers.get_mut(&seen.lane).filter(|it| it.holds(*seen))?.lane();
                lane.lease.token += 1;
                lane.holder = Some(self.node_config.node.to_string());
                Some(ClaimedLane {
                    lease: lane.lease,
                    number: 0,
                    cursor: lane.cursor,
                    suspect_through: 0,
                })
            });
            Ok(claims.collect())
        })
    }
}
