//! Schedules, a row each.

use std::collections::BTreeMap;
use std::time::SystemTime;

use async_trait::async_trait;

use super::SqlStore;
use crate::error::Result;
use crate::event::record::Publication;
use crate::store::errors::answered;
use crate::store::schedules::ScheduleStore;
use crate::store::transactions::Transactions;

#[async_trait]
impl ScheduleStore for SqlStore {
    async fn schedules(&self) -> Result<(SystemTime, BTreeMap<String, String>)> {
        let (mut now, mut states) = (SystemTime::UNIX_EPOCH, BTreeMap::new());
        for row in self.read_rows(query!("statements/load_schedules")).await? {
            now = row.get("now")?;
            states
                .extend(row.get::<Option<String>>("id")?.zip(row.get::<Option<String>>("state")?));
        }
        Ok((now, states))
    }

    async fn swap_schedule(
        &self,
        id: &str,
        old: Option<&str>,
        new: Option<&str>,
        event: Option<Publication>,
    ) -> Result<bool> {
        let swap = match (old, new) {
            (None, None) => return Ok(false),
            (None, Some(new)) => query!("statements/add_schedule").bind(id).bind(new),
            (Some(old), Some(new)) => {
                query!("statements/swap_schedule").bind(id).bind(old).bind(new)
            }
            (Some(old), None) => query!("statements/delete_schedule").bind(id).bind(old),
        };
        let mut session = self.begin().await?;
        if session.run(swap).await? == 0 {
            return session.rollback().await.map(|()| false);
        }
        if let Some(event) = &event {
            answered(self.append_in(session.pooled()?.connection(), event)).await?;
        }
        session.commit().await?;
        self.wake.notify_one();
        Ok(true)
    }
}
