use async_trait::async_trait;

use super::rows::Rows;
use super::{Consumer, MemoryStore};
use crate::engine::roster::{ConsumerState, Declaration, Enrolment};
use crate::engine::store::{Pulse, Roster};
use crate::vocabulary::config::Start;
use crate::vocabulary::error::Result;
use crate::vocabulary::progress::{ClaimedLane, Lease};
use crate::vocabulary::record::Position;

#[async_trait]
impl Roster for MemoryStore {
    async fn register(&self, declarations: &[Declaration], join: bool) -> Result<()> {
        self.revise(|state| {
            let survey = state.survey(&self.tenancy.node);
            let plans = Declaration::plan_all(declarations, &survey)?;
            for (declared, plan) in declarations.iter().cloned().zip(plans) {
                if let Enrolment::Known(known) | Enrolment::Alias(known) = plan
                    && let Some(consumer) = state.consumers.get_mut(&known.key)
                {
                    (consumer.declared, consumer.joined) = (declared, join);
                    continue;
                }
                let cursor = match declared.start {
                    Start::Latest => state.log.head(),
                    Start::Earliest => state.log.pruned,
                };
                let consumer = Consumer {
                    declared,
                    joined: join,
                    paused: false,
                    rows_revision: 0,
                    token: 0,
                    held: false,
                    cursor,
                    rows: Rows::default(),
                };
                state.last_key += 1;
                state.consumers.insert(state.last_key, consumer);
            }
            Ok(())
        })
    }

    async fn renew(&self, leaving: bool) -> Result<()> {
        self.state.lock().leaving = leaving;
        Ok(())
    }

    async fn depart(&self) -> Result<()> {
        self.state.lock().consumers.values_mut().for_each(|consumer| consumer.joined = false);
        Ok(())
    }

    async fn bury_expired(&self) -> Result<()> {
        // The only node has no lease to lose.
        Ok(())
    }

    async fn survey(&self) -> Result<Vec<ConsumerState>> {
        Ok(self.state.lock().survey(&self.tenancy.node))
    }

    async fn claim(&self, seen: &[Lease], _: Position, _: &Pulse) -> Result<Vec<ClaimedLane>> {
        self.revise(|state| {
            let claims = seen.iter().filter_map(|seen| {
                let consumer =
                    state.consumers.get_mut(&seen.lane).filter(|it| it.token == seen.token)?;
                (consumer.token, consumer.held) = (consumer.token + 1, true);
                let lease = Lease { lane: seen.lane, token: consumer.token };
                Some(ClaimedLane { lease, number: 0, cursor: consumer.cursor, suspect_through: 0 })
            });
            Ok(claims.collect())
        })
    }
}
