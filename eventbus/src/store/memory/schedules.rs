//! Schedules in memory.

use std::collections::BTreeMap;
use std::time::SystemTime;

use async_trait::async_trait;

use super::MemoryStore;
use crate::error::Result;
use crate::event::record::Publication;
use crate::store::schedules::ScheduleStore;

#[async_trait]
impl ScheduleStore for MemoryStore {
    async fn schedules(&self) -> Result<(SystemTime, BTreeMap<String, String>)> {
        Ok((self.node_config.clock.time_after_sleeps(), self.state.lock().schedules.clone()))
    }

    async fn swap_schedule(
        &self,
        id: &str,
        old: Option<&str>,
        new: Option<&str>,
        event: Option<Publication>,
    ) -> Result<bool> {
        let mut state = self.state.lock();
        if state.schedules.get(id).map(String::as_str) != old {
            return Ok(false);
        }
        state.schedules.remove(id);
        state.schedules.extend(new.map(|it| (id.to_owned(), it.to_owned())));
        for record in event.into_iter().flat_map(|it| it.records) {
            state.log.push(record);
            self.wake.notify_one();
        }
        Ok(true)
    }
}
